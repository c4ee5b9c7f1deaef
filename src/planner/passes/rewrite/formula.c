// Reads a formula from the graph. Transposes go down to the factors and constants come out of them.
#include "planner/passes/rewrite/formula.h"

#include <complex.h>
#include <limits.h>

// A part of a chain that is still to be read.
typedef struct PendingFactor {
    const Value *value; // or NULL, for a factor that is ready
    bool in_product;
    bool is_scaled; // by a computed scale, which may not move into it
    Factor factor;
    int precedence; // as for its first factor
    int enclosing;  // the precedence of the product that it is in
} PendingFactor;

typedef struct TermReader {
    Algebra *algebra;
    Term term;
    int precedence;            // the lowest since the term's last factor
    LIST(PendingFactor) stack; // the leftmost is on top
} TermReader;

static Term read_term(Algebra *algebra, const Value *value, bool in_product);

Factor factor_of_matrix(Graph *graph, const Value *matrix) {
    const Node *node = matrix->source->node;
    matrix = matrix_unbroadcast(graph, matrix);
    return (Factor){
        .value = matrix, .shape = *matrix->shape, .varies = node->varies, .level = node->level};
}

Factor factor_of_product(const Factor *left, const Factor *right) {
    Shape batch = shape_leading(&left->shape, 2);
    Shape other = shape_leading(&right->shape, 2);
    shape_broadcast(&batch, &other, &batch);
    Shape size = shape_matrix(shape_rows(&left->shape), shape_columns(&right->shape));
    return (Factor){.shape = shape_join(batch, size),
                    .varies = left->varies | right->varies,
                    .level = (int)larger(left->level, right->level)};
}

Factor factor_of_sum(Sum *sum) {
    Factor whole = sum->terms.items[0].factors.items[0];
    LIST_EACH(term, sum->terms)
        LIST_EACH(factor, term->factors)
            whole = factor_of_product(&whole, factor);
    whole.kind = FACTOR_SUM;
    whole.sum = sum;
    return whole;
}

static Factor factor_of_diagonal(Graph *graph, const Value *column, bool divides) {
    Factor factor = factor_of_matrix(graph, column);
    factor.kind = FACTOR_DIAGONAL;
    factor.divides = divides;
    factor.shape.sizes[factor.shape.rank - 1] = shape_rows(&factor.shape);
    return factor;
}

bool factor_is_identity(const Factor *factor) {
    Scalar constant;
    return factor->kind == FACTOR_DIAGONAL && value_constant(factor->value, &constant) &&
           scalar_is(constant, 1);
}

static void append(Arena *arena, Term *term, const Factor *factor) {
    if (term->factors.count > 0 && factor_is_identity(factor))
        return;
    if (term->factors.count == 1 && factor_is_identity(&term->factors.items[0]))
        term->factors.count = 0;
    LIST_PUSH(arena, term->factors, *factor);
}

Term term_extended(Arena *arena, const Term *term, const Factor *factor, bool on_the_left) {
    Term extended = {term->coefficient};
    Factor added = *factor;
    added.precedence = 0;
    if (on_the_left)
        append(arena, &extended, &added);
    LIST_EACH(own, term->factors) {
        Factor kept = *own;
        kept.precedence = own == term->factors.items ? 0 : own->precedence;
        append(arena, &extended, &kept);
    }
    if (!on_the_left)
        append(arena, &extended, &added);
    return extended;
}

bool sum_has_inverse(const Sum *sum) {
    LIST_EACH(term, sum->terms)
        LIST_EACH(factor, term->factors)
            if (factor->kind == FACTOR_INVERSE ||
                (factor->kind == FACTOR_SUM && sum_has_inverse(factor->sum)))
                return true;
    return false;
}

int term_thinnest(const Term *term) {
    const Factor *factors = term->factors.items;
    int thinnest = 0;
    int64_t least = shape_rows(&factors->shape);
    for (int i = 0; i < term->factors.count; i++) {
        if (shape_columns(&factors[i].shape) < least) {
            least = shape_columns(&factors[i].shape);
            thinnest = i + 1;
        }
    }
    return thinnest;
}

bool coefficient_is_moderate(double _Complex coefficient, DType dtype) {
    double limit = dtype_is_single(dtype) ? 0x1p24 : 0x1p53;
    return cabs(coefficient) <= limit && cabs(coefficient) >= 1 / limit;
}

