// Copies that can be written as maps which gather, and so be fused.
#pragma once

#include "ir/graph/value.h"

// Whether neighbours along that axis of the value are neighbours in a row-major source, or one
// element. A gather goes through no tile, so it is slow on any other.
bool gathers_along_memory(const Value *value, int axis);

// These make the node a map if they can, and give whether they did. The first takes a window that
// has a base and is a box, and the second a reshape that repeats its source along some axes.
bool window_to_gather(Graph *graph, Node *node);
bool repetition_to_gather(Graph *graph, Node *node);
