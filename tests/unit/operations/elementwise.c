// Elementwise functions, operators and reductions.
#include "case.h"

// clang-format off
static Number magnitude(Number a)      { return cabsl(a); }
static Number sign(Number a)           { return a == 0 ? 0 : a / cabsl(a); }
static Number exp_minus_one(Number a)  { return 2 * cexpl(a / 2) * csinhl(a / 2); }
static Number log_one_plus(Number a)   { return clogl(1 + a); }
static Number log_ten(Number a)        { return clogl(a) / logl(10); }
static Number real_part(Number a)      { return creall(a); }
static Number imaginary_part(Number a) { return cimagl(a); }
static Number angle(Number a)          { return cargl(a); }
static Number is_nan(Number a)         { return number_is_nan(a); }
static Number is_finite(Number a)      { return !number_is_nan(a); }
static Number same(Number a)           { return a; }
static Number negative(Number a)       { return -a; }
static Number logical_not(Number a)    { return a == 0; }
static Number cube(Number a)           { return a * a * a; }
static Real clipped(Real a)            { return a < -1 ? -1 : a > 1 ? 1 : a; }
// clang-format on

// The operands that formulas of two or three use are TIES and HOLES, so most results are exact.
static Number binary(const Sample *s, Number a, Number b) {
    Real x = creall(a), y = creall(b);
    bool unordered = isnan(x) || isnan(y);
    const struct {
        const char *text;
        Number value;
    } meanings[] = {
        {" + ", a + b},
        {" - ", a - b},
        {" * ", a * b},
        {" / ", a / b},
        {" // ", floorl(x / y)},
        {" % ", x - y * floorl(x / y)},
        {" == ", a == b},
        {" != ", a != b},
        {" < ", x < y},
        {" <= ", x <= y},
        {" > ", x > y},
        {" >= ", x >= y},
        {" & ", x != 0 && y != 0},
        {" | ", x != 0 || y != 0},
        {"minimum", unordered ? NAN : fminl(x, y)},
        {"maximum", unordered ? NAN : fmaxl(x, y)},
    };
    for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++)
        if (chosen(s, meanings[i].text))
            return meanings[i].value;
    return chosen(s, " ** ") ? cpowl(a, b) : atan2l(x, y);
}

static Number exact_binary(const Sample *s, int64_t i, int64_t j) {
    return binary(s, AT(s->a, i, j), AT(s->b, i, j));
}

static Real rounded_binary(const Sample *s) {
    Matrix expected = matrix_zeros(s->m, s->n);
    EACH_ENTRY(i, j, expected)
        AT(expected, i, j) = exact_binary(s, i, j);
    return judge_distance(s, s->results[0], expected, matrix_norm(expected));
}

static Number where(const Sample *s, int64_t i, int64_t j) {
    return AT(s->a, i, j) != 0 ? AT(s->b, i, j) : AT(s->c, i, j);
}

static Number sum(Matrix line) {
    Number total = 0;
    for (int64_t i = 0; i < line.rows; i++)
        total += line.entries[i];
    return total;
}

static Number prod(Matrix line) {
    Number total = 1;
    for (int64_t i = 0; i < line.rows; i++)
        total *= line.entries[i];
    return total;
}

static Number mean(Matrix line) {
    return sum(line) / (Real)line.rows;
}

static Real squared_deviations(Matrix line) {
    Number centre = mean(line);
    Real total = 0;
    for (int64_t i = 0; i < line.rows; i++)
        total += powl(cabsl(line.entries[i] - centre), 2);
    return total;
}

static Number variance(Matrix line) {
    return squared_deviations(line) / (Real)line.rows;
}

static Number sample_deviation(Matrix line) {
    return sqrtl(squared_deviations(line) / fmaxl((Real)line.rows - 1, 0));
}

static Matrix without_nan(Matrix line) {
    Matrix kept = matrix_zeros(line.rows, 1);
    kept.rows = 0;
    for (int64_t i = 0; i < line.rows; i++)
        if (!number_is_nan(line.entries[i]))
            kept.entries[kept.rows++] = line.entries[i];
    return kept;
}

