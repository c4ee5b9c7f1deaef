// Expands the solves, the factorisations and the symmetric products, once the rewrites have settled
// which there are and what else needs their factors. An algorithm that checks the matrix itself
// leaves the checks of the pivots as they are, but gives them what they took from the factors.
#include "ir/gesv.h"
#include "ir/graph/walk.h"
#include "planner/passes/select/select.h"

// What is known of a node.
typedef struct Uses {
    int solves;      // of a factorisation: those that could make its factors themselves
    Node *solve;     // one of those
    Nodes summaries; // of the pivots of a factorisation, or of a triangular solve
    bool is_needed;  // even if each factorisation's only solve does so
    bool is_passed;  // by the walk from the last node back
    int upper_uses;  // that may read above its diagonal
} Uses;

typedef struct SolveSelector {
    Selector selector;
    Uses *uses; // by node
    bool has_new_summaries;
} SolveSelector;

static bool is_solve(const Node *node) {
    return node_is_primitive(node, PRIMITIVE_GETRS) || node_is_primitive(node, PRIMITIVE_POTRS);
}

static bool is_factorisation(const Node *node) {
    return node_is_primitive(node, PRIMITIVE_GETRF) || node_is_primitive(node, PRIMITIVE_POTRF);
}

// The factorisation whose work the node could take over, or NULL.
static Node *factorisation_of(const Node *node) {
    if (!is_solve(node) || node->call->settings.transposed)
        return NULL;
    const Value *factors = node->operands.items[0];
    Node *source = factors->source->node;
    bool is_large_lu =
        node->primitive == PRIMITIVE_GETRS && shape_rows(factors->shape) > GESV_MAX_CPU_ORDER;
    if (!node_is_primitive(source, node->primitive == PRIMITIVE_GETRS ? PRIMITIVE_GETRF
                                                                      : PRIMITIVE_POTRF) ||
        !value_is_identity(factors) ||
        (matrix_members(factors->shape) == 1 && !node->varies && !is_large_lu) ||
        factors->shape->rank != node->results[0].shape->rank ||
        matrix_members(factors->shape) != matrix_members(node->results[0].shape))
        return NULL;
    if (source->origin != node->origin && (node_is_fixed(source) || node_is_fixed(node)))
        return NULL;
    // Factors that outlast an iteration or a point are worth keeping.
    return source->varies == node->varies && source->level == node->level ? source : NULL;
}

static void need(void *context, const Value **value) {
    ((Uses *)context)[(*value)->source->node->id].is_needed = true;
}

// Whether a triangular solve could give the summary, and would give it no more often than now.
static bool could_summarise(const Node *trsm, const Node *summary, const Value *triangle) {
    return node_is_primitive(trsm, PRIMITIVE_TRSM) &&
           trsm->call->settings.scaling == SCALING_NONE && !trsm->call->settings.unit &&
           value_equal(trsm->operands.items[0], triangle) && !select_find_cholesky(trsm) &&
           trsm->varies == summary->varies && trsm->level == summary->level;
}

// The call whose fused form would give all that the node sums up, or NULL.
static Node *summarised_by(const Uses *uses, const Node *node) {
    const Meaning *summary = meaning_of(node->results, MEANING_PIVOTS);
    Node *call = summary ? summary->matrix->source->node : NULL;
    if (!call || uses[call->id].is_passed)
        return NULL;
    if (summary->right)
        return could_summarise(call, node, summary->right) ? call : NULL;
    return is_factorisation(call) &&
                   (!summary->compares_triangles ||
                    meaning_of_whole(call->operands.items[0], MEANING_FILLED_TRIANGLE))
               ? call
               : NULL;
}

// Users come first, so by now it is known whether the node is needed.
static void pass_needs_on(Arena *scratch, Uses *uses, Node *node) {
    const Node *summarised = summarised_by(uses, node);
    const Node *factorisation = summarised ? summarised : factorisation_of(node);
    uses[node->id].is_passed = true;
    if (summarised)
        LIST_PUSH(scratch, uses[summarised->id].summaries, node);
    LIST_EACH(earlier, node->origin->after)
        need(uses, earlier);
    if (factorisation && uses[factorisation->id].solves == 1) {
        if (!summarised)
            need(uses, &node->operands.items[1]);
        return;
    }
    // Either way, the matrix of a factorisation is read.
    if (uses[node->id].is_needed || node_is_carried(node) || uses[node->id].solves > 0)
        LIST_EACH(operand, node->operands)
            need(uses, operand);
}

