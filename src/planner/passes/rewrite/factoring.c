// Takes a common factor out of the terms of a sum.
#include "planner/passes/rewrite/formula.h"

static const Factor *end_of(const Term *term, bool first) {
    return &term->factors.items[first ? 0 : term->factors.count - 1];
}

static bool have_common_end(Algebra *algebra, const Term *a, const Term *b, bool first) {
    const Factor *one = end_of(a, first);
    const Factor *other = end_of(b, first);
    return smaller(a->factors.count, b->factors.count) > 1 &&
           larger(a->factors.count, b->factors.count) <= CHAIN_MAX_FACTORS &&
           one->kind == other->kind && (one->kind == FACTOR_DENSE || one->kind == FACTOR_INVERSE) &&
           structure_matches(algebra->rewriter, one->value, TRANS_NONE, other->value);
}

static Term without_end(const Term *term, bool first) {
    Term rest = *term;
    rest.factors.items += first;
    rest.factors.capacity = --rest.factors.count;
    return rest;
}

// B + C is rounded, where the written A @ B may be exact.
static bool needs_guard(const Term *term, bool first) {
    return term->unfactored ||
           term->factors.items[first ? 1 : term->factors.count - 1].precedence > 0;
}

static const Sum *written_terms(Arena *arena, const Term *a, const Term *b) {
    Sum *written = ARENA_NEW(arena, Sum, 1);
    if (a->unfactored)
        LIST_EXTEND(arena, written->terms, a->unfactored->terms);
    else
        LIST_PUSH(arena, written->terms, *a);
    LIST_PUSH(arena, written->terms, *b);
    return written;
}

// Makes `a` the sum of the two, if that pays.
static bool join(Algebra *algebra, Term *a, const Term *b) {
    Arena *arena = algebra->rewriter->scratch;
    // The right end is tried only if the left ends differ, which keeps the search linear in the
    // length.
    bool first = have_common_end(algebra, a, b, true);
    if (!have_common_end(algebra, a, b, first))
        return false;
    const Sum *written =
        needs_guard(a, first) || needs_guard(b, first) ? written_terms(arena, a, b) : NULL;
    if (written && sum_has_inverse(written))
        return false;
    unsigned changes = algebra->formula->changes;
    Sum *rests = ARENA_NEW(arena, Sum, 1);
    LIST_PUSH(arena, rests->terms, without_end(a, first));
    LIST_PUSH(arena, rests->terms, without_end(b, first));
    factoring_apply(algebra, rests);
    Term joined = rests->terms.items[0];
    if (rests->terms.count > 1 || (joined.unfactored && !written)) {
        joined = (Term){1};
        LIST_PUSH(arena, joined.factors, factor_of_sum(rests));
    }
    joined = term_extended(arena, &joined, end_of(a, first), first);
    joined.unfactored = written;
    if (ordering_term_seconds(algebra, &joined, 0) >=
        ordering_term_seconds(algebra, a, 0) + ordering_term_seconds(algebra, b, 0)) {
        algebra->formula->changes = changes;
        return false;
    }
    *a = joined;
    formula_note(algebra, CHANGE_FACTOR);
    return true;
}

// Only the leading terms are joined. To reach past another would change the order of the additions,
// and in X - A @ m - A @ d the small d would be lost in m.
void factoring_apply(Algebra *algebra, Sum *sum) {
    Term *terms = sum->terms.items;
    int kept = 1;
    for (int i = 1; i < sum->terms.count; i++)
        if (kept > 1 || !join(algebra, &terms[0], &terms[i]))
            terms[kept++] = terms[i];
    sum->terms.count = kept;
}
