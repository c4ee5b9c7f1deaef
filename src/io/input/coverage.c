#include "io/input/coverage.h"

#include "base/numbers.h"
#include "io/input/hyperslab.h"

typedef void GridVisitor(void *context, const Hyperslab *grid);

static bool visit_blocks(hid_t space, Hyperslab *grid, GridVisitor *visit, void *context) {
    hssize_t blocks = H5Sget_select_hyper_nblocks(space);
    for (hssize_t index = 0; index < blocks; index++) {
        hsize_t corners[2 * H5S_MAX_RANK];
        if (H5Sget_select_hyper_blocklist(space, (hsize_t)index, 1, corners) < 0)
            return false;
        for (int axis = 0; axis < grid->rank; axis++) {
            grid->start[axis] = corners[axis];
            grid->block[axis] = corners[grid->rank + axis] - corners[axis] + 1;
            grid->count[axis] = 1;
        }
        visit(context, grid);
    }
    return blocks >= 0;
}

// Gives each mapping as one or more grids.
static bool visit_mappings(hid_t creation, GridVisitor *visit, void *context) {
    size_t count = 0;
    bool is_read = H5Pget_virtual_count(creation, &count) >= 0;
    for (size_t i = 0; is_read && i < count; i++) {
        SCOPED_HANDLES Handles handles = {0};
        Hyperslab slab;
        is_read = hyperslab_read(H5Pget_virtual_vspace(creation, i), &slab);
        for (int axis = 0; slab.kind == SELECTS_ALL && axis < slab.rank; axis++) {
            slab.count[axis] = 1;
            slab.block[axis] = H5S_UNLIMITED;
        }
        if (is_read && slab.kind != SELECTS_OTHER)
            visit(context, &slab);
        else if (is_read && slab.points > 0)
            is_read = visit_blocks(hdf5_keep(&handles, H5Pget_virtual_vspace(creation, i)), &slab,
                                   visit, context);
    }
    return is_read;
}

// A random weight for each element, which is a product over the axes, sums quickly over a grid.
typedef struct WeightSum {
    const Shape *shape;
    uint64_t total;
} WeightSum;

// The sum of the weights of the indices before this one, by SplitMix64's mixing function.
static uint64_t weight_before(int axis, uint64_t index) {
    uint64_t bits = (index * SHAPE_MAX_RANK + (uint64_t)axis) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return 2 * (bits ^ bits >> 31) + index; // odd weights keep all the bits of their product
}

static void add_weights(void *context, const Hyperslab *grid) {
    WeightSum *sum = context;
    uint64_t product = 1;
    for (int axis = 0; axis < sum->shape->rank; axis++) {
        uint64_t size = (uint64_t)sum->shape->sizes[axis];
        uint64_t weights = 0;
        uint64_t start = grid->start[axis];
        for (hsize_t i = 0; i < grid->count[axis] && start < size; i++) {
            uint64_t end = grid->block[axis] < size - start ? start + grid->block[axis] : size;
            weights += weight_before(axis, end) - weight_before(axis, start);
            start +=
                grid->stride[axis] > 0 && grid->stride[axis] < size ? grid->stride[axis] : size;
        }
        product *= weights;
    }
    sum->total += product;
}

bool coverage_is_exact(hid_t creation, const Shape *shape, bool *is_exact) {
    WeightSum sum = {shape};
    uint64_t whole = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        whole *= weight_before(axis, (uint64_t)shape->sizes[axis]) - weight_before(axis, 0);
    bool is_read = visit_mappings(creation, add_weights, &sum);
    *is_exact = sum.total == whole;
    return is_read;
}

static bool grid_has(const Hyperslab *grid, int axis, hsize_t index) {
    if (index < grid->start[axis] || grid->count[axis] == 0)
        return false;
    hsize_t offset = index - grid->start[axis];
    if (grid->count[axis] == 1 || grid->stride[axis] == 0)
        return offset < grid->block[axis];
    return offset / grid->stride[axis] < grid->count[axis] &&
           offset % grid->stride[axis] < grid->block[axis];
}

typedef struct FlaggedBox {
    const Box *box;
    uint8_t *flags;
} FlaggedBox;

// `position` is the row-major one within the axes before this.
static void clear_from_axis(const FlaggedBox *flagged, const Hyperslab *grid, int axis,
                            int64_t position) {
    const Box *box = flagged->box;
    if (axis == grid->rank) {
        flagged->flags[position] = 0;
        return;
    }
    int64_t size = box->shape.sizes[axis];
    int64_t first =
        divide_up(larger((int64_t)grid->start[axis] - box->corner[axis], 0), box->step[axis]);
    for (int64_t i = first; i < size; i++) {
        int64_t index = box->corner[axis] + i * box->step[axis];
        if (grid_has(grid, axis, (hsize_t)index))
            clear_from_axis(flagged, grid, axis + 1, position * size + i);
        else if (grid->count[axis] == 1)
            break;
    }
}

static void clear_flags(void *context, const Hyperslab *grid) {
    clear_from_axis(context, grid, 0, 0);
}

bool coverage_clear_mapped(hid_t creation, const Box *box, uint8_t *flags) {
    return visit_mappings(creation, clear_flags, &(FlaggedBox){box, flags});
}
