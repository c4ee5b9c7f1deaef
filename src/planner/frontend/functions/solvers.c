// Linear systems.
#include "ir/graph/meaning.h"
#include "ir/graph/trans.h"
#include "planner/frontend/functions/decompositions.h"
#include "planner/frontend/functions/triangles.h"

#include <inttypes.h>

typedef enum Assume { ASSUME_GENERAL, ASSUME_SPD, ASSUME_LOWER, ASSUME_UPPER } Assume;

static const char *const assume_words[] = {"general", "spd", "lower", "upper", NULL};

// A matrix and its right-hand sides in one type, the latter as matrices over the whole batch.
typedef struct System {
    const Value *matrix, *right;
    const Value *given_right;
} System;

// The first argument is known to be a matrix.
static bool read_any_system(const Call *call, System *system) {
    Graph *graph = call->graph;
    const char *name = call->function->name;
    const Value *a = call->arguments[0].value;
    const Value *b = call_argument(call, "B")->value;
    if (!ops_require_unambiguous(call, a, b))
        return false;
    Type type = build_inexact_type((const Value *[]){a, b}, 2);
    const Value *right = build_cast(graph, b, type);
    right = b->shape->rank == 1 ? value_append_axes(graph, right, 1) : right;
    if (right->shape->rank == 0 || shape_rows(right->shape) != shape_rows(a->shape))
        return graph_fail(
            graph, "shapes %s and %s do not fit in %s: the right-hand side needs %" PRId64 " rows",
            shape_text(a->shape).chars, shape_text(b->shape).chars, name, shape_rows(a->shape));
    Shape batch;
    if (!ops_broadcast_batches(graph, name, a, right, &batch))
        return false;
    right = value_broadcast_batch(graph, right, &batch);
    if (!ops_check_size(graph, right->shape))
        return false;
    *system = (System){.matrix = build_cast(graph, a, type), .right = right, .given_right = b};
    return true;
}

static bool read_system(const Call *call, System *system) {
    return ops_require_square(call, &call->arguments[0]) && read_any_system(call, system);
}

static const Value *finish_system(Graph *graph, const System *system, const Value *solution,
                                  const Value *failed) {
    solution = faults_blank(graph, solution, failed, 2);
    if (system->given_right->shape->rank == 1)
        return value_select(graph, solution, solution->shape->rank - 1, 0);
    return value_inherit_column(graph, solution, system->given_right);
}

static const Value *solve_with_triangle(const Call *call, const System *system, bool upper) {
    Graph *graph = call->graph;
    const Value *solution =
        build_triangle_solve(graph, system->matrix, system->right, (Settings){.upper = upper});
    solve_mark(graph, solution, (Solve){call_site_of(call), FACTORISATION_TRIANGLE});
    return finish_system(
        graph, system, solution,
        faults_check_triangle(graph, call_site_of(call), system->matrix, upper, solution));
}

static const Value *build_solve_triangular(Call *call) {
    Graph *graph = call->graph;
    System system;
    if (!read_system(call, &system))
        return NULL;
    Transposition trans = (Transposition)call_argument(call, "trans")->word;
    if (call_argument(call, "unit_diagonal")->integer)
        system.matrix = build_where(graph, build_diagonal_mask(graph, system.matrix->shape, 0),
                                    build_integer(graph, 1), system.matrix);
    system.matrix = build_transposed(graph, system.matrix, trans);
    bool is_lower = call_argument(call, "lower")->integer;
    return solve_with_triangle(call, &system, is_lower == (trans != TRANSPOSE_NONE));
}

