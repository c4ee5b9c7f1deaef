// The arrays of a pattern as nodes, and what is computed for each of its entries or rows.
#include "planner/passes/sparse/lowering.h"

#include <float.h>
#include <inttypes.h>

const Pattern *sparse_pattern(Lowering *lowering, const SparseFormula *formula, SparseViews views,
                              int filled_axis) {
    Patterns *patterns = lowering->graph->patterns;
    Error *error = lowering->rewriter->planning->error;
    const Pattern *pattern = NULL;
    LIST_EACH(view, formula->views)
        if (lowering->status == STATUS_OK)
            lowering->status = patterns_prepare(patterns, view, error);
    if (lowering->status == STATUS_OK)
        lowering->status = patterns_find(patterns, views, filled_axis, &pattern, error);
    return lowering->status == STATUS_OK ? pattern : NULL;
}

// It is read when any of its inputs changes, and in the name of that one.
static void attribute_to_input(const Lowering *lowering, Node *read, const SparseView *view) {
    LIST_EACH(input, lowering->graph->sparse_inputs) {
        if (!view->input || (*input)->input != view->input->index ||
            (read->input >= 0 && (*input)->level < read->level))
            continue;
        read->input = (*input)->input;
        read->origin = (*input)->origin;
        read->level = (*input)->level;
    }
}

static const Value *read_array(Lowering *lowering, PatternArray array) {
    Graph *graph = lowering->graph;
    LIST_EACH(read, lowering->arrays) {
        const PatternArray *known = (*read)->array;
        if (known->pattern == array.pattern && known->part == array.part &&
            sparse_view_equal(&known->view, &array.view))
            return node_value(graph, *read);
    }
    Shape shape = shape_vector(pattern_array_length(&array));
    const Value *value =
        graph_add_value(graph, NODE_INPUT, NULL, 0, (Type){pattern_array_dtype(&array)}, &shape);
    Node *read = value->source->node;
    read->array = ARENA_COPY(graph->arena, &array, 1);
    read->input = -1;
    LIST_EACH(view, array.pattern->views)
        attribute_to_input(lowering, read, view);
    attribute_to_input(lowering, read, &array.view);
    // A diagonal alone reads nothing.
    read->input = read->input >= 0 ? read->input : graph->sparse_inputs.items[0]->input;
    LIST_PUSH(lowering->scratch, lowering->arrays, read);
    return value;
}

const Value *sparse_read(Lowering *lowering, const Pattern *pattern, PatternPart part) {
    return read_array(lowering, (PatternArray){pattern, part});
}

const Value *sparse_line_entries(Lowering *lowering, const Value *line, const Pattern *pattern) {
    Graph *graph = lowering->graph;
    int axis = line_runs_along(line, 1);
    const Value *vector = value_select(graph, line, !axis, 0);
    Shape shape = shape_vector(pattern_entries(pattern));
    if (!value_varying_axes(vector))
        return value_broadcast(graph, value_select(graph, vector, 0, 0), &shape);
    return build_gather(graph, vector,
                        sparse_read(lowering, pattern, axis == 0 ? PATTERN_ROWS : PATTERN_INDICES),
                        0);
}

static const Value *evaluate(Lowering *lowering, SparseFormula *formula, const Pattern *pattern) {
    Graph *graph = lowering->graph;
    if (formula->kind == FORMULA_VIEW)
        return read_array(lowering, (PatternArray){pattern, PATTERN_VALUES, *formula->views.items});
    if (formula->kind == FORMULA_LINE)
        return sparse_line_entries(lowering, formula->background.usual, pattern);
    const Value *arguments[SCALAR_MAX_ARITY] = {0};
    const Origin *outer = graph->origin;
    graph->origin = formula->matrix->source->node->origin;
    for (int i = 0; i < scalar_ops[formula->op].arity; i++)
        arguments[i] = sparse_entries(lowering, formula->operands[i], pattern);
    const Value *entries =
        sparse_apply(graph, formula->op, value_dtype(formula->matrix), arguments);
    graph->origin = outer;
    return entries;
}

