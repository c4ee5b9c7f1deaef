// Changes of type that a job asks for, with `astype` or `dtype=`.
#pragma once

#include "planner/ops/function.h"

// The strong type that the call's `dtype` names, or `natural` if it is absent.
Type conversion_chosen_type(const Call *call, Type natural);

// The value in the chosen type. It refuses to drop an imaginary part, and the run warns of values
// that an integer type cannot hold.
const Value *conversion_apply(const Call *call, const Value *value);
