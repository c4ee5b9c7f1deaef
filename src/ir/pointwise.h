// Maps in which each point touches only its own elements. Threads that run several such maps on the
// same points need not wait for each other.
#pragma once

#include "ir/plan.h"

// Whether the task is a map whose n-th point has the n-th element of the view, and so of its
// result.
bool pointwise_view(const Task *task, const View *view);

// Whether the body is a loop of maps on the same points, and on scalars, that each point can run to
// its end alone. Gives the number of those points, or 0.
int64_t pointwise_loop_points(const Plan *plan, const PlanBody *body);
