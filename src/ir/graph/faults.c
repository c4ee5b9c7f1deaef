#include "ir/graph/faults.h"

#include "ir/gesv.h"
#include "ir/graph/meaning.h"
#include "ir/graph/trans.h"

#include <math.h>

const char faults_singular_hint[] =
    "on_fail=nan gives NaN instead, and on_fail=ignore uses the result "
    "as it is, as inverse iteration needs";

// What is known about the pivots of one factorisation.
typedef struct Pivots {
    const Value *faults;     // for each member, of what was read of it
    const Value *magnitudes; // batch axes, then one for each pivot
    const Value *info;       // LAPACK's, or NULL
    PivotFault fault;        // what a pivot that is too small means
    const Value *subject;
    const Value *triangle; // whose diagonal they are, if the subject is a solution with it
    bool compares_triangles;
} Pivots;

// Lets pass_select_solves find the value, if the call factored or solved with a batch or a large
// matrix, or factored one in a loop.
static const Value *mark_summary(Graph *graph, const Value *value, const Pivots *pivots,
                                 PivotSummary summary) {
    if (!pivots || (!pivots->info && !pivots->triangle))
        return value;
    bool repeats = pivots->subject->source->node->varies && shape_rows(pivots->subject->shape) > 1;
    bool is_large = pivots->fault == PIVOT_ZERO &&
                    shape_columns(pivots->magnitudes->shape) > GESV_MAX_CPU_ORDER;
    if (pivots->magnitudes->shape->rank == 1 && !is_large && !(pivots->info && repeats))
        return value;
    // With one pivot to a member, the reduction has no node of its own.
    if (value->shape->rank > 0 && shape_columns(pivots->magnitudes->shape) == 1)
        value = build_copy(graph, value);
    if (value_is_identity(value))
        meaning_record(graph, value,
                       (Meaning){MEANING_PIVOTS, .matrix = pivots->subject,
                                 .right = pivots->triangle, .summary = summary,
                                 .compares_triangles = pivots->compares_triangles});
    return value;
}

// `read` is true where the call reads the matrix, or NULL if it reads all of it.
static const Value *members_finite(Graph *graph, const Value *matrix, const Value *read) {
    if (value_is_empty(matrix)) {
        Shape batch = shape_leading(matrix->shape, 2);
        return build_full(graph, &batch, (Type){DTYPE_BOOL, false}, scalar_bool(true));
    }
    const Value *finite = build_is_finite(graph, matrix);
    if (read)
        finite = build_where(graph, read, finite, build_bool(graph, true));
    return build_reduce_last(graph, REDUCTION_MIN, finite, 2);
}

const Value *build_members_finite(Graph *graph, const Value *matrix) {
    return members_finite(graph, matrix, NULL);
}

const Value *faults_unless_finite(Graph *graph, const Value *matrix, const Value *read) {
    return faults_unless(graph, members_finite(graph, matrix, read), PIVOT_MATRIX_NOT_FINITE, NULL);
}

// Broadcast before it is tested, a member's value needs no task for that test.
static const Value *for_each_pivot(Graph *graph, const Pivots *pivots, const Value *of_member) {
    return value_broadcast(graph, value_append_axes(graph, of_member, 1),
                           pivots->magnitudes->shape);
}

// For each pivot a PivotFault, or PIVOT_FAULT_COUNT if it is sound.
static const Value *classify(Graph *graph, const Pivots *pivots) {
    const Value *magnitudes = pivots->magnitudes;
    const Value *zero = build_integer(graph, 0);
    const Value *sound = build_integer(graph, PIVOT_FAULT_COUNT);
    const Value *too_small = build_integer(graph, pivots->fault);
    const Value *faults =
        build_where(graph, build_is_finite(graph, magnitudes),
                    build_where(graph, build_less(graph, zero, magnitudes), sound, too_small),
                    build_integer(graph, PIVOT_OVERFLOW));
    if (pivots->info) {
        // Once the library has stopped, the diagonal may hold anything.
        const Value *info = for_each_pivot(graph, pivots, pivots->info);
        const Value *position =
            build_positions(graph, magnitudes->shape, magnitudes->shape->rank - 1);
        const Value *named =
            build_equal(graph, build_add(graph, position, build_integer(graph, 1)), info);
        faults = build_where(graph, build_equal(graph, info, zero), faults,
                             build_where(graph, named, too_small, sound));
    }
    const Value *of_matrix = for_each_pivot(graph, pivots, pivots->faults);
    return build_where(graph, build_equal(graph, of_matrix, sound), faults, of_matrix);
}

