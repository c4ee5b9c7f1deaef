// Runs a generated kernel on the host, compiled by the C++ compiler that CUDA itself needs.
#pragma once

#include "exec/operands.h"

#include "program_launch.h"

// Each thread runs until it must wait, and so does each block, from the first up or from the last
// down; so where a barrier is missing, one of the two orders reads too early or overwrites too
// soon. Fails if the kernel does not compile, or if its threads wait for each other for good.
Status emulator_run(const Plan *plan, const Bundle *bundle, BundleLaunch launch, bool downwards,
                    Error *error);

// The same for a task of LEAF_SMALL, whose memory is the host's.
Status emulator_run_small(const Bound *bound, bool downwards, Error *error);

// And for a row program, or a task of LEAF_CSR.
Status emulator_run_rows(const Bound *bound, bool downwards, Error *error);

// And for a scalar program.
Status emulator_run_program(const Bound *bound, bool downwards, Error *error);
