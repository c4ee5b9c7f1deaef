// Reductions of the rows of a sparse formula, or of all of it. Each is that of the entries, joined
// with that of the gaps between them.
#include "ir/digest.h"
#include "planner/passes/sparse/lowering.h"

#include <float.h>

// What is reduced. Results are lines: along the rows, or of one element for the whole.
typedef struct SparseTerms {
    Lowering *lowering;
    const Pattern *pattern;
    bool is_whole;
    const Value *entries;
    const Value *gap; // a line along the rows: what the gaps of each hold
} SparseTerms;

static ScalarOp joining_op(Reduction reduction) {
    return reduction == REDUCTION_MIN   ? SCALAR_MINIMUM
           : reduction == REDUCTION_MAX ? SCALAR_MAXIMUM
           : reduction == REDUCTION_OR  ? SCALAR_OR
                                        : SCALAR_ADD;
}

static const Value *reduce_rows(const SparseTerms *terms, Reduction reduction, const Value *line) {
    Graph *graph = terms->lowering->graph;
    return terms->is_whole
               ? value_append_axes(graph, build_reduce(graph, reduction, line, axes_all(2)), 2)
               : line;
}

static const Value *reduce_entries(const SparseTerms *terms, Reduction reduction) {
    Graph *graph = terms->lowering->graph;
    if (terms->is_whole)
        return value_append_axes(graph, build_reduce(graph, reduction, terms->entries, 1), 2);
    CsrMatrix matrix = sparse_matrix(terms->lowering, terms->pattern, terms->entries);
    return value_append_axes(graph, build_sparse_reduction(graph, &matrix, reduction), 1);
}

static const Value *sum_of(const SparseTerms *terms) {
    Graph *graph = terms->lowering->graph;
    const Value *sum = reduce_entries(terms, REDUCTION_SUM);
    if (value_is_zero(terms->gap))
        return sum;
    const Value *gaps = build_multiply(graph, build_widened(graph, terms->gap),
                                       sparse_gap_counts(terms->lowering, terms->pattern));
    gaps = build_zero_unless(graph, sparse_has_gaps(terms->lowering, terms->pattern), gaps);
    return build_add(graph, sum, reduce_rows(terms, REDUCTION_SUM, gaps));
}

// For a reduction to which a repeated term adds nothing.
static const Value *extreme_of(const SparseTerms *terms, Reduction reduction) {
    Graph *graph = terms->lowering->graph;
    const Value *extreme = reduce_entries(terms, reduction);
    if (!terms->is_whole)
        extreme = build_where(graph,
                              build_equal(graph, sparse_gap_counts(terms->lowering, terms->pattern),
                                          build_integer(graph, terms->pattern->columns)),
                              terms->gap, extreme);
    extreme = build_where(graph, sparse_has_gaps(terms->lowering, terms->pattern),
                          build_binary(graph, joining_op(reduction), extreme, terms->gap), extreme);
    return reduce_rows(terms, reduction, extreme);
}

// A power of two near the largest magnitude. It and its reciprocal are normal.
static const Value *scale_of(SparseTerms terms) {
    Graph *graph = terms.lowering->graph;
    terms.entries = build_abs(graph, terms.entries);
    terms.gap = build_abs(graph, terms.gap);
    const Value *exponent = build_unary(graph, SCALAR_LOGB, extreme_of(&terms, REDUCTION_MAX));
    exponent = build_zero_unless(graph, build_is_finite(graph, exponent), exponent);
    exponent = build_minimum(graph, exponent, build_real(graph, DBL_MAX_EXP - 2));
    exponent = build_maximum(graph, exponent, build_real(graph, 2 - DBL_MAX_EXP));
    return build_binary(graph, SCALAR_LDEXP, build_real(graph, 1), exponent);
}

// A norm or a scaled reduction, which must stay in range. Single precision does so in double.
static const Value *scaled_sum_of(SparseTerms terms, Reduction reduction, double divisor) {
    Graph *graph = terms.lowering->graph;
    const Value *scale = dtype_is_single(value_dtype(terms.entries))
                             ? value_append_axes(graph, build_real(graph, 1), 2)
                             : scale_of(terms);
    const Value *factor = build_divide(graph, build_real(graph, 1), scale);
    terms.entries = build_multiply(graph, build_widened(graph, terms.entries),
                                   sparse_line_entries(terms.lowering, factor, terms.pattern));
    if (!value_is_zero(terms.gap))
        terms.gap = build_multiply(graph, build_widened(graph, terms.gap), factor);
    if (reduction != REDUCTION_SCALED_SUM) {
        terms.entries = build_multiply(graph, terms.entries, terms.entries);
        terms.gap = build_multiply(graph, terms.gap, terms.gap);
    }
    const Value *sum = sum_of(&terms);
    sum = build_divide(graph, reduction_is_norm(reduction) ? build_sqrt(graph, sum) : sum,
                       build_real(graph, divisor));
    sum = build_multiply(graph, sum, scale);
    return reduction == REDUCTION_SCALED_SQUARES ? build_multiply(graph, sum, scale) : sum;
}

