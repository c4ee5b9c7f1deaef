// What the algorithms that make Householder reflectors share.
#pragma once

#include "planner/algorithms/expansion.h"
#include "planner/algorithms/scaling.h"

// Sets R and the faults of a QR, from the upper triangle of the scaled matrix once it is factored.
void householder_set_r(Expansion *expansion, const ScaledMatrix *scaled, const Value *factored);

// Of making the reflectors, and as many of making Q from them.
double householder_flops(const Operation *operation);

// Of a QR by those two primitives.
Price householder_price(const Operation *operation, const Conditions *conditions, Primitive factor,
                        Primitive form_q);
