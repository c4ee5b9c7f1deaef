// Inverses and solves that need no LU factorisation of their own. Each keeps its checks, whose
// subject is a node that everything computed from the inverse needs.
#include "planner/passes/rewrite/lookup.h"
#include "planner/passes/rewrite/rewriter.h"

enum {
    MAX_FACTORS = 4,   // of a product that is inverted through them
    MAX_TRIANGLES = 2, // among those, so that a solve costs no more than with L and U
    LU_READS = 2,      // of a matrix: by the factorisation and by its check
};

typedef struct InverseRewrite {
    Rewriter *rewriter;
    Lookup factored; // meanings whose factors are those of their matrix
    // New checks take the place of the old in the list, whose order is that of causes and effects.
    int *first_check;    // by node: the first of which it is the subject
    Indices *successors; // by check
} InverseRewrite;

// What is built next counts as part of the call that made the inverse.
static const CallSite *resume_call(Graph *graph, const Meaning *meaning) {
    call_site_resume(graph, meaning->solver.factors.site);
    return meaning->solver.factors.site;
}

static const Value *divide_by_diagonal(Rewriter *rewriter, const Meaning *meaning) {
    Graph *graph = rewriter->graph;
    const CallSite *site = resume_call(graph, meaning);
    const Value *diagonal = diagonal_extract(rewriter, meaning->matrix);
    const Value *divisors = graph_add_opaque(graph, diagonal);
    const Value *failed = faults_check_diagonal(graph, site, diagonal, divisors);
    const Value *result =
        meaning->right
            ? build_divide(graph, meaning->right, value_append_axes(graph, divisors, 1))
            : diagonal_spread(graph, build_divide(graph, build_integer(graph, 1), divisors));
    return faults_blank(graph, result, failed, 2);
}

static const Value *solve_anew(Graph *graph, Meaning meaning, const Shape *shape, Solver solver) {
    const Value *right = meaning.right;
    solver.factors.site = meaning.solver.factors.site;
    if (!right) {
        right = build_identity(graph, shape_rows(shape));
        right = build_cast(graph, right, (Type){value_dtype(meaning.matrix), false});
    }
    const Value *solution = solver_apply(graph, &solver, value_broadcast(graph, right, shape));
    meaning.solver = solver;
    if (!solution->conjugated)
        meaning_record(graph, solution, meaning);
    return solution;
}

static const Value *solve_triangle(Graph *graph, const Meaning *meaning, const Shape *shape,
                                   bool upper) {
    const CallSite *site = resume_call(graph, meaning);
    Solver solver = {{.matrix = graph_add_opaque(graph, meaning->matrix)}, .upper = upper};
    solver.factors.failed =
        faults_check_triangle(graph, site, meaning->matrix, upper, solver.factors.matrix);
    return solve_anew(graph, *meaning, shape, solver);
}

static const Value *solve_transposed(Graph *graph, const Result *result, const Meaning *earlier,
                                     Trans trans) {
    const CallSite *site = resume_call(graph, result->meaning);
    Solver solver = {earlier->solver.factors, .transposed = trans & TRANS_TRANSPOSE,
                     .conjugated = trans & TRANS_CONJUGATE};
    solver.factors.pivots = graph_add_opaque(graph, solver.factors.pivots);
    solver.factors.failed =
        faults_check_lu(graph, site, solver.factors.matrix, solver.factors.pivots);
    return solve_anew(graph, *result->meaning, result->shape, solver);
}

// A matrix as a product of square triangles and diagonals, from the left.
typedef struct Product {
    const Value *factors[MAX_FACTORS];
    int count, triangles;
    Cost multiplying; // of the products that nothing else needs
} Product;

