#include "ir/graph/sparse_product.h"

#include "ir/graph/build.h"
#include "ir/graph/value.h"

const Value *build_sparse_product(Graph *graph, const CsrMatrix *a, const Value *x) {
    if (x->shape->rank == 1) {
        const Value *column = build_sparse_product(graph, a, value_append_axes(graph, x, 1));
        return value_select(graph, column, 1, 0);
    }
    Type type = build_common_type((const Value *[]){a->values, x}, 2);
    DType dtype = dtype_is_inexact(type.dtype) ? type.dtype : DTYPE_INT64;
    DType of_values = value_kind(a->values) == KIND_COMPLEX ? dtype : dtype_real_part(dtype);
    Shape shape = shape_matrix(a->starts->shape->sizes[0] - 1, shape_columns(x->shape));
    PrimitiveCall call = {PRIMITIVE_SPMM,
                          {.longest_row = a->longest_row},
                          .operands = {build_converted(graph, a->values, of_values),
                                       build_converted(graph, x, dtype), a->starts,
                                       build_converted(graph, a->indices, DTYPE_INT32)},
                          .specs = {{dtype, shape}},
                          .result_count = 1};
    return build_cast(graph, build_primitive(graph, &call), type);
}
