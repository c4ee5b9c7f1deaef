#include "base/scalar_ops.h"

#include "base/bessel.h"
#include "base/bessel_waves.h"
#include "base/incomplete_beta.h"
#include "base/numbers.h"
#include "base/scalar_arithmetic.h"

// Runs a statement for each `i`, with the arguments `a`, `b` and `c`, as many as there are.
#define EACH_POINT(arity, First, From, statement)                                                  \
    for (int i = 0; i < count; i++) {                                                              \
        First a = ((const First *)arguments[0])[i];                                                \
        From b = ((const From *)arguments[(arity) > 1])[i];                                        \
        From c = ((const From *)arguments[(arity)-1])[i];                                          \
        (void)a, (void)b, (void)c;                                                                 \
        statement;                                                                                 \
    }
#define LOOP(name) static void name(void *restrict results, const void *const *arguments, int count)
#define RESULT(To) ((To *)results)[i]
// Bools are uint8_t here, which compilers vectorise better.
#define AS(To, value) ((To) _Generic((To)0, uint8_t : (value) != 0, default : (value)))
#define IS_SINGLE(Type) _Generic((Type)0, float : 1, Complex64 : 1, default : 0)

// The kinds of ScalarLoop. A SERIAL one calls a function that cannot be vectorised.
#define SERIAL(name, From, To, arity, expression)                                                  \
    LOOP(name) {                                                                                   \
        enum { SINGLE = IS_SINGLE(From) };                                                         \
        EACH_POINT(arity, From, From, RESULT(To) = AS(To, expression))                             \
    }
#define VECTOR(...) VECTORISED SERIAL(__VA_ARGS__)
#define SELECT(name, From, To, arity, expression)                                                  \
    VECTORISED LOOP(name) {                                                                        \
        EACH_POINT(arity, uint8_t, From, RESULT(To) = AS(To, expression))                          \
    }
// A vectorised loop over `quick`, and a second over `general` for the points where `declined`.
// `search` is a statement that sets `found` if there may be any.
#define TWO_LOOPS(name, From, To, arity, quick, search, declined, general)                         \
    __attribute__((noinline)) LOOP(name##_again){EACH_POINT(                                       \
        arity, From, From, RESULT(To) = (declined) ? AS(To, general) : RESULT(To))} VECTORISED     \
    LOOP(name) {                                                                                   \
        enum { SINGLE = IS_SINGLE(From) };                                                         \
        EACH_POINT(arity, From, From, RESULT(To) = AS(To, quick))                                  \
        int64_t found = 0;                                                                         \
        search;                                                                                    \
        if (found)                                                                                 \
            name##_again(results, arguments, count);                                               \
    }
#define GUARDED(name, From, To, arity, quick, declined, general)                                   \
    TWO_LOOPS(name, From, To, arity, quick, EACH_POINT(arity, From, From, found |= (declined)),    \
              declined, general)
#define QUICK(name, From, To, arity, quick, general)                                               \
    TWO_LOOPS(name, From, To, arity, quick,                                                        \
              found = has_nan(results, (size_t)count * sizeof(To), SINGLE),                        \
              complex_has_nan(RESULT(To)), general)

// The two halves of the block are tested together, as one comparison can.
ALWAYS_INLINE bool has_nan(const void *block, size_t bytes, bool single) {
    const float *floats = block;
    const double *doubles = block;
    size_t count = bytes / (single ? sizeof *floats : sizeof *doubles);
    int32_t among_floats = 0;
    int64_t among_doubles = 0;
    for (size_t i = 0; single && i < (count + 1) / 2; i++)
        among_floats |= isunordered(floats[i], floats[i + count / 2]) ? -1 : 0;
    for (size_t i = 0; !single && i < (count + 1) / 2; i++)
        among_doubles |= isunordered(doubles[i], doubles[i + count / 2]) ? -1 : 0;
    return among_floats || among_doubles;
}

// The root of a sum of squares, or NaN if they may have left the range.
ALWAYS_INLINE double quick_root(double sum, bool single) {
    double root = single ? sqrtf((float)sum) : sqrt(sum);
    return ((sum >= (single ? 0x1p-90 : 0x1p-900)) & (sum < INFINITY)) ? root : NAN;
}

