// Solves one large system without the pivoting that takes most of a GPU's time in LU. Random
// butterflies on both sides of the equilibrated matrix make small pivots unlikely (Parker 1995;
// Baboulin, Dongarra, Herrmann and Tomov 2013). The work is in double precision, and up to two
// steps of refinement make up for the growth of the elements.
//
// The solution stands only if its backward error is small and the matrix is clearly well
// conditioned. Any other system is solved with pivoting, and gets all the checks of that.
#include "base/philox.h"
#include "ir/gesv.h"
#include "planner/algorithms/cost.h"
#include "planner/algorithms/counts.h"
#include "planner/algorithms/expansion.h"
#include "planner/algorithms/fallback.h"
#include "planner/algorithms/probes.h"
#include "planner/algorithms/solve/triangles.h"

#include <math.h>

enum {
    MIXED = 4,         // rows that two levels of butterflies combine
    MIN_ORDER = 1024,  // a smaller system gains too, but a failed attempt would cost too much
    MATRIX_PASSES = 8, // through memory, to transform the matrix and to judge the solution
    SMALL_TASKS = 60,  // around those
    MEMORY_SHARE = 6,  // that the matrix may take in double precision
    ALIGNMENT = 16,    // of the order that is factored; the libraries are slower at an odd one
    TILE = 64,
    SEED = 0xb077,
};

#define LEAST_GAIN 1.15
#define MOST_LOSS 1.6

enum { ROWS, COLUMNS };
enum { VALUE_SOLUTION, VALUE_FAULTS };

// A sparse matrix. Each row of a product with it is a sum of MIXED terms, which the first axis
// counts.
typedef struct Mixing {
    const Value *rows, *factors;
} Mixing;

// With the scales R and C, the random diagonals D and E, and the Hadamard matrix H, the matrix that
// is factored is H D R A C E H. Scales and weights are columns.
typedef struct Transformed {
    Graph *graph;
    const Value *matrix;     // A, in double precision
    const Value *scales[2];  // R and C
    const Value *weights[2]; // D R and E C
    Mixing hadamard, left;   // H and H D R
    const Value *factors;
    bool transposed;    // it was the transpose that was factored, to leave the rows where they lie
    int64_t sides;      // of the job; the probes' columns follow them
    const Value *right; // B and the probes
    double roundings;   // sqrt(n) times the epsilon of the job's type
} Transformed;

static const Value *original_matrix(const Expansion *expansion) {
    const Node *getrf = expansion->call->operands[0]->source->node;
    return value_with_weakness(expansion->graph, getrf->operands.items[0], false);
}

static const Value *squares(Graph *graph, const Value *x) {
    return build_real_part(graph, build_multiply(graph, x, value_conjugate(graph, x)));
}

// As a column. The guard sees to it that no square that counts leaves the range.
static const Value *row_norms(Graph *graph, const Value *matrix) {
    const Value *sums = build_reduce_last(graph, REDUCTION_SUM, squares(graph, matrix), 1);
    return value_append_axes(graph, build_sqrt(graph, sums), 1);
}

static const Value *column_norms(Graph *graph, const Value *matrix) {
    return value_transpose(graph, row_norms(graph, value_transpose(graph, matrix)));
}

// Small arrays that a program over the matrix would otherwise compute again for each element.
static const Value *stored(Graph *graph, const Value *value) {
    value = graph_add_opaque(graph, value);
    value->source->node->stands_alone = true;
    return value;
}

static const Value *reciprocals(Graph *graph, const Value *x) {
    return stored(graph, build_divide(graph, build_integer(graph, 1), x));
}

// Of either sign, and from 3/4 to 5/4 in size.
static const Value *random_diagonal(Graph *graph, const Shape *shape, int side) {
    const Value *arguments[] = {build_integer(graph, SEED), build_integer(graph, side),
                                build_flat_positions(graph, shape)};
    const Value *centred =
        build_subtract(graph,
                       build_multiply(graph, build_scalar(graph, SCALAR_UNIFORM, arguments),
                                      build_real(graph, PHILOX_UNIFORM_UNIT)),
                       build_real(graph, 0.5));
    return build_add(graph, centred,
                     build_where(graph, build_less(graph, centred, build_integer(graph, 0)),
                                 build_real(graph, -0.75), build_real(graph, 0.75)));
}

