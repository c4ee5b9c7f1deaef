// An input as a value: its order, its declared shape, type and structure, and the checks of those.
#include "ir/graph/meaning.h"
#include "planner/frontend/scope.h"

#include <math.h>

// How far from symmetric, in epsilons of the largest element, rounding may leave a matrix.
enum { SYMMETRY_EPSILONS = 100 };

static void mark_sparse(Graph *graph, Node *node, const InputHeader *header) {
    Patterns *patterns = graph->patterns;
    node->results->is_sparse = true;
    LIST_PUSH(graph->arena, graph->sparse_inputs, node);
    if (!patterns_input(patterns, node->input))
        LIST_PUSH(patterns->arena, patterns->inputs,
                  ARENA_MAKE(patterns->arena, SparseInput, node->input, *header->sparse,
                             header->dataset, header->dtype,
                             {shape_rows(&header->shape), shape_columns(&header->shape)}));
}

static const Value *stored_value(Graph *graph, int index, const InputHeader *header) {
    const Shape *shape = &header->shape;
    if (shape_count(shape) == 0)
        return build_zeros(graph, shape, (Type){header->dtype, false});
    const Value *stored = graph_add_value(graph, NODE_INPUT, NULL, 0, (Type){header->dtype}, shape);
    stored->source->node->input = index;
    stored->source->node->stored_dtype = header->stored_dtype;
    if (header->chunk.rank > 0)
        stored->source->node->chunk = graph_shape(graph, &header->chunk);
    if (header->sparse)
        mark_sparse(graph, stored->source->node, header);
    return stored;
}

static bool check_declared_shape(Graph *graph, const Input *input, const Shape *shape) {
    if (!input->has_shape || shape_equal(shape, &input->shape))
        return true;
    graph_error(graph, input->shape_span, "input '%s' has shape %s, not %s", input->name.text,
                shape_text(shape).chars, shape_text(&input->shape).chars);
    Shape reversed = shape_reversed(shape);
    if (shape_equal(&reversed, &input->shape))
        graph_hint(graph, "it would fit in the other 'order'; Fortran, Julia and R write 'column'");
    return false;
}

static void check_none(Graph *graph, const Input *input, const Value *offending, const char *fault,
                       const Value *subject) {
    Check check = {.status = STATUS_INVALID,
                   .message = arena_format(graph->arena, "input '%s' %s", input->name.text, fault),
                   .unit = "element"};
    build_check_none(graph, offending, check, subject);
}

// True where a conversion loses more than digits.
static const Value *out_of_range(Graph *graph, const Value *stored, DType to) {
    if (dtype_is_inexact(to)) {
        if (!dtype_is_inexact(value_dtype(stored)) || dtype_real_part(to) != DTYPE_FLOAT32)
            return NULL;
        // Negated, so that the job cannot share this conversion and make all of it stored and read.
        const Value *converted = build_cast(graph, build_negate(graph, stored), (Type){to, false});
        return build_less(graph, build_is_finite(graph, converted), build_is_finite(graph, stored));
    }
    if (to == DTYPE_BOOL || dtype_promote(to, value_dtype(stored)) == to)
        return NULL;
    double bound = to == DTYPE_INT32 ? 0x1p31 : 0x1p63;
    const Value *within =
        build_and(graph, build_less_equal(graph, build_real(graph, -bound), stored),
                  build_less(graph, stored, build_real(graph, bound)));
    return build_not(graph, within);
}

static const Value *convert(Graph *graph, const Input *input, const Value *stored) {
    DType from = value_dtype(stored);
    if (!input->has_dtype || input->dtype == from)
        return stored;
    if (dtype_is_complex(from) && !dtype_is_complex(input->dtype))
        return graph_fail(graph,
                          "input '%s' is %s, and reading it as %s would drop its imaginary part",
                          input->name.text, dtype_names[from], dtype_names[input->dtype]);
    Type type = {input->dtype, false};
    const Value *offending = out_of_range(graph, stored, input->dtype);
    if (offending)
        check_none(graph, input, offending,
                   arena_format(graph->arena, "holds values that do not fit in %s",
                                dtype_names[input->dtype]),
                   stored);
    return build_cast(graph, stored, type);
}

