// Instructions are evaluated on demand, from the last, and work is left out in three ways. A value
// that is the same along the rows or the columns of the tile is computed for one of them. One whose
// arguments are those of the tile before is kept. And `where` with a uniform condition evaluates
// only the side that it takes.
#include "exec/cpu/interpreter.h"

#include "exec/cpu/progression.h"

#include <stdlib.h>
#include <string.h>

enum { LEAST_GATHERED_ROW = 8 }; // that is copied as a row, and not element by element

// Of a block: the tile's rows and columns, or 1 for those along which the value is the same.
typedef struct BlockExtent {
    int rows, columns;
} BlockExtent;

typedef struct Register Register;
struct Register {
    DType dtype;
    int64_t size;     // of an element
    int64_t tile;     // the number of the tile for which `source` holds
    Axes axes;        // of the nest, along which the value may vary
    Register *source; // this register, or the one that `where` chose

    int64_t version; // differs from that of any other value, in any register
    // What the value was made from: the versions of its arguments, or where it was loaded.
    int64_t origin[SCALAR_MAX_ARITY];
    BlockExtent extent;
    const void *values; // `own`, or an operand's memory; NULL for a progression not yet listed
    void *own;
    bool is_progression;
    Progression progression;

    // The value repeated to a larger extent.
    void *repeated;
    BlockExtent repeated_extent;
    int64_t repeated_version;

    // Of a gather whose index is the same down each column, and what they were made from.
    ColumnOffsets picks;
    int64_t picks_version;
};

struct Interpreter {
    const ProgramTiling *tiling;
    const Instruction *code;
    int length;
    ProgramTile tile;
    Axes moved; // along which the tile starts or ends elsewhere than the last
    void *destination;
    int64_t tile_number, last_version;
    Register registers[]; // by instruction
};

static int points_of(BlockExtent extent) {
    return extent.rows * extent.columns;
}

static bool same_extent(BlockExtent a, BlockExtent b) {
    return a.rows == b.rows && a.columns == b.columns;
}

static BlockExtent distinct_extent(const BlockLayout *layout) {
    return (BlockExtent){layout->row_stride ? layout->rows : 1,
                         layout->column_stride ? layout->columns : 1};
}

static BlockExtent whole_tile(const Interpreter *interpreter) {
    return (BlockExtent){interpreter->tile.rows, interpreter->tile.columns};
}

static int64_t register_bytes(const ProgramTiling *tiling, const Instruction *instruction) {
    return round_up(dtype_size(instruction->dtype) * tiling->rows * tiling->columns, CACHE_LINE);
}

static Axes varying_axes(const Interpreter *interpreter, const Instruction *instruction) {
    const Nest *nest = &interpreter->tiling->nest;
    if (instruction->kind == INSTRUCTION_GATHER)
        return axes_all(nest->kept + nest->reduced);
    Axes axes = 0;
    if (instruction->kind == INSTRUCTION_APPLY)
        for (int i = 0; i < scalar_ops[instruction->op].arity; i++)
            axes |= interpreter->registers[instruction->arguments[i]].axes;
    else if (instruction->kind != INSTRUCTION_CONSTANT)
        for (int axis = 0; axis < nest->kept + nest->reduced; axis++)
            axes |= (Axes)(nest->axes[axis].strides[instruction->operand] != 0) << axis;
    return axes;
}

