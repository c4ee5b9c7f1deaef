// Splits scalar programs: maps cell by cell, and reductions into partial results that are joined.
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

#include <math.h>

static void describe(Splitter *splitter, Node *node, Space *space) {
    const Program *program = node->call->settings.program;
    space_begin(splitter, space, &program->space);
    int kept[SHAPE_MAX_RANK] = {0};
    for (int axis = 0, count = 0; axis < program->space.rank; axis++)
        if (!axes_have(program->reduced, axis))
            kept[count++] = axis;
    space_add_array(space, node_value(splitter->graph, node), kept, true);
    LIST_EACH(operand, node->operands)
        space_add_array(space, *operand, NULL, false);
}

// The program for one cell, with its operands fetched.
typedef struct BlockProgram {
    Draft draft;
    Shape shape;
    Site site;
} BlockProgram;

static void prepare(Splitter *splitter, const Space *space, const Cell *cell, BlockProgram *piece) {
    const Value *operands[PROGRAM_MAX_OPERANDS] = {0};
    for (int i = 1; i < space->array_count; i++)
        operands[i - 1] = space_slice(splitter, space, &space->arrays[i], cell);
    Draft *draft = &piece->draft;
    specialise_program(splitter->node->call->settings.program, operands, draft);
    piece->shape = grid_cell_shape(&space->grid, cell);
    piece->site = site_here(splitter, space_device(splitter, space, cell));
    for (int i = 0; i < draft->operand_count; i++)
        draft->operands[i] = blocks_fetch(splitter, draft->operands[i], piece->site.device);
}

static const Value *compute(Splitter *splitter, const BlockProgram *piece, Reduction reduction) {
    const Node *node = splitter->node;
    const Draft *draft = &piece->draft;
    // A mask that lets a whole block through needs no task.
    if (!reduction && draft->length == 1 && draft->code[0].kind == INSTRUCTION_LOAD &&
        value_is_whole(draft->operands[0]) && !dtype_is_narrow(value_dtype(draft->operands[0])) &&
        !origin_is_pinned(node->origin))
        return draft->operands[0];
    const Value *block = nodes_add_reduction(splitter, piece->site, draft, &piece->shape, reduction,
                                             node->call->settings.program->reduced);
    block->source->node->call->fused_steps = node->call->fused_steps;
    return block;
}

// Partial results keep the precision in which a reduction accumulates.
static void widen(Splitter *splitter, BlockProgram *piece) {
    Draft *draft = &piece->draft;
    DType dtype = draft->code[draft->length - 1].dtype;
    if (dtype_real_part(dtype) != DTYPE_FLOAT32)
        return;
    draft_make_room(splitter, piece->site, draft, &piece->shape);
    draft_cast(draft, draft->length - 1, dtype_of_kind(dtype_kind(dtype)));
}

// A block of a scaled reduction has a smaller divisor than the whole.
static const Value *rescale(Splitter *splitter, const BlockProgram *piece, const Value *partial) {
    const Program *program = splitter->node->call->settings.program;
    double ratio = reduction_divisor(program->reduction, &piece->shape, program->reduced) /
                   reduction_divisor(program->reduction, &program->space, program->reduced);
    if (ratio == 1)
        return partial;
    Draft draft;
    draft_begin(&draft);
    int factor = draft_constant(&draft, scalar_convert(scalar_real(ratio), value_dtype(partial)));
    draft_binary(&draft, SCALAR_MULTIPLY, factor, draft_load(&draft, partial));
    return nodes_add_map(splitter, piece->site, &draft, partial->shape);
}

static const Value *reduce_values(Splitter *splitter, const Space *space, Cell cell,
                                  int block_number) {
    const Program *program = splitter->node->call->settings.program;
    Join join = {program->reduction};
    if (reduction_is_scaled(join.reduction))
        join.reduction = reduction_is_norm(join.reduction) ? REDUCTION_NORM : REDUCTION_SUM;
    bool compares = program->reduction == REDUCTION_MIN || program->reduction == REDUCTION_MAX;
    bool has_seen[2] = {false, false};
    do {
        BlockProgram piece;
        prepare(splitter, space, &cell, &piece);
        // Outside its mask, `all` or `any` finds the same in every block.
        const Instruction *first = piece.draft.code;
        if (compares && piece.draft.length == 1 && first->kind == INSTRUCTION_CONSTANT &&
            first->dtype == DTYPE_BOOL) {
            if (has_seen[first->constant.integer != 0])
                continue;
            has_seen[first->constant.integer != 0] = true;
        }
        if (!compares)
            widen(splitter, &piece);
        join_add(splitter, &join,
                 rescale(splitter, &piece, compute(splitter, &piece, program->reduction)));
    } while (space_next(splitter, space, program->reduced, &cell));
    const Value *total = join_finish(splitter, &join, block_number);
    return nodes_add_cast(splitter, site_here(splitter, total->source->node->device), total,
                          splitter->node->results[0].dtype);
}

