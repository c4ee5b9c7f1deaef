// Expressions to values of the graph.
#include "parser/foreign.h"
#include "parser/typos.h"
#include "planner/frontend/functions/ops.h"
#include "planner/frontend/inlining.h"
#include "planner/frontend/scope.h"

#include <string.h>

static void hint_members(Scope *scope, const Frame *loop, const char *typed) {
    const char **names = ARENA_NEW(scope->graph->arena, const char *, loop->members.count + 1);
    for (int i = 0; i < loop->members.count; i++)
        names[i] = loop->members.items[i]->name.text;
    diagnostics_hint_words(scope->graph->diagnostics, typed, names);
}

static const Value *evaluate_symbol(Scope *scope, const Expr *expr, const Symbol *symbol) {
    graph_use_level(scope->graph, symbol->level);
    if (symbol->loop) {
        graph_error(scope->graph, expr->span, "'%s' is a loop, not a value", expr->text);
        return graph_fail_with_hint(scope->graph, "name one of its results, as in %s.%s",
                                    expr->text, symbol->loop->members.items[0]->name.text);
    }
    if (symbol->is_text)
        return graph_fail_at(scope->graph, expr->span,
                             "input '%s' is text, so it can only be saved as it is", expr->text);
    if (symbol->value || symbol->kind != SYMBOL_PARAM)
        return symbol->value;
    const char *text = scope->job->params.items[symbol->index].text;
    if (!text)
        return NULL;
    graph_error(scope->graph, expr->span, "param '%s' is the text '%s', not a number", expr->text,
                text);
    diagnostics_hint_if(scope->graph->diagnostics, typos_number_hint(scope->graph->arena, text));
    return NULL;
}

// A comparison with NaN is false, so a loop that has diverged would run to its count, or with the
// test negated would seem to have converged.
static void refuse_nan(Graph *graph, const Value *a, const Value *b) {
    const Value *offending = build_bool(graph, false);
    for (int side = 0; side < 2; side++)
        if (dtype_is_inexact(value_dtype(side ? b : a)))
            offending = build_or(graph, offending, build_unary(graph, SCALAR_ISNAN, side ? b : a));
    Check check = {.status = STATUS_NUMERICAL,
                   .message = graph_message(graph, "'until' compares NaN"),
                   .hint = "the iteration has broken down or diverged",
                   .unit = "element"};
    build_check_none(graph, offending, check, NULL);
}

static const Value *evaluate_operator(Scope *scope, const Expr *expr) {
    bool binary = expr->children.count == 2;
    const Value *a = evaluate(scope, expr_child(expr, 0));
    const Value *b = binary ? evaluate(scope, expr_child(expr, 1)) : NULL;
    scope->graph->span = expr->focus;
    const Value *value = a && (b || !binary) ? ops_operator(scope->graph, expr->text, a, b) : NULL;
    bool scales = strcmp(expr->text, "*") == 0 || strcmp(expr->text, "/") == 0;
    if (value && expr->bracketed &&
        (scales ? value->source->node->kind == NODE_SCALAR : strcmp(expr->text, "@") == 0))
        value->source->bracketed = true;
    if (value && scope->is_testing && expr_is_comparison(expr))
        refuse_nan(scope->graph, a, b);
    return value;
}

// Reports a value that is no scalar.
static const Value *evaluate_scalar(Scope *scope, const Expr *expr, const char *what) {
    const Value *value = value_as_scalar(scope->graph, evaluate(scope, expr));
    if (!value || value->shape->rank == 0)
        return value;
    return graph_fail_at(scope->graph, expr->span, "%s must be a scalar, not shape %s", what,
                         shape_text(value->shape).chars);
}

