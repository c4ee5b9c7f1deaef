// What the files that compute one end of a spectrum share.
//
// They find the largest eigenvalues of a Hermitian matrix, or the largest singular values of a tall
// one. The operator is the Hermitian matrix itself, or the tall one's Gram matrix. Scalars, and
// vectors with an element for each pair, are weak and in double precision.
#pragma once

#include "planner/algorithms/spectra/spectra.h"
#include "planner/algorithms/while_loop.h"

enum { LANCZOS_STEPS = 24 };

// How many tolerances above the last wanted value a missed one may lie. The proof needs that room
// for its own roundings, where the value is repeated.
enum { PROOF_SLACK = 2 };

// The size of the block, and the work of a subspace iteration in products of the operator with it.
typedef struct SubspaceSchedule {
    int64_t block;
    int squares; // of the operator, if its spectrum turns out flat; see squaring.c
    double product_seconds;
    double iterations, degrees; // in all, for a spectrum with no gaps
    double iteration;           // the work of one, besides its filter
    double lanczos, squaring, proof;
    double budget; // after which the iteration gives up
} SubspaceSchedule;

typedef struct PartialProblem {
    const Expansion *expansion;
    const Value *matrix; // its largest element is about 1, or it is zero
    bool is_svd;
    int64_t wanted;
    SubspaceSchedule schedule;
} PartialProblem;

// matrix + left @ right.H, or the Gram matrix of that. Only a sparse matrix is left in these parts;
// for a dense one the operator is formed, and is `matrix` alone.
typedef struct Operator {
    const Value *matrix;
    const Value *left, *right; // or NULL
    bool is_gram;
} Operator;

// matrix @ right = left * values, but for the residuals. The values descend.
typedef struct RitzPairs {
    const Value *values, *residuals, *right;
    const Value *left; // `right` again, unless they are singular triplets
    const Value *norm; // of the matrix, estimated from below
} RitzPairs;

// An eigenvalue of the operator from a value of the matrix.
static inline const Value *operator_eigenvalue(const PartialProblem *problem, const Value *value) {
    return problem->is_svd ? build_multiply(problem->expansion->graph, value, value) : value;
}

static inline const Value *as_weak_double(Graph *graph, const Value *value) {
    return build_cast(graph, value, (Type){DTYPE_FLOAT64, true});
}

// matrix - shift I
static inline const Value *build_shifted(Graph *graph, const Value *matrix, const Value *shift) {
    return build_subtract(
        graph, matrix,
        build_zero_unless(graph, build_diagonal_mask(graph, matrix->shape, 0), shift));
}

// Then nothing of the matrix's size is formed, so there are no squares and there is no proof.
static inline bool problem_is_sparse(const PartialProblem *problem) {
    return problem->expansion->call->settings.entries > 0;
}

// Whether larger residuals may do, since the values converge twice as fast as the vectors.
static inline bool wants_eigenvalues_alone(const PartialProblem *problem) {
    return !problem->is_svd && !problem->expansion->call->settings.vectors &&
           !problem_is_sparse(problem);
}

// partial.c

// The line of a plan that says that only `count` of something were computed.
Rewrite partial_rewrite(Graph *graph, int64_t count, const char *noun);

// tall.c

// Whether an SVD that needs only so many of its longer vectors is to compute just those.
bool projection_pays(const Operation *svd, int64_t vectors, const Conditions *conditions);

// partial_cost.c

// For a call of PRIMITIVE_EIGSH or PRIMITIVE_SVDS.
SubspaceSchedule partial_schedule(const Operation *operation, const Conditions *conditions);
Price partial_price(const Operation *operation, const Conditions *conditions);

// Whether a device can hold the full decomposition, without which there is no fallback. A sparse
// matrix must also be small.
bool partial_has_fallback(const Operation *operation, const Conditions *conditions);

// Whether that call is to take the place of the full decomposition.
bool partial_spectrum_pays(const Operation *operation, const Conditions *conditions);

// subspace.c

// The wanted pairs, as far as they have converged within the budget.
RitzPairs subspace_iterate(const PartialProblem *problem);

// The operator times some columns.
const Value *operator_apply(Graph *graph, const Operator *op, const Value *block);

// The operator, with the values of the pairs that `is_deflated` marks moved to `target`.
const Value *subspace_deflate(const PartialProblem *problem, const RitzPairs *pairs,
                              const Value *is_deflated, const Value *target);

// The largest residual that a pair may have, for a matrix of that norm.
const Value *subspace_tolerance(const PartialProblem *problem, const Value *norm);

// The wanted values are within that tolerance, whatever their residuals, if all the other
// eigenvalues are this far below them (Mathias 1998).
const Value *subspace_least_gap(const PartialProblem *problem, const RitzPairs *pairs,
                                const Value *norm);

// squaring.c

// The Chebyshev polynomial of (operator - centre) / radius whose degree is 2 ^ squares.
typedef struct Polynomial {
    const Value *matrix; // the operator itself unless it `is_made`
    const Value *lower, *centre, *radius, *is_made;
} Polynomial;

// Of the operator's `matrix`. It stays within 1 from `lower` to `cutoff`, and is made if it suits a
// spectrum up to `upper`.
Polynomial polynomial_build(const PartialProblem *problem, const Value *matrix, const Value *lower,
                            const Value *cutoff, const Value *upper);

// At eigenvalues of the operator, but 1 for those under the cutoff.
const Value *polynomial_value(const PartialProblem *problem, const Polynomial *polynomial,
                              const Value *eigenvalue);

// Whether it serves to find the eigenvalues from `first` down to `last`.
const Value *polynomial_suits(const PartialProblem *problem, const Polynomial *polynomial,
                              const Value *first, const Value *last);

// lanczos.c

// Estimates for a Hermitian matrix's spectrum. Those from within are sure; the others are not.
typedef struct SpectrumBounds {
    const Value *lower, *upper;    // from without
    const Value *least, *greatest; // from within
    const Value *cutoff;           // about `count` eigenvalues or more lie above it
} SpectrumBounds;

SpectrumBounds lanczos_bounds(const Expansion *expansion, const Operator *op, int64_t count);
