// Predicts the time of a row program from its memory traffic, its arithmetic, the cycles of the
// load and store units, and each thread's chain of waits for memory. The figures are fitted to an
// H100.
#include "planner/algorithms/cost.h"
#include "planner/passes/rows/tiler.h"

#include <math.h>
#include <stdlib.h>

#define CYCLES_PER_SECOND 1.75e9
#define MEMORY_LATENCY_SECONDS 0.7e-6
// What a multiprocessor loads in the kernel of a single program, which keeps nothing in registers.
#define PLAIN_BYTES_PER_CYCLE 64
#define HALF_LINE_PENALTY 1.25
// For loads that share no sector with their neighbours' or their thread's next.
#define SCATTERED_PENALTY 3.0
// The elements of a matrix with inner axes are not preloaded, so each stage waits for its own.
#define LATE_LOAD_PENALTY 2.0
// With fewer on a multiprocessor, its units wait for results.
#define BUSY_WARPS 16.0
// Of the multiprocessors. Fewer cannot keep the memory busy.
#define SATURATING_SHARE 0.9
#define ARITHMETIC_EFFICIENCY 0.25
// cuBLAS does not reach the bandwidth with a short side, unless that is 1.
#define THIN_GEMM_PENALTY 1.3
#define DOUBLY_THIN_GEMM_PENALTY 1.6
// Of the time of a multiplication and an addition. The loads take the rest of what fusing saves.
#define SINGLE_PRODUCT_SHARE 0.75

int seconds_count_operations(const Program *program) {
    int total = reduction_is_norm(program->reduction) ? 4 : program->reduction != REDUCTION_NONE;
    for (const Instruction *at = program->code; at < program->code + program->length; at++) {
        if (at->kind != INSTRUCTION_APPLY)
            continue;
        bool divides =
            (at->op >= SCALAR_DIVIDE && at->op <= SCALAR_REMAINDER) || at->op == SCALAR_SQRT;
        int function = dtype_is_single(at->dtype) ? 10 : 24;
        total += (scalar_op_is_function(at->op) ? function
                  : divides                     ? 10
                                                : 1) *
                 (dtype_is_complex(at->dtype) ? 3 : 1);
    }
    return total;
}

static double arithmetic_seconds(const Machine *machine, const Program *program, double points) {
    DType dtype = DTYPE_FLOAT32;
    for (const Instruction *at = program->code; at < program->code + program->length; at++)
        dtype = dtype_real_part(at->dtype) == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : dtype;
    return seconds_count_operations(program) * points /
           (machine_flop_rate(machine, dtype) * ARITHMETIC_EFFICIENCY);
}

static double cycle_seconds(const Machine *machine, double cycles) {
    return cycles / (CYCLES_PER_SECOND * machine->multiprocessors);
}

// The lesser is never hidden completely, and tells tilings apart that are otherwise equal.
static double overlapped(double seconds, double other) {
    return fmax(seconds, other) + fmin(seconds, other) / 8;
}

// What a GPU reads beyond the elements of a view that has no two near each other, as a diagonal.
static double wasted_bytes(const View *view) {
    enum { FETCHED_BYTES = 2 * SECTOR_BYTES };
    int64_t size = dtype_size(view->dtype);
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.sizes[axis] > 1 && view->strides[axis] != 0 &&
            llabs(view->strides[axis]) * size < FETCHED_BYTES)
            return 0;
    return view->buffer == NO_BUFFER ? 0
                                     : (double)(view_distinct_count(view) * (FETCHED_BYTES - size));
}

double seconds_alone(const Machine *machine, const Node *node) {
    Estimate estimate = cost_of_call(machine, node);
    if (machine->multiprocessors == 0)
        return cost_of_effort(machine, (Effort){.bytes = estimate.bytes}).seconds;
    double seconds = estimate.seconds;
    const Program *program = node->call->settings.program;
    const Shape *shape = node->results[0].shape;
    if (!program && smaller(shape_rows(shape), shape_columns(shape)) == 1)
        return seconds;
    if (!program) {
        bool is_doubly_thin =
            smaller(shape_rows(shape), shape_columns(shape)) <= ROW_MAX_UNROLLED &&
            shape_columns(node->operands.items[0]->shape) <= ROW_MAX_UNROLLED;
        return seconds * (is_doubly_thin ? DOUBLY_THIN_GEMM_PENALTY : THIN_GEMM_PENALTY);
    }
    double points = (double)shape_count(&program->space);
    double bytes = 0;
    LIST_EACH(operand, node->operands) {
        if (!(*operand)->source->node || !value_varying_axes(*operand))
            continue;
        View view = group_presumed_view(*operand);
        bytes += points * (double)dtype_size(view.dtype);
        seconds += wasted_bytes(&view) / machine->bytes_per_second;
    }
    double busy = fmax(arithmetic_seconds(machine, program, points),
                       cycle_seconds(machine, bytes / PLAIN_BYTES_PER_CYCLE));
    return fmax(seconds, machine->task_seconds + busy) +
           (program->parts > 1 ? machine->task_seconds : 0);
}

