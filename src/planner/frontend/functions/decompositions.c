// Decompositions, determinants and the exponential. Each is one whole operation and its checks;
// planner/algorithms has the ways to compute it.
#include "planner/frontend/functions/decompositions.h"
#include "ir/graph/meaning.h"
#include "ir/pattern.h"
#include "planner/frontend/functions/triangles.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_SQUARINGS = 64 };

const Value *ops_matrix_argument(const Call *call) {
    return ops_require_matrix(call, &call->arguments[0])
               ? build_inexact(call->graph, call->arguments[0].value)
               : NULL;
}

const Value *ops_square_argument(const Call *call) {
    return ops_require_square(call, &call->arguments[0])
               ? build_inexact(call->graph, call->arguments[0].value)
               : NULL;
}

const Value *ops_check_whole(const Call *call, const PrimitiveCall *whole, const Value *faults) {
    // A call on an empty array has no node, and cannot fail.
    if (whole->results[0]->source->node->kind != NODE_PRIMITIVE)
        return NULL;
    return faults_check_members(call->graph, call_site_of(call), faults, whole->results[0]);
}

static bool wants_several(const Call *call) {
    return function_result_count(call->function) > 1;
}

static const Value *build_qr(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_matrix_argument(call);
    if (!matrix)
        return NULL;
    PrimitiveCall qr = qr_call(matrix, NULL);
    build_primitive(graph, &qr);
    const Value *failed = ops_check_whole(call, &qr, qr.results[QR_FAULTS]);
    call->results[1] = faults_blank(graph, qr.results[QR_R], failed, 2);
    return faults_blank(graph, qr.results[QR_Q], failed, 2);
}

Svd ops_factor_svd(const Call *call, const Value *matrix, bool vectors) {
    PrimitiveCall svd = svd_call(matrix, vectors);
    build_primitive(call->graph, &svd);
    return (Svd){svd.results[SVD_U], svd.results[SPECTRUM_VALUES], svd.results[SVD_VH],
                 ops_check_whole(call, &svd, svd.results[SPECTRUM_FAULTS])};
}

// Part of a spectrum is a slice of the whole, which pass_select computes alone where that pays.
typedef struct PairRange {
    int64_t first, count;
} PairRange;

// Along the last axis.
static const Value *take_subset(Graph *graph, const Value *value, PairRange subset) {
    int last = value->shape->rank - 1;
    return subset.count == value->shape->sizes[last]
               ? value
               : value_slice(graph, value, last, subset.first, subset.count);
}

static const Value *build_svd(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_matrix_argument(call);
    if (!matrix)
        return NULL;
    const Argument *full = call_argument(call, "full_matrices");
    if (full->integer && shape_rows(matrix->shape) != shape_columns(matrix->shape))
        return graph_fail_at(graph, full->span,
                             "lapipe has only the reduced SVD, which is full_matrices=false");
    const Argument *k = call_argument(call, "k");
    int64_t size = smaller(shape_rows(matrix->shape), shape_columns(matrix->shape));
    if (k->present && (k->integer < 1 || k->integer > size))
        return graph_fail_at(graph, k->span, "k must be from 1 to %" PRId64 ", not %" PRId64, size,
                             k->integer);
    PairRange subset = {0, k->present ? k->integer : size};
    Svd svd = ops_factor_svd(call, matrix, wants_several(call));
    const Value *values =
        faults_blank(graph, take_subset(graph, svd.values, subset), svd.failed, 1);
    if (!svd.u)
        return values;
    call->results[1] = values;
    if (k->present)
        svd.vh = value_slice(graph, svd.vh, matrix->shape->rank - 2, 0, subset.count);
    call->results[2] = faults_blank(graph, svd.vh, svd.failed, 2);
    return faults_blank(graph, take_subset(graph, svd.u, subset), svd.failed, 2);
}

// Whether it is a sparse input with too few entries to be positive definite unless it is diagonal.
// A file that lists a triangle may have twice as many by its header.
static bool has_only_room_for_diagonal(Graph *graph, const Value *matrix) {
    const Node *node = matrix->source->node;
    SparseInput *input = node->kind == NODE_INPUT && value_is_whole(matrix)
                             ? patterns_input(graph->patterns, node->input)
                             : NULL;
    int64_t order = shape_rows(matrix->shape);
    return input && input->header.most_entries <= 2 * order &&
           patterns_prepare(graph->patterns, &(SparseView){input, input->header.axis},
                            &(Error){0}) == STATUS_OK &&
           input->starts[input->header.axis][order] <= order;
}

