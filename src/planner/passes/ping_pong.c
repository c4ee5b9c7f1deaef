// A step that reads its neighbours, or passes one carry on to another, cannot write over its carry,
// so each iteration would end with a copy. With two iterations in the body, the first writes to a
// buffer of its own and the second back to the carry.
//
// An odd iteration of a counted loop runs before it. Any other loop may end after the first of the
// two, and the second then passes on the state unchanged.
#include "ir/graph/body.h"
#include "ir/graph/value.h"
#include "ir/graph/walk.h"
#include "planner/algorithms/cost.h"
#include "planner/passes/draft.h"
#include "planner/passes/passes.h"

// A loop that is not counted may waste an iteration.
enum { LEAST_COUNTED = 4, LEAST_UNCOUNTED = 16, MOST_NODES = 64 };

// Of an iteration's time, which the copies must take.
#define LEAST_SHARE (1.0 / 40)

typedef struct PingPong {
    Graph *graph;
    Body *loop;
    Nodes nodes;         // of the loop, but for its finals
    const Value **state; // by node, for a carry: its value after the iteration last copied
    Node **copies;       // by node
} PingPong;

// The carry that a node only copies, or NULL.
static const Node *copied_carry(const Node *node) {
    if (!node_is_map(node) || node->operands.count != 1)
        return NULL;
    const Program *program = node->call->settings.program;
    const Node *source = node->operands.items[0]->source->node;
    bool copies = source && source->kind == NODE_CARRY && source->owner == node->body &&
                  value_is_identity(node->operands.items[0]);
    for (int i = 0; copies && i < program->length; i++)
        copies = program->code[i].dtype == source->results[0].dtype &&
                 (i == 0 ? program->code[i].kind == INSTRUCTION_LOAD
                         : program->code[i].op == SCALAR_CAST);
    return copies ? source : NULL;
}

// Whether the value is from elements of the carry other than the one that it replaces.
static bool reads_across(const Value *value, const Node *carry, bool is_shifted) {
    const Node *writer = value->source->node;
    if (writer->kind != NODE_PRIMITIVE || writer->body != carry->owner)
        return false;
    for (int i = 0; i < writer->operands.count; i++) {
        const Value *operand = writer->operands.items[i];
        if (operand->source->node == carry && !node_must_overwrite(writer, i) &&
            (is_shifted || !node_is_map(writer) || !value_is_identity(operand)))
            return true;
    }
    return false;
}

static bool needs_copy(const Node *carry) {
    const Node *link = carry_next(carry)->source->node;
    if (link->destination != DESTINATION_WINDOW)
        return reads_across(carry_next(carry), carry, false) ||
               (link->body == carry->owner && copied_carry(link));
    for (; link->destination == DESTINATION_WINDOW; link = node_window_base(link)->source->node) {
        // A concatenation is a new array.
        if (!node_window_base(link))
            return link->body == carry->owner;
        if (window_fills_most(link) &&
            reads_across(link->operands.items[PROGRAM_VALUES], carry, true))
            return true;
    }
    return false;
}

static bool changes(const Node *carry) {
    return carry_next(carry)->source->node != carry || !value_is_identity(carry_next(carry));
}

// What an iteration writes to the carry: the values of a window of it, or else its next value.
static const Value *written_to(const Node *carry) {
    const Value *next = carry_next(carry);
    const Node *writer = next->source->node;
    const Value *base = node_window_base(writer);
    bool updates = base && base->source->node == carry && value_is_identity(base) &&
                   !base->conjugated && value_is_identity(next) && window_is_box(writer) &&
                   writer->call->settings.program->length == 1;
    return updates ? writer->operands.items[PROGRAM_VALUES] : next;
}

