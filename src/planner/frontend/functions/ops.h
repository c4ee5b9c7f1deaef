// What the families of operations share, with each other and with the evaluator. A function here
// that can fail reports why, and gives NULL or false.
#pragma once

#include "ir/graph/arrays.h"
#include "planner/frontend/functions/function.h"

extern const Function level3_functions[];
extern const Function solver_functions[];
extern const Function decomposition_functions[];
extern const Function product_functions[];
extern const Function part_functions[];
extern const Function norm_functions[];
extern const Function math_functions[];
extern const Function special_functions[];
extern const Function reduction_functions[];
extern const Function statistics_functions[];
extern const Function sample_functions[];
extern const Function order_functions[];
extern const Function fourier_functions[];
extern const Function shape_functions[];
extern const Function rearrangement_functions[];
extern const Function constructor_functions[];
extern const Function random_functions[];

// rules.c: checks that many operations make.

bool ops_check_size(Graph *graph, const Shape *shape);
bool ops_require_scalar(const Call *call, const char *parameter);
bool ops_require_real(const Call *call, const Value *value); // integers and bools too
bool ops_require_vector(const Call *call, const Argument *argument);
bool ops_require_matrix(const Call *call, const Argument *argument);
bool ops_require_square(const Call *call, const Argument *argument);

bool ops_require_weights(const Call *call, const Shape *shape); // if the call has any

// Refuses a batch of matrices against a right-hand side of two axes.
bool ops_require_unambiguous(const Call *call, const Value *matrix, const Value *right);

// The axes before the last two of both matrices, broadcast together.
bool ops_broadcast_batches(Graph *graph, const char *name, const Value *a, const Value *b,
                           Shape *batch);

// Counts a negative axis from the end.
bool ops_axis(Graph *graph, Span span, int64_t given, const Shape *shape, int *axis);

// The axes that `axis=` names; all of them if it is absent.
bool ops_axes(const Call *call, const Shape *shape, Axes *axes);

// The first argument and the axis that `axis=` names; without one, the argument as a vector.
const Value *ops_read_along_axis(const Call *call, int *axis);

// An item, in row-major order, of a list that must be of integers known before the run. The index
// wraps, so that a shorter list is repeated.
bool ops_listed_integer(const Call *call, const char *parameter, int index, int64_t *integer);

// Integers and bools add up and multiply as int64.
static inline const Value *ops_summable(Graph *graph, const Value *x) {
    return dtype_is_inexact(value_dtype(x)) ? x : build_converted(graph, x, DTYPE_INT64);
}

// The value with its axes in the order in which they are stored, where that spares a copy.
// `places` gets the new place of each axis.
const Value *ops_in_stored_order(Graph *graph, const Value *x, int *places);

// Puts reduced axes back with size 1 if the call says `keepdims=true`.
const Value *ops_keep_axes(const Call *call, const Value *reduced, Axes axes);

// elementwise.c

// The operator `symbol` on one operand or two.
const Value *ops_operator(Graph *graph, const char *symbol, const Value *a, const Value *b);

// `name` stands for the operation in messages.
const Value *ops_elementwise(Graph *graph, const char *name, ScalarOp op,
                             const Value *const *arguments);

// math.c

// The variant is the scalar operation, and the parameters are its arguments.
const Value *ops_build_operation(Call *call);

#define OPERATION(function_name, op, text, ...)                                                    \
    {                                                                                              \
        .name = (function_name), .help = (text), .parameters = {__VA_ARGS__}, .variant = (op),     \
        .build = ops_build_operation                                                               \
    }
#define UNARY(function_name, op, text) OPERATION(function_name, op, text, ARRAY("x"))

// products.c

const Value *ops_matmul(Graph *graph, const Value *a, const Value *b);
const Value *products_build_einsum(Call *call); // in einsum.c

// The vector of a matrix that `diag` or `eye` has made, or NULL.
const Value *ops_diagonal_given(Graph *graph, const Value *matrix);

// order.c

// How many elements of the vector come before each key, with those that equal it if `right`.
// It is 0 for NaN.
const Value *ops_bisect(Graph *graph, const Value *sorted, const Value *keys, bool right);

// Fails the job unless the vector is sorted, if `subject` is computed.
void ops_check_sorted(Graph *graph, const Value *x, const char *name, const Value *subject);

// rearrangements.c

// op(x[i + 1], x[i]) along an axis.
const Value *ops_of_neighbours(Graph *graph, ScalarOp op, const Value *x, int axis);

// shapes.c

const Value *ops_flatten(Graph *graph, const Value *value);

// The value is not empty, and `shift` is a weak integer.
const Value *ops_roll(Graph *graph, const Value *value, const Value *shift, int axis);

// The parts have one type and, but for `axis`, one shape. `label` is not copied.
const Value *ops_join(Graph *graph, const char *label, const Values *parts, int axis);

// constructors.c

#define SHAPE                                                                                      \
    { .name = "shape", .kind = PARAMETER_INTEGERS }

// Reports a negative size, or too many elements.
bool constructors_check_shape(const Call *call, const Shape *shape);

// As linspace, for a vector's shape, and in 64 bits.
const Value *constructors_space_evenly(Graph *graph, const Value *start, const Value *stop,
                                       const Shape *shape, bool endpoint);