Interpreter *interpreter_new(const ProgramTiling *tiling) {
    const Program *program = tiling->task->settings.program;
    size_t header = sizeof(Interpreter) + (size_t)program->length * sizeof(Register);
    size_t bytes = 0;
    for (int i = 0; i < program->length; i++)
        bytes += (size_t)register_bytes(tiling, &program->code[i]);
    size_t picks = 0;
    for (int i = 0; i < program->length; i++)
        picks += program->code[i].kind == INSTRUCTION_GATHER ? (size_t)tiling->columns : 0;
    Interpreter *interpreter = malloc(header + CACHE_LINE + 2 * bytes + picks * sizeof(int64_t));
    if (!interpreter)
        return NULL;
    *interpreter = (Interpreter){tiling, program->code, program->length};
    char *storage = (char *)interpreter + header;
    storage += -(uintptr_t)storage % CACHE_LINE;
    int64_t *offsets = (int64_t *)(void *)(storage + 2 * bytes);
    for (int i = 0; i < program->length; i++) {
        const Instruction *instruction = &program->code[i];
        Register *target = &interpreter->registers[i];
        // Field by field, since zeroing the rest would take much of the time of a small task.
        target->dtype = instruction->dtype;
        target->size = dtype_size(instruction->dtype);
        target->axes = varying_axes(interpreter, instruction);
        target->source = target;
        target->version = ++interpreter->last_version;
        target->values = target->own = storage;
        target->is_progression = false;
        target->repeated = storage + bytes;
        target->repeated_version = target->picks_version = 0;
        target->picks.offsets = offsets;
        offsets += instruction->kind == INSTRUCTION_GATHER ? tiling->columns : 0;
        bool is_constant = instruction->kind == INSTRUCTION_CONSTANT;
        target->tile = is_constant ? INT64_MAX : -1;
        target->extent = (BlockExtent){is_constant, is_constant};
        if (is_constant)
            scalar_store((Scalar){instruction->dtype, instruction->constant}, storage);
        storage += register_bytes(tiling, instruction);
    }
    return interpreter;
}

// Gives the register a new value, for the caller to write to `own`.
static void renew(Interpreter *interpreter, Register *target, BlockExtent extent,
                  const int64_t *origin) {
    target->version = ++interpreter->last_version;
    memcpy(target->origin, origin, sizeof target->origin);
    target->extent = extent;
    target->values = target->own;
    target->is_progression = false;
}

// The same, unless it already has the value of that origin.
static bool renew_if_stale(Interpreter *interpreter, Register *target, BlockExtent extent,
                           const int64_t *origin, bool is_progression) {
    if (same_extent(target->extent, extent) && target->is_progression == is_progression &&
        memcmp(target->origin, origin, sizeof target->origin) == 0)
        return false;
    renew(interpreter, target, extent, origin);
    return true;
}

// For a value that cannot be told from the one before.
static const int64_t no_origin[SCALAR_MAX_ARITY] = {INT64_MIN};

static void set_progression(Interpreter *interpreter, Register *target, const Progression *value) {
    const int64_t origin[] = {value->first, value->steps.row_stride, value->steps.column_stride};
    if (!renew_if_stale(interpreter, target, distinct_extent(&value->steps), origin, true))
        return;
    target->is_progression = true;
    target->progression = *value;
    target->progression.steps.rows = target->extent.rows;
    target->progression.steps.columns = target->extent.columns;
    if (target->dtype == DTYPE_BOOL)
        *(bool *)target->own = value->first;
    else
        target->values = NULL;
}

// Whether the value is a progression over the tile, as any uniform int64 is.
static bool as_progression(const Interpreter *interpreter, const Register *source,
                           Progression *value) {
    if (source->dtype != DTYPE_INT64 || (!source->is_progression && points_of(source->extent) > 1))
        return false;
    *value = source->is_progression ? source->progression
                                    : (Progression){*(const int64_t *)source->values};
    value->steps.rows = interpreter->tile.rows;
    value->steps.columns = interpreter->tile.columns;
    return progression_is_moderate(value);
}

// A register's value as a block of its own extent or a larger one.
static const void *block_of(Register *source, BlockExtent extent) {
    if (!source->values) {
        progression_list(&source->progression, source->own);
        source->values = source->own;
    }
    if (same_extent(source->extent, extent))
        return source->values;
    bool is_uniform = points_of(source->extent) == 1;
    if (source->repeated_version == source->version &&
        (is_uniform ? points_of(source->repeated_extent) >= points_of(extent)
                    : same_extent(source->repeated_extent, extent)))
        return source->repeated;
    BlockLayout layout = {extent.rows, extent.columns, source->extent.rows > 1,
                          source->extent.columns > 1};
    if (is_uniform)
        layout = (BlockLayout){1, points_of(extent)};
    block_load(source->repeated, source->values, &layout, source->size);
    source->repeated_version = source->version;
    source->repeated_extent = extent;
    return source->repeated;
}