static const Value *evaluate_sides(Scope *scope, const Expr *expr, const Value *condition) {
    Graph *graph = scope->graph;
    Conditional conditional = conditional_open(graph, condition);
    const Value *a = evaluate(scope, expr_child(expr, 0));
    conditional_otherwise(graph, &conditional);
    const Value *b = evaluate(scope, expr_child(expr, 2));
    if (a && b && shape_equal(a->shape, b->shape)) {
        // With a constant condition the result would have the type of one side alone.
        graph->needs_fixed_params |= value_follows_params(condition) &&
                                     (value_dtype(a) != value_dtype(b) || a->weak != b->weak);
        graph->span = expr->focus;
        return conditional_close(graph, &conditional, a, b);
    }
    conditional_abandon(graph, &conditional);
    if (a && b) {
        graph_error(graph, expr->focus,
                    "the two sides have shapes %s and %s, and only the run can choose",
                    shape_text(a->shape).chars, shape_text(b->shape).chars);
        graph_hint(graph, "give both one shape, with zeros_like(x) or full(x.shape, value)");
    }
    return NULL;
}

static const Value *evaluate_conditional(Scope *scope, const Expr *expr) {
    const Value *condition = evaluate_scalar(scope, expr_child(expr, 1), "a condition");
    Scalar constant;
    if (!condition)
        return NULL;
    if (value_constant(condition, &constant))
        return evaluate(scope, expr_child(expr, scalar_is(constant, 0) ? 2 : 0));
    return evaluate_sides(scope, expr, condition);
}

static bool is_attribute(const Expr *expr, const char *name) {
    return expr->kind == EXPR_ATTRIBUTE && strcmp(expr->text, name) == 0;
}

static const Value *evaluate_attribute(Scope *scope, const Expr *expr) {
    static const char *const attributes[] = {"T",    "H",    "real", "imag", "shape",
                                             "size", "ndim", "at",   NULL};
    Graph *graph = scope->graph;
    const Symbol *owner = scope_named_by(scope, expr_child(expr, 0));
    if (scope_is_next(scope, expr))
        return NULL;
    if (owner && owner->loop) {
        graph_error(graph, expr->focus, "the loop '%s' has no result '%s'", owner->name.text,
                    expr->text);
        hint_members(scope, owner->loop, expr->text);
        return NULL;
    }
    const Value *value = NULL;
    if (is_attribute(expr, "real") || is_attribute(expr, "imag"))
        return evaluate_call(scope, expr, &value, 1) ? value : NULL;
    value = evaluate(scope, expr_child(expr, 0));
    if (!value)
        return NULL;
    if (is_attribute(expr, "size") || is_attribute(expr, "ndim")) {
        graph_use_level(graph, value->source->node->level);
        return build_integer(graph, is_attribute(expr, "size") ? shape_count(value->shape)
                                                               : value->shape->rank);
    }
    if (is_attribute(expr, "T") || is_attribute(expr, "H"))
        return (is_attribute(expr, "T") ? value_transpose : value_adjoint)(graph, value);
    if (is_attribute(expr, "shape"))
        return graph_fail_at(graph, expr->focus,
                             "a shape is not a value; pick a size, as in .shape[0]");
    if (is_attribute(expr, "at"))
        return graph_fail_at(graph, expr->focus,
                             "'.at' needs an index and then .set or .add, as in A.at[0].set(B)");
    graph_error(graph, expr->focus, "an array has no '.%s'", expr->text);
    if (function_find(expr->text))
        graph_hint(graph, "write %s(x)", expr->text);
    else if (!diagnostics_hint_if(graph->diagnostics, foreign_method_hint(expr->text)))
        diagnostics_hint_words(graph->diagnostics, expr->text, attributes);
    return NULL;
}

bool expr_is_function_method(const Expr *expr) {
    return expr->kind == EXPR_METHOD && call_function(expr);
}

// `x.reshape(m, n)` as `x.reshape((m, n))`, and so for transpose; any other method as it is.
static const Expr *with_sizes_in_tuple(Arena *arena, const Expr *expr) {
    if ((strcmp(expr->text, "reshape") != 0 && strcmp(expr->text, "transpose") != 0) ||
        expr->children.count <= 2 ||
        expr_child(expr, expr->children.count - 1)->kind == EXPR_KEYWORD)
        return expr;
    Expr *sizes =
        ARENA_MAKE(arena, Expr, .kind = EXPR_TUPLE, .span = expr->span, .focus = expr->focus);
    for (int i = 1; i < expr->children.count; i++)
        LIST_PUSH(arena, sizes->children, expr_child(expr, i));
    Expr *method = ARENA_MAKE(arena, Expr, .kind = EXPR_METHOD, .span = expr->span,
                              .focus = expr->focus, .text = expr->text);
    LIST_PUSH(arena, method->children, expr_child(expr, 0));
    LIST_PUSH(arena, method->children, sizes);
    return method;
}

