// The host cannot read anything while a body runs, so a check's values become carries of each body
// around it. A fatal check ends its loop after the iteration in which it fails. For any other check
// the loop keeps the first failure.
#include "ir/graph/build.h"
#include "planner/passes/nest/nesting.h"

static const Value *passing_verdict(Graph *graph, const GraphCheck *check) {
    Type type = {value_dtype(check->values[0]), false};
    return build_full(graph, &(Shape){0}, type, check_passing_verdict(&check->check));
}

static const Value *holds(Graph *graph, const GraphCheck *check, const Value *verdict) {
    return build_equal(graph, verdict, passing_verdict(graph, check));
}

static const Value *add_carry(Graph *graph, Body *body, const GraphCheck *check, int index) {
    Type type = {value_dtype(check->values[index]), false};
    const Value *start =
        index == 0 ? passing_verdict(graph, check) : build_zeros(graph, &(Shape){0}, type);
    // Checks of one call that pass with different values must not share a name.
    const char *kind = check->check.kind == CHECK_ACCURACY ? "of accuracy "
                       : check->check.kind == CHECK_RANK   ? "of rank "
                                                           : "";
    return body_add_named_carry(graph, body, start,
                                arena_format(graph->arena, CARRY_PREFIX_CHECK "%sat %d, value %d",
                                             kind, check->check.span.offset, index));
}

// Each value becomes what it was in the last iteration.
static void keep_last(Graph *graph, Body *body, GraphCheck *check) {
    for (int i = 0; i < check->check.value_count; i++)
        check->values[i] = body_set_next(graph, add_carry(graph, body, check, i), check->values[i]);
}

// Each value has a test of its own, which is fused with it and takes no task.
static void keep_first_failure(Graph *graph, Body *body, GraphCheck *check) {
    const Value *verdict = NULL;
    for (int i = 0; i < check->check.value_count; i++) {
        const Value *carry = add_carry(graph, body, check, i);
        verdict = i == 0 ? carry : verdict;
        check->values[i] = body_set_next(
            graph, carry,
            build_where(graph, holds(graph, check, verdict), check->values[i], carry));
    }
}

// The final of a fallback in each iteration that gives the check's only value, and gives a passing
// one unless it runs; or NULL.
static const Node *deciding_final(const GraphCheck *check, const Body *loop) {
    const Node *node = check->values[0]->source->node;
    if (node->kind == NODE_SCALAR && node->op == SCALAR_CAST)
        node = node->operands.items[0]->source->node;
    if (check->check.kind != CHECK_ACCURACY || check->check.value_count > 1 ||
        node->kind != NODE_FINAL || !body_is_fallback(node->owner) ||
        node->owner->written_in != loop || !(node->varies & loop->bit))
        return NULL;
    return node;
}

// The same, with the loop's carries passed through that fallback. An iteration in which it does not
// run then spends nothing on them.
static void keep_first_failure_within(Graph *graph, Body *loop, GraphCheck *check, Body *fallback) {
    const Value *verdict = NULL;
    for (int i = 0; i < check->check.value_count; i++) {
        const Value *carry = add_carry(graph, loop, check, i);
        const Value *kept = body_add_carry(graph, fallback, carry, true);
        verdict = i == 0 ? kept : verdict;
        kept = body_set_next(
            graph, kept, build_where(graph, holds(graph, check, verdict), check->values[i], kept));
        check->values[i] = body_set_next(graph, carry, kept);
    }
}

static void add_iteration(Graph *graph, const Body *body, GraphCheck *check, Node *counter,
                          int offset) {
    Check *facts = &check->check;
    if (facts->loop_count == LOOP_MAX_DEPTH)
        return;
    const char **loops = ARENA_NEW(graph->arena, const char *, facts->loop_count + 1);
    for (int i = 0; i < facts->loop_count; i++)
        loops[i] = facts->loops[i];
    loops[facts->loop_count++] = body->origin->step;
    facts->loops = loops;
    const Value *iteration = graph_result(graph, counter->results, true);
    offset += (check->ahead & body->bit) != 0;
    check->values[facts->value_count++] =
        offset == 0 ? iteration : build_add(graph, iteration, build_integer(graph, offset));
}

// Exporting other checks may yet make an inner body depend on the loop, and this verdict with it.
static bool is_invariant(const Value *verdict, const Body *loop) {
    return !loop->holds_bodies && !(verdict->source->node->varies & loop->bit);
}

