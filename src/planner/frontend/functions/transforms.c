#include "planner/frontend/functions/transforms.h"

#include "planner/frontend/functions/ops.h"

#include <string.h>

static const Value *resized(Graph *graph, const Value *x, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (x->shape->sizes[axis] > shape->sizes[axis])
            x = value_slice(graph, x, axis, 0, shape->sizes[axis]);
    if (shape_equal(x->shape, shape))
        return x;
    return build_update(graph, build_zeros(graph, shape, value_type(x)), value_identity_map, x);
}

static const Value *scaled(Graph *graph, const Value *x, double scale) {
    return scale == 1 ? x : build_multiply(graph, x, build_real(graph, scale));
}

// Element k is x[-k].
static const Value *mirrored(Graph *graph, const Value *x, int axis) {
    const Value *k = build_positions(graph, x->shape, axis);
    const Value *opposite = build_subtract(graph, build_integer(graph, x->shape->sizes[axis]), k);
    const Value *indices = build_where(graph, k, opposite, k);
    return build_gather(graph, x, value_add_axes(graph, indices, axes_all(axis)), axis);
}

// The frequencies 0 and n / 2 of a half spectrum are their own negatives. NumPy ignores whatever is
// not Hermitian there, while cuFFT's result would be undefined. This also scales it.
static const Value *made_hermitian(Graph *graph, const Value *x, Axes axes, int half_axis,
                                   int64_t length, double scale) {
    bool has_nyquist = length % 2 == 0;
    Axes others = axes & ~(1U << half_axis);
    if (!others) {
        const Value *k = build_positions(graph, x->shape, half_axis);
        const Value *is_real = build_equal(graph, k, build_integer(graph, 0));
        if (has_nyquist)
            is_real =
                build_or(graph, is_real, build_equal(graph, k, build_integer(graph, length / 2)));
        return scaled(graph, build_where(graph, is_real, build_real_part(graph, x), x), scale);
    }
    x = scaled(graph, x, scale);
    AxisSource window[SHAPE_MAX_RANK];
    memcpy(window, value_identity_map, sizeof window);
    window[half_axis].step = length / 2;
    Shape shape = *x->shape;
    shape.sizes[half_axis] = 1 + has_nyquist;
    const Value *planes = value_remap(graph, x, &shape, window);
    const Value *opposite = planes;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes_have(others, axis))
            opposite = mirrored(graph, opposite, axis);
    const Value *mean = build_add(graph, scaled(graph, planes, 0.5),
                                  scaled(graph, value_conjugate(graph, opposite), 0.5));
    // So that the update does not read the array, and can be done in place.
    mean->source->node->stands_alone = true;
    return build_update(graph, x, window, mean);
}

// On an H100 cuFFT takes strided signals of these lengths nearly as fast as contiguous ones. Longer
// ones take up to eight times as long, which is more than two transpositions do.
static bool suits_strides(const Shape *shape, Axes axes, bool is_real) {
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t length = shape->sizes[axis];
        bool is_power_of_two = (length & (length - 1)) == 0;
        if (axes_have(axes, axis) && length > (!is_power_of_two ? 256 : is_real ? 512 : 4096))
            return false;
    }
    return true;
}

// An order of the axes with the transformed ones first or last, and a half spectrum's last among
// them. If x is stored in such an order, it needs no copy.
static void choose_order(Graph *graph, const Value *x, Axes axes, int half_axis,
                         bool may_come_first, int *order) {
    int rank = x->shape->rank;
    int places[SHAPE_MAX_RANK] = {0};
    int stored[SHAPE_MAX_RANK] = {0};
    ops_in_stored_order(graph, x, places);
    Axes before_batch = 0;
    Axes batch = shape_long_axes(x->shape) & ~axes;
    for (int axis = 0; axis < rank; axis++)
        stored[places[axis]] = axis;
    for (int place = 0; place < rank && !axes_have(batch, stored[place]); place++)
        before_batch |= 1U << stored[place];
    Axes half = half_axis == NO_AXIS ? 0 : 1U << half_axis;
    bool come_first = may_come_first && (axes & ~before_batch) == 0;
    Axes groups[] = {come_first ? 0 : ~axes, axes & ~half, half, come_first ? ~axes : 0};
    for (size_t group = 0; group < COUNT_OF(groups); group++)
        for (int place = 0; place < rank; place++)
            if (axes_have(groups[group], stored[place]))
                *order++ = stored[place];
}