// One with regions will do if a single element of those decides the result.
static Background background_to_reduce(Graph *graph, const SparseFormula *formula, ScalarOp join) {
    Background background = formula->background;
    Scalar both[SCALAR_MAX_ARITY] = {background.unusual};
    if (!background.usual || background_is_nan_in_regions(&background))
        return background;
    DType dtype = background.unusual.dtype;
    bool compares = join == SCALAR_MINIMUM || join == SCALAR_MAXIMUM;
    bool decides = dtype == DTYPE_BOOL
                       ? scalar_is(background.unusual, join == SCALAR_MAXIMUM)
                       : compares && value_constant(background.usual, &both[1]) &&
                             scalar_identical(scalar_op_fold(join, both, dtype), both[0]);
    return compares && decides ? background : background_flattened(graph, background);
}

// Where the gaps of a row differ, a sum is a product with a constant vector. That is in floating
// point, which would round a sum of int64.
static const Value *sum_by_product(Lowering *lowering, SparseFormula *formula, const Value *matrix,
                                   double divisor) {
    Shape shape = shape_matrix(shape_columns(matrix->shape), 1);
    Type type = {dtype_of_kind(value_kind(matrix))};
    return value_dtype(matrix) != DTYPE_INT64 && sparse_can_multiply(lowering, formula)
               ? sparse_multiply(
                     lowering, formula,
                     build_full(lowering->graph, &shape, type, scalar_real(1 / divisor)))
               : NULL;
}

static const Value *reduce_matrix(Lowering *lowering, const Value *matrix, Reduction reduction,
                                  bool is_whole) {
    Graph *graph = lowering->graph;
    ScalarOp join = joining_op(reduction);
    SparseFormula *formula = sparse_formula(lowering, matrix);
    Background background = formula ? background_to_reduce(graph, formula, join) : (Background){0};
    if (!background.usual)
        return NULL;
    double divisor = reduction_divisor(reduction, matrix->shape, is_whole ? axes_all(2) : 2);
    if (line_runs_along(background.usual, 1))
        return !is_whole && (reduction == REDUCTION_SUM || reduction == REDUCTION_SCALED_SUM)
                   ? sum_by_product(lowering, formula, matrix, divisor)
                   : NULL;
    const Pattern *pattern = sparse_pattern(lowering, formula, formula->views, PATTERN_UNFILLED);
    if (!pattern)
        return NULL;
    SparseTerms terms = {lowering, pattern, is_whole, sparse_entries(lowering, formula, pattern),
                         background.usual};
    const Value *result = reduction == REDUCTION_SUM ? sum_of(&terms)
                          : join == SCALAR_ADD       ? scaled_sum_of(terms, reduction, divisor)
                                                     : extreme_of(&terms, reduction);
    sparse_note(lowering, "reduces", pattern, 1);
    const Value *is_unusual = sparse_has_gaps_in(lowering, pattern, background.regions);
    return is_unusual ? build_where(graph, reduce_rows(&terms, REDUCTION_MAX, is_unusual),
                                    build_constant(graph, background.unusual), result)
                      : result;
}

// All of a matrix can be reduced by its rows or by its columns.
static const Value *reduce_whole(Lowering *lowering, const Value *matrix, Reduction reduction) {
    const SparseFormula *formula = sparse_formula(lowering, matrix);
    if (formula && !sparse_follows_storage(formula))
        matrix = value_transpose(lowering->graph, matrix);
    const Value *result = reduce_matrix(lowering, matrix, reduction, true);
    return result
               ? result
               : reduce_matrix(lowering, value_transpose(lowering->graph, matrix), reduction, true);
}

const Value *sparse_lower_reduction(Lowering *lowering, const Node *node) {
    Graph *graph = lowering->graph;
    const Value *matrix = node->operands.items[0];
    Axes axes = shape_long_axes(matrix->shape);
    Axes reduced = node->reduced & axes;
    if (!value_is_sparse(matrix) || __builtin_popcount(axes) != 2 ||
        node->reduction == REDUCTION_PRODUCT || reduction_gives_position(node->reduction) ||
        (reduced != axes && node->reduction == REDUCTION_OR) ||
        (value_kind(matrix) == KIND_COMPLEX && joining_op(node->reduction) != SCALAR_ADD))
        return NULL;
    Shape shape = shape_select(matrix->shape, axes);
    matrix = build_reshaped(graph, matrix, &shape);
    // Of the two axes, the first alone.
    if (reduced < axes - reduced)
        matrix = value_transpose(graph, matrix);
    const Value *line = reduced == axes ? reduce_whole(lowering, matrix, node->reduction)
                                        : reduce_matrix(lowering, matrix, node->reduction, false);
    return line ? build_reshaped(graph, line, node->results[0].shape) : NULL;
}
