// The block size and the budget of a subspace iteration, and whether it beats the full
// decomposition.
#include "planner/algorithms/cost.h"
#include "planner/algorithms/counts.h"
#include "planner/algorithms/spectra/partial.h"

#include <math.h>

enum {
    SPARE_VECTORS = 16,    // the least by which the block exceeds the wanted pairs
    ITERATION_TASKS = 150, // the small ones, with the waits for the host
    LANCZOS_STEP_TASKS = 6,
    MOST_SQUARES = 2,
    LEAST_ORDER_PER_VECTOR = 16, // a wider block is too far from the end for squares to be made
    // The products that a sparse matrix usually needs, and the most that it gets without a
    // fallback.
    SPARSE_DEGREES = 200,
    SPARSE_ITERATIONS = 5,
    SPARSE_BUDGET = 200000,
    SPARSE_DEGREE_TASKS = 4,
};

// A larger sparse matrix is not made dense even for a fallback, which would take its memory.
#define MOST_DENSIFIED_BYTES (32 * MIB)

// The iteration gives up when it and its fallback would take this much of the time of the library's
// full decomposition. It must be expected to end within a share of that budget, and of the time of
// the fastest full decomposition.
#define MOST_WITH_FALLBACK 1.5
#define USUAL_SHARE 0.8

typedef struct Sizes {
    const Conditions *conditions;
    DType dtype;
    bool is_svd;
    int64_t rows, order, wanted;
} Sizes;

static Sizes sizes_of(const Operation *operation, const Conditions *conditions) {
    const Shape *shape = operation->operands[0];
    return (Sizes){conditions,
                   operation->dtype,
                   operation->primitive == PRIMITIVE_SVDS,
                   larger(shape_rows(shape), shape_columns(shape)),
                   smaller(shape_rows(shape), shape_columns(shape)),
                   operation->result->sizes[0]};
}

static Price price_of_call(const Sizes *sizes, Primitive primitive, bool vectors, int64_t rows,
                           int64_t columns) {
    Shape shape = shape_matrix(rows, columns);
    return algorithm_price_call(primitive, &(Settings){.vectors = vectors}, sizes->dtype, &shape,
                                sizes->conditions);
}

// The leaves' costs are cuSOLVER's. These are LAPACK's times on one core, in flops of a product.
static double lapack_seconds(const Sizes *sizes, bool vectors, int64_t rows, int64_t columns) {
    double n = (double)columns;
    double squareness = n / (double)rows;
    double factor = !sizes->is_svd ? (vectors ? 7.5 : 2.7)
                    : vectors      ? 12 + 4 * squareness
                                   : 4.5 + 1.5 * squareness;
    return (dtype_is_complex(sizes->dtype) ? 4 : 1) * factor * (double)rows * n * n /
           machine_flop_rate(sizes->conditions->machine, sizes->dtype);
}

static Price price_of_decomposition(const Sizes *sizes, bool vectors, int64_t rows,
                                    int64_t columns) {
    Price price = price_of_call(sizes, sizes->is_svd ? PRIMITIVE_SVD : PRIMITIVE_EIGH, vectors,
                                rows, columns);
    if (!has_generated_kernels(sizes->conditions))
        price.seconds = lapack_seconds(sizes, vectors, rows, columns);
    return price;
}

static Price price_of_full(const Sizes *sizes, bool vectors) {
    return price_of_decomposition(sizes, vectors, sizes->rows, sizes->order);
}

// Of multiplying `rows` x order by so many columns. With none, it is a pass over the matrix.
static double product_seconds(const Sizes *sizes, int64_t rows, int64_t columns) {
    double elements = (double)rows * (double)sizes->order;
    Effort effort = {sizes->dtype,
                     (dtype_is_complex(sizes->dtype) ? 8 : 2) * elements * (double)columns,
                     elements * (double)dtype_size(sizes->dtype), .efficiency = 0.9};
    return cost_of_effort(sizes->conditions->machine, effort).score;
}

