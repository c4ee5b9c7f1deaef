// Products and reductions of a sparse matrix. Threads take whole rows, with about equal numbers of
// entries, and a row's sums do not depend on which thread has it.
#include "ir/sparse.h"
#include "base/scalar_block.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"
#include "exec/cpu/two_sum.h"

#include <math.h>

enum {
    VECTOR_BYTES = 32,
    PANEL_VECTORS = 4, // whose sums are in registers at once
    RUN_TERMS = 512,   // summed apart, so that rounding errors grow slowly along a long row
    VECTOR_RUN_TERMS = 16,
};

// A complex array counts as a real one with twice the columns.
typedef struct SparseRun {
    const void *starts, *values, *x;
    const int32_t *indices;
    void *result;
    bool has_wide_starts, has_complex_values, has_complex_result, is_by_columns;
    DType real;
    Reduction reduction;
    int64_t rows, columns, first_start;
    void (*do_rows)(const struct SparseRun *p, int64_t first, int64_t end);
} SparseRun;

ALWAYS_INLINE int64_t row_start(const SparseRun *p, int64_t row) {
    const int64_t *wide = p->starts;
    const int32_t *narrow = p->starts;
    return (p->has_wide_starts ? wide[row] : narrow[row]) - p->first_start;
}

ALWAYS_INLINE int64_t place_in_columns(const SparseRun *p, int64_t row, int64_t column) {
    return p->has_complex_result ? (column & ~1) * p->rows + 2 * row + (column & 1)
                                 : column * p->rows + row;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type

// The sums of a row for `count` vectors of columns, where a value has one or two `parts`. A vector
// that would pass the last column moves back, and repeats some work.
#define MULTIPLY_ROWS(name, Real, lanes)                                                           \
    ALWAYS_INLINE void name##_panel(const SparseRun *p, int64_t row, int64_t column, int count,    \
                                    int parts) {                                                   \
        typedef Real Vector __attribute__((vector_size((lanes) * sizeof(Real)),                    \
                                           aligned(sizeof(Real)), may_alias));                     \
        const Real *values = p->values;                                                            \
        int64_t columns[PANEL_VECTORS];                                                            \
        Vector totals[PANEL_VECTORS] = {0};                                                        \
        for (int j = 0; j < count; j++)                                                            \
            columns[j] = smaller(column + (int64_t)j * (lanes), p->columns - (lanes));             \
        for (int64_t k = row_start(p, row), end = row_start(p, row + 1); k < end;) {               \
            Vector sums[2][PANEL_VECTORS] = {0};                                                   \
            for (int64_t stop = smaller(k + RUN_TERMS, end); k < stop; k++) {                      \
                const Real *x = (const Real *)p->x + p->indices[k] * p->columns;                   \
                for (int part = 0; part < parts; part++)                                           \
                    for (int j = 0; j < count; j++)                                                \
                        sums[part][j] +=                                                           \
                            values[k * parts + part] * *(const Vector *)(x + columns[j]);          \
            }                                                                                      \
            for (int j = 0; j < count; j++) {                                                      \
                Vector turned = {0};                                                               \
                for (int i = 0; parts == 2 && i < (lanes); i++)                                    \
                    turned[i] = i % 2 ? sums[1][j][i - 1] : -sums[1][j][i + 1];                    \
                totals[j] += sums[0][j] + turned;                                                  \
            }                                                                                      \
        }                                                                                          \
        Real *result = p->result;                                                                  \
        for (int j = 0; j < count && !p->is_by_columns; j++)                                       \
            *(Vector *)(result + row * p->columns + columns[j]) = totals[j];                       \
        for (int j = 0; j < count && p->is_by_columns; j++)                                        \
            for (int i = 0; i < (lanes); i++)                                                      \
                result[place_in_columns(p, row, columns[j] + i)] = totals[j][i];                   \
    }                                                                                              \
    ALWAYS_INLINE void name##_in_parts(SparseRun p, int64_t first, int64_t end, int64_t columns,   \
                                       int parts) {                                                \
        p.columns = columns; /* which may be a constant */                                         \
        for (int64_t row = first; row < end; row++) {                                              \
            int64_t column = 0;                                                                    \
            for (; p.columns - column > INT64_C(2) * (lanes);                                      \
                 column += (int64_t)PANEL_VECTORS * (lanes))                                       \
                name##_panel(&p, row, column, PANEL_VECTORS, parts);                               \
            if (p.columns - column > (lanes))                                                      \
                name##_panel(&p, row, column, 2, parts);                                           \
            else if (p.columns > column)                                                           \
                name##_panel(&p, row, column, 1, parts);                                           \
        }                                                                                          \
    }                                                                                              \
    VECTORISED static void name(const SparseRun *p, int64_t first, int64_t end) {                  \
        if ((lanes) == 2 && p->has_complex_values && p->columns == 2)                              \
            name##_in_parts(*p, first, end, 2, 2);                                                 \
        else if (p->has_complex_values)                                                            \
            name##_in_parts(*p, first, end, p->columns, 2);                                        \
        else                                                                                       \
            name##_in_parts(*p, first, end, p->columns, 1);                                        \
    }

