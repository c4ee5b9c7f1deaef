// The cheapest way to compute a chain of factors, by dynamic programming over its subchains.
#include "planner/passes/rewrite/formula.h"

#include <limits.h>
#include <math.h>

enum {
    MAX_DISTRIBUTIONS = 2, // inside one another
    MAX_CANDIDATES = 16,   // of the known products, for one search
    // A Gram matrix this large, of so few columns, costs less to compute whole than to mirror, and
    // the mirroring would need a second matrix.
    LARGE_GRAM = 1024,
    FEW_COLUMNS = 64,
};

typedef struct KnownProduct {
    const Value *left, *right, *product;
    const FormulaRegion *formula;
} KnownProduct;

// The same for the product's transpose.
static uint64_t hash_pair(const Value *left, const Value *right) {
    return hash_word(0, left->source->node->id) + hash_word(0, right->source->node->id);
}

static bool may_share(const Algebra *algebra) {
    return !node_is_fixed(algebra->formula->root) && !algebra->formula->keeps_order;
}

void ordering_remember(Algebra *algebra, const Value *left, const Value *right,
                       const Value *product) {
    if (!may_share(algebra))
        return;
    KnownProduct *known = ARENA_MAKE(algebra->rewriter->scratch, KnownProduct, left, right, product,
                                     algebra->formula);
    lookup_add(&algebra->products, hash_pair(left, right), known);
}

static const Value *recall(Algebra *algebra, const Factor *left, const Factor *right) {
    if (!left->value || !right->value || left->kind == FACTOR_DIAGONAL ||
        right->kind == FACTOR_DIAGONAL || !may_share(algebra))
        return NULL;
    const LookupEntry *entry =
        lookup_first(&algebra->products, hash_pair(left->value, right->value));
    for (int seen = 0; entry && seen < MAX_CANDIDATES; entry = lookup_next(entry), seen++) {
        const KnownProduct *known = entry->item;
        for (Trans trans = TRANS_NONE; trans < TRANS_COUNT && !known->formula->is_rejected;
             trans++) {
            bool swaps = trans & TRANS_TRANSPOSE;
            if (structure_matches(algebra->rewriter, known->left, trans,
                                  (swaps ? right : left)->value) &&
                structure_matches(algebra->rewriter, known->right, trans,
                                  (swaps ? left : right)->value))
                return matrix_unbroadcast(algebra->graph,
                                          trans_apply(algebra->graph, known->product, trans));
        }
    }
    return NULL;
}

static double runs_of(const Algebra *algebra, const Factor *factor) {
    return cost_runs(algebra->rewriter, factor->varies, factor->level);
}

static double elements_of(const Factor *factor) {
    return (double)matrix_members(&factor->shape) * (double)shape_rows(&factor->shape) *
           (double)shape_columns(&factor->shape);
}

// An elementwise kernel over so many arrays of the factor's shape.
static double pass_seconds(const Algebra *algebra, const Factor *factor, double arrays) {
    return runs_of(algebra, factor) * cost_task(algebra->rewriter, PRIMITIVE_PROGRAM,
                                                algebra->formula->dtype, 0,
                                                arrays * elements_of(factor));
}

// With `operand` as one more factor of each term, unless it is NULL.
static double sum_seconds(Algebra *algebra, const Sum *sum, const Factor *operand, bool on_the_left,
                          const Factor *result, int depth) {
    double seconds = 0;
    int plain = 0;
    LIST_EACH(own, sum->terms) {
        Term term =
            operand ? term_extended(algebra->rewriter->scratch, own, operand, on_the_left) : *own;
        bool is_diagonal = term.factors.items[0].kind == FACTOR_DIAGONAL;
        plain += term.factors.count == 1;
        if (term.factors.count > 1 || !is_diagonal)
            seconds += ordering_term_seconds(algebra, &term, depth);
    }
    // A product adds itself to what is there, and the other terms share one kernel.
    return seconds + (plain > 0 ? pass_seconds(algebra, result, plain + 1) : 0);
}

