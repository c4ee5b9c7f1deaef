#include "exec/staging.h"

#include <string.h>

#include "base/system.h"

// Smaller copies leave the link idle between them, and larger staging buffers take longer to pin.
#define STAGING_BUFFER_BYTES (2 * MIB)

Status fill_from_memory(void *source, int64_t offset, void *bytes, int64_t length, Error *error) {
    (void)error;
    memcpy(bytes, (const char *)source + offset, (size_t)length);
    return STATUS_OK;
}

Status drain_to_memory(void *target, int64_t offset, void *bytes, int64_t length, Error *error) {
    (void)error;
    memcpy((char *)target + offset, bytes, (size_t)length);
    return STATUS_OK;
}

Staging staging_new(const Backend *backend, Session *session, int64_t largest_move) {
    int64_t largest = round_up(larger(largest_move, 1), PRIMITIVE_ALIGNMENT);
    return (Staging){.backend = backend,
                     .session = session,
                     .buffer_bytes = smaller(largest, STAGING_BUFFER_BYTES),
                     .buffers_per_pair = largest > STAGING_BUFFER_BYTES ? 2 : 1,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER,
                     .limit = STAGING_MAX_PAIRS};
}

void staging_close(Staging *staging) {
    for (int pair = 0; pair < staging->count; pair++)
        for (int i = 0; i < staging->buffers_per_pair; i++)
            if (staging->pairs[pair].buffers[i])
                staging->backend->close_staging_buffer(staging->pairs[pair].buffers[i]);
}

// Is called with the lock held, and lets go of it meanwhile. A failure ends the run.
static Status open_pair(Staging *staging, int device, Error *error) {
    StagingBufferPair *pair = &staging->pairs[staging->count++];
    staging->opening++;
    pthread_mutex_unlock(&staging->lock);
    Status status = STATUS_OK;
    for (int i = 0; i < staging->buffers_per_pair && status == STATUS_OK; i++)
        status = staging->backend->open_staging_buffer(
            staging->session, device, staging->buffer_bytes, &pair->buffers[i], error);
    pthread_mutex_lock(&staging->lock);
    staging->opening--;
    if (status == STATUS_OK)
        staging->idle[staging->idle_count++] = pair;
    else if (staging->status == STATUS_OK) {
        staging->status = status;
        staging->failure = *error;
    }
    pthread_cond_broadcast(&staging->changed);
    return status;
}

Status staging_reserve(Staging *staging, int device, int count, Error *error) {
    Status status = STATUS_OK;
    SCOPED_LOCK(&staging->lock);
    staging->limit = (int)clamp(count, larger(staging->count, 1), STAGING_MAX_PAIRS);
    while (status == STATUS_OK && staging->count < staging->limit)
        status = open_pair(staging, device, error);
    while (staging->opening > 0)
        pthread_cond_wait(&staging->changed, &staging->lock);
    return status;
}

// A pair that one thread is using.
typedef struct PairLease {
    Staging *staging;
    StagingBufferPair *pair;
    int64_t used; // how often it has taken a buffer
} PairLease;

static Status acquire_pair(Staging *staging, int device, PairLease *lease, Error *error) {
    SCOPED_LOCK(&staging->lock);
    while (staging->status == STATUS_OK && staging->idle_count == 0) {
        if (staging->count < staging->limit)
            (void)open_pair(staging, device, error);
        else
            pthread_cond_wait(&staging->changed, &staging->lock);
    }
    if (staging->status == STATUS_OK)
        *lease = (PairLease){staging, staging->idle[--staging->idle_count]};
    else
        *error = staging->failure;
    return staging->status;
}

// The buffer of a step, once its last copy is done.
static Status await_buffer(const PairLease *lease, int64_t step, StagingBuffer **buffer,
                           Error *error) {
    *buffer = lease->pair->buffers[step % lease->staging->buffers_per_pair];
    return lease->staging->backend->wait(*buffer, error);
}

static Status next_buffer(PairLease *lease, StagingBuffer **buffer, Error *error) {
    return await_buffer(lease, lease->used++, buffer, error);
}

// Gives back `status`, or the failure of a last copy. After a failure, the next user waits for
// that.
static Status release_pair(const PairLease *lease, Status status, Error *error) {
    Staging *staging = lease->staging;
    StagingBuffer *buffer = NULL;
    for (int step = 0; status == STATUS_OK && step < smaller(lease->used, 2); step++)
        status = await_buffer(lease, step, &buffer, error);
    SCOPED_LOCK(&staging->lock);
    staging->idle[staging->idle_count++] = lease->pair;
    pthread_cond_broadcast(&staging->changed);
    return status;
}

// As much as a staging buffer holds, from `done` bytes into the region: whole rows, or a part of
// one.
static Region next_part(Region region, int64_t done, int64_t capacity) {
    int64_t row = done / region.width;
    int64_t within = done % region.width;
    region.offset += row * region.pitch + within;
    if (region.width > capacity)
        return region_contiguous(region.offset, smaller(capacity, region.width - within));
    region.height = smaller(region.height - row, capacity / region.width);
    return region;
}

static Status upload(PairLease *lease, int device, Region region, ByteHandler fill, void *context,
                     Error *error) {
    for (int64_t done = 0; done < region_bytes(region);) {
        Region part = next_part(region, done, lease->staging->buffer_bytes);
        StagingBuffer *buffer = NULL;
        TRY(next_buffer(lease, &buffer, error));
        TRY(fill(context, done, buffer->bytes, region_bytes(part), error));
        TRY(lease->staging->backend->copy(buffer, TO_DEVICE, device, part, error));
        done += region_bytes(part);
    }
    return STATUS_OK;
}

Status staging_upload(Staging *staging, int device, Region region, ByteHandler fill, void *context,
                      Error *error) {
    PairLease lease;
    TRY(acquire_pair(staging, device, &lease, error));
    return release_pair(&lease, upload(&lease, device, region, fill, context, error), error);
}

static Status download(PairLease *lease, Place from, int64_t length, DownloadTarget target,
                       Error *error) {
    int64_t capacity = lease->staging->buffer_bytes;
    int64_t parts = divide_up(length, capacity);
    for (int64_t step = 0; step <= parts; step++) {
        StagingBuffer *buffer = NULL;
        int64_t done = step * capacity;
        if (step < parts) {
            Region part = region_contiguous(from.offset + done, smaller(capacity, length - done));
            TRY(next_buffer(lease, &buffer, error));
            TRY(lease->staging->backend->copy(buffer, TO_HOST, from.device, part, error));
        }
        if (step > 0) {
            done -= capacity;
            TRY(await_buffer(lease, step - 1, &buffer, error));
            Region part =
                region_contiguous(target.to.offset + done, smaller(capacity, length - done));
            TRY(target.drain ? target.drain(target.context, done, buffer->bytes, part.width, error)
                             : lease->staging->backend->copy(buffer, TO_DEVICE, target.to.device,
                                                             part, error));
        }
    }
    return STATUS_OK;
}

Status staging_download(Staging *staging, Place from, int64_t length, DownloadTarget target,
                        Error *error) {
    PairLease lease;
    TRY(acquire_pair(staging, from.device, &lease, error));
    return release_pair(&lease, download(&lease, from, length, target, error), error);
}
