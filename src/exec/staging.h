// Moves bytes between the host and a device through a worker's two stages: while the device
// copies one, the host fills or empties the other. Host memory is these and nothing more.
#pragma once

#include "exec/backend.h"

typedef struct Staging {
    const Backend *backend;
    Session *session;
    int device;
    int64_t stage_bytes;
    Stage *stages[2]; // opened when first needed
} Staging;

// Produces or consumes `length` bytes, which are at `offset` in all that is being moved.
typedef Status (*Handler)(void *context, int64_t offset, void *bytes, int64_t length, Error *error);

// Each returns when the copies are done.
Status staging_upload(Staging *staging, Region region, Handler fill, void *context, Error *error);
Status staging_download(Staging *staging, int64_t offset, int64_t length, Handler drain,
                        void *context, Error *error);
Status staging_copy_within(Staging *staging, int64_t to, int64_t from, int64_t length,
                           Error *error);

void staging_close(Staging *staging);

static inline Region region_contiguous(int64_t offset, int64_t length) {
    return (Region){.offset = offset, .width = length, .height = 1, .pitch = length};
}
