// Scans, order, indexing, shapes and constructors.
#include "case.h"

#include <stdlib.h>

static Real scan(const Sample *s) {
    Matrix lines = sample_lines(s, s->a), actual = sample_lines(s, s->results[0]);
    Matrix expected = matrix_zeros(lines.rows, lines.columns);
    bool product = chosen(s, "cumprod"), exclusive = chosen(s, "exclusive=true");
    for (int64_t j = 0; j < lines.columns; j++) {
        Number before = product;
        for (int64_t i = 0; i < lines.rows; i++) {
            Number after = product ? before * AT(lines, i, j) : before + AT(lines, i, j);
            AT(expected, i, j) = exclusive ? before : after;
            before = after;
        }
    }
    return judge_distance(s, actual, expected, matrix_norm(expected) + matrix_norm(lines));
}

// A key in the real part and a position in the imaginary; NaN keys go last.
static int compare_keyed(const void *left, const void *right) {
    Number a = *(const Number *)left, b = *(const Number *)right;
    Real x = isnan(creall(a)) ? INFINITY : creall(a), y = isnan(creall(b)) ? INFINITY : creall(b);
    return x != y ? (x > y) - (x < y) : (cimagl(a) > cimagl(b)) - (cimagl(a) < cimagl(b));
}

static Real judge_sorted(const Sample *s, Matrix lines, Matrix actual) {
    Real direction = chosen(s, "descending=true") ? -1 : 1;
    Matrix keyed = matrix_zeros(lines.rows, 1);
    for (int64_t j = 0; j < lines.columns; j++) {
        for (int64_t i = 0; i < lines.rows; i++)
            keyed.entries[i] = __builtin_complex(direction * creall(AT(lines, i, j)), (Real)i);
        qsort(keyed.entries, (size_t)keyed.rows, sizeof(Number), compare_keyed);
        for (int64_t i = 0; i < lines.rows; i++) {
            int64_t from = (int64_t)cimagl(keyed.entries[i]);
            Number expected = chosen(s, "argsort") ? from : AT(lines, from, j);
            if (number_is_nan(expected) ? !number_is_nan(AT(actual, i, j))
                                        : AT(actual, i, j) != expected)
                return INFINITY;
        }
    }
    return 0;
}

static Real sort(const Sample *s) {
    return judge_sorted(s, sample_lines(s, s->a), sample_lines(s, s->results[0]));
}

static Number concatenate(const Sample *s, int64_t i, int64_t j) {
    return i < s->m ? AT(s->a, i, j) : AT(s->b, i - s->m, j);
}

static Real merge(const Sample *s) {
    Matrix both = matrix_zeros(s->m + s->k, 1);
    EACH_ENTRY(i, j, both)
        AT(both, i, j) = concatenate(s, i, j);
    return judge_sorted(s, both, s->results[0]);
}

static Number find(Matrix line) {
    int64_t i = 0;
    while (i < line.rows && line.entries[i] == 0)
        i++;
    return i;
}

// The row that an index names; negative ones count from the end.
static int64_t row_at(const Sample *s, Number index) {
    return ((int64_t)creall(index) + s->m) % s->m;
}

static Number scatter_add(const Sample *s, int64_t i, int64_t j) {
    Number total = AT(s->a, i, j);
    for (int64_t from = 0; from < s->k; from++)
        total += row_at(s, s->b.entries[from]) == i ? AT(s->c, from, j) : 0;
    return total;
}

static Real spaced(const Sample *s) {
    Matrix expected = matrix_zeros(s->n, 1);
    for (int64_t i = 0; i < s->n; i++) {
        Real x = i == 0 ? -1 : -1 + 3 * (Real)i / (Real)(s->n - 1);
        expected.entries[i] = chosen(s, "logspace") ? powl(10, x) : x;
    }
    return judge_distance(s, s->results[0], expected, matrix_norm(expected));
}

// The first two moments are within five standard errors. Other tests pin the bits.
static Real moments(const Sample *s) {
    Matrix x = s->results[0];
    Real count = (Real)(x.rows * x.columns), first = 0, second = 0;
    EACH_ENTRY(i, j, x) {
        Real value = creall(AT(x, i, j));
        if (!chosen(s, "randn"))
            value = value >= 0 && value < 1 ? (value - 0.5L) * sqrtl(12) : NAN;
        first += value;
        second += value * value - 1;
    }
    return judge_that(fabsl(first) <= 5 * sqrtl(count) && fabsl(second) <= 5 * sqrtl(2 * count));
}

// clang-format off
ENTRY(take,        AT(s->a, row_at(s, s->b.entries[i]), j))
ENTRY(take_along,  AT(s->a, row_at(s, AT(s->b, i, j)), j))
ENTRY(reversed,    AT(s->a, s->m - 1 - i, j))
ENTRY(set_window,  i >= 1 && i < 3 ? AT(s->b, i - 1, j) : AT(s->a, i, j))
ENTRY(reshape,     s->a.entries[i * s->m + j])
ENTRY(transpose,   AT(s->a, j, i))
ENTRY(stack,       (j == 0 ? s->a : s->b).entries[i])
ENTRY(roll,        AT(s->a, i, (j + (chosen(s, "-40") ? 40 : 3 * s->n - 3)) % s->n))
ENTRY(diagonal,    AT(s->a, i, i))
ENTRY(on_diagonal, i == j ? s->a.entries[i] : 0)
ENTRY(tril,        j - i <= (chosen(s, "-2") ? -2 : 0) ? AT(s->a, i, j) : 0)
ENTRY(triu,        j - i >= (chosen(s, "3") ? 3 : 0) ? AT(s->a, i, j) : 0)
ENTRY(zero,        0)
ENTRY(one,         1)
ENTRY(full,        s->a.entries[0])
ENTRY(eye,         j - i == chosen(s, "k=1"))
ENTRY(arange,      i)

