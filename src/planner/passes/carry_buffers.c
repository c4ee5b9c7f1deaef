#include "planner/passes/carry_buffers.h"

#include "ir/graph/value.h"

CarryBuffers carry_buffers_new(Graph *graph, Arena *scratch) {
    return (CarryBuffers){graph, ARENA_NEW(scratch, Result *, graph->nodes_made),
                          ARENA_NEW(scratch, bool, graph->nodes_made)};
}

bool carry_buffers_is_free(const CarryBuffers *buffers, const Result *result) {
    const Result *occupant = result->in_carry ? buffers->occupants[result->in_carry->id] : NULL;
    return occupant && !occupant->kept &&
           (!occupant->last_user || buffers->laid_out[occupant->last_user->id]);
}

// Whether the next value would be the carry, element for element, if they shared their memory.
static bool lies_like_carry(const Node *carry) {
    const View *wanted = carry->results[0].view;
    View view = value_view(carry_next(carry));
    bool alike = !view.conjugated && view.offset == wanted->offset;
    for (int axis = 0; axis < view.shape.rank; axis++)
        alike &= view.shape.sizes[axis] == 1 || view.strides[axis] == wanted->strides[axis];
    return alike;
}

bool carry_buffers_can_take(const CarryBuffers *buffers, const Result *result) {
    return carry_buffers_is_free(buffers, result) && lies_like_carry(result->in_carry);
}

static bool is_updated_in_place(const Node *carry) {
    return carry_next(carry)->source->in_carry == carry && lies_like_carry(carry);
}

static Node *add_copy(Graph *graph, const Node *carry, const Value *value) {
    graph->origin = carry->origin;
    graph->level = carry->level;
    Node *copy = graph_add_copy(graph, value, value->shape, "copy");
    copy->body = carry->owner;
    copy->device = carry->device;
    copy->results[0].view = ARENA_COPY(graph->arena, carry->results[0].view, 1);
    return copy;
}

static void copy_next_values(Graph *graph, const Body *body) {
    // A value in the memory of a carry that is to be written must first be moved out of the way.
    LIST_EACH(carry, body->carries) {
        const Value **next = &(*carry)->partner->operands.items[FINAL_NEXT];
        const Node *in_carry = (*next)->source->in_carry;
        if (in_carry && in_carry->owner == body && !is_updated_in_place(in_carry))
            *next = node_value(graph, add_copy(graph, *carry, *next));
    }
    LIST_EACH(carry, body->carries)
        if (!is_updated_in_place(*carry))
            add_copy(graph, *carry, carry_next(*carry))->results[0].in_carry = *carry;
}

static Node *inherited_carry(const Node *node) {
    int taken = node->aliases ? 0 : node->overwritten;
    return taken < 0 ? NULL : node->operands.items[taken]->source->in_carry;
}

static void assign_carry(CarryBuffers *buffers, Node *carry) {
    const Value *next = carry_next(carry);
    const Node *source = next->source->node;
    const Node *outer = carry->aliases ? NULL : inherited_carry(carry);
    // An outer carry's memory is lent to this one until its final.
    if (outer)
        buffers->occupants[outer->id] = NULL;
    carry->results[0].in_carry = carry;
    buffers->occupants[carry->id] = carry->results;
    if (source->kind != NODE_PRIMITIVE || source->body != carry->owner || !value_is_whole(next))
        return;
    next->source->in_carry = carry;
    // A chain of windows is in the memory of its first link.
    while (node_window_base(source))
        source = node_window_base(source)->source->node;
    if (source->destination == DESTINATION_WINDOW && source->body == carry->owner &&
        result_bytes(source->results) == result_bytes(carry->results))
        source->results[0].in_carry = carry;
}

void carry_buffers_assign(CarryBuffers *buffers, Node *node) {
    if (node->kind == NODE_CARRY) {
        assign_carry(buffers, node);
    } else if (node->kind == NODE_FINAL && node->partner == body_condition(node->owner)) {
        copy_next_values(buffers->graph, node->owner);
    }
    for (int i = 0; node->kind != NODE_CARRY && i < node->result_count; i++) {
        Result *result = &node->results[i];
        if (node->kind == NODE_FINAL)
            result->in_carry = node->partner->aliases ? NULL : inherited_carry(node->partner);
        else if (i == 0 && (node->aliases || node->overwritten >= 0))
            result->in_carry = inherited_carry(node);
        else if (!carry_buffers_can_take(buffers, result))
            result->in_carry = NULL;
        if (result->in_carry)
            buffers->occupants[result->in_carry->id] = result;
    }
    buffers->laid_out[node->id] = true;
}
