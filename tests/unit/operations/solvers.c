// Solvers, decompositions and norms, judged as in LAPACK's TESTING/LIN and TESTING/EIG.
#include "../support.h"
#include "case.h"

// Errors of factorisations grow with this.
static Real extent(Matrix a) {
    return (Real)(a.rows > a.columns ? a.rows : a.columns);
}

static Real judge_factors(const Sample *s, Matrix left, Matrix right) {
    return judge_distance(s, matrix_product(left, right), s->a, extent(s->a) * matrix_norm(s->a));
}

static Real judge_orthonormal(const Sample *s, Matrix q) {
    return judge_distance(s, matrix_product(matrix_adjoint(q), q), matrix_identity(q.columns),
                          extent(q));
}

static Real judge_triangular(Matrix a, bool upper) {
    return judge_that(matrix_distance(a, matrix_triangle(a, upper)) == 0);
}

// By real part, then imaginary.
static Real judge_ascending(Matrix w) {
    for (int64_t i = 1; i < w.rows; i++) {
        Number step = w.entries[i] - w.entries[i - 1];
        if (creall(step) < 0 || (creall(step) == 0 && cimagl(step) < 0))
            return INFINITY;
    }
    return 0;
}

static Real solve(const Sample *s) {
    return judge_solution(s, s->a, s->results[0], s->b);
}

static Real inv(const Sample *s) {
    return judge_solution(s, s->a, s->results[0], matrix_identity(s->n));
}

static Real cho_solve(const Sample *s) {
    return judge_solution(s, matrix_product(s->a, matrix_adjoint(s->a)), s->results[0], s->b);
}

static Real cholesky(const Sample *s) {
    Matrix l = chosen(s, "upper=true") ? matrix_adjoint(s->results[0]) : s->results[0];
    return judge_triangular(l, false) + judge_factors(s, l, matrix_adjoint(l));
}

// The unit lower factor that `lu` holds, with the row exchanges undone.
static Matrix permuted_lower(Matrix lu, Matrix pivots) {
    Matrix l = matrix_triangle(lu, false);
    for (int64_t i = l.rows - 1; i >= 0; i--) {
        int64_t other = (int64_t)creall(pivots.entries[i]);
        assert_in_range(other, i, l.rows - 1);
        AT(l, i, i) = 1;
        for (int64_t j = 0; j < l.columns; j++) {
            Number kept = AT(l, i, j);
            AT(l, i, j) = AT(l, other, j);
            AT(l, other, j) = kept;
        }
    }
    return l;
}

static Real lu_factor(const Sample *s) {
    Matrix lu = s->results[0];
    return judge_factors(s, permuted_lower(lu, s->results[1]), matrix_triangle(lu, true));
}

static Real lu_solve(const Sample *s) {
    Matrix a = matrix_product(permuted_lower(s->a, s->b), matrix_triangle(s->a, true));
    return judge_solution(s, sample_transposed(s, "trans", a), s->results[0], s->c);
}

// The residual is orthogonal to the columns; with fewer rows than columns, x is the shortest.
static Real lstsq(const Sample *s) {
    Matrix a = s->a, adjoint = matrix_adjoint(a), x = s->results[0];
    Matrix residual = matrix_add(s->b, -1, matrix_product(a, x));
    Real scale = matrix_norm(a) * (matrix_norm(a) * matrix_norm(x) + matrix_norm(s->b));
    if (a.rows >= a.columns)
        return judge_error(s, matrix_norm(matrix_product(adjoint, residual)), scale);
    Matrix shortest = matrix_product(adjoint, matrix_solve(matrix_product(a, adjoint), s->b));
    return judge_solution(s, a, x, s->b) +
           judge_distance(s, x, shortest, s->condition * matrix_norm(shortest));
}

// Penrose's four conditions.
static Real pinv(const Sample *s) {
    Matrix a = s->a, x = s->results[0], ax = matrix_product(a, x), xa = matrix_product(x, a);
    Real scale = matrix_norm(a) * matrix_norm(x);
    return judge_distance(s, matrix_product(ax, a), a, scale * matrix_norm(a)) +
           judge_distance(s, matrix_product(xa, x), x, scale * matrix_norm(x)) +
           judge_distance(s, ax, matrix_adjoint(ax), scale) +
           judge_distance(s, xa, matrix_adjoint(xa), scale);
}