// A large element must not excuse small rows, whose products would change when the rewriter takes
// the matrix for its transpose. Rows that came from cancellation may have lost half their digits.
static const Value *allowed_gaps(Graph *graph, const Value *matrix) {
    double epsilon = dtype_epsilon(value_dtype(matrix));
    int rank = matrix->shape->rank;
    const Value *magnitudes =
        build_zero_unless(graph, build_is_finite(graph, matrix), build_abs(graph, matrix));
    const Value *rows = build_reduce(graph, REDUCTION_MAX, magnitudes, 1U << (rank - 1));
    const Value *largest = build_reduce(graph, REDUCTION_MAX, rows, 1U << (rank - 2));
    const Value *by_largest = build_multiply(graph, value_append_axes(graph, largest, 2),
                                             build_real(graph, SYMMETRY_EPSILONS * epsilon));
    const Value *roots = value_append_axes(graph, build_sqrt(graph, rows), 1);
    const Value *by_rows =
        build_multiply(graph, build_multiply(graph, roots, build_real(graph, sqrt(epsilon))),
                       value_transpose(graph, roots));
    return build_minimum(graph, by_largest, by_rows);
}

static const Value *asymmetric(Graph *graph, const Value *matrix) {
    const Value *mirrored = value_adjoint(graph, matrix);
    if (!dtype_is_inexact(value_dtype(matrix)))
        return build_not_equal(graph, matrix, mirrored);
    const Value *allowed = allowed_gaps(graph, matrix);
    const Value *gap = build_abs(graph, build_subtract(graph, matrix, mirrored));
    const Value *one_finite =
        build_not_equal(graph, build_is_finite(graph, matrix), build_is_finite(graph, mirrored));
    const Value *is_wide = build_less(graph, allowed, gap);
    // This shows that only the entries of a sparse matrix can offend.
    if (value_is_sparse(matrix))
        is_wide = build_and(graph, is_wide, build_less(graph, build_integer(graph, 0), gap));
    return build_or(graph, is_wide, one_finite);
}

static const Value *misplaced(Graph *graph, const Value *matrix, Structure structure) {
    const Value *numbers = build_diagonal_numbers(graph, matrix->shape);
    const Value *zero = build_integer(graph, 0);
    const Value *outside = structure == STRUCTURE_LOWER   ? build_less(graph, zero, numbers)
                           : structure == STRUCTURE_UPPER ? build_less(graph, numbers, zero)
                                                          : build_not_equal(graph, numbers, zero);
    return build_and(graph, outside, build_not_equal(graph, matrix, zero));
}

static const Traits declared_traits[STRUCTURE_NONE] = {
    [STRUCTURE_SYMMETRIC] = TRAIT_HERMITIAN, [STRUCTURE_SPD] = TRAIT_HERMITIAN | TRAIT_DEFINITE,
    [STRUCTURE_LOWER] = TRAIT_LOWER,         [STRUCTURE_UPPER] = TRAIT_UPPER,
    [STRUCTURE_DIAGONAL] = TRAIT_DIAGONAL,
};

static bool check_structure(Graph *graph, const Input *input, const Value *stored) {
    if (input->structure == STRUCTURE_NONE)
        return true;
    const Shape *shape = stored->shape;
    const char *name = structure_names[input->structure];
    bool symmetric = input->structure == STRUCTURE_SYMMETRIC || input->structure == STRUCTURE_SPD;
    if (shape->rank < 2 || (symmetric && shape_rows(shape) != shape_columns(shape)))
        return graph_fail(graph, "input '%s' has shape %s, so it cannot be %s", input->name.text,
                          shape_text(shape).chars, name);
    check_none(graph, input,
               symmetric ? asymmetric(graph, stored) : misplaced(graph, stored, input->structure),
               arena_format(graph->arena, "is declared %s, but %s", name,
                            symmetric ? "is not symmetric" : "is not zero elsewhere"),
               stored);
    meaning_declare(graph, stored, declared_traits[input->structure]);
    return true;
}

const Value *infer_input(Graph *graph, const Input *input, int index, const InputHeader *header) {
    InputHeader known = *header;
    if (input->values)
        known = (InputHeader){true, input->dtype, input->values_shape, ORDER_ROW};
    Order order = input->has_order ? input->order : known.order;
    if (!known.found && input->has_shape)
        known = (InputHeader){true, input->dtype,
                              order == ORDER_COLUMN ? shape_reversed(&input->shape) : input->shape,
                              order};
    if (input->broken || !known.found)
        return NULL;
    const Value *stored = stored_value(graph, index, &known);
    stored = order == ORDER_COLUMN ? value_reverse_axes(graph, stored) : stored;
    if (input->has_shape && input->shape.rank == 0)
        stored = value_as_scalar(graph, stored);
    if (!check_declared_shape(graph, input, stored->shape) ||
        !check_structure(graph, input, stored))
        return NULL;
    const Value *value = convert(graph, input, stored);
    return value ? value_inherit_column(graph, value, &(Value){.column_from_input = true}) : NULL;
}
