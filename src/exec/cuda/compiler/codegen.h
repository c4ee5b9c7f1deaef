// Writes the CUDA source of a scalar program. Needs no CUDA library.
#pragma once

#include "exec/nest.h"
#include "exec/operands.h"

#include "program_launch.h"

// The kernels in the source; the second is there only for a reduction in several parts.
#define CODEGEN_KERNEL "run"
#define CODEGEN_FINISHING_KERNEL "finish"

enum {
    CODEGEN_MAX_WORDS = NEST_MAX_OPERANDS * (PROGRAM_MAX_AXES + 3) + 2 * PROGRAM_MAX_INSTRUCTIONS,
};

typedef struct KernelCall {
    ProgramLaunch launch;
    int64_t words[CODEGEN_MAX_WORDS];
    int word_count;
    int64_t blocks, finishing_blocks; // the latter is 0 if there is no second kernel
} KernelCall;

// Appends the source, and fills in how to call it. The source does not depend on `bound->memory`,
// on constants or, within broad classes, on sizes; so tasks and jobs share kernels.
void codegen_program(const Bound *bound, Text *source, KernelCall *call);

// Appends the source of the kernel for all borders of bodies. Its argument is a BorderLaunch.
void codegen_border(Text *source);
