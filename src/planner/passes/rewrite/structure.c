// Infers which matrices are triangular, diagonal, symmetric or positive definite.
//
// A zero stays a zero under a scaling even by NaN or Inf, since the scaling spoils the diagonal
// too.
#include "planner/passes/rewrite/rewriter.h"

enum {
    MIRRORED = TRAIT_SYMMETRIC | TRAIT_HERMITIAN,
    MAX_CONGRUENCE_FACTORS = 12, // the factors that are searched for the form B @ M @ B.H
};

static Traits transposed(Traits traits) {
    return (traits & ~(Traits)TRAIT_DIAGONAL) | (traits & TRAIT_LOWER ? TRAIT_UPPER : 0) |
           (traits & TRAIT_UPPER ? TRAIT_LOWER : 0);
}

// Adds what follows, and drops what a matrix of this shape cannot be.
static Traits completed(Traits traits, const Shape *shape, DType dtype) {
    if (shape_rows(shape) != shape_columns(shape))
        return traits & TRAIT_DIAGONAL;
    if (traits_have(traits, TRAIT_DIAGONAL))
        traits |= TRAIT_SYMMETRIC;
    if (traits_have(traits, TRAIT_IDENTITY))
        traits |= MIRRORED | TRAIT_DEFINITE;
    return !dtype_is_complex(dtype) && (traits & MIRRORED) ? traits | MIRRORED : traits;
}

static bool is_uniform(const Value *value) {
    return !matrix_varies_along(value, -1) && !matrix_varies_along(value, -2);
}

static bool is_real(const Value *value) {
    const Node *node = value->source->node;
    Scalar constant;
    if (value_kind(value) != KIND_COMPLEX)
        return true;
    if (value_constant(value, &constant))
        return scalar_is(constant, scalar_convert(constant, DTYPE_FLOAT64).value.real);
    return node->kind == NODE_SCALAR && node->op == SCALAR_CAST &&
           value_kind(node->operands.items[0]) != KIND_COMPLEX;
}

// A computed scale is taken to be positive, as weights and variances are.
static bool may_be_positive(const Value *value) {
    Scalar constant;
    return is_real(value) && !(value_constant(value, &constant) &&
                               scalar_convert(constant, DTYPE_FLOAT64).value.real < 0);
}

static Traits uniform_traits(const Value *value) {
    Scalar constant;
    bool is_zero = value_constant(value, &constant) && scalar_is(constant, 0);
    return TRAIT_SYMMETRIC | (is_zero ? TRAIT_DIAGONAL : 0) |
           (is_real(value) ? TRAIT_HERMITIAN : 0) | (may_be_positive(value) ? TRAIT_DEFINITE : 0);
}

Traits structure_of(Rewriter *rewriter, const Value *value) {
    int rank = value->shape->rank;
    if (rank < 2)
        return 0;
    if (is_uniform(value))
        return completed(uniform_traits(value), value->shape, value_dtype(value));
    const RewriteFacts *facts = facts_of(rewriter, value);
    if (!facts->traits || value->source != value->source->node->results)
        return 0;
    for (int axis = 0; axis < value->source->shape->rank; axis++) {
        bool is_matrix_axis = axis == facts->row_axis || axis == facts->column_axis;
        if (is_matrix_axis != (value->map[axis].axis >= rank - 2))
            return 0;
    }
    // A block on the diagonal has the traits of the whole.
    AxisSource rows = value->map[facts->row_axis];
    AxisSource columns = value->map[facts->column_axis];
    if (rows.axis == columns.axis || rows.start != columns.start || rows.step != columns.step ||
        rows.step <= 0)
        return 0;
    return completed(rows.axis < columns.axis ? facts->traits : transposed(facts->traits),
                     value->shape, value_dtype(value));
}

void structure_learn(Rewriter *rewriter, const Value *matrix, Traits traits) {
    int rank = matrix->shape->rank;
    if (rank < 2 || !value_is_whole(matrix) || matrix->source != matrix->source->node->results)
        return;
    int axes[2] = {NO_AXIS, NO_AXIS};
    for (int axis = 0; axis < matrix->source->shape->rank; axis++)
        if (matrix->map[axis].axis >= rank - 2)
            axes[matrix->map[axis].axis - (rank - 2)] = axis;
    if (axes[0] == NO_AXIS || axes[1] == NO_AXIS)
        return;
    RewriteFacts *facts = facts_of(rewriter, matrix);
    facts->traits =
        completed(traits | structure_of(rewriter, matrix), matrix->shape, value_dtype(matrix));
    facts->row_axis = axes[0];
    facts->column_axis = axes[1];
}

