// Builds the nodes of a formula, with its constants and additions in the BLAS calls.
#include "ir/graph/blas.h"
#include "planner/algorithms/algorithm.h"
#include "planner/passes/rewrite/formula.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

enum { STRIDE = CHAIN_MAX_FACTORS / 4 }; // the factors of a long chain that are ordered together

// What becomes of a product: coefficient * product + addend_coefficient * addend.
typedef struct Epilogue {
    double _Complex coefficient, addend_coefficient;
    const Value *addend; // or NULL
    bool folds;          // the addition may be gemm's
} Epilogue;

static const Epilogue as_it_is = {1};

typedef struct Chain {
    Algebra *algebra;
    Ordering *ordering;
    int depth;
    Reordering *reordering; // that is being built, or NULL
} Chain;

static const Value *emit_run(const Chain *chain, int first, int last, Epilogue epilogue);
static const Value *emit_term(Algebra *algebra, const Term *term, Epilogue epilogue, int depth);

static const Value *number(Graph *graph, DType dtype, double _Complex value) {
    return build_full(graph, &(Shape){0}, (Type){dtype, false},
                      scalar_complex(creal(value), cimag(value)));
}

static const Value *scaled(Graph *graph, const Value *value, double _Complex coefficient) {
    if (coefficient == 1)
        return value;
    if (coefficient == -1)
        return build_negate(graph, value);
    return build_multiply(graph, number(graph, value_dtype(value), coefficient), value);
}

static const Value *finished(Graph *graph, const Value *value, Epilogue epilogue) {
    if (!epilogue.addend)
        return scaled(graph, value, epilogue.coefficient);
    const Value *addend = scaled(graph, epilogue.addend, epilogue.addend_coefficient);
    return epilogue.coefficient == -1
               ? build_subtract(graph, addend, value)
               : build_add(graph, addend, scaled(graph, value, epilogue.coefficient));
}

static Blas begin_call(Algebra *algebra, const Shape *shape, Epilogue *epilogue) {
    DType dtype = algebra->formula->dtype;
    Blas blas = {.graph = algebra->graph,
                 .alpha = number(algebra->graph, dtype, epilogue->coefficient),
                 .beta = number(algebra->graph, dtype, 0),
                 .shape = *shape};
    if (epilogue->coefficient != 1)
        formula_note(algebra, CHANGE_FOLD);
    epilogue->coefficient = 1;
    return blas;
}

// An addend that changes more often would keep the product from leaving a loop or a sweep.
static bool is_as_steady(const Value *addend, const Value *left, const Value *right) {
    const Node *a = left->source->node;
    const Node *b = right->source->node;
    const Node *c = addend->source->node;
    return !(c->varies & ~(a->varies | b->varies)) && c->level <= larger(a->level, b->level);
}

// An addend that is a factor too would be copied. On a GPU the copy runs beside an earlier product,
// whose thread blocks then crowd onto fewer multiprocessors.
static bool is_better_added_after(const Algebra *algebra, const Value *addend, const Value *left,
                                  const Value *right) {
    return algebra->rewriter->machine->multiprocessors > 0 && value_distinct_bytes(addend) >= MIB &&
           (addend->source == left->source || addend->source == right->source);
}

// Whether the product may be cut along its inner axis, by pass_split or within a library. Each
// piece would then be scaled and added by itself, before the pieces have cancelled. A separate pass
// over the result costs little there.
static bool may_be_cut(const Algebra *algebra, const Value *left, const Shape *shape) {
    enum { LONG_AXIS = 4096, RATIO = 16 };
    const Rewriter *rewriter = algebra->rewriter;
    int64_t inner = shape_columns(left->shape);
    if (inner > larger(LONG_AXIS, RATIO * larger(shape_rows(shape), shape_columns(shape))))
        return true;
    if (!algebra->formula->may_be_exact)
        return false;
    double seconds =
        cost_product(rewriter, algebra->formula->dtype, (double)matrix_members(shape),
                     (double)shape_rows(shape), (double)inner, (double)shape_columns(shape));
    return rewriter->planning->strategy.block_bytes > 0 ||
           (rewriter->machine->device_count > 1 &&
            seconds > machine_sharing_seconds(rewriter->machine, 2));
}

