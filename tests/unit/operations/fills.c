// The operands of trials.
#include "../support.h"
#include "case.h"

DType fill_dtype(Fill fill, DType trial) {
    return fill == MASK      ? DTYPE_BOOL
           : fill == INDICES ? DTYPE_INT64
           : fill == PIVOTS  ? DTYPE_INT32
                             : trial;
}

bool fill_is_unread(const Sample *sample, Fill fill, int64_t i, int64_t j) {
    if (fill < SYMMETRIC)
        return false;
    return i == j ? chosen(sample, "diag=unit") : (i > j) == chosen(sample, "=upper");
}

Real fill_singular_value(const Sample *sample, int64_t i, int64_t count) {
    return i == 0 ? 1 : powl(sample->condition, -(Real)i / (Real)(count - 1));
}

// From -1 to 1, with more bits than a double holds.
static Real uniform(uint64_t *seed) {
    Real high = support_random(seed, 1 << 30);
    return (high + support_random(seed, 1 << 30) * 0x1p-30L) * 0x1p-29L - 1;
}

static Number random_number(Kind kind, uint64_t *seed) {
    if (kind <= KIND_INTEGER)
        return kind == KIND_BOOL ? support_random(seed, 2) : support_random(seed, 199) - 99;
    Real real = uniform(seed);
    return kind == KIND_REAL ? real : real + uniform(seed) * I;
}

static Number random_entry(const Sample *sample, Fill fill, Kind kind, Matrix a, int64_t i,
                           int64_t j, uint64_t *seed) {
    Number x = random_number(kind, seed);
    bool inexact = kind >= KIND_REAL;
    switch (fill) {
    case POSITIVE:
        return (inexact ? 0.125L : 1) + 3 * fabsl(creall(x)) + cimagl(x) * I;
    case NEAR_ONE:
        if (inexact)
            return x / cabsl(x) * (1 + uniform(seed) / 4);
        return kind == KIND_BOOL ? support_random(seed, 30) > 0 : creall(x) > 0 ? 3 : -1;
    case TIES:
    case HOLES:
        if (fill == HOLES && inexact && support_random(seed, 20) == 0)
            return NAN;
        return inexact ? roundl(4 * creall(x)) / 2 + roundl(cimagl(x)) * I : fmodl(creall(x), 5);
    case ALL_NAN:
        return NAN;
    case SORTED:
        return (i > 0 ? AT(a, i - 1, j) : -5) + support_random(seed, 3);
    case MASK:
        return support_random(seed, 20) == 0;
    case INDICES:
        return support_random(seed, 2 * (int)sample->m) - sample->m;
    case PIVOTS:
        return i + support_random(seed, (int)(a.rows - i));
    case REAL_DIAGONAL:
    case HERMITIAN:
        return i == j ? creall(x) : x;
    case SMALL_OFF_DIAGONAL:
    case TRIANGULAR:
        return i == j ? x + x / cabsl(x) : x / sqrtl((Real)a.rows);
    default:
        return x;
    }
}

// Multiplies by a random Householder reflection, from the left.
static Matrix reflect(Matrix a, Kind kind, uint64_t seed) {
    Matrix v = matrix_zeros(a.rows, 1);
    EACH_ENTRY(i, j, v)
        AT(v, i, j) = random_number(kind, &seed);
    Real norm = matrix_norm(v);
    Matrix w = matrix_scale(-2 / (norm * norm), matrix_product(matrix_adjoint(v), a));
    EACH_ENTRY(i, j, a)
        AT(a, i, j) += v.entries[i] * w.entries[j];
    return a;
}

static Matrix graded(const Sample *sample, bool definite, Kind kind, Matrix a, uint64_t *seed) {
    enum { REFLECTIONS = 4 };
    // The antidiagonal makes elimination pivot.
    int64_t count = smaller(a.rows, a.columns);
    for (int64_t i = 0; i < count; i++)
        AT(a, definite ? i : a.rows - 1 - i, i) = fill_singular_value(sample, i, count);
    for (int i = 0; i < REFLECTIONS && count > 0; i++) {
        uint64_t left = (uint64_t)support_random(seed, 1 << 30);
        a = matrix_adjoint(reflect(a, kind, left));
        a = matrix_adjoint(reflect(a, kind, definite ? left : ~left));
    }
    return a;
}

static Number rounded(Number x, DType dtype) {
    return dtype_real_part(dtype) == DTYPE_FLOAT32 ? (Number)(float complex)x
                                                   : (Number)(double complex)x;
}

Matrix fill_matrix(const Sample *sample, Fill fill, DType dtype, int64_t rows, int64_t columns,
                   uint64_t *seed) {
    Matrix a = matrix_zeros(rows, columns);
    if (fill == GRADED || fill == DEFINITE)
        a = graded(sample, fill == DEFINITE, dtype_kind(dtype), a, seed);
    else
        EACH_ENTRY(i, j, a)
            AT(a, i, j) = random_entry(sample, fill, dtype_kind(dtype), a, i, j, seed);
    EACH_ENTRY(i, j, a) {
        Number x = AT(a, i, j);
        if (fill == TRIANGULAR && fill_is_unread(sample, fill, i, j))
            x = i == j;
        else if (fill == SYMMETRIC && i > j)
            x = AT(a, j, i);
        else if ((fill == HERMITIAN || fill == DEFINITE) && i >= j)
            x = i == j ? creall(x) : conjl(AT(a, j, i));
        AT(a, i, j) = rounded(x, dtype);
    }
    return a;
}
