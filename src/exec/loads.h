// The actions that bring inputs to the devices, from their files or from the job's text.
#pragma once

#include <pthread.h>

#include "exec/inputs.h"
#include "exec/queues.h"
#include "exec/run_state.h"
#include "io/input/chunks.h"

// chunk_loads.c: loads of chunked datasets. A piece of such a load is a tile, which one reader
// decodes and uploads.

// The readers' decoders, which keep their buffers from tile to tile.
typedef struct DecoderPool {
    pthread_mutex_t lock; // also for opening the file of a ChunkLoad
    ChunkDecoder *idle[MAX_READERS];
    int idle_count;
} DecoderPool;

void decoder_pool_free(DecoderPool *pool);

typedef struct ChunkLoad {
    DecoderPool *decoders;
    const Dataset *dataset;
    DType dtype;
    Tiling tiling;
    ChunkFile *file; // while it is being read
    // While the devices start, the readers decode the first tiles into host memory.
    void **early_tiles;
    int64_t early_count;
} ChunkLoad;

// Allows as many early tiles as fit in `*bytes_left`, and deducts them.
void chunk_load_allow_early(Arena *arena, ChunkLoad *load, int64_t *bytes_left);
Status chunk_load_decode_early(ChunkLoad *load, int64_t index, Error *error);

// Passes a tile's elements to `upload`.
Status chunk_load_tile(ChunkLoad *load, int64_t index, RegionSink upload, void *context,
                       Error *error);

// While no piece runs. After the first, a later piece opens the file again.
void chunk_load_close(ChunkLoad *load);
void chunk_load_free(ChunkLoad *load);

// A box of an input, and the place on a device that it goes to.
typedef struct Load {
    InputSource source;
    const Box *box;
    DType dtype;
    Place place;
    int64_t bytes;
    int task;                         // the read, or NO_TASK for a prefetch
    const struct PatternArray *array; // as in Task
    // The rest is set by loads.c.
    struct Loader *loader;
    ChunkLoad *chunks; // NULL unless the dataset is read by chunks
    // Of a dataset that is made of parts: those that the box needs.
    LIST(struct NeededPart) parts;
    const Runs *target; // of the load of one such part: where its bytes belong, from `place`
    int descriptor;     // while a raw read is under way, else -1
    atomic_bool failed; // a prefetch may, without failing the run
    int action, early_action;
} Load;

typedef LIST(Load *) Loads;

typedef struct Loader {
    RunState *run;
    const InputSource *inputs;
    DecoderPool decoders;
    pthread_mutex_t lock; // for the loads' descriptors
    Loads loads;          // of this run
    int64_t early_bytes;  // that no load has been allowed yet; see ChunkLoad
} Loader;

void loader_begin_run(Loader *loader, bool starts_devices);

// Adds the actions of a load that is predicted to take `seconds` in each of up to `runs` runs. The
// load lasts until the next run, and its `action` must wait for its device.
const Load *loader_add(Loader *loader, Schedule *schedule, Load given, double seconds, double runs);

// Its cost, as a number of consecutive bytes.
int64_t load_effort(const Load *load);

// After a run that succeeded: adds the time of early decoding to the outcome's reads.
void loader_add_times(const Loader *loader, const Schedule *schedule);

// After any run.
void loader_end_run(Loader *loader);
