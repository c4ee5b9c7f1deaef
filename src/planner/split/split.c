#include "planner/passes.h"

Status pass_split(Planning *planning, Error *error) {
    (void)planning;
    (void)error;
    return STATUS_OK;
}
