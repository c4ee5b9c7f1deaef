// The order of the tasks decides where segments are cut. A large read comes just before its first
// use and a large write just after its value, so that they overlap other steps; small ones come
// first and last, where they cut nothing.
#include "ir/graph/body.h"
#include "ir/graph/value.h"
#include "ir/graph/walk.h"
#include "ir/pattern.h"
#include "planner/algorithms/cost.h"
#include "planner/passes/appender.h"
#include "planner/passes/passes.h"

#define OVERLAPPED_BYTES (4 * MIB)

typedef struct TaskBuilder {
    Arena *arena;
    Graph *graph;
    Plan *plan;
    Appender appender;
    int *task_of;        // by node, plus one; 0 until it has a task
    Indices *outputs_of; // by node
    int *dataset_of;     // by output of the graph
    Nodes inputs;
    int level;
    const Body *body; // the innermost that has begun and not ended
    PlanBody *planned;
} TaskBuilder;

static int add_buffer(TaskBuilder *builder, int64_t bytes) {
    return appender_add_buffer(&builder->appender, 0, bytes);
}

static void add_edge(TaskBuilder *builder, Task *task, int earlier) {
    if (earlier != NO_TASK && earlier != builder->plan->tasks.count)
        LIST_PUSH(builder->arena, task->after, earlier);
}

static int add_task(TaskBuilder *builder, Task task) {
    task.level = builder->level;
    task.body = builder->planned;
    return appender_add_task(&builder->appender, task);
}

static void add_write(TaskBuilder *builder, int index) {
    const GraphOutput *output = &builder->graph->outputs.items[index];
    Task task = {.kind = TASK_WRITE,
                 .device = ANY_DEVICE,
                 .step = output->origin->step,
                 .op = "write",
                 .dataset = builder->dataset_of[index],
                 .box = output->box,
                 .operands = appender_single(&builder->appender, value_view(output->value)),
                 .operand_count = 1,
                 .workspace = NO_BUFFER};
    cost_annotate(&builder->plan->machine, &task);
    add_task(builder, task);
}

static bool is_overlapped(const Value *value) {
    return shape_bytes(value->shape, value_dtype(value)) >= OVERLAPPED_BYTES;
}

static void add_writes(TaskBuilder *builder, const Node *node) {
    LIST_EACH(output, builder->outputs_of[node->id])
        add_write(builder, *output);
}

static void finish_node(TaskBuilder *builder, const Node *node, int task) {
    builder->task_of[node->id] = task + 1;
    add_writes(builder, node);
}

static void add_read(TaskBuilder *builder, Node *node) {
    Result *result = &node->results[0];
    result->view->buffer = add_buffer(builder, shape_bytes(result->shape, result->dtype));
    Task task = {.kind = TASK_READ,
                 .device = node->device,
                 .step = node->origin->step,
                 .op = node->array ? pattern_read_names[node->array->part] : "read",
                 .dataset = node->input,
                 .box = node->box,
                 .array = node->array,
                 .results = appender_single(&builder->appender, *result->view),
                 .result_count = 1,
                 .workspace = NO_BUFFER};
    cost_annotate(&builder->plan->machine, &task);
    finish_node(builder, node, add_task(builder, task));
}

// The task that computes the value; for an input, makes it if this is the first use.
static int producer_of(TaskBuilder *builder, const Value *value) {
    Node *node = value->source->node;
    if (node && node->kind == NODE_INPUT && !builder->task_of[node->id])
        add_read(builder, node);
    return node ? builder->task_of[node->id] - 1 : NO_TASK;
}

// Turns a task whose matrices have all been transposed back into the same operation.
static void mirror(Task *task) {
    if (primitives[task->primitive].mirror & MIRROR_SIDES) {
        task->settings.right = !task->settings.right;
        task->settings.upper = !task->settings.upper;
    }
    int count = task->settings.listed ? task->operand_count / 2 : 1;
    for (int i = 0; i < count && primitives[task->primitive].mirror & MIRROR_FACTORS; i++) {
        Operand first = task->operands[i];
        task->operands[i] = task->operands[count + i];
        task->operands[count + i] = first;
    }
}

