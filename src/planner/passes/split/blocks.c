#include "planner/passes/split/blocks.h"

#include "ir/graph/value.h"

#include <inttypes.h>

// A part of an input's block that is less than this share of it is read by itself.
#define MIN_VIEWED_SHARE 0.25

ResultTiling *blocks_new_tiling(Splitter *splitter, const Result *result, const Grid *grid) {
    size_t count = (size_t)grid_count(grid);
    ResultTiling *tiling = ARENA_MAKE(splitter->scratch, ResultTiling, *grid,
                                      ARENA_NEW(splitter->scratch, const Value *, count),
                                      ARENA_NEW(splitter->scratch, int, count));
    facts_of(splitter, result->node)->tilings[result - result->node->results] = tiling;
    return tiling;
}

void blocks_put(ResultTiling *tiling, const Cell *cell, const Value *block, int device) {
    int index = grid_index(&tiling->grid, cell);
    tiling->blocks[index] = block;
    tiling->devices[index] = device;
    if (device >= 0)
        tiling->device_set |= UINT64_C(1) << device;
}

int blocks_device(const Splitter *splitter, const Value *value) {
    const ResultTiling *tiling = tiling_of(splitter, value->source);
    if (!tiling)
        return node_device(value->source->node);
    Cell cell = {0};
    grid_locate(&tiling->grid, value, &cell);
    return tiling->devices[grid_index(&tiling->grid, &cell)];
}

bool blocks_are_worth_following(const Splitter *splitter, const Value *value) {
    const ResultTiling *tiling = tiling_of(splitter, value->source);
    if (!tiling || grid_count(&tiling->grid) == 1)
        return false;
    double bytes = value_distinct_bytes(value);
    return bytes > splitter->block_bytes ||
           blocks_outweigh_launches(splitter, bytes, grid_count(&tiling->grid));
}

bool blocks_cut_at_edges(Splitter *splitter, const Value *value, Grid *grid, double most) {
    if (!blocks_are_worth_following(splitter, value) || value->source->node->kind == NODE_INPUT)
        return true;
    Grid edges = blocks_grid(splitter, value);
    for (int axis = 0; axis < smaller(grid->rank, edges.rank); axis++)
        grid->axes[axis] = cuts_unite(splitter->scratch, &grid->axes[axis], &edges.axes[axis]);
    return grid_count(grid) <= most;
}

// A value without its broadcasts and conjugation, and with its axes in the order of its source's,
// so that one copy serves a matrix and its transpose.
typedef struct CanonicalView {
    const Value *value;
    AxisSource back[SHAPE_MAX_RANK]; // as for value_remap, from this to the value that it was
} CanonicalView;

static CanonicalView canonical_view(Graph *graph, const Value *value) {
    CanonicalView canonical = {0};
    AxisSource map[SHAPE_MAX_RANK];
    for (int axis = 0; axis < SHAPE_MAX_RANK; axis++)
        map[axis] = (AxisSource){.axis = NO_AXIS};
    Shape shape = {0};
    Axes left = value_varying_axes(value);
    for (int stored = 0; stored < value->source->shape->rank; stored++) {
        int axis = value->map[stored].axis;
        if (axis == NO_AXIS || !axes_have(left, axis))
            continue;
        left &= ~(1U << axis);
        map[axis] = value_identity_map[shape.rank];
        canonical.back[shape.rank] = value_identity_map[axis];
        shape.sizes[shape.rank++] = value->shape->sizes[axis];
    }
    Value *plain = value_remap(graph, value, &shape, map);
    plain->conjugated = false;
    canonical.value = plain;
    return canonical;
}

// `stand_in` seen through `map`, in the place of `value`.
static const Value *in_place_of(Graph *graph, const Value *value, const Value *stand_in,
                                const AxisSource *map) {
    Value *seen = value_remap(graph, stand_in, value->shape, map);
    seen->conjugated = value->conjugated;
    return seen;
}

typedef struct CopyKey {
    char chars[64 + SHAPE_MAX_RANK * 80];
    size_t length;
} CopyKey;

static void key_add(CopyKey *key, int64_t number) {
    key->length += (size_t)snprintf(key->chars + key->length, sizeof key->chars - key->length,
                                    "%" PRIx64 " ", (uint64_t)number);
}