static void export_from_loop(Graph *graph, Body *body, GraphCheck *check) {
    Node *condition = body_condition(body);
    Node *counter = body->carries.items[CARRY_ITERATION];
    const Value *verdict = check->values[0];
    bool stops = check_can_stop(&check->check);
    if (is_invariant(verdict, body)) {
        // It is decided before the loop, and counts only if the loop runs at all.
        const Value **enters = &condition->operands.items[0];
        check->values[0] = build_where(graph, *enters, verdict, passing_verdict(graph, check));
        if (stops)
            *enters = build_and(graph, *enters, holds(graph, check, verdict));
        return;
    }
    const Node *deciding = deciding_final(check, body);
    if (stops) {
        const Value **goes_on = &condition->partner->operands.items[FINAL_NEXT];
        *goes_on = build_and(graph, *goes_on, holds(graph, check, verdict));
        body->is_counted = false;
        keep_last(graph, body, check);
        add_iteration(graph, body, check, counter->partner, -1);
    } else if (deciding) {
        check->values[0] = deciding->operands.items[FINAL_NEXT];
        // The counter's update then need not wait for the fallback.
        add_iteration(graph, body, check, carry_next(counter)->source->node, -1);
        keep_first_failure_within(graph, body, check, deciding->owner);
    } else {
        add_iteration(graph, body, check, counter, 0);
        keep_first_failure(graph, body, check);
    }
}

typedef struct CheckExport {
    Graph *graph;
    const Demand *demands;
    GraphChecks exported;
} CheckExport;

// The innermost side of a conditional that holds `body` and lies within the check's own.
static Body *find_enclosing_side(const GraphCheck *check, Body *body) {
    if (!body_is_within(body, check->body))
        return NULL;
    for (; body != check->body; body = body->parent)
        if (!body_repeats(body))
            return body;
    return NULL;
}

static void export_from_body(Graph *graph, GraphCheck *check, Body *body) {
    graph->origin = check->values[0]->source->node->origin;
    if (body_repeats(body))
        export_from_loop(graph, body, check);
    else
        keep_last(graph, body, check);
    check->subject = body_condition(body)->partner;
}

static bool is_conditional(const GraphCheck *check, const Demand *demand) {
    bool conditional = demand->count > 0;
    for (int i = 0; i < demand->count; i++)
        conditional &= find_enclosing_side(check, demand->bodies[i]) != NULL;
    return conditional;
}

static void export_check(CheckExport *export, GraphCheck check, bool may_fork);

// A step that only sides of conditionals need fails only if one is taken, so each gets the check.
static void export_from_sides(CheckExport *export, GraphCheck check, const Demand *demand,
                              bool may_fork) {
    for (int i = 0; i < demand->count; i++) {
        GraphCheck copy = check;
        Body *body = find_enclosing_side(&copy, demand->bodies[i]);
        do {
            export_from_body(export->graph, &copy, body);
            body = body->parent;
        } while (body != copy.body && body_repeats(body));
        export_check(export, copy, may_fork && demand->count == 1);
    }
}

// It forks once at most, which bounds the number of copies.
static void export_check(CheckExport *export, GraphCheck check, bool may_fork) {
    for (;;) {
        Demand demand =
            check.subject ? export->demands[node_leader(check.subject)->id] : (Demand){0};
        if (!may_fork && demand.count > 1)
            demand = (Demand){{demand.common}, 1, demand.common};
        if (is_conditional(&check, &demand)) {
            export_from_sides(export, check, &demand, may_fork);
            return;
        }
        if (!check.body)
            break;
        export_from_body(export->graph, &check, check.body);
        check.body = check.body->written_in;
    }
    check.subject = NULL;
    for (int i = 0; i < check.check.value_count; i++)
        if (node_is_carried(check.values[i]->source->node))
            check.values[i] = graph_add_opaque(export->graph, check.values[i]);
    LIST_PUSH(export->graph->arena, export->exported, check);
}

void nest_export_checks(Graph *graph, const Demand *demands) {
    CheckExport export = {graph, demands};
    graph->level = 0;
    LIST_EACH(body, graph->bodies)
        if ((*body)->written_in)
            (*body)->written_in->holds_bodies = true;
    LIST_EACH(check, graph->checks)
        export_check(&export, *check, true);
    graph->checks = export.exported;
}
