// The error is measured and not bounded, since the roundings of a long sum most often cancel. It is
// the rate at which iterative refinement converges, with residuals from the products' operands:
// X.T @ (X @ z) is accurate for a z that X nearly annihilates, where (X.T @ X) @ z is not.
#include "planner/algorithms/solve/long_products.h"

#include "ir/graph/meaning.h"
#include "ir/graph/trans.h"
#include "planner/algorithms/probes.h"

#include <math.h>

enum {
    LONG_AXIS = 128, // the limit of the plain check leaves room for the roundings of a shorter sum
    MAX_DEPTH = 8,   // of the elementwise work that is followed
};

static bool is_update(const Node *node) {
    return node_is_primitive(node, PRIMITIVE_SYRK);
}

// The value whose other triangle or whose diagonal a `where` fills in from itself, or NULL.
static const Value *completed_matrix(Graph *graph, const Value *matrix) {
    const Value *chosen = matrix_operand_through(graph, matrix, 1);
    const Value *other = matrix_operand_through(graph, matrix, 2);
    const Node *node = chosen->source->node;
    if (node->kind == NODE_SCALAR && node->op == SCALAR_CAST)
        node = node->operands.items[0]->source->node;
    if (node->kind == NODE_SCALAR && node->op == SCALAR_REAL)
        return node->operands.items[0]->source == other->source ? other : NULL;
    return trans_matches(chosen, TRANS_TRANSPOSE, other) ||
                   trans_matches(chosen, TRANS_ADJOINT, other)
               ? chosen
               : NULL;
}

// The node that gave the new diagonal of a matrix by adding to the old one, or NULL.
static const Node *diagonal_update(Graph *graph, const Node *node) {
    if (node->destination != DESTINATION_WINDOW || node->operands.count != 2)
        return NULL;
    const Value *diagonal = value_diagonal(graph, node->operands.items[1]);
    const Node *sum = node->operands.items[0]->source->node;
    bool adds = sum->kind == NODE_SCALAR && (sum->op == SCALAR_ADD || sum->op == SCALAR_SUBTRACT);
    const Value *window = value_remap(graph, node_value(graph, node),
                                      node->operands.items[0]->shape, node->call->window);
    return adds && trans_matches(sum->operands.items[0], TRANS_NONE, diagonal) &&
                   value_equal(window, value_diagonal(graph, node_value(graph, node)))
               ? sum
               : NULL;
}

// The operands in which a matrix is linear, seen as it is; none if it is a product or a plain term.
typedef struct LinearParts {
    const Value *items[2];
    const Value *scale; // of the one part: a row, a column or a number
} LinearParts;

static LinearParts linear_parts(Graph *graph, const Value *matrix) {
    const Node *node = matrix->source->node;
    const Meaning *filled = meaning_of_whole(matrix, MEANING_FILLED_TRIANGLE);
    if (filled)
        return (LinearParts){{filled->matrix}};
    if (value_is_identity(matrix) && !matrix->conjugated && diagonal_update(graph, node))
        return (LinearParts){{node->operands.items[1]}};
    if (node->kind != NODE_SCALAR)
        return (LinearParts){0};
    const Value *first = matrix_operand_through(graph, matrix, 0);
    const Value *last = matrix_operand_through(graph, matrix, node->operands.count - 1);
    switch (node->op) {
    case SCALAR_CAST:
    case SCALAR_NEGATE:
        return (LinearParts){{dtype_is_inexact(value_dtype(first)) ? first : NULL}};
    case SCALAR_ADD:
    case SCALAR_SUBTRACT:
        return (LinearParts){{first, last}};
    case SCALAR_WHERE:
        return (LinearParts){{completed_matrix(graph, matrix)}};
    case SCALAR_MULTIPLY:
    case SCALAR_DIVIDE:
        if (matrix_is_line(last))
            return (LinearParts){{first}, last};
        return (LinearParts){{node->op == SCALAR_MULTIPLY && matrix_is_line(first) ? last : NULL},
                             first};
    default:
        return (LinearParts){0};
    }
}

// alpha * left @ right + beta * addend
typedef struct ProductCall {
    const Value *left, *right, *addend;
} ProductCall;

static ProductCall product_call(Graph *graph, const Value *matrix) {
    const Node *node = matrix->source->node;
    Trans trans = TRANS_NONE;
    if ((!node_is_gemm(node) && !is_update(node)) || !trans_of(matrix, &trans))
        return (ProductCall){0};
    const Value *const *operands = node->operands.items;
    int factors = is_update(node) ? 1 : 2;
    int matrices =
        node->operands.count - (node->call->settings.scaling == SCALING_COMPUTED ? 2 : 0);
    const Value *both[] = {operands[0],
                           is_update(node)
                               ? value_reflect(graph, operands[0], node->call->settings.hermitian)
                               : operands[1]};
    // An update of a matrix leaves one of its triangles as it was.
    if (is_update(node) && matrices > factors)
        return (ProductCall){0};
    bool swaps = trans & TRANS_TRANSPOSE;
    return (ProductCall){trans_apply(graph, both[swaps], trans),
                         trans_apply(graph, both[!swaps], trans),
                         matrices > factors ? trans_apply(graph, operands[factors], trans) : NULL};
}

