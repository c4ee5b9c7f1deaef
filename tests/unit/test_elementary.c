// The vectorised elementary functions, against the C library's in extended precision.
#include "support.h"

#include "base/philox.h"
#include "base/scalar_ops.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { POINTS = 1000, BLOCKS = 60 };

typedef struct Elementary {
    ScalarOp op;
    long double (*of_one)(long double);
    long double (*of_two)(long double, long double);
    double allowed; // units in the last place of a float64
} Elementary;

static const Elementary elementaries[] = {
    {SCALAR_EXP, expl, .allowed = 0.8},       {SCALAR_EXPM1, expm1l, .allowed = 1.5},
    {SCALAR_LOG, logl, .allowed = 1},         {SCALAR_LOG1P, log1pl, .allowed = 1},
    {SCALAR_LOG10, log10l, .allowed = 1},     {SCALAR_SIN, sinl, .allowed = 1},
    {SCALAR_COS, cosl, .allowed = 1},         {SCALAR_TAN, tanl, .allowed = 2},
    {SCALAR_TANH, tanhl, .allowed = 2.5},     {SCALAR_LOGB, logbl, .allowed = 0},
    {SCALAR_POWER, NULL, powl, .allowed = 1}, {SCALAR_ARCTAN2, NULL, atan2l, .allowed = 2},
    {SCALAR_ARCSIN, asinl, .allowed = 2.5},   {SCALAR_ARCCOS, acosl, .allowed = 1.5},
    {SCALAR_ARCTAN, atanl, .allowed = 2},     {SCALAR_SINH, sinhl, .allowed = 2},
    {SCALAR_COSH, coshl, .allowed = 2},       {SCALAR_ARCSINH, asinhl, .allowed = 2},
    {SCALAR_ARCCOSH, acoshl, .allowed = 2},   {SCALAR_ARCTANH, atanhl, .allowed = 2},
    {SCALAR_LOG2, log2l, .allowed = 2},
};

static const double specials[] = {0,   1,       2,       3,      0.5,   10,    INFINITY,
                                  NAN, DBL_MIN, DBL_MAX, 5e-324, 709.7, 745.1, M_PI_2};

// The first block pairs the special numbers. The others take turns among several ranges.
static double argument(int block, int point, int which) {
    int count = 2 * COUNT_OF(specials);
    int index = (which ? point / count : point) % count;
    if (block == 0)
        return index % 2 ? -specials[index / 2] : specials[index / 2];
    PhiloxBits bits = philox_bits((unsigned)block, (unsigned)which, (unsigned)point);
    double centred = (double)philox_uniform(bits) * PHILOX_UNIFORM_UNIT * 2 - 1;
    const double choices[] = {centred,
                              centred * 9,
                              which ? rint(centred * 9) : centred * 760,
                              1 + ldexp(centred, -(int)(bits.high % 50)),
                              rint(centred * 1e6) * M_PI_2 + ldexp(centred, -(int)(bits.high % 40)),
                              ldexp(centred, (int)(bits.high % 2100) - 1076)};
    return choices[(block + which * (block / 6)) % 6];
}

static double error_in_last_place(double found, long double exact, DType dtype) {
    bool single = dtype == DTYPE_FLOAT32;
    double rounded = single ? (float)exact : (double)exact;
    if (isnan(rounded) || isnan(found))
        return isnan(rounded) && isnan(found) ? 0 : INFINITY;
    if (isinf(rounded) || exact == 0)
        return found == rounded && !signbit(found) == !signbit(rounded) ? 0 : INFINITY;
    double least = single ? FLT_MIN : DBL_MIN;
    double unit = ldexp(dtype_epsilon(dtype), ilogb(fmax(fabs(rounded), least)));
    return (double)(fabsl(found - exact) / unit);
}

static double worst_error(const Elementary *function, DType dtype, int block) {
    static char arguments[2][POINTS * sizeof(double)] __attribute__((aligned));
    static char results[POINTS * sizeof(double)] __attribute__((aligned));
    int64_t size = dtype_size(dtype);
    for (int i = 0; i < 2 * POINTS; i++)
        scalar_store((Scalar){dtype, {.real = argument(block, i / 2, i % 2)}},
                     &arguments[i % 2][i / 2 * size]);
    scalar_op_apply(function->op, dtype, dtype, (const void *[]){arguments[0], arguments[1]},
                    results, POINTS);
    double worst = 0;
    for (int i = 0; i < POINTS; i++) {
        Scalar pair[] = {scalar_load(&arguments[0][i * size], dtype),
                         scalar_load(&arguments[1][i * size], dtype)};
        double found = scalar_load(&results[i * size], dtype).value.real;
        // The vector loop and its scalar remainder must agree, or a result would depend on its
        // place in a tile.
        double alone = scalar_op_fold(function->op, pair, dtype).value.real;
        assert_true(alone == found || (isnan(alone) && isnan(found)));
        long double exact = function->of_one
                                ? function->of_one(pair[0].value.real)
                                : function->of_two(pair[0].value.real, pair[1].value.real);
        worst = fmax(worst, error_in_last_place(found, exact, dtype));
    }
    return worst;
}

static void test_errors_in_the_last_place(void **state) {
    (void)state;
    for (const Elementary *function = elementaries;
         function < elementaries + COUNT_OF(elementaries); function++) {
        for (DType dtype = DTYPE_FLOAT32; dtype <= DTYPE_FLOAT64; dtype++) {
            double worst = 0;
            for (int block = 0; block < BLOCKS; block++)
                worst = fmax(worst, worst_error(function, dtype, block));
            if (worst > (dtype == DTYPE_FLOAT32 ? 0.52 : function->allowed))
                fail_msg("%s of %s is off by %g", scalar_ops[function->op].name, dtype_names[dtype],
                         worst);
        }
    }
}

static double fold(ScalarOp op, double a, double b) {
    return scalar_op_fold(op, (Scalar[]){scalar_real(a), scalar_real(b)}, DTYPE_FLOAT64).value.real;
}

static void test_results_that_are_whole_are_exact(void **state) {
    (void)state;
    for (int exponent = 0; exponent <= 22; exponent++)
        assert_true(fold(SCALAR_LOG10, fold(SCALAR_POWER, 10, exponent), 0) == exponent);
    for (int base = 1; base < 2000; base++) {
        assert_true(fold(SCALAR_POWER, base * base, 0.5) == base);
        int64_t power = 1;
        for (int exponent = 0; llabs(power) < INT64_C(1) << 52; exponent++, power *= -base - 1)
            assert_true(fold(SCALAR_POWER, -base - 1, exponent) == (double)power);
    }
}

// A fused multiply-add would leave the rounding error of one product there.
static void test_a_number_times_its_conjugate_is_real(void **state) {
    (void)state;
    double factors[2][POINTS];
    double products[POINTS];
    for (int i = 0; i < POINTS; i++) {
        factors[0][i] = argument(1, i, 0);
        factors[1][i] = i % 2 ? -factors[0][i] : factors[0][i];
    }
    scalar_op_apply(SCALAR_MULTIPLY, DTYPE_COMPLEX128, DTYPE_COMPLEX128,
                    (const void *[]){factors[0], factors[1]}, products, POINTS / 2);
    for (int i = 1; i < POINTS; i += 2)
        assert_true(products[i] == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_errors_in_the_last_place),
        cmocka_unit_test(test_results_that_are_whole_are_exact),
        cmocka_unit_test(test_a_number_times_its_conjugate_is_real),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