// A loop for each type of a kind. YIELD picks the type of the results.
#define SAME(Type, Part) Type
#define PART(Type, Part) Part
#define BOOL(Type, Part) uint8_t
#define ON_INTEGERS(KIND, name, YIELD, ...)                                                        \
    KIND(name##_bool, uint8_t, uint8_t, __VA_ARGS__)                                               \
    KIND(name##_int32, int32_t, YIELD(int32_t, int32_t), __VA_ARGS__)                              \
    KIND(name##_int64, int64_t, YIELD(int64_t, int64_t), __VA_ARGS__)
#define ON_REALS(KIND, name, YIELD, ...)                                                           \
    KIND(name##_float32, float, YIELD(float, float), __VA_ARGS__)                                  \
    KIND(name##_float64, double, YIELD(double, double), __VA_ARGS__)
#define ON_PAIRS(KIND, name, YIELD, ...)                                                           \
    KIND(name##_complex64, Complex64, YIELD(Complex64, float), __VA_ARGS__)                        \
    KIND(name##_complex128, Complex128, YIELD(Complex128, double), __VA_ARGS__)
#define ON_INEXACT(...) ON_REALS(__VA_ARGS__) ON_PAIRS(__VA_ARGS__)
#define ON_ORDERED(...) ON_INTEGERS(__VA_ARGS__) ON_REALS(__VA_ARGS__)
#define ON_ALL(...) ON_INTEGERS(__VA_ARGS__) ON_INEXACT(__VA_ARGS__)

// clang-format off
ON_ORDERED(SELECT, where, SAME, 3, a ? b : c)
ON_PAIRS(SELECT, where, SAME, 3, complex_of(a ? creal(b) : creal(c), a ? cimag(b) : cimag(c)))
ON_ALL(VECTOR, equal, BOOL, 2, a == b)
ON_ALL(VECTOR, not_equal, BOOL, 2, a != b)
ON_ORDERED(VECTOR, less, BOOL, 2, a < b)
ON_ORDERED(VECTOR, less_equal, BOOL, 2, a <= b)
ON_ORDERED(VECTOR, same, SAME, 1, a)
ON_ORDERED(VECTOR, zero, SAME, 1, 0)
ON_INEXACT(VECTOR, add, SAME, 2, a + b)
ON_INEXACT(VECTOR, subtract, SAME, 2, a - b)
ON_INEXACT(VECTOR, negate, SAME, 1, -a)
ON_INEXACT(VECTOR, isnan, BOOL, 1, complex_has_nan(a))

ON_INTEGERS(VECTOR, add, SAME, 2, integer_add(a, b))
ON_INTEGERS(VECTOR, subtract, SAME, 2, integer_subtract(a, b))
ON_INTEGERS(VECTOR, multiply, SAME, 2, integer_multiply(a, b))
ON_INTEGERS(GUARDED, floor_divide, SAME, 2, quick_floor_divide(a, b), !divides_as_reals(a, b), integer_floor_divide(a, b))
ON_INTEGERS(GUARDED, remainder, SAME, 2, a - quick_floor_divide(a, b) * b, !divides_as_reals(a, b), integer_remainder(a, b))
ON_INTEGERS(SERIAL, power, SAME, 2, integer_power(a, b))
ON_INTEGERS(VECTOR, negate, SAME, 1, integer_subtract(0, a))
ON_INTEGERS(VECTOR, and, SAME, 2, a & b)
ON_INTEGERS(VECTOR, or, SAME, 2, a | b)
ON_INTEGERS(VECTOR, invert, SAME, 1, integer_subtract(-1, a))
ON_INTEGERS(VECTOR, abs, SAME, 1, a > 0 ? a : integer_subtract(0, a))
ON_INTEGERS(VECTOR, sign, SAME, 1, clamp(a, -1, 1))
ON_INTEGERS(VECTOR, minimum, SAME, 2, a < b ? a : b)
ON_INTEGERS(VECTOR, maximum, SAME, 2, a > b ? a : b)
VECTOR(uniform_int64, int64_t, int64_t, 3, integer_uniform(a, b, c))
VECTOR(normal_int64, int64_t, int64_t, 3, integer_normal(a, b, c))

// Functions of float32 are taken in double precision, and rounded once.
// NOLINTBEGIN(performance-type-promotion-in-math-fn)
ON_REALS(VECTOR, multiply, SAME, 2, (a * b))
ON_REALS(VECTOR, divide, SAME, 2, a / b)
ON_REALS(SERIAL, floor_divide, SAME, 2, real_floor_divide(a, b))
ON_REALS(SERIAL, remainder, SAME, 2, real_remainder(a, b))
ON_REALS(QUICK, power, SAME, 2, quick_pow(a, b, SINGLE), pow(a, b))
ON_REALS(VECTOR, abs, SAME, 1, fabs(a))
ON_REALS(VECTOR, sqrt, SAME, 1, sqrt(a))
ON_REALS(VECTOR, isfinite, BOOL, 1, fabs(a) < INFINITY)
ON_REALS(VECTOR, sign, SAME, 1, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a)
ON_REALS(VECTOR, exp, SAME, 1, quick_exp(a, SINGLE))
ON_REALS(QUICK, expm1, SAME, 1, quick_expm1(a, SINGLE), expm1(a))
ON_REALS(QUICK, log, SAME, 1, quick_log(a, SINGLE), log(a))
ON_REALS(QUICK, log1p, SAME, 1, quick_log1p(a, SINGLE), log1p(a))
ON_REALS(QUICK, log10, SAME, 1, quick_log10(a, SINGLE), log10(a))
ON_REALS(QUICK, sin, SAME, 1, quick_sin(a, SINGLE), sin(a))
ON_REALS(QUICK, cos, SAME, 1, quick_cos(a, SINGLE), cos(a))
ON_REALS(QUICK, tan, SAME, 1, quick_tan(a, SINGLE), tan(a))
ON_REALS(VECTOR, tanh, SAME, 1, quick_tanh(a, SINGLE))
ON_REALS(QUICK, arctan2, SAME, 2, quick_atan2(a, b, SINGLE), atan2(a, b))
ON_REALS(SERIAL, erf, SAME, 1, erf(a))
ON_REALS(SERIAL, erfc, SAME, 1, erfc(a))
ON_REALS(SERIAL, lgamma, SAME, 1, log_gamma(a))
ON_REALS(VECTOR, floor, SAME, 1, floor(a))
ON_REALS(VECTOR, ceil, SAME, 1, ceil(a))
ON_REALS(VECTOR, round, SAME, 1, rint(a))
ON_REALS(VECTOR, minimum, SAME, 2, ((isnan(a) != 0) | (a < b)) ? a : b)
ON_REALS(VECTOR, maximum, SAME, 2, REAL_MAXIMUM(a, b))
ON_REALS(QUICK, logb, SAME, 1, quick_logb(a), logb(a))
ON_REALS(QUICK, ldexp, SAME, 2, quick_ldexp(a, b), real_ldexp(a, b))
ON_REALS(VECTOR, below_one, SAME, 1, ((a < 1) & (a > 0x1.fffffep-1)) ? 0x1.fffffep-1 : a)
ON_REALS(VECTOR, arcsin, SAME, 1, quick_asin(a, SINGLE))
ON_REALS(VECTOR, arccos, SAME, 1, quick_acos(a, SINGLE))
ON_REALS(QUICK, arctan, SAME, 1, quick_atan(a, SINGLE), atan(a))
ON_REALS(QUICK, sinh, SAME, 1, quick_sinh(a, SINGLE), sinh(a))
ON_REALS(QUICK, cosh, SAME, 1, quick_cosh(a, SINGLE), cosh(a))
ON_REALS(QUICK, arcsinh, SAME, 1, quick_asinh(a, SINGLE), asinh(a))
ON_REALS(QUICK, arccosh, SAME, 1, quick_acosh(a, SINGLE), acosh(a))
ON_REALS(QUICK, arctanh, SAME, 1, quick_atanh(a, SINGLE), atanh(a))
ON_REALS(QUICK, log2, SAME, 1, quick_log2(a, SINGLE), log2(a))
ON_REALS(QUICK, hypot, SAME, 2, quick_cabs(complex_of(a, b)), hypot(a, b))
ON_REALS(SERIAL, gamma, SAME, 1, gamma_function(a))
ON_REALS(SERIAL, gammainc, SAME, 2, incomplete_gamma(a, b, false, SINGLE))
ON_REALS(SERIAL, gammaincc, SAME, 2, incomplete_gamma(a, b, true, SINGLE))
ON_REALS(SERIAL, betainc, SAME, 3, incomplete_beta(a, b, c))
ON_REALS(SERIAL, ndtr, SAME, 1, normcdf(a))
ON_REALS(SERIAL, ndtri, SAME, 1, normcdfinv(a))
ON_REALS(SERIAL, log_ndtr, SAME, 1, log_normcdf(a))
ON_REALS(SERIAL, stdtr, SAME, 2, student_cdf(a, b))
ON_REALS(SERIAL, j0, SAME, 1, bessel_j(0, a))
ON_REALS(SERIAL, j1, SAME, 1, bessel_j(1, a))
ON_REALS(SERIAL, y0, SAME, 1, bessel_y(0, a))
ON_REALS(SERIAL, y1, SAME, 1, bessel_y(1, a))
ON_REALS(SERIAL, i0, SAME, 1, cyl_bessel_i0(a))
ON_REALS(SERIAL, i1, SAME, 1, cyl_bessel_i1(a))
ON_REALS(SERIAL, kv, SAME, 2, bessel_k(a, b, SINGLE))
ON_REALS(QUICK, norm3, SAME, 3, quick_root(a * a + b * b + c * c, SINGLE),
         isnan(a) || isnan(b) || isnan(c) ? NAN : hypot(hypot(a, b), c))
// NOLINTEND(performance-type-promotion-in-math-fn)

ON_PAIRS(QUICK, multiply, SAME, 2, quick_multiply(a, b), ((Complex128)a * b))
ON_PAIRS(QUICK, divide, SAME, 2, quick_divide(a, b), complex_divide(a, b))
ON_PAIRS(QUICK, power, SAME, 2, quick_square(a, b), complex_power(a, b))
ON_PAIRS(SERIAL, less, BOOL, 2, complex_before(a, b))
ON_PAIRS(SERIAL, less_equal, BOOL, 2, a == b || complex_before(a, b))
ON_PAIRS(QUICK, abs, PART, 1, quick_cabs(a), cabs(a))
ON_PAIRS(SERIAL, sqrt, SAME, 1, csqrt(a))
ON_PAIRS(VECTOR, real, PART, 1, creal(a))
ON_PAIRS(VECTOR, imag, PART, 1, cimag(a))
ON_PAIRS(VECTOR, conj, SAME, 1, conj(a))
ON_PAIRS(VECTOR, isfinite, BOOL, 1, (fabs(creal(a)) < INFINITY) & (fabs(cimag(a)) < INFINITY))
ON_PAIRS(SERIAL, sign, SAME, 1, complex_sign(a))
ON_PAIRS(QUICK, exp, SAME, 1, quick_cexp(a, SINGLE), cexp(a))
ON_PAIRS(SERIAL, expm1, SAME, 1, complex_expm1(a))
ON_PAIRS(SERIAL, log, SAME, 1, clog(a))
ON_PAIRS(SERIAL, log1p, SAME, 1, complex_log1p(a))
ON_PAIRS(SERIAL, log10, SAME, 1, clog(a) / M_LN10)
ON_PAIRS(SERIAL, sin, SAME, 1, csin(a))
ON_PAIRS(SERIAL, cos, SAME, 1, ccos(a))
ON_PAIRS(SERIAL, tan, SAME, 1, ctan(a))
ON_PAIRS(SERIAL, tanh, SAME, 1, ctanh(a))
ON_PAIRS(VECTOR, round, SAME, 1, complex_of(rint(creal(a)), rint(cimag(a))))
ON_PAIRS(SERIAL, minimum, SAME, 2, complex_has_nan(a) || complex_before(a, b) ? a : b)
ON_PAIRS(SERIAL, maximum, SAME, 2, complex_has_nan(a) || complex_before(b, a) ? a : b)
ON_PAIRS(QUICK, logb, PART, 1, quick_logb(larger_part(a)), logb(larger_part(a)))
ON_PAIRS(QUICK, ldexp, SAME, 2, complex_of(quick_ldexp(creal(a), creal(b)), quick_ldexp(cimag(a), creal(b))), complex_ldexp(a, b))
ON_PAIRS(SERIAL, arcsin, SAME, 1, casin(a))
ON_PAIRS(SERIAL, arccos, SAME, 1, cacos(a))
ON_PAIRS(SERIAL, arctan, SAME, 1, catan(a))
ON_PAIRS(SERIAL, sinh, SAME, 1, csinh(a))
ON_PAIRS(SERIAL, cosh, SAME, 1, ccosh(a))
ON_PAIRS(SERIAL, arcsinh, SAME, 1, casinh(a))
ON_PAIRS(SERIAL, arccosh, SAME, 1, cacosh(a))
ON_PAIRS(SERIAL, arctanh, SAME, 1, catanh(a))
ON_PAIRS(SERIAL, log2, SAME, 1, clog(a) / M_LN2)

#define INTEGERS(name) [DTYPE_BOOL] = name##_bool, [DTYPE_INT32] = name##_int32, [DTYPE_INT64] = name##_int64
#define REALS(name) [DTYPE_FLOAT32] = name##_float32, [DTYPE_FLOAT64] = name##_float64
#define PAIRS(name) [DTYPE_COMPLEX64] = name##_complex64, [DTYPE_COMPLEX128] = name##_complex128

const ScalarOpInfo scalar_ops[SCALAR_OP_COUNT] = {
    [SCALAR_CAST]         = {.name = "cast", .arity = 1},
    [SCALAR_WHERE]        = {"where", 3, YIELD_SAME, {INTEGERS(where), REALS(where), PAIRS(where)}},
    [SCALAR_ADD]          = {"add", 2, YIELD_SAME, {INTEGERS(add), REALS(add), PAIRS(add)}},
    [SCALAR_SUBTRACT]     = {"subtract", 2, YIELD_SAME, {INTEGERS(subtract), REALS(subtract), PAIRS(subtract)}},
    [SCALAR_MULTIPLY]     = {"multiply", 2, YIELD_SAME, {INTEGERS(multiply), REALS(multiply), PAIRS(multiply)}},
    [SCALAR_DIVIDE]       = {"divide", 2, YIELD_SAME, {REALS(divide), PAIRS(divide)}},
    [SCALAR_FLOOR_DIVIDE] = {"floor_divide", 2, YIELD_SAME, {INTEGERS(floor_divide), REALS(floor_divide)}},
    [SCALAR_REMAINDER]    = {"remainder", 2, YIELD_SAME, {INTEGERS(remainder), REALS(remainder)}},
    [SCALAR_POWER]        = {"power", 2, YIELD_SAME, {INTEGERS(power), REALS(power), PAIRS(power)}},
    [SCALAR_NEGATE]       = {"negate", 1, YIELD_SAME, {INTEGERS(negate), REALS(negate), PAIRS(negate)}},
    [SCALAR_LESS]         = {"less", 2, YIELD_BOOL, {INTEGERS(less), REALS(less), PAIRS(less)}},
    [SCALAR_LESS_EQUAL]   = {"less_equal", 2, YIELD_BOOL, {INTEGERS(less_equal), REALS(less_equal), PAIRS(less_equal)}},
    [SCALAR_EQUAL]        = {"equal", 2, YIELD_BOOL, {INTEGERS(equal), REALS(equal), PAIRS(equal)}},
    [SCALAR_NOT_EQUAL]    = {"not_equal", 2, YIELD_BOOL, {INTEGERS(not_equal), REALS(not_equal), PAIRS(not_equal)}},
    [SCALAR_AND]          = {"and", 2, YIELD_SAME, {INTEGERS(and)}},
    [SCALAR_OR]           = {"or", 2, YIELD_SAME, {INTEGERS(or)}},
    [SCALAR_INVERT]       = {"invert", 1, YIELD_SAME, {INTEGERS(invert)}},
    [SCALAR_ABS]          = {"abs", 1, YIELD_REAL_PART, {INTEGERS(abs), REALS(abs), PAIRS(abs)}},
    [SCALAR_SQRT]         = {"sqrt", 1, YIELD_SAME, {REALS(sqrt), PAIRS(sqrt)}},
    [SCALAR_REAL]         = {"real", 1, YIELD_REAL_PART, {INTEGERS(same), REALS(same), PAIRS(real)}},
    [SCALAR_CONJ]         = {"conj", 1, YIELD_SAME, {INTEGERS(same), REALS(same), PAIRS(conj)}},
    [SCALAR_ISFINITE]     = {"isfinite", 1, YIELD_BOOL, {REALS(isfinite), PAIRS(isfinite)}},
    [SCALAR_SIGN]         = {"sign", 1, YIELD_SAME, {INTEGERS(sign), REALS(sign), PAIRS(sign)}},
    [SCALAR_EXP]          = {"exp", 1, YIELD_SAME, {REALS(exp), PAIRS(exp)}},
    [SCALAR_EXPM1]        = {"expm1", 1, YIELD_SAME, {REALS(expm1), PAIRS(expm1)}},
    [SCALAR_LOG]          = {"log", 1, YIELD_SAME, {REALS(log), PAIRS(log)}},
    [SCALAR_LOG1P]        = {"log1p", 1, YIELD_SAME, {REALS(log1p), PAIRS(log1p)}},
    [SCALAR_LOG10]        = {"log10", 1, YIELD_SAME, {REALS(log10), PAIRS(log10)}},
    [SCALAR_SIN]          = {"sin", 1, YIELD_SAME, {REALS(sin), PAIRS(sin)}},
    [SCALAR_COS]          = {"cos", 1, YIELD_SAME, {REALS(cos), PAIRS(cos)}},
    [SCALAR_TAN]          = {"tan", 1, YIELD_SAME, {REALS(tan), PAIRS(tan)}},
    [SCALAR_TANH]         = {"tanh", 1, YIELD_SAME, {REALS(tanh), PAIRS(tanh)}},
    [SCALAR_ARCTAN2]      = {"arctan2", 2, YIELD_SAME, {REALS(arctan2)}},
    [SCALAR_ERF]          = {"erf", 1, YIELD_SAME, {REALS(erf)}},
    [SCALAR_ERFC]         = {"erfc", 1, YIELD_SAME, {REALS(erfc)}},
    [SCALAR_LGAMMA]       = {"lgamma", 1, YIELD_SAME, {REALS(lgamma)}},
    [SCALAR_FLOOR]        = {"floor", 1, YIELD_SAME, {INTEGERS(same), REALS(floor)}},
    [SCALAR_CEIL]         = {"ceil", 1, YIELD_SAME, {INTEGERS(same), REALS(ceil)}},
    [SCALAR_ROUND]        = {"round", 1, YIELD_SAME, {INTEGERS(same), REALS(round), PAIRS(round)}},
    [SCALAR_IMAG]         = {"imag", 1, YIELD_REAL_PART, {INTEGERS(zero), REALS(zero), PAIRS(imag)}},
    [SCALAR_ISNAN]        = {"isnan", 1, YIELD_BOOL, {REALS(isnan), PAIRS(isnan)}},
    [SCALAR_MINIMUM]      = {"minimum", 2, YIELD_SAME, {INTEGERS(minimum), REALS(minimum), PAIRS(minimum)}},
    [SCALAR_MAXIMUM]      = {"maximum", 2, YIELD_SAME, {INTEGERS(maximum), REALS(maximum), PAIRS(maximum)}},
    [SCALAR_LOGB]         = {"logb", 1, YIELD_REAL_PART, {REALS(logb), PAIRS(logb)}},
    [SCALAR_LDEXP]        = {"ldexp", 2, YIELD_SAME, {REALS(ldexp), PAIRS(ldexp)}},
    [SCALAR_BELOW_ONE]    = {"below_one", 1, YIELD_SAME, {REALS(below_one)}},
    [SCALAR_UNIFORM]      = {"uniform", 3, YIELD_SAME, {[DTYPE_INT64] = uniform_int64}},
    [SCALAR_NORMAL]       = {"normal", 3, YIELD_SAME, {[DTYPE_INT64] = normal_int64}},
    [SCALAR_ARCSIN]       = {"arcsin", 1, YIELD_SAME, {REALS(arcsin), PAIRS(arcsin)}},
    [SCALAR_ARCCOS]       = {"arccos", 1, YIELD_SAME, {REALS(arccos), PAIRS(arccos)}},
    [SCALAR_ARCTAN]       = {"arctan", 1, YIELD_SAME, {REALS(arctan), PAIRS(arctan)}},
    [SCALAR_SINH]         = {"sinh", 1, YIELD_SAME, {REALS(sinh), PAIRS(sinh)}},
    [SCALAR_COSH]         = {"cosh", 1, YIELD_SAME, {REALS(cosh), PAIRS(cosh)}},
    [SCALAR_ARCSINH]      = {"arcsinh", 1, YIELD_SAME, {REALS(arcsinh), PAIRS(arcsinh)}},
    [SCALAR_ARCCOSH]      = {"arccosh", 1, YIELD_SAME, {REALS(arccosh), PAIRS(arccosh)}},
    [SCALAR_ARCTANH]      = {"arctanh", 1, YIELD_SAME, {REALS(arctanh), PAIRS(arctanh)}},
    [SCALAR_LOG2]         = {"log2", 1, YIELD_SAME, {REALS(log2), PAIRS(log2)}},
    [SCALAR_HYPOT]        = {"hypot", 2, YIELD_SAME, {REALS(hypot)}},
    [SCALAR_GAMMA]        = {"gamma", 1, YIELD_SAME, {REALS(gamma)}},
    [SCALAR_GAMMAINC]     = {"gammainc", 2, YIELD_SAME, {REALS(gammainc)}},
    [SCALAR_GAMMAINCC]    = {"gammaincc", 2, YIELD_SAME, {REALS(gammaincc)}},
    [SCALAR_BETAINC]      = {"betainc", 3, YIELD_SAME, {REALS(betainc)}},
    [SCALAR_NDTR]         = {"ndtr", 1, YIELD_SAME, {REALS(ndtr)}},
    [SCALAR_NDTRI]        = {"ndtri", 1, YIELD_SAME, {REALS(ndtri)}},
    [SCALAR_LOG_NDTR]     = {"log_ndtr", 1, YIELD_SAME, {REALS(log_ndtr)}},
    [SCALAR_STDTR]        = {"stdtr", 2, YIELD_SAME, {REALS(stdtr)}},
    [SCALAR_J0]           = {"j0", 1, YIELD_SAME, {REALS(j0)}},
    [SCALAR_J1]           = {"j1", 1, YIELD_SAME, {REALS(j1)}},
    [SCALAR_Y0]           = {"y0", 1, YIELD_SAME, {REALS(y0)}},
    [SCALAR_Y1]           = {"y1", 1, YIELD_SAME, {REALS(y1)}},
    [SCALAR_I0]           = {"i0", 1, YIELD_SAME, {REALS(i0)}},
    [SCALAR_I1]           = {"i1", 1, YIELD_SAME, {REALS(i1)}},
    [SCALAR_KV]           = {"kv", 2, YIELD_SAME, {REALS(kv)}},
    [SCALAR_NORM3]        = {"norm3", 3, YIELD_SAME, {REALS(norm3)}},
};
// clang-format on

bool scalar_op_takes(ScalarOp op, Kind kind) {
    return op == SCALAR_CAST ||
           scalar_ops[op].loops[kind == KIND_BOOL ? DTYPE_INT64 : dtype_of_kind(kind)];
}

void scalar_op_apply(ScalarOp op, DType from, DType to, const void *const *arguments, void *results,
                     int count) {
    if (op == SCALAR_CAST)
        block_convert(results, to, arguments[0], from, count);
    else
        scalar_ops[op].loops[op == SCALAR_WHERE ? to : from](results, arguments, count);
}

Scalar scalar_op_fold(ScalarOp op, const Scalar *arguments, DType to) {
    Wide elements[SCALAR_MAX_ARITY];
    for (int i = 0; i < scalar_ops[op].arity; i++)
        scalar_store(arguments[i], &elements[i]);
    Wide result;
    scalar_op_apply(op, arguments[0].dtype, to,
                    (const void *[]){&elements[0], &elements[1], &elements[2]}, &result, 1);
    return scalar_load(&result, to);
}
