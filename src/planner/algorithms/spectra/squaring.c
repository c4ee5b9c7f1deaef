// A Chebyshev polynomial of the operator as a matrix, by T[2 j] = 2 T[j]^2 - 1. In a flat spectrum
// the filters need a hundred degrees or more. A square costs some twenty of those and halves the
// rest, since the filters then work on the polynomial's matrix in place of the operator.
#include "planner/algorithms/fallback.h"
#include "planner/algorithms/spectra/partial.h"

// The rounding errors of the matrix are those of its largest eigenvalue, which is this much at most
// beside the last wanted one's distance from the unwanted ones.
enum { MOST_ERROR_GROWTH = 16 };

// In units of the radius. Where the largest eigenvalue is further from the centre, the filters are
// short without any square.
#define MOST_REACH 1.45

static const Value *mapped(Graph *graph, const Polynomial *polynomial, const Value *value) {
    return build_divide(graph, build_subtract(graph, value, polynomial->centre),
                        polynomial->radius);
}

const Value *polynomial_value(const PartialProblem *problem, const Polynomial *polynomial,
                              const Value *eigenvalue) {
    Graph *graph = problem->expansion->graph;
    const Value *one = build_real(graph, 1);
    const Value *x = build_maximum(graph, mapped(graph, polynomial, eigenvalue), one);
    for (int i = 0; i < problem->schedule.squares; i++)
        x = build_subtract(graph, build_multiply(graph, x, build_add(graph, x, x)), one);
    return x;
}

const Value *polynomial_suits(const PartialProblem *problem, const Polynomial *polynomial,
                              const Value *first, const Value *last) {
    Graph *graph = problem->expansion->graph;
    const Value *distance =
        build_subtract(graph, polynomial_value(problem, polynomial, last), build_real(graph, 1));
    return build_and(
        graph, build_less(graph, mapped(graph, polynomial, first), build_real(graph, MOST_REACH)),
        build_less(graph, polynomial_value(problem, polynomial, first),
                   build_multiply(graph, build_real(graph, MOST_ERROR_GROWTH), distance)));
}

Polynomial polynomial_build(const PartialProblem *problem, const Value *matrix, const Value *lower,
                            const Value *cutoff, const Value *upper) {
    Graph *graph = problem->expansion->graph;
    const Value *radius =
        build_multiply(graph, build_real(graph, 0.5), build_subtract(graph, cutoff, lower));
    Polynomial polynomial = {matrix, lower, build_add(graph, lower, radius), radius};
    polynomial.is_made = polynomial_suits(problem, &polynomial, upper, upper);

    Fallback squares =
        fallback_open(graph, build_not(graph, polynomial.is_made), &polynomial.matrix, 1);
    squares.body->iterations = 1; // the plan is priced for a flat spectrum
    const Value *x = build_divide(graph, build_shifted(graph, matrix, polynomial.centre), radius);
    for (int i = 0; i < problem->schedule.squares; i++) {
        const Value *square = build_matmul(graph, value_adjoint(graph, x), x);
        x = build_shifted(graph, build_multiply(graph, build_real(graph, 2), square),
                          build_real(graph, 1));
    }
    polynomial.matrix = x;
    fallback_close(graph, &squares, &polynomial.matrix);
    return polynomial;
}
