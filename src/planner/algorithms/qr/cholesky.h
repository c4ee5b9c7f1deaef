// CholeskyQR for an expansion that multiplies Q by a small matrix, and needs no particular signs.
#pragma once

#include "planner/algorithms/expansion.h"

// As expansion_build, for a QR factorisation of a tall matrix. Where that is by CholeskyQR, the
// last product is left out: the true Q is the call's Q times the square that this gives. Otherwise
// it gives NULL.
const Value *qr_build_factored(const Expansion *outer, PrimitiveCall *call);
