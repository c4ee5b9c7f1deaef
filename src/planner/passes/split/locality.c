// Nothing is computed before it is needed: the walk goes depth first from each saved block, so a
// block passes through a whole run of steps before the next is begun. And while a large block is in
// memory, its other users run too if they add nothing large, so that it is fetched once.
#include "planner/passes/split/methods.h"

#include "ir/graph/walk.h"

#include <math.h>

enum {
    MAX_CANDIDATES = 8,    // of a block's users that are looked at, which keeps this linear
    RECENT_TASKS = 4,      // a block counts as in memory for so many tasks on large blocks
    MAX_NEEDED_BLOCKS = 3, // that may be made early, so that a large block can be let go
    MAX_NEEDED_NODES = 12, // small ones, likewise
};

typedef struct NodeVisit {
    VisitState state;
    int depth;     // the longest chain of operands that leads to it
    bool is_light; // it is small, and so is all that it needs
    bool is_root, is_tile;
    double needed_bytes; // of its result and all that it needs, each as often as it is used
    Nodes users;         // in the order so far
    int first_unlisted, unlisted_users;
    int touched_at;
    Node *previous, *last; // in its run, if it is in one; see Splitter
} NodeVisit;

typedef struct Dependency {
    Node *node;
    int depth;
} Dependency;

typedef struct LocalityOrder {
    Splitter *splitter;
    NodeVisit *entries; // by node
    Nodes stack, ordered;
    LIST(Dependency) needs;
    int clock; // counts the tasks on large blocks
} LocalityOrder;

static NodeVisit *visit_of(const LocalityOrder *order, const Node *node) {
    return &order->entries[node->id];
}

static bool is_large(const LocalityOrder *order, const Node *node) {
    return visit_of(order, node)->is_tile ||
           splitter_is_large(order->splitter, result_bytes(node->results));
}

static bool is_last(const Nodes *users, const Node *node) {
    return users->count > 0 && users->items[users->count - 1] == node;
}

static void analyse(LocalityOrder *order, Node *node) {
    NodeVisit *visit = visit_of(order, node);
    bool is_bound = node_is_carried(node) || node->origin->after.count > 0 || visit->last;
    visit->is_light = !is_large(order, node) && !is_bound;
    visit->needed_bytes = is_bound ? INFINITY : result_bytes(node->results);
    visit->touched_at = -RECENT_TASKS;
    LIST_EACH(operand, node->operands) {
        if (!(*operand)->source->node)
            continue;
        NodeVisit *source = visit_of(order, (*operand)->source->node);
        visit->depth = (int)larger(visit->depth, source->depth + 1);
        visit->is_light &= source->is_light;
        visit->needed_bytes += source->needed_bytes;
        if (is_last(&source->users, node))
            continue;
        LIST_PUSH(order->splitter->scratch, source->users, node);
        source->unlisted_users++;
    }
}

// The large block whose memory this node can take over once its other users have run, or NULL.
static const Node *overwritten_source(const LocalityOrder *order, const Node *node) {
    for (int i = 0; node->kind == NODE_PRIMITIVE && i < node->operands.count; i++) {
        const Node *source = node->operands.items[i]->source->node;
        if (node_must_overwrite(node, i) && is_large(order, source) &&
            is_last(&visit_of(order, source)->users, node))
            return source;
    }
    return NULL;
}

static void add_need(LocalityOrder *order, Node *node) {
    if (node && visit_of(order, node)->state == UNSEEN)
        LIST_PUSH(order->splitter->scratch, order->needs,
                  ((Dependency){node, visit_of(order, node)->depth}));
}

static int compare_needs(const void *left, const void *right) {
    const Dependency *a = left;
    const Dependency *b = right;
    return a->depth != b->depth ? COMPARE(a->depth, b->depth) : COMPARE(b->node->id, a->node->id);
}

