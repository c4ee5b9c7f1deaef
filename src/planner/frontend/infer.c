// Builds the graph of a job, which gives every value its shape and type.
#include "planner/frontend/functions/ops.h"
#include "planner/frontend/scope.h"

#include <string.h>

static Origin *begin(Graph *graph, const char *step, Span span) {
    Origin *origin = ARENA_MAKE(graph->arena, Origin, .step = step, .device = ANY_DEVICE);
    graph->origin = origin;
    graph->span = span;
    graph->level = 0;
    return origin;
}

static void bind(Scope *scope, Name name, const Value *value) {
    Symbol *symbol = scope_definition(scope, name);
    if (!symbol)
        return;
    symbol->value = value;
    symbol->level = scope->graph->level;
}

static void read_placement(Scope *scope, const Step *step, Origin *origin) {
    Graph *graph = scope->graph;
    origin->device = step->device;
    LIST_EACH(name, step->after) {
        const Symbol *symbol = scope_find(scope, name->text);
        if (symbol && symbol->kind == SYMBOL_PARAM)
            graph_error(graph, name->span, "'after' names steps and inputs, and '%s' is a param",
                        name->text);
        else if (symbol && symbol->value)
            LIST_PUSH(graph->arena, origin->after, symbol->value);
        for (int i = 0; symbol && symbol->loop && i < symbol->loop->members.count; i++)
            if (symbol->loop->members.items[i]->value)
                LIST_PUSH(graph->arena, origin->after, symbol->loop->members.items[i]->value);
    }
}

// A step with `after:` or `device:` needs a task of its own, even if it is only a view.
static const Value *give_own_task(Graph *graph, const Value *value) {
    if (value_is_constant(value))
        return value;
    if (value->source->node->origin != graph->origin)
        value = value_inherit_column(graph, build_copy(graph, value), value);
    value->source->node->stands_alone = true;
    return value;
}

// For `m, n: A.shape`.
static void bind_sizes(Scope *scope, const Step *step) {
    Graph *graph = scope->graph;
    Shape shape;
    if (step->expr->kind != EXPR_ATTRIBUTE || strcmp(step->expr->text, "shape") != 0) {
        graph_error(
            graph, step->key.span,
            "only a shape, or a call of a function with several results, can bind several names");
        return;
    }
    if (!evaluate_integers(scope, step->expr, "a shape", &shape))
        return;
    if (shape.rank != step->names.count) {
        graph_error(graph, step->key.span, "shape %s does not have %d sizes",
                    shape_text(&shape).chars, step->names.count);
        return;
    }
    for (int axis = 0; axis < shape.rank; axis++)
        bind(scope, step->names.items[axis], build_integer(graph, shape.sizes[axis]));
}

void infer_step(Scope *scope, int index) {
    Graph *graph = scope->graph;
    const Frame *frame = scope->frame;
    const Step *step = &frame->steps.items[index];
    Origin *origin = begin(graph, arena_format(graph->arena, "%s%s", frame->path, step->key.text),
                           step->key.span);
    origin->is_unneeded = frame->is_unneeded || !frame->uses[index].is_needed;
    origin->unrolled = scope->iterations;
    read_placement(scope, step, origin);
    if (scope->is_spreading && step->device < 0)
        LIST_PUSH(graph->arena, graph->spread, ((SpreadStep){origin, scope->turn}));
    const Value *results[FUNCTION_MAX_RESULTS] = {0};
    // A loop's steps are inferred more than once.
    LIST_EACH(name, step->names)
        bind(scope, *name, NULL);
    scope->is_testing = frame->uses[index].is_condition;
    if (frame->uses[index].loop)
        infer_loop(scope, frame->uses[index].loop);
    if (!step->expr)
        return;
    if (step->expr->kind == EXPR_CALL) {
        if (!evaluate_call(scope, step->expr, results, step->names.count))
            return;
    } else if (step->names.count > 1) {
        bind_sizes(scope, step);
        return;
    } else {
        results[0] = evaluate(scope, step->expr);
    }
    bool apart = origin_is_pinned(origin);
    for (int i = 0; i < step->names.count && results[i]; i++)
        bind(scope, step->names.items[i], apart ? give_own_task(graph, results[i]) : results[i]);
}

