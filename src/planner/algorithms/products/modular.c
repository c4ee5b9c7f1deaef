// A float32 or complex64 product on the int8 tensor cores (Ozaki, Uchino and Imamura 2025). Each
// row of A and column of B is scaled and rounded to integers with a norm of about 2^27. Their
// product is exact: it is taken modulo seven numbers, and put together by the Chinese remainder
// theorem.
//
// So an element's error is small beside the norms of its row and column. The guard proves that
// these are at most 6 times |A| |B|, and sends any other tile, or one that is not finite, to
// cuBLAS.
#include "planner/algorithms/products/modular.h"

#include "planner/algorithms/batches.h"

enum { MIN_SIZE = 1024, MEMORY_SHARE = 8 };

// With less, cuBLAS may allocate its own, which no conditional node can hold.
#define BLAS_WORKSPACE_BYTES (33 * MIB)

const char modular_description[] =
    "multiplied in integers, and in single precision only if that fails";

int64_t modular_workspace(GemmSizes tile, DType dtype) {
    return modular_tile_bytes(tile, dtype_is_complex(dtype)) + BLAS_WORKSPACE_BYTES;
}

// The layout is not chosen yet, so the result may be transposed.
static int64_t workspace(const Operation *operation) {
    GemmSizes sizes = product_sizes(operation);
    GemmSizes orders[] = {sizes, {sizes.columns, sizes.rows, sizes.inner}};
    int64_t most = 0;
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        most =
            larger(most, modular_workspace(modular_tile(orders[i], product_is_triangle(operation)),
                                           operation->dtype));
    return most;
}

// The shares of float32's time go to the int8 products, and to the traffic for each element of the
// result and of the factors. A triangle has half the flops, and converts as much.
static double efficiency(const Operation *operation) {
    GemmSizes sizes = product_sizes(operation);
    GemmSizes tile = modular_tile(sizes, product_is_triangle(operation));
    double conversions = 180 / (double)tile.rows + 180 / (double)sizes.columns;
    double share = 0.235 + 450 / (double)tile.inner + conversions;
    if (product_is_triangle(operation))
        share += conversions + 0.45 * MODULAR_STRIP / (double)sizes.rows;
    return (dtype_is_complex(operation->dtype) ? 2 : 1) / share;
}

static double waits(const Operation *operation) {
    return 20 * (double)operation_members(operation);
}

static bool pays(const Operation *operation) {
    GemmSizes sizes = product_sizes(operation);
    return smaller(smaller(sizes.rows, sizes.columns), sizes.inner) >= MIN_SIZE &&
           efficiency(operation) > 1.3;
}

// The int8 rate is over 20 times that of float32 on the cards that have fast float64, from the A100
// on.
bool modular_applies(const Operation *operation, const Conditions *conditions, int64_t workspace) {
    const Machine *machine = conditions->machine;
    return dtype_real_part(operation->dtype) == DTYPE_FLOAT32 &&
           batch_has_tiles(operation, conditions) && machine->architecture >= ARCHITECTURE_AMPERE &&
           workspace <= machine->memory_bytes / MEMORY_SHARE;
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    bool is_forced = conditions->forced && conditions->forced->leaf == LEAF_MODULAR;
    return product_may_be_replaced(operation, conditions) && (is_forced || pays(operation)) &&
           modular_applies(operation, conditions, workspace(operation));
}

const Algorithm gemm_modular = {.name = "modular",
                                .primitive = PRIMITIVE_GEMM,
                                .applies = applies,
                                .flops = gemm_flops,
                                .waits = waits,
                                .efficiency_of = efficiency,
                                .workspace = workspace,
                                .leaf = LEAF_MODULAR,
                                .rewrite = modular_description,
                                .layouts = &layouts_of_gemm};

const Algorithm syrk_modular = {.name = "modular",
                                .primitive = PRIMITIVE_SYRK,
                                .applies = applies,
                                .flops = syrk_flops,
                                .waits = waits,
                                .efficiency_of = efficiency,
                                .workspace = workspace,
                                .leaf = LEAF_MODULAR,
                                .rewrite = modular_description,
                                .layouts = &layouts_of_syrk};
