// The count of a mask, which is a size and so must be known before the run. The mask is computed
// on the host, a block at a time, from the parts of the inputs that it needs.
#include "base/hash.h"
#include "base/scalar_block.h"
#include "planner/frontend/scope.h"

#include <string.h>

enum { MOST_NODES = 1000, BLOCK_ELEMENTS = 1 << 20, MOST_ELEMENTS = 1 << 28 };

typedef struct HostEvaluation {
    Scope *scope;
    Arena *arena;
    Error error; // empty unless a read failed
} HostEvaluation;

static bool is_reshape(const Node *node) {
    return node->kind == NODE_PRIMITIVE && node->destination == DESTINATION_RESHAPED;
}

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

// Copies the elements from position `first` up to `end`, as whole rows and parts of rows.
static bool copy_range(HostEvaluation *host, const Value *value, int64_t first, int64_t end,
                       char *to) {
    Graph *graph = host->scope->graph;
    int64_t size = dtype_size(value_dtype(value));
    int64_t row = shape_count(value->shape) / value->shape->sizes[0];
    for (int64_t count = 0; first < end; first += count, to += count * size) {
        int64_t rows = first % row == 0 ? (end - first) / row : 0;
        count = rows > 0 ? rows * row : smaller(end - first, row - first % row);
        if (rows == 0) {
            if (!copy_range(host, value_select(graph, value, 0, first / row), first % row,
                            first % row + count, to))
                return false;
            continue;
        }
        const char *elements = host_elements(host, value_slice(graph, value, 0, first / row, rows));
        if (!elements)
            return false;
        memcpy(to, elements, (size_t)(count * size));
    }
    return true;
}

// Only the range of the operand that holds the value is computed.
static const char *reshaped_elements(HostEvaluation *host, const Value *value) {
    Box used = value_box(value);
    int64_t ends[2] = {0};
    for (int axis = 0; axis < used.whole.rank; axis++)
        for (int end = 0; end < 2; end++)
            ends[end] = ends[end] * used.whole.sizes[axis] + used.corner[axis] +
                        end * (used.shape.sizes[axis] - 1) * used.step[axis];
    Shape range = shape_vector(ends[1] - ends[0] + 1);
    if (range.sizes[0] > MOST_ELEMENTS)
        return NULL;
    char *stored = new_elements(host, &range, value_dtype(value));
    Box whole = box_whole(&used.whole);
    return copy_range(host, value->source->node->operands.items[0], ends[0], ends[1] + 1, stored)
               ? take_view(host, value, &whole, stored, ends[0])
               : NULL;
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
    if (value->conjugated && value_kind(value) == KIND_COMPLEX)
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
    if (is_reshape(node))
        return reshaped_elements(host, value);
    return node->kind == NODE_INPUT    ? input_elements(host, value)
           : node->kind == NODE_SCALAR ? scalar_elements(host, value)
                                       : NULL;
}

// The axis that runs slowest through the largest array from which the value is computed.
static int slowest_axis(Graph *graph, const Value *value) {
    while (value->source->node->kind == NODE_SCALAR) {
        const Value *largest = NULL;
        LIST_EACH(operand, value->source->node->operands) {
            const Value *seen = value_seen_through(graph, value, *operand);
            if (!largest || value_distinct_count(seen) > value_distinct_count(largest))
                largest = seen;
        }
        value = largest;
    }
    for (int stored = 0; stored < value->source->shape->rank; stored++) {
        int axis = value->map[stored].axis;
        if (axis != NO_AXIS && value->shape->sizes[axis] > 1)
            return axis;
    }
    return __builtin_ctz(shape_long_axes(value->shape));
}

