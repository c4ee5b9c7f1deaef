// A few rows or columns of a sparse matrix that are needed as a dense array. Their gather would
// have all of the matrix made dense first.
#include "planner/passes/sparse/lowering.h"

// Merging an element costs more than a zero of a dense block, so only so small a share is merged.
enum { SHARE_DIVISOR = 8 };

static bool is_small_part(const SparseView *view) {
    return view->input && view->rows.count * view->columns.count * SHARE_DIVISOR <=
                              view->input->sizes[0] * view->input->sizes[1];
}

// NULL if it is no small part of a formula, or an input cannot be read.
static const Value *read_picked(Lowering *lowering, const Value *matrix) {
    Graph *graph = lowering->graph;
    SparseFormula *formula = sparse_formula(lowering, matrix);
    bool is_transposed = formula && !sparse_follows_storage(formula);
    if (is_transposed)
        formula = sparse_formula(lowering, matrix = value_transpose(graph, matrix));
    const Pattern *pattern =
        formula && LIST_ANY(view, formula->views, is_small_part(view))
            ? sparse_pattern(lowering, formula, formula->views, PATTERN_COMPLETE)
            : NULL;
    if (!pattern)
        return NULL;
    const Value *dense =
        build_reshaped(graph, sparse_entries(lowering, formula, pattern), matrix->shape);
    return is_transposed ? value_transpose(graph, dense) : dense;
}

void sparse_replace_picks(Lowering *lowering) {
    Graph *graph = lowering->graph;
    for (int i = 0, count = graph->nodes.count; i < count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->kind != NODE_GATHER || !node->known_indices)
            continue;
        graph->origin = node->origin;
        const Value *dense = read_picked(lowering, node_value(graph, node));
        if (dense)
            rewriter_replace(lowering->rewriter, node->results, dense);
    }
}
