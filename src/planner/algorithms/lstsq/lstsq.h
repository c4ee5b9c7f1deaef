// What lstsq by QR leaves for its fallback.
#pragma once

#include "ir/geqr.h"
#include "planner/algorithms/expansion.h"

// R with columns of length 1, so that its rank does not depend on their units.
typedef struct UnitColumns {
    const Value *r;
    const Value *lengths; // 1 for a column of zeros
    double epsilon;
    RankNoise noise;
} UnitColumns;

typedef struct LeastSquares {
    bool is_wide; // so that it is A.H that was factored
    PrimitiveCall qr;
    const Value *right; // of the triangular system: Q.H B, or B if A is wide
    UnitColumns scaled;
} LeastSquares;

// Factors the matrix, and gives what is then the expansion's state.
const LeastSquares *lstsq_factor(Expansion *expansion);

// Sets the expansion's rank to the most that the matrix can have.
void lstsq_assume_full_rank(Expansion *expansion);

// An estimate of the Frobenius norm of an upper triangle's inverse.
const Value *lstsq_inverse_norm(Graph *graph, const Value *triangle);

// The weight of each unknown in the shortest solution, which is the length of its column. The
// columns of `null_space` are orthonormal or zero, and may be wrong by `uncertainty`.
const Value *lstsq_weigh_unknowns(Graph *graph, const UnitColumns *scaled, const Value *null_space,
                                  const Value *uncertainty);

Price lstsq_price(const Operation *operation, const Conditions *conditions);

static inline const Value *as_row(Graph *graph, const Value *vector) {
    return value_add_axes(graph, vector, 1U << (vector->shape->rank - 1));
}

static inline const Value *as_column(Graph *graph, const Value *vector) {
    return value_append_axes(graph, vector, 1);
}
