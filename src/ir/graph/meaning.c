#include "ir/graph/meaning.h"

void meaning_record(Graph *graph, const Value *value, Meaning meaning) {
    if (!value_is_constant(value))
        value->source->meaning = ARENA_COPY(graph->arena, &meaning, 1);
}

void meaning_declare(Graph *graph, const Value *matrix, Traits traits) {
    meaning_record(graph, matrix, (Meaning){MEANING_DECLARED, traits, matrix});
}

void meaning_record_solved(Graph *graph, const Value *result, const Value *matrix,
                           const Value *right, const Factors *factors) {
    meaning_record(graph, result,
                   (Meaning){.kind = right ? MEANING_SOLUTION : MEANING_INVERSE,
                             .matrix = matrix,
                             .right = right,
                             .solver = {*factors}});
}

const Value *solver_apply(Graph *graph, const Solver *solver, const Value *right) {
    const Factors *factors = &solver->factors;
    // The libraries conjugate a matrix only as they transpose it.
    bool around = solver->conjugated && !solver->transposed;
    Transposition transposition = !solver->transposed  ? TRANSPOSE_NONE
                                  : solver->conjugated ? TRANSPOSE_ADJOINT
                                                       : TRANSPOSE_PLAIN;
    const Value *solution = around ? value_conjugate(graph, right) : right;
    if (factors->pivots) {
        solution = build_getrs(graph, factors, solution, transposition);
    } else {
        const Value *triangle = build_transposed(graph, factors->matrix, transposition);
        solution = build_triangle_solve(graph, triangle, solution,
                                        (Settings){.upper = solver->upper != solver->transposed});
        solve_mark(graph, solution, (Solve){factors->site, FACTORISATION_TRIANGLE});
    }
    solution = around ? value_conjugate(graph, solution) : solution;
    return faults_blank(graph, solution, factors->failed, 2);
}
