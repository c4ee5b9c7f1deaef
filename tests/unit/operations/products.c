// Level-3 BLAS and the other products.
#include "case.h"

// Alpha and beta are the operands d and e, which the device must read, or else literals.
static Number alpha(const Sample *s) {
    Number d = s->d.entries ? s->d.entries[0] : chosen(s, "alpha=-2") ? -2 : 1;
    return chosen(s, "real(d)") ? creall(d) : d;
}

static Number beta(const Sample *s) {
    Number e = s->e.entries ? s->e.entries[0] : 0;
    return chosen(s, "real(e)") ? creall(e) : e;
}

// The result against `update` plus beta c. With c, a rank-k update changes one triangle.
static Real judge_update(const Sample *s, Matrix update, Real scale, bool one_triangle) {
    if (beta(s) == 0)
        return judge_distance(s, s->results[0], update, scale);
    Matrix expected = matrix_add(update, beta(s), s->c);
    EACH_ENTRY(i, j, expected)
        if (one_triangle && (chosen(s, "=upper") ? i > j : i < j)) {
            if (AT(s->results[0], i, j) != AT(s->c, i, j))
                return INFINITY;
            AT(expected, i, j) = AT(s->c, i, j);
        }
    return judge_distance(s, s->results[0], expected, scale + cabsl(beta(s)) * matrix_norm(s->c));
}

static Real judge_product(const Sample *s, Matrix left, Matrix right) {
    Real scale = cabsl(alpha(s)) * matrix_norm(left) * matrix_norm(right);
    return judge_update(s, matrix_scale(alpha(s), matrix_product(left, right)), scale, false);
}

static Real gemm(const Sample *s) {
    return judge_product(s, sample_transposed(s, "transa", s->a),
                         sample_transposed(s, "transb", s->b));
}

static Real geam(const Sample *s) {
    Matrix a = matrix_scale(s->c.entries[0], sample_transposed(s, "transa", s->a));
    Matrix b = matrix_scale(s->d.entries[0], sample_transposed(s, "transb", s->b));
    return judge_distance(s, s->results[0], matrix_add(a, 1, b), matrix_norm(a) + matrix_norm(b));
}

static Real sided_product(const Sample *s) {
    Matrix a = sample_transposed(s, "trans", s->a);
    return chosen(s, "side=right") ? judge_product(s, s->b, a) : judge_product(s, a, s->b);
}

static Real trsm(const Sample *s) {
    Matrix a = sample_transposed(s, "trans", s->a), x = s->results[0];
    Matrix b = matrix_scale(s->c.entries ? s->c.entries[0] : 1, s->b);
    if (chosen(s, "side=right"))
        return judge_solution(s, matrix_transpose(a), matrix_transpose(x), matrix_transpose(b));
    return judge_solution(s, a, x, b);
}

static Real rank_update(const Sample *s) {
    Matrix (*flip)(Matrix) = chosen(s, "her") ? matrix_adjoint : matrix_transpose;
    Matrix a = sample_transposed(s, "trans", s->a);
    Matrix b = chosen(s, "2k(") ? sample_transposed(s, "trans", s->b) : a;
    Matrix update = matrix_scale(alpha(s), matrix_product(a, flip(b)));
    if (chosen(s, "2k("))
        update = matrix_add(update, 1, flip(update));
    return judge_update(s, update, cabsl(alpha(s)) * matrix_norm(a) * matrix_norm(b), true);
}

static Real dot(const Sample *s) {
    return judge_product(s, chosen(s, "vdot") ? matrix_adjoint(s->a) : matrix_transpose(s->a),
                         s->b);
}

static Real vector_times_matrix(const Sample *s) {
    return judge_product(s, matrix_transpose(s->b), s->a);
}

static Real times_transpose(const Sample *s) {
    return judge_product(s, s->a, matrix_transpose(s->b));
}

static Real gram(const Sample *s) {
    return judge_product(s, chosen(s, ".H") ? matrix_adjoint(s->a) : matrix_transpose(s->a), s->a);
}

static Real chain(const Sample *s) {
    return judge_product(s, matrix_product(s->a, s->b), s->c);
}

static Real kron(const Sample *s) {
    Matrix a = s->a, b = s->b, expected = matrix_zeros(a.rows * b.rows, a.columns * b.columns);
    EACH_ENTRY(i, j, expected)
        AT(expected, i, j) = AT(a, i / b.rows, j / b.columns) * AT(b, i % b.rows, j % b.columns);
    return judge_distance(s, s->results[0], expected, matrix_norm(expected));
}

static Real trace(const Sample *s) {
    return judge_error(s, cabsl(s->results[0].entries[0] - matrix_trace(s->a)), matrix_norm(s->a));
}

#define SIDES "side={left|right}, uplo={lower|upper}"
#define TRIANGLES SIDES ", trans={N|T|C}, diag={nonunit|unit})"

// clang-format off
// Stands in for an operand that the formula does not use, so that the next keeps its letter.
#define UNUSED {""}

