// lstsq by QR. With A = Q R the solution is inv(R) Q.H B, and with A.H = Q R it is Q inv(R.H) B.
#include "planner/algorithms/counts.h"
#include "planner/algorithms/lstsq/lstsq.h"
#include "planner/algorithms/probes.h"

static UnitColumns scale_columns(Graph *graph, const Value *r, int64_t rows) {
    const Value *lengths =
        build_reduce_last(graph, REDUCTION_NORM, build_abs(graph, value_transpose(graph, r)), 1);
    lengths = build_where(graph, build_less(graph, build_integer(graph, 0), lengths), lengths,
                          build_integer(graph, 1));
    return (UnitColumns){build_divide(graph, r, as_row(graph, lengths)), lengths,
                         dtype_epsilon(value_dtype(r)),
                         rank_noise(value_dtype(r), rows, shape_rows(r->shape))};
}

const Value *lstsq_inverse_norm(Graph *graph, const Value *triangle) {
    const Value *solved = build_triangle_solve(graph, triangle, probes_build(graph, triangle, NULL),
                                               (Settings){.upper = true});
    probes_label_calls(graph, graph->nodes.count - 1);
    return build_member_norms(graph, solved);
}

// True for a member whose smallest singular value is well above the noise; false for NaN.
static const Value *has_full_rank(Graph *graph, const UnitColumns *scaled) {
    double limit = rank_inverse_limit(scaled->noise, shape_rows(scaled->r->shape));
    return build_less(graph, lstsq_inverse_norm(graph, scaled->r), build_real(graph, limit));
}

const LeastSquares *lstsq_factor(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    const Value *right = expansion->call->operands[1];
    LeastSquares *state = expansion->state = ARENA_NEW(graph->arena, LeastSquares, 1);
    bool wide = state->is_wide = shape_rows(matrix->shape) < shape_columns(matrix->shape);
    state->qr = wide ? qr_call(value_adjoint(graph, matrix), NULL) : qr_call(matrix, right);
    expansion_build(expansion, &state->qr);
    state->right = wide ? right : state->qr.results[QR_Q];
    state->scaled =
        scale_columns(graph, state->qr.results[QR_R], shape_rows(state->qr.operands[0]->shape));
    return state;
}

void lstsq_assume_full_rank(Expansion *expansion) {
    const Shape *shape = expansion->call->operands[0]->shape;
    expansion->values[LSTSQ_RANK] = build_full(
        expansion->graph, &expansion->call->specs[LSTSQ_RANK].shape, (Type){DTYPE_INT64, false},
        scalar_integer(smaller(shape_rows(shape), shape_columns(shape))));
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const LeastSquares *state = lstsq_factor(expansion);
    const Value *r = state->qr.results[QR_R];
    expansion->subject = expansion->values[LSTSQ_SOLUTION] =
        build_triangle_solve(graph, state->is_wide ? value_adjoint(graph, r) : r, state->right,
                             (Settings){.upper = !state->is_wide});
    expansion->values[LSTSQ_FAULTS] = state->qr.results[QR_FAULTS];
    lstsq_assume_full_rank(expansion);
}

// A member that has a fault needs no second attempt.
static const Value *guard(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const LeastSquares *state = expansion->state;
    return build_or(graph, has_full_rank(graph, &state->scaled),
                    build_less(graph, expansion->values[LSTSQ_FAULTS],
                               build_integer(graph, PIVOT_FAULT_COUNT)));
}

static void finish(Expansion *expansion) {
    const LeastSquares *state = expansion->state;
    const Value **solution = &expansion->values[LSTSQ_SOLUTION];
    if (state->is_wide)
        *solution = build_matmul(expansion->graph, state->qr.results[QR_Q], *solution);
}

Price lstsq_price(const Operation *operation, const Conditions *conditions) {
    return algorithm_price_call(PRIMITIVE_QR, operation->settings, operation->dtype,
                                operation->operands[0], conditions);
}

const Algorithm lstsq_qr = {.name = "qr",
                            .primitive = PRIMITIVE_LSTSQ,
                            .price = lstsq_price,
                            .expand = expand,
                            .guard = guard,
                            .fallback = &lstsq_svd,
                            .guards_members = true,
                            .finish = finish};

// The SVD of R is neither split nor streamed.
static bool svd_is_too_large(const Operation *operation, const Conditions *conditions) {
    bool is_forced = conditions->forced == &lstsq_large || conditions->forced == &lstsq_deflated;
    if (conditions->block_bytes == 0 || is_forced)
        return is_forced;
    int64_t n = smaller(shape_rows(operation->operands[0]), shape_columns(operation->operands[0]));
    Shape r = shape_matrix(n, n);
    Price svd = algorithm_price_call(PRIMITIVE_SVD, &(Settings){.vectors = true}, operation->dtype,
                                     &r, conditions);
    double vector_bytes = 2 * (double)shape_count(&r) * (double)dtype_size(operation->dtype);
    return svd.bytes + vector_bytes > (double)conditions->machine->memory_bytes;
}

const Algorithm lstsq_large = {.name = "large",
                               .primitive = PRIMITIVE_LSTSQ,
                               .applies = svd_is_too_large,
                               .is_fastest = always_fastest,
                               .price = lstsq_price,
                               .expand = expand,
                               .guard = guard,
                               .fallback = &lstsq_deflated,
                               .guards_members = true,
                               .finish = finish};
