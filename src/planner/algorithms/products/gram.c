// A syrk with a small result and a long inner axis gives cuBLAS too few tiles to fill a GPU. It is
// done instead as one batch of products: each block of the triangle, over each band of that axis.
// A single block is one plain product, whose inner axis cuBLAS cuts by itself, with tiles to suit.
#include "planner/algorithms/products/sizes.h"

enum {
    BLOCK = 128,
    MAX_WHOLE = 192, // up to which three blocks would be more work than the square
    MAX_SIZE = 2048,
    MIN_BAND = 512,
    PRODUCTS = 396, // three for each multiprocessor of an H100
};

// It has no bands if there would not be two.
static GramCut cut_of(const Operation *operation) {
    int64_t size = shape_rows(operation->result);
    int64_t inner = update_inner_size(operation);
    int64_t across = size <= MAX_WHOLE ? 1 : divide_up(size, BLOCK);
    GramCut cut = {across == 1 ? size : BLOCK, across * (across + 1) / 2};
    int64_t bands = smaller(PRODUCTS / cut.blocks, inner / larger(MIN_BAND, 2 * size));
    if (bands < 2)
        return cut;
    cut.band = cut.blocks == 1 ? inner : inner / bands / 32 * 32;
    cut.bands = inner / cut.band;
    return cut;
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    (void)conditions;
    return operation->settings->scaling != SCALING_COMPUTED && cut_of(operation).bands > 0;
}

static bool is_fastest(const Operation *operation) {
    int64_t size = shape_rows(operation->result);
    return size <= MAX_SIZE && update_inner_size(operation) >= 8 * size;
}

// Block products work out whole tiles, of which a small triangle needs less than half.
static double efficiency(const Operation *operation) {
    GramCut cut = cut_of(operation);
    double size = (double)shape_rows(operation->result);
    double side = (double)round_up(cut.side, BLOCK / 4);
    return size * size / (2 * side * side * (double)cut.blocks);
}

static int64_t workspace(const Operation *operation) {
    GramCut cut = cut_of(operation);
    return gram_partial_bytes(cut, operation->dtype) +
           (cut.blocks == 1 ? product_workspace(operation)
                            : 3 * gram_pointer_bytes(cut) + 16 * KIB);
}

const Algorithm syrk_gram = {.name = "gram",
                             .primitive = PRIMITIVE_SYRK,
                             .applies = applies,
                             .is_fastest = is_fastest,
                             .flops = syrk_flops,
                             .efficiency_of = efficiency,
                             .workspace = workspace,
                             .leaf = LEAF_GRAM,
                             .layouts = &layouts_of_syrk,
                             .gram_cut = cut_of};