// The diagonal of a real B that has no other elements, as a lumped mass matrix has; or NULL.
static const Value *lumped_masses(Graph *graph, const Value *b) {
    if (b->shape->rank != 2 || value_kind(b) == KIND_COMPLEX)
        return NULL;
    const Meaning *declared = meaning_of(b->source, MEANING_DECLARED);
    bool is_declared = declared && value_is_whole(b) && b->source->shape->rank == 2 &&
                       traits_have(declared->traits, TRAIT_DIAGONAL);
    return b->source->is_sparse && (is_declared || has_only_room_for_diagonal(graph, b))
               ? value_diagonal(graph, b)
               : ops_diagonal_given(graph, b);
}

// What reduce_pencil gives for a diagonal B, by which a sparse A stays sparse. Each row of the
// factor repeats its diagonal element, and it has no `info`.
static const Value *scale_pencil(const Call *call, const Value *a, const Value *masses,
                                 Factors *factors) {
    Graph *graph = call->graph;
    masses = build_cast(graph, masses, (Type){dtype_real_part(value_dtype(a))});
    const Value *roots = value_append_axes(
        graph, build_sqrt(graph, build_maximum(graph, masses, build_real(graph, 0))), 1);
    *factors = (Factors){value_broadcast(graph, roots, a->shape), .site = call_site_of(call)};
    factors->failed = faults_check_factors(
        graph, factors, faults_unless_finite(graph, value_append_axes(graph, masses, 1), NULL));
    return build_divide(graph, build_divide(graph, a, roots), value_transpose(graph, roots));
}

// With B = L L^H, the pencil has the eigenvalues of inv(L) A inv(L^H), which this gives.
static const Value *reduce_pencil(const Call *call, Factors *factors, FilledTriangle *filled) {
    Graph *graph = call->graph;
    const char *name = call->function->name;
    const Value *a = call->arguments[0].value;
    const Value *b = call->arguments[1].value;
    Shape batch;
    if (!ops_require_square(call, &call->arguments[0]) ||
        !ops_require_square(call, &call->arguments[1]) ||
        !ops_broadcast_batches(graph, name, a, b, &batch))
        return NULL;
    if (shape_rows(a->shape) != shape_rows(b->shape))
        return graph_fail(graph, "shapes %s and %s do not fit in %s: the matrices need one size",
                          shape_text(a->shape).chars, shape_text(b->shape).chars, name);
    Type type = build_inexact_type((const Value *[]){a, b}, 2);
    a = build_cast(graph, a, type);
    *filled = ops_find_filled_triangle(call, a, false);
    a = value_broadcast_batch(graph, ops_hermitian(graph, a, filled), &batch);
    if (!ops_check_size(graph, a->shape))
        return NULL;
    const Value *masses =
        a->shape->rank == 2 && value_is_sparse(a) ? lumped_masses(graph, b) : NULL;
    if (masses) {
        a = scale_pencil(call, a, masses, factors);
    } else {
        *factors = ops_factor_cholesky(call, build_cast(graph, b, type));
        a = build_triangle_solve(graph, factors->matrix, a, (Settings){0});
        solve_mark(graph, a, (Solve){factors->site, FACTORISATION_CHOLESKY});
        a = build_triangle_solve(graph, factors->matrix, value_adjoint(graph, a), (Settings){0});
        a = ops_hermitian(graph, a, &(FilledTriangle){TRIANGLE_LOWER});
    }
    // So that a member whose B failed is not counted again.
    return factors->failed ? build_members_or_zero(graph, build_not(graph, factors->failed), a) : a;
}

static bool find_subset(const Call *call, int64_t size, PairRange *subset) {
    const Argument *argument = call_argument(call, "subset_by_index");
    const int64_t *ends = argument->integers.sizes;
    *subset = (PairRange){0, size};
    if (!argument->present)
        return true;
    if (argument->integers.rank != 2 || ends[0] < 0 || ends[0] > ends[1] || ends[1] >= size)
        return graph_fail_at(call->graph, argument->span,
                             "subset_by_index must be (lo, hi) with 0 <= lo <= hi < %" PRId64,
                             size);
    *subset = (PairRange){ends[0], ends[1] - ends[0] + 1};
    return true;
}

