// The level-3 BLAS family: its options, types and shapes.
#include "ir/graph/blas.h"
#include "ir/graph/meaning.h"
#include "planner/frontend/functions/factors.h"
#include "planner/frontend/functions/triangles.h"

typedef enum Symmetry { SYMMETRIC, HERMITIAN } Symmetry;

static const char *const side_words[] = {"left", "right", NULL};
static const char *const diag_words[] = {"nonunit", "unit", NULL};

static bool chose_second(const Call *call, const char *option) {
    const Argument *argument = call_argument(call, option);
    return argument->present && argument->word == 1;
}

static bool require_scalar(const Call *call, const char *name, bool real) {
    const Argument *argument = call_argument(call, name);
    if (!ops_require_scalar(call, name))
        return false;
    if (real && argument->present && dtype_is_complex(value_dtype(argument->value)))
        return graph_fail_at(call->graph, argument->span,
                             "'%s' must be real in %s, or the result would not be Hermitian", name,
                             call->function->name);
    return true;
}

typedef enum RealScalars { REAL_NONE, REAL_BETA, REAL_BOTH } RealScalars;

// Everything in one type, and the batch axes of the result.
static bool read_call(const Call *call, RealScalars real, Blas *blas) {
    static const char *const names[] = {"A", "B", "C", "alpha", "beta"};
    enum { MATRICES = 3 };
    Graph *graph = call->graph;
    if (!require_scalar(call, "alpha", real == REAL_BOTH) ||
        !require_scalar(call, "beta", real != REAL_NONE))
        return false;
    *blas = (Blas){.graph = graph, .name = call->function->name, .beta = build_integer(graph, 0)};
    const Value **places[] = {&blas->a, &blas->b, &blas->c, &blas->alpha, &blas->beta};
    const Value *given[COUNT_OF(names)] = {0};
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const Argument *argument = call_argument(call, names[i]);
        if (!argument->present)
            continue;
        if (i < MATRICES && !ops_require_matrix(call, argument))
            return false;
        for (int earlier = 0; i < MATRICES && earlier < count; earlier++)
            if (!ops_broadcast_batches(graph, blas->name, given[earlier], argument->value,
                                       &(Shape){0}))
                return false;
        Shape batch = i < MATRICES ? shape_leading(argument->value->shape, 2) : (Shape){0};
        shape_broadcast(&blas->shape, &batch, &blas->shape);
        given[count++] = *places[i] = argument->value;
    }
    Type type = build_inexact_type(given, count);
    Type real_type = {dtype_real_part(type.dtype), type.weak};
    for (size_t i = 0; i < MATRICES; i++)
        *places[i] = *places[i] ? build_cast(graph, *places[i], type) : NULL;
    blas->alpha = build_cast(graph, blas->alpha, real == REAL_BOTH ? real_type : type);
    blas->beta = build_cast(graph, blas->beta, real == REAL_NONE ? type : real_type);
    blas->settings = (Settings){.right = chose_second(call, "side"),
                                .upper = chose_second(call, "uplo"),
                                .unit = chose_second(call, "diag"),
                                .hermitian = call->function->variant == HERMITIAN &&
                                             dtype_is_complex(type.dtype)};
    return true;
}

static const Value *transposed(const Call *call, const char *option, const Value *matrix) {
    return build_transposed(call->graph, matrix, (Transposition)call_argument(call, option)->word);
}

static bool require_fit(const Call *call, bool fits, const char *rule) {
    if (fits)
        return true;
    return graph_fail(call->graph, "shapes %s and %s do not fit in %s: %s",
                      shape_text(call->arguments[0].value->shape).chars,
                      shape_text(call->arguments[1].value->shape).chars, call->function->name,
                      rule);
}

static bool same_size(const Shape *a, const Shape *b) {
    return shape_rows(a) == shape_rows(b) && shape_columns(a) == shape_columns(b);
}

// Completes the shape of the result, which C must have too.
static bool set_size(const Call *call, Blas *blas, int64_t rows, int64_t columns) {
    Shape size = shape_matrix(rows, columns);
    blas->shape = shape_join(blas->shape, size);
    if (blas->c && !same_size(blas->c->shape, &size))
        return graph_fail_at(call->graph, call_argument(call, "C")->span,
                             "shape %s does not fit in %s: C must be %s, as the product is",
                             shape_text(blas->c->shape).chars, blas->name, shape_text(&size).chars);
    return ops_check_size(call->graph, &blas->shape);
}

