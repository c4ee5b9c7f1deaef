#include "planner/ops/ops.h"

const Function shape_functions[] = {{0}};
