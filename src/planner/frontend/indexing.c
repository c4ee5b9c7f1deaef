// Subscripts: integers, slices, None, `...` arrays of integers and masks.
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

// What an index, as opposed to a slice, evaluates to.
typedef struct Subscript {
    const Value *value;
    Values items; // see evaluate_list
} Subscript;

static bool is_mask(const Value *value) {
    return value && value->shape->rank > 0 && value_kind(value) == KIND_BOOL;
}

// Builds a selection from left to right.
typedef struct SelectionBuilder {
    Scope *scope;
    const Shape *from;
    Selection *selection;
    int consumed;      // axes of `from`
    int kept;          // those of them that neither an integer nor a computed scalar removes
    int final_rank;    // but for the array's axes
    AxisPick array;    // its indices are NULL until there is one
    Axes array_axes;   // in the selection's shape
    IndexGroup *group; // takes the arrays, if there are several or one is a mask; else NULL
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
    if (builder->final_rank + rank > SHAPE_MAX_USER_RANK)
        return ops_check_size(graph, &(Shape){.rank = builder->final_rank + rank});
    builder->array_axes = axes_all(rank) << builder->selection->shape.rank;
    builder->array = pick_axis(builder, pick);
    return true;
}

static void add_to_group(SelectionBuilder *builder, GroupMember member) {
    int count = member.mask ? member.mask->shape->rank : 1;
    member.axis = builder->selection->shape.rank;
    builder->group->members[builder->group->count++] = member;
    builder->group->axes |= axes_all(count) << member.axis;
    keep_whole_axes(builder, count);
}

static bool apply_mask(SelectionBuilder *builder, const Value *mask, Span span) {
    Shape axes = shape_select(builder->from, axes_all(mask->shape->rank) << builder->consumed);
    if (!shape_equal(&axes, mask->shape))
        return graph_fail_at(builder->scope->graph, span, "this mask needs shape %s, not %s",
                             shape_text(&axes).chars, shape_text(mask->shape).chars);
    add_to_group(builder, (GroupMember){.mask = mask, .span = span});
    return true;
}

// Reports the items of a list that are known to be out of range.
static bool check_items(const SelectionBuilder *builder, const Expr *expr, const Values *items) {
    Pick unused;
    LIST_EACH(item, *items)
        if (expr->kind == EXPR_TUPLE && value_is_constant(*item) &&
            !pick_from_indices(builder->scope->graph, expr->span, *item, builder->from,
                               builder->consumed, &unused))
            return false;
    return true;
}

static bool apply_indices(SelectionBuilder *builder, const Expr *expr, const Subscript *subscript) {
    const Value *indices = subscript->value;
    if (is_mask(indices))
        return apply_mask(builder, indices, expr->span);
    const Value *folded =
        unrolling_known_index(builder->scope, indices, whole_axis(builder).length - 1);
    indices = folded ? folded : indices;
    Pick pick;
    Scalar known;
    if (!check_items(builder, expr, &subscript->items) ||
        !pick_from_indices(builder->scope->graph, expr->span, indices, builder->from,
                           builder->consumed, &pick))
        return false;
    if (indices->shape->rank > 0 && !builder->group)
        return apply_array(builder, pick);
    if (indices->shape->rank > 0)
        add_to_group(builder, (GroupMember){.pick = pick});
    else if (value_constant(pick.indices, &known))
        builder->selection->map[builder->consumed++] =
            (AxisSource){.axis = NO_AXIS, .start = known.value.integer};
    else
        add_pick(builder->selection, pick_axis(builder, pick));
    return true;
}

// Gives the number of axes that `...` stands for, or -1 after an error. `final_rank` leaves out the
// axes of an array of indices.
static int count_unnamed_axes(Graph *graph, const Expr *expr, const Subscript *subscripts,
                              const Shape *shape, int *final_rank) {
    int named = 0;
    int ellipses = 0;
    int rank = shape->rank;
    for (int i = 1; i < expr->children.count; i++) {
        ExprKind kind = expr_child(expr, i)->kind;
        ellipses += kind == EXPR_ELLIPSIS;
        named += is_mask(subscripts[i].value) ? subscripts[i].value->shape->rank
                                              : kind != EXPR_ELLIPSIS && kind != EXPR_NONE;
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

// One for each child of the expression, or NULL after an error. `group` is made if it is needed.
static const Subscript *evaluate_indices(Scope *scope, const Expr *expr, IndexGroup **group) {
    Subscript *subscripts = ARENA_NEW(scope->graph->arena, Subscript, expr->children.count);
    int arrays = 0;
    for (int i = 1; i < expr->children.count; i++) {
        if (!is_indices(expr_child(expr, i)))
            continue;
        const Value *value = evaluate_list(scope, expr_child(expr, i), &subscripts[i].items);
        if (!value)
            return NULL;
        subscripts[i].value = value;
        arrays += value->shape->rank > 0;
        if (!*group && (arrays > 1 || is_mask(value)))
            *group =
                ARENA_MAKE(scope->graph->arena, IndexGroup, .is_apart = indices_are_apart(expr));
    }
    return subscripts;
}

// In the arena, since it is large and evaluation is recursive.
static const Selection *evaluate_subscripts(Scope *scope, const Expr *expr, const Shape *from,
                                            IndexGroup **group) {
    const Subscript *subscripts = evaluate_indices(scope, expr, group);
    if (!subscripts)
        return NULL;
    Selection *selection = ARENA_NEW(scope->graph->arena, Selection, 1);
    SelectionBuilder builder = {
        .scope = scope, .from = from, .selection = selection, .group = *group};
    int unnamed = count_unnamed_axes(scope->graph, expr, subscripts, from, &builder.final_rank);
    if (unnamed < 0)
        return NULL;
    for (int i = 1; i < expr->children.count; i++) {
        const Expr *subscript = expr_child(expr, i);
        if (subscript->kind == EXPR_ELLIPSIS) {
            keep_whole_axes(&builder, unnamed);
        } else if (subscript->kind == EXPR_NONE) {
            selection->added |= 1U << selection->shape.rank;
            append_size(&selection->shape, 1);
        } else if (is_indices(subscript) ? !apply_indices(&builder, subscript, &subscripts[i])
                                         : !apply_slice(&builder, subscript)) {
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
    IndexGroup *group = NULL;
    const Selection *selection =
        value ? evaluate_subscripts(scope, expr, value->shape, &group) : NULL;
    const Value *selected = selection ? selection_read(scope, selection, value) : NULL;
    selected = selected && group ? group_read(scope, group, selected) : selected;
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
    const Value *values = evaluate_list(scope, expr_child(expr, 1), &(Values){0});
    IndexGroup *group = NULL;
    const Selection *selection =
        base ? evaluate_subscripts(scope, place, base->shape, &group) : NULL;
    if (!selection || !values)
        return NULL;
    Span span = expr_child(expr, 1)->span;
    if (group) {
        const Value *part = selection_read(scope, selection, base);
        values = part ? group_write(scope, group, part, values, span, adds) : NULL;
    }
    const Value *updated =
        values ? selection_write(scope, selection, base, values, span, adds && !group) : NULL;
    return updated ? value_inherit_column(graph, updated, base) : NULL;
}
