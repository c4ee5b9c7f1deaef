#include "ir/graph/build.h"

#include "ir/graph/value.h"

const Value *build_full(Graph *graph, const Shape *shape, Type type, Scalar constant) {
    const Value *value = graph_add_value(graph, NODE_CONSTANT, NULL, 0, type, &(Shape){0});
    value->source->node->constant = scalar_convert(constant, type.dtype);
    return value_broadcast(graph, value, shape);
}

const Value *build_zeros(Graph *graph, const Shape *shape, Type type) {
    return build_full(graph, shape, type, scalar_integer(0));
}

const Value *build_constant(Graph *graph, Scalar constant) {
    return build_full(graph, &(Shape){0}, (Type){constant.dtype, true}, constant);
}

const Value *build_bool(Graph *graph, bool truth) {
    return build_constant(graph, scalar_bool(truth));
}

const Value *build_integer(Graph *graph, int64_t integer) {
    return build_constant(graph, scalar_integer(integer));
}

const Value *build_real(Graph *graph, double real) {
    return build_constant(graph, scalar_real(real));
}

const Value *build_positions(Graph *graph, const Shape *shape, int axis) {
    Shape vector = shape_vector(shape->sizes[axis]);
    Type type = {DTYPE_INT64, true};
    const Value *iota = vector.sizes[0] <= 1
                            ? build_zeros(graph, &vector, type)
                            : graph_add_value(graph, NODE_IOTA, NULL, 0, type, &vector);
    return value_append_axes(graph, iota, shape->rank - 1 - axis);
}

const Value *build_flat_positions(Graph *graph, const Shape *shape) {
    if (shape->rank == 0)
        return build_integer(graph, 0);
    const Value *position = build_positions(graph, shape, 0);
    for (int axis = 1; axis < shape->rank; axis++) {
        position = build_multiply(graph, position, build_integer(graph, shape->sizes[axis]));
        position = build_add(graph, position, build_positions(graph, shape, axis));
    }
    return position;
}

const Value *build_diagonal_numbers(Graph *graph, const Shape *shape) {
    return build_subtract(graph, build_positions(graph, shape, shape->rank - 1),
                          build_positions(graph, shape, shape->rank - 2));
}

Type build_common_type(const Value *const *values, int count) {
    Type type = {DTYPE_BOOL, true};
    Kind weak_kind = KIND_BOOL;
    for (int i = 0; i < count; i++) {
        if (!values[i]->weak)
            type = (Type){dtype_promote(type.dtype, value_dtype(values[i])), false};
        else if (value_kind(values[i]) > weak_kind)
            weak_kind = value_kind(values[i]);
    }
    type.dtype = dtype_promote_weak(type.dtype, weak_kind);
    return type;
}

Type build_inexact_type(const Value *const *values, int count) {
    Type type = build_common_type(values, count);
    for (int i = 0; i < count; i++)
        if (!values[i]->weak && !dtype_is_inexact(value_dtype(values[i])))
            type.dtype = dtype_promote(type.dtype, DTYPE_FLOAT64);
    type.dtype = dtype_promote_weak(type.dtype, KIND_REAL);
    return type;
}

// The arguments already have the working type and the result's shape.
static const Value *apply(Graph *graph, ScalarOp op, const Value *const *arguments, Type type) {
    int arity = scalar_ops[op].arity;
    const Shape *shape = arguments[0]->shape;
    if (value_is_empty(arguments[0]))
        return build_zeros(graph, shape, type);
    Scalar constants[SCALAR_MAX_ARITY] = {0};
    int known = 0;
    while (known < arity && value_constant(arguments[known], &constants[known]))
        known++;
    if (op == SCALAR_WHERE && known > 0)
        return value_with_weakness(graph, arguments[constants[0].value.integer ? 1 : 2], type.weak);
    if (known == arity)
        return build_full(graph, shape, type, scalar_op_fold(op, constants, type.dtype));
    const Value *value = graph_add_value(graph, NODE_SCALAR, arguments, arity, type, shape);
    value->source->node->op = op;
    return value;
}

