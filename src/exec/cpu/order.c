#include "exec/cpu/tasks.h"

Status cpu_scan(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_sort(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_scatter(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}