static double forming_seconds(Algebra *algebra, const Factor *factor) {
    Sum *sum = factor->sum;
    if (factor->kind == FACTOR_INVERSE)
        return cost_of_inverse(algebra->rewriter, factor->value->source).seconds;
    if (factor->kind != FACTOR_SUM)
        return 0;
    if (sum->seconds == 0)
        sum->seconds = sum_seconds(algebra, sum, NULL, false, factor, 0);
    return sum->seconds;
}

Traits ordering_triangle(Algebra *algebra, const Factor *factor) {
    if (factor->kind != FACTOR_DENSE || !factor->value || !matrix_is_square(factor->value))
        return 0;
    return structure_of(algebra->rewriter, factor->value) & TRAIT_DIAGONAL;
}

static void consider(Subchain *run, ChainMethod method, int split, double seconds) {
    // Of equal ways, the first that is considered stays.
    if (seconds < run->seconds * (1 - 1e-9)) {
        run->seconds = seconds;
        run->method = method;
        run->split = split;
    }
}

static void consider_product(Algebra *algebra, Subchain *run, const Subchain *left,
                             const Subchain *right, int split) {
    const Rewriter *rewriter = algebra->rewriter;
    DType dtype = algebra->formula->dtype;
    const Factor *product = &run->product;
    double parts = left->seconds + right->seconds;
    if (left->product.kind == FACTOR_DIAGONAL || right->product.kind == FACTOR_DIAGONAL) {
        double seconds = product->kind == FACTOR_DIAGONAL ? 0 : pass_seconds(algebra, product, 2);
        consider(run, CHAIN_MULTIPLY, split, parts + seconds);
        return;
    }
    if (left->product.kind == FACTOR_INVERSE || right->product.kind == FACTOR_INVERSE)
        return;
    double members = (double)matrix_members(&product->shape);
    double inner = (double)shape_columns(&left->product.shape);
    double runs = runs_of(algebra, product);
    consider(run, CHAIN_MULTIPLY, split,
             parts + runs * cost_product(rewriter, dtype, members,
                                         (double)shape_rows(&product->shape), inner,
                                         (double)shape_columns(&product->shape)));
    if (members > 1 || (!ordering_triangle(algebra, &left->product) &&
                        !ordering_triangle(algebra, &right->product)))
        return;
    double elements = elements_of(product);
    consider(run, CHAIN_TRIANGLE, split,
             parts + pass_seconds(algebra, product, 2) +
                 runs * cost_task(rewriter, PRIMITIVE_TRMM, dtype, elements * inner,
                                  inner * inner + 2 * elements));
}

// No fallback repeats a solve, so none may be part of a reordered product.
static bool may_solve(const Subchain *run, const Subchain *operand) {
    return !run->cuts_product && !operand->cuts_product;
}

static bool may_distribute(const Algebra *algebra, const Subchain *run, const Sum *sum) {
    if (algebra->formula->keeps_order)
        return false;
    return !run->cuts_product || !sum_has_inverse(sum);
}

static void consider_applying(Algebra *algebra, Subchain *run, const Factor *factor,
                              const Subchain *rest, bool first, int split, int depth) {
    const Factor *product = &run->product;
    double seconds = 0;
    if (rest->product.kind == FACTOR_DIAGONAL)
        return;
    if (factor->kind == FACTOR_INVERSE) {
        if (!may_solve(run, rest))
            return;
        int64_t width = first ? shape_columns(&product->shape) : shape_rows(&product->shape);
        seconds =
            runs_of(algebra, product) *
            cost_solve(algebra->rewriter, algebra->formula->dtype,
                       (double)matrix_members(&product->shape), (double)shape_rows(&factor->shape),
                       (double)width, !factor->value->source->meaning->solver.factors.pivots);
    } else if (factor->kind == FACTOR_SUM && factor->sum->distributes &&
               depth < MAX_DISTRIBUTIONS && may_distribute(algebra, run, factor->sum)) {
        Factor operand = rest->product;
        operand.kind = FACTOR_DENSE;
        seconds = sum_seconds(algebra, factor->sum, &operand, !first, product, depth + 1);
    } else {
        return;
    }
    consider(run, first ? CHAIN_APPLY_FIRST : CHAIN_APPLY_LAST, split, rest->seconds + seconds);
}

