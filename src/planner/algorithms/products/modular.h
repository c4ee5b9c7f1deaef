// What every leaf with products on the int8 tensor cores needs.
#pragma once

#include "planner/algorithms/products/sizes.h"

extern const char modular_description[];

// For tiles up to that one.
int64_t modular_workspace(GemmSizes tile, DType dtype);

// Whether the type and the device suit it, and there is room for the workspace.
bool modular_applies(const Operation *operation, const Conditions *conditions, int64_t workspace);
