// How a backend copies straight between the devices of different ranks, if MPI cannot reach their
// memory. One thread at a time calls these for a session.
#pragma once

#include "exec/backend.h"

// A rank's part in a copy: it has the device of one end. A broadcast goes to the one device of
// every other rank, and at its sender `to` is `from`.
typedef struct RankCopy {
    Place to, from;
    int64_t bytes;
    bool is_broadcast;
} RankCopy;

typedef struct RankCopies {
    const RankCopy *items;
    int count;
} RankCopies;

// By which the ranks find each other.
typedef struct NetworkId {
    char bytes[128];
} NetworkId;

struct DeviceNetwork {
    const char *name;
    int64_t reserved_bytes; // of each device's memory, for its own buffers

    // Comes first, and starts no device. Fails if the library is not there.
    Status (*load)(Error *error);
    // One rank makes it for all.
    Status (*make_id)(NetworkId *id, Error *error);

    // All ranks call these two together, with their devices started. `is_member` goes by device,
    // and has those of all ranks. The second prepares for copies between the same devices as these,
    // whose offsets and sizes do not count.
    Status (*join)(Session *session, const NetworkId *id, const bool *is_member, Error *error);
    Status (*connect)(Session *session, RankCopies copies, Error *error);

    // The other ranks start the same copies, in the same order. All must have ended before the next
    // start. Neither call waits for them.
    Status (*start)(Session *session, RankCopies copies, Error *error);
    Status (*test)(Session *session, bool *have_ended, Error *error);
};
