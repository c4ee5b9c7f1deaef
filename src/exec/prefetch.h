// While one point of a sweep is computed, the next point's inputs are loaded into prefetch buffers.
// That point's reads then only copy from there, within the device.
#pragma once

#include "exec/loads.h"

typedef struct PrefetchSlot {
    PrefetchRequest held; // with no dataset if the buffer is empty
    Interval time;        // of loading it, until an outcome has counted that
    const Load *load;     // that fills it in this run, or NULL
} PrefetchSlot;

typedef struct Prefetcher {
    Loader *loader;
    PrefetchSlot *slots;             // by prefetch buffer
    const PrefetchRequest *requests; // for this run, from the first prefetch buffer on
    int request_count;
    PrefetchSlot **slot_of; // by task: of a read whose data are in a prefetch buffer, or NULL
} Prefetcher;

// Takes the run's requests, and finds the reads that the buffers were filled for.
void prefetch_begin_run(Prefetcher *prefetcher, const PrefetchRequest *requests, int count);

// For a read that has a slot.
Action prefetch_copy_action(Prefetcher *prefetcher, int task);

// Adds the load of a request, after the copies that empty its memory. `action_of` goes by task.
// Gives NULL if there is nothing to load.
const Load *prefetch_add_load(Prefetcher *prefetcher, Schedule *schedule, int request,
                              const int *action_of);

// After a run that succeeded: adds the time of prefetching to the outcome's reads.
void prefetch_add_times(Prefetcher *prefetcher);

// After any run: notes what the buffers now hold.
void prefetch_end_run(Prefetcher *prefetcher, const Schedule *schedule, bool succeeded);
