// Subscripts: integers, slices, None, `...` and one array of integers.
#include "planner/frontend/scope.h"
#include "planner/frontend/selection.h"

#include <string.h>

// The parts of a slice; a bound that is left out is NULL.
typedef struct Slice {
    const Value *start, *stop;
    int64_t step;
} Slice;

static bool evaluate_bound(Scope *scope, const Expr *expr, const Value **bound) {
    if (expr->kind == EXPR_NONE)
        return true;
    *bound = evaluate(scope, expr);
    if (!*bound || !pick_require_integers(scope->graph, expr->span, *bound))
        return false;
    if ((*bound)->shape->rank == 0)
        return true;
    return graph_fail_at(scope->graph, expr->span, "a slice's bound must be a scalar, not shape %s",
                         shape_text((*bound)->shape).chars);
}

static bool evaluate_slice(Scope *scope, const Expr *expr, Slice *slice) {
    const Expr *stride = expr_child(expr, 2);
    *slice = (Slice){.step = 1};
    if (stride->kind != EXPR_NONE &&
        !evaluate_integer(scope, stride, "a slice's step", &slice->step))
        return false;
    if (slice->step == 0)
        return graph_fail_at(scope->graph, stride->span, "a slice's step cannot be 0");
    return evaluate_bound(scope, expr_child(expr, 0), &slice->start) &&
           evaluate_bound(scope, expr_child(expr, 1), &slice->stop);
}

// Python's rule: count a negative bound from the end, then clamp. False if it is computed.
static bool resolve_bound(const Value *given, int64_t size, int64_t step, bool is_start,
                          int64_t *bound) {
    int64_t low = step > 0 ? 0 : -1;
    int64_t high = low + size;
    Scalar constant;
    *bound = (step > 0) == is_start ? low : high;
    if (!given || !value_constant(given, &constant))
        return !given;
    int64_t index = constant.value.integer;
    *bound = clamp(index < 0 ? index + size : index, low, high);
    return true;
}

static bool resolve_range(const Slice *slice, int64_t size, SliceRange *range) {
    int64_t step = range->step = clamp(slice->step, -size - 1, size + 1);
    int64_t stop = 0;
    if (!resolve_bound(slice->start, size, step, true, &range->start) ||
        !resolve_bound(slice->stop, size, step, false, &stop))
        return false;
    range->length = step > 0 ? divide_up(larger(stop - range->start, 0), step)
                             : divide_up(larger(range->start - stop, 0), -step);
    if (range->length <= 1)
        *range = (SliceRange){range->length ? range->start : 0, 1, range->length};
    return true;
}

bool evaluate_range(Scope *scope, const Expr *slice, int64_t size, SliceRange *range) {
    Slice parts;
    if (!evaluate_slice(scope, slice, &parts))
        return false;
    if (resolve_range(&parts, size, range))
        return true;
    return graph_fail_at(
        scope->graph, slice->span,
        "this slice must be known before the run, from numbers, params and shapes");
}

// Builds a selection from left to right.
typedef struct SelectionBuilder {
    Scope *scope;
    const Shape *from;
    Selection *selection;
    int consumed;    // axes of `from`
    int kept;        // those of them that neither an integer nor a computed scalar removes
    int final_rank;  // but for the array's axes
    AxisPick array;  // its indices are NULL until there is one
    Axes array_axes; // in the selection's shape
} SelectionBuilder;

static void append_size(Shape *shape, int64_t size) {
    shape->sizes[shape->rank++] = size;
}

static void add_to_window(SelectionBuilder *builder, SliceRange range) {
    Selection *selection = builder->selection;
    selection->map[builder->consumed++] =
        (AxisSource){selection->window.rank, range.start, range.step};
    append_size(&selection->window, range.length);
}

static SliceRange whole_axis(const SelectionBuilder *builder) {
    return (SliceRange){0, 1, builder->from->sizes[builder->consumed]};
}

static void keep_axis(SelectionBuilder *builder, SliceRange range) {
    add_to_window(builder, range);
    append_size(&builder->selection->shape, range.length);
    builder->kept++;
}

static void keep_whole_axes(SelectionBuilder *builder, int count) {
    for (int i = 0; i < count; i++)
        keep_axis(builder, whole_axis(builder));
}

