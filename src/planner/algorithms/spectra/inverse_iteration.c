// Repairs the eigenvectors that geev's balancing has spoilt. The eigenvalues stay, since those of a
// matrix such as a companion matrix have no correct digit without the balancing.
#include "planner/algorithms/fallback.h"
#include "planner/algorithms/spectra/spectra.h"
#include "planner/algorithms/while_loop.h"

static const Value *normalise(Graph *graph, const Value *column) {
    return build_divide(graph, column,
                        value_append_axes(graph, build_member_norms(graph, column), 2));
}

// A step with inv(M.H) and one with inv(M) give the least residual even where the eigenvalue is ill
// conditioned, which steps with inv(M) alone do not.
static const Value *iterate(Graph *graph, const Value *shifted, const Value *column) {
    Factors lu = build_lu(graph, shifted);
    const Value *least = build_real(graph, dtype_epsilon(value_dtype(shifted)));
    const Value *is_tiny = build_and(graph, build_diagonal_mask(graph, shifted->shape, 0),
                                     build_less(graph, build_abs(graph, lu.matrix), least));
    lu.matrix = build_where(graph, is_tiny, least, lu.matrix);
    column = normalise(graph, build_getrs(graph, &lu, column, TRANSPOSE_ADJOINT));
    return normalise(graph, build_getrs(graph, &lu, column, TRANSPOSE_NONE));
}

// The column that `is_chosen` marks.
static const Value *pick(Graph *graph, const Value *is_chosen, const Value *matrix) {
    matrix = build_zero_unless(graph, is_chosen, matrix);
    return value_append_axes(graph, build_reduce_last(graph, REDUCTION_SUM, matrix, 1), 1);
}

const Value *eig_repair_vectors(Graph *graph, const Value *matrix, const PrimitiveCall *geev,
                                const Value *most_residual) {
    const Value *zero = build_integer(graph, 0);
    const Value *values =
        value_transpose(graph, value_append_axes(graph, geev->results[ITERATION_VALUES], 1));
    const Value *vectors = eig_vectors(graph, geev, NULL);
    int64_t size = shape_rows(matrix->shape);
    const Value *enters = build_less(graph, zero, build_integer(graph, size));
    WhileLoop loop = while_loop_open(graph, enters, size);
    vectors = body_add_named_carry(graph, loop.body, vectors, "eigenvectors");
    const Value *is_chosen = build_equal(
        graph, build_positions(graph, matrix->shape, matrix->shape->rank - 1), loop.iteration);
    const Value *shifted = build_subtract(
        graph, matrix,
        build_multiply(graph, build_identity(graph, size), pick(graph, is_chosen, values)));
    const Value *column = pick(graph, is_chosen, vectors);
    const Value *is_inaccurate = build_less(
        graph, most_residual, build_member_norms(graph, build_matmul(graph, shifted, column)));
    Fallback fallback = fallback_open(graph, build_not(graph, is_inaccurate), &column, 1);
    column = build_where(graph, value_append_axes(graph, is_inaccurate, 2),
                         iterate(graph, shifted, column), column);
    fallback_close(graph, &fallback, &column);
    vectors = body_set_next(graph, vectors, build_where(graph, is_chosen, column, vectors));
    while_loop_close(graph, &loop,
                     build_less(graph, loop.next_iteration, build_integer(graph, size)));
    if (value_kind(matrix) == KIND_COMPLEX)
        return vectors;
    // The second of a conjugate pair holds the imaginary part of the first.
    return build_where(graph, build_less(graph, build_imaginary_part(graph, values), zero),
                       build_negate(graph, build_imaginary_part(graph, vectors)),
                       build_real_part(graph, vectors));
}