// From a row-major position within the reduced axes of a cell to one within those of the space.
static int global_position(Draft *draft, const Space *space, Axes reduced, const Cell *cell,
                           int local) {
    int global = draft_constant(draft, scalar_integer(0));
    int64_t stride = 1;
    for (int axis = space->shape.rank - 1; axis >= 0; axis--) {
        if (!axes_have(reduced, axis))
            continue;
        int length = draft_constant(
            draft, scalar_integer(cuts_length(&space->grid.axes[axis], cell->at[axis])));
        int corner = draft_constant(draft, scalar_integer(grid_corner(&space->grid, cell, axis)));
        int index = draft_binary(draft, SCALAR_REMAINDER, local, length);
        index = draft_binary(draft, SCALAR_ADD, index, corner);
        local = draft_binary(draft, SCALAR_FLOOR_DIVIDE, local, length);
        index = draft_binary(draft, SCALAR_MULTIPLY, index,
                             draft_constant(draft, scalar_integer(stride)));
        global = draft_binary(draft, SCALAR_ADD, global, index);
        stride *= space->shape.sizes[axis];
    }
    return global;
}

// The best of one cell, and where in the cell it is.
typedef struct BlockExtreme {
    Cell cell;
    const Value *value, *position;
} BlockExtreme;

// The candidate's position in the space if it is as good as the best, and else one past all others.
static const Value *position_if_best(Splitter *splitter, const Space *space,
                                     const BlockExtreme *candidate, const Value *best) {
    Draft draft;
    draft_begin(&draft);
    int value = draft_load(&draft, candidate->value);
    int equals = draft_binary(&draft, SCALAR_EQUAL, value, draft_load(&draft, best));
    int is_nan = draft_binary(&draft, SCALAR_NOT_EQUAL, value, value);
    int wins = draft_binary(&draft, SCALAR_OR, equals, is_nan);
    int position = global_position(&draft, space, splitter->node->call->settings.program->reduced,
                                   &candidate->cell, draft_load(&draft, candidate->position));
    draft_where(&draft, wins, position, draft_constant(&draft, scalar_integer(INT64_MAX)));
    return nodes_add_map(splitter, site_here(splitter, candidate->value->source->node->device),
                         &draft, best->shape);
}

static const Value *reduce_positions(Splitter *splitter, const Space *space, Cell cell,
                                     int block_number) {
    const Program *program = splitter->node->call->settings.program;
    Join values = {program->reduction == REDUCTION_ARGMIN ? REDUCTION_MIN : REDUCTION_MAX};
    LIST(BlockExtreme) candidates = {0};
    do {
        BlockProgram piece;
        prepare(splitter, space, &cell, &piece);
        BlockExtreme candidate = {.cell = cell,
                                  .value = compute(splitter, &piece, values.reduction)};
        candidate.position = compute(splitter, &piece, program->reduction);
        LIST_PUSH(splitter->scratch, candidates, candidate);
        join_add(splitter, &values, candidate.value);
    } while (space_next(splitter, space, program->reduced, &cell));
    const Value *best = join_finish(splitter, &values, block_number);
    Join positions = {REDUCTION_MIN};
    LIST_EACH(candidate, candidates)
        join_add(splitter, &positions, position_if_best(splitter, space, candidate, best));
    return join_finish(splitter, &positions, block_number);
}

// Shifted slices of one array meet the edges of its blocks at different places. A few slivers there
// cost less than a copy of each slice, and users that take over these cuts leave the slivers out.
static void follow_block_edges(Splitter *splitter, Space *space) {
    Grid grid = space->grid;
    double most = fmin(SLIVERS_PER_PIECE * grid_count(&grid), SPLIT_MAX_PIECES);
    for (int i = 1; i < space->array_count; i++)
        if (!blocks_cut_at_edges(splitter, space->arrays[i].value, &grid, most))
            return;
    // A cyclic distribution depends on the numbers of the cells.
    if (!space->cyclic)
        space->grid = grid;
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    const Program *program = node->call->settings.program;
    follow_block_edges(splitter, space);
    Axes cut = 0;
    for (int axis = 0; axis < space->shape.rank; axis++)
        cut |= (Axes)(space->grid.axes[axis].count > 1) << axis;
    Cell cell = {0};
    int block_number = cut & ~program->reduced ? 0 : -1;
    do {
        const Value *block = NULL;
        if (!(cut & program->reduced)) {
            BlockProgram piece;
            prepare(splitter, space, &cell, &piece);
            block = compute(splitter, &piece, program->reduction);
        } else if (reduction_gives_position(program->reduction)) {
            block = reduce_positions(splitter, space, cell, block_number++);
        } else {
            block = reduce_values(splitter, space, cell, block_number++);
        }
        space_put(splitter, space, &space->arrays[0], &cell, block);
    } while (space_next(splitter, space, ~program->reduced, &cell));
}

const SplitMethod method_program = {describe, emit};