static AxisPick pick_axis(SelectionBuilder *builder, Pick pick) {
    AxisPick placed = {pick, builder->kept};
    add_to_window(builder, whole_axis(builder));
    builder->selection->shape = shape_join(builder->selection->shape, *pick.indices->shape);
    builder->kept += pick.indices->shape->rank > 0;
    return placed;
}

static void add_pick(Selection *selection, AxisPick pick) {
    selection->picks[selection->pick_count++] = pick;
}

static bool apply_slice(SelectionBuilder *builder, const Expr *expr) {
    Graph *graph = builder->scope->graph;
    Slice slice;
    SliceRange range;
    if (!evaluate_slice(builder->scope, expr, &slice))
        return false;
    int64_t size = whole_axis(builder).length;
    Slice known = {unrolling_known_index(builder->scope, slice.start, size),
                   unrolling_known_index(builder->scope, slice.stop, size), slice.step};
    if (resolve_range(known.start && known.stop && slice.step > 0 ? &known : &slice, size,
                      &range)) {
        keep_axis(builder, range);
        return true;
    }
    // Constant bounds are clipped, and computed ones are not.
    graph->needs_fixed_params |= (slice.start && value_follows_params(slice.start)) ||
                                 (slice.stop && value_follows_params(slice.stop));
    MovingSlice moving = {.start = slice.start, .stop = slice.stop, .step = slice.step};
    if (!slice.start || !slice.stop ||
        !distance_is_constant(graph, slice.start, slice.stop, &moving.distance)) {
        graph_error(graph, expr->span,
                    "the length of this slice depends on a value computed during the run");
        return graph_fail_with_hint(graph, "sizes are fixed before the run, so name the start as "
                                           "a step and write k:k+m, or multiply by a mask");
    }
    Pick pick;
    if (!pick_from_slice(graph, expr->span, moving, builder->from, builder->consumed, &pick))
        return false;
    add_pick(builder->selection, pick_axis(builder, pick));
    return true;
}

static bool apply_array(SelectionBuilder *builder, Pick pick) {
    Graph *graph = builder->scope->graph;
    int rank = pick.indices->shape->rank;
    if (builder->array.pick.indices) {
        graph_error(graph, pick.span, "an index may have one array");
        return graph_fail_with_hint(graph, "write A[rows][:, columns] for a block, or "
                                           "take(A, rows * A.shape[1] + columns) for pairs");
    }
    if (builder->final_rank + rank > SHAPE_MAX_USER_RANK)
        return ops_check_size(graph, &(Shape){.rank = builder->final_rank + rank});
    builder->array_axes = axes_all(rank) << builder->selection->shape.rank;
    builder->array = pick_axis(builder, pick);
    return true;
}

static bool apply_indices(SelectionBuilder *builder, const Expr *expr) {
    const Value *indices = evaluate(builder->scope, expr);
    const Value *folded =
        unrolling_known_index(builder->scope, indices, whole_axis(builder).length - 1);
    indices = folded ? folded : indices;
    Pick pick;
    Scalar known;
    if (!indices || !pick_from_indices(builder->scope->graph, expr->span, indices, builder->from,
                                       builder->consumed, &pick))
        return false;
    if (indices->shape->rank > 0)
        return apply_array(builder, pick);
    if (value_constant(pick.indices, &known))
        builder->selection->map[builder->consumed++] =
            (AxisSource){.axis = NO_AXIS, .start = known.value.integer};
    else
        add_pick(builder->selection, pick_axis(builder, pick));
    return true;
}

// Gives the number of axes that `...` stands for, or -1 after an error. `final_rank` leaves out the
// axes of an array of indices.
static int count_unnamed_axes(Graph *graph, const Expr *expr, const Shape *shape, int *final_rank) {
    int named = 0;
    int ellipses = 0;
    int rank = shape->rank;
    for (int i = 1; i < expr->children.count; i++) {
        ExprKind kind = expr_child(expr, i)->kind;
        ellipses += kind == EXPR_ELLIPSIS;
        named += kind != EXPR_ELLIPSIS && kind != EXPR_NONE;
        rank += kind == EXPR_NONE ? 1 : kind == EXPR_SLICE || kind == EXPR_ELLIPSIS ? 0 : -1;
    }
    *final_rank = rank;
    if (ellipses > 1)
        graph_error(graph, expr->focus, "an index may have one '...'");
    else if (named > shape->rank)
        graph_error(graph, expr->focus, "%d ind%s too many for shape %s", named - shape->rank,
                    named - shape->rank == 1 ? "ex" : "ices", shape_text(shape).chars);
    else if (rank > SHAPE_MAX_USER_RANK)
        graph_error(graph, expr->focus, "this would have %d axes, and an array has at most %d",
                    rank, SHAPE_MAX_USER_RANK);
    else
        return shape->rank - named;
    return -1;
}

