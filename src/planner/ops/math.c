#include "planner/ops/ops.h"

const Function math_functions[] = {{0}};
