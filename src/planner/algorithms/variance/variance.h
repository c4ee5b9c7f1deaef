// What the algorithms for var and std share.
#pragma once

#include "ir/graph/means.h"
#include "ir/graph/value.h"
#include "planner/algorithms/expansion.h"

typedef struct Variance {
    const Value *x;
    Axes axes;
    double freedom;    // the degrees of it
    bool is_deviation; // the root is wanted
} Variance;

static inline Variance variance_of_call(const PrimitiveCall *call) {
    Scalar freedom = {0};
    value_constant(call->operands[1], &freedom);
    return (Variance){call->operands[0], call->settings.reduced, freedom.value.real,
                      call->settings.reduction == REDUCTION_SCALED_NORM};
}

static inline Price variance_price(const Operation *operation, const Conditions *conditions,
                                   double passes, int more_tasks) {
    const Machine *machine = conditions->machine;
    double bytes =
        (double)shape_count(operation->operands[0]) * (double)dtype_size(operation->dtype);
    return (Price){passes * bytes / machine->bytes_per_second + more_tasks * machine->task_seconds};
}