// BLAS wants a column-major result, and the transpose of a row-major one is that.
static void orient(Task *task, const Layouts *layouts, Order order) {
    for (int i = 0; i < task->operand_count; i++) {
        Operand *operand = &task->operands[i];
        OperandRule rule = layouts_rule(layouts, &task->settings, i, task->operand_count);
        if (rule.layout != LAYOUT_MATRIX)
            continue;
        operand->form = layouts_form(&operand->view, order, rule.forms);
        operand->view = order == ORDER_ROW ? view_transposed(&operand->view) : operand->view;
    }
    for (int i = 0; i < task->result_count; i++) {
        Operand *result = &task->results[i];
        if (layouts->results[i] != LAYOUT_MATRIX)
            continue;
        result->form = FORM_PLAIN;
        result->view = order == ORDER_ROW ? view_transposed(&result->view) : result->view;
    }
    if (order == ORDER_ROW)
        mirror(task);
}

// A backend sees the result of a program in the program's own space.
static void set_program_view(Graph *graph, Task *task, Node *node) {
    const Shape *space = &node->call->settings.program->space;
    View *view = &task->results[0].view;
    int buffer = view->buffer;
    if (node->destination == DESTINATION_RESHAPED) {
        *view = view_dense(view->dtype, space, ORDER_ROW);
        view->buffer = buffer;
    } else if (node->destination == DESTINATION_WINDOW) {
        *view = value_view(graph_window_reach(graph, node));
        // The base is never loaded. It stays an operand so that the task follows its writer.
        if (node->overwritten >= 0)
            task->operands[node->overwritten].view = *view;
    }
}

static void add_alias(TaskBuilder *builder, Node *node) {
    const Value *operand = node->operands.items[0];
    int producer = producer_of(builder, operand);
    node->results[0].view->buffer = operand->source->view->buffer;
    finish_node(builder, node, producer);
}

static bool needs_host(const Node *node, const Algorithm *algorithm) {
    if (!node->body || !algorithm->allocates)
        return algorithm->needs_host;
    Operation operation = operation_of_node(node);
    return algorithm->allocates(&operation);
}

static void add_compute(TaskBuilder *builder, Node *node) {
    const Algorithm *algorithm = algorithm_of_leaf(node->primitive, node->call->leaf);
    Task task = {.kind = TASK_COMPUTE,
                 .device = node_device(node),
                 .step = node->origin->step,
                 .op = node->call->label,
                 .fused_steps = node->call->fused_steps,
                 .primitive = node->primitive,
                 .settings = node->call->settings,
                 .leaf = algorithm->leaf,
                 .needs_host = needs_host(node, algorithm),
                 .algorithm = algorithm->name,
                 .expansion = node->call->expansion,
                 .operands = ARENA_NEW(builder->arena, Operand, node->operands.count),
                 .operand_count = node->operands.count,
                 .results = ARENA_NEW(builder->arena, Operand, node->result_count),
                 .result_count = node->result_count};
    LIST_EACH(earlier, node->origin->after)
        add_edge(builder, &task, producer_of(builder, *earlier));
    for (int i = 0; i < task.operand_count; i++) {
        producer_of(builder, node->operands.items[i]);
        task.operands[i].view = value_view(node->operands.items[i]);
    }
    for (int i = 0; i < task.result_count; i++) {
        Result *result = &node->results[i];
        if (i == 0 && node->overwritten >= 0)
            result->view->buffer = task.operands[node->overwritten].view.buffer;
        else if (result->in_carry)
            result->view->buffer = result->in_carry->results[0].view->buffer;
        else
            result->view->buffer = add_buffer(builder, shape_bytes(result->shape, result->dtype));
        task.results[i].view = *result->view;
    }
    if (node->primitive == PRIMITIVE_PROGRAM)
        set_program_view(builder->graph, &task, node);
    else if (algorithm->layouts)
        orient(&task, algorithm->layouts, node->call->order);
    cost_annotate(&builder->plan->machine, &task);
    Operation operation = operation_of_task(&task);
    if (algorithm->gram_cut) {
        GramCut cut = algorithm->gram_cut(&operation);
        task.gram = ARENA_COPY(builder->arena, &cut, 1);
    }
    int64_t workspace = algorithm->workspace ? algorithm->workspace(&operation) : 0;
    task.workspace = workspace > 0 ? add_buffer(builder, workspace) : NO_BUFFER;
    builder->task_of[node->id] = add_task(builder, task) + 1;
}

