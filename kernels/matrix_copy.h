// Copies between column-major matrices with different leading dimensions.
#pragma once

#include "strided.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct MatrixCopy {
    InexactType type;
    const void *source;
    int64_t rows, columns, source_leading;
    void *target;
    int64_t target_rows, target_columns, target_leading; // what the source lacks becomes zeros
} MatrixCopy;

cudaError_t launch_matrix_copy(const MatrixCopy *copy, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
