// A float64 product by a kernel of lapipe's own. On Hopper cuBLAS has its fastest kernels only for
// sizes that are multiples of 4, and leaves multiprocessors idle if the tiles do not divide
// among them. The tensor cores take so long over a tile that its loads need no alignment.
#include "planner/algorithms/products/sizes.h"

static bool is_hopper(const Machine *machine) {
    return machine->architecture == ARCHITECTURE_HOPPER && machine->multiprocessors > 0 &&
           machine->shared_bytes >= STREAM_K_SHARED_BYTES &&
           machine->flops_per_second[DTYPE_FLOAT64] > machine->flops_per_second[DTYPE_FLOAT32];
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    return operation->dtype == DTYPE_FLOAT64 && operation_members(operation) == 1 &&
           product_may_be_replaced(operation, conditions) && is_hopper(conditions->machine) &&
           STREAM_K_WORKSPACE_BYTES <= conditions->machine->memory_bytes / 64;
}

// The share of the machine's rate. A tile takes as long at an edge as elsewhere, and its result as
// long as so many more terms.
static double efficiency(const Operation *operation) {
    enum { STORING_TERMS = 160, BLOCK = 32 };
    GemmSizes sizes = product_sizes(operation);
    double rows = (double)round_up(sizes.rows, STREAM_K_TILE);
    double columns = (double)round_up(sizes.columns, STREAM_K_TILE);
    if (product_is_triangle(operation) && sizes.rows <= STREAM_K_TILE) {
        rows = (double)larger(round_up(sizes.rows, BLOCK), STREAM_K_TILE / 2);
        columns = rows + BLOCK;
    } else if (product_is_triangle(operation) || operation->settings->symmetric) {
        columns = (rows + STREAM_K_TILE) / (operation->settings->symmetric ? 2 : 1);
    }
    return (double)sizes.rows / rows * (double)sizes.columns / columns * (double)sizes.inner /
           (double)(sizes.inner + STORING_TERMS);
}

// To fill the pipeline, and to add the shared tiles.
static double waits(const Operation *operation) {
    (void)operation;
    return 8;
}

// A narrow Gram matrix, or a large product. cuBLAS reaches only 0.75 of the rate unless aligned.
static bool is_fastest(const Operation *operation) {
    enum { ALIGNMENT = 4, MIN_GRAM_SIZE = 48, MIN_GRAM_TERMS = 32768 };
    GemmSizes sizes = product_sizes(operation);
    if (product_is_triangle(operation) && sizes.rows <= STREAM_K_TILE)
        return sizes.rows >= MIN_GRAM_SIZE && sizes.inner >= MIN_GRAM_TERMS;
    // The lengths of the rows of both factors, if they are stored by rows.
    bool is_aligned = (sizes.columns | sizes.inner) % ALIGNMENT == 0;
    // Its syrk, and its products of the blocks of a triangle, reach far less.
    bool is_odd_triangle = product_is_triangle(operation) && sizes.columns % ALIGNMENT != 0;
    return (double)sizes.rows * (double)sizes.columns * (double)sizes.inner > 2e9 &&
           efficiency(operation) > (is_odd_triangle ? 0.5
                                    : is_aligned    ? 1.15
                                                    : 0.8);
}

static int64_t workspace(const Operation *operation) {
    (void)operation;
    return STREAM_K_WORKSPACE_BYTES;
}

const Algorithm gemm_stream_k = {.name = "stream_k",
                                 .primitive = PRIMITIVE_GEMM,
                                 .applies = applies,
                                 .is_fastest = is_fastest,
                                 .flops = gemm_flops,
                                 .waits = waits,
                                 .efficiency_of = efficiency,
                                 .workspace = workspace,
                                 .leaf = LEAF_STREAM_K,
                                 .uses_symmetry = true,
                                 .layouts = &layouts_of_gemm};

const Algorithm syrk_stream_k = {.name = "stream_k",
                                 .primitive = PRIMITIVE_SYRK,
                                 .applies = applies,
                                 .is_fastest = is_fastest,
                                 .flops = syrk_flops,
                                 .waits = waits,
                                 .efficiency_of = efficiency,
                                 .workspace = workspace,
                                 .leaf = LEAF_STREAM_K,
                                 .layouts = &layouts_of_syrk};