static bool take_constant(TermReader *reader, const Value *scale, bool divides) {
    Scalar constant;
    if (!value_constant(scale, &constant))
        return false;
    double _Complex number = scalar_convert(constant, DTYPE_COMPLEX128).value.pair;
    double _Complex coefficient =
        divides ? reader->term.coefficient / number : reader->term.coefficient * number;
    if (!coefficient_is_moderate(coefficient, reader->algebra->formula->dtype))
        return false;
    reader->term.coefficient = coefficient;
    return true;
}

static void push(TermReader *reader, PendingFactor pending) {
    LIST_PUSH(reader->algebra->rewriter->scratch, reader->stack, pending);
}

static void take_factor(TermReader *reader, Factor factor, int precedence) {
    factor.precedence = (int)smaller(reader->precedence, precedence);
    reader->precedence = factor_is_identity(&factor) ? factor.precedence : INT_MAX;
    append(reader->algebra->rewriter->scratch, &reader->term, &factor);
}

static bool may_be_exact(const Algebra *algebra, const Node *node) {
    return algebra->nodes[node->id].factor_count <= MAX_EXACT_FACTORS;
}

// A scaling or an outer product has no sum that could cancel, and a Gram matrix is as large as its
// terms. So those need to come first only as part of the product that they are in.
static int precedence_of(Algebra *algebra, const Node *product, int enclosing) {
    const Value *left = product->operands.items[0];
    const Value *right = product->operands.items[1];
    if (!may_be_exact(algebra, product))
        return 0;
    bool cannot_cancel = shape_columns(left->shape) == 1 ||
                         structure_is_diagonal(algebra->rewriter, left) ||
                         structure_is_diagonal(algebra->rewriter, right) ||
                         trans_matches(left, TRANS_ADJOINT, right);
    return enclosing + !cannot_cancel;
}

static Role open_role(const Algebra *algebra, const Node *node) {
    if (node->id >= algebra->node_count)
        return ROLE_NONE;
    const FormulaNode *entry = &algebra->nodes[node->id];
    return entry->is_inlined || node == algebra->formula->root ? entry->role : ROLE_NONE;
}

static void inline_node(Algebra *algebra, Node *node) {
    FormulaRegion *formula = algebra->formula;
    LIST_PUSH(algebra->rewriter->scratch, formula->inlined, node);
    graph_use_level(algebra->graph, node_own_level(node));
    // The node disappears only if every user's formula is rebuilt.
    formula->is_mandatory |=
        node != formula->root && rewriter_facts(algebra->rewriter, node)->uses > 1;
}

static bool read_scaling(TermReader *reader, PendingFactor pending) {
    Graph *graph = reader->algebra->graph;
    const Node *node = pending.value->source->node;
    int index = node->op == SCALAR_NEGATE ? 0 : structure_scaled_operand(node);
    if (index < 0)
        return false;
    PendingFactor scaled = {matrix_operand_through(graph, pending.value, index), pending.in_product,
                            pending.is_scaled, .precedence = pending.precedence,
                            .enclosing = pending.enclosing};
    if (node->op == SCALAR_NEGATE) {
        reader->term.coefficient = -reader->term.coefficient;
        push(reader, scaled);
        return true;
    }
    const Value *scale = matrix_operand_through(graph, pending.value, 1 - index);
    bool divides = node->op == SCALAR_DIVIDE;
    if (!matrix_is_line(scale))
        return false;
    if (take_constant(reader, scale, divides)) {
        push(reader, scaled);
        return true;
    }
    // With the constants before it, this one would be extreme.
    if (value_is_constant(scale))
        return false;
    // Scaling a factor instead would round it before the product cancels, or take it out of range.
    scaled.is_scaled = !pending.in_product;
    bool on_the_left = matrix_varies_along(scale, -2) || (!matrix_varies_along(scale, -1) && index);
    int rank = scale->shape->rank;
    int along = on_the_left ? rank - 1 : rank - 2;
    const Value *line = value_slice(graph, scale, along, 0, 1);
    PendingFactor side = {.factor = factor_of_diagonal(
                              graph, on_the_left ? line : value_transpose(graph, line), divides)};
    // A column times a row is a product of the two.
    if (!divides && matrix_varies_along(scaled.value, along) && matrix_is_line(scaled.value) &&
        matrix_varies_along(scale, on_the_left ? -2 : -1)) {
        side.factor = factor_of_matrix(graph, line);
        const Value *other = value_slice(graph, scaled.value, 2 * rank - 3 - along, 0, 1);
        scaled = (PendingFactor){.factor = factor_of_matrix(graph, other)};
    }
    side.precedence = on_the_left ? pending.precedence : pending.enclosing;
    scaled.precedence = on_the_left ? pending.enclosing : pending.precedence;
    push(reader, on_the_left ? scaled : side);
    push(reader, on_the_left ? side : scaled);
    return true;
}