static const Value *build_solve(Call *call) {
    Graph *graph = call->graph;
    Assume assume = (Assume)call_argument(call, "assume")->word;
    System system;
    const Argument *uplo = call_argument(call, "uplo");
    if (uplo->present && assume != ASSUME_SPD)
        return graph_fail_at(graph, uplo->span,
                             "'uplo' goes with assume=spd; a triangular matrix is assume=lower or "
                             "assume=upper");
    if (!read_system(call, &system))
        return NULL;
    Factors factors = {0};
    const Value *solution = NULL;
    if (assume == ASSUME_GENERAL) {
        Solver solver = {ops_factor_lu(call, system.matrix)};
        solution = solver_apply(graph, &solver, system.right);
        meaning_record_solved(graph, solution, system.matrix, system.right, &solver.factors);
    } else if (assume == ASSUME_SPD) {
        factors = ops_factor_cholesky(call, system.matrix);
        solution = build_potrs(graph, &factors, system.right);
    } else {
        return solve_with_triangle(call, &system, assume == ASSUME_UPPER);
    }
    return finish_system(graph, &system, solution, factors.failed);
}

static const Value *build_cholesky(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_square_argument(call);
    if (!matrix)
        return NULL;
    Factors factors = ops_factor_cholesky(call, matrix);
    const Value *lower = build_zero_unless(
        graph, build_triangle_mask(graph, matrix->shape, false, 0), factors.matrix);
    lower = faults_blank(graph, lower, factors.failed, 2);
    if (lower->source != factors.matrix->source)
        meaning_record(graph, lower,
                       (Meaning){MEANING_CHOLESKY, .matrix = factors.matrix,
                                 .solver = {{.failed = factors.failed}}});
    return call_argument(call, "upper")->integer ? value_adjoint(graph, lower) : lower;
}

// Whether a member has only zeros or NaN above its diagonal.
static const Value *is_lower_factor(Graph *graph, const Value *factor) {
    const Value *is_above = build_triangle_mask(graph, factor->shape, true, 1);
    const Value *is_filled = build_less(graph, build_integer(graph, 0), build_abs(graph, factor));
    return build_not(
        graph, build_reduce_last(graph, REDUCTION_MAX, build_and(graph, is_above, is_filled), 2));
}

// SciPy's cho_factor leaves A in the other triangle, so with both filled either could be meant.
static const Value *build_cho_solve(Call *call) {
    Graph *graph = call->graph;
    System system;
    if (!read_system(call, &system))
        return NULL;
    const Value *given = call->arguments[0].value;
    const Argument *uplo = call_argument(call, "uplo");
    Trans trans = TRANS_NONE;
    bool is_known =
        uplo->present || (meaning_of(given->source, MEANING_CHOLESKY) && trans_of(given, &trans));
    bool is_upper =
        uplo->present ? uplo->word == TRIANGLE_UPPER : is_known && trans & TRANS_TRANSPOSE;
    const Value *lower = is_upper ? value_adjoint(graph, system.matrix) : system.matrix;
    const Value *solution =
        build_potrs(graph, &(Factors){lower, .site = call_site_of(call)}, system.right);
    const Value *failed = NULL;
    if (!is_known) {
        const Value *is_lower = is_lower_factor(graph, lower);
        failed = faults_check_members(call->graph, call_site_of(call),
                                      faults_unless(graph, is_lower, PIVOT_FILLED_ABOVE, NULL),
                                      solution);
    }
    const Value *blanked = faults_blank(graph, solution, failed, 2);
    return finish_system(graph, &system, blanked,
                         faults_check_triangle(graph, call_site_of(call), lower, false, solution));
}

static const Value *build_lu_factor(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_square_argument(call);
    if (!matrix)
        return NULL;
    Factors factors = ops_factor_lu(call, matrix);
    meaning_record(graph, factors.matrix, (Meaning){MEANING_LU_FACTORS});
    call->results[1] = factors.pivots;
    return faults_blank(graph, factors.matrix, factors.failed, 2);
}