// The offsets of an operand's elements from its address.
static Progression offsets_of(const Interpreter *interpreter, int operand) {
    return (Progression){tile_offset(interpreter->tiling, &interpreter->tile, operand),
                         tile_layout(interpreter->tiling, &interpreter->tile, operand)};
}

// Where the caller wants the register's new value, or NULL.
static void *destination_of(const Interpreter *interpreter, const Register *target) {
    bool is_last = target == &interpreter->registers[interpreter->length - 1];
    return is_last && same_extent(target->extent, whole_tile(interpreter))
               ? interpreter->destination
               : NULL;
}

// An operand, and where its elements are copied before they are widened, if they are narrow.
typedef struct LoadSource {
    const char *address;
    DType dtype;
    int64_t size;
    char *copy;
} LoadSource;

static LoadSource load_source(const Interpreter *interpreter, int operand, const Register *target) {
    DType dtype = interpreter->tiling->task->operands[operand].view.dtype;
    const char *address = interpreter->tiling->addresses[operand];
    if (dtype != target->dtype)
        return (LoadSource){address, dtype, dtype_size(dtype), target->repeated};
    void *destination = destination_of(interpreter, target);
    return (LoadSource){address, dtype, target->size, destination ? destination : target->own};
}

static void finish_load(Register *target, const void *block, DType dtype) {
    if (dtype == target->dtype)
        target->values = block;
    else
        block_convert(target->own, target->dtype, block, dtype, points_of(target->extent));
}

static void load(Interpreter *interpreter, int operand, Progression offsets, Register *target) {
    BlockLayout *layout = &offsets.steps;
    BlockExtent extent = distinct_extent(layout);
    const int64_t origin[] = {offsets.first, layout->row_stride, layout->column_stride};
    bool had_elements = target->extent.rows > 0 && target->origin[0] != no_origin[0];
    int64_t step = had_elements ? offsets.first - target->origin[0] : 0;
    if (!renew_if_stale(interpreter, target, extent, origin, false))
        return;
    LoadSource from = load_source(interpreter, operand, target);
    const char *first = from.address + offsets.first * from.size;
    layout->rows = extent.rows;
    layout->columns = extent.columns;
    bool is_dense = block_layout_is_dense(layout);
    // The processor foresees one long run of memory, but not the many short ones of a tile.
    if (!is_dense && step != 0)
        block_prefetch(first, step, layout, from.size);
    if (!is_dense)
        block_load(from.copy, first, layout, from.size);
    finish_load(target, is_dense ? first : from.copy, from.dtype);
}

// Gives the register a new value, unless it has that of the same rows of these columns.
static bool renew_rows(Interpreter *interpreter, Register *target, const Progression *rows,
                       const ColumnOffsets *columns, int64_t columns_version) {
    BlockExtent extent = {distinct_extent(&rows->steps).rows, columns->count};
    // No stride is so far below 0.
    const int64_t origin[] = {rows->first, rows->steps.row_stride, INT64_MIN + columns_version};
    return renew_if_stale(interpreter, target, extent, origin, false);
}

static void load_columns(Interpreter *interpreter, int operand, const ColumnOffsets *columns,
                         int64_t columns_version, Register *target) {
    Progression rows = offsets_of(interpreter, operand);
    if (!renew_rows(interpreter, target, &rows, columns, columns_version))
        return;
    LoadSource from = load_source(interpreter, operand, target);
    column_offsets_load(columns, from.copy, from.address + rows.first * from.size,
                        target->extent.rows, rows.steps.row_stride, from.size);
    finish_load(target, from.copy, from.dtype);
}

// Lists an operand's offsets, whose columns may be irregular.
static void list_offsets(const Interpreter *interpreter, int operand, Progression offsets,
                         BlockExtent extent, int64_t *block) {
    const ColumnOffsets *columns = interpreter->tiling->irregular[operand];
    offsets.steps.rows = extent.rows;
    offsets.steps.columns = extent.columns;
    progression_list(&offsets, block);
    for (int row = 0; columns && row < extent.rows; row++, block += columns->count)
        for (int column = 0; column < columns->count; column++)
            block[column] += columns->offsets[column];
}

