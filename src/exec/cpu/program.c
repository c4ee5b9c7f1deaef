// Runs a scalar program: shares its tiles among threads, and stores or reduces their values.
#include "exec/cpu/reducer.h"
#include "exec/cpu/single_point.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"

#include <stdlib.h>
#include <string.h>

enum {
    STRIPS_WANTED = 256, // enough to keep the cores of a node busy
    POINTS_PER_PART = 8192,
    TERMS_PER_PART = 128, // which outweigh the cost of joining it
};

// The work is a list of strips, each the results of one tile, for one part of the reduction.
typedef struct ProgramRun {
    ProgramTiling tiling;
    const Program *program;
    DType dtype; // of the program's values
    Reducer reducer;
    PartialResult *partials; // by result, then part
    int64_t parts, span;     // the terms of a part
} ProgramRun;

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

static bool sums_complex_products(const ProgramRun *run) {
    const Instruction *last = &run->program->code[run->program->length - 1];
    return run->reducer.reduction == REDUCTION_SUM && dtype_is_complex(run->dtype) &&
           last->kind == INSTRUCTION_APPLY && last->op == SCALAR_MULTIPLY;
}

// Moves a copy of the strip's first tile over one part of the reduced axes.
static void reduce_strip(const ProgramRun *run, Interpreter *interpreter, ProgramTile tile,
                         int64_t part, Accumulators *accumulators) {
    const ProgramTiling *tiling = &run->tiling;
    const Nest *nest = &tiling->nest;
    const ReducerMethods *methods = run->reducer.methods;
    int64_t end = smaller(nest->length, (part + 1) * run->span);
    bool across = tiling_keeps(tiling, tiling->column_axis);
    bool by_row = tiling_keeps(tiling, tiling->row_axis);
    bool skips_zeros = methods != &reduce_extremes && run->reducer.reduction != REDUCTION_PRODUCT;
    bool is_dot = !across && accumulators->count == 1 && sums_complex_products(run);
    for (int64_t position = part * run->span, count = 0; position < end; position += count) {
        unravel(nest, tile.at, nest->kept, nest->reduced, position);
        if (across) {
            count = tile.rows =
                (int)smaller(tile_extent(tiling, &tile, tiling->row_axis), end - position);
        } else {
            count = tile.columns =
                (int)smaller(tile_extent(tiling, &tile, tiling->column_axis), end - position);
        }
        // Several rows of reduced axes are consecutive terms only if they are whole.
        if (!across && !by_row) {
            int64_t whole = count == tiling->along->size ? (end - position) / count : 1;
            tile.rows = (int)smaller(tile_extent(tiling, &tile, tiling->row_axis), whole);
            count *= tile.rows;
        }
        if (is_dot && reduce_sums_add_products(
                          accumulators, interpreter_run_factors(interpreter, &tile), (int)count))
            continue;
        const void *values = interpreter_run(interpreter, &tile, NULL, skips_zeros);
        if (!values)
            continue;
        accumulators->position = position;
        methods->add(accumulators, values, (int)count, !across);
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
    int axis = tile.columns > 1 ? run->tiling.column_axis
               : tile.rows > 1  ? run->tiling.row_axis
                                : 0;
    for (int i = 0; i < accumulators.count; i++, tile.at[axis]++)
        run->partials[result_position(&run->tiling.nest, tile.at) * run->parts + part] =
            methods->partial(&accumulators, i);
}

static Status run_strips(void *context, int64_t first, int64_t end, Error *error) {
    const ProgramRun *run = context;
    Interpreter *interpreter = interpreter_new(&run->tiling);
    if (!interpreter)
        return error_out_of_memory(error);
    ProgramTile tile = tile_of_results(&run->tiling, first / run->parts);
    for (int64_t strip = first, part = first % run->parts; strip < end; strip++) {
        if (run->reducer.reduction == REDUCTION_NONE)
            map_tile(run, interpreter, &tile);
        else
            reduce_tile(run, interpreter, tile, part);
        if (++part == run->parts) {
            part = 0;
            tile_advance(&run->tiling, &tile);
        }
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
        bool is_elementary = step->kind == INSTRUCTION_APPLY && scalar_op_is_function(step->op);
        total += is_elementary || step->kind == INSTRUCTION_GATHER ? 1
                 : step->kind == INSTRUCTION_CONSTANT              ? 0
                                                                   : 0.1;
    }
    return total;
}

Status cpu_program(const Bound *bound, Error *error) {
    const Task *task = bound->task;
    const Program *program = task->settings.program;
    if (single_point_applies(task)) {
        single_point_run(bound);
        return STATUS_OK;
    }
    // Not zeroed as a whole, which would take much of the time of a small task.
    ProgramRun run;
    run.program = program;
    run.dtype = program->code[program->length - 1].dtype;
    run.reducer =
        (Reducer){choose_methods(program->reduction, run.dtype), program->reduction, run.dtype,
                  reduction_divisor(program->reduction, &program->space, program->reduced)};
    program_tiling_choose(&run.tiling, bound,
                          program->reduction == REDUCTION_NONE ? 1
                                                               : run.reducer.methods->least_rows);
    const Nest *nest = &run.tiling.nest;
    int64_t tiles = tiling_count_results(&run.tiling);
    // The planner's parts would fill a GPU, and threads need fewer. They must not depend on what is
    // fused into the program, or that would change a sum.
    int64_t points = nest->results * nest->length;
    int64_t parts = smaller(divide_up(STRIPS_WANTED, tiles), points / tiles / POINTS_PER_PART);
    parts = smaller(parts, nest->length / TERMS_PER_PART);
    // A part takes whole rows of the last axis if that is short, as a folded one is.
    int64_t row = nest->reduced > 1 ? nest->axes[nest->kept + nest->reduced - 1].size : 1;
    run.span = round_up(divide_up(nest->length, clamp(parts, 1, larger(program->parts, 1))),
                        row <= TILE_MAX_FOLDED ? row : 1);
    run.parts = divide_up(nest->length, run.span);
    run.partials = run.parts > 1 ? (PartialResult *)(void *)bound_workspace(bound).data : NULL;
    int64_t strips = tiles * run.parts;
    TRY(cpu_parallel(strips, point_nanoseconds(program) * (double)points / (double)strips,
                     run_strips, &run, error));
    return run.parts == 1 ? STATUS_OK
                          : cpu_parallel(nest->results, 30 + 2 * (double)run.parts, join_partials,
                                         &run, error);
}
