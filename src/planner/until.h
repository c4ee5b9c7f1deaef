// A loop's test for its end.
#pragma once

#include "planner/scope.h"

// Evaluates `until` to a scalar bool, and adds the checks that nothing it compares is NaN.
const Value *until_evaluate(Scope *scope, const Expr *until);
