// A scalar program: what is computed at each point of an index space, with an optional closing
// reduction. All elementwise work is one of these, and fusion is the joining of them.
#pragma once

#include "base/scalar_ops.h"
#include "base/scaled_sum.h"
#include "base/shape.h"

enum {
    PROGRAM_MAX_INSTRUCTIONS = 160,
    PROGRAM_MAX_OPERANDS = 24,
    // Room for one partial result of any reduction.
    PROGRAM_PARTIAL_BYTES = 32,
};

// The operands of a program that fills a part of its result.
enum { PROGRAM_VALUES, PROGRAM_BASE, PROGRAM_PLACES };

typedef enum InstructionKind {
    INSTRUCTION_CONSTANT,
    INSTRUCTION_LOAD,     // the operand's element, widened if its type is narrow
    INSTRUCTION_POSITION, // the offset of the operand's element; the operand has no buffer
    // The operand has one more axis than the space, and argument 0 is the index along it. The
    // index is clamped, so that a job whose range check fails still touches only its own memory.
    // After pass_split there may be up to three such axes, with an argument for each.
    INSTRUCTION_GATHER,
    INSTRUCTION_APPLY,
} InstructionKind;

typedef struct Instruction {
    InstructionKind kind;
    DType dtype;
    ScalarOp op;
    int operand;
    int arguments[SCALAR_MAX_ARITY]; // earlier instructions
    Wide constant;
} Instruction;

static inline bool instruction_has_operand(const Instruction *instruction) {
    return instruction->kind != INSTRUCTION_CONSTANT && instruction->kind != INSTRUCTION_APPLY;
}

// Single-precision sums accumulate in double. In the four that compare, NaN wins, and of equals
// the first does.
typedef enum Reduction {
    REDUCTION_NONE,
    REDUCTION_SUM,
    REDUCTION_PRODUCT,
    REDUCTION_OR,   // of the bits of integers
    REDUCTION_NORM, // the root of the sum of squares of reals, safe from overflow and underflow
    // These are divided by reduction_divisor, and are in range whenever that quotient is.
    REDUCTION_SCALED_SUM,
    REDUCTION_SCALED_SQUARES, // of reals
    REDUCTION_SCALED_NORM,
    REDUCTION_MIN,
    REDUCTION_MAX,
    REDUCTION_ARGMIN, // the row-major position within the reduced axes
    REDUCTION_ARGMAX,
    REDUCTION_COUNT,
} Reduction;

typedef struct Program {
    Shape space;
    const Instruction *code; // the last one gives the value
    int length;
    Reduction reduction;
    Axes reduced; // the result has the other axes
    // Each result is reduced in at most this many parts, joined in order. They follow from the
    // shape alone, so the bits of a sum do not depend on the machine's load or its number of cores.
    int64_t parts;
    // The result has one more axis than the space, and operand PROGRAM_PLACES holds the index along
    // it, which is clamped as a gather's is.
    bool is_placed;
} Program;

// The `parts` for its space and its reduced axes.
int64_t program_choose_parts(const Program *program);

static inline const char *reduction_name(Reduction reduction) {
    static const char *const names[REDUCTION_COUNT] = {
        [REDUCTION_NONE] = "",           [REDUCTION_SUM] = "sum",
        [REDUCTION_PRODUCT] = "prod",    [REDUCTION_NORM] = "norm",
        [REDUCTION_MIN] = "min",         [REDUCTION_MAX] = "max",
        [REDUCTION_ARGMIN] = "argmin",   [REDUCTION_ARGMAX] = "argmax",
        [REDUCTION_SCALED_SUM] = "mean", [REDUCTION_SCALED_SQUARES] = "var",
        [REDUCTION_SCALED_NORM] = "std", [REDUCTION_OR] = "or",
    };
    return names[reduction];
}

static inline bool reduction_is_scaled(Reduction reduction) {
    return reduction >= REDUCTION_SCALED_SUM && reduction <= REDUCTION_SCALED_NORM;
}

// A power of two near the number of terms, or for a norm near its root, so that dividing is exact.
// It is 1 for the reductions that are not scaled.
static inline double reduction_divisor(Reduction reduction, const Shape *space, Axes reduced) {
    if (!reduction_is_scaled(reduction))
        return 1;
    Shape terms = shape_select(space, reduced);
    return scaled_sum_divisor(shape_count(&terms), reduction == REDUCTION_SCALED_NORM);
}

static inline bool reduction_is_norm(Reduction reduction) {
    return reduction == REDUCTION_NORM || reduction == REDUCTION_SCALED_NORM;
}

static inline bool reduction_gives_position(Reduction reduction) {
    return reduction == REDUCTION_ARGMIN || reduction == REDUCTION_ARGMAX;
}
