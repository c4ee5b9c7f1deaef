// For the layout pass: tracks which result is in each carry's buffer. A next value is then computed
// in place whenever that is safe, and copied there otherwise.
#pragma once

#include "ir/graph/body.h"

typedef struct CarryBuffers {
    Graph *graph;
    Result **occupants; // by node, for a carry: the latest result in its memory
    bool *laid_out;     // by node
} CarryBuffers;

CarryBuffers carry_buffers_new(Graph *graph, Arena *scratch);

// Whether the buffer of `result->in_carry` is free: all users of its last occupant have run.
bool carry_buffers_is_free(const CarryBuffers *buffers, const Result *result);

// Whether, once it is laid out, it can also be written there.
bool carry_buffers_can_take(const CarryBuffers *buffers, const Result *result);

// Call it when a node has its views and knows what it overwrites, and before it joins the graph's
// list. Before the finals of a body, it adds the copies that put the next values in their carries'
// buffers.
void carry_buffers_assign(CarryBuffers *buffers, Node *node);