static void count_upper_use(void *context, const Value **use) {
    ((Uses *)context)[(*use)->source->node->id].upper_uses++;
}

static bool reads_only_lower(const Node *node, int index) {
    const Value *operand = node->operands.items[index];
    int rank = operand->source->shape->rank;
    if (rank < 2)
        return false;
    AxisSource row = operand->map[rank - 2];
    AxisSource column = operand->map[rank - 1];
    if (row.axis == column.axis && row.start == column.start && row.step == column.step)
        return true;
    Trans trans = TRANS_NONE;
    return index == 0 &&
           (node_is_primitive(node, PRIMITIVE_POTRS) || node_is_primitive(node, PRIMITIVE_TRSM)) &&
           trans_of(operand, &trans) &&
           node->call->settings.upper == ((trans & TRANS_TRANSPOSE) != 0);
}

static void count_upper_uses(Graph *graph, Uses *uses) {
    graph_each_use(graph, count_upper_use, uses);
    NODES_EACH(node, graph->nodes)
        for (int i = 0; i < (*node)->operands.count; i++)
            uses[(*node)->operands.items[i]->source->node->id].upper_uses -=
                reads_only_lower(*node, i);
}

// Sets `owns_factors` and `inverse`.
static Uses *find_uses(Graph *graph, Arena *scratch) {
    Uses *uses = ARENA_NEW(scratch, Uses, graph->nodes_made);
    NODES_EACH(node, graph->nodes) {
        const Node *factorisation = factorisation_of(*node);
        if (factorisation) {
            uses[factorisation->id].solves++;
            uses[factorisation->id].solve = *node;
        }
    }
    count_upper_uses(graph, uses);
    graph_each_root(graph, need, uses);
    NODES_EACH_BACKWARDS(i, graph->nodes)
        pass_needs_on(scratch, uses, graph->nodes.items[i]);
    NODES_EACH(node, graph->nodes) {
        const Node *factorisation = factorisation_of(*node);
        if (node_is_primitive(*node, PRIMITIVE_GETRS) && !(*node)->call->settings.transposed)
            (*node)->call->settings.inverse = meaning_of((*node)->results, MEANING_INVERSE);
        if (factorisation) {
            (*node)->call->settings.owns_factors =
                uses[factorisation->id].solves == 1 && !uses[factorisation->id].is_needed;
            // One matrix that looks positive definite is better left to Cholesky.
            (*node)->call->settings.definite = factorisation->call->settings.definite &&
                                               matrix_members(factorisation->results->shape) == 1;
        } else if (node_is_primitive(*node, PRIMITIVE_TRSM)) {
            (*node)->call->settings.owns_factors = uses[(*node)->id].summaries.count > 0;
        }
    }
    return uses;
}

// The summary that `meaning` describes, from GESV_FAULTS.
static const Value *summarise(Graph *graph, const Value *codes, const Meaning *meaning) {
    const Value *faults = build_cast(graph, codes, (Type){DTYPE_INT64, false});
    const Value *failed =
        build_binary(graph, SCALAR_NOT_EQUAL, faults, build_integer(graph, GESV_SOUND));
    if (meaning->summary == SUMMARY_FIRST_NOT_FINITE)
        failed = build_binary(graph, SCALAR_EQUAL, faults,
                              build_integer(graph, PIVOT_MATRIX_NOT_FINITE));
    if (meaning->summary == SUMMARY_FAILED)
        return failed;
    int64_t per_member =
        shape_rows((meaning->right ? meaning->right : meaning->matrix)->shape) * PIVOT_FAULT_COUNT;
    codes = build_binary(graph, SCALAR_MULTIPLY, build_flat_positions(graph, faults->shape),
                         build_integer(graph, per_member));
    codes = build_where(graph, failed, build_binary(graph, SCALAR_ADD, codes, faults),
                        build_integer(graph, CHECK_NO_FAULT));
    return build_reduce(graph, REDUCTION_MIN, codes, axes_all(codes->shape->rank));
}