// Scaling by a power of two rounds nothing.
static bool is_exact_scale(double _Complex coefficient) {
    return cimag(coefficient) == 0 && fabs(frexp(creal(coefficient), &(int){0})) == 0.5;
}

// A product with a constant vector, or else NULL. A reduction is more accurate than a long gemv.
static const Value *emit_constant_product(Algebra *algebra, const Value *left, const Value *right) {
    Graph *graph = algebra->graph;
    bool sums_rows = shape_columns(right->shape) == 1 && value_is_constant(right);
    if (!sums_rows && (shape_rows(left->shape) > 1 || !value_is_constant(left)))
        return NULL;
    const Value *terms = sums_rows ? build_multiply(graph, left, value_transpose(graph, right))
                                   : build_multiply(graph, value_transpose(graph, left), right);
    Axes inner = 1U << (terms->shape->rank - 2 + sums_rows);
    formula_note(algebra, CHANGE_SUM);
    algebra->formula->is_mandatory = true;
    return value_add_axes(graph, build_reduce(graph, REDUCTION_SUM, terms, inner), inner);
}

// Marks a gemm whose product is symmetric, if the machine would then compute only one triangle.
static const Value *marked(Algebra *algebra, const Value *product, bool is_symmetric) {
    Node *node = product->source->node;
    if (!is_symmetric || !node_is_primitive(node, PRIMITIVE_GEMM))
        return product;
    Settings *settings = &node->call->settings;
    settings->symmetric = true;
    Operation operation = operation_of_node(node);
    settings->symmetric =
        algorithm_choose_leaf(&operation, &(Conditions){algebra->rewriter->machine})->uses_symmetry;
    if (settings->symmetric) {
        formula_note(algebra, CHANGE_GRAM);
        algebra->formula->is_mandatory = true;
    }
    return product;
}

static const Value *emit_gemm(Algebra *algebra, const Value *left, const Value *right,
                              const Shape *shape, bool is_symmetric, Epilogue epilogue) {
    Graph *graph = algebra->graph;
    bool is_dot = shape_rows(shape) == 1 && shape_columns(shape) == 1;
    bool is_cut = may_be_cut(algebra, left, shape);
    bool adds = epilogue.addend && epilogue.folds && is_as_steady(epilogue.addend, left, right) &&
                !is_cut && !is_better_added_after(algebra, epilogue.addend, left, right) &&
                shape_equal(epilogue.addend->shape, shape) &&
                value_distinct_count(epilogue.addend) == shape_count(shape) &&
                !structure_is_diagonal(algebra->rewriter, epilogue.addend);
    if (shape_columns(left->shape) == 1)
        return finished(graph, build_multiply(graph, left, right), epilogue);
    const Value *sums = is_dot ? NULL : emit_constant_product(algebra, left, right);
    if (sums)
        return finished(graph, sums, epilogue);
    if (is_dot || (!adds && epilogue.coefficient == 1) ||
        (is_cut && !is_exact_scale(epilogue.coefficient))) {
        const Value *product = marked(algebra, build_matmul(graph, left, right), is_symmetric);
        ordering_remember(algebra, left, right, product);
        return finished(graph, product, epilogue);
    }
    Blas blas = begin_call(algebra, shape, &epilogue);
    blas.a = left;
    blas.b = right;
    if (!adds)
        return finished(graph, marked(algebra, blas_gemm(&blas), is_symmetric), epilogue);
    formula_note(algebra, CHANGE_FOLD);
    blas.c = epilogue.addend;
    blas.beta = number(graph, algebra->formula->dtype, epilogue.addend_coefficient);
    return marked(algebra, blas_gemm(&blas), is_symmetric);
}

