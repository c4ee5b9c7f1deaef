// What the families of operations share, with each other and with the evaluator. A function here
// that can fail reports why, and gives NULL or false.
#pragma once

#include "planner/ops/function.h"

extern const Function solver_functions[];
extern const Function norm_functions[];
extern const Function reduction_functions[];
extern const Function constructor_functions[];

// rules.c: checks that many operations make.

// "step 'W': " and the text, for messages that appear during the run.
const char *ops_message(Graph *graph, const char *format, ...) PRINTF_LIKE(2);

bool ops_check_size(Graph *graph, const Shape *shape);
bool ops_require_matrix(const Call *call, const Argument *argument);
bool ops_require_square(const Call *call, const Argument *argument);

// The axes before the last two of both matrices, broadcast together.
bool ops_broadcast_batches(Graph *graph, const char *name, const Value *a, const Value *b,
                           Shape *batch);

// Counts a negative axis from the end.
bool ops_axis(Graph *graph, Span span, int64_t given, const Shape *shape, int *axis);

// The axes that `axis=` names; all of them if it is absent.
bool ops_axes(const Call *call, const Shape *shape, Axes *axes);

// Puts reduced axes back with size 1 if the call says `keepdims=true`.
const Value *ops_keep_axes(const Call *call, const Value *reduced, Axes axes);

// elementwise.c

// The operator `symbol` on one operand or two.
const Value *ops_operator(Graph *graph, const char *symbol, const Value *a, const Value *b);

// `name` stands for the operation in messages.
const Value *ops_elementwise(Graph *graph, const char *name, ScalarOp op,
                             const Value *const *arguments);

// products.c

const Value *ops_matmul(Graph *graph, const Value *a, const Value *b);

// factors.c: factorisations with their checks. None of these can fail before the run.

typedef enum OnFail { ON_FAIL_ERROR, ON_FAIL_NAN } OnFail;

typedef struct Factors {
    const Value *matrix; // L in its lower triangle, or L and U together
    const Value *pivots; // from 0; NULL if no rows were swapped
    const Value *failed; // a bool for each member, under on_fail=nan
} Factors;

Factors ops_factor_lu(const Call *call, const Value *matrix);
Factors ops_factor_cholesky(const Call *call, const Value *matrix);

// Checks a triangular matrix that `subject` was solved with, and gives Factors.failed.
const Value *ops_check_triangle(const Call *call, const Value *matrix, bool upper,
                                const Value *subject);

// NaN in the members that failed; the value's last `rank` axes are a member's own.
const Value *ops_blank_failed(Graph *graph, const Value *value, const Value *failed, int rank);

// True on one triangle and the diagonal of the last two axes.
const Value *ops_triangle_mask(Graph *graph, const Shape *shape, bool upper);

// inv(triangle) @ right, with the batch axes of `right`.
const Value *ops_solve_triangle(Graph *graph, const Value *triangle, const Value *right,
                                Settings settings);
