// The singular value decomposition by gesvd, verified.
#include "planner/algorithms/spectra/spectra.h"

// gesvd takes no wide matrix, and if A.T = U S Vh then A = Vh.T S U.T.
static bool is_wide(const Value *matrix) {
    return shape_rows(matrix->shape) < shape_columns(matrix->shape);
}

static const Value *tall_matrix(const Expansion *expansion) {
    const Value *matrix = expansion->call->operands[0];
    return is_wide(matrix) ? value_transpose(expansion->graph, matrix) : matrix;
}

static PrimitiveCall gesvd_call(const Expansion *expansion, const Value *tall) {
    PrimitiveCall whole = svd_call(tall, expansion->call->settings.vectors);
    return (PrimitiveCall){.primitive = PRIMITIVE_GESVD,
                           .settings = whole.settings,
                           .operands = {tall},
                           .specs = {whole.specs[SVD_U],
                                     whole.specs[SPECTRUM_VALUES],
                                     {DTYPE_INT32, shape_leading(tall->shape, 2)},
                                     whole.specs[SVD_U],
                                     whole.specs[SVD_VH]},
                           .result_count = whole.result_count + 1};
}

static void take_vectors(Expansion *expansion, const PrimitiveCall *gesvd) {
    const Value *const *vectors = &gesvd->results[ITERATION_VECTORS];
    bool wide = is_wide(expansion->call->operands[0]);
    for (int i = 0; gesvd->settings.vectors && i < 2; i++)
        expansion->values[SVD_U + i] =
            wide ? value_transpose(expansion->graph, vectors[1 - i]) : vectors[i];
}

static void expand(Expansion *expansion) {
    ScaledMatrix scaled = scaling_by_member(expansion->graph, tall_matrix(expansion));
    PrimitiveCall gesvd = gesvd_call(expansion, scaled.matrix);
    build_primitive(expansion->graph, &gesvd);
    spectrum_begin(expansion, scaled, &gesvd);
}

static void finish(Expansion *expansion) {
    PrimitiveCall gesvd = spectrum_finish(expansion);
    take_vectors(expansion, &gesvd);
}

static Shape tall_shape(const Operation *operation) {
    const Shape *shape = operation->operands[0];
    return shape_join(shape_leading(shape, 2),
                      shape_matrix(larger(shape_rows(shape), shape_columns(shape)),
                                   smaller(shape_rows(shape), shape_columns(shape))));
}

static Price price(const Operation *operation, const Conditions *conditions) {
    Shape tall = tall_shape(operation);
    return algorithm_price_call(PRIMITIVE_GESVD, operation->settings, operation->dtype, &tall,
                                conditions);
}

static bool is_small(const Operation *operation, const Conditions *conditions) {
    Shape tall = tall_shape(operation);
    return conditions->forced != &svd_perturbed &&
           spectrum_has_small_leaf(PRIMITIVE_GESVD, operation, &tall, conditions);
}

static void expand_small(Expansion *expansion) {
    PrimitiveCall gesvd = gesvd_call(expansion, tall_matrix(expansion));
    spectrum_call_small(expansion, &gesvd);
    take_vectors(expansion, &gesvd);
}

const Algorithm svd_small = {.name = "small",
                             .primitive = PRIMITIVE_SVD,
                             .applies = is_small,
                             .price = price,
                             .expand = expand_small};

const Algorithm svd_verified = {.name = "verified",
                                .primitive = PRIMITIVE_SVD,
                                .price = price,
                                .expand = expand,
                                .guard = spectrum_guard,
                                .fallback = &svd_perturbed,
                                .guards_members = true,
                                .finish = finish};

const Algorithm svd_perturbed = {
    .name = "perturbed", .primitive = PRIMITIVE_SVD, .expand = spectrum_retry, .is_fallback = true};
