// The operations that a bundle does as well as a launch of their own. pass_make_bundles chooses
// these, since only it knows a task's neighbours, and it prices them as part of the whole kernel.
#include "ir/bundle.h"
#include "ir/gpu.h"
#include "ir/sparse.h"
#include "planner/algorithms/counts.h"

// Beyond these, a launch is nothing beside the work, and a library or a full GPU does it better.
enum {
    MAX_VECTOR_POINTS = 1 << 24,
    MAX_ARRAY_POINTS = 1 << 22,
    MAX_PRODUCT_FLOPS = 1 << 24,
    MAX_TARGETS = 1 << 14,
    MAX_ORDER = BUNDLE_MAX_ORDER,
    MAX_MEMBERS = SMALL_MIN_MEMBERS - 1,
};

static bool is_vector(const Shape *shape) {
    return __builtin_popcount(shape_long_axes(shape)) <= 1;
}

static bool is_small_program(const Operation *operation) {
    const Shape *space = &operation->settings->program->space;
    return shape_count(space) <= (is_vector(space) ? MAX_VECTOR_POINTS : MAX_ARRAY_POINTS);
}

static bool is_small_product(const Operation *operation) {
    bool is_gemm = operation->primitive == PRIMITIVE_GEMM;
    int64_t terms = is_gemm ? operation_order(operation) : update_inner_size(operation);
    if (operation->settings->listed)
        return false;
    if (is_vector(operation->result))
        return shape_count(operation->result) * terms <= MAX_VECTOR_POINTS;
    return (is_gemm ? gemm_flops : syrk_flops)(operation) <= MAX_PRODUCT_FLOPS;
}

static bool is_small_solve(const Operation *operation) {
    return operation_order(operation) <= MAX_ORDER &&
           triangle_flops(operation) <= MAX_PRODUCT_FLOPS;
}

static bool is_small_factorisation(const Operation *operation) {
    return operation_order(operation) <= MAX_ORDER && operation_members(operation) <= MAX_MEMBERS &&
           shape_rows(operation->result) == shape_columns(operation->result);
}

static bool is_small_permutation(const Operation *operation) {
    return operation_order(operation) <= MAX_ORDER &&
           shape_count(operation->result) <= (int64_t)MAX_ORDER * MAX_MEMBERS;
}

// Each bin looks through all the targets, and one bin may have to add every row.
static bool is_small_scatter(const Operation *operation) {
    int64_t targets = shape_count(operation->operands[SCATTER_TARGETS]);
    int64_t bins = operation->result->sizes[0];
    int64_t warps = bins * divide_up(shape_count(operation->result) / bins, WARP);
    return operation->settings->reduction == REDUCTION_SUM && operation->dtype != DTYPE_BOOL &&
           targets <= MAX_TARGETS && warps * larger(targets, MAX_TARGETS / 64) <= MAX_ARRAY_POINTS;
}

static bool is_small_sparse(const Operation *operation) {
    int64_t columns = shape_count(operation->result) / operation->result->sizes[0];
    int64_t terms = shape_count(operation->operands[SPMM_VALUES]) * columns;
    return terms + shape_count(operation->result) <= MAX_ARRAY_POINTS &&
           !csr_tiling(operation).is_balanced;
}

#define BUNDLED(of, test)                                                                          \
    { "bundled", (of), .is_fastest = (test), .leaf = LEAF_BUNDLED }

const Algorithm program_bundled = BUNDLED(PRIMITIVE_PROGRAM, is_small_program);
const Algorithm gemm_bundled = BUNDLED(PRIMITIVE_GEMM, is_small_product);
const Algorithm syrk_bundled = BUNDLED(PRIMITIVE_SYRK, is_small_product);
const Algorithm trsm_bundled = BUNDLED(PRIMITIVE_TRSM, is_small_solve);
const Algorithm potrf_bundled = BUNDLED(PRIMITIVE_POTRF, is_small_factorisation);
const Algorithm getrf_bundled = BUNDLED(PRIMITIVE_GETRF, is_small_factorisation);
const Algorithm permutation_bundled = BUNDLED(PRIMITIVE_PERMUTATION, is_small_permutation);
const Algorithm scatter_bundled = BUNDLED(PRIMITIVE_SCATTER, is_small_scatter);
const Algorithm spmm_bundled = BUNDLED(PRIMITIVE_SPMM, is_small_sparse);
const Algorithm spreduce_bundled = BUNDLED(PRIMITIVE_SPREDUCE, is_small_sparse);
