#include "planner/ops/ops.h"

const Function order_functions[] = {{0}};
