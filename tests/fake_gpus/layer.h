// A layer between a program and CUDA, put in with LD_PRELOAD, that shows the first GPU as several.
// One card accepts anything of any of them, so the layer notes which GPU each object was made on,
// and ends the process with status 99 at a call that separate GPUs would reject.
//
//   FAKE_GPUS_COUNT=N       how many there are; 4 by default
//   FAKE_GPUS_NO_PEERS=1    none has peer access to another
//   FAKE_GPUS_CORRUPT=A,B   direct copies from GPU A to GPU B arrive damaged
//
// It is stricter than hardware in three ways. A kernel or a library may not touch a peer's memory
// at all. A copy between GPUs without peer access, which CUDA would staging buffer, is a fault. And
// pinned memory must be portable, which unified addressing does not ask for.
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

enum { MAX_GPUS = 16, ANY_GPU = -1, FAULT_STATUS = 99 };

typedef struct LayerSettings {
    int count;
    bool no_peers;
    int corrupt_from, corrupt_to; // or ANY_GPU, for no pair
    bool has_mps, reports_mps;
} LayerSettings;

extern LayerSettings layer_settings;
extern _Thread_local int current_gpu;
extern _Thread_local int open_bodies; // conditional nodes that this thread is capturing into

_Noreturn void layer_fault(const char *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// The function of that name that the layer hides.
void *layer_find_real(const char *name);

#define NAME_OF(function) #function
#define REAL(function) (__extension__(__typeof__(&(function))) layer_find_real(NAME_OF(function)))

typedef enum Kind {
    KIND_MEMORY,
    KIND_PINNED, // and not portable
    KIND_STREAM,
    KIND_EVENT,
    KIND_GRAPH,
    KIND_EXECUTABLE,
    KIND_BLAS,
    KIND_SOLVER,
    KIND_FFT,
    KIND_SPARSE,
    KIND_COUNT
} Kind;

// An object covers `bytes` from its address; 1 for a handle. Forget it before it is destroyed, as
// another thread may then be given the same address.
void layer_note(Kind kind, const void *object, size_t bytes, int gpu);
void layer_forget(Kind kind, const void *object);

// The GPU of the object that covers the address, or ANY_GPU.
int layer_find_owner(Kind kind, const void *address);

// The same for a handle, which must be known. A default stream is the current GPU's.
int layer_owner(const char *call, Kind kind, const void *handle);

void layer_require_current(const char *call, Kind kind, const void *handle);

// The first handle must be of the GPU of the second.
void layer_require_same(const char *call, Kind kind, const void *handle, Kind other_kind,
                        const void *other);

// On one card, a library call that waits for the whole GPU spoils the captures of other threads,
// which on separate GPUs it would not. So these go around each capture and each library call, and
// may nest.
void layer_take_card(void);
void layer_release_card(void);

// For the line at exit, by which a test knows that the layer saw the work.
void layer_count_work(void);
void layer_count_direct_copy(void);

// devices.c
void devices_require_ordinal(const char *call, int gpu);
bool devices_have_access(int from, int to);

// memory.c: an address that `gpu` is to use. `what` names it in the message.
void memory_require_usable(const char *call, const char *what, const void *address, int gpu);

#pragma GCC visibility pop