// H is symmetric and orthogonal. It combines the four quarters of the rows, with one sign in four
// negative, and leaves alone the last rows that fit in no quarter. Rows after those are padding.
static Mixing hadamard(Graph *graph, int64_t order) {
    Shape shape = {3, {MIXED, round_up(order, ALIGNMENT), 1}};
    const Value *term = build_positions(graph, &shape, 0);
    const Value *row = build_positions(graph, &shape, 1);
    const Value *length = build_integer(graph, order / MIXED);
    const Value *quarter = build_binary(graph, SCALAR_FLOOR_DIVIDE, row, length);
    const Value *is_mixed = build_less(graph, quarter, build_integer(graph, MIXED));
    const Value *rows = build_add(graph, build_multiply(graph, term, length),
                                  build_binary(graph, SCALAR_REMAINDER, row, length));
    const Value *own = build_binary(graph, SCALAR_REMAINDER, row, build_integer(graph, order));
    rows = build_cast(graph, build_where(graph, is_mixed, rows, own), (Type){DTYPE_INT32, false});
    const Value *factors = build_where(
        graph, build_equal(graph, quarter, term), build_real(graph, -0.5),
        build_where(graph, is_mixed, build_real(graph, 0.5), build_real(graph, 1.0 / MIXED)));
    return (Mixing){stored(graph, rows), stored(graph, factors)};
}

static Mixing unpadded(Graph *graph, Mixing mixing, int64_t order) {
    return (Mixing){value_slice(graph, mixing.rows, 1, 0, order),
                    value_slice(graph, mixing.factors, 1, 0, order)};
}

// mixing @ diag(weights)
static Mixing weighted(Graph *graph, Mixing mixing, const Value *weights) {
    weights = build_gather(graph, value_add_axes(graph, weights, 1), mixing.rows, 1);
    return (Mixing){mixing.rows, stored(graph, build_multiply(graph, mixing.factors, weights))};
}

// mixing @ matrix
static const Value *mix(Graph *graph, Mixing mixing, const Value *matrix) {
    const Value *sum = NULL;
    for (int term = 0; term < MIXED; term++) {
        const Value *part = build_multiply(
            graph, value_select(graph, mixing.factors, 0, term),
            build_gather(graph, matrix, value_select(graph, mixing.rows, 0, term), 0));
        sum = sum ? build_add(graph, sum, part) : part;
    }
    return sum;
}

// The positions in a matrix of so many rows, column by column.
static const Value *by_columns(Graph *graph, const Shape *shape, int axis, int64_t rows) {
    const Value *position = build_positions(graph, shape, axis);
    const Value *count = build_integer(graph, rows);
    const Value *start =
        build_multiply(graph, build_binary(graph, SCALAR_REMAINDER, position, count),
                       build_integer(graph, shape->sizes[axis] / rows));
    position = build_add(graph, start, build_binary(graph, SCALAR_FLOOR_DIVIDE, position, count));
    return stored(graph, build_cast(graph, position, (Type){DTYPE_INT32, false}));
}

// The same for a matrix that is stored by rows. The rows that have the same terms are computed
// together, so that those are read from memory once. The next gather puts them back in order.
static const Value *mix_long_rows(Graph *graph, Mixing mixing, const Value *matrix) {
    int64_t rows = mixing.rows->shape->sizes[1];
    const Value *together = by_columns(graph, &(Shape){3, {1, rows, 1}}, 1, MIXED);
    mixing = (Mixing){stored(graph, build_gather(graph, mixing.rows, together, 1)),
                      stored(graph, build_gather(graph, mixing.factors, together, 1))};
    return build_gather(graph, stored(graph, mix(graph, mixing, matrix)),
                        by_columns(graph, &(Shape){2, {rows, 1}}, 0, rows / MIXED), 0);
}

// Without pivoting, the factors of the leading part do not depend on the padding. That becomes the
// identity's, so that it holds no zero pivot.
static const Value *factor_unpivoted(Graph *graph, const Value *matrix, int64_t order) {
    const Value *row = build_positions(graph, matrix->shape, 0);
    const Value *column = build_positions(graph, matrix->shape, 1);
    const Value *end = build_integer(graph, order);
    matrix = build_where(
        graph, build_and(graph, build_less(graph, row, end), build_less(graph, column, end)),
        matrix, build_cast(graph, build_equal(graph, row, column), value_type(matrix)));
    const Value *factors = build_primitive(
        graph, &(PrimitiveCall){PRIMITIVE_GETRF,
                                {.unpivoted = true},
                                .operands = {matrix},
                                .specs = {{value_dtype(matrix), *matrix->shape}, {DTYPE_INT32}},
                                .result_count = 2});
    return value_slice(graph, value_slice(graph, factors, 0, 0, order), 1, 0, order);
}

