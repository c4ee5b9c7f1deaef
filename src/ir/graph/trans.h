// Values as matrices that may be transposed and conjugated. Comparisons here allocate nothing, and
// overlook the batch axes that a broadcast added.
#pragma once

#include "ir/graph/value.h"

// As BLAS's argument of that name. Two compose by exclusive or.
typedef unsigned Trans;
enum { TRANS_NONE, TRANS_TRANSPOSE, TRANS_CONJUGATE, TRANS_ADJOINT, TRANS_COUNT };

const Value *trans_apply(Graph *graph, const Value *value, Trans trans);

// Whether `a`, under the trans, is `b`.
bool trans_matches(const Value *a, Trans trans, const Value *b);

// Equal for values that match.
uint64_t trans_hash(const Value *value, Trans trans);

// Whether the value is all the matrices of its source, in their places, and if so with which trans.
bool trans_of(const Value *value, Trans *trans);

// Whether the source's index depends on this axis of the value; negative axes count from the end.
bool matrix_varies_along(const Value *value, int axis);

// A strong value without the batch axes that only repeat it.
const Value *matrix_unbroadcast(Graph *graph, const Value *value);

// An operand of the elementwise node behind `use`, as `use` sees it.
const Value *matrix_operand_through(Graph *graph, const Value *use, int index);

static inline bool matrix_is_square(const Value *value) {
    return value->shape->rank >= 2 && shape_rows(value->shape) == shape_columns(value->shape);
}

// Whether each of its matrices repeats one row or one column.
static inline bool matrix_is_line(const Value *value) {
    return value->shape->rank < 2 || !matrix_varies_along(value, -1) ||
           !matrix_varies_along(value, -2);
}