const Value *faults_first_code(Graph *graph, int64_t size, const Value *fails,
                               const Value *details) {
    Shape batch = shape_leading(fails->shape, 1);
    const Value *codes =
        build_multiply(graph, build_flat_positions(graph, &batch), build_integer(graph, size));
    codes = build_add(graph, value_append_axes(graph, codes, 1),
                      build_cast(graph, details, (Type){DTYPE_INT64, true}));
    codes = build_where(graph, fails, codes, build_integer(graph, CHECK_NO_FAULT));
    return build_reduce(graph, REDUCTION_MIN, codes, axes_all(codes->shape->rank));
}

static bool ignores_pivots(const CallSite *site, const Pivots *pivots) {
    return pivots && pivots->fault == PIVOT_ZERO && site->on_fail == ON_FAIL_IGNORE;
}

// pivot * PIVOT_FAULT_COUNT + fault.
static const Value *with_positions(Graph *graph, const Value *faults) {
    const Value *positions = build_positions(graph, faults->shape, faults->shape->rank - 1);
    return build_add(
        graph, build_multiply(graph, positions, build_integer(graph, PIVOT_FAULT_COUNT)), faults);
}

static void fail_on_first(Graph *graph, const CallSite *site, const Value *faults,
                          const Value *faulty, const Value *subject, const Pivots *pivots) {
    const Shape *shape = faults->shape;
    int last = shape->rank - 1;
    const char *hint = last > 0 ? "on_fail=nan gives NaN for such members instead" : NULL;
    Check check = {.kind = CHECK_PIVOTS,
                   .status = STATUS_NUMERICAL,
                   .message = graph_message(graph, "%s failed", site->function),
                   .hint = pivots && pivots->fault == PIVOT_ZERO ? faults_singular_hint : hint,
                   .batch = shape_leading(shape, 1),
                   .size = shape->sizes[last] * PIVOT_FAULT_COUNT,
                   .value_count = 1};
    const Value *details = with_positions(graph, faults);
    const Value *first =
        mark_summary(graph, faults_first_code(graph, check.size, faulty, details), pivots,
                     ignores_pivots(site, pivots) ? SUMMARY_FIRST_NOT_FINITE : SUMMARY_FIRST_FAULT);
    graph_add_check(graph, check, &first, subject);
}

// The last axis of `faults` runs over a member's pivots, which `pivots` describes or is NULL.
static const Value *check_faults(Graph *graph, const CallSite *site, const Value *faults,
                                 const Value *subject, const Pivots *pivots) {
    const Value *faulty = build_not_equal(graph, faults, build_integer(graph, PIVOT_FAULT_COUNT));
    if (site->on_fail != ON_FAIL_NAN) {
        fail_on_first(graph, site, faults, faulty, subject, pivots);
        return NULL;
    }
    const Value *failed = mark_summary(graph, build_reduce_last(graph, REDUCTION_MAX, faulty, 1),
                                       pivots, SUMMARY_FAILED);
    Check check = {.message = graph_message(graph, "%s failed and gave NaN", site->function),
                   .unit = "batch member"};
    build_check_none(graph, failed, check, subject);
    return failed;
}

const Value *faults_unless(Graph *graph, const Value *holds, PivotFault fault,
                           const Value *others) {
    return build_where(graph, holds, others ? others : build_integer(graph, PIVOT_FAULT_COUNT),
                       build_integer(graph, fault));
}

const Value *faults_check_members(Graph *graph, const CallSite *site, const Value *faults,
                                  const Value *subject) {
    if (value_is_empty(faults) || (value_is_empty(subject) && value_is_constant(faults)))
        return NULL;
    return check_faults(graph, site, value_append_axes(graph, faults, 1), subject, NULL);
}

static const Value *check_pivots(Graph *graph, const CallSite *site, const Pivots *pivots) {
    if (value_is_empty(pivots->magnitudes))
        return NULL;
    const Value *faults = ignores_pivots(site, pivots)
                              ? for_each_pivot(graph, pivots, pivots->faults)
                              : classify(graph, pivots);
    return check_faults(graph, site, faults, pivots->subject, pivots);
}

