// Linear systems.
#include "planner/ops/factors.h"

#include <inttypes.h>

typedef enum Assume { ASSUME_GENERAL, ASSUME_SPD, ASSUME_LOWER, ASSUME_UPPER } Assume;

static const char *const assume_words[] = {"general", "spd", "lower", "upper", NULL};

// A matrix and its right-hand sides in one type, the latter as matrices over the whole batch.
typedef struct System {
    const Value *matrix, *right;
    const Value *given_right;
} System;

static bool read_system(const Call *call, System *system) {
    Graph *graph = call->graph;
    const char *name = call->function->name;
    const Value *a = call->arguments[0].value;
    const Value *b = call_argument(call, "B")->value;
    if (!ops_require_square(call, &call->arguments[0]))
        return false;
    if (a->shape.rank > 2 && b->shape.rank == 2) {
        diagnostics_error(graph->diagnostics, graph->span,
                          "shapes %s and %s are ambiguous in %s: the second could be a vector for "
                          "each member, or one matrix for all",
                          shape_text(&a->shape).chars, shape_text(&b->shape).chars, name);
        diagnostics_hint(graph->diagnostics,
                         "write b[..., None] for a vector each, or B[None] for one matrix");
        return false;
    }
    Type type = build_inexact_type((const Value *[]){a, b}, 2);
    const Value *right = build_cast(graph, b, type);
    right = b->shape.rank == 1 ? value_append_axes(graph, right, 1) : right;
    if (right->shape.rank == 0 || shape_rows(&right->shape) != shape_rows(&a->shape))
        return graph_fail(
            graph, "shapes %s and %s do not fit in %s: the right-hand side needs %" PRId64 " rows",
            shape_text(&a->shape).chars, shape_text(&b->shape).chars, name, shape_rows(&a->shape));
    Shape batch;
    if (!ops_broadcast_batches(graph, name, a, right, &batch))
        return false;
    *system = (System){.matrix = build_cast(graph, a, type),
                       .right = value_broadcast_batch(graph, right, &batch),
                       .given_right = b};
    return true;
}

static const Value *finish_system(Graph *graph, const System *system, const Value *solution,
                                  const Value *failed) {
    solution = ops_blank_failed(graph, solution, failed, 2);
    if (system->given_right->shape.rank == 1)
        return value_select(graph, solution, solution->shape.rank - 1, 0);
    return value_inherit_column(graph, solution, system->given_right);
}

static const Value *solve_with_cholesky(Graph *graph, const Value *lower, const Value *right) {
    right = ops_solve_triangle(graph, lower, right, (Settings){0});
    return ops_solve_triangle(graph, value_adjoint(graph, lower), right, (Settings){.upper = true});
}

static const Value *build_solve(Call *call) {
    Graph *graph = call->graph;
    Assume assume = (Assume)call_argument(call, "assume")->word;
    System system;
    if (!read_system(call, &system))
        return NULL;
    Factors factors = {0};
    const Value *solution = NULL;
    if (assume == ASSUME_GENERAL) {
        factors = ops_factor_lu(call, system.matrix);
        solution = ops_solve_lu(graph, &factors, system.right, TRANSPOSE_NONE);
    } else if (assume == ASSUME_SPD) {
        factors = ops_factor_cholesky(call, system.matrix);
        solution = solve_with_cholesky(graph, factors.matrix, system.right);
    } else {
        Settings settings = {.upper = assume == ASSUME_UPPER};
        solution = ops_solve_triangle(graph, system.matrix, system.right, settings);
        factors.failed = ops_check_triangle(call, system.matrix, settings.upper, solution);
    }
    return finish_system(graph, &system, solution, factors.failed);
}

static const Value *build_cholesky(Call *call) {
    Graph *graph = call->graph;
    if (!ops_require_square(call, &call->arguments[0]))
        return NULL;
    const Value *matrix = call->arguments[0].value;
    Factors factors =
        ops_factor_cholesky(call, build_cast(graph, matrix, build_inexact_type(&matrix, 1)));
    const Value *lower = build_where(graph, ops_triangle_mask(graph, &matrix->shape, false, 0),
                                     factors.matrix, build_integer(graph, 0));
    lower = ops_blank_failed(graph, lower, factors.failed, 2);
    return call_argument(call, "upper")->integer ? value_adjoint(graph, lower) : lower;
}

static const Value *build_cho_solve(Call *call) {
    System system;
    if (!read_system(call, &system))
        return NULL;
    const Value *solution = solve_with_cholesky(call->graph, system.matrix, system.right);
    return finish_system(call->graph, &system, solution,
                         ops_check_triangle(call, system.matrix, false, solution));
}

const Function solver_functions[] = {
    {.name = "solve",
     .help = "X with A @ X = B: by LU, by Cholesky of the lower triangle, or from one triangle.",
     .parameters = {ARRAY("A"), ARRAY("B"), WORD("assume", assume_words, "general"), ON_FAIL},
     .build = build_solve},
    {.name = "cholesky",
     .help = "L with L @ L.H = A, or L.H if upper is true. Reads the lower triangle of A.",
     .parameters = {ARRAY("A"), FLAG("upper"), ON_FAIL},
     .build = build_cholesky},
    {.name = "cho_solve",
     .help = "X with L @ L.H @ X = B. Reads the lower triangle of L.",
     .parameters = {ARRAY("L"), ARRAY("B"), ON_FAIL},
     .build = build_cho_solve},
    {0},
};
