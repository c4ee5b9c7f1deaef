// Common subexpressions, transposed and conjugated ones included.
//
// An elementwise node that repeats another is only recorded as its duplicate, so that their users
// can be recognised as equal, unless one of the two is stored anyway: computing it again inside a
// kernel costs less than storing it.
#include "ir/digest.h"
#include "planner/passes/rewrite/lookup.h"
#include "planner/passes/rewrite/rewriter.h"

// A node's result is that of an earlier one, transposed or conjugated.
typedef struct Duplicate {
    Result *first; // or NULL
    Trans trans;
} Duplicate;

typedef struct CseState {
    Rewriter *rewriter;
    Lookup firsts;         // of the nodes that do the same work
    bool *is_operand;      // by node: of one of those
    Duplicate *duplicates; // by node
    bool *reads_memory;    // by node
} CseState;

// An operand as the first of its duplicates gives it.
static Value operand_of(const CseState *cse, const Node *node, int index) {
    Graph *graph = cse->rewriter->graph;
    Value operand = *node->operands.items[index];
    Duplicate duplicate = cse->duplicates[operand.source->node->id];
    if (duplicate.trans != TRANS_NONE)
        return *rewriter_redirect(
            graph, &operand,
            trans_apply(graph, graph_result(graph, duplicate.first, false), duplicate.trans));
    operand.source = duplicate.first ? duplicate.first : operand.source;
    return operand;
}

// Whether two copies put their values in the same place.
static bool same_copy(const Node *a, const Node *b) {
    if (a->destination != b->destination || a->call->place_count != b->call->place_count)
        return false;
    for (int i = 0; a->call->window && i < a->results[0].shape->rank; i++)
        if (a->call->window[i].axis != b->call->window[i].axis ||
            a->call->window[i].start != b->call->window[i].start ||
            a->call->window[i].step != b->call->window[i].step)
            return false;
    return true;
}

static bool same_check(const Solve *a, const Solve *b) {
    return a && b ? a->kind == b->kind && a->site->on_fail == b->site->on_fail &&
                        a->site->body == b->site->body
                  : a == b;
}

static bool same_operation(const Node *a, const Node *b) {
    if (a->kind != b->kind || a->operands.count != b->operands.count ||
        a->result_count != b->result_count)
        return false;
    switch (a->kind) {
    case NODE_CONSTANT:
        return scalar_identical(a->constant, b->constant);
    case NODE_SCALAR:
        return a->op == b->op;
    case NODE_REDUCE:
        return a->reduction == b->reduction && a->reduced == b->reduced;
    case NODE_PRIMITIVE:
        return a->primitive == b->primitive && same_check(a->call->solve, b->call->solve) &&
               settings_equal(&a->call->settings, &b->call->settings) &&
               (a->primitive != PRIMITIVE_PROGRAM || same_copy(a, b));
    default:
        return true;
    }
}

static bool same_shape(const Shape *a, Trans trans, const Shape *b) {
    if (!(trans & TRANS_TRANSPOSE))
        return shape_equal(a, b);
    Shape transposed =
        shape_join(shape_leading(a, 2), shape_matrix(shape_columns(a), shape_rows(a)));
    return shape_equal(&transposed, b);
}

static bool same_operands(const CseState *cse, const Node *a, Trans trans, bool swapped,
                          const Node *b) {
    for (int i = 0; i < a->operands.count; i++) {
        Value own = operand_of(cse, a, i);
        Value other = operand_of(cse, b, swapped ? 1 - i : i);
        if (!trans_matches(&own, trans, &other) || !same_shape(own.shape, trans, other.shape))
            return false;
    }
    return true;
}

// Whether the node's result, under the trans, is the earlier one's.
static bool same_work(const CseState *cse, const Node *node, Trans trans, const Node *earlier) {
    if (!same_operation(node, earlier))
        return false;
    for (int i = 0; i < node->result_count; i++)
        if (node->results[i].dtype != earlier->results[i].dtype ||
            !same_shape(node->results[i].shape, trans, earlier->results[i].shape))
            return false;
    // A later stage may make the checks of an inverse anew, for its own call alone.
    const Meaning *meaning = node->results[0].meaning;
    const Meaning *other = earlier->results[0].meaning;
    const CallSite *site = meaning ? meaning->solver.factors.site : NULL;
    if (site &&
        (!other || other->kind != meaning->kind || other->solver.factors.site->body != site->body))
        return false;
    bool commutes =
        node->kind == NODE_SCALAR && (node->op == SCALAR_ADD || node->op == SCALAR_MULTIPLY);
    return same_operands(cse, node, trans, node_is_product(node) && (trans & TRANS_TRANSPOSE),
                         earlier) ||
           (commutes && same_operands(cse, node, trans, true, earlier));
}

