// A solve with stored factors, as LAPACK does it: the row swaps and two triangular solves.
#include "planner/algorithms/solve/triangles.h"

#include "planner/algorithms/counts.h"
#include "planner/algorithms/expansion.h"

enum { MIN_INVERSE_ORDER = 4096 };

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

// The rows of A, in the order in which P A has them.
static const Value *pivoted_rows(Graph *graph, const Value *pivots) {
    pivots = value_with_weakness(graph, pivots, false);
    return build_primitive(graph, &(PrimitiveCall){PRIMITIVE_PERMUTATION, .operands = {pivots},
                                                   .specs = {{DTYPE_INT32, *pivots->shape}},
                                                   .result_count = 1});
}

// P A = L U, so A X = B is X = inv(U) inv(L) P B, and A.T X = B is X = P.T inv(L.T) inv(U.T) B.
LuSolution triangles_solve_lu(Graph *graph, const Value *factors, const Value *pivots,
                              bool transposed, const Value *right) {
    const Value *rows = pivoted_rows(graph, pivots);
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

static bool inverse_applies(const Operation *operation, const Conditions *conditions) {
    enum { MEMORY_SHARE = 8 };
    const Machine *machine = conditions->machine;
    return operation->settings->inverse && operation->result->rank == 2 &&
           conditions->block_bytes == 0 && machine->device_count == 1 &&
           shape_bytes(operation->result, operation->dtype) <= machine->memory_bytes / MEMORY_SHARE;
}

static bool inverse_is_fastest(const Operation *operation) {
    return operation_order(operation) >= MIN_INVERSE_ORDER;
}

// inv(A) = inv(U) inv(L) P. As inv(L) is lower triangular, each band of its columns needs only the
// rows from its first column on, which saves over half the work of that solve.
static void expand_inverse(Expansion *expansion) {
    enum { BANDS = 5, ALIGNMENT = 64 };
    Graph *graph = expansion->graph;
    const Value *const *operands = expansion->call->operands;
    int64_t order = shape_rows(operands[0]->shape);
    int64_t width = round_up(order / BANDS + 1, ALIGNMENT);
    const Value *lower = build_zeros(graph, operands[1]->shape, (Type){value_dtype(operands[1])});
    for (int64_t first = 0; first < order; first += width) {
        int64_t rows = order - first;
        const Value *triangle =
            value_slice(graph, value_slice(graph, operands[0], 0, first, rows), 1, first, rows);
        const Value *identity = value_slice(graph, value_slice(graph, operands[1], 0, first, rows),
                                            1, first, smaller(width, rows));
        lower =
            build_update(graph, lower, (AxisSource[]){{0, first, 1}, {1, first, 1}},
                         build_triangle_solve(graph, triangle, identity, (Settings){.unit = true}));
    }
    const Value *columns = build_argsort(graph, pivoted_rows(graph, operands[2]), false);
    const Value *right = build_gather(graph, lower, value_add_axes(graph, columns, 1), 1);
    expansion->values[0] =
        mark(expansion, build_triangle_solve(graph, operands[0], right, (Settings){.upper = true}),
             NULL);
    Operation getrs = operation_of_call(expansion->call);
    expansion->rewrite =
        (Rewrite){.rule = "inverse", "left out the zeros of the identity", flops(&getrs) / 4};
}

const Algorithm getrs_inverse = {.name = "inverse",
                                 .primitive = PRIMITIVE_GETRS,
                                 .applies = inverse_applies,
                                 .is_fastest = inverse_is_fastest,
                                 .flops = flops,
                                 .efficiency = 1,
                                 .expand = expand_inverse};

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
