// pass_fuse stores what a gather or a reshape reads, and what is used in several places. A GPU has
// more instructions to spare than bandwidth, so it does better to compute these where they are
// read:
//
// - a map that only moves elements, such as a roll, A[rows], a padding or a repetition;
// - the indices of a gather;
// - a map that only one such move reads, such as the inside of a stencil;
// - a map before a reshape, if another map follows that.
//
// This comes after pass_split, since a gather needs its source whole along all its axes.
#include "ir/gpu.h"
#include "ir/graph/walk.h"
#include "planner/passes/draft.h"
#include "planner/passes/gathers/copies.h"
#include "planner/passes/passes.h"

enum { LONGEST_MOVE = 48, LONGEST_INDEX = 16 }; // instructions

typedef struct GatherFuser {
    Graph *graph;
    // By node.
    int *uses;
    bool *was_copy; // so pass_fuse has not tried to join it to its user
} GatherFuser;

static const Program *program_of(const Node *node) {
    return node->call->settings.program;
}

// Outside loops a small array costs a launch too.
static bool is_worth_sparing(const Node *node) {
    return result_bytes(node->results) >= (double)(node->body ? LEAST_SPARED_BYTES : 16 * KIB);
}

static bool may_join(const Node *user, const Node *node) {
    return node && node_is_primitive(node, PRIMITIVE_PROGRAM) && !node->stands_alone &&
           !origin_is_pinned(node->origin) && node->body == user->body &&
           node->level == user->level;
}

static int count_kind(const Program *program, InstructionKind kind) {
    int count = 0;
    for (int i = 0; i < program->length; i++)
        count += program->code[i].kind == kind;
    return count;
}

static bool has_functions(const Program *program) {
    for (const Instruction *at = program->code; at < program->code + program->length; at++)
        if (at->kind == INSTRUCTION_APPLY && scalar_op_is_function(at->op))
            return true;
    return false;
}

// Whether the instruction's arguments depend on one of that kind, or on a gather.
static bool depends_on(const Node *node, int last, InstructionKind kind) {
    const Program *program = program_of(node);
    bool is_needed[PROGRAM_MAX_INSTRUCTIONS] = {0};
    is_needed[last] = true;
    for (int i = last; i >= 0; i--) {
        const Instruction *at = &program->code[i];
        if (!is_needed[i])
            continue;
        if (i < last && (at->kind == kind || at->kind == INSTRUCTION_GATHER))
            return true;
        int count = at->kind == INSTRUCTION_APPLY ? scalar_ops[at->op].arity
                    : at->kind == INSTRUCTION_GATHER
                        ? node->operands.items[at->operand]->shape->rank - program->space.rank
                        : 0;
        for (int k = 0; k < count; k++)
            is_needed[at->arguments[k]] = true;
    }
    return false;
}

// It gathers once and computes nothing from that. The indices follow from the position, or are far
// fewer than the elements.
static bool only_moves(const Node *node) {
    const Program *program = program_of(node);
    if (program->length > LONGEST_MOVE || count_kind(program, INSTRUCTION_GATHER) != 1 ||
        has_functions(program))
        return false;
    for (int i = 0; i < program->length; i++) {
        const Instruction *at = &program->code[i];
        if (at->kind == INSTRUCTION_APPLY && at->op != SCALAR_WHERE &&
            depends_on(node, i, INSTRUCTION_GATHER))
            return false;
        if (at->kind == INSTRUCTION_LOAD &&
            value_distinct_count(node->operands.items[at->operand]) >
                shape_count(&program->space) / 8)
            return false;
    }
    return true;
}

// A few cheap operations on integers, of which at most one is loaded.
static bool gives_indices(const Node *node) {
    const Program *program = program_of(node);
    for (const Instruction *at = program->code; at < program->code + program->length; at++)
        if (dtype_is_inexact(at->dtype) ||
            (at->kind == INSTRUCTION_APPLY && at->op >= SCALAR_DIVIDE && at->op <= SCALAR_POWER))
            return false;
    return node->results[0].dtype == DTYPE_INT64 && program->length <= LONGEST_INDEX &&
           count_kind(program, INSTRUCTION_LOAD) <= 1 &&
           count_kind(program, INSTRUCTION_GATHER) == 0 && !has_functions(program);
}

