// QR of a batch of small matrices as one geqr, which reads each member once and scales it itself.
#include "planner/algorithms/qr/small.h"
#include "ir/geqr.h"
#include "planner/algorithms/counts.h"
#include "planner/algorithms/expansion.h"

// With more right-hand sides than this, and than A has columns, a product with Q is faster.
enum { FEW_SIDES = 16 };

bool qr_small_applies(const Operation *operation, const Conditions *conditions) {
    const Shape *a = operation->operands[0];
    return has_generated_kernels(conditions) && !conditions->as_written &&
           shape_rows(a) <= geqr_max_rows(operation->dtype) && shape_columns(a) <= GEQR_MAX_COLUMNS;
}

bool qr_small_takes_sides(const Operation *operation) {
    const Shape *a = operation->operands[0];
    const Shape *b = operation->operands[1];
    return b && a->rank == b->rank && matrix_members(a) == matrix_members(b) &&
           shape_columns(b) <= larger(shape_columns(a), FEW_SIDES);
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *right = expansion->call->operands[1];
    Operation operation = operation_of_call(expansion->call);
    PrimitiveCall geqr =
        qr_call(expansion->call->operands[0], qr_small_takes_sides(&operation) ? right : NULL);
    geqr.primitive = PRIMITIVE_GEQR;
    const Value *q = expansion->subject = build_primitive(graph, &geqr);
    expansion->values[QR_Q] =
        right && !geqr.operands[1] ? build_matmul(graph, value_adjoint(graph, q), right) : q;
    expansion->values[QR_R] = geqr.results[QR_R];
    expansion->values[QR_FAULTS] = geqr.results[QR_FAULTS];
}

static Price price(const Operation *operation, const Conditions *conditions) {
    const Shape *a = operation->operands[0];
    double bytes = (double)(shape_bytes(a, operation->dtype));
    Operation geqr = {PRIMITIVE_GEQR, operation->settings, operation->dtype, {a}, a, 2 * bytes};
    return algorithm_price(&geqr, conditions);
}

const Algorithm qr_small = {.name = "small",
                            .primitive = PRIMITIVE_QR,
                            .applies = qr_small_applies,
                            .price = price,
                            .expand = expand};

static double count_steps(const Operation *operation) {
    const Shape *a = operation->operands[0];
    return (double)smaller(shape_rows(a), shape_columns(a));
}

// Q takes as many as R.
static double flops(const Operation *operation) {
    const Shape *b = operation->operands[1];
    double elements = (double)(shape_count(operation->operands[0]) + (b ? shape_count(b) : 0));
    return (b ? 2 : 4) * elements * count_steps(operation) *
           (dtype_is_complex(operation->dtype) ? 4 : 1);
}

// A few members leave most of the multiprocessors idle.
static double efficiency(const Operation *operation) {
    QrTiling tiling = geqr_tiling(operation);
    double lanes = (double)(operation_members(operation) * tiling.row_lanes * tiling.column_lanes);
    return 0.1 * fmin(lanes / (132 * GEQR_MAX_LANES), 1);
}

// Each chunk waits for all the reflectors before it.
static double waits(const Operation *operation) {
    return (operation->operands[1] ? 0.1 : 0.15) * count_steps(operation) *
           (geqr_tiling(operation).chunks + 1);
}

static int64_t workspace(const Operation *operation) {
    return operation_members(operation) * geqr_workspace_bytes(geqr_tiling(operation));
}

static const Layouts layouts = {{ANY_MATRIX, ANY_MATRIX},
                                {LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE}};

const Algorithm geqr_small = {.name = "small",
                              .primitive = PRIMITIVE_GEQR,
                              .flops = flops,
                              .waits = waits,
                              .efficiency_of = efficiency,
                              .workspace = workspace,
                              .leaf = LEAF_SMALL,
                              .layouts = &layouts};

const Algorithm gels_small = {.name = "small",
                              .primitive = PRIMITIVE_GELS,
                              .flops = flops,
                              .waits = waits,
                              .efficiency_of = efficiency,
                              .leaf = LEAF_SMALL,
                              .layouts = &layouts};
