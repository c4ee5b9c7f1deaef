// Fourier transforms, judged by their defining sums.
#include "case.h"

static const Real PI = 3.14159265358979323846264338327950288L;

// Of each column.
static Matrix transform(Matrix a, bool is_inverse) {
    Matrix roots = matrix_zeros(a.rows, 1);
    EACH_ENTRY(i, j, roots)
        AT(roots, i, j) = cexpl((is_inverse ? 2 : -2) * PI * I * (Real)i / (Real)a.rows);
    Matrix sums = matrix_zeros(a.rows, a.columns);
    EACH_ENTRY(i, j, sums)
        for (int64_t k = 0; k < a.rows; k++)
            AT(sums, i, j) += AT(a, k, j) * AT(roots, i * k % a.rows, 0);
    return is_inverse ? matrix_scale(1 / (Real)a.rows, sums) : sums;
}

// A half spectrum is the first columns, or rows, of the whole.
static Real spectrum(const Sample *sample) {
    bool is_inverse = chosen(sample, "ifft");
    Matrix whole = sample->a;
    if (!chosen(sample, "axis=-1"))
        whole = transform(whole, is_inverse);
    if (!chosen(sample, "axis=-2"))
        whole = matrix_transpose(transform(matrix_transpose(whole), is_inverse));
    bool is_half = chosen(sample, "rfft");
    bool halves_rows = is_half && chosen(sample, "axis=-2");
    Matrix expected = matrix_zeros(halves_rows ? whole.rows / 2 + 1 : whole.rows,
                                   is_half && !halves_rows ? whole.columns / 2 + 1 : whole.columns);
    EACH_ENTRY(i, j, expected)
        AT(expected, i, j) = AT(whole, i, j);
    return judge_distance(sample, sample->results[0], expected, matrix_norm(whole));
}

static Real round_trip(const Sample *sample) {
    return judge_distance(sample, sample->results[0], sample->a, matrix_norm(sample->a));
}

static Number shifted(const Sample *sample, int64_t i, int64_t j) {
    int64_t n = sample->a.columns;
    return AT(sample->a, i, (j + (chosen(sample, "ifftshift") ? n / 2 : n - n / 2)) % n);
}

static Real frequencies(const Sample *sample) {
    int64_t n = sample->n;
    bool is_half = chosen(sample, "rfftfreq");
    Matrix expected = matrix_zeros(is_half ? n / 2 + 1 : n, 1);
    EACH_ENTRY(i, j, expected)
        AT(expected, i, j) = (Real)(is_half || 2 * i < n ? i : i - n) / (0.25L * (Real)n);
    return judge_distance(sample, sample->results[0], expected, 1 + matrix_norm(expected));
}

static Real window(const Sample *sample) {
    Real constant = chosen(sample, "hanning") ? 0.5L : 0.54L;
    Matrix expected = matrix_zeros(sample->n, 1);
    EACH_ENTRY(i, j, expected)
        AT(expected, i, j) =
            sample->n == 1
                ? 1
                : constant - (1 - constant) * cosl(2 * PI * (Real)i / (Real)(sample->n - 1));
    return judge_distance(sample, sample->results[0], expected, 1 + matrix_norm(expected));
}

// clang-format off
const Case fourier_cases[] = {
    {"fft(a, axis={-1|-2})",    INEXACT, {{"*mn"}}, {{"*mn", AS_COMPLEX}}, spectrum, .flags = NOT_EMPTY},
    {"ifft(a, axis={-1|-2})",   INEXACT, {{"*mn"}}, {{"*mn", AS_COMPLEX}}, spectrum, .flags = NOT_EMPTY},
    {"fft2(a)",                 INEXACT, {{"*mn"}}, {{"*mn", AS_COMPLEX}}, spectrum, .flags = NOT_EMPTY},
    {"ifft2(a)",                INEXACT, {{"*mn"}}, {{"*mn", AS_COMPLEX}}, spectrum, .flags = NOT_EMPTY},
    {"fftn(a)",                 INEXACT, {{"mn"}},  {{"mn", AS_COMPLEX}},  spectrum, .flags = NOT_EMPTY},
    {"ifftn(a)",                INEXACT, {{"mn"}},  {{"mn", AS_COMPLEX}},  spectrum, .flags = NOT_EMPTY},
    {"rfft(a, axis={-1|-2})",   REALS,   {{"*mn"}}, {{"*??", AS_COMPLEX}}, spectrum, .flags = NOT_EMPTY},
    {"rfft2(a)",                REALS,   {{"*mn"}}, {{"*m?", AS_COMPLEX}}, spectrum, .flags = NOT_EMPTY},
    {"rfftn(a)",                REALS,   {{"mn"}},  {{"m?", AS_COMPLEX}},  spectrum, .flags = NOT_EMPTY},
    {"irfft(rfft(a), n)",       REALS,   {{"*mn"}}, {{"*mn"}}, round_trip, .flags = NOT_EMPTY},
    {"irfft2(rfft2(a), (m, n))", REALS,  {{"*mn"}}, {{"*mn"}}, round_trip, .flags = NOT_EMPTY},
    {"irfftn(rfftn(a), (m, n))", REALS,  {{"mn"}},  {{"mn"}},  round_trip, .flags = NOT_EMPTY},
    {"fftshift(a, -1)",         NUMBERS, {{"*mn"}}, {{"*mn"}}, .entry = shifted},
    {"ifftshift(a, -1)",        NUMBERS, {{"*mn"}}, {{"*mn"}}, .entry = shifted},
    {"fftfreq(n, 0.25)",  1 << DTYPE_FLOAT64, {{0}}, {{"n"}}, frequencies, .flags = NOT_EMPTY},
    {"rfftfreq(n, 0.25)", 1 << DTYPE_FLOAT64, {{0}}, {{"?"}}, frequencies, .flags = NOT_EMPTY},
    {"hanning(n)",        1 << DTYPE_FLOAT64, {{0}}, {{"n"}}, window},
    {"hamming(n)",        1 << DTYPE_FLOAT64, {{0}}, {{"n"}}, window},
    {0},
};
// clang-format on
