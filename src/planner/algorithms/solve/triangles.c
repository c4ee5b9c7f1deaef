// A solve with stored factors, as LAPACK does it: the row swaps and two triangular solves.
#include "planner/algorithms/solve/triangles.h"

#include "planner/algorithms/counts.h"
#include "planner/algorithms/expansion.h"

static double flops(const Operation *operation) {
    return 2 * triangle_flops(operation);
}

// The check of the accuracy begins at the last triangular solve.
static const Value *mark(const Expansion *expansion, const Value *solution, const Value *swaps) {
    if (!expansion->solve)
        return solution;
    Solve solve = *expansion->solve;
    solve.swaps = swaps;
    solve.pivots = expansion->call->operands[2];
    return solve_mark(expansion->graph, solution, solve);
}

const Value *triangles_solve_cholesky(Graph *graph, const Value *lower, const Value *right) {
    right = build_triangle_solve(graph, lower, right, (Settings){0});
    return build_triangle_solve(graph, value_adjoint(graph, lower), right,
                                (Settings){.upper = true});
}

static void expand_cholesky(Expansion *expansion) {
    const Value *const *operands = expansion->call->operands;
    expansion->values[0] =
        mark(expansion, triangles_solve_cholesky(expansion->graph, operands[0], operands[1]), NULL);
}

// P A = L U, so A X = B is X = inv(U) inv(L) P B, and A.T X = B is X = P.T inv(L.T) inv(U.T) B.
LuSolution triangles_solve_lu(Graph *graph, const Value *factors, const Value *pivots,
                              bool transposed, const Value *right) {
    pivots = value_with_weakness(graph, pivots, false);
    const Value *rows = build_primitive(
        graph, &(PrimitiveCall){PRIMITIVE_PERMUTATION, .operands = {pivots},
                                .specs = {{DTYPE_INT32, *pivots->shape}}, .result_count = 1});
    Shape batch = shape_leading(right->shape, 2);
    // Sorting a permutation inverts it.
    rows = transposed ? build_argsort(graph, rows, false) : rows;
    rows = value_broadcast_batch(graph, value_append_axes(graph, rows, 1), &batch);
    if (!transposed)
        right = build_gather(graph, right, rows, batch.rank);
    right = build_triangle_solve(graph, factors, right, (Settings){.unit = !transposed});
    right =
        build_triangle_solve(graph, factors, right, (Settings){.upper = true, .unit = transposed});
    return (LuSolution){transposed ? build_gather(graph, right, rows, batch.rank) : right, right,
                        rows};
}

static void expand_lu(Expansion *expansion) {
    const Value *const *operands = expansion->call->operands;
    bool transposed = expansion->call->settings.transposed;
    LuSolution solution =
        triangles_solve_lu(expansion->graph, operands[0], operands[2], transposed, operands[1]);
    bool has_swaps =
        !transposed && operands[1]->shape->rank == 2 && !value_is_constant(operands[1]);
    mark(expansion, solution.solved, has_swaps ? solution.rows : NULL);
    expansion->values[0] = solution.value;
}

const Algorithm getrs_triangles = {.name = "triangles",
                                   .primitive = PRIMITIVE_GETRS,
                                   .flops = flops,
                                   .efficiency = 0.75,
                                   .expand = expand_lu};

const Algorithm potrs_triangles = {.name = "triangles",
                                   .primitive = PRIMITIVE_POTRS,
                                   .flops = flops,
                                   .efficiency = 0.75,
                                   .expand = expand_cholesky};