// Copies for different `owner`s are kept apart.
static CopyKey key_of_copy(const Value *value, const void *owner) {
    CopyKey key = {0};
    key_add(&key, (intptr_t)value->source);
    key_add(&key, (intptr_t)owner);
    for (int axis = 0; axis < value->source->shape->rank; axis++) {
        AxisSource from = value->map[axis];
        key_add(&key, from.axis + 1);
        key_add(&key, from.start);
        key_add(&key, from.step);
        key_add(&key, from.axis == NO_AXIS ? 1 : value->shape->sizes[from.axis]);
    }
    return key;
}

static Node *remember(Splitter *splitter, const CopyKey *key, Node *node) {
    table_put(splitter->scratch, &splitter->copies,
              arena_substring(splitter->scratch, key->chars, key->length), node);
    return node;
}

// Transfers move whole buffers, so a small part of one is first copied out where it lies.
static const Value *extract_for(Splitter *splitter, const Value *value, int device) {
    const Node *holder = value->source->node;
    double bytes = value_distinct_bytes(value);
    double spared = result_bytes(value->source) - bytes;
    if (splitter->machine->device_count == 1 || node_device(holder) == device || spared < bytes ||
        !blocks_outweigh_launches(splitter, spared, 1))
        return value;
    CanonicalView canonical = canonical_view(splitter->graph, value);
    CopyKey key = key_of_copy(canonical.value, NULL);
    Node *copy = table_get(&splitter->copies, key.chars);
    if (!copy)
        copy =
            remember(splitter, &key,
                     nodes_add_copy(splitter, site_after(holder), canonical.value)->source->node);
    return in_place_of(splitter->graph, value, node_value(splitter->graph, copy), canonical.back);
}

static Node *assemble(Splitter *splitter, const ResultTiling *tiling, const Value *value,
                      Site site) {
    Grid pieces = grid_through(splitter->scratch, &tiling->grid, value);
    Node *whole = NULL;
    Cell cell = {0};
    do {
        AxisSource window[SHAPE_MAX_RANK] = {0};
        for (int axis = 0; axis < pieces.rank; axis++)
            window[axis] = (AxisSource){axis, grid_corner(&pieces, &cell, axis), 1};
        const Value *piece =
            blocks_fetch(splitter, grid_slice(splitter->graph, &pieces, &cell, value), site.device);
        whole = nodes_add_window(splitter, site, piece,
                                 whole ? node_value(splitter->graph, whole) : NULL, value->shape,
                                 window);
    } while (grid_next(&pieces, axes_all(pieces.rank), &cell));
    return whole;
}

static const Value *fetch_assembled(Splitter *splitter, const ResultTiling *tiling,
                                    const Value *value, int device) {
    // A step's `after:` and `device:` do not hold for other steps, nor outside its body.
    const Node *owner = origin_is_pinned(splitter->node->origin) ? splitter->node : NULL;
    Site site = owner ? site_here(splitter, device) : site_after(value->source->node);
    site.origin = splitter->node->origin;
    site.device = device;
    CanonicalView canonical = canonical_view(splitter->graph, value);
    CopyKey key = key_of_copy(canonical.value, owner);
    Node *whole = table_get(&splitter->copies, key.chars);
    if (!whole)
        whole = remember(splitter, &key, assemble(splitter, tiling, canonical.value, site));
    return in_place_of(splitter->graph, value, node_value(splitter->graph, whole), canonical.back);
}

static const Value *view_in_block(Splitter *splitter, const ResultTiling *tiling, const Cell *cell,
                                  const Value *value) {
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < tiling->grid.rank; axis++) {
        map[axis] = value->map[axis];
        map[axis].start -= grid_corner(&tiling->grid, cell, axis);
    }
    return in_place_of(splitter->graph, value, tiling->blocks[grid_index(&tiling->grid, cell)],
                       map);
}

// The least box of its source that holds the value, and the map from that box to the value.
static Box enclosing_box(const Value *value, AxisSource *map) {
    Box box = value_box(value);
    for (int axis = 0; axis < box.shape.rank; axis++) {
        AxisSource from = value->map[axis];
        int64_t last = box.shape.sizes[axis] - 1;
        map[axis] = last == 0       ? (AxisSource){.axis = NO_AXIS}
                    : from.step > 0 ? (AxisSource){from.axis, 0, 1}
                                    : (AxisSource){from.axis, last, -1};
    }
    return box;
}

