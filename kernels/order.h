// Launchers of scans, sorts, merges and scatters, which ir/primitive.h describes. Each enqueues
// on the stream and can be captured. Arrays are dense, and none is empty.
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ElementType {
    ELEMENT_BOOL,
    ELEMENT_INT32,
    ELEMENT_INT64,
    ELEMENT_FLOAT32,
    ELEMENT_FLOAT64,
    ELEMENT_COMPLEX64,
    ELEMENT_COMPLEX128,
} ElementType;

typedef struct Rows {
    void *data;
    ElementType type;
    int64_t count, length;
} Rows;

// Along the middle axis of an array of shape (outer, length, inner).
typedef struct Scan {
    const void *from;
    void *to;
    ElementType type;
    int64_t outer, length, inner;
    bool product, exclusive;
    void *scratch; // of scan_scratch_bytes
} Scan;

int64_t scan_scratch_bytes(const Scan *scan);
cudaError_t launch_scan(const Scan *scan, cudaStream_t stream);

// Of rows whose indices are wanted, and of the targets of a scatter.
#define ORDER_MAX_INDICES INT64_C(0xffffffff)

typedef struct Sort {
    Rows from;
    void *keys;       // in their order; or NULL
    int64_t *indices; // or NULL
    bool descending;
    void *scratch; // of sort_scratch_bytes
} Sort;

int64_t sort_scratch_bytes(const Sort *sort);
cudaError_t launch_sort(const Sort *sort, cudaStream_t stream);

typedef struct Merge {
    Rows from[2]; // one row each
    void *to;
    void *scratch; // of merge_scratch_bytes
} Merge;

int64_t merge_scratch_bytes(const Merge *merge);
cudaError_t launch_merge(const Merge *merge, cudaStream_t stream);

typedef struct Scatter {
    Rows base;
    Rows targets; // one row
    const void *values;
    int64_t value_step; // from the values of one target to those of the next, in elements
    bool adds;
    bool from_start; // negative targets are out of range, and do not count from the end
    // Or NULL. A sum by any method but sorting adds the number of targets out of range to it.
    unsigned long long *strays;
    void *scratch;
    int64_t scratch_bytes;
} Scatter;

typedef struct ScatterMethod {
    // The least. A method that copies the base makes more copies if it has more.
    int64_t (*scratch_bytes)(const Scatter *scatter);
    cudaError_t (*launch)(const Scatter *scatter, cudaStream_t stream);
} ScatterMethod;

// src/planner/algorithms/order/scatter.c says when each applies.
extern const ScatterMethod scatter_by_atomics, scatter_by_copies, scatter_by_buckets;
extern const ScatterMethod scatter_by_sorting;

#ifdef __cplusplus
}
#endif
