// TSQR (Demmel, Grigori, Hoemmen and Langou 2012). The row blocks of a tall matrix are factored as
// a batch, A_i = Q_i R_i, and the stack of the R_i is factored again, as S R. Then Q_i S_i are the
// row blocks of Q, and Q.H B is S.H times the stack of the Q_i.H B_i. pass_split spreads the batch
// over devices or streams it, and for Q.H B no Q_i outlives its block.
//
// The first rows, at least as many as there are columns, head the stack as they are. The sign of
// each Householder reflector depends only on those rows and on A.H A, so Q and R have the signs
// that one factorisation of the whole matrix gives, however it is split.
#include "ir/geqr.h"
#include "planner/algorithms/counts.h"
#include "planner/algorithms/expansion.h"

#include <math.h>

// Each level then about halves the rows at least.
enum { MIN_ROWS_PER_COLUMN = 2 };

static int64_t most_blocks(const Shape *shape) {
    return (shape_rows(shape) - shape_columns(shape)) /
           (MIN_ROWS_PER_COLUMN * shape_columns(shape));
}

static int64_t block_rows(const Shape *shape, int64_t count) {
    return (shape_rows(shape) - shape_columns(shape)) / count;
}

// The libraries factor one member after another, so the blocks are as few as will do.
static int64_t count_blocks(const Operation *operation, const Conditions *conditions) {
    const Shape *shape = operation->operands[0];
    int64_t bytes = larger(shape_count(shape),
                           operation->operands[1] ? shape_count(operation->operands[1]) : 0) *
                    dtype_size(operation->dtype);
    int64_t blocks = conditions->block_bytes > 0 ? divide_up(bytes, conditions->block_bytes) : 1;
    return clamp(round_up(blocks, conditions->machine->device_count), 2, most_blocks(shape));
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    return operation->result->rank == 2 && most_blocks(operation->operands[0]) >= 2 &&
           (!conditions->as_written || conditions->block_bytes > 0);
}

static Price price_in_blocks(const Operation *operation, const Conditions *conditions,
                             int64_t count) {
    const Machine *machine = conditions->machine;
    const Shape *shape = operation->operands[0];
    DType dtype = operation->dtype;
    int64_t columns = shape_columns(shape);
    int64_t rows = block_rows(shape, count);
    Shape blocks = {3, {matrix_members(shape) * count, rows, columns}};
    Shape stack = *shape;
    stack.sizes[stack.rank - 2] -= count * (rows - columns);
    Price first =
        algorithm_price_call(PRIMITIVE_QR, operation->settings, dtype, &blocks, conditions);
    Price second =
        algorithm_price_call(PRIMITIVE_QR, operation->settings, dtype, &stack, conditions);
    Price product =
        algorithm_price_call(PRIMITIVE_GEMM, operation->settings, dtype, &blocks, conditions);
    double seconds =
        first.seconds + second.seconds + (operation->operands[1] ? 0 : product.seconds);
    int devices = (int)smaller(count, machine->device_count);
    if (devices > 1)
        seconds += link_seconds(machine_link_among(machine, devices),
                                (double)(shape_bytes(&stack, dtype))) +
                   machine_sharing_seconds(machine, devices);
    if (!machine->devices_are_named)
        seconds += machine_start_seconds(machine, devices) - machine_start_seconds(machine, 1);
    return (Price){seconds, fmax(first.bytes, second.bytes)};
}

// The last rows of each matrix, as so many equal blocks.
static const Value *blocks_of(Graph *graph, const Value *matrix, int64_t count, int64_t rows) {
    Shape batch = shape_leading(matrix->shape, 2);
    Shape shape = shape_join(batch, (Shape){3, {count, rows, shape_columns(matrix->shape)}});
    int64_t first = shape_rows(matrix->shape) - count * rows;
    return build_reshaped(graph, value_slice(graph, matrix, batch.rank, first, count * rows),
                          &shape);
}

static const Value *first_rows(Graph *graph, const Value *matrix, int64_t count) {
    return value_slice(graph, matrix, matrix->shape->rank - 2, 0, count);
}

// The first `kept` rows of `matrix`, and below them the blocks one above another.
static const Value *stack_of(Graph *graph, const Value *blocks, const Value *matrix, int64_t kept) {
    int axis = matrix->shape->rank - 2;
    Shape shape = *matrix->shape;
    shape.sizes[axis] = blocks->shape->sizes[axis] * shape_rows(blocks->shape);
    const Value *below = build_reshaped(graph, blocks, &shape);
    return build_joined(graph, first_rows(graph, matrix, kept), below, axis);
}

