#include "planner/ops/ops.h"

const Function level3_functions[] = {{0}};
