#include "ir/graph/trans.h"

#include "base/hash.h"

// How a value runs along one axis of its source, in a form that equal views share.
typedef struct AxisRun {
    int64_t from_end; // the value's axis, with 0 for the last; NO_AXIS for a fixed index
    int64_t start, step, length;
} AxisRun;

static AxisRun run_along(const Value *value, int source_axis, Trans trans) {
    AxisSource from = value->map[source_axis];
    if (from.axis == NO_AXIS || value->shape->sizes[from.axis] == 1)
        return (AxisRun){NO_AXIS, from.start, 0, 1};
    int from_end = value->shape->rank - 1 - from.axis;
    if ((trans & TRANS_TRANSPOSE) && value->shape->rank >= 2 && from_end < 2)
        from_end ^= 1;
    return (AxisRun){from_end, from.start, from.step, value->shape->sizes[from.axis]};
}

static int64_t size_from_end(const Value *value, int from_end, Trans trans) {
    int rank = value->shape->rank;
    from_end ^= (trans & TRANS_TRANSPOSE) && rank >= 2;
    return from_end < rank ? value->shape->sizes[rank - 1 - from_end] : 1;
}

static bool is_conjugated(const Value *value, Trans trans) {
    return value_kind(value) == KIND_COMPLEX &&
           value->conjugated != ((trans & TRANS_CONJUGATE) != 0);
}

const Value *trans_apply(Graph *graph, const Value *value, Trans trans) {
    value = trans & TRANS_TRANSPOSE ? value_transpose(graph, value) : value;
    return trans & TRANS_CONJUGATE ? value_conjugate(graph, value) : value;
}

bool trans_matches(const Value *a, Trans trans, const Value *b) {
    if (a->source != b->source || is_conjugated(a, trans) != b->conjugated)
        return false;
    for (int from_end = 0; from_end < 2; from_end++)
        if (size_from_end(a, from_end, trans) != size_from_end(b, from_end, TRANS_NONE))
            return false;
    for (int axis = 0; axis < a->source->shape->rank; axis++) {
        AxisRun first = run_along(a, axis, trans);
        AxisRun second = run_along(b, axis, TRANS_NONE);
        if (first.from_end != second.from_end || first.start != second.start ||
            first.step != second.step || first.length != second.length)
            return false;
    }
    return true;
}

uint64_t trans_hash(const Value *value, Trans trans) {
    uint64_t hash = hash_word(is_conjugated(value, trans), value->source->node->id);
    for (int axis = 0; axis < value->source->shape->rank; axis++) {
        AxisRun run = run_along(value, axis, trans);
        hash = hash_word(hash_word(hash, run.from_end), run.start);
        hash = hash_word(hash_word(hash, run.step), run.length);
    }
    return hash;
}

bool trans_of(const Value *value, Trans *trans) {
    if (value->shape->rank < 2 || value->source->shape->rank < 2)
        return false;
    Value whole = {value->source, value->source->shape, value_identity_map};
    for (Trans candidate = TRANS_NONE; candidate < TRANS_COUNT; candidate++) {
        if (trans_matches(&whole, candidate, value)) {
            *trans = candidate;
            return true;
        }
    }
    return false;
}

bool matrix_varies_along(const Value *value, int axis) {
    axis += axis < 0 ? value->shape->rank : 0;
    for (int i = 0; i < value->source->shape->rank; i++)
        if (value->map[i].axis == axis && value->shape->sizes[axis] > 1)
            return true;
    return false;
}

const Value *matrix_unbroadcast(Graph *graph, const Value *value) {
    for (int axis = 0; axis < value->shape->rank - 2; axis++)
        if (value->shape->sizes[axis] > 1 && !matrix_varies_along(value, axis))
            value = value_slice(graph, value, axis, 0, 1);
    while (value->shape->rank > 2 && value->shape->sizes[0] == 1)
        value = value_select(graph, value, 0, 0);
    return value_with_weakness(graph, value, false);
}

const Value *matrix_operand_through(Graph *graph, const Value *use, int index) {
    Value *operand =
        value_remap(graph, use->source->node->operands.items[index], use->shape, use->map);
    operand->weak = false;
    return use->conjugated ? value_conjugate(graph, operand) : operand;
}