static void add_carry(TaskBuilder *builder, Node *node) {
    Result *result = &node->results[0];
    if (node->operands.count > 0) {
        add_alias(builder, node);
        return;
    }
    result->view->buffer = add_buffer(builder, shape_bytes(result->shape, result->dtype));
    builder->task_of[node->id] = NO_TASK + 1;
}

// Its operands are the first `count` carries.
static int add_boundary(TaskBuilder *builder, Primitive primitive, int count) {
    const Body *body = builder->body;
    bool begins = primitive == PRIMITIVE_BEGIN;
    Task task = {.kind = TASK_COMPUTE,
                 .device = body->origin->device,
                 .step = body->origin->step,
                 .op = body_repeats(body) ? (begins ? "loop" : "repeat") : (begins ? "if" : "end"),
                 .primitive = primitive,
                 .operands = ARENA_NEW(builder->arena, Operand, count),
                 .operand_count = count,
                 .workspace = NO_BUFFER,
                 .seconds = builder->plan->machine.task_seconds};
    for (int i = 0; i < count; i++)
        task.operands[i] = (Operand){*body->carries.items[i]->results[0].view,
                                     .carry_label = body->carries.items[i]->carry_label};
    for (int i = 0; begins && i < body->origin->after.count; i++)
        add_edge(builder, &task, producer_of(builder, body->origin->after.items[i]));
    return add_task(builder, task);
}

static void begin_bodies(TaskBuilder *builder, const Body *body) {
    if (body == builder->body)
        return;
    begin_bodies(builder, body->parent);
    PlanBody *planned = &builder->plan->bodies.items[builder->plan->bodies.count];
    *planned = (PlanBody){.step = body->origin->step,
                          .is_ordinary = body->is_ordinary,
                          .index = builder->plan->bodies.count++,
                          .parent = builder->planned,
                          .repeats = body_repeats(body),
                          .iterations = body->iterations,
                          .host_task = NO_TASK,
                          .is_ping_pong = body->is_ping_pong};
    builder->body = body;
    builder->planned = planned;
    planned->begin = add_boundary(builder, PRIMITIVE_BEGIN, 1);
}

static void end_body(TaskBuilder *builder) {
    const Body *body = builder->body;
    int end = builder->planned->end = add_boundary(builder, PRIMITIVE_END, body->carries.count);
    const PlanBody *parent = builder->planned->parent;
    builder->body = body->parent;
    builder->planned = parent ? &builder->plan->bodies.items[parent->index] : NULL;
    LIST_EACH(carry, body->carries) {
        *(*carry)->partner->results[0].view = *(*carry)->results[0].view;
        finish_node(builder, (*carry)->partner, end);
    }
}

// Adds the reads of a body's inputs before it. `first` is the first of its nodes.
static void read_for_body(TaskBuilder *builder, Node *const *first) {
    const Body *outermost = (*first)->body;
    while (outermost->parent)
        outermost = outermost->parent;
    for (Node *const *node = first;; node++) {
        LIST_EACH(operand, (*node)->operands)
            producer_of(builder, *operand);
        LIST_EACH(earlier, (*node)->origin->after)
            producer_of(builder, *earlier);
        if (*node == body_condition(outermost)->partner)
            return;
    }
}

// A short reduction to a scalar, such as the check of some indices, which a write between the two
// would leave in a segment by itself.
static bool precedes_write(const TaskBuilder *builder, const Node *next, const Node *node) {
    if (!node_is_plain_program(next) || next->results[0].shape->rank > 0 || next->body ||
        node->body || next->level != node->level || origin_is_pinned(next->origin))
        return false;
    return !LIST_ANY(operand, next->operands,
                     !(*operand)->source->node || !builder->task_of[(*operand)->source->node->id] ||
                         value_distinct_bytes(*operand) > result_bytes(node->results) / 4);
}

