// Subspace iteration with a Chebyshev filter (Rutishauser 1970; Zhou and Saad 2007).
//
// An iteration applies to a block of vectors a polynomial of the operator that stays within 1 over
// the unwanted eigenvalues and grows fast above them, and then takes the Ritz pairs of the block.
// Leading pairs that have converged are locked and deflated, so that they do not swamp the others.
// For singular values the matrix is deflated before its Gram matrix is formed, and the Ritz values
// come from the matrix itself, so small ones lose no digits.
//
// While the spectrum looks flat, the filters work on the polynomial of squaring.c instead, and
// nothing is deflated.
//
// The operator of a sparse matrix is never formed, but applied a factor and a term at a time.
#include "ir/graph/blas.h"
#include "planner/algorithms/fallback.h"
#include "planner/algorithms/probes.h"
#include "planner/algorithms/spectra/partial.h"

#include <math.h>

// The share of the spectrum's width by which a sparse matrix's lower bound is widened. Its filters
// are long, and would blow up an eigenvalue that Lanczos has only just missed.
#define SPARSE_MARGIN 0.1

// What the filter is made from, in eigenvalues of the deflated operator. It damps those from
// `lower` to `cutoff`. The others are as in SpectrumBounds, and the last is of the matrix.
enum { LOWER, LEAST, UPPER, CUTOFF, NORM, BOUND_COUNT };

// The carries of the loop.
typedef struct SubspaceState {
    RitzPairs pairs;
    const Value *bounds[BOUND_COUNT];
    const Value *locked; // the number of leading pairs that have converged
    const Value *spent;  // of the budget
    // These are not carried.
    Polynomial polynomial; // if the schedule has squares
    const Value *is_flat;  // this iteration's filter works on it
} SubspaceState;

// The Chebyshev polynomial of (operator - centre) / radius, whose degree is 2 * steps + 1.
typedef struct Filter {
    const Value *centre, *radius, *steps;
    const Value *rates; // for each pair, the logarithm of what a degree gains
} Filter;

static double epsilon_of(const PartialProblem *problem) {
    return dtype_epsilon(value_dtype(problem->matrix));
}

static const Value *times(Graph *graph, double factor, const Value *value) {
    return build_multiply(graph, build_real(graph, factor), value);
}

static const Value *largest(Graph *graph, const Value *vector) {
    return build_reduce_last(graph, REDUCTION_MAX, vector, 1);
}

static const Value *is_among_first(Graph *graph, const RitzPairs *pairs, const Value *count) {
    return build_less(graph, build_positions(graph, pairs->values->shape, 0), count);
}

// alpha A B + beta C, in one call that the rewriter leaves alone. C may be NULL.
static const Value *gemm(Graph *graph, double alpha, const Value *a, const Value *b, double beta,
                         const Value *c) {
    return blas_gemm(&(Blas){graph,
                             "gemm",
                             a,
                             b,
                             c,
                             build_cast(graph, build_real(graph, alpha), value_type(a)),
                             build_cast(graph, build_real(graph, beta), value_type(a)),
                             matrix_product_shape(a, b),
                             {.normwise = true}});
}

static const Value *product(Graph *graph, const Value *a, const Value *b) {
    return gemm(graph, 1, a, b, 0, NULL);
}

// The roundings of the long sums and of the small decomposition, and what a QR iteration neglects.
const Value *subspace_tolerance(const PartialProblem *problem, const Value *norm) {
    double roundings = 2 * sqrt((double)shape_rows(problem->matrix->shape)) +
                       3 * sqrt((double)problem->schedule.block) + 48;
    return times(problem->expansion->graph, roundings * epsilon_of(problem), norm);
}

const Value *subspace_least_gap(const PartialProblem *problem, const RitzPairs *pairs,
                                const Value *norm) {
    Graph *graph = problem->expansion->graph;
    const Value *residuals = value_slice(graph, pairs->residuals, 0, 0, problem->wanted);
    return build_divide(
        graph,
        build_reduce_last(graph, REDUCTION_SUM, build_multiply(graph, residuals, residuals), 1),
        subspace_tolerance(problem, norm));
}

