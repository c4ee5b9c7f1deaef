// Chooses how threads share the rows and the columns of a row program: for each way through memory
// a few tilings that fit the registers, and of those the one that is predicted to be fastest.
#include "planner/passes/rows/tiler.h"

#include <math.h>

enum {
    BLOCK_THREADS = 256,
    MAX_THREADS = 512,
    BUSY_THREADS = 512, // on each multiprocessor
    MAX_RESIDENT_THREADS = 1536,
    MULTIPROCESSOR_REGISTERS = 65536,
    MAX_REGISTERS = 240,
    WORKING_REGISTERS = 36, // for addresses and temporaries
    SPARE_REGISTERS = 16,   // of those, which a kernel can do without
    PREFERRED_HELD_REGISTERS = 40,
    PREFERRED_HELD_COLUMNS = 16,
    POINTS_AT_ONCE = 8,   // for each thread, which keeps enough loads in flight
    MAX_CODE_SIZE = 4096, // in operations once it is unrolled, which bounds the time to compile
    ROWS_PER_PARTIAL = 16,
    MOST_SINGLE_TERMS = 8192, // that a lane adds one after another in single precision
};

// Each stage runs as early as it can. Unless the row is held, a stage that gives a value for each
// column runs in every phase that needs it.
static void set_phases(const RowProgram *program, bool holds_row) {
    RowStage *stages = program->stages;
    for (RowStage *stage = stages; stage < stages + program->stage_count; stage++) {
        stage->phases = 1;
        for (int i = 0; i < stage->input_count; i++) {
            if (stage->inputs[i].stage == ROW_NONE)
                continue;
            const RowStage *earlier = &stages[stage->inputs[i].stage];
            stage->phases = (unsigned)larger(
                stage->phases, earlier->phases << stage_reduces(earlier, COLUMN_AXES));
        }
    }
    unsigned needed[ROW_MAX_STAGES] = {0};
    for (int index = program->stage_count - 1; index >= 0 && !holds_row; index--) {
        RowStage *stage = &stages[index];
        if (stage_gives_columns(stage))
            stage->phases = needed[index] ? needed[index] : stage->phases;
        for (int i = 0; i < stage->input_count; i++)
            if (stage->inputs[i].stage != ROW_NONE)
                needed[stage->inputs[i].stage] |= stage->phases;
    }
}

// What a thread keeps in registers, in words.
typedef struct Registers {
    int64_t per_point, per_row, per_column, fixed;
} Registers;

// Whether a value that those phases make and use is in registers between `phase` and the next.
static bool outlives(unsigned phases, int phase) {
    return (phases & axes_all(phase + 1)) && phases >> (phase + 1);
}

// The more of what a phase loads and of what it leaves for later ones.
static int64_t words_per_point(const Tiler *tiler, int phase, bool holds_row) {
    const RowProgram *program = tiler->program;
    int64_t loaded = 0;
    int64_t left = 0;
    for (int i = 0; i < tiler->operand_count; i++) {
        const RowAccess *access = &tiler->accesses[i];
        unsigned phases = is_matrix(access) ? row_operand_phases(program, i) : 0;
        loaded += axes_have(phases, phase) ? words_of(access->view.dtype) : 0;
        left += holds_row && outlives(phases, phase) ? words_of(access->view.dtype) : 0;
    }
    for (int i = 0; i < program->stage_count; i++) {
        const RowStage *stage = &program->stages[i];
        if (!stage_gives_columns(stage) || stage_reduces(stage, ROW_AXES))
            continue;
        int64_t words = words_of(stage_dtype(stage)) * stage_kept(stage, INNER_AXES);
        // A single value takes the place of those that it comes from.
        if (axes_have(stage->phases, phase))
            loaded = stage_kept(stage, INNER_AXES) > 1 ? loaded + words : larger(loaded, words);
        if (holds_row && outlives(stage->phases | row_stage_phases_reading(program, i), phase))
            left += words;
    }
    return larger(loaded, left);
}

