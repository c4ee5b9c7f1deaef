// Finds the products, reductions and diagonals of sparse formulas. Any other user keeps its
// operand, and so has the sparse input read as a dense array, in whatever blocks it needs.
#include "ir/graph/body.h"
#include "ir/graph/walk.h"
#include "planner/passes/sparse/lowering.h"

// The square matrix whose diagonal the value is, and that axis of the value. NULL if there is none.
static const Value *matrix_around(Graph *graph, const Value *value, int *axis) {
    Axes varying = value_varying_axes(value);
    if (!value->source->is_sparse || __builtin_popcount(varying) != 1)
        return NULL;
    *axis = __builtin_ctz(varying);
    AxisSource *map = ARENA_COPY(graph->arena, value->map, value->source->shape->rank);
    int count = 0;
    for (int i = 0; i < value->source->shape->rank; i++)
        map[i].axis = map[i].axis == *axis && map[i].step != 0 ? count++ : NO_AXIS;
    Shape shape = shape_matrix(value->shape->sizes[*axis], value->shape->sizes[*axis]);
    return count == 2 ? ARENA_MAKE(graph->arena, Value, value->source, graph_shape(graph, &shape),
                                   map, value->conjugated)
                      : NULL;
}

// A diagonal is the entries of a formula on the pattern of the identity.
static void lower_diagonal(Lowering *lowering, const Value **use) {
    Graph *graph = lowering->graph;
    int axis = 0;
    const Value *matrix = value_is_empty(*use) ? NULL : matrix_around(graph, *use, &axis);
    if (!matrix)
        return;
    SparseFormula *formula = sparse_formula(lowering, matrix);
    if (formula && !sparse_follows_storage(formula))
        formula = sparse_formula(lowering, value_transpose(graph, matrix));
    SparseView diagonal =
        sparse_view_of_diagonal(shape_rows(matrix->shape), shape_rows(matrix->shape));
    const Pattern *pattern =
        formula ? sparse_pattern(lowering, formula, (SparseViews){&diagonal, 1}, PATTERN_UNFILLED)
                : NULL;
    if (pattern) {
        Value *entries = value_remap(graph, sparse_entries(lowering, formula, pattern),
                                     (*use)->shape, &value_identity_map[axis]);
        entries->weak = (*use)->weak;
        *use = entries;
        sparse_note(lowering, "takes", pattern, 0);
    }
}

// To come after a sparse matrix is to come after its entries.
static void lower_ordering(Lowering *lowering, const Value **earlier) {
    SparseFormula *formula = value_is_sparse(*earlier) ? sparse_formula(lowering, *earlier) : NULL;
    const Pattern *pattern =
        formula ? sparse_pattern(lowering, formula, formula->views, PATTERN_UNFILLED) : NULL;
    if (pattern)
        *earlier = sparse_entries(lowering, formula, pattern);
}

// pass_select then chooses an algorithm that only multiplies and reduces the matrix.
static void mark_if_sparse(Lowering *lowering, Node *node) {
    const Value *matrix = node->operands.items[0];
    const SparseFormula *formula =
        value_is_sparse(matrix) ? sparse_formula(lowering, matrix) : NULL;
    if (sparse_can_multiply(lowering, formula))
        node->call->settings.entries = sparse_most_entries(formula);
}

static void lower_node(void *context, Node *node) {
    Lowering *lowering = context;
    lowering->graph->level = 0;
    LIST_EACH(operand, node->operands)
        lower_diagonal(lowering, operand);
    LIST_EACH(earlier, node->origin->after)
        lower_ordering(lowering, earlier);
    if (node_is_primitive(node, PRIMITIVE_EIGH) || node_is_primitive(node, PRIMITIVE_SVD) ||
        node_is_primitive(node, PRIMITIVE_VARIANCE))
        mark_if_sparse(lowering, node);
    const Value *lowered = node_is_gemm(node)          ? sparse_lower_gemm(lowering, node)
                           : node->kind == NODE_REDUCE ? sparse_lower_reduction(lowering, node)
                                                       : NULL;
    if (!lowered)
        return;
    lowered = build_cast(lowering->graph, lowered, (Type){node->results[0].dtype});
    Node *last = lowered->source->node;
    last->stands_alone |= node->stands_alone && last->origin == node->origin;
    rewriter_replace(lowering->rewriter, node->results, lowered);
}

