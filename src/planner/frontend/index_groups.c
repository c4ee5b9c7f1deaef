// Several arrays of indices, and masks. Their axes are merged into one, along which a single array
// of flat positions then picks.
#include "planner/frontend/selection.h"

#include <string.h>

static int first_axis(const IndexGroup *group) {
    return group->members[0].axis;
}

// The group's axes, one after the other from its first on; or back in their places.
static const Value *move_together(Graph *graph, const IndexGroup *group, const Value *value,
                                  bool back) {
    int forth[SHAPE_MAX_RANK] = {0};
    int inverse[SHAPE_MAX_RANK] = {0};
    int count = 0;
    Axes leading = group->axes | axes_all(first_axis(group));
    for (int pass = 0; pass < 2; pass++)
        for (int axis = 0; axis < value->shape->rank; axis++)
            if (axes_have(leading, axis) == (pass == 0)) {
                forth[count] = axis;
                inverse[axis] = count++;
            }
    return value_permute(graph, value, back ? inverse : forth);
}

static const Value *merge_axes(Graph *graph, const IndexGroup *group, const Value *value) {
    Shape merged = shape_select(value->shape, group->axes);
    Shape before = shape_select(value->shape, axes_all(first_axis(group)));
    Shape after = shape_select(value->shape, ~(group->axes | axes_all(first_axis(group))));
    Shape shape = shape_join(shape_join(before, shape_vector(shape_count(&merged))), after);
    return build_reshaped(graph, move_together(graph, group, value, false), &shape);
}

// The flat positions of a mask's true elements, which a stable sort puts first.
static bool pick_from_mask(Scope *scope, const GroupMember *member, Pick *pick) {
    Graph *graph = scope->graph;
    int64_t count = 0;
    if (!mask_count(scope, member->mask, member->span, &count))
        return false;
    const Value *flags = ops_flatten(graph, member->mask);
    const Value *order = build_argsort(graph, build_not(graph, flags), false);
    const Value *found = build_reduce(graph, REDUCTION_SUM, ops_summable(graph, flags), 1);
    *pick = (Pick){.indices = value_slice(graph, order, 0, 0, count),
                   .size = shape_count(flags->shape),
                   .offending = build_not_equal(graph, found, build_integer(graph, count)),
                   .message = "a mask has another count in the run than it had before",
                   .hint = "one of its comparisons depends on how the device rounds",
                   .span = member->span};
    return true;
}

// What the group picks from the merged value, with the pick of each member for its check.
static const Selection *flat_selection(Scope *scope, const IndexGroup *group, const Value *merged,
                                       Pick *picks) {
    Graph *graph = scope->graph;
    const Value *flat = NULL;
    for (int i = 0; i < group->count; i++) {
        const GroupMember *member = &group->members[i];
        picks[i] = member->pick;
        if (member->mask && !pick_from_mask(scope, member, &picks[i]))
            return NULL;
        const Value *terms[] = {
            flat ? build_multiply(graph, flat, build_integer(graph, picks[i].size)) : NULL,
            picks[i].indices};
        flat = flat ? ops_elementwise(graph, "an index", SCALAR_ADD, terms) : terms[1];
        if (!flat)
            return NULL;
    }
    int axis = first_axis(group);
    int rank = merged->shape->rank - 1 + flat->shape->rank;
    if (!ops_check_size(graph, &(Shape){.rank = rank}))
        return NULL;
    Pick pick = {flat,
                 merged->shape->sizes[axis],
                 flat,
                 .may_repeat = true,
                 .offending = build_bool(graph, false),
                 .mask = group->count == 1 ? group->members[0].mask : NULL};
    Selection *selection =
        ARENA_MAKE(graph->arena, Selection, *merged->shape, .picks = {{pick, axis}},
                   .pick_count = 1, .shape = pick_shape(&pick, merged->shape, axis),
                   .leading = group->is_apart ? axes_all(flat->shape->rank) << axis : 0);
    memcpy(selection->map, value_identity_map, sizeof selection->map);
    return selection;
}

static const Value *checked(Scope *scope, const IndexGroup *group, const Pick *picks,
                            const Value *result) {
    int first = scope->graph->checks.count;
    for (int i = 0; result && i < group->count; i++)
        pick_check(scope->graph, &picks[i], result);
    if (result)
        keep_folded_checks(scope, first, result);
    return result;
}

const Value *group_read(Scope *scope, const IndexGroup *group, const Value *source) {
    Pick picks[SHAPE_MAX_USER_RANK];
    const Value *merged = merge_axes(scope->graph, group, source);
    const Selection *selection = flat_selection(scope, group, merged, picks);
    return selection ? checked(scope, group, picks, selection_read(scope, selection, merged))
                     : NULL;
}

// One value for all the places of one mask needs no count.
static const Value *fill_mask(Graph *graph, const GroupMember *member, const Value *base,
                              const Value *value, bool adds) {
    int after = base->shape->rank - member->axis - member->mask->shape->rank;
    if (adds)
        value = ops_elementwise(graph, ".add", SCALAR_ADD, (const Value *[]){base, value});
    const Value *arguments[] = {value_append_axes(graph, member->mask, after), value, base};
    return value ? ops_elementwise(graph, ".set", SCALAR_WHERE, arguments) : NULL;
}

const Value *group_write(Scope *scope, const IndexGroup *group, const Value *base,
                         const Value *values, Span span, bool adds) {
    Graph *graph = scope->graph;
    if (group->count == 1 && values->shape->rank == 0)
        return fill_mask(graph, &group->members[0], base, values, adds);
    Pick picks[SHAPE_MAX_USER_RANK];
    const Value *merged = merge_axes(graph, group, base);
    const Selection *selection = flat_selection(scope, group, merged, picks);
    const Value *written =
        selection ? selection_write(scope, selection, merged, values, span, adds) : NULL;
    if (!checked(scope, group, picks, written))
        return NULL;
    written = build_reshaped(graph, written, move_together(graph, group, base, false)->shape);
    return move_together(graph, group, written, true);
}
