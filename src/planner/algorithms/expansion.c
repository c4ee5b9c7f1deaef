#include "planner/algorithms/expansion.h"

#include "planner/algorithms/fallback.h"

Operation operation_of_call(const PrimitiveCall *call) {
    const Value *const *operands = call->operands;
    return (Operation){call->primitive,
                       &call->settings,
                       value_dtype(operands[0]),
                       {operands[0]->shape, operands[1] ? operands[1]->shape : NULL},
                       &call->specs[0].shape};
}

// Puts the algorithm's name before those of the calls from that position on.
static void name_calls(Graph *graph, int first_node, const char *name) {
    for (int i = first_node; i < graph->nodes.count; i++) {
        NodeCall *call =
            graph->nodes.items[i]->kind == NODE_PRIMITIVE ? graph->nodes.items[i]->call : NULL;
        if (call)
            call->expansion =
                call->expansion ? arena_format(graph->arena, "%s/%s", name, call->expansion) : name;
    }
}

const Value *expansion_guard_of_state(Expansion *expansion) {
    return expansion->state;
}

static void call_plainly(Expansion *expansion) {
    PrimitiveCall call = *expansion->call;
    call.settings.definite = false;
    build_primitive(expansion->graph, &call);
    for (int i = 0; i < call.result_count; i++)
        expansion->values[i] = value_with_weakness(expansion->graph, call.results[i], false);
}

static void add_fallback(const Algorithm *algorithm, Expansion *first) {
    Graph *graph = first->graph;
    const Value *passed = algorithm->guard(first);
    if (first->conditions->forced == algorithm->fallback)
        passed = graph_add_opaque(
            graph, build_full(graph, passed->shape, (Type){DTYPE_BOOL, false}, scalar_bool(false)));
    int count = 0;
    while (count < PRIMITIVE_MAX_RESULTS && first->values[count])
        count++;
    Fallback fallback = fallback_open(graph, passed, first->values, count);
    Expansion second = *first;
    second.passed = passed;
    int first_node = graph->nodes.count;
    if (algorithm->fallback->expand) {
        algorithm->fallback->expand(&second);
        name_calls(graph, first_node, algorithm->fallback->name);
    } else {
        call_plainly(&second);
    }
    for (int i = 0; i < count; i++) {
        const Value *value = first->values[i];
        first->values[i] = second.values[i];
        if (algorithm->guards_members)
            first->values[i] = build_where(
                graph,
                value_append_axes(graph, passed,
                                  (int)smaller(value->shape->rank - passed->shape->rank, 2)),
                value, second.values[i]);
    }
    fallback_close(graph, &fallback, first->values);
}

void expansion_run(const Algorithm *algorithm, Expansion *expansion) {
    Graph *graph = expansion->graph;
    int first_node = graph->nodes.count;
    algorithm->expand(expansion);
    if (algorithm->guard)
        add_fallback(algorithm, expansion);
    if (algorithm->finish)
        algorithm->finish(expansion);
    for (int i = 0; i < expansion->call->result_count; i++) {
        const ResultSpec *spec = &expansion->call->specs[i];
        const Value *value = expansion->values[i];
        expansion->values[i] =
            value_broadcast(graph, build_converted(graph, value, spec->dtype), &spec->shape);
    }
    name_calls(graph, first_node, algorithm->name);
}

const Value *expansion_build(const Expansion *outer, PrimitiveCall *call) {
    Expansion inner = {outer->graph, outer->conditions, call};
    Operation operation = operation_of_call(call);
    expansion_run(algorithm_choose(&operation, outer->conditions), &inner);
    for (int i = 0; i < call->result_count; i++)
        call->results[i] = inner.values[i];
    return inner.subject;
}
