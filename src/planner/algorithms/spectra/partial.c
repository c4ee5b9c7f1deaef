// One end of a spectrum by subspace iteration, with a proof that no pair was missed. The fallback
// is the full decomposition, or a failure where that would not fit. The proof needs a dense
// matrix, so a sparse one has only the tests of its residuals and its vectors.
//
// Until `finish`, the values are those of the largest pairs of the PartialProblem's matrix: their
// values, the faults, and their left and right vectors as columns.
#include "planner/algorithms/spectra/partial.h"
#include "planner/algorithms/scaling.h"

enum { PARTIAL_LEFT = SPECTRUM_VECTORS, PARTIAL_RIGHT };

typedef struct Partial {
    PartialProblem problem;
    ScaledMatrix scaled;
    RitzPairs pairs;
} Partial;

Rewrite partial_rewrite(Graph *graph, int64_t count, const char *noun) {
    return (Rewrite){.rule = "spectrum",
                     .description = arena_format(graph->arena, "computed only the %lld %s%s",
                                                 (long long)count, noun, plural(count))};
}

static bool wants_smallest(const PrimitiveCall *call) {
    return call->primitive == PRIMITIVE_EIGSH && !call->settings.upper;
}

static void set_values(Expansion *expansion, const RitzPairs *pairs, const Value *faults) {
    Graph *graph = expansion->graph;
    const PrimitiveCall *call = expansion->call;
    const Value *values[] = {build_cast(graph, pairs->values, (Type){call->specs[0].dtype}),
                             build_cast(graph, faults, (Type){DTYPE_INT64}), pairs->left,
                             pairs->right};
    for (int i = 0; i < call->result_count; i++)
        expansion->values[i] = values[i];
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const PrimitiveCall *call = expansion->call;
    const Value *matrix = value_with_weakness(graph, call->operands[0], false);
    matrix = shape_is_wide(matrix->shape) ? value_transpose(graph, matrix)
             : wants_smallest(call)       ? build_negate(graph, matrix)
                                          : matrix;
    Operation operation = operation_of_call(call);
    Partial *state = expansion->state = ARENA_NEW(graph->arena, Partial, 1);
    state->scaled = scaling_by_member(graph, matrix);
    state->problem = (PartialProblem){expansion, state->scaled.matrix,
                                      call->primitive == PRIMITIVE_SVDS, operation.result->sizes[0],
                                      partial_schedule(&operation, expansion->conditions)};
    state->pairs = subspace_iterate(&state->problem);
    expansion->subject = state->pairs.values;
    set_values(expansion, &state->pairs, build_integer(graph, PIVOT_FAULT_COUNT));
    expansion->rewrite = partial_rewrite(graph, state->problem.wanted,
                                         state->problem.is_svd  ? "largest singular value"
                                         : wants_smallest(call) ? "smallest eigenvalue"
                                                                : "largest eigenvalue");
}

static const Value *is_orthonormal(const PartialProblem *problem, const Value *vectors) {
    Graph *graph = problem->expansion->graph;
    const Value *errors =
        build_subtract(graph, build_matmul(graph, value_adjoint(graph, vectors), vectors),
                       build_identity(graph, problem->wanted));
    return build_less_equal(graph, build_largest_part(graph, errors, axes_all(2)),
                            subspace_tolerance(problem, build_real(graph, 2)));
}

// A change of rank k leaves the largest eigenvalue no lower than eigenvalue k + 1 was. So if the
// operator, deflated of the k pairs, is below the last of them, there is no other above that. It is
// below if the difference has a Cholesky factor. Pairs that have not converged need a gap besides.
static const Value *misses_none(const PartialProblem *problem, const RitzPairs *pairs,
                                const Value *have_converged) {
    Graph *graph = problem->expansion->graph;
    const Value *last = value_select(graph, pairs->values, 0, problem->wanted - 1);
    const Value *rest = subspace_deflate(
        problem, pairs, build_bool(graph, true),
        problem->is_svd ? build_real(graph, 0) : build_subtract(graph, last, pairs->norm));
    const Value *slack = subspace_tolerance(
        problem, build_multiply(graph, build_real(graph, PROOF_SLACK), pairs->norm));
    if (wants_eigenvalues_alone(problem)) {
        const Value *gap = build_add(graph, subspace_least_gap(problem, pairs, pairs->norm), slack);
        slack = build_where(graph, have_converged, slack, build_negate(graph, gap));
    }
    const Value *bound = operator_eigenvalue(problem, build_add(graph, last, slack));
    Factors factors = build_cholesky_factor(
        graph, build_where(graph, build_diagonal_mask(graph, rest->shape, 0),
                           build_subtract(graph, bound, build_real_part(graph, rest)),
                           build_negate(graph, rest)));
    const Value *pivots = build_real_part(graph, value_diagonal(graph, factors.matrix));
    const Value *are_positive =
        build_reduce_last(graph, REDUCTION_MIN, build_less(graph, build_real(graph, 0), pivots), 1);
    return build_and(graph, build_equal(graph, factors.info, build_integer(graph, 0)),
                     are_positive);
}