// `uses` is how often the matrix is read on the way to its inverse.
static bool find_factors(Rewriter *rewriter, const Value *matrix, int uses, int depth,
                         Product *found) {
    const Node *node = matrix->source->node;
    const RewriteFacts *facts = rewriter_facts(rewriter, node);
    Traits zeros = structure_of(rewriter, matrix) & TRAIT_DIAGONAL;
    Trans trans = TRANS_NONE;
    if (!matrix_is_square(matrix) || depth == MAX_FACTORS || found->count == MAX_FACTORS)
        return false;
    if (!node_is_product(node) || node_is_fixed(node) || facts->is_subject ||
        matrix->source->bracketed || !trans_of(matrix, &trans)) {
        found->factors[found->count++] = matrix;
        found->triangles += zeros != TRAIT_DIAGONAL;
        return zeros && found->triangles <= MAX_TRIANGLES;
    }
    bool is_spared = facts->uses == uses;
    if (is_spared)
        found->multiplying = cost_add(found->multiplying, cost_of_node(rewriter, node));
    for (int i = 0; i < 2; i++) {
        const Value *operand = node->operands.items[trans & TRANS_TRANSPOSE ? 1 - i : i];
        operand = value_with_weakness(rewriter->graph, operand, false);
        if (!find_factors(rewriter, trans_apply(rewriter->graph, operand, trans), is_spared,
                          depth + 1, found))
            return false;
    }
    graph_use_level(rewriter->graph, node_own_level(node));
    return true;
}

// The inverse of a factor, if it is an earlier factor transposed or conjugated, as in L @ L.H.
static const Value *trans_earlier(Graph *graph, const Product *found, const Value *const *inverses,
                                  int index) {
    for (int i = 0; i < index; i++)
        for (Trans trans = TRANS_NONE; trans < TRANS_COUNT; trans++)
            if (trans_matches(found->factors[i], trans, found->factors[index]))
                return trans_apply(graph, inverses[i], trans);
    return NULL;
}

// The product is singular or not finite just if a factor is, so their checks stand for its own.
static const Value *invert_factors(Rewriter *rewriter, const Result *result, const Product *found) {
    Graph *graph = rewriter->graph;
    const Value *inverses[MAX_FACTORS] = {0};
    const Value *so_far = result->meaning->right;
    bool solves = so_far;
    for (int i = 0; i < found->count; i++) {
        Meaning one = *result->meaning;
        one.matrix = found->factors[i];
        one.right = solves ? so_far : NULL;
        Traits zeros = structure_of(rewriter, one.matrix) & TRAIT_DIAGONAL;
        const Value *own = solves ? NULL : trans_earlier(graph, found, inverses, i);
        if (!own)
            own = zeros == TRAIT_DIAGONAL
                      ? divide_by_diagonal(rewriter, &one)
                      : solve_triangle(graph, &one, result->shape, zeros == TRAIT_UPPER);
        inverses[i] = own;
        so_far = solves || i == 0 ? own : build_matmul(graph, own, so_far);
    }
    return so_far;
}

static const Meaning *find_factored(const InverseRewrite *state, const Value *matrix, Trans trans) {
    const LookupEntry *entry = lookup_first(&state->factored, trans_hash(matrix, trans));
    for (; entry; entry = lookup_next(entry)) {
        const Meaning *earlier = entry->item;
        if (trans_matches(matrix, trans, earlier->matrix) &&
            earlier->matrix->shape->rank == matrix->shape->rank &&
            shape_count(earlier->matrix->shape) == shape_count(matrix->shape) &&
            value_distinct_count(matrix) == shape_count(matrix->shape))
            return earlier;
    }
    return NULL;
}

// The matrix whose inverse the meaning's matrix is. It still depends on the first factorisation,
// so that one is still checked.
static const Value *cancel_inverses(Graph *graph, const Meaning *outer) {
    const Meaning *inner = meaning_of(outer->matrix->source, MEANING_INVERSE);
    Trans trans = TRANS_NONE;
    if (!inner || !trans_of(outer->matrix, &trans) || node_is_fixed(outer->matrix->source->node) ||
        !inner->solver.factors.pivots || inner->solver.factors.failed)
        return NULL;
    const Value *pivots = inner->solver.factors.pivots;
    const Value *broken = build_less(graph, value_select(graph, pivots, pivots->shape->rank - 1, 0),
                                     build_integer(graph, 0));
    const Value *matrix = faults_blank(graph, inner->matrix, broken, 2);
    matrix = trans_apply(graph, value_with_weakness(graph, matrix, false), trans);
    return outer->right ? build_matmul(graph, matrix, outer->right) : matrix;
}

