// The SVD of a tall or wide matrix through its QR factorisation, which can be split and streamed.
// If A = Q R and R = W S V.H, then U = Q W.
//
// Where only the first columns of U are used, Q is not made: they are A V, orthonormalised. That
// keeps the backward error, since a column's error lies mostly along those before it.
#include "planner/algorithms/qr/cholesky.h"
#include "planner/algorithms/spectra/partial.h"

#include <math.h>

// A smaller matrix is decomposed in less time than the further tasks take.
enum { MIN_ROWS_PER_COLUMN = 4, MIN_PROJECTED_ELEMENTS = 1 << 16 };

static bool is_tall(const Operation *operation, const Conditions *conditions) {
    Shape tall = shape_made_tall(operation->operands[0]);
    return operation->operands[0]->rank == 2 &&
           shape_rows(&tall) >= MIN_ROWS_PER_COLUMN * shape_columns(&tall) &&
           (!conditions->as_written || conditions->block_bytes > 0);
}

static bool has_faster_qr(const Operation *operation, const Conditions *conditions) {
    Shape tall = shape_made_tall(operation->operands[0]);
    Operation qr = {PRIMITIVE_QR, &(Settings){0}, operation->dtype, {&tall}, &tall};
    const Algorithm *algorithm = algorithm_choose(&qr, conditions);
    return algorithm == &qr_cholesky || algorithm == &qr_tsqr_small;
}

// lapipe's own bidiagonalisation reads all the rows in each step.
static bool shortens_reduction(const Operation *operation, const Conditions *conditions) {
    Shape tall = shape_made_tall(operation->operands[0]);
    Shape square = shape_matrix(shape_columns(&tall), shape_columns(&tall));
    Operation gesvd = {PRIMITIVE_GESVD, operation->settings, operation->dtype, {&square}, &square};
    return tall.rank == 2 && shape_rows(&tall) > shape_columns(&tall) &&
           algorithm_choose_leaf(&gesvd, conditions) == &gesvd_bidiagonal;
}

// The libraries begin with a Householder QR themselves, so only one that is faster or split gains.
static bool may_gain(const Operation *operation, const Conditions *conditions) {
    return shortens_reduction(operation, conditions) ||
           (is_tall(operation, conditions) &&
            (conditions->block_bytes > 0 || conditions->machine->device_count > 1 ||
             conditions->forced == &svd_qr || has_faster_qr(operation, conditions)));
}

static bool has_all_values(const Operation *operation, const Conditions *conditions) {
    (void)conditions;
    Shape tall = shape_made_tall(operation->operands[0]);
    return operation->result->sizes[0] == shape_columns(&tall);
}

bool projection_pays(const Operation *svd, int64_t vectors, const Conditions *conditions) {
    return is_tall(svd, conditions) && 2 * vectors <= svd->result->sizes[0] &&
           (shape_count(svd->operands[0]) >= MIN_PROJECTED_ELEMENTS ||
            conditions->forced == &svds_projected);
}

static Price price(const Operation *operation, const Conditions *conditions) {
    Shape tall = shape_made_tall(operation->operands[0]);
    Shape square = shape_matrix(shape_columns(&tall), shape_columns(&tall));
    Price qr =
        algorithm_price_call(PRIMITIVE_QR, &(Settings){0}, operation->dtype, &tall, conditions);
    Price svd = algorithm_price_call(PRIMITIVE_SVD, operation->settings, operation->dtype, &square,
                                     conditions);
    // A forced algorithm is to run wherever it can, whatever it costs.
    if (conditions->forced == &qr_cholesky)
        qr.seconds = 0;
    return (Price){qr.seconds + svd.seconds, fmax(qr.bytes, svd.bytes)};
}

const Value *svd_left_vectors(const Expansion *expansion, const Value *matrix, const Value *v) {
    Graph *graph = expansion->graph;
    PrimitiveCall qr = qr_call(build_matmul(graph, matrix, v), NULL);
    expansion_build(expansion, &qr);
    const Value *lengths = value_diagonal(graph, qr.results[QR_R]);
    const Value *is_zero = build_equal(graph, lengths, build_integer(graph, 0));
    return build_multiply(graph, qr.results[QR_Q],
                          build_where(graph, is_zero, build_integer(graph, 1),
                                      build_unary(graph, SCALAR_SIGN, lengths)));
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const PrimitiveCall *call = expansion->call;
    bool wide = shape_is_wide(call->operands[0]->shape);
    const Value *matrix = wide ? value_transpose(graph, call->operands[0]) : call->operands[0];
    PrimitiveCall qr = qr_call(matrix, NULL);
    const Value *factor = qr_build_factored(expansion, &qr);
    PrimitiveCall svd = svd_call(qr.results[QR_R], call->settings.vectors);
    expansion->subject = expansion_build(expansion, &svd);
    expansion->values[SPECTRUM_VALUES] = svd.results[SPECTRUM_VALUES];
    const Value *faults = qr.results[QR_FAULTS];
    expansion->values[SPECTRUM_FAULTS] =
        build_where(graph, build_equal(graph, faults, build_integer(graph, PIVOT_FAULT_COUNT)),
                    svd.results[SPECTRUM_FAULTS], faults);
    if (!call->settings.vectors)
        return;
    const Value *vh = svd.results[SVD_VH];
    const Value *u = NULL;
    if (call->primitive == PRIMITIVE_SVD) {
        u = factor ? build_matmul(graph, factor, svd.results[SVD_U]) : svd.results[SVD_U];
        u = build_matmul(graph, qr.results[QR_Q], u);
    } else {
        int64_t count = call->specs[wide ? SVD_VH : SVD_U].shape.sizes[!wide];
        u = svd_left_vectors(expansion, matrix,
                             value_adjoint(graph, value_slice(graph, vh, 0, 0, count)));
        expansion->rewrite = partial_rewrite(graph, count, "first singular vector");
    }
    expansion->values[SVD_U] = wide ? value_transpose(graph, vh) : u;
    expansion->values[SVD_VH] = wide ? value_transpose(graph, u) : vh;
}

const Algorithm svd_qr = {.name = "qr",
                          .primitive = PRIMITIVE_SVD,
                          .applies = may_gain,
                          .price = price,
                          .expand = expand};

const Algorithm svds_projected = {.name = "projected",
                                  .primitive = PRIMITIVE_SVDS,
                                  .applies = has_all_values,
                                  .price = price,
                                  .expand = expand};