const Value *build_cast(Graph *graph, const Value *value, Type type) {
    if (value_dtype(value) == type.dtype)
        return value_with_weakness(graph, value, type.weak);
    if (value->source->from_rand && value_dtype(value) == DTYPE_FLOAT64 &&
        dtype_is_single(type.dtype))
        value = apply(graph, SCALAR_BELOW_ONE, &value, value_type(value));
    return apply(graph, SCALAR_CAST, &value, type);
}

const Value *build_converted(Graph *graph, const Value *value, DType dtype) {
    return build_cast(graph, value, (Type){dtype, value->weak});
}

const Value *build_inexact(Graph *graph, const Value *value) {
    return build_cast(graph, value, build_inexact_type(&value, 1));
}

const Value *build_widened(Graph *graph, const Value *value) {
    return build_converted(graph, value, dtype_of_kind(value_kind(value)));
}

const Value *build_copy(Graph *graph, const Value *value) {
    return apply(graph, SCALAR_CAST, &value, value_type(value));
}

Type build_working_type(ScalarOp op, const Value *const *arguments) {
    int skipped = op == SCALAR_WHERE;
    Type type = build_common_type(arguments + skipped, scalar_ops[op].arity - skipped);
    if (!scalar_op_takes(op, dtype_kind(type.dtype)))
        type.dtype = dtype_promote_weak(type.dtype, KIND_REAL);
    // NumPy gives int8 for these, which lapipe widens.
    if (type.dtype == DTYPE_BOOL &&
        (op == SCALAR_POWER || op == SCALAR_FLOOR_DIVIDE || op == SCALAR_REMAINDER))
        type.dtype = type.weak ? DTYPE_INT64 : DTYPE_INT32;
    return type;
}

const Value *build_scalar(Graph *graph, ScalarOp op, const Value *const *arguments) {
    const ScalarOpInfo *info = &scalar_ops[op];
    Type working = build_working_type(op, arguments);
    if (op == SCALAR_INVERT && working.dtype == DTYPE_BOOL)
        return build_equal(graph, arguments[0], build_bool(graph, false));
    Shape shape = {0};
    for (int i = 0; i < info->arity; i++)
        shape_broadcast(&shape, arguments[i]->shape, &shape);
    const Value *prepared[SCALAR_MAX_ARITY] = {arguments[0]};
    for (int i = 0; i < info->arity; i++) {
        Type type = op == SCALAR_WHERE && i == 0 ? (Type){DTYPE_BOOL, true} : working;
        prepared[i] = value_broadcast(graph, build_cast(graph, arguments[i], type), &shape);
    }
    Type type = working;
    if (info->yield != YIELD_SAME)
        type.dtype = info->yield == YIELD_BOOL ? DTYPE_BOOL : dtype_real_part(working.dtype);
    return apply(graph, op, prepared, type);
}

const Value *build_unary(Graph *graph, ScalarOp op, const Value *a) {
    return build_scalar(graph, op, (const Value *[SCALAR_MAX_ARITY]){a});
}

const Value *build_binary(Graph *graph, ScalarOp op, const Value *a, const Value *b) {
    return build_scalar(graph, op, (const Value *[SCALAR_MAX_ARITY]){a, b});
}

const Value *build_where(Graph *graph, const Value *condition, const Value *a, const Value *b) {
    return build_scalar(graph, SCALAR_WHERE, (const Value *[]){condition, a, b});
}

