#include "planner/passes.h"

Status pass_rewrite(Planning *planning, Error *error) {
    (void)planning;
    (void)error;
    return STATUS_OK;
}