static Real qr(const Sample *s) {
    Matrix q = s->results[0], r = s->results[1];
    return judge_factors(s, q, r) + judge_orthonormal(s, q) + judge_triangular(r, true);
}

// Against those that a GRADED or DEFINITE operand was made from.
static Real judge_spectrum(const Sample *s, Matrix values, bool ascending) {
    Matrix expected = matrix_zeros(values.rows, 1);
    for (int64_t i = 0; i < values.rows; i++)
        expected.entries[ascending ? values.rows - 1 - i : i] =
            fill_singular_value(s, i, values.rows);
    return judge_distance(s, values, expected, extent(s->a));
}

static Real svdvals(const Sample *s) {
    return judge_spectrum(s, s->results[0], false);
}

static Real eigvalsh(const Sample *s) {
    return judge_spectrum(s, s->results[0], true);
}

static Real svd(const Sample *s) {
    Matrix u = s->results[0], values = s->results[1], vh = s->results[2];
    return judge_factors(s, u, matrix_product(matrix_diagonal(values), vh)) +
           judge_orthonormal(s, u) + judge_orthonormal(s, matrix_adjoint(vh)) +
           judge_spectrum(s, values, false);
}

// a v = b v diag(w), where `bv` is b v.
static Real judge_eigenpairs(const Sample *s, Matrix bv) {
    Matrix w = s->results[0], v = s->results[1];
    return judge_ascending(w) + judge_distance(s, matrix_product(s->a, v),
                                               matrix_product(bv, matrix_diagonal(w)),
                                               matrix_norm(s->a) * matrix_norm(v) * sqrtl(s->n));
}

static Real eigh(const Sample *s) {
    return judge_eigenpairs(s, s->results[1]) + judge_orthonormal(s, s->results[1]);
}

static Real generalised_eigh(const Sample *s) {
    Matrix v = s->results[1], bv = matrix_product(s->b, v);
    return judge_eigenpairs(s, bv) + judge_distance(s, matrix_product(matrix_adjoint(v), bv),
                                                    matrix_identity(s->n),
                                                    extent(v) * s->condition);
}

// The sums of their first powers are the traces of the matrix's.
static Real eigvals(const Sample *s) {
    Matrix w = matrix_diagonal(s->results[0]), powers = w, a = s->a;
    Real residual = judge_ascending(s->results[0]);
    for (int power = 1; power <= 3; power++) {
        residual += judge_error(s, cabsl(matrix_trace(powers) - matrix_trace(a)),
                                power * extent(a) * matrix_norm(a));
        powers = matrix_product(powers, w);
        a = matrix_product(a, s->a);
    }
    return residual;
}

static Real eig(const Sample *s) {
    Real worst = 0;
    for (int64_t j = 0; j < s->n; j++)
        worst = fmaxl(worst, fabsl(matrix_norm(matrix_column(s->results[1], j)) - 1));
    return judge_eigenpairs(s, s->results[1]) + judge_error(s, worst, 1) + eigvals(s);
}

static Real det(const Sample *s) {
    Number expected = matrix_determinant(s->a), actual = s->results[0].entries[0];
    if (chosen(s, "slogdet"))
        actual *= cexpl(s->results[1].entries[0]);
    return judge_error(s, cabsl(actual - expected), extent(s->a) * cabsl(expected));
}

static Real expm(const Sample *s) {
    Matrix expected = matrix_exponential(s->a);
    return judge_distance(s, s->results[0], expected,
                          (1 + matrix_norm(s->a)) * matrix_norm(expected));
}

static Number euclidean_norm(Matrix line) {
    return matrix_norm(line);
}

static Number sum_of_magnitudes(Matrix line) {
    Real sum = 0;
    for (int64_t i = 0; i < line.rows; i++)
        sum += cabsl(line.entries[i]);
    return sum;
}

static Real matrix_norms(const Sample *s) {
    Matrix a = chosen(s, "inf") ? matrix_transpose(s->a) : s->a;
    Real expected = 0;
    for (int64_t j = 0; j < a.columns; j++)
        expected = fmaxl(expected, creall(sum_of_magnitudes(matrix_column(a, j))));
    if (chosen(s, "a, 2"))
        expected = fill_singular_value(s, 0, 1);
    return judge_error(s, cabsl(s->results[0].entries[0] - expected), expected);
}

// clang-format off
#define HARD (EVERY_LAYOUT | ILL_CONDITIONED)

