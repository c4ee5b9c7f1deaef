// The scheduler's lanes, as an execution uses them. For src/exec alone.
#pragma once

enum {
    LANE_READ,
    LANE_WRITE,
    LANE_HDF5,
    LANE_COMPILE,
    LANE_CONNECT,
    LANE_SPILL,    // from a device to the host's memory or the scratch file
    LANE_RESTORE,  // and back
    LANE_STAND_IN, // for what other ranks do
    SHARED_LANES,
};

// Each device has its own of these, after the shared ones.
typedef enum DeviceLane { LANE_SET_UP, LANE_RUN, LANE_RECEIVE, DEVICE_LANES } DeviceLane;

static inline int lane_of(int device, DeviceLane lane) {
    return SHARED_LANES + DEVICE_LANES * device + (int)lane;
}