bool structure_matches(Rewriter *rewriter, const Value *a, Trans trans, const Value *b) {
    if (a->source != b->source)
        return false;
    Traits traits = structure_of(rewriter, a);
    return trans_matches(a, trans, b) ||
           ((traits & TRAIT_SYMMETRIC) && trans_matches(a, trans ^ TRANS_TRANSPOSE, b)) ||
           ((traits & TRAIT_HERMITIAN) && trans_matches(a, trans ^ TRANS_ADJOINT, b));
}

int structure_scaled_operand(const Node *node) {
    if (node->kind != NODE_SCALAR || (node->op != SCALAR_MULTIPLY && node->op != SCALAR_DIVIDE))
        return -1;
    int64_t first = value_distinct_count(node->operands.items[0]);
    int64_t second = value_distinct_count(node->operands.items[1]);
    if (second < shape_count(node->results[0].shape) && second <= first)
        return 0;
    return first < second && node->op == SCALAR_MULTIPLY ? 1 : -1;
}

static Traits scaled_traits(Rewriter *rewriter, const Node *node) {
    int scaled = structure_scaled_operand(node);
    if (scaled < 0 || !matrix_is_line(node->operands.items[1 - scaled]))
        return 0;
    const Value *scale = node->operands.items[1 - scaled];
    Traits traits = structure_of(rewriter, node->operands.items[scaled]);
    Traits kept = TRAIT_DIAGONAL;
    if (is_uniform(scale) || traits_have(traits, TRAIT_DIAGONAL))
        kept |= uniform_traits(scale);
    return traits & kept;
}

static Traits sum_traits(Rewriter *rewriter, const Node *node) {
    const Value *a = node->operands.items[0];
    const Value *b = node->operands.items[1];
    Traits first = structure_of(rewriter, a);
    Traits second = structure_of(rewriter, b);
    Traits both = first & second & ~(Traits)TRAIT_UNIT;
    if (node->op == SCALAR_ADD)
        return both | (trans_matches(a, TRANS_TRANSPOSE, b) ? TRAIT_SYMMETRIC : 0) |
               (trans_matches(a, TRANS_ADJOINT, b) ? TRAIT_HERMITIAN : 0);
    // A difference may be nothing but the rounding by which its terms are not symmetric.
    bool shifts = traits_have(first, TRAIT_DIAGONAL) || traits_have(second, TRAIT_DIAGONAL);
    return both & (TRAIT_DIAGONAL | (shifts ? MIRRORED : 0));
}

static Traits selected_traits(Rewriter *rewriter, const Node *node) {
    const Value *chosen = node->operands.items[1];
    Traits mask = structure_of(rewriter, node->operands.items[0]);
    Traits first = structure_of(rewriter, chosen);
    Traits second = structure_of(rewriter, node->operands.items[2]);
    Traits traits = (mask | first) & second & TRAIT_DIAGONAL;
    if (traits_have(traits, TRAIT_DIAGONAL) && may_be_positive(chosen))
        traits |= TRAIT_HERMITIAN | TRAIT_DEFINITE;
    return traits;
}

static Traits elementwise_traits(Rewriter *rewriter, const Node *node) {
    const Value *first = node->operands.items[0];
    switch (node->op) {
    case SCALAR_CAST: {
        // What is symmetric to single precision is not so to double.
        DType from = dtype_real_part(value_dtype(first));
        bool keeps = !dtype_is_inexact(from) || from == dtype_real_part(node->results[0].dtype) ||
                     structure_is_diagonal(rewriter, first);
        return structure_of(rewriter, first) & (keeps ? ~0U : ~(Traits)MIRRORED);
    }
    case SCALAR_CONJ:
        return structure_of(rewriter, first);
    case SCALAR_NEGATE:
        return structure_of(rewriter, first) & (TRAIT_DIAGONAL | MIRRORED);
    case SCALAR_SQRT:
    case SCALAR_ABS:
        return structure_of(rewriter, first) & TRAIT_DIAGONAL;
    case SCALAR_ADD:
    case SCALAR_SUBTRACT:
        return sum_traits(rewriter, node);
    case SCALAR_WHERE:
        return selected_traits(rewriter, node);
    default:
        return scaled_traits(rewriter, node);
    }
}

typedef struct CongruenceFactor {
    const Value *value;
    Trans trans;
    bool inverted;
} CongruenceFactor;

typedef struct Congruence {
    CongruenceFactor layers[MAX_CONGRUENCE_FACTORS];
    int count, budget;
    Traits possible;
    bool keeps_scales; // a scaled matrix is a factor of its own
} Congruence;

