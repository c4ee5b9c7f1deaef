// Adds the check of each solve's accuracy. It reads the solution, so it is added only after the
// rewrites have decided which solves there are.
#include "ir/gesv.h"
#include "ir/graph/walk.h"
#include "planner/algorithms/fallback.h"
#include "planner/algorithms/probes.h"
#include "planner/algorithms/solve/accuracy.h"
#include "planner/algorithms/solve/long_products.h"
#include "planner/algorithms/solve/triangles.h"
#include "planner/passes/select/select.h"

// In a loop, the estimate for a matrix of up to so many rows takes as long as the solve.
enum { MAX_SCREENED_ORDER = 96 };

enum { MEMORY_SHARE = 8 }; // a batch of up to this part of the memory is not expected to be split

typedef struct AccuracyChecks {
    Rewriter *rewriter;
    Body **loops;         // by node: the innermost that it varies with, or NULL
    const Value **scales; // by node: of the matrix that a potrf factors, if `needs_scales`
    bool *needs_scales;
} AccuracyChecks;

static const Solve *solve_of(const Node *node) {
    return node->kind == NODE_PRIMITIVE ? node->call->solve : NULL;
}

const Node *select_find_cholesky(const Node *solve) {
    if (solve->primitive != PRIMITIVE_TRSM || solve->call->settings.unit)
        return NULL;
    const Value *triangle = solve->operands.items[0];
    bool upper = solve->call->settings.upper;
    Trans trans = TRANS_NONE;
    while (trans_of(triangle, &trans)) {
        const Node *node = triangle->source->node;
        const Meaning *factor = meaning_of(triangle->source, MEANING_CHOLESKY);
        upper ^= trans & TRANS_TRANSPOSE;
        if (node_is_primitive(node, PRIMITIVE_POTRF) ||
            (node_is_primitive(node, PRIMITIVE_FACTOR) && node->call->settings.definite))
            return upper ? NULL : node;
        if (!factor && (node->kind != NODE_SCALAR || node->op != SCALAR_CAST ||
                        value_dtype(node->operands.items[0]) != value_dtype(triangle)))
            break;
        triangle = factor ? factor->matrix : node->operands.items[0];
    }
    return NULL;
}

static Body *innermost_loop(const AccuracyChecks *checks, const Node *node) {
    Body *innermost = NULL;
    for (int i = node_is_carried(node) ? -1 : 0; i < node->operands.count; i++) {
        Body *loop = i < 0 ? node->owner : checks->loops[node->operands.items[i]->source->node->id];
        while (loop && !(loop->bit & node->varies))
            loop = loop->written_in;
        innermost = loop && (!innermost || loop->bit > innermost->bit) ? loop : innermost;
    }
    return innermost;
}

// An inverse that is written before a loop may have become a solve in each iteration.
static Body *body_of_check(const AccuracyChecks *checks, const Node *node) {
    Body *written = node->call->solve->site->body;
    for (const Body *body = written; body; body = body->written_in)
        if (body == checks->loops[node->id])
            return written;
    return checks->loops[node->id] ? checks->loops[node->id] : written;
}

static const Value *estimate_cholesky(const AccuracyChecks *checks, const Node *potrf,
                                      const Value *lower, const Value *solved) {
    Graph *graph = checks->rewriter->graph;
    const Value *errors = accuracy_of_cholesky(graph, lower, checks->scales[potrf->id], solved);
    // A factorisation that failed has a check of its own.
    const Value *zero = build_integer(graph, 0);
    const Value *info = value_append_axes(graph, graph_result(graph, &potrf->results[1], false), 1);
    return build_where(graph, build_binary(graph, SCALAR_EQUAL, info, zero), errors, zero);
}

// A GPU factors a large matrix so slowly that the estimate is cheap. A batch must not wait for a
// verdict on all its members if it may be split, and in single precision one of them would fail.
static bool is_worth_bounding(const Machine *machine, const Value *lu) {
    if (matrix_members(lu->shape) == 1)
        return machine->memory_is_hosts;
    return dtype_real_part(value_dtype(lu)) == DTYPE_FLOAT64 && machine->device_count == 1 &&
           MEMORY_SHARE * value_distinct_bytes(lu) <= (double)machine->memory_bytes;
}

static const Value *errors_of_gesv(Graph *graph, const Node *node) {
    return value_append_axes(graph, graph_result(graph, &node->results[GESV_ERRORS], false), 1);
}

