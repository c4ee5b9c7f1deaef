#include "planner/passes/split/choose.h"

#include <math.h>

enum {
    OVERCUT_RATIO = 4,   // so many times more cells than a space needs are too many
    UNEVEN_PIECES = 4,   // for each device, at which it no longer matters that some have one more
    TRIANGLE_PIECES = 4, // along a side for each device, at which a triangle is balanced
};

// A block of a result that is summed over is both read and written, and then joined.
#define RESULT_TRAFFIC 2.5
// What starting another run in a file or in memory costs, in bytes.
#define RUN_BYTES 4096.0

// The bytes that move if each axis is in so many parts, and each part fetches all that it needs.
static double traffic(const Space *space, const double *parts, double run_bytes) {
    double total = 0;
    for (int i = 0; i < space->array_count; i++) {
        const SpaceArray *array = &space->arrays[i];
        double repeats = 1;
        for (int axis = 0; axis < space->shape.rank; axis++)
            repeats *= axes_have(array->spanned, axis) ? 1 : parts[axis];
        double bytes =
            array->bytes * (array->is_result ? RESULT_TRAFFIC * (repeats - 1) + 1 : repeats);
        // A chunk is decoded again for each part that it reaches into.
        for (int axis = 0; axis < space->shape.rank; axis++)
            if (array->chunk[axis] > 1)
                bytes *= fmax(1, fmin(array->chunk[axis] / (double)space->shape.sizes[axis], 1) *
                                     parts[axis]);
        // Whole rows follow one another, however short they are, and each cut breaks them all.
        int along = array->run_axis;
        double breaks =
            along == NO_AXIS
                ? 0
                : (parts[along] - 1) / (array->point_bytes * (double)space->shape.sizes[along]);
        total += bytes * (1 + run_bytes * breaks);
    }
    return total;
}

int cutting_cheapest_axis(const Space *space, Axes candidates, const double *parts,
                          bool with_tied_axes, double run_bytes) {
    int best = NO_AXIS;
    double least = INFINITY;
    double before = traffic(space, parts, run_bytes);
    for (int axis = 0; axis < space->shape.rank; axis++) {
        if (!axes_have(candidates, axis))
            continue;
        Axes divided = with_tied_axes ? space_tied_to(space, axis) : 1U << axis;
        double tried[SHAPE_MAX_RANK] = {0};
        for (int other = 0; other < space->shape.rank; other++)
            tried[other] = parts[other] * (axes_have(divided, other) ? 2 : 1);
        double added = (traffic(space, tried, run_bytes) - before) / __builtin_popcount(divided);
        if (added < least) {
            least = added;
            best = axis;
        }
    }
    return best;
}

static Axes divisible_axes(const Space *space) {
    Axes axes = 0;
    for (int axis = 0; axis < space->shape.rank; axis++)
        if (space->grid.axes[axis].longest > 1)
            axes |= 1U << axis;
    axes &= ~space->uncut;
    return axes & ~space->last_resort ? axes & ~space->last_resort : axes;
}

double cutting_largest_block(const Space *space, const SpaceArray *array) {
    double bytes = array->point_bytes;
    for (int axis = 0; axis < space->shape.rank; axis++)
        bytes *= axes_have(array->spanned, axis) ? (double)space->grid.axes[axis].longest : 1;
    return bytes;
}

static void refine(Splitter *splitter, Space *space, int axis, int factor) {
    space_set_cuts(space, axis, cuts_refine(splitter->scratch, &space->grid.axes[axis], factor));
}