static void transform_and_factor(Transformed *self, const Value *matrix) {
    Graph *graph = self->graph;
    self->transposed =
        matrix->source->shape->rank < 2 || matrix->map[matrix->source->shape->rank - 1].axis != 0;
    self->matrix = matrix = build_widened(graph, matrix);
    self->scales[ROWS] = reciprocals(graph, row_norms(graph, matrix));
    self->scales[COLUMNS] = reciprocals(
        graph, row_norms(graph, value_transpose(
                                    graph, build_multiply(graph, self->scales[ROWS], matrix))));
    for (int side = ROWS; side <= COLUMNS; side++)
        self->weights[side] =
            stored(graph, build_multiply(graph, self->scales[side],
                                         random_diagonal(graph, self->scales[side]->shape, side)));
    int64_t order = shape_rows(matrix->shape);
    Mixing padded = hadamard(graph, order);
    Mixing left = weighted(graph, padded, self->weights[ROWS]);
    self->hadamard = unpadded(graph, padded, order);
    self->left = unpadded(graph, left, order);
    matrix = value_transpose(graph, (self->transposed ? mix_long_rows : mix)(graph, left, matrix));
    matrix = mix(graph, weighted(graph, padded, self->weights[COLUMNS]), matrix);
    self->factors =
        factor_unpivoted(graph, self->transposed ? matrix : value_transpose(graph, matrix), order);
    if (self->transposed)
        self->factors = value_transpose(graph, self->factors);
}

static const Value *job_columns(const Transformed *self, const Value *matrix) {
    return value_slice(self->graph, matrix, 1, 0, self->sides);
}

static const Value *probe_columns(const Transformed *self, const Value *matrix) {
    return value_slice(self->graph, matrix, 1, self->sides,
                       shape_columns(matrix->shape) - self->sides);
}

// Solves and products take many columns by tiles. Probes that would begin another go apart.
static const Value *by_tiles(const Transformed *self, const Value *matrix,
                             const Value *(*work)(const Transformed *, const Value *)) {
    if (round_up(self->sides, TILE) >= shape_columns(matrix->shape))
        return work(self, matrix);
    return build_joined(self->graph, work(self, job_columns(self, matrix)),
                        work(self, probe_columns(self, matrix)), 1);
}

static const Value *times_inverse(const Transformed *self, const Value *right) {
    Graph *graph = self->graph;
    right = mix(graph, self->left, right);
    right =
        build_triangle_solve(graph, self->factors, right, (Settings){.unit = !self->transposed});
    right = build_triangle_solve(graph, self->factors, right,
                                 (Settings){.upper = true, .unit = self->transposed});
    return build_multiply(graph, self->weights[COLUMNS], mix(graph, self->hadamard, right));
}

static const Value *times_matrix(const Transformed *self, const Value *solution) {
    return build_matmul(self->graph, self->matrix, solution);
}

static const Value *solve(const Transformed *self, const Value *right) {
    return by_tiles(self, right, times_inverse);
}

static const Value *residual(const Transformed *self, const Value *solution) {
    return build_subtract(self->graph, self->right, by_tiles(self, solution, times_matrix));
}

// Of the job's solutions, as the equilibrated system has them.
static const Value *scaled_lengths(const Transformed *self, const Value *solution) {
    return column_norms(
        self->graph, build_divide(self->graph, job_columns(self, solution), self->scales[COLUMNS]));
}

// Each equation holds to the roundings of its own terms: |B - A X| <= tolerance (|A| |X| + |B|).
// Several solutions are brought to the same length, and share the mean of their |X|.
static const Value *is_backward_stable(const Transformed *self, const Value *solution,
                                       const Value *residual) {
    Graph *graph = self->graph;
    const Value *lengths = scaled_lengths(self, solution);
    lengths = build_where(graph, build_equal(graph, lengths, build_integer(graph, 0)),
                          build_integer(graph, 1), lengths);
    const Value *weights = reciprocals(graph, lengths);
    const Value *sizes[] = {self->right, solution, residual};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = build_multiply(graph, build_abs(graph, job_columns(self, sizes[i])), weights);
    const Value *mean = build_divide(graph, build_reduce_last(graph, REDUCTION_SUM, sizes[1], 1),
                                     build_integer(graph, self->sides));
    const Value *terms = build_reduce_last(
        graph, REDUCTION_SUM,
        build_multiply(graph, build_abs(graph, self->matrix), stored(graph, mean)), 1);
    terms = build_add(graph, value_append_axes(graph, terms, 1), sizes[0]);
    const Value *limits = build_multiply(graph, terms, build_real(graph, self->roundings / 2));
    return build_all(graph, build_less_equal(graph, sizes[2], limits));
}