static const Value *emit_gram(Algebra *algebra, const Value *half, const Subchain *run,
                              Epilogue epilogue) {
    Graph *graph = algebra->graph;
    DType dtype = algebra->formula->dtype;
    bool hermitian = dtype_is_complex(dtype) && run->trans == TRANS_ADJOINT;
    Epilogue taken = hermitian && cimag(epilogue.coefficient) != 0 ? as_it_is : epilogue;
    bool is_plain = taken.coefficient == 1;
    epilogue.coefficient = is_plain ? epilogue.coefficient : 1;
    Blas blas = begin_call(algebra, &run->product.shape, &taken);
    blas.a = half;
    blas.name = "herk";
    blas.settings.hermitian = hermitian;
    if (hermitian) {
        blas.alpha = build_real_part(graph, blas.alpha);
        blas.beta = build_real_part(graph, blas.beta);
    }
    const Value *gram = blas_update(&blas);
    if (is_plain)
        ordering_remember(algebra, half, trans_apply(graph, half, run->trans), gram);
    formula_note(algebra, CHANGE_GRAM);
    algebra->formula->is_mandatory = true;
    return finished(graph, gram, epilogue);
}

static const Value *emit_triangle(Algebra *algebra, const Value *left, const Value *right,
                                  bool on_the_right, Traits zeros, const Shape *shape,
                                  Epilogue epilogue) {
    // trmm may scale its operand, before the product has cancelled.
    Epilogue taken = {is_exact_scale(epilogue.coefficient) ? epilogue.coefficient : 1};
    bool is_plain = taken.coefficient == 1;
    epilogue.coefficient /= taken.coefficient;
    Blas blas = begin_call(algebra, shape, &taken);
    blas.a = on_the_right ? right : left;
    blas.b = on_the_right ? left : right;
    blas.settings = (Settings){.right = on_the_right, .upper = zeros == TRAIT_UPPER};
    const Value *product = blas_trmm(&blas);
    if (is_plain)
        ordering_remember(algebra, left, right, product);
    formula_note(algebra, CHANGE_TRIANGLE);
    return finished(algebra->graph, product, epilogue);
}

// inverse @ operand, or operand @ inverse as the transpose of a solve.
static const Value *emit_solve(Algebra *algebra, const Value *inverse, const Value *operand,
                               bool first) {
    Graph *graph = algebra->graph;
    Solver solver = inverse->source->meaning->solver;
    Trans trans = TRANS_NONE;
    trans_of(inverse, &trans);
    solver.transposed ^= ((trans & TRANS_TRANSPOSE) != 0) == first;
    solver.conjugated ^= (trans & TRANS_CONJUGATE) != 0;
    // The plain solve needs no inverse of the permutation.
    Traits traits = structure_of(algebra->rewriter, inverse);
    if (solver.transposed && (traits & (TRAIT_SYMMETRIC | TRAIT_HERMITIAN))) {
        solver.transposed = false;
        solver.conjugated ^= !(traits & TRAIT_SYMMETRIC);
    }
    Shape batch = shape_leading(inverse->source->shape, 2);
    Shape other = shape_leading(operand->shape, 2);
    shape_broadcast(&batch, &other, &batch);
    const Value *right = first ? operand : value_transpose(graph, operand);
    const Value *solution = matrix_unbroadcast(
        graph, solver_apply(graph, &solver, value_broadcast_batch(graph, right, &batch)));
    solution = first ? solution : value_transpose(graph, solution);
    ordering_remember(algebra, first ? inverse : operand, first ? operand : inverse, solution);
    formula_note(algebra, CHANGE_SOLVE);
    algebra->formula->is_mandatory = true;
    return solution;
}