static const Value *operator_of(const PartialProblem *problem, const Value *matrix) {
    Graph *graph = problem->expansion->graph;
    return problem->is_svd ? build_matmul(graph, value_adjoint(graph, matrix), matrix) : matrix;
}

// (matrix + left @ right.H) @ block, where those two may be NULL.
static const Value *apply_terms(Graph *graph, const Value *matrix, const Value *left,
                                const Value *right, const Value *block) {
    const Value *image = product(graph, matrix, block);
    return left ? gemm(graph, 1, left, product(graph, value_adjoint(graph, right), block), 1, image)
                : image;
}

const Value *operator_apply(Graph *graph, const Operator *op, const Value *block) {
    if (!op->left && !op->is_gram)
        return build_matmul(graph, op->matrix, block);
    block = apply_terms(graph, op->matrix, op->left, op->right, block);
    return op->is_gram
               ? apply_terms(graph, value_adjoint(graph, op->matrix), op->right, op->left, block)
               : block;
}

// The left vectors, each times the distance by which its value is to move.
static const Value *deflating_vectors(Graph *graph, const RitzPairs *pairs,
                                      const Value *is_deflated, const Value *target) {
    const Value *shifts =
        build_zero_unless(graph, is_deflated, build_subtract(graph, target, pairs->values));
    return build_multiply(graph, pairs->left, shifts);
}

const Value *subspace_deflate(const PartialProblem *problem, const RitzPairs *pairs,
                              const Value *is_deflated, const Value *target) {
    Graph *graph = problem->expansion->graph;
    return operator_of(problem, gemm(graph, 1, deflating_vectors(graph, pairs, is_deflated, target),
                                     value_adjoint(graph, pairs->right), 1, problem->matrix));
}

// The operator's eigenvalue for each pair. Before there are any, the upper bound stands for all.
static const Value *ritz_values(const PartialProblem *problem, const SubspaceState *state) {
    Graph *graph = problem->expansion->graph;
    return build_where(graph, build_is_finite(graph, state->pairs.values),
                       operator_eigenvalue(problem, state->pairs.values), state->bounds[UPPER]);
}

static void measure_bounds(const PartialProblem *problem, const Value **bounds,
                           const Operator *deflated) {
    Graph *graph = problem->expansion->graph;
    const Value *zero = build_real(graph, 0);
    SpectrumBounds found = lanczos_bounds(problem->expansion, deflated, problem->schedule.block);
    const Value *size =
        build_maximum(graph, build_abs(graph, found.least), build_abs(graph, found.greatest));
    const Value *noise = subspace_tolerance(problem, size);
    // A matrix that shows no negative eigenvalue is taken to have none, until the block finds one.
    const Value *lower = build_subtract(graph, found.lower, noise);
    if (problem_is_sparse(problem))
        lower = build_subtract(
            graph, lower,
            times(graph, SPARSE_MARGIN, build_subtract(graph, found.greatest, found.least)));
    const Value *looks_semidefinite =
        build_less_equal(graph, build_negate(graph, noise), found.least);
    bounds[LOWER] =
        build_where(graph, looks_semidefinite, build_maximum(graph, lower, zero), lower);
    bounds[LEAST] = found.least;
    bounds[UPPER] = found.upper;
    bounds[CUTOFF] = build_minimum(graph, bounds[CUTOFF], found.cutoff);
    size = build_maximum(graph, bounds[NORM], problem->is_svd ? build_sqrt(graph, size) : size);
    bounds[NORM] = build_where(graph, build_equal(graph, size, zero), build_real(graph, 1), size);
}

// Lanczos runs in the first iteration, and again while its lower bound is too coarse for the wanted
// eigenvalues, as in a graded matrix; deflation then lets it see further.
static void update_bounds(const PartialProblem *problem, SubspaceState *state,
                          const Operator *deflated) {
    Graph *graph = problem->expansion->graph;
    const Value **bounds = state->bounds;
    const Value *last = value_select(graph, ritz_values(problem, state), 0, problem->wanted - 1);
    const Value *is_tight =
        build_or(graph, build_equal(graph, bounds[LOWER], build_real(graph, 0)),
                 build_less(graph, build_subtract(graph, bounds[LEAST], bounds[LOWER]),
                            build_subtract(graph, last, bounds[LEAST])));
    is_tight = build_or(graph, is_tight, state->is_flat);
    state->spent =
        build_add(graph, state->spent,
                  build_zero_where(graph, is_tight, build_real(graph, problem->schedule.lanczos)));

    Fallback again = fallback_open(graph, is_tight, bounds, BOUND_COUNT);
    again.body->is_ordinary = true;
    measure_bounds(problem, bounds, deflated);
    fallback_close(graph, &again, bounds);
}