// The order of the operands does not enter it.
static uint64_t hash_work(const CseState *cse, const Node *node, Trans trans) {
    uint64_t hash = hash_word(node->kind, shape_count(node->results[0].shape));
    if (node->kind == NODE_CONSTANT)
        return hash_word(hash, node->constant.value.integer);
    if (node->kind == NODE_SCALAR)
        hash = hash_word(hash, node->op);
    for (int i = 0; node->destination == DESTINATION_WINDOW && i < node->results[0].shape->rank;
         i++)
        hash = hash_word(hash, node->call->window[i].start);
    for (int i = 0; i < node->operands.count; i++) {
        Value operand = operand_of(cse, node, i);
        hash += trans_hash(&operand, trans);
    }
    return hash;
}

// The values of Trans below this one are worth searching for.
static Trans trans_limit(const Node *node) {
    const Result *result = &node->results[0];
    if (result->meaning || result->shape->rank < 2)
        return TRANS_TRANSPOSE;
    if (node_is_product(node))
        return dtype_is_complex(result->dtype) ? TRANS_COUNT : TRANS_CONJUGATE;
    return node->kind == NODE_SCALAR ? TRANS_CONJUGATE : TRANS_TRANSPOSE;
}

static bool is_elementwise(const Node *node) {
    return node->kind != NODE_PRIMITIVE && node->kind != NODE_REDUCE;
}

static void note_saving(Rewriter *rewriter, const Node *node) {
    Cost saved = cost_of_node(rewriter, node);
    if (saved.flops <= 1)
        return;
    bool is_factorisation =
        node_is_primitive(node, PRIMITIVE_GETRF) || node_is_primitive(node, PRIMITIVE_POTRF);
    rewriter_note(rewriter, "share",
                  is_factorisation ? "reused a factorisation" : "reused a repeated subexpression",
                  saved);
}

static void merge(CseState *cse, Node *node, Trans trans, Node *first) {
    Rewriter *rewriter = cse->rewriter;
    Graph *graph = rewriter->graph;
    RewriteFacts *facts = rewriter_facts(rewriter, first);
    facts->is_stored |= rewriter_facts(rewriter, node)->is_stored;
    // Constants, positions and masks are computed wherever they are used.
    bool is_free = node->kind == NODE_CONSTANT ||
                   (!cse->reads_memory[node->id] && !dtype_is_inexact(node->results[0].dtype));
    if (is_free || (is_elementwise(node) && !facts->is_stored)) {
        cse->duplicates[node->id] = (Duplicate){first->results, trans};
        return;
    }
    first->level = (int)smaller(first->level, node->level);
    for (int i = 0; i < node->result_count; i++) {
        Result *kept = &first->results[i];
        kept->bracketed |= node->results[i].bracketed;
        if (meaning_of(&node->results[i], MEANING_LU_FACTORS))
            kept->meaning = node->results[i].meaning;
        rewriter_replace(rewriter, &node->results[i],
                         trans_apply(graph, graph_result(graph, kept, false), trans));
    }
    note_saving(rewriter, node);
}

// False for most nodes, which spares them the search.
static bool has_only_known_operands(const CseState *cse, const Node *node) {
    for (int i = 0; i < node->operands.count; i++)
        if (!cse->is_operand[operand_of(cse, node, i).source->node->id])
            return false;
    return true;
}

static bool merge_with_earlier(CseState *cse, Node *node) {
    for (Trans trans = TRANS_NONE; trans < trans_limit(node); trans++) {
        const LookupEntry *entry = lookup_first(&cse->firsts, hash_work(cse, node, trans));
        for (; entry; entry = lookup_next(entry)) {
            if (same_work(cse, node, trans, entry->item)) {
                merge(cse, node, trans, entry->item);
                return true;
            }
        }
    }
    return false;
}

static void share_node(void *context, Node *node) {
    CseState *cse = context;
    bool *reads_memory = &cse->reads_memory[node->id];
    *reads_memory =
        node->kind != NODE_CONSTANT && node->kind != NODE_IOTA && node->kind != NODE_SCALAR;
    LIST_EACH(operand, node->operands)
        *reads_memory |= cse->reads_memory[(*operand)->source->node->id];
    if (node->kind == NODE_INPUT || node_is_carried(node) || node_is_fixed(node) ||
        rewriter_facts(cse->rewriter, node)->is_conditional)
        return;
    if (has_only_known_operands(cse, node) && merge_with_earlier(cse, node))
        return;
    lookup_add(&cse->firsts, hash_work(cse, node, TRANS_NONE), node);
    for (int i = 0; i < node->operands.count; i++)
        cse->is_operand[operand_of(cse, node, i).source->node->id] = true;
}

void rewrite_share(Rewriter *rewriter) {
    Arena *scratch = rewriter->scratch;
    size_t count = (size_t)rewriter->graph->nodes_made;
    CseState cse = {.rewriter = rewriter,
                    .firsts = lookup_make(scratch, rewriter->graph->nodes.count),
                    .duplicates = ARENA_NEW(scratch, Duplicate, count),
                    .is_operand = ARENA_NEW(scratch, bool, count),
                    .reads_memory = ARENA_NEW(scratch, bool, count)};
    rewriter_sweep(rewriter, share_node, &cse);
    rewriter->triggers &= ~(Triggers)TRIGGER_UNSHARED;
}