// The deflation, with its copy; the Gram matrix; and the shift.
static double operator_seconds(const Sizes *sizes, int64_t deflated) {
    return product_seconds(sizes, sizes->rows, deflated) +
           3 * product_seconds(sizes, sizes->rows, 0) +
           (sizes->is_svd ? product_seconds(sizes, sizes->rows, sizes->order * 5 / 8) : 0) +
           2 * product_seconds(sizes, sizes->order, 0);
}

// How far eigenvalue `index` of a random matrix lies from the end, as a share of the spectrum.
static double semicircle_distance(const Sizes *sizes, int64_t index) {
    return pow(3 * M_PI / 16 * (double)index / (double)sizes->order, 2.0 / 3);
}

// Without its products with the matrix.
static double rayleigh_ritz_seconds(const Sizes *sizes, int64_t block) {
    return price_of_call(sizes, PRIMITIVE_QR, false, sizes->order, block).seconds +
           price_of_decomposition(sizes, true, sizes->is_svd ? sizes->rows : block, block).seconds +
           ITERATION_TASKS * sizes->conditions->machine->task_seconds;
}

static SubspaceSchedule schedule_of(const Sizes *sizes, int64_t block, int squares) {
    double task = sizes->conditions->machine->task_seconds;
    double product = product_seconds(sizes, sizes->order, block);
    double gap = semicircle_distance(sizes, block) - semicircle_distance(sizes, sizes->wanted);
    double pass = product_seconds(sizes, sizes->order, 0);
    double squaring =
        2 * pass + squares * (product_seconds(sizes, sizes->order, sizes->order / 2) + 2 * pass);
    double iteration = (squares > 0 ? 4 * pass : operator_seconds(sizes, block)) +
                       (1 + sizes->is_svd) * product_seconds(sizes, sizes->rows, block) +
                       rayleigh_ritz_seconds(sizes, block);
    double lanczos =
        LANCZOS_STEPS * (product_seconds(sizes, sizes->order, 1) + LANCZOS_STEP_TASKS * task) +
        price_of_call(sizes, PRIMITIVE_EIGH, true, LANCZOS_STEPS, LANCZOS_STEPS).seconds;
    if (squares > 0 && sizes->is_svd)
        squaring += operator_seconds(sizes, 0);
    double proof = operator_seconds(sizes, sizes->wanted) +
                   price_of_call(sizes, PRIMITIVE_POTRF, false, sizes->order, sizes->order).seconds;
    // A square gains a little less than 2, as it is made for a rough cutoff.
    double degrees = -0.6 * log(dtype_epsilon(sizes->dtype)) / sqrt(gap) / pow(1.8, squares);
    return (SubspaceSchedule){.block = block,
                              .squares = squares,
                              .product_seconds = product,
                              .degrees = degrees,
                              // The first pair's gain bounds a filter, and the last one's counts.
                              .iterations = 0.8 + sqrt(semicircle_distance(sizes, block) / gap),
                              .squaring = squares > 0 ? squaring / product : 0,
                              .iteration = iteration / product,
                              .lanczos = lanczos / product,
                              .proof = proof / product};
}

static double usual_products(const SubspaceSchedule *schedule) {
    return schedule->degrees + schedule->iterations * schedule->iteration + schedule->lanczos +
           schedule->squaring + schedule->proof;
}

static double usual_seconds(const SubspaceSchedule *schedule) {
    return usual_products(schedule) * schedule->product_seconds;
}

static SubspaceSchedule schedule_of_block(const Sizes *sizes, int64_t block) {
    SubspaceSchedule best = schedule_of(sizes, block, 0);
    bool may_square =
        sizes->conditions->block_bytes == 0 && block * LEAST_ORDER_PER_VECTOR <= sizes->order;
    for (int squares = 1; may_square && squares <= MOST_SQUARES; squares++) {
        SubspaceSchedule other = schedule_of(sizes, block, squares);
        best = usual_seconds(&other) < usual_seconds(&best) ? other : best;
    }
    return best;
}

static bool is_forced(const Operation *operation, const Conditions *conditions) {
    return conditions->forced && conditions->forced->primitive == operation->primitive;
}