static Registers count_registers(const Tiler *tiler, bool holds_row) {
    const RowProgram *program = tiler->program;
    Registers registers = {.fixed = WORKING_REGISTERS};
    for (int phase = 0; phase < tiler->loops; phase++)
        registers.per_point = larger(registers.per_point, words_per_point(tiler, phase, holds_row));
    for (const RowAccess *at = tiler->accesses; at < tiler->accesses + tiler->operand_count; at++) {
        int64_t inner = row_points(&at->view.shape, INNER_AXES);
        if ((at->axes & ROW_AXES) && !(at->axes & COLUMN_AXES) && inner <= ROW_MAX_UNROLLED)
            registers.per_row += inner * words_of(at->view.dtype);
    }
    int64_t largest = 0;
    for (const RowStage *at = program->stages; at < program->stages + program->stage_count; at++) {
        int64_t inner = stage_kept(at, INNER_AXES);
        int words = at->program.reduced ? accumulator_words(at) : words_of(stage_dtype(at));
        if (stage_reduces(at, ROW_AXES))
            *(stage_gives_columns(at) ? &registers.per_column : &registers.fixed) += inner * words;
        else if (!stage_gives_columns(at))
            largest = larger(largest, inner * words);
    }
    registers.per_row += largest;
    return registers;
}

static int64_t total_registers(Registers registers, const BlockTiling *tiling) {
    return registers.fixed + registers.per_column * tiling->columns +
           (registers.per_row + registers.per_point * tiling->columns) * tiling->rows;
}

static int64_t code_size(const Tiler *tiler, const BlockTiling *tiling) {
    const RowProgram *program = tiler->program;
    int64_t size = 0;
    for (const RowStage *at = program->stages; at < program->stages + program->stage_count; at++) {
        int64_t copies = (int64_t)tiling->rows * __builtin_popcount(at->phases);
        // A loop over the columns has a second copy for its last turn.
        copies *= stage_has_columns(at) ? tiling->columns * (tiling->holds_row ? 1 : 2) : 1;
        for (int axis = ROW_FIRST_INNER_AXIS; axis < ROW_SPACE_RANK; axis++) {
            int64_t length = at->program.space.sizes[axis];
            copies *= length <= ROW_MAX_UNROLLED ? length : ROW_LOOP_UNROLL;
        }
        size += copies * seconds_count_operations(&at->program);
    }
    return size;
}

static bool fits(const Tiler *tiler, Registers registers, const BlockTiling *tiling) {
    return total_registers(registers, tiling) <=
               smaller(MAX_REGISTERS, MULTIPROCESSOR_REGISTERS / tiling->threads) &&
           code_size(tiler, tiling) <= MAX_CODE_SIZE;
}

// Across memory, so many neighbouring threads take neighbouring rows.
static int least_teams(const Tiler *tiler, bool along_memory) {
    if (along_memory)
        return 1;
    if (!tiler->matrix)
        return tiler->has_inner_loop ? WARP / 8 : WARP / 4;
    return tiler->run_bytes / (words_of(tiler->matrix->view.dtype) * WORD_BYTES);
}

// Whether a thread with so many columns would leave too little room for other blocks: in the
// registers, or in the cache from which a later phase reads the row again.
static bool is_crowded(const Tiler *tiler, Registers registers, const BlockTiling *tiling,
                       int64_t columns) {
    if (!tiling->holds_row)
        return tiling->along_memory && tiler->matrix && tiler->loops > 1 &&
               columns > POINTS_AT_ONCE;
    // Across memory, more lanes also mean larger blocks.
    int64_t load = tiling->along_memory ? columns : divide_up(columns, 2);
    return load > PREFERRED_HELD_COLUMNS ||
           load * (registers.per_point + registers.per_column) > PREFERRED_HELD_REGISTERS;
}

static bool adds_columns_in_single(const RowProgram *program) {
    for (const RowStage *at = program->stages; at < program->stages + program->stage_count; at++)
        if (at->is_product && stage_reduces(at, COLUMN_AXES) && dtype_is_single(stage_dtype(at)))
            return true;
    return false;
}