// For what is solved with, and was not factored by this call.
static const Value *check_divisors(Graph *graph, const CallSite *site, const Value *faults,
                                   const Value *diagonal, const Value *subject) {
    Pivots pivots = {faults, build_abs(graph, diagonal), .fault = PIVOT_ZERO, .subject = subject};
    return check_pivots(graph, site, &pivots);
}

static Pivots pivots_of(Graph *graph, const Factors *factors, const Value *faults) {
    const Value *diagonal = value_diagonal(graph, factors->matrix);
    return (Pivots){
        faults,          build_unary(graph, factors->pivots ? SCALAR_ABS : SCALAR_REAL, diagonal),
        factors->info,   factors->pivots ? PIVOT_ZERO : PIVOT_NOT_POSITIVE,
        factors->matrix, .compares_triangles = factors->compares_triangles};
}

const Value *faults_check_factors(Graph *graph, const Factors *factors, const Value *faults) {
    Pivots pivots = pivots_of(graph, factors, faults);
    return check_pivots(graph, factors->site, &pivots);
}

const Value *faults_of_lu(Graph *graph, const Factors *factors, const Value *faults) {
    Pivots pivots = pivots_of(graph, factors, faults);
    faults = classify(graph, &pivots);
    const Value *none = build_integer(graph, CHECK_NO_FAULT);
    const Value *is_sound = build_equal(graph, faults, build_integer(graph, PIVOT_FAULT_COUNT));
    const Value *first = build_reduce_last(
        graph, REDUCTION_MIN, build_where(graph, is_sound, none, with_positions(graph, faults)), 1);
    first = build_where(graph, build_equal(graph, first, none), build_integer(graph, GESV_SOUND),
                        first);
    return build_cast(graph, first, (Type){DTYPE_INT32, false});
}

// A Cholesky factor that passed its own check is finite, since each element goes into a pivot.
static bool is_checked_factor(const Value *matrix, bool upper) {
    const Meaning *factor = meaning_of(matrix->source, MEANING_CHOLESKY);
    Trans trans = TRANS_NONE;
    return factor && !factor->solver.factors.failed && trans_of(matrix, &trans) &&
           upper == ((trans & TRANS_TRANSPOSE) != 0);
}

const Value *faults_check_triangle(Graph *graph, const CallSite *site, const Value *matrix,
                                   bool upper, const Value *subject) {
    if (is_checked_factor(matrix, upper))
        return NULL;
    const Value *read = build_triangle_mask(graph, matrix->shape, upper, 0);
    Pivots pivots = {faults_unless_finite(graph, matrix, read),
                     build_abs(graph, value_diagonal(graph, matrix)), .fault = PIVOT_ZERO,
                     .subject = subject, .triangle = matrix};
    return check_pivots(graph, site, &pivots);
}

const Value *faults_check_diagonal(Graph *graph, const CallSite *site, const Value *diagonal,
                                   const Value *subject) {
    const Value *faults = faults_unless_finite(graph, value_append_axes(graph, diagonal, 1), NULL);
    return check_divisors(graph, site, faults, diagonal, subject);
}

const Value *faults_check_unit_triangle(Graph *graph, const CallSite *site, const Value *matrix,
                                        bool upper, const Value *subject) {
    if (value_is_empty(matrix))
        return NULL;
    const Value *read = build_triangle_mask(graph, matrix->shape, upper, upper ? 1 : -1);
    return faults_check_members(graph, site, faults_unless_finite(graph, matrix, read), subject);
}

const Value *faults_check_lu(Graph *graph, const CallSite *site, const Value *matrix,
                             const Value *subject) {
    const Value *faults = faults_unless_finite(graph, matrix, NULL);
    return check_divisors(graph, site, faults, value_diagonal(graph, matrix), subject);
}

const Value *faults_blank(Graph *graph, const Value *value, const Value *failed, int rank) {
    if (!failed)
        return value;
    Scalar blank =
        dtype_is_complex(value_dtype(value)) ? scalar_complex(NAN, NAN) : scalar_real(NAN);
    return build_where(graph, value_append_axes(graph, failed, rank), build_constant(graph, blank),
                       value);
}
