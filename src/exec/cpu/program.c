// Runs a scalar program: cuts its space into tiles, shares them among threads, and stores or
// reduces their values. The tiles follow from the task alone, and so do the bits of a sum.
#include "exec/cpu/reducer.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"

#include <stdlib.h>
#include <string.h>

enum {
    // Below these, the rows of a tile are better laid along another axis.
    SMALL_TILE = 96,
    SHORT_REDUCED_AXIS = 32,
    SHORT_KEPT_AXIS = 12,
    TRANSPOSED_ROWS = 32, // enough to use whole cache lines of an operand that runs down a tile
    STRIPS_WANTED = 256,  // enough to keep the cores of a node busy
    POINTS_PER_PART = 32768,
    TERMS_PER_PART = 128, // which outweigh the cost of joining it
    NO_AXIS = -1,
};

// The work is a list of strips, each the results of one tile, for one part of the reduction.
typedef struct ProgramRun {
    ProgramTiling tiling;
    const Program *program;
    DType dtype; // of the program's values
    Reducer reducer;
    PartialResult *partials; // by result, then part
    int row_axis, column_axis;
    int64_t parts, span; // the terms of a part
} ProgramRun;

static bool is_kept(const ProgramRun *run, int axis) {
    return axis != NO_AXIS && axis < run->tiling.nest.kept;
}

// How far a whole tile reaches along an axis.
static int extent(const ProgramRun *run, int axis) {
    return axis == run->column_axis ? run->tiling.columns
           : axis == run->row_axis  ? run->tiling.rows
                                    : 1;
}

// The same for a tile that the end of the axis may cut short.
static int extent_at(const ProgramRun *run, const ProgramTile *tile, int axis) {
    if (axis == NO_AXIS)
        return 1;
    return (int)smaller(extent(run, axis), run->tiling.nest.axes[axis].size - tile->at[axis]);
}

// Sets the coordinates on `count` axes from a row-major position.
static void unravel(const Nest *nest, int64_t *at, int first, int count, int64_t position) {
    for (int axis = first + count - 1; axis > first; axis--) {
        at[axis] = position % nest->axes[axis].size;
        position /= nest->axes[axis].size;
    }
    if (count > 0)
        at[first] = position;
}

static DType result_dtype(const ProgramRun *run) {
    return run->tiling.task->results[0].view.dtype;
}

// Where the tile's first result goes, if the program is not placed.
static char *result_address(const ProgramRun *run, const ProgramTile *tile) {
    int result = run->tiling.nest.result;
    return run->tiling.addresses[result] +
           tile_offset(&run->tiling, tile, result) * dtype_size(result_dtype(run));
}

static void store_placed(const ProgramRun *run, const ProgramTile *tile, const char *values) {
    const ProgramTiling *tiling = &run->tiling;
    int64_t size = dtype_size(result_dtype(run));
    GatheredAxis axis = nest_gathered_axis(tiling->task, PROGRAM_BASE);
    BlockLayout to = tile_layout(tiling, tile, tiling->nest.result);
    BlockLayout of_places = tile_layout(tiling, tile, PROGRAM_PLACES);
    const int64_t *places = (const int64_t *)(void *)tiling->addresses[PROGRAM_PLACES] +
                            tile_offset(tiling, tile, PROGRAM_PLACES);
    char *first = result_address(run, tile);
    // The elements that share a place.
    BlockLayout piece = {1, of_places.column_stride == 0 ? to.columns : 1, 0, to.column_stride};
    for (int row = 0; row < to.rows; row++) {
        for (int column = 0; column < to.columns; column += piece.columns) {
            int64_t place = places[row * of_places.row_stride + column * of_places.column_stride];
            int64_t offset = row * to.row_stride + column * to.column_stride +
                             clamp(place, 0, axis.size - 1) * axis.stride;
            block_store(values, first + offset * size, &piece, size);
            values += piece.columns * size;
        }
    }
}

