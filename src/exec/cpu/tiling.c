#include "exec/cpu/tiling.h"

#include <stdlib.h>

enum {
    // Below these, the rows of a tile are better laid along another axis.
    SMALL_TILE = 96,
    SHORT_REDUCED_AXIS = 32,
    SHORT_KEPT_AXIS = 12,
    MOST_COORDINATES = 32,
    TRANSPOSED_ROWS = 32, // enough to use whole cache lines of an operand that runs down a tile
    UNCUT_ROW = 128,      // short enough that those lines stay in the cache anyway
};

static int last_axis(const Nest *nest) {
    return nest->kept + nest->reduced - 1;
}

static bool has_one_stride(const Nest *nest, int first, int last, int operand) {
    for (const NestAxis *axis = &nest->axes[first]; axis < &nest->axes[last]; axis++)
        if (axis->strides[operand] != axis[1].strides[operand] * axis[1].size)
            return false;
    return true;
}

// In row-major order.
static void list_offsets(const Nest *nest, int first, int last, int operand, ColumnOffsets *table) {
    table->offsets[0] = 0;
    table->count = 1;
    for (int axis = last; axis >= first; axis--) {
        int inner = table->count;
        table->count *= (int)nest->axes[axis].size;
        for (int i = inner; i < table->count; i++)
            table->offsets[i] = table->offsets[i - inner] + nest->axes[axis].strides[operand];
    }
    column_offsets_find_runs(table);
}

// Makes one axis of the last few if they are short, as those of a batch of small matrices are, so
// that a tile holds several members. They are all kept or all reduced.
static bool fold_short_axes(ProgramTiling *tiling) {
    Nest *nest = &tiling->nest;
    int last = last_axis(nest);
    int first = last;
    int64_t size = nest->axes[last].size;
    int lowest = nest->reduced > 0 ? nest->kept : 1;
    while (first > lowest && size * nest->axes[first - 1].size <= TILE_MAX_FOLDED)
        size *= nest->axes[--first].size;
    if (first == last || tiling->task->settings.program->is_placed ||
        nest->results * nest->length < TILE_MAX_POINTS ||
        (nest->reduced > 0 && !nest->reduces_along_memory) ||
        !has_one_stride(nest, first, last, nest->result))
        return false;
    int irregular = 0;
    for (int i = 0; i < nest->result; i++)
        irregular += !has_one_stride(nest, first, last, i);
    if (irregular > TILE_MAX_IRREGULAR)
        return false;
    NestAxis folded = nest->axes[last];
    folded.size = size;
    for (int i = 0; i < nest->result; i++) {
        if (has_one_stride(nest, first, last, i))
            continue;
        ColumnOffsets *table = &tiling->tables[--irregular];
        table->offsets = tiling->table_offsets[irregular];
        list_offsets(nest, first, last, i, table);
        tiling->irregular[i] = table;
        folded.strides[i] = 0;
    }
    nest->axes[first] = folded;
    *(nest->reduced > 0 ? &nest->reduced : &nest->kept) -= last - first;
    return true;
}

// The axis that runs along memory, unless it is short and a kept one is longer.
static int choose_column_axis(const Nest *nest) {
    int last = last_axis(nest);
    int chosen = nest->reduces_along_memory ? last : nest->kept - 1;
    int64_t size = nest->axes[chosen].size;
    int64_t rows = nest->reduced == 0 && last > 0 ? nest->axes[last - 1].size : 1;
    if (size * rows >= (nest->reduced == 0           ? SMALL_TILE
                        : nest->reduces_along_memory ? SHORT_REDUCED_AXIS
                                                     : SHORT_KEPT_AXIS))
        return chosen;
    // The results lie along the last kept axis.
    if (nest->reduced > 0 && nest->kept > 0 && nest->axes[nest->kept - 1].size >= SMALL_TILE)
        return nest->kept - 1;
    for (int axis = 0; axis <= last; axis++)
        if ((axis < nest->kept || axis == last) && nest->axes[axis].size > nest->axes[chosen].size)
            chosen = axis;
    return chosen;
}

// In a reduction, at most one of a tile's two axes is kept.
static int choose_row_axis(const ProgramTiling *tiling) {
    const Nest *nest = &tiling->nest;
    int last = last_axis(nest);
    if (tiling->task->settings.program->reduction != REDUCTION_NONE && nest->reduced == 0)
        return NO_TILE_AXIS;
    if (tiling->column_axis != last)
        return last;
    if (nest->reduced > 1 && nest->axes[last].size > TILE_MAX_POINTS / 2)
        return nest->kept - 1;
    return last > 0 ? last - 1 : NO_TILE_AXIS;
}

// Whether an operand runs down the tile and not along it. Where both axes are reduced that is
// ignored, since the terms of a tile must be consecutive.
static bool is_crossed(const ProgramTiling *tiling) {
    if (tiling->along->size <= UNCUT_ROW ||
        (!tiling_keeps(tiling, tiling->row_axis) && !tiling_keeps(tiling, tiling->column_axis)))
        return false;
    for (int i = 0; i <= tiling->nest.result; i++)
        if (tiling->addresses[i] && llabs(tiling->down->strides[i]) == 1 &&
            llabs(tiling->along->strides[i]) > 1)
            return true;
    return false;
}