// For one real column. A long row has four chains of additions, which the processor overlaps.
#define MULTIPLY_VECTOR(name, Real)                                                                \
    static void name(const SparseRun *shared, int64_t first, int64_t end) {                        \
        const SparseRun p = *shared;                                                               \
        const Real *values = p.values;                                                             \
        const Real *x = p.x;                                                                       \
        Real *restrict result = p.result;                                                          \
        for (int64_t row = first, k = row_start(&p, first); row < end; row++) {                    \
            int64_t row_end = row_start(&p, row + 1);                                              \
            Real sum = 0;                                                                          \
            if (row_end - k >= VECTOR_RUN_TERMS) {                                                 \
                double total = 0;                                                                  \
                while (row_end - k >= VECTOR_RUN_TERMS) {                                          \
                    Real sums[4] = {0};                                                            \
                    for (int i = 0; i < VECTOR_RUN_TERMS; i++, k++)                                \
                        sums[i % 4] += values[k] * x[p.indices[k]];                                \
                    total += (sums[0] + sums[1]) + (sums[2] + sums[3]);                            \
                }                                                                                  \
                sum = (Real)total;                                                                 \
            }                                                                                      \
            for (; k < row_end; k++)                                                               \
                sum += values[k] * x[p.indices[k]];                                                \
            result[row] = sum;                                                                     \
        }                                                                                          \
    }

// NOLINTEND(bugprone-macro-parentheses)

MULTIPLY_VECTOR(float32_vector, float)
MULTIPLY_VECTOR(float64_vector, double)
MULTIPLY_ROWS(float32_narrow, float, 2)
MULTIPLY_ROWS(float64_narrow, double, 2)
MULTIPLY_ROWS(float32_wide, float, VECTOR_BYTES / 4)
MULTIPLY_ROWS(float64_wide, double, VECTOR_BYTES / 8)

static int64_t reduce_integers(const SparseRun *p, int64_t first, int64_t end) {
    const int64_t *values = p->values;
    int64_t result = first < end ? values[first] : 0;
    for (int64_t k = first + 1; k < end; k++)
        result = p->reduction == REDUCTION_SUM   ? (int64_t)((uint64_t)result + (uint64_t)values[k])
                 : p->reduction == REDUCTION_MIN ? smaller(result, values[k])
                                                 : larger(result, values[k]);
    return result;
}

ALWAYS_INLINE double real_value(const SparseRun *p, int64_t at) {
    return p->real == DTYPE_FLOAT32 ? ((const float *)p->values)[at]
                                    : ((const double *)p->values)[at];
}

static double reduce_reals(const SparseRun *p, int64_t first, int64_t end, int64_t part) {
    double result = first < end ? real_value(p, first * p->columns + part) : 0;
    double error = 0;
    for (int64_t k = first + 1; k < end; k++) {
        double value = real_value(p, k * p->columns + part);
        if (p->reduction == REDUCTION_SUM)
            add_compensated(&result, &error, value);
        else if (isnan(value) || (p->reduction == REDUCTION_MIN ? value < result : value > result))
            result = value;
    }
    return isfinite(error) && error != 0 ? result + error : result;
}

static void reduce_rows(const SparseRun *p, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++) {
        int64_t from = row_start(p, row);
        int64_t to = row_start(p, row + 1);
        for (int64_t part = 0, at = row * p->columns; part < p->columns; part++, at++) {
            if (p->real == DTYPE_INT64)
                ((int64_t *)p->result)[at] = reduce_integers(p, from, to);
            else if (p->real == DTYPE_FLOAT32)
                ((float *)p->result)[at] = (float)reduce_reals(p, from, to, part);
            else
                ((double *)p->result)[at] = reduce_reals(p, from, to, part);
        }
    }
}

// The first row that has at least so many rows and entries before it.
static int64_t row_after(const SparseRun *p, int64_t items) {
    int64_t low = 0;
    for (int64_t high = p->rows; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (middle + row_start(p, middle) < items)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Status do_range(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const SparseRun *p = context;
    p->do_rows(p, row_after(p, first), row_after(p, end));
    return STATUS_OK;
}

static SparseRun describe(const Bound *bound, const Operand *values, const Operand *starts) {
    const View *result = &bound->task->results[0].view;
    DType real = dtype_real_part(result->dtype);
    int64_t rows = result->shape.sizes[0];
    SparseRun p = {.starts = bound_address(bound, starts),
                   .values = bound_address(bound, values),
                   .result = bound_address(bound, bound->task->results),
                   .has_wide_starts = starts->view.dtype == DTYPE_INT64,
                   .has_complex_values = dtype_is_complex(values->view.dtype),
                   .has_complex_result = real != result->dtype,
                   .is_by_columns = !view_is_dense(result, ORDER_ROW),
                   .real = real,
                   .reduction = bound->task->settings.reduction,
                   .rows = rows,
                   .columns = shape_count(&result->shape) / rows * (real == result->dtype ? 1 : 2)};
    p.first_start = row_start(&p, 0);
    return p;
}

static Status share_rows(SparseRun *p, Error *error) {
    return cpu_parallel(p->rows + row_start(p, p->rows), 1 + 0.2 * (double)p->columns, do_range, p,
                        error);
}

Status cpu_spmm(const Bound *bound, Error *error) {
    const Operand *operands = bound->task->operands;
    SparseRun p = describe(bound, &operands[SPMM_VALUES], &operands[SPMM_STARTS]);
    p.x = bound_address(bound, &operands[SPMM_DENSE]);
    p.indices = bound_address(bound, &operands[SPMM_INDICES]);
    bool is_single = p.real == DTYPE_FLOAT32;
    if (p.columns == 1)
        p.do_rows = is_single ? float32_vector : float64_vector;
    else if (p.columns * dtype_size(p.real) < VECTOR_BYTES)
        p.do_rows = is_single ? float32_narrow : float64_narrow;
    else
        p.do_rows = is_single ? float32_wide : float64_wide;
    return share_rows(&p, error);
}

Status cpu_spreduce(const Bound *bound, Error *error) {
    const Operand *operands = bound->task->operands;
    SparseRun p = describe(bound, &operands[SPREDUCE_VALUES], &operands[SPREDUCE_STARTS]);
    p.do_rows = reduce_rows;
    return share_rows(&p, error);
}
