// Undoes the HDF5 filters that lapipe knows without the library, so on any thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PIPELINE_MAX_FILTERS = 4 };

// The HDF5 numbers of shuffle, gzip, fletcher32 and filters that have a codec, in the order of
// writing. A shuffle is by whole elements.
typedef struct Pipeline {
    int filters[PIPELINE_MAX_FILTERS];
    int count;
} Pipeline;

// Bytes on their way through a pipeline. Each filter may exchange the two buffers.
typedef struct FilterBuffers {
    struct libdeflate_decompressor *inflater;
    unsigned char *bytes, *spare;
    int64_t length, capacity;
} FilterBuffers;

// Skips the filters whose bits are set in `skipped`. Gives NULL, or how the bytes are
// damaged.
const char *filters_undo(const Pipeline *pipeline, uint32_t skipped, int64_t element_bytes,
                         FilterBuffers *buffers);
