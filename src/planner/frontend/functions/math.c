// The elementwise functions.
#include "planner/frontend/functions/conversion.h"
#include "planner/frontend/functions/ops.h"

#include <complex.h>
#include <float.h>
#include <math.h>

const Value *ops_build_operation(Call *call) {
    const Value *arguments[SCALAR_MAX_ARITY] = {0};
    for (int i = 0; i < SCALAR_MAX_ARITY; i++)
        arguments[i] = call->arguments[i].value;
    return ops_elementwise(call->graph, call->function->name, (ScalarOp)call->function->variant,
                           arguments);
}

static const Value *build_real_function(Call *call) {
    const Value *x = call->arguments[0].value;
    return value_kind(x) == KIND_COMPLEX ? ops_build_operation(call) : x;
}

static const Value *build_conj(Call *call) {
    return value_conjugate(call->graph, call->arguments[0].value);
}

static const Value *build_angle(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    const Value *angle = build_binary(graph, SCALAR_ARCTAN2, build_imaginary_part(graph, x),
                                      build_real_part(graph, x));
    return value_inherit_column(graph, angle, x);
}

// To a multiple of `unit`, which is even. It is exact, which rounding in floating point would not
// be.
static const Value *round_integers(Graph *graph, const Value *x, int64_t unit) {
    const Value *divisor = build_integer(graph, unit);
    const Value *quotient = build_binary(graph, SCALAR_FLOOR_DIVIDE, x, divisor);
    const Value *odd = build_and(graph, quotient, build_integer(graph, 1));
    const Value *rest = build_add(graph, build_binary(graph, SCALAR_REMAINDER, x, divisor), odd);
    const Value *up = build_less(graph, build_integer(graph, unit / 2), rest);
    return build_multiply(graph, build_add(graph, quotient, up), divisor);
}

// A number that overflows when it is scaled has no such decimals to lose.
static const Value *round_inexact(Graph *graph, const Value *x, int64_t decimals) {
    const Value *scale = build_real(graph, pow(10, fabs((double)decimals)));
    const Value *scaled =
        build_binary(graph, decimals > 0 ? SCALAR_MULTIPLY : SCALAR_DIVIDE, x, scale);
    const Value *rounded = build_binary(graph, decimals > 0 ? SCALAR_DIVIDE : SCALAR_MULTIPLY,
                                        build_unary(graph, SCALAR_ROUND, scaled), scale);
    return build_where(graph, build_is_finite(graph, scaled), rounded, x);
}

static const Value *build_round(Call *call) {
    static const int largest_exponents[DTYPE_COUNT] = {[DTYPE_INT32] = 9,
                                                       [DTYPE_INT64] = 18,
                                                       [DTYPE_FLOAT32] = FLT_MAX_10_EXP,
                                                       [DTYPE_FLOAT64] = DBL_MAX_10_EXP};
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    const Argument *argument = call_argument(call, "decimals");
    int64_t decimals = argument->integer;
    bool inexact = dtype_is_inexact(value_dtype(x));
    if (decimals == 0 || (decimals > 0 && !inexact))
        return ops_build_operation(call);
    int most = largest_exponents[dtype_real_part(value_dtype(x))];
    if (decimals < -most || decimals > most)
        return graph_fail_at(graph, argument->span,
                             "'decimals' must be from %d to %d for %s values", -most, most,
                             dtype_names[value_dtype(x)]);
    const Value *rounded = inexact ? round_inexact(graph, x, decimals)
                                   : round_integers(graph, x, llround(pow(10, (double)-decimals)));
    return value_inherit_column(graph, rounded, x);
}

static const Value *bound(const Call *call, ScalarOp op, const Value *x, const char *parameter) {
    const Argument *limit = call_argument(call, parameter);
    if (!x || !limit->present)
        return x;
    return ops_elementwise(call->graph, call->function->name, op,
                           (const Value *[]){x, limit->value});
}

static const Value *build_clip(Call *call) {
    const Value *raised = bound(call, SCALAR_MAXIMUM, call->arguments[0].value, "min");
    return bound(call, SCALAR_MINIMUM, raised, "max");
}

static const Value *build_astype(Call *call) {
    return conversion_apply(call, call->arguments[0].value);
}

static const Value *build_logaddexp(Call *call) {
    Graph *graph = call->graph;
    const Value *given[] = {call->arguments[0].value, call->arguments[1].value};
    Type type = build_inexact_type(given, 2);
    const Value *a = value_inherit_column(graph, build_cast(graph, given[0], type), given[0]);
    const Value *b = value_inherit_column(graph, build_cast(graph, given[1], type), given[1]);
    const Value *most =
        ops_elementwise(graph, "logaddexp", SCALAR_MAXIMUM, (const Value *[]){a, b});
    if (!most || !ops_require_real(call, most))
        return NULL;
    // Equal infinities have no difference.
    const Value *gap = build_zero_where(graph, build_equal(graph, a, b),
                                        build_subtract(graph, build_minimum(graph, a, b), most));
    const Value *rest = build_unary(graph, SCALAR_LOG1P, build_unary(graph, SCALAR_EXP, gap));
    return value_inherit_column(graph, build_add(graph, most, rest), most);
}

