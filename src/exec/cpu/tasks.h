// The CPU backend's function for each primitive.
#pragma once

#include "exec/operands.h"

typedef Status (*CpuTask)(const Bound *bound, Error *error);

// Calls that of the task's primitive.
Status cpu_run_task(const Bound *bound, Error *error);

Status cpu_program(const Bound *bound, Error *error); // program.c

// blas.c
Status cpu_gemm(const Bound *bound, Error *error);
Status cpu_symmetric(const Bound *bound, Error *error);  // symm, syrk and syr2k
Status cpu_triangular(const Bound *bound, Error *error); // trmm and trsm

// Solves with what getrf, or potrf, left of a matrix; rows are swapped already, and there are no
// gaps. OpenBLAS's getrs would wake its threads for the smallest system.
void cpu_solve_factored(DType dtype, bool definite, int order, int columns, const void *factors,
                        void *right);

// blas_threads.c: after this, OpenBLAS maps no more as long as one thread at a time calls it.
Status cpu_reserve_buffers(int ordinal, Error *error);

// lapack.c
Status cpu_potrf(const Bound *bound, Error *error);
Status cpu_getrf(const Bound *bound, Error *error);
Status cpu_permutation(const Bound *bound, Error *error);

Status cpu_gesv(const Bound *bound, Error *error); // gesv.c

// decompositions.c
Status cpu_geqrf(const Bound *bound, Error *error);
Status cpu_orgqr(const Bound *bound, Error *error);
Status cpu_gesvd(const Bound *bound, Error *error);
Status cpu_syevd(const Bound *bound, Error *error);
Status cpu_geev(const Bound *bound, Error *error);

// order.c
Status cpu_scan(const Bound *bound, Error *error);
Status cpu_sort(const Bound *bound, Error *error);
Status cpu_scatter(const Bound *bound, Error *error);

// shuffle.c: sets the task that follows each of the segment's, and gives the first; NO_TASK for
// want of memory. The last is followed by the number after the segment.
int cpu_shuffle(const Plan *plan, const Segment *segment, uint64_t seed, int *successors);
