// Scans, sorts and searches.
#include "planner/ops/ops.h"

static const Value *argsort_real(Graph *graph, const Value *keys, bool descending) {
    PrimitiveCall sort = {.primitive = PRIMITIVE_SORT,
                          .settings = {.descending = descending},
                          .operands = {keys},
                          .specs = {{DTYPE_INT64, keys->shape}},
                          .result_count = 1};
    return build_primitive(graph, &sort);
}

// Sorts again by keys that count for more; their ties stay in `order`.
static const Value *refine(Graph *graph, const Value *order, const Value *keys, bool descending) {
    int last = keys->shape.rank - 1;
    keys = build_gather(graph, keys, order, last);
    return build_gather(graph, order, argsort_real(graph, keys, descending), last);
}

static const Value *is_nan(Graph *graph, const Value *x) {
    return build_binary(graph, SCALAR_NOT_EQUAL, x, x);
}

const Value *ops_argsort(Graph *graph, const Value *value, bool descending) {
    if (value->shape.sizes[value->shape.rank - 1] == 1)
        return build_full(graph, &value->shape, (Type){DTYPE_INT64, value->weak},
                          scalar_integer(0));
    if (value_kind(value) != KIND_COMPLEX)
        return argsort_real(graph, value, descending);
    const Value *real = build_unary(graph, SCALAR_REAL, value);
    const Value *imaginary = build_unary(
        graph, SCALAR_REAL,
        build_binary(graph, SCALAR_MULTIPLY, value, build_constant(graph, scalar_complex(0, -1))));
    const Value *order =
        refine(graph, argsort_real(graph, imaginary, descending), real, descending);
    // As in NumPy: numbers, then NaN in the imaginary part, in the real part, and in both.
    const Value *group =
        build_where(graph, is_nan(graph, real), build_integer(graph, 2), build_integer(graph, 0));
    group = build_binary(graph, SCALAR_ADD, group, is_nan(graph, imaginary));
    return refine(graph, order, build_cast(graph, group, (Type){DTYPE_INT32, value->weak}), false);
}

const Function order_functions[] = {{0}};
