// Inverses and solves that need no LU factorisation of their own. Each keeps its checks, whose
// subject is a node that everything computed from the inverse needs.
#include "planner/rewrite/lookup.h"
#include "planner/rewrite/rewriter.h"

typedef struct Inverter {
    Rewriter *rewriter;
    Lookup factored; // meanings whose factors are those of their matrix
    // New checks take the place of the old in the list, whose order is that of causes and effects.
    int *first_check;    // by node: the first of which it is the subject
    Indices *successors; // by check
} Inverter;

// Enough of the call for its checks, which are then written where it was.
static Call return_to(Graph *graph, const CallSite *site) {
    Call call = {.graph = graph, .function = site->function};
    call.arguments[function_parameter_index(site->function, "on_fail")] =
        (Argument){.present = true, .word = (int)site->on_fail};
    graph->span = site->span;
    graph->body = site->body;
    return call;
}

static const Value *divide_by_diagonal(Rewriter *rewriter, const Meaning *meaning) {
    Graph *graph = rewriter->graph;
    Call call = return_to(graph, &meaning->site);
    const Value *diagonal = diagonal_extract(rewriter, meaning->matrix);
    const Value *divisors = graph_add_opaque(graph, diagonal);
    const Value *failed = ops_check_diagonal(&call, diagonal, divisors);
    const Value *result =
        meaning->right ? build_binary(graph, SCALAR_DIVIDE, meaning->right,
                                      value_append_axes(graph, divisors, 1))
                       : diagonal_spread(graph, build_binary(graph, SCALAR_DIVIDE,
                                                             build_integer(graph, 1), divisors));
    return ops_blank_failed(graph, result, failed, 2);
}

static const Value *solve_anew(Graph *graph, const Result *result, Solver solver) {
    Meaning meaning = *result->meaning;
    const Value *right = meaning.right;
    if (!right) {
        right = ops_identity(graph, shape_rows(&result->shape));
        right = build_cast(graph, right, (Type){result->dtype, false});
    }
    const Value *solution =
        solver_apply(graph, &solver, value_broadcast(graph, right, &result->shape));
    meaning.solver = solver;
    if (!solution->conjugated)
        meaning_record(graph, solution, meaning);
    return solution;
}

static const Value *solve_triangle(Graph *graph, const Result *result, bool upper) {
    Call call = return_to(graph, &result->meaning->site);
    const Value *matrix = result->meaning->matrix;
    Solver solver = {{.matrix = graph_add_opaque(graph, matrix)}, .upper = upper};
    solver.factors.failed = ops_check_triangle(&call, matrix, upper, solver.factors.matrix);
    return solve_anew(graph, result, solver);
}

static const Value *solve_turned(Graph *graph, const Result *result, const Meaning *earlier,
                                 Turn turn) {
    Call call = return_to(graph, &result->meaning->site);
    Solver solver = {earlier->solver.factors, .transposed = turn & TURN_TRANSPOSE,
                     .conjugated = turn & TURN_CONJUGATE};
    solver.factors.pivots = graph_add_opaque(graph, solver.factors.pivots);
    solver.factors.failed = ops_check_lu(&call, solver.factors.matrix, solver.factors.pivots);
    return solve_anew(graph, result, solver);
}

static const Meaning *find_factored(const Inverter *inverter, const Value *matrix, Turn turn) {
    const LookupEntry *entry = lookup_first(&inverter->factored, turn_hash(matrix, turn));
    for (; entry; entry = entry->next) {
        const Meaning *earlier = entry->item;
        if (turn_matches(matrix, turn, earlier->matrix) &&
            earlier->matrix->shape.rank == matrix->shape.rank &&
            shape_count(&earlier->matrix->shape) == shape_count(&matrix->shape) &&
            matrix_distinct_count(matrix) == shape_count(&matrix->shape))
            return earlier;
    }
    return NULL;
}

