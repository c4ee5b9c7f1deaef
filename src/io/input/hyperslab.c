#include "io/input/hyperslab.h"

bool hyperslab_read(hid_t space, Hyperslab *slab) {
    *slab = (Hyperslab){.rank = H5Sget_simple_extent_ndims(space)};
    H5S_sel_type type = H5Sget_select_type(space);
    bool read = slab->rank >= 0 && type != H5S_SEL_ERROR;
    if (type == H5S_SEL_HYPERSLABS && H5Sis_regular_hyperslab(space) > 0) {
        slab->kind = SELECTS_GRID;
        read &= H5Sget_regular_hyperslab(space, slab->start, slab->stride, slab->count,
                                         slab->block) >= 0;
    } else if (type != H5S_SEL_ALL) {
        slab->kind = SELECTS_OTHER;
        slab->points = H5Sget_select_npoints(space);
        read &= slab->points == 0 || H5Sget_select_bounds(space, slab->start, slab->last) >= 0;
    }
    return H5Sclose(space) >= 0 && read;
}

static int64_t indices_within(const Hyperslab *grid, int axis, int64_t size) {
    if (grid->start[axis] >= (hsize_t)size || grid->count[axis] == 0)
        return 0;
    hsize_t reach = (hsize_t)size - grid->start[axis];
    hsize_t stride = grid->stride[axis];
    hsize_t before = grid->count[axis] == 1 || stride == 0 ? 0 : (reach - 1) / stride;
    before = before < grid->count[axis] ? before : grid->count[axis] - 1;
    reach -= before * stride;
    return (int64_t)(before * grid->block[axis] +
                     (reach < grid->block[axis] ? reach : grid->block[axis]));
}

int64_t hyperslab_count_within(const Hyperslab *slab, const Shape *shape) {
    if (slab->kind == SELECTS_ALL)
        return shape_count(shape);
    if (slab->rank != shape->rank)
        return -1;
    int64_t elements = slab->kind == SELECTS_GRID ? 1 : slab->points;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (slab->kind == SELECTS_GRID)
            elements *= indices_within(slab, axis, shape->sizes[axis]);
        else if (slab->last[axis] >= (hsize_t)shape->sizes[axis])
            return -1;
    }
    return elements;
}

int64_t hyperslab_extent(const Hyperslab *slab, int axis, int64_t size) {
    if (slab->kind == SELECTS_ALL)
        return size;
    if (slab->kind == SELECTS_GRID)
        return indices_within(slab, axis, size);
    hsize_t span = slab->last[axis] - slab->start[axis] + 1;
    return span < (hsize_t)size ? (int64_t)span : size;
}

bool hyperslab_as_box(const Hyperslab *slab, const Shape *shape, Box *box) {
    *box = box_whole(shape);
    if (slab->kind == SELECTS_ALL)
        return shape_count(shape) > 0;
    if (slab->kind != SELECTS_GRID || slab->rank != shape->rank)
        return false;
    for (int axis = 0; axis < shape->rank; axis++) {
        hsize_t count = slab->count[axis];
        hsize_t block = slab->block[axis];
        bool is_dense = count == 1 || slab->stride[axis] == block;
        hsize_t within = (hsize_t)indices_within(slab, axis, shape->sizes[axis]);
        if (within == 0 || within % count != 0 || within / count != block ||
            (!is_dense && block > 1))
            return false;
        box->corner[axis] = (int64_t)slab->start[axis];
        box->step[axis] = is_dense ? 1 : (int64_t)slab->stride[axis];
        box->shape.sizes[axis] = (int64_t)within;
    }
    return true;
}

int hyperslab_endless_axis(const Hyperslab *slab) {
    for (int axis = 0; axis < slab->rank; axis++)
        if (slab->count[axis] == H5S_UNLIMITED || slab->block[axis] == H5S_UNLIMITED)
            return axis;
    return -1;
}