// The deepest goes first, since the others would only wait for it in memory.
static void push_needs(LocalityOrder *order, const Node *node) {
    order->needs.count = 0;
    const NodeVisit *visit = visit_of(order, node);
    add_need(order, visit->previous);
    LIST_EACH(operand, node->operands) {
        Node *source = (*operand)->source->node;
        const NodeVisit *needed = source ? visit_of(order, source) : NULL;
        bool enters_run =
            needed && needed->state == UNSEEN && needed->last && needed->last != visit->last;
        add_need(order, enters_run ? needed->last : source);
        // A body runs in one piece, so what came between its finals would be made too early.
        if (needed && needed->state == UNSEEN && source->kind == NODE_FINAL)
            LIST_EACH(carry, source->owner->carries)
                add_need(order, (*carry)->partner);
    }
    LIST_EACH(earlier, node->origin->after)
        add_need(order, (*earlier)->source->node);
    const Node *taken = overwritten_source(order, node);
    for (int i = 0; taken && i < visit_of(order, taken)->users.count; i++)
        add_need(order, visit_of(order, taken)->users.items[i]);
    LIST_SORT(order->needs, compare_needs);
    // A guard reads the same blocks as the work that it guards, which can follow it.
    if (node->kind == NODE_FINAL && body_is_fallback(node->owner))
        add_need(order, body_condition(node->owner));
    LIST_EACH(need, order->needs)
        LIST_PUSH(order->splitter->scratch, order->stack, need->node);
}

static bool is_movable(const LocalityOrder *order, const Node *node, const Node *lead) {
    const Node *taken = overwritten_source(order, node);
    return node->kind == NODE_PRIMITIVE && node->body == lead->body && node->level == lead->level &&
           node->origin->after.count == 0 && !visit_of(order, node)->last &&
           !(taken && visit_of(order, taken)->unlisted_users > 1);
}

// A tile is worth fetching if that lets the users of others follow them.
static bool is_recent(const LocalityOrder *order, const Node *node) {
    return !is_large(order, node) || visit_of(order, node)->is_tile ||
           order->clock - visit_of(order, node)->touched_at < RECENT_TASKS;
}

// Whether it is at hand, or a few small nodes would make it from what is.
static bool is_within_reach(const LocalityOrder *order, const Node *node, const Node *lead,
                            int *nodes_left) {
    const NodeVisit *visit = visit_of(order, node);
    if (visit->state != UNSEEN)
        return visit->state == LISTED && is_recent(order, node);
    if (visit->is_light)
        return true;
    if (--*nodes_left < 0 || is_large(order, node) || !is_movable(order, node, lead))
        return false;
    return !LIST_ANY(operand, node->operands,
                     (*operand)->source->node &&
                         !is_within_reach(order, (*operand)->source->node, lead, nodes_left));
}

static bool may_follow(const LocalityOrder *order, const Node *node, const Node *block,
                       const Node *lead) {
    if (visit_of(order, node)->state != UNSEEN || !is_movable(order, node, lead))
        return false;
    int nodes_left = MAX_NEEDED_NODES;
    bool adds_little = !is_large(order, node) || visit_of(order, node)->is_root;
    // It reduces a computed block that would otherwise be spilled, as Q.H @ B does a block of Q.
    // A run makes blocks before they are needed, so any user may take one of those over.
    bool ends_block = block == lead && visit_of(order, block)->unlisted_users == 1 &&
                      (!is_large(order, node) || visit_of(order, block)->last);
    LIST_EACH(operand, node->operands) {
        const Node *source = (*operand)->source->node;
        if (!source)
            continue;
        const NodeVisit *visit = visit_of(order, source);
        if (ends_block && visit->state != OPENED &&
            visit->needed_bytes <= MAX_NEEDED_BLOCKS * order->splitter->block_bytes)
            continue;
        if (!is_within_reach(order, source, lead, &nodes_left))
            return false;
        // Made early, a map would be spilled where its input could have been read again.
        bool can_wait = order->splitter->recomputes && source->kind == NODE_INPUT;
        adds_little |= is_large(order, source) && visit->unlisted_users == 1 && !can_wait;
    }
    return adds_little;
}

