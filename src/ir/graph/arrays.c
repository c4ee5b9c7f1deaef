#include "ir/graph/arrays.h"

#include <string.h>

#include "ir/graph/meaning.h"

Shape matrix_product_shape(const Value *a, const Value *b) {
    Shape batch = shape_leading(a->shape, 2);
    Shape other = shape_leading(b->shape, 2);
    shape_broadcast(&batch, &other, &batch);
    return shape_join(batch, shape_matrix(shape_rows(a->shape), shape_columns(b->shape)));
}

const Value *build_matmul(Graph *graph, const Value *a, const Value *b) {
    Shape shape = matrix_product_shape(a, b);
    Shape batch = shape_leading(&shape, 2);
    // A row times a column is a sum, which fuses with what made its operands.
    if (shape_rows(&shape) == 1 && shape_columns(&shape) == 1) {
        const Value *terms = build_multiply(graph, a, value_transpose(graph, b));
        return value_append_axes(graph, build_reduce_last(graph, REDUCTION_SUM, terms, 1), 1);
    }
    return build_primitive(graph, &(PrimitiveCall){
                                      .primitive = PRIMITIVE_GEMM,
                                      .operands = {value_broadcast_batch(graph, a, &batch),
                                                   value_broadcast_batch(graph, b, &batch)},
                                      .specs = {{value_dtype(a), shape}},
                                      .result_count = 1,
                                  });
}

const Value *build_triangle_mask(Graph *graph, const Shape *shape, bool upper, int64_t k) {
    const Value *numbers = build_diagonal_numbers(graph, shape);
    const Value *edge = build_integer(graph, k);
    const Value *mask = build_less_equal(graph, upper ? edge : numbers, upper ? numbers : edge);
    if (upper ? k >= 0 : k <= 0)
        meaning_declare(graph, mask, upper ? TRAIT_UPPER : TRAIT_LOWER);
    return mask;
}

const Value *build_diagonal_mask(Graph *graph, const Shape *shape, int64_t k) {
    const Value *mask =
        build_equal(graph, build_diagonal_numbers(graph, shape), build_integer(graph, k));
    meaning_declare(graph, mask, k == 0 ? TRAIT_IDENTITY : k < 0 ? TRAIT_LOWER : TRAIT_UPPER);
    return mask;
}

const Value *build_identity(Graph *graph, int64_t size) {
    Shape shape = shape_matrix(size, size);
    return build_cast(graph, build_diagonal_mask(graph, &shape, 0), (Type){DTYPE_FLOAT64, true});
}

const Value *build_members_or_zero(Graph *graph, const Value *condition, const Value *matrix) {
    return build_zero_unless(graph, value_append_axes(graph, condition, 2), matrix);
}

const Value *build_largest_part(Graph *graph, const Value *value, Axes axes) {
    const Value *parts = build_abs(graph, build_real_part(graph, value));
    if (value_kind(value) == KIND_COMPLEX)
        parts = build_maximum(graph, parts, build_abs(graph, build_imaginary_part(graph, value)));
    return build_reduce(graph, REDUCTION_MAX, parts, axes);
}

const Value *build_member_norms(Graph *graph, const Value *matrix) {
    if (value_kind(matrix) == KIND_COMPLEX)
        matrix = build_abs(graph, matrix);
    return build_reduce_last(graph, REDUCTION_NORM, matrix, 2);
}

// The map to `shape` from `old`, if the two differ only by axes of size 1.
static bool map_past_ones(const Shape *old, const Shape *shape, AxisSource *map) {
    int next = 0;
    for (int axis = 0; axis < old->rank; axis++) {
        map[axis] = (AxisSource){.axis = NO_AXIS};
        if (old->sizes[axis] == 1)
            continue;
        while (next < shape->rank && shape->sizes[next] == 1)
            next++;
        if (next == shape->rank || shape->sizes[next] != old->sizes[axis])
            return false;
        map[axis] = value_identity_map[next++];
    }
    return true;
}

