#include "exec/cpu/tasks.h"

Status cpu_geqrf(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_orgqr(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_gesvd(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_syevd(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_geev(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}