static const Value *simplify(InverseRewrite *state, const Result *result, const char **description,
                             Cost *spared) {
    Rewriter *rewriter = state->rewriter;
    Graph *graph = rewriter->graph;
    const Meaning *meaning = result->meaning;
    Traits zeros = structure_of(rewriter, meaning->matrix) & TRAIT_DIAGONAL;
    if (zeros == TRAIT_DIAGONAL) {
        *description = "divided by a diagonal instead of factoring it";
        return divide_by_diagonal(rewriter, meaning);
    }
    // Under on_fail=nan a member would be counted once for each factor that fails.
    Product found = {0};
    if (meaning->solver.factors.site->on_fail != ON_FAIL_NAN &&
        node_is_product(meaning->matrix->source->node) &&
        find_factors(rewriter, meaning->matrix, LU_READS, 0, &found) && found.count > 1) {
        *description = "solved with the factors of a product instead of factoring it";
        *spared = found.multiplying;
        return invert_factors(rewriter, result, &found);
    }
    if (zeros) {
        *description = "solved with a triangle instead of factoring it";
        return solve_triangle(graph, meaning, result->shape, zeros == TRAIT_UPPER);
    }
    const Value *cancelled = cancel_inverses(graph, meaning);
    if (cancelled) {
        *description = "cancelled the inverse of an inverse";
        if (facts_of(rewriter, meaning->matrix)->uses == LU_READS)
            *spared = cost_of_inverse(rewriter, meaning->matrix->source);
        return cancelled;
    }
    if (find_factored(state, meaning->matrix, TRANS_NONE))
        return NULL;
    for (Trans trans = TRANS_TRANSPOSE; trans < TRANS_COUNT; trans++) {
        const Meaning *earlier = find_factored(state, meaning->matrix, trans);
        if (earlier) {
            *description = "reused the factorisation of the transposed matrix";
            return solve_transposed(graph, result, earlier, trans);
        }
    }
    if (!facts_of(rewriter, meaning->solver.factors.matrix)->is_conditional)
        lookup_add(&state->factored, trans_hash(meaning->matrix, TRANS_NONE), (void *)meaning);
    return NULL;
}

static void simplify_node(void *context, Node *node) {
    InverseRewrite *state = context;
    Rewriter *rewriter = state->rewriter;
    Graph *graph = rewriter->graph;
    const Result *result = &node->results[0];
    if ((!meaning_of(result, MEANING_INVERSE) && !meaning_of(result, MEANING_SOLUTION)) ||
        node_is_fixed(node))
        return;
    const Node *getrf = result->meaning->solver.factors.matrix->source->node;
    graph_use_level(graph, node_own_level(getrf));
    const char *description = NULL;
    int check_count = graph->checks.count;
    int first_built = graph->nodes.count;
    Cost spared = {0}; // of forming the matrix
    const Value *simpler = simplify(state, result, &description, &spared);
    graph->body = NULL;
    if (!simpler)
        return;
    int replaced = state->first_check[getrf->id];
    for (int i = check_count; i < graph->checks.count; i++) {
        graph->checks.items[i].ahead = graph->checks.items[replaced].ahead;
        LIST_PUSH(rewriter->scratch, state->successors[replaced], i);
    }
    rewriter_replace(rewriter, result, value_broadcast(graph, simpler, result->shape));
    Cost written = cost_add(cost_of_node(rewriter, getrf), cost_of_inverse(rewriter, result));
    written = cost_add(written, spared);
    rewriter_note(rewriter, "inverse", description,
                  cost_subtract(written, cost_of_nodes_from(rewriter, first_built)));
}

void rewrite_inverses(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    int check_count = graph->checks.count;
    InverseRewrite state = {rewriter, lookup_make(rewriter->scratch, graph->nodes.count),
                            ARENA_NEW(rewriter->scratch, int, graph->nodes_made),
                            ARENA_NEW(rewriter->scratch, Indices, check_count)};
    for (int i = check_count - 1; i >= 0; i--)
        if (graph->checks.items[i].subject)
            state.first_check[graph->checks.items[i].subject->id] = i;
    rewriter_sweep(rewriter, simplify_node, &state);
    if (graph->checks.count == check_count)
        return;
    GraphCheck *ordered = ARENA_NEW(graph->arena, GraphCheck, graph->checks.count);
    for (int i = 0, count = 0; i < check_count; i++) {
        LIST_EACH(successor, state.successors[i])
            ordered[count++] = graph->checks.items[*successor];
        ordered[count++] = graph->checks.items[i];
    }
    graph->checks.items = ordered;
    graph->checks.capacity = graph->checks.count;
}