const Value *build_reshaped(Graph *graph, const Value *value, const Shape *shape) {
    Scalar constant = scalar_integer(0);
    if (value_constant(value, &constant) || value_is_empty(value))
        return build_full(graph, shape, value_type(value), constant);
    AxisSource map[SHAPE_MAX_RANK] = {0};
    if (map_past_ones(value->shape, shape, map))
        return value_remap(graph, value, shape, map);
    const Value *plain = value->conjugated ? value_conjugate(graph, value) : value;
    Node *node = graph_add_copy(graph, plain, shape, "reshape");
    node->destination = DESTINATION_RESHAPED;
    const Value *reshaped = graph_result(graph, node->results, value->weak);
    return value->conjugated ? value_conjugate(graph, reshaped) : reshaped;
}

const Value *build_window(Graph *graph, const Value *base, const Shape *shape,
                          const AxisSource *map, const Value *values, const char *label) {
    Node *node = graph_add_window(graph, values, base, shape, map, label);
    return graph_result(graph, node->results, values->weak && (!base || base->weak));
}

const Value *build_update(Graph *graph, const Value *base, const AxisSource *map,
                          const Value *values) {
    if (value_is_empty(values))
        return value_with_weakness(graph, base, base->weak && values->weak);
    bool covered = shape_count(values->shape) == shape_count(base->shape);
    const Value *updated =
        build_window(graph, covered ? NULL : base, base->shape, map, values, "update");
    return value_with_weakness(graph, updated, base->weak && values->weak);
}

static const Value *sort_real(Graph *graph, const Value *keys, Settings settings) {
    if (value_dtype(keys) == DTYPE_BOOL)
        keys = build_converted(graph, keys, DTYPE_INT32);
    PrimitiveCall sort = {
        .primitive = PRIMITIVE_SORT,
        .settings = settings,
        .operands = {keys},
        .specs = {{settings.gives_keys ? value_dtype(keys) : DTYPE_INT64, *keys->shape}},
        .result_count = 1};
    return build_primitive(graph, &sort);
}

static const Value *argsort_real(Graph *graph, const Value *keys, bool descending) {
    return sort_real(graph, keys, (Settings){.descending = descending});
}

// Sorts again by keys that count for more; their ties stay in `order`.
static const Value *refine(Graph *graph, const Value *order, const Value *keys, bool descending) {
    int last = keys->shape->rank - 1;
    keys = build_gather(graph, keys, order, last);
    return build_gather(graph, order, argsort_real(graph, keys, descending), last);
}

const Value *build_joined(Graph *graph, const Value *first, const Value *second, int axis) {
    Shape shape = *first->shape;
    shape.sizes[axis] += second->shape->sizes[axis];
    AxisSource map[SHAPE_MAX_RANK];
    memcpy(map, value_identity_map, sizeof map);
    const Value *joined = build_window(graph, NULL, &shape, map, first, "stack");
    map[axis].start = first->shape->sizes[axis];
    return build_window(graph, joined, &shape, map, second, "stack");
}

const Value *build_all(Graph *graph, const Value *condition) {
    return build_reduce(graph, REDUCTION_MIN, condition, axes_all(condition->shape->rank));
}

const Value *build_is_nan(Graph *graph, const Value *x) {
    return build_not_equal(graph, x, x);
}

const Value *build_argsort(Graph *graph, const Value *value, bool descending) {
    if (value->shape->sizes[value->shape->rank - 1] == 1)
        return build_zeros(graph, value->shape, (Type){DTYPE_INT64, value->weak});
    if (value_kind(value) != KIND_COMPLEX)
        return argsort_real(graph, value, descending);
    const Value *real = build_real_part(graph, value);
    const Value *imaginary = build_imaginary_part(graph, value);
    const Value *order =
        refine(graph, argsort_real(graph, imaginary, descending), real, descending);
    // As in NumPy: numbers, then NaN in the imaginary part, in the real part, and in both.
    const Value *group =
        build_zero_unless(graph, build_is_nan(graph, real), build_integer(graph, 2));
    group = build_add(graph, group, build_is_nan(graph, imaginary));
    return refine(graph, order, build_cast(graph, group, (Type){DTYPE_INT32, value->weak}), false);
}

const Value *build_sorted(Graph *graph, const Value *value, bool descending) {
    int last = value->shape->rank - 1;
    if (value->shape->sizes[last] == 1)
        return value;
    if (value_kind(value) == KIND_COMPLEX)
        return build_gather(graph, value, build_argsort(graph, value, descending), last);
    Settings settings = {.descending = descending, .gives_keys = true};
    return build_cast(graph, sort_real(graph, value, settings), value_type(value));
}
