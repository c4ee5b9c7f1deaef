// A float64 product on Hopper's tensor cores that needs no alignment; see
// src/planner/algorithms/products/stream_k.c.
#pragma once

#include "products.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

// The rows of the left factor, or the columns of the right one.
typedef struct DoubleLines {
    const double *data;
    int64_t count, leading;
    bool is_along; // the elements of a line are consecutive, and otherwise the lines are
} DoubleLines;

// C = alpha A B + beta C. A beta of 0 reads no C, and an alpha of 0 hides what A and B hold.
typedef struct StreamKProduct {
    DoubleLines left, right;
    int64_t inner;
    double *result; // column-major
    int64_t leading;
    ProductPart part;          // unless it is the whole, both factors have the same lines
    bool is_symmetric;         // the whole product is, so one triangle is computed for both
    double scalars[2];         // alpha and beta,
    const double *computed[2]; // or where each is on the device
    int blocks;                // the most that share the work
    double *partials;          // two tiles for each of them
} StreamKProduct;

cudaError_t launch_stream_k_product(const StreamKProduct *product, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
