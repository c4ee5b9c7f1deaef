// Products of a sparse matrix and a dense one.
#include "ir/sparse.h"
#include "planner/algorithms/algorithm.h"

static double spmm_flops(const Operation *operation) {
    return (dtype_is_complex(operation->dtype) ? 8 : 2) *
           (double)shape_count(operation->operands[SPMM_VALUES]) *
           (double)shape_columns(operation->result);
}

const Algorithm spmm_kernel = {.name = "kernel",
                               .primitive = PRIMITIVE_SPMM,
                               .flops = spmm_flops,
                               .efficiency = 0.03,
                               .layouts = &layouts_dense};

const Algorithm spreduce_kernel = {
    .name = "kernel", .primitive = PRIMITIVE_SPREDUCE, .efficiency = 1, .layouts = &layouts_dense};