const Case array_cases[] = {
    {"cumsum(a, axis={-1|-2}, exclusive={false|true})", ALL_TYPES, {{"*mn"}}, {{"*mn", WIDENED}},
     scan},
    {"cumsum(a)", NUMBERS, {{"l", TIES}}, {{"l", WIDENED}}, scan, .flags = LARGE},
    {"cumprod(a, axis={-1|-2}, exclusive={false|true})", NUMBERS, {{"*mn", NEAR_ONE}},
     {{"*mn", WIDENED}}, scan},
    {"sort(a, axis={-1|-2}, descending={false|true})", ORDERED, {{"*mn", HOLES}}, {{"*mn"}}, sort,
     .flags = LARGE},
    {"sort(a)", ORDERED, {{"l"}}, {{"l"}}, sort, .flags = LARGE},
    {"argsort(a, axis={-1|-2}, descending={false|true})", ORDERED, {{"*mn", HOLES}},
     {{"*mn", AS_INT64}}, sort},
    {"argsort(a, descending={false|true})", ORDERED, {{"l", HOLES}}, {{"l", AS_INT64}}, sort,
     .flags = LARGE},
    {"merge(a, b)", INTEGERS | REALS, {{"m", SORTED}, {"k", SORTED}}, {{"t"}}, merge,
     .flags = LARGE},
    {"find(a)", BOOLS, {{"l", MASK}}, {{"", AS_INT64}}, .fold = find, .flags = LARGE},
    {"take(a, b, axis=-2)", ALL_TYPES, {{"*mn"}, {"k", INDICES}}, {{"*kn"}}, .entry = take,
     .flags = NOT_EMPTY},
    {"take_along_axis(a, b, axis=-2)", ALL_TYPES, {{"*mn"}, {"*kn", INDICES}}, {{"*kn"}},
     .entry = take_along, .flags = NOT_EMPTY},
    {"a[b]", ALL_TYPES, {{"mn"}, {"k", INDICES}}, {{"kn"}}, .entry = take, .flags = NOT_EMPTY},
    {"a[..., ::-1, :]", ALL_TYPES, {{"*mn"}}, {{"*mn"}}, .entry = reversed},
    {"a.at[1:3].set(b)", ALL_TYPES, {{"5n"}, {"2n"}}, {{"5n"}}, .entry = set_window},
    {"a.at[b].add(c)", NUMBERS, {{"mn", TIES}, {"k", INDICES}, {"kn", TIES}}, {{"mn"}},
     .entry = scatter_add, .flags = NOT_EMPTY},

    {"reshape(a, (n, m))",   ALL_TYPES, {{"mn"}},         {{"nm"}},  .entry = reshape},
    {"transpose(a, (1, 0))", ALL_TYPES, {{"mn"}},         {{"nm"}},  .entry = transpose},
    {"concatenate([a, b])",  ALL_TYPES, {{"mn"}, {"kn"}}, {{"tn"}},  .entry = concatenate},
    {"stack([a, b], axis=1)", ALL_TYPES, {{"m"}, {"m"}},  {{"m2"}},  .entry = stack},
    {"roll(a, {3|-40}, axis=-1)", ALL_TYPES, {{"*mn"}},   {{"*mn"}}, .entry = roll},
    {"diagonal(a)",          ALL_TYPES, {{"*mn"}},        {{"*r"}},  .entry = diagonal},
    {"diag(a)",              NUMBERS,   {{"mn"}},         {{"r"}},   .entry = diagonal},
    {"diag(a)",              NUMBERS,   {{"n", HOLES}},   {{"nn"}},  .entry = on_diagonal},
    {"tril(a{|, -2})",       NUMBERS,   {{"*mn", HOLES}}, {{"*mn"}}, .entry = tril},
    {"triu(a{|, 3})",        NUMBERS,   {{"*mn", HOLES}}, {{"*mn"}}, .entry = triu},

    {"zeros((m, n), dtype=type)",      ALL_TYPES, {{0}},           {{"mn"}}, .entry = zero},
    {"ones((m, n), dtype=type)",       ALL_TYPES, {{0}},           {{"mn"}}, .entry = one},
    {"full((m, n), a)",                ALL_TYPES, {{""}},          {{"mn"}}, .entry = full},
    {"zeros_like(a)",                  ALL_TYPES, {{"mn", HOLES}}, {{"mn"}}, .entry = zero},
    {"ones_like(a)",                   ALL_TYPES, {{"mn", HOLES}}, {{"mn"}}, .entry = one},
    {"eye(n, k={0|1}, dtype=type)",    NUMBERS,   {{0}},           {{"nn"}}, .entry = eye},
    {"arange(n, dtype=type)",   INTEGERS | REALS, {{0}},           {{"n"}},  .entry = arange},
    {"linspace(-1, 2, n, dtype=type)", REALS,     {{0}},           {{"n"}},  spaced},
    {"logspace(-1, 2, n, dtype=type)", REALS,     {{0}},           {{"n"}},  spaced},
    {"rand((m, n), seed=1, dtype=type)",  REALS, {{0}}, {{"mn"}}, moments, .flags = LARGE},
    {"randn((m, n), seed=1, dtype=type)", REALS, {{0}}, {{"mn"}}, moments, .flags = LARGE},
    {0},
};
// clang-format on
