// CholeskyQR2 (Fukaya, Nakatsukasa, Yanagisawa and Yamamoto 2014), which is all level-3 BLAS. With
// A.H A = R1.H R1, the columns of Q1 = A inv(R1) are orthonormal to epsilon times the square of
// A's condition, and a second pass on Q1 finishes them. Whatever R1 is, Q1 R1 is A to rounding, so
// the results are right if only Q1.H Q1 is near the identity. That is the guard.
//
// As in tsqr.c, the first rows head a small stack whose Householder QR gives the usual signs.
#include "planner/algorithms/qr/cholesky.h"

#include "planner/algorithms/counts.h"
#include "planner/algorithms/fallback.h"

enum {
    // Smaller matrices gain too, but a failed attempt would cost too much.
    MIN_ROWS_PER_COLUMN = 32,
    MIN_ROWS = 16384,
    MEMORY_SHARE = 6, // A, Q1 and Q are there at once, and the fallback has a copy
};

static const Value *gram(Graph *graph, const Value *matrix) {
    return build_matmul(graph, value_adjoint(graph, matrix), matrix);
}

static const Value *upper_triangle(Graph *graph, const Value *matrix) {
    return build_zero_unless(graph, build_triangle_mask(graph, matrix->shape, true, 0), matrix);
}

// R with R.H R = `square`. Whether there is one joins `holds`.
static const Value *upper_factor(Graph *graph, const Value *square, const Value **holds) {
    Factors factors = build_cholesky_factor(graph, square);
    *holds = build_and(graph, *holds, build_equal(graph, factors.info, build_integer(graph, 0)));
    return upper_triangle(graph, value_adjoint(graph, factors.matrix));
}

static const Value *is_near_identity(Graph *graph, const Value *square) {
    const Value *gaps =
        build_subtract(graph, square, build_identity(graph, shape_rows(square->shape)));
    return build_less(graph, build_member_norms(graph, gaps), build_real(graph, 0.25));
}

static const Value *divided(Graph *graph, const Value *matrix, const Value *r) {
    return build_triangle_solve(graph, r, matrix, (Settings){.right = true, .upper = true});
}

static const Value *identity_like(Graph *graph, const Value *r) {
    return build_cast(graph, build_identity(graph, shape_rows(r->shape)), value_type(r));
}

static const Value *inverse_of(Graph *graph, const Value *r) {
    return divided(graph, identity_like(graph, r), r);
}

static const Value *column_norms(Graph *graph, const Value *matrix) {
    return build_reduce(graph, REDUCTION_NORM, build_abs(graph, matrix), 1);
}

// The norms of the columns of diag(weights) @ matrix.
static const Value *weighted_norms(Graph *graph, const Value *weights, const Value *matrix) {
    return column_norms(graph, build_multiply(graph, value_append_axes(graph, weights, 1), matrix));
}

// A inv(R). A product with the inverse X is several times faster than the solve, but its roundings
// reach A as |A| |X| |R|. So it stands only where that is little more than |A|.
static const Value *first_pass(Graph *graph, const Value *matrix, const Value *r) {
    enum { MOST_GROWTH = 8 };
    const Value *inverse = inverse_of(graph, r);
    const Value *lengths = column_norms(graph, r);
    const Value *errors = weighted_norms(graph, weighted_norms(graph, lengths, inverse), r);
    const Value *q = build_matmul(graph, matrix, inverse);
    q->source->node->stands_alone = node_is_gemm(q->source->node);
    Fallback solve =
        fallback_open(graph,
                      build_less(graph, errors,
                                 build_multiply(graph, lengths, build_integer(graph, MOST_GROWTH))),
                      &q, 1);
    q = divided(graph, matrix, r);
    fallback_close(graph, &solve, &q);
    return q;
}

// Q.H B. cuBLAS has no fast routine for a vector times a conjugate that is not transposed.
static const Value *project(Graph *graph, const Value *q, const Value *right) {
    if (value_kind(q) == KIND_COMPLEX)
        right = graph_add_opaque(graph, value_conjugate(graph, right));
    return value_conjugate(graph, build_matmul(graph, value_transpose(graph, q), right));
}