bool partial_has_fallback(const Operation *operation, const Conditions *conditions) {
    Sizes sizes = sizes_of(operation, conditions);
    if (operation->settings->entries > 0 &&
        shape_bytes(operation->operands[0], sizes.dtype) > MOST_DENSIFIED_BYTES)
        return false;
    return conditions->block_bytes == 0 ||
           price_of_full(&sizes, operation->settings->vectors).bytes <=
               (double)conditions->machine->memory_bytes;
}

// A product costs in proportion to its columns, so the block is narrow. Nothing is known of the
// gaps, which in a discretised operator shrink with its size.
static SubspaceSchedule sparse_schedule(const Operation *operation, const Sizes *sizes) {
    const Machine *machine = sizes->conditions->machine;
    int64_t block = smaller(round_up(sizes->wanted * 3 / 2 + SPARE_VECTORS, 8), sizes->order);
    double elements = (double)block * (double)(operation->settings->entries + 4 * sizes->rows);
    double product = (1 + sizes->is_svd) * elements * (double)dtype_size(sizes->dtype) /
                         machine->bytes_per_second +
                     SPARSE_DEGREE_TASKS * machine->task_seconds;
    SubspaceSchedule schedule = {
        block,
        .product_seconds = product,
        .iterations = SPARSE_ITERATIONS,
        .degrees = SPARSE_DEGREES,
        .iteration = fmin(rayleigh_ritz_seconds(sizes, block) / product, SPARSE_DEGREES),
        .lanczos = LANCZOS_STEPS,
        .budget = SPARSE_BUDGET};
    if (partial_has_fallback(operation, sizes->conditions) &&
        !is_forced(operation, sizes->conditions))
        schedule.budget = price_of_full(sizes, operation->settings->vectors).seconds / 2 / product;
    return schedule;
}

SubspaceSchedule partial_schedule(const Operation *operation, const Conditions *conditions) {
    Sizes sizes = sizes_of(operation, conditions);
    if (operation->settings->entries > 0)
        return sparse_schedule(operation, &sizes);
    // A product with a narrower block takes as long, since it leaves tiles partly empty.
    int64_t multiple = has_generated_kernels(conditions) ? 64 : 16;
    int64_t least = round_up(sizes.wanted * 3 / 2 + SPARE_VECTORS, multiple);
    SubspaceSchedule best = schedule_of_block(&sizes, smaller(least, sizes.order));
    for (int64_t block = least + multiple; block <= sizes.order; block += multiple) {
        SubspaceSchedule wider = schedule_of_block(&sizes, block);
        if (usual_seconds(&wider) >= usual_seconds(&best))
            break;
        best = wider;
    }
    double full = price_of_full(&sizes, operation->settings->vectors).seconds;
    Conditions plain = {conditions->machine, .as_written = true};
    Sizes for_library = sizes_of(operation, &plain);
    double library = price_of_full(&for_library, operation->settings->vectors).seconds;
    double seconds =
        fmin(MOST_WITH_FALLBACK * library - full, fmax(full / 2, 2.5 * usual_seconds(&best)));
    best.budget = seconds / best.product_seconds - best.proof;
    if (is_forced(operation, conditions) || !partial_has_fallback(operation, conditions))
        best.budget = fmax(best.budget, 4 * usual_products(&best));
    return best;
}

Price partial_price(const Operation *operation, const Conditions *conditions) {
    SubspaceSchedule schedule = partial_schedule(operation, conditions);
    return (Price){usual_seconds(&schedule)};
}

bool partial_spectrum_pays(const Operation *operation, const Conditions *conditions) {
    Sizes sizes = sizes_of(operation, conditions);
    if (sizes.wanted >= sizes.order || conditions->forced == &svds_projected)
        return false;
    if (!partial_has_fallback(operation, conditions) && sizes.wanted <= sizes.order / 8)
        return true;
    SubspaceSchedule schedule = partial_schedule(operation, conditions);
    double limit = fmin((schedule.budget + schedule.proof) * schedule.product_seconds,
                        price_of_full(&sizes, operation->settings->vectors).seconds);
    return is_forced(operation, conditions) || usual_seconds(&schedule) < USUAL_SHARE * limit;
}
