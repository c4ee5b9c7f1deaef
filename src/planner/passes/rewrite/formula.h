// Products, sums and inverses as formulas. A formula is read from a root node and those that are
// inlined into it, put in its cheapest order, and built again.
#pragma once

#include "planner/passes/rewrite/lookup.h"
#include "planner/passes/rewrite/rewriter.h"

enum { CHAIN_MAX_FACTORS = 32 }; // that are ordered together; the search is cubic in this

// A written product of up to so many matrices may cancel with little or no rounding; see guard.c.
enum { MAX_EXACT_FACTORS = 8 };

typedef enum Role { ROLE_NONE, ROLE_PRODUCT, ROLE_INVERSE, ROLE_SUM, ROLE_SCALING } Role;

// What a node is to the formulas.
typedef struct FormulaNode {
    Role role;
    bool has_product; // it is a product or an inverse, or a sum or a scaling of one
    bool is_inlined;  // into its users' formulas; otherwise it is a factor there
    bool is_counted;  // its cost is already in some rewrite's savings
    // Of the matrices that it is the product of. It is above MAX_EXACT_FACTORS too if one of them
    // comes from a solve, whose errors no order of the products would cancel.
    int factor_count;
} FormulaNode;

typedef enum FactorKind { FACTOR_DENSE, FACTOR_DIAGONAL, FACTOR_INVERSE, FACTOR_SUM } FactorKind;

typedef struct Factor {
    FactorKind kind;
    // The matrix, which for an inverse is the explicit one. For a diagonal, that as a column.
    const Value *value;
    bool divides; // the diagonal is the reciprocal of the column
    struct Sum *sum;
    Shape shape;
    Varies varies;
    int level;
    // Of the written product that joins it to the factor before: higher for one that is computed
    // earlier, and 0 if that cannot be exact.
    int precedence;
} Factor;

typedef struct Term {
    double _Complex coefficient;
    LIST(Factor) factors;         // at least one
    const struct Sum *unfactored; // the written terms that it stands for, if it needs a guard
} Term;

typedef struct Sum {
    LIST(Term) terms; // one, for a product in brackets
    bool distributes; // a neighbouring factor may multiply each term
    bool may_cancel;  // in those products, and not in the written one, so they need a guard
    double seconds;   // to form it; 0 until that is estimated
} Sum;

// What a rewrite did, for the plan's list.
typedef enum Change {
    CHANGE_SUM,
    CHANGE_SOLVE,
    CHANGE_GRAM,
    CHANGE_DISTRIBUTE,
    CHANGE_FACTOR,
    CHANGE_DIAGONAL,
    CHANGE_TRIANGLE,
    CHANGE_ORDER,
    CHANGE_SHARE,
    CHANGE_FOLD,
    CHANGE_COUNT,
} Change;

// The nodes that one formula stands for.
typedef struct FormulaRegion {
    const Node *root;
    DType dtype;
    Nodes inlined; // with the root
    unsigned changes;
    bool is_mandatory; // it is taken whatever the estimates say
    bool is_rejected;  // the nodes that were built for it will be pruned
    bool may_be_exact; // one of its written products; see MAX_EXACT_FACTORS
    bool is_guarded;   // a guard covers what is being built, which so needs none
    bool keeps_order;  // what is being built is a fallback, in the written order
    Cost fallbacks;    // of those among its nodes, which are not expected to run
} FormulaRegion;

typedef struct Algebra {
    Rewriter *rewriter;
    Graph *graph;
    FormulaNode *nodes; // by node, for those that the stage began with
    int node_count;
    Lookup products; // those that are computed anyway
    LIST(struct Ordering *) free_orderings;
    FormulaRegion *formula; // the one being rewritten
} Algebra;

static inline void formula_note(Algebra *algebra, Change change) {
    algebra->formula->changes |= 1U << change;
}

// regions.c

// Fills in `nodes`, and so decides where each formula ends.

void regions_choose(Algebra *algebra);

// formula.c

// The root's formula; `whole` is all of its result, as matrices.
Sum *formula_read(Algebra *algebra, const Value *whole);