// A singular matrix leaves the probes a residual of about 1, whatever their solutions are.
static const Value *has_converged(const Transformed *self, const Value *solution,
                                  const Value *residual) {
    enum { MARGIN = 256 };
    Graph *graph = self->graph;
    const Value *left = build_member_norms(
        graph, build_multiply(graph, self->scales[ROWS], probe_columns(self, residual)));
    return build_and(graph, build_less(graph, left, build_real(graph, 1.0 / MARGIN)),
                     is_backward_stable(self, solution, residual));
}

// The probes give the norm of the inverse of R A C. `tolerance` times that is about 20 times what
// accuracy.h would estimate for a dense matrix, and more for any other. It must be below 1, with
// the unknowns scaled and as they are.
static const Value *is_well_conditioned(const Transformed *self, const Value *solution,
                                        double tolerance) {
    Graph *graph = self->graph;
    const Value *solved = probe_columns(self, solution);
    const Value *limit = build_real(graph, 1 / tolerance);
    const Value *scaled = build_less(
        graph, build_member_norms(graph, build_divide(graph, solved, self->scales[COLUMNS])),
        limit);
    const Value *unscaled = build_less_equal(
        graph,
        build_multiply(graph, build_member_norms(graph, solved), scaled_lengths(self, solution)),
        build_multiply(graph, column_norms(graph, job_columns(self, solution)), limit));
    return build_and(graph, scaled, build_all(graph, unscaled));
}

static const Value *is_moderate(Graph *graph, const Value *x, DType dtype) {
    double most = ldexp(1, det_moderate_exponent(dtype));
    return build_and(graph, build_less(graph, build_real(graph, 1 / most), x),
                     build_less(graph, x, build_real(graph, most)));
}

// Whether the matrix and the solutions are far from the ends of the range of the job's type.
static const Value *is_in_range(const Transformed *self, const Value *solution, DType dtype) {
    Graph *graph = self->graph;
    const Value *is_zero =
        build_equal(graph, build_largest_part(graph, job_columns(self, self->right), 1),
                    build_integer(graph, 0));
    const Value *scales = build_and(graph, is_moderate(graph, self->scales[ROWS], dtype),
                                    is_moderate(graph, self->scales[COLUMNS], dtype));
    const Value *lengths =
        build_or(graph, is_moderate(graph, scaled_lengths(self, solution), dtype), is_zero);
    return build_and(graph, build_all(graph, scales), build_all(graph, lengths));
}

// Single precision mostly needs no refinement, and double precision one step.
static const Value *solve_and_refine(const Transformed *self, DType dtype,
                                     const Value **converged) {
    Graph *graph = self->graph;
    const Value *solution = solve(self, self->right);
    if (!dtype_is_single(dtype))
        solution = build_add(graph, solution, solve(self, residual(self, solution)));
    const Value *left = residual(self, solution);
    const Value *values[] = {solution, has_converged(self, solution, left)};
    Fallback again = fallback_open(graph, values[1], values, COUNT_OF(values));
    values[0] = build_add(graph, again.carries[0], solve(self, left));
    values[1] = has_converged(self, values[0], residual(self, values[0]));
    fallback_close(graph, &again, values);
    *converged = values[1];
    return values[0];
}

// Each of the guard's tests is false for NaN.
static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *right = value_with_weakness(graph, expansion->call->operands[1], false);
    DType dtype = value_dtype(right);
    Transformed self = {graph, .sides = shape_columns(right->shape),
                        .roundings = sqrt((double)shape_rows(right->shape)) * dtype_epsilon(dtype)};
    transform_and_factor(&self, original_matrix(expansion));
    const Value *probes =
        build_divide(graph, probes_build(graph, self.matrix, NULL), self.scales[ROWS]);
    self.right = build_joined(graph, build_widened(graph, right), probes, 1);
    const Value *passed = NULL;
    const Value *solution = solve_and_refine(&self, dtype, &passed);
    double growth = expansion->solve ? fmax(expansion->solve->growth, 1) : 1;
    passed =
        build_and(graph, passed, is_well_conditioned(&self, solution, growth * self.roundings));
    expansion->state = (void *)build_and(graph, passed, is_in_range(&self, solution, dtype));
    expansion->values[VALUE_SOLUTION] =
        build_cast(graph, job_columns(&self, solution), value_type(right));
    expansion->values[VALUE_FAULTS] =
        build_full(graph, &(Shape){0}, (Type){DTYPE_INT32, false}, scalar_integer(GESV_SOUND));
    expansion->rewrite = (Rewrite){.rule = "butterflies",
                                   "factored without pivoting, and with it only if that fails"};
}

