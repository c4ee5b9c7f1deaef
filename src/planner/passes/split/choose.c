// Chooses the cuts of an operation and the device of each cell. It takes over the cuts of its large
// operands and those that its costliest user prefers, cuts further until every block fits, and
// then until every device has a share.
#include "planner/passes/split/choose.h"
#include "ir/block_cyclic.h"
#include "planner/passes/split/blocks.h"

#include <math.h>

// An operand so much smaller than another follows that one's cuts.
enum { MINOR_RATIO = 8 };

static double array_elements(const SpaceArray *array) {
    return array->bytes / (double)dtype_size(value_dtype(array->value));
}

static bool is_major(const Space *space, const SpaceArray *array) {
    for (int i = 0; i < space->array_count; i++)
        if (array_elements(&space->arrays[i]) >= MINOR_RATIO * array_elements(array))
            return false;
    return true;
}

static bool is_cut_across(Splitter *splitter, const Space *space, const SpaceArray *array) {
    Grid seen = blocks_grid(splitter, array->value);
    for (int axis = 0; axis < seen.rank; axis++)
        if (seen.axes[axis].count > 1 && array->axes[axis] != NO_AXIS &&
            axes_have(space->uncut, array->axes[axis]))
            return true;
    return false;
}

static bool is_replicated(const Space *space, const SpaceArray *array) {
    return space->band_axis != NO_AXIS && !axes_have(array->spanned, space->band_axis);
}

// The scales of streamed blocks stay apart, however small. Gathered, they would make each block
// wait for all the others, and so be read twice.
static bool may_follow(const Splitter *splitter, const Value *operand) {
    return blocks_are_worth_following(splitter, operand) ||
           (facts_of(splitter, splitter->node)->scales_blocks &&
            tiling_of(splitter, operand->source));
}

// Gives the largest of the operands that it follows, or NULL.
static const SpaceArray *follow_operands(Splitter *splitter, Space *space) {
    const SpaceArray *largest = NULL;
    for (int i = 0; i < space->array_count; i++) {
        const SpaceArray *array = &space->arrays[i];
        if (array->is_result || is_replicated(space, array) ||
            !may_follow(splitter, array->value) || !is_major(space, array) ||
            (space->only_moves_data && is_cut_across(splitter, space, array)))
            continue;
        const ResultTiling *tiling = tiling_of(splitter, array->value->source);
        if (cutting_adopt(splitter, space, array, &tiling->grid) && tiling->device_set &&
            (!largest || array->bytes > largest->bytes))
            largest = array;
    }
    return largest;
}