static void expand_in_blocks(Expansion *expansion, int64_t count) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    const Value *right = expansion->call->operands[1];
    int64_t rows = block_rows(matrix->shape, count);
    int64_t kept = shape_rows(matrix->shape) - count * rows;

    const Value *blocks = blocks_of(graph, matrix, count, rows);
    PrimitiveCall first = qr_call(blocks, right ? blocks_of(graph, right, count, rows) : NULL);
    expansion_build(expansion, &first);
    const Value *stack = stack_of(graph, first.results[QR_R], matrix, kept);
    PrimitiveCall second =
        qr_call(stack, right ? stack_of(graph, first.results[QR_Q], right, kept) : NULL);
    expansion->subject = expansion_build(expansion, &second);

    const Value *q = second.results[QR_Q];
    if (!right) {
        const Value *shares = blocks_of(graph, q, count, shape_columns(matrix->shape));
        q = stack_of(graph, build_matmul(graph, first.results[QR_Q], shares), q, kept);
    }
    expansion->values[QR_Q] = q;
    expansion->values[QR_R] = second.results[QR_R];
    // An R_i that overflowed must show as a result that is not finite, not as such a matrix.
    const Value *faults = build_maximum(graph, second.results[QR_FAULTS],
                                        build_integer(graph, PIVOT_RESULT_NOT_FINITE));
    faults = build_minimum(graph, faults,
                           build_reduce_last(graph, REDUCTION_MIN, first.results[QR_FAULTS], 1));
    expansion->values[QR_FAULTS] =
        faults_unless(graph, build_members_finite(graph, first_rows(graph, stack, kept)),
                      PIVOT_MATRIX_NOT_FINITE, faults);
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return price_in_blocks(operation, conditions, count_blocks(operation, conditions));
}

static void expand(Expansion *expansion) {
    Operation operation = operation_of_call(expansion->call);
    expand_in_blocks(expansion, count_blocks(&operation, expansion->conditions));
}

const Algorithm qr_tsqr = {.name = "tsqr",
                           .primitive = PRIMITIVE_QR,
                           .applies = applies,
                           .price = price,
                           .expand = expand};

// On one GPU, blocks that suit the kernel for small matrices keep all its multiprocessors busy.
static int64_t small_block_rows(const Operation *operation) {
    int64_t most = geqr_max_rows(operation->dtype);
    return clamp(8 * shape_columns(operation->operands[0]), most / 8, most);
}

static int64_t count_small_blocks(const Operation *operation) {
    return divide_up(shape_rows(operation->operands[0]), small_block_rows(operation));
}

static bool small_applies(const Operation *operation, const Conditions *conditions) {
    const Shape *shape = operation->operands[0];
    return has_generated_kernels(conditions) && !conditions->as_written &&
           conditions->block_bytes == 0 && shape->rank < SHAPE_MAX_RANK - 1 &&
           shape->rank == operation->result->rank &&
           matrix_members(shape) == operation_members(operation) &&
           count_small_blocks(operation) >= 2 &&
           count_small_blocks(operation) <= most_blocks(shape);
}

// The library takes members in turn, and is far from its rate on one that is thin.
static bool small_is_fastest(const Operation *operation) {
    enum { MOST_COLUMNS = 64, MANY_MEMBERS = 8 };
    const Shape *shape = operation->operands[0];
    int64_t most = geqr_max_rows(operation->dtype);
    // One thread block takes several turns over a single matrix that is nearly so tall.
    bool is_tall = shape_rows(shape) > (matrix_members(shape) > 1 ? most : most / 2);
    return is_tall &&
           (shape_columns(shape) <= MOST_COLUMNS || matrix_members(shape) >= MANY_MEMBERS);
}

// The blocks are copied, and so are those of Q.
static Price small_price(const Operation *operation, const Conditions *conditions) {
    enum { COPYING_TASKS = 8 };
    const Machine *machine = conditions->machine;
    double bytes = (double)(shape_bytes(operation->operands[0], operation->dtype));
    Price total = price_in_blocks(operation, conditions, count_small_blocks(operation));
    total.seconds += COPYING_TASKS * machine->task_seconds + 4 * bytes / machine->bytes_per_second;
    return total;
}

static void small_expand(Expansion *expansion) {
    Operation operation = operation_of_call(expansion->call);
    expand_in_blocks(expansion, count_small_blocks(&operation));
}

const Algorithm qr_tsqr_small = {.name = "tsqr_small",
                                 .primitive = PRIMITIVE_QR,
                                 .applies = small_applies,
                                 .is_fastest = small_is_fastest,
                                 .price = small_price,
                                 .expand = small_expand};