static bool is_symmetric_product(const Node *node) {
    return node_is_primitive(node, PRIMITIVE_SYMM) || node_is_primitive(node, PRIMITIVE_SYR2K);
}

// The factors of a solve that makes its own are never computed.
static bool is_due(const SolveSelector *self, const Node *node) {
    if (node_is_primitive(node, PRIMITIVE_TRSM))
        return node->call->settings.owns_factors;
    if (!is_factorisation(node))
        return is_solve(node) || is_symmetric_product(node);
    const Node *solve = self->uses ? self->uses[node->id].solve : NULL;
    const Algorithm *algorithm = solve ? selector_choose(&self->selector, solve) : NULL;
    return algorithm != &getrs_fused && algorithm != &potrs_fused;
}

// The zeros above the diagonal of a Cholesky factor may have no reader, and a `factor` leaves them
// itself.
static void drop_mask(SolveSelector *self, const Node *node) {
    const Meaning *lower = meaning_of(node->results, MEANING_CHOLESKY);
    if (!lower || node->kind != NODE_SCALAR || node->op != SCALAR_WHERE ||
        !value_equal(node->operands.items[1], lower->matrix))
        return;
    bool is_unread = self->uses && self->uses[node->id].upper_uses == 0 && !node_is_fixed(node);
    if (is_unread || node_is_primitive(lower->matrix->source->node, PRIMITIVE_FACTOR))
        rewriter_replace(&self->selector.rewriter, node->results, lower->matrix);
}

static void expand(void *context, Node *node) {
    SolveSelector *self = context;
    Rewriter *rewriter = &self->selector.rewriter;
    Graph *graph = rewriter->graph;
    drop_mask(self, node);
    if (!is_due(self, node))
        return;
    if (node->call->settings.owns_factors)
        graph_use_level(graph, node->level);
    // A check within a fallback must find its way out of the bodies around that.
    graph->body = node->call->solve ? node->call->solve->site->body : NULL;
    const Value *faults = selector_expand(&self->selector, node);
    graph->body = NULL;
    node->call->settings.owns_factors = false;
    if (!faults)
        return;
    const Node *factorisation = is_solve(node) ? node->operands.items[0]->source->node : node;
    LIST_EACH(summary, self->uses[factorisation->id].summaries) {
        const Result *result = (*summary)->results;
        graph->origin = (*summary)->origin;
        rewriter_replace(rewriter, result, summarise(graph, faults, result->meaning));
    }
    // The faults of a fallback are computed only if they are checked.
    Node *subject = rewriter_facts(rewriter, node)->new_subject;
    rewriter_facts(rewriter, factorisation)->new_subject = subject ? subject : faults->source->node;
    self->has_new_summaries = true;
}

// A sweep that does nothing still redirects the operands.
static void leave(void *context, Node *node) {
    (void)context;
    (void)node;
}

static bool has_work(const Graph *graph) {
    NODES_EACH(node, graph->nodes)
        if (is_solve(*node) || is_factorisation(*node) || is_symmetric_product(*node) ||
            ((*node)->kind == NODE_PRIMITIVE && (*node)->call->solve))
            return true;
    return false;
}

Status pass_select_solves(Planning *planning) {
    SolveSelector self = {0};
    Rewriter *rewriter = &self.selector.rewriter;
    TRY(selector_open(planning, &self.selector));
    if (!has_work(planning->graph))
        return STATUS_OK;
    select_note_long_products(planning->graph);
    self.uses = planning->as_written ? NULL : find_uses(planning->graph, rewriter->scratch);
    rewriter_sweep(rewriter, expand, &self);
    // The users of a summary may come before the solve, and so still read the old one.
    if (self.has_new_summaries) {
        rewriter_sweep(rewriter, leave, NULL);
        rewriter_clean_up(rewriter);
    }
    select_add_accuracy_checks(rewriter);
    arena_reset(rewriter->scratch);
    rewriter_clean_up(rewriter);
    arena_reset(rewriter->scratch);
    // Solves with one matrix have the same row swaps and the same probes.
    if (!planning->as_written && rewriter->triggers) {
        rewrite_share(rewriter);
        arena_reset(rewriter->scratch);
        rewriter_clean_up(rewriter);
    }
    return STATUS_OK;
}