static const Value *build_eigh(Call *call) {
    Graph *graph = call->graph;
    Factors factors = {0};
    FilledTriangle filled = {0};
    bool is_pencil = call->arguments[1].present;
    const Value *matrix =
        is_pencil ? reduce_pencil(call, &factors, &filled) : ops_square_argument(call);
    PairRange subset;
    if (!matrix || !find_subset(call, shape_rows(matrix->shape), &subset))
        return NULL;
    if (!is_pencil) {
        filled = ops_find_filled_triangle(call, matrix, false);
        matrix = ops_hermitian(graph, matrix, &filled);
    }
    PrimitiveCall eigh = eigh_call(matrix, wants_several(call));
    build_primitive(graph, &eigh);
    const Value *faults = eigh.results[SPECTRUM_FAULTS];
    if (filled.faults)
        faults = build_minimum(graph, faults, filled.faults);
    const Value *failed = ops_check_whole(call, &eigh, faults);
    if (failed && factors.failed)
        failed = build_or(graph, failed, factors.failed);
    if (eigh.settings.vectors) {
        const Value *vectors = take_subset(graph, eigh.results[SPECTRUM_VECTORS], subset);
        if (factors.matrix && !factors.info)
            vectors = build_divide(graph, vectors, value_slice(graph, factors.matrix, 1, 0, 1));
        else if (factors.matrix)
            vectors = build_triangle_solve(graph, value_adjoint(graph, factors.matrix), vectors,
                                           (Settings){.upper = true});
        call->results[1] = faults_blank(graph, vectors, failed, 2);
    }
    return faults_blank(graph, take_subset(graph, eigh.results[SPECTRUM_VALUES], subset), failed,
                        1);
}

static const Value *build_eig(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_square_argument(call);
    if (!matrix)
        return NULL;
    PrimitiveCall eig = eigh_call(matrix, wants_several(call));
    eig.primitive = PRIMITIVE_EIG;
    eig.specs[SPECTRUM_VALUES].dtype = eig.specs[SPECTRUM_VECTORS].dtype =
        dtype_promote(value_dtype(matrix), DTYPE_COMPLEX64);
    build_primitive(graph, &eig);
    const Value *failed = ops_check_whole(call, &eig, eig.results[SPECTRUM_FAULTS]);
    if (eig.settings.vectors)
        call->results[1] = faults_blank(graph, eig.results[SPECTRUM_VECTORS], failed, 2);
    return faults_blank(graph, eig.results[SPECTRUM_VALUES], failed, 1);
}

// log + log(2) * exponent
static const Value *add_exponent(Graph *graph, const Value *log, const Value *exponent) {
    return build_add(graph, log, build_multiply(graph, exponent, build_real(graph, M_LN2)));
}

// The powers of two in the logarithm join the exponent first, so that only the last step can leave
// the range.
static const Value *as_number(Graph *graph, const Value *const *parts) {
    const Value *twos = build_divide(graph, parts[DET_LOG], build_real(graph, -M_LN2));
    twos = build_unary(graph, SCALAR_ROUND, twos);
    twos = build_zero_unless(graph, build_is_finite(graph, twos), twos);
    const Value *size = build_unary(graph, SCALAR_EXP, add_exponent(graph, parts[DET_LOG], twos));
    return build_binary(graph, SCALAR_LDEXP, build_multiply(graph, parts[DET_SIGN], size),
                        build_subtract(graph, parts[DET_EXPONENT], twos));
}

// slogdet has two results.
static const Value *build_det(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_square_argument(call);
    if (!matrix)
        return NULL;
    Type type = value_type(matrix);
    Shape batch = shape_leading(matrix->shape, 2);
    PrimitiveCall det = {PRIMITIVE_DET, .operands = {value_with_weakness(graph, matrix, false)},
                         .specs = {{dtype_of_kind(value_kind(matrix)), batch},
                                   {DTYPE_FLOAT64, batch},
                                   {DTYPE_FLOAT64, batch},
                                   {DTYPE_BOOL, batch}},
                         .result_count = 4};
    build_primitive(graph, &det);
    const Value **parts = det.results;
    const Value *bounded = build_less(graph, parts[DET_LOG], build_real(graph, INFINITY));
    const Value *faults = faults_unless(graph, bounded, PIVOT_RESULT_NOT_FINITE, NULL);
    const Value *failed = ops_check_whole(
        call, &det, faults_unless(graph, parts[DET_FINITE], PIVOT_MATRIX_NOT_FINITE, faults));
    if (value_is_empty(matrix))
        parts[DET_SIGN] =
            build_full(graph, &batch, (Type){det.specs[DET_SIGN].dtype}, scalar_integer(1));
    if (!wants_several(call))
        return faults_blank(graph, build_cast(graph, as_number(graph, parts), type), failed, 0);
    const Value *log = build_cast(graph, add_exponent(graph, parts[DET_LOG], parts[DET_EXPONENT]),
                                  (Type){dtype_real_part(type.dtype), type.weak});
    call->results[1] = faults_blank(graph, log, failed, 0);
    return faults_blank(graph, build_cast(graph, parts[DET_SIGN], type), failed, 0);
}

