// A batch of small products, with the factors of each in shared memory, and of larger ones on the
// tensor cores.
#include "planner/algorithms/batches.h"

// The multiplications of one product. From here cuBLAS is as fast, and up to here the factors of a
// thread block fit in the 48 KiB that any kernel may have.
enum { MAX_VOLUME = 20 * 20 * 20 };

static bool applies(const Operation *operation, const Conditions *conditions) {
    int64_t rows = shape_rows(operation->result);
    int64_t columns = shape_columns(operation->result);
    return !operation->settings->listed && has_small_members(operation, conditions) &&
           larger(rows, columns) <= SMALL_MAX_ORDER &&
           rows * columns * operation_order(operation) <= MAX_VOLUME;
}

const Algorithm gemm_small = {
    .name = "small",
    .primitive = PRIMITIVE_GEMM,
    .applies = applies,
    .is_fastest = has_many_members,
    .flops = gemm_flops,
    .efficiency = 1,
    .workspace = blas_workspace,
    .leaf = LEAF_SMALL,
    .layouts = &(const Layouts){{ANY_MATRIX, ANY_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}}};

static bool blocked_applies(const Operation *operation, const Conditions *conditions) {
    enum { MAX_SIDE = 96, MAX_TERMS = 512 };
    return !operation->settings->listed && is_batch(operation, conditions) &&
           batch_has_tiles(operation, conditions) && operation_order(operation) <= MAX_TERMS &&
           larger(shape_rows(operation->result), shape_columns(operation->result)) <= MAX_SIDE;
}

// cuBLAS is as fast on vectors, and in double precision, where it has the tensor cores too, on all
// but the smallest tiles.
static bool blocked_is_fastest(const Operation *operation) {
    enum { MAX_DOUBLE_SIDE = 48 };
    int64_t rows = shape_rows(operation->result);
    int64_t columns = shape_columns(operation->result);
    return has_many_members(operation) && smaller(rows, columns) > 1 &&
           (dtype_is_single(operation->dtype) || larger(rows, columns) <= MAX_DOUBLE_SIDE);
}

const Algorithm gemm_blocked = {
    .name = "blocked",
    .primitive = PRIMITIVE_GEMM,
    .applies = blocked_applies,
    .is_fastest = blocked_is_fastest,
    .flops = gemm_flops,
    .efficiency = 1,
    .leaf = LEAF_BLOCKED,
    .layouts = &(const Layouts){{ANY_MATRIX, ANY_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}}};
