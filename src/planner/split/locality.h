// Orders the nodes of a job that does not fit, so that few blocks are alive at once.
#pragma once

#include "planner/split/splitter.h"

// The graph must be pruned. Bodies are left for pass_order to put in one piece again.
void locality_order(Splitter *splitter);
