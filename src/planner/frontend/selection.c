#include "planner/frontend/selection.h"

#include "base/sort.h"
#include "ir/graph/arrays.h"
#include "planner/frontend/functions/conversion.h"
#include "planner/frontend/scope.h"

static Shape final_shape(const Selection *selection) {
    return shape_join(shape_select(&selection->shape, selection->leading),
                      shape_select(&selection->shape, ~selection->leading));
}

// From the axes that the picks give to the final ones.
static const Value *arrange(Graph *graph, const Selection *selection, const Value *value) {
    value = value_add_axes(graph, value, selection->added);
    for (int axis = 0, front = 0; axis < selection->shape.rank; axis++)
        if (axes_have(selection->leading, axis))
            value = value_move_axis(graph, value, axis, front++);
    return value;
}

static const Value *undo_arrangement(Graph *graph, const Selection *selection, const Value *value) {
    int front = __builtin_popcount(selection->leading);
    for (int axis = selection->shape.rank - 1; axis >= 0; axis--)
        if (axes_have(selection->leading, axis))
            value = value_move_axis(graph, value, --front, axis);
    for (int axis = selection->shape.rank - 1; axis >= 0; axis--)
        if (axes_have(selection->added, axis))
            value = value_select(graph, value, axis, 0);
    return value;
}

static const Value *checked(Scope *scope, const Selection *selection, const Value *result) {
    int first = scope->graph->checks.count;
    bool weak = result->weak;
    for (int i = 0; i < selection->pick_count; i++) {
        pick_check(scope->graph, &selection->picks[i].pick, result);
        weak &= selection->picks[i].pick.weak;
    }
    keep_folded_checks(scope, first, result);
    return value_with_weakness(scope->graph, result, weak);
}

static bool ascend(const int64_t *indices, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        if (indices[i] <= indices[i - 1])
            return false;
    return true;
}

static const int64_t *sorted_copy(Arena *arena, const int64_t *indices, int64_t count) {
    int64_t *sorted = ARENA_NEW(arena, int64_t, count);
    Arena *scratch = arena_nested(arena);
    Keyed *keys = ARENA_NEW(scratch, Keyed, count);
    for (int64_t i = 0; i < count; i++)
        keys[i].key = (uint64_t)indices[i];
    sort_by_key(scratch, keys, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        sorted[i] = (int64_t)keys[i].key;
    arena_release(scratch);
    return sorted;
}

static const Value *read_known(Graph *graph, const Pick *pick, const Value *source, int axis,
                               const int64_t *ascending) {
    const Value *picked = pick_read(graph, pick, source, axis);
    if (picked->source->node->kind == NODE_GATHER) {
        picked->source->node->known_indices = ascending;
        picked->source->is_sparse = true;
    }
    return picked;
}

// Lines of a sparse matrix stay sparse, if it is known before the run which they are and they
// ascend. A sample in another order is taken in that one first, so that only it is made dense.
static const Value *read_pick(Scope *scope, const AxisPick *along, const Value *source) {
    Graph *graph = scope->graph;
    const Pick *pick = &along->pick;
    int64_t count = shape_count(pick->indices->shape);
    const int64_t *known =
        source->shape->rank == 2 && value_is_sparse(source) && pick->indices->shape->rank == 1
            ? indices_on_host(scope, pick->mask ? pick->mask : pick->indices, count, pick->size)
            : NULL;
    if (known && ascend(known, count))
        return read_known(graph, pick, source, along->axis, known);
    known = known && count < pick->size ? sorted_copy(graph->arena, known, count) : NULL;
    if (!known || !ascend(known, count))
        return pick_read(graph, pick, source, along->axis);
    const Value *order = build_argsort(graph, pick->indices, false);
    Pick sorted = {build_gather(graph, pick->indices, order, 0), pick->size};
    Pick places = {build_argsort(graph, order, false), count};
    return pick_read(graph, &places, read_known(graph, &sorted, source, along->axis, known),
                     along->axis);
}

const Value *selection_read(Scope *scope, const Selection *selection, const Value *source) {
    Graph *graph = scope->graph;
    Shape shape = final_shape(selection);
    if (!ops_check_size(graph, &shape))
        return NULL;
    Type type = value_type(source);
    if (shape_count(&shape) == 0)
        return checked(scope, selection, build_zeros(graph, &shape, type));
    const Value *value = value_remap(graph, source, &selection->window, selection->map);
    for (int i = 0; i < selection->pick_count; i++)
        value = read_pick(scope, &selection->picks[i], value);
    return checked(scope, selection, arrange(graph, selection, value));
}

// The part of an array that is being written: a window, and picks within that.
typedef struct WriteTarget {
    const Shape *window;
    const AxisSource *map;
    const AxisPick *picks;
    int pick_count;
} WriteTarget;

// Each pick but the last reads its part, has the others write into that, and puts it back. Only
// the last can name a place twice.
static const Value *write_part(Graph *graph, WriteTarget part, const Value *base,
                               const Value *values, bool adds) {
    const Value *window = value_remap(graph, base, part.window, part.map);
    const AxisPick *first = part.picks;
    if (part.pick_count > 0 && !first->pick.may_repeat) {
        const Value *picked = pick_read(graph, &first->pick, window, first->axis);
        WriteTarget rest = {picked->shape, value_identity_map, first + 1, part.pick_count - 1};
        values = write_part(graph, rest, picked, values, adds);
        return pick_place(graph, &first->pick, base, part.map, first->axis, values);
    }
    if (part.pick_count > 0)
        values = pick_write(graph, &first->pick, window, first->axis, values, adds);
    else if (adds)
        values = build_add(graph, window, values);
    return value_equal(window, base) ? values : build_update(graph, base, part.map, values);
}

// As in NumPy's assignments, the values may have extra leading axes of size 1.
static const Value *fit_values(Graph *graph, const Value *values, const Shape *shape, Span span) {
    const Value *fitted = values;
    while (fitted->shape->rank > shape->rank && fitted->shape->sizes[0] == 1)
        fitted = value_select(graph, fitted, 0, 0);
    Shape joint;
    if (shape_broadcast(fitted->shape, shape, &joint) && shape_equal(&joint, shape))
        return value_broadcast(graph, fitted, shape);
    return graph_fail_at(graph, span, "shape %s does not broadcast to %s, which the index selects",
                         shape_text(values->shape).chars, shape_text(shape).chars);
}

const Value *selection_write(Scope *scope, const Selection *selection, const Value *base,
                             const Value *values, Span span, bool adds) {
    Graph *graph = scope->graph;
    Shape shape = final_shape(selection);
    Type type = build_common_type((const Value *[]){base, values}, 2);
    base = ops_check_size(graph, &shape) ? conversion_promote(graph, span, base, type) : NULL;
    values = base ? conversion_promote(graph, span, values, type) : NULL;
    values = values ? fit_values(graph, values, &shape, span) : NULL;
    if (!values)
        return NULL;
    if (value_is_empty(values)) {
        checked(scope, selection, values);
        return base;
    }
    WriteTarget part = {&selection->window, selection->map, selection->picks,
                        selection->pick_count};
    return checked(scope, selection,
                   write_part(graph, part, base, undo_arrangement(graph, selection, values), adds));
}
