// The walk over the graph in which nodes are replaced, and the analysis of uses that follows it.
#include "planner/passes/rewrite/rewriter.h"

#include "ir/graph/body.h"
#include "ir/graph/walk.h"

#include <math.h>
#include <string.h>

void rewriter_add_pages(Rewriter *rewriter) {
    Arena *arena = rewriter->planning->scratch;
    while (rewriter->facts.count <= rewriter->graph->nodes_made / FACTS_PER_PAGE)
        LIST_PUSH(arena, rewriter->facts, ARENA_NEW(arena, RewriteFacts, FACTS_PER_PAGE));
}

void rewriter_replace(Rewriter *rewriter, const Result *result, const Value *value) {
    const Node *node = result->node;
    RewriteFacts *facts = rewriter_facts(rewriter, node);
    if (!facts->replacements)
        facts->replacements = ARENA_NEW(rewriter->graph->arena, const Value *, node->result_count);
    facts->replacements[result - node->results] = value;
    // A check is due if any result is needed, and each result of a body needs its condition.
    Node *new_subject = value->source->node;
    bool is_split = node->result_count > 1 && new_subject->kind == NODE_FINAL;
    facts->new_subject = is_split ? body_condition(new_subject->owner)->partner : new_subject;
    rewriter->changed = true;
}

const Value *rewriter_redirect(Graph *graph, const Value *use, const Value *replacement) {
    if (use->map == value_identity_map && !use->conjugated && !replacement->column_from_input)
        return value_with_weakness(graph, replacement, use->weak);
    Value *redirected = value_remap(graph, replacement, use->shape, use->map);
    redirected->conjugated ^= use->conjugated;
    redirected->weak = use->weak;
    return redirected;
}

static void forward(void *context, const Value **place) {
    Rewriter *rewriter = context;
    while (*place && facts_of(rewriter, *place)->replacements) {
        const Result *source = (*place)->source;
        const Value *replacement =
            facts_of(rewriter, *place)->replacements[source - source->node->results];
        *place = rewriter_redirect(rewriter->graph, *place, replacement);
    }
}

static void forward_needs(Rewriter *rewriter, Node *node) {
    // Since the last clean-up, only this stage can have replaced what a node uses.
    if (rewriter->changed) {
        LIST_EACH(operand, node->operands)
            forward(rewriter, operand);
        LIST_EACH(earlier, node->origin->after)
            forward(rewriter, earlier);
    }
    Meaning *meaning = (Meaning *)node->results[0].meaning;
    if (!meaning || meaning->kind == MEANING_DECLARED)
        return;
    Factors *factors = &meaning->solver.factors;
    const Value **places[] = {&meaning->matrix, &meaning->right, &factors->matrix,
                              &factors->pivots, &factors->info,  &factors->failed};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        forward(rewriter, places[i]);
}

static void forward_check(Rewriter *rewriter, GraphCheck *check) {
    Graph *graph = rewriter->graph;
    while (check->subject && rewriter_facts(rewriter, check->subject)->new_subject)
        check->subject = rewriter_facts(rewriter, check->subject)->new_subject;
    for (int i = 0; i < check->check.value_count; i++) {
        const Value *before = check->values[i];
        forward(rewriter, &check->values[i]);
        const Node *node = check->values[i]->source->node;
        bool is_computed = node->kind != NODE_INPUT && !node_is_carried(node) &&
                           node->destination != DESTINATION_RESHAPED;
        // As in graph_add_check, the host must find the value as a task left it.
        if (check->values[i] != before && (!is_computed || check->values[i]->conjugated)) {
            graph->origin = before->source->node->origin;
            check->values[i] = build_copy(graph, check->values[i]);
        }
    }
}

int node_own_level(const Node *node) {
    if (node->level == 0)
        return 0;
    if (LIST_ANY(operand, node->operands, (*operand)->source->node->level >= node->level))
        return 0;
    return node->level;
}

void rewriter_sweep(Rewriter *rewriter, void (*visit)(void *context, Node *node), void *context) {
    Graph *graph = rewriter->graph;
    Nodes nodes = graph->nodes;
    graph->nodes = rewriter->spare;
    graph->nodes.count = 0;
    NODES_EACH(node, nodes) {
        forward_needs(rewriter, *node);
        LIST_PUSH(graph->arena, graph->nodes, *node);
        int first_built = graph->nodes.count;
        graph->origin = (*node)->origin;
        graph->level = node_own_level(*node);
        visit(context, *node);
        graph->level = 0;
        rewriter->changed |= graph->nodes.count > first_built;
        for (int i = first_built; i < graph->nodes.count; i++)
            structure_infer(rewriter, graph->nodes.items[i]);
    }
    rewriter->spare = nodes;
    LIST_EACH(check, graph->checks)
        forward_check(rewriter, check);
    graph_each_root(graph, forward, rewriter);
}

