// Factorisations of one matrix by all ranks together; ir/block_cyclic.h has the layout.
#pragma once

#include "ir/block_cyclic.h"
#include "ir/graph/graph.h"
#include "planner/algorithms/algorithm.h"

// Whether the front end's graph has a factorisation, or an operation that may expand to one.
bool distributed_may_apply(const Graph *graph);

// Whether the machine's ranks can make that call of a whole matrix together, and in which layout.
bool distributed_applies(const Operation *call, const Machine *machine, BlockCyclic *layout);

// Whether they should: if that is faster than one device, or the call does not fit one. Unless it
// `may_take_all` the devices, only the latter counts.
bool distributed_is_better(const Operation *call, const BlockCyclic *layout, const Machine *machine,
                           bool may_take_all);

// Of the whole call, for each rank.
Price distributed_price(const Operation *call, const BlockCyclic *layout, const Machine *machine);

// The fewest ranks, as a power of two, on whose devices the call fits; 0 if no job has so many.
int distributed_ranks_needed(const Operation *call, const Machine *machine);
