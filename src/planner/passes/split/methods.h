// The ways to split a node, one for each family of operations.
#pragma once

#include "planner/passes/draft.h"
#include "planner/passes/passes.h"
#include "planner/passes/split/space.h"

typedef struct SplitMethod {
    // Gives the node's space, uncut but for what only this method can know.
    void (*describe)(Splitter *splitter, Node *node, Space *space);
    // Makes the nodes for a chosen space of more than one cell, and the tilings of the results.
    void (*emit)(Splitter *splitter, Node *node, Space *space);
    // Optional, once a space is chosen: adjusts its cuts, or the preferences of its operands.
    void (*refine)(Splitter *splitter, Node *node, Space *space);
} SplitMethod;

extern const SplitMethod method_program, method_window, method_reshape;
extern const SplitMethod method_batch, method_scan, method_scatter, method_fourier;
extern const SplitMethod method_product, method_listed_product, method_tiles, method_panels;
extern const SplitMethod method_sparse;
extern const SplitMethod method_input, method_carry, method_final;

// In batches.c: a node like the old one for each cell. The space lists the results and then the
// operands.
void batches_emit(Splitter *splitter, Node *node, Space *space);

// In tiles.c: cuts the batch into members, and gives the algorithm that factors one on tiles.
const struct Algorithm *tiles_begin(Splitter *splitter, Node *node, Space *space);

// In tiles.c: LAPACK's info for the columns so far, from that of the earlier ones, which may be
// NULL, and that of the next ones, which begin at `offset`.
const Value *tiles_join_info(Splitter *splitter, const Value *earlier, const Value *info,
                             int64_t offset);

// In panels.c: whether an LU is too large for a block, or large enough for devices to share.
bool panels_are_needed(const Splitter *splitter, const Node *node);

// In distributed_calls.c: the first finds the factorisations that become distributed calls, once
// the nodes have their shares of the devices, and tells whether there are any. The others are for
// those nodes, which have no space.
bool distributed_calls_choose(Splitter *splitter);
void distributed_calls_record_preference(Splitter *splitter, const Node *node);
void distributed_calls_emit(Splitter *splitter, const Node *node);

// In least_memory.c: once the distributed calls are chosen, the largest call of a streamed job that
// would not fit however the job were cut. Its kind is SHORTFALL_NONE if there is none.
Shortfall least_memory_shortfall(const Splitter *splitter, bool as_written);

// In scatters.c: before the analysis of a streamed job, makes a chain of each scatter whose targets
// are too many for a block.
void scatters_slice_targets(Splitter *splitter);

// In recompute.c: before the analysis of a streamed job, gives each user of a large map of an input
// its own copy of the map. False if there is none to copy.
bool recompute_maps(Splitter *splitter);

// In windows.c: the window that this one writes over, if the two are split as one; else NULL.
Node *windows_earlier_link(const Splitter *splitter, const Node *node);

// In carries.c: gives a final its next value, in the blocks of its carry or whole.
void carries_finish(Splitter *splitter, Node *final);

// In carries.c: puts the carries of blocks in the place of the old one in each body's list.
void carries_list_blocks(Splitter *splitter);

// In roots.c: these redirect outputs, checks and `after:` to the blocks.
bool roots_split_outputs(Splitter *splitter, const Origin **refused);
void roots_redirect_checks(Splitter *splitter);
void roots_redirect_after(Splitter *splitter, const Origin *origin);

// In locality.c: orders the nodes of a pruned graph so that each block is used soon after it is
// made, and few are alive at once. Bodies are left for pass_order to put in one piece again.
void locality_order(Splitter *splitter);

// In specialise.c: simplifies a program for one block, in which a condition on positions often has
// only one answer. That is how the blocks outside a triangle come to be read by nothing. `operands`
// are the program's, cut to the block. The draft has only those that it still reads.
void specialise_program(const Program *program, const Value *const *operands, Draft *draft);
