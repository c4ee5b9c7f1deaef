// Until here a window only copies values into place, as pass_split needs. This pass spares those
// copies:
//
// - A program whose only user is a window computes its values there.
// - If that program reads the base, as a stencil does, the result is a new array instead. Only the
//   border around the window is copied to it.
// - On a GPU, a concatenation of narrow parts becomes one program, which writes whole sectors.
#include "ir/graph/body.h"
#include "ir/graph/walk.h"
#include "planner/passes/draft.h"
#include "planner/passes/passes.h"

#include <string.h>

enum {
    MOST_PARTS = 4,       // each element computes them all
    NARROW_BYTES = 256,   // of a part's consecutive elements
    LARGEST_SOURCE = 8,   // times the window's size
    MOST_LINKS_SEEN = 64, // of a chain of windows
    SELECTION_LENGTH = 6, // instructions of a part that is loaded, with those that select it
};

typedef struct WindowFuser {
    Graph *graph;
    int *uses; // by node, for those that were there at the start
} WindowFuser;

static bool is_window(const Node *node) {
    return node && node->destination == DESTINATION_WINDOW &&
           !node->call->settings.program->is_placed;
}

// The node of the value, if that is all of it and nothing but `user` needs it. Else NULL.
static Node *private_node(const WindowFuser *fuser, const Node *user, const Value *value) {
    Node *node = value->source->node;
    bool is_private = node && node->kind == NODE_PRIMITIVE && fuser->uses[node->id] == 1 &&
                      value_is_whole(value) && !value->conjugated && !node->stands_alone &&
                      node->body == user->body && node->level == user->level &&
                      !origin_is_pinned(node->origin) && !origin_is_pinned(user->origin);
    return is_private ? node : NULL;
}

// The program that the window may take over, or NULL. One that reads a little of a large array is
// left alone, since it would keep that array from being updated in place.
static const Node *find_producer(const WindowFuser *fuser, const Node *window) {
    const Node *map = private_node(fuser, window, window->operands.items[PROGRAM_VALUES]);
    if (!map || !node_is_map(map) || window->call->settings.program->length > 1 ||
        result_bytes(map->results) < LEAST_SPARED_BYTES || map->operands.count == 0 ||
        map->operands.count == PROGRAM_MAX_OPERANDS ||
        window->call->settings.program->space.rank == SHAPE_MAX_RANK)
        return NULL;
    LIST_EACH(operand, map->operands)
        if (shape_count((*operand)->source->shape) >
            LARGEST_SOURCE * shape_count(map->results[0].shape))
            return NULL;
    return map;
}

// An operand of the window's producer, as seen from the window's space.
static const Value *in_window(Graph *graph, const Node *window, const Value *operand) {
    return value_seen_through(graph, window->operands.items[PROGRAM_VALUES], operand);
}

static void take_over(Graph *graph, Node *window, const Node *map, const Value *base) {
    const Program *model = map->call->settings.program;
    Instruction *code = ARENA_COPY(graph->arena, model->code, model->length);
    for (int i = 0; base && i < model->length; i++)
        code[i].operand += instruction_has_operand(&code[i]) && code[i].operand >= PROGRAM_BASE;
    Values operands = {0};
    LIST_EACH(operand, map->operands) {
        LIST_PUSH(graph->arena, operands, in_window(graph, window, *operand));
        if (base && operands.count == PROGRAM_BASE)
            LIST_PUSH(graph->arena, operands, base);
    }
    const Shape *space = &window->call->settings.program->space;
    window->call->settings.program = model;
    graph_resize_program(graph, window, space)->code = code;
    window->call->lacks_base = !base;
    window->operands = operands;
    node_note_fused(graph, window, map);
}

// An array that has the base's elements outside the window.
static const Value *copy_border(Graph *graph, const Node *window, const Value *base) {
    const Shape *inside = &window->call->settings.program->space;
    const Value *border = NULL;
    Shape slab = *base->shape;
    AxisSource map[SHAPE_MAX_RANK];
    memcpy(map, value_identity_map, sizeof map);
    graph->origin = window->origin;
    graph->level = window->level;
    for (int axis = 0; axis < slab.rank; axis++) {
        int64_t start = window->call->window[axis].start;
        int64_t end = start + inside->sizes[axis];
        int64_t after = base->shape->sizes[axis] - end;
        // The two edges of an axis are one strided window.
        bool is_pair = start == 1 && after == 1;
        for (int side = 0; side < 2 - is_pair; side++) {
            slab.sizes[axis] = is_pair ? 2 : side ? after : start;
            map[axis] = (AxisSource){axis, side ? end : 0, is_pair ? end : 1};
            if (slab.sizes[axis] == 0)
                continue;
            Node *node = graph_add_window(graph, value_remap(graph, base, &slab, map), border,
                                          base->shape, map, "border");
            node->body = window->body;
            border = node_value(graph, node);
        }
        slab.sizes[axis] = inside->sizes[axis];
        map[axis] = (AxisSource){axis, start, 1};
    }
    return border;
}

// Whether the program may read memory that the chain of windows writes.
static bool reads_base(const Node *map, const Value *base) {
    for (int links = 0; base && links < MOST_LINKS_SEEN; links++) {
        if (LIST_ANY(operand, map->operands, (*operand)->source == base->source))
            return true;
        base = node_window_base(base->source->node);
    }
    return base != NULL;
}

