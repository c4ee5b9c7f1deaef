// Where the kernel of geqr and gels can serve a call of qr or lstsq.
#pragma once

#include "planner/algorithms/algorithm.h"

bool qr_small_applies(const Operation *operation, const Conditions *conditions);

// Whether it is to reflect B along with A.
bool qr_small_takes_sides(const Operation *operation);
