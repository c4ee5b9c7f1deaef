#include "ir/graph/sparse_product.h"

#include "ir/graph/build.h"
#include "ir/graph/value.h"

static int64_t row_count(const CsrMatrix *a) {
    return shape_count(a->starts->shape) - 1;
}

const Value *build_sparse_product(Graph *graph, const CsrMatrix *a, const Value *x) {
    if (x->shape->rank == 1) {
        const Value *column = build_sparse_product(graph, a, value_append_axes(graph, x, 1));
        return value_select(graph, column, 1, 0);
    }
    DType dtype = build_inexact_type((const Value *[]){a->values, x}, 2).dtype;
    DType of_values = value_kind(a->values) == KIND_COMPLEX ? dtype : dtype_real_part(dtype);
    Shape shape = shape_matrix(row_count(a), shape_columns(x->shape));
    PrimitiveCall call = {PRIMITIVE_SPMM,
                          {.longest_row = a->longest_row, .entries = a->entries},
                          .operands = {build_converted(graph, a->values, of_values),
                                       build_converted(graph, x, dtype), a->starts, a->indices},
                          .specs = {{dtype, shape}},
                          .result_count = 1};
    return build_primitive(graph, &call);
}

const Value *build_sparse_reduction(Graph *graph, const CsrMatrix *a, Reduction reduction) {
    DType dtype = value_kind(a->values) >= KIND_REAL ? value_dtype(a->values) : DTYPE_INT64;
    PrimitiveCall call = {PRIMITIVE_SPREDUCE,
                          {.reduction = reduction, .longest_row = a->longest_row},
                          .operands = {build_converted(graph, a->values, dtype), a->starts},
                          .specs = {{dtype, shape_vector(row_count(a))}},
                          .result_count = 1};
    const Value *reduced = build_primitive(graph, &call);
    return reduction == REDUCTION_SUM ? reduced : build_cast(graph, reduced, value_type(a->values));
}