const Case solver_cases[] = {
    {"solve(a, b)", INEXACT, {{"*nn"}, {"*nk"}}, {{"*nk"}}, solve, .flags = EVERY_LAYOUT | LARGE},
    {"solve(a, b)", INEXACT, {{"*nn", GRADED}, {"n"}}, {{"*n"}}, solve, .flags = ILL_CONDITIONED},
    {"solve(a, b, assume=spd)", INEXACT, {{"*nn", DEFINITE}, {"*nk"}}, {{"*nk"}}, solve,
     .flags = HARD},
    {"solve(a, b, assume={lower|upper})", INEXACT, {{"*nn", TRIANGULAR}, {"*nk"}}, {{"*nk"}},
     solve},
    {"inv(a)", INEXACT, {{"*nn", GRADED}}, {{"*nn"}}, inv, .flags = HARD},
    {"lstsq(a, b)", INEXACT, {{"*mn", GRADED}, {"*mk"}}, {{"*nk"}}, lstsq, .flags = EVERY_LAYOUT},
    {"lstsq(a, b)", INEXACT, {{"tm", GRADED}, {"t"}}, {{"m"}}, lstsq,
     .flags = ILL_CONDITIONED | LARGE},
    {"pinv(a)", INEXACT, {{"*mn", GRADED}}, {{"*nm"}}, pinv},
    {"cholesky(a, upper={false|true})", INEXACT, {{"*nn", DEFINITE}}, {{"*nn"}}, cholesky,
     .flags = HARD | LARGE},
    {"cho_solve(a, b)", INEXACT, {{"*nn", TRIANGULAR}, {"*nk"}}, {{"*nk"}}, cho_solve,
     .flags = EVERY_LAYOUT},
    {"lu_factor(a)", INEXACT, {{"*nn"}}, {{"*nn"}, {"*n", AS_INT32}}, lu_factor,
     .flags = EVERY_LAYOUT | LARGE},
    {"lu_solve(a, b, c, trans={N|T|C})", INEXACT,
     {{"*nn", SMALL_OFF_DIAGONAL}, {"*n", PIVOTS}, {"*nk"}}, {{"*nk"}}, lu_solve,
     .flags = EVERY_LAYOUT},

    {"qr(a)", INEXACT, {{"*mn", GRADED}}, {{"*mr"}, {"*rn"}}, qr, .flags = HARD | LARGE},
    {"svd(a)", INEXACT, {{"*mn", GRADED}}, {{"*mr"}, {"*r", REAL_PART}, {"*rn"}}, svd,
     .flags = HARD | LARGE},
    {"svdvals(a)", INEXACT, {{"*mn", GRADED}}, {{"*r", REAL_PART}}, svdvals, .flags = HARD},
    {"eigh(a)", INEXACT, {{"*nn", HERMITIAN}}, {{"*n", REAL_PART}, {"*nn"}}, eigh,
     .flags = EVERY_LAYOUT | LARGE},
    {"eigh(a, b)", INEXACT, {{"*nn", HERMITIAN}, {"*nn", DEFINITE}}, {{"*n", REAL_PART}, {"*nn"}},
     generalised_eigh},
    {"eigvalsh(a)", INEXACT, {{"*nn", DEFINITE}}, {{"*n", REAL_PART}}, eigvalsh, .flags = HARD},
    {"eig(a)", INEXACT, {{"*nn"}}, {{"*n", AS_COMPLEX}, {"*nn", AS_COMPLEX}}, eig,
     .flags = EVERY_LAYOUT},
    {"eigvals(a)", INEXACT, {{"*nn"}}, {{"*n", AS_COMPLEX}}, eigvals},
    {"det(a)", INEXACT, {{"*nn", GRADED}}, {{"*"}}, det},
    {"slogdet(a)", INEXACT, {{"*nn", GRADED}}, {{"*"}, {"*", REAL_PART}}, det},
    {"expm(a)", INEXACT, {{"*nn"}}, {{"*nn"}}, expm},

    {"norm(a)", INEXACT, {{"mn"}}, {{"", REAL_PART}}, .fold = euclidean_norm, .flags = LARGE},
    {"norm(a, 1, axis={-1|-2})", INEXACT, {{"*mn"}}, {{"*?", REAL_PART}},
     .fold = sum_of_magnitudes},
    {"norm(a, {1|2|inf})", INEXACT, {{"mn", GRADED}}, {{"", REAL_PART}}, matrix_norms,
     .flags = NOT_EMPTY},
    {0},
};
// clang-format on
