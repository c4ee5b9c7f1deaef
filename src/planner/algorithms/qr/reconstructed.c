// Block Householder QR in which no panel is factored a column at a time. A panel P gets
// CholeskyQR2, P = Q R, and the reflectors that give the same Q are then the L of an LU
// factorisation of Q - S, where S has the signs that LAPACK would choose (Ballard, Demmel, Grigori,
// Jacquelin, Knight and Nguyen 2015). The guard is that of cholesky.c, for each panel.
#include "ir/geqrt.h"
#include "planner/algorithms/counts.h"
#include "planner/algorithms/fallback.h"
#include "planner/algorithms/qr/householder.h"

enum {
    MIN_SIZE = 512,
    MEMORY_SHARE = 6, // A, its scaled copy, the reflectors, Q and R may be there at once
};

static int64_t shorter_side(const Shape *shape) {
    return smaller(shape_rows(shape), shape_columns(shape));
}

static Shape factored_shape(const Shape *a, const Shape *b) {
    return shape_matrix(round_up(shape_rows(a), GEQRT_PADDING),
                        round_up(shape_columns(a) + (b ? shape_columns(b) : 0), GEQRT_PADDING));
}

// Only if the panels have passed, so that a failed attempt costs less.
static const Value *form_q(Graph *graph, const Value *reflectors, const Value *t,
                           const Value *passed) {
    Fallback branch = fallback_open(graph, build_not(graph, passed), &reflectors, 1);
    branch.body->iterations = 1; // it is expected to run
    PrimitiveCall orgqrt = {.primitive = PRIMITIVE_ORGQRT,
                            .operands = {branch.carries[0], t},
                            .specs = {{value_dtype(reflectors), *reflectors->shape}},
                            .result_count = 1};
    const Value *q = build_primitive(graph, &orgqrt);
    fallback_close(graph, &branch, &q);
    return q;
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    const Value *right = expansion->call->operands[1];
    DType dtype = value_dtype(matrix);
    int64_t columns = shape_columns(matrix->shape);
    int64_t size = shorter_side(matrix->shape);
    ScaledMatrix scaled = scaling_by_column(graph, matrix);
    PrimitiveCall geqrt = {
        .primitive = PRIMITIVE_GEQRT,
        .operands = {scaled.matrix, right},
        .specs = {{dtype, factored_shape(matrix->shape, right ? right->shape : NULL)},
                  {dtype, shape_matrix(GEQRT_WIDTH, size)},
                  {DTYPE_INT32, {0}}},
        .result_count = GEQRT_RESULT_COUNT};
    const Value *factored = expansion->subject = build_primitive(graph, &geqrt);
    householder_set_r(expansion, &scaled, value_slice(graph, factored, 1, 0, columns));
    expansion->state =
        (void *)build_equal(graph, geqrt.results[GEQRT_INFO], build_integer(graph, 0));
    expansion->rewrite = (Rewrite){
        .rule = "cholesky", "panels factored by CholeskyQR, and by columns only if that fails"};
    if (right) {
        const Value *sides = value_slice(graph, factored, 1, columns, shape_columns(right->shape));
        expansion->values[QR_Q] = value_slice(graph, sides, 0, 0, size);
        return;
    }
    const Value *reflectors = value_slice(graph, factored, 1, 0, round_up(size, GEQRT_PADDING));
    const Value *q = form_q(graph, reflectors, geqrt.results[GEQRT_T], expansion->state);
    q = value_slice(graph, q, 1, 0, size);
    expansion->values[QR_Q] = value_slice(graph, q, 0, 0, shape_rows(matrix->shape));
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return householder_price(operation, conditions, PRIMITIVE_GEQRT, PRIMITIVE_ORGQRT);
}

// An attempt that fails must not add too much to the fallback's time.
static bool pays(const Operation *operation, const Conditions *conditions) {
    return shorter_side(operation->operands[0]) >= MIN_SIZE &&
           price(operation, conditions).seconds <
               0.58 * qr_householder.price(operation, conditions).seconds;
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    const Machine *machine = conditions->machine;
    const Shape *a = operation->operands[0];
    if (a->rank > 2 || operation->result->rank > 2)
        return false;
    Shape factored = factored_shape(a, operation->operands[1]);
    return has_generated_kernels(conditions) && !conditions->as_written &&
           conditions->block_bytes == 0 &&
           shape_count(&factored) * dtype_size(operation->dtype) <=
               machine->memory_bytes / MEMORY_SHARE &&
           (conditions->forced == &qr_reconstructed || pays(operation, conditions));
}

const Algorithm qr_reconstructed = {.name = "reconstructed",
                                    .primitive = PRIMITIVE_QR,
                                    .applies = applies,
                                    .price = price,
                                    .expand = expand,
                                    .guard = expansion_guard_of_state,
                                    .fallback = &qr_householder};

static double count_panels(const Operation *operation) {
    const Shape *a = operation->operands[0];
    int64_t rows = round_up(shape_rows(a), GEQRT_PADDING);
    int panels = 0;
    for (int64_t done = 0; done < shorter_side(a); panels++)
        done += geqrt_panel_width(rows - done, shorter_side(a) - done);
    return panels;
}

// Each panel has two Gram matrices, a solve and a product besides, which are too narrow to be fast.
static double geqrt_flops(const Operation *operation) {
    double size = (double)shorter_side(operation->operands[0]);
    double elements = ((double)shape_rows(operation->operands[0]) - size / 2) * size;
    return householder_flops(operation) +
           8 * GEQRT_WIDTH * elements * (dtype_is_complex(operation->dtype) ? 4 : 1);
}

static double geqrt_waits(const Operation *operation) {
    return 27 * count_panels(operation) + 0.5 * (double)shorter_side(operation->operands[0]);
}

static double orgqrt_waits(const Operation *operation) {
    return 8 * count_panels(operation);
}

static int64_t workspace(const Operation *operation) {
    const Shape *factored = operation->result;
    return blas_workspace(operation) + 16 * KIB + shape_rows(factored) +
           dtype_size(operation->dtype) *
               geqrt_workspace_elements(shape_rows(factored), shape_columns(factored));
}

const Algorithm geqrt_reconstructed = {
    .name = "reconstructed",
    .primitive = PRIMITIVE_GEQRT,
    .flops = geqrt_flops,
    .waits = geqrt_waits,
    .efficiency = 0.75,
    .workspace = workspace,
    .layouts = &(const Layouts){{PLAIN_MATRIX, PLAIN_MATRIX},
                                {LAYOUT_MATRIX, LAYOUT_MATRIX, LAYOUT_DENSE}}};

const Algorithm orgqrt_reconstructed = {
    .name = "reconstructed",
    .primitive = PRIMITIVE_ORGQRT,
    .flops = householder_flops,
    .waits = orgqrt_waits,
    .efficiency = 0.75,
    .workspace = workspace,
    .layouts = &(const Layouts){{PLAIN_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}}};
