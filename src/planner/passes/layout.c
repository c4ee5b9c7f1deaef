// Preferences for an order propagate backwards: LAPACK needs columns, and a saved value needs rows.
// Then each node in turn takes its preferred order if it can, and what still does not fit is
// copied.
#include "ir/graph/value.h"
#include "ir/graph/walk.h"
#include "ir/row_program.h"
#include "ir/sparse.h"
#include "planner/algorithms/algorithm.h"
#include "planner/passes/carry_buffers.h"
#include "planner/passes/passes.h"

static void keep(void *context, const Value **root) {
    (void)context;
    (*root)->source->kept = true;
}

// Asks for the source to be stored so that the value is dense in `order`, if that can be.
static void prefer(const Value *value, Order order) {
    Result *source = value->source;
    if (source->has_preference || !source->node || !value_is_whole(value))
        return;
    for (Order stored = ORDER_ROW; stored <= ORDER_COLUMN && !source->has_preference; stored++) {
        *source->view = view_dense(source->dtype, source->shape, stored);
        View view = value_view(value);
        source->has_preference = view_is_dense(&view, order);
        source->preference = stored;
    }
}

static bool has_two_orders(const Shape *shape) {
    return shape->rank >= 2 && shape_rows(shape) > 1 && shape_columns(shape) > 1;
}

static const Layouts *layouts_of(const Node *node) {
    return algorithm_of_leaf(node->primitive, node->call->leaf)->layouts;
}

static OperandRule rule_of(const Node *node, int index) {
    return layouts_rule(layouts_of(node), &node->call->settings, index, node->operands.count);
}

// Only matrices follow the order of a call.
static Order rule_order(OperandRule rule, Order order) {
    return rule.layout == LAYOUT_MATRIX ? order : ORDER_ROW;
}

static void propagate_preferences(const Node *node) {
    const Result *result = &node->results[0];
    for (int i = 0; i < node->operands.count; i++) {
        const Value *operand = node->operands.items[i];
        OperandRule rule = rule_of(node, i);
        bool overwritten = node_must_overwrite(node, i);
        if (node->destination == DESTINATION_RESHAPED || rule.layout == LAYOUT_DENSE)
            prefer(operand, ORDER_ROW);
        else if (overwritten && rule.layout == LAYOUT_MATRIX && !primitives[node->primitive].mirror)
            prefer(operand, rule_order(rule, ORDER_COLUMN));
        else if ((overwritten || node_is_map(node)) && result->has_preference &&
                 has_two_orders(result->shape))
            prefer(operand, result->preference);
    }
}

// Its tiling was chosen for operands that are stored by rows.
static void prefer_rows(const Node *node) {
    LIST_EACH(operand, node->operands) {
        Result *source = (*operand)->source;
        // One line of a matrix, such as its diagonal, is no reason to transpose all of it.
        bool is_line = __builtin_popcount(value_varying_axes(*operand)) < 2;
        if (source->node && !source->has_preference && !is_line) {
            source->has_preference = true;
            source->preference = ORDER_ROW;
        }
    }
}

// A carry has one order from its start to its final.
static void propagate_carried_preference(const Node *node) {
    Result *result = &node->results[0];
    const Result *final = &node->partner->results[0];
    if (node->kind == NODE_CARRY && !result->has_preference) {
        result->has_preference = final->has_preference;
        result->preference = final->preference;
    }
    if (result->has_preference && node->operands.count > 0)
        prefer(node->operands.items[0], result->preference);
}

static void gather_preferences(Graph *graph) {
    graph_each_root(graph, keep, NULL);
    LIST_EACH(output, graph->outputs)
        prefer(output->value, ORDER_ROW);
    NODES_EACH_BACKWARDS(i, graph->nodes) {
        const Node *node = graph->nodes.items[i];
        // A final does not read its carry.
        for (int j = 0; j < (node->kind == NODE_FINAL ? 1 : node->operands.count); j++)
            if (!node->operands.items[j]->source->last_user)
                node->operands.items[j]->source->last_user = node;
        if (node_is_primitive(node, PRIMITIVE_ROWS))
            prefer_rows(node);
        else if (node->kind == NODE_PRIMITIVE)
            propagate_preferences(node);
        else if (node_is_carried(node))
            propagate_carried_preference(node);
    }
}

static const Value *add_copy(Graph *graph, const Node *user, const Value *value, Order order) {
    graph->origin = user->origin;
    Node *node = graph_add_copy(graph, value, value->shape, "copy");
    node->body = graph->body;
    node->device = user->device;
    graph_lay_out(graph, node->results, order);
    return node_value(graph, node);
}