static int64_t longest_axis(Graph *graph, const Value *matrix, int depth) {
    if (!matrix || depth == MAX_DEPTH)
        return 0;
    ProductCall call = product_call(graph, matrix);
    if (call.left)
        return larger(shape_columns(call.left->shape), longest_axis(graph, call.addend, depth + 1));
    LinearParts parts = linear_parts(graph, matrix);
    return larger(longest_axis(graph, parts.items[0], depth + 1),
                  longest_axis(graph, parts.items[1], depth + 1));
}

// The root is for roundings that are independent. Those of a column of equal numbers are alike, and
// grow with the length of the parts in which the libraries sum.
int long_products_growth(Graph *graph, const Value *matrix) {
    double length = (double)longest_axis(graph, matrix, 0);
    return length <= LONG_AXIS ? 1 : (int)fmin(sqrt(length) + length / 2000, INT32_MAX);
}

// The product's alpha, with `index` 0, or its beta.
static const Value *times_scalar(Graph *graph, const Value *product, int index,
                                 const Value *value) {
    const Node *node = product->source->node;
    const Settings *settings = &node->call->settings;
    if (settings->scaling == SCALING_NONE)
        return value;
    const Value *scalar = settings->scaling == SCALING_COMPUTED
                              ? node->operands.items[node->operands.count - 2 + index]
                              : build_constant(graph, index ? settings->beta : settings->alpha);
    return build_multiply(graph, value,
                          product->conjugated ? value_conjugate(graph, scalar) : scalar);
}

// matrix @ z, where a long product is applied by its operands.
static const Value *apply(Graph *graph, const Value *matrix, const Value *z, int depth) {
    const Node *node = matrix->source->node;
    // As a reduction, for which a term such as eye(n) need not be stored.
    if (longest_axis(graph, matrix, depth) <= LONG_AXIS) {
        const Value *terms = build_multiply(graph, value_append_axes(graph, matrix, 1),
                                            value_add_axes(graph, z, 1U << (z->shape->rank - 2)));
        return build_reduce(graph, REDUCTION_SUM, terms, 1U << (terms->shape->rank - 2));
    }
    ProductCall call = product_call(graph, matrix);
    if (call.left) {
        z = build_converted(graph, z, value_dtype(matrix));
        const Value *product = times_scalar(
            graph, matrix, 0, build_matmul(graph, call.left, build_matmul(graph, call.right, z)));
        if (!call.addend)
            return product;
        return build_add(graph, product,
                         times_scalar(graph, matrix, 1, apply(graph, call.addend, z, depth + 1)));
    }
    LinearParts parts = linear_parts(graph, matrix);
    int rank = matrix->shape->rank;
    if (parts.scale && matrix_varies_along(parts.scale, -1)) {
        const Value *row = value_slice(graph, parts.scale, rank - 2, 0, 1);
        z = build_binary(graph, node->op, z, value_transpose(graph, row));
        return apply(graph, parts.items[0], z, depth + 1);
    }
    const Value *first = apply(graph, parts.items[0], z, depth + 1);
    if (parts.scale)
        return build_binary(graph, node->op, first,
                            value_slice(graph, parts.scale, rank - 1, 0, 1));
    if (parts.items[1])
        return build_binary(graph, node->op, first, apply(graph, parts.items[1], z, depth + 1));
    const Node *sum =
        meaning_of(matrix->source, MEANING_FILLED_TRIANGLE) ? NULL : diagonal_update(graph, node);
    if (sum)
        return build_binary(
            graph, sum->op, first,
            build_multiply(graph, value_append_axes(graph, sum->operands.items[1], 1), z));
    return node->kind == NODE_SCALAR && node->op == SCALAR_NEGATE ? build_negate(graph, first)
                                                                  : first;
}

// After one step the error lies along the directions in which the matrix is least accurate,
// however its columns are scaled, and the second step shows how much of it is left.
const Value *long_products_error(Graph *graph, const Value *matrix, SolveFunction *solve,
                                 const void *context) {
    matrix = value_with_weakness(graph, matrix, false);
    const Value *errors[3] = {probes_build(graph, matrix, NULL)};
    for (int step = 0; step < 2; step++) {
        const Value *right =
            build_cast(graph, apply(graph, matrix, errors[step], 0), value_type(matrix));
        errors[step + 1] = build_subtract(graph, errors[step], solve(graph, context, right));
    }
    return build_divide(graph, build_member_norms(graph, errors[2]),
                        build_member_norms(graph, errors[1]));
}