// The matrix whose inverse the meaning's matrix is. It still depends on the first factorisation,
// so that one is still checked.
static const Value *cancel_inverses(Graph *graph, const Meaning *outer) {
    const Meaning *inner = meaning_of(outer->matrix->source, MEANING_INVERSE);
    Turn turn = TURN_NONE;
    if (!inner || !turn_of(outer->matrix, &turn) || node_is_fixed(outer->matrix->source->node) ||
        !inner->solver.factors.pivots || inner->solver.factors.failed)
        return NULL;
    const Value *pivots = inner->solver.factors.pivots;
    const Value *broken =
        build_binary(graph, SCALAR_LESS, value_select(graph, pivots, pivots->shape.rank - 1, 0),
                     build_integer(graph, 0));
    const Value *matrix = ops_blank_failed(graph, inner->matrix, broken, 2);
    matrix = turn_apply(graph, value_with_weakness(graph, matrix, false), turn);
    return outer->right ? ops_multiply_matrices(graph, matrix, outer->right) : matrix;
}

static const Value *simplify(Inverter *inverter, const Result *result, const char **description) {
    Rewriter *rewriter = inverter->rewriter;
    Graph *graph = rewriter->graph;
    const Meaning *meaning = result->meaning;
    Traits zeros = structure_of(rewriter, meaning->matrix) & TRAIT_DIAGONAL;
    if (zeros == TRAIT_DIAGONAL) {
        *description = "divided by a diagonal instead of factoring it";
        return divide_by_diagonal(rewriter, meaning);
    }
    if (zeros) {
        *description = "solved with a triangle instead of factoring it";
        return solve_triangle(graph, result, zeros == TRAIT_UPPER);
    }
    const Value *cancelled = cancel_inverses(graph, meaning);
    if (cancelled) {
        *description = "cancelled the inverse of an inverse";
        return cancelled;
    }
    if (find_factored(inverter, meaning->matrix, TURN_NONE))
        return NULL;
    for (Turn turn = TURN_TRANSPOSE; turn < TURN_COUNT; turn++) {
        const Meaning *earlier = find_factored(inverter, meaning->matrix, turn);
        if (earlier) {
            *description = "reused the factorisation of the transposed matrix";
            return solve_turned(graph, result, earlier, turn);
        }
    }
    if (!facts_of(rewriter, meaning->solver.factors.matrix)->is_guarded)
        lookup_add(&inverter->factored, turn_hash(meaning->matrix, TURN_NONE), (void *)meaning);
    return NULL;
}

static void simplify_node(void *context, Node *node) {
    Inverter *inverter = context;
    Rewriter *rewriter = inverter->rewriter;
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
    const Value *simpler = simplify(inverter, result, &description);
    graph->body = NULL;
    if (!simpler)
        return;
    int replaced = inverter->first_check[getrf->id];
    for (int i = check_count; i < graph->checks.count; i++) {
        graph->checks.items[i].ahead = graph->checks.items[replaced].ahead;
        LIST_PUSH(graph->arena, inverter->successors[replaced], i);
    }
    rewriter_replace(rewriter, result, value_broadcast(graph, simpler, &result->shape));
    Cost written = cost_add(cost_of_node(rewriter, getrf), cost_of_inverse(rewriter, result));
    // The inverse that was cancelled goes too, if only the factorisation and its check read it.
    const Value *matrix = result->meaning->matrix;
    if (meaning_of(matrix->source, MEANING_INVERSE) && facts_of(rewriter, matrix)->uses == 2)
        written = cost_add(written, cost_of_inverse(rewriter, matrix->source));
    rewriter_note(rewriter, "inverse", description,
                  cost_subtract(written, cost_of_nodes_from(rewriter, first_built)));
}

void rewrite_inverses(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    int check_count = graph->checks.count;
    Inverter inverter = {rewriter, lookup_make(graph->arena, graph->nodes.count),
                         ARENA_NEW(graph->arena, int, (size_t)graph->nodes_made),
                         ARENA_NEW(graph->arena, Indices, (size_t)check_count)};
    for (int i = check_count - 1; i >= 0; i--)
        if (graph->checks.items[i].subject)
            inverter.first_check[graph->checks.items[i].subject->id] = i;
    rewriter_sweep(rewriter, simplify_node, &inverter);
    GraphCheck *ordered = ARENA_NEW(graph->arena, GraphCheck, (size_t)graph->checks.count);
    for (int i = 0, count = 0; i < check_count; i++) {
        LIST_EACH(successor, inverter.successors[i])
            ordered[count++] = graph->checks.items[*successor];
        ordered[count++] = graph->checks.items[i];
    }
    graph->checks.items = ordered;
    graph->checks.capacity = graph->checks.count;
}