// A copy in which the members that a broadcast repeats are stored once, if one stride then serves.
static const Value *copy_matrix(Graph *graph, const Node *node, const Value *value) {
    View view = value_view(value);
    int64_t stride = 0;
    if (!view_batch_stride(&view, &stride) || stride != 0)
        return add_copy(graph, node, value, node->call->order);
    const Value *member = value;
    while (member->shape->rank > 2)
        member = value_select(graph, member, 0, 0);
    return value_broadcast(graph, add_copy(graph, node, member, node->call->order), value->shape);
}

// A node in an inner body or on a higher level will read it again.
static bool is_last_use(const Node *node, const Result *source) {
    return source->node && !source->kept && source->last_user == node &&
           node_result_body(source->node) == node->body && source->node->level == node->level;
}

// Whether nothing else needs the operand's memory, and it has the result's type.
static bool is_expendable(const Node *node, int index, const Result *result) {
    const Result *source = node->operands.items[index]->source;
    for (int i = 0; i < node->operands.count; i++)
        if (i != index && node->operands.items[i]->source == source)
            return false;
    return is_last_use(node, source) && source->dtype == result->dtype;
}

static bool can_overwrite(const Node *node, int index, Order order) {
    const Value *operand = node->operands.items[index];
    if (!is_expendable(node, index, node->results) || operand->conjugated ||
        !value_is_whole(operand) || !shape_equal(operand->shape, node->results[0].shape))
        return false;
    View view = value_view(operand);
    return view_is_dense(&view, order);
}

static bool fits(const Node *node, int index, Order order) {
    OperandRule rule = rule_of(node, index);
    View view = value_view(node->operands.items[index]);
    if (node_must_overwrite(node, index))
        return can_overwrite(node, index, rule_order(rule, order));
    if (rule.layout == LAYOUT_MATRIX)
        return layouts_form(&view, order, rule.forms) != 0;
    if (rule.has_even_offset && !dtype_is_complex(view.dtype) && view.offset % 2 != 0)
        return false;
    return !view.conjugated && (rule.layout == LAYOUT_STRIDED || view_is_dense(&view, ORDER_ROW));
}

// In units of a launch, in which a GPU moves about half a million elements.
static int64_t copy_cost(const Shape *shape) {
    return 1 + shape_count(shape) / (512 * KIB);
}

static int64_t cost_of_copies(const Node *node, Order order) {
    const Result *result = &node->results[0];
    int64_t cost = 0;
    if (result->has_preference && result->preference != order && has_two_orders(result->shape))
        cost = copy_cost(result->shape);
    for (int i = 0; i < node->operands.count; i++)
        cost += fits(node, i, order) ? 0 : copy_cost(node->operands.items[i]->shape);
    return cost;
}

static Order choose_sparse_order(const Node *node) {
    const Result *result = &node->results[0];
    Operation operation = operation_of_node(node);
    return result->has_preference && has_two_orders(result->shape) &&
                   csr_can_store_columns(&operation)
               ? result->preference
               : ORDER_ROW;
}

static Order choose_call_order(const Node *node) {
    if (node->primitive == PRIMITIVE_SPMM)
        return choose_sparse_order(node);
    if (!primitives[node->primitive].mirror)
        return ORDER_COLUMN;
    int64_t by_rows = cost_of_copies(node, ORDER_ROW);
    int64_t by_columns = cost_of_copies(node, ORDER_COLUMN);
    if (by_rows != by_columns)
        return by_rows < by_columns ? ORDER_ROW : ORDER_COLUMN;
    // The libraries are at their best on one column, not on one row.
    const Shape *shape = node->results[0].shape;
    if (!has_two_orders(shape))
        return shape_columns(shape) == 1 ? ORDER_COLUMN : ORDER_ROW;
    return node->results[0].has_preference ? node->results[0].preference : ORDER_ROW;
}

// A call has one form for these operands, and for a list one leading dimension too.
static void store_alike(Graph *graph, Node *node, int first, int count) {
    const Value **operands = &node->operands.items[first];
    unsigned accepted = rule_of(node, first).forms;
    View model = value_view(operands[0]);
    Form form = layouts_form(&model, node->call->order, accepted);
    Order stored = form == FORM_PLAIN ? node->call->order : order_opposite(node->call->order);
    bool alike = true;
    for (int i = 1; i < count; i++) {
        View view = value_view(operands[i]);
        alike &= layouts_form(&view, node->call->order, accepted) == form &&
                 (!node->call->settings.listed ||
                  view_leading_dimension(&view, stored) == view_leading_dimension(&model, stored));
    }
    for (int i = 0; !alike && i < count; i++) {
        View view = value_view(operands[i]);
        if (layouts_form(&view, node->call->order, accepted) != FORM_PLAIN ||
            (node->call->settings.listed && !view_is_dense(&view, node->call->order)))
            operands[i] = add_copy(graph, node, operands[i], node->call->order);
    }
}