static bool require_pivots(Graph *graph, const Argument *piv, const Value *matrix) {
    Shape expected = shape_leading(matrix->shape, 1);
    if (value_kind(piv->value) != KIND_INTEGER)
        return graph_fail_at(graph, piv->span, "the pivots of lu_solve must be integers, not %s",
                             dtype_names[value_dtype(piv->value)]);
    if (!shape_equal(piv->value->shape, &expected))
        return graph_fail_at(graph, piv->span,
                             "factors of shape %s need pivots of shape %s, not %s",
                             shape_text(matrix->shape).chars, shape_text(&expected).chars,
                             shape_text(piv->value->shape).chars);
    return true;
}

static void check_pivot_range(Graph *graph, const Value *pivots, const Value *subject) {
    int64_t size = pivots->shape->sizes[pivots->shape->rank - 1];
    const Value *outside = build_or(graph, build_less(graph, pivots, build_integer(graph, 0)),
                                    build_less_equal(graph, build_integer(graph, size), pivots));
    Check check = {.status = STATUS_NUMERICAL,
                   .message = graph_message(
                       graph, "lu_solve: a pivot is out of the range 0 to %" PRId64, size - 1),
                   .hint = "pivots count from 0, as SciPy's do; subtract 1 from LAPACK's",
                   .unit = "pivot"};
    build_check_none(graph, outside, check, subject);
}

static const Value *build_lu_solve(Call *call) {
    Graph *graph = call->graph;
    const Argument *piv = call_argument(call, "piv");
    System system;
    if (!read_system(call, &system) || !require_pivots(graph, piv, system.matrix))
        return NULL;
    Factors factors = {.matrix = system.matrix,
                       .pivots = build_cast(graph, piv->value, (Type){DTYPE_INT32, false}),
                       .site = call_site_of(call)};
    const Value *solution = build_getrs(graph, &factors, system.right,
                                        (Transposition)call_argument(call, "trans")->word);
    check_pivot_range(graph, piv->value, solution);
    return finish_system(graph, &system, solution,
                         faults_check_lu(graph, call_site_of(call), system.matrix, solution));
}

static const Value *identity_like(Graph *graph, const Value *matrix) {
    const Value *identity = build_identity(graph, shape_rows(matrix->shape));
    return value_broadcast(graph, build_cast(graph, identity, value_type(matrix)), matrix->shape);
}

static const Value *build_inv(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_square_argument(call);
    if (!matrix)
        return NULL;
    Solver solver = {ops_factor_lu(call, matrix)};
    const Value *inverse = solver_apply(graph, &solver, identity_like(graph, matrix));
    meaning_record_solved(graph, inverse, matrix, NULL, &solver.factors);
    return inverse;
}

// By repeated squaring.
static const Value *build_matrix_power(Call *call) {
    Graph *graph = call->graph;
    int64_t exponent = call_argument(call, "n")->integer;
    const Value *square = exponent < 0 ? build_inv(call) : ops_square_argument(call);
    if (!square)
        return NULL;
    const Value *power = NULL;
    for (; exponent != 0; exponent /= 2) {
        if (exponent % 2 != 0)
            power = power ? build_matmul(graph, power, square) : square;
        if (exponent / 2 != 0)
            square = build_matmul(graph, square, square);
    }
    return power ? power : identity_like(graph, square);
}

static void warn_of_rank(const Call *call, const Value *rank, int64_t full, const Value *subject) {
    Graph *graph = call->graph;
    Check check = {.kind = CHECK_RANK,
                   .message = graph_message(graph, "lstsq gave the shortest of many solutions"),
                   .batch = *rank->shape,
                   .size = full,
                   .value_count = 1};
    rank = value_append_axes(graph, rank, 1);
    const Value *verdict =
        faults_first_code(graph, full, build_less(graph, rank, build_integer(graph, full)), rank);
    graph_add_check(graph, check, &verdict, subject);
}