static const Value *emit_distributed(const Chain *chain, const Sum *sum, const Value *operand,
                                     bool first) {
    Algebra *algebra = chain->algebra;
    Arena *arena = algebra->rewriter->scratch;
    Factor factor = factor_of_matrix(algebra->graph, operand);
    Sum products = {0};
    LIST_EACH(term, sum->terms)
        LIST_PUSH(arena, products.terms, term_extended(arena, term, &factor, !first));
    formula_note(algebra, CHANGE_DISTRIBUTE);
    bool was_guarded = algebra->formula->is_guarded;
    algebra->formula->is_guarded |= chain->reordering != NULL;
    const Value *value = emit_sum(algebra, &products, true, chain->depth + 1);
    algebra->formula->is_guarded = was_guarded;
    return value;
}

// `matrix` scaled by each diagonal factor of a subchain in turn, from the nearest outwards.
static const Value *emit_scalings(const Chain *chain, int first, int last, const Value *matrix,
                                  bool on_the_left) {
    Graph *graph = chain->algebra->graph;
    for (int i = 0; i <= last - first; i++) {
        int index = on_the_left ? last - i : first + i;
        const Factor *factor = &chain->ordering->runs[index][index].product;
        matrix = build_binary(graph, factor->divides ? SCALAR_DIVIDE : SCALAR_MULTIPLY, matrix,
                              on_the_left ? factor->value : value_transpose(graph, factor->value));
    }
    return matrix;
}

static const Value *emit_diagonal(const Chain *chain, int first, int last, Epilogue epilogue) {
    Graph *graph = chain->algebra->graph;
    const Value *column = number(graph, chain->algebra->formula->dtype, epilogue.coefficient);
    column = emit_scalings(chain, first, last, column, true);
    epilogue.coefficient = 1;
    const Value *diagonal = value_select(graph, column, column->shape->rank - 1, 0);
    int first_built = graph->nodes.count;
    const Value *matrix = diagonal_spread(graph, diagonal);
    // So that a gemm does not take it for a matrix to add to.
    for (int i = first_built; i < graph->nodes.count; i++)
        structure_infer(chain->algebra->rewriter, graph->nodes.items[i]);
    return finished(graph, matrix, epilogue);
}

static const Value *emit_factor(const Chain *chain, const Factor *factor, Epilogue epilogue) {
    Algebra *algebra = chain->algebra;
    if (factor->kind != FACTOR_SUM)
        return finished(algebra->graph, factor->value, epilogue);
    if (factor->sum->terms.count > 1)
        return finished(algebra->graph, emit_sum(algebra, factor->sum, !epilogue.addend, 0),
                        epilogue);
    Term only = factor->sum->terms.items[0];
    return emit_term(algebra, &only, epilogue, 0);
}

// Some of a chain's factors, as structure_is_symmetric_chain takes them.
typedef struct FactorValues {
    const Value *values[CHAIN_MAX_FACTORS + 1];
    int count;
} FactorValues;

// False if one is a sum, which has no value yet.
static bool add_factors(const Chain *chain, int first, int last, FactorValues *list) {
    for (int i = first; i <= last; i++) {
        const Factor *factor = &chain->ordering->runs[i][i].product;
        if (factor->kind == FACTOR_SUM)
            return false;
        list->values[list->count++] = factor->kind == FACTOR_DIAGONAL ? NULL : factor->value;
    }
    return true;
}

static bool is_symmetric_run(const Chain *chain, int first, int last) {
    FactorValues list = {0};
    return !chain->reordering && !chain->algebra->formula->keeps_order &&
           add_factors(chain, first, last, &list) &&
           structure_is_symmetric_chain(chain->algebra->rewriter, list.values, list.count);
}

// Whether a subchain is the transpose of an earlier one. Then X D Y is symmetric for any diagonal.
static bool is_transpose_of(const Chain *chain, int first, int last, int start, int end) {
    FactorValues list = {0};
    if (!add_factors(chain, start, end, &list))
        return false;
    list.count++;
    return add_factors(chain, first, last, &list) &&
           structure_is_symmetric_chain(chain->algebra->rewriter, list.values, list.count);
}

