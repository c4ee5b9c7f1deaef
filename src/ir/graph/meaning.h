// What a result means, where its nodes no longer show it. The front end records this for the
// rewrites.
#pragma once

#include "ir/graph/faults.h"

// What is known of each matrix of a value.
typedef unsigned Traits;
enum {
    TRAIT_LOWER = 1, // zero above the diagonal
    TRAIT_UPPER = 2,
    TRAIT_DIAGONAL = TRAIT_LOWER | TRAIT_UPPER,
    TRAIT_UNIT = 4, // ones on the diagonal
    TRAIT_IDENTITY = TRAIT_DIAGONAL | TRAIT_UNIT,
    TRAIT_SYMMETRIC = 8, // to rounding, as is the next
    TRAIT_HERMITIAN = 16,
    TRAIT_DEFINITE = 32, // likely to be positive definite; only the run can tell
};

static inline bool traits_have(Traits traits, Traits wanted) {
    return (traits & wanted) == wanted;
}

// The inverse of a factored matrix, as something to solve with.
typedef struct Solver {
    Factors factors; // without pivots, the matrix is a triangle
    bool upper;
    bool transposed, conjugated; // the inverse is that of the factored matrix, turned so
} Solver;

typedef enum MeaningKind {
    MEANING_DECLARED,        // `matrix`, a view of the result, has `traits`
    MEANING_INVERSE,         // of `matrix`
    MEANING_SOLUTION,        // inv(matrix) @ right
    MEANING_LU_FACTORS,      // the job sees them, so no other factors will do
    MEANING_PIVOTS,          // a `summary` of the pivots of the factors in `matrix`; or of those of
                             // the triangle `right`, if `matrix` is a solution with it
    MEANING_CHOLESKY,        // the lower triangle of `matrix`, which a potrf gave; NaN where the
                             // solver's factors `failed`
    MEANING_UPDATE,          // a rank-k update wrote the triangle that `traits` names
    MEANING_FILLED_TRIANGLE, // its lower triangle is whichever of those of `matrix` is filled
} MeaningKind;

// What the checks of a factorisation take from it. The last is by member.
typedef enum PivotSummary {
    SUMMARY_FIRST_FAULT,      // the code of a CHECK_PIVOTS
    SUMMARY_FIRST_NOT_FINITE, // the same under on_fail=ignore
    SUMMARY_FAILED,
} PivotSummary;

typedef struct Meaning {
    MeaningKind kind;
    Traits traits;
    const Value *matrix, *right;
    Solver solver;
    PivotSummary summary;
    bool compares_triangles; // the summary includes that check of a Hermitian matrix
} Meaning;

// These do nothing for a constant.
void meaning_record(Graph *graph, const Value *value, Meaning meaning);
void meaning_declare(Graph *graph, const Value *matrix, Traits traits);

// For what was computed by LU; `right` is NULL for the inverse itself.
void meaning_record_solved(Graph *graph, const Value *result, const Value *matrix,
                           const Value *right, const Factors *factors);

// inverse @ right, with NaN in the members that failed. `right` has all the batch axes.
const Value *solver_apply(Graph *graph, const Solver *solver, const Value *right);

static inline const Meaning *meaning_of(const Result *result, MeaningKind kind) {
    return result->meaning && result->meaning->kind == kind ? result->meaning : NULL;
}

// The same for a value that shows its source as it is.
static inline const Meaning *meaning_of_whole(const Value *value, MeaningKind kind) {
    return value_is_identity(value) && !value->conjugated ? meaning_of(value->source, kind) : NULL;
}
