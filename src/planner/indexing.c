// Subscripts: integers, slices, None and `...`.
#include "planner/ops/ops.h"
#include "planner/scope.h"

#include <inttypes.h>

static bool evaluate_subscript(Scope *scope, const Expr *expr, int64_t *integer) {
    const Value *value = evaluate(scope, expr);
    Scalar constant;
    if (!value)
        return false;
    if (value_kind(value) != KIND_INTEGER) {
        diagnostics_error(scope->graph->diagnostics, expr->span,
                          "an index must be an integer, not %s", dtype_names[value_dtype(value)]);
        diagnostics_hint(scope->graph->diagnostics, "%s",
                         value_kind(value) == KIND_BOOL
                             ? "sizes are fixed before the run, so multiply by the mask instead"
                             : "'//' divides integers");
        return false;
    }
    if (value->shape.rank > 0 || !value_constant(value, &constant))
        return graph_fail_at(scope->graph, expr->span, "indexing by %s is not supported yet",
                             value->shape.rank > 0 ? "an array"
                                                   : "a value computed during the run");
    *integer = constant.value.integer;
    return true;
}

// Python's rule: count a negative bound from the end, then clamp.
static bool evaluate_bound(Scope *scope, const Expr *expr, int64_t size, int64_t step,
                           bool is_start, int64_t *bound) {
    int64_t low = step > 0 ? 0 : -1;
    int64_t high = low + size;
    *bound = (step > 0) == is_start ? low : high;
    if (expr->kind == EXPR_NONE)
        return true;
    if (!evaluate_subscript(scope, expr, bound))
        return false;
    *bound = clamp(*bound < 0 ? *bound + size : *bound, low, high);
    return true;
}

bool evaluate_range(Scope *scope, const Expr *slice, int64_t size, Range *range) {
    const Expr *stride = expr_child(slice, 2);
    int64_t step = 1;
    int64_t stop = 0;
    if (stride->kind != EXPR_NONE && !evaluate_integer(scope, stride, "a slice's step", &step))
        return false;
    if (step == 0)
        return graph_fail_at(scope->graph, stride->span, "a slice's step cannot be 0");
    range->step = step = clamp(step, -size - 1, size + 1);
    if (!evaluate_bound(scope, expr_child(slice, 0), size, step, true, &range->start) ||
        !evaluate_bound(scope, expr_child(slice, 1), size, step, false, &stop))
        return false;
    range->length = step > 0 ? divide_up(larger(stop - range->start, 0), step)
                             : divide_up(larger(range->start - stop, 0), -step);
    if (range->length <= 1)
        *range = (Range){range->length ? range->start : 0, 1, range->length};
    return true;
}

// The view that subscripts describe, built from left to right.
typedef struct Selection {
    const Shape *from;
    int consumed; // axes of `from`
    Shape shape;
    AxisSource map[SHAPE_MAX_RANK];
} Selection;

static void keep_axis(Selection *selection, Range range) {
    selection->map[selection->consumed++] =
        (AxisSource){selection->shape.rank, range.start, range.step};
    selection->shape.sizes[selection->shape.rank++] = range.length;
}

static void keep_whole_axes(Selection *selection, int count) {
    for (int i = 0; i < count; i++)
        keep_axis(selection, (Range){0, 1, selection->from->sizes[selection->consumed]});
}

static bool apply_subscript(Scope *scope, Selection *selection, const Expr *subscript) {
    int axis = selection->consumed;
    int64_t size = selection->from->sizes[axis];
    if (subscript->kind == EXPR_SLICE) {
        Range range;
        if (!evaluate_range(scope, subscript, size, &range))
            return false;
        keep_axis(selection, range);
        return true;
    }
    int64_t index = 0;
    if (!evaluate_subscript(scope, subscript, &index))
        return false;
    if (index < -size || index >= size) {
        diagnostics_error(scope->graph->diagnostics, subscript->span,
                          "index %" PRId64 " is out of range for axis %d of shape %s", index, axis,
                          shape_text(selection->from).chars);
        if (index == size)
            diagnostics_hint(scope->graph->diagnostics, "indices start at 0, and -1 is the last");
        return false;
    }
    selection->map[selection->consumed++] =
        (AxisSource){.axis = NO_AXIS, .start = index < 0 ? index + size : index};
    return true;
}

// Gives the number of axes that `...` stands for, or -1 after an error.
static int count_unnamed_axes(Graph *graph, const Expr *expr, const Shape *shape) {
    int named = 0;
    int ellipses = 0;
    int rank = shape->rank;
    for (int i = 1; i < expr->children.count; i++) {
        ExprKind kind = expr_child(expr, i)->kind;
        ellipses += kind == EXPR_ELLIPSIS;
        named += kind != EXPR_ELLIPSIS && kind != EXPR_NONE;
        rank += kind == EXPR_NONE ? 1 : kind == EXPR_SLICE || kind == EXPR_ELLIPSIS ? 0 : -1;
    }
    if (ellipses > 1)
        diagnostics_error(graph->diagnostics, expr->focus, "an index may have one '...'");
    else if (named > shape->rank)
        diagnostics_error(graph->diagnostics, expr->focus, "%d ind%s too many for shape %s",
                          named - shape->rank, named - shape->rank == 1 ? "ex" : "ices",
                          shape_text(shape).chars);
    else if (rank > SHAPE_MAX_USER_RANK)
        diagnostics_error(graph->diagnostics, expr->focus,
                          "this would have %d axes, and an array has at most %d", rank,
                          SHAPE_MAX_USER_RANK);
    else
        return shape->rank - named;
    return -1;
}

const Value *evaluate_index(Scope *scope, const Expr *expr) {
    const Value *value = evaluate(scope, expr_child(expr, 0));
    int unnamed = value ? count_unnamed_axes(scope->graph, expr, &value->shape) : -1;
    if (unnamed < 0)
        return NULL;
    Selection selection = {.from = &value->shape};
    for (int i = 1; i < expr->children.count; i++) {
        const Expr *subscript = expr_child(expr, i);
        if (subscript->kind == EXPR_ELLIPSIS)
            keep_whole_axes(&selection, unnamed);
        else if (subscript->kind == EXPR_NONE)
            selection.shape.sizes[selection.shape.rank++] = 1;
        else if (!apply_subscript(scope, &selection, subscript))
            return NULL;
    }
    keep_whole_axes(&selection, value->shape.rank - selection.consumed);
    if (shape_count(&selection.shape) == 0)
        return build_full(scope->graph, &selection.shape, (Type){value_dtype(value), value->weak},
                          scalar_integer(0));
    const Value *view = value_remap(scope->graph, value, &selection.shape, selection.map);
    // Rows of a column are still that column; `y[:, 0][:, None]` is the user's own.
    return value->shape.rank == 2 && selection.map[1].axis == 1
               ? value_inherit_column(scope->graph, view, value)
               : view;
}