// The variant is whether it asks this of all the elements.
static const Value *build_isclose(Call *call) {
    Graph *graph = call->graph;
    const Argument *given = call->arguments;
    if (!ops_require_scalar(call, "rtol") || !ops_require_scalar(call, "atol"))
        return NULL;
    const Value *pair[2];
    for (int i = 0; i < 2; i++)
        pair[i] = value_inherit_column(graph, build_inexact(graph, given[i].value), given[i].value);
    const Value *gap = ops_elementwise(graph, call->function->name, SCALAR_SUBTRACT, pair);
    if (!gap)
        return NULL;
    const Value *allowed = build_add(
        graph, given[3].value, build_multiply(graph, given[2].value, build_abs(graph, pair[1])));
    const Value *is_near = build_and(graph, build_less_equal(graph, build_abs(graph, gap), allowed),
                                     build_is_finite(graph, pair[1]));
    is_near = build_or(graph, is_near, build_equal(graph, pair[0], pair[1]));
    if (!call->function->variant)
        return value_inherit_column(graph, is_near, gap);
    return value_is_empty(is_near) ? build_bool(graph, true) : build_all(graph, is_near);
}

#define CLOSE_PAIR                                                                                 \
    ARRAY("a"), ARRAY("b"), {"rtol", .default_text = "1e-5", .is_scalar = true}, {                 \
        "atol", .default_text = "1e-8", .is_scalar = true                                          \
    }

enum { TO_RADIANS, TO_DEGREES };

static const Value *build_angle_unit(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    if (!ops_require_real(call, x))
        return NULL;
    double factor = call->function->variant == TO_RADIANS ? M_PI / 180 : 180 / M_PI;
    return value_inherit_column(graph, build_multiply(graph, x, build_real(graph, factor)), x);
}

static const Value *part_is_infinite(Graph *graph, const Value *part) {
    return build_equal(graph, build_abs(graph, part), build_real(graph, INFINITY));
}

static const Value *build_isinf(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    const Value *found = part_is_infinite(graph, build_real_part(graph, x));
    if (value_kind(x) == KIND_COMPLEX)
        found = build_or(graph, found, part_is_infinite(graph, build_imaginary_part(graph, x)));
    return value_inherit_column(graph, found, x);
}

static const Value *replace_in_part(const Call *call, const Value *part) {
    static const char *const names[] = {"nan", "posinf", "neginf"};
    Graph *graph = call->graph;
    double largest = value_dtype(part) == DTYPE_FLOAT32 ? FLT_MAX : DBL_MAX;
    const double defaults[] = {0, largest, -largest};
    const Value *found[] = {build_is_nan(graph, part),
                            build_equal(graph, part, build_real(graph, INFINITY)),
                            build_equal(graph, part, build_real(graph, -INFINITY))};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const Argument *given = call_argument(call, names[i]);
        if (!ops_require_scalar(call, names[i]) ||
            (given->present && !ops_require_real(call, given->value)))
            return NULL;
        const Value *number = given->present ? given->value : build_real(graph, defaults[i]);
        part = build_where(graph, found[i], build_cast(graph, number, value_type(part)), part);
    }
    return part;
}

static const Value *build_nan_to_num(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    if (!dtype_is_inexact(value_dtype(x)))
        return x;
    const Value *result = replace_in_part(call, build_real_part(graph, x));
    if (result && value_kind(x) == KIND_COMPLEX) {
        const Value *unit = build_constant(graph, (Scalar){DTYPE_COMPLEX128, {.pair = I}});
        const Value *imaginary = replace_in_part(call, build_imaginary_part(graph, x));
        result = build_add(graph, result, build_multiply(graph, imaginary, unit));
    }
    return result ? value_inherit_column(graph, result, x) : NULL;
}