// The map that makes those values for this carry alone, if it has room to choose the old ones.
static Node *find_selector(const PingPong *pass, const Node *carry) {
    const Value *written = written_to(carry);
    Node *map = written->source->node;
    bool can = node_is_map(map) && map->body == pass->loop && value_is_identity(written) &&
               map->call->settings.program->length + 3 <= PROGRAM_MAX_INSTRUCTIONS &&
               map->operands.count + 2 <= PROGRAM_MAX_OPERANDS;
    LIST_EACH(other, pass->loop->carries)
        can &= *other == carry || written_to(*other)->source != written->source;
    return can ? map : NULL;
}

static bool gains(const PingPong *pass, const Machine *machine) {
    const Body *loop = pass->loop;
    if (loop->iterations < (loop->is_counted ? LEAST_COUNTED : LEAST_UNCOUNTED) ||
        pass->nodes.count > MOST_NODES || origin_is_pinned(loop->origin))
        return false;
    double seconds = 0;
    LIST_EACH(node, pass->nodes) {
        if ((*node)->kind != NODE_PRIMITIVE || origin_is_pinned((*node)->origin))
            return false;
        seconds += cost_of_call(machine, *node).seconds;
    }
    double bytes = 0;
    LIST_EACH(carry, loop->carries) {
        if (carry_next(*carry)->conjugated || (*carry)->operands.items[0]->conjugated)
            return false;
        if (!loop->is_counted && changes(*carry) && !find_selector(pass, *carry) &&
            result_bytes((*carry)->results) >= LEAST_SPARED_BYTES)
            return false;
        bytes += needs_copy(*carry) ? result_bytes((*carry)->results) : 0;
    }
    return bytes >= LEAST_SPARED_BYTES &&
           2 * bytes / machine->bytes_per_second + machine->task_seconds >= LEAST_SHARE * seconds;
}

static bool is_own_carry(const PingPong *pass, const Node *node) {
    return node && node->kind == NODE_CARRY && node->owner == pass->loop;
}

// The value, with the state in place of the loop's carries.
static const Value *from_state(const PingPong *pass, const Value *value) {
    const Node *node = value->source->node;
    if (!is_own_carry(pass, node))
        return value;
    const Value *seen = value_remap(pass->graph, pass->state[node->id], value->shape, value->map);
    return value->conjugated ? value_conjugate(pass->graph, seen) : seen;
}

// The same within the copy of the iteration.
static const Value *in_copy(const PingPong *pass, const Value *value) {
    const Node *node = value->source->node;
    if (!node || node->body != pass->loop)
        return from_state(pass, value);
    Result *copy = &pass->copies[node->id]->results[value->source - node->results];
    return value_with_source(pass->graph, value, copy);
}

// The next value of a carry, or the other carry of which that is only a copy.
static const Value *next_or_copied(Graph *graph, const Node *carry) {
    const Value *next = carry_next(carry);
    const Node *copied =
        next->source->node->body == carry->owner ? copied_carry(next->source->node) : NULL;
    return copied ? value_with_source(graph, next, copied->results) : next;
}

// Adds an iteration to `body`, which takes the state a step further.
static void copy_iteration(PingPong *pass, Body *body) {
    Graph *graph = pass->graph;
    LIST_EACH(node, pass->nodes) {
        Node *copy = pass->copies[(*node)->id] = graph_copy_node(graph, *node);
        copy->body = body;
        LIST_EACH(operand, (*node)->operands)
            LIST_PUSH(graph->arena, copy->operands, in_copy(pass, *operand));
        LIST_PUSH(graph->arena, graph->nodes, copy);
    }
    const Nodes *carries = &pass->loop->carries;
    Values nexts = {0};
    LIST_EACH(carry, *carries)
        LIST_PUSH(graph->arena, nexts, in_copy(pass, next_or_copied(graph, *carry)));
    for (int i = 0; i < carries->count; i++)
        pass->state[carries->items[i]->id] = nexts.items[i];
}