// One primitive, over some of the transform's axes.
static const Value *call_primitive(Graph *graph, const Transform *transform, FourierKind kind,
                                   Axes axes, const Value *x) {
    bool is_real = kind == FOURIER_FROM_REAL || kind == FOURIER_TO_REAL;
    int half_axis = transform->half_axis;
    int64_t length = transform->shape.sizes[half_axis];
    int order[SHAPE_MAX_RANK] = {0};
    int places[SHAPE_MAX_RANK] = {0};
    choose_order(graph, x, axes, is_real ? half_axis : NO_AXIS,
                 suits_strides(&transform->shape, axes, is_real), order);
    Settings settings = {.inverse = kind == FOURIER_INVERSE,
                         .odd = kind == FOURIER_TO_REAL && length % 2 == 1};
    for (int place = 0; place < x->shape->rank; place++) {
        places[order[place]] = place;
        settings.reduced |= (Axes)axes_have(axes, order[place]) << place;
    }
    x = value_permute(graph, x, order);
    DType dtype = dtype_promote(value_dtype(x), DTYPE_COMPLEX64);
    PrimitiveCall call = {PRIMITIVE_FFT, settings, .operands = {x},
                          .specs = {{dtype, *x->shape}, {dtype_real_part(dtype), *x->shape}},
                          .result_count = 1};
    if (kind == FOURIER_TO_REAL) {
        call.primitive = PRIMITIVE_IRFFT;
        call.operands[0] =
            made_hermitian(graph, x, settings.reduced, places[half_axis], length, transform->scale);
        call.result_count = 2;
    }
    int last = call.result_count - 1;
    if (is_real)
        call.specs[last].shape.sizes[places[half_axis]] = fourier_stored_length(kind, length, true);
    build_primitive(graph, &call);
    return value_permute(graph, call.results[last], places);
}

// The last of the axes, up to `count`.
static Axes last_axes(Axes axes, int count) {
    while (__builtin_popcount(axes) > count)
        axes &= axes - 1;
    return axes;
}

// It is scaled only if it ends in an irfft. A transform of length 1 changes nothing.
static const Value *call_primitives(Graph *graph, const Transform *transform, const Value *x) {
    FourierKind kind = transform->kind;
    Axes axes = transform->axes & shape_long_axes(&transform->shape);
    Axes half = 1U << transform->half_axis;
    Axes with_half = 0; // those of the primitive that takes or gives real numbers
    if ((kind == FOURIER_FROM_REAL || kind == FOURIER_TO_REAL) && (axes & half))
        with_half = half | last_axes(axes & ~half, FOURIER_MAX_RANK - 1);
    if (kind == FOURIER_FROM_REAL && with_half)
        x = call_primitive(graph, transform, kind, with_half, x);
    else if (!dtype_is_complex(value_dtype(x)))
        x = build_converted(graph, x, dtype_promote(value_dtype(x), DTYPE_COMPLEX64));
    bool is_inverse = kind == FOURIER_INVERSE || kind == FOURIER_TO_REAL;
    for (axes &= ~with_half; axes; axes &= ~last_axes(axes, FOURIER_MAX_RANK))
        x = call_primitive(graph, transform, is_inverse ? FOURIER_INVERSE : FOURIER_FORWARD,
                           last_axes(axes, FOURIER_MAX_RANK), x);
    if (kind != FOURIER_TO_REAL)
        return x;
    return with_half ? call_primitive(graph, transform, kind, with_half, x)
                     : build_real_part(graph, x);
}

const Value *transform_build(Graph *graph, const Transform *transform, const Value *x) {
    Shape shape = transform->shape;
    int64_t *length = &shape.sizes[transform->half_axis];
    *length = fourier_stored_length(transform->kind, *length, false);
    x = build_inexact(graph, x);
    // The scale costs no pass over memory where a program writes the operand anyway: the copy that
    // an irfft destroys, a filter's product, or a conversion. Otherwise a later one may take it.
    if (transform->kind == FOURIER_TO_REAL && *length > 1)
        return call_primitives(graph, transform, resized(graph, x, &shape));
    bool is_converted = transform->kind != FOURIER_FROM_REAL && value_kind(x) != KIND_COMPLEX;
    bool scales_first = x->source->node->kind == NODE_SCALAR || is_converted;
    x = resized(graph, scaled(graph, x, scales_first ? transform->scale : 1), &shape);
    return scaled(graph, call_primitives(graph, transform, x), scales_first ? 1 : transform->scale);
}
