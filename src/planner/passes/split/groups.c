#include "planner/passes/split/choose.h"

#include <math.h>

// Reading that takes less than this share of the arithmetic's time hides behind it.
#define HIDDEN_SHARE 0.25

enum {
    FACTOR_BLOCKS = 4,            // that a device holds at once, with those on their way
    INNER_REFINEMENT = 4,         // of the inner axis, where that makes room
    MOST_REFINED_TERMS = 1 << 14, // more would take long to plan
};

// The last two arrays of a product's space.
static const SpaceArray *factor(const Space *space, int side) {
    return &space->arrays[space->array_count - 2 + side];
}

static bool is_read(const SpaceArray *array) {
    return array->value->source->node->kind == NODE_INPUT;
}

// A computed factor stays in the blocks in which it was made, however little of one is used.
static double held_bytes(const Splitter *splitter, const Space *space, int side) {
    return is_read(factor(space, side)) ? cutting_largest_block(space, factor(space, side))
                                        : splitter->block_bytes;
}

// How many of the blocks along an axis one device has.
static int own_blocks(const Space *space, int axis) {
    return space->anchor ? 1 : (int)divide_up(space->grid.axes[axis].count, space->spread[axis]);
}

ProductGroup groups_choose(const Splitter *splitter, const Space *space) {
    const Machine *machine = splitter->machine;
    ProductGroup group = {1, 1};
    int inner = space->shape.rank - 1;
    double memory = (double)machine->memory_bytes;
    if (splitter->node->primitive != PRIMITIVE_GEMM || !splitter->may_group ||
        space->grid.axes[inner].count == 1 ||
        fmin(factor(space, 0)->bytes, factor(space, 1)->bytes) < memory / 2)
        return group;
    double room =
        SPLIT_RESIDENT_SHARE * memory -
        FACTOR_BLOCKS * fmax(held_bytes(splitter, space, 0), held_bytes(splitter, space, 1));
    double hidden_bytes = HIDDEN_SHARE * facts_of(splitter, splitter->node)->seconds /
                          space->devices * machine->read_bytes_per_second;
    int *sides[] = {&group.columns, &group.rows}; // more of these, and A or B is read less often
    while (2 * group.rows * group.columns * cutting_largest_block(space, space->arrays) <= room) {
        double read[2];
        int widened = NO_FACTOR;
        for (int side = 0; side < 2; side++) {
            int own = own_blocks(space, inner - 1 - side);
            read[side] = factor(space, side)->bytes * (double)divide_up(own, *sides[side]);
            if (own > *sides[side] && (widened == NO_FACTOR || read[side] > read[widened]))
                widened = side;
        }
        if (widened == NO_FACTOR || read[0] + read[1] < hidden_bytes)
            break;
        *sides[widened] *= 2;
    }
    return group;
}

void groups_refine(Splitter *splitter, Node *node, Space *space) {
    double terms = INNER_REFINEMENT * grid_count(&space->grid);
    if (!splitter->may_group || terms > MOST_REFINED_TERMS ||
        !cutting_is_worthwhile(splitter, facts_of(splitter, node)->seconds, terms))
        return;
    Cuts *inner = &space->grid.axes[space->shape.rank - 1];
    Cuts coarse = *inner;
    if (coarse.count == 1 || fmax(cutting_largest_block(space, factor(space, 0)),
                                  cutting_largest_block(space, factor(space, 1))) *
                                     INNER_REFINEMENT <=
                                 splitter->block_bytes)
        return;
    ProductGroup before = groups_choose(splitter, space);
    *inner = cuts_refine(splitter->scratch, &coarse, INNER_REFINEMENT);
    ProductGroup after = groups_choose(splitter, space);
    if (after.rows * after.columns <= before.rows * before.columns)
        *inner = coarse;
}
