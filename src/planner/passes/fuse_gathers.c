// pass_fuse stores what a gather reads, and what is used in several places. Where that is itself
// only a gather, as in a roll of a roll or A[rows][:, columns], a GPU does better to read the
// source directly, with an index for each axis. This comes after pass_split, since a gather needs
// its source whole along all those axes.
#include "ir/graph/walk.h"
#include "planner/passes/draft.h"
#include "planner/passes/passes.h"

enum { LONGEST_INDICES = 30 }; // instructions

// A program that computes indices and gathers by them.
static bool only_gathers(const Node *node) {
    if (!node || !node_is_map(node) || node->stands_alone || origin_is_pinned(node->origin) ||
        result_bytes(node->results) < LEAST_SPARED_BYTES)
        return false;
    const Program *program = node->call->settings.program;
    if (program->length > LONGEST_INDICES ||
        program->code[program->length - 1].kind != INSTRUCTION_GATHER)
        return false;
    // The indices follow from the position, or are far fewer than the elements.
    for (int i = 0; i < program->length - 1; i++) {
        const Instruction *at = &program->code[i];
        if (at->kind == INSTRUCTION_GATHER ||
            (at->kind == INSTRUCTION_LOAD &&
             value_distinct_count(node->operands.items[at->operand]) >
                 shape_count(&program->space) / 8))
            return false;
    }
    return true;
}

// An operand that is a gather which the user may do itself.
static bool is_fusible(const Node *user, const Value *operand) {
    const Node *node = operand->source->node;
    return only_gathers(node) && node->body == user->body && node->level == user->level &&
           shape_count(&user->call->settings.program->space) <= shape_count(node->results[0].shape);
}

static bool fuse_into(Graph *graph, Node *user) {
    const Program *program = user->call->settings.program;
    if (!LIST_ANY(operand, user->operands, is_fusible(user, *operand)))
        return false;
    Draft draft;
    draft_begin(&draft);
    int numbers[PROGRAM_MAX_INSTRUCTIONS] = {0};
    int accesses_left = user->operands.count;
    for (int i = 0; i < program->length; i++) {
        Instruction instruction = program->code[i];
        for (int j = 0; j < SCALAR_MAX_ARITY; j++)
            instruction.arguments[j] = numbers[instruction.arguments[j]];
        if (!instruction_has_operand(&instruction)) {
            numbers[i] =
                (i + 1 < program->length ? draft_append_once : draft_append)(&draft, instruction);
            continue;
        }
        const Value *operand = user->operands.items[instruction.operand];
        const Node *node = operand->source->node;
        DraftInlining inlining = {node, operand, program->space.rank, instruction.arguments};
        if (is_fusible(user, operand) &&
            draft_can_inline(&draft, graph, &inlining, program->length - i, accesses_left)) {
            numbers[i] = draft_inline(&draft, graph, &inlining);
            node_note_fused(graph, user, node);
        } else {
            numbers[i] = draft_access_once(&draft, instruction, operand);
        }
        accesses_left--;
    }
    draft_give(&draft, graph, user);
    return true;
}

Status pass_fuse_gathers(Planning *planning) {
    Graph *graph = planning->graph;
    if (planning->plan->machine.multiprocessors == 0 || !planning_keeps_arrays_whole(planning))
        return STATUS_OK;
    bool has_fused = false;
    NODES_EACH(node, graph->nodes)
        if (node_is_plain_program(*node) && !origin_is_pinned((*node)->origin))
            has_fused |= fuse_into(graph, *node);
    return has_fused ? pass_prune_replaced(planning) : STATUS_OK;
}