// Arranges the devices in a grid over the space. A small space may use fewer.
static void arrange(Space *space, int devices) {
    int rank = space->shape.rank;
    double parts[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        parts[axis] = space->spread[axis] = 1;
    for (int left = devices; left > 1;) {
        int factor = smallest_factor(left);
        left /= factor;
        Axes long_enough = 0;
        Axes cut = 0;
        for (int axis = 0; axis < rank; axis++) {
            int wanted = space->spread[axis] * factor;
            long_enough |= (Axes)(space->shape.sizes[axis] >= wanted) << axis;
            cut |= (Axes)(space->grid.axes[axis].count >= wanted) << axis;
        }
        long_enough &= ~space->uncut;
        Axes free = long_enough & ~space->serial;
        Axes band = space->band_axis == NO_AXIS ? 0 : 1U << space->band_axis;
        Axes choices[] = {free & band, free & ~space->last_resort & cut, free & ~space->last_resort,
                          free, long_enough & cut};
        int axis = NO_AXIS;
        for (size_t i = 0; i < COUNT_OF(choices) && axis == NO_AXIS; i++)
            axis = cutting_cheapest_axis(space, choices[i], parts, false, 1);
        if (axis != NO_AXIS)
            parts[axis] = space->spread[axis] *= factor;
    }
    space->devices = space_spread_over(space, axes_all(rank));
}

// As square a grid as there is, over two axes: the same for every operation, so that their blocks
// line up.
static void arrange_cyclically(Space *space, int devices, Axes axes) {
    int rows = process_grid_rows(devices);
    for (int axis = 0; axis < space->shape.rank; axis++)
        space->spread[axis] = !axes_have(axes, axis)        ? 1
                              : axis == __builtin_ctz(axes) ? rows
                                                            : devices / rows;
    space->devices = devices;
    space->cyclic = axes;
}

// Along one axis of the result, if the space can be cut there by itself.
static void arrange_in_panels(Space *space, int devices, int result_axis) {
    const SpaceArray *result = space->arrays;
    int along = result->axes[result->value->map[result_axis].axis];
    if (along == NO_AXIS || axes_have(space->uncut | space->tied_axes, along))
        return;
    for (int axis = 0; axis < space->shape.rank; axis++)
        space->spread[axis] = axis == along ? devices : 1;
    space->devices = devices;
    space->panel_axis = 1U << along;
}

// How many devices hold an operand, or can be expected to.
static int holders(const Splitter *splitter, const SpaceArray *array, bool is_tentative) {
    const Node *source = array->value->source->node;
    const ResultTiling *tiling = tiling_of(splitter, array->value->source);
    if (source->kind == NODE_INPUT || (is_tentative && facts_of(splitter, source)->is_divisible))
        return MACHINE_MAX_DEVICES;
    return tiling && tiling->device_set ? __builtin_popcountll(tiling->device_set) : 1;
}

// What the busiest link carries, for each run, because the space is arranged as it is.
static double moved_bytes(const Splitter *splitter, const Space *space, bool is_tentative) {
    const SplitFacts *facts = facts_of(splitter, splitter->node);
    double moved = 0;
    for (int i = 0; i < space->array_count; i++) {
        const SpaceArray *array = &space->arrays[i];
        if (array->bytes == 0)
            continue;
        int parts = space_spread_over(space, array->spanned);
        double repeats = (double)space->devices / parts;
        double block = array->bytes / parts;
        if (array->is_result) {
            bool is_gathered = facts->preference && facts->preference->devices == 1;
            moved += block * (repeats - 1) + (is_gathered ? array->bytes - block : 0);
            continue;
        }
        int held = holders(splitter, array, is_tentative);
        double bytes = held < space->devices ? block * (space->devices - held) / held
                       : repeats > 1         ? block
                                             : 0;
        // What a loop does not change moves once.
        double runs = facts_of(splitter, array->value->source->node)->runs;
        moved += bytes * fmin(runs / facts->runs, 1);
    }
    return moved;
}

// Of the divisors of `most`, the number of devices on which that much work ends soonest.
static int fastest_device_count(const Splitter *splitter, Space *space, int most, double seconds,
                                bool is_tentative) {
    const Machine *machine = splitter->machine;
    int best = 1;
    double least = seconds;
    for (int devices = 2; devices <= most; devices++) {
        Link link = machine_link_among(machine, devices);
        double launches = machine_sharing_seconds(machine, devices);
        if (most % devices != 0 || !cutting_is_worthwhile(splitter, seconds, devices))
            continue;
        arrange(space, devices);
        double taken = seconds / space->devices + launches +
                       moved_bytes(splitter, space, is_tentative) / link.bytes_per_second;
        if (taken < least) {
            least = taken;
            best = devices;
        }
    }
    return best;
}

// Two operations on one large array do best to share all the devices, and so its blocks.
static bool shares_operand(const Splitter *splitter, const Space *space) {
    for (int i = 0; i < space->array_count; i++) {
        const SpaceArray *array = &space->arrays[i];
        if (!array->is_result && array->bytes > 0 && is_major(space, array) &&
            facts_of(splitter, array->value->source->node)->uses > 1)
            return true;
    }
    return false;
}

static bool is_oversize(const Splitter *splitter, const Space *space) {
    for (int i = 0; i < space->array_count; i++)
        if (space->arrays[i].bytes > splitter->block_bytes)
            return true;
    return false;
}

static int count_devices(const Splitter *splitter, Space *space,
                         const ShardingPreference *preference, bool is_tentative) {
    const SplitFacts *facts = facts_of(splitter, splitter->node);
    int all = splitter->machine->device_count;
    if (all == 1 || splitter->node->origin->device >= 0)
        return 1;
    bool is_preferred = preference && preference->devices > 1;
    bool must_cut = is_oversize(splitter, space);
    int most = is_preferred ? preference->devices : space->only_moves_data ? all : facts->share;
    // Side by side on several nodes, each would need all of the array.
    if (!is_preferred && (most > 1 || must_cut || machine_has_nodes(splitter->machine, all)) &&
        shares_operand(splitter, space))
        most = all;
    if (must_cut)
        return most;
    double seconds = (space->only_moves_data ? 0 : facts->seconds) +
                     (is_preferred ? preference->seconds / facts->runs : 0);
    return fastest_device_count(splitter, space, most, seconds, is_tentative);
}

// The first of the consecutive devices that have been given least so far.
static int idlest_group(Splitter *splitter, int devices) {
    int best = 0;
    double least = INFINITY;
    for (int first = 0; first + devices <= splitter->machine->device_count; first += devices) {
        double busy = 0;
        for (int device = first; device < first + devices; device++)
            busy += splitter->busy_seconds[device];
        // Devices are chosen from the last node to the first.
        if (busy <= least) {
            least = busy;
            best = first;
        }
    }
    return best;
}

static int choose_first_device(Splitter *splitter, const ShardingPreference *preference,
                               int devices, bool is_tentative) {
    SplitFacts *facts = facts_of(splitter, splitter->node);
    if (preference && preference->devices == devices && preference->first_device >= 0)
        facts->first_device = preference->first_device;
    else if (is_tentative)
        facts->first_device = idlest_group(splitter, devices);
    int first = (int)smaller(facts->first_device - facts->first_device % devices,
                             splitter->machine->device_count - devices);
    for (int device = first; is_tentative && device < first + devices; device++)
        splitter->busy_seconds[device] += facts->seconds * facts->runs / devices;
    return first;
}

// Whether the work runs where the operand is, because moving the operand would take longer.
static bool runs_at_operand(const Splitter *splitter, const SpaceArray *array, int devices) {
    const SplitFacts *facts = facts_of(splitter, splitter->node);
    double runs = fmin(facts_of(splitter, array->value->source->node)->runs, facts->runs);
    return __builtin_popcountll(tiling_of(splitter, array->value->source)->device_set) >= devices &&
           (devices == 1 || runs < facts->runs ||
            2 * array->bytes /
                    machine_link_among(splitter->machine, splitter->machine->device_count)
                        .bytes_per_second >
                facts->seconds);
}

// An input of a distributed call, and the elementwise work between them, are made in the call's
// tiles, so that each rank reads its own. A product would be slow in so many.
static bool takes_tiles(const Splitter *splitter, const Space *space,
                        const ShardingPreference *preference) {
    const Node *node = splitter->node;
    return preference && preference->tile && space->shape.rank == 2 && node->origin->device < 0 &&
           (node->kind == NODE_INPUT || node_is_map(node));
}

static void arrange_in_tiles(Splitter *splitter, Space *space,
                             const ShardingPreference *preference) {
    space->grid = preference->grid;
    cutting_fit(splitter, space);
    arrange_cyclically(space, splitter->machine->device_count, axes_all(2));
    space->anchor = NULL;
    space->first_device = 0;
    space->tile = preference->tile;
}

void space_choose(Splitter *splitter, Space *space, bool is_tentative) {
    const ShardingPreference *preference = preferences_for_node(splitter, space);
    if (takes_tiles(splitter, space, preference)) {
        arrange_in_tiles(splitter, space, preference);
        return;
    }
    const SpaceArray *followed = is_tentative ? NULL : follow_operands(splitter, space);
    int devices = count_devices(splitter, space, preference, is_tentative);
    // The number of LU's tiles is the square of that of its panels, so it takes no further cuts.
    if (preference && !space->panel_axis &&
        (preference->is_mandatory || devices > 1 ||
         facts_of(splitter, splitter->node)->scales_blocks ||
         space->arrays[0].bytes > splitter->block_bytes))
        cutting_adopt(splitter, space, &space->arrays[0], &preference->grid);
    cutting_fit(splitter, space);

    space->anchor = NULL;
    space->cyclic = 0;
    space->first_device = splitter->node->origin->device;
    arrange(space, 1);
    if (splitter->machine->device_count == 1 || space->first_device >= 0)
        return;
    bool is_factorisation = space->last_resort != 0 && devices > 1;
    if (followed && !is_factorisation && runs_at_operand(splitter, followed, devices)) {
        space->anchor = followed;
        return;
    }
    if (devices == 1 && !is_oversize(splitter, space))
        return;
    arrange(space, devices);
    Axes matrix = space_matrix_axes(space);
    bool shares_matrix = space_spread_over(space, matrix) == devices;
    if (matrix && devices > 1 && shares_matrix &&
        ((preference && preference->cyclic) || (space->is_triangle && space->tied_axes == matrix)))
        arrange_cyclically(space, devices, matrix);
    else if (preference && preference->panel_axis && preference->devices == devices)
        arrange_in_panels(space, devices, __builtin_ctz(preference->panel_axis));
    space->cyclic |=
        space->serial | space->panel_axis | (space->is_triangle ? space->tied_axes : 0);
    space->first_device = choose_first_device(splitter, preference, devices, is_tentative);
    cutting_divide_among_devices(splitter, space);
    if (space->is_triangle)
        cutting_balance(splitter, space);
}
