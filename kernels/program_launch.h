// What the host passes to a generated kernel. Read by the C compiler and by NVRTC.
#pragma once

enum {
    PROGRAM_THREADS = 256,
    PROGRAM_TILE = 32, // a block covers a square of this side when an operand is transposed
    PROGRAM_MAX_AXES = 11,
};

// A kernel's second argument is an array of 8-byte words: addresses, strides and constants.
typedef struct ProgramLaunch {
    long long sizes[PROGRAM_MAX_AXES]; // the kept axes, then the reduced ones
    long long results, length;         // the points of each group
    long long parts;                   // of each reduction
    int lanes, finishing_lanes;        // threads that share a result, in the two kernels
    void *partials;
} ProgramLaunch;

// The first or the last task of a body, which is a conditional node of the graph.
typedef struct BorderLaunch {
    unsigned long long handle;      // of that node
    const unsigned char *condition; // NULL at the end of a body that does not repeat
    const long long *stop;          // the host sets it
    long long *passes;              // NULL at the beginning
} BorderLaunch;