// The R of a matrix that should be near orthonormal. Whether it is joins `holds`.
static const Value *second_factor(const Expansion *expansion, const Value *q, bool needs_signs,
                                  const Value **holds) {
    Graph *graph = expansion->graph;
    int64_t kept = needs_signs ? shape_columns(q->shape) : 0;
    const Value *square = gram(graph, value_slice(graph, q, 0, kept, shape_rows(q->shape) - kept));
    const Value *r = upper_factor(graph, square, holds);
    if (needs_signs) {
        PrimitiveCall qr =
            qr_call(build_joined(graph, value_slice(graph, q, 0, 0, kept), r, 0), NULL);
        expansion_build(expansion, &qr);
        r = qr.results[QR_R];
        *holds = build_and(
            graph, *holds,
            build_equal(graph, qr.results[QR_FAULTS], build_integer(graph, PIVOT_FAULT_COUNT)));
    }
    *holds = build_and(graph, *holds, is_near_identity(graph, gram(graph, r)));
    return r;
}

// Sets all the values, with Q1 in the place of Q. Gives inv(R2), by which that is to be multiplied.
static const Value *factor_twice(Expansion *expansion, bool needs_signs) {
    Graph *graph = expansion->graph;
    const Value *matrix = value_with_weakness(graph, expansion->call->operands[0], false);
    const Value *holds = build_bool(graph, true);
    const Value *first = upper_factor(graph, gram(graph, matrix), &holds);
    const Value *q = expansion->subject = first_pass(graph, matrix, first);
    const Value *second = second_factor(expansion, q, needs_signs, &holds);
    expansion->values[QR_Q] = q;
    expansion->values[QR_R] = upper_triangle(graph, build_matmul(graph, second, first));
    expansion->values[QR_FAULTS] = build_full(graph, &(Shape){0}, (Type){DTYPE_INT64, false},
                                              scalar_integer(PIVOT_FAULT_COUNT));
    expansion->state = (void *)holds;
    expansion->rewrite = (Rewrite){.rule = "cholesky",
                                   "factored by CholeskyQR, and by reflections only if that fails"};
    return inverse_of(graph, second);
}

// Q.H B is for least squares, to which the signs mean nothing.
static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *right = expansion->call->operands[1];
    const Value *inverse = factor_twice(expansion, !right);
    const Value *q = expansion->values[QR_Q];
    expansion->values[QR_Q] =
        right ? build_matmul(graph, value_adjoint(graph, inverse), project(graph, q, right))
              : build_matmul(graph, q, inverse);
}

static bool pays(const Shape *shape, const Conditions *conditions) {
    return has_generated_kernels(conditions) && shape_rows(shape) >= MIN_ROWS &&
           shape_rows(shape) >= MIN_ROWS_PER_COLUMN * shape_columns(shape);
}

// The stack is not tall enough itself.
static bool applies(const Operation *operation, const Conditions *conditions) {
    const Machine *machine = conditions->machine;
    const Shape *shape = operation->operands[0];
    return !conditions->as_written && operation->result->rank == 2 &&
           shape_rows(shape) > 2 * shape_columns(shape) && conditions->block_bytes == 0 &&
           machine->device_count == 1 &&
           shape_bytes(shape, operation->dtype) <= machine->memory_bytes / MEMORY_SHARE &&
           (conditions->forced == &qr_cholesky || pays(shape, conditions));
}

// Two Gram matrices and two products.
static Price price(const Operation *operation, const Conditions *conditions) {
    Price product = algorithm_price_call(PRIMITIVE_GEMM, operation->settings, operation->dtype,
                                         operation->operands[0], conditions);
    return (Price){4 * product.seconds, 3 * product.bytes};
}

const Algorithm qr_cholesky = {.name = "cholesky",
                               .primitive = PRIMITIVE_QR,
                               .applies = applies,
                               .is_fastest = always_fastest,
                               .price = price,
                               .expand = expand,
                               .guard = expansion_guard_of_state,
                               .fallback = &qr_householder};

// The value that follows those of a QR factorisation.
enum { Q_FACTOR = QR_FAULTS + 1 };

static void expand_factored(Expansion *expansion) {
    expansion->values[Q_FACTOR] = factor_twice(expansion, false);
}

static void reflect_factored(Expansion *expansion) {
    qr_householder.expand(expansion);
    expansion->values[Q_FACTOR] = identity_like(expansion->graph, expansion->values[QR_R]);
}

const Value *qr_build_factored(const Expansion *outer, PrimitiveCall *call) {
    Operation operation = operation_of_call(call);
    if (algorithm_choose(&operation, outer->conditions) != &qr_cholesky) {
        expansion_build(outer, call);
        return NULL;
    }
    Algorithm safe = qr_householder;
    safe.expand = reflect_factored;
    Algorithm fast = qr_cholesky;
    fast.expand = expand_factored;
    fast.fallback = &safe;
    Expansion inner = {outer->graph, outer->conditions, call};
    expansion_run(&fast, &inner);
    for (int i = 0; i < call->result_count; i++)
        call->results[i] = inner.values[i];
    return inner.values[Q_FACTOR];
}
