// Global code motion. A node goes to the innermost body that holds all its uses, so what one side
// of a conditional needs runs only there. From there it moves out of each loop, and each level of a
// sweep, that it does not depend on.
#include "ir/graph/walk.h"
#include "planner/passes/nest/nesting.h"

typedef struct CodeMotion {
    Body **wanted_in; // by node: the innermost body that holds its uses so far
    bool *is_used;
} CodeMotion;

static void note_use(CodeMotion *motion, Node *node, Body *body) {
    int id = node_leader(node)->id;
    motion->wanted_in[id] = motion->is_used[id] ? body_common(motion->wanted_in[id], body) : body;
    motion->is_used[id] = true;
}

static void note_uses(CodeMotion *motion, const Values *values, Body *body) {
    LIST_EACH(value, *values)
        note_use(motion, (*value)->source->node, body);
}

static int level_of(const Body *body) {
    return body_condition(body)->partner->level;
}

static Body *hoist(const Node *node, Body *wanted) {
    Body *best = wanted;
    // A fallback is not expected to run at all.
    for (Body *body = wanted; body && !(body->bit & node->varies) && !body_is_fallback(body);
         body = body->parent)
        if (body_repeats(body) || (!body->parent && node->level < level_of(body)))
            best = body->parent;
    return best;
}

static void place(CodeMotion *motion, Node *node) {
    if (node->kind == NODE_FINAL) {
        const Node *leader = node_leader(node);
        body_set_parent(node->owner, hoist(leader, motion->wanted_in[leader->id]));
        node->body = node->owner;
    } else if (node->kind == NODE_CARRY) {
        node->body = node->owner->parent;
    } else {
        node->body = node->kind == NODE_INPUT ? NULL : hoist(node, motion->wanted_in[node->id]);
    }
    note_uses(motion, &node->operands, node->body);
    note_uses(motion, &node->origin->after,
              node->kind == NODE_FINAL ? node->owner->parent : node->body);
}

void nest_assign_bodies(Graph *graph, Arena *scratch) {
    size_t count = (size_t)graph->nodes_made;
    CodeMotion motion = {ARENA_NEW(scratch, Body *, count), ARENA_NEW(scratch, bool, count)};
    LIST_EACH(output, graph->outputs)
        note_use(&motion, output->value->source->node, NULL);
    LIST_EACH(check, graph->checks)
        for (int i = 0; i < check->check.value_count; i++)
            note_use(&motion, check->values[i]->source->node, NULL);
    NODES_EACH_BACKWARDS(i, graph->nodes)
        place(&motion, graph->nodes.items[i]);
}
