// The host cannot look into a body, so a check's values become carries of each body around it. A
// loop stops after a pass in which a check fails that must stop the job; of the others it keeps the
// first failure.
#include "planner/build.h"
#include "planner/nesting.h"

#include <string.h>

static const Value *passing_verdict(Graph *graph, const GraphCheck *check) {
    Type type = {value_dtype(check->values[0]), false};
    return build_full(graph, &(Shape){0}, type, check_passing_verdict(&check->check));
}

static const Value *holds(Graph *graph, const GraphCheck *check, const Value *verdict) {
    return build_binary(graph, SCALAR_EQUAL, verdict, passing_verdict(graph, check));
}

static void require(Graph *graph, const Value **condition, const Value *also) {
    *condition = build_binary(graph, SCALAR_AND, *condition, also);
}

static const Value *add_carry(Graph *graph, Body *body, const GraphCheck *check, int index) {
    Type type = {value_dtype(check->values[index]), false};
    const Value *start = index == 0 ? passing_verdict(graph, check)
                                    : build_full(graph, &(Shape){0}, type, scalar_integer(0));
    return body_add_carry(graph, body, start, true);
}

// Each value becomes what it was in the last pass.
static void keep_last(Graph *graph, Body *body, GraphCheck *check) {
    for (int i = 0; i < check->check.value_count; i++)
        check->values[i] = body_set_next(graph, add_carry(graph, body, check, i), check->values[i]);
}

static void keep_first_failure(Graph *graph, Body *body, GraphCheck *check) {
    const Value *none_yet = NULL;
    for (int i = 0; i < check->check.value_count; i++) {
        const Value *carry = add_carry(graph, body, check, i);
        none_yet = i == 0 ? holds(graph, check, carry) : none_yet;
        check->values[i] =
            body_set_next(graph, carry, build_where(graph, none_yet, check->values[i], carry));
    }
}

static void add_pass(Graph *graph, const Body *body, GraphCheck *check, Node *counter, int offset) {
    Check *facts = &check->check;
    const char **loops = ARENA_NEW(graph->arena, const char *, (size_t)facts->loop_count + 1);
    for (int i = 0; i < facts->loop_count; i++)
        loops[i] = facts->loops[i];
    loops[facts->loop_count++] = body->origin->step;
    facts->loops = loops;
    check->values[facts->value_count++] =
        build_binary(graph, SCALAR_ADD, graph_result(graph, counter->results, true),
                     build_integer(graph, offset + ((check->ahead & body->bit) != 0)));
}

static bool varies_in(const GraphCheck *check, const Body *loop) {
    Varies varies = 0;
    for (int i = 0; i < check->check.value_count; i++)
        varies |= check->values[i]->source->node->varies;
    return varies & loop->bit;
}

static void lift_from_loop(Graph *graph, Body *body, GraphCheck *check) {
    Node *condition = body_condition(body);
    Node *counter = body->carries.items[CARRY_PASS];
    const Value *verdict = check->values[0];
    bool stops = check_can_stop(&check->check);
    if (!varies_in(check, body)) {
        // It is decided before the loop, and counts only if there is to be a pass.
        const Value **enters = &condition->operands.items[0];
        check->values[0] = build_where(graph, *enters, verdict, passing_verdict(graph, check));
        if (stops)
            require(graph, enters, holds(graph, check, verdict));
        return;
    }
    if (stops) {
        require(graph, &condition->partner->operands.items[FINAL_NEXT],
                holds(graph, check, verdict));
        keep_last(graph, body, check);
        add_pass(graph, body, check, counter->partner, -1);
    } else {
        add_pass(graph, body, check, counter, 0);
        keep_first_failure(graph, body, check);
    }
}

// A step that only one side of a conditional needs has moved there, and its checks follow it.
static Body *innermost_body(const GraphCheck *check) {
    const Node *subject = check->subject;
    Body *placed = !subject                      ? NULL
                   : subject->kind == NODE_FINAL ? subject->owner->parent
                                                 : subject->body;
    bool sunk = placed && !body_repeats(placed) && !body_is_within(check->body, placed);
    return sunk ? placed : check->body;
}

static void lift(Graph *graph, GraphCheck *check) {
    for (Body *body = innermost_body(check); body; body = innermost_body(check)) {
        graph->origin = check->values[0]->source->node->origin;
        if (body_repeats(body))
            lift_from_loop(graph, body, check);
        else
            keep_last(graph, body, check);
        Node *leader = body_condition(body)->partner;
        Varies before = leader->varies;
        body_summarise(body);
        // The check may tie the body to an outer loop, and with it all that uses the body.
        if (leader->varies != before)
            graph_sort(graph);
        check->subject = leader;
        check->body = body == check->body ? body->written_in : check->body;
    }
    check->subject = NULL;
    for (int i = 0; i < check->check.value_count; i++)
        if (node_is_carried(check->values[i]->source->node))
            check->values[i] = graph_add_opaque(graph, check->values[i]);
}

void lifting_raise_checks(Graph *graph) {
    graph->level = 0;
    LIST_EACH(check, graph->checks)
        lift(graph, check);
}
