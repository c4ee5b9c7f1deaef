// What the host passes to a generated kernel. Read by the C compiler and by NVRTC.
#pragma once

enum {
    PROGRAM_THREADS = 256,
    PROGRAM_PARTS_PER_LANE = 4, // of the kernel that finishes a reduction
    PROGRAM_MAX_AXES = 11,
    BUNDLE_MAX_WORDS = 500,
    SMALL_THREADS = 64,
    CSR_WARPS = 8, // in a block
};

// Divides a number under 2**31 by a multiplication, as in Granlund and Montgomery, "Division by
// invariant integers using multiplication" (1994).
typedef struct SizeDivisor {
    unsigned multiplier, shift;
} SizeDivisor;

// A kernel's second argument is an array of 8-byte words: addresses, strides and constants.
typedef struct ProgramLaunch {
    long long sizes[PROGRAM_MAX_AXES];      // the kept axes, then the reduced ones
    SizeDivisor divisors[PROGRAM_MAX_AXES]; // by those sizes
    long long results, length;              // the points of each group
    long long parts;                        // of each reduction
    long long unrolled_blocks;              // of a map
    long long first_block;                  // of a map: 0, or the last if it runs backwards
    // Its blocks go through so many stretches of the points side by side, if that is over 1.
    unsigned stretches, stretch_blocks;
    void *partials;
} ProgramLaunch;

// The first or the last task of a body, which is a conditional node of the graph.
typedef struct BoundaryLaunch {
    unsigned long long handle;      // of that node
    const unsigned char *condition; // NULL at the end of a body that does not repeat
    const long long *stop;          // the host sets it
    long long *iterations;          // NULL at the beginning
} BoundaryLaunch;

// A bundle's words follow it: offsets in memory, and constants.
typedef struct BundleLaunch {
    char *memory;
    const long long *stop;
    long long *iterations;   // by body
    BoundaryLaunch boundary; // of the body that it closes in a graph; else all zeros
} BundleLaunch;

// The one argument of a kernel for a batch of small matrices.
typedef struct SmallLaunch {
    void *operands[2], *results[5], *workspace;
    const void *computed[2]; // alpha and beta, or NULL for the constants
    double constants[2][2];
    long long members;
} SmallLaunch;

// The one argument of the kernels of csr.cuh.
typedef struct CsrLaunch {
    void *result;
    const void *values, *starts, *x;
    const int *indices;
    long long rows, pieces, piece_length;
    unsigned *open_rows; // of each balanced piece, the row that it leaves unfinished
    void *open_sums;     // and its sums for that row
    const void *weights;
    void *weighted_sums;
} CsrLaunch;
