// Triangular solves with few right-hand sides, in one kernel that reads the triangle once.
#pragma once

#include "strided.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

int64_t substitution_workspace_bytes(const LowerSystems *launch);

cudaError_t launch_substitution(const LowerSystems *launch, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
