// A case is one row of a table: a formula, what to feed it, and how to judge what comes back. The
// harness makes trials of it over types, options, layouts, sizes and batches.
#pragma once

#include "base/dtype.h"
#include "matrix.h"

#include <string.h>

enum { CASE_MAX_OPERANDS = 5, CASE_MAX_RESULTS = 3 };

// LAPACK's bound on a scaled residual.
#define CASE_THRESHOLD 30

// Sets of types, one bit for each DType.
enum {
    BOOLS = 1 << DTYPE_BOOL,
    INTEGERS = 1 << DTYPE_INT32 | 1 << DTYPE_INT64,
    REALS = 1 << DTYPE_FLOAT32 | 1 << DTYPE_FLOAT64,
    COMPLEXES = 1 << DTYPE_COMPLEX64 | 1 << DTYPE_COMPLEX128,
    DOUBLES = 1 << DTYPE_FLOAT64 | 1 << DTYPE_COMPLEX128,
    INEXACT = REALS | COMPLEXES,
    NUMBERS = INTEGERS | INEXACT,
    ORDERED = BOOLS | INTEGERS | REALS,
    ALL_TYPES = BOOLS | NUMBERS,
};

typedef enum Fill {
    RANDOM,
    POSITIVE, // in its real part
    NEAR_ONE, // in magnitude
    TIES,     // few distinct values
    HOLES,    // TIES, with NaN among them where the type has it
    ALL_NAN,
    SORTED,
    MASK,    // bool, seldom true
    INDICES, // int64, from -m to m - 1
    PIVOTS,  // int32, as LAPACK's but from 0
    REAL_DIAGONAL,
    SMALL_OFF_DIAGONAL, // so that both triangles are well conditioned
    GRADED,             // with the singular values of fill_singular_value
    // These are stored with NaN in the triangle that the formula does not name (the upper, unless
    // it says "=upper"), and on the diagonal for "diag=unit". Judges see them whole.
    SYMMETRIC,
    HERMITIAN,
    DEFINITE, // Hermitian and GRADED
    TRIANGULAR,
} Fill;

// Axes are written one character each:
//   m n k  the trial's sizes      r  the smaller of m and n    s  n for "side=right", else m
//   l      m times n              t  m plus k                  a digit: that size
//   *      (first) the batch, in trials that have one          ?  (results) left to the judge
typedef struct CaseOperand {
    const char *axes;
    Fill fill;
    const char *unless; // the last two axes are swapped unless the formula has this text
} CaseOperand;

// The type of a result, from the trial's.
typedef enum TypeRule {
    SAME,
    REAL_PART,
    AS_COMPLEX,
    AS_INEXACT, // float64 for integers and bools
    WIDENED,    // int64 for integers and bools
    AS_BOOL,
    AS_INT32,
    AS_INT64,
} TypeRule;

typedef struct CaseResult {
    const char *axes;
    TypeRule type;
} CaseResult;

// What a judge sees: one member of the batch.
typedef struct Sample {
    const char *formula; // with its options chosen
    int64_t m, n, k;
    Real epsilon;   // of the first result; 0 for integers and bools
    Real condition; // of GRADED and DEFINITE operands
    Matrix a, b, c, d, e;
    Matrix results[CASE_MAX_RESULTS];
} Sample;

enum {
    LARGE = 1 << 0,           // also at 173 x 241 x 293
    NOT_EMPTY = 1 << 1,       // m, n and k of 0 are errors
    ILL_CONDITIONED = 1 << 2, // in half the trials the condition is epsilon^(-3/4), not 10
    EVERY_LAYOUT = 1 << 3,    // in every type, for what libraries do type by type
};

typedef struct Case {
    // Operands are a to e. The words m, n, k and type stand for the trial's, and {x|y} is a choice.
    const char *formula;
    unsigned types;
    CaseOperand operands[CASE_MAX_OPERANDS];
    CaseResult results[CASE_MAX_RESULTS];
    // One of these five says what is right.
    Real (*judge)(const Sample *sample);                         // gives a scaled residual
    Number (*entry)(const Sample *sample, int64_t i, int64_t j); // exactly
    Number (*map)(Number a);                                     // each entry, to rounding
    Real (*real_map)(Real a);
    Number (*fold)(Matrix line); // each line along the formula's axis, to rounding
    unsigned flags;
} Case;

// clang-format off
// Common operands and results.
#define ONE(fill, type) {{"mn", fill}}, {{"mn", type}}
#define TWO(first, second, type) {{"mn", first}, {"mn", second}}, {{"mn", type}}
#define LINES(fill, type) {{"*mn", fill}}, {{"*?", type}}
#define WHOLE(fill, type) {{"mn", fill}}, {{"", type}}

// Defines a function that gives the entry at (i, j) of the result.
#define ENTRY(name, value) \
    static Number name(const Sample *s, int64_t i, int64_t j) { \
        return (void)s, (void)i, (void)j, (value); \
    }
// clang-format on

// Each ends with one that has no formula.
extern const Case product_cases[], solver_cases[], elementwise_cases[], array_cases[],
    fourier_cases[], function_cases[];

static inline bool chosen(const Sample *sample, const char *text) {
    return strstr(sample->formula, text) != NULL;
}

// fills.c

// Values that `dtype` holds exactly.
Matrix fill_matrix(const Sample *sample, Fill fill, DType dtype, int64_t rows, int64_t columns,
                   uint64_t *seed);
DType fill_dtype(Fill fill, DType trial);
bool fill_is_unread(const Sample *sample, Fill fill, int64_t i, int64_t j);

// The i-th largest of `count`, which fall geometrically from 1.
Real fill_singular_value(const Sample *sample, int64_t i, int64_t count);

// judges.c

Real judge_sample(const Case *row, const Sample *sample);

// An error in units of `scale` times epsilon.
Real judge_error(const Sample *sample, Real error, Real scale);
Real judge_distance(const Sample *sample, Matrix actual, Matrix expected, Real scale);

// The backward error of x as the solution of a x = b.
Real judge_solution(const Sample *sample, Matrix a, Matrix x, Matrix b);

// For what must hold exactly. Residuals are added up, so that a NaN is never lost.
static inline Real judge_that(bool holds) {
    return holds ? 0 : INFINITY;
}

// `a`, its transpose or its adjoint, as the formula's option of this name says.
Matrix sample_transposed(const Sample *sample, const char *option, Matrix a);

// `a` with the lines along the formula's axis, -1 or -2, as its columns; one column if it has none.
Matrix sample_lines(const Sample *sample, Matrix a);
