// What the files of pass_sparse share.
//
// An elementwise formula of sparse inputs has two parts. On its pattern, it is the same formula of
// vectors with an element for each entry. Everywhere else it is its background, which is the
// formula with zeros for the sparse inputs. A product or a reduction adds up the two.
//
// A line is a value of shape (m, 1), (1, n) or (1, 1), which is broadcast over the matrix.
#pragma once

#include "ir/graph/sparse_product.h"
#include "ir/pattern.h"
#include "planner/passes/rewrite/lookup.h"
#include "planner/passes/rewrite/rewriter.h"

// The elements that are in one of some rows and in one of some columns. Each is a line of bools, or
// NULL for all.
typedef struct GapRegion {
    const Value *lines[2];
} GapRegion;

typedef LIST(GapRegion) GapRegions;

// It is `usual` but in the regions, where it is `unusual`. That of X / sum(X, axis=1)[:, None] is
// zero, and NaN in the rows that add up to zero.
typedef struct Background {
    const Value *usual; // a line, or NULL if the background has no such form
    GapRegions regions;
    Scalar unusual;
    // In place of `usual`, a line along each axis, whose product it is but for rounding and range.
    const Value *factors[2];
} Background;

// Some rows or columns that a gather takes.
typedef struct Gathered {
    LinePicks picks;
    const Value *indices; // the same, as a vector
} Gathered;

typedef struct FormulaEntries {
    const Pattern *pattern;
    const Value *values;
} FormulaEntries;

typedef struct SparseFormula {
    const Value *matrix;
    const Gathered *gathered[2]; // by axis, or NULL: the formula is of those lines of the matrix
    enum { FORMULA_DENSE, FORMULA_VIEW, FORMULA_LINE, FORMULA_OPERATION } kind;
    ScalarOp op;
    struct SparseFormula *operands[SCALAR_MAX_ARITY];
    SparseViews views; // that it is made from
    Background background;
    // Its background is not zero, and not just a line that was added, as in exp(A). An entry may
    // then be far smaller than that, and would lose its digits as their difference.
    bool has_opaque_offset;
    bool hides_sign; // a zero of its background may stand for -0
    LIST(FormulaEntries) entries;
    struct SparseFactor *factor; // once it has been multiplied
} SparseFormula;

typedef struct Lowering {
    Rewriter *rewriter;
    Graph *graph;
    Arena *scratch;
    Lookup formulas; // by the node of their matrix
    Nodes arrays;    // the reads of the arrays of patterns
    bool is_last;    // no later pass would find what this one leaves
    Status status;   // of reading the inputs
} Lowering;

// formulas.c

// NULL unless the value is a matrix that is elementwise in sparse inputs, identities and lines.
SparseFormula *sparse_formula(Lowering *lowering, const Value *matrix);

// Whether the formula's rows are those along which its first input is best compressed.
bool sparse_follows_storage(const SparseFormula *formula);

// A bound on the entries of its pattern, for which no file is read.
int64_t sparse_most_entries(const SparseFormula *formula);

// backgrounds.c

// Of a scalar operation that gives `dtype`, from those of its operands.
Background background_of(Graph *graph, ScalarOp op, DType dtype, const Background *operands);

// The same without regions, by a `usual` that includes them. That is NULL if no line can.
Background background_flattened(Graph *graph, Background background);

// Adds the elements of which the line is true.
void background_add_region(Graph *graph, Background *background, const Value *line);

// Whether it is NaN in its regions, if it has any.
bool background_is_nan_in_regions(const Background *background);

// The scalar operation on strong values that have its working type. `dtype` is that of a cast.
const Value *sparse_apply(Graph *graph, ScalarOp op, DType dtype, const Value *const *arguments);

static inline bool value_is_zero(const Value *value) {
    Scalar constant;
    return value_constant(value, &constant) && scalar_is(constant, 0);
}

static inline bool line_runs_along(const Value *line, int axis) {
    return line->shape->sizes[axis] > 1;
}

// entries.c

// The pattern of `views`, on which the formula can then be evaluated. NULL if an input cannot be
// read.
const Pattern *sparse_pattern(Lowering *lowering, const SparseFormula *formula, SparseViews views,
                              int filled_axis);

// Any of its arrays but the values.
const Value *sparse_read(Lowering *lowering, const Pattern *pattern, PatternPart part);

// The formula, or a line, at each entry of the pattern.
const Value *sparse_entries(Lowering *lowering, SparseFormula *formula, const Pattern *pattern);
const Value *sparse_line_entries(Lowering *lowering, const Value *line, const Pattern *pattern);

CsrMatrix sparse_matrix(Lowering *lowering, const Pattern *pattern, const Value *entries);

// Lines along the rows: how many elements of each are no entries, whether any are, and whether any
// of those lie in one of the regions. The last is NULL if there are no regions.
const Value *sparse_gap_counts(Lowering *lowering, const Pattern *pattern);
const Value *sparse_has_gaps(Lowering *lowering, const Pattern *pattern);
const Value *sparse_has_gaps_in(Lowering *lowering, const Pattern *pattern, GapRegions regions);

// Lists among the rewrites that the current step `does` its work on those entries alone.
void sparse_note(Lowering *lowering, const char *does, const Pattern *pattern, double flops_each);

// picks.c

// Gives the gathers that are left, and that take few lines, replacements that read only those.
void sparse_replace_picks(Lowering *lowering);

// products.c

// False for NULL.
bool sparse_can_multiply(Lowering *lowering, const SparseFormula *formula);

// The product with a matrix. It is NULL if an input cannot be read.
const Value *sparse_multiply(Lowering *lowering, SparseFormula *formula, const Value *x);

// These give the node's result, or NULL to leave the node as it is.
const Value *sparse_lower_gemm(Lowering *lowering, const Node *node);
const Value *sparse_lower_reduction(Lowering *lowering, const Node *node); // reductions.c