static void add_call(TaskBuilder *builder, Node *const *entry) {
    const Nodes *nodes = &builder->graph->nodes;
    add_compute(builder, *entry);
    if (entry + 1 < nodes->items + nodes->count && builder->outputs_of[(*entry)->id].count > 0 &&
        precedes_write(builder, entry[1], *entry)) {
        add_compute(builder, entry[1]);
        add_writes(builder, entry[1]);
    }
    add_writes(builder, *entry);
}

static void add_node(TaskBuilder *builder, Node *const *entry) {
    Node *node = *entry;
    if (node->kind == NODE_INPUT || builder->task_of[node->id])
        return;
    if (node->body && !builder->body)
        read_for_body(builder, entry);
    begin_bodies(builder, node->body);
    if (node->kind == NODE_FINAL)
        end_body(builder);
    else if (node->kind == NODE_CARRY)
        add_carry(builder, node);
    else if (node->aliases)
        add_alias(builder, node);
    else
        add_call(builder, entry);
}

static void add_level(TaskBuilder *builder) {
    const Graph *graph = builder->graph;
    LIST_EACH(node, builder->inputs)
        if ((*node)->level == builder->level && !is_overlapped(node_value(builder->graph, (*node))))
            add_read(builder, *node);
    NODES_EACH(node, graph->nodes)
        if ((*node)->level == builder->level)
            add_node(builder, node);
    LIST_EACH(node, builder->inputs)
        if ((*node)->level == builder->level && !builder->task_of[(*node)->id])
            add_read(builder, *node);
}

static void add_checks(TaskBuilder *builder) {
    LIST_EACH(check, builder->graph->checks) {
        PlanCheck planned = {check->check,
                             ARENA_NEW(builder->arena, View, check->check.value_count)};
        for (int i = 0; i < check->check.value_count; i++) {
            planned.task = (int)larger(planned.task, producer_of(builder, check->values[i]));
            planned.values[i] = value_view(check->values[i]);
        }
        // Segments start when they are ready, so a later number alone does not mean later.
        for (int i = 0; i < check->check.value_count; i++) {
            int producer = producer_of(builder, check->values[i]);
            if (producer != planned.task)
                add_edge(builder, &builder->plan->tasks.items[planned.task], producer);
        }
        LIST_PUSH(builder->arena, builder->plan->checks, planned);
    }
}

Status pass_make_tasks(Planning *planning) {
    Graph *graph = planning->graph;
    TaskBuilder builder = {
        .arena = graph->arena,
        .graph = graph,
        .plan = planning->plan,
        .appender = appender_begin(planning,
                                   graph->nodes.count + graph->outputs.count + graph->bodies.count,
                                   2 * graph->nodes.count),
        .task_of = ARENA_NEW(planning->scratch, int, graph->nodes_made),
        .outputs_of = ARENA_NEW(planning->scratch, Indices, graph->nodes_made)};
    builder.plan->bodies.items = ARENA_NEW(graph->arena, PlanBody, graph->bodies.count);
    LIST_START(graph->arena, builder.plan->checks, graph->checks.count);
    NODES_EACH(node, graph->nodes)
        if ((*node)->kind == NODE_INPUT)
            LIST_PUSH(planning->scratch, builder.inputs, *node);
    builder.dataset_of = ARENA_NEW(planning->scratch, int, graph->outputs.count);
    Indices late_outputs = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        const Value *value = output->value;
        if (i == 0 || output->path != output[-1].path)
            LIST_PUSH(graph->arena, builder.plan->outputs,
                      ((PlanOutput){output->path, output->span, value_dtype(value),
                                    output->box ? output->box->whole : *value->shape}));
        builder.dataset_of[i] = builder.plan->outputs.count - 1;
        const Node *source = value->source->node;
        bool early = is_overlapped(value) && source->level == graph->level_count - 1;
        Indices *list = early ? &builder.outputs_of[source->id] : &late_outputs;
        if (!value_is_empty(value))
            LIST_PUSH(planning->scratch, *list, i);
    }
    for (int level = 0; level < graph->level_count; level++) {
        builder.level = level;
        add_level(&builder);
    }
    LIST_EACH(output, late_outputs)
        add_write(&builder, *output);
    add_checks(&builder);
    builder.plan->rewrites = graph->rewrites;
    return STATUS_OK;
}
