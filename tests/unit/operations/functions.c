// Inverse and special functions, statistics and rearrangements. A special function that the C
// library lacks is judged where it has a closed form; tests/cli/test_special.py has the rest.
#include "case.h"

#include <stdlib.h>

static Real bessel_i(int order, Real x) {
    Real term = order ? x / 2 : 1, sum = term;
    for (int k = 1; k < 40; k++)
        sum += term *= x * x / 4 / (k * (k + order));
    return sum;
}

static int compare_reals(const void *left, const void *right) {
    Real a = creall(*(const Number *)left), b = creall(*(const Number *)right);
    return (a > b) - (a < b);
}

// The elements that are not NaN, in order.
static Matrix sorted_numbers(Matrix line) {
    Matrix kept = matrix_zeros(line.rows, 1);
    kept.rows = 0;
    for (int64_t i = 0; i < line.rows; i++)
        if (!number_is_nan(line.entries[i]))
            kept.entries[kept.rows++] = line.entries[i];
    qsort(kept.entries, (size_t)kept.rows, sizeof(Number), compare_reals);
    return kept;
}

static Number quantile(Matrix line, Real q) {
    Matrix sorted = sorted_numbers(line);
    if (sorted.rows == 0)
        return NAN;
    Real place = q * (Real)(sorted.rows - 1), part = place - floorl(place);
    return (1 - part) * sorted.entries[(int64_t)place] +
           part * sorted.entries[(int64_t)ceill(place)];
}

static Number position_of(Matrix line, Number wanted) {
    int64_t i = 0;
    while (line.entries[i] != wanted)
        i++;
    return i;
}

// Each row less its mean.
static Matrix centred(Matrix a) {
    Matrix result = matrix_scale(1, a);
    EACH_ENTRY(i, j, a)
        for (int64_t other = 0; other < a.columns; other++)
            AT(result, i, j) -= AT(a, i, other) / (Real)a.columns;
    return result;
}

static Number nanstd(Matrix line) {
    Matrix kept = sorted_numbers(line);
    return matrix_norm(centred(matrix_transpose(kept))) / sqrtl((Real)kept.rows);
}

static Number logsumexp(Matrix line) {
    Number total = 0;
    for (int64_t i = 0; i < line.rows; i++)
        total += cexpl(line.entries[i]);
    return clogl(total);
}

static Real is_near(const Sample *s, Matrix expected, Real scale) {
    return judge_distance(s, s->results[0], expected, scale + matrix_norm(expected));
}

static Real covariance(const Sample *s) {
    Matrix x = centred(s->a), sums = matrix_product(x, matrix_adjoint(x));
    Matrix expected = matrix_scale(1.0L / 6, sums);
    if (chosen(s, "corrcoef"))
        EACH_ENTRY(i, j, sums)
            AT(expected, i, j) = AT(sums, i, j) / csqrtl(AT(sums, i, i) * AT(sums, j, j));
    return is_near(s, expected, 0);
}

static Real of_pairs(const Sample *s) {
    Matrix expected = matrix_zeros(s->m, s->n);
    EACH_ENTRY(i, j, expected) {
        Real a = creall(AT(s->a, i, j)), b = creall(AT(s->b, i, j));
        AT(expected, i, j) = chosen(s, "hypot") ? hypotl(a, b) : logl(expl(a) + expl(b));
    }
    return is_near(s, expected, matrix_norm(s->a));
}

static Real distances(const Sample *s) {
    Matrix expected = matrix_zeros(s->m, s->n);
    Matrix from = matrix_transpose(s->a), to = matrix_transpose(s->b);
    EACH_ENTRY(i, j, expected)
        AT(expected, i, j) = matrix_distance(matrix_column(from, i), matrix_column(to, j));
    return is_near(s, expected, 0);
}

static Real product(const Sample *s) {
    return is_near(s, matrix_product(s->a, s->b), matrix_norm(s->a) * matrix_norm(s->b));
}

static Real cube(const Sample *s) {
    return is_near(s, matrix_product(s->a, matrix_product(s->a, s->a)), powl(matrix_norm(s->a), 3));
}

static Real triangular(const Sample *s) {
    return judge_solution(s, matrix_triangle(s->a, false), s->results[0], s->b);
}

static Real condition(const Sample *s) {
    Matrix expected = matrix_scale(s->n > 1 ? s->condition : 1, matrix_identity(1));
    return is_near(s, expected, s->condition * s->condition);
}

