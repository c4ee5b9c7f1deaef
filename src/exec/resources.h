// What an execution holds from its start to its end: the backend's session, and the memories of
// this process (devices, host memory and scratch file) with the means to copy to and from them.
#pragma once

#include "exec/hooks.h"
#include "exec/target.h"

typedef struct Resources {
    const Target *target;
    const Backend *backend; // the target's
    const Reservation *reservation;
    RankHook *rank_hook; // NULL unless other ranks take part
    Session *session;
    int cores;              // this execution's share of them
    atomic_bool has_device; // some device has started
    Staging staging;
    char *host_memory;
    int scratch_descriptor; // or -1
    Route *routes;          // by link
    Label notice;           // for the user, about a route
} Resources;

// Starts no device. Close them even on failure.
Status resources_open(Arena *arena, const Target *target, const Reservation *reservation,
                      RankHook *rank_hook, const Plan *plan, Resources *resources, Error *error);
void resources_close(Resources *resources);

// Does nothing if none is needed, or if it is open.
Status resources_open_scratch_file(Resources *resources, Error *error);

// The first passes bytes to `drain`, and the second takes them from `fill`, in order and a part at
// a time. Each returns when all have been copied, and any number may run at once.
Status resources_read(Resources *resources, Place from, int64_t length, ByteHandler drain,
                      void *context, Error *error);
Status resources_write(Resources *resources, Place to, int64_t length, ByteHandler fill,
                       void *context, Error *error);

// Copies between the caller's bytes and a place in the host's memory or the scratch file.
Status resources_copy_spilled(const Resources *resources, Place place, void *bytes, int64_t length,
                              bool writes, Error *error);

// A link is an ordered pair of devices.
static inline int resources_link(const Resources *resources, int to, int from) {
    return to * resources->reservation->device_count + from;
}

// Chooses the route of a link whose devices have started. Calls must not overlap.
Status resources_connect(Resources *resources, int link, Error *error);

static inline bool resources_own_device(const Resources *resources, int device) {
    return !resources->rank_hook ||
           resources->target->rank_of[device] == resources->rank_hook->rank;
}

SessionReport resources_report(const Resources *resources);