static void position(Interpreter *interpreter, int operand, Register *target) {
    const ColumnOffsets *columns = interpreter->tiling->irregular[operand];
    Progression positions = offsets_of(interpreter, operand);
    positions.first += interpreter->tiling->task->operands[operand].view.offset;
    if (!columns)
        set_progression(interpreter, target, &positions);
    else if (renew_rows(interpreter, target, &positions, columns, 0))
        list_offsets(interpreter, operand, positions, target->extent, target->own);
}

VECTORISED static void add_picks(int64_t *restrict offsets, const int64_t *indices, int count,
                                 GatheredAxis axis) {
    for (int i = 0; i < count; i++)
        offsets[i] += clamp(indices[i], 0, axis.size - 1) * axis.stride;
}

static void gather_columns(Interpreter *interpreter, int operand, Register *index,
                           Register *target) {
    BlockExtent row = {1, interpreter->tile.columns};
    // An index that is uniform keeps its version when the tile becomes narrower.
    if (target->picks_version != index->version || target->picks.count != row.columns) {
        Progression offsets = offsets_of(interpreter, operand);
        offsets.first = 0;
        list_offsets(interpreter, operand, offsets, row, target->picks.offsets);
        add_picks(target->picks.offsets, block_of(index, row), row.columns,
                  nest_gathered_axis(interpreter->tiling->task, operand));
        target->picks.count = row.columns;
        target->picks_version = index->version;
        column_offsets_find_runs(&target->picks);
    }
    load_columns(interpreter, operand, &target->picks, index->version, target);
}

static void load_rows(const LoadSource *from, const int64_t *places, int rows,
                      const BlockLayout *row) {
    int64_t bytes = from->size * row->columns;
    // The processor runs ahead by itself over plain copies.
    for (int i = 0; row->column_stride == 1 && i < rows; i++)
        memcpy(from->copy + i * bytes, from->address + places[i] * from->size, (size_t)bytes);
    for (int i = 0; row->column_stride != 1 && i < rows; i++)
        block_load(from->copy + i * bytes, from->address + places[i] * from->size, row, from->size);
}

static void gather(Interpreter *interpreter, int operand, Register *index, Register *target) {
    GatheredAxis axis = nest_gathered_axis(interpreter->tiling->task, operand);
    bool has_strides = !interpreter->tiling->irregular[operand];
    Progression offsets = offsets_of(interpreter, operand);
    Progression picks;
    if (has_strides && as_progression(interpreter, index, &picks) &&
        progression_is_within(&picks, 0, axis.size - 1) &&
        progression_apply(SCALAR_MULTIPLY, &picks, &(Progression){axis.stride}, &picks)) {
        progression_apply(SCALAR_ADD, &offsets, &picks, &offsets);
        load(interpreter, operand, offsets, target);
        return;
    }
    if (index->extent.rows == 1) {
        gather_columns(interpreter, operand, index, target);
        return;
    }
    BlockExtent extent = whole_tile(interpreter);
    renew(interpreter, target, extent, no_origin);
    bool by_rows =
        has_strides && index->extent.columns == 1 && extent.columns >= LEAST_GATHERED_ROW;
    BlockLayout row = {1, extent.columns, 0, offsets.steps.column_stride};
    if (by_rows)
        extent.columns = 1;
    int64_t places[TILE_MAX_POINTS];
    list_offsets(interpreter, operand, offsets, extent, places);
    add_picks(places, block_of(index, extent), points_of(extent), axis);
    LoadSource from = load_source(interpreter, operand, target);
    if (by_rows)
        load_rows(&from, places, extent.rows, &row);
    else
        block_gather(from.copy, from.address, places, points_of(extent), from.size);
    finish_load(target, from.copy, from.dtype);
}

static void compute(Interpreter *interpreter, const Instruction *instruction, Register *target);