static bool read_general(const Call *call, Blas *blas) {
    if (!read_call(call, REAL_NONE, blas))
        return false;
    blas->a = transposed(call, "transa", blas->a);
    blas->b = transposed(call, "transb", blas->b);
    return true;
}

// For a square A on one side of B.
static bool read_sided(const Call *call, Blas *blas) {
    if (!ops_require_square(call, &call->arguments[0]) || !read_call(call, REAL_NONE, blas))
        return false;
    const Shape *b = blas->b->shape;
    bool right = blas->settings.right;
    if (call_argument(call, "trans")->present) {
        blas->a = transposed(call, "trans", blas->a);
        blas->settings.upper ^= call_argument(call, "trans")->word != TRANSPOSE_NONE;
    }
    return require_fit(call,
                       shape_rows(blas->a->shape) == (right ? shape_columns(b) : shape_rows(b)),
                       right ? "with side=right, B needs as many columns as A"
                             : "with side=left, B needs as many rows as A") &&
           set_size(call, blas, shape_rows(b), shape_columns(b));
}

static const Value *finish(const Blas *blas, const Value *result) {
    result = value_with_weakness(blas->graph, result, blas->a->weak);
    return blas->b ? value_inherit_column(blas->graph, result, blas->b) : result;
}

static const Value *build_gemm(Call *call) {
    Blas blas;
    if (!read_general(call, &blas) ||
        !require_fit(call, shape_columns(blas.a->shape) == shape_rows(blas.b->shape),
                     "after transa and transb, the inner sizes differ") ||
        !set_size(call, &blas, shape_rows(blas.a->shape), shape_columns(blas.b->shape)))
        return NULL;
    return finish(&blas, blas_gemm(&blas));
}

static const Value *build_geam(Call *call) {
    Blas blas;
    if (!read_general(call, &blas) ||
        !require_fit(call, same_size(blas.a->shape, blas.b->shape),
                     "after transa and transb, the sizes differ") ||
        !set_size(call, &blas, shape_rows(blas.a->shape), shape_columns(blas.a->shape)))
        return NULL;
    return value_inherit_column(call->graph, finish(&blas, blas_geam(&blas)), blas.a);
}

static const Value *build_symm(Call *call) {
    Blas blas;
    return read_sided(call, &blas) ? finish(&blas, blas_symm(&blas)) : NULL;
}

// On complex factors, each routine has only the transpose that keeps its kind of symmetry.
static bool check_update_trans(const Call *call) {
    const Argument *trans = call_argument(call, "trans");
    const Argument *b = call_argument(call, "B");
    Transposition own = call->function->variant == HERMITIAN ? TRANSPOSE_ADJOINT : TRANSPOSE_PLAIN;
    bool is_complex = dtype_is_complex(value_dtype(call->arguments[0].value)) ||
                      (b->present && dtype_is_complex(value_dtype(b->value)));
    if (!is_complex || trans->word == TRANSPOSE_NONE || trans->word == (int)own)
        return true;
    return graph_fail_at(call->graph, trans->span,
                         "%s of complex matrices takes trans=N or trans=%s", call->function->name,
                         ops_trans_words[own]);
}

static const Value *build_rank_update(Call *call) {
    RealScalars real = call->function->variant != HERMITIAN ? REAL_NONE
                       : call_argument(call, "B")->present  ? REAL_BETA
                                                            : REAL_BOTH;
    Blas blas;
    if (!check_update_trans(call) || !read_call(call, real, &blas) ||
        !require_fit(call, !blas.b || same_size(blas.a->shape, blas.b->shape),
                     "A and B must have one size"))
        return NULL;
    blas.a = transposed(call, "trans", blas.a);
    blas.b = blas.b ? transposed(call, "trans", blas.b) : NULL;
    int64_t size = shape_rows(blas.a->shape);
    if (!set_size(call, &blas, size, size))
        return NULL;
    const Value *updated = blas_update(&blas);
    if (blas.c && size > 1)
        meaning_record(call->graph, updated,
                       (Meaning){MEANING_UPDATE, blas.settings.upper ? TRAIT_UPPER : TRAIT_LOWER});
    return finish(&blas, updated);
}