static void infer_assertion(Scope *scope, const Assertion *assertion) {
    Graph *graph = scope->graph;
    const Expr *expr = assertion->expr;
    begin(graph, "assert", expr->span);
    Check check = {.kind = CHECK_ASSERTION,
                   .status = STATUS_NUMERICAL,
                   .message = arena_format(graph->arena, "assertion failed: %s", assertion->text),
                   .value_count = expr_is_comparison(expr) ? 3 : 1};
    const Value *values[CHECK_MAX_VALUES] = {0};
    if (check.value_count == 1) {
        values[0] = evaluate(scope, expr);
    } else {
        values[1] = evaluate(scope, expr_child(expr, 0));
        values[2] = evaluate(scope, expr_child(expr, 1));
        graph->span = expr->focus;
        values[0] =
            values[1] && values[2] ? ops_operator(graph, expr->text, values[1], values[2]) : NULL;
    }
    if (!values[0])
        return;
    for (int i = 0; i < check.value_count; i++)
        values[i] = value_as_scalar(graph, values[i]);
    graph->span = expr->span;
    if (values[0]->shape->rank == 0 && value_dtype(values[0]) == DTYPE_BOOL) {
        graph_add_check(graph, check, values, NULL);
        return;
    }
    graph_error(graph, expr->span, "an assertion must be one bool, not %s of shape %s",
                dtype_names[value_dtype(values[0])], shape_text(values[0]->shape).chars);
    graph_hint(graph, "compare scalars, as in norm(x) < 1e-6 or sum(x < 0) == 0");
}

// Text never reaches a device. In the plan it is an array without elements.
static void infer_saved(Scope *scope, const Saved *saved, bool is_text) {
    Graph *graph = scope->graph;
    const char *step = saved->expr->kind == EXPR_NAME ? saved->expr->text : saved->path.text;
    const Origin *origin = begin(graph, step, saved->path.span);
    const Value *value = is_text ? build_zeros(graph, &(Shape){1}, (Type){DTYPE_BOOL})
                                 : evaluate(scope, saved->expr);
    if (!value)
        return;
    if (scope->job->output_order == ORDER_COLUMN)
        value = value_reverse_axes(graph, value);
    LIST_PUSH(graph->arena, graph->outputs,
              ((GraphOutput){saved->path.text, saved->path.span, origin, value}));
}

static const Value *infer_param(Graph *graph, const Param *param, int source) {
    graph->level_count = (int)larger(graph->level_count, param->level + 1);
    if (!param->is_variable) {
        graph->level = param->level;
        return param->is_number ? build_constant(graph, param->number) : NULL;
    }
    Node *node = graph_add_node(graph, NODE_INPUT, NULL, 0, 1);
    node->input = source;
    node->level = param->level;
    node->results[0].dtype = param->number.dtype;
    return graph_result(graph, node->results, true);
}

void infer_values(Scope *scope, const InputHeader *headers) {
    Graph *graph = scope->graph;
    const Job *job = scope->job;
    scope->headers = headers;
    graph->level_count = 1;
    for (int i = 0; i < job->params.count; i++) {
        const Param *param = &job->params.items[i];
        begin(graph, param->name.text, param->name.span);
        bind(scope, param->name,
             infer_param(graph, param, plan_param_source(job->inputs.count, i)));
    }
    for (int i = 0; i < job->inputs.count; i++) {
        const Input *input = &job->inputs.items[i];
        begin(graph, input->name.text, input->name.span);
        Symbol *symbol = scope_definition(scope, input->name);
        if (symbol && headers[i].is_text) {
            symbol->is_text = true;
            continue;
        }
        // The nodes carry its level, so that it spreads only to what is computed from them.
        graph->level = input->level;
        const Value *value = infer_input(graph, input, i, &headers[i]);
        graph->level = 0;
        bind(scope, input->name, value);
    }
    LIST_EACH(step, scope->top.order)
        infer_step(scope, *step);
    LIST_EACH(assertion, job->assertions)
        infer_assertion(scope, assertion);
    LIST_EACH(saved, job->saved)
        infer_saved(scope, saved, saved->is_input && headers[saved->input].is_text);
}
