// Matrix products.
#include "planner/frontend/functions/ops.h"

#include "ir/graph/meaning.h"
#include "ir/graph/trans.h"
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

const Value *ops_diagonal_given(Graph *graph, const Value *matrix) {
    const Node *node = matrix->source->node;
    Scalar outside = scalar_integer(0);
    if (node->kind != NODE_SCALAR || matrix->shape->rank != 2 || !matrix_is_square(matrix) ||
        !value_is_whole(matrix) || matrix->conjugated ||
        !(node->op == SCALAR_CAST ||
          (node->op == SCALAR_WHERE && value_constant(node->operands.items[2], &outside))))
        return NULL;
    const Meaning *mask = meaning_of_whole(node->operands.items[0], MEANING_DECLARED);
    if (!mask || mask->traits != TRAIT_IDENTITY || !scalar_is(outside, 0))
        return NULL;
    return node->op == SCALAR_WHERE ? value_diagonal(graph, node->operands.items[1])
                                    : value_broadcast(graph, build_integer(graph, 1),
                                                      &(Shape){1, {shape_rows(matrix->shape)}});
}

// A product with a diagonal matrix is elementwise, and so stays sparse. NULL for any other.
static const Value *scale_sparse(Graph *graph, const Value *a, const Value *b, Type type) {
    bool scales_rows = b->shape->rank == 2 && value_is_sparse(b);
    const Value *sparse = scales_rows ? b : a;
    const Value *scales = sparse->shape->rank == 2 && value_is_sparse(sparse)
                              ? ops_diagonal_given(graph, scales_rows ? a : b)
                              : NULL;
    return scales ? build_multiply(
                        graph, build_cast(graph, sparse, type),
                        value_append_axes(graph, build_cast(graph, scales, type), scales_rows))
                  : NULL;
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
    const Value *scaled = scale_sparse(graph, a, b, type);
    if (scaled)
        return scaled;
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

// The axes of a and b that are summed in pairs. Gives how many pairs, or -1 after an error.
static int read_paired_axes(const Call *call, int paired[2][SHAPE_MAX_USER_RANK]) {
    const Argument *axes = call_argument(call, "axes");
    const Shape *given = axes->value->shape;
    const Shape *shapes[] = {call->arguments[0].value->shape, call->arguments[1].value->shape};
    int64_t count = given->rank == 2 ? given->sizes[1] : 1;
    if (given->rank == 0 && !ops_listed_integer(call, "axes", 0, &count))
        return -1;
    if (given->rank > 2 || (given->rank > 0 && given->sizes[0] != 2) || count < 0 ||
        count > smaller(shapes[0]->rank, shapes[1]->rank)) {
        graph_error(call->graph, axes->span,
                    "'axes' must be a count or a pair of lists, of axes that shapes %s and %s have",
                    shape_text(shapes[0]).chars, shape_text(shapes[1]).chars);
        return -1;
    }
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < count; i++) {
            int64_t axis = side == 0 ? i - count : i;
            if ((given->rank > 0 &&
                 !ops_listed_integer(call, "axes", side * (int)count + i, &axis)) ||
                !ops_axis(call->graph, axes->span, axis, shapes[side], &paired[side][i]))
                return -1;
        }
    }
    return (int)count;
}

// As the einsum in which the axes of a have the first letters, and those of b the next.
static const Value *build_tensordot(Call *call) {
    Graph *graph = call->graph;
    const Value *a = call->arguments[0].value;
    const Value *b = call->arguments[1].value;
    int paired[2][SHAPE_MAX_USER_RANK] = {0};
    int count = read_paired_axes(call, paired);
    if (count < 0)
        return NULL;
    Label subscripts = {0};
    for (int i = 0; i <= a->shape->rank + b->shape->rank; i++)
        subscripts.chars[i] = (char)(i == a->shape->rank ? ',' : 'a' + i);
    Axes named[2] = {0};
    for (int i = 0; i < count; i++) {
        int left = paired[0][i];
        int right = paired[1][i];
        if (axes_have(named[0], left) || axes_have(named[1], right))
            return graph_fail_at(graph, call_argument(call, "axes")->span,
                                 "an axis is named twice");
        if (a->shape->sizes[left] != b->shape->sizes[right])
            return graph_fail(graph,
                              "shapes %s and %s do not fit in tensordot: axes %d and %d differ",
                              shape_text(a->shape).chars, shape_text(b->shape).chars, left, right);
        named[0] |= 1U << left;
        named[1] |= 1U << right;
        subscripts.chars[a->shape->rank + 1 + right] = subscripts.chars[left];
    }
    Call einsum = {.graph = graph,
                   .arguments = {{.span = graph->span, .text = subscripts.chars},
                                 {.values = {(const Value *[]){a, b}, 2}}}};
    return products_build_einsum(&einsum);
}

// Component i is component i + turn of the vectors along the last axis.
static const Value *turn_components(Graph *graph, const Value *vectors, int turn) {
    int last = vectors->shape->rank - 1;
    const Value *later =
        build_add(graph, build_positions(graph, vectors->shape, last), build_integer(graph, turn));
    const Value *three = build_integer(graph, 3);
    return build_gather(graph, vectors,
                        value_add_axes(graph,
                                       build_where(graph, build_less(graph, later, three), later,
                                                   build_subtract(graph, later, three)),
                                       axes_all(last)),
                        last);
}

static const Value *build_cross(Call *call) {
    Graph *graph = call->graph;
    const Argument *given = call_argument(call, "axis");
    const Value *vectors[2];
    int axis = 0;
    for (int i = 0; i < 2; i++) {
        const Value *x = call->arguments[i].value;
        if (!ops_axis(graph, given->span, given->integer, x->shape, &axis))
            return NULL;
        if (x->shape->sizes[axis] != 3)
            return graph_fail_at(graph, call->arguments[i].span,
                                 "cross needs 3 components along axis %d, not shape %s", axis,
                                 shape_text(x->shape).chars);
        vectors[i] = value_move_axis(graph, x, axis, x->shape->rank - 1);
    }
    const Value *terms[2];
    for (int i = 0; i < 2; i++) {
        terms[i] = ops_elementwise(graph, "cross", SCALAR_MULTIPLY,
                                   (const Value *[]){turn_components(graph, vectors[0], 1 + i),
                                                     turn_components(graph, vectors[1], 2 - i)});
        if (!terms[i])
            return NULL;
    }
    const Value *product = ops_elementwise(graph, "cross", SCALAR_SUBTRACT, terms);
    if (!product || !ops_axis(graph, given->span, given->integer, product->shape, &axis))
        return NULL;
    return value_move_axis(graph, product, product->shape->rank - 1, axis);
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
    {.name = "cross",
     .help = "The cross product of vectors with 3 components.",
     .parameters = {ARRAY_OR_LIST("a"), ARRAY_OR_LIST("b"), AXIS("-1")},
     .build = build_cross},
    {.name = "tensordot",
     .help = "Sums of products over that many last axes of a and first of b, or over a pair of "
             "lists of axes.",
     .parameters = {ARRAY("a"), ARRAY("b"), {"axes", .default_text = "2", .takes_list = true}},
     .build = build_tensordot},
    {.name = "einsum",
     .help = "Sums of products in Einstein's notation, such as 'ij,jk->ik', as matrix products. It "
             "chooses their order whatever optimize says.",
     .parameters = {{"subscripts", PARAMETER_TEXT},
                    {"operands", PARAMETER_REST},
                    {"optimize", PARAMETER_FLAG, .default_text = "true", .keyword_only = true}},
     .build = products_build_einsum},
    {0},
};
