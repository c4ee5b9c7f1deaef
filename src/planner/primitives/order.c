// Scans, sorts and scatters.
#include "planner/primitives/descriptors.h"

const PrimitiveInfo primitive_scan = {.name = "scan"};

const PrimitiveInfo primitive_sort = {.name = "sort"};

const PrimitiveInfo primitive_scatter = {.name = "scatter"};
