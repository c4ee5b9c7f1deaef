// Puts the nodes in the order in which they will be tasks: by level, and with each body in one
// piece. Within a body, the update of a carry waits for the carry's other readers where it can, so
// that it may be done in place whatever order the job has them in.
//
// A unit is a node or a whole body, which the final of its condition stands for. The units of one
// body are ordered among themselves.
#include "base/heap.h"
#include "ir/graph/body.h"
#include "ir/graph/walk.h"
#include "planner/passes/passes.h"

typedef struct ScheduleUnit {
    Node *node;
    int position;          // in the order so far; negative for what a check reads, which goes first
    int rank;              // among its body's units
    int needs, soft_needs; // how many units it must follow, and would best follow
    Indices needed_by, awaited_by;
    bool listed;
} ScheduleUnit;

typedef LIST(ScheduleUnit *) ScheduleUnits;

typedef struct NodeOrdering {
    Graph *graph;
    Arena *scratch;
    ScheduleUnit *units;    // by node
    ScheduleUnits *members; // by body, and then the job's
    ScheduleUnit **updater; // by node, for a carry
} NodeOrdering;

static ScheduleUnits *members_of(const NodeOrdering *ordering, const Body *body) {
    return &ordering->members[body ? body->index : ordering->graph->bodies.count];
}

// The unit of `body` that holds the node; NULL for a final of that body, which comes after them
// all.
static ScheduleUnit *unit_in(const NodeOrdering *ordering, const Node *node, const Body *body) {
    const Body *inner = node->body;
    if (inner == body)
        return node->kind == NODE_FINAL ? NULL : &ordering->units[node->id];
    while (inner->parent != body)
        inner = inner->parent;
    return &ordering->units[body_condition(inner)->partner->id];
}

// The operand whose memory a node must take over, or NULL.
static const Value *consumed_operand(const Node *node) {
    if (node->kind == NODE_FINAL)
        return node->partner->operands.count > 0 ? node->partner->operands.items[0] : NULL;
    if (node->kind != NODE_PRIMITIVE)
        return NULL;
    for (int i = 0; i < node->operands.count; i++)
        if (node_must_overwrite(node, i))
            return node->operands.items[i];
    return NULL;
}

// The first node on the way to the carry's next value that could write in the carry's memory.
static ScheduleUnit *find_updater(const NodeOrdering *ordering, const Node *carry) {
    const Node *node = carry_next(carry)->source->node;
    if (node->kind == NODE_CARRY || node_result_body(node) != carry->owner)
        return NULL;
    const Node *link = node;
    for (const Value *base = consumed_operand(link); base; base = consumed_operand(link)) {
        if (base->source->node == carry)
            node = link;
        if (node_result_body(base->source->node) != carry->owner)
            break;
        link = base->source->node;
    }
    return &ordering->units[node->kind == NODE_FINAL ? node->partner->id : node->id];
}

static void add_need(NodeOrdering *ordering, const Node *user, const Node *source) {
    Arena *arena = ordering->scratch;
    const Body *body = body_common(user->body, source->body);
    ScheduleUnit *later = unit_in(ordering, user, body);
    ScheduleUnit *earlier = unit_in(ordering, source, body);
    if (later && earlier && later != earlier) {
        later->needs++;
        LIST_PUSH(arena, earlier->needed_by, later->node->id);
    }
    ScheduleUnit *updater = ordering->updater[source->id];
    ScheduleUnit *reader = updater ? unit_in(ordering, user, source->owner) : NULL;
    if (reader && reader != updater) {
        updater->soft_needs++;
        LIST_PUSH(arena, reader->awaited_by, updater->node->id);
    }
}