static const Value *build_lstsq(Call *call) {
    System system;
    if (!ops_require_matrix(call, &call->arguments[0]) || !read_any_system(call, &system))
        return NULL;
    Shape shape = *system.right->shape;
    shape.sizes[shape.rank - 2] = shape_columns(system.matrix->shape);
    if (!ops_check_size(call->graph, &shape))
        return NULL;
    Shape batch = shape_leading(system.matrix->shape, 2);
    PrimitiveCall lstsq = {
        PRIMITIVE_LSTSQ, .operands = {system.matrix, system.right},
        .specs = {{value_dtype(system.right), shape}, {DTYPE_INT64, batch}, {DTYPE_INT64, batch}},
        .result_count = 3};
    const Value *solution = build_primitive(call->graph, &lstsq);
    // Without right-hand sides the matrix is still checked.
    if (value_is_empty(system.right) && !value_is_empty(system.matrix)) {
        PrimitiveCall qr = qr_call(system.matrix, NULL);
        build_primitive(call->graph, &qr);
        faults_check_members(call->graph, call_site_of(call), qr.results[QR_FAULTS], solution);
    }
    const Value *failed = ops_check_whole(call, &lstsq, lstsq.results[LSTSQ_FAULTS]);
    if (!value_is_constant(solution))
        warn_of_rank(call, lstsq.results[LSTSQ_RANK],
                     smaller(shape_rows(system.matrix->shape), shape_rows(&shape)), solution);
    return finish_system(call->graph, &system, solution, failed);
}

// Weak, so that it leaves the matrix its precision.
static const Value *read_tolerance(const Call *call, const Value *matrix) {
    Graph *graph = call->graph;
    const Argument *rtol = call_argument(call, "rtol");
    int64_t size = larger(shape_rows(matrix->shape), shape_columns(matrix->shape));
    if (!rtol->present)
        return build_real(graph, (double)size * dtype_epsilon(value_dtype(matrix)));
    if (rtol->value->shape->rank > 0 || value_kind(rtol->value) == KIND_COMPLEX)
        return graph_fail_at(graph, rtol->span, "rtol must be a real scalar, not %s of shape %s",
                             dtype_names[value_dtype(rtol->value)],
                             shape_text(rtol->value->shape).chars);
    const Value *tolerance = build_cast(graph, rtol->value, (Type){DTYPE_FLOAT64, true});
    Scalar known;
    if (value_constant(tolerance, &known) && !(known.value.real >= 0))
        return graph_fail_at(graph, rtol->span, "rtol must be 0 or more, not %s",
                             scalar_text(known).chars);
    return tolerance;
}

static const Value *build_pinv(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_matrix_argument(call);
    const Value *tolerance = matrix ? read_tolerance(call, matrix) : NULL;
    if (!tolerance)
        return NULL;
    Svd svd = ops_factor_svd(call, matrix, true);
    const Value *zero = build_integer(graph, 0);
    const Value *largest = build_reduce_last(graph, REDUCTION_MAX, svd.values, 1);
    const Value *cutoff = build_multiply(graph, largest, tolerance);
    const Value *kept = build_less(graph, value_append_axes(graph, cutoff, 1), svd.values);
    const Value *scaled = build_divide(graph, svd.vh, value_append_axes(graph, svd.values, 1));
    scaled = build_where(graph, value_append_axes(graph, kept, 1), scaled, zero);
    const Value *inverse =
        ops_matmul(graph, value_adjoint(graph, scaled), value_adjoint(graph, svd.u));
    if (!inverse)
        return NULL;
    Check check = {.status = STATUS_NUMERICAL,
                   .message = graph_message(graph, "pinv: rtol must be 0 or more")};
    build_check_none(graph, build_not(graph, build_less_equal(graph, zero, tolerance)), check,
                     inverse);
    return faults_blank(graph, inverse, svd.failed, 2);
}

