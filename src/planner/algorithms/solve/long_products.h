// The error of a solve whose matrix holds a product with a long inner axis, such as X.T @ X. The
// elements of such a matrix carry many roundings, which can make a singular one regular.
#pragma once

#include "ir/graph/arrays.h"

// How many times larger than one rounding the errors of the matrix may be: 1 unless it is a sum of
// multiples of such products and other terms.
int long_products_growth(Graph *graph, const Value *matrix);

// inv(matrix) @ right, from the factors of the matrix as it was rounded.
typedef const Value *SolveFunction(Graph *graph, const void *context, const Value *right);

// For each member, the relative error that those roundings cause. It reads the products' operands.
const Value *long_products_error(Graph *graph, const Value *matrix, SolveFunction *solve,
                                 const void *context);