// The first NaN, else the first of the largest.
static int64_t position_of_largest(Matrix line) {
    int64_t best = 0;
    for (int64_t i = 0; i < line.rows && !number_is_nan(line.entries[best]); i++)
        if (!(creall(line.entries[i]) <= creall(line.entries[best])))
            best = i;
    return best;
}

// clang-format off
static Number nansum(Matrix line)  { return sum(without_nan(line)); }
static Number nanmean(Matrix line) { return mean(without_nan(line)); }
static Number any(Matrix line)     { return matrix_norm(line) != 0; }
static Number all(Matrix line)     { return prod(line) != 0; }
static Number argmax(Matrix line)  { return position_of_largest(line); }
static Number argmin(Matrix line)  { return position_of_largest(matrix_scale(-1, line)); }
static Number max(Matrix line)     { return line.entries[position_of_largest(line)]; }
static Number min(Matrix line)     { return -max(matrix_scale(-1, line)); }

const Case elementwise_cases[] = {
    {"abs(a)",      NUMBERS, ONE(RANDOM, REAL_PART),    .map = magnitude},
    {"sign(a)",     NUMBERS, ONE(HOLES, SAME),          .map = sign},
    {"sqrt(a)",     NUMBERS, ONE(POSITIVE, AS_INEXACT), .map = csqrtl},
    {"exp(a)",      NUMBERS, ONE(RANDOM, AS_INEXACT),   .map = cexpl},
    {"expm1(a)",    INEXACT, ONE(RANDOM, SAME),         .map = exp_minus_one},
    {"log(a)",      NUMBERS, ONE(POSITIVE, AS_INEXACT), .map = clogl},
    {"log1p(a)",    INEXACT, ONE(POSITIVE, SAME),       .map = log_one_plus},
    {"log10(a)",    INEXACT, ONE(POSITIVE, SAME),       .map = log_ten},
    {"sin(a)",      INEXACT, ONE(RANDOM, SAME),         .map = csinl},
    {"cos(a)",      INEXACT, ONE(RANDOM, SAME),         .map = ccosl},
    {"tan(a)",      INEXACT, ONE(RANDOM, SAME),         .map = ctanl},
    {"tanh(a)",     INEXACT, ONE(RANDOM, SAME),         .map = ctanhl},
    {"erf(a)",      REALS,   ONE(RANDOM, SAME),         .real_map = erfl},
    {"erfc(a)",     REALS,   ONE(RANDOM, SAME),         .real_map = erfcl},
    {"lgamma(a)",   REALS,   ONE(POSITIVE, SAME),       .real_map = lgammal},
    {"floor(a)",    REALS,   ONE(HOLES, SAME),          .real_map = floorl},
    {"ceil(a)",     REALS,   ONE(HOLES, SAME),          .real_map = ceill},
    {"round(a)",    REALS,   ONE(HOLES, SAME),          .real_map = rintl},
    {"real(a)",     NUMBERS, ONE(RANDOM, REAL_PART),    .map = real_part},
    {"imag(a)",     NUMBERS, ONE(RANDOM, REAL_PART),    .map = imaginary_part},
    {"conj(a)",     NUMBERS, ONE(RANDOM, SAME),         .map = conjl},
    {"angle(a)",    INEXACT, ONE(RANDOM, REAL_PART),    .map = angle},
    {"isnan(a)",    NUMBERS, ONE(HOLES, AS_BOOL),       .map = is_nan},
    {"isfinite(a)", NUMBERS, ONE(HOLES, AS_BOOL),       .map = is_finite},
    {"clip(a, -1, 1)",   INTEGERS | REALS, ONE(HOLES, SAME),    .real_map = clipped},
    {"astype(a, int32)", ORDERED,          ONE(TIES, AS_INT32), .real_map = truncl},
    {"astype(a, type)",  ALL_TYPES,        ONE(RANDOM, SAME),   .map = same},
    {"arctan2(a, b)", REALS,   TWO(RANDOM, RANDOM, SAME), rounded_binary},
    {"minimum(a, b)", ORDERED, TWO(HOLES, HOLES, SAME),   .entry = exact_binary},
    {"maximum(a, b)", ORDERED, TWO(HOLES, HOLES, SAME),   .entry = exact_binary},
    {"where(a, b, c)", ALL_TYPES, {{"*mn", MASK}, {"*mn", HOLES}, {"*mn", HOLES}}, {{"*mn"}},
     .entry = where},

    {"-a",              NUMBERS,          ONE(RANDOM, SAME),                 .map = negative},
    {"~a",              BOOLS,            ONE(RANDOM, SAME),                 .map = logical_not},
    {"a ** 3",          NUMBERS,          ONE(RANDOM, SAME),                 .map = cube},
    {"a {+|-|*} b",     NUMBERS,          TWO(TIES, TIES, SAME),             .entry = exact_binary},
    {"a / b",           NUMBERS,          TWO(RANDOM, POSITIVE, AS_INEXACT), rounded_binary},
    {"a ** b",          INEXACT,          TWO(POSITIVE, RANDOM, SAME),       rounded_binary},
    {"a {//|%} b",      INTEGERS,         TWO(RANDOM, NEAR_ONE, SAME),       .entry = exact_binary},
    {"a {==|!=} b",     ALL_TYPES,        TWO(HOLES, HOLES, AS_BOOL),        .entry = exact_binary},
    {"a {<|<=|>|>=} b", INTEGERS | REALS, TWO(HOLES, HOLES, AS_BOOL),        .entry = exact_binary},
    {"a & b",           BOOLS,            TWO(RANDOM, RANDOM, SAME),         .entry = exact_binary},
    {"a | b",           BOOLS,            TWO(RANDOM, RANDOM, SAME),         .entry = exact_binary},

    {"sum(a, axis={-1|-2})",     ALL_TYPES, LINES(RANDOM, WIDENED),    .fold = sum, .flags = LARGE},
    {"sum(a)",                   ALL_TYPES, WHOLE(RANDOM, WIDENED),    .fold = sum, .flags = LARGE},
    {"prod(a, axis={-1|-2})",    ALL_TYPES, LINES(NEAR_ONE, WIDENED),  .fold = prod},
    {"mean(a, axis={-1|-2})",    ALL_TYPES, LINES(RANDOM, AS_INEXACT), .fold = mean},
    {"var(a, axis={-1|-2})",     INEXACT,   LINES(RANDOM, REAL_PART),  .fold = variance},
    {"std(a, ddof=1)",           INEXACT,   WHOLE(RANDOM, REAL_PART),  .fold = sample_deviation},
    {"nansum(a, axis={-1|-2})",  INEXACT,   LINES(HOLES, SAME),        .fold = nansum},
    {"nanmean(a, axis={-1|-2})", INEXACT,   LINES(HOLES, SAME),        .fold = nanmean},
    {"any(a, axis={-1|-2})",     BOOLS,     LINES(MASK, AS_BOOL),      .fold = any},
    {"all(a, axis={-1|-2})",     BOOLS,     LINES(NEAR_ONE, AS_BOOL),  .fold = all},
    {"all(a, axis=-1)",          NUMBERS,   LINES(TIES, AS_BOOL),      .fold = all},
    {"min(a, axis={-1|-2})",    ORDERED, LINES(HOLES, SAME), .fold = min, .flags = NOT_EMPTY},
    {"max(a, axis={-1|-2})",    ORDERED, LINES(HOLES, SAME), .fold = max, .flags = NOT_EMPTY},
    {"argmin(a, axis={-1|-2})", ORDERED, LINES(HOLES, AS_INT64), .fold = argmin,
     .flags = NOT_EMPTY},
    {"argmax(a, axis={-1|-2})", ORDERED, LINES(HOLES, AS_INT64), .fold = argmax,
     .flags = NOT_EMPTY},
    {"argmax(a)", ORDERED, WHOLE(TIES, AS_INT64), .fold = argmax, .flags = NOT_EMPTY | LARGE},
    {0},
};
// clang-format on
