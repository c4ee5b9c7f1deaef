// Chooses where operations are cut, and which devices get the blocks.
#pragma once

#include "planner/passes/split/space.h"
#include "planner/passes/split/splitter.h"

// preferences.c: sharding preferences propagate from users to their operands, so that an array is
// made in the blocks, and on the devices, in which its costliest user wants it.

// The preference for the current node's result, or NULL if too little work depends on it.
const ShardingPreference *preferences_for_node(const Splitter *splitter, const Space *space);

// Records a preference for the value with its source, unless a costlier user has done so.
void preferences_record(Splitter *splitter, const Value *value, ShardingPreference preference);

// Records the cuts of a chosen space as preferences for its operands.
void preferences_propagate(Splitter *splitter, const Space *space);

// bands.c: a chain of products such as f(f(X @ A) @ A) needs no transfer from step to step if each
// device has a band of X's rows, and all of A. That is sent once, and pays if the chain is long
// enough.

// Finds the matrices that such chains multiply by, as far as every device has room to keep them.
void bands_analyse(Splitter *splitter);

enum { NO_FACTOR = -1 };

// Which of the product's two factors is best replicated on every device, or NO_FACTOR.
int bands_replicated_factor(const Splitter *splitter, const Node *product);

// pipelines.c: on one device with memory to spare, a large product that is only saved is still made
// in bands: each is then written while the next is computed, and the first starts before all is
// read.

// Whether any output is large enough for that. It needs no Splitter.
bool pipelines_are_possible(const Graph *graph);

// Records mandatory preferences for the outputs that gain by it, and tells whether there are any.
bool pipelines_add_preferences(Splitter *splitter);

// Whether a mandatory preference for the current node extends to this operand.
bool pipelines_reach(const Splitter *splitter, const Value *operand);

// groups.c: a product of two streamed factors reads each again for every row or column of the
// result's blocks. So each device makes a group of blocks at once, as large as it can hold.

typedef struct ProductGroup {
    int rows, columns; // of blocks
} ProductGroup;

// For the space of the current node, a product. It is a single block if more would gain nothing.
ProductGroup groups_choose(const Splitter *splitter, const Space *space);

// Cuts the inner axis further, if smaller blocks of the factors leave room for a larger group.
void groups_refine(Splitter *splitter, Node *node, Space *space);

// workload.c: how long the nodes take before they are split, and how many devices they can keep
// busy.

// Sets the seconds, the runs and the held bytes of each node.
void workload_measure(Splitter *splitter);

// The number of devices on which the job is expected to end soonest, their start included. Unless
// the devices are named, it also fills in Planning.least_seconds.
int workload_count_devices(Splitter *splitter, double *least_seconds);

// Sets each node's share of the devices, by how much other work can run beside it.
void workload_share_devices(Splitter *splitter);

// cutting.c: adds cuts to a space. Each new one goes where it adds the least traffic.

// A piece that is cut for speed takes at least as long as so many launches.
enum { LAUNCHES_PER_PIECE = 8 };

static inline bool cutting_is_worthwhile(const Splitter *splitter, double seconds, double pieces) {
    return seconds / pieces >= LAUNCHES_PER_PIECE * splitter->machine->task_seconds;
}

// Of the candidates, the axis whose division adds the least traffic, if each is in so many `parts`
// already; NO_AXIS if there is none. Starting another run in memory costs as much as `run_bytes`.
int cutting_cheapest_axis(const Space *space, Axes candidates, const double *parts,
                          bool with_tied_axes, double run_bytes);

// The bytes of the array's largest block.
double cutting_largest_block(const Space *space, const SpaceArray *array);

// Until every block is within the limit, no cut helps, or there are too many cells.
void cutting_fit(Splitter *splitter, Space *space);

// Takes over the cuts of a grid over the array's source. It declines cuts that cross its own, such
// as bands where it needs tiles: copying into other blocks is then cheaper than working on many
// tiny ones.
bool cutting_adopt(Splitter *splitter, Space *space, const SpaceArray *array, const Grid *stored);

// Until the devices along each axis have about equal parts of it.
void cutting_divide_among_devices(Splitter *splitter, Space *space);

// More and smaller tiles even out a triangle, as long as multiplying two takes longer than sending
// them.
void cutting_balance(Splitter *splitter, Space *space);

// The smallest prime factor; 2 for the number 1.
static inline int smallest_factor(int number) {
    int factor = 2;
    while (factor < number && number % factor != 0)
        factor++;
    return factor;
}
