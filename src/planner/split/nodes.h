// Makes the nodes that work on blocks. All are appended to the graph.
#pragma once

#include "planner/split/splitter.h"

// A node like an old one, without operands. The caller gives its results their shapes.
Node *nodes_add_like(Splitter *splitter, const Node *model, int device);

// A primitive with one result.
Node *nodes_add_call(Splitter *splitter, Site site, Primitive primitive, DType dtype,
                     const Shape *shape);

void nodes_add_operand(Splitter *splitter, Node *node, const Value *operand);

const Value *nodes_add_copy(Splitter *splitter, Site site, const Value *value);

// Copies the values into a part of an array of that shape; `base` gives the rest, or is NULL.
Node *nodes_add_window(Splitter *splitter, Site site, const Value *values, const Value *base,
                       const Shape *shape, const AxisSource *window);

const Value *nodes_add_fill(Splitter *splitter, Site site, Scalar constant, const Shape *shape);

// A scalar program that is being written. Each function gives the number of its instruction.
typedef struct Formula {
    int length, operand_count;
    const Value *operands[PROGRAM_MAX_OPERANDS];
    Instruction code[PROGRAM_MAX_INSTRUCTIONS];
} Formula;

// Empties it, which is far cheaper than an initialiser.
void formula_begin(Formula *formula);

int formula_append(Formula *formula, Instruction instruction);

// A load, a position or a gather.
int formula_access(Formula *formula, Instruction access, const Value *value);

int formula_load(Formula *formula, const Value *value);
int formula_constant(Formula *formula, Scalar constant);
int formula_cast(Formula *formula, int argument, DType dtype);
int formula_binary(Formula *formula, ScalarOp op, int left, int right);
int formula_where(Formula *formula, int condition, int chosen, int otherwise);

// The index along one axis of the space.
int formula_position(Formula *formula, Graph *graph, const Shape *space, int axis);

const Value *nodes_add_map(Splitter *splitter, Site site, const Formula *formula,
                           const Shape *space);
const Value *nodes_add_reduction(Splitter *splitter, Site site, const Formula *formula,
                                 const Shape *space, Reduction reduction, Axes reduced);

// The value itself, if it has that type.
const Value *nodes_add_cast(Splitter *splitter, Site site, const Value *value, DType dtype);

static inline const Value *nodes_result(Splitter *splitter, Node *node) {
    return graph_result(splitter->graph, node->results, false);
}
