// Chooses the cuts of an operation and the device of each cell. It takes over the cuts of its large
// operands and those that its costliest user wishes for, cuts further until every block fits, and
// then until every device has a share. Each new cut goes where it adds the least traffic.
#include "planner/split/blocks.h"
#include "planner/split/space.h"
#include "planner/value.h"

#include <math.h>

enum {
    MINOR_RATIO = 8,       // an operand so much smaller than another follows that one's cuts
    OVERCUT_RATIO = 4,     // so many times more cells than it needs are too many
    WISH_RATIO = 4,        // work so much smaller than a node's own has no say in its cuts
    UNEVEN_PIECES = 4,     // for each device, at which it no longer matters that some have one more
    TRIANGLE_PIECES = 4,   // for each device along a side, at which a cyclic triangle is balanced
    LAUNCHES_PER_PIECE = 8 // a piece that is cut for speed takes at least as long as so many
};

// A block of a result that is summed over is both read and written, and then joined.
#define RESULT_TRAFFIC 2.5
// What starting another run in a file or in memory costs, in bytes.
#define RUN_BYTES 4096.0

static int smallest_factor(int number) {
    int factor = 2;
    while (number % factor != 0)
        factor++;
    return factor;
}

static Axes with_twin(const Space *space, int axis) {
    return axes_have(space->twins, axis) ? space->twins : 1U << axis;
}

static int product_over(const int *counts, Axes axes, int rank) {
    int product = 1;
    for (int axis = 0; axis < rank; axis++)
        product *= axes_have(axes, axis) ? counts[axis] : 1;
    return product;
}

// The bytes that move if each axis is in so many parts, and each part fetches all that it needs.
static double traffic(const Space *space, const double *parts, double run_bytes) {
    double total = 0;
    for (int i = 0; i < space->party_count; i++) {
        const Party *party = &space->parties[i];
        double repeats = 1;
        for (int axis = 0; axis < space->shape.rank; axis++)
            repeats *= axes_have(party->spanned, axis) ? 1 : parts[axis];
        double bytes =
            party->bytes * (party->is_result ? RESULT_TRAFFIC * (repeats - 1) + 1 : repeats);
        int along = party->run_axis;
        double run = along == NO_AXIS
                         ? INFINITY
                         : party->point_bytes * (double)space->shape.sizes[along] / parts[along];
        total += bytes * (1 + run_bytes / run);
    }
    return total;
}

