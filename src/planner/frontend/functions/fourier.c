// The functions of numpy.fft, and windows.
#include "planner/frontend/functions/ops.h"
#include "planner/frontend/functions/transforms.h"

#include <inttypes.h>
#include <math.h>

enum { NORM_BACKWARD, NORM_ORTHO, NORM_FORWARD };
static const char *const norm_words[] = {"backward", "ortho", "forward", NULL};

// A variant is a FourierKind, with this if the axes are the last two unless others are named.
enum { OF_MATRICES = 1 << 8 };

// The axes that the argument names, or else the last `count`.
static bool read_axes(const Call *call, const Argument *given, int count, Shape *axes) {
    const Shape *shape = call->arguments[0].value->shape;
    *axes = given->integers;
    if (!given->present) {
        axes->rank = count;
        for (int i = 0; i < count; i++)
            axes->sizes[i] = i - count;
    }
    for (int i = 0; i < axes->rank; i++) {
        int axis = 0;
        if (!ops_axis(call->graph, given->span, axes->sizes[i], shape, &axis))
            return false;
        axes->sizes[i] = axis;
    }
    return true;
}

static bool require_points(const Call *call, const Argument *argument, int64_t count) {
    return count >= 1 ||
           graph_fail_at(call->graph, argument->span, "%s needs at least one point, not %" PRId64,
                         call->function->name, count);
}

// From the parameters n and axis, or s and axes.
static bool read_lengths(const Call *call, const Shape *axes, Transform *transform) {
    const Argument *lengths = &call->arguments[1];
    if (lengths->present && lengths->integers.rank != axes->rank)
        return graph_fail_at(call->graph, lengths->span, "s needs a length for each of the %d axes",
                             axes->rank);
    for (int i = 0; i < axes->rank; i++) {
        int axis = transform->half_axis = (int)axes->sizes[i];
        if (axes_have(transform->axes, axis))
            return graph_fail_at(call->graph, call->arguments[2].span, "axis %d is named twice",
                                 axis);
        transform->axes |= 1U << axis;
        int64_t *length = &transform->shape.sizes[axis];
        if (!lengths->present && transform->kind == FOURIER_TO_REAL && i == axes->rank - 1)
            *length = 2 * (*length - 1);
        if (lengths->present &&
            (lengths->integers.sizes[i] != -1 || !call_argument(call, "s")->present))
            *length = lengths->integers.sizes[i];
        if (!require_points(call, lengths, *length))
            return false;
    }
    return ops_check_size(call->graph, &transform->shape);
}

static double normalisation(const Call *call, const Transform *transform) {
    Shape signal = shape_select(&transform->shape, transform->axes);
    double points = (double)shape_count(&signal);
    int norm = call_argument(call, "norm")->word;
    bool is_inverse = transform->kind == FOURIER_INVERSE || transform->kind == FOURIER_TO_REAL;
    if (norm == NORM_ORTHO)
        return 1 / sqrt(points);
    return (norm == NORM_FORWARD) != is_inverse ? 1 / points : 1;
}

static const Value *build_transform(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    const Argument *lengths = &call->arguments[1];
    Transform transform = {(FourierKind)(call->function->variant & ~OF_MATRICES), *x->shape};
    if (transform.kind == FOURIER_FROM_REAL && value_kind(x) == KIND_COMPLEX) {
        graph_error(graph, call->arguments[0].span, "%s needs real numbers, not %s",
                    call->function->name, dtype_names[value_dtype(x)]);
        return graph_fail_with_hint(graph, "%s takes complex ones", call->function->name + 1);
    }
    int count = call->function->variant & OF_MATRICES ? 2
                : lengths->present                    ? lengths->integers.rank
                                                      : x->shape->rank;
    Shape axes;
    if (!read_axes(call, &call->arguments[2], count, &axes) ||
        !read_lengths(call, &axes, &transform))
        return NULL;
    if (!transform.axes)
        return graph_fail(graph, "%s needs an axis to transform", call->function->name);
    transform.scale = normalisation(call, &transform);
    return transform_build(graph, &transform, x);
}

// The variant is the direction.
static const Value *build_shift(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    Shape axes;
    if (!read_axes(call, &call->arguments[1], x->shape->rank, &axes))
        return NULL;
    for (int i = 0; i < axes.rank && !value_is_empty(x); i++) {
        int axis = (int)axes.sizes[i];
        int64_t shift = call->function->variant * (x->shape->sizes[axis] / 2);
        x = ops_roll(graph, x, build_integer(graph, shift), axis);
    }
    return x;
}

// The variant is the kind of transform that has these frequencies.
static const Value *build_frequencies(Call *call) {
    Graph *graph = call->graph;
    FourierKind kind = (FourierKind)call->function->variant;
    int64_t n = call->arguments[0].integer;
    Shape shape = shape_vector(fourier_stored_length(kind, n, true));
    if (!require_points(call, &call->arguments[0], n) || !ops_check_size(graph, &shape) ||
        !ops_require_scalar(call, "d"))
        return NULL;
    const Value *k = build_positions(graph, &shape, 0);
    const Value *length = build_integer(graph, n);
    if (kind == FOURIER_FORWARD)
        k = build_where(graph, build_less(graph, k, build_integer(graph, (n + 1) / 2)), k,
                        build_subtract(graph, k, length));
    const Value *spacing = build_widened(graph, build_inexact(graph, call->arguments[1].value));
    const Value *duration = build_multiply(graph, length, spacing);
    return build_multiply(graph, k, build_divide(graph, build_real(graph, 1), duration));
}