const Function math_functions[] = {
    UNARY("abs", SCALAR_ABS, "The absolute value; real for complex numbers."),
    UNARY("sign", SCALAR_SIGN, "-1, 0 or 1; x / abs(x) for complex numbers."),
    UNARY("sqrt", SCALAR_SQRT, "The square root; NaN for a negative real."),
    UNARY("exp", SCALAR_EXP, "The exponential."),
    UNARY("expm1", SCALAR_EXPM1, "exp(x) - 1, accurate near 0."),
    UNARY("log", SCALAR_LOG, "The natural logarithm; NaN for a negative real."),
    UNARY("log1p", SCALAR_LOG1P, "log(1 + x), accurate near 0."),
    UNARY("log10", SCALAR_LOG10, "The logarithm to base 10."),
    UNARY("log2", SCALAR_LOG2, "The logarithm to base 2."),
    {.name = "logaddexp",
     .help = "log(exp(a) + exp(b)), without overflow.",
     .parameters = {ARRAY("a"), ARRAY("b")},
     .build = build_logaddexp},
    UNARY("sin", SCALAR_SIN, "The sine, with x in radians."),
    UNARY("cos", SCALAR_COS, "The cosine, with x in radians."),
    UNARY("tan", SCALAR_TAN, "The tangent, with x in radians."),
    UNARY("arcsin", SCALAR_ARCSIN, "The inverse sine; NaN for a real beyond -1 and 1."),
    UNARY("arccos", SCALAR_ARCCOS, "The inverse cosine; NaN for a real beyond -1 and 1."),
    UNARY("arctan", SCALAR_ARCTAN, "The inverse tangent."),
    UNARY("sinh", SCALAR_SINH, "The hyperbolic sine."),
    UNARY("cosh", SCALAR_COSH, "The hyperbolic cosine."),
    UNARY("tanh", SCALAR_TANH, "The hyperbolic tangent."),
    UNARY("arcsinh", SCALAR_ARCSINH, "The inverse hyperbolic sine."),
    UNARY("arccosh", SCALAR_ARCCOSH, "The inverse hyperbolic cosine; NaN for a real below 1."),
    UNARY("arctanh", SCALAR_ARCTANH,
          "The inverse hyperbolic tangent; NaN for a real beyond -1 and 1."),
    OPERATION("hypot", SCALAR_HYPOT, "sqrt(a**2 + b**2), without overflow or underflow.",
              ARRAY("a"), ARRAY("b")),
    {.name = "deg2rad",
     .help = "An angle in degrees, in radians.",
     .parameters = {ARRAY("x")},
     .variant = TO_RADIANS,
     .build = build_angle_unit},
    {.name = "rad2deg",
     .help = "An angle in radians, in degrees.",
     .parameters = {ARRAY("x")},
     .variant = TO_DEGREES,
     .build = build_angle_unit},
    OPERATION("arctan2", SCALAR_ARCTAN2, "The angle of the point (x, y), from -pi to pi.",
              ARRAY("y"), ARRAY("x")),
    UNARY("erf", SCALAR_ERF, "The error function of real numbers."),
    UNARY("erfc", SCALAR_ERFC, "1 - erf(x), accurate for large x."),
    UNARY("lgamma", SCALAR_LGAMMA,
          "The logarithm of the absolute value of the gamma function, of real numbers."),
    UNARY("floor", SCALAR_FLOOR, "x rounded down to a whole number, in the type of x."),
    UNARY("ceil", SCALAR_CEIL, "x rounded up to a whole number, in the type of x."),
    {.name = "round",
     .help = "x rounded to that many decimals, with ties to even.",
     .parameters = {ARRAY("x"), INTEGER("decimals", "0")},
     .variant = SCALAR_ROUND,
     .build = build_round},
    {.name = "real",
     .help = "The real part.",
     .parameters = {ARRAY("x")},
     .variant = SCALAR_REAL,
     .build = build_real_function},
    UNARY("imag", SCALAR_IMAG, "The imaginary part."),
    {.name = "conj",
     .help = "The complex conjugate.",
     .parameters = {ARRAY("x")},
     .build = build_conj},
    {.name = "angle",
     .help = "The angle of a complex number, from -pi to pi.",
     .parameters = {ARRAY("x")},
     .build = build_angle},
    UNARY("isnan", SCALAR_ISNAN, "True where x is NaN, in either part if it is complex."),
    UNARY("isfinite", SCALAR_ISFINITE, "True where x is neither infinite nor NaN."),
    {.name = "isinf",
     .help = "True where x is infinite, in either part if it is complex.",
     .parameters = {ARRAY("x")},
     .build = build_isinf},
    {.name = "isclose",
     .help = "True where a equals b, or is within atol + rtol * abs(b) of a finite b.",
     .parameters = {CLOSE_PAIR},
     .build = build_isclose},
    {.name = "allclose",
     .help = "all(isclose(a, b, rtol, atol)).",
     .parameters = {CLOSE_PAIR},
     .variant = true,
     .build = build_isclose},
    {.name = "nan_to_num",
     .help =
         "x with numbers in place of NaN and the infinities; by default 0 and the type's largest.",
     .parameters = {ARRAY("x"),
                    {"nan", .default_text = "0", .keyword_only = true, .is_scalar = true},
                    {"posinf", .default_text = "None", .is_scalar = true},
                    {"neginf", .default_text = "None", .is_scalar = true}},
     .build = build_nan_to_num},
    OPERATION("minimum", SCALAR_MINIMUM, "The smaller of each pair; NaN if either is.", ARRAY("a"),
              ARRAY("b")),
    OPERATION("maximum", SCALAR_MAXIMUM, "The larger of each pair; NaN if either is.", ARRAY("a"),
              ARRAY("b")),
    {.name = "clip",
     .help = "minimum(maximum(x, min), max); either bound may be None.",
     .parameters = {ARRAY("x"), OPTIONAL("min"), OPTIONAL("max")},
     .build = build_clip},
    OPERATION("where", SCALAR_WHERE,
              "a where the condition holds and b elsewhere. Both are computed.", ARRAY("condition"),
              ARRAY("a"), ARRAY("b")),
    {.name = "astype",
     .help = "The values in another type. Reals become integers by dropping the fraction.",
     .parameters = {ARRAY("x"), {"dtype", PARAMETER_WORD, .words = dtype_names}},
     .build = build_astype},
    {0},
};
