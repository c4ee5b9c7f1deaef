// Products with a sparse formula on either side.
//
// A background that is not zero, such as that of X - mean(X, axis=0), is an offset of rank one. It
// is taken off the entries and multiplied by itself. That would cancel in a line with few gaps, so
// the pattern fills such a line and its offset is zero. Any other has the offset in half of its
// elements, so the terms are at most a few times the norm of the line.
#include "ir/graph/blas.h"
#include "planner/passes/sparse/lowering.h"

#include <math.h>

enum {
    MAX_DEPTH = 8,         // of the products and sums that are multiplied piece by piece
    MAX_OFFSET_DEPTH = 12, // of the arithmetic in which a statistic is looked for
    DENSE_SPEED_UP = 50,   // how many more multiplications a dense product makes in the same time
    DENSE_READ_COLUMNS = 500, // a product with so many takes as long as reading the dense matrix
};

// A formula that is ready to be multiplied.
typedef struct SparseFactor {
    const Pattern *pattern;
    CsrMatrix matrix;
    const Value *offset;     // a line, or NULL
    const Value *is_nan;     // a line that marks the rows with NaN in a gap, or NULL
    const Value *infinities; // the offset where it is infinite and zero elsewhere, or NULL
} SparseFactor;

bool sparse_can_multiply(Lowering *lowering, const SparseFormula *formula) {
    return formula && formula->background.usual && !formula->has_opaque_offset &&
           background_is_nan_in_regions(&formula->background) &&
           !value_is_zero(build_is_finite(lowering->graph, formula->background.usual));
}

// The product takes real entries beside a complex matrix.
static const Value *without_complex_cast(const Value *entries) {
    const Node *node = entries->source->node;
    return node->kind == NODE_SCALAR && node->op == SCALAR_CAST && value_is_identity(entries) &&
                   value_kind(entries) == KIND_COMPLEX &&
                   value_dtype(node->operands.items[0]) == dtype_real_part(value_dtype(entries))
               ? node->operands.items[0]
               : entries;
}

// Whether the line is made of finite constants, and of reductions and their scalings, as that of
// (X - mean(X, axis=0)) / sd is. It has no infinity unless the data has, or a scale is degenerate.
static bool is_statistic(const Value *line, int depth) {
    Scalar constant;
    if (value_constant(line, &constant))
        return !isinf(scalar_as_real(constant));
    const Node *node = line->source->node;
    if (node->kind != NODE_SCALAR)
        return node->kind == NODE_REDUCE || node_is_primitive(node, PRIMITIVE_SPREDUCE) ||
               node_is_primitive(node, PRIMITIVE_SPMM);
    if (depth == MAX_OFFSET_DEPTH)
        return false;
    const Value *const *operands = node->operands.items;
    switch (node->op) {
    case SCALAR_MULTIPLY:
    case SCALAR_DIVIDE:
        for (int i = 0; i <= (node->op == SCALAR_MULTIPLY); i++)
            if (!value_is_constant(operands[i]) && is_statistic(operands[i], depth + 1))
                return !value_is_constant(operands[!i]) || is_statistic(operands[!i], depth + 1);
        return false;
    case SCALAR_CAST:
    case SCALAR_NEGATE:
    case SCALAR_ADD:
    case SCALAR_SUBTRACT:
    case SCALAR_WHERE:
        for (int i = node->op == SCALAR_WHERE; i < node->operands.count; i++)
            if (!is_statistic(operands[i], depth + 1))
                return false;
        return true;
    default:
        return false;
    }
}

