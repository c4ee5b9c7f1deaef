// The state of the split pass. Old nodes are those that the pass found, and have ids below
// `old_count`; a result of one is either kept as it is or replaced by a tiling.
#pragma once

#include "base/table.h"
#include "ir/graph/body.h"
#include "planner/passes/split/grid.h"

// Beyond these, planning and launching the blocks would take longer than any job is worth.
enum { SPLIT_MAX_PIECES = 1 << 18, SPLIT_MAX_NODES = 1 << 20 };

// Blocks that stay on a device may take this share of its memory; the rest is for streamed ones.
#define SPLIT_RESIDENT_SHARE 0.75

// The blocks that stand for a result.
typedef struct ResultTiling {
    Grid grid;
    const Value **blocks; // by cell, never conjugated; an input's are NULL until they are read
    int *devices;         // by cell
    uint64_t device_set;  // a bit for each device that has a block
} ResultTiling;

// How the costliest user of a result would like it to be cut and distributed.
typedef struct ShardingPreference {
    Grid grid;
    int devices;       // 1 for all on one; 0 if it does not care
    int first_device;  // they are consecutive
    bool cyclic;       // 2-D block-cyclic, and not one contiguous range for each device
    int64_t tile;      // if not 0, exactly as a distributed call with tiles of this side has it
    Axes panel_axis;   // if it has one, the devices take turns along that axis alone
    bool is_mandatory; // it holds even on one device, for an array that fits
    double seconds;    // of the work that depends on it, over all iterations
} ShardingPreference;

// What the pass knows of an old node.
typedef struct SplitFacts {
    double seconds;    // on one device, once
    double waiting;    // its time beyond those, which blocks would not shorten
    double runs;       // if every loop goes to its count
    double held_bytes; // of the operands that it needs in memory
    double reuses;     // the banded products that multiply by it per run, if it can be replicated
    int share;         // the number of devices that would be idle without it, and its own
    int first_device;
    int uses;
    bool is_divisible;
    // A small result that goes, through others like it, into work on streamed blocks.
    bool scales_blocks;
    bool is_deferred;      // it is split together with its only user
    bool is_read_in_boxes; // an input, which a user of a small part then need not read whole
    const ShardingPreference *preference;   // for its first result
    Axes needed_whole;                      // the axes of that result that some user needs uncut
    const struct BlockCyclic *block_cyclic; // if it becomes a distributed call
    ResultTiling *tilings[PRIMITIVE_MAX_RESULTS];
} SplitFacts;

typedef struct Splitter {
    Arena *scratch;
    Graph *graph;
    const Machine *machine;
    double block_bytes; // infinite if memory sets no limit
    bool may_group, recomputes;
    int old_count;
    SplitFacts *facts;
    const Node *node;   // the old one that is being replaced
    Table copies;       // boxes of inputs, assemblies and extracts, so that each is made once
    Nodes prescheduled; // new nodes that locality_order leaves in the order of their making
    Nodes tiles;        // new nodes that it takes as large, since together they are
    // Sequences of new nodes, each of which locality_order takes as a whole and in order, when it
    // first needs any of its nodes.
    LIST(Nodes) sequences;
    double busy_seconds[MACHINE_MAX_DEVICES], read_bytes[MACHINE_MAX_DEVICES];
    bool has_refused; // to make too many blocks
} Splitter;

// Where and when a new node runs.
typedef struct Site {
    const Origin *origin;
    Body *body;
    int level;
    int device;
} Site;

static inline SplitFacts *facts_of(const Splitter *splitter, const Node *node) {
    return &splitter->facts[node->id];
}

// NULL for a result that is new, or is kept as it is.
static inline ResultTiling *tiling_of(const Splitter *splitter, const Result *result) {
    const Node *node = result->node;
    return node && node->id < splitter->old_count
               ? facts_of(splitter, node)->tilings[result - node->results]
               : NULL;
}

static inline bool splitter_is_exhausted(const Splitter *splitter) {
    return splitter->has_refused ||
           (splitter->block_bytes < (double)INT64_MAX &&
            splitter->graph->nodes_made - splitter->old_count > SPLIT_MAX_NODES);
}

// For a result with more blocks than its space has cells. If not, the splitter is exhausted.
static inline bool splitter_may_make(Splitter *splitter, double blocks) {
    splitter->has_refused |= blocks > SPLIT_MAX_PIECES;
    return !splitter->has_refused;
}

// Whether so many bytes are significant compared with a block.
static inline bool splitter_is_large(const Splitter *splitter, double bytes) {
    return 16 * bytes > splitter->block_bytes;
}

// In the place of the node that is being replaced.
static inline Site site_here(const Splitter *splitter, int device) {
    return (Site){splitter->node->origin, splitter->node->body, splitter->node->level, device};
}

// As soon as the node's results exist, and so outside any loop that does not change them.
static inline Site site_after(const Node *node) {
    return (Site){node->origin, node_result_body(node), node->level, node_device(node)};
}
