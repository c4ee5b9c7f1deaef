// Triangular solves with few right-hand sides, in one kernel that reads the triangle once.
#pragma once

#include "strided.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

// What makes a solve a gesv, which checks the triangle in the same pass; see ir/gesv.h. It is for
// one triangle of more than 64 rows.
typedef struct TriangleScreen {
    StridedMatrices given; // the right-hand sides, so that B is only written
    int probes;
    double limit;     // for their solutions, if they were as large as the largest element
    bool is_reversed; // the pivots count from the last row
    struct {
        int32_t sound, not_finite, zero, overflow, per_pivot;
    } codes;
    int32_t *fault; // NULL for a plain solve
    void *error;
} TriangleScreen;

int64_t substitution_workspace_bytes(const LowerSystems *launch, const TriangleScreen *screen);

cudaError_t launch_substitution(const LowerSystems *launch, const TriangleScreen *screen,
                                cudaStream_t stream);

#ifdef __cplusplus
}
#endif