static bool is_indices(const Expr *subscript) {
    return subscript->kind != EXPR_SLICE && subscript->kind != EXPR_ELLIPSIS &&
           subscript->kind != EXPR_NONE;
}

// NumPy's rule: the array's axes come first unless it and all the integers stand together.
static bool indices_are_apart(const Expr *expr) {
    int groups = 0;
    for (int i = 1; i < expr->children.count; i++)
        groups +=
            is_indices(expr_child(expr, i)) && (i == 1 || !is_indices(expr_child(expr, i - 1)));
    return groups > 1;
}

// In the arena, since it is large and evaluation is recursive.
static const Selection *evaluate_subscripts(Scope *scope, const Expr *expr, const Shape *from) {
    Selection *selection = ARENA_NEW(scope->graph->arena, Selection, 1);
    SelectionBuilder builder = {.scope = scope, .from = from, .selection = selection};
    int unnamed = count_unnamed_axes(scope->graph, expr, from, &builder.final_rank);
    if (unnamed < 0)
        return NULL;
    for (int i = 1; i < expr->children.count; i++) {
        const Expr *subscript = expr_child(expr, i);
        if (subscript->kind == EXPR_ELLIPSIS) {
            keep_whole_axes(&builder, unnamed);
        } else if (subscript->kind == EXPR_NONE) {
            selection->added |= 1U << selection->shape.rank;
            append_size(&selection->shape, 1);
        } else if (!(is_indices(subscript) ? apply_indices : apply_slice)(&builder, subscript)) {
            return NULL;
        }
    }
    keep_whole_axes(&builder, from->rank - builder.consumed);
    if (builder.array.pick.indices)
        add_pick(selection, builder.array);
    selection->leading = indices_are_apart(expr) ? builder.array_axes : 0;
    scope->graph->span = expr->focus;
    return selection;
}

const Value *evaluate_index(Scope *scope, const Expr *expr) {
    const Value *value = evaluate(scope, expr_child(expr, 0));
    const Selection *selection = value ? evaluate_subscripts(scope, expr, value->shape) : NULL;
    const Value *selected = selection ? selection_read(scope, selection, value) : NULL;
    // Rows of a column are still that column; `y[:, 0][:, None]` is the user's own.
    return selected && value->shape->rank == 2 && selection->map[1].axis != NO_AXIS &&
                   !axes_have(selection->added, 1)
               ? value_inherit_column(scope->graph, selected, value)
               : selected;
}

const Value *evaluate_update(Scope *scope, const Expr *expr) {
    Graph *graph = scope->graph;
    const Expr *place = expr_child(expr, 0);
    bool adds = strcmp(expr->text, "add") == 0;
    if (!adds && strcmp(expr->text, "set") != 0)
        return graph_fail_at(graph, expr->focus, "'.at[...]' has .set and .add, but no .%s",
                             expr->text);
    if (expr->children.count != 2 || expr_child(expr, 1)->kind == EXPR_KEYWORD)
        return graph_fail_at(graph, expr->focus, ".%s takes one value, as in A.at[0].%s(B)",
                             expr->text, expr->text);
    const Value *base = evaluate(scope, expr_child(expr_child(place, 0), 0));
    const Value *values = evaluate(scope, expr_child(expr, 1));
    const Selection *selection = base ? evaluate_subscripts(scope, place, base->shape) : NULL;
    if (!selection || !values)
        return NULL;
    const Value *updated =
        selection_write(scope, selection, base, values, expr_child(expr, 1)->span, adds);
    return updated ? value_inherit_column(graph, updated, base) : NULL;
}
