// Divides a host's cores and devices among its ranks, and makes one machine of all their devices.
// All ranks call each function at the same point.
#pragma once

#include "exec/ranks/ranks.h"
#include "exec/target.h"

// Ranks that may run on the very same cores each keep a part of them. Call it before a backend is
// loaded, which counts the cores.
Status binding_share_cores(Ranks *ranks, Error *error);

// As target_choose, for the machine of all the request's ranks. Ranks that have chosen the very
// same devices each keep a part of them, and one at least.
// The library for distributed calls is loaded only if the job `may_factor` a matrix.
Status binding_choose_target(const TargetRequest *request, bool may_factor, Target *target,
                             Error *error);