// Of the candidates, the axis whose division adds the least traffic; NO_AXIS if there is none.
static int cheapest_axis(const Space *space, Axes candidates, const double *parts, bool with_twins,
                         double run_bytes) {
    int best = NO_AXIS;
    double least = INFINITY;
    double before = traffic(space, parts, run_bytes);
    for (int axis = 0; axis < space->shape.rank; axis++) {
        if (!axes_have(candidates, axis))
            continue;
        Axes divided = with_twins ? with_twin(space, axis) : 1U << axis;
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
        axes |= (Axes)(space->grid.axes[axis].longest > 1) << axis;
    axes &= ~space->uncut;
    return axes & ~space->last_resort ? axes & ~space->last_resort : axes;
}

static double largest_block(const Space *space, const Party *party) {
    double bytes = party->point_bytes;
    for (int axis = 0; axis < space->shape.rank; axis++)
        bytes *= axes_have(party->spanned, axis) ? (double)space->grid.axes[axis].longest : 1;
    return bytes;
}

static void refine(Splitter *splitter, Space *space, int axis, int factor) {
    space_set_cuts(space, axis, cuts_refine(splitter->arena, &space->grid.axes[axis], factor));
}

static void cut_to_fit(Splitter *splitter, Space *space) {
    while (grid_count(&space->grid) <= SPLIT_MAX_PIECES) {
        Axes oversize = 0;
        for (int i = 0; i < space->party_count; i++)
            if (largest_block(space, &space->parties[i]) > splitter->block_bytes)
                oversize |= space->parties[i].spanned;
        if (!oversize)
            return;
        double parts[SHAPE_MAX_RANK] = {0};
        for (int axis = 0; axis < space->shape.rank; axis++)
            parts[axis] = (double)space->shape.sizes[axis] / (double)space->grid.axes[axis].longest;
        // Tiny blocks cannot have long runs, and striving for them would only multiply the tasks.
        double run_bytes = fmin(RUN_BYTES, sqrt(splitter->block_bytes));
        int axis = cheapest_axis(space, oversize & divisible_axes(space), parts, true, run_bytes);
        if (axis == NO_AXIS)
            return;
        refine(splitter, space, axis, 2);
    }
}

// The number of cells that there would be in the end, starting from that grid.
static double fitted_count(Splitter *splitter, Space *space, Grid grid) {
    Grid before = space->grid;
    space->grid = grid;
    cut_to_fit(splitter, space);
    double count = grid_count(&space->grid);
    space->grid = before;
    return count;
}

// Takes over the cuts of a grid over the party's source. It declines those that cross its own, such
// as bands where it needs tiles: to copy into other blocks is then cheaper than to work on shreds.
static bool adopt_cuts(Splitter *splitter, Space *space, const Party *party, const Grid *stored) {
    Grid before = space->grid;
    Grid seen = grid_through(splitter->arena, stored, party->value);
    for (int axis = 0; axis < seen.rank; axis++) {
        int along = party->axes[axis];
        if (along != NO_AXIS && axes_have(divisible_axes(space), along))
            space_set_cuts(space, along,
                           cuts_merge(splitter->arena, &space->grid.axes[along], &seen.axes[axis]));
    }
    if (grid_count(&space->grid) == grid_count(&before))
        return true;
    double needed = fitted_count(splitter, space, grid_whole(splitter->arena, &space->shape));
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

static double party_elements(const Party *party) {
    return party->bytes / (double)dtype_size(value_dtype(party->value));
}

static bool is_major(const Space *space, const Party *party) {
    for (int i = 0; i < space->party_count; i++)
        if (party_elements(&space->parties[i]) >= MINOR_RATIO * party_elements(party))
            return false;
    return true;
}

// Gives the largest of the operands that it follows, or NULL.
static const Party *follow_operands(Splitter *splitter, Space *space) {
    const Party *largest = NULL;
    for (int i = 0; i < space->party_count; i++) {
        const Party *party = &space->parties[i];
        if (party->is_result || !blocks_are_worth_following(splitter, party->value) ||
            !is_major(space, party))
            continue;
        const Tiling *tiling = tiling_of(splitter, party->value->source);
        if (adopt_cuts(splitter, space, party, &tiling->grid) && tiling->device_set &&
            (!largest || party->bytes > largest->bytes))
            largest = party;
    }
    return largest;
}

// The wish for the result, if it counts for enough.
static const Wish *heeded_wish(const Splitter *splitter, const Space *space) {
    const Facts *facts = facts_of(splitter, splitter->node);
    const Wish *wish = facts->wish;
    return wish && (space->is_passive || wish->seconds * WISH_RATIO >= facts->seconds * facts->runs)
               ? wish
               : NULL;
}

// The last two axes of the result, if devices can take turns along both.
static Axes matrix_axes(const Space *space) {
    const Party *result = &space->parties[0];
    int rank = result->value->shape.rank;
    if (rank < 2 || result->axes[rank - 1] == NO_AXIS || result->axes[rank - 2] == NO_AXIS)
        return 0;
    Axes axes = 1U << result->axes[rank - 1] | 1U << result->axes[rank - 2];
    return axes & space->uncut ? 0 : axes;
}

// Arranges the devices in a grid over the space. Fewer may find room.
static void arrange(Space *space, int devices) {
    int rank = space->shape.rank;
    double parts[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        parts[axis] = space->spread[axis] = 1;
    for (int left = devices; left > 1;) {
        int factor = smallest_factor(left);
        left /= factor;
        Axes roomy = 0;
        Axes cut = 0;
        for (int axis = 0; axis < rank; axis++) {
            int wanted = space->spread[axis] * factor;
            roomy |= (Axes)(space->shape.sizes[axis] >= wanted) << axis;
            cut |= (Axes)(space->grid.axes[axis].count >= wanted) << axis;
        }
        roomy &= ~space->uncut;
        Axes free = roomy & ~space->serial;
        Axes choices[] = {free & ~space->last_resort & cut, free & ~space->last_resort, free,
                          roomy & cut};
        int axis = NO_AXIS;
        for (size_t i = 0; i < COUNT_OF(choices) && axis == NO_AXIS; i++)
            axis = cheapest_axis(space, choices[i], parts, false, 1);
        if (axis != NO_AXIS)
            parts[axis] = space->spread[axis] *= factor;
    }
    space->devices = product_over(space->spread, axes_all(rank), rank);
}

// As square a grid as there is, over two axes: every operation that is asked for it agrees.
static void arrange_cyclically(Space *space, int devices, Axes axes) {
    int rows = (int)sqrt(devices);
    while (devices % rows != 0)
        rows--;
    for (int axis = 0; axis < space->shape.rank; axis++)
        space->spread[axis] = !axes_have(axes, axis)        ? 1
                              : axis == __builtin_ctz(axes) ? rows
                                                            : devices / rows;
    space->devices = devices;
    space->cyclic = axes;
}

// How many devices hold an operand, or can be expected to.
static int holders(const Splitter *splitter, const Party *party, bool is_tentative) {
    const Node *source = party->value->source->node;
    const Tiling *tiling = tiling_of(splitter, party->value->source);
    if (source->kind == NODE_INPUT || (is_tentative && facts_of(splitter, source)->is_divisible))
        return MACHINE_MAX_DEVICES;
    return tiling && tiling->device_set ? __builtin_popcountll(tiling->device_set) : 1;
}

// What the busiest link carries, for each run, because the space is arranged as it is.
static double moved_bytes(const Splitter *splitter, const Space *space, bool is_tentative) {
    const Facts *facts = facts_of(splitter, splitter->node);
    double moved = 0;
    for (int i = 0; i < space->party_count; i++) {
        const Party *party = &space->parties[i];
        if (party->bytes == 0)
            continue;
        int parts = product_over(space->spread, party->spanned, space->shape.rank);
        double repeats = (double)space->devices / parts;
        double block = party->bytes / parts;
        if (party->is_result) {
            bool is_gathered = facts->wish && facts->wish->devices == 1;
            moved += block * (repeats - 1) + (is_gathered ? party->bytes - block : 0);
            continue;
        }
        int held = holders(splitter, party, is_tentative);
        double bytes = held < space->devices ? block * (space->devices - held) / held
                       : repeats > 1         ? block
                                             : 0;
        // What a loop does not change moves once.
        double runs = facts_of(splitter, party->value->source->node)->runs;
        moved += bytes * fmin(runs / facts->runs, 1);
    }
    return moved;
}

// Of the divisors of `most`, the number of devices on which that much work ends soonest.
static int repaid_devices(const Splitter *splitter, Space *space, int most, double seconds,
                          bool is_tentative) {
    const Machine *machine = splitter->machine;
    int best = 1;
    double least = seconds;
    for (int devices = 2; devices <= most; devices++) {
        double launches = devices * machine->task_seconds + 2 * machine->transfer_seconds;
        if (most % devices != 0 || seconds / devices < LAUNCHES_PER_PIECE * machine->task_seconds)
            continue;
        arrange(space, devices);
        double taken = seconds / space->devices + launches +
                       moved_bytes(splitter, space, is_tentative) / machine->link_bytes_per_second;
        if (taken < least) {
            least = taken;
            best = devices;
        }
    }
    return best;
}

// Two operations on one large array do best to share all the devices, and so its blocks.
static bool shares_operand(const Splitter *splitter, const Space *space) {
    for (int i = 0; i < space->party_count; i++) {
        const Party *party = &space->parties[i];
        if (!party->is_result && party->bytes > 0 && is_major(space, party) &&
            facts_of(splitter, party->value->source->node)->uses > 1)
            return true;
    }
    return false;
}

static bool is_oversize(const Splitter *splitter, const Space *space) {
    for (int i = 0; i < space->party_count; i++)
        if (space->parties[i].bytes > splitter->block_bytes)
            return true;
    return false;
}

static int count_devices(const Splitter *splitter, Space *space, const Wish *wish,
                         bool is_tentative) {
    const Facts *facts = facts_of(splitter, splitter->node);
    int all = splitter->machine->device_count;
    if (all == 1 || splitter->node->origin->device >= 0)
        return 1;
    bool is_wished = wish && wish->devices > 1;
    bool must_cut = is_oversize(splitter, space);
    int most = is_wished ? wish->devices : space->is_passive ? all : facts->share;
    if (!is_wished && (most > 1 || must_cut) && shares_operand(splitter, space))
        most = all;
    if (must_cut)
        return most;
    double seconds =
        (space->is_passive ? 0 : facts->seconds) + (is_wished ? wish->seconds / facts->runs : 0);
    return repaid_devices(splitter, space, most, seconds, is_tentative);
}

// The first of the consecutive devices that have been given least so far.
static int idlest_group(Splitter *splitter, int devices) {
    int best = 0;
    double least = INFINITY;
    for (int first = 0; first + devices <= splitter->machine->device_count; first += devices) {
        double busy = 0;
        for (int device = first; device < first + devices; device++)
            busy += splitter->busy_seconds[device];
        // The pass deals from the last node to the first.
        if (busy <= least) {
            least = busy;
            best = first;
        }
    }
    return best;
}

static int choose_first_device(Splitter *splitter, const Wish *wish, int devices,
                               bool is_tentative) {
    Facts *facts = facts_of(splitter, splitter->node);
    if (wish && wish->devices == devices && wish->first_device >= 0)
        facts->first_device = wish->first_device;
    else if (is_tentative)
        facts->first_device = idlest_group(splitter, devices);
    int first = (int)smaller(facts->first_device / devices * devices,
                             splitter->machine->device_count - devices);
    for (int device = first; is_tentative && device < first + devices; device++)
        splitter->busy_seconds[device] += facts->seconds * facts->runs / devices;
    return first;
}

static void cut_to_share(Splitter *splitter, Space *space) {
    for (int axis = 0; axis < space->shape.rank; axis++) {
        const Cuts *cuts = &space->grid.axes[axis];
        int spread = space->spread[axis];
        while (cuts->count % spread != 0 && cuts->count < UNEVEN_PIECES * spread &&
               cuts->longest > 1) {
            int lacking = spread;
            for (int common = spread; common > 1 && lacking == spread; common--)
                lacking =
                    spread % common == 0 && cuts->count % common == 0 ? spread / common : spread;
            refine(splitter, space, axis, smallest_factor(lacking));
        }
    }
}

// More and smaller tiles even out a triangle, as long as a product of two outlasts their transfer.
static void cut_to_balance(Splitter *splitter, Space *space) {
    const Machine *machine = splitter->machine;
    const Facts *facts = facts_of(splitter, splitter->node);
    int axis = __builtin_ctz(space->twins);
    const Cuts *cuts = &space->grid.axes[axis];
    int devices = product_over(space->spread, space->twins, space->shape.rank);
    double element = (double)dtype_size(value_dtype(space->parties[0].value));
    while (devices > 1 && cuts->count < TRIANGLE_PIECES * devices && cuts->longest > 1) {
        double side = (double)cuts->longest / 2;
        double cells = grid_count(&space->grid) * 4;
        if (2 * side / machine->flops_per_second < element / machine->link_bytes_per_second ||
            facts->seconds / cells < LAUNCHES_PER_PIECE * machine->task_seconds)
            return;
        refine(splitter, space, axis, 2);
    }
}

// Whether the work goes to the operand, because moving that would take longer.
static bool holds_work(const Splitter *splitter, const Party *party, int devices) {
    const Facts *facts = facts_of(splitter, splitter->node);
    double runs = fmin(facts_of(splitter, party->value->source->node)->runs, facts->runs);
    return holders(splitter, party, false) >= devices &&
           __builtin_popcountll(tiling_of(splitter, party->value->source)->device_set) >= devices &&
           (devices == 1 || runs < facts->runs ||
            2 * party->bytes / splitter->machine->link_bytes_per_second > facts->seconds);
}

void space_choose(Splitter *splitter, Space *space, bool is_tentative) {
    const Wish *wish = heeded_wish(splitter, space);
    const Party *followed = is_tentative ? NULL : follow_operands(splitter, space);
    int devices = count_devices(splitter, space, wish, is_tentative);
    if (wish && (devices > 1 || space->parties[0].bytes > splitter->block_bytes))
        adopt_cuts(splitter, space, &space->parties[0], &wish->grid);
    cut_to_fit(splitter, space);

    space->anchor = NULL;
    space->cyclic = 0;
    space->first_device = splitter->node->origin->device;
    arrange(space, 1);
    if (splitter->machine->device_count == 1 || space->first_device >= 0)
        return;
    bool is_factorisation = space->last_resort != 0 && devices > 1;
    if (followed && !is_factorisation && holds_work(splitter, followed, devices)) {
        space->anchor = followed;
        return;
    }
    if (devices == 1 && !is_oversize(splitter, space))
        return;
    arrange(space, devices);
    Axes matrix = matrix_axes(space);
    bool shares_matrix = product_over(space->spread, matrix, space->shape.rank) == devices;
    if (matrix && devices > 1 && shares_matrix &&
        ((wish && wish->cyclic) || (space->is_triangle && space->twins == matrix)))
        arrange_cyclically(space, devices, matrix);
    space->cyclic |= space->serial | (space->is_triangle ? space->twins : 0);
    space->first_device = choose_first_device(splitter, wish, devices, is_tentative);
    cut_to_share(splitter, space);
    if (space->is_triangle)
        cut_to_balance(splitter, space);
}

void space_wish_for(Splitter *splitter, const Value *value, Wish wish) {
    const Result *source = value->source;
    Facts *facts = facts_of(splitter, source->node);
    if (source != source->node->results || 2 * blocks_bytes(value) < result_bytes(source) ||
        (facts->wish && facts->wish->seconds >= wish.seconds))
        return;
    Wish *stored = ARENA_NEW(splitter->arena, Wish, 1);
    *stored = wish;
    stored->grid = grid_whole(splitter->arena, &source->shape);
    for (int axis = 0; axis < source->shape.rank; axis++) {
        AxisSource from = value->map[axis];
        if (from.axis == NO_AXIS)
            continue;
        const Cuts *cuts = &wish.grid.axes[from.axis];
        Bounds bounds = {0};
        for (int piece = 1; piece < cuts->count; piece++)
            LIST_PUSH(splitter->arena, bounds,
                      from.start + from.step * cuts->bounds[piece] + (from.step < 0));
        if (cuts->count > 1)
            stored->grid.axes[axis] =
                cuts_at(splitter->arena, &bounds, source->shape.sizes[axis], 1);
    }
    facts->wish = stored;
}

void space_pass_wishes_on(Splitter *splitter, const Space *space) {
    const Facts *facts = facts_of(splitter, splitter->node);
    const Wish *own = heeded_wish(splitter, space);
    double seconds =
        fmax(space->is_passive ? 0 : facts->seconds * facts->runs, own ? own->seconds : 0);
    for (int i = 0; i < space->party_count; i++) {
        const Party *party = &space->parties[i];
        if (party->is_result || party->bytes == 0)
            continue;
        bool is_divided = product_over(space->spread, party->spanned, space->shape.rank) > 1 &&
                          (party->bytes > splitter->block_bytes ||
                           blocks_repay_tasks(splitter, party->bytes, space->devices));
        bool is_whole = space->devices == 1 && !space->is_passive;
        Axes matrix = matrix_axes(space);
        space_wish_for(
            splitter, party->value,
            (Wish){.grid = space_party_grid(splitter, space, party),
                   .devices = is_divided || is_whole ? space->devices : 0,
                   .first_device = space->first_device,
                   .cyclic = matrix && (space->cyclic & party->spanned & matrix) == matrix,
                   .seconds = seconds});
    }
}
