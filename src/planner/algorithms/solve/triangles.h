#pragma once

#include "ir/graph/factors.h"

// inv(L @ L.H) @ right as two triangular solves, with the batch axes of `right`.
const Value *triangles_solve_cholesky(Graph *graph, const Value *lower, const Value *right);

typedef struct LuSolution {
    const Value *value;
    const Value *solved; // by the last triangle; the same, but for the order of the rows
    const Value *rows;   // a column of their order
} LuSolution;

// If `transposed`, the factors are given transposed already.
LuSolution triangles_solve_lu(Graph *graph, const Value *factors, const Value *pivots,
                              bool transposed, const Value *right);
