// Matrix products.
#include "planner/frontend/functions/ops.h"

#include "planner/frontend/functions/conversion.h"

#include <inttypes.h>

// The separate matrices that the value is the stack of, or NULL.
static const Values *stacked_matrices(const Value *value) {
    const Node *node = value->source->node;
    bool plain = value->shape->rank == 3 && value_is_identity(value) && !value->conjugated;
    if (!plain || node->kind != NODE_PRIMITIVE || node->stands_alone)
        return NULL;
    return node->call->stacked.count > 0 ? &node->call->stacked : NULL;
}

// Multiplies the members where they lie, so the stacks are made only if something else needs them.
static const Value *multiply_listed(Graph *graph, const Values *lefts, const Values *rights,
                                    Type type) {
    Shape shape = {
        3,
        {lefts->count, shape_rows(lefts->items[0]->shape), shape_columns(rights->items[0]->shape)}};
    if (!ops_check_size(graph, &shape))
        return NULL;
    Values operands = {0};
    LIST_EACH(member, *lefts)
        LIST_PUSH(graph->arena, operands, build_cast(graph, *member, type));
    LIST_EACH(member, *rights)
        LIST_PUSH(graph->arena, operands, build_cast(graph, *member, type));
    Node *node =
        graph_add_call(graph, PRIMITIVE_GEMM, operands.items, operands.count, type.dtype, &shape);
    node->call->settings = (Settings){.listed = true};
    node->call->label = "gemm_batched";
    return graph_result(graph, node->results, type.weak);
}

const Value *ops_matmul(Graph *graph, const Value *a, const Value *b) {
    if (a->shape->rank == 0 || b->shape->rank == 0) {
        graph_error(graph, graph->span, "shapes %s and %s do not fit in '@', which takes no scalar",
                    shape_text(a->shape).chars, shape_text(b->shape).chars);
        return graph_fail_with_hint(graph, "use * to scale");
    }
    Type type = build_inexact_type((const Value *[]){a, b}, 2);
    const Value *left = build_cast(graph, a, type);
    const Value *right = build_cast(graph, b, type);
    left = a->shape->rank == 1 ? value_add_axes(graph, left, 1) : left;
    right = b->shape->rank == 1 ? value_append_axes(graph, right, 1) : right;
    if (shape_columns(left->shape) != shape_rows(right->shape))
        return graph_fail(graph,
                          "shapes %s and %s do not fit in '@': the inner sizes are %" PRId64
                          " and %" PRId64,
                          shape_text(a->shape).chars, shape_text(b->shape).chars,
                          shape_columns(left->shape), shape_rows(right->shape));
    const Values *lefts = stacked_matrices(a);
    const Values *rights = stacked_matrices(b);
    if (lefts && rights && lefts->count == rights->count)
        return multiply_listed(graph, lefts, rights, type);
    Shape batch;
    if (!ops_broadcast_batches(graph, "'@'", left, right, &batch))
        return NULL;
    Shape shape = matrix_product_shape(left, right);
    if (!ops_check_size(graph, &shape))
        return NULL;
    const Value *product = build_matmul(graph, left, right);
    if (a->shape->rank == 1)
        product = value_select(graph, product, batch.rank, 0);
    if (b->shape->rank == 1)
        product = value_select(graph, product, product->shape->rank - 1, 0);
    return value_inherit_column(graph, product, b);
}

// The variant says whether the first is conjugated.
static const Value *build_dot(Call *call) {
    Graph *graph = call->graph;
    const Value *a = call->arguments[0].value;
    const Value *b = call->arguments[1].value;
    if (a->shape->rank == 1 && shape_equal(a->shape, b->shape))
        return ops_matmul(graph, call->function->variant ? value_conjugate(graph, a) : a, b);
    graph_error(graph, graph->span, "%s needs two vectors of one length, not shapes %s and %s",
                call->function->name, shape_text(a->shape).chars, shape_text(b->shape).chars);
    if (a->shape->rank > 1 || b->shape->rank > 1)
        graph_hint(graph, "write A @ B for a matrix product, or y[:, 0] for a column as a vector");
    return NULL;
}

static const Value *build_outer(Call *call) {
    Graph *graph = call->graph;
    const Value *column = value_append_axes(graph, ops_flatten(graph, call->arguments[0].value), 1);
    const Value *row = value_add_axes(graph, ops_flatten(graph, call->arguments[1].value), 1);
    return ops_elementwise(graph, "outer", SCALAR_MULTIPLY, (const Value *[]){column, row});
}

static const Value *with_rank(Graph *graph, const Value *value, int rank) {
    return value_add_axes(graph, value, axes_all(rank - value->shape->rank));
}

static const Value *build_kron(Call *call) {
    Graph *graph = call->graph;
    const Shape *first = call->arguments[0].value->shape;
    const Shape *second = call->arguments[1].value->shape;
    int rank = (int)larger(first->rank, second->rank);
    const Value *a = with_rank(graph, call->arguments[0].value, rank);
    const Value *b = with_rank(graph, call->arguments[1].value, rank);
    Shape shape = *a->shape;
    for (int axis = 0; axis < rank; axis++) {
        if (axis < rank - 2 && a->shape->sizes[axis] != 1 && b->shape->sizes[axis] != 1) {
            graph_error(graph, graph->span,
                        "shapes %s and %s are ambiguous in kron: it could pair the members of "
                        "the two batches, or take every pair as NumPy does",
                        shape_text(first).chars, shape_text(second).chars);
            return graph_fail_with_hint(
                graph, "reshape einsum('bij,bkl->bikjl', A, B) to pair them, or write "
                       "kron(A[:, None], B[None]) for every pair");
        }
        if (__builtin_mul_overflow(shape.sizes[axis], b->shape->sizes[axis], &shape.sizes[axis]))
            shape.sizes[axis] = INT64_MAX;
    }
    if (!ops_check_size(graph, &shape))
        return NULL;
    Type type = build_common_type((const Value *[]){a, b}, 2);
    a = conversion_promote(graph, call->arguments[0].span, a, type);
    b = conversion_promote(graph, call->arguments[1].span, b, type);
    if (!a || !b)
        return NULL;
    // Each of the last two axes becomes a pair: the first operand's, then the second's.
    int paired = (int)smaller(rank, 2);
    Axes outer = (5U & axes_all(2 * paired)) << (rank - paired);
    const Value *blocks = build_multiply(graph, value_add_axes(graph, a, outer << 1),
                                         value_add_axes(graph, b, outer));
    return build_reshaped(graph, blocks, &shape);
}

const Function product_functions[] = {
    {.name = "dot",
     .help = "The inner product sum(a * b) of two vectors.",
     .parameters = {ARRAY("a"), ARRAY("b")},
     .build = build_dot},
    {.name = "vdot",
     .help = "The inner product sum(conj(a) * b) of two vectors.",
     .parameters = {ARRAY("a"), ARRAY("b")},
     .variant = true,
     .build = build_dot},
    {.name = "outer",
     .help = "The outer product, with elements a[i] * b[j]. Both are flattened first.",
     .parameters = {ARRAY("a"), ARRAY("b")},
     .build = build_outer},
    {.name = "kron",
     .help = "The Kronecker product: the matrix of blocks A[i, j] * B.",
     .parameters = {ARRAY("A"), ARRAY("B")},
     .build = build_kron},
    {.name = "einsum",
     .help = "Sums of products in Einstein's notation, such as 'ij,jk->ik', as matrix products.",
     .parameters = {{"subscripts", PARAMETER_TEXT}, {"operands", PARAMETER_REST}},
     .build = products_build_einsum},
    {0},
};