// Only a sum's first operand joins it, so that the additions keep their order.
static void read_terms(Algebra *algebra, const Value *value, bool in_product, Sum *sum) {
    Graph *graph = algebra->graph;
    Node *node = value->source->node;
    if (open_role(algebra, node) != ROLE_SUM) {
        Term only = read_term(algebra, value, in_product);
        LIST_PUSH(algebra->rewriter->scratch, sum->terms, only);
        return;
    }
    inline_node(algebra, node);
    read_terms(algebra, matrix_operand_through(graph, value, 0), in_product, sum);
    Term last = read_term(algebra, matrix_operand_through(graph, value, 1), in_product);
    last.coefficient = node->op == SCALAR_ADD ? last.coefficient : -last.coefficient;
    LIST_PUSH(algebra->rewriter->scratch, sum->terms, last);
}

static Sum *read_sum(Algebra *algebra, const Value *value, bool in_product) {
    Sum *sum = ARENA_NEW(algebra->rewriter->scratch, Sum, 1);
    read_terms(algebra, value, in_product, sum);
    distribution_decide(algebra, sum,
                        sum->terms.count > 1 && may_be_exact(algebra, value->source->node));
    factoring_apply(algebra, sum);
    return sum;
}

static Factor read_leaf(TermReader *reader, const Value *value) {
    Algebra *algebra = reader->algebra;
    Graph *graph = algebra->graph;
    if (!structure_is_diagonal(algebra->rewriter, value))
        return factor_of_matrix(graph, value);
    const Value *column = value_append_axes(graph, diagonal_extract(algebra->rewriter, value), 1);
    if (take_constant(reader, column, false))
        column =
            build_full(graph, column->shape, (Type){value_dtype(column), false}, scalar_integer(1));
    return factor_of_diagonal(graph, column, false);
}

static void read_next(TermReader *reader, PendingFactor pending) {
    Algebra *algebra = reader->algebra;
    Graph *graph = algebra->graph;
    const Value *value = pending.value;
    Node *node = value->source->node;
    Role role = open_role(algebra, node);
    Trans trans = TRANS_NONE;
    if ((role == ROLE_PRODUCT || role == ROLE_INVERSE) && !trans_of(value, &trans))
        role = ROLE_NONE;
    Factor factor;
    if (role == ROLE_SCALING && read_scaling(reader, pending)) {
        inline_node(algebra, node);
        return;
    }
    if (role == ROLE_PRODUCT && !pending.is_scaled &&
        !(pending.in_product && value->source->bracketed)) {
        inline_node(algebra, node);
        int own = precedence_of(algebra, node, pending.enclosing);
        algebra->formula->may_be_exact |= own > 0;
        for (int i = 0; i < 2; i++) {
            const Value *operand = node->operands.items[trans & TRANS_TRANSPOSE ? i : 1 - i];
            push(reader,
                 (PendingFactor){trans_apply(graph, operand, trans), true,
                                 .precedence = i ? pending.precedence : own, .enclosing = own});
        }
        return;
    }
    if (role == ROLE_PRODUCT || role == ROLE_SUM) {
        factor = factor_of_sum(read_sum(algebra, value, pending.in_product && role == ROLE_SUM));
    } else if (role == ROLE_INVERSE) {
        inline_node(algebra, node);
        factor = factor_of_matrix(graph, value);
        factor.kind = FACTOR_INVERSE;
    } else {
        factor = read_leaf(reader, value);
        if (factor.kind == FACTOR_DIAGONAL && pending.in_product)
            formula_note(algebra, CHANGE_DIAGONAL);
    }
    take_factor(reader, factor, pending.precedence);
}

// With its own stack, since chains may be long.
static Term read_term(Algebra *algebra, const Value *value, bool in_product) {
    TermReader reader = {algebra, {1}};
    read_next(&reader, (PendingFactor){value, in_product});
    while (reader.stack.count > 0) {
        PendingFactor pending = reader.stack.items[--reader.stack.count];
        if (pending.value)
            read_next(&reader, pending);
        else
            take_factor(&reader, pending.factor, pending.precedence);
    }
    return reader.term;
}

Sum *formula_read(Algebra *algebra, const Value *whole) {
    return read_sum(algebra, whole, false);
}