static void store(const ProgramRun *run, const ProgramTile *tile, const void *values, DType dtype) {
    Wide converted[TILE_MAX_POINTS];
    if (dtype != result_dtype(run)) {
        block_convert(converted, result_dtype(run), values, dtype, tile->rows * tile->columns);
        values = converted;
    }
    if (run->program->is_placed) {
        store_placed(run, tile, values);
        return;
    }
    char *first = result_address(run, tile);
    int64_t size = dtype_size(result_dtype(run));
    BlockLayout layout = tile_layout(&run->tiling, tile, run->tiling.nest.result);
    if (!block_layout_is_dense(&layout))
        block_store(values, first, &layout, size);
    else if (values != first)
        memcpy(first, values, (size_t)(size * tile->rows * tile->columns));
}

static void map_tile(const ProgramRun *run, Interpreter *interpreter, const ProgramTile *tile) {
    BlockLayout layout = tile_layout(&run->tiling, tile, run->tiling.nest.result);
    bool is_direct = !run->program->is_placed && run->dtype == result_dtype(run) &&
                     block_layout_is_dense(&layout);
    void *destination = is_direct ? result_address(run, tile) : NULL;
    store(run, tile, interpreter_run(interpreter, tile, destination, false), run->dtype);
}

// Moves a copy of the strip's first tile over one part of the reduced axes.
static void reduce_strip(const ProgramRun *run, Interpreter *interpreter, ProgramTile tile,
                         int64_t part, Accumulators *accumulators) {
    const Nest *nest = &run->tiling.nest;
    const ReducerMethods *methods = run->reducer.methods;
    int64_t end = smaller(nest->length, (part + 1) * run->span);
    bool across = is_kept(run, run->column_axis);
    bool by_row = is_kept(run, run->row_axis);
    bool skips_zeros = methods != &reduce_extremes && run->reducer.reduction != REDUCTION_PRODUCT;
    for (int64_t position = part * run->span, count = 0; position < end; position += count) {
        unravel(nest, tile.at, nest->kept, nest->reduced, position);
        if (across) {
            count = tile.rows = (int)smaller(extent_at(run, &tile, run->row_axis), end - position);
        } else {
            count = tile.columns =
                (int)smaller(extent_at(run, &tile, run->column_axis), end - position);
        }
        // Several rows of reduced axes are consecutive terms only if they are whole.
        if (!across && !by_row) {
            int64_t whole = count == run->tiling.column_axis->size ? (end - position) / count : 1;
            tile.rows = (int)smaller(extent_at(run, &tile, run->row_axis), whole);
            count *= tile.rows;
        }
        const void *values = interpreter_run(interpreter, &tile, NULL, skips_zeros);
        if (!values)
            continue;
        (across ? methods->add_columns : methods->add_rows)(accumulators, values, (int)count,
                                                            position);
        accumulators->is_empty = false;
    }
}

// The row-major position of a point of the kept axes.
static int64_t result_position(const Nest *nest, const int64_t *at) {
    int64_t position = 0;
    for (int axis = 0; axis < nest->kept; axis++)
        position = position * nest->axes[axis].size + at[axis];
    return position;
}

// The tile of the results that a strip gives.
static ProgramTile tile_of_results(const ProgramRun *run, int64_t number) {
    const Nest *nest = &run->tiling.nest;
    ProgramTile tile = {.rows = 1, .columns = 1};
    for (int axis = nest->kept - 1; axis >= 0 && number > 0; axis--) {
        int64_t tiles = divide_up(nest->axes[axis].size, extent(run, axis));
        tile.at[axis] = number % tiles * extent(run, axis);
        number /= tiles;
    }
    if (is_kept(run, run->row_axis))
        tile.rows = extent_at(run, &tile, run->row_axis);
    if (is_kept(run, run->column_axis))
        tile.columns = extent_at(run, &tile, run->column_axis);
    return tile;
}

