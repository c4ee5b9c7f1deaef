// What a gemm and a syrk have in common.
#pragma once

#include "ir/modular.h"
#include "planner/algorithms/counts.h"

static inline bool product_is_triangle(const Operation *operation) {
    return operation->primitive == PRIMITIVE_SYRK;
}

static inline GemmSizes product_sizes(const Operation *operation) {
    return (GemmSizes){shape_rows(operation->result), shape_columns(operation->result),
                       product_is_triangle(operation) ? update_inner_size(operation)
                                                      : operation_order(operation)};
}

// cuBLAS cuts the inner axis well only if it has all the workspace that it recommends.
static inline int64_t product_workspace(const Operation *operation) {
    enum { LEAST_BYTES = 16 << 20, RECOMMENDED_BYTES = 32 << 20, LEAST_TERMS = 1024 };
    bool may_be_cut = operation->bytes >= LEAST_BYTES && operation_members(operation) == 1 &&
                      product_sizes(operation).inner >= LEAST_TERMS;
    return may_be_cut ? RECOMMENDED_BYTES + operation_pointer_bytes(operation) + 16 * KIB
                      : blas_workspace(operation);
}

// Whether its members have some terms, and the job has not asked for the library's call.
static inline bool product_may_be_replaced(const Operation *operation,
                                           const Conditions *conditions) {
    return has_generated_kernels(conditions) && !conditions->as_written &&
           !operation->settings->listed && product_sizes(operation).inner > 0;
}