static Operator deflate_locked(const PartialProblem *problem, const SubspaceState *state) {
    Graph *graph = problem->expansion->graph;
    const RitzPairs *pairs = &state->pairs;
    const Value *is_locked = is_among_first(graph, pairs, state->locked);
    const Value *target = value_select(graph, pairs->values, 0, problem->schedule.block - 1);
    if (!problem_is_sparse(problem))
        return (Operator){subspace_deflate(problem, pairs, is_locked, target)};
    // While the loop runs, no others are locked.
    return (Operator){problem->matrix,
                      value_slice(graph, deflating_vectors(graph, pairs, is_locked, target), 1, 0,
                                  problem->wanted),
                      value_slice(graph, pairs->right, 1, 0, problem->wanted), problem->is_svd};
}

// Until the block shows that the bounds from which the polynomial was made are wrong.
static const Value *looks_flat(const PartialProblem *problem, const SubspaceState *state) {
    Graph *graph = problem->expansion->graph;
    const Polynomial *polynomial = &state->polynomial;
    if (problem->schedule.squares == 0)
        return build_bool(graph, false);
    const Value *eigenvalues = ritz_values(problem, state);
    const Value *suits =
        polynomial_suits(problem, polynomial, value_select(graph, eigenvalues, 0, 0),
                         value_select(graph, eigenvalues, 0, problem->wanted - 1));
    const Value *covers = build_less_equal(graph, polynomial->lower, state->bounds[LOWER]);
    return build_and(graph, polynomial->is_made, build_and(graph, suits, covers));
}

// What the filter works on.
static Operator choose_operator(const PartialProblem *problem, const SubspaceState *state) {
    Graph *graph = problem->expansion->graph;
    if (problem->schedule.squares == 0)
        return deflate_locked(problem, state);
    const Value *matrix = state->polynomial.matrix;
    const Value *stands = build_where(graph, state->polynomial.is_made, state->is_flat,
                                      build_equal(graph, state->locked, build_integer(graph, 0)));
    Fallback deflation = fallback_open(graph, stands, &matrix, 1);
    deflation.body->is_ordinary = true;
    matrix = deflate_locked(problem, state).matrix;
    fallback_close(graph, &deflation, &matrix);
    return (Operator){matrix};
}

// The eigenvalues of that matrix, from those of the operator.
static const Value *as_filtered(const PartialProblem *problem, const SubspaceState *state,
                                const Value *eigenvalues) {
    if (problem->schedule.squares == 0)
        return eigenvalues;
    return build_where(problem->expansion->graph, state->is_flat,
                       polynomial_value(problem, &state->polynomial, eigenvalues), eigenvalues);
}

// arccosh of the eigenvalues, once the damped interval is mapped to [-1, 1]; 0 within it.
static const Value *growth_rates(Graph *graph, const Filter *filter, const Value *eigenvalues) {
    const Value *one = build_real(graph, 1);
    const Value *x =
        build_divide(graph, build_subtract(graph, eigenvalues, filter->centre), filter->radius);
    x = build_maximum(graph, x, one);
    const Value *root = build_sqrt(graph, build_subtract(graph, build_multiply(graph, x, x), one));
    return build_unary(graph, SCALAR_LOG, build_add(graph, x, root));
}

// With a head start, so that the first filter is not too short.
static const Value *work_done(Graph *graph, const SubspaceState *state) {
    return build_add(graph, state->spent, build_real(graph, 16));
}

