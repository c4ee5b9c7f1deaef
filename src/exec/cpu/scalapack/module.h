// The distributed calls of the CPU backend. They are a module, so that nothing else needs
// ScaLAPACK.
#pragma once

#include "base/error.h"
#include "exec/operands.h"

#define SCALAPACK_MODULE "scalapack"
#define SCALAPACK_SYMBOL "lapipe_scalapack"

// MPI has been started.
typedef struct ScalapackCalls {
    const char *version; // of the lapipe that it was built for

    // Fails if MPI would not let the library call it beside lapipe's own threads.
    Status (*check)(Error *error);
    // All ranks call it together, each for its member.
    Status (*run)(const Bound *bound, Error *error);
} ScalapackCalls;
