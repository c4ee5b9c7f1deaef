// A scalar program that is being written.
#pragma once

#include "ir/graph/value.h"

// The functions that add an instruction give its index.
typedef struct Draft {
    int length, operand_count;
    const Value *operands[PROGRAM_MAX_OPERANDS];
    Instruction code[PROGRAM_MAX_INSTRUCTIONS];
} Draft;

// Empties it, which is far cheaper than an initialiser.
void draft_begin(Draft *draft);

// Begins as the program of a node.
void draft_take(Draft *draft, const Node *node);

int draft_append(Draft *draft, Instruction instruction);

// The same, unless it works on indices and the draft has it already.
int draft_append_once(Draft *draft, Instruction instruction);

// A load, a position or a gather.
int draft_access(Draft *draft, Instruction access, const Value *value);

// The same, unless the draft has that load or position already.
int draft_access_once(Draft *draft, Instruction access, const Value *value);

int draft_load(Draft *draft, const Value *value);
int draft_constant(Draft *draft, Scalar constant);
int draft_cast(Draft *draft, int argument, DType dtype);
int draft_conjugate_if(Draft *draft, bool conjugated, int argument);
int draft_binary(Draft *draft, ScalarOp op, int left, int right);
int draft_with_integer(Draft *draft, ScalarOp op, int left, int64_t right);
int draft_where(Draft *draft, int condition, int chosen, int otherwise);

// The index along one axis of the space.
int draft_position(Draft *draft, Graph *graph, const Shape *space, int axis);

// A result that holds each element's row-major position, and is never stored.
Result *draft_positions(Graph *graph, const Shape *shape);

// A copy in the arena, as a program over that space.
Program *draft_finish(Arena *arena, const Draft *draft, const Shape *space, Reduction reduction,
                      Axes reduced);

// Makes it the program of a node, in the space and with the reduction that the node has.
void draft_give(const Draft *draft, Graph *graph, Node *node);

// An instruction of another program, with the draft's `numbers` for the earlier ones.
Instruction draft_renumbered(Instruction instruction, const int *numbers);

// A map that is to be computed where its result would have been read.
typedef struct DraftInlining {
    const Node *map;
    const Value *seen;  // its result: the draft's axes, and then any that are gathered
    int rank;           // of the draft's space
    const int *indices; // an instruction for each gathered axis
} DraftInlining;

// Whether it can be, with room left for so many more instructions and operands.
bool draft_can_inline(const Draft *draft, Graph *graph, const DraftInlining *inlining,
                      int instructions, int operands);

// The map's loads become gathers if need be.
int draft_inline(Draft *draft, Graph *graph, const DraftInlining *inlining);