const Case product_cases[] = {
    {"gemm(a, b, c, alpha=d, beta=e, transa={N|T|C}, transb={N|T|C})", INEXACT,
     {{"*mk", .unless = "transa=N"}, {"*kn", .unless = "transb=N"}, {"*mn"}, {""}, {""}}, {{"*mn"}},
     gemm, .flags = EVERY_LAYOUT | LARGE},
    {"gemm(a, b, {alpha=-2|c, beta=0})", INEXACT, {{"*mk"}, {"*kn"}, {"mn", ALL_NAN}}, {{"*mn"}},
     gemm},
    {"gemm(a, b, c, alpha=d, beta=0 * d)", INEXACT, {{"mk"}, {"kn"}, {"mn", ALL_NAN}, {""}},
     {{"mn"}}, gemm},
    {"geam(a, b, alpha=c, beta=d, transa={N|T|C}, transb={N|T|C})", INEXACT,
     {{"*mn", .unless = "transa=N"}, {"*mn", .unless = "transb=N"}, {""}, {""}}, {{"*mn"}}, geam},
    {"symm(a, b, c, alpha=d, beta=e, " SIDES ")", INEXACT,
     {{"*ss", SYMMETRIC}, {"*mn"}, {"*mn"}, {""}, {""}}, {{"*mn"}}, sided_product,
     .flags = EVERY_LAYOUT | LARGE},
    {"hemm(a, b, c, alpha=d, beta=e, " SIDES ")", INEXACT,
     {{"*ss", HERMITIAN}, {"*mn"}, {"*mn"}, {""}, {""}}, {{"*mn"}}, sided_product,
     .flags = EVERY_LAYOUT},
    {"hemm(a, b, alpha=-2, " SIDES ")", COMPLEXES, {{"*ss", HERMITIAN}, {"*mn"}}, {{"*mn"}},
     sided_product},
    {"syrk(a, c, alpha=d, beta=e, uplo={lower|upper}, trans={N|T})", INEXACT,
     {{"*nk", .unless = "trans=N"}, UNUSED, {"*nn"}, {""}, {""}}, {{"*nn"}}, rank_update,
     .flags = EVERY_LAYOUT | LARGE},
    {"syrk(a, uplo={lower|upper})", INEXACT, {{"*nk"}}, {{"*nn"}}, rank_update},
    {"herk(a, c, alpha=real(d), beta=real(e), uplo={lower|upper}, trans={N|C})", INEXACT,
     {{"*nk", .unless = "trans=N"}, UNUSED, {"*nn", REAL_DIAGONAL}, {""}, {""}}, {{"*nn"}},
     rank_update, .flags = EVERY_LAYOUT},
    {"herk(a, alpha=-2, uplo={lower|upper})", COMPLEXES, {{"*nk"}}, {{"*nn"}}, rank_update},
    {"syr2k(a, b, c, alpha=d, beta=e, uplo={lower|upper}, trans={N|T})", INEXACT,
     {{"*nk", .unless = "trans=N"}, {"*nk", .unless = "trans=N"}, {"*nn"}, {""}, {""}}, {{"*nn"}},
     rank_update, .flags = EVERY_LAYOUT},
    {"her2k(a, b, c, alpha=d, beta=real(e), uplo={lower|upper}, trans={N|C})", INEXACT,
     {{"*nk", .unless = "trans=N"}, {"*nk", .unless = "trans=N"}, {"*nn", REAL_DIAGONAL}, {""},
      {""}}, {{"*nn"}}, rank_update, .flags = EVERY_LAYOUT},
    {"her2k(a, b, uplo={lower|upper})", COMPLEXES, {{"*nk"}, {"*nk"}}, {{"*nn"}}, rank_update},
    {"trmm(a, b, alpha=d, " TRIANGLES, INEXACT, {{"*ss", TRIANGULAR}, {"*mn"}, UNUSED, {""}},
     {{"*mn"}}, sided_product, .flags = EVERY_LAYOUT},
    {"trsm(a, b, alpha=c, " TRIANGLES, INEXACT, {{"*ss", TRIANGULAR}, {"*mn"}, {""}}, {{"*mn"}},
     trsm, .flags = EVERY_LAYOUT | LARGE},

    {"a @ b", ALL_TYPES, {{"*mk"}, {"*kn"}}, {{"*mn", AS_INEXACT}}, gemm, .flags = EVERY_LAYOUT},
    {"a @ b", INEXACT, {{"*mk"}, {"k"}}, {{"*m"}}, gemm},
    {"a @ b", INEXACT, {{"k"}, {"*kn"}}, {{"*n"}}, vector_times_matrix},
    {"a.{T|H} @ a", INEXACT, {{"*kn"}}, {{"*nn"}}, gram},
    {"dot(a, b)", NUMBERS, {{"l"}, {"l"}}, {{"", AS_INEXACT}}, dot, .flags = LARGE},
    {"vdot(a, b)", INEXACT, {{"n"}, {"n"}}, {{""}}, dot},
    {"outer(a, b)", INEXACT, {{"m"}, {"n"}}, {{"mn"}}, times_transpose},
    {"kron(a, b)", INEXACT, {{"m2"}, {"n3"}}, {{"l6"}}, kron},
    {"einsum(\"...ij,...hj->...ih\", a, b)", INEXACT, {{"*mk"}, {"*nk"}}, {{"*mn"}},
     times_transpose},
    {"einsum(\"ij,jh,hp{->ip|}\", a, b, c)", INEXACT, {{"mk"}, {"kn"}, {"n3"}}, {{"m3"}}, chain},
    {"trace(a)", INEXACT, {{"*mn"}}, {{"*"}}, trace},
    {0},
};
// clang-format on