static void reduce_tile(const ProgramRun *run, Interpreter *interpreter, ProgramTile tile,
                        int64_t part) {
    const ReducerMethods *methods = run->reducer.methods;
    Accumulators accumulators;
    accumulators.reducer = run->reducer;
    accumulators.count = tile.rows * tile.columns;
    accumulators.is_empty = true;
    accumulators.is_scaled = false;
    methods->start(&accumulators);
    do
        reduce_strip(run, interpreter, tile, part, &accumulators);
    while (methods->retry && methods->retry(&accumulators));
    if (run->parts == 1) {
        Wide room[TILE_MAX_POINTS];
        DType dtype = DTYPE_COUNT;
        const void *results = methods->results(&accumulators, room, &dtype);
        store(run, &tile, results, dtype);
        return;
    }
    int axis = tile.columns > 1 ? run->column_axis : tile.rows > 1 ? run->row_axis : 0;
    for (int i = 0; i < accumulators.count; i++, tile.at[axis]++)
        run->partials[result_position(&run->tiling.nest, tile.at) * run->parts + part] =
            methods->partial(&accumulators, i);
}

static Status run_strips(void *context, int64_t first, int64_t end, Error *error) {
    const ProgramRun *run = context;
    Interpreter *interpreter = interpreter_new(&run->tiling);
    if (!interpreter)
        return error_out_of_memory(error);
    for (int64_t strip = first; strip < end; strip++) {
        ProgramTile tile = tile_of_results(run, strip / run->parts);
        if (run->reducer.reduction == REDUCTION_NONE)
            map_tile(run, interpreter, &tile);
        else
            reduce_tile(run, interpreter, tile, strip % run->parts);
    }
    free(interpreter);
    return STATUS_OK;
}

static Status join_partials(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const ProgramRun *run = context;
    ProgramTile tile = {.rows = 1, .columns = 1};
    for (int64_t result = first; result < end; result++) {
        Scalar joined = run->reducer.methods->join(run->reducer,
                                                   &run->partials[result * run->parts], run->parts);
        Wide element;
        scalar_store(joined, &element);
        unravel(&run->tiling.nest, tile.at, 0, run->tiling.nest.kept, result);
        store(run, &tile, &element, joined.dtype);
    }
    return STATUS_OK;
}

// The axis that runs along memory, unless it is short and a kept one is longer.
static int choose_column_axis(const Nest *nest) {
    int last = nest->kept + nest->reduced - 1;
    int chosen = nest->reduces_along_memory ? last : nest->kept - 1;
    int64_t size = nest->axes[chosen].size;
    int64_t rows = nest->reduced == 0 && last > 0 ? nest->axes[last - 1].size : 1;
    if (size * rows >= (nest->reduced == 0           ? SMALL_TILE
                        : nest->reduces_along_memory ? SHORT_REDUCED_AXIS
                                                     : SHORT_KEPT_AXIS))
        return chosen;
    for (int axis = 0; axis <= last; axis++)
        if ((axis < nest->kept || axis == last) && nest->axes[axis].size > nest->axes[chosen].size)
            chosen = axis;
    return chosen;
}

// In a reduction, at most one of a tile's two axes is kept.
static int choose_row_axis(const ProgramRun *run) {
    const Nest *nest = &run->tiling.nest;
    int last = nest->kept + nest->reduced - 1;
    if (run->reducer.reduction != REDUCTION_NONE && nest->reduced == 0)
        return NO_AXIS;
    if (run->column_axis != last)
        return last;
    if (nest->reduced > 1 && nest->axes[last].size > TILE_MAX_POINTS / 2)
        return nest->kept - 1;
    return last > 0 ? last - 1 : NO_AXIS;
}

