// Each routine is written once, on complex numbers, and compiled for each type as a constant. For a
// real type the compiler drops the imaginary parts.
#include "exec/cpu/small_matrices.h"

#include "base/scalar_arithmetic.h"
#include "exec/cpu/elements.h"

#include <lapacke.h>

#define WITH_DTYPE(dtype, function, ...)                                                           \
    ((dtype) == DTYPE_FLOAT64     ? function(DTYPE_FLOAT64, __VA_ARGS__)                           \
     : (dtype) == DTYPE_FLOAT32   ? function(DTYPE_FLOAT32, __VA_ARGS__)                           \
     : (dtype) == DTYPE_COMPLEX64 ? function(DTYPE_COMPLEX64, __VA_ARGS__)                         \
                                  : function(DTYPE_COMPLEX128, __VA_ARGS__))

ALWAYS_INLINE bool has_pairs(DType dtype) {
    return dtype >= DTYPE_COMPLEX64;
}

ALWAYS_INLINE Complex128 times(DType dtype, Complex128 a, Complex128 b) {
    return has_pairs(dtype) ? quick_multiply(a, b) : creal(a) * creal(b);
}

ALWAYS_INLINE Complex128 over(DType dtype, Complex128 a, Complex128 b) {
    return has_pairs(dtype) ? complex_divide(a, b) : creal(a) / creal(b);
}

// An element as the matrix's form shows it.
ALWAYS_INLINE Complex128 entry(DType dtype, const Matrix *matrix, int64_t row, int64_t column) {
    Complex128 value =
        element_get(dtype, matrix->data,
                    row * matrix_row_stride(matrix) + column * matrix_column_stride(matrix));
    return has_pairs(dtype) && matrix->form == FORM_ADJOINT ? conj(value) : value;
}

ALWAYS_INLINE void *column_of(DType dtype, const Matrix *plain, int64_t column) {
    return element_at(dtype, plain->data, column * plain->leading);
}

// A plain copy in `room`, unless it is plain.
ALWAYS_INLINE Matrix as_plain(DType dtype, const Matrix *matrix, void *room) {
    if (matrix->form == FORM_PLAIN)
        return *matrix;
    for (int64_t row = 0; row < matrix->rows; row++)
        for (int64_t column = 0; column < matrix->columns; column++)
            element_set(dtype, room, row + column * matrix->rows,
                        entry(dtype, matrix, row, column));
    return (Matrix){room, dtype, FORM_PLAIN, matrix->rows, matrix->columns, matrix->rows};
}

// y -= factor x, from `first` to before `end`.
ALWAYS_INLINE void eliminate(DType dtype, void *restrict y, Complex128 factor,
                             const void *restrict x, int64_t first, int64_t end) {
    for (int64_t i = first; i < end; i++)
        element_set(dtype, y, i,
                    element_get(dtype, y, i) - times(dtype, factor, element_get(dtype, x, i)));
}

// The sums of a product are in double precision, in two of these for each part.
typedef double FourSums __attribute__((vector_size(4 * sizeof(double))));
enum { PRODUCT_ROWS = 8 };

typedef struct ProductColumn {
    FourSums real[2], imaginary[2];
} ProductColumn;

// At most PRODUCT_ROWS rows of C, from those of A.
ALWAYS_INLINE void multiply_rows(DType dtype, Scalars scalars, const ProductColumn *a,
                                 const Matrix *b, const Matrix *c, int64_t first, int rows) {
    for (int64_t column = 0; column < c->columns; column++) {
        FourSums real[2] = {0};
        FourSums imaginary[2] = {0};
        for (int64_t k = 0; k < b->rows; k++) {
            Complex128 factor = entry(dtype, b, k, column);
            for (int half = 0; half < 2; half++) {
                real[half] += a[k].real[half] * creal(factor);
                if (!has_pairs(dtype))
                    continue;
                real[half] -= a[k].imaginary[half] * cimag(factor);
                imaginary[half] +=
                    a[k].real[half] * cimag(factor) + a[k].imaginary[half] * creal(factor);
            }
        }
        void *to = element_at(dtype, column_of(dtype, c, column), first);
        for (int i = 0; i < PRODUCT_ROWS && i < rows; i++) {
            Complex128 sum = complex_of(real[i / 4][i % 4], imaginary[i / 4][i % 4]);
            sum = scalars.alpha == 1 ? sum : times(dtype, scalars.alpha, sum);
            element_set(dtype, to, i,
                        scalars.beta == 0
                            ? sum
                            : sum + times(dtype, scalars.beta, element_get(dtype, to, i)));
        }
    }
}

