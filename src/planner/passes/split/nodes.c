#include "planner/passes/split/blocks.h"

Node *nodes_place(Node *node, Site site) {
    node->origin = site.origin;
    node->body = site.body;
    node->level = site.level;
    node->device = site.device;
    return node;
}

Node *nodes_add_like(Splitter *splitter, const Node *model, int device) {
    Node *node = graph_copy_node(splitter->graph, model);
    node->device = device;
    LIST_PUSH(splitter->graph->arena, splitter->graph->nodes, node);
    return node;
}

Node *nodes_add_block(Splitter *splitter, const Node *model, const Grid *grid, const Cell *cell,
                      int device) {
    Node *node = nodes_add_like(splitter, model, device);
    Shape shape = grid_cell_shape(grid, cell);
    node->results[0].shape = graph_shape(splitter->graph, &shape);
    return node;
}

void nodes_add_operand(Splitter *splitter, Node *node, const Value *operand) {
    LIST_PUSH(splitter->graph->arena, node->operands, operand);
}

const Value *nodes_add_copy(Splitter *splitter, Site site, const Value *value) {
    return node_value(
        splitter->graph,
        nodes_place(graph_add_copy(splitter->graph, value, value->shape, "copy"), site));
}

const Value *nodes_plain(Splitter *splitter, const Value *value, int device) {
    return value->conjugated ? nodes_add_copy(splitter, site_here(splitter, device), value) : value;
}

Node *nodes_add_window(Splitter *splitter, Site site, const Value *values, const Value *base,
                       const Shape *shape, const AxisSource *window) {
    Node *node = graph_add_window(splitter->graph, values, NULL, shape, window, "assemble");
    if (base)
        nodes_add_operand(splitter, node, base);
    return nodes_place(node, site);
}

const Value *nodes_add_fill(Splitter *splitter, Site site, Scalar constant, const Shape *shape) {
    Draft draft;
    draft_begin(&draft);
    draft_constant(&draft, constant);
    return nodes_add_map(splitter, site, &draft, shape);
}

void draft_make_room(Splitter *splitter, Site site, Draft *draft, const Shape *space) {
    if (draft->length < PROGRAM_MAX_INSTRUCTIONS)
        return;
    const Value *stored = nodes_add_map(splitter, site, draft, space);
    draft_begin(draft);
    draft_load(draft, stored);
}

// The backends reduce two elements or more, and a block may have only one.
static const Value *reduce_single(Splitter *splitter, Site site, const Draft *draft,
                                  const Shape *kept, Reduction reduction, Axes reduced) {
    if (reduction_gives_position(reduction))
        return nodes_add_fill(splitter, site, scalar_integer(0), kept);
    Draft map = *draft;
    for (int i = 0; i < map.operand_count; i++)
        for (int axis = SHAPE_MAX_RANK - 1; axis >= 0; axis--)
            if (axes_have(reduced, axis))
                map.operands[i] = value_select(splitter->graph, map.operands[i], axis, 0);
    bool squares = reduction == REDUCTION_SCALED_SQUARES;
    if (squares || reduction_is_norm(reduction)) {
        draft_make_room(splitter, site, &map, kept);
        int last = map.length - 1;
        draft_append(&map, (Instruction){INSTRUCTION_APPLY, map.code[last].dtype,
                                         squares ? SCALAR_MULTIPLY : SCALAR_ABS,
                                         .arguments = {last, squares ? last : 0}});
    }
    return nodes_add_map(splitter, site, &map, kept);
}

const Value *nodes_add_reduction(Splitter *splitter, Site site, const Draft *draft,
                                 const Shape *space, Reduction reduction, Axes reduced) {
    Shape kept = shape_select(space, ~reduced);
    if (reduction && shape_count(&kept) == shape_count(space))
        return reduce_single(splitter, site, draft, &kept, reduction, reduced);
    DType dtype =
        reduction_gives_position(reduction) ? DTYPE_INT64 : draft->code[draft->length - 1].dtype;
    Node *node = nodes_place(
        graph_add_call(splitter->graph, PRIMITIVE_PROGRAM, NULL, 0, dtype, &kept), site);
    node->call->settings.program =
        draft_finish(splitter->graph->arena, draft, space, reduction, reduced);
    node->call->label = reduction ? reduction_name(reduction) : node->call->label;
    for (int i = 0; i < draft->operand_count; i++)
        nodes_add_operand(splitter, node, draft->operands[i]);
    return node_value(splitter->graph, node);
}

const Value *nodes_add_map(Splitter *splitter, Site site, const Draft *draft, const Shape *space) {
    return nodes_add_reduction(splitter, site, draft, space, REDUCTION_NONE, 0);
}

const Value *nodes_add_cast(Splitter *splitter, Site site, const Value *value, DType dtype) {
    if (value_dtype(value) == dtype)
        return value;
    Draft draft;
    draft_begin(&draft);
    draft_cast(&draft, draft_load(&draft, value), dtype);
    return nodes_add_map(splitter, site, &draft, value->shape);
}