static void push_followers(LocalityOrder *order, const Node *block, const Node *lead) {
    NodeVisit *visit = visit_of(order, block);
    while (visit->first_unlisted < visit->users.count &&
           visit_of(order, visit->users.items[visit->first_unlisted])->state == LISTED)
        visit->first_unlisted++;
    int end = (int)smaller(visit->users.count, visit->first_unlisted + MAX_CANDIDATES);
    for (int i = end - 1; i >= visit->first_unlisted; i--)
        if (may_follow(order, visit->users.items[i], block, lead))
            LIST_PUSH(order->splitter->scratch, order->stack, visit->users.items[i]);
}

static void list(LocalityOrder *order, Node *node) {
    visit_of(order, node)->state = LISTED;
    LIST_PUSH(order->splitter->graph->arena, order->ordered, node);
    const Node *blocks[PROGRAM_MAX_OPERANDS + 1];
    int count = 0;
    for (int i = 0; i < node->operands.count; i++) {
        const Node *source = node->operands.items[i]->source->node;
        bool is_new = source != NULL;
        for (int j = (int)larger(i - PROGRAM_MAX_OPERANDS, 0); j < i; j++)
            is_new &= node->operands.items[j]->source->node != source;
        if (is_new)
            visit_of(order, source)->unlisted_users--;
        if (is_new && is_large(order, source) && count < PROGRAM_MAX_OPERANDS)
            blocks[count++] = source;
    }
    if (is_large(order, node))
        blocks[count++] = node;
    order->clock += count > 0 && node->kind == NODE_PRIMITIVE;
    for (int i = 0; i < count; i++)
        visit_of(order, blocks[i])->touched_at = order->clock;
    for (int i = count - 1; node->kind == NODE_PRIMITIVE && i >= 0; i--)
        push_followers(order, blocks[i], node);
}

// With its own stack, since chains may be long.
static void walk(LocalityOrder *order, Node *root) {
    Nodes *stack = &order->stack;
    LIST_PUSH(order->splitter->scratch, *stack, root);
    while (stack->count > 0) {
        Node *node = stack->items[stack->count - 1];
        NodeVisit *visit = visit_of(order, node);
        if (visit->state == UNSEEN) {
            visit->state = OPENED;
            push_needs(order, node);
            continue;
        }
        stack->count--;
        if (visit->state == OPENED)
            list(order, node);
    }
}

// Links the nodes of each run that have not been pruned.
static void link_runs(LocalityOrder *order) {
    const Splitter *splitter = order->splitter;
    bool *is_kept = ARENA_NEW(splitter->scratch, bool, splitter->graph->nodes_made);
    LIST_EACH(node, splitter->graph->nodes)
        is_kept[(*node)->id] = true;
    LIST_EACH(run, splitter->sequences) {
        Node *last = NULL;
        LIST_EACH(node, *run) {
            visit_of(order, *node)->previous = last;
            last = is_kept[(*node)->id] ? *node : last;
        }
        LIST_EACH(node, *run)
            visit_of(order, *node)->last = last;
    }
}

void locality_order(Splitter *splitter) {
    Graph *graph = splitter->graph;
    LocalityOrder order = {splitter, ARENA_NEW(splitter->scratch, NodeVisit, graph->nodes_made)};
    link_runs(&order);
    LIST_EACH(node, splitter->tiles)
        visit_of(&order, *node)->is_tile = true;
    LIST_EACH(node, graph->nodes)
        analyse(&order, *node);
    LIST_EACH(output, graph->outputs)
        visit_of(&order, output->value->source->node)->is_root = true;
    bool *is_prescheduled = ARENA_NEW(splitter->scratch, bool, graph->nodes_made);
    LIST_EACH(node, splitter->prescheduled)
        is_prescheduled[(*node)->id] = true;
    LIST_EACH(node, graph->nodes)
        if (visit_of(&order, *node)->is_root || is_prescheduled[(*node)->id])
            walk(&order, *node);
    for (int i = graph->nodes.count - 1; i >= 0; i--)
        walk(&order, graph->nodes.items[i]);
    graph->nodes = order.ordered;
}