ALWAYS_INLINE void gemm(DType dtype, Scalars scalars, Matrix a, Matrix b, Matrix c) {
    for (int64_t first = 0; first < c.rows; first += PRODUCT_ROWS) {
        int rows = (int)smaller(PRODUCT_ROWS, c.rows - first);
        ProductColumn columns[CPU_SMALL_ORDER];
        for (int64_t k = 0; k < a.columns; k++) {
            for (int i = 0; i < PRODUCT_ROWS; i++) {
                Complex128 value = entry(dtype, &a, first + smaller(i, rows - 1), k);
                columns[k].real[i / 4][i % 4] = creal(value);
                if (has_pairs(dtype))
                    columns[k].imaginary[i / 4][i % 4] = cimag(value);
            }
        }
        multiply_rows(dtype, scalars, columns, &b, &c, first, rows);
    }
}

// The columns of B take each step together, so that none waits for its own divisions.
ALWAYS_INLINE void trsm(DType dtype, const Matrix *given, bool upper, bool unit, Matrix given_b) {
    Complex128 rooms[2][CPU_SMALL_ORDER * CPU_SMALL_ORDER];
    Matrix a = as_plain(dtype, given, rooms[0]);
    Matrix b = as_plain(dtype, &given_b, rooms[1]);
    for (int64_t step = 0; step < a.rows; step++) {
        int64_t k = upper ? a.rows - 1 - step : step;
        const void *pivot_column = column_of(dtype, &a, k);
        for (int64_t column = 0; column < b.columns; column++) {
            void *x = column_of(dtype, &b, column);
            if (!unit)
                element_set(
                    dtype, x, k,
                    over(dtype, element_get(dtype, x, k), element_get(dtype, pivot_column, k)));
            eliminate(dtype, x, element_get(dtype, x, k), pivot_column, upper ? 0 : k + 1,
                      upper ? k : a.rows);
        }
    }
    for (int64_t row = 0; given_b.form != FORM_PLAIN && row < b.rows; row++)
        for (int64_t column = 0; column < b.columns; column++)
            element_set(dtype, given_b.data, column + row * given_b.leading,
                        entry(dtype, &b, row, column));
}

ALWAYS_INLINE int64_t find_pivot(DType dtype, const void *column, int64_t first, int64_t end) {
    int64_t best = first;
    double most = 0;
    for (int64_t row = first; row < end; row++) {
        Complex128 value = element_get(dtype, column, row);
        double size =
            has_pairs(dtype) ? fabs(creal(value)) / 2 + fabs(cimag(value)) / 2 : fabs(creal(value));
        best = size > most ? row : best;
        most = size > most ? size : most;
    }
    return best;
}

ALWAYS_INLINE int getrf(DType dtype, Matrix a, int32_t *pivots) {
    int info = 0;
    for (int64_t k = 0; k < smaller(a.rows, a.columns); k++) {
        void *multipliers = column_of(dtype, &a, k);
        int64_t row = find_pivot(dtype, multipliers, k, a.rows);
        pivots[k] = (int32_t)row + 1;
        Complex128 pivot = element_get(dtype, multipliers, row);
        for (int64_t column = 0; row != k && column < a.columns; column++) {
            void *x = column_of(dtype, &a, column);
            Complex128 displaced = element_get(dtype, x, k);
            element_set(dtype, x, k, element_get(dtype, x, row));
            element_set(dtype, x, row, displaced);
        }
        if (pivot == 0 && info == 0)
            info = (int)k + 1;
        for (int64_t below = k + 1; pivot != 0 && below < a.rows; below++)
            element_set(dtype, multipliers, below,
                        over(dtype, element_get(dtype, multipliers, below), pivot));
        for (int64_t column = k + 1; column < a.columns; column++) {
            void *x = column_of(dtype, &a, column);
            eliminate(dtype, x, element_get(dtype, x, k), multipliers, k + 1, a.rows);
        }
    }
    return info;
}

ALWAYS_INLINE int potrf(DType dtype, Matrix a) {
    for (int64_t k = 0; k < a.rows; k++) {
        void *factors = column_of(dtype, &a, k);
        double pivot = creal(element_get(dtype, factors, k));
        if (pivot <= 0)
            return (int)k + 1;
        double root = sqrt(pivot);
        element_set(dtype, factors, k, root);
        for (int64_t below = k + 1; below < a.rows; below++)
            element_set(dtype, factors, below, element_get(dtype, factors, below) / root);
        for (int64_t column = k + 1; column < a.rows; column++)
            eliminate(dtype, column_of(dtype, &a, column),
                      conj(element_get(dtype, factors, column)), factors, column, a.rows);
    }
    return 0;
}

