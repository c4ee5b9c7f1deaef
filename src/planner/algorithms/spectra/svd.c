// The singular value decomposition by gesvd or through the Gram matrix, verified.
#include "planner/algorithms/counts.h"
#include "planner/algorithms/spectra/spectra.h"

// gesvd takes no wide matrix, and if A.T = U S Vh then A = Vh.T S U.T.
static const Value *tall_matrix(const Expansion *expansion) {
    const Value *matrix = expansion->call->operands[0];
    return shape_is_wide(matrix->shape) ? value_transpose(expansion->graph, matrix) : matrix;
}

static PrimitiveCall gesvd_call(const Expansion *expansion, const Value *tall) {
    PrimitiveCall whole = svd_call(tall, expansion->call->settings.vectors);
    return (PrimitiveCall){.primitive = PRIMITIVE_GESVD,
                           .settings = expansion->call->settings,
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
    bool wide = shape_is_wide(expansion->call->operands[0]->shape);
    for (int i = 0; gesvd->settings.vectors && i < 2; i++)
        expansion->values[SVD_U + i] =
            wide ? value_transpose(expansion->graph, vectors[1 - i]) : vectors[i];
}

static bool is_polar(const Expansion *expansion, const PrimitiveCall *gesvd) {
    Operation operation = operation_of_call(gesvd);
    return algorithm_choose_leaf(&operation, expansion->conditions) == &gesvd_polar;
}

static void expand(Expansion *expansion) {
    ScaledMatrix scaled = scaling_by_member(expansion->graph, tall_matrix(expansion));
    PrimitiveCall gesvd = gesvd_call(expansion, scaled.matrix);
    if (is_polar(expansion, &gesvd))
        gesvd.operands[0] = spectrum_drop_negligible(expansion->graph, scaled.matrix);
    build_primitive(expansion->graph, &gesvd);
    spectrum_begin(expansion, scaled, &gesvd);
}

static void finish(Expansion *expansion) {
    PrimitiveCall gesvd = spectrum_finish(expansion);
    take_vectors(expansion, &gesvd);
}

static Price price(const Operation *operation, const Conditions *conditions) {
    Shape tall = shape_made_tall(operation->operands[0]);
    return algorithm_price_call(PRIMITIVE_GESVD, operation->settings, operation->dtype, &tall,
                                conditions);
}

static bool is_small(const Operation *operation, const Conditions *conditions) {
    Shape tall = shape_made_tall(operation->operands[0]);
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

// The polar decomposition can be wrong in one direction alone, which counts for little in a
// Frobenius norm. Its usual errors are about one unit.
static const Value *guard(Expansion *expansion) {
    enum { POLAR_RATIO = 3 };
    const Spectrum *state = expansion->state;
    if (!is_polar(expansion, &state->call))
        return spectrum_guard(expansion);
    expansion->values[0] =
        spectrum_verify(expansion->graph, state->scaled.matrix, &state->call, POLAR_RATIO);
    return expansion->values[0];
}

// The polar decomposition fails on a singular matrix, whose exact zeros gesvd would keep. So gesvd
// then gets both of its own attempts.
static void retry(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Spectrum *state = expansion->state;
    if (!is_polar(expansion, &state->call)) {
        spectrum_retry(expansion);
        return;
    }
    PrimitiveCall call = svd_call(
        build_members_or_zero(graph, build_not(graph, expansion->passed), state->scaled.matrix),
        state->call.settings.vectors);
    call.settings.robust = true;
    Expansion again = {graph, expansion->conditions, &call};
    expansion_run(&svd_verified, &again);
    const Value **results = again.values;
    PrimitiveCall gesvd = state->call;
    gesvd.results[ITERATION_VALUES] = results[SPECTRUM_VALUES];
    gesvd.results[ITERATION_VECTORS] = results[SVD_U];
    gesvd.results[ITERATION_VECTORS + 1] = results[SVD_VH];
    spectrum_set_values(
        expansion, &gesvd,
        build_equal(graph, results[SPECTRUM_FAULTS], build_integer(graph, PIVOT_FAULT_COUNT)));
}

const Algorithm svd_verified = {.name = "verified",
                                .primitive = PRIMITIVE_SVD,
                                .price = price,
                                .expand = expand,
                                .guard = guard,
                                .fallback = &svd_perturbed,
                                .guards_members = true,
                                .finish = finish};

static DType doubled(DType dtype) {
    return dtype_promote(dtype, DTYPE_FLOAT64);
}

// A taller matrix begins with its QR factorisation.
static bool gram_applies(const Operation *operation, const Conditions *conditions) {
    enum { LEAST_ORDER = 256, MOST_ROWS_PER_COLUMN = 4 };
    Shape tall = shape_made_tall(operation->operands[0]);
    bool pays = has_generated_kernels(conditions) && dtype_is_single(operation->dtype) &&
                shape_columns(&tall) >= LEAST_ORDER &&
                shape_rows(&tall) < MOST_ROWS_PER_COLUMN * shape_columns(&tall);
    return operation->settings->vectors && tall.rank == 2 && !conditions->as_written &&
           conditions->block_bytes == 0 && (pays || conditions->forced == &svd_gram);
}

static Price gram_price(const Operation *operation, const Conditions *conditions) {
    Shape tall = shape_made_tall(operation->operands[0]);
    Shape square = shape_matrix(shape_columns(&tall), shape_columns(&tall));
    DType wide = doubled(operation->dtype);
    Price eigh =
        algorithm_price_call(PRIMITIVE_EIGH, operation->settings, wide, &square, conditions);
    Price product = algorithm_price_call(PRIMITIVE_GEMM, &(Settings){0}, wide, &tall, conditions);
    Price qr =
        algorithm_price_call(PRIMITIVE_QR, &(Settings){0}, operation->dtype, &tall, conditions);
    return (Price){eigh.seconds + 2 * product.seconds + qr.seconds, eigh.bytes + product.bytes};
}

// V and the squares of the values are the eigenpairs of A.H A. That loses half of the digits at
// worst, so double precision leaves all those of single precision, even in a singular matrix.
static void expand_gram(Expansion *expansion) {
    Graph *graph = expansion->graph;
    ScaledMatrix scaled = scaling_by_member(graph, tall_matrix(expansion));
    PrimitiveCall gesvd = gesvd_call(expansion, scaled.matrix);
    const Value *wide =
        build_cast(graph, scaled.matrix, (Type){doubled(value_dtype(scaled.matrix))});
    PrimitiveCall eigh = eigh_call(build_matmul(graph, value_adjoint(graph, wide), wide), true);
    const Value *subject = expansion_build(expansion, &eigh);
    const Value *squares = build_maximum(
        graph, value_flip_last_axis(graph, eigh.results[SPECTRUM_VALUES]), build_real(graph, 0));
    const Value *v = build_cast(graph, value_flip_last_axis(graph, eigh.results[SPECTRUM_VECTORS]),
                                value_type(scaled.matrix));
    gesvd.results[ITERATION_VALUES] =
        build_cast(graph, build_sqrt(graph, squares), (Type){gesvd.specs[ITERATION_VALUES].dtype});
    gesvd.results[ITERATION_INFO] = build_subtract(graph, eigh.results[SPECTRUM_FAULTS],
                                                   build_integer(graph, PIVOT_FAULT_COUNT));
    gesvd.results[ITERATION_VECTORS] = svd_left_vectors(expansion, scaled.matrix, v);
    gesvd.results[ITERATION_VECTORS + 1] = value_adjoint(graph, v);
    spectrum_begin(expansion, scaled, &gesvd);
    expansion->subject = subject;
}

const Algorithm svd_gram = {.name = "gram",
                            .primitive = PRIMITIVE_SVD,
                            .applies = gram_applies,
                            .price = gram_price,
                            .expand = expand_gram,
                            .guard = spectrum_guard,
                            .fallback = &svd_perturbed,
                            .guards_members = true,
                            .finish = finish};

const Algorithm svd_perturbed = {
    .name = "perturbed", .primitive = PRIMITIVE_SVD, .expand = retry, .is_fallback = true};
