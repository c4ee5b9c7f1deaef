#include "planner/frontend/functions/ops.h"

#include "ir/graph/trans.h"

#include <inttypes.h>

bool ops_check_size(Graph *graph, const Shape *shape) {
    if (shape->rank > SHAPE_MAX_USER_RANK)
        return graph_fail(graph, "this would have %d axes, and an array has at most %d",
                          shape->rank, SHAPE_MAX_USER_RANK);
    if (!shape_is_countable(shape))
        return graph_fail(graph, "an array of shape %s is too large", shape_text(shape).chars);
    return true;
}

bool ops_require_scalar(const Call *call, const char *parameter) {
    const Argument *argument = call_argument(call, parameter);
    if (!argument->present || argument->value->shape->rank == 0)
        return true;
    return graph_fail_at(call->graph, argument->span, "'%s' must be a scalar, not shape %s",
                         parameter, shape_text(argument->value->shape).chars);
}

bool ops_require_real(const Call *call, const Value *value) {
    return value_kind(value) != KIND_COMPLEX ||
           graph_fail(call->graph, "%s does not take %s values", call->function->name,
                      dtype_names[value_dtype(value)]);
}

static bool require(const Call *call, const Argument *argument, bool fits, const char *wanted) {
    return fits ||
           graph_fail_at(call->graph, argument->span, "%s needs a %s here, not shape %s",
                         call->function->name, wanted, shape_text(argument->value->shape).chars);
}

bool ops_require_matrix(const Call *call, const Argument *argument) {
    return require(call, argument, argument->value->shape->rank >= 2, "matrix");
}

bool ops_require_square(const Call *call, const Argument *argument) {
    return require(call, argument, matrix_is_square(argument->value), "square matrix");
}

bool ops_require_vector(const Call *call, const Argument *argument) {
    return require(call, argument, argument->value->shape->rank == 1, "vector");
}

bool ops_require_weights(const Call *call, const Shape *shape) {
    const Argument *weights = call_argument(call, "weights");
    return !weights->present || shape_equal(weights->value->shape, shape) ||
           graph_fail_at(call->graph, weights->span, "the weights need shape %s, not %s",
                         shape_text(shape).chars, shape_text(weights->value->shape).chars);
}

bool ops_require_unambiguous(const Call *call, const Value *matrix, const Value *right) {
    Graph *graph = call->graph;
    if (matrix->shape->rank <= 2 || right->shape->rank != 2)
        return true;
    graph_error(graph, graph->span,
                "shapes %s and %s are ambiguous in %s: the second could be a vector for "
                "each member, or one matrix for all",
                shape_text(matrix->shape).chars, shape_text(right->shape).chars,
                call->function->name);
    return graph_fail_with_hint(graph,
                                "write b[..., None] for a vector each, or B[None] for one matrix");
}

bool ops_broadcast_batches(Graph *graph, const char *name, const Value *a, const Value *b,
                           Shape *batch) {
    Shape first = shape_leading(a->shape, 2);
    Shape second = shape_leading(b->shape, 2);
    if (shape_broadcast(&first, &second, batch))
        return ops_check_size(graph, batch);
    return graph_fail(graph, "shapes %s and %s do not fit in %s: their batch axes do not broadcast",
                      shape_text(a->shape).chars, shape_text(b->shape).chars, name);
}

bool ops_axis(Graph *graph, Span span, int64_t given, const Shape *shape, int *axis) {
    if (given < -shape->rank || given >= shape->rank)
        return graph_fail_at(graph, span, "there is no axis %" PRId64 " in shape %s", given,
                             shape_text(shape).chars);
    *axis = (int)(given < 0 ? given + shape->rank : given);
    return true;
}

bool ops_axes(const Call *call, const Shape *shape, Axes *axes) {
    const Argument *argument = call_argument(call, "axis");
    *axes = argument->present ? 0 : axes_all(shape->rank);
    for (int i = 0; i < argument->integers.rank; i++) {
        int axis = 0;
        if (!ops_axis(call->graph, argument->span, argument->integers.sizes[i], shape, &axis))
            return false;
        if (axes_have(*axes, axis))
            return graph_fail_at(call->graph, argument->span, "axis %d is named twice", axis);
        *axes |= 1U << axis;
    }
    return true;
}

const Value *ops_in_stored_order(Graph *graph, const Value *x, int *places) {
    int rank = x->shape->rank;
    int axes[SHAPE_MAX_RANK] = {0};
    bool is_permuted = value_is_whole(x) && x->source->shape->rank == rank && !value_is_empty(x) &&
                       shape_long_axes(x->shape) == axes_all(rank);
    for (int place = 0; place < rank; place++) {
        axes[place] = is_permuted ? x->map[place].axis : place;
        places[axes[place]] = place;
    }
    return value_permute(graph, x, axes);
}

const Value *ops_read_along_axis(const Call *call, int *axis) {
    const Value *x = call->arguments[0].value;
    const Argument *given = call_argument(call, "axis");
    *axis = 0;
    if (given->present)
        return ops_axis(call->graph, given->span, given->integer, x->shape, axis) ? x : NULL;
    return ops_flatten(call->graph, x);
}

bool ops_listed_integer(const Call *call, const char *parameter, int index, int64_t *integer) {
    const Argument *argument = call_argument(call, parameter);
    const Value *item = argument->values.count > 0
                            ? argument->values.items[index % argument->values.count]
                            : argument->value;
    Scalar known;
    if (item->shape->rank > 0 || value_kind(item) != KIND_INTEGER || !value_constant(item, &known))
        return graph_fail_at(call->graph, argument->span,
                             "'%s' must be integers that are known before the run", parameter);
    *integer = known.value.integer;
    return true;
}

const Value *ops_keep_axes(const Call *call, const Value *reduced, Axes axes) {
    if (!reduced || !call_argument(call, "keepdims")->integer)
        return reduced;
    return value_add_axes(call->graph, reduced, axes);
}