// Exchanges the column axis with another, which changes the order in which the tiles are taken.
static void move_columns_to(ProgramTiling *tiling, int axis) {
    NestAxis *axes = tiling->nest.axes;
    NestAxis along = *tiling->along;
    axes[tiling->column_axis] = axes[axis];
    axes[axis] = along;
    tiling->along = &axes[tiling->column_axis = axis];
}

// In a map whose rows take several tiles, goes down the columns first. Then a gather along the
// rows, such as a roll, finds its offsets once for all of them.
static void order_for_gathers(ProgramTiling *tiling) {
    const Program *program = tiling->task->settings.program;
    bool gathers = false;
    for (int i = 0; i < program->length; i++)
        gathers |= program->code[i].kind == INSTRUCTION_GATHER;
    int inner = tiling->column_axis;
    int outer = tiling->row_axis;
    if (!gathers || program->reduction != REDUCTION_NONE || outer == NO_TILE_AXIS ||
        outer > inner || tiling->rows > 1 || tiling->columns == tiling->along->size)
        return;
    move_columns_to(tiling, outer);
    tiling->down = &tiling->nest.axes[tiling->row_axis = inner];
}

// A short reduction over all pairs of two sets of points, with the second set along the tile. The
// tile then has all their coordinates, and takes all of the first set before it moves on, so that
// they are loaded once.
static bool is_over_pairs(const ProgramTiling *tiling) {
    const Nest *nest = &tiling->nest;
    int inner = tiling->column_axis;
    if (inner < 1 || !tiling_keeps(tiling, inner) || nest->reduced != 1 ||
        nest->length > MOST_COORDINATES)
        return false;
    for (int i = 0; i < nest->result; i++)
        if (nest->axes[inner - 1].strides[i] == 0 && tiling->along->strides[i] != 0 &&
            tiling->down->strides[i] != 0)
            return true;
    return false;
}

void program_tiling_choose(ProgramTiling *tiling, const Bound *bound, int least_rows) {
    static const NestAxis no_axis = {.size = 1};
    const Task *task = tiling->task = bound->task;
    Nest *nest = &tiling->nest;
    nest_of_task(task, nest);
    for (int i = 0; i <= nest->result; i++) {
        const Operand *operand = i == nest->result ? &task->results[0] : &task->operands[i];
        tiling->addresses[i] =
            operand->view.buffer == NO_BUFFER ? NULL : bound_address(bound, operand);
        tiling->irregular[i] = NULL;
    }
    bool is_folded = fold_short_axes(tiling);
    tiling->column_axis = is_folded ? last_axis(nest) : choose_column_axis(nest);
    tiling->row_axis = choose_row_axis(tiling);
    tiling->along = &nest->axes[tiling->column_axis];
    tiling->down = tiling->row_axis == NO_TILE_AXIS ? &no_axis : &nest->axes[tiling->row_axis];
    bool has_pairs = !is_folded && is_over_pairs(tiling);
    int64_t rows = has_pairs                                   ? nest->length
                   : is_folded                                 ? 1
                   : is_crossed(tiling)                        ? TRANSPOSED_ROWS
                   : tiling_keeps(tiling, tiling->column_axis) ? least_rows
                                                               : 1;
    rows = clamp(rows, 1, tiling->down->size);
    tiling->columns = (int)smaller(tiling->along->size, TILE_MAX_POINTS / rows);
    // block_load transposes four rows at a time.
    rows = TILE_MAX_POINTS / tiling->columns;
    tiling->rows = (int)smaller(tiling->down->size, rows > 8 && !has_pairs ? rows / 4 * 4 : rows);
    order_for_gathers(tiling);
    if (has_pairs)
        move_columns_to(tiling, tiling->column_axis - 1);
}

static int64_t tiles_along(const ProgramTiling *tiling, int axis) {
    return divide_up(tiling->nest.axes[axis].size, tiling_extent(tiling, axis));
}

int64_t tiling_count_results(const ProgramTiling *tiling) {
    int64_t tiles = 1;
    for (int axis = 0; axis < tiling->nest.kept; axis++)
        tiles *= tiles_along(tiling, axis);
    return tiles;
}

static void fit_to_results(const ProgramTiling *tiling, ProgramTile *tile) {
    int rows = tiling->row_axis;
    int columns = tiling->column_axis;
    tile->rows = tiling_keeps(tiling, rows) ? tile_extent(tiling, tile, rows) : 1;
    tile->columns = tiling_keeps(tiling, columns) ? tile_extent(tiling, tile, columns) : 1;
}

ProgramTile tile_of_results(const ProgramTiling *tiling, int64_t number) {
    ProgramTile tile = {0};
    for (int axis = tiling->nest.kept - 1; axis >= 0 && number > 0; axis--) {
        tile.at[axis] = number % tiles_along(tiling, axis) * tiling_extent(tiling, axis);
        number /= tiles_along(tiling, axis);
    }
    fit_to_results(tiling, &tile);
    return tile;
}

void tile_advance(const ProgramTiling *tiling, ProgramTile *tile) {
    for (int axis = tiling->nest.kept - 1; axis >= 0; axis--) {
        tile->at[axis] += tiling_extent(tiling, axis);
        if (tile->at[axis] < tiling->nest.axes[axis].size)
            break;
        tile->at[axis] = 0;
    }
    fit_to_results(tiling, tile);
}
