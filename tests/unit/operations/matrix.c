#include "matrix.h"

#include "../support.h"

static Arena pool;

void matrix_release_all(void) {
    arena_release(&pool);
    pool = (Arena){0};
}

Matrix matrix_zeros(int64_t rows, int64_t columns) {
    return (Matrix){rows, columns, ARENA_NEW(&pool, Number, (size_t)(rows * columns))};
}

Matrix matrix_identity(int64_t size) {
    Matrix result = matrix_zeros(size, size);
    for (int64_t i = 0; i < size; i++)
        AT(result, i, i) = 1;
    return result;
}

Matrix matrix_diagonal(Matrix vector) {
    Matrix result = matrix_zeros(vector.rows, vector.rows);
    for (int64_t i = 0; i < vector.rows; i++)
        AT(result, i, i) = vector.entries[i];
    return result;
}

Matrix matrix_column(Matrix a, int64_t j) {
    Matrix result = matrix_zeros(a.rows, 1);
    for (int64_t i = 0; i < a.rows; i++)
        result.entries[i] = AT(a, i, j);
    return result;
}

Matrix matrix_triangle(Matrix a, bool upper) {
    Matrix result = matrix_zeros(a.rows, a.columns);
    EACH_ENTRY(i, j, a)
        AT(result, i, j) = (upper ? i <= j : i >= j) ? AT(a, i, j) : 0;
    return result;
}

Matrix matrix_transpose(Matrix a) {
    Matrix result = matrix_zeros(a.columns, a.rows);
    EACH_ENTRY(i, j, a)
        AT(result, j, i) = AT(a, i, j);
    return result;
}

Matrix matrix_adjoint(Matrix a) {
    Matrix result = matrix_zeros(a.columns, a.rows);
    EACH_ENTRY(i, j, a)
        AT(result, j, i) = conjl(AT(a, i, j));
    return result;
}

Matrix matrix_scale(Number alpha, Matrix a) {
    return matrix_add(matrix_zeros(a.rows, a.columns), alpha, a);
}

Matrix matrix_add(Matrix a, Number beta, Matrix b) {
    assert_true(a.rows == b.rows && a.columns == b.columns);
    Matrix result = matrix_zeros(a.rows, a.columns);
    EACH_ENTRY(i, j, a)
        AT(result, i, j) = AT(a, i, j) + beta * AT(b, i, j);
    return result;
}

// By parts, since C's complex product is several times slower for its care of infinities.
static Number inner_product(const Number *x, const Number *y, int64_t length) {
    Real real = 0, imaginary = 0;
    for (int64_t i = 0; i < length; i++) {
        real += creall(x[i]) * creall(y[i]) - cimagl(x[i]) * cimagl(y[i]);
        imaginary += creall(x[i]) * cimagl(y[i]) + cimagl(x[i]) * creall(y[i]);
    }
    return real + imaginary * I;
}

Matrix matrix_product(Matrix a, Matrix b) {
    assert_int_equal(a.columns, b.rows);
    Matrix result = matrix_zeros(a.rows, b.columns), columns = matrix_transpose(b);
    EACH_ENTRY(i, j, result)
        AT(result, i, j) = inner_product(&AT(a, i, 0), &AT(columns, j, 0), a.columns);
    return result;
}

// Adds a multiple of one row to another.
static void add_row(Matrix a, int64_t to, Number multiple, int64_t from) {
    for (int64_t j = 0; j < a.columns; j++)
        AT(a, to, j) += multiple * AT(a, from, j);
}

// Makes `a` diagonal by adding rows to others, which keeps its determinant, and does the same to
// `b`. Adding the row with the largest entry, in phase, serves for pivoting.
static void eliminate(Matrix a, Matrix b) {
    for (int64_t j = 0; j < a.rows; j++) {
        int64_t largest = j;
        for (int64_t i = j; i < a.rows; i++)
            largest = cabsl(AT(a, i, j)) > cabsl(AT(a, largest, j)) ? i : largest;
        if (largest != j) {
            Number phase = cexpl(I * (cargl(AT(a, j, j)) - cargl(AT(a, largest, j))));
            add_row(a, j, phase, largest);
            add_row(b, j, phase, largest);
        }
        for (int64_t i = 0; i < a.rows; i++) {
            Number multiple = i == j ? 0 : -AT(a, i, j) / AT(a, j, j);
            add_row(a, i, multiple, j);
            add_row(b, i, multiple, j);
        }
    }
}

Matrix matrix_solve(Matrix a, Matrix b) {
    Matrix diagonal = matrix_scale(1, a), x = matrix_scale(1, b);
    eliminate(diagonal, x);
    EACH_ENTRY(i, j, x)
        AT(x, i, j) /= AT(diagonal, i, i);
    return x;
}

Number matrix_determinant(Matrix a) {
    Matrix diagonal = matrix_scale(1, a);
    eliminate(diagonal, matrix_zeros(a.rows, 0));
    Number product = 1;
    for (int64_t i = 0; i < a.rows; i++)
        product *= AT(diagonal, i, i);
    return product;
}

// Taylor's series, for a matrix whose 2-norm is under 16.
Matrix matrix_exponential(Matrix a) {
    enum { SQUARINGS = 5, TERMS = 16 };
    Matrix identity = matrix_identity(a.rows), result = identity;
    for (int term = TERMS; term > 0; term--)
        result = matrix_add(identity, 1.0L / (term << SQUARINGS), matrix_product(a, result));
    for (int i = 0; i < SQUARINGS; i++)
        result = matrix_product(result, result);
    return result;
}

Number matrix_trace(Matrix a) {
    Number sum = 0;
    for (int64_t i = 0; i < a.rows && i < a.columns; i++)
        sum += AT(a, i, i);
    return sum;
}

Real matrix_norm(Matrix a) {
    Real sum = 0;
    EACH_ENTRY(i, j, a)
        sum += creall(AT(a, i, j) * conjl(AT(a, i, j)));
    return sqrtl(sum);
}

Real matrix_distance(Matrix a, Matrix b) {
    return a.rows == b.rows && a.columns == b.columns ? matrix_norm(matrix_add(a, -1, b))
                                                      : INFINITY;
}
