// Writes the source of what a kernel reads from its arguments, and of a scalar program's formula.
#pragma once

#include "exec/nest.h"
#include "exec/operands.h"

#include "program_launch.h"

typedef struct Writer {
    Bound bound; // its task is the one being written
    // NULL for a kernel of one task, which takes its sizes as arguments. A bundle has them built
    // in.
    const Bundle *bundle;
    Text *source;
    int64_t *words; // the kernel's arguments; what finds no room here is built in too
    int word_count, word_capacity;
    int busy_warps; // with tiles, since the last barrier
} Writer;

// Each gives an expression.
Label writer_word(Writer *writer, int64_t word);
Label writer_stride(Writer *writer, const View *view, int64_t stride);
Label writer_constant(Writer *writer, DType dtype, Wide value);
Label writer_address(Writer *writer, const View *view);
Label writer_in_memory(Writer *writer, const char *type, int64_t offset); // resident or not

// The type that keeps the running state of a reduction. `is_short` if its positions fit an int.
Label writer_accumulator(Reduction reduction, DType dtype, bool is_short);

// Writes the address of a view in device memory, with what is known of its alignment.
void writer_aligned_address(Writer *writer, const View *view, Label address);

// For a size under 2**31.
SizeDivisor writer_divisor(int64_t size);

// Includes the special functions if the program has any. Other kernels are spared the time to read
// them.
void writer_include_functions(Text *source, const Program *program);

// Writes an INSTRUCTION_APPLY, whose arguments are called v0, v1 and so on.
void writer_application(Writer *writer, const Instruction *instruction);

typedef uint32_t Operands; // a set of them, by bit

// Dividing 64-bit numbers is slow on a GPU. The last block may count some way past the end.
static inline bool has_narrow_indices(const Nest *nest) {
    return nest->results * nest->length <= INT32_MAX - 8 * MIB;
}

// Opens the struct that kernels/program.cuh describes, and writes all its members.
void writer_program(Writer *writer, const Nest *nest, const char *name, int unroll,
                    Operands transposed);
