#include "planner/ops/ops.h"

const Value *ops_triangle_mask(Graph *graph, const Shape *shape, bool upper, int64_t k) {
    const Value *numbers = build_diagonal_numbers(graph, shape);
    const Value *edge = build_integer(graph, k);
    return build_binary(graph, SCALAR_LESS_EQUAL, upper ? edge : numbers, upper ? numbers : edge);
}

const Function part_functions[] = {{0}};
