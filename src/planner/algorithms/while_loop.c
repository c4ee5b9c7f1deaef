#include "planner/algorithms/while_loop.h"

#include "ir/graph/build.h"

WhileLoop while_loop_open(Graph *graph, const Value *enters, int64_t iterations) {
    const Value *zero = build_integer(graph, 0);
    WhileLoop loop = {body_open(graph, true, iterations)};
    loop.condition = body_add_named_carry(graph, loop.body, enters, CARRY_NAME_CONDITION);
    loop.iteration = body_add_named_carry(graph, loop.body, zero, CARRY_NAME_ITERATION);
    loop.next_iteration = build_add(graph, loop.iteration, build_integer(graph, 1));
    return loop;
}

void while_loop_close(Graph *graph, const WhileLoop *loop, const Value *goes_on) {
    body_set_next(graph, loop->condition, goes_on);
    body_set_next(graph, loop->iteration, loop->next_iteration);
    body_close(graph, loop->body);
}
