// What the large triangular solves and factorisations share. lapipe's kernels do the panels, whose
// time in the libraries goes on waiting for one column after another, and products do the updates
// between them.
#pragma once

#include "exec/cuda/libraries/calls.h"

// What the steps of one call share.
typedef struct Steps {
    Enqueue *call;
    bool is_modular; // the large products run on the int8 tensor cores
    unsigned *counters;
} Steps;

// `length` is the most right-hand sides, or rows to be factored, that one kernel gets. The rest of
// the workspace goes to the products.
Status steps_begin(Steps *steps, Enqueue *call, int64_t length, Error *error);

// Sets the task's `info` to 0 for each member.
Status steps_clear_info(const Steps *steps, int32_t **info, Error *error);

// C -= A B, or the part of it that `product` says, whose scalars are ignored.
Status steps_subtract(const Steps *steps, BlasProduct product, Error *error);

// B becomes inv(A) B, for the lower triangle of A with ones on its diagonal. Both are plain.
Status steps_solve_unit(const Steps *steps, Matrix a, Matrix b, Error *error);
