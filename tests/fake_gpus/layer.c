// The layer's settings, its faults, and its record of which GPU owns what.
#include "layer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

LayerSettings layer_settings = {4, false, ANY_GPU, ANY_GPU};
_Thread_local int current_gpu;
_Thread_local int open_bodies;

static atomic_uint working_gpus; // a bit for each
static atomic_long direct_copies;

void layer_fault(const char *call, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "fake GPUs: fault in %s: %s\n", call, message);
    _exit(FAULT_STATUS);
}

// Moves `*text` past the number and the character that ends it.
static int read_number(const char *variable, const char **text, char end, int low, int high) {
    char *rest = NULL;
    long number = strtol(*text, &rest, 10);
    if (rest == *text || *rest != end || number < low || number > high)
        layer_fault(variable, "expected a number from %d to %d at '%s'", low, high, *text);
    *text = rest + 1;
    return (int)number;
}

__attribute__((constructor)) static void read_settings(void) {
    LayerSettings *settings = &layer_settings;
    const char *count = getenv("FAKE_GPUS_COUNT");
    const char *pair = getenv("FAKE_GPUS_CORRUPT");
    settings->no_peers = getenv("FAKE_GPUS_NO_PEERS") != NULL;
    const char *mps = getenv("FAKE_GPUS_MPS");
    settings->has_mps = mps != NULL;
    settings->reports_mps = mps && strcmp(mps, "unreported") != 0;
    if (count)
        settings->count = read_number("FAKE_GPUS_COUNT", &count, '\0', 1, MAX_GPUS);
    if (!pair)
        return;
    settings->corrupt_from = read_number("FAKE_GPUS_CORRUPT", &pair, ',', 0, settings->count - 1);
    settings->corrupt_to = read_number("FAKE_GPUS_CORRUPT", &pair, '\0', 0, settings->count - 1);
}

static pthread_mutex_t card_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void layer_take_card(void) {
    pthread_mutex_lock(&card_lock);
}

void layer_release_card(void) {
    if (pthread_mutex_unlock(&card_lock) != 0)
        layer_fault("the layer", "a capture ends that this thread did not begin");
}

void layer_count_work(void) {
    working_gpus |= 1U << current_gpu;
}

void layer_count_direct_copy(void) {
    direct_copies++;
}

__attribute__((destructor)) static void print_counts(void) {
    dprintf(STDERR_FILENO, "fake GPUs: no fault; %d worked; %ld direct copies\n",
            __builtin_popcount(working_gpus), (long)direct_copies);
}

void *layer_find_real(const char *name) {
    void *function = dlsym(RTLD_NEXT, name);
    if (!function)
        layer_fault(name, "no library after the layer defines it");
    return function;
}

typedef struct Object {
    uintptr_t start;
    size_t bytes;
    int gpu;
} Object;

static struct {
    Object *items;
    size_t count, capacity;
} objects[KIND_COUNT];

static pthread_mutex_t objects_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *const kind_names[KIND_COUNT] = {
    [KIND_STREAM] = "stream",      [KIND_EVENT] = "event",
    [KIND_GRAPH] = "graph",        [KIND_EXECUTABLE] = "executable graph",
    [KIND_BLAS] = "cuBLAS handle", [KIND_SOLVER] = "cuSOLVER handle",
    [KIND_FFT] = "cuFFT plan",     [KIND_SPARSE] = "cuSPARSE handle"};

// Under the lock.
static Object *find(Kind kind, const void *address) {
    for (size_t i = 0; i < objects[kind].count; i++)
        if ((uintptr_t)address - objects[kind].items[i].start < objects[kind].items[i].bytes)
            return &objects[kind].items[i];
    return NULL;
}

void layer_note(Kind kind, const void *object, size_t bytes, int gpu) {
    pthread_mutex_lock(&objects_lock);
    // A body's graph ends with its parent, unseen, and its address may come back.
    Object *entry = find(kind, object);
    if (!entry && objects[kind].count == objects[kind].capacity) {
        objects[kind].capacity = 2 * objects[kind].capacity + 16;
        Object *grown = realloc(objects[kind].items, objects[kind].capacity * sizeof(Object));
        if (!grown)
            layer_fault("the layer", "out of memory");
        objects[kind].items = grown;
    }
    if (!entry)
        entry = &objects[kind].items[objects[kind].count++];
    *entry = (Object){(uintptr_t)object, bytes, gpu};
    pthread_mutex_unlock(&objects_lock);
}

void layer_forget(Kind kind, const void *object) {
    pthread_mutex_lock(&objects_lock);
    Object *entry = find(kind, object);
    if (entry)
        *entry = objects[kind].items[--objects[kind].count];
    pthread_mutex_unlock(&objects_lock);
}

int layer_find_owner(Kind kind, const void *address) {
    pthread_mutex_lock(&objects_lock);
    const Object *entry = find(kind, address);
    int gpu = entry ? entry->gpu : ANY_GPU;
    pthread_mutex_unlock(&objects_lock);
    return gpu;
}

int layer_owner(const char *call, Kind kind, const void *handle) {
    // The legacy and the per-thread stream are small numbers.
    if (kind == KIND_STREAM && (uintptr_t)handle <= 2)
        return current_gpu;
    int gpu = layer_find_owner(kind, handle);
    if (gpu == ANY_GPU)
        layer_fault(call, "the %s has been destroyed, or was never made", kind_names[kind]);
    return gpu;
}

void layer_require_current(const char *call, Kind kind, const void *handle) {
    int gpu = layer_owner(call, kind, handle);
    if (gpu != current_gpu)
        layer_fault(call, "the %s belongs to GPU %d, but GPU %d is current", kind_names[kind], gpu,
                    current_gpu);
}

void layer_require_same(const char *call, Kind kind, const void *handle, Kind other_kind,
                        const void *other) {
    int gpu = layer_owner(call, kind, handle);
    int other_gpu = layer_owner(call, other_kind, other);
    if (gpu != other_gpu)
        layer_fault(call, "the %s belongs to GPU %d, but the %s%s to GPU %d", kind_names[kind], gpu,
                    kind == other_kind ? "other " : "", kind_names[other_kind], other_gpu);
}