// Whether the map moves no more data if it is computed for so many times its points.
static bool bears_repeats(const Node *map, double repeats) {
    double read = 0;
    for (int i = 0; i < map->operands.count; i++) {
        const Value *operand = map->operands.items[i];
        if (!gathers_along_memory(operand, program_of(map)->space.rank - 1))
            return false;
        // Shifted views of one array find each other's elements in the cache.
        if (operand->source->node &&
            *LIST_FIND(other, map->operands, (*other)->source == operand->source) == operand)
            read += value_distinct_bytes(operand);
    }
    return repeats <= 1.5 || (!has_functions(program_of(map)) &&
                              (repeats - 1) * read <= (repeats + 1) * result_bytes(map->results));
}

// Whether the user had better compute what that instruction reads.
static bool is_fusible(const GatherFuser *fuser, const Node *user, int number) {
    const Program *program = program_of(user);
    const Instruction *access = &program->code[number];
    if (!instruction_has_operand(access))
        return false;
    const Node *node = user->operands.items[access->operand]->source->node;
    if (!may_join(user, node) || !node_is_map(node))
        return false;
    if (access->kind == INSTRUCTION_LOAD && count_kind(program, INSTRUCTION_GATHER) > 0 &&
        gives_indices(node))
        return is_worth_sparing(user);
    if (!is_worth_sparing(node))
        return false;
    double repeats =
        (double)shape_count(&program->space) / (double)shape_count(node->results[0].shape);
    bool is_regular =
        access->kind == INSTRUCTION_GATHER && !depends_on(user, number, INSTRUCTION_LOAD);
    if (only_moves(node))
        return repeats <= 1 || is_regular;
    return (is_regular || (access->kind == INSTRUCTION_LOAD && fuser->was_copy[node->id])) &&
           fuser->uses[node->id] == 1 && bears_repeats(node, repeats);
}

static void count_use(void *context, const Value **value) {
    const GatherFuser *fuser = context;
    if ((*value)->source->node)
        fuser->uses[(*value)->source->node->id]++;
}

static void fuse_into(GatherFuser *fuser, Node *user) {
    Graph *graph = fuser->graph;
    const Program *program = program_of(user);
    Draft draft;
    draft_begin(&draft);
    int numbers[PROGRAM_MAX_INSTRUCTIONS] = {0};
    int accesses_left = user->operands.count;
    for (int i = 0; i < program->length; i++) {
        Instruction instruction = draft_renumbered(program->code[i], numbers);
        if (!instruction_has_operand(&instruction)) {
            numbers[i] =
                (i + 1 < program->length ? draft_append_once : draft_append)(&draft, instruction);
            continue;
        }
        const Value *operand = user->operands.items[instruction.operand];
        const Node *node = operand->source->node;
        DraftInlining inlining = {node, operand, program->space.rank, instruction.arguments};
        if (is_fusible(fuser, user, i) &&
            draft_can_inline(&draft, graph, &inlining, program->length - i, accesses_left)) {
            numbers[i] = draft_inline(&draft, graph, &inlining);
            node_note_fused(graph, user, node);
            LIST_EACH(own, node->operands)
                count_use(fuser, own);
        } else {
            numbers[i] = draft_access_once(&draft, instruction, operand);
        }
        accesses_left--;
    }
    draft_give(&draft, graph, user);
}

static bool has_fusible(const GatherFuser *fuser, const Node *user) {
    for (int i = 0; i < program_of(user)->length; i++)
        if (is_fusible(fuser, user, i))
            return true;
    return false;
}

// The reshape of a map that only this map reads, beside scalars; or NULL.
static Node *find_reshape(const GatherFuser *fuser, const Node *user) {
    Node *reshape = NULL;
    LIST_EACH(operand, user->operands) {
        if (!value_varying_axes(*operand))
            continue;
        if (reshape || !value_is_identity(*operand) || !may_join(user, (*operand)->source->node))
            return NULL;
        reshape = (*operand)->source->node;
    }
    if (!reshape || reshape->destination != DESTINATION_RESHAPED || fuser->uses[reshape->id] > 1 ||
        count_kind(program_of(user), INSTRUCTION_LOAD) != user->operands.count)
        return NULL;
    const Value *source = reshape->operands.items[0];
    const Node *map = source->source->node;
    return may_join(user, map) && node_is_map(map) && fuser->uses[map->id] == 1 &&
                   value_is_identity(source)
               ? reshape
               : NULL;
}