bool ordering_is_mirrored(Algebra *algebra, const Factor *left, const Factor *right, Trans trans) {
    for (; left < right; left++, right--)
        if (left->kind != right->kind || !left->value || !right->value ||
            left->kind == FACTOR_DIAGONAL ||
            !structure_matches(algebra->rewriter, left->value, trans, right->value))
            return false;
    return left > right;
}

static bool can_afford_mirror(Algebra *algebra, const Factor *gram, int64_t inner) {
    const FormulaRegion *formula = algebra->formula;
    double bytes = elements_of(gram) * (double)dtype_size(formula->dtype);
    if (3 * bytes > (double)algebra->rewriter->machine->memory_bytes)
        return false;
    return shape_rows(&gram->shape) < LARGE_GRAM || inner > FEW_COLUMNS ||
           rewriter_facts(algebra->rewriter, formula->root)->is_root;
}

// A Gram product is never priced above a plain one, since its result is exactly symmetric.
static void consider_gram(Algebra *algebra, Subchain *run, const Factor *first, const Factor *last,
                          const Subchain *half, int split) {
    const Factor *gram = &run->product;
    int64_t inner = shape_columns(&half->product.shape);
    Trans trans =
        ordering_is_mirrored(algebra, first, last, TRANS_ADJOINT) ? TRANS_ADJOINT : TRANS_TRANSPOSE;
    // The guard of a reordered product needs the values of both halves.
    bool is_reordered = half->cuts_product || (run->cuts_product && last - first > 1);
    if (shape_rows(&gram->shape) == 1 || inner == 1 || is_reordered ||
        !ordering_is_mirrored(algebra, first, last, trans) ||
        !can_afford_mirror(algebra, gram, inner))
        return;
    double elements = elements_of(gram);
    double seconds =
        cost_task(algebra->rewriter, PRIMITIVE_SYRK, algebra->formula->dtype,
                  elements * (double)inner, elements_of(&half->product) + elements / 2);
    run->trans = trans;
    consider(run, CHAIN_GRAM, split, half->seconds + runs_of(algebra, gram) * seconds);
}

static bool is_scalar(const Factor *factor) {
    return factor->kind == FACTOR_DIAGONAL && !matrix_varies_along(factor->value, -2);
}

// The split that takes a scalar off a Gram matrix, which so stays exactly symmetric; or -1.
static int split_off_scalar(const Ordering *ordering, const Factor *factors, int first, int last) {
    if (is_scalar(&factors[first]) && ordering->runs[first + 1][last].is_gram)
        return first;
    return is_scalar(&factors[last]) && ordering->runs[first][last - 1].is_gram ? last - 1 : -1;
}

// Of the product that joins a factor to the nearest one in that direction that is no diagonal.
static int precedence_towards(const Factor *factors, int count, int from, int step) {
    int least = INT_MAX;
    for (int i = from + step; i >= 0 && i < count; i += step) {
        least = (int)smaller(least, factors[step > 0 ? i : i + 1].precedence);
        if (factors[i].kind != FACTOR_DIAGONAL)
            return least;
    }
    return 0;
}

static bool cuts_product(const Factor *factors, int count, int first, int last) {
    int64_t outside = larger(precedence_towards(factors, count, first, -1),
                             precedence_towards(factors, count, last, 1));
    for (int i = first + 1; i <= last; i++)
        if (factors[i].precedence < outside)
            return true;
    return false;
}

