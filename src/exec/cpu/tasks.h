// The CPU backend's function for each primitive.
#pragma once

#include "exec/operands.h"

typedef Status (*CpuTask)(const Bound *bound, Error *error);

// Calls that of the task's primitive.
Status cpu_run_task(const Bound *bound, Error *error);

Status cpu_program(const Bound *bound, Error *error); // program.c
Status cpu_rows(const Bound *bound, Error *error);    // rows.c

Status cpu_gemm(const Bound *bound, Error *error); // gemm.c

// symmetric.c
Status cpu_symm(const Bound *bound, Error *error);
Status cpu_rank_update(const Bound *bound, Error *error); // syrk and syr2k

// triangular.c
Status cpu_trmm(const Bound *bound, Error *error);
Status cpu_trsm(const Bound *bound, Error *error);

// Solves with what getrf, or potrf, left of a small matrix; rows are swapped already, and there are
// no gaps.
void cpu_solve_factored(DType dtype, bool definite, int order, int columns, const void *factors,
                        void *right);

// lapack.c
Status cpu_factor(const Bound *bound, Error *error); // potrf and getrf
Status cpu_permutation(const Bound *bound, Error *error);

Status cpu_gesv(const Bound *bound, Error *error); // gesv.c; a factor too

// decompositions.c
Status cpu_householder(const Bound *bound, Error *error); // geqrf and orgqr
Status cpu_spectrum(const Bound *bound, Error *error);    // gesvd, syevd and geev

// distributed.c: for any primitive with LEAF_DISTRIBUTED.
Status cpu_load_scalapack(Error *error);
Status cpu_distributed(const Bound *bound, Error *error);

// fourier.c
Status cpu_fourier(const Bound *bound, Error *error); // fft and irfft
Label cpu_fourier_version(void);                      // empty unless FFTW has been loaded

// sparse.c
Status cpu_spmm(const Bound *bound, Error *error);
Status cpu_spreduce(const Bound *bound, Error *error);

Status cpu_scan(const Bound *bound, Error *error);    // scan.c
Status cpu_sort(const Bound *bound, Error *error);    // sort.c
Status cpu_merge(const Bound *bound, Error *error);   // merge.c
Status cpu_scatter(const Bound *bound, Error *error); // scatter.c

// shuffle.c: sets the task that follows each of the segment's, and gives the first; NO_TASK for
// want of memory. The last is followed by the number after the segment.
int cpu_shuffle(const Plan *plan, const Segment *segment, uint64_t seed, int *successors);