// The pieces of memory, of that size, that one access by a warp touches.
static double pieces_touched(const BlockTiling *tiling, const RowAccess *access, int64_t piece) {
    int teams = tiling->threads / tiling->lanes;
    int64_t lanes = tiling->along_memory ? smaller(tiling->lanes, WARP) : divide_up(WARP, teams);
    int64_t size = dtype_size(access->view.dtype);
    int64_t counts[2] = {WARP / lanes, lanes};
    int64_t paces[2];
    for (int kind = 0; kind < 2; kind++) {
        paces[kind] = llabs(access->view.strides[(kind + 1) * ROW_KIND_RANK - 1]) * size;
        counts[kind] = paces[kind] == 0 ? 1 : counts[kind];
    }
    int near = paces[1] < paces[0];
    int64_t run = (counts[near] - 1) * paces[near] + size;
    int64_t apart = counts[!near] * smaller(counts[near], divide_up(run, piece));
    return (double)smaller(apart, divide_up((counts[!near] - 1) * paces[!near] + run, piece));
}

// How often a warp loads or stores the elements of one of the stage's accesses in a phase.
static double count_accesses(const Tiler *tiler, const RowStage *stage, const RowAccess *access) {
    const BlockTiling *tiling = &tiler->program->tiling;
    int64_t inner = row_points(&access->view.shape, INNER_AXES);
    double count = (double)tiler->rows * tiling->lanes / WARP * (double)inner;
    int64_t each = divide_up(tiler->columns, tiling->lanes);
    if (access->axes & COLUMN_AXES)
        count *= (double)each;
    else if (inner > ROW_MAX_UNROLLED && stage_has_columns(stage))
        count *= (double)divide_up(each, tiling->columns);
    return access->axes & ROW_AXES ? count : count / tiling->rows;
}

// The compiler joins the loads along an inner axis, as far as they are aligned.
static int64_t elements_per_load(const RowAccess *access) {
    int64_t most = PACK_BYTES / dtype_size(access->view.dtype);
    bool has_run = false;
    for (int axis = 0; axis < ROW_SPACE_RANK; axis++) {
        int64_t stride = llabs(access->view.strides[axis]);
        bool is_run = axis >= ROW_FIRST_INNER_AXIS && stride == 1;
        has_run |= is_run;
        most = is_run ? most : common_divisor(most, stride);
    }
    return has_run ? most : 1;
}

static bool is_scattered(const BlockTiling *tiling, const RowAccess *access) {
    bool warp_has_rows = !tiling->along_memory || tiling->lanes < WARP;
    for (int axis = 0; axis < ROW_SPACE_RANK; axis++) {
        bool is_fast = axis >= ROW_FIRST_INNER_AXIS - 1 ||
                       (axis == ROW_FIRST_COLUMN_AXIS - 1 && warp_has_rows);
        int64_t pace = llabs(access->view.strides[axis]) * dtype_size(access->view.dtype);
        if (is_fast && axes_have(access->axes, axis) && pace <= SECTOR_BYTES)
            return false;
    }
    return (access->axes & COLUMN_AXES) || warp_has_rows;
}

static double access_cycles(const Tiler *tiler, const RowStage *stage, const RowAccess *access) {
    const BlockTiling *tiling = &tiler->program->tiling;
    if (access->view.buffer == NO_BUFFER || !access->axes)
        return 0;
    // Even an element that all lanes share takes a cycle for each word.
    double each =
        access->is_stored
            ? pieces_touched(tiling, access, SECTOR_BYTES)
            : fmax(pieces_touched(tiling, access, LINE_BYTES) / (double)elements_per_load(access),
                   words_of(access->view.dtype));
    return each * count_accesses(tiler, stage, access) *
           (is_scattered(tiling, access) ? SCATTERED_PENALTY : 1);
}

// Of loads, stores and shuffles.
static double stage_cycles(const Tiler *tiler, int index, bool *is_counted) {
    const RowStage *stage = &tiler->program->stages[index];
    int lanes = tiler->program->tiling.lanes;
    double cycles = 0;
    for (int i = 0; i < stage->input_count; i++) {
        int operand = stage->inputs[i].operand;
        if (operand == ROW_NONE || is_counted[operand])
            continue;
        cycles += access_cycles(tiler, stage, &tiler->accesses[operand]) *
                  __builtin_popcount(stage->phases);
        is_counted[operand] = true;
    }
    if (stage_reduces(stage, ROW_AXES))
        return cycles;
    if (stage_reduces(stage, COLUMN_AXES))
        cycles += (double)tiler->rows * lanes / WARP * log2(lanes) *
                  (double)stage_kept(stage, INNER_AXES) * accumulator_words(stage);
    return cycles + access_cycles(tiler, stage, &tiler->accesses[tiler->operand_count + index]);
}