// How much of the gap under the wanted values the proof can count on; 0 where it is not used.
static const Value *usable_gap(const PartialProblem *problem, const SubspaceState *state) {
    Graph *graph = problem->expansion->graph;
    if (!wants_eigenvalues_alone(problem) || problem->schedule.squares == 0)
        return build_real(graph, 0);
    const Value *eigenvalues = ritz_values(problem, state);
    const Value *gap =
        build_subtract(graph, value_select(graph, eigenvalues, 0, problem->wanted - 1),
                       value_select(graph, eigenvalues, 0, problem->wanted));
    gap =
        build_subtract(graph, times(graph, 0.5, gap),
                       times(graph, PROOF_SLACK, subspace_tolerance(problem, state->bounds[NORM])));
    return build_zero_unless(graph, state->is_flat,
                             build_maximum(graph, gap, build_real(graph, 0)));
}

// One rounding, or what that gap allows to each of the wanted pairs.
static const Value *aimed_residual(const PartialProblem *problem, const SubspaceState *state) {
    Graph *graph = problem->expansion->graph;
    const Value *norm = state->bounds[NORM];
    const Value *squares =
        build_multiply(graph, usable_gap(problem, state), subspace_tolerance(problem, norm));
    return build_maximum(graph, times(graph, epsilon_of(problem), norm),
                         build_sqrt(graph, times(graph, 1 / (double)problem->wanted, squares)));
}

// The degree that brings the wanted residuals down to that. But no unlocked direction may
// grow by more than 1 / epsilon, or it would wipe out the others. And since the rates are only
// estimates, the filter costs no more than a few times the work done so far. The last filter may
// grow further, as it need spare only the wanted directions.
static const Value *choose_degree(const PartialProblem *problem, const SubspaceState *state,
                                  const Filter *filter) {
    Graph *graph = problem->expansion->graph;
    const RitzPairs *pairs = &state->pairs;
    const Value *is_locked = is_among_first(graph, pairs, state->locked);
    const Value *excess = build_divide(graph, pairs->residuals, aimed_residual(problem, state));
    excess = build_maximum(graph, excess, build_real(graph, 2));
    const Value *needed =
        build_divide(graph, build_unary(graph, SCALAR_LOG, excess), filter->rates);
    needed = value_slice(graph, build_zero_where(graph, is_locked, needed), 0, 0, problem->wanted);
    needed = build_add(graph, largest(graph, needed), build_real(graph, 2));
    const Value *reach =
        operator_eigenvalue(problem, build_add(graph, pairs->values, pairs->residuals));
    reach = as_filtered(problem, state, build_minimum(graph, reach, state->bounds[UPPER]));
    const Value *fastest = build_maximum(graph, filter->rates, growth_rates(graph, filter, reach));
    const Value *is_deflated = build_and(graph, is_locked, build_not(graph, state->is_flat));
    fastest = largest(graph, build_zero_where(graph, is_deflated, fastest));
    const Value *digits = build_real(graph, -log(epsilon_of(problem)));
    const Value *spared =
        times(graph, 0.75, value_select(graph, filter->rates, 0, problem->wanted - 1));
    const Value *can_end = build_less(
        graph, build_multiply(graph, needed, build_subtract(graph, fastest, spared)), digits);
    const Value *safe = build_where(
        graph, can_end, needed, build_minimum(graph, needed, build_divide(graph, digits, fastest)));
    const Value *left =
        build_subtract(graph, build_real(graph, problem->schedule.budget), state->spent);
    left = build_minimum(graph, left, times(graph, 3, work_done(graph, state)));
    return build_minimum(graph, safe, left);
}

