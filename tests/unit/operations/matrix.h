// Reference arithmetic: plain loops in long double, which share no code with lapipe.
#pragma once

#include <complex.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef long double Real;
typedef long double complex Number;

// A vector is one column, and a scalar is 1 x 1. No function here changes its arguments.
typedef struct Matrix {
    int64_t rows, columns;
    Number *entries;
} Matrix;

#define AT(matrix, i, j) ((matrix).entries[(i) * (matrix).columns + (j)])
#define EACH_ENTRY(i, j, matrix)                                                                   \
    for (int64_t(i) = 0; (i) < (matrix).rows; (i)++)                                               \
        for (int64_t(j) = 0; (j) < (matrix).columns; (j)++)

// Every matrix lives until the next call of this.
void matrix_release_all(void);

Matrix matrix_zeros(int64_t rows, int64_t columns);
Matrix matrix_identity(int64_t size);
Matrix matrix_diagonal(Matrix vector);
Matrix matrix_column(Matrix a, int64_t j);
Matrix matrix_triangle(Matrix a, bool upper);
Matrix matrix_transpose(Matrix a);
Matrix matrix_adjoint(Matrix a);
Matrix matrix_scale(Number alpha, Matrix a);
Matrix matrix_add(Matrix a, Number beta, Matrix b); // a + beta b
Matrix matrix_product(Matrix a, Matrix b);
Matrix matrix_solve(Matrix a, Matrix b);
Matrix matrix_exponential(Matrix a);
Number matrix_determinant(Matrix a);
Number matrix_trace(Matrix a);

// Frobenius norms. The distance between different shapes is infinite.
Real matrix_norm(Matrix a);
Real matrix_distance(Matrix a, Matrix b);

static inline bool number_is_nan(Number x) {
    return isnan(creall(x)) || isnan(cimagl(x));
}