static void lay_out_call(const CarryBuffers *buffers, Node *node) {
    Graph *graph = buffers->graph;
    const Layouts *layouts = layouts_of(node);
    bool overwrites_copy = false;
    node->call->order = choose_call_order(node);
    for (int i = 0; i < node->operands.count; i++) {
        OperandRule rule = rule_of(node, i);
        const Value **operand = &node->operands.items[i];
        node->overwritten = node_must_overwrite(node, i) ? i : node->overwritten;
        if (fits(node, i, node->call->order))
            continue;
        overwrites_copy |= node->overwritten == i;
        if (rule.layout == LAYOUT_MATRIX && !node_must_overwrite(node, i))
            *operand = copy_matrix(graph, node, *operand);
        else
            *operand = add_copy(graph, node, *operand, rule_order(rule, node->call->order));
    }
    if (layouts->one_form)
        store_alike(graph, node, 0, 2);
    for (int side = 0, half = node->operands.count / 2; node->call->settings.listed && side < 2;
         side++)
        store_alike(graph, node, side * half, half);
    for (int i = 0; i < node->result_count; i++) {
        bool follows = layouts->results[i] == LAYOUT_MATRIX || layouts->results[i] == LAYOUT_EITHER;
        graph_lay_out(graph, &node->results[i], follows ? node->call->order : ORDER_ROW);
    }
    if (overwrites_copy && carry_buffers_can_take(buffers, node->results))
        node->operands.items[node->overwritten]->source->in_carry = node->results[0].in_carry;
}

// Without a preference, a program follows its first full operand, so that it runs along memory.
static Order choose_program_order(const Node *node) {
    if (node->results[0].has_preference)
        return node->results[0].preference;
    LIST_EACH(operand, node->operands) {
        View view = value_view(*operand);
        int last = view.shape.rank - 1;
        if (node_is_map(node) && (*operand)->source->node &&
            shape_equal(&view.shape, node->results[0].shape) && has_two_orders(&view.shape) &&
            view.strides[last] != 0 && view.strides[last - 1] != 0)
            return view.strides[last - 1] == 1 ? ORDER_COLUMN : ORDER_ROW;
    }
    return ORDER_ROW;
}

static void lay_out_program(const CarryBuffers *buffers, Node *node) {
    Result *result = &node->results[0];
    Order order = choose_program_order(node);
    graph_lay_out(buffers->graph, result, order);
    if (!node_is_map(node) || carry_buffers_is_free(buffers, result))
        return;
    for (int i = 0; i < node->operands.count; i++) {
        bool is_in_same_carry =
            result->in_carry && node->operands.items[i]->source->in_carry == result->in_carry;
        if ((node->overwritten < 0 || is_in_same_carry) && can_overwrite(node, i, order))
            node->overwritten = i;
    }
}

// Any result may update its own carry in place. The first may also overwrite what is in no carry.
static void lay_out_stage(const CarryBuffers *buffers, Node *node, const RowStage *stage) {
    Result *result = &node->results[stage->result];
    Order order = result->has_preference ? result->preference : ORDER_ROW;
    graph_lay_out(buffers->graph, result, order);
    for (int i = 0; i < node->operands.count; i++) {
        Result *source = node->operands.items[i]->source;
        if (!(stage->reusable >> i & 1U) || !is_expendable(node, i, result) ||
            source->view->offset != 0 || !view_is_dense(source->view, order))
            continue;
        if (source->in_carry && source->in_carry == result->in_carry)
            source->last_user = NULL; // which frees the carry's buffer
        else if (stage->result == 0 && !source->in_carry && !result->in_carry)
            node->overwritten = i;
    }
}

static void lay_out_rows(const CarryBuffers *buffers, Node *node) {
    const RowProgram *rows = node->call->settings.rows;
    for (const RowStage *stage = rows->stages; stage < rows->stages + rows->stage_count; stage++)
        if (stage->result != ROW_NONE)
            lay_out_stage(buffers, node, stage);
}

// While a reshape and its operand are both alive in one buffer, neither may be overwritten.
static void lay_out_reshape(Graph *graph, Node *node) {
    const Value *operand = node->operands.items[0];
    Result *source = operand->source;
    Result *result = &node->results[0];
    View view = value_view(operand);
    graph_lay_out(graph, result, ORDER_ROW);
    node->aliases = view_is_dense(&view, ORDER_ROW) && !origin_is_pinned(node->origin);
    if (!node->aliases)
        return;
    result->view->offset = view.offset;
    if (!is_last_use(node, source) || !value_is_whole(operand))
        source->kept = result->kept = true;
}