static const Value *build_trmm(Call *call) {
    Blas blas;
    return read_sided(call, &blas) ? finish(&blas, blas_trmm(&blas)) : NULL;
}

static const Value *build_trsm(Call *call) {
    Graph *graph = call->graph;
    Blas blas;
    if (!read_sided(call, &blas) || !ops_require_unambiguous(call, blas.a, blas.b))
        return NULL;
    const Value *solution =
        solve_mark(graph, blas_trsm(&blas), (Solve){call_site_of(call), FACTORISATION_TRIANGLE});
    const Value *failed = (blas.settings.unit ? faults_check_unit_triangle : faults_check_triangle)(
        call->graph, call_site_of(call), blas.a, blas.settings.upper, solution);
    return finish(&blas, faults_blank(graph, solution, failed, 2));
}

#define SCALE(name)                                                                                \
    { (name), .default_text = "1", .is_scalar = true }
#define TRANS(name) WORD(name, ops_trans_words, "N")
#define SIDE LETTERED("side", side_words, "left", "LR")
#define UPLO LETTERED("uplo", ops_uplo_words, "lower", "LU")
#define DIAG LETTERED("diag", diag_words, "nonunit", "NU")
#define ACCUMULATION OPTIONAL("C"), SCALE("alpha"), SCALE("beta")
#define TRIANGULAR ARRAY("A"), ARRAY("B"), SCALE("alpha"), SIDE, UPLO, TRANS("trans"), DIAG

const Function level3_functions[] = {
    {.name = "gemm",
     .help = "alpha * A @ B + beta * C, with A and B transposed (T) or also conjugated (C) first.",
     .parameters = {ARRAY("A"), ARRAY("B"), ACCUMULATION, TRANS("transa"), TRANS("transb")},
     .build = build_gemm},
    {.name = "geam",
     .help = "alpha * A + beta * B, with A and B transposed (T) or also conjugated (C) first.",
     .parameters = {ARRAY("A"), ARRAY("B"), SCALE("alpha"), SCALE("beta"), TRANS("transa"),
                    TRANS("transb")},
     .build = build_geam},
    {.name = "symm",
     .help = "alpha * A @ B + beta * C, or with B @ A, from one triangle of a symmetric A.",
     .parameters = {ARRAY("A"), ARRAY("B"), ACCUMULATION, SIDE, UPLO},
     .build = build_symm},
    {.name = "hemm",
     .help = "alpha * A @ B + beta * C, or with B @ A, from one triangle of a Hermitian A.",
     .parameters = {ARRAY("A"), ARRAY("B"), ACCUMULATION, SIDE, UPLO},
     .variant = HERMITIAN,
     .build = build_symm},
    {.name = "syrk",
     .help = "alpha * A @ A.T + beta * C in one triangle of C; without C, the full matrix.",
     .parameters = {ARRAY("A"), ACCUMULATION, UPLO, TRANS("trans")},
     .build = build_rank_update},
    {.name = "herk",
     .help = "alpha * A @ A.H + beta * C in one triangle of C; without C, the full matrix.",
     .parameters = {ARRAY("A"), ACCUMULATION, UPLO, TRANS("trans")},
     .variant = HERMITIAN,
     .build = build_rank_update},
    {.name = "syr2k",
     .help = "alpha * (A @ B.T + B @ A.T) + beta * C in one triangle of C, as in syrk.",
     .parameters = {ARRAY("A"), ARRAY("B"), ACCUMULATION, UPLO, TRANS("trans")},
     .build = build_rank_update},
    {.name = "her2k",
     .help = "As herk, with alpha * A @ B.H + conj(alpha) * B @ A.H.",
     .parameters = {ARRAY("A"), ARRAY("B"), ACCUMULATION, UPLO, TRANS("trans")},
     .variant = HERMITIAN,
     .build = build_rank_update},
    {.name = "trmm",
     .help = "alpha * A @ B, or alpha * B @ A, from one triangle of A.",
     .parameters = {TRIANGULAR},
     .build = build_trmm},
    {.name = "trsm",
     .help = "Solves A @ X = alpha * B, or X @ A = alpha * B. Reads one triangle of A.",
     .parameters = {TRIANGULAR, ON_FAIL},
     .build = build_trsm},
    {0},
};
