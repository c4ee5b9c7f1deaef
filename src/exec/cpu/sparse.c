// Products and reductions of a sparse matrix. Threads take whole rows, with about equal numbers of
// entries, and a row's sums do not depend on which thread has it.
#include "ir/sparse.h"
#include "base/scalar_block.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"
#include "exec/cpu/two_sum.h"

#include <math.h>

enum {
    WIDEST = 32,     // real columns whose sums are in registers at once
    RUN_TERMS = 512, // summed apart, so that rounding errors grow slowly along a long row
};

// A complex array counts as a real one with twice the columns.
typedef struct SparseRun {
    const void *starts, *values, *x;
    const int32_t *indices;
    void *result;
    bool has_wide_starts, has_complex_values;
    DType real;
    Reduction reduction;
    int64_t rows, columns;
    void (*do_rows)(const struct SparseRun *p, int64_t first, int64_t end);
} SparseRun;

ALWAYS_INLINE int64_t row_start(const SparseRun *p, int64_t row) {
    const int64_t *wide = p->starts;
    const int32_t *narrow = p->starts;
    return p->has_wide_starts ? wide[row] - wide[0] : narrow[row] - narrow[0];
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define SPMM(name, Real)                                                                           \
    /* The sums over some entries, for `width` columns. A value has one or two `parts`. */         \
    ALWAYS_INLINE void name##_run(const SparseRun *p, int64_t first, int64_t end, int64_t column,  \
                                  int width, int parts, bool adds, Real *restrict result) {        \
        const Real *values = p->values;                                                            \
        Real sums[2][WIDEST];                                                                      \
        for (int j = 0; j < width; j++)                                                            \
            sums[0][j] = sums[1][j] = 0;                                                           \
        for (int64_t k = first; k < end; k++) {                                                    \
            const Real *x = (const Real *)p->x + p->indices[k] * p->columns + column;              \
            for (int part = 0; part < parts; part++)                                               \
                for (int j = 0; j < width; j++)                                                    \
                    sums[part][j] += values[k * parts + part] * x[j];                              \
        }                                                                                          \
        for (int j = 0; parts == 2 && j + 1 < width; j += 2) {                                     \
            sums[0][j] -= sums[1][j + 1];                                                          \
            sums[0][j + 1] += sums[1][j];                                                          \
        }                                                                                          \
        for (int j = 0; j < width; j++)                                                            \
            result[column + j] = adds ? result[column + j] + sums[0][j] : sums[0][j];              \
    }                                                                                              \
    /* With `columns` a constant, the tests of the widths are made at compile time. */             \
    ALWAYS_INLINE void name##_rows(SparseRun p, int64_t first, int64_t end, int64_t columns,       \
                                   int parts) {                                                    \
        p.columns = columns;                                                                       \
        int64_t k = row_start(&p, first);                                                          \
        for (int64_t row = first; row < end; row++) {                                              \
            Real *result = (Real *)p.result + row * columns;                                       \
            int64_t row_end = row_start(&p, row + 1);                                              \
            for (bool adds = false; !adds || k < row_end; adds = true) {                           \
                int64_t stop = smaller(k + RUN_TERMS, row_end);                                    \
                int64_t j = 0;                                                                     \
                for (; j + WIDEST <= columns; j += WIDEST)                                         \
                    name##_run(&p, k, stop, j, WIDEST, parts, adds, result);                       \
                _Pragma("GCC unroll 5") for (int power = 4; power >= 0; power--) {                 \
                    int width = 1 << power;                                                        \
                    if (width >= parts && (columns & width))                                       \
                        name##_run(&p, k, stop, columns & -2 * (int64_t)width, width, parts, adds, \
                                   result);                                                        \
                }                                                                                  \
                k = stop;                                                                          \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    VECTORISED static void name(const SparseRun *p, int64_t first, int64_t end) {                  \
        if (p->has_complex_values && p->columns == 2)                                              \
            name##_rows(*p, first, end, 2, 2);                                                     \
        else if (p->has_complex_values)                                                            \
            name##_rows(*p, first, end, p->columns, 2);                                            \
        else if (p->columns == 1)                                                                  \
            name##_rows(*p, first, end, 1, 1);                                                     \
        else                                                                                       \
            name##_rows(*p, first, end, p->columns, 1);                                            \
    }
// NOLINTEND(bugprone-macro-parentheses)

SPMM(multiply_float32, float)
SPMM(multiply_float64, double)

// Unsigned, so that it wraps round.
static void multiply_int64(const SparseRun *p, int64_t first, int64_t end) {
    const uint64_t *values = p->values;
    const uint64_t *x = p->x;
    for (int64_t row = first; row < end; row++)
        for (int64_t j = 0; j < p->columns; j++) {
            uint64_t sum = 0;
            for (int64_t k = row_start(p, row); k < row_start(p, row + 1); k++)
                sum += values[k] * x[p->indices[k] * p->columns + j];
            ((uint64_t *)p->result)[row * p->columns + j] = sum;
        }
}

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
    return (SparseRun){.starts = bound_address(bound, starts),
                       .values = bound_address(bound, values),
                       .result = bound_address(bound, bound->task->results),
                       .has_wide_starts = starts->view.dtype == DTYPE_INT64,
                       .has_complex_values = dtype_is_complex(values->view.dtype),
                       .real = real,
                       .reduction = bound->task->settings.reduction,
                       .rows = rows,
                       .columns =
                           shape_count(&result->shape) / rows * (real == result->dtype ? 1 : 2)};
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
    p.do_rows = p.real == DTYPE_FLOAT32   ? multiply_float32
                : p.real == DTYPE_FLOAT64 ? multiply_float64
                                          : multiply_int64;
    return share_rows(&p, error);
}

Status cpu_spreduce(const Bound *bound, Error *error) {
    const Operand *operands = bound->task->operands;
    SparseRun p = describe(bound, &operands[SPREDUCE_VALUES], &operands[SPREDUCE_STARTS]);
    p.do_rows = reduce_rows;
    return share_rows(&p, error);
}
