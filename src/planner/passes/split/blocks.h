// The blocks that stand for old results, and the nodes that work on them.
#pragma once

#include "planner/passes/draft.h"
#include "planner/passes/split/splitter.h"

// Gives an old result a tiling with no block in it yet.
ResultTiling *blocks_new_tiling(Splitter *splitter, const Result *result, const Grid *grid);

// `block` is NULL for an input, whose blocks are made when they are asked for.
void blocks_put(ResultTiling *tiling, const Cell *cell, const Value *block, int device);

// The same elements, for a user on `device`: a view if they lie in one block, a box if they are an
// input's, and otherwise a copy that is put together there. Asking twice makes nothing new.
const Value *blocks_fetch(Splitter *splitter, const Value *value, int device);

// The device that holds the value's first element, or ANY_DEVICE.
int blocks_device(const Splitter *splitter, const Value *value);

// Whether moving so many bytes takes longer than launching that many tasks.
static inline bool blocks_outweigh_launches(const Splitter *splitter, double bytes, double tasks) {
    return bytes >
           tasks * splitter->machine->task_seconds * splitter->machine->link_bytes_per_second;
}

// Cuts a grid over the value, or over its first axes, wherever its blocks meet, so that no cell
// needs a copy. False if that would give more than `most` cells; the grid is then of no use.
bool blocks_cut_at_edges(Splitter *splitter, const Value *value, Grid *grid, double most);

// The grid over a value that the blocks of its source imply. The source must have a tiling.
static inline Grid blocks_grid(const Splitter *splitter, const Value *value) {
    return grid_through(splitter->scratch, &tiling_of(splitter, value->source)->grid, value);
}

// Whether its users should work on the value's blocks, and not on a copy in one piece.
bool blocks_are_worth_following(const Splitter *splitter, const Value *value);

// nodes.c: makes the nodes that work on blocks. All are appended to the graph.

// Gives a new node its site.
Node *nodes_place(Node *node, Site site);

// A node like an old one, without operands. The caller gives its results their shapes.
Node *nodes_add_like(Splitter *splitter, const Node *model, int device);

// The same for one cell of a grid over its only result.
Node *nodes_add_block(Splitter *splitter, const Node *model, const Grid *grid, const Cell *cell,
                      int device);

void nodes_add_operand(Splitter *splitter, Node *node, const Value *operand);

const Value *nodes_add_copy(Splitter *splitter, Site site, const Value *value);

// The value, or a copy if it is conjugated, which neither a block nor a program's operand may be.
const Value *nodes_plain(Splitter *splitter, const Value *value, int device);

// Copies the values into a part of an array of that shape; `base` gives the rest, or is NULL.
Node *nodes_add_window(Splitter *splitter, Site site, const Value *values, const Value *base,
                       const Shape *shape, const AxisSource *window);

const Value *nodes_add_fill(Splitter *splitter, Site site, Scalar constant, const Shape *shape);

// Makes room for one more instruction, by storing the value of a draft that is full.
void draft_make_room(Splitter *splitter, Site site, Draft *draft, const Shape *space);

const Value *nodes_add_map(Splitter *splitter, Site site, const Draft *draft, const Shape *space);
const Value *nodes_add_reduction(Splitter *splitter, Site site, const Draft *draft,
                                 const Shape *space, Reduction reduction, Axes reduced);

// The value itself, if it has that type.
const Value *nodes_add_cast(Splitter *splitter, Site site, const Value *value, DType dtype);

// calls.c: level-3 calls on blocks, with scalars that may be constants or computed.

// An alpha or a beta.
typedef struct Coefficient {
    Scalar constant;
    const Value *computed; // or NULL
} Coefficient;

typedef struct BlockCall {
    Primitive primitive;
    Settings settings;      // without its scaling
    const Value *a, *b, *c; // those that the routine takes; without `c`, beta is ignored
    Coefficient alpha, beta;
    Shape shape; // of the result
    int device;
} BlockCall;

static inline Coefficient coefficient_of(double number) {
    return (Coefficient){.constant = scalar_real(number)};
}

// The old node's alpha and beta.
void calls_read_coefficients(Splitter *splitter, const Node *node, Coefficient *alpha,
                             Coefficient *beta);

Coefficient calls_conjugate(Splitter *splitter, Coefficient coefficient);

// Converts the factors to the types that the routine takes.
const Value *calls_add(Splitter *splitter, const BlockCall *call);

// joins.c: combines partial results of one shape: first those of each device, there, and then the
// devices'.

typedef struct Join {
    Reduction reduction; // one that gives a value, not a position
    Values pending;
} Join;

// Combines as it goes, so that few partial results are alive at once.
void join_add(Splitter *splitter, Join *join, const Value *partial);

// The whole. Blocks of one result pass their numbers, and so are joined on the devices in
// rotation; a negative number leaves the device open.
const Value *join_finish(Splitter *splitter, Join *join, int block_number);
