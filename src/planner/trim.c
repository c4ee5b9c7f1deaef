#include "planner/passes.h"

Status pass_trim_inputs(Planning *planning, Error *error) {
    (void)planning;
    (void)error;
    return STATUS_OK;
}