static bool count_by_blocks(HostEvaluation *host, const Value *mask, int64_t *count) {
    Graph *graph = host->scope->graph;
    int64_t elements = shape_count(mask->shape);
    if (elements > BLOCK_ELEMENTS) {
        int axis = slowest_axis(graph, mask);
        int64_t size = mask->shape->sizes[axis];
        return count_by_blocks(host, value_slice(graph, mask, axis, 0, size / 2), count) &&
               count_by_blocks(host, value_slice(graph, mask, axis, size / 2, size - size / 2),
                               count);
    }
    arena_reset(host->arena);
    const char *flags = host_elements(host, mask);
    for (int64_t i = 0; flags && i < elements; i++)
        *count += flags[i] != 0;
    return flags != NULL;
}

// The same wherever the same mask is written. `nodes` counts those that are visited.
static uint64_t hash_of_value(uint64_t hash, const Value *value, int *nodes) {
    const Node *node = value->source->node;
    hash = hash_word(hash_word(hash, node->kind), value_dtype(value));
    hash = hash_word(hash, node->kind == NODE_SCALAR  ? (int)node->op
                           : node->kind == NODE_INPUT ? node->input
                                                      : -1);
    hash = hash_string(hash_word(hash, value->conjugated), shape_text(value->shape).chars);
    if (node->kind == NODE_CONSTANT)
        return hash_string(hash, scalar_text(node->constant).chars);
    for (int axis = 0; axis < value->source->shape->rank; axis++) {
        AxisSource from = value->map[axis];
        hash = hash_word(hash_word(hash, value->source->shape->sizes[axis]), from.axis);
        hash = hash_word(hash_word(hash, from.start), from.step);
    }
    for (int i = 0; i < node->operands.count && ++*nodes <= MOST_NODES; i++)
        hash = hash_of_value(hash, node->operands.items[i], nodes);
    return hash;
}

// The evaluation follows every path to an operand, so its time may double with each operation.
static bool has_few_nodes(const Value *value) {
    int nodes = 0;
    (void)hash_of_value(HASH_START, value, &nodes);
    return nodes <= MOST_NODES;
}

bool mask_count(Scope *scope, const Value *mask, Span span, int64_t *count) {
    Graph *graph = scope->graph;
    *count = 0;
    if (value_is_empty(mask))
        return true;
    if (shape_count(mask->shape) > MOST_ELEMENTS)
        return graph_fail_at(graph, span, "a mask that is an index may have at most %d elements",
                             MOST_ELEMENTS);
    uint64_t hash = hash_of_value(HASH_START, mask, &(int){0});
    LIST_EACH(known, scope->mask_counts)
        if (known->hash == hash) {
            *count = known->count;
            return true;
        }
    HostEvaluation host = {scope, arena_nested(graph->arena)};
    bool is_counted = has_few_nodes(mask) && count_by_blocks(&host, mask, count);
    arena_release(host.arena);
    if (is_counted) {
        LIST_PUSH(graph->arena, scope->mask_counts, ((MaskCount){hash, *count}));
        return true;
    }
    if (host.error.message[0])
        return graph_fail_at(graph, span, "cannot count this mask: %s", host.error.message);
    graph_error(graph, span, "the count of this mask is not known before the run");
    return graph_fail_with_hint(graph, "it must be elementwise in params and in inputs that exist "
                                       "and are not swept; or multiply by the mask instead");
}

const int64_t *indices_on_host(Scope *scope, const Value *given, int64_t count, int64_t size) {
    HostEvaluation host = {scope, arena_nested(scope->graph->arena)};
    const char *elements = has_few_nodes(given) ? host_elements(&host, given) : NULL;
    int64_t *indices = elements ? ARENA_NEW(scope->graph->arena, int64_t, count) : NULL;
    if (indices && value_dtype(given) != DTYPE_BOOL)
        memcpy(indices, elements, (size_t)count * sizeof *indices);
    else if (indices)
        for (int64_t place = 0, found = 0; place < size && found < count; place++)
            if (elements[place])
                indices[found++] = place;
    arena_release(host.arena);
    for (int64_t i = 0; indices && i < count; i++)
        if (indices[i] < 0 || indices[i] >= size)
            return NULL;
    return indices;
}