const Value *build_gather(Graph *graph, const Value *source, const Value *indices, int axis) {
    int64_t extent = source->shape->sizes[axis];
    Shape shape = *source->shape;
    shape.sizes[axis] = 1;
    shape_broadcast(&shape, indices->shape, &shape);
    Type type = value_type(source);
    Scalar constant = scalar_integer(0);
    if (value_constant(source, &constant) || shape_count(&shape) == 0)
        return build_full(graph, &shape, type, constant);
    // The gathered axis moves to the end, and the indices' own axis takes its place.
    Shape extended = shape_join(shape, shape_vector(extent));
    source = value_move_axis(graph, source, axis, shape.rank - 1);
    const Value *operands[] = {
        value_broadcast(graph, value_add_axes(graph, source, 1U << axis), &extended),
        value_broadcast(graph, build_cast(graph, indices, (Type){DTYPE_INT64, true}), &shape),
    };
    return graph_add_value(graph, NODE_GATHER, operands, 2, type, &shape);
}

// With one element to reduce, the reduction is elementwise.
static const Value *reduce_single(Graph *graph, Reduction reduction, const Value *value,
                                  Axes axes) {
    for (int axis = value->shape->rank - 1; axis >= 0; axis--)
        if (axes_have(axes, axis))
            value = value_select(graph, value, axis, 0);
    if (reduction_gives_position(reduction))
        return build_zeros(graph, value->shape, (Type){DTYPE_INT64, value->weak});
    if (reduction == REDUCTION_SCALED_SQUARES)
        return build_multiply(graph, value, value);
    return reduction_is_norm(reduction) ? build_abs(graph, value) : value;
}

const Value *build_reduce(Graph *graph, Reduction reduction, const Value *value, Axes axes) {
    Shape kept = shape_select(value->shape, ~axes);
    Type type = {reduction_gives_position(reduction) ? DTYPE_INT64 : value_dtype(value),
                 value->weak};
    if (value_is_empty(value))
        return build_full(graph, &kept, type, scalar_integer(reduction == REDUCTION_PRODUCT));
    if (shape_count(&kept) == shape_count(value->shape))
        return reduce_single(graph, reduction, value, axes);
    const Value *result = graph_add_value(graph, NODE_REDUCE, &value, 1, type, &kept);
    result->source->node->reduction = reduction;
    result->source->node->reduced = axes;
    return result;
}

const Value *build_reduce_last(Graph *graph, Reduction reduction, const Value *value, int count) {
    return build_reduce(graph, reduction, value, axes_all(count) << (value->shape->rank - count));
}

void build_check_none(Graph *graph, const Value *offending, Check check, const Value *subject) {
    Scalar constant;
    if (value_constant(offending, &constant) && !constant.value.integer)
        return;
    const Value *count =
        build_reduce(graph, REDUCTION_SUM, build_converted(graph, offending, DTYPE_INT64),
                     axes_all(offending->shape->rank));
    check.kind = CHECK_COUNT;
    check.value_count = 1;
    check.unit = offending->shape->rank > 0 ? check.unit : NULL;
    graph_add_check(graph, check, &count, subject);
}

const Value *build_primitive(Graph *graph, PrimitiveCall *call) {
    int operand_count = 0;
    bool weak = true;
    bool empty = false;
    for (; operand_count < PRIMITIVE_MAX_OPERANDS && call->operands[operand_count];
         operand_count++) {
        weak &= call->operands[operand_count]->weak;
        empty |= value_is_empty(call->operands[operand_count]);
    }
    if (empty) {
        for (int i = 0; i < call->result_count; i++)
            call->results[i] =
                build_zeros(graph, &call->specs[i].shape, (Type){call->specs[i].dtype, weak});
        return call->results[0];
    }
    Node *node =
        graph_add_node(graph, NODE_PRIMITIVE, call->operands, operand_count, call->result_count);
    node->primitive = call->primitive;
    node->call->settings = call->settings;
    node->call->written_in = graph->body;
    node->call->written_level = graph->level;
    node->call->label = primitives[call->primitive].name;
    for (int i = 0; i < call->result_count; i++) {
        node->results[i].dtype = call->specs[i].dtype;
        node->results[i].shape = graph_shape(graph, &call->specs[i].shape);
        call->results[i] = graph_result(graph, &node->results[i], weak);
    }
    return call->results[0];
}