// The result takes the place of an operand, in the preferred order if that needs no copy.
static Order lay_out_over(Graph *graph, Node *node, int index) {
    Result *result = &node->results[0];
    Order order = result->has_preference ? result->preference : ORDER_ROW;
    if (index < node->operands.count &&
        (node->kind == NODE_CARRY || node_must_overwrite(node, index))) {
        const Value **base = &node->operands.items[index];
        // A copy at the start of a loop is better than one in every iteration.
        bool may_change_order = node->kind != NODE_CARRY || !result->has_preference;
        node->overwritten = index;
        if (may_change_order && !can_overwrite(node, index, order) &&
            can_overwrite(node, index, order_opposite(order)))
            order = order_opposite(order);
        if (!can_overwrite(node, index, order))
            *base = add_copy(graph, node, *base, order);
    }
    graph_lay_out(graph, result, order);
    return order;
}

static void lay_out_carry(Graph *graph, Node *carry) {
    // The condition of a side never changes, so it needs no memory of its own.
    if (!body_repeats(carry->owner) && carry == body_condition(carry->owner)) {
        carry->aliases = carry->operands.items[0]->source->kept = true;
        *carry->results[0].view = value_view(carry->operands.items[0]);
        return;
    }
    Order order = lay_out_over(graph, carry, 0);
    Result *next = carry_next(carry)->source;
    if (next->node->kind == NODE_PRIMITIVE && next->node->body == carry->owner) {
        next->has_preference = false;
        prefer(carry_next(carry), order);
    }
}

static void lay_out(CarryBuffers *buffers, Node *node) {
    Graph *graph = buffers->graph;
    Result *result = &node->results[0];
    graph->body = node->body;
    graph->level = node->level;
    if (node->kind == NODE_INPUT)
        graph_lay_out(graph, result, ORDER_ROW);
    else if (node->kind == NODE_CARRY)
        lay_out_carry(graph, node);
    else if (node->kind == NODE_FINAL)
        *result->view = *node->partner->results[0].view;
    else if (node->destination == DESTINATION_RESHAPED)
        lay_out_reshape(graph, node);
    else if (node->destination == DESTINATION_WINDOW)
        lay_out_over(graph, node, PROGRAM_BASE);
    else if (node->primitive == PRIMITIVE_PROGRAM)
        lay_out_program(buffers, node);
    else if (node->primitive == PRIMITIVE_ROWS)
        lay_out_rows(buffers, node);
    else
        lay_out_call(buffers, node);
    carry_buffers_assign(buffers, node);
    LIST_PUSH(graph->arena, graph->nodes, node);
}

static void lay_out_output(Graph *graph, GraphOutput *output) {
    if (value_is_empty(output->value))
        return;
    graph->body = NULL;
    graph->level = 0;
    View view = value_view(output->value);
    Node writer = {.origin = output->origin, .device = output->value->source->node->device};
    if (view.conjugated || !view_is_dense(&view, ORDER_ROW))
        output->value = add_copy(graph, &writer, output->value, ORDER_ROW);
}

Status pass_choose_layouts(Planning *planning) {
    Graph *graph = planning->graph;
    CarryBuffers buffers = carry_buffers_new(graph, planning->scratch);
    NODES_EACH(node, graph->nodes)
        for (int i = 0; i < (*node)->result_count; i++)
            (*node)->results[i].view = ARENA_NEW(graph->arena, View, 1);
    gather_preferences(graph);
    // A saved block is copied at once, so that it need not stay in memory until the end.
    Indices *blocks_of = ARENA_NEW(planning->scratch, Indices, graph->nodes_made);
    for (int i = 0; i < graph->outputs.count; i++) {
        const Node *source = graph->outputs.items[i].value->source->node;
        if (graph->outputs.items[i].box && source->kind != NODE_FINAL)
            LIST_PUSH(planning->scratch, blocks_of[source->id], i);
    }
    Nodes nodes = graph->nodes;
    LIST_START(graph->arena, graph->nodes, 2 * nodes.count);
    NODES_EACH(node, nodes) {
        lay_out(&buffers, *node);
        LIST_EACH(index, blocks_of[(*node)->id])
            lay_out_output(graph, &graph->outputs.items[*index]);
    }
    LIST_EACH(output, graph->outputs)
        lay_out_output(graph, output);
    return STATUS_OK;
}
