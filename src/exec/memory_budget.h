// Keeps a process and its plans within `ulimit -v` and `ulimit -d`. Without such a limit these
// functions do nothing, but for the first.
#pragma once

#include "exec/target.h"

// What OpenBLAS maps for each thread on x86-64, which is no less than on other processors.
#define OPENBLAS_BUFFER_BYTES (129 * MIB)

// Makes threads cheap in address space. With or without a limit, keeps OpenBLAS from starting any
// as it loads, which would spin beside the backend's own, and leaves the number that it may have in
// $OMP_NUM_THREADS. Call it before any thread starts.
Status memory_budget_begin(Error *error);

// Fails if OpenBLAS might hang as it loads.
Status memory_budget_allow_cpu_backend(Error *error);

// Has the backend map what it needs for itself, and lowers the machine's memory to what is then
// left for a plan. The target holds this process's own devices alone.
Status memory_budget_apply(Target *target, Error *error);