static const Value *build_matrix_rank(Call *call) {
    Graph *graph = call->graph;
    const Argument *tol = call_argument(call, "tol");
    const Value *matrix = ops_matrix_argument(call);
    const Value *relative = matrix ? read_tolerance(call, matrix) : NULL;
    if (!relative || !ops_require_scalar(call, "tol") ||
        (tol->present && !ops_require_real(call, tol->value)))
        return NULL;
    if (tol->present && call_argument(call, "rtol")->present)
        return graph_fail_at(graph, tol->span, "give 'tol' or 'rtol', not both");
    const Value *values = ops_factor_svd(call, matrix, false).values;
    const Value *largest = build_reduce_last(graph, REDUCTION_MAX, values, 1);
    const Value *cutoff = tol->present ? tol->value : build_multiply(graph, largest, relative);
    const Value *kept = build_less(graph, value_append_axes(graph, cutoff, 1), values);
    return build_reduce_last(graph, REDUCTION_SUM, ops_summable(graph, kept), 1);
}

const Function solver_functions[] = {
    {.name = "solve",
     .help = "Solves A @ X = B by LU or Cholesky factorisation, or as a triangular system.",
     .parameters = {ARRAY("A"), ARRAY("B"), WORD("assume", assume_words, "general"), OPTIONAL_UPLO,
                    ON_FAIL},
     .build = build_solve},
    {.name = "solve_triangular",
     .help = "Solves A @ X = B, or with A.T or A.H in place of A, from one triangle of A.",
     .parameters = {ARRAY("A"), ARRAY("B"), LETTERED("trans", ops_trans_words, "N", "012"),
                    FLAG("lower"), FLAG("unit_diagonal"), ON_FAIL},
     .build = build_solve_triangular},
    {.name = "inv",
     .help = "The inverse of A, by LU factorisation.",
     .parameters = {ARRAY("A"), ON_FAIL},
     .build = build_inv},
    {.name = "lstsq",
     .help = "The least-squares solution X of A @ X = B, by QR; the one of least norm if there are "
             "many.",
     .parameters = {ARRAY("A"), ARRAY("B"), ON_FAIL},
     .build = build_lstsq},
    {.name = "pinv",
     .help = "The pseudoinverse. Singular values up to rtol times the largest count as zero; rtol "
             "is max(m, n) * epsilon by default.",
     .parameters = {ARRAY("A"), {"rtol", .default_text = "None", .is_scalar = true}, ON_FAIL},
     .build = build_pinv},
    {.name = "matrix_rank",
     .help =
         "The number of singular values above tol, or above rtol times the largest, as in pinv.",
     .parameters = {ARRAY("A"),
                    {"tol", .default_text = "None", .is_scalar = true},
                    {"rtol", .default_text = "None", .keyword_only = true, .is_scalar = true}},
     .build = build_matrix_rank},
    {.name = "matrix_power",
     .help = "The product of n copies of A, or of -n of its inverse. Integers become float64.",
     .parameters = {ARRAY("A"), INTEGER("n", NULL), ON_FAIL},
     .build = build_matrix_power},
    {.name = "cholesky",
     .help = "The lower Cholesky factor L, with L @ L.H = A; or L.H if upper is true.",
     .parameters = {ARRAY("A"), FLAG("upper"), OPTIONAL_UPLO, ON_FAIL},
     .build = build_cholesky},
    {.name = "cho_solve",
     .help = "Solves L @ L.H @ X = B. L is lower triangular or comes from cholesky, "
             "unless uplo says which of its triangles is the factor.",
     .parameters = {ARRAY("L"), ARRAY("B"), OPTIONAL_UPLO, ON_FAIL},
     .build = build_cho_solve},
    {.name = "lu_factor",
     .help = "The LU factors in one matrix, and the pivots: row i was swapped with row piv[i], "
             "counted from 0.",
     .parameters = {ARRAY("A"), ON_FAIL},
     .results = {"LU", "piv"},
     .build = build_lu_factor},
    {.name = "lu_solve",
     .help =
         "Solves A @ X = B, or with A.T or A.H in place of A, from the results of lu_factor(A).",
     .parameters = {ARRAY("LU"), ARRAY("piv"), ARRAY("B"), WORD("trans", ops_trans_words, "N"),
                    ON_FAIL},
     .build = build_lu_solve},
    {0},
};
