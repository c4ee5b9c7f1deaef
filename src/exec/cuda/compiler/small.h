// What the writers of the kernels for batches share. Each fills in the struct S, which describes
// the task to its kernel.
#pragma once

#include "exec/cuda/compiler/codegen.h"
#include "ir/gpu.h"

typedef struct SmallWriter {
    const Bound *bound;
    const Task *task;
    Text *source;
    SmallCall *call;
} SmallWriter;

void small_write_constant(const SmallWriter *writer, const char *name, int64_t value);

// Names the type of a batch with the view's strides.
void small_write_matrices(const SmallWriter *writer, const char *name, const View *view);

// The values of PivotFault.
void small_write_faults(const SmallWriter *writer);

// How a factorisation is done, and how its pivots are judged.
void small_write_pivots(const SmallWriter *writer);

// The right-hand sides of a gesv. Gives the view of A, in which a triangle is an upper one.
View small_write_system(const SmallWriter *writer, int probes);

// The right-hand sides of a trsm. Gives the views of task_as_lower_solve.
void small_write_lower_solve(const SmallWriter *writer, View *a, View *b);

// The sizes, matrices and scalars of C = A B.
void small_write_product(const SmallWriter *writer, const View *a, const View *b, const View *c);

// The alpha and beta of a level-3 call.
void small_write_scalars(const SmallWriter *writer);

// Gives each member so many threads and so much shared memory, and sizes the launch. The threads
// are a power of two within a warp, or else whole warps, which are then a thread block.
void small_write_teams(const SmallWriter *writer, int lanes, int64_t member_bytes);

// All of S for a gesvd, syevd or geev.
void small_write_spectrum(const SmallWriter *writer);

// NULL while only the source is wanted.
void *small_address(const SmallWriter *writer, const View *view);

// blocked.c; the first serves gedet too.
void blocked_write_factor(const SmallWriter *writer);
void blocked_write_gesv(const SmallWriter *writer);
void blocked_write_trsm(const SmallWriter *writer);

// pipelined.c: all the source of a gemm of LEAF_BLOCKED.
void pipelined_write_gemm(const SmallWriter *writer);

// small_qr.c
void small_write_geqr(const SmallWriter *writer);
void small_write_gels(const SmallWriter *writer);

// Neighbours that are an odd number of packs apart lie in different banks.
static inline int64_t in_odd_packs(int64_t bytes) {
    return (divide_up(bytes, PACK_BYTES) | 1) * PACK_BYTES;
}
