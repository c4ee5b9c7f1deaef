// Polynomial identity testing: elements (i, j) and (j, i) are evaluated modulo a prime, with
// arbitrary numbers for i and j and hashes for whatever is no sum or product. Formulas that differ
// give equal numbers about once in 2^31.
#include "planner/frontend/functions/symmetry.h"

#include "base/hash.h"
#include "ir/graph/body.h"
#include "ir/graph/meaning.h"
#include "ir/graph/trans.h"

#define PRIME UINT64_C(0x7fffffff)

enum {
    MAX_DEPTH = 16,   // below which a node is taken as given
    MAX_VISITS = 600, // so that planning stays linear in the size of a job
    SUMMED_TERMS = 2, // stand for all those of a sum; with one, every matrix within is symmetric
};

typedef struct Element {
    uint64_t index[SHAPE_MAX_RANK];
    bool conjugated;
    int depth;
} Element;

static uint64_t mix(uint64_t a, uint64_t b) {
    return hash_word(hash_word(HASH_START, (int64_t)a), (int64_t)b) % PRIME;
}

static uint64_t residue(int64_t integer) {
    return (uint64_t)(integer % (int64_t)PRIME + (int64_t)PRIME) % PRIME;
}

static uint64_t evaluate(const Value *value, Element element, int *visits);

// The element of the source that a value shows.
static Element in_source(const Value *value, const Element *element) {
    Element own = {.conjugated = value_kind(value) == KIND_COMPLEX &&
                                 element->conjugated != value->conjugated,
                   .depth = element->depth + 1};
    for (int axis = 0; axis < value->source->shape->rank; axis++) {
        AxisSource from = value->map[axis];
        bool moves = from.axis != NO_AXIS && value->shape->sizes[from.axis] > 1;
        own.index[axis] =
            (residue(from.start) + (moves ? residue(from.step) * element->index[from.axis] : 0)) %
            PRIME;
    }
    return own;
}

static bool is_declared_hermitian(const Result *result) {
    const Meaning *declared = meaning_of(result, MEANING_DECLARED);
    return declared && (declared->traits & TRAIT_HERMITIAN) &&
           trans_of(declared->matrix, &(Trans){0});
}

static uint64_t evaluate_given(const Result *result, Element element) {
    int rank = result->shape->rank;
    if (is_declared_hermitian(result) && element.index[rank - 2] < element.index[rank - 1]) {
        uint64_t row = element.index[rank - 2];
        element.index[rank - 2] = element.index[rank - 1];
        element.index[rank - 1] = row;
        element.conjugated ^= dtype_is_complex(result->dtype);
    }
    uint64_t hash = mix(mix((uint64_t)result->node->id, (uint64_t)(result - result->node->results)),
                        element.conjugated);
    for (int axis = 0; axis < rank; axis++)
        hash = mix(hash, element.index[axis]);
    return hash;
}

// Whole numbers are themselves, so that -1 * x is -x.
static uint64_t evaluate_constant(Scalar constant, bool conjugated) {
    double real = scalar_as_real(constant);
    if (scalar_is(constant, real) && real > -1e9 && real < 1e9 && real == (double)(int64_t)real)
        return residue((int64_t)real);
    Scalar wide = scalar_convert(constant, DTYPE_COMPLEX128);
    uint64_t hash = hash_bytes(HASH_START, &wide.value.pair, sizeof wide.value.pair);
    return mix(hash, conjugated && !scalar_is(constant, real));
}

static uint64_t evaluate_scalar(const Node *node, Element element, int *visits) {
    uint64_t x[SCALAR_MAX_ARITY] = {0};
    element.conjugated ^= node->op == SCALAR_CONJ;
    for (int i = 0; i < node->operands.count; i++)
        x[i] = evaluate(node->operands.items[i], element, visits);
    uint64_t difference = (x[0] + PRIME - x[1]) % PRIME;
    switch (node->op) {
    case SCALAR_CAST:
    case SCALAR_CONJ:
        return x[0];
    case SCALAR_ADD:
        return (x[0] + x[1]) % PRIME;
    case SCALAR_SUBTRACT:
        return difference;
    case SCALAR_NEGATE:
        return (PRIME - x[0]) % PRIME;
    case SCALAR_MULTIPLY:
        return x[0] * x[1] % PRIME;
    case SCALAR_DIVIDE:
        return x[0] * mix(node->op, x[1]) % PRIME;
    case SCALAR_EQUAL:
    case SCALAR_NOT_EQUAL:
        return mix(node->op, difference * difference % PRIME);
    case SCALAR_ABS:
    case SCALAR_COS:
        return mix(mix(node->op, element.conjugated), x[0] * x[0] % PRIME);
    default:
        if (node->op == SCALAR_POWER && x[1] == 2)
            return x[0] * x[0] % PRIME;
        return mix(mix(mix(mix(node->op, element.conjugated), x[0]), x[1]), x[2]);
    }
}

