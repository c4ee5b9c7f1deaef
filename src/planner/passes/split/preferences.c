#include "planner/passes/split/choose.h"

#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"

#include <math.h>

// Work so much smaller than a node's own does not influence its cuts.
enum { PREFERENCE_RATIO = 4 };

const ShardingPreference *preferences_for_node(const Splitter *splitter, const Space *space) {
    const SplitFacts *facts = facts_of(splitter, splitter->node);
    const ShardingPreference *preference = facts->preference;
    return preference && (space->only_moves_data ||
                          preference->seconds * PREFERENCE_RATIO >= facts->seconds * facts->runs)
               ? preference
               : NULL;
}

void preferences_record(Splitter *splitter, const Value *value, ShardingPreference preference) {
    const Result *source = value->source;
    SplitFacts *facts = facts_of(splitter, source->node);
    if (source != source->node->results || 2 * value_distinct_bytes(value) < result_bytes(source) ||
        (facts->preference && facts->preference->seconds >= preference.seconds))
        return;
    ShardingPreference *stored = ARENA_COPY(splitter->scratch, &preference, 1);
    stored->grid = grid_whole(splitter->scratch, source->shape);
    stored->panel_axis = 0;
    for (int axis = 0; axis < source->shape->rank; axis++) {
        AxisSource from = value->map[axis];
        if (from.axis == NO_AXIS)
            continue;
        stored->panel_axis |= (Axes)axes_have(preference.panel_axis, from.axis) << axis;
        const Cuts *cuts = &preference.grid.axes[from.axis];
        Bounds bounds = {0};
        for (int piece = 1; piece < cuts->count; piece++)
            LIST_PUSH(splitter->scratch, bounds,
                      from.start + from.step * cuts->bounds[piece] + (from.step < 0));
        if (cuts->count > 1)
            stored->grid.axes[axis] =
                cuts_at(splitter->scratch, &bounds, source->shape->sizes[axis], 1);
    }
    facts->preference = stored;
}

static void note_needed_whole(Splitter *splitter, const Space *space, const SpaceArray *array) {
    const Value *value = array->value;
    const Result *source = value->source;
    for (int axis = 0; source == source->node->results && axis < source->shape->rank; axis++) {
        int seen = value->map[axis].axis;
        if (seen != NO_AXIS && 2 * value->shape->sizes[seen] > source->shape->sizes[axis] &&
            (array->axes[seen] == NO_AXIS || axes_have(space->uncut, array->axes[seen])))
            facts_of(splitter, source->node)->needed_whole |= 1U << axis;
    }
}

// The array's axis along which all the devices take turns, if there is one.
static Axes panel_axis_of(const Space *space, const SpaceArray *array) {
    for (int axis = 0; axis < array->value->shape->rank; axis++)
        if (array->axes[axis] != NO_AXIS && axes_have(space->panel_axis, array->axes[axis]) &&
            space->spread[array->axes[axis]] == space->devices)
            return 1U << axis;
    return 0;
}

// Whether it takes bands of a streamed array that others use too, as the second product of
// X.T @ f(X @ v) does, and the checks of a batch of factors.
static bool reuses_streamed_blocks(const Splitter *splitter, const Space *space) {
    for (const SpaceArray *array = space->arrays; array < space->arrays + space->array_count;
         array++) {
        if (array->is_result || array->bytes == 0 ||
            result_bytes(array->value->source) <= splitter->block_bytes)
            continue;
        int cut_axes = 0;
        for (int axis = 0; axis < space->shape.rank; axis++)
            cut_axes += axes_have(array->spanned, axis) && space->grid.axes[axis].count > 1;
        if (cut_axes <= 1 && facts_of(splitter, array->value->source->node)->uses > 1)
            return true;
    }
    return false;
}

void preferences_propagate(Splitter *splitter, const Space *space) {
    const SplitFacts *facts = facts_of(splitter, splitter->node);
    const ShardingPreference *own = preferences_for_node(splitter, space);
    double seconds =
        fmax(space->only_moves_data ? 0 : facts->seconds * facts->runs, own ? own->seconds : 0);
    // Where it cannot follow other cuts, they cost a copy of everything.
    if (space->only_moves_data && space->uncut && space->arrays[0].bytes > splitter->block_bytes)
        seconds = fmax(seconds, space->arrays[0].bytes / splitter->machine->link_bytes_per_second);
    bool passes_scales_on =
        facts->scales_blocks || reuses_streamed_blocks(splitter, space) ||
        (node_is_map(splitter->node) && space->arrays[0].bytes > splitter->block_bytes);
    for (int i = 0; i < space->array_count; i++) {
        const SpaceArray *array = &space->arrays[i];
        if (array->is_result || array->bytes == 0)
            continue;
        note_needed_whole(splitter, space, array);
        const Node *source = array->value->source->node;
        if (passes_scales_on && (node_is_plain_program(source) || node_is_gemm(source)) &&
            result_bytes(source->results) <= splitter->block_bytes)
            facts_of(splitter, source)->scales_blocks = true;
        bool is_divided = space_spread_over(space, array->spanned) > 1 &&
                          (array->bytes > splitter->block_bytes ||
                           blocks_outweigh_launches(splitter, array->bytes, space->devices));
        bool is_whole = space->devices == 1 && !space->only_moves_data;
        Axes matrix = space_matrix_axes(space);
        preferences_record(
            splitter, array->value,
            (ShardingPreference){
                .grid = space_array_grid(splitter, space, array),
                .devices = is_divided || is_whole ? space->devices : 0,
                .first_device = space->first_device,
                .cyclic = matrix && (space->cyclic & array->spanned & matrix) == matrix,
                .tile = (array->spanned & matrix) == matrix ? space->tile : 0,
                .panel_axis = panel_axis_of(space, array),
                .is_mandatory = own && own->is_mandatory && pipelines_reach(splitter, array->value),
                .seconds = seconds});
    }
}