// LAPACK's larfg: makes x the reflector that takes it to a real multiple of the first unit vector,
// but for its first element, which becomes that multiple. Gives the reflector's scale.
ALWAYS_INLINE Complex128 make_reflector(DType dtype, void *x, int64_t count) {
    Wide tau;
    void *scale = &tau;
    void *rest = element_at(dtype, x, 1);
    if (dtype == DTYPE_FLOAT32)
        LAPACKE_slarfg_work((int)count, x, rest, 1, scale);
    else if (dtype == DTYPE_FLOAT64)
        LAPACKE_dlarfg_work((int)count, x, rest, 1, scale);
    else if (dtype == DTYPE_COMPLEX64)
        LAPACKE_clarfg_work((int)count, x, rest, 1, scale);
    else
        LAPACKE_zlarfg_work((int)count, x, rest, 1, scale);
    return scalar_load(&tau, dtype).value.pair;
}

// Each reflector H = I - tau v v' turns the trailing matrix A into H' A H = A - v w' - w v', where
// p = tau A v and w = p - tau (p' v) v / 2. Both triangles are kept, so that all work is on
// columns.
ALWAYS_INLINE void hetrd(DType dtype, Matrix a, void *diagonal, void *subdiagonal, void *scales) {
    DType real = dtype_is_single(dtype) ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
    int64_t n = a.rows;
    for (int64_t column = 0; column < n; column++) {
        void *x = column_of(dtype, &a, column);
        for (int64_t row = 0; row < column; row++)
            element_set(dtype, x, row, conj(entry(dtype, &a, column, row)));
        element_set(dtype, x, column, creal(element_get(dtype, x, column)));
    }
    for (int64_t k = 0; k < n - 1; k++) {
        void *v = column_of(dtype, &a, k);
        Complex128 tau = make_reflector(dtype, element_at(dtype, v, k + 1), n - k - 1);
        element_set(dtype, scales, k, tau);
        element_set(real, subdiagonal, k, element_get(dtype, v, k + 1));
        element_set(dtype, v, k + 1, 1);
        Wide w[CPU_SMALL_ORDER];
        memset(w, 0, sizeof w);
        for (int64_t j = k + 1; j < n; j++)
            eliminate(dtype, w, times(dtype, -tau, element_get(dtype, v, j)),
                      column_of(dtype, &a, j), k + 1, n);
        Complex128 product = 0;
        for (int64_t j = k + 1; j < n; j++)
            product += times(dtype, conj(element_get(dtype, w, j)), element_get(dtype, v, j));
        eliminate(dtype, w, times(dtype, tau / 2, product), v, k + 1, n);
        for (int64_t j = k + 1; j < n; j++) {
            eliminate(dtype, column_of(dtype, &a, j), conj(element_get(dtype, w, j)), v, k + 1, n);
            eliminate(dtype, column_of(dtype, &a, j), conj(element_get(dtype, v, j)), w, k + 1, n);
        }
    }
    for (int64_t k = 0; k < n; k++)
        element_set(real, diagonal, k, entry(dtype, &a, k, k));
}

VECTORISED static void any_gemm(Scalars scalars, const Matrix *a, const Matrix *b,
                                const Matrix *c) {
    WITH_DTYPE(c->dtype, gemm, scalars, *a, *b, *c);
}

VECTORISED static void any_trsm(const Matrix *a, bool upper, bool unit, const Matrix *b) {
    WITH_DTYPE(b->dtype, trsm, a, upper, unit, *b);
}

VECTORISED static int any_factor(const Matrix *a, int32_t *pivots) {
    return pivots ? WITH_DTYPE(a->dtype, getrf, *a, pivots) : WITH_DTYPE(a->dtype, potrf, *a);
}

VECTORISED static void any_hetrd(const Matrix *a, void *diagonal, void *subdiagonal, void *scales) {
    WITH_DTYPE(a->dtype, hetrd, *a, diagonal, subdiagonal, scales);
}

void small_gemm(Scalars scalars, const Matrix *a, const Matrix *b, const Matrix *c) {
    any_gemm(scalars, a, b, c);
}

void small_trsm(const Matrix *a, bool upper, bool unit, const Matrix *b) {
    any_trsm(a, upper, unit, b);
}

int small_getrf(const Matrix *a, int32_t *pivots) {
    return any_factor(a, pivots);
}

int small_potrf(const Matrix *a) {
    return any_factor(a, NULL);
}

void small_hetrd(const Matrix *a, void *diagonal, void *subdiagonal, void *scales) {
    any_hetrd(a, diagonal, subdiagonal, scales);
}