static ErrorEstimate estimate_solution(const Rewriter *rewriter, const Node *node,
                                       const Value *matrix) {
    Graph *graph = rewriter->graph;
    const Solve *solve = node->call->solve;
    bool is_lu = solve->kind == FACTORISATION_LU;
    Settings settings = node->call->settings;
    // X A = B is A.T X.T = B.T.
    Trans trans = settings.right ? TRANS_TRANSPOSE : TRANS_NONE;
    settings.upper ^= settings.right;
    matrix = trans_apply(graph, matrix, trans);
    const Value *solution = trans_apply(graph, graph_result(graph, node->results, false), trans);
    const Value *by_equation = accuracy_by_equation(graph, matrix, settings, is_lu);
    const Value *passes = NULL;
    if (node->primitive == PRIMITIVE_GESV)
        passes = build_is_finite(graph, errors_of_gesv(graph, node));
    else if (node->varies && shape_rows(matrix->shape) <= MAX_SCREENED_ORDER)
        passes = accuracy_passes_screen(graph, matrix, settings, is_lu, solve);
    else if (is_lu && shape_rows(matrix->shape) > SMALL_MAX_ORDER &&
             is_worth_bounding(rewriter->machine, matrix))
        passes = accuracy_passes_bound(graph, matrix, by_equation, solve);
    return (ErrorEstimate){
        accuracy_of_solution(graph, matrix, settings, is_lu, by_equation, solution), passes};
}

// `solved` is as for accuracy_of_cholesky.
static ErrorEstimate estimate(const AccuracyChecks *checks, const Node *node, const Value *solved) {
    Graph *graph = checks->rewriter->graph;
    bool only_screens = node->call->settings.triangular && node->results[0].shape->rank == 2;
    if (node->primitive == PRIMITIVE_GESV && !only_screens)
        return (ErrorEstimate){errors_of_gesv(graph, node)};
    const Value *matrix = matrix_unbroadcast(graph, node->operands.items[0]);
    const Node *potrf = select_find_cholesky(node);
    Factorisation kind = node->call->solve->kind;
    Settings settings = node->call->settings;
    const Value *lower = settings.upper ? value_adjoint(graph, matrix) : matrix;
    if (potrf && kind != FACTORISATION_LU)
        return (ErrorEstimate){estimate_cholesky(checks, potrf, lower, solved)};
    if (kind == FACTORISATION_CHOLESKY)
        return (ErrorEstimate){
            accuracy_of_cholesky(graph, lower, accuracy_scales_of_factor(graph, lower), NULL)};
    return estimate_solution(checks->rewriter, node, matrix);
}

// What the node, which completes a solve, would give for another right-hand side.
static const Value *solve_again(Graph *graph, const void *context, const Value *right) {
    const Node *node = context;
    const Solve *solve = node->call->solve;
    Shape batch = shape_leading(node->results[0].shape, 2);
    const Value *matrix = node->operands.items[0];
    right = value_broadcast_batch(graph, right, &batch);
    if (node->primitive == PRIMITIVE_GESV)
        return build_primitive(graph,
                               &(PrimitiveCall){PRIMITIVE_GESV,
                                                node->call->settings,
                                                {matrix, right},
                                                {{value_dtype(right), *right->shape},
                                                 {DTYPE_INT32, batch},
                                                 {dtype_real_part(value_dtype(right)), batch}},
                                                GESV_RESULT_COUNT});
    if (solve->kind == FACTORISATION_CHOLESKY)
        return triangles_solve_cholesky(graph, value_adjoint(graph, matrix), right);
    return triangles_solve_lu(graph, matrix, solve->pivots, node->call->settings.unit, right).value;
}

static const Value *add_error_of_matrix(Graph *graph, const Node *node, const Value *errors) {
    const Solve *solve = node->call->solve;
    Shape batch = shape_leading(node->results[0].shape, 2);
    Shape shape = shape_join(batch, shape_vector(errors->shape->sizes[errors->shape->rank - 1]));
    errors = value_broadcast(graph, errors, &shape);
    Fallback fallback =
        fallback_open(graph, accuracy_has_margin(graph, errors, solve->growth), &errors, 1);
    const Value *measured =
        value_append_axes(graph, long_products_error(graph, solve->matrix, solve_again, node), 1);
    // A NaN is no failure.
    measured = build_where(graph, build_less(graph, errors, measured), measured, errors);
    fallback_close(graph, &fallback, &measured);
    return measured;
}

// The check reads a copy of the node, so that the node's users can be given NaN in its place.
static Node *move_aside(Graph *graph, Node *node) {
    Node *copy = graph_copy_node(graph, node);
    LIST_EACH(operand, node->operands)
        graph_add_operand(graph, copy, *operand);
    LIST_PUSH(graph->arena, graph->nodes, copy);
    return copy;
}

// On a GPU, a few right-hand sides leave room for the probes in the same passes over the factor.
// Probes that could be solved for less often than those stay apart.
static bool has_room_for_probes(const Rewriter *rewriter, const Node *node) {
    enum { MIN_ORDER = 1024, MAX_SIDES = 8 };
    const Planning *planning = rewriter->planning;
    const Solve *solve = node->call->solve;
    const Shape *shape = node->results[0].shape;
    const Node *potrf = select_find_cholesky(node);
    return potrf && solve->kind == FACTORISATION_CHOLESKY && solve->site->on_fail != ON_FAIL_NAN &&
           node_is_primitive(node->operands.items[1]->source->node, PRIMITIVE_TRSM) &&
           shape->rank == 2 && shape_rows(shape) >= MIN_ORDER &&
           shape_columns(shape) <= MAX_SIDES && node->varies == potrf->varies &&
           node->level == potrf->level && !node_is_fixed(node) && !planning->as_written &&
           rewriter->machine->multiprocessors > 0 && rewriter->machine->device_count == 1 &&
           planning->strategy.block_bytes == 0;
}

