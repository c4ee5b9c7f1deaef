// Writes the CUDA source of scalar programs, bundles and small batches. Needs no CUDA library.
#pragma once

#include "exec/nest.h"
#include "exec/operands.h"
#include "ir/gpu.h"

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
    int64_t blocks, finishing_blocks; // the latter is 0 if there is no second kernel
} KernelCall;

// Appends the source, and fills in how to call it. The source does not depend on `bound->memory`,
// on constants or, within broad classes, on sizes; so tasks and jobs share kernels.
void codegen_program(const Bound *bound, Text *source, KernelCall *call);

enum { ROW_MAX_WORDS = 256, ROW_FINISHING_THREADS = 256 };

typedef struct RowCall {
    int64_t words[ROW_MAX_WORDS]; // the one argument of both kernels
    int64_t blocks, finishing_blocks;
    int threads; // of the first
} RowCall;

// The same for a row program. Its source has the inner sizes built in, and the length of a row that
// is held in registers.
void codegen_rows(const Bound *bound, Text *source, RowCall *call);

// The same for LEAF_CSR. Its source has the number of dense columns built in.
void codegen_sparse(const Bound *bound, Text *source, RowCall *call);

typedef void RowCodegen(const Bound *bound, Text *source, RowCall *call);

// Which of those two writes the task's kernels, or NULL.
static inline RowCodegen *codegen_by_rows(const Task *task) {
    return task->primitive == PRIMITIVE_ROWS ? codegen_rows
           : task->leaf == LEAF_CSR          ? codegen_sparse
                                             : NULL;
}

// Appends the source of the kernel for all boundaries of bodies. Its argument is a BoundaryLaunch.
void codegen_boundary(Text *source);

// The one argument of a bundle's kernel.
typedef struct BundleCall {
    BundleLaunch launch;
    int64_t words[BUNDLE_MAX_WORDS];
} BundleCall;

// Appends the source, and fills in the call's words. The source has the sizes built in, but not the
// constants or the places in memory, as far as the words have room for them.
void codegen_bundle(const Plan *plan, const Bundle *bundle, Text *source, BundleCall *call);

// Whether its kernel counts iterations and looks at the stop word.
bool codegen_bundle_has_bodies(const Plan *plan, const Bundle *bundle);

typedef struct SmallCall {
    SmallLaunch launch; // the kernel's one argument
    int64_t blocks, shared_bytes;
    int64_t finishing_blocks; // of ROW_FINISHING_THREADS; 0 if there is no second kernel
    int threads;
    int resident_blocks; // for which a multiprocessor must have registers; 0 leaves that open
} SmallCall;

// Appends the source, and fills in how to call it. The source has the sizes and strides of a member
// built in, but not the number of members or the places in memory.
void codegen_small(const Bound *bound, Text *source, SmallCall *call);
