// Splits the sparse primitives into bands of rows, and a product also by its columns. The first
// axis of the space runs over the entries, so that the bands are equal in those and not in their
// rows.
#include "ir/sparse.h"
#include "ir/graph/value.h"
#include "ir/pattern.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

#include <math.h>

enum { ENTRY, COLUMN };

static int starts_operand(const Node *node) {
    return node->primitive == PRIMITIVE_SPMM ? SPMM_STARTS : SPREDUCE_STARTS;
}

static const Pattern *pattern_of(const Node *node) {
    return node->operands.items[starts_operand(node)]->source->node->array->pattern;
}

static bool is_dense_factor(const Node *node, int operand) {
    return node->primitive == PRIMITIVE_SPMM && operand == SPMM_DENSE;
}

static void describe(Splitter *splitter, Node *node, Space *space) {
    static const int by_columns[] = {NO_AXIS, COLUMN};
    Shape shape = *node->results[0].shape;
    shape.sizes[ENTRY] = pattern_entries(pattern_of(node));
    space_begin(splitter, space, &shape);
    space_add_array(space, node_value(splitter->graph, node), by_columns, true);
    // Each entry brings its share of the result's rows.
    space->arrays[0].spanned |= 1U << ENTRY;
    space->arrays[0].point_bytes /= (double)shape.sizes[ENTRY];
    for (int i = 0; i < node->operands.count; i++)
        if (i != starts_operand(node))
            space_add_array(space, node->operands.items[i],
                            is_dense_factor(node, i) ? by_columns : NULL, false);
    space->band_axis = ENTRY;
}

// Moves each cut back to the start of its row.
static void cut_between_rows(Splitter *splitter, Node *node, Space *space) {
    const Pattern *pattern = pattern_of(node);
    Cuts *cuts = &space->grid.axes[ENTRY];
    Bounds bounds = {0};
    for (int piece = 1; piece < cuts->count; piece++)
        LIST_PUSH(splitter->scratch, bounds,
                  pattern->starts[pattern_row_from(pattern, cuts->bounds[piece] + 1) - 1]);
    *cuts = cuts_at(splitter->scratch, &bounds, pattern_entries(pattern), 1);
}

// The result's grid. A band of many empty rows is cut again, so that its block of the result fits.
static Grid result_grid(Splitter *splitter, const Node *node, const Space *space) {
    const Pattern *pattern = pattern_of(node);
    Grid grid = space->grid;
    double row_bytes = (double)dtype_size(node->results[0].dtype) *
                       (grid.rank > COLUMN ? (double)grid.axes[COLUMN].longest : 1);
    int64_t most = (int64_t)fmin(fmax(splitter->block_bytes / row_bytes, 1), (double)pattern->rows);
    const Cuts *entries = &space->grid.axes[ENTRY];
    Bounds bounds = {0};
    for (int piece = 0; piece < entries->count; piece++) {
        int64_t first = pattern_row_from(pattern, entries->bounds[piece]);
        int64_t end = piece + 1 < entries->count
                          ? pattern_row_from(pattern, entries->bounds[piece + 1])
                          : pattern->rows;
        int64_t step = divide_up(end - first, divide_up(end - first, most));
        for (int64_t row = first; row < end; row += step)
            LIST_PUSH(splitter->scratch, bounds, row);
    }
    grid.axes[0] = cuts_at(splitter->scratch, &bounds, pattern->rows, 1);
    return grid;
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    Graph *graph = splitter->graph;
    const Pattern *pattern = pattern_of(node);
    Grid grid = result_grid(splitter, node, space);
    if (!splitter_may_make(splitter, grid_count(&grid)))
        return;
    ResultTiling *tiling = blocks_new_tiling(splitter, node->results, &grid);
    const Cuts *bands = &space->grid.axes[ENTRY];
    Cell cell = {0};
    Cell in_space = {0};
    do {
        int64_t first = grid_corner(&grid, &cell, 0);
        int64_t end = first + cuts_length(&grid.axes[0], cell.at[0]);
        // A band without entries gets one, which it ignores.
        int64_t entry = smaller(pattern->starts[first], pattern_entries(pattern) - 1);
        int64_t entries = larger(pattern->starts[end] - pattern->starts[first], 1);
        while (bands->bounds[in_space.at[ENTRY] + 1] <= entry)
            in_space.at[ENTRY]++;
        in_space.at[COLUMN] = cell.at[COLUMN];
        int device = space_device(splitter, space, &in_space);
        Values operands = {0};
        for (int i = 0; i < node->operands.count; i++) {
            const Value *whole = node->operands.items[i];
            const Value *part =
                is_dense_factor(node, i)
                    ? value_slice(graph, whole, COLUMN, grid_corner(&grid, &cell, COLUMN),
                                  cuts_length(&grid.axes[COLUMN], cell.at[COLUMN]))
                : i == starts_operand(node) ? value_slice(graph, whole, 0, first, end - first + 1)
                                            : value_slice(graph, whole, 0, entry, entries);
            LIST_PUSH(graph->arena, operands, blocks_fetch(splitter, part, device));
        }
        Node *band = nodes_add_block(splitter, node, &grid, &cell, device);
        band->operands = operands;
        band->call->settings.longest_row = larger(pattern_longest_row(pattern, first, end), 1);
        blocks_put(tiling, &cell, node_value(graph, band), device);
    } while (grid_next(&grid, axes_all(grid.rank), &cell) && !splitter_is_exhausted(splitter));
}

const SplitMethod method_sparse = {describe, emit, cut_between_rows};
