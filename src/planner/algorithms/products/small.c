// A batch of small products, with the factors of each in shared memory, and larger ones or a single
// thin one on the tensor cores.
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

enum {
    MAX_SIDE = 96, // of a member, or the shorter of a single result
    MAX_THIN_SIDE = 32,
    MAX_TERMS = 512,
    LEAST_FACTOR_ELEMENTS = 1 << 20,
};

static int64_t shorter_side(const Operation *operation) {
    return smaller(shape_rows(operation->result), shape_columns(operation->result));
}

static int64_t longer_side(const Operation *operation) {
    return larger(shape_rows(operation->result), shape_columns(operation->result));
}

static bool blocked_applies(const Operation *operation, const Conditions *conditions) {
    if (operation->settings->listed || !batch_has_tiles(operation, conditions))
        return false;
    if (is_batch(operation, conditions))
        return operation_order(operation) <= MAX_TERMS && longer_side(operation) <= MAX_SIDE;
    return !conditions->as_written && shorter_side(operation) <= MAX_SIDE &&
           larger(longer_side(operation), operation_order(operation)) <= INT32_MAX / 2;
}

// In double precision cuBLAS has the tensor cores too, and with even sizes it has wider loads.
static bool suits_library_tiles(const Operation *operation) {
    enum { MAX_DOUBLE_SIDE = 48 };
    return !dtype_is_single(operation->dtype) && longer_side(operation) > MAX_DOUBLE_SIDE &&
           (longer_side(operation) | shorter_side(operation) | operation_order(operation)) % 2 == 0;
}

// cuBLAS is as fast on vectors. On a single product it wastes most of its tiles if the result is
// thin or small, but only a loop repays the time to compile a kernel for those sizes.
static bool blocked_is_fastest(const Operation *operation) {
    if (shorter_side(operation) == 1 || operation_members(operation) > 1)
        return shorter_side(operation) > 1 && has_many_members(operation) &&
               !suits_library_tiles(operation);
    return !operation->is_launched && operation_order(operation) > MAX_TERMS &&
           (shorter_side(operation) <= MAX_THIN_SIDE || longer_side(operation) <= MAX_SIDE) &&
           longer_side(operation) * operation_order(operation) >= LEAST_FACTOR_ELEMENTS;
}

// For the parts of a single product.
static int64_t blocked_workspace(const Operation *operation) {
    return operation_members(operation) > 1 ? 0 : blas_workspace(operation);
}

const Algorithm gemm_blocked = {
    .name = "blocked",
    .primitive = PRIMITIVE_GEMM,
    .applies = blocked_applies,
    .is_fastest = blocked_is_fastest,
    .flops = gemm_flops,
    .efficiency = 1,
    .workspace = blocked_workspace,
    .leaf = LEAF_BLOCKED,
    .layouts = &(const Layouts){{ANY_MATRIX, ANY_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}}};