static void choose_tiles(ProgramRun *run) {
    static const NestAxis no_axis = {.size = 1};
    ProgramTiling *tiling = &run->tiling;
    run->column_axis = choose_column_axis(&tiling->nest);
    run->row_axis = choose_row_axis(run);
    const NestAxis *along = tiling->column_axis = &tiling->nest.axes[run->column_axis];
    const NestAxis *down = tiling->row_axis =
        run->row_axis == NO_AXIS ? &no_axis : &tiling->nest.axes[run->row_axis];
    int64_t least_rows = 1;
    if (run->reducer.reduction != REDUCTION_NONE && is_kept(run, run->column_axis))
        least_rows = clamp(run->reducer.methods->least_rows, 1, down->size);
    if (is_kept(run, run->row_axis) || is_kept(run, run->column_axis))
        for (int i = 0; i <= tiling->nest.result; i++)
            if (tiling->addresses[i] && llabs(down->strides[i]) == 1 &&
                llabs(along->strides[i]) > 1)
                least_rows = smaller(down->size, TRANSPOSED_ROWS);
    tiling->columns = (int)smaller(along->size, TILE_MAX_POINTS / least_rows);
    tiling->rows = (int)smaller(down->size, TILE_MAX_POINTS / tiling->columns);
}

static const ReducerMethods *choose_methods(Reduction reduction, DType dtype) {
    return reduction >= REDUCTION_MIN       ? &reduce_extremes
           : !dtype_is_inexact(dtype)       ? &reduce_integers
           : reduction == REDUCTION_PRODUCT ? &reduce_products
                                            : &reduce_sums;
}

// Roughly, to decide how many threads are worth waking.
static double point_nanoseconds(const Program *program) {
    double total = 0.1;
    for (const Instruction *step = program->code; step < program->code + program->length; step++) {
        bool is_elementary = step->kind == INSTRUCTION_APPLY &&
                             ((step->op >= SCALAR_EXP && step->op <= SCALAR_LGAMMA) ||
                              step->op == SCALAR_POWER || step->op >= SCALAR_UNIFORM);
        total += is_elementary || step->kind == INSTRUCTION_GATHER ? 1
                 : step->kind == INSTRUCTION_CONSTANT              ? 0
                                                                   : 0.1;
    }
    return total;
}

Status cpu_program(const Bound *bound, Error *error) {
    const Task *task = bound->task;
    const Program *program = task->settings.program;
    // Not zeroed as a whole, which would take much of the time of a small task.
    ProgramRun run;
    run.tiling.task = task;
    run.program = program;
    run.dtype = program->code[program->length - 1].dtype;
    run.reducer =
        (Reducer){choose_methods(program->reduction, run.dtype), program->reduction, run.dtype,
                  reduction_divisor(program->reduction, &program->space, program->reduced)};
    Nest *nest = &run.tiling.nest;
    nest_of_task(task, nest);
    for (int i = 0; i < task->operand_count; i++)
        run.tiling.addresses[i] = task->operands[i].view.buffer == NO_BUFFER
                                      ? NULL
                                      : bound_address(bound, &task->operands[i]);
    run.tiling.addresses[nest->result] = bound_address(bound, &task->results[0]);

    choose_tiles(&run);
    int64_t tiles = 1;
    for (int axis = 0; axis < nest->kept; axis++)
        tiles *= divide_up(nest->axes[axis].size, extent(&run, axis));
    // The planner's parts would fill a GPU, and threads need fewer. They must not depend on what is
    // fused into the program, or that would change a sum.
    int64_t points = nest->results * nest->length;
    int64_t parts = smaller(divide_up(STRIPS_WANTED, tiles), points / tiles / POINTS_PER_PART);
    parts = smaller(parts, nest->length / TERMS_PER_PART);
    run.span = divide_up(nest->length, clamp(parts, 1, larger(program->parts, 1)));
    run.parts = divide_up(nest->length, run.span);
    run.partials = run.parts > 1 ? (PartialResult *)(void *)bound_workspace(bound).data : NULL;
    int64_t strips = tiles * run.parts;
    TRY(cpu_parallel(strips, point_nanoseconds(program) * (double)points / (double)strips,
                     run_strips, &run, error));
    return run.parts == 1 ? STATUS_OK
                          : cpu_parallel(nest->results, 30 + 2 * (double)run.parts, join_partials,
                                         &run, error);
}