static Node *add_read(Splitter *splitter, const Node *input, const Box *part) {
    Box *box = ARENA_NEW(splitter->graph->arena, Box, 1);
    *box = input->box ? *input->box : box_whole(&part->whole);
    box->shape = part->shape;
    for (int axis = 0; axis < part->shape.rank; axis++) {
        box->corner[axis] += box->step[axis] * part->corner[axis];
        box->step[axis] = part->shape.sizes[axis] > 1 ? box->step[axis] * part->step[axis] : 1;
    }
    Node *node = nodes_add_like(splitter, input, ANY_DEVICE);
    node->box = box;
    node->results[0].shape = graph_shape(splitter->graph, &part->shape);
    return node;
}

// Of the devices that use a box, the one that has least to read reads it for them all.
static void choose_reader(Splitter *splitter, Node *read, int device) {
    double bytes = result_bytes(read->results);
    double *loads = splitter->read_bytes;
    if (device < 0 || (read->device >= 0 && loads[device] + bytes >= loads[read->device]))
        return;
    if (read->device >= 0)
        loads[read->device] -= bytes;
    loads[device] += bytes;
    read->device = device;
}

static Node *read_box(Splitter *splitter, Node *input, const Box *box, int device) {
    if (shape_equal(&box->shape, &box->whole))
        return input;
    facts_of(splitter, input)->is_read_in_boxes = true;
    CopyKey key = {0};
    key_add(&key, -input->id);
    for (int axis = 0; axis < box->shape.rank; axis++) {
        key_add(&key, box->corner[axis]);
        key_add(&key, box->step[axis]);
        key_add(&key, box->shape.sizes[axis]);
    }
    Node *read = table_get(&splitter->copies, key.chars);
    read = read ? read : remember(splitter, &key, add_read(splitter, input, box));
    choose_reader(splitter, read, device);
    return read;
}

static const Value *fetch_input(Splitter *splitter, ResultTiling *tiling, const Value *value,
                                int device) {
    bool is_shared_out = device >= 0 && splitter->machine->device_count > 1 &&
                         blocks_outweigh_launches(splitter, result_bytes(value->source), 1);
    if (!tiling && !is_shared_out && !facts_of(splitter, value->source->node)->is_read_in_boxes &&
        !splitter_is_large(splitter, result_bytes(value->source)))
        return value;
    AxisSource map[SHAPE_MAX_RANK] = {0};
    Box box = enclosing_box(value, map);
    double bytes = (double)shape_count(&box.shape) * (double)dtype_size(value_dtype(value));
    Cell cell = {0};
    bool is_within = tiling && grid_locate(&tiling->grid, value, &cell);
    // The box around a diagonal is mostly waste.
    if (tiling && !is_within && bytes > value_distinct_bytes(value))
        return fetch_assembled(splitter, tiling, value, device);
    const Value **block = is_within ? &tiling->blocks[grid_index(&tiling->grid, &cell)] : NULL;
    if (block && *block && (*block)->source->node->device == device &&
        bytes >= MIN_VIEWED_SHARE * result_bytes((*block)->source))
        return view_in_block(splitter, tiling, &cell, value);
    const Value *read =
        node_value(splitter->graph, read_box(splitter, value->source->node, &box, device));
    if (block) {
        Shape shape = grid_cell_shape(&tiling->grid, &cell);
        *block = shape_equal(&shape, &box.shape) ? read : *block;
    }
    return in_place_of(splitter->graph, value, read, map);
}

const Value *blocks_fetch(Splitter *splitter, const Value *value, int device) {
    const Node *node = value->source->node;
    if (!node)
        return value;
    ResultTiling *tiling = tiling_of(splitter, value->source);
    if (node->kind == NODE_INPUT && node->id < splitter->old_count)
        return fetch_input(splitter, tiling, value, device);
    if (!tiling)
        return extract_for(splitter, value, device);
    Cell cell = {0};
    if (!grid_locate(&tiling->grid, value, &cell))
        return fetch_assembled(splitter, tiling, value, device);
    return extract_for(splitter, view_in_block(splitter, tiling, &cell, value), device);
}