// Whether it may move into a BLAS call. BLAS skips a product that is scaled by 0, NaN and all; and
// an extreme constant may be what keeps a product in range.
bool coefficient_is_moderate(double _Complex coefficient, DType dtype);

Factor factor_of_matrix(Graph *graph, const Value *matrix);
Factor factor_of_sum(Sum *sum);
bool factor_is_identity(const Factor *factor);

// A product's shape, and the loops and params that it varies with, as a dense factor without a
// value.
Factor factor_of_product(const Factor *left, const Factor *right);

// The term with one more factor, in which an identity is left out.
Term term_extended(Arena *arena, const Term *term, const Factor *factor, bool on_the_left);

// At any depth.
bool sum_has_inverse(const Sum *sum);

// The number of factors before the smallest dimension of the chain.
int term_thinnest(const Term *term);

// ordering.c

typedef enum ChainMethod {
    CHAIN_FORM,        // a single factor
    CHAIN_KNOWN,       // it is computed anyway
    CHAIN_MULTIPLY,    // the factors up to the split, by the rest
    CHAIN_TRIANGLE,    // the same by trmm
    CHAIN_GRAM,        // the same, where the rest is the first part transposed or conjugated
    CHAIN_APPLY_FIRST, // solve with the first factor, or distribute it
    CHAIN_APPLY_LAST,
} ChainMethod;

// The best way to compute some consecutive factors.
typedef struct Subchain {
    Factor product; // with a value if that is known
    double seconds;
    ChainMethod method;
    int split;          // the last factor of the left part
    Trans trans;        // for CHAIN_GRAM
    bool is_gram;       // or a scalar multiple of one
    const Value *built; // once it is
    bool cuts_product;  // it has only a part of a written product that may be exact
} Subchain;

typedef struct Ordering {
    Subchain runs[CHAIN_MAX_FACTORS][CHAIN_MAX_FACTORS]; // by first and last factor
} Ordering;

// `depth` is the number of distributions that the factors are inside. The caller releases the
// result.
Ordering *ordering_find(Algebra *algebra, const Factor *factors, int count, int depth);
void ordering_release(Algebra *algebra, Ordering *ordering);

double ordering_term_seconds(Algebra *algebra, const Term *term, int depth);

// TRAIT_LOWER or TRAIT_UPPER if trmm can take the factor; otherwise 0.
Traits ordering_triangle(Algebra *algebra, const Factor *factor);

// Records that the current formula computes left @ right, so that later ones can reuse it.
void ordering_remember(Algebra *algebra, const Value *left, const Value *right,
                       const Value *product);

// Whether the factors from `left` to `right` read the same backwards, each of them transposed or
// conjugated.
bool ordering_is_mirrored(Algebra *algebra, const Factor *left, const Factor *right, Trans trans);

// distribution.c

// Sets `distributes`, and `may_cancel` if the written sum `may_be_exact`.
void distribution_decide(Algebra *algebra, Sum *sum, bool may_be_exact);

// factoring.c

// Turns A @ B + A @ C into A @ (B + C), and likewise on the right, where that is cheaper.
void factoring_apply(Algebra *algebra, Sum *sum);

// guard.c

// The product of some consecutive factors, which the written order does not round.
typedef struct Subproduct {
    int first, last;
    const Value *value;
} Subproduct;

// A product that is not computed as it is written. No factor is an inverse.
typedef struct Reordering {
    Term term;
    LIST(Subproduct) subproducts;
    const Sum *written;
    int first_node; // the position in the graph from which it was built
} Reordering;

// Gives `value`, which is that product, unless the run finds that it has cancelled.
const Value *guard_reordering(Algebra *algebra, const Reordering *reordering, const Value *value);

// doubled.c

// The sum in doubled precision, rounded to `dtype`. No factor is an inverse.
const Value *doubled_build(Graph *graph, const Sum *sum, DType dtype);

// emit.c

// Builds the sum. If it `is_stored`, no later elementwise kernel could fuse an addition, so
// the BLAS calls make them all.
const Value *emit_sum(Algebra *algebra, const Sum *sum, bool is_stored, int depth);
