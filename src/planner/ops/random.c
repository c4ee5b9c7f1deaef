#include "planner/ops/ops.h"

const Function random_functions[] = {{0}};