static double traffic_bytes(const Tiler *tiler) {
    const RowProgram *program = tiler->program;
    double bytes = 0;
    for (int i = 0; i < tiler->operand_count + program->stage_count; i++) {
        const RowAccess *access = &tiler->accesses[i];
        bool is_reread =
            i < tiler->operand_count && is_matrix(access) && !program->tiling.holds_row;
        bytes += (access_bytes(access) + wasted_bytes(&access->view)) *
                 (is_reread ? __builtin_popcount(row_operand_phases(program, i)) : 1);
    }
    const BlockTiling *tiling = &program->tiling;
    bool reads_half_lines =
        tiler->matrix && !tiling->along_memory &&
        tiling->threads / tiling->lanes * words_of(tiler->matrix->view.dtype) * WORD_BYTES <
            LINE_BYTES;
    return reads_half_lines ? bytes * HALF_LINE_PENALTY : bytes;
}

static bool loads_late(const Tiler *tiler) {
    for (const RowAccess *at = tiler->accesses; at < tiler->accesses + tiler->operand_count; at++)
        if (is_matrix(at) && (at->axes & INNER_AXES))
            return true;
    return false;
}

static bool has_long_product(const RowProgram *program) {
    enum { LEAST_TERMS = 16 };
    for (const RowStage *at = program->stages; at < program->stages + program->stage_count; at++)
        if (at->is_product &&
            row_points(&at->program.space, at->program.reduced & INNER_AXES) >= LEAST_TERMS)
            return true;
    return false;
}

double seconds_of_tiling(const Tiler *tiler) {
    const Machine *machine = tiler->machine;
    const RowProgram *program = tiler->program;
    const BlockTiling *tiling = &program->tiling;
    int64_t turns = divide_up(tiler->columns, (int64_t)tiling->lanes * tiling->columns);
    double arithmetic = 0;
    double cycles = 0;
    double partials = 0;
    int64_t trips = tiler->matrix && !tiling->holds_row ? turns * tiler->loops : 1; // to memory
    bool is_counted[ROW_MAX_OPERANDS] = {0};
    for (int i = 0; i < program->stage_count; i++) {
        const RowStage *stage = &program->stages[i];
        int64_t each = stage_has_columns(stage) ? turns * tiling->columns : 1;
        double points = (double)tiler->rows * tiling->lanes * (double)each *
                        (double)row_points(&stage->program.space, INNER_AXES);
        bool is_single_product = stage->is_product && stage_dtype(stage) == DTYPE_FLOAT32;
        arithmetic += arithmetic_seconds(machine, &stage->program, points) *
                      __builtin_popcount(stage->phases) *
                      (is_single_product ? SINGLE_PRODUCT_SHARE : 1);
        cycles += stage_cycles(tiler, i, is_counted);
        int64_t inner = row_points(&stage->program.space, INNER_AXES);
        trips +=
            inner > ROW_MAX_UNROLLED && !stage_has_columns(stage) ? inner / ROW_LOOP_UNROLL : 0;
        if (stage_reduces(stage, ROW_AXES))
            partials += (double)tiling->blocks * (double)stage_kept(stage, ~ROW_AXES) *
                        accumulator_words(stage) * WORD_BYTES;
    }
    int64_t tiles = count_tiles(tiler, tiling);
    double busy_share = (double)tiles / (double)round_up(tiles, machine->multiprocessors);
    int64_t waves = divide_up(tiles, smaller(tiling->blocks, (int64_t)machine->multiprocessors *
                                                                 tiling->resident_blocks));
    int64_t resident = smaller(tiling->resident_blocks, divide_up(tiles, machine->multiprocessors));
    // The sums of a product's tile are independent, which makes up for a second warp.
    bool has_tile = has_long_product(program) && tiling->rows * tiling->columns >= 8;
    double warps = fmin((double)(resident * tiling->threads << has_tile) / WARP, BUSY_WARPS);
    double computing = overlapped(arithmetic, cycle_seconds(machine, cycles)) / busy_share *
                       (2 - warps / BUSY_WARPS);
    double bandwidth = machine->bytes_per_second *
                       fmin(1, (double)tiles / machine->multiprocessors / SATURATING_SHARE);
    double moving = fmax((traffic_bytes(tiler) + 2 * partials) / bandwidth,
                         (double)(waves * trips) * MEMORY_LATENCY_SECONDS);
    return machine->task_seconds * (1 + tiler->reduces_rows) +
           overlapped(computing, moving) * (loads_late(tiler) ? LATE_LOAD_PENALTY : 1);
}