// The fewest that fill the device, are not crowded, and keep the digits of a product.
static int choose_lanes(const Tiler *tiler, Registers registers, const BlockTiling *tiling) {
    int most = MAX_THREADS / least_teams(tiler, tiling->along_memory);
    // Arithmetic needs more threads than memory does, and shorter blocks to end evenly.
    int64_t busy = (int64_t)tiler->machine->multiprocessors * BUSY_THREADS * tiling->rows *
                   (tiler->has_inner_loop                    ? 4
                    : tiler->matrix && !tiling->along_memory ? 1
                                                             : 2);
    int lanes = 1;
    for (; lanes < most && lanes < tiler->columns; lanes *= 2) {
        int64_t each = divide_up(tiler->columns, lanes);
        bool is_strided = tiling->along_memory && lanes < WARP && each > POINTS_AT_ONCE;
        bool loses_digits = each > MOST_SINGLE_TERMS && adds_columns_in_single(tiler->program);
        if (!is_crowded(tiler, registers, tiling, each) && !is_strided && !loses_digits &&
            (tiler->rows * lanes >= busy || each < 4))
            break;
    }
    return lanes;
}

// Chooses the columns of a thread, and the size of a block. False if it does not fit a
// multiprocessor.
static bool choose_columns(const Tiler *tiler, Registers registers, BlockTiling *tiling) {
    int least_threads = tiling->lanes * least_teams(tiler, tiling->along_memory);
    tiling->threads = (int)larger(BLOCK_THREADS, least_threads);
    int64_t each = divide_up(tiler->columns, tiling->lanes);
    // A long inner axis loads the rows again for each turn, so its turns are wider.
    int most = tiler->matrix ? POINTS_AT_ONCE : tiling->rows > 2 && !tiler->has_inner_loop ? 2 : 4;
    if (tiling->holds_row && each > ROW_MAX_UNROLLED)
        return false;
    tiling->columns = (int)each;
    for (; !tiling->holds_row; most /= 2) {
        tiling->columns = (int)divide_up(each, divide_up(each, most));
        if (most == 1 || fits(tiler, registers, tiling))
            break;
    }
    // Smaller blocks then leave fewer registers unused.
    if (total_registers(registers, tiling) > MAX_REGISTERS / 2 && !tiler->reduces_rows)
        tiling->threads = (int)larger(BLOCK_THREADS / 2, least_threads);
    return fits(tiler, registers, tiling);
}

// A thread with few columns takes more rows, so that it has enough loads in flight.
static void add_rows(const Tiler *tiler, Registers registers, BlockTiling *tiling) {
    for (BlockTiling more = *tiling; 2 * more.rows * more.columns <= POINTS_AT_ONCE;
         *tiling = more) {
        more.rows *= 2;
        if (!fits(tiler, registers, &more) ||
            total_registers(registers, &more) > MAX_REGISTERS / 2 ||
            count_tiles(tiler, &more) < 4 * (int64_t)tiler->machine->multiprocessors)
            break;
    }
}

static void choose_blocks(const Tiler *tiler, Registers registers, BlockTiling *tiling) {
    int multiprocessors = tiler->machine->multiprocessors;
    int64_t resident = MULTIPROCESSOR_REGISTERS / round_up(total_registers(registers, tiling), 8);
    tiling->resident_blocks = (int)(smaller(resident, MAX_RESIDENT_THREADS) / tiling->threads);
    // A second block is worth having the compiler economise.
    if (tiling->resident_blocks == 1 &&
        2 * (total_registers(registers, tiling) - SPARE_REGISTERS) * tiling->threads <=
            MULTIPROCESSOR_REGISTERS)
        tiling->resident_blocks = 2;
    tiling->blocks = count_tiles(tiler, tiling);
    // Each block then takes several tiles, so that there are far fewer partial results than rows.
    int64_t at_once = (int64_t)multiprocessors * tiling->resident_blocks;
    int64_t affordable = tiler->must_hold_row ? tiler->rows / ROWS_PER_PARTIAL : at_once;
    if (tiler->reduces_rows)
        tiling->blocks = smaller(tiling->blocks, clamp(affordable, multiprocessors, at_once));
    bool idles = tiler->matrix && tiling->holds_row && tiling->resident_blocks == 1;
    tiling->prefetched_tile = idles && !tiler->reduces_rows ? multiprocessors / 2 : 0;
}

