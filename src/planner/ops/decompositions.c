#include "planner/ops/ops.h"

const Function decomposition_functions[] = {{0}};
