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

// Whether its members have some terms, and the job has not asked for the library's call.
static inline bool product_may_be_replaced(const Operation *operation,
                                           const Conditions *conditions) {
    return has_generated_kernels(conditions) && !conditions->as_written &&
           !operation->settings->listed && product_sizes(operation).inner > 0;
}
