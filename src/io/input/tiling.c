#include "io/input/tiling.h"

#include "base/numbers.h"

// How many intervals of this size, from the origin, it takes to cover the box on an axis.
static int64_t intervals(const Tiling *tiling, int axis, int64_t size) {
    const Box *box = &tiling->box;
    int64_t last = box->corner[axis] + (box->shape.sizes[axis] - 1) * box->step[axis];
    return (last - tiling->origin[axis]) / size + 1;
}

static void measure(Tiling *tiling, const Shape *chunk) {
    const Box *box = &tiling->box;
    tiling->count = tiling->most_chunks = tiling->most_elements = 1;
    for (int axis = 0; axis < chunk->rank; axis++) {
        int64_t size = tiling->sizes[axis];
        int64_t unit = chunk->sizes[axis];
        int64_t elements = smaller(divide_up(size, box->step[axis]), box->shape.sizes[axis]);
        tiling->count *= intervals(tiling, axis, size);
        tiling->most_elements *= elements;
        tiling->most_chunks *=
            smaller(elements, smaller(size / unit, intervals(tiling, axis, unit)));
    }
}

Tiling tiling_new(const Box *box, const Shape *chunk, int64_t chunks_wanted) {
    Tiling tiling = {*box};
    for (int axis = 0; axis < chunk->rank; axis++) {
        int64_t unit = chunk->sizes[axis];
        // No less than a step, so that no tile is empty.
        tiling.sizes[axis] = round_up(box->step[axis], unit);
        tiling.origin[axis] = box->corner[axis] / unit * unit;
    }
    measure(&tiling, chunk);
    for (int axis = chunk->rank - 1; axis >= 0; axis--) {
        tiling.sizes[axis] *= clamp(chunks_wanted / tiling.most_chunks, 1,
                                    intervals(&tiling, axis, tiling.sizes[axis]));
        measure(&tiling, chunk);
    }
    return tiling;
}

Tile tiling_tile(const Tiling *tiling, int64_t index) {
    const Box *box = &tiling->box;
    Tile tile = {box_whole(&box->shape), *box};
    for (int axis = box->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = tiling->sizes[axis];
        int64_t step = box->step[axis];
        int64_t count = intervals(tiling, axis, size);
        int64_t start = tiling->origin[axis] + index % count * size - box->corner[axis];
        int64_t first = divide_up(larger(start, 0), step);
        int64_t end = smaller(divide_up(start + size, step), box->shape.sizes[axis]);
        tile.in_box.corner[axis] = first;
        tile.in_dataset.corner[axis] += first * step;
        tile.in_box.shape.sizes[axis] = tile.in_dataset.shape.sizes[axis] = end - first;
        index /= count;
    }
    return tile;
}