static void note_root(void *context, const Value **root) {
    RewriteFacts *facts = facts_of(context, *root);
    facts->uses++;
    facts->is_root = facts->is_stored = true;
}

static void note_uses(Rewriter *rewriter, const Node *node) {
    for (int i = 0; i < node->operands.count; i++) {
        const Value *operand = node->operands.items[i];
        RewriteFacts *facts = facts_of(rewriter, operand);
        bool fuses = node->kind == NODE_SCALAR || node->kind == NODE_REDUCE ||
                     (node->kind == NODE_GATHER && i == 1);
        facts->uses++;
        facts->last_user = node;
        facts->is_stored |=
            !fuses || shape_count(operand->shape) > shape_count(operand->source->shape);
    }
    LIST_EACH(earlier, node->origin->after)
        note_root(rewriter, earlier);
}

static bool is_side(const Body *body) {
    return body && !body_repeats(body);
}

static void find_conditional(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    LIST_EACH(output, graph->outputs)
        facts_of(rewriter, output->value)->is_certain = true;
    LIST_EACH(check, graph->checks)
        if (!check->subject && !check->body)
            facts_of(rewriter, check->values[0])->is_certain = true;
    NODES_EACH_BACKWARDS(i, graph->nodes) {
        const Node *node = graph->nodes.items[i];
        if (!rewriter_facts(rewriter, node)->is_certain)
            continue;
        if (node->kind != NODE_FINAL) {
            LIST_EACH(operand, node->operands)
                facts_of(rewriter, *operand)->is_certain = true;
            continue;
        }
        LIST_EACH(carry, node->owner->carries) {
            rewriter_facts(rewriter, *carry)->is_certain = true;
            facts_of(rewriter, carry_next(*carry))->is_certain |= !is_side(node->owner);
        }
    }
    LIST_EACH(check, graph->checks) {
        if (!check->subject)
            continue;
        RewriteFacts *facts = rewriter_facts(rewriter, check->subject);
        facts->is_subject = true;
        facts->is_conditional |= !facts->is_certain && !is_side(check->body);
    }
}

static Triggers triggers_of(Rewriter *rewriter, const Node *node) {
    return (node_is_product(node) ? TRIGGER_PRODUCT : 0) |
           (meaning_of(node->results, MEANING_INVERSE) ? TRIGGER_INVERSE : 0) |
           (meaning_of(node->results, MEANING_SOLUTION) ? TRIGGER_SOLUTION : 0) |
           (structure_is_definite_lu(rewriter, node) ? TRIGGER_DEFINITE_LU : 0) |
           (diagonal_is_in_sum(rewriter, node) ? TRIGGER_DIAGONAL_SUM : 0);
}

void rewriter_analyse(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    rewriter->triggers = TRIGGER_UNSHARED;
    NODES_EACH(node, graph->nodes) {
        structure_infer(rewriter, *node);
        RewriteFacts *facts = rewriter_facts(rewriter, *node);
        *facts = (RewriteFacts){.is_inferred = true,
                                .traits = facts->traits,
                                .row_axis = facts->row_axis,
                                .column_axis = facts->column_axis};
        note_uses(rewriter, *node);
        rewriter->triggers |= triggers_of(rewriter, *node);
    }
    graph_each_root(graph, note_root, rewriter);
    find_conditional(rewriter);
}

Rewriter rewriter_make(Planning *planning, Arena *scratch) {
    Rewriter rewriter = {planning, planning->graph, &planning->plan->machine, scratch};
    cost_prepare(&rewriter);
    return rewriter;
}

void rewriter_clean_up(Rewriter *rewriter) {
    if (!rewriter->changed)
        return;
    rewriter->changed = false;
    graph_sort(rewriter->graph, rewriter->scratch);
    pass_prune(rewriter->planning);
    rewriter_analyse(rewriter);
}

void rewriter_note(Rewriter *rewriter, const char *rule, const char *description, Cost saved) {
    Graph *graph = rewriter->graph;
    Rewrites *rewrites = &graph->rewrites;
    const Rewrite *last = rewrites->count > 0 ? &rewrites->items[rewrites->count - 1] : NULL;
    if (!last || last->step != graph->origin->step || strcmp(last->description, description) != 0)
        LIST_PUSH(graph->arena, *rewrites, ((Rewrite){graph->origin->step, rule, description}));
    rewrites->items[rewrites->count - 1].flops_saved += fmax(saved.flops, 0);
    rewrites->items[rewrites->count - 1].bytes_saved += fmax(saved.bytes, 0);
}