// Lists the factors of the transposed or conjugated value. False if there are too many.
static bool peel(Congruence *congruence, const Value *value, Trans trans) {
    const Node *node = value->source->node;
    const Meaning *solution = meaning_of(value->source, MEANING_SOLUTION);
    int scaled = structure_scaled_operand(node);
    Trans own = TRANS_NONE;
    if (congruence->count == MAX_CONGRUENCE_FACTORS || --congruence->budget < 0)
        return false;
    bool opens = trans_of(value, &own);
    own ^= trans;
    bool swapped = own & TRANS_TRANSPOSE;
    if (opens && node_is_product(node))
        return peel(congruence, node->operands.items[swapped], own) &&
               peel(congruence, node->operands.items[1 - swapped], own);
    if (opens && solution && !swapped) {
        congruence->layers[congruence->count++] = (CongruenceFactor){solution->matrix, own, true};
        return peel(congruence, solution->right, own);
    }
    if (opens && scaled >= 0 && !congruence->keeps_scales &&
        matrix_is_line(node->operands.items[1 - scaled])) {
        const Value *scale = node->operands.items[1 - scaled];
        congruence->possible &= uniform_traits(scale) & (is_uniform(scale) ? ~0U : TRAIT_DEFINITE);
        return peel(congruence, node->operands.items[scaled], own);
    }
    congruence->layers[congruence->count++] = (CongruenceFactor){value, trans};
    return true;
}

// A layer without a value is a diagonal matrix, which matches no other.
static Traits congruence_traits(Rewriter *rewriter, const Congruence *congruence) {
    Traits traits = congruence->possible;
    const CongruenceFactor *left = congruence->layers;
    const CongruenceFactor *right = left + congruence->count - 1;
    for (; left < right && traits; left++, right--) {
        Trans between = left->trans ^ right->trans;
        if (left->inverted != right->inverted || !left->value || !right->value)
            return 0;
        if (!structure_matches(rewriter, left->value, between ^ TRANS_TRANSPOSE, right->value))
            traits &= ~(Traits)TRAIT_SYMMETRIC;
        if (!structure_matches(rewriter, left->value, between ^ TRANS_ADJOINT, right->value))
            traits &= TRAIT_SYMMETRIC;
    }
    if (left != right)
        return traits;
    return traits & (left->value ? structure_of(rewriter, left->value) : TRAIT_SYMMETRIC);
}

static Traits sandwich_traits(Rewriter *rewriter, const Node *node) {
    Congruence congruence = {.budget = 3 * MAX_CONGRUENCE_FACTORS,
                             .possible = MIRRORED | TRAIT_DEFINITE};
    if (!peel(&congruence, node->operands.items[0], TRANS_NONE) ||
        !peel(&congruence, node->operands.items[1], TRANS_NONE))
        return 0;
    return congruence_traits(rewriter, &congruence);
}

bool structure_is_symmetric_chain(Rewriter *rewriter, const Value *const *factors, int count) {
    Congruence congruence = {
        .budget = 3 * MAX_CONGRUENCE_FACTORS, .possible = TRAIT_SYMMETRIC, .keeps_scales = true};
    for (int i = 0; i < count; i++) {
        if (congruence.count == MAX_CONGRUENCE_FACTORS ||
            (factors[i] && !peel(&congruence, factors[i], TRANS_NONE)))
            return false;
        congruence.count += !factors[i];
    }
    return congruence_traits(rewriter, &congruence) != 0;
}

static Traits infer(Rewriter *rewriter, const Node *node) {
    const Result *result = &node->results[0];
    const Meaning *inverse = meaning_of(result, MEANING_INVERSE);
    if (inverse)
        return structure_of(rewriter, inverse->matrix) &
               (inverse->solver.factors.failed ? TRAIT_DEFINITE : ~0U);
    if (node->kind == NODE_SCALAR)
        return elementwise_traits(rewriter, node);
    if (!node_is_product(node) || shape_rows(result->shape) != shape_columns(result->shape))
        return 0;
    const Value *const *operands = node->operands.items;
    Traits zeros =
        structure_of(rewriter, operands[0]) & structure_of(rewriter, operands[1]) & TRAIT_DIAGONAL;
    return (matrix_is_square(operands[0]) ? zeros : 0) | sandwich_traits(rewriter, node);
}

void structure_infer(Rewriter *rewriter, const Node *node) {
    RewriteFacts *facts = rewriter_facts(rewriter, node);
    Result *result = &node->results[0];
    if (facts->is_inferred || result->shape->rank < 2)
        return;
    facts->is_inferred = true;
    const Meaning *declared = meaning_of(result, MEANING_DECLARED);
    Value whole = {result, result->shape, value_identity_map};
    Traits traits = declared ? declared->traits : infer(rewriter, node);
    // An identity may be dropped, and a step that is pinned may not.
    if (node_is_fixed(node))
        traits &= ~(Traits)TRAIT_UNIT;
    structure_learn(rewriter, declared ? declared->matrix : &whole, traits);
}

bool structure_is_definite_lu(Rewriter *rewriter, const Node *node) {
    return node_is_primitive(node, PRIMITIVE_GETRF) && !node_is_fixed(node) &&
           !meaning_of(node->results, MEANING_LU_FACTORS) &&
           (structure_of(rewriter, node->operands.items[0]) & TRAIT_DEFINITE);
}
