// When (S + T) @ x may become S @ x + T @ x. The first has errors in proportion to the sum, and the
// second in proportion to the terms, so the terms must be unable to cancel. Their signs do not show
// that: the data in a term may be negative.
#include "planner/passes/rewrite/formula.h"

#include <complex.h>

static bool is_diagonal(const Term *term) {
    return LIST_ALL(factor, term->factors, factor->kind == FACTOR_DIAGONAL);
}

// Whether it is a product through a dimension smaller than its own.
static bool has_low_rank(const Term *term) {
    int64_t size = shape_rows(&term->factors.items[0].shape);
    for (int i = 1; i < term->factors.count; i++)
        if (shape_rows(&term->factors.items[i].shape) < size)
            return true;
    return false;
}

// A positive multiple of a Gram matrix, of the identity, or of an input that is declared definite.
static bool is_semidefinite(Algebra *algebra, const Term *term) {
    const Factor *first = term->factors.items;
    if (cimag(term->coefficient) != 0 || creal(term->coefficient) <= 0)
        return false;
    if (term->factors.count > 1)
        return ordering_is_mirrored(algebra, first, first + term->factors.count - 1, TRANS_ADJOINT);
    if (first->kind == FACTOR_DENSE)
        return first->value->source->node->kind == NODE_INPUT &&
               traits_have(structure_of(algebra->rewriter, first->value), TRAIT_DEFINITE);
    return factor_is_identity(first);
}

// With T of low rank, the norm of c * I + T is at least |c|. Any other diagonal can cancel only
// that of T, which the written form rounds too.
static bool is_low_rank_update(const Sum *sum) {
    const Term *terms = sum->terms.items;
    return sum->terms.count == 2 && ((is_diagonal(&terms[0]) && has_low_rank(&terms[1])) ||
                                     (is_diagonal(&terms[1]) && has_low_rank(&terms[0])));
}

void distribution_decide(Algebra *algebra, Sum *sum, bool may_be_exact) {
    // The norm of a sum of semidefinite matrices is at least that of each.
    bool all_semidefinite = true;
    bool has_product = false;
    LIST_EACH(term, sum->terms) {
        if (term->factors.count >= CHAIN_MAX_FACTORS)
            return;
        all_semidefinite &= is_semidefinite(algebra, term);
        has_product |= term->factors.count > 1 || is_diagonal(term);
    }
    sum->distributes =
        sum->terms.count > 1 && has_product && (all_semidefinite || is_low_rank_update(sum));
    // Their products with one vector still may, as when x - G @ (M @ x) removes the means of
    // groups.
    sum->may_cancel = may_be_exact && !all_semidefinite;
}
