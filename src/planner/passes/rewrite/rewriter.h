// What the stages of pass_rewrite share. rewrite.c lists them in order.
#pragma once

#include "ir/graph/meaning.h"
#include "ir/graph/trans.h"
#include "planner/passes/passes.h"

// What the rewriter knows of a node, and of its first result.
typedef struct RewriteFacts {
    const Value **replacements; // by result, or NULL
    Node *new_subject;          // takes over its checks, once it is replaced
    // Set by structure_infer.
    Traits traits;
    int row_axis, column_axis; // of the result, which the traits speak of
    bool is_inferred;
    // These describe the graph as the last stage left it.
    const Node *last_user;
    int uses;
    bool is_stored;      // some use cannot be fused with it
    bool is_root;        // it is saved or checked, or a step comes after it
    bool is_subject;     // of a check
    bool is_certain;     // it runs whichever way the conditionals go
    bool is_conditional; // its checks are due only on a side of a conditional that needs it
} RewriteFacts;

enum { FACTS_PER_PAGE = 256 };

// The kinds of node that give some stage work.
typedef unsigned Triggers;
enum {
    TRIGGER_UNSHARED = 1, // rewrite_share has not yet left it unchanged
    TRIGGER_PRODUCT = 2,
    TRIGGER_INVERSE = 4,
    TRIGGER_SOLUTION = 8,
    TRIGGER_DEFINITE_LU = 16,
    TRIGGER_DIAGONAL_SUM = 32,
};

typedef struct Rewriter {
    Planning *planning;
    Graph *graph;
    const Machine *machine;
    Arena *scratch;             // emptied after each stage
    LIST(RewriteFacts *) facts; // by node, in pages that never move
    Triggers triggers;          // of the graph as the last stage left it
    Nodes spare;                // storage that the next sweep fills
    bool changed;               // during this stage
    double iterations[32];      // how often a loop at each depth is taken to run
    const struct Algorithm *general[PRIMITIVE_COUNT]; // by which each primitive is priced
} Rewriter;

Rewriter rewriter_make(Planning *planning, Arena *scratch);

// rewriter.c

// For rewriter_facts: adds pages until every node has an entry.
void rewriter_add_pages(Rewriter *rewriter);

static inline RewriteFacts *rewriter_facts(Rewriter *rewriter, const Node *node) {
    size_t id = (size_t)node->id;
    if (id / FACTS_PER_PAGE >= (size_t)rewriter->facts.count)
        rewriter_add_pages(rewriter);
    return &rewriter->facts.items[id / FACTS_PER_PAGE][id % FACTS_PER_PAGE];
}

static inline RewriteFacts *facts_of(Rewriter *rewriter, const Value *value) {
    return rewriter_facts(rewriter, value->source->node);
}

// Whether the job orders or places the node, so that it may not be merged with another step's.
static inline bool node_is_fixed(const Node *node) {
    return node->stands_alone || origin_is_pinned(node->origin);
}

// Whether it is A @ B and no more.
static inline bool node_is_product(const Node *node) {
    return node_is_gemm(node) && node->call->settings.scaling == SCALING_NONE;
}

// The node's level if no operand explains it, as when a swept param sets a size, and otherwise 0.
int node_own_level(const Node *node);

// Visits the nodes in order, each with its operands already replaced. What a visit builds takes the
// visited node's place in the order, its origin and its own level.
void rewriter_sweep(Rewriter *rewriter, void (*visit)(void *context, Node *node), void *context);

// Gives a result's later users, and its checks, another value of its type and shape.
void rewriter_replace(Rewriter *rewriter, const Result *result, const Value *value);

// `replacement` as `use` sees its own source.
const Value *rewriter_redirect(Graph *graph, const Value *use, const Value *replacement);

// Brings the facts and the triggers up to date, for a graph that is sorted and pruned.
void rewriter_analyse(Rewriter *rewriter);