static const Value *build_expm(Call *call) {
    Graph *graph = call->graph;
    const Argument *most = call_argument(call, "max_squarings");
    const Value *matrix = ops_square_argument(call);
    if (!matrix)
        return NULL;
    if (most->integer < 0 || most->integer > MOST_SQUARINGS)
        return graph_fail_at(graph, most->span, "max_squarings must be from 0 to %d, not %" PRId64,
                             MOST_SQUARINGS, most->integer);
    PrimitiveCall expm = {PRIMITIVE_EXPM, .operands = {matrix, build_integer(graph, most->integer)},
                          .specs = {{value_dtype(matrix), *matrix->shape},
                                    {DTYPE_INT64, shape_leading(matrix->shape, 2)}},
                          .result_count = 2};
    const Value *result = build_primitive(graph, &expm);
    result = faults_blank(graph, result, ops_check_whole(call, &expm, expm.results[1]), 2);
    return value_with_weakness(graph, result, matrix->weak);
}

#define LARGEST_K                                                                                  \
    { "k", PARAMETER_INTEGER, .default_text = "None", .keyword_only = true }
#define SUBSET_BY_INDEX                                                                            \
    { "subset_by_index", PARAMETER_INTEGERS, .default_text = "None", .keyword_only = true }

const Function decomposition_functions[] = {
    {.name = "qr",
     .help = "Q with orthonormal columns and upper triangular R, both reduced, with Q @ R = A.",
     .parameters = {ARRAY("A"), ON_FAIL},
     .results = {"Q", "R"},
     .build = build_qr},
    {.name = "svd",
     .help = "The reduced singular value decomposition (U * s) @ Vh = A, with s descending. With "
             "k, only the k largest values and their vectors.",
     .parameters = {ARRAY("A"), FLAG("full_matrices"), LARGEST_K, ON_FAIL},
     .results = {"U", "s", "Vh"},
     .build = build_svd},
    {.name = "svdvals",
     .help = "The singular values, descending. With k, only the k largest.",
     .parameters = {ARRAY("A"), LARGEST_K, ON_FAIL},
     .build = build_svd},
    {.name = "eigh",
     .help = "The ascending eigenvalues w and the eigenvectors V of a Hermitian A. With a positive "
             "definite B, A @ V = B @ V * w. With subset_by_index=(lo, hi), only the pairs lo to "
             "hi, both included.",
     .parameters = {ARRAY("A"), OPTIONAL("B"), OPTIONAL_UPLO, SUBSET_BY_INDEX, ON_FAIL},
     .results = {"w", "V"},
     .build = build_eigh},
    {.name = "eigvalsh",
     .help = "The eigenvalues that eigh gives, without the vectors.",
     .parameters = {ARRAY("A"), OPTIONAL("B"), OPTIONAL_UPLO, SUBSET_BY_INDEX, ON_FAIL},
     .build = build_eigh},
    {.name = "eig",
     .help = "The complex eigenvalues w, sorted by real then imaginary part, and unit eigenvectors "
             "in the columns of V.",
     .parameters = {ARRAY("A"), ON_FAIL},
     .results = {"w", "V"},
     .build = build_eig},
    {.name = "eigvals",
     .help = "The eigenvalues that eig gives, without the vectors.",
     .parameters = {ARRAY("A"), ON_FAIL},
     .build = build_eig},
    {.name = "det",
     .help = "The determinant, by LU; 0 if a pivot is zero.",
     .parameters = {ARRAY("A"), ON_FAIL},
     .build = build_det},
    {.name = "slogdet",
     .help = "The determinant's sign and the logarithm of its absolute value; 0 and -inf if a "
             "pivot is zero.",
     .parameters = {ARRAY("A"), ON_FAIL},
     .results = {"sign", "log"},
     .build = build_det},
    {.name = "expm",
     .help = "The matrix exponential, for norms up to about 4 * 2**max_squarings.",
     .parameters = {ARRAY("A"),
                    {"max_squarings", PARAMETER_INTEGER, .default_text = "20",
                     .keyword_only = true},
                    ON_FAIL},
     .build = build_expm},
    {0},
};