static inline Register *evaluate(Interpreter *interpreter, int index) {
    Register *target = &interpreter->registers[index];
    if (target->tile >= interpreter->tile_number)
        return target->source;
    bool holds =
        target->tile == interpreter->tile_number - 1 && !(target->axes & interpreter->moved);
    target->tile = interpreter->tile_number;
    if (!holds)
        compute(interpreter, &interpreter->code[index], target);
    return target->source;
}

// With an index for each of several axes.
static void gather_points(Interpreter *interpreter, const Instruction *instruction,
                          Register *target) {
    const Task *task = interpreter->tiling->task;
    const View *view = &task->operands[instruction->operand].view;
    int rank = task->settings.program->space.rank;
    BlockExtent extent = whole_tile(interpreter);
    int64_t places[TILE_MAX_POINTS];
    list_offsets(interpreter, instruction->operand, offsets_of(interpreter, instruction->operand),
                 extent, places);
    for (int axis = rank; axis < view->shape.rank; axis++) {
        Register *index = evaluate(interpreter, instruction->arguments[axis - rank]);
        add_picks(places, block_of(index, extent), points_of(extent),
                  (GatheredAxis){view->shape.sizes[axis], view->strides[axis]});
    }
    renew(interpreter, target, extent, no_origin);
    LoadSource from = load_source(interpreter, instruction->operand, target);
    block_gather(from.copy, from.address, places, points_of(extent), from.size);
    finish_load(target, from.copy, from.dtype);
}

static bool choose_side(Interpreter *interpreter, const Instruction *where, Register *target) {
    const Register *condition = evaluate(interpreter, where->arguments[0]);
    const bool *flags = condition->values;
    if (memcmp(flags, flags + 1, (size_t)points_of(condition->extent) - 1) != 0)
        return false;
    target->source = evaluate(interpreter, where->arguments[flags[0] ? 1 : 2]);
    return true;
}

static bool apply_to_progressions(Interpreter *interpreter, ScalarOp op, Register *const *sources,
                                  BlockExtent extent, Register *target) {
    Progression a;
    Progression b;
    Progression result;
    if (!as_progression(interpreter, sources[0], &a) ||
        !as_progression(interpreter, sources[1], &b))
        return false;
    if (progression_apply(op, &a, &b, &result) && progression_is_moderate(&result)) {
        set_progression(interpreter, target, &result);
        return true;
    }
    if (!progression_can_mask(op, &a, &b))
        return false;
    const int64_t origin[SCALAR_MAX_ARITY] = {sources[0]->version, sources[1]->version};
    a.steps.rows = extent.rows;
    if (renew_if_stale(interpreter, target, extent, origin, false))
        progression_mask(op, &a, &b, target->own);
    return true;
}

static bool is_two(Register *source) {
    return points_of(source->extent) == 1 && !dtype_is_complex(source->dtype) &&
           scalar_is(scalar_load(block_of(source, source->extent), source->dtype), 2);
}

static void apply(Interpreter *interpreter, const Instruction *instruction, Register *target) {
    ScalarOp op = instruction->op;
    if (op == SCALAR_WHERE && choose_side(interpreter, instruction, target))
        return;
    int arity = scalar_ops[op].arity;
    Register *sources[SCALAR_MAX_ARITY] = {evaluate(interpreter, instruction->arguments[0])};
    int64_t origin[SCALAR_MAX_ARITY] = {0};
    BlockExtent extent = {1, 1};
    for (int i = 0; i < arity; i++) {
        sources[i] = evaluate(interpreter, instruction->arguments[i]);
        origin[i] = sources[i]->version;
        extent.rows = (int)larger(extent.rows, sources[i]->extent.rows);
        extent.columns = (int)larger(extent.columns, sources[i]->extent.columns);
    }
    bool is_last = instruction == &interpreter->code[interpreter->length - 1];
    bool is_squared =
        is_last && reduction_is_norm(interpreter->tiling->task->settings.program->reduction);
    if ((op == SCALAR_CAST || (op == SCALAR_ABS && is_squared)) &&
        sources[0]->dtype == target->dtype) {
        target->source = sources[0];
        return;
    }
    if (arity == 2 && (sources[0]->is_progression || sources[1]->is_progression) &&
        apply_to_progressions(interpreter, op, sources, extent, target))
        return;
    if (!renew_if_stale(interpreter, target, extent, origin, false))
        return;
    if (op == SCALAR_POWER && is_two(sources[1])) {
        op = SCALAR_MULTIPLY;
        sources[1] = sources[0];
    }
    void *results = destination_of(interpreter, target);
    const void *arguments[SCALAR_MAX_ARITY] = {0};
    for (int i = 0; i < arity; i++) {
        arguments[i] = block_of(sources[i], extent);
        if (arguments[i] == results)
            results = NULL;
    }
    target->values = results = results ? results : target->own;
    scalar_op_apply(op, sources[0]->dtype, target->dtype, arguments, results, points_of(extent));
}

