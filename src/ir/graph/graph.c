#include "ir/graph/graph.h"

#include "base/json.h"
#include "ir/graph/body.h"
#include "ir/graph/build.h"
#include "ir/graph/value.h"
#include "ir/graph/walk.h"

static const Shape no_axes;

void graph_add_operand(Graph *graph, Node *node, const Value *operand) {
    const Node *source = operand->source->node;
    LIST_PUSH(graph->arena, node->operands, operand);
    node->varies |= source->varies;
    node->level = (int)larger(node->level, source->level);
}

Node *graph_add_node(Graph *graph, NodeKind kind, const Value *const *operands, int operand_count,
                     int result_count) {
    Node *node = ARENA_NEW(graph->arena, Node, 1);
    node->kind = kind;
    node->overwritten = -1;
    node->device = ANY_DEVICE;
    node->id = graph->nodes_made++;
    node->origin = graph->origin;
    node->results = ARENA_NEW(graph->arena, Result, result_count);
    node->result_count = result_count;
    for (int i = 0; i < result_count; i++)
        node->results[i] = (Result){.node = node, .shape = &no_axes};
    node->level = graph->level;
    if (operand_count > 0)
        LIST_START(graph->arena, node->operands, operand_count);
    bool weak = true;
    bool from_rand = false;
    for (int i = 0; i < operand_count; i++) {
        graph_add_operand(graph, node, operands[i]);
        weak &= operands[i]->weak || !dtype_is_inexact(value_dtype(operands[i]));
        from_rand |= operands[i]->source->from_rand;
        if (kind == NODE_SCALAR)
            node->results->is_sparse |= value_is_sparse(operands[i]);
    }
    for (int i = 0; i < result_count; i++)
        node->results[i].from_rand = weak && from_rand;
    if (kind == NODE_PRIMITIVE)
        node->call = ARENA_NEW(graph->arena, NodeCall, 1);
    LIST_PUSH(graph->arena, graph->nodes, node);
    return node;
}

Value *graph_add_value(Graph *graph, NodeKind kind, const Value *const *operands, int operand_count,
                       Type type, const Shape *shape) {
    Result *result = graph_add_node(graph, kind, operands, operand_count, 1)->results;
    result->dtype = type.dtype;
    result->shape = graph_shape(graph, shape);
    return graph_result(graph, result, type.weak);
}

Node *graph_add_call(Graph *graph, Primitive primitive, const Value *const *operands,
                     int operand_count, DType dtype, const Shape *shape) {
    Node *node = graph_add_node(graph, NODE_PRIMITIVE, operands, operand_count, 1);
    node->primitive = primitive;
    node->call->label = primitives[primitive].name;
    node->results[0].dtype = dtype;
    node->results[0].shape = graph_shape(graph, shape);
    return node;
}

Program *graph_resize_program(Graph *graph, Node *node, const Shape *space) {
    Program *program = ARENA_COPY(graph->arena, node->call->settings.program, 1);
    program->space = *space;
    node->call->settings.program = program;
    return program;
}

Node *graph_copy_node(Graph *graph, const Node *model) {
    Node *node = ARENA_COPY(graph->arena, model, 1);
    node->id = graph->nodes_made++;
    node->operands = (Values){0};
    node->results = ARENA_NEW(graph->arena, Result, model->result_count);
    for (int i = 0; i < model->result_count; i++)
        node->results[i] = (Result){
            .node = node, .shape = model->results[i].shape, .dtype = model->results[i].dtype};
    if (model->kind == NODE_PRIMITIVE)
        node->call = ARENA_COPY(graph->arena, model->call, 1);
    return node;
}

Value *graph_result(Graph *graph, Result *result, bool weak) {
    return ARENA_MAKE(graph->arena, Value, .source = result, .shape = result->shape,
                      .map = value_identity_map, .weak = weak);
}

void graph_lay_out(Graph *graph, Result *result, Order order) {
    if (!result->view)
        result->view = ARENA_NEW(graph->arena, View, 1);
    *result->view = view_dense(result->dtype, result->shape, order);
}

