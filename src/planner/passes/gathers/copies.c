#include "planner/passes/gathers/copies.h"

#include "planner/passes/draft.h"

#include <string.h>

// A read of a source, of whose axes some follow the space and some an index.
typedef struct IndexedRead {
    Draft draft;
    int rank;    // of the space
    Shape reach; // the space, and then the indexed axes
    AxisSource map[SHAPE_MAX_RANK];
    Instruction gather;
} IndexedRead;

bool gathers_along_memory(const Value *value, int axis) {
    bool is_last = true;
    for (int own = value->source->shape->rank - 1; own >= 0; own--) {
        if (!is_last && value->map[own].axis == axis && value->source->shape->sizes[own] > 1)
            return false;
        is_last &= value->source->shape->sizes[own] == 1;
    }
    return true;
}

static bool is_plain_copy(const Node *node) {
    const Value *source = node->operands.items[0];
    Axes varying = value_varying_axes(source);
    return node->call->settings.program->length == 1 && varying &&
           gathers_along_memory(source, 31 - __builtin_clz(varying));
}

static void begin_read(IndexedRead *read, const Shape *space) {
    draft_begin(&read->draft);
    read->rank = space->rank;
    read->reach = *space;
    read->gather = (Instruction){.kind = INSTRUCTION_GATHER};
    memcpy(read->map, value_identity_map, sizeof read->map);
}

static bool can_index(const IndexedRead *read) {
    return read->reach.rank < smaller(read->rank + SCALAR_MAX_ARITY, SHAPE_MAX_RANK);
}

static void index_axis(IndexedRead *read, const Value *source, int axis, int index) {
    read->gather.arguments[read->reach.rank - read->rank] = index;
    read->map[axis] = value_identity_map[read->reach.rank];
    read->reach.sizes[read->reach.rank++] = source->shape->sizes[axis];
}

static int end_read(Graph *graph, IndexedRead *read, const Value *source) {
    return draft_access(&read->draft, read->gather,
                        value_remap(graph, source, &read->reach, read->map));
}

static void make_map(Graph *graph, Node *node, const Draft *draft) {
    node->destination = DESTINATION_WHOLE;
    node->call->label = primitives[PRIMITIVE_PROGRAM].name;
    graph_resize_program(graph, node, node->results[0].shape);
    draft_give(draft, graph, node);
}

static int both(Draft *draft, int earlier, int condition) {
    return earlier < 0 ? condition : draft_binary(draft, SCALAR_AND, earlier, condition);
}

bool window_to_gather(Graph *graph, Node *node) {
    const Value *fill = node_window_base(node);
    const Value *source = node->operands.items[PROGRAM_VALUES];
    const Shape *shape = node->results[0].shape;
    IndexedRead read;
    Draft *draft = &read.draft;
    begin_read(&read, shape);
    if (!is_plain_copy(node) || fill->conjugated)
        return false;
    int inside = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t start = node->call->window[axis].start;
        int64_t size = source->shape->sizes[axis];
        if (size == shape->sizes[axis])
            continue;
        if (!can_index(&read))
            return false;
        int index = draft_position(draft, graph, shape, axis);
        if (start > 0) {
            index = draft_with_integer(draft, SCALAR_SUBTRACT, index, start);
            int zero = draft_constant(draft, scalar_integer(0));
            inside = both(draft, inside, draft_binary(draft, SCALAR_LESS_EQUAL, zero, index));
        }
        if (start + size < shape->sizes[axis])
            inside = both(draft, inside, draft_with_integer(draft, SCALAR_LESS, index, size));
        index_axis(&read, source, axis, index);
    }
    if (inside < 0)
        return false;
    int element = end_read(graph, &read, source);
    const Node *filler = fill->source->node;
    const Program *program = node_is_map(filler) ? filler->call->settings.program : NULL;
    bool is_constant = program && program->code[program->length - 1].kind == INSTRUCTION_CONSTANT;
    draft_where(draft, inside, element,
                is_constant ? draft_append(draft, program->code[program->length - 1])
                            : draft_load(draft, fill));
    make_map(graph, node, draft);
    return true;
}

// Each axis of the result must join whole axes of the source.
bool repetition_to_gather(Graph *graph, Node *node) {
    const Value *source = node->operands.items[0];
    const Shape *shape = node->results[0].shape;
    IndexedRead read;
    Draft *draft = &read.draft;
    begin_read(&read, shape);
    if (!is_plain_copy(node) || value_varying_axes(source) == shape_long_axes(source->shape))
        return false;
    int axis = shape->rank - 1;
    int64_t below = 1;
    for (int own = source->shape->rank - 1; own >= 0; own--) {
        int64_t size = source->shape->sizes[own];
        for (; size > 1 && below == shape->sizes[axis]; below = 1)
            axis--;
        if (shape->sizes[axis] % (below * size) != 0)
            return false;
        if (!axes_have(value_varying_axes(source), own)) {
            read.map[own] = (AxisSource){.axis = NO_AXIS};
        } else if (size == shape->sizes[axis]) {
            read.map[own] = value_identity_map[axis];
        } else if (can_index(&read)) {
            int index = draft_position(draft, graph, shape, axis);
            if (below > 1)
                index = draft_with_integer(draft, SCALAR_FLOOR_DIVIDE, index, below);
            if (below * size < shape->sizes[axis])
                index = draft_with_integer(draft, SCALAR_REMAINDER, index, size);
            index_axis(&read, source, own, index);
        } else {
            return false;
        }
        below *= size;
    }
    if (read.reach.rank == read.rank)
        return false;
    end_read(graph, &read, source);
    make_map(graph, node, draft);
    return true;
}