// What the job would have done, with the check of the accuracy in the fallback's own body.
static void expand_pivoted(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = original_matrix(expansion);
    const Value *faults = faults_unless_finite(graph, matrix, NULL);
    Factors factors = build_lu(graph, matrix);
    expansion->values[VALUE_FAULTS] = faults_of_lu(graph, &factors, faults);
    const Value *solution = triangles_solve_lu(graph, factors.matrix, factors.pivots, false,
                                               expansion->call->operands[1])
                                .value;
    expansion->values[VALUE_SOLUTION] = solution;
    if (!expansion->solve)
        return;
    Solve solve = *expansion->solve;
    CallSite *site = ARENA_COPY(graph->arena, solve.site, 1);
    site->body = graph->body;
    solve.site = site;
    solve.pivots = factors.pivots;
    solve_mark(graph, solution, solve);
}

static void finish(Expansion *expansion) {
    expansion->subject = expansion->values[VALUE_SOLUTION];
    expansion->pivot_faults = expansion->values[VALUE_FAULTS];
}

// Of a factorisation and so many solves with it.
static double solve_seconds(const Operation *operation, const Conditions *conditions, DType dtype,
                            bool unpivoted, int solves) {
    const Shape *matrix = operation->operands[0];
    Operation trsm = {
        PRIMITIVE_TRSM, &(Settings){0}, dtype, {matrix, operation->result}, operation->result};
    Price factors = algorithm_price_call(PRIMITIVE_GETRF, &(Settings){.unpivoted = unpivoted},
                                         dtype, matrix, conditions);
    return factors.seconds + 2 * solves * algorithm_price(&trsm, conditions).seconds;
}

// The attempt must be clearly faster than pivoting. If it fails, the two together must not take
// much longer than the library's solve.
static bool pays(const Operation *operation, const Conditions *conditions) {
    const Machine *machine = conditions->machine;
    if (!has_generated_kernels(conditions) || !has_full_rate_doubles(machine) ||
        operation_order(operation) < MIN_ORDER)
        return false;
    DType dtype = operation->dtype;
    DType wide = dtype_promote(dtype, DTYPE_FLOAT64);
    int solves = dtype_is_single(dtype) ? 1 : 2;
    double bytes = (double)(shape_count(operation->operands[0]) * dtype_size(wide));
    Effort rest = {wide, solves * gemm_flops(operation), MATRIX_PASSES * bytes, 0.8, SMALL_TASKS};
    double attempt = solve_seconds(operation, conditions, wide, true, solves) +
                     cost_of_effort(machine, rest).seconds;
    double pivoted = solve_seconds(operation, conditions, dtype, false, 1);
    double library =
        solve_seconds(operation, &(Conditions){machine, .as_written = true}, dtype, false, 1);
    return LEAST_GAIN * attempt <= pivoted && attempt + pivoted <= MOST_LOSS * library;
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    const Machine *machine = conditions->machine;
    int64_t wide_bytes = shape_bytes(operation->operands[0], operation->dtype) *
                         (dtype_is_single(operation->dtype) ? 2 : 1);
    bool is_forced =
        conditions->forced == &getrs_butterflies || conditions->forced == &getrs_pivoted;
    return operation->settings->owns_factors && !operation->settings->definite &&
           operation->result->rank == 2 && operation_order(operation) > GESV_MAX_CPU_ORDER &&
           conditions->block_bytes == 0 && machine->device_count == 1 &&
           wide_bytes <= machine->memory_bytes / MEMORY_SHARE &&
           (is_forced || (!conditions->forced && pays(operation, conditions)));
}

const Algorithm getrs_butterflies = {.name = "butterflies",
                                     .primitive = PRIMITIVE_GETRS,
                                     .applies = applies,
                                     .is_fastest = always_fastest,
                                     .expand = expand,
                                     .guard = expansion_guard_of_state,
                                     .fallback = &getrs_pivoted,
                                     .finish = finish};

const Algorithm getrs_pivoted = {
    .name = "pivoted", .primitive = PRIMITIVE_GETRS, .expand = expand_pivoted, .is_fallback = true};