// The reshape's node becomes both maps, and the user reshapes that.
static bool fuse_across_reshape(GatherFuser *fuser, Node *user) {
    Graph *graph = fuser->graph;
    Node *reshape = node_is_map(user) && is_worth_sparing(user) ? find_reshape(fuser, user) : NULL;
    if (!reshape)
        return false;
    const Program *program = program_of(user);
    const Value *source = reshape->operands.items[0];
    DraftInlining inlining = {source->source->node, source, source->shape->rank};
    Draft draft;
    draft_begin(&draft);
    if (!draft_can_inline(&draft, graph, &inlining, program->length, user->operands.count))
        return false;
    AxisSource nowhere[SHAPE_MAX_RANK];
    for (int axis = 0; axis < SHAPE_MAX_RANK; axis++)
        nowhere[axis] = (AxisSource){.axis = NO_AXIS};
    int numbers[PROGRAM_MAX_INSTRUCTIONS] = {0};
    for (int i = 0; i < program->length; i++) {
        Instruction instruction = draft_renumbered(program->code[i], numbers);
        const Value *operand = instruction_has_operand(&instruction)
                                   ? user->operands.items[instruction.operand]
                                   : NULL;
        numbers[i] = !operand ? draft_append(&draft, instruction)
                     : operand->source->node == reshape
                         ? draft_inline(&draft, graph, &inlining)
                         : draft_load(&draft, value_remap(graph, operand, source->shape, nowhere));
    }
    Node both = *user;
    user->call = reshape->call;
    user->destination = DESTINATION_RESHAPED;
    reshape->call = both.call;
    reshape->origin = both.origin;
    reshape->destination = DESTINATION_WHOLE;
    reshape->results[0].shape = source->shape;
    reshape->results[0].dtype = user->results[0].dtype;
    graph_resize_program(graph, reshape, source->shape);
    draft_give(&draft, graph, reshape);
    node_note_fused(graph, reshape, inlining.map);
    draft_begin(&draft);
    draft_load(&draft, node_value(graph, reshape));
    draft_give(&draft, graph, user);
    return true;
}

// A window whose values read its base, so that it cannot be updated in place.
static bool is_stencil(const GatherFuser *fuser, const Node *window, const Value *base) {
    const Value *values = window->operands.items[PROGRAM_VALUES];
    const Node *map = values->source->node;
    return may_join(window, map) && node_is_map(map) && value_is_identity(values) &&
           fuser->uses[map->id] == 1 && bears_repeats(map, 1) &&
           LIST_ANY(operand, map->operands, (*operand)->source == base->source);
}

static bool copy_to_gather(const GatherFuser *fuser, Node *node) {
    if (node->destination == DESTINATION_RESHAPED)
        return repetition_to_gather(fuser->graph, node);
    const Value *base = node_window_base(node);
    return base && window_fills_most(node) &&
           (!value_varying_axes(base) || is_stencil(fuser, node, base)) &&
           window_to_gather(fuser->graph, node);
}

Status pass_fuse_gathers(Planning *planning) {
    Graph *graph = planning->graph;
    if (planning->plan->machine.multiprocessors == 0 || !planning_keeps_arrays_whole(planning))
        return STATUS_OK;
    GatherFuser fuser = {graph, ARENA_NEW(planning->scratch, int, graph->nodes_made),
                         ARENA_NEW(planning->scratch, bool, graph->nodes_made)};
    graph_each_use(graph, count_use, &fuser);
    bool has_changed = false;
    NODES_EACH(entry, graph->nodes) {
        Node *node = *entry;
        if (!node_is_primitive(node, PRIMITIVE_PROGRAM) || origin_is_pinned(node->origin))
            continue;
        fuser.was_copy[node->id] = is_worth_sparing(node) && copy_to_gather(&fuser, node);
        has_changed |= fuser.was_copy[node->id];
        if (!node_is_plain_program(node))
            continue;
        if (has_fusible(&fuser, node)) {
            fuse_into(&fuser, node);
            has_changed = true;
        }
        has_changed |= fuse_across_reshape(&fuser, node);
    }
    return has_changed ? pass_prune_replaced(planning) : STATUS_OK;
}