static const Value *evaluate_method(Scope *scope, const Expr *expr) {
    const Expr *receiver = expr_child(expr, 0);
    if (receiver->kind == EXPR_INDEX && is_attribute(expr_child(receiver, 0), "at"))
        return evaluate_update(scope, expr);
    const Value *result = NULL;
    if (expr_is_function_method(expr))
        return evaluate_call(scope, with_sizes_in_tuple(scope->graph->arena, expr), &result, 1)
                   ? result
                   : NULL;
    if (!evaluate(scope, receiver))
        return NULL;
    graph_error(scope->graph, expr->focus, "an array has no method '%s'", expr->text);
    if (diagnostics_hint_if(scope->graph->diagnostics, foreign_method_hint(expr->text)))
        return NULL;
    if (function_find(expr->text))
        graph_hint(scope->graph, "write %s(x, ...)", expr->text);
    else if (strcmp(expr->text, "set") == 0 || strcmp(expr->text, "add") == 0)
        graph_hint(scope->graph, "write A.at[...].%s(B)", expr->text);
    return NULL;
}

// `A.shape[...]`, with one subscript.
static bool indexes_shape(const Expr *expr) {
    return expr->kind == EXPR_INDEX && expr->children.count == 2 &&
           is_attribute(expr_child(expr, 0), "shape");
}

static const Value *evaluate_size(Scope *scope, const Expr *expr) {
    Shape shape;
    int64_t given = 0;
    int axis = 0;
    const Expr *subscript = expr_child(expr, 1);
    if (!evaluate_integers(scope, expr_child(expr, 0), "a shape", &shape) ||
        !evaluate_integer(scope, subscript, "an axis", &given) ||
        !ops_axis(scope->graph, subscript->span, given, &shape, &axis))
        return NULL;
    return build_integer(scope->graph, shape.sizes[axis]);
}

// The number of results of the call that is indexed in `slogdet(A)[1]`, or else 1.
static int indexed_result_count(const Scope *scope, const Expr *expr) {
    const Expr *call = expr_child(expr, 0);
    bool is_built_in = call->kind == EXPR_CALL && !inlining_function(scope, call->text);
    const Function *function = is_built_in ? function_find(call->text) : NULL;
    return function && expr->children.count == 2 ? call_result_count(function, call) : 1;
}

static const Value *evaluate_result(Scope *scope, const Expr *expr) {
    const Value *results[FUNCTION_MAX_RESULTS];
    int count = indexed_result_count(scope, expr);
    int64_t index = 0;
    if (!evaluate_call(scope, expr_child(expr, 0), results, count) ||
        !evaluate_integer(scope, expr_child(expr, 1), "the number of a result", &index))
        return NULL;
    if (index < -count || index >= count)
        return graph_fail_at(scope->graph, expr_child(expr, 1)->span, "%s gives results 0 to %d",
                             expr_child(expr, 0)->text, count - 1);
    return results[(index + count) % count];
}

static const Value *evaluate_by_kind(Scope *scope, const Expr *expr) {
    Graph *graph = scope->graph;
    const Value *result = NULL;
    const Symbol *symbol = scope_named_by(scope, expr);
    if (symbol)
        return evaluate_symbol(scope, expr, symbol);
    switch (expr->kind) {
    case EXPR_NUMBER:
        return build_constant(graph, expr->number);
    case EXPR_NAME:
        return NULL;
    case EXPR_OPERATOR:
        return evaluate_operator(scope, expr);
    case EXPR_CONDITIONAL:
        return evaluate_conditional(scope, expr);
    case EXPR_CALL:
        return evaluate_call(scope, expr, &result, 1) ? result : NULL;
    case EXPR_METHOD:
        return evaluate_method(scope, expr);
    case EXPR_ATTRIBUTE:
        return evaluate_attribute(scope, expr);
    case EXPR_INDEX:
        if (indexed_result_count(scope, expr) > 1)
            return evaluate_result(scope, expr);
        return indexes_shape(expr) ? evaluate_size(scope, expr) : evaluate_index(scope, expr);
    case EXPR_TUPLE:
        graph_error(graph, expr->span, "expected a value, found a list");
        return graph_fail_with_hint(graph, "write array([1, 2]) for an array of numbers");
    default:
        return graph_fail_at(graph, expr->span, "expected a value, found %s",
                             expr->kind == EXPR_STRING  ? "text"
                             : expr->kind == EXPR_SLICE ? "a slice"
                                                        : expr->text);
    }
}