// The subchain as the transpose of one that has been built, or NULL. It must hold no written
// product that may be exact, since its order may change.
static const Value *find_transposed(const Chain *chain, int first, int last) {
    Subchain(*runs)[CHAIN_MAX_FACTORS] = chain->ordering->runs;
    for (int i = first; i <= last; i++) {
        const Factor *factor = &runs[i][i].product;
        if (first == last || (i > first && factor->precedence > 0) || !factor->value ||
            node_is_product(factor->value->source->node))
            return NULL;
    }
    for (int start = 0; start < first; start++)
        for (int end = start; end < first; end++)
            if (runs[start][end].built && !runs[start][end].cuts_product &&
                is_transpose_of(chain, first, last, start, end))
                return value_transpose(chain->algebra->graph, runs[start][end].built);
    return NULL;
}

// A subchain that cuts no product is one factor to the guard, and has a guard of its own if need
// be.
static const Value *emit_part(const Chain *chain, int first, int last) {
    Subchain *run = &chain->ordering->runs[first][last];
    Chain own = *chain;
    own.reordering = run->cuts_product ? chain->reordering : NULL;
    run->built = find_transposed(chain, first, last);
    if (run->built)
        formula_note(chain->algebra, CHANGE_SHARE);
    else
        run->built =
            matrix_unbroadcast(chain->algebra->graph, emit_run(&own, first, last, as_it_is));
    return run->built;
}

static const Value *emit_applied(const Chain *chain, int first, int last, bool applies_first) {
    int index = applies_first ? first : last;
    const Factor *factor = &chain->ordering->runs[index][index].product;
    const Value *operand = emit_part(chain, first + applies_first, last - !applies_first);
    return factor->kind == FACTOR_INVERSE
               ? emit_solve(chain->algebra, factor->value, operand, applies_first)
               : emit_distributed(chain, factor->sum, operand, applies_first);
}

static const Value *emit_product(const Chain *chain, int first, int last, Epilogue epilogue) {
    Algebra *algebra = chain->algebra;
    const Subchain *run = &chain->ordering->runs[first][last];
    const Factor *head = &chain->ordering->runs[first][run->split].product;
    const Factor *tail = &chain->ordering->runs[run->split + 1][last].product;
    const Value *left = head->kind == FACTOR_DIAGONAL ? NULL : emit_part(chain, first, run->split);
    const Value *right =
        tail->kind == FACTOR_DIAGONAL ? NULL : emit_part(chain, run->split + 1, last);
    if (!left)
        return finished(algebra->graph, emit_scalings(chain, first, run->split, right, true),
                        epilogue);
    if (!right)
        return finished(algebra->graph, emit_scalings(chain, run->split + 1, last, left, false),
                        epilogue);
    if (run->split < last - 1)
        formula_note(algebra, CHANGE_ORDER);
    if (run->method == CHAIN_MULTIPLY)
        return emit_gemm(algebra, left, right, &run->product.shape,
                         is_symmetric_run(chain, first, last), epilogue);
    Traits zeros = ordering_triangle(algebra, head);
    return emit_triangle(algebra, left, right, !zeros,
                         zeros ? zeros : ordering_triangle(algebra, tail), &run->product.shape,
                         epilogue);
}

static bool needs_guard(const Chain *chain, int first, int last) {
    Subchain(*runs)[CHAIN_MAX_FACTORS] = chain->ordering->runs;
    const Subchain *run = &runs[first][last];
    if (first == last || run->method == CHAIN_GRAM || chain->reordering ||
        chain->algebra->formula->is_guarded)
        return false;
    int applied = run->method == CHAIN_APPLY_FIRST ? first : last;
    const Sum *sum = run->method >= CHAIN_APPLY_FIRST ? runs[applied][applied].product.sum : NULL;
    return (sum && sum->may_cancel) || runs[first][run->split].cuts_product ||
           runs[run->split + 1][last].cuts_product;
}

