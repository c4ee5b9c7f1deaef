// The members of distributed calls, by cuSOLVERMp.
#include "base/module.h"
#include "exec/cuda/session.h"

static const CusolverMpCalls *cusolvermp;

Status distributed_load(Error *error) {
    if (!module_exists(CUSOLVERMP_MODULE))
        return error_set(error, STATUS_MACHINE, "this lapipe was built without cuSOLVERMp");
    return module_load(CUSOLVERMP_MODULE, CUSOLVERMP_SYMBOL, (const void **)&cusolvermp, error);
}

Status distributed_run(Session *session, const Bound *bound, cudaStream_t stream, Error *error) {
    return cusolvermp->run(&session->solver_grid, &session->devices[bound->task->device].nccl,
                           bound, stream, error);
}

Label distributed_describe(const Session *session) {
    return cusolvermp->describe(session->solver_grid);
}
