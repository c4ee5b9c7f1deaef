// Splits the sparse primitives into bands of rows, and a product also by its columns. The first
// axis of the space runs over the entries, so that the bands are equal in those and not in their
// rows.
//
// Where the entries lie near the diagonal, as in a mesh, a band of a product needs only some rows
// of the dense factor. Its indices then count from the first of those.
#include "ir/sparse.h"
#include "ir/graph/value.h"
#include "ir/pattern.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/choose.h"
#include "planner/passes/split/methods.h"

#include <inttypes.h>
#include <math.h>

enum { ENTRY, COLUMN };

// A matrix is banded if so many equal bands each need a small share of its columns, on average.
enum { SAMPLE_BANDS = 64 };
#define BANDED_SHARE 0.25

static int starts_operand(const Node *node) {
    return node->primitive == PRIMITIVE_SPMM ? SPMM_STARTS : SPREDUCE_STARTS;
}

static const Pattern *pattern_of(const Node *node) {
    return node->operands.items[starts_operand(node)]->source->node->array->pattern;
}

static bool is_dense_factor(const Node *node, int operand) {
    return node->primitive == PRIMITIVE_SPMM && operand == SPMM_DENSE;
}

// The rows of the dense factor that a narrow band usually needs: all, unless it is banded.
static int64_t rows_needed(const Splitter *splitter, const Node *product) {
    const Pattern *pattern = pattern_of(product);
    int64_t entries = pattern_entries(pattern);
    int64_t step = divide_up(entries, SAMPLE_BANDS);
    int64_t total = 0;
    for (int64_t first = 0; first < entries; first += step) {
        ColumnSpan span = patterns_span(splitter->graph->patterns, pattern, first,
                                        smaller(first + step, entries));
        total += span.end - span.first;
    }
    int64_t mean = divide_up(total, divide_up(entries, step));
    return (double)mean < BANDED_SHARE * (double)pattern->columns ? mean : pattern->columns;
}

static bool is_banded(const Splitter *splitter, const Node *node) {
    return node->primitive == PRIMITIVE_SPMM &&
           rows_needed(splitter, node) < pattern_of(node)->columns;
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
    for (int i = 0; i < node->operands.count; i++) {
        const Value *operand = node->operands.items[i];
        if (is_dense_factor(node, i))
            space_add_array(
                space, value_slice(splitter->graph, operand, 0, 0, rows_needed(splitter, node)),
                by_columns, false);
        else if (i != starts_operand(node))
            space_add_array(space, operand, NULL, false);
    }
    space->band_axis = ENTRY;
}

// Moves each cut back to the start of its row.
static void cut_between_rows(Splitter *splitter, const Node *node, Space *space) {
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

// The dense factor of a square banded matrix is best where the result is.
static void refine(Splitter *splitter, Node *node, Space *space) {
    const SplitFacts *facts = facts_of(splitter, node);
    cut_between_rows(splitter, node, space);
    if (is_banded(splitter, node) && pattern_of(node)->rows == pattern_of(node)->columns)
        preferences_record(splitter, node->operands.items[SPMM_DENSE],
                           (ShardingPreference){.grid = result_grid(splitter, node, space),
                                                .devices = space->devices,
                                                .first_device = space->first_device,
                                                .seconds = facts->seconds * facts->runs});
}

// The rows of a band, its entries, and the rows of the dense factor that those need.
typedef struct SparseBand {
    int64_t first_row, rows, first_entry, entries;
    ColumnSpan span;
    int device;
} SparseBand;

// Products with one matrix share these reads.
static const Value *read_band_indices(Splitter *splitter, const Node *whole,
                                      const SparseBand *band) {
    Graph *graph = splitter->graph;
    Label key = label_format("indices %d %" PRId64 " %" PRId64, whole->id, band->first_entry,
                             band->entries);
    Node *read = table_get(&splitter->copies, key.chars);
    if (read)
        return node_value(graph, read);
    read = nodes_add_like(splitter, whole, band->device);
    PatternArray *array = ARENA_COPY(graph->arena, whole->array, 1);
    array->first_column = band->span.first;
    read->array = array;
    read->box = ARENA_MAKE(graph->arena, Box, *whole->results[0].shape, shape_vector(band->entries),
                           {band->first_entry}, {1});
    read->results[0].shape = graph_shape(graph, &read->box->shape);
    table_put(splitter->scratch, &splitter->copies,
              arena_format(splitter->scratch, "%s", key.chars), read);
    return node_value(graph, read);
}

static const Value *fetch_operand(Splitter *splitter, const Node *node, int operand,
                                  const SparseBand *band, const Grid *grid, const Cell *cell) {
    Graph *graph = splitter->graph;
    const Value *value = node->operands.items[operand];
    if (operand == SPMM_INDICES && band->span.first > 0)
        return read_band_indices(splitter, value->source->node, band);
    if (is_dense_factor(node, operand))
        value = value_slice(
            graph,
            value_slice(graph, value, 0, band->span.first, band->span.end - band->span.first),
            COLUMN, grid_corner(grid, cell, COLUMN),
            cuts_length(&grid->axes[COLUMN], cell->at[COLUMN]));
    else if (operand == starts_operand(node))
        value = value_slice(graph, value, 0, band->first_row, band->rows + 1);
    else
        value = value_slice(graph, value, 0, band->first_entry, band->entries);
    return blocks_fetch(splitter, value, band->device);
}

// A band without entries gets one, which it ignores.
static SparseBand band_of(const Splitter *splitter, const Pattern *pattern, const Cuts *rows,
                          int piece, bool has_span) {
    const int64_t *starts = pattern->starts;
    SparseBand band = {rows->bounds[piece],
                       cuts_length(rows, piece),
                       smaller(starts[rows->bounds[piece]], pattern_entries(pattern) - 1),
                       larger(starts[rows->bounds[piece + 1]] - starts[rows->bounds[piece]], 1),
                       {0, (int32_t)pattern->columns}};
    if (has_span)
        band.span = patterns_span(splitter->graph->patterns, pattern, band.first_entry,
                                  band.first_entry + band.entries);
    return band;
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    Graph *graph = splitter->graph;
    const Pattern *pattern = pattern_of(node);
    Grid grid = result_grid(splitter, node, space);
    if (!splitter_may_make(splitter, grid_count(&grid)))
        return;
    ResultTiling *tiling = blocks_new_tiling(splitter, node->results, &grid);
    bool has_spans = is_banded(splitter, node);
    Cell cell = {0};
    Cell in_space = {0};
    do {
        SparseBand band = band_of(splitter, pattern, &grid.axes[0], cell.at[0], has_spans);
        while (space->grid.axes[ENTRY].bounds[in_space.at[ENTRY] + 1] <= band.first_entry)
            in_space.at[ENTRY]++;
        in_space.at[COLUMN] = cell.at[COLUMN];
        band.device = space_device(splitter, space, &in_space);
        Values operands = {0};
        for (int i = 0; i < node->operands.count; i++)
            LIST_PUSH(graph->arena, operands,
                      fetch_operand(splitter, node, i, &band, &grid, &cell));
        Node *block = nodes_add_block(splitter, node, &grid, &cell, band.device);
        block->operands = operands;
        block->call->settings.longest_row =
            larger(pattern_longest_row(pattern, band.first_row, band.first_row + band.rows), 1);
        blocks_put(tiling, &cell, node_value(graph, block), band.device);
    } while (grid_next(&grid, axes_all(grid.rank), &cell) && !splitter_is_exhausted(splitter));
}

const SplitMethod method_sparse = {describe, emit, refine};