static SparseFactor *prepare_factor(Lowering *lowering, SparseFormula *formula) {
    Graph *graph = lowering->graph;
    Background background = formula->background;
    const Value *offset = value_is_zero(background.usual) ? NULL : background.usual;
    int axis = !line_runs_along(background.usual, 0);
    const Pattern *pattern =
        sparse_pattern(lowering, formula, formula->views, offset ? axis : PATTERN_UNFILLED);
    if (!pattern)
        return NULL;
    const Value *entries = sparse_entries(lowering, formula, pattern);
    const Value *infinities = NULL;
    if (offset && !value_is_constant(offset) && dtype_is_inexact(value_dtype(offset))) {
        const Value *is_finite = build_is_finite(graph, offset);
        const Value *gives_nan = build_not(graph, is_finite);
        // Infinities take two more products, which centred data is spared.
        if (value_kind(offset) == KIND_REAL && !is_statistic(offset, 0)) {
            gives_nan = build_is_nan(graph, offset);
            infinities = build_zero_where(graph, build_or(graph, is_finite, gives_nan), offset);
        }
        background_add_region(graph, &background, gives_nan);
        offset = build_zero_unless(graph, is_finite, offset);
    }
    if (offset && pattern->is_filled)
        offset = build_zero_where(
            graph,
            value_add_axes(graph, sparse_read(lowering, pattern, PATTERN_FILLED), 1U << !axis),
            offset);
    if (offset)
        entries = build_subtract(graph, entries, sparse_line_entries(lowering, offset, pattern));
    return ARENA_MAKE(lowering->scratch, SparseFactor, pattern,
                      sparse_matrix(lowering, pattern, without_complex_cast(entries)), offset,
                      sparse_has_gaps_in(lowering, pattern, background.regions), infinities);
}

static const Value *column_sums(Graph *graph, const Value *matrix) {
    return value_add_axes(graph, build_reduce(graph, REDUCTION_SUM, matrix, 1), 1);
}

// True where the dense product would multiply a gap by an element of the factor that is marked.
static const Value *gaps_meet(Graph *graph, CsrMatrix matrix, const Value *marks) {
    Type type = {DTYPE_FLOAT64};
    const Value *flags = build_cast(graph, marks, type);
    matrix.values = build_full(graph, matrix.values->shape, type, scalar_integer(1));
    return build_less(graph, build_sparse_product(graph, &matrix, flags),
                      column_sums(graph, flags));
}

// Adds the terms of the gaps in which the offset is infinite, for each sign of x in turn. Zero and
// NaN count as both signs, and so give NaN.
static const Value *add_infinities(Graph *graph, const SparseFactor *factor, const Value *x,
                                   const Value *product) {
    const Value *zero = build_integer(graph, 0);
    const Value *infinity = factor->infinities;
    const Value *counts = NULL;
    // Those of columns give their signs to x.
    if (line_runs_along(infinity, 1)) {
        infinity = value_transpose(graph, infinity);
        counts = build_not(graph, build_equal(graph, infinity, zero));
        x = build_multiply(graph, infinity, x);
        infinity = build_real(graph, INFINITY);
    }
    for (int side = 0; side < 2; side++) {
        const Value *marks =
            build_not(graph, side ? build_less(graph, zero, x) : build_less(graph, x, zero));
        const Value *meets =
            gaps_meet(graph, factor->matrix, counts ? build_and(graph, counts, marks) : marks);
        product = build_binary(graph, side ? SCALAR_SUBTRACT : SCALAR_ADD, product,
                               build_zero_unless(graph, meets, infinity));
    }
    return product;
}

const Value *sparse_multiply(Lowering *lowering, SparseFormula *formula, const Value *x) {
    Graph *graph = lowering->graph;
    formula->factor = formula->factor ? formula->factor : prepare_factor(lowering, formula);
    const SparseFactor *factor = formula->factor;
    if (!factor)
        return NULL;
    x = value_with_weakness(graph, x, false);
    const Value *product = build_sparse_product(graph, &factor->matrix, x);
    const Value *offset = factor->offset;
    if (offset)
        product = build_add(
            graph, product,
            line_runs_along(offset, 1)
                ? column_sums(graph, build_multiply(graph, value_transpose(graph, offset), x))
                : build_multiply(graph, offset, column_sums(graph, x)));
    if (factor->infinities)
        product = add_infinities(graph, factor, x, product);
    product = faults_blank(graph, product, factor->is_nan, 0);
    if (lowering->rewriter->planning->as_written && !offset && dtype_is_inexact(value_dtype(x))) {
        const Value *marks = build_not(graph, build_is_finite(graph, x));
        product = faults_blank(graph, product, gaps_meet(graph, factor->matrix, marks), 0);
    }
    sparse_note(lowering, "multiplies by", factor->pattern, 2 * (double)shape_columns(x->shape));
    return product;
}

