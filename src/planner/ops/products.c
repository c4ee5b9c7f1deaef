// Matrix products.
#include "planner/ops/ops.h"

#include <inttypes.h>

static const Value *multiply(Graph *graph, const Value *a, const Value *b, const Shape *batch) {
    Shape shape = shape_join(*batch, shape_matrix(shape_rows(&a->shape), shape_columns(&b->shape)));
    if (!ops_check_size(graph, &shape))
        return NULL;
    // A row times a column is a sum, which fuses with what made its operands.
    if (shape_rows(&shape) == 1 && shape_columns(&shape) == 1) {
        const Value *terms = build_binary(graph, SCALAR_MULTIPLY, a, value_transpose(graph, b));
        return value_append_axes(
            graph, build_reduce(graph, REDUCTION_SUM, terms, 1U << (terms->shape.rank - 1)), 1);
    }
    return build_primitive(graph, &(PrimitiveCall){
                                      .primitive = PRIMITIVE_GEMM,
                                      .operands = {value_broadcast_batch(graph, a, batch),
                                                   value_broadcast_batch(graph, b, batch)},
                                      .specs = {{value_dtype(a), shape}},
                                      .result_count = 1,
                                  });
}

const Value *ops_matmul(Graph *graph, const Value *a, const Value *b) {
    if (a->shape.rank == 0 || b->shape.rank == 0) {
        diagnostics_error(graph->diagnostics, graph->span,
                          "shapes %s and %s do not fit in '@', which takes no scalar",
                          shape_text(&a->shape).chars, shape_text(&b->shape).chars);
        diagnostics_hint(graph->diagnostics, "use * to scale");
        return NULL;
    }
    Type type = build_inexact_type((const Value *[]){a, b}, 2);
    const Value *left = build_cast(graph, a, type);
    const Value *right = build_cast(graph, b, type);
    left = a->shape.rank == 1 ? value_add_axes(graph, left, 1) : left;
    right = b->shape.rank == 1 ? value_append_axes(graph, right, 1) : right;
    if (shape_columns(&left->shape) != shape_rows(&right->shape))
        return graph_fail(graph,
                          "shapes %s and %s do not fit in '@': the inner sizes are %" PRId64
                          " and %" PRId64,
                          shape_text(&a->shape).chars, shape_text(&b->shape).chars,
                          shape_columns(&left->shape), shape_rows(&right->shape));
    Shape batch;
    const Value *product = ops_broadcast_batches(graph, "'@'", left, right, &batch)
                               ? multiply(graph, left, right, &batch)
                               : NULL;
    if (product && a->shape.rank == 1)
        product = value_select(graph, product, batch.rank, 0);
    if (product && b->shape.rank == 1)
        product = value_select(graph, product, product->shape.rank - 1, 0);
    return product ? value_inherit_column(graph, product, b) : NULL;
}

const Function product_functions[] = {{0}};