const Value *sparse_entries(Lowering *lowering, SparseFormula *formula, const Pattern *pattern) {
    LIST_EACH(known, formula->entries)
        if (known->pattern == pattern)
            return known->values;
    const Value *values = evaluate(lowering, formula, pattern);
    // A line is looked up again by each user, so that it need not be stored for each entry.
    if (formula->kind != FORMULA_LINE)
        LIST_PUSH(lowering->scratch, formula->entries, ((FormulaEntries){pattern, values}));
    return values;
}

CsrMatrix sparse_matrix(Lowering *lowering, const Pattern *pattern, const Value *entries) {
    return (CsrMatrix){sparse_read(lowering, pattern, PATTERN_STARTS),
                       sparse_read(lowering, pattern, PATTERN_INDICES), entries,
                       pattern->longest_row, pattern_entries(pattern)};
}

const Value *sparse_gap_counts(Lowering *lowering, const Pattern *pattern) {
    Graph *graph = lowering->graph;
    const Value *starts =
        value_append_axes(graph, sparse_read(lowering, pattern, PATTERN_STARTS), 1);
    return build_subtract(graph, build_integer(graph, pattern->columns),
                          build_subtract(graph, value_slice(graph, starts, 0, 1, pattern->rows),
                                         value_slice(graph, starts, 0, 0, pattern->rows)));
}

const Value *sparse_has_gaps(Lowering *lowering, const Pattern *pattern) {
    Graph *graph = lowering->graph;
    if (pattern->longest_row < pattern->columns)
        return value_append_axes(graph, build_bool(graph, true), 2);
    return build_less(graph, build_integer(graph, 0), sparse_gap_counts(lowering, pattern));
}

// A row lacks one of some columns if it has fewer of them than there are.
static const Value *has_gaps_among(Lowering *lowering, const Pattern *pattern,
                                   const Value *columns) {
    Graph *graph = lowering->graph;
    if (!line_runs_along(columns, 1))
        return build_and(graph, columns, sparse_has_gaps(lowering, pattern));
    // Of the types that rows are summed in, the smallest that counts them exactly.
    bool are_few = pattern->columns <= 1 << FLT_MANT_DIG;
    columns = build_cast(graph, columns, (Type){are_few ? DTYPE_FLOAT32 : DTYPE_INT64});
    CsrMatrix flags =
        sparse_matrix(lowering, pattern, sparse_line_entries(lowering, columns, pattern));
    return build_less(
        graph, value_append_axes(graph, build_sparse_reduction(graph, &flags, REDUCTION_SUM), 1),
        build_reduce(graph, REDUCTION_SUM, columns, axes_all(2)));
}

const Value *sparse_has_gaps_in(Lowering *lowering, const Pattern *pattern, GapRegions regions) {
    Graph *graph = lowering->graph;
    const Value *any = NULL;
    LIST_EACH(region, regions) {
        const Value *has = region->lines[1] ? has_gaps_among(lowering, pattern, region->lines[1])
                                            : sparse_has_gaps(lowering, pattern);
        has = region->lines[0] ? build_and(graph, region->lines[0], has) : has;
        any = any ? build_or(graph, any, has) : has;
    }
    return any;
}

void sparse_note(Lowering *lowering, const char *does, const Pattern *pattern, double flops_each) {
    Graph *graph = lowering->graph;
    Shape shape = shape_matrix(pattern->rows, pattern->columns);
    int64_t entries = pattern_entries(pattern);
    const char *description =
        arena_format(graph->arena, "%s only %" PRId64 " entr%s of a sparse %s matrix", does,
                     entries, entries == 1 ? "y" : "ies", shape_text(&shape).chars);
    double saved = flops_each * (double)(shape_count(&shape) - entries);
    Rewrite *same =
        LIST_FIND(note, graph->rewrites,
                  note->step == graph->origin->step && strcmp(note->description, description) == 0);
    if (same)
        same->flops_saved += saved;
    else
        rewriter_note(lowering->rewriter, "sparse", description, (Cost){saved});
}
