#include "planner/algorithms/probes.h"

#include "base/philox.h"

#include <math.h>

// With four, an estimate is ten times too low once in 5,000, and fifty times once in 3 million.
// Large matrices in single precision leave the check of a solve less margin, and get twice as many.
enum { PROBES = 4, LARGE_ORDER = 1200, PROBE_SEED = 0x1a919e };

const Value *probes_rows(Graph *graph, int64_t count, int64_t length) {
    if (length <= count)
        return build_identity(graph, length);
    Shape shape = shape_matrix(count, length);
    const Value *arguments[] = {build_integer(graph, PROBE_SEED), build_integer(graph, 0),
                                build_flat_positions(graph, &shape)};
    const Value *centred = build_subtract(graph, build_scalar(graph, SCALAR_UNIFORM, arguments),
                                          build_real(graph, 0.5 / PHILOX_UNIFORM_UNIT));
    return build_multiply(graph, centred,
                          build_real(graph, PHILOX_UNIFORM_UNIT * sqrt(12 / (double)count)));
}

const Value *probes_build(Graph *graph, const Value *matrix, const Value *scales) {
    int64_t length = shape_columns(matrix->shape);
    bool needs_more = dtype_is_single(value_dtype(matrix)) && length > LARGE_ORDER;
    const Value *rows =
        build_cast(graph, probes_rows(graph, PROBES << needs_more, length), value_type(matrix));
    Shape batch = shape_leading(matrix->shape, 2);
    rows = value_broadcast_batch(graph, rows, &batch);
    // Made as rows, they lie in column order, in which the libraries can conjugate the matrix.
    return value_transpose(graph, scales ? build_multiply(graph, rows, scales) : rows);
}

void probes_label_calls(Graph *graph, int first_node) {
    for (int i = first_node; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->kind == NODE_PRIMITIVE)
            graph->nodes.items[i]->call->label = "probe";
}
