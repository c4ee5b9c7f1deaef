// Functions of a Hermitian matrix read one triangle. This finds the one that the job means.
#pragma once

#include "planner/frontend/functions/ops.h"
#include "planner/frontend/functions/symmetry.h"

extern const char *const ops_uplo_words[];

#define OPTIONAL_UPLO LETTERED("uplo", ops_uplo_words, "None", "LU")

typedef struct FilledTriangle {
    Triangle known;
    // A PivotFault for each member, as faults_unless gives them. NULL if the triangle is known
    // before the run; whether it is finite is then yet to be checked.
    const Value *faults;
    bool is_own_precision; // the triangles are compared to half the digits of the matrix's type
    bool is_sparse;        // and its faults include any element that is not finite
} FilledTriangle;

// By the call's `uplo`, by the matrix's formula, or else by its elements. Those of a `definite`
// matrix are judged against their two diagonal elements, and others against their two rows.
FilledTriangle ops_find_filled_triangle(const Call *call, const Value *matrix, bool definite);

// Of two elements that mirror each other, the latter conjugated, the one that the job means. It
// does not wait for the faults, and means nothing in a member that has one.
const Value *ops_take_filled(Graph *graph, const FilledTriangle *filled, const Value *lower,
                             const Value *upper);

// The whole matrix that the filled triangle stands for.
const Value *ops_hermitian(Graph *graph, const Value *matrix, const FilledTriangle *filled);