static void add_access(Tiler *tiler, int index, View view, bool is_stored) {
    RowAccess *access = &tiler->accesses[index];
    *access = (RowAccess){view, row_view_axes(&view), is_stored};
    if (is_matrix(access) && (!tiler->matrix || access_bytes(access) > access_bytes(tiler->matrix)))
        tiler->matrix = access;
}

static void describe(Tiler *tiler, const RowGroup *group) {
    const RowProgram *program = tiler->program;
    tiler->rows = row_points(&program->space, ROW_AXES);
    tiler->columns = row_points(&program->space, COLUMN_AXES);
    tiler->operand_count = group->operands.count;
    for (int i = 0; i < group->operands.count; i++)
        add_access(tiler, i, group_presumed_view(group->operands.items[i]), false);
    set_phases(program, true);
    for (int i = 0; i < program->stage_count; i++) {
        const RowStage *stage = &program->stages[i];
        View stored = view_dense(stage_dtype(stage), group->members[i].result->shape, ORDER_ROW);
        stored.buffer = stage->result == ROW_NONE ? NO_BUFFER : 0;
        add_access(tiler, tiler->operand_count + i, stage_result_view(stage, &stored), true);
        tiler->reduces_rows |= stage_reduces(stage, ROW_AXES);
        tiler->must_hold_row |= stage_reduces(stage, ROW_AXES) && stage_gives_columns(stage);
        tiler->has_inner_loop |= row_points(&stage->program.space, INNER_AXES) > ROW_MAX_UNROLLED;
        if (stage_has_columns(stage))
            tiler->loops = (int)larger(tiler->loops, stage_phase(stage) + 1);
    }
}

// Tries the numbers of lanes that suit the rest of `start`.
static void try_tilings(Tiler *tiler, BlockTiling start) {
    BlockTiling *tiling = &tiler->program->tiling;
    set_phases(tiler->program, start.holds_row);
    Registers registers = count_registers(tiler, start.holds_row);
    int fewest = choose_lanes(tiler, registers, &start);
    // In a short row, more lanes touch fewer sectors and shuffle more.
    int most = start.along_memory ? (int)smaller(WARP, 2 * tiler->columns - 1) : 1;
    for (start.lanes = fewest; start.lanes <= larger(fewest, most); start.lanes *= 2) {
        *tiling = start;
        if (!choose_columns(tiler, registers, tiling))
            continue;
        add_rows(tiler, registers, tiling);
        choose_blocks(tiler, registers, tiling);
        double seconds = seconds_of_tiling(tiler);
        tiler->best = seconds < tiler->least_seconds ? *tiling : tiler->best;
        tiler->least_seconds = fmin(tiler->least_seconds, seconds);
    }
}

double tiling_choose(const Machine *machine, RowGroup *group) {
    Tiler tiler = {machine, &group->program, .least_seconds = INFINITY};
    describe(&tiler, group);
    if (machine->multiprocessors == 0)
        return bands_choose(&tiler);
    // Along memory; across it, in whole lines of the cache; and in half lines, for longer rows.
    for (int way = 0; way < (tiler.columns == 1 ? 1 : tiler.matrix ? 3 : 2); way++) {
        tiler.run_bytes = way == 2 ? LINE_BYTES / 2 : LINE_BYTES;
        try_tilings(&tiler, (BlockTiling){.along_memory = way == 0, .rows = 1, .holds_row = true});
        // Where no matrix is read, a thread's rows share the loads of each column.
        int most_rows = tiler.must_hold_row || tiler.columns == 1 ? 0 : tiler.matrix ? 1 : 4;
        for (int rows = 1; rows <= most_rows; rows *= 2)
            try_tilings(&tiler, (BlockTiling){.along_memory = way == 0, .rows = rows});
    }
    group->program.tiling = tiler.best;
    set_phases(&group->program, tiler.best.holds_row);
    return tiler.least_seconds;
}

double tiling_footprint(const RowGroup *group) {
    const RowProgram *program = &group->program;
    double bytes = (double)row_partials_offset(program, program->stage_count);
    LIST_EACH(operand, group->operands)
        bytes += (*operand)->source->node ? result_bytes((*operand)->source) : 0;
    for (int i = 0; i < program->stage_count; i++)
        bytes += program->stages[i].result == ROW_NONE ? 0 : result_bytes(group->members[i].result);
    return bytes;
}