static Filter choose_filter(const PartialProblem *problem, const SubspaceState *state) {
    Graph *graph = problem->expansion->graph;
    const Value *lower =
        build_where(graph, state->is_flat, build_real(graph, -1), state->bounds[LOWER]);
    const Value *cutoff = as_filtered(problem, state, state->bounds[CUTOFF]);
    const Value *eigenvalues = as_filtered(problem, state, ritz_values(problem, state));
    // An eigenvalue that is repeated beyond the block draws the cutoff up to itself. So a gap is
    // kept with which a filter would converge in twice the work done so far.
    const Value *root_of_gap = build_divide(graph, build_real(graph, -log(epsilon_of(problem)) / 4),
                                            work_done(graph, state));
    const Value *widest = build_divide(
        graph,
        build_subtract(graph, value_select(graph, eigenvalues, 0, problem->wanted - 1), lower),
        build_add(graph, build_real(graph, 1), build_multiply(graph, root_of_gap, root_of_gap)));
    const Value *width = build_minimum(graph, build_subtract(graph, cutoff, lower), widest);
    const Value *noise =
        operator_eigenvalue(problem, times(graph, epsilon_of(problem), state->bounds[NORM]));
    Filter filter = {.radius = build_maximum(graph, times(graph, 0.5, width), noise)};
    filter.centre = build_add(graph, lower, filter.radius);
    filter.rates = growth_rates(graph, &filter, eigenvalues);
    const Value *steps =
        times(graph, 0.5,
              build_subtract(graph, choose_degree(problem, state, &filter), build_real(graph, 1)));
    filter.steps =
        build_maximum(graph, build_unary(graph, SCALAR_FLOOR, steps), build_real(graph, 0));
    return filter;
}

// 2 x block - earlier, or without `earlier` x block, where x is the operator as the filter maps it.
// `twice` is 2 x, or NULL if the operator is not formed.
static const Value *filter_step(Graph *graph, const Filter *filter, const Operator *op,
                                const Value *twice, const Value *block, const Value *earlier) {
    double share = earlier ? 1 : 0.5;
    if (twice)
        return gemm(graph, share, twice, block, earlier ? -1 : 0, earlier);
    const Value *shifted = build_subtract(graph, operator_apply(graph, op, block),
                                          build_multiply(graph, filter->centre, block));
    const Value *next = build_multiply(
        graph, shifted, build_divide(graph, build_real(graph, 2 * share), filter->radius));
    return earlier ? build_subtract(graph, next, earlier) : next;
}

// T[j + 1] = 2 x T[j] - T[j - 1], two degrees to a step so that each product is in place.
static const Value *apply_filter(const PartialProblem *problem, const Filter *filter,
                                 const Operator *op, const Value *block) {
    Graph *graph = problem->expansion->graph;
    const Value *twice =
        op->left ? NULL
                 : build_multiply(graph, build_shifted(graph, op->matrix, filter->centre),
                                  build_divide(graph, build_real(graph, 2), filter->radius));
    const Value *first = filter_step(graph, filter, op, twice, block, NULL);
    WhileLoop loop = while_loop_open(
        graph, build_less(graph, build_real(graph, 0), filter->steps),
        (int64_t)ceil(problem->schedule.degrees / 2 / problem->schedule.iterations));
    const Value *even = body_add_named_carry(graph, loop.body, block, "filter of even degree");
    const Value *odd = body_add_named_carry(graph, loop.body, first, "filter of odd degree");
    const Value *next = filter_step(graph, filter, op, twice, odd, even);
    body_set_next(graph, even, next);
    odd = body_set_next(graph, odd, filter_step(graph, filter, op, twice, next, odd));
    while_loop_close(graph, &loop, build_less(graph, loop.next_iteration, filter->steps));
    return odd;
}

// The residuals are NaN if the small decomposition failed.
static RitzPairs rayleigh_ritz(const PartialProblem *problem, const Value *block) {
    Graph *graph = problem->expansion->graph;
    PrimitiveCall qr = qr_call(block, NULL);
    expansion_build(problem->expansion, &qr);
    const Value *basis = qr.results[QR_Q];
    const Value *image = product(graph, problem->matrix, basis);
    PrimitiveCall small = svd_call(image, true);
    if (!problem->is_svd) {
        const Value *projected = product(graph, value_adjoint(graph, basis), image);
        small = eigh_call(
            times(graph, 0.5, build_add(graph, projected, value_adjoint(graph, projected))), true);
    }
    expansion_build(problem->expansion, &small);
    RitzPairs pairs = {.values = as_weak_double(graph, small.results[SPECTRUM_VALUES])};
    if (problem->is_svd) {
        pairs.left = small.results[SVD_U];
        pairs.right = product(graph, basis, value_adjoint(graph, small.results[SVD_VH]));
        image = product(graph, value_adjoint(graph, problem->matrix), pairs.left);
    } else {
        const Value *rotation = value_flip_last_axis(graph, small.results[SPECTRUM_VECTORS]);
        pairs.values = value_flip_last_axis(graph, pairs.values);
        pairs.left = pairs.right = product(graph, basis, rotation);
        image = product(graph, image, rotation);
    }
    const Value *errors =
        build_subtract(graph, image, build_multiply(graph, pairs.right, pairs.values));
    const Value *is_sound =
        build_equal(graph, small.results[SPECTRUM_FAULTS], build_integer(graph, PIVOT_FAULT_COUNT));
    pairs.residuals = build_where(
        graph, is_sound,
        as_weak_double(graph, build_reduce(graph, REDUCTION_NORM, build_abs(graph, errors), 1U)),
        build_real(graph, NAN));
    return pairs;
}

