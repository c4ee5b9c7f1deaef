// Factorisations, and solves with their factors. faults.h has the checks.
#pragma once

#include "ir/graph/arrays.h"

// To ignore is to go on with a singular matrix. Other faults are then errors.
typedef enum OnFail { ON_FAIL_ERROR, ON_FAIL_NAN, ON_FAIL_IGNORE } OnFail;

// Where the job called a function, so that later passes can add checks for it.
typedef struct CallSite {
    const char *function;
    OnFail on_fail;
    Span span;
    struct Body *body;
} CallSite;

// What is built next counts as written there.
static inline void call_site_resume(Graph *graph, const CallSite *site) {
    graph->span = site->span;
    graph->body = site->body;
}

typedef enum Factorisation {
    FACTORISATION_TRIANGLE,
    FACTORISATION_LU,
    FACTORISATION_CHOLESKY,
} Factorisation;

// A solution of a linear system, whose accuracy is to be checked.
typedef struct Solve {
    const CallSite *site;
    Factorisation kind;
    const Value *swaps; // a column of the rows in the order of the pivots, if an LU solve made it
    // The matrix that was factored, if its errors may be `growth` times one rounding; else NULL.
    const Value *matrix;
    int growth;
    const Value *pivots; // with that, of an LU solve
} Solve;

// Marks the result of a call that solves a system as such a solution, and gives it.
const Value *solve_mark(Graph *graph, const Value *solution, Solve solve);

typedef struct Factors {
    const Value *matrix;     // L in its lower triangle, or L and U together
    const Value *pivots;     // from 0; NULL if no rows were swapped
    const Value *info;       // LAPACK's, for each member
    const Value *failed;     // a bool for each member, under on_fail=nan
    const CallSite *site;    // NULL if its solutions are not checked
    bool compares_triangles; // its checks include whether the matrix is Hermitian
} Factors;

// These add no check.
Factors build_lu(Graph *graph, const Value *matrix);
Factors build_cholesky_factor(Graph *graph, const Value *matrix);

// inv(triangle) @ right, with the batch axes of `right`.
const Value *build_triangle_solve(Graph *graph, const Value *triangle, const Value *right,
                                  Settings settings);

typedef enum Transposition { TRANSPOSE_NONE, TRANSPOSE_PLAIN, TRANSPOSE_ADJOINT } Transposition;
const Value *build_transposed(Graph *graph, const Value *matrix, Transposition transposition);

// inv(L @ L.H) @ right and inv(op(A)) @ right, with the batch axes of `right`, marked with the
// factors' site.
const Value *build_potrs(Graph *graph, const Factors *factors, const Value *right);
const Value *build_getrs(Graph *graph, const Factors *factors, const Value *right,
                         Transposition transposition);

// Calls that are ready to be built. `right` may be NULL, and otherwise has all the batch axes.
PrimitiveCall qr_call(const Value *matrix, const Value *right);
PrimitiveCall svd_call(const Value *matrix, bool vectors);
PrimitiveCall eigh_call(const Value *matrix, bool vectors);
