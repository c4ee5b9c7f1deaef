#include "exec/cuda/libraries/calls.h"

Status cuda_geqrf(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_orgqr(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_gesvd(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_syevd(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_geev(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}