// Has the second iteration give the state after the first, unless the condition then holds.
static void select_next(const PingPong *pass, Node *carry, Node *selector) {
    Graph *graph = pass->graph;
    const Value *old = pass->state[carry->id];
    const Value **next = &carry->partner->operands.items[FINAL_NEXT];
    const Node *writer = (*next)->source->node;
    if (!selector) {
        graph->origin = carry->origin;
        graph->level = carry->level;
        selector = graph_add_copy(graph, from_state(pass, *next), old->shape, "select");
        selector->body = pass->loop;
        *next = node_value(graph, selector);
    } else if (selector != writer) {
        old = value_remap(graph, old, selector->results[0].shape, writer->call->window);
    }
    const Value *goes_on = pass->state[body_condition(pass->loop)->id];
    Draft draft;
    draft_take(&draft, selector);
    int computed = draft.length - 1;
    int condition = draft_load(&draft, value_broadcast(graph, goes_on, old->shape));
    draft_where(&draft, condition, computed,
                draft_access_once(&draft, (Instruction){.kind = INSTRUCTION_LOAD}, old));
    draft_give(&draft, graph, selector);
}

// The loop's own nodes become the second iteration, since its checks and finals name them.
static void double_body(PingPong *pass) {
    Graph *graph = pass->graph;
    Body *loop = pass->loop;
    Nodes selectors = {0};
    LIST_EACH(carry, loop->carries)
        LIST_PUSH(graph->arena, selectors, find_selector(pass, *carry));
    if (loop->is_counted && loop->iterations % 2 == 1) {
        LIST_EACH(carry, loop->carries)
            pass->state[(*carry)->id] = (*carry)->operands.items[0];
        copy_iteration(pass, loop->parent);
        LIST_EACH(carry, loop->carries)
            if (*carry != body_condition(loop))
                (*carry)->operands.items[0] = pass->state[(*carry)->id];
    }
    LIST_EACH(carry, loop->carries)
        pass->state[(*carry)->id] = node_value(graph, *carry);
    copy_iteration(pass, loop);
    LIST_EACH(carry, loop->carries) {
        const Value *next = from_state(pass, next_or_copied(graph, *carry));
        if (loop->is_counted && next->source->node->body == loop)
            (*carry)->partner->operands.items[FINAL_NEXT] = next;
    }
    LIST_EACH(node, pass->nodes)
        LIST_EACH(operand, (*node)->operands)
            *operand = from_state(pass, *operand);
    for (int i = 0; !loop->is_counted && i < loop->carries.count; i++)
        if (changes(loop->carries.items[i]))
            select_next(pass, loop->carries.items[i], selectors.items[i]);
    loop->iterations = loop->iterations / 2 + (!loop->is_counted && loop->iterations % 2);
    loop->is_ping_pong = true;
}

Status pass_ping_pong(Planning *planning) {
    Graph *graph = planning->graph;
    Arena *scratch = planning->scratch;
    // A checkpoint counts whole iterations.
    if (graph->bodies.count == 0 || planning->plan->is_checkpointed ||
        !planning_keeps_arrays_whole(planning))
        return STATUS_OK;
    Nodes *members = ARENA_NEW(scratch, Nodes, graph->bodies.count);
    for (int i = 0; i < graph->bodies.count; i++)
        graph->bodies.items[i]->index = i;
    NODES_EACH(node, graph->nodes)
        if ((*node)->body && (*node)->kind != NODE_FINAL)
            LIST_PUSH(scratch, members[(*node)->body->index], *node);
    int old_count = graph->nodes_made;
    PingPong pass = {.graph = graph,
                     .state = ARENA_NEW(scratch, const Value *, old_count),
                     .copies = ARENA_NEW(scratch, Node *, old_count)};
    LIST_EACH(body, graph->bodies) {
        pass.loop = *body;
        pass.nodes = members[(*body)->index];
        if (gains(&pass, &planning->plan->machine))
            double_body(&pass);
    }
    return graph->nodes_made > old_count ? pass_prune_replaced(planning) : STATUS_OK;
}
