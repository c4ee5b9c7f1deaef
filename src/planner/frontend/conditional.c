// Each side is a body that runs at most once. The second carries on from what the first left, so
// both write the same memory.
#include "planner/frontend/scope.h"

#include "planner/frontend/functions/conversion.h"

static void open_side(Graph *graph, Conditional *conditional, int side, const Value *condition) {
    conditional->first_checks[side] = graph->checks.count;
    conditional->sides[side] = body_open(graph, false, 1);
    body_add_carry(graph, conditional->sides[side], condition, true);
}

Conditional conditional_open(Graph *graph, const Value *condition) {
    Conditional conditional = {.condition = build_converted(graph, condition, DTYPE_BOOL)};
    open_side(graph, &conditional, 0, conditional.condition);
    return conditional;
}

void conditional_otherwise(Graph *graph, Conditional *conditional) {
    graph->body = conditional->sides[0]->written_in;
    open_side(graph, conditional, 1, build_not(graph, conditional->condition));
}

void conditional_abandon(Graph *graph, const Conditional *conditional) {
    graph->body = conditional->sides[0]->written_in;
}

// Whether skipping the side would save no work.
static bool is_free(const Value *value, int checks) {
    NodeKind kind = value->source->node->kind;
    return checks == 0 && (kind == NODE_INPUT || kind == NODE_CARRY || kind == NODE_CONSTANT);
}

// What the value is an update of, or NULL.
static const Value *updated_base(const Value *value) {
    const Value *base = NULL;
    while (value_is_identity(value) && !value->conjugated && node_window_base(value->source->node))
        base = value = node_window_base(value->source->node);
    return base;
}

// If both sides update one array, starting from it lets either do so in place.
static const Value *common_base(const Value *a, const Value *b) {
    const Value *bases[] = {updated_base(a), updated_base(b)};
    return bases[0] && bases[1] && value_equal(bases[0], bases[1]) ? bases[0] : NULL;
}

// `value` if the side is taken, and otherwise `start`. Either may be NULL.
static const Value *close_side(Graph *graph, Body *side, const Value *start, const Value *value) {
    const Value *carry = value ? body_add_carry(graph, side, start ? start : value, start) : NULL;
    const Value *condition = node_value(graph, body_condition(side));
    body_set_next(graph, condition, condition);
    const Value *final = value ? body_set_next(graph, carry, value) : start;
    body_close(graph, side);
    return final;
}

const Value *conditional_close(Graph *graph, Conditional *conditional, const Value *when_true,
                               const Value *when_false) {
    const Value *values[] = {when_true, when_false};
    int checks[] = {conditional->first_checks[1] - conditional->first_checks[0],
                    graph->checks.count - conditional->first_checks[1]};
    Type type = build_common_type(values, 2);
    for (int side = 0; side < 2; side++) {
        graph->body = conditional->sides[side];
        values[side] = conversion_promote(graph, graph->span, values[side], type);
    }
    conditional_abandon(graph, conditional);
    if (!values[0] || !values[1])
        return NULL;
    int first = is_free(values[1], checks[1]);
    bool empty = value_is_empty(when_true);
    bool skips = empty || is_free(values[first], checks[first]);
    const Value *value = skips ? values[first] : common_base(values[0], values[1]);
    value = close_side(graph, conditional->sides[first], value, skips ? NULL : values[first]);
    conditional->sides[!first]->other_side = skips ? NULL : conditional->sides[first];
    value = close_side(graph, conditional->sides[!first], value, empty ? NULL : values[!first]);
    value = value_inherit_column(graph, value_inherit_column(graph, value, when_true), when_false);
    return value_with_weakness(graph, value, type.weak);
}