static void fuse_producer(const WindowFuser *fuser, Node *window) {
    const Node *map = find_producer(fuser, window);
    const Value *base = node_window_base(window);
    if (!map)
        return;
    if (reads_base(map, base)) {
        const Node *source = base->source->node;
        // The new array would have to be copied back to the carry.
        bool is_carried = source->kind == NODE_CARRY && !source->owner->is_ping_pong;
        if (is_carried || !window_fills_most(window))
            return;
        base = copy_border(fuser->graph, window, base);
    }
    take_over(fuser->graph, window, map, base);
}

static Node *earlier_link(const WindowFuser *fuser, const Node *window) {
    const Value *base = node_window_base(window);
    return base && value_is_identity(base) ? private_node(fuser, window, base) : NULL;
}

// The windows that end in `last`, last first, if they are a concatenation of a few narrow parts.
// Gives its axis, or NO_AXIS.
static int find_narrow_parts(const WindowFuser *fuser, Node *last, Node **parts, int *count) {
    const Shape *shape = last->results[0].shape;
    int axis = shape->rank - 1;
    while (axis > 0 && last->call->window[axis].start == 0)
        axis--;
    if (axis <= 0)
        return NO_AXIS;
    int64_t step_bytes = dtype_size(last->results[0].dtype);
    for (int later = axis + 1; later < shape->rank; later++)
        step_bytes *= shape->sizes[later];
    int64_t end = shape->sizes[axis];
    bool is_narrow = false;
    *count = 0;
    for (Node *part = last; end > 0; part = earlier_link(fuser, part)) {
        if (!is_window(part) || *count == MOST_PARTS || !window_is_box(part))
            return NO_AXIS;
        Shape space = part->call->settings.program->space;
        int64_t width = space.sizes[axis];
        space.sizes[axis] = shape->sizes[axis];
        end -= width;
        if (!shape_equal(&space, shape) || part->call->window[axis].start != end)
            return NO_AXIS;
        is_narrow |= width * step_bytes <= NARROW_BYTES;
        parts[(*count)++] = part;
    }
    return is_narrow ? axis : NO_AXIS;
}

// Appends the value of a part, for the whole of its result and with `index` as the place along the
// axis. Room is left for as many parts as there can be.
static int append_part(const WindowFuser *fuser, Draft *draft, Node *last, const Node *part,
                       int axis, int index) {
    Graph *graph = fuser->graph;
    const Shape *shape = last->results[0].shape;
    const Value *values = part->operands.items[PROGRAM_VALUES];
    AxisSource map[SHAPE_MAX_RANK];
    memcpy(map, value_identity_map, sizeof map);
    map[axis] = value_identity_map[shape->rank];
    Shape reach = shape_join(*shape, shape_vector(values->shape->sizes[axis]));
    DraftInlining inlining = {find_producer(fuser, part), value_remap(graph, values, &reach, map),
                              shape->rank, &index};
    if (inlining.map &&
        draft_can_inline(draft, graph, &inlining, MOST_PARTS * SELECTION_LENGTH, MOST_PARTS)) {
        node_note_fused(graph, last, inlining.map);
        return draft_inline(draft, graph, &inlining);
    }
    int loaded = reach.sizes[shape->rank] == 1
                     ? draft_load(draft, value_select(graph, inlining.seen, shape->rank, 0))
                     : draft_access(draft, (Instruction){INSTRUCTION_GATHER, .arguments = {index}},
                                    inlining.seen);
    return draft_conjugate_if(draft, part->call->settings.program->length > 1, loaded);
}

static bool join_narrow_parts(const WindowFuser *fuser, Node *last) {
    Graph *graph = fuser->graph;
    const Shape *shape = last->results[0].shape;
    Node *parts[MOST_PARTS];
    int count = 0;
    int axis = find_narrow_parts(fuser, last, parts, &count);
    if (axis == NO_AXIS || shape->rank == SHAPE_MAX_RANK)
        return false;
    Draft draft;
    draft_begin(&draft);
    int position = draft_position(&draft, graph, shape, axis);
    int joined = -1;
    for (int i = count - 1; i >= 0; i--) {
        int start = draft_constant(&draft, scalar_integer(parts[i]->call->window[axis].start));
        int index = draft_binary(&draft, SCALAR_SUBTRACT, position, start);
        int own = append_part(fuser, &draft, last, parts[i], axis, index);
        joined = joined < 0
                     ? own
                     : draft_where(&draft, draft_binary(&draft, SCALAR_LESS, position, start),
                                   joined, own);
    }
    last->destination = DESTINATION_WHOLE;
    graph_resize_program(graph, last, shape);
    draft_give(&draft, graph, last);
    return true;
}

static void count_use(void *context, const Value **value) {
    const WindowFuser *fuser = context;
    if ((*value)->source->node)
        fuser->uses[(*value)->source->node->id]++;
}

Status pass_fuse_windows(Planning *planning) {
    Graph *graph = planning->graph;
    Nodes windows = {0};
    NODES_EACH(node, graph->nodes)
        if (is_window(*node) && result_bytes((*node)->results) >= LEAST_SPARED_BYTES)
            LIST_PUSH(planning->scratch, windows, *node);
    if (windows.count == 0 || !planning_keeps_arrays_whole(planning))
        return STATUS_OK;
    WindowFuser fuser = {graph, ARENA_NEW(planning->scratch, int, graph->nodes_made)};
    graph_each_use(graph, count_use, &fuser);
    bool is_gpu = planning->plan->machine.multiprocessors > 0;
    for (int i = windows.count - 1; i >= 0; i--)
        if (!is_gpu || !join_narrow_parts(&fuser, windows.items[i]))
            fuse_producer(&fuser, windows.items[i]);
    return pass_prune_replaced(planning);
}