// Replaces the node and the triangular solve before it. Gives the probes' solutions.
static const Value *solve_with_probes(const AccuracyChecks *checks, const Node *node,
                                      const Value **solution) {
    Graph *graph = checks->rewriter->graph;
    const Value *const *first = node->operands.items[1]->source->node->operands.items;
    const Value *probes =
        accuracy_cholesky_probes(graph, first[0], checks->scales[select_find_cholesky(node)->id]);
    const Value *both =
        triangles_solve_cholesky(graph, first[0], build_joined(graph, first[1], probes, 1));
    int64_t sides = shape_columns(first[1]->shape);
    *solution = value_slice(graph, both, 1, 0, sides);
    rewriter_replace(checks->rewriter, node->results, *solution);
    return value_slice(graph, both, 1, sides, shape_columns(probes->shape));
}

static void add_check(const AccuracyChecks *checks, Node *node) {
    Rewriter *rewriter = checks->rewriter;
    Graph *graph = rewriter->graph;
    const CallSite *site = node->call->solve->site;
    call_site_resume(graph, site);
    graph->body = body_of_check(checks, node);
    bool blanks = node->call->solve->site->on_fail == ON_FAIL_NAN;
    Node *solver = blanks ? move_aside(graph, node) : node;
    const Value *solution = graph_result(graph, solver->results, false);
    const Value *solved =
        has_room_for_probes(rewriter, node) ? solve_with_probes(checks, node, &solution) : NULL;
    int first_node = graph->nodes.count;
    ErrorEstimate errors = estimate(checks, solver, solved);
    if (solver->call->solve->matrix)
        errors = (ErrorEstimate){
            add_error_of_matrix(graph, solver, accuracy_errors_unless_passed(graph, errors))};
    const Value *failed = accuracy_check(graph, site, errors, solution);
    probes_label_calls(graph, first_node);
    for (int i = 0; blanks && i < node->result_count; i++)
        rewriter_replace(rewriter, &node->results[i],
                         i == 0 ? faults_blank(graph, solution, failed, 2)
                                : graph_result(graph, &solver->results[i], false));
    if (blanks)
        rewriter_facts(rewriter, node)->new_subject = solver;
    solver->call->solve = NULL;
    graph->body = NULL;
}

static void visit(void *context, Node *node) {
    AccuracyChecks *checks = context;
    Graph *graph = checks->rewriter->graph;
    if (checks->needs_scales[node->id]) {
        // They go before the factorisation, which overwrites the matrix.
        graph->nodes.count--;
        const Value *matrix = node->operands.items[0];
        const Meaning *filled = meaning_of_whole(matrix, MEANING_FILLED_TRIANGLE);
        checks->scales[node->id] = accuracy_scales_of_matrix(
            graph, value_with_weakness(graph, filled ? filled->matrix : matrix, false));
        LIST_PUSH(graph->arena, graph->nodes, node);
    }
    if (solve_of(node))
        add_check(checks, node);
}

void select_add_accuracy_checks(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    Arena *scratch = rewriter->scratch;
    size_t count = (size_t)graph->nodes_made;
    AccuracyChecks checks = {rewriter, ARENA_NEW(scratch, Body *, count),
                             ARENA_NEW(scratch, const Value *, count),
                             ARENA_NEW(scratch, bool, count)};
    NODES_EACH(node, graph->nodes) {
        checks.loops[(*node)->id] = innermost_loop(&checks, *node);
        const Node *potrf = solve_of(*node) ? select_find_cholesky(*node) : NULL;
        if (potrf)
            checks.needs_scales[potrf->id] = true;
    }
    rewriter_sweep(rewriter, visit, &checks);
}

// The matrix whose factors a getrs or a potrs reads, with their trans; or NULL.
static const Value *factored_matrix(Graph *graph, const Node *node) {
    const Value *factors = node->operands.items[0];
    const Meaning *cholesky = meaning_of(factors->source, MEANING_CHOLESKY);
    const Node *source = (cholesky ? cholesky->matrix : factors)->source->node;
    bool is_lu = node->primitive == PRIMITIVE_GETRS;
    Trans trans = TRANS_NONE;
    if (!node_is_primitive(source, is_lu ? PRIMITIVE_GETRF : PRIMITIVE_POTRF) ||
        !trans_of(factors, &trans))
        return NULL;
    return trans_apply(graph, source->operands.items[0], trans);
}

void select_note_long_products(Graph *graph) {
    NODES_EACH(entry, graph->nodes) {
        Node *node = *entry;
        if (!solve_of(node) ||
            (node->primitive != PRIMITIVE_GETRS && node->primitive != PRIMITIVE_POTRS))
            continue;
        Solve solve = *node->call->solve;
        solve.matrix = factored_matrix(graph, node);
        solve.growth = solve.matrix ? long_products_growth(graph, solve.matrix) : 1;
        if (solve.growth > 1)
            node->call->solve = ARENA_COPY(graph->arena, &solve, 1);
    }
}
