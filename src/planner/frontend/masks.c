// The count of a mask, which is a size and so must be known before the run. The mask is computed
// on the host from the parts of the inputs that it needs.
#include "base/scalar_block.h"
#include "planner/frontend/scope.h"

#include <string.h>

enum { MOST_NODES = 1000, MOST_ELEMENTS = 1 << 28 };

typedef struct HostEvaluation {
    Scope *scope;
    Arena *arena;
    int nodes;
    Error error; // empty unless a read failed
} HostEvaluation;

static char *new_elements(const HostEvaluation *host, const Shape *shape, DType dtype) {
    return arena_allocate(host->arena, (size_t)shape_count(shape), (size_t)dtype_size(dtype));
}

// The elements of a value, from those of a box of its source, which start at position `first`.
static char *take_view(const HostEvaluation *host, const Value *value, const Box *box,
                       const char *stored, int64_t first) {
    const Shape *shape = value->shape;
    int64_t strides[SHAPE_MAX_RANK] = {0};
    int64_t offset = -first;
    int64_t stride = 1;
    for (int axis = box->shape.rank - 1; axis >= 0; stride *= box->shape.sizes[axis--]) {
        AxisSource from = value->map[axis];
        int64_t step = larger(box->step[axis], 1);
        offset += (from.start - box->corner[axis]) / step * stride;
        if (from.axis != NO_AXIS)
            strides[from.axis] += from.step / step * stride;
    }
    int64_t size = dtype_size(value_dtype(value));
    int64_t count = shape_count(shape);
    char *elements = new_elements(host, shape, value_dtype(value));
    int64_t index[SHAPE_MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++) {
        memcpy(elements + i * size, stored + offset * size, (size_t)size);
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++index[axis] < shape->sizes[axis])
                break;
            offset -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
    return elements;
}

static const char *host_elements(HostEvaluation *host, const Value *value);

static const char *input_elements(HostEvaluation *host, const Value *value) {
    const Scope *scope = host->scope;
    int index = value->source->node->input;
    // A swept param or file would give each point its own count.
    if (index < 0 || index >= scope->job->inputs.count || scope->job->inputs.items[index].keys)
        return NULL;
    const void *values = scope->job->inputs.items[index].values;
    Box box = values ? box_whole(value->source->shape) : value_box(value);
    if (values)
        return take_view(host, value, &box, values, 0);
    const InputHeader *header = &scope->headers[index];
    char *stored = new_elements(host, &box.shape, value_dtype(value));
    if (!header->read || header->read(header->dataset, &box, stored, &host->error) != STATUS_OK)
        return NULL;
    return take_view(host, value, &box, stored, 0);
}

// Only the rows of the operand that hold the value are computed.
static const char *reshaped_elements(HostEvaluation *host, const Value *value) {
    const Value *operand = value->source->node->operands.items[0];
    Box used = value_box(value);
    int64_t ends[2] = {0};
    for (int axis = 0; axis < used.whole.rank; axis++)
        for (int end = 0; end < 2; end++)
            ends[end] = ends[end] * used.whole.sizes[axis] + used.corner[axis] +
                        end * (used.shape.sizes[axis] - 1) * used.step[axis];
    int64_t row = shape_count(operand->shape) / operand->shape->sizes[0];
    const char *rows =
        host_elements(host, value_slice(host->scope->graph, operand, 0, ends[0] / row,
                                        ends[1] / row - ends[0] / row + 1));
    Box whole = box_whole(&used.whole);
    return rows ? take_view(host, value, &whole, rows, ends[0] / row * row) : NULL;
}

static const char *scalar_elements(HostEvaluation *host, const Value *value) {
    const Node *node = value->source->node;
    const void *arguments[SCALAR_MAX_ARITY] = {0};
    for (int i = 0; i < node->operands.count; i++) {
        arguments[i] = host_elements(
            host, value_seen_through(host->scope->graph, value, node->operands.items[i]));
        if (!arguments[i])
            return NULL;
    }
    char *elements = new_elements(host, value->shape, value_dtype(value));
    scalar_op_apply(node->op, value_dtype(node->operands.items[0]), value_dtype(value), arguments,
                    elements, (int)shape_count(value->shape));
    return elements;
}

// In row-major order, or NULL if only the run can compute them.
static const char *host_elements(HostEvaluation *host, const Value *value) {
    const Node *node = value->source->node;
    if (++host->nodes > MOST_NODES || shape_count(value->shape) > MOST_ELEMENTS ||
        (value->conjugated && value_kind(value) == KIND_COMPLEX))
        return NULL;
    if (node->kind == NODE_CONSTANT) {
        Wide element;
        scalar_store(node->constant, &element);
        char *elements = new_elements(host, value->shape, value_dtype(value));
        BlockLayout repeated = {1, (int)shape_count(value->shape)};
        block_load(elements, &element, &repeated, dtype_size(value_dtype(value)));
        return elements;
    }
    if (node->kind == NODE_IOTA) {
        Box box = value_box(value);
        int64_t *positions = ARENA_NEW(host->arena, int64_t, (size_t)box.shape.sizes[0]);
        for (int64_t i = 0; i < box.shape.sizes[0]; i++)
            positions[i] = box.corner[0] + i * box.step[0];
        return take_view(host, value, &box, (const char *)positions, 0);
    }
    if (node->kind == NODE_PRIMITIVE && node->destination == DESTINATION_RESHAPED)
        return reshaped_elements(host, value);
    return node->kind == NODE_INPUT    ? input_elements(host, value)
           : node->kind == NODE_SCALAR ? scalar_elements(host, value)
                                       : NULL;
}

bool mask_count(Scope *scope, const Value *mask, Span span, int64_t *count) {
    Graph *graph = scope->graph;
    *count = 0;
    if (value_is_empty(mask))
        return true;
    HostEvaluation host = {scope, arena_nested(graph->arena)};
    const char *flags = host_elements(&host, mask);
    for (int64_t i = flags ? shape_count(mask->shape) : 0; i > 0; i--)
        *count += flags[i - 1] != 0;
    arena_release(host.arena);
    if (flags)
        return true;
    if (host.error.message[0])
        return graph_fail_at(graph, span, "cannot count this mask: %s", host.error.message);
    graph_error(graph, span, "the count of this mask is not known before the run");
    return graph_fail_with_hint(graph, "it must be elementwise in params and in inputs that exist "
                                       "and are not swept; or multiply by the mask instead");
}

const int64_t *indices_on_host(Scope *scope, const Value *given, int64_t count, int64_t size) {
    HostEvaluation host = {scope, arena_nested(scope->graph->arena)};
    const char *elements = host_elements(&host, given);
    int64_t *indices = elements ? ARENA_NEW(scope->graph->arena, int64_t, count) : NULL;
    if (indices && value_dtype(given) != DTYPE_BOOL)
        memcpy(indices, elements, (size_t)count * sizeof *indices);
    else if (indices)
        for (int64_t place = 0, found = 0; place < size && found < count; place++)
            if (elements[place])
                indices[found++] = place;
    arena_release(host.arena);
    for (int64_t i = 0; indices && i < count; i++)
        if (indices[i] <= (i > 0 ? indices[i - 1] : -1) || indices[i] >= size)
            return NULL;
    return indices;
}