// A matrix that is all of a product, a sum or a difference of two others, or a multiple of one.
typedef struct MatrixParts {
    enum { PARTS_NONE, PARTS_FACTORS, PARTS_TERMS, PARTS_MULTIPLE } kind;
    const Value *first, *second; // the first of a multiple is its scalar
} MatrixParts;

static MatrixParts parts_of(Graph *graph, const Value *matrix) {
    const Node *node = matrix->source->node;
    Trans trans = TRANS_NONE;
    bool is_product = node_is_product(node) && !matrix->source->bracketed;
    ScalarOp op = node->kind == NODE_SCALAR ? node->op : SCALAR_OP_COUNT;
    if (!(is_product || op == SCALAR_MULTIPLY || op == SCALAR_ADD || op == SCALAR_SUBTRACT) ||
        matrix->source->shape->rank != 2 || node_is_fixed(node) || !trans_of(matrix, &trans))
        return (MatrixParts){PARTS_NONE};
    bool swaps = is_product ? trans & TRANS_TRANSPOSE
                            : op == SCALAR_MULTIPLY && value_varying_axes(node->operands.items[0]);
    const Value *first = trans_apply(graph, node->operands.items[swaps], trans);
    const Value *second = trans_apply(graph, node->operands.items[!swaps], trans);
    if (op != SCALAR_MULTIPLY)
        return (MatrixParts){is_product ? PARTS_FACTORS : PARTS_TERMS, first, second};
    return (MatrixParts){value_varying_axes(first) ? PARTS_NONE : PARTS_MULTIPLE,
                         value_select(graph, value_select(graph, first, 0, 0), 0, 0), second};
}

// Whether the matrix or one of its parts comes from a sparse input. Most products of most jobs fail
// this, and are spared the analysis.
static bool has_sparse_part(Graph *graph, const Value *matrix, int depth) {
    if (value_is_sparse(matrix))
        return true;
    MatrixParts parts = depth < MAX_DEPTH ? parts_of(graph, matrix) : (MatrixParts){PARTS_NONE};
    return parts.kind && (has_sparse_part(graph, parts.first, depth + 1) ||
                          has_sparse_part(graph, parts.second, depth + 1));
}

// How many formulas the matrix comes apart into; 0 if it has any other part.
static int count_formulas(Lowering *lowering, const Value *matrix, int depth) {
    if (sparse_can_multiply(lowering, sparse_formula(lowering, matrix)))
        return 1;
    MatrixParts parts = parts_of(lowering->graph, matrix);
    int second =
        parts.kind && depth < MAX_DEPTH ? count_formulas(lowering, parts.second, depth + 1) : 0;
    if (second == 0 || parts.kind == PARTS_MULTIPLE)
        return second;
    int first = count_formulas(lowering, parts.first, depth + 1);
    return first > 0 ? first + second : 0;
}

// For a matrix that count_formulas accepts. A product of sparse matrices is never formed.
static const Value *multiply_by_parts(Lowering *lowering, const Value *matrix, const Value *x) {
    SparseFormula *formula = sparse_formula(lowering, matrix);
    if (sparse_can_multiply(lowering, formula))
        return sparse_multiply(lowering, formula, x);
    MatrixParts parts = parts_of(lowering->graph, matrix);
    const Value *second = multiply_by_parts(lowering, parts.second, x);
    if (!second || parts.kind == PARTS_FACTORS)
        return second ? multiply_by_parts(lowering, parts.first, second) : NULL;
    const Value *first =
        parts.kind == PARTS_TERMS ? multiply_by_parts(lowering, parts.first, x) : parts.first;
    return first ? build_binary(lowering->graph, matrix->source->node->op, first, second) : NULL;
}

// The one matrix that all the members are, or NULL.
static const Value *shared_member(Graph *graph, const Value *batch) {
    if (value_varying_axes(batch) & axes_all(batch->shape->rank - 2))
        return NULL;
    while (batch->shape->rank > 2)
        batch = value_select(graph, batch, 0, 0);
    return batch;
}