// Lists the factors of a subchain that has been built, and its subproducts that cut a written one.
static void describe_parts(const Chain *chain, int first, int last) {
    Graph *graph = chain->algebra->graph;
    Arena *arena = chain->algebra->rewriter->scratch;
    Subchain(*runs)[CHAIN_MAX_FACTORS] = chain->ordering->runs;
    Reordering *reordering = chain->reordering;
    int split = runs[first][last].split;
    for (int i = 0; i < 2; i++) {
        int from = i ? split + 1 : first;
        int to = i ? last : split;
        const Subchain *part = &runs[from][to];
        bool is_diagonal = part->product.kind == FACTOR_DIAGONAL;
        const Value *value = is_diagonal ? NULL : part->built ? part->built : part->product.value;
        int position = reordering->term.factors.count;
        if (from < to && (part->cuts_product || is_diagonal)) {
            describe_parts(chain, from, to);
            if (value)
                LIST_PUSH(arena, reordering->subproducts,
                          ((Subproduct){position, reordering->term.factors.count - 1, value}));
            continue;
        }
        Factor factor = value ? factor_of_matrix(graph, value) : part->product;
        factor.precedence = runs[from][from].product.precedence;
        LIST_PUSH(arena, reordering->term.factors, factor);
    }
}

static const Value *emit_guarded(const Chain *chain, int first, int last, Epilogue epilogue) {
    Algebra *algebra = chain->algebra;
    Reordering reordering = {.term = {epilogue.coefficient},
                             .first_node = algebra->graph->nodes.count};
    Chain guarded = {algebra, chain->ordering, chain->depth, &reordering};
    const Value *value = emit_run(&guarded, first, last, (Epilogue){epilogue.coefficient});
    describe_parts(&guarded, first, last);
    Sum written = {0};
    LIST_PUSH(algebra->rewriter->scratch, written.terms, reordering.term);
    reordering.written = &written;
    epilogue.coefficient = 1;
    return finished(algebra->graph, guard_reordering(algebra, &reordering, value), epilogue);
}

static const Value *emit_run(const Chain *chain, int first, int last, Epilogue epilogue) {
    Algebra *algebra = chain->algebra;
    const Subchain *run = &chain->ordering->runs[first][last];
    if (run->product.kind == FACTOR_DIAGONAL)
        return emit_diagonal(chain, first, last, epilogue);
    if (needs_guard(chain, first, last))
        return emit_guarded(chain, first, last, epilogue);
    switch (run->method) {
    case CHAIN_FORM:
        return emit_factor(chain, &run->product, epilogue);
    case CHAIN_KNOWN:
        formula_note(algebra, CHANGE_SHARE);
        return finished(algebra->graph, run->product.value, epilogue);
    case CHAIN_GRAM:
        return emit_gram(algebra, emit_part(chain, first, run->split), run, epilogue);
    case CHAIN_APPLY_FIRST:
    case CHAIN_APPLY_LAST:
        return finished(algebra->graph,
                        emit_applied(chain, first, last, run->method == CHAIN_APPLY_FIRST),
                        epilogue);
    default:
        return emit_product(chain, first, last, epilogue);
    }
}

static const Value *emit_chain(Algebra *algebra, const Factor *factors, int count,
                               Epilogue epilogue, int depth) {
    Ordering *ordering = ordering_find(algebra, factors, count, depth);
    const Value *product = emit_run(&(Chain){algebra, ordering, depth}, 0, count - 1, epilogue);
    ordering_release(algebra, ordering);
    return product;
}

// The nearest place in that direction where the chain can be cut between written products that may
// be exact, unless that is far.
static int free_place(const Term *term, int place, int step) {
    for (int i = place; i >= 0 && i <= term->factors.count && abs(i - place) < STRIDE; i += step)
        if (i == 0 || i == term->factors.count || term->factors.items[i].precedence == 0)
            return i;
    return place;
}

