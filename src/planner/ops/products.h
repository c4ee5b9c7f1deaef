// The functions of the products family that have files of their own.
#pragma once

#include "planner/ops/ops.h"

const Value *products_build_einsum(Call *call);