static Number count_equal(const Sample *s, int64_t i, int64_t j) {
    int64_t count = 0;
    for (int64_t at = 0; at < s->k; at++)
        count += ((int64_t)creall(s->a.entries[at]) + s->m) % s->m == i + j;
    return count;
}

static Number count_less(const Sample *s, int64_t i, int64_t j) {
    int64_t count = 0;
    for (int64_t at = 0; at < s->k; at++)
        count += !(creall(s->a.entries[at]) >= creall(AT(s->b, i, j)));
    return count;
}

static Number trapezoid(Matrix line) {
    Number total = 0;
    for (int64_t i = 1; i < line.rows; i++)
        total += (line.entries[i - 1] + line.entries[i]) / 2;
    return total;
}

static Number count_in_bin(const Sample *s, int64_t i, int64_t j) {
    int64_t count = 0;
    for (int64_t at = 0; at < s->k; at++) {
        Real x = creall(s->a.entries[at]);
        count += i + j == 0 ? x >= -1 && x < 0 : x >= 0 && x <= 1;
    }
    return count;
}

// clang-format off
#define MAP(name, value) static Real name(Real a) { return (value); }
#define FOLD(name, value) static Number name(Matrix line) { return (value); }

MAP(unchanged,   a)
MAP(radians,     a * M_PIl / 180)
MAP(degrees,     a * 180 / M_PIl)
MAP(zero_for_nan, isnan(a) ? 0 : a)
MAP(has_infinite_inverse, a == 0)
MAP(exponential, -expm1l(-a))
MAP(half_gamma,  erfcl(sqrtl(a)))
MAP(chi_square,  expl(-a / 2))
MAP(square,      a * a / 16)
MAP(normal,      erfcl(-a / sqrtl(2)) / 2)
MAP(log_normal,  logl(normal(a)))
MAP(cauchy,      0.5L + atanl(a) / M_PIl)
MAP(logistic,    1 / (1 + expl(-a)))
MAP(i0,          bessel_i(0, a))
MAP(i1,          bessel_i(1, a))
MAP(half_k,      sqrtl(M_PIl / 2 / a) * expl(-a))
MAP(tent,        fmaxl(0, 2 - fabsl(a)))
static Number log_two(Number a) { return clogl(a) / M_LN2l; }

FOLD(median,    quantile(line, 0.5L))
FOLD(quartile,  quantile(line, 0.25L))
FOLD(nanmin,    quantile(line, 0))
FOLD(nanmax,    quantile(line, 1))
FOLD(nanargmin, position_of(line, nanmin(line)))
FOLD(nanargmax, position_of(line, nanmax(line)))
FOLD(nanvar,    nanstd(line) * nanstd(line))

ENTRY(same,     AT(s->a, i, j))
ENTRY(flat,     s->a.entries[i])
ENTRY(flip,     AT(s->a, i, s->n - 1 - j))
ENTRY(repeat,   AT(s->a, i, j / 2))
ENTRY(tile,     AT(s->a, i, j % 3))
ENTRY(pad,      i >= 1 && i < 4 && j >= 1 && j < 3 ? AT(s->a, i - 1, j - 1) : 0)
ENTRY(diff,     AT(s->a, i, j + 1) - AT(s->a, i, j))
ENTRY(slope,    (AT(s->a, i, j + (j < 4)) - AT(s->a, i, j - (j > 0))) / (j % 4 ? 2 : 1))
ENTRY(equal,    AT(s->a, i, j) == AT(s->b, i, j))
ENTRY(no_nan,   !number_is_nan(AT(s->a, 0, 0)))
ENTRY(swapped,  AT(s->a, j, i))
ENTRY(length,   s->m)
ENTRY(rows,     s->b.entries[i])
ENTRY(upper,    i + j == 2)
ENTRY(lower,    i + j == 0 ? 1 : 2)
ENTRY(below,    i < s->m ? AT(s->a, i, j) : AT(s->b, i - s->m, j))
ENTRY(beside,   j < 2 ? AT(s->a, i, j) : s->b.entries[i])
ENTRY(rank,     s->m < s->n ? s->m : s->n)
ENTRY(cross,    AT(s->a, i, (j + 1) % 3) * AT(s->b, i, (j + 2) % 3) -
                AT(s->a, i, (j + 2) % 3) * AT(s->b, i, (j + 1) % 3))