// The variant is the constant term in hundredths. The angles count from the middle, so that the
// window is exactly symmetric.
static const Value *build_cosine_window(Call *call) {
    Graph *graph = call->graph;
    int64_t points = larger(call->arguments[0].integer, 0);
    Shape shape = shape_vector(points);
    if (!ops_check_size(graph, &shape))
        return NULL;
    if (points <= 1)
        return value_broadcast(graph, build_real(graph, 1), &shape);
    const Value *from_middle = build_subtract(graph, build_positions(graph, &shape, 0),
                                              build_real(graph, (double)(points - 1) / 2));
    const Value *angles =
        build_divide(graph, build_multiply(graph, from_middle, build_real(graph, 2 * M_PI)),
                     build_integer(graph, points - 1));
    int constant = call->function->variant;
    return build_add(graph, build_real(graph, constant / 100.0),
                     build_multiply(graph, build_real(graph, (100 - constant) / 100.0),
                                    build_unary(graph, SCALAR_COS, angles)));
}

#define INTEGERS(name)                                                                             \
    { (name), PARAMETER_INTEGERS, .default_text = "None" }
#define COUNT(name)                                                                                \
    { (name), PARAMETER_INTEGER }
#define NORM                                                                                       \
    { "norm", PARAMETER_WORD, .default_text = "backward", .may_be_none = true, .words = norm_words }
#define SPACING                                                                                    \
    { "d", .default_text = "1.0", .is_scalar = true }
#define ALONG_AXIS(name, kind, help)                                                               \
    {                                                                                              \
        (name), (help), {ARRAY("x"), INTEGER("n", "None"), INTEGER("axis", "-1"), NORM},           \
            .variant = (kind), .build = build_transform                                            \
    }
#define OVER_AXES(name, kind, help)                                                                \
    {                                                                                              \
        (name), (help), {ARRAY("x"), INTEGERS("s"), INTEGERS("axes"), NORM},                       \
            .variant = (kind), .build = build_transform                                            \
    }

const Function fourier_functions[] = {
    ALONG_AXIS("fft", FOURIER_FORWARD,
               "The discrete Fourier transform along an axis, which is cut or padded with zeros to "
               "length n."),
    ALONG_AXIS("ifft", FOURIER_INVERSE, "The inverse of fft."),
    ALONG_AXIS("rfft", FOURIER_FROM_REAL,
               "The n // 2 + 1 terms of the fft of a real x whose frequencies are not negative."),
    ALONG_AXIS("irfft", FOURIER_TO_REAL,
               "The inverse of rfft, with n real points; without n, an even number. It ignores the "
               "imaginary parts at the frequencies 0 and n / 2."),
    OVER_AXES("fft2", FOURIER_FORWARD | OF_MATRICES, "As fftn; without axes, over the last two."),
    OVER_AXES("ifft2", FOURIER_INVERSE | OF_MATRICES, "The inverse of fft2."),
    OVER_AXES("rfft2", FOURIER_FROM_REAL | OF_MATRICES,
              "As rfftn; without axes, over the last two."),
    OVER_AXES("irfft2", FOURIER_TO_REAL | OF_MATRICES, "The inverse of rfft2."),
    OVER_AXES(
        "fftn", FOURIER_FORWARD,
        "The fft over several axes, of lengths s; without axes, over all or the last len(s)."),
    OVER_AXES("ifftn", FOURIER_INVERSE, "The inverse of fftn."),
    OVER_AXES("rfftn", FOURIER_FROM_REAL,
              "An rfft along the last of the axes, and an fft over the others."),
    OVER_AXES("irfftn", FOURIER_TO_REAL, "The inverse of rfftn, with lengths s."),
    {.name = "fftfreq",
     .help =
         "The frequencies of an fft of n points that are d apart, in cycles for each unit of d.",
     .parameters = {COUNT("n"), SPACING},
     .variant = FOURIER_FORWARD,
     .build = build_frequencies},
    {.name = "rfftfreq",
     .help = "The frequencies of an rfft of n points that are d apart.",
     .parameters = {COUNT("n"), SPACING},
     .variant = FOURIER_FROM_REAL,
     .build = build_frequencies},
    {.name = "fftshift",
     .help = "Rolls the frequency 0 to the middle of the axes; without axes, of all.",
     .parameters = {ARRAY("x"), INTEGERS("axes")},
     .variant = 1,
     .build = build_shift},
    {.name = "ifftshift",
     .help = "The inverse of fftshift.",
     .parameters = {ARRAY("x"), INTEGERS("axes")},
     .variant = -1,
     .build = build_shift},
    {.name = "hanning",
     .help = "The symmetric Hann window of M points.",
     .parameters = {COUNT("M")},
     .variant = 50,
     .build = build_cosine_window},
    {.name = "hamming",
     .help = "The symmetric Hamming window of M points.",
     .parameters = {COUNT("M")},
     .variant = 54,
     .build = build_cosine_window},
    {0},
};
