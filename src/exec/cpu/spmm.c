// A sparse matrix times a dense one. Threads take whole rows, with about equal numbers of entries,
// and a row's sums do not depend on which thread has it.
#include "base/scalar_block.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"
#include "ir/sparse.h"

enum {
    WIDEST = 32,     // real columns whose sums are in registers at once
    RUN_TERMS = 512, // summed apart, so that rounding errors grow slowly along a long row
};

// A complex array counts as a real one with twice the columns.
typedef struct SparseProduct {
    const void *starts, *values, *x;
    const int32_t *indices;
    void *result;
    bool has_wide_starts, has_complex_values;
    int64_t rows, columns;
    void (*multiply)(const struct SparseProduct *product, int64_t first, int64_t end);
} SparseProduct;

ALWAYS_INLINE int64_t row_start(const SparseProduct *product, int64_t row) {
    const int64_t *wide = product->starts;
    const int32_t *narrow = product->starts;
    return product->has_wide_starts ? wide[row] - wide[0] : narrow[row] - narrow[0];
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define SPMM(name, Real)                                                                           \
    /* The sums over some entries, for `width` columns. A value has one or two `parts`. */         \
    ALWAYS_INLINE void name##_run(const SparseProduct *p, int64_t first, int64_t end,              \
                                  int64_t column, int width, int parts, bool adds,                 \
                                  Real *restrict result) {                                         \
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
    ALWAYS_INLINE void name##_rows(SparseProduct p, int64_t first, int64_t end, int64_t columns,   \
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
    VECTORISED static void name(const SparseProduct *p, int64_t first, int64_t end) {              \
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
static void multiply_int64(const SparseProduct *p, int64_t first, int64_t end) {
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

// The first row that has at least so many rows and entries before it.
static int64_t row_after(const SparseProduct *product, int64_t items) {
    int64_t low = 0;
    for (int64_t high = product->rows; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (middle + row_start(product, middle) < items)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Status multiply_range(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const SparseProduct *product = context;
    product->multiply(product, row_after(product, first), row_after(product, end));
    return STATUS_OK;
}

Status cpu_spmm(const Bound *bound, Error *error) {
    const Operand *operands = bound->task->operands;
    const View *result = &bound->task->results[0].view;
    DType real = dtype_real_part(result->dtype);
    SparseProduct product = {
        .starts = bound_address(bound, &operands[SPMM_STARTS]),
        .values = bound_address(bound, &operands[SPMM_VALUES]),
        .x = bound_address(bound, &operands[SPMM_DENSE]),
        .indices = bound_address(bound, &operands[SPMM_INDICES]),
        .result = bound_address(bound, bound->task->results),
        .has_wide_starts = operands[SPMM_STARTS].view.dtype == DTYPE_INT64,
        .has_complex_values = dtype_is_complex(operands[SPMM_VALUES].view.dtype),
        .rows = shape_rows(&result->shape),
        .columns = shape_columns(&result->shape) * (real == result->dtype ? 1 : 2),
        .multiply = real == DTYPE_FLOAT32   ? multiply_float32
                    : real == DTYPE_FLOAT64 ? multiply_float64
                                            : multiply_int64};
    int64_t items = product.rows + shape_count(&operands[SPMM_VALUES].view.shape);
    return cpu_parallel(items, 1 + 0.2 * (double)product.columns, multiply_range, &product, error);
}