// About what a subchain that cuts a product adds to the guard: a pass over it and its two parts.
static double guard_seconds(const Algebra *algebra, const Ordering *ordering, int first, int last) {
    const Subchain *run = &ordering->runs[first][last];
    if (algebra->formula->keeps_order)
        return INFINITY;
    return 2 * pass_seconds(algebra, &run->product, 1) +
           pass_seconds(algebra, &ordering->runs[first][run->split].product, 1) +
           pass_seconds(algebra, &ordering->runs[run->split + 1][last].product, 1);
}

static void order_run(Algebra *algebra, Ordering *ordering, const Factor *factors, int first,
                      int last, int depth) {
    Subchain(*runs)[CHAIN_MAX_FACTORS] = ordering->runs;
    Subchain *run = &runs[first][last];
    const Factor *head = &runs[first][last - 1].product;
    run->product = factor_of_product(head, &factors[last]);
    if (head->kind == FACTOR_DIAGONAL && factors[last].kind == FACTOR_DIAGONAL)
        run->product.kind = FACTOR_DIAGONAL;
    for (int split = first; split < last; split++) {
        const Subchain *left = &runs[first][split];
        const Subchain *right = &runs[split + 1][last];
        if ((left->product.kind == FACTOR_INVERSE && !may_solve(run, right)) ||
            (right->product.kind == FACTOR_INVERSE && !may_solve(run, left)))
            continue;
        run->product.value = recall(algebra, &left->product, &right->product);
        if (run->product.value) {
            consider(run, CHAIN_KNOWN, split, 0);
            return;
        }
    }
    int only = split_off_scalar(ordering, factors, first, last);
    if (only >= 0) {
        consider_product(algebra, run, &runs[first][only], &runs[only + 1][last], only);
        run->is_gram = true;
        return;
    }
    int middle = (first + last) / 2;
    consider_gram(algebra, run, &factors[first], &factors[last], &runs[first][middle], middle);
    // From the left, as written, wins a tie.
    for (int split = last - 1; split >= first; split--)
        consider_product(algebra, run, &runs[first][split], &runs[split + 1][last], split);
    consider_applying(algebra, run, &factors[first], &runs[first + 1][last], true, first, depth);
    consider_applying(algebra, run, &factors[last], &runs[first][last - 1], false, last - 1, depth);
    run->is_gram = run->method == CHAIN_GRAM;
}

Ordering *ordering_find(Algebra *algebra, const Factor *factors, int count, int depth) {
    Ordering *ordering = algebra->free_orderings.count > 0
                             ? algebra->free_orderings.items[--algebra->free_orderings.count]
                             : ARENA_NEW(algebra->rewriter->scratch, Ordering, 1);
    for (int last = 0; last < count; last++) {
        ordering->runs[last][last] =
            (Subchain){factors[last], forming_seconds(algebra, &factors[last])};
        for (int first = last - 1; first >= 0; first--) {
            Subchain *run = &ordering->runs[first][last];
            *run = (Subchain){.seconds = INFINITY,
                              .split = first,
                              .cuts_product = cuts_product(factors, count, first, last)};
            order_run(algebra, ordering, factors, first, last, depth);
            if (run->cuts_product)
                run->seconds += guard_seconds(algebra, ordering, first, last);
        }
    }
    return ordering;
}

void ordering_release(Algebra *algebra, Ordering *ordering) {
    LIST_PUSH(algebra->rewriter->scratch, algebra->free_orderings, ordering);
}

double ordering_term_seconds(Algebra *algebra, const Term *term, int depth) {
    // No choice depends on the cost of a longer chain.
    int count = (int)smaller(term->factors.count, CHAIN_MAX_FACTORS);
    Ordering *ordering = ordering_find(algebra, term->factors.items, count, depth);
    double seconds = ordering->runs[0][count - 1].seconds;
    for (int i = 0; term->unfactored && i < count; i++)
        seconds += pass_seconds(algebra, &term->factors.items[i], 1);
    ordering_release(algebra, ordering);
    return seconds;
}