Node *graph_add_copy(Graph *graph, const Value *value, const Shape *shape, const char *label) {
    DType dtype = dtype_widened(value_dtype(value));
    Instruction *code = ARENA_NEW(graph->arena, Instruction, 2);
    code[0] = (Instruction){.kind = INSTRUCTION_LOAD, .dtype = dtype};
    code[1] = (Instruction){.kind = INSTRUCTION_APPLY, .dtype = dtype, .op = SCALAR_CONJ};
    Program *program = ARENA_MAKE(graph->arena, Program, .space = *value->shape, .code = code,
                                  .length = 1 + value->conjugated, .parts = 1);
    const Value *plain = value->conjugated ? value_conjugate(graph, value) : value;
    Node *node = graph_add_call(graph, PRIMITIVE_PROGRAM, &plain, 1, dtype, shape);
    node->call->settings.program = program;
    node->call->label = label;
    return node;
}

Node *graph_add_window(Graph *graph, const Value *value, const Value *base, const Shape *shape,
                       const AxisSource *window, const char *label) {
    Node *node = graph_add_copy(graph, value, shape, label);
    node->destination = DESTINATION_WINDOW;
    node->call->window = memcpy(ARENA_NEW(graph->arena, AxisSource, SHAPE_MAX_RANK), window,
                                (size_t)shape->rank * sizeof *window);
    if (base)
        graph_add_operand(graph, node, base);
    return node;
}

const Value *graph_window_reach(Graph *graph, Node *node) {
    Shape reach = node->call->settings.program->space;
    if (node->call->settings.program->is_placed)
        reach.sizes[reach.rank++] = node->call->place_count;
    return value_remap(graph, node_value(graph, node), &reach, node->call->window);
}

const Value *graph_add_opaque(Graph *graph, const Value *value) {
    const Value *copy =
        graph_add_value(graph, NODE_SCALAR, &value, 1, value_type(value), value->shape);
    copy->source->node->op = SCALAR_CAST;
    return value_inherit_column(graph, copy, value);
}

static bool may_lack_task(const Node *node) {
    return node->kind == NODE_INPUT || node_is_carried(node) ||
           node->destination == DESTINATION_RESHAPED;
}

void graph_add_check(Graph *graph, Check check, const Value *const *values, const Value *subject) {
    GraphCheck entry = {
        .check = check, .subject = subject ? subject->source->node : NULL, .body = graph->body};
    entry.check.span = graph->span;
    entry.check.unrolled = graph->origin->unrolled;
    // The host looks when a segment ends, so each value has to come from a compute task.
    for (int i = 0; i < check.value_count; i++)
        entry.values[i] = may_lack_task(values[i]->source->node) || values[i]->conjugated
                              ? build_copy(graph, values[i])
                              : values[i];
    LIST_PUSH(graph->arena, graph->checks, entry);
}

static void add_step(Graph *graph, Names *steps, const char *own, const char *step) {
    if (strcmp(step, own) != 0 && !LIST_ANY(known, *steps, strcmp(step, *known) == 0))
        LIST_PUSH(graph->arena, *steps, step);
}

void node_note_fused(Graph *graph, Node *node, const Node *absorbed) {
    // Copies of the node share its list.
    Names steps = {0};
    LIST_EXTEND(graph->arena, steps, node->call->fused_steps);
    add_step(graph, &steps, node->origin->step, absorbed->origin->step);
    LIST_EACH(step, absorbed->call->fused_steps)
        add_step(graph, &steps, node->origin->step, *step);
    node->call->fused_steps = steps;
}

const Value *node_window_base(const Node *node) {
    bool has_base = node->destination == DESTINATION_WINDOW && !node->call->lacks_base &&
                    node->operands.count > PROGRAM_BASE;
    return has_base ? node->operands.items[PROGRAM_BASE] : NULL;
}

bool window_is_box(const Node *window) {
    const Program *program = window->call->settings.program;
    bool is_box = !program->is_placed && program->space.rank == window->results[0].shape->rank;
    for (int axis = 0; is_box && axis < program->space.rank; axis++)
        is_box = window->call->window[axis].axis == axis && window->call->window[axis].step == 1;
    return is_box;
}

bool window_fills_most(const Node *window) {
    return window_is_box(window) && shape_count(&window->call->settings.program->space) >=
                                        shape_count(window->results[0].shape) / 4 * 3;
}

