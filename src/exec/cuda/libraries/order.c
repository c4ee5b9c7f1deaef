#include "exec/cuda/libraries/calls.h"

Status cuda_scan(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_sort(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_scatter(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}
