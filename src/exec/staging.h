// Moves bytes between the host and the devices through a pair of staging buffers: while a device
// copies one, the host fills or empties the other. All threads and devices share one pool of pairs.
#pragma once

#include "exec/backend.h"

#include <pthread.h>

// Enough to keep the readers and the writers busy. Whoever finds none waits for one.
enum { STAGING_MAX_PAIRS = 24 };

typedef struct StagingBufferPair {
    StagingBuffer *buffers[2]; // no second one if the first holds the largest move
} StagingBufferPair;

typedef struct Staging {
    const Backend *backend;
    Session *session;
    int64_t buffer_bytes;
    int buffers_per_pair;
    pthread_mutex_t lock; // for the rest
    pthread_cond_t changed;
    StagingBufferPair pairs[STAGING_MAX_PAIRS];
    int count, limit; // of those that are open or opening
    int opening;
    StagingBufferPair *idle[STAGING_MAX_PAIRS];
    int idle_count;
    Status status; // of opening them, which all who wait are told
    Error failure;
} Staging;

// Opens nothing: pairs open when they are first needed.
Staging staging_new(const Backend *backend, Session *session, int64_t largest_move);
void staging_close(Staging *staging);

// Opens pairs until there are `count`. None opens after it returns, but by another such call.
// `device` is any that has started.
Status staging_reserve(Staging *staging, int device, int count, Error *error);

// Produces or consumes `length` bytes, which are at `offset` in all that is being moved.
typedef Status (*ByteHandler)(void *context, int64_t offset, void *bytes, int64_t length,
                              Error *error);

// Their context is the start of the bytes on the host.
Status fill_from_memory(void *source, int64_t offset, void *bytes, int64_t length, Error *error);
Status drain_to_memory(void *target, int64_t offset, void *bytes, int64_t length, Error *error);

// Where downloaded bytes go: to a handler, or without one straight on to another device.
typedef struct DownloadTarget {
    ByteHandler drain;
    void *context;
    Place to;
} DownloadTarget;

// Each returns when the copies are done, and any number may run at once.
Status staging_upload(Staging *staging, int device, Region region, ByteHandler fill, void *context,
                      Error *error);
Status staging_download(Staging *staging, Place from, int64_t length, DownloadTarget target,
                        Error *error);
