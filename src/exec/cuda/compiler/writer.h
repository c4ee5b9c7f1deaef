// Writes the source of what a kernel reads from its arguments, and of a scalar program's formula.
#pragma once

#include "exec/nest.h"
#include "exec/operands.h"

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

// Writes an INSTRUCTION_APPLY, whose arguments are called v0, v1 and so on.
void writer_application(Writer *writer, const Instruction *instruction);

// Opens the struct that kernels/program.cuh describes, and writes all its members.
void writer_program(Writer *writer, const Nest *nest, const char *name, int unroll);