bool node_must_overwrite(const Node *node, int operand) {
    if (node->destination == DESTINATION_WINDOW)
        return operand == PROGRAM_BASE && !node->call->lacks_base;
    return primitive_overwrites(node->primitive, &node->call->settings, operand,
                                node->operands.count);
}

Operation operation_of_node(const Node *node) {
    Operation operation = {node->primitive, &node->call->settings, node->results[0].dtype,
                           .result = node->results[0].shape};
    for (int i = 0; i < node->operands.count; i++) {
        const Value *operand = node->operands.items[i];
        if (i < 2)
            operation.operands[i] = operand->shape;
        if (operand->source->node)
            operation.bytes += operation_bytes_read(&operation, i, value_dtype(operand),
                                                    operand->shape, value_distinct_count(operand));
    }
    for (int i = 0; i < node->result_count; i++)
        operation.bytes += result_bytes(&node->results[i]);
    // It copies its values into place, and touches nothing else of the result.
    if (node->destination != DESTINATION_WHOLE)
        operation.bytes = 2 * value_distinct_bytes(node->operands.items[PROGRAM_VALUES]);
    return operation;
}

void graph_each_root(Graph *graph, void (*visit)(void *context, const Value **root),
                     void *context) {
    LIST_EACH(output, graph->outputs)
        if (!value_is_empty(output->value))
            visit(context, &output->value);
    LIST_EACH(check, graph->checks)
        for (int i = 0; i < check->check.value_count; i++)
            visit(context, &check->values[i]);
}

void graph_each_use(Graph *graph, void (*visit)(void *context, const Value **use), void *context) {
    graph_each_root(graph, visit, context);
    NODES_EACH(node, graph->nodes) {
        LIST_EACH(operand, (*node)->operands)
            visit(context, operand);
        LIST_EACH(earlier, (*node)->origin->after)
            visit(context, earlier);
    }
}

const char *graph_message(Graph *graph, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(graph->arena, format, arguments);
    va_end(arguments);
    return arena_format(graph->arena, "step '%s': %s", graph->origin->step, text);
}

static Label node_text(const Node *node) {
    static const char *const names[] = {[NODE_INPUT] = "input",
                                        [NODE_CARRY] = "carry",
                                        [NODE_FINAL] = "final",
                                        [NODE_IOTA] = "iota",
                                        [NODE_GATHER] = "gather"};
    if (node->kind == NODE_CONSTANT)
        return scalar_text(node->constant);
    return label_format("%s", node->kind == NODE_SCALAR      ? scalar_ops[node->op].name
                              : node->kind == NODE_REDUCE    ? reduction_name(node->reduction)
                              : node->kind == NODE_PRIMITIVE ? node->call->label
                                                             : names[node->kind]);
}

static void print_value(const Value *value, FILE *stream) {
    const Node *node = value->source->node;
    if (!node) {
        fputs(" iota", stream);
        return;
    }
    fprintf(stream, " %%%d", node->id);
    if (node->result_count > 1)
        fprintf(stream, ".%td", value->source - node->results);
    if (!value_is_identity(value))
        fprintf(stream, "->%s", shape_text(value->shape).chars);
}

void graph_print(const Graph *graph, FILE *stream) {
    LIST_EACH(entry, graph->nodes) {
        const Node *node = *entry;
        fprintf(stream, "%%%d = %s", node->id, node_text(node).chars);
        LIST_EACH(operand, node->operands)
            print_value(*operand, stream);
        for (int i = 0; i < node->result_count; i++)
            fprintf(stream, " : %s%s", dtype_names[node->results[i].dtype],
                    shape_text(node->results[i].shape).chars);
        if (node->body)
            fprintf(stream, " in %%%d", body_condition(node->body)->id);
        if (node->level > 0)
            fprintf(stream, " at level %d", node->level);
        fputs("  # ", stream);
        print_json_string(stream, node->origin->step);
        fputc('\n', stream);
    }
    LIST_EACH(output, graph->outputs) {
        fputs("save ", stream);
        print_json_string(stream, output->path);
        print_value(output->value, stream);
        fputc('\n', stream);
    }
}