static Lowering begin_lowering(Planning *planning, Rewriter *rewriter, bool is_last) {
    Graph *graph = planning->graph;
    Lowering lowering = {rewriter, graph, planning->scratch,
                         lookup_make(planning->scratch, graph->nodes.count), .is_last = is_last};
    NODES_EACH(node, graph->nodes)
        if ((*node)->kind == NODE_INPUT && (*node)->array)
            LIST_PUSH(planning->scratch, lowering.arrays, *node);
    graph->body = NULL;
    return lowering;
}

static Status end_lowering(Planning *planning, const Lowering *lowering) {
    TRY(lowering->status);
    graph_sort(planning->graph, planning->scratch);
    return pass_prune(planning);
}

static Status lower(Planning *planning, Rewriter *rewriter, bool is_last) {
    Graph *graph = planning->graph;
    Lowering lowering = begin_lowering(planning, rewriter, is_last);
    // The checks that pass_prune has left are due, even if the dense array is never made.
    LIST_EACH(check, graph->checks)
        if (check->subject && check->subject->results[0].is_sparse)
            check->subject = NULL;
    rewriter_sweep(rewriter, lower_node, &lowering);
    LIST_EACH(output, graph->outputs) {
        graph->origin = output->origin;
        lower_diagonal(&lowering, &output->value);
    }
    return end_lowering(planning, &lowering);
}

static void leave_node(void *context, Node *node) {
    (void)context;
    (void)node;
}

// All are found before any is replaced, since a gather of a gather needs the first for its formula.
static Status lower_picks(Planning *planning, Rewriter *rewriter) {
    Lowering lowering = begin_lowering(planning, rewriter, true);
    sparse_replace_picks(&lowering);
    rewriter_sweep(rewriter, leave_node, NULL);
    return end_lowering(planning, &lowering);
}

// One note for each step.
static void note_dense(Rewriter *rewriter, const Origin *origin, const Value *use,
                       const char *purpose) {
    Graph *graph = rewriter->graph;
    if (!use->source->is_sparse || value_is_empty(use) ||
        LIST_ANY(note, graph->rewrites,
                 strcmp(note->step, origin->step) == 0 &&
                     strcmp(note->rule, REWRITE_DENSE_BLOCKS) == 0))
        return;
    graph->origin = origin;
    rewriter_note(rewriter, REWRITE_DENSE_BLOCKS,
                  arena_format(graph->arena, "makes dense blocks of a sparse matrix, %s in all, %s",
                               bytes_text(value_distinct_bytes(use)).chars, purpose),
                  (Cost){0});
}

static const char *purpose_of(Arena *arena, const Node *node) {
    if (node_is_carried(node))
        return "to carry it through a loop or a conditional";
    for (const Body *body = node->kind == NODE_PRIMITIVE ? node->call->written_in : NULL; body;
         body = body->written_in)
        if (body_is_fallback(body))
            return arena_format(arena, "for %s, but only in a fallback", node->call->label);
    return arena_format(arena, "for %s",
                        node->kind == NODE_PRIMITIVE ? node->call->label
                        : node->kind == NODE_REDUCE  ? "a reduction"
                        : node->kind == NODE_GATHER  ? "indexing"
                                                     : "elementwise work");
}

static void note_dense_uses(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    LIST_EACH(node, graph->nodes)
        LIST_EACH(operand, (*node)->operands)
            if ((*operand)->source->is_sparse && !(*node)->results[0].is_sparse)
                note_dense(rewriter, (*node)->origin, *operand,
                           purpose_of(rewriter->scratch, *node));
    LIST_EACH(output, graph->outputs)
        note_dense(rewriter, output->origin, output->value, "to save it");
}

Status pass_sparse(Planning *planning) {
    if (planning->graph->sparse_inputs.count == 0)
        return STATUS_OK;
    Rewriter rewriter = rewriter_make(planning, planning->scratch);
    return lower(planning, &rewriter, false);
}

Status pass_sparse_again(Planning *planning) {
    if (planning->graph->sparse_inputs.count == 0)
        return STATUS_OK;
    Rewriter rewriter = rewriter_make(planning, planning->scratch);
    TRY(lower(planning, &rewriter, true));
    note_dense_uses(&rewriter);
    return lower_picks(planning, &rewriter);
}
