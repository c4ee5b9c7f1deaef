// The scheduler's work queues, as an execution uses them.
#pragma once

enum {
    QUEUE_READ,
    QUEUE_WRITE,
    QUEUE_HDF5,
    QUEUE_COMPILE,
    QUEUE_CONNECT,
    QUEUE_SPILL,   // from a device to the host's memory or the scratch file
    QUEUE_RESTORE, // and back
    QUEUE_PROXY,   // for what other ranks do
    SHARED_QUEUES,
};

// The most workers of a queue. Two receivers let one copy start while the other ends.
enum {
    MAX_READERS = 16,
    MAX_WRITERS = 4,
    MAX_COMPILERS = 8,
    MAX_SPILLERS = 8,
    MAX_RESTORERS = 12,
    RECEIVERS = 2
};

// Each device has its own of these, after the shared ones.
typedef enum DeviceQueue { QUEUE_SET_UP, QUEUE_RUN, QUEUE_RECEIVE, DEVICE_QUEUES } DeviceQueue;

static inline int device_queue(int device, DeviceQueue queue) {
    return SHARED_QUEUES + DEVICE_QUEUES * device + (int)queue;
}
