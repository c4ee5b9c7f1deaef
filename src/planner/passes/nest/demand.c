// Finds the bodies that each node is needed in, as the job is written: nothing is hoisted here.
#include "ir/graph/walk.h"
#include "planner/passes/nest/nesting.h"

static void add_body(Demand *demand, Body *body) {
    demand->common = demand->count > 0 ? body_common(demand->common, body) : body;
    for (int i = 0; i < demand->count; i++)
        if (body_is_within(body, demand->bodies[i]))
            return;
    int kept = 0;
    for (int i = 0; i < demand->count; i++)
        if (!body_is_within(demand->bodies[i], body))
            demand->bodies[kept++] = demand->bodies[i];
    demand->count = kept == DEMAND_MAX_BODIES ? 1 : kept + 1;
    demand->bodies[demand->count - 1] = kept == DEMAND_MAX_BODIES ? demand->common : body;
}

static void propagate(Demand *demands, const Values *values, const Demand *demand) {
    LIST_EACH(value, *values)
        for (int i = 0; i < demand->count; i++)
            add_body(&demands[node_leader((*value)->source->node)->id], demand->bodies[i]);
}

Status nest_find_demands(Graph *graph, Arena *scratch, const Demand **found, Error *error) {
    Demand *demands = ARENA_NEW(scratch, Demand, graph->nodes_made);
    LIST_EACH(output, graph->outputs)
        add_body(&demands[node_leader(output->value->source->node)->id], NULL);
    LIST_EACH(check, graph->checks)
        for (int i = 0; !check->subject && i < check->check.value_count; i++)
            add_body(&demands[node_leader(check->values[i]->source->node)->id], NULL);
    NODES_EACH_BACKWARDS(i, graph->nodes) {
        const Node *node = graph->nodes.items[i];
        const Demand *own =
            &demands[(node_is_carried(node) ? body_condition(node->owner)->partner : node)->id];
        propagate(demands, &node->origin->after, own);
        if (node->kind != NODE_FINAL) {
            propagate(demands, &node->operands, own);
            continue;
        }
        body_set_parent(node->owner, own->common);
        if (node->owner->depth > NESTING_MAX_DEPTH)
            return error_set(
                error, STATUS_INVALID,
                "step '%s' is needed only within more than %d nested conditionals, the limit",
                node->origin->step, NESTING_MAX_DEPTH);
        // A fallback is part of its operation, so it does not make that operation's checks
        // conditional.
        propagate(demands, &node->operands,
                  body_is_fallback(node->owner)
                      ? own
                      : &(Demand){{node->owner}, own->count > 0, node->owner});
    }
    *found = demands;
    return STATUS_OK;
}
