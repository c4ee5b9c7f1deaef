// QR of a wide matrix from that of its leading square, which alone decides Q: if A = [A1, A2] and
// A1 = Q R1, then R = [R1, Q.H A2]. The product can be split and streamed.
#include "planner/algorithms/expansion.h"

enum { MIN_COLUMNS_PER_ROW = 2 };

// On one device the library does the same itself.
static bool applies(const Operation *operation, const Conditions *conditions) {
    const Machine *machine = conditions->machine;
    const Shape *shape = operation->operands[0];
    bool is_shared =
        machine->devices_are_named && machine->device_count > 1 && !conditions->as_written;
    return !operation->operands[1] &&
           shape_columns(shape) >= MIN_COLUMNS_PER_ROW * shape_rows(shape) &&
           (conditions->block_bytes > 0 || is_shared || conditions->forced == &qr_wide);
}

static Price price(const Operation *operation, const Conditions *conditions) {
    const Shape *shape = operation->operands[0];
    Shape square =
        shape_join(shape_leading(shape, 2), shape_matrix(shape_rows(shape), shape_rows(shape)));
    Price total = algorithm_price_call(PRIMITIVE_QR, operation->settings, operation->dtype, &square,
                                       conditions);
    Price product = algorithm_price_call(PRIMITIVE_GEMM, operation->settings, operation->dtype,
                                         &square, conditions);
    total.seconds += product.seconds * (double)shape_columns(shape) / (double)shape_rows(shape) /
                     conditions->machine->device_count;
    return total;
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    int last = matrix->shape->rank - 1;
    int64_t rows = shape_rows(matrix->shape);
    PrimitiveCall square = qr_call(value_slice(graph, matrix, last, 0, rows), NULL);
    expansion->subject = expansion_build(expansion, &square);
    const Value *q = expansion->values[QR_Q] = square.results[QR_Q];
    const Value *rest = value_slice(graph, matrix, last, rows, shape_columns(matrix->shape) - rows);
    const Value *product = build_matmul(graph, value_adjoint(graph, q), rest);

    expansion->values[QR_R] = build_joined(graph, square.results[QR_R], product, last);

    // Of two faults, that of the matrix has the lower number.
    const Value *faults =
        faults_unless(graph, build_members_finite(graph, product), PIVOT_RESULT_NOT_FINITE, NULL);
    faults =
        faults_unless(graph, build_members_finite(graph, rest), PIVOT_MATRIX_NOT_FINITE, faults);
    expansion->values[QR_FAULTS] = build_minimum(graph, faults, square.results[QR_FAULTS]);
}

const Algorithm qr_wide = {.name = "wide",
                           .primitive = PRIMITIVE_QR,
                           .applies = applies,
                           .price = price,
                           .expand = expand};
