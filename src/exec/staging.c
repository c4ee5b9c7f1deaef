#include "exec/staging.h"

// The stage for this turn, free to use.
static Status acquire(Staging *staging, int64_t turn, Stage **stage, Error *error) {
    Stage **slot = &staging->stages[turn % 2];
    if (!*slot)
        TRY(staging->backend->open_stage(staging->session, staging->device, staging->stage_bytes,
                                         slot, error));
    *stage = *slot;
    return staging->backend->wait(*stage, error);
}

// As much as a stage holds, from `done` bytes into the region: whole rows, or a part of one.
static Region next_part(Region region, int64_t done, int64_t capacity) {
    int64_t row = done / region.width;
    int64_t within = done % region.width;
    region.offset += row * region.pitch + within;
    if (region.width > capacity)
        return region_contiguous(region.offset, smaller(capacity, region.width - within));
    region.height = smaller(region.height - row, capacity / region.width);
    return region;
}

Status staging_upload(Staging *staging, Region region, Handler fill, void *context, Error *error) {
    int64_t turn = 0;
    Stage *stage = NULL;
    for (int64_t done = 0; done < region.width * region.height; turn++) {
        Region part = next_part(region, done, staging->stage_bytes);
        TRY(acquire(staging, turn, &stage, error));
        TRY(fill(context, done, stage->bytes, part.width * part.height, error));
        TRY(staging->backend->copy(stage, TO_DEVICE, part, error));
        done += part.width * part.height;
    }
    for (int64_t used = 0; used < smaller(turn, 2); used++)
        TRY(acquire(staging, used, &stage, error));
    return STATUS_OK;
}

Status staging_download(Staging *staging, int64_t offset, int64_t length, Handler drain,
                        void *context, Error *error) {
    int64_t capacity = staging->stage_bytes;
    int64_t parts = divide_up(length, capacity);
    for (int64_t turn = 0; turn <= parts; turn++) {
        Stage *stage = NULL;
        int64_t done = turn * capacity;
        if (turn < parts) {
            TRY(acquire(staging, turn, &stage, error));
            TRY(staging->backend->copy(
                stage, TO_HOST, region_contiguous(offset + done, smaller(capacity, length - done)),
                error));
        }
        if (turn > 0) {
            done -= capacity;
            TRY(acquire(staging, turn - 1, &stage, error));
            TRY(drain(context, done, stage->bytes, smaller(capacity, length - done), error));
        }
    }
    return STATUS_OK;
}

Status staging_copy_within(Staging *staging, int64_t to, int64_t from, int64_t length,
                           Error *error) {
    Stage *stage = NULL;
    TRY(acquire(staging, 0, &stage, error));
    TRY(staging->backend->copy_within(stage, to, from, length, error));
    return staging->backend->wait(stage, error);
}

void staging_close(Staging *staging) {
    for (size_t i = 0; i < COUNT_OF(staging->stages); i++)
        if (staging->stages[i])
            staging->backend->close_stage(staging->stages[i]);
}