static int count_sparse_formulas(Lowering *lowering, const Value *matrix) {
    return matrix && has_sparse_part(lowering->graph, matrix, 0)
               ? count_formulas(lowering, matrix, 0)
               : 0;
}

// Whether `a` is to stay sparse while `b`, which is sparse too, is made dense.
static bool beats_dense_product(Lowering *lowering, const Value *a, const Value *b) {
    const SparseFormula *formula = sparse_formula(lowering, a);
    double columns = (double)shape_columns(b->shape);
    return formula && shape_count(a->shape) >= shape_count(b->shape) &&
           (double)sparse_most_entries(formula) * DENSE_SPEED_UP * columns <
               (double)shape_count(a->shape) * (columns + DENSE_READ_COLUMNS);
}

// Two sparse factors wait for a later product that takes them one by one, and an inverse waits to
// become a solve or a scaling.
static bool pays(Lowering *lowering, const Value *a, const Value *b) {
    int formulas = count_sparse_formulas(lowering, a);
    if (formulas == 0 || (formulas > 1 && lowering->rewriter->planning->as_written))
        return false;
    if (count_sparse_formulas(lowering, shared_member(lowering->graph, b)) == 0)
        return lowering->is_last || !meaning_of(b->source, MEANING_INVERSE);
    return lowering->is_last && formulas == 1 && beats_dense_product(lowering, a, b);
}

// The members of a batch are multiplied side by side.
static const Value *multiply_on_left(Lowering *lowering, const Value *a, const Value *b) {
    Graph *graph = lowering->graph;
    a = shared_member(graph, a);
    if (!pays(lowering, a, b))
        return NULL;
    // A dense product that is larger than its factors, as Q @ Q.T is, is not formed either.
    MatrixParts parts = b->shape->rank == 2 ? parts_of(graph, b) : (MatrixParts){PARTS_NONE};
    if (parts.kind == PARTS_FACTORS && !lowering->rewriter->planning->as_written &&
        shape_columns(parts.first->shape) <
            smaller(shape_rows(b->shape), shape_columns(b->shape))) {
        const Value *narrow = multiply_on_left(lowering, a, parts.first);
        return narrow ? build_matmul(graph, narrow, parts.second) : NULL;
    }
    int inner = b->shape->rank - 2;
    b = value_move_axis(graph, b, inner, 0);
    Shape shape = *b->shape;
    Shape wide = shape_matrix(shape.sizes[0], shape_count(&shape) / shape.sizes[0]);
    const Value *product = multiply_by_parts(lowering, a, build_reshaped(graph, b, &wide));
    shape.sizes[0] = shape_rows(a->shape);
    return product ? value_move_axis(graph, build_reshaped(graph, product, &shape), 0, inner)
                   : NULL;
}

// alpha or beta.
static const Value *coefficient(Graph *graph, const Node *node, int index) {
    const Settings *settings = &node->call->settings;
    return settings->scaling == SCALING_COMPUTED
               ? node->operands.items[node->operands.count - 2 + index]
               : build_constant(graph, index == 0 ? settings->alpha : settings->beta);
}

const Value *sparse_lower_gemm(Lowering *lowering, const Node *node) {
    Graph *graph = lowering->graph;
    const Value *const *operands = node->operands.items;
    const Value *product = multiply_on_left(lowering, operands[0], operands[1]);
    if (!product) {
        product = multiply_on_left(lowering, value_transpose(graph, operands[1]),
                                   value_transpose(graph, operands[0]));
        product = product ? value_transpose(graph, product) : NULL;
    }
    Scaling scaling = node->call->settings.scaling;
    if (!product || scaling == SCALING_NONE)
        return product;
    bool adds = node->operands.count > (scaling == SCALING_COMPUTED ? 4 : 2);
    product = blas_scale(graph, coefficient(graph, node, 0), product);
    return adds ? build_add(graph, product,
                            blas_scale(graph, coefficient(graph, node, 1), operands[2]))
                : product;
}
