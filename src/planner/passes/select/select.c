#include "planner/passes/select/select.h"

#include "ir/graph/walk.h"
#include "planner/algorithms/counts.h"

#include <stdlib.h>

Status selector_open(Planning *planning, Selector *selector) {
    const Machine *machine = &planning->plan->machine;
    const char *forced = getenv("LAPIPE_ALGORITHM");
    *selector = (Selector){rewriter_make(planning, arena_nested(planning->scratch)),
                           {machine, forced ? algorithm_named(forced) : NULL,
                            planning->strategy.block_bytes, planning->as_written}};
    if (forced && *forced && !selector->conditions.forced)
        return error_set(planning->error, STATUS_USAGE, "LAPIPE_ALGORITHM names no algorithm: '%s'",
                         forced);
    return STATUS_OK;
}

PrimitiveCall selector_call_of(const Node *node) {
    PrimitiveCall call = {node->primitive, node->call->settings,
                          .result_count = node->result_count};
    for (int i = 0; i < node->operands.count; i++)
        call.operands[i] = node->operands.items[i];
    for (int i = 0; i < node->result_count; i++)
        call.specs[i] = (ResultSpec){node->results[i].dtype, *node->results[i].shape};
    return call;
}

const Algorithm *selector_choose(const Selector *selector, const Node *node) {
    PrimitiveCall call = selector_call_of(node);
    Operation operation = operation_of_call(&call);
    operation.is_launched = has_generated_kernels(&selector->conditions) && !node->varies;
    return algorithm_choose(&operation, &selector->conditions);
}

const Value *selector_expand(Selector *selector, Node *node) {
    Rewriter *rewriter = &selector->rewriter;
    PrimitiveCall call = selector_call_of(node);
    const Algorithm *algorithm = selector_choose(selector, node);
    if (!algorithm->expand)
        return NULL;
    Expansion expansion = {rewriter->graph, &selector->conditions, &call, node->call->solve};
    expansion_run(algorithm, &expansion);
    node->call->solve = NULL;
    for (int i = 0; i < node->result_count; i++) {
        Node *source = expansion.values[i]->source->node;
        source->stands_alone |= node->stands_alone && source->origin == node->origin;
        rewriter_replace(rewriter, &node->results[i], expansion.values[i]);
    }
    if (expansion.subject)
        rewriter_facts(rewriter, node)->new_subject = expansion.subject->source->node;
    const Rewrite *note = &expansion.rewrite;
    if (note->rule)
        rewriter_note(rewriter, note->rule, note->description,
                      (Cost){note->flops_saved, note->bytes_saved});
    return expansion.pivot_faults;
}

// The solves stay whole through the rewrites, which decide what is solved for.
static bool is_due(const Node *node) {
    return node->kind == NODE_PRIMITIVE && primitives[node->primitive].is_whole &&
           node->primitive != PRIMITIVE_GETRS && node->primitive != PRIMITIVE_POTRS;
}

static void expand_if_due(void *context, Node *node) {
    Selector *selector = context;
    if (!is_due(node))
        return;
    selector->rewriter.graph->body = node->call->written_in;
    selector->rewriter.graph->level = node->call->written_level;
    selector_expand(selector, node);
    selector->rewriter.graph->body = NULL;
}

Status pass_select(Planning *planning) {
    Selector selector;
    TRY(selector_open(planning, &selector));
    NODES_EACH(node, planning->graph->nodes) {
        if (is_due(*node)) {
            select_subsets(&selector);
            rewriter_sweep(&selector.rewriter, expand_if_due, &selector);
            return pass_prune(planning);
        }
    }
    return STATUS_OK;
}

Status pass_select_leaves(Planning *planning) {
    Selector selector;
    TRY(selector_open(planning, &selector));
    NODES_EACH(node, planning->graph->nodes) {
        if ((*node)->kind != NODE_PRIMITIVE || (*node)->primitive == PRIMITIVE_PROGRAM)
            continue;
        Operation operation = operation_of_node(*node);
        const Algorithm *algorithm = algorithm_choose_leaf(&operation, &selector.conditions);
        (*node)->call->leaf = algorithm->leaf;
        // If its workspace leaves the job too little memory, it is then planned as written.
        if (algorithm->rewrite) {
            planning->graph->origin = (*node)->origin;
            rewriter_note(&selector.rewriter, algorithm->name, algorithm->rewrite, (Cost){0});
        }
    }
    return STATUS_OK;
}
