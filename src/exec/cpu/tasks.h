// The CPU backend's function for each primitive.
#pragma once

#include "exec/operands.h"

typedef Status (*CpuTask)(const Bound *bound, Error *error);

Status cpu_program(const Bound *bound, Error *error); // program.c

// blas.c
Status cpu_gemm(const Bound *bound, Error *error);
Status cpu_trsm(const Bound *bound, Error *error);
Label cpu_library_versions(void);

// lapack.c
Status cpu_potrf(const Bound *bound, Error *error);
Status cpu_getrf(const Bound *bound, Error *error);
Status cpu_permutation(const Bound *bound, Error *error);