void cutting_fit(Splitter *splitter, Space *space) {
    while (grid_count(&space->grid) <= SPLIT_MAX_PIECES) {
        Axes oversize = 0;
        for (int i = 0; i < space->array_count; i++)
            if (cutting_largest_block(space, &space->arrays[i]) > splitter->block_bytes)
                oversize |= space->arrays[i].spanned;
        if (!oversize)
            return;
        double parts[SHAPE_MAX_RANK] = {0};
        for (int axis = 0; axis < space->shape.rank; axis++)
            parts[axis] = (double)space->shape.sizes[axis] / (double)space->grid.axes[axis].longest;
        // Tiny blocks cannot have long runs, and striving for them would only multiply the tasks.
        double run_bytes = fmin(RUN_BYTES, sqrt(splitter->block_bytes));
        int axis =
            cutting_cheapest_axis(space, oversize & divisible_axes(space), parts, true, run_bytes);
        if (axis == NO_AXIS)
            return;
        refine(splitter, space, axis, 2);
    }
}

// The number of cells that there would be in the end, starting from that grid.
static double fitted_count(Splitter *splitter, Space *space, Grid grid) {
    Grid before = space->grid;
    space->grid = grid;
    cutting_fit(splitter, space);
    double count = grid_count(&space->grid);
    space->grid = before;
    return count;
}

bool cutting_adopt(Splitter *splitter, Space *space, const SpaceArray *array, const Grid *stored) {
    Grid before = space->grid;
    Grid seen = grid_through(splitter->scratch, stored, array->value);
    for (int axis = 0; axis < seen.rank; axis++) {
        int along = array->axes[axis];
        if (along != NO_AXIS && axes_have(divisible_axes(space), along))
            space_set_cuts(
                space, along,
                cuts_merge(splitter->scratch, &space->grid.axes[along], &seen.axes[axis]));
    }
    if (grid_count(&space->grid) == grid_count(&before))
        return true;
    double needed = fitted_count(splitter, space, grid_whole(splitter->scratch, &space->shape));
    double most = OVERCUT_RATIO * fmax(needed, grid_count(&seen));
    // Between devices a copy costs transfers too, and long work can afford more launches instead.
    int devices = splitter->machine->device_count;
    double affordable = facts_of(splitter, splitter->node)->seconds /
                        (LAUNCHES_PER_PIECE * splitter->machine->task_seconds);
    most = fmax(most, fmin(affordable, devices * devices * devices));
    if (fitted_count(splitter, space, space->grid) <= most)
        return true;
    space->grid = before;
    return false;
}

void cutting_divide_among_devices(Splitter *splitter, Space *space) {
    for (int axis = 0; axis < space->shape.rank; axis++) {
        const Cuts *cuts = &space->grid.axes[axis];
        int spread = space->spread[axis];
        // Panels differ in their work, so equal numbers of them would be no more even.
        while (axes_have(space->panel_axis, axis) && cuts->count < spread && cuts->longest > 1)
            refine(splitter, space, axis, 2);
        while (!axes_have(space->panel_axis, axis) && cuts->count % spread != 0 &&
               cuts->count < UNEVEN_PIECES * spread && cuts->longest > 1) {
            int lacking = spread;
            for (int common = spread; common > 1 && lacking == spread; common--)
                lacking =
                    spread % common == 0 && cuts->count % common == 0 ? spread / common : spread;
            refine(splitter, space, axis, smallest_factor(lacking));
        }
    }
}

void cutting_balance(Splitter *splitter, Space *space) {
    const Machine *machine = splitter->machine;
    const SplitFacts *facts = facts_of(splitter, splitter->node);
    int axis = __builtin_ctz(space->tied_axes);
    const Cuts *cuts = &space->grid.axes[axis];
    int devices = space_spread_over(space, space->tied_axes);
    DType dtype = value_dtype(space->arrays[0].value);
    while (devices > 1 && cuts->count < TRIANGLE_PIECES * devices && cuts->longest > 1) {
        double side = (double)cuts->longest / 2;
        double cells = grid_count(&space->grid) * 4;
        if (2 * side / machine_flop_rate(machine, dtype) <
                (double)dtype_size(dtype) / machine_link_among(machine, devices).bytes_per_second ||
            !cutting_is_worthwhile(splitter, facts->seconds, cells))
            return;
        refine(splitter, space, axis, 2);
    }
}