// A residual within the tolerance may still be far above what a full decomposition leaves. So a
// pair has converged only once it is, or would be without roundings, within a few epsilon.
static const Value *count_converged(const PartialProblem *problem, const SubspaceState *state,
                                    const RitzPairs *found, const Value *log_gains) {
    Graph *graph = problem->expansion->graph;
    const Value *norm = state->bounds[NORM];
    const Value *foreseen =
        build_divide(graph, state->pairs.residuals, build_unary(graph, SCALAR_EXP, log_gains));
    const Value *aim = times(graph, 4 * epsilon_of(problem), norm);
    const Value *is_finished = build_or(graph, build_less_equal(graph, foreseen, aim),
                                        build_less_equal(graph, found->residuals, aim));
    is_finished = build_or(graph, is_finished, is_among_first(graph, found, state->locked));
    const Value *has_converged =
        build_and(graph, is_finished,
                  build_less_equal(graph, found->residuals, subspace_tolerance(problem, norm)));
    return build_reduce_last(graph, REDUCTION_MIN,
                             build_where(graph, has_converged,
                                         build_integer(graph, problem->schedule.block),
                                         build_positions(graph, found->values->shape, 0)),
                             1);
}

static SubspaceState iterate(const PartialProblem *problem, SubspaceState state) {
    Graph *graph = problem->expansion->graph;
    int64_t last = problem->schedule.block - 1;
    const Value *is_locked = is_among_first(graph, &state.pairs, state.locked);
    state.is_flat = looks_flat(problem, &state);
    Operator op = choose_operator(problem, &state);
    update_bounds(problem, &state, &op);
    Filter filter = choose_filter(problem, &state);
    const Value *filtered = apply_filter(problem, &filter, &op, state.pairs.right);
    RitzPairs found =
        rayleigh_ritz(problem, build_where(graph, is_locked, state.pairs.right, filtered));
    const Value *degree = build_add(graph, times(graph, 2, filter.steps), build_real(graph, 1));
    state.locked =
        count_converged(problem, &state, &found, build_multiply(graph, degree, filter.rates));
    state.spent =
        build_add(graph, state.spent,
                  build_add(graph, degree, build_real(graph, problem->schedule.iteration)));
    state.pairs = found;

    // An eigenvalue under the lower bound is amplified too, and so turns up in the block.
    const Value *least = value_select(graph, found.values, 0, last);
    const Value *beneath =
        problem->is_svd
            ? build_real(graph, 0)
            : build_subtract(graph, least, value_select(graph, found.residuals, 0, last));
    state.bounds[CUTOFF] = operator_eigenvalue(problem, least);
    state.bounds[LOWER] =
        build_where(graph, build_less(graph, state.bounds[CUTOFF], state.bounds[LOWER]), beneath,
                    state.bounds[LOWER]);
    return state;
}

static SubspaceState first_state(const PartialProblem *problem) {
    Graph *graph = problem->expansion->graph;
    const Value *matrix = problem->matrix;
    int64_t block = problem->schedule.block;
    const Value *infinity = build_real(graph, INFINITY);
    const Value *zero = build_real(graph, 0);
    Shape vector = shape_vector(block);
    Shape left = shape_matrix(shape_rows(matrix->shape), block);
    const Value *unknown = value_broadcast(graph, infinity, &vector);
    const Value *random = probes_rows(graph, block, shape_columns(matrix->shape));
    return (SubspaceState){
        .pairs = {unknown, unknown,
                  value_transpose(graph, build_cast(graph, random, value_type(matrix))),
                  build_zeros(graph, &left, value_type(matrix))},
        .bounds = {[LOWER] = build_negate(graph, infinity), zero, zero, infinity, zero},
        .locked = build_integer(graph, 0),
        .spent = zero};
}