// Shortens a chain that is too long to order at once. Its smallest inner dimension is a good place
// to start, so the factors around that are multiplied first, and then their neighbours.
static Term shorten(Algebra *algebra, const Term *term, int depth) {
    Arena *arena = algebra->rewriter->scratch;
    Term rest = {term->coefficient};
    LIST_EXTEND(arena, rest.factors, term->factors);
    Factor *factors = rest.factors.items;
    int count = rest.factors.count;
    int thinnest = free_place(term, term_thinnest(term), 1);
    // The factors before that dimension are multiplied from the right, and the rest from the left.
    int end = thinnest;
    while (end > STRIDE) {
        int first = free_place(term, end - STRIDE, -1);
        factors[first] = factor_of_matrix(
            algebra->graph, emit_chain(algebra, &factors[first], end - first, as_it_is, depth));
        end = first + 1;
    }
    int start = thinnest;
    while (count - start > STRIDE) {
        int last = free_place(term, start + STRIDE, 1) - 1;
        factors[last] =
            factor_of_matrix(algebra->graph, emit_chain(algebra, &factors[start], last + 1 - start,
                                                        as_it_is, depth));
        start = last;
    }
    while (start < count)
        factors[end++] = factors[start++];
    rest.factors.count = end;
    return rest;
}

static const Value *emit_factored(Algebra *algebra, const Term *term, int depth) {
    Reordering reordering = {*term, .written = term->unfactored,
                             .first_node = algebra->graph->nodes.count};
    algebra->formula->is_guarded = true;
    const Value *value = emit_term(algebra, term, as_it_is, depth);
    algebra->formula->is_guarded = false;
    return guard_reordering(algebra, &reordering, value);
}

static const Value *emit_term(Algebra *algebra, const Term *term, Epilogue epilogue, int depth) {
    if (term->unfactored && algebra->formula->keeps_order)
        return finished(algebra->graph, emit_sum(algebra, term->unfactored, true, depth), epilogue);
    if (term->unfactored && !algebra->formula->is_guarded)
        return finished(algebra->graph, emit_factored(algebra, term, depth), epilogue);
    Term ordered = term->factors.count > CHAIN_MAX_FACTORS ? shorten(algebra, term, depth) : *term;
    epilogue.coefficient *= term->coefficient;
    return emit_chain(algebra, ordered.factors.items, ordered.factors.count, epilogue, depth);
}

static bool is_plain(const Term *term) {
    return term->factors.count == 1 && term->factors.items[0].kind != FACTOR_SUM;
}

// The first two terms may change places, which changes no rounding, so that a product comes second.
static const Term *term_at(const Sum *sum, int index) {
    const Term *terms = sum->terms.items;
    bool swaps = index < 2 && sum->terms.count > 1 && !is_plain(&terms[0]) && is_plain(&terms[1]);
    return &terms[swaps ? 1 - index : index];
}

const Value *emit_sum(Algebra *algebra, const Sum *sum, bool is_stored, int depth) {
    Epilogue epilogue = as_it_is;
    for (int i = 0; i < sum->terms.count; i++) {
        const Term *term = term_at(sum, i);
        if (i == 0 && term->factors.count == 1 && term->factors.items[0].kind == FACTOR_DENSE) {
            epilogue = (Epilogue){1, term->coefficient, term->factors.items[0].value};
            continue;
        }
        // A plain matrix is as well added by the elementwise work that follows, if any does.
        bool is_last = i == sum->terms.count - 1;
        epilogue.folds = (is_last ? is_stored : !is_plain(term_at(sum, i + 1))) ||
                         (i > 0 && !is_plain(term_at(sum, i - 1)));
        epilogue = (Epilogue){1, 1, emit_term(algebra, term, epilogue, depth)};
    }
    return scaled(algebra->graph, epilogue.addend, epilogue.addend_coefficient);
}
