// The members of distributed calls, by ScaLAPACK.
#include "base/module.h"
#include "exec/cpu/blas_threads.h"
#include "exec/cpu/scalapack/module.h"
#include "exec/cpu/tasks.h"

static const ScalapackCalls *scalapack;

Status cpu_load_scalapack(Error *error) {
    if (!module_exists(SCALAPACK_MODULE))
        return error_set(error, STATUS_MACHINE, "this lapipe was built without ScaLAPACK");
    TRY(module_load(SCALAPACK_MODULE, SCALAPACK_SYMBOL, (const void **)&scalapack, error));
    return scalapack->check(error);
}

static Status run(void *bound, int64_t first, int64_t end, Error *error) {
    (void)first;
    (void)end;
    return scalapack->run(bound, error);
}

// As a batch of one, so that OpenBLAS gets its threads.
Status cpu_distributed(const Bound *bound, Error *error) {
    return cpu_each_member(bound, CALLS_LOCKED, run, error);
}