static void add_polynomial(const PartialProblem *problem, SubspaceState *state) {
    Graph *graph = problem->expansion->graph;
    const Value **bounds = state->bounds;
    const Value *undeflated = operator_of(problem, problem->matrix);
    measure_bounds(problem, bounds, &(Operator){undeflated});
    state->polynomial =
        polynomial_build(problem, undeflated, bounds[LOWER], bounds[CUTOFF], bounds[UPPER]);
    state->spent = build_add(graph, build_real(graph, problem->schedule.lanczos),
                             build_zero_unless(graph, state->polynomial.is_made,
                                               build_real(graph, problem->schedule.squaring)));
}

typedef struct NamedCarry {
    const Value **value;
    const char *name;
} NamedCarry;

enum { CARRY_COUNT = BOUND_COUNT + 6 };

// The left vectors come last, as only singular triplets carry them.
static NamedCarry carried(SubspaceState *state, int index) {
    return (NamedCarry[CARRY_COUNT]){
        {&state->bounds[LOWER], "lower bound"},      {&state->bounds[LEAST], "least Lanczos value"},
        {&state->bounds[UPPER], "upper bound"},      {&state->bounds[CUTOFF], "filter cutoff"},
        {&state->bounds[NORM], "matrix norm"},       {&state->locked, "locked pairs"},
        {&state->spent, "products spent"},           {&state->pairs.values, "Ritz values"},
        {&state->pairs.residuals, "Ritz residuals"}, {&state->pairs.right, "Ritz vectors"},
        {&state->pairs.left, "left Ritz vectors"}}[index];
}

RitzPairs subspace_iterate(const PartialProblem *problem) {
    Graph *graph = problem->expansion->graph;
    int count = CARRY_COUNT - !problem->is_svd;
    SubspaceState state = first_state(problem);
    if (problem->schedule.squares > 0)
        add_polynomial(problem, &state);
    else if (problem_is_sparse(problem))
        measure_bounds(problem, state.bounds,
                       &(Operator){problem->matrix, .is_gram = problem->is_svd});
    WhileLoop loop =
        while_loop_open(graph, build_bool(graph, true), llround(problem->schedule.iterations));
    for (int i = 0; i < count; i++) {
        NamedCarry carry = carried(&state, i);
        *carry.value = body_add_named_carry(graph, loop.body, *carry.value, carry.name);
    }
    state.pairs.left = problem->is_svd ? state.pairs.left : state.pairs.right;
    SubspaceState next = iterate(problem, state);
    for (int i = 0; i < count; i++) {
        const Value **value = carried(&state, i).value;
        *value = body_set_next(graph, *value, *carried(&next, i).value);
    }
    // NaN ends the loop too, since it reaches what is spent.
    const Value *may_go_on =
        build_less(graph, next.spent,
                   build_real(graph, problem->schedule.budget - problem->schedule.iteration));
    const Value *are_settled =
        build_less(graph, subspace_least_gap(problem, &next.pairs, next.bounds[NORM]),
                   usable_gap(problem, &next));
    const Value *is_open = build_less(graph, next.locked, build_integer(graph, problem->wanted));
    while_loop_close(
        graph, &loop,
        build_and(graph, may_go_on, build_and(graph, is_open, build_not(graph, are_settled))));
    const RitzPairs *all = &state.pairs;
    return (RitzPairs){
        value_slice(graph, all->values, 0, 0, problem->wanted),
        value_slice(graph, all->residuals, 0, 0, problem->wanted),
        value_slice(graph, all->right, 1, 0, problem->wanted),
        value_slice(graph, problem->is_svd ? all->left : all->right, 1, 0, problem->wanted),
        state.bounds[NORM]};
}