static uint64_t evaluate_product(const Node *node, Element element, int *visits) {
    int rank = node->results[0].shape->rank;
    uint64_t sum = 0;
    for (uint64_t term = 0; term < SUMMED_TERMS; term++) {
        Element left = element;
        Element right = element;
        left.index[rank - 1] = right.index[rank - 2] =
            mix((uint64_t)shape_columns(node->operands.items[0]->shape), term);
        sum += evaluate(node->operands.items[0], left, visits) *
               evaluate(node->operands.items[1], right, visits) % PRIME;
    }
    return sum % PRIME;
}

static uint64_t evaluate_sum(const Node *node, const Element *element, int *visits) {
    const Value *terms = node->operands.items[0];
    uint64_t sum = 0;
    for (uint64_t term = 0; term < SUMMED_TERMS; term++) {
        Element own = *element;
        for (int axis = 0, kept = 0; axis < terms->shape->rank; axis++)
            own.index[axis] = axes_have(node->reduced, axis)
                                  ? mix((uint64_t)terms->shape->sizes[axis], term)
                                  : element->index[kept++];
        sum += evaluate(terms, own, visits);
    }
    return sum % PRIME;
}

static uint64_t evaluate(const Value *value, Element element, int *visits) {
    const Node *node = value->source->node;
    element = in_source(value, &element);
    if (node->kind == NODE_CONSTANT)
        return evaluate_constant(node->constant, element.conjugated);
    if (node->kind == NODE_IOTA)
        return element.index[0];
    bool opens = ++*visits < MAX_VISITS && element.depth < MAX_DEPTH &&
                 !is_declared_hermitian(value->source);
    if (opens && node->kind == NODE_SCALAR)
        return evaluate_scalar(node, element, visits);
    if (opens && node_is_gemm(node) && node->call->settings.scaling == SCALING_NONE)
        return evaluate_product(node, element, visits);
    // Two terms cannot stand for a sum over several axes, which may pair them in any way.
    if (opens && node->kind == NODE_REDUCE && node->reduction == REDUCTION_SUM &&
        (node->reduced & (node->reduced - 1)) == 0)
        return evaluate_sum(node, &element, visits);
    return evaluate_given(value->source, element);
}

bool symmetry_is_evident(const Value *matrix) {
    int rank = matrix->shape->rank;
    Element element = {0};
    for (int axis = 0; axis < rank; axis++)
        element.index[axis] = mix(PRIME, (uint64_t)axis);
    Element mirror = element;
    mirror.index[rank - 2] = element.index[rank - 1];
    mirror.index[rank - 1] = element.index[rank - 2];
    mirror.conjugated = true;
    return evaluate(matrix, element, &(int){0}) == evaluate(matrix, mirror, &(int){0});
}

// Sets of triangles, with a bit for each.
static unsigned updated_triangles(const Value *matrix, int *visits) {
    const Node *node = matrix->source->node;
    Trans trans = TRANS_NONE;
    if (++*visits > MAX_DEPTH || !trans_of(matrix, &trans))
        return 0;
    const Meaning *update = meaning_of(matrix->source, MEANING_UPDATE);
    unsigned found = 0;
    if (update) {
        found = 1U << (update->traits == TRAIT_UPPER ? TRIANGLE_UPPER : TRIANGLE_LOWER);
    } else if (node->kind == NODE_FINAL) {
        found = updated_triangles(node->operands.items[FINAL_NEXT], visits);
    } else if (node->kind == NODE_SCALAR) {
        // A product with another full matrix may be a mask that picks the other triangle.
        bool adds = node->op == SCALAR_ADD || node->op == SCALAR_SUBTRACT;
        bool scales = node->op == SCALAR_MULTIPLY || node->op == SCALAR_DIVIDE;
        for (int i = 0; i < node->operands.count; i++)
            if (adds || node->op == SCALAR_CAST || node->op == SCALAR_NEGATE ||
                (scales && matrix_is_line(node->operands.items[1 - i])))
                found |= updated_triangles(node->operands.items[i], visits);
    }
    return trans & TRANS_TRANSPOSE ? (found >> 1 | found << 1) & 3 : found;
}

Triangle symmetry_updated_triangle(const Value *matrix) {
    unsigned found = updated_triangles(matrix, &(int){0});
    return found == 1U << TRIANGLE_LOWER   ? TRIANGLE_LOWER
           : found == 1U << TRIANGLE_UPPER ? TRIANGLE_UPPER
                                           : TRIANGLE_UNKNOWN;
}