static void compute(Interpreter *interpreter, const Instruction *instruction, Register *target) {
    target->source = target;
    int operand = instruction->operand;
    if (instruction->kind == INSTRUCTION_APPLY) {
        apply(interpreter, instruction, target);
    } else if (instruction->kind == INSTRUCTION_POSITION) {
        position(interpreter, operand, target);
    } else if (instruction->kind == INSTRUCTION_GATHER &&
               task_gathers_points(interpreter->tiling->task, operand)) {
        gather_points(interpreter, instruction, target);
    } else if (instruction->kind == INSTRUCTION_GATHER) {
        gather(interpreter, operand, evaluate(interpreter, instruction->arguments[0]), target);
    } else if (interpreter->tiling->irregular[operand]) {
        load_columns(interpreter, operand, interpreter->tiling->irregular[operand], 0, target);
    } else {
        load(interpreter, operand, offsets_of(interpreter, operand), target);
    }
}

static void move_to(Interpreter *interpreter, const ProgramTile *tile) {
    const ProgramTiling *tiling = interpreter->tiling;
    ProgramTile *last = &interpreter->tile;
    Axes moved = (Axes)(tile->columns != last->columns) << tiling->column_axis;
    if (tile->rows != last->rows && tiling->row_axis != NO_TILE_AXIS)
        moved |= 1U << tiling->row_axis;
    for (int axis = 0; axis < tiling->nest.kept + tiling->nest.reduced; axis++) {
        moved |= (Axes)(tile->at[axis] != last->at[axis]) << axis;
        last->at[axis] = tile->at[axis];
    }
    last->rows = tile->rows;
    last->columns = tile->columns;
    interpreter->moved = moved;
    interpreter->tile_number++;
}

const void *interpreter_run(Interpreter *interpreter, const ProgramTile *tile, void *destination,
                            bool may_skip_zeros) {
    static const char zero[sizeof(Wide)];
    move_to(interpreter, tile);
    interpreter->destination = destination;
    Register *result = evaluate(interpreter, interpreter->length - 1);
    if (may_skip_zeros && points_of(result->extent) == 1 &&
        memcmp(block_of(result, result->extent), zero, (size_t)result->size) == 0)
        return NULL;
    return block_of(result, whole_tile(interpreter));
}

static bool is_conjugate(const Instruction *instruction) {
    return instruction->kind == INSTRUCTION_APPLY && instruction->op == SCALAR_CONJ;
}

BlockFactors interpreter_run_factors(Interpreter *interpreter, const ProgramTile *tile) {
    move_to(interpreter, tile);
    interpreter->destination = NULL;
    const Instruction *code = interpreter->code;
    const int *factors = code[interpreter->length - 1].arguments;
    int first = is_conjugate(&code[factors[1]]);
    bool conjugates = is_conjugate(&code[factors[first]]);
    Register *left =
        evaluate(interpreter, conjugates ? code[factors[first]].arguments[0] : factors[first]);
    Register *right = evaluate(interpreter, factors[!first]);
    BlockExtent extent = whole_tile(interpreter);
    return (BlockFactors){block_of(left, extent), block_of(right, extent), conjugates};
}
