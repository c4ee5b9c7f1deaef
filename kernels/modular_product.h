// The two ends of a single-precision product that is done in integers; see
// src/planner/algorithms/products/modular.c.
#pragma once

#include "products.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

// The rows of the left factor, or the columns of the right one.
typedef struct ResidueLines {
    const void *data;
    int64_t count, length;
    int64_t line_stride, element_stride; // in elements; one of them is 1
    bool is_complex, conjugated;
    // Matrices of `padded_count` lines of `padded_length` residues; see ir/modular.h.
    int8_t *residues;
    int64_t padded_count, padded_length;
    void *statistics; // MODULAR_LINE_BYTES for each padded line
} ResidueLines;

// What the guard leaves on the device.
typedef struct ResidueVerdict {
    float scalars[2][2]; // alpha and beta
    int32_t passed;
} ResidueVerdict;

typedef struct ResidueProduct {
    ResidueLines left, right;
    float scalars[2][2];      // alpha and beta,
    const float *computed[2]; // or where each is on the device
    ResidueVerdict *verdict;
    FallbackCount *fallbacks;
    int task;
    // For each matrix of residues, a column-major product with the padded counts as its sizes.
    int32_t *products;
    void *result; // column-major
    int64_t leading;
    ProductPart part;
    bool has_real_scalars, has_real_diagonal;
} ResidueProduct;

// Scales each line to integers, and fills in the residues and the statistics.
cudaError_t launch_residues(const ResidueLines *lines, cudaStream_t stream);

// Fills in the verdict, from the statistics of both factors.
cudaError_t launch_residue_guard(const ResidueProduct *product, cudaStream_t stream);

// The result becomes alpha times the product, plus beta times itself.
cudaError_t launch_residue_reconstruction(const ResidueProduct *product, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