const Case function_cases[] = {
    {"arcsin(a)",     INEXACT, ONE(RANDOM, SAME),   .map = casinl},
    {"arccos(a)",     INEXACT, ONE(RANDOM, SAME),   .map = cacosl},
    {"arctan(a)",     INEXACT, ONE(RANDOM, SAME),   .map = catanl},
    {"sinh(a)",       INEXACT, ONE(RANDOM, SAME),   .map = csinhl},
    {"cosh(a)",       INEXACT, ONE(RANDOM, SAME),   .map = ccoshl},
    {"arcsinh(a)",    INEXACT, ONE(RANDOM, SAME),   .map = casinhl},
    {"arccosh(a)",    REALS,   ONE(POSITIVE, SAME), .real_map = acoshl},
    {"arctanh(a)",    INEXACT, ONE(RANDOM, SAME),   .map = catanhl},
    {"log2(a)",       INEXACT, ONE(POSITIVE, SAME), .map = log_two},
    {"deg2rad(a)",    REALS,   ONE(RANDOM, SAME),   .real_map = radians},
    {"rad2deg(a)",    REALS,   ONE(RANDOM, SAME),   .real_map = degrees},
    {"nan_to_num(a)", REALS,   ONE(HOLES, SAME),    .real_map = zero_for_nan},
    {"isinf(1 / a)",  REALS,   ONE(HOLES, AS_BOOL), .real_map = has_infinite_inverse},
    {"hypot(a, b)",     REALS, TWO(RANDOM, RANDOM, SAME), of_pairs},
    {"logaddexp(a, b)", REALS, TWO(RANDOM, RANDOM, SAME), of_pairs},

    {"gamma(a)",             REALS, ONE(POSITIVE, SAME), .real_map = tgammal},
    {"gammainc(1, a)",       REALS, ONE(POSITIVE, SAME), .real_map = exponential},
    {"gammaincc(0.5, a)",    REALS, ONE(POSITIVE, SAME), .real_map = half_gamma},
    {"chdtrc(2, a)",         REALS, ONE(POSITIVE, SAME), .real_map = chi_square},
    {"betainc(2, 1, a / 4)", REALS, ONE(POSITIVE, SAME), .real_map = square},
    {"ndtr(a)",              REALS, ONE(RANDOM, SAME),   .real_map = normal},
    {"ndtri(ndtr(-a)) * -1", REALS, ONE(POSITIVE, SAME), .real_map = unchanged},
    {"log_ndtr(a)",          REALS, ONE(RANDOM, SAME),   .real_map = log_normal},
    {"stdtr(1, a)",          REALS, ONE(RANDOM, SAME),   .real_map = cauchy},
    {"expit(a)",             REALS, ONE(RANDOM, SAME),   .real_map = logistic},
    {"j0(a)",                REALS, ONE(RANDOM, SAME),   .real_map = j0l},
    {"j1(a)",                REALS, ONE(RANDOM, SAME),   .real_map = j1l},
    {"y0(a)",                REALS, ONE(POSITIVE, SAME), .real_map = y0l},
    {"y1(a)",                REALS, ONE(POSITIVE, SAME), .real_map = y1l},
    {"i0(a)",                REALS, ONE(RANDOM, SAME),   .real_map = i0},
    {"i1(a)",                REALS, ONE(RANDOM, SAME),   .real_map = i1},
    {"kv(0.5, a)",           REALS, ONE(POSITIVE, SAME), .real_map = half_k},

    {"nanmin(a, axis={-1|-2})",  REALS, LINES(HOLES, SAME), .fold = nanmin, .flags = NOT_EMPTY},
    {"nanmax(a, axis={-1|-2})",  REALS, LINES(HOLES, SAME), .fold = nanmax, .flags = NOT_EMPTY},
    {"nanargmin(a, axis=-1)",    REALS, {{"*m9", HOLES}}, {{"*?", AS_INT64}}, .fold = nanargmin},
    {"nanargmax(a, axis=-2)",    REALS, {{"*9n", HOLES}}, {{"*?", AS_INT64}}, .fold = nanargmax},
    {"nanvar(a, axis={-1|-2})",  INEXACT, LINES(RANDOM, REAL_PART), .fold = nanvar},
    {"nanstd(a, axis={-1|-2})",  REALS, LINES(HOLES, SAME),         .fold = nanstd},
    {"logsumexp(a, axis={-1|-2})", REALS, LINES(POSITIVE, SAME), .fold = logsumexp,
     .flags = NOT_EMPTY},
    {"median(a, axis={-1|-2})", INTEGERS | REALS, LINES(RANDOM, AS_INEXACT), .fold = median},
    {"quantile(a, 0.25, axis={-1|-2})", REALS, LINES(RANDOM, SAME), .fold = quartile},
    {"percentile(a, 25, axis={-1|-2})", REALS, LINES(RANDOM, SAME), .fold = quartile},
    {"cov(a)",      DOUBLES, {{"37"}}, {{"33"}}, covariance},
    {"corrcoef(a)", DOUBLES, {{"37"}}, {{"33"}}, covariance},
    {"bincount(a % m, minlength=m)", BOOLS, {{"k", INDICES}}, {{"m", AS_INT64}},
     .entry = count_equal, .flags = NOT_EMPTY},
    {"searchsorted(a, b)", INTEGERS | REALS, {{"k", SORTED}, {"mn", HOLES}}, {{"mn", AS_INT64}},
     .entry = count_less},

    {"interp(a, [-2, 0, 2], [0, 2, 0])", 1 << DTYPE_FLOAT64, ONE(RANDOM, SAME), .real_map = tent},
    {"gradient(a, axis=-1)",       REALS, {{"*m5", TIES}}, {{"*m5"}}, .entry = slope},
    {"trapezoid(a, axis={-1|-2})", REALS, LINES(POSITIVE, SAME), .fold = trapezoid},
    {"histogram(a, 2, (-1, 1))[0]", INTEGERS | REALS, {{"k", HOLES}}, {{"2", AS_INT64}},
     .entry = count_in_bin},
    {"isclose(a, b)",  NUMBERS, TWO(HOLES, TIES, AS_BOOL), .entry = equal},
    {"allclose(a, a)", NUMBERS, {{"11", HOLES}}, {{"", AS_BOOL}}, .entry = no_nan},

    {"array(a)",              ALL_TYPES, {{"mn"}},        {{"mn"}},  .entry = same},
    {"len(a)",                ALL_TYPES, {{"mn"}},  {{"", AS_INT64}}, .entry = length},
    {"swapaxes(a, 0, -1)",    ALL_TYPES, {{"mn"}},        {{"nm"}},  .entry = swapped},
    {"meshgrid(a, b)[1]",     ALL_TYPES, {{"m"}, {"m"}},  {{"mm"}},  .entry = rows},
    {"triu_indices(3, 1)[0]", BOOLS,     {{0}},    {{"3", AS_INT64}}, .entry = upper},
    {"tril_indices(3, -1)[0]", BOOLS,    {{0}},    {{"3", AS_INT64}}, .entry = lower},
    {"vstack([a, b])",        ALL_TYPES, {{"mn"}, {"kn"}}, {{"tn"}}, .entry = below},
    {"hstack([a, b])",        ALL_TYPES, {{"m2"}, {"m1"}}, {{"m3"}}, .entry = beside},
    {"column_stack([a, b])",  ALL_TYPES, {{"m2"}, {"m"}},  {{"m3"}}, .entry = beside},
    {"ravel(a)",              ALL_TYPES, {{"mn"}},        {{"l"}},   .entry = flat},
    {"squeeze(a[None], 0)",   ALL_TYPES, {{"mn"}},        {{"mn"}},  .entry = same},
    {"flip(a, -1)",           ALL_TYPES, {{"*mn"}},       {{"*mn"}}, .entry = flip},
    {"repeat(a, 2, axis=-1)", ALL_TYPES, {{"*m3"}},       {{"*m6"}}, .entry = repeat},
    {"tile(a, 2)",            ALL_TYPES, {{"*m3"}},       {{"*m6"}}, .entry = tile},
    {"pad(a, (1, 2))",        ALL_TYPES, {{"32"}},        {{"65"}},  .entry = pad},
    {"diff(a)",               NUMBERS,   {{"*m5", TIES}}, {{"*m4"}}, .entry = diff},
    {"cross(a, b)", NUMBERS, {{"*m3", TIES}, {"*m3", TIES}}, {{"*m3"}}, .entry = cross},

    {"tensordot(a, b, 1)", INEXACT, {{"mk"}, {"kn"}},   {{"mn"}},             product},
    {"cdist(a, b)",        INEXACT, {{"*mk"}, {"*nk"}}, {{"*mn", REAL_PART}}, distances},
    {"matrix_power(a, 3)", INEXACT, {{"*nn"}},          {{"*nn"}},            cube},
    {"matrix_rank(a)",     INEXACT, {{"*mn", GRADED}},  {{"*", AS_INT64}},    .entry = rank},
    {"cond(a)", INEXACT, {{"*nn", GRADED}}, {{"*", REAL_PART}}, condition, .flags = NOT_EMPTY},
    {"solve_triangular(a, b, lower=true)", INEXACT, {{"*mm", TRIANGULAR}, {"*mn"}}, {{"*mn"}},
     triangular},
    {0},
};
// clang-format on