static void add_units(NodeOrdering *ordering) {
    Graph *graph = ordering->graph;
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        ordering->units[node->id] = (ScheduleUnit){.node = node, .position = i};
        if (node->kind != NODE_FINAL || node->partner == body_condition(node->owner))
            LIST_PUSH(ordering->scratch,
                      *members_of(ordering, node_result_body(
                                                node->kind == NODE_CARRY ? node->partner : node)),
                      &ordering->units[node->id]);
        // A bundle overlaps tasks only up to an inner body, so whatever can goes before a fallback.
        if (node->kind == NODE_FINAL && node->owner->parent && body_is_fallback(node->owner))
            ordering->units[node->id].position = graph->nodes.count + i;
        if (node->kind == NODE_CARRY)
            ordering->updater[node->id] = find_updater(ordering, node);
    }
    LIST_EACH(check, graph->checks)
        for (int i = 0; i < check->check.value_count; i++)
            ordering->units[check->values[i]->source->node->id].position = -1;
    NODES_EACH(node, graph->nodes) {
        LIST_EACH(operand, (*node)->operands)
            if ((*operand)->source->node)
                add_need(ordering, *node, (*operand)->source->node);
        LIST_EACH(earlier, (*node)->origin->after)
            add_need(ordering, *node, (*earlier)->source->node);
    }
}

static int compare_units(const void *left, const void *right) {
    const ScheduleUnit *a = *(ScheduleUnit *const *)left;
    const ScheduleUnit *b = *(ScheduleUnit *const *)right;
    if (a->node->level != b->node->level)
        return COMPARE(a->node->level, b->node->level);
    return a->position != b->position ? COMPARE(a->position, b->position)
                                      : COMPARE(a->node->id, b->node->id);
}

// When updates wait for each other, the smallest goes ahead and will be copied.
static ScheduleUnit *smallest_deferred(const ScheduleUnits *deferred) {
    ScheduleUnit *smallest = NULL;
    LIST_EACH(unit, *deferred)
        if (!(*unit)->listed && (!smallest || shape_count((*unit)->node->results[0].shape) <
                                                  shape_count(smallest->node->results[0].shape)))
            smallest = *unit;
    return smallest;
}

typedef struct ReadyQueue {
    Heap ready; // of ranks
    ScheduleUnits deferred;
} ReadyQueue;

static void offer(Arena *arena, ReadyQueue *queue, ScheduleUnit *unit) {
    if (unit->needs > 0 || unit->listed)
        return;
    if (unit->soft_needs == 0)
        heap_push(&queue->ready, unit->rank);
    else
        LIST_PUSH(arena, queue->deferred, unit);
}

static void list_body(NodeOrdering *ordering, const Body *body) {
    Graph *graph = ordering->graph;
    Arena *arena = ordering->scratch;
    ScheduleUnits *members = members_of(ordering, body);
    LIST_SORT(*members, compare_units);
    ReadyQueue queue = {.ready = {ARENA_NEW(arena, int, members->count)}};
    for (int rank = 0; rank < members->count; rank++) {
        members->items[rank]->rank = rank;
        offer(arena, &queue, members->items[rank]);
    }
    for (int listed = 0; listed < members->count; listed++) {
        ScheduleUnit *unit = queue.ready.count > 0 ? members->items[heap_pop(&queue.ready)]
                                                   : smallest_deferred(&queue.deferred);
        unit->listed = true;
        if (unit->node->kind == NODE_FINAL)
            list_body(ordering, unit->node->owner);
        else
            LIST_PUSH(graph->arena, graph->nodes, unit->node);
        LIST_EACH(id, unit->awaited_by)
            if (--ordering->units[*id].soft_needs == 0)
                offer(arena, &queue, &ordering->units[*id]);
        LIST_EACH(id, unit->needed_by)
            if (--ordering->units[*id].needs == 0)
                offer(arena, &queue, &ordering->units[*id]);
    }
    for (int i = 0; body && i < body->carries.count; i++)
        LIST_PUSH(graph->arena, graph->nodes, body->carries.items[i]->partner);
}

Status pass_order(Planning *planning) {
    Graph *graph = planning->graph;
    if (graph->bodies.count == 0 && graph->level_count == 1)
        return STATUS_OK;
    Arena *scratch = planning->scratch;
    NodeOrdering ordering = {.graph = graph,
                             .scratch = scratch,
                             .units = ARENA_NEW(scratch, ScheduleUnit, graph->nodes_made),
                             .members = ARENA_NEW(scratch, ScheduleUnits, graph->bodies.count + 1),
                             .updater = ARENA_NEW(scratch, ScheduleUnit *, graph->nodes_made)};
    for (int i = 0; i < graph->bodies.count; i++)
        graph->bodies.items[i]->index = i;
    add_units(&ordering);
    graph->nodes.count = 0;
    list_body(&ordering, NULL);
    return STATUS_OK;
}
