// Giving calls that already have users a second result.
#pragma once

#include "ir/graph/graph.h"

// This moves the node's first result, so graph_follow_first_results must come after the last call.
Result *graph_add_second_result(Graph *graph, Node *node, DType dtype, const Shape *shape);

// Leads the uses of the primitive's results that have moved to their new places.
void graph_follow_first_results(Graph *graph, Primitive primitive);