const Value *evaluate(Scope *scope, const Expr *expr) {
    int beside = scope->graph->level;
    scope->graph->level = 0;
    const Value *value = evaluate_by_kind(scope, expr);
    graph_use_level(scope->graph, beside);
    // As in NumPy, only a lone integer adapts its type. A weak array would wrap in an int32.
    bool is_integer_array = value && value_kind(value) == KIND_INTEGER && value->shape->rank > 0;
    return is_integer_array ? value_with_weakness(scope->graph, value, false) : value;
}

bool evaluate_constant(Scope *scope, const Expr *expr, const char *what, Scalar *constant) {
    const Value *value = evaluate_scalar(scope, expr, what);
    if (!value)
        return false;
    if (!value_constant(value, constant))
        return graph_fail_at(scope->graph, expr->span,
                             "%s must be known before the run, from numbers, params and shapes",
                             what);
    return true;
}

bool evaluate_flag(Scope *scope, const Expr *expr, const char *what, int64_t *flag) {
    Scalar constant;
    if (!evaluate_constant(scope, expr, what, &constant))
        return false;
    *flag = !scalar_is(constant, 0);
    if (scalar_is(constant, 0) || scalar_is(constant, 1))
        return true;
    return graph_fail_at(scope->graph, expr->span, "%s must be true or false", what);
}

bool evaluate_integer(Scope *scope, const Expr *expr, const char *what, int64_t *integer) {
    Scalar constant;
    if (!evaluate_constant(scope, expr, what, &constant))
        return false;
    *integer = constant.value.integer;
    if (dtype_kind(constant.dtype) == KIND_INTEGER)
        return true;
    graph_error(scope->graph, expr->span, "%s must be an integer, not the %s %s", what,
                dtype_names[constant.dtype], scalar_text(constant).chars);
    if (expr->kind == EXPR_OPERATOR && strcmp(expr->text, "/") == 0)
        graph_hint(scope->graph, "'//' divides integers");
    else if (constant.dtype == DTYPE_FLOAT64)
        graph_hint(scope->graph, "astype(x, int64) converts a whole number");
    return false;
}

static bool evaluate_shape_slice(Scope *scope, const Expr *expr, Shape *integers) {
    Shape whole;
    SliceRange range;
    if (!evaluate_integers(scope, expr_child(expr, 0), "a shape", &whole) ||
        !evaluate_range(scope, expr_child(expr, 1), whole.rank, &range))
        return false;
    for (; integers->rank < range.length; integers->rank++)
        integers->sizes[integers->rank] = whole.sizes[range.start + integers->rank * range.step];
    return true;
}

bool evaluate_integers(Scope *scope, const Expr *expr, const char *what, Shape *integers) {
    *integers = (Shape){0};
    if (is_attribute(expr, "shape")) {
        const Value *value = evaluate(scope, expr_child(expr, 0));
        if (!value)
            return false;
        *integers = *value->shape;
        graph_use_level(scope->graph, value->source->node->level);
        return true;
    }
    if (indexes_shape(expr) && expr_child(expr, 1)->kind == EXPR_SLICE)
        return evaluate_shape_slice(scope, expr, integers);
    if (expr->kind != EXPR_TUPLE)
        return evaluate_integer(scope, expr, what, &integers->sizes[integers->rank++]);
    if (expr->children.count > SHAPE_MAX_USER_RANK)
        return graph_fail_at(scope->graph, expr->span, "an array has at most %d axes",
                             SHAPE_MAX_USER_RANK);
    bool valid = true;
    LIST_EACH(item, expr->children)
        valid &= evaluate_integer(scope, *item, what, &integers->sizes[integers->rank++]);
    return valid;
}
