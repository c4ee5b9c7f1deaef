#include "exec/cpu/progression.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { LEAST_MASKED_ROW = 24 }; // that repays the calls of memset

static const int64_t MODERATE = INT64_C(1) << 48;

static bool is_moderate(int64_t value) {
    return value > -MODERATE && value < MODERATE;
}

bool progression_is_moderate(const Progression *a) {
    return is_moderate(a->first) && is_moderate(a->steps.row_stride) &&
           is_moderate(a->steps.column_stride);
}

bool progression_is_within(const Progression *a, int64_t low, int64_t high) {
    int64_t down = (a->steps.rows - 1) * a->steps.row_stride;
    int64_t along = (a->steps.columns - 1) * a->steps.column_stride;
    return a->first + smaller(down, 0) + smaller(along, 0) >= low &&
           a->first + larger(down, 0) + larger(along, 0) <= high;
}

static bool is_constant(const Progression *a) {
    return a->steps.row_stride == 0 && a->steps.column_stride == 0;
}

static Progression constant_like(const Progression *a, int64_t value) {
    return (Progression){value, {a->steps.rows, a->steps.columns}};
}

// a + factor b
static Progression combine(const Progression *a, int64_t factor, const Progression *b) {
    return (Progression){a->first + factor * b->first,
                         {a->steps.rows, a->steps.columns,
                          a->steps.row_stride + factor * b->steps.row_stride,
                          a->steps.column_stride + factor * b->steps.column_stride}};
}

static bool multiply(const Progression *a, int64_t factor, Progression *result) {
    *result = *a;
    return !__builtin_mul_overflow(a->first, factor, &result->first) &&
           !__builtin_mul_overflow(a->steps.row_stride, factor, &result->steps.row_stride) &&
           !__builtin_mul_overflow(a->steps.column_stride, factor, &result->steps.column_stride);
}

// Where the whole tile has one quotient.
static bool divide(ScalarOp op, const Progression *a, const Progression *b, Progression *result) {
    if (!is_constant(b) || b->first <= 0)
        return false;
    int64_t quotient = a->first / b->first - (a->first % b->first < 0);
    Progression rest = combine(a, -quotient, b);
    *result = op == SCALAR_REMAINDER ? rest : constant_like(a, quotient);
    return progression_is_within(&rest, 0, b->first - 1);
}

// Of two numbers whose difference has this sign.
static bool holds(ScalarOp comparison, int64_t sign) {
    return sign == 0 ? comparison == SCALAR_LESS_EQUAL || comparison == SCALAR_EQUAL
                     : comparison == SCALAR_NOT_EQUAL || (comparison != SCALAR_EQUAL && sign < 0);
}

// Where the same one is the smaller all over the tile.
static bool compare(ScalarOp op, const Progression *a, const Progression *b, Progression *result) {
    Progression gap = combine(a, -1, b);
    bool is_less = gap.first < 0;
    if (op == SCALAR_MINIMUM || op == SCALAR_MAXIMUM)
        *result = is_less == (op == SCALAR_MINIMUM) ? *a : *b;
    else
        *result = constant_like(a, holds(op, gap.first));
    return is_less ? progression_is_within(&gap, INT64_MIN, -1)
                   : progression_is_within(&gap, op != SCALAR_LESS, INT64_MAX);
}

bool progression_apply(ScalarOp op, const Progression *a, const Progression *b,
                       Progression *result) {
    switch (op) {
    case SCALAR_ADD:
    case SCALAR_SUBTRACT:
        *result = combine(a, op == SCALAR_ADD ? 1 : -1, b);
        return true;
    case SCALAR_MULTIPLY:
        return is_constant(b) ? multiply(a, b->first, result)
                              : is_constant(a) && multiply(b, a->first, result);
    case SCALAR_FLOOR_DIVIDE:
    case SCALAR_REMAINDER:
        return divide(op, a, b, result);
    case SCALAR_LESS:
    case SCALAR_LESS_EQUAL:
    case SCALAR_EQUAL:
    case SCALAR_NOT_EQUAL:
    case SCALAR_MINIMUM:
    case SCALAR_MAXIMUM:
        return compare(op, a, b, result);
    default:
        return false;
    }
}

bool progression_can_mask(ScalarOp op, const Progression *a, const Progression *b) {
    return op >= SCALAR_LESS && op <= SCALAR_NOT_EQUAL && a->steps.columns >= LEAST_MASKED_ROW &&
           llabs(a->steps.column_stride - b->steps.column_stride) == 1;
}

void progression_mask(ScalarOp op, const Progression *a, const Progression *b, bool *block) {
    Progression gap = combine(a, -1, b);
    int64_t columns = gap.steps.columns;
    int64_t step = gap.steps.column_stride;
    for (int row = 0; row < gap.steps.rows; row++, block += columns) {
        int64_t equal = -step * (gap.first + row * gap.steps.row_stride);
        int64_t before = clamp(equal, 0, columns);
        memset(block, holds(op, -step), (size_t)before);
        memset(block + before, holds(op, step), (size_t)(columns - before));
        if (equal >= 0 && equal < columns)
            block[equal] = holds(op, 0);
    }
}

VECTORISED static void list(int64_t *block, int64_t first, BlockLayout steps) {
    for (int row = 0; row < steps.rows; row++, block += steps.columns) {
        int64_t value = first + row * steps.row_stride;
        for (int column = 0; column < steps.columns; column++, value += steps.column_stride)
            block[column] = value;
    }
}

void progression_list(const Progression *a, int64_t *block) {
    list(block, a->first, a->steps);
}