// After a change: sorts, prunes and analyses the graph again.
void rewriter_clean_up(Rewriter *rewriter);

typedef struct Cost {
    double flops, bytes; // of one run
    double seconds;      // of all the runs
} Cost;

// Lists a rewrite of the current origin, or adds to the last if that is the same.
void rewriter_note(Rewriter *rewriter, const char *rule, const char *description, Cost saved);

// cost.c

// Fills in the rewriter's `iterations` and `general`.
void cost_prepare(Rewriter *rewriter);

// How many times work runs that varies so and has this level.
double cost_runs(const Rewriter *rewriter, Varies varies, int level);

// The seconds of one task, from the multiplications and additions in `dtype` that it makes and the
// elements that it moves.
double cost_task(const Rewriter *rewriter, Primitive primitive, DType dtype, double operations,
                 double elements);

// Of rows x inner times inner x columns, and of solving size x size for so many columns.
double cost_product(const Rewriter *rewriter, DType dtype, double members, double rows,
                    double inner, double columns);
double cost_solve(const Rewriter *rewriter, DType dtype, double members, double size,
                  double columns, bool triangular);

// Elementwise work counts as fused: the primitive that needs it stored pays for that.
Cost cost_of_node(const Rewriter *rewriter, const Node *node);

// Of the graph's nodes from the position `first` on.
Cost cost_of_nodes_from(const Rewriter *rewriter, int first);

// Of an explicit inverse or a solution, once the matrix is factored.
Cost cost_of_inverse(const Rewriter *rewriter, const Result *inverse);

static inline Cost cost_add(Cost a, Cost b) {
    return (Cost){a.flops + b.flops, a.bytes + b.bytes, a.seconds + b.seconds};
}

static inline Cost cost_subtract(Cost a, Cost b) {
    return (Cost){a.flops - b.flops, a.bytes - b.bytes, a.seconds - b.seconds};
}

// structure.c

// Works out a node's traits from its operands', once.
void structure_infer(Rewriter *rewriter, const Node *node);

// None, for a node that has not been inferred.
Traits structure_of(Rewriter *rewriter, const Value *value);

// Adds to what is known of the source of `matrix`.
void structure_learn(Rewriter *rewriter, const Value *matrix, Traits traits);

// Whether `a`, under the trans, is `b`, if need be because they are symmetric.
bool structure_matches(Rewriter *rewriter, const Value *a, Trans trans, const Value *b);

// Whether the product of the factors is symmetric. NULL stands for any diagonal matrix.
bool structure_is_symmetric_chain(Rewriter *rewriter, const Value *const *factors, int count);

// Which operand of a multiplication or division is the larger one that the other scales, or -1.
int structure_scaled_operand(const Node *node);

// diagonals.c

static inline bool structure_is_diagonal(Rewriter *rewriter, const Value *value) {
    return matrix_is_square(value) && traits_have(structure_of(rewriter, value), TRAIT_DIAGONAL);
}

// The diagonal of a square matrix, computed without the matrix where that can be done.
const Value *diagonal_extract(Rewriter *rewriter, const Value *matrix);

// The square matrices with these diagonals.
const Value *diagonal_spread(Graph *graph, const Value *diagonal);

// The stages, one to a file.

void rewrite_share(Rewriter *rewriter);
void rewrite_inverses(Rewriter *rewriter);
void rewrite_sums(Rewriter *rewriter);
void rewrite_parts(Rewriter *rewriter);
void rewrite_products(Rewriter *rewriter);
void rewrite_diagonal_sums(Rewriter *rewriter);

// Whether the node is an LU factorisation of a matrix that looks positive definite, and whether it
// is a sum with a diagonal matrix that rewrite_diagonal_sums would replace.
bool structure_is_definite_lu(Rewriter *rewriter, const Node *node);
bool diagonal_is_in_sum(Rewriter *rewriter, const Node *node);
