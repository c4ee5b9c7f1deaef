#include "exec/cpu/gemv.h"

#include "base/scalar_block.h"

#include <complex.h>
#include <string.h>

enum {
    LINES = 4,           // rows or columns that are read side by side
    ROWS_AT_ONCE = 2048, // whose sums stay in the first cache
    DOT_LANES = 32,      // interleaved sums, whatever the width of the processor's vectors
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define GEMV(name, Real)                                                                           \
    ALWAYS_INLINE void name##_add_columns(Real *restrict sums, const Real *a, int64_t leading,     \
                                          const Real *x, int64_t rows, int lines) {                \
        for (int64_t i = 0; i < rows; i++) {                                                       \
            Real sum = a[i] * x[0];                                                                \
            for (int line = 1; line < lines; line++)                                               \
                sum += a[i + line * leading] * x[line];                                            \
            sums[i] += sum;                                                                        \
        }                                                                                          \
    }                                                                                              \
    /* The lanes start with the last terms, without those that the whole rounds will take. */      \
    ALWAYS_INLINE void name##_dot_rows(Real *restrict sums, const Real *a, int64_t leading,        \
                                       const Real *x, int64_t terms, int lines) {                  \
        if (terms < DOT_LANES) {                                                                   \
            for (int64_t k = 0; k < terms; k++)                                                    \
                for (int line = 0; line < lines; line++)                                           \
                    sums[line] += a[line * leading + k] * x[k];                                    \
            return;                                                                                \
        }                                                                                          \
        Real lanes[LINES][DOT_LANES];                                                              \
        int rest = (int)((terms - 1) % DOT_LANES) + 1;                                             \
        for (int i = 0; i < DOT_LANES; i++) {                                                      \
            int64_t k = terms - DOT_LANES + i;                                                     \
            for (int line = 0; line < lines; line++) {                                             \
                Real term = a[line * leading + k] * x[k];                                          \
                lanes[line][i] = i < DOT_LANES - rest ? 0 : term;                                  \
            }                                                                                      \
        }                                                                                          \
        for (int64_t k = 0; k < terms - rest; k += DOT_LANES)                                      \
            for (int i = 0; i < DOT_LANES; i++)                                                    \
                for (int line = 0; line < lines; line++)                                           \
                    lanes[line][i] += a[line * leading + k + i] * x[k + i];                        \
        for (int line = 0; line < lines; line++) {                                                 \
            Real *own = lanes[line];                                                               \
            for (int i = 0; i < 8; i++)                                                            \
                own[i] = (own[i] + own[i + 8]) + (own[i + 16] + own[i + 24]);                      \
            sums[line] =                                                                           \
                ((own[0] + own[4]) + (own[2] + own[6])) + ((own[1] + own[5]) + (own[3] + own[7])); \
        }                                                                                          \
    }                                                                                              \
    VECTORISED static void name(Real alpha, Real beta, const Matrix *matrix, const Real *x,        \
                                Real *y) {                                                         \
        int64_t leading = matrix->leading;                                                         \
        int64_t terms = matrix->columns;                                                           \
        for (int64_t first = 0; first < matrix->rows; first += ROWS_AT_ONCE) {                     \
            int64_t rows = smaller(ROWS_AT_ONCE, matrix->rows - first);                            \
            const Real *a = (const Real *)matrix->data + first * matrix_row_stride(matrix);        \
            _Alignas(CACHE_LINE) Real sums[ROWS_AT_ONCE];                                          \
            memset(sums, 0, (size_t)rows * sizeof *sums);                                          \
            int64_t i = 0;                                                                         \
            if (matrix->form == FORM_PLAIN) {                                                      \
                for (; i + LINES <= terms; i += LINES)                                             \
                    name##_add_columns(sums, a + i * leading, leading, x + i, rows, LINES);        \
                for (; i < terms; i++)                                                             \
                    name##_add_columns(sums, a + i * leading, leading, x + i, rows, 1);            \
            } else {                                                                               \
                for (; i + LINES <= rows; i += LINES)                                              \
                    name##_dot_rows(sums + i, a + i * leading, leading, x, terms, LINES);          \
                for (; i < rows; i++)                                                              \
                    name##_dot_rows(sums + i, a + i * leading, leading, x, terms, 1);              \
            }                                                                                      \
            for (i = 0; i < rows; i++)                                                             \
                y[first + i] = alpha * sums[i] + (beta == 0 ? 0 : beta * y[first + i]);            \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

GEMV(gemv_float32, float)
GEMV(gemv_float64, double)

void real_gemv(Scalars scalars, const Matrix *a, const void *x, void *y) {
    if (a->dtype == DTYPE_FLOAT32)
        gemv_float32((float)creal(scalars.alpha), (float)creal(scalars.beta), a, x, y);
    else
        gemv_float64(creal(scalars.alpha), creal(scalars.beta), a, x, y);
}
