// Products and reductions of a sparse matrix.
#include "ir/sparse.h"
#include "planner/algorithms/cost.h"

#include <math.h>

static int64_t count_entries(const Operation *operation) {
    return shape_count(operation->operands[SPMM_VALUES]);
}

// Each entry fetches a row of X, at best from the first cache and at worst from memory. Nothing is
// known of the indices, so the traffic lies between that of a mesh and of random ones: an H100
// takes from 0.6 to 2.4 times as long. A processor's vectors fill only with several columns.
static Estimate spmm_cost(const Operation *operation, const Machine *machine) {
    double columns = (double)shape_columns(operation->result);
    double elements = (double)count_entries(operation) * columns;
    Effort effort = {
        .dtype = operation->dtype,
        .flops = (dtype_is_complex(operation->dtype) ? 8 : 2) * elements,
        .bytes = operation->bytes + elements * (double)dtype_size(operation->dtype) / 4,
        .efficiency = machine->multiprocessors > 0 ? 0.2 : fmin(0.04 * (1 + columns), 0.3)};
    Estimate estimate = cost_of_effort(machine, effort);
    estimate.bytes = operation->bytes;
    return estimate;
}

static bool cusparse_applies(const Operation *operation, const Conditions *conditions) {
    return conditions->machine->multiprocessors > 0 && shape_columns(operation->result) == 1 &&
           count_entries(operation) < INT32_MAX / 2 &&
           count_entries(operation) == operation->settings->entries;
}

// Its repeatable product with a vector is up to 6% faster than lapipe's kernel on a large matrix of
// short and very uneven rows, and slower on others. Its products with matrices are slower, and do
// not repeat where rows are long.
static bool cusparse_is_fastest(const Operation *operation) {
    CsrTiling tiling = csr_tiling(operation);
    return tiling.is_balanced && tiling.along < 8 && count_entries(operation) >= 4 * MIB;
}

static int64_t cusparse_workspace(const Operation *operation) {
    return (count_entries(operation) + operation->result->sizes[0]) / 8 + 64 * KIB;
}

static const Layouts layouts = {{DENSE_ARRAY, DENSE_ARRAY, DENSE_ARRAY, DENSE_ARRAY, DENSE_ARRAY},
                                {LAYOUT_EITHER, LAYOUT_DENSE}};

const Algorithm spmm_library = {.name = "library",
                                .primitive = PRIMITIVE_SPMM,
                                .applies = cusparse_applies,
                                .is_fastest = cusparse_is_fastest,
                                .cost = spmm_cost,
                                .workspace = cusparse_workspace,
                                .layouts = &layouts};

const Algorithm spmm_kernel = {.name = "kernel",
                               .primitive = PRIMITIVE_SPMM,
                               .cost = spmm_cost,
                               .workspace = csr_workspace,
                               .leaf = LEAF_CSR,
                               .layouts = &layouts};

const Algorithm spreduce_kernel = {.name = "kernel",
                                   .primitive = PRIMITIVE_SPREDUCE,
                                   .efficiency = 1,
                                   .workspace = csr_workspace,
                                   .leaf = LEAF_CSR,
                                   .layouts = &layouts_dense};