static const Value *guard(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Partial *state = expansion->state;
    const PartialProblem *problem = &state->problem;
    const RitzPairs *pairs = &state->pairs;
    const Value *are_small =
        build_less_equal(graph, pairs->residuals, subspace_tolerance(problem, pairs->norm));
    const Value *have_converged = build_reduce_last(graph, REDUCTION_MIN, are_small, 1);
    const Value *holds = is_orthonormal(problem, pairs->right);
    if (!problem_is_sparse(problem))
        holds = build_and(graph, holds, misses_none(problem, pairs, have_converged));
    return wants_eigenvalues_alone(problem) ? holds : build_and(graph, holds, have_converged);
}

static void slice_full(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const PartialProblem *problem = &((const Partial *)expansion->state)->problem;
    bool vectors = expansion->call->settings.vectors;
    Operation operation = operation_of_call(expansion->call);
    if (!partial_has_fallback(&operation, expansion->conditions)) {
        expansion->values[SPECTRUM_FAULTS] =
            build_cast(graph, build_integer(graph, PIVOT_NOT_CONVERGED), (Type){DTYPE_INT64});
        return;
    }
    PrimitiveCall full = (problem->is_svd ? svd_call : eigh_call)(problem->matrix, vectors);
    expansion_build(expansion, &full);
    const Value **parts = full.results;
    if (problem->is_svd && vectors)
        parts[PARTIAL_RIGHT] = value_adjoint(graph, parts[SVD_VH]);
    for (int i = 0; i < full.result_count; i++) {
        if (i == SPECTRUM_FAULTS)
            continue;
        parts[i] = problem->is_svd ? parts[i] : value_flip_last_axis(graph, parts[i]);
        parts[i] = value_slice(graph, parts[i], parts[i]->shape->rank - 1, 0, problem->wanted);
    }
    set_values(expansion,
               &(RitzPairs){parts[SPECTRUM_VALUES], .left = parts[PARTIAL_LEFT],
                            .right = parts[PARTIAL_RIGHT]},
               parts[SPECTRUM_FAULTS]);
}

static void finish(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const PrimitiveCall *call = expansion->call;
    const ScaledMatrix *scaled = &((const Partial *)expansion->state)->scaled;
    const Value **values = expansion->values;
    const Value *spectrum = build_multiply(graph, values[SPECTRUM_VALUES], scaled->scale);
    const Value *faults =
        faults_unless(graph, build_members_finite(graph, value_append_axes(graph, spectrum, 1)),
                      PIVOT_RESULT_NOT_FINITE, values[SPECTRUM_FAULTS]);
    values[SPECTRUM_FAULTS] = faults_unless(graph, scaled->finite, PIVOT_MATRIX_NOT_FINITE, faults);
    values[SPECTRUM_VALUES] = wants_smallest(call)   ? build_negate(graph, spectrum)
                              : call->settings.upper ? value_flip_last_axis(graph, spectrum)
                                                     : spectrum;
    if (!call->settings.vectors)
        return;
    const Value *left = values[PARTIAL_LEFT];
    const Value *right = values[PARTIAL_RIGHT];
    if (call->settings.upper)
        values[SPECTRUM_VECTORS] = value_flip_last_axis(graph, left);
    if (call->primitive != PRIMITIVE_SVDS)
        return;
    // If A.T = U S V.H then A = conj(V) S U.T.
    bool wide = shape_is_wide(call->operands[0]->shape);
    values[SVD_U] = wide ? value_conjugate(graph, right) : left;
    values[SVD_VH] = wide ? value_transpose(graph, left) : value_adjoint(graph, right);
}

static bool is_proper_part(const Operation *operation, const Conditions *conditions) {
    (void)conditions;
    const Shape *shape = operation->operands[0];
    return operation->result->sizes[0] < smaller(shape_rows(shape), shape_columns(shape));
}

#define FILTERED(whole, full)                                                                      \
    {                                                                                              \
        .name = "filtered", .primitive = (whole), .applies = is_proper_part,                       \
        .price = partial_price, .expand = expand, .guard = guard, .fallback = &(full),             \
        .finish = finish                                                                           \
    }
#define FULL(whole)                                                                                \
    { .name = "full", .primitive = (whole), .expand = slice_full, .is_fallback = true }

const Algorithm eigsh_filtered = FILTERED(PRIMITIVE_EIGSH, eigsh_full);
const Algorithm eigsh_full = FULL(PRIMITIVE_EIGSH);
const Algorithm svds_filtered = FILTERED(PRIMITIVE_SVDS, svds_full);
const Algorithm svds_full = FULL(PRIMITIVE_SVDS);
