#include "planner/passes/split/grid.h"

#include "base/sort.h"
#include "ir/graph/value.h"

enum {
    // The libraries are fastest on multiples of this, and long pieces can spare the difference.
    ALIGNMENT = 32,
    MIN_ALIGNED_LENGTH = 16 * ALIGNMENT,
};

static Cuts from_bounds(const int64_t *bounds, int count) {
    Cuts cuts = {.count = count, .bounds = bounds};
    for (int piece = 0; piece < count; piece++)
        cuts.longest = larger(cuts.longest, cuts_length(&cuts, piece));
    return cuts;
}

Cuts cuts_none(Arena *arena, int64_t length) {
    int64_t *bounds = ARENA_NEW(arena, int64_t, 2);
    bounds[1] = length;
    return from_bounds(bounds, 1);
}

static int compare_bounds(const void *left, const void *right) {
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

Cuts cuts_at(Arena *arena, Bounds *bounds, int64_t length, int64_t gap) {
    LIST_SORT(*bounds, compare_bounds);
    int64_t *taken = ARENA_NEW(arena, int64_t, bounds->count + 2);
    int count = 0;
    LIST_EACH(bound, *bounds)
        if (smaller(*bound - taken[count], length - *bound) >= larger(gap, 1))
            taken[++count] = *bound;
    taken[++count] = length;
    return from_bounds(taken, count);
}

Cuts cuts_refine(Arena *arena, const Cuts *cuts, int factor) {
    int64_t *bounds = ARENA_NEW(arena, int64_t, (size_t)cuts->count * (size_t)factor + 1);
    int count = 0;
    for (int piece = 0; piece < cuts->count; piece++) {
        int64_t length = cuts_length(cuts, piece);
        int64_t parts = smaller(divide_up(length * factor, cuts->longest), length);
        int64_t unit = length / parts >= MIN_ALIGNED_LENGTH ? ALIGNMENT : 1;
        for (int64_t part = 1; part < parts; part++)
            bounds[++count] =
                cuts->bounds[piece] + (length * part / parts + unit / 2) / unit * unit;
        bounds[++count] = cuts->bounds[piece + 1];
    }
    return from_bounds(bounds, count);
}

static Cuts add_cuts(Arena *arena, const Cuts *kept, const Cuts *offered, int64_t gap) {
    if (offered->count == 1 || offered->bounds == kept->bounds)
        return *kept;
    int64_t *bounds = ARENA_NEW(arena, int64_t, (size_t)kept->count + (size_t)offered->count);
    int count = 0;
    for (int piece = 0, next = 1; piece < kept->count; piece++) {
        int64_t end = kept->bounds[piece + 1];
        for (; offered->bounds[next] < end; next++)
            if (smaller(offered->bounds[next] - bounds[count], end - offered->bounds[next]) >= gap)
                bounds[++count] = offered->bounds[next];
        bounds[++count] = end;
    }
    return from_bounds(bounds, count);
}

Cuts cuts_merge(Arena *arena, const Cuts *kept, const Cuts *offered) {
    int64_t gap = smaller(kept->longest, offered->longest) / SLIVERS_PER_PIECE;
    return add_cuts(arena, kept, offered, larger(gap, 1));
}

Cuts cuts_unite(Arena *arena, const Cuts *kept, const Cuts *offered) {
    return add_cuts(arena, kept, offered, 1);
}

// The piece that holds the index.
static int cuts_find(const Cuts *cuts, int64_t index) {
    return COUNT_LEADING(i, cuts->count - 1, cuts->bounds[i + 1] <= index);
}

Grid grid_whole(Arena *arena, const Shape *shape) {
    Grid grid = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        grid.axes[axis] = cuts_none(arena, shape->sizes[axis]);
    return grid;
}

// The index on an axis of the source that the value's last element has.
static int64_t last_index(const Value *value, int axis) {
    AxisSource from = value->map[axis];
    return from.start +
           (from.axis == NO_AXIS ? 0 : from.step * (value->shape->sizes[from.axis] - 1));
}

Grid grid_through(Arena *arena, const Grid *source, const Value *value) {
    Bounds bounds[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < source->rank; axis++) {
        const Cuts *cuts = &source->axes[axis];
        AxisSource from = value->map[axis];
        int first = cuts_find(cuts, from.start);
        int last = cuts_find(cuts, last_index(value, axis));
        for (int piece = first + 1; piece <= last; piece++)
            LIST_PUSH(arena, bounds[from.axis],
                      divide_up(cuts->bounds[piece] - from.start, from.step));
        for (int piece = first; piece > last; piece--)
            LIST_PUSH(arena, bounds[from.axis],
                      (from.start - cuts->bounds[piece]) / -from.step + 1);
    }
    Grid grid = {.rank = value->shape->rank};
    for (int axis = 0; axis < grid.rank; axis++)
        grid.axes[axis] = cuts_at(arena, &bounds[axis], value->shape->sizes[axis], 1);
    return grid;
}

bool grid_locate(const Grid *source, const Value *value, Cell *cell) {
    bool within = true;
    for (int axis = 0; axis < source->rank; axis++) {
        cell->at[axis] = cuts_find(&source->axes[axis], value->map[axis].start);
        within &= cell->at[axis] == cuts_find(&source->axes[axis], last_index(value, axis));
    }
    return within;
}

double grid_count(const Grid *grid) {
    double count = 1;
    for (int axis = 0; axis < grid->rank; axis++)
        count *= grid->axes[axis].count;
    return count;
}

int grid_index(const Grid *grid, const Cell *cell) {
    int index = 0;
    for (int axis = 0; axis < grid->rank; axis++)
        index = index * grid->axes[axis].count + cell->at[axis];
    return index;
}

bool grid_next(const Grid *grid, Axes axes, Cell *cell) {
    for (int axis = grid->rank - 1; axis >= 0; axis--) {
        if (!axes_have(axes, axis))
            continue;
        if (++cell->at[axis] < grid->axes[axis].count)
            return true;
        cell->at[axis] = 0;
    }
    return false;
}

Shape grid_cell_shape(const Grid *grid, const Cell *cell) {
    Shape shape = {.rank = grid->rank};
    for (int axis = 0; axis < grid->rank; axis++)
        shape.sizes[axis] = cuts_length(&grid->axes[axis], cell->at[axis]);
    return shape;
}

const Box *grid_cell_box(Arena *arena, const Grid *grid, const Cell *cell, const Shape *whole) {
    Box box = box_whole(whole);
    box.shape = grid_cell_shape(grid, cell);
    for (int axis = 0; axis < grid->rank; axis++)
        box.corner[axis] = grid_corner(grid, cell, axis);
    return ARENA_COPY(arena, &box, 1);
}

const Value *grid_slice(Graph *graph, const Grid *grid, const Cell *cell, const Value *value) {
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < grid->rank; axis++)
        map[axis] = (AxisSource){axis, grid_corner(grid, cell, axis), 1};
    Shape shape = grid_cell_shape(grid, cell);
    return value_remap(graph, value, &shape, map);
}
