// The operations of scalar programs, with their meaning on the host. The planner folds constants
// with them and the CPU backend interprets with them; kernels/scalar_ops.cuh has each one again,
// under the same name, for the device.
#pragma once

#include "base/scalar.h"

enum { SCALAR_MAX_ARITY = 3 };

typedef enum ScalarOp {
    SCALAR_CAST,
    SCALAR_WHERE,
    SCALAR_ADD,
    SCALAR_SUBTRACT,
    SCALAR_MULTIPLY,
    SCALAR_DIVIDE,
    SCALAR_FLOOR_DIVIDE,
    SCALAR_REMAINDER,
    SCALAR_POWER,
    SCALAR_NEGATE,
    SCALAR_LESS,
    SCALAR_LESS_EQUAL,
    SCALAR_EQUAL,
    SCALAR_NOT_EQUAL,
    SCALAR_AND,
    SCALAR_OR,
    SCALAR_INVERT,
    SCALAR_ABS,
    SCALAR_SQRT,
    SCALAR_REAL,
    SCALAR_CONJ,
    SCALAR_ISFINITE,
    SCALAR_SIGN,
    SCALAR_EXP,
    SCALAR_EXPM1,
    SCALAR_LOG,
    SCALAR_LOG1P,
    SCALAR_LOG10,
    SCALAR_SIN,
    SCALAR_COS,
    SCALAR_TAN,
    SCALAR_TANH,
    SCALAR_ARCTAN2,
    SCALAR_ERF,
    SCALAR_ERFC,
    SCALAR_LGAMMA,
    SCALAR_FLOOR,
    SCALAR_CEIL,
    SCALAR_ROUND,
    SCALAR_IMAG,
    SCALAR_ISNAN,
    SCALAR_MINIMUM,
    SCALAR_MAXIMUM,
    SCALAR_LOGB,      // floor(log2(|a|)), of the larger part if it is complex; NaN if either is
    SCALAR_LDEXP,     // a * 2**b for a whole b, in one rounding
    SCALAR_BELOW_ONE, // lowers what would round up to 1 in single precision
    // Of a seed, a stream and a position, all int64, in the units that base/philox.h gives.
    SCALAR_UNIFORM,
    SCALAR_NORMAL,
    // The device has the rest in kernels/special_ops.cuh.
    SCALAR_ARCSIN,
    SCALAR_ARCCOS,
    SCALAR_ARCTAN,
    SCALAR_SINH,
    SCALAR_COSH,
    SCALAR_ARCSINH,
    SCALAR_ARCCOSH,
    SCALAR_ARCTANH,
    SCALAR_LOG2,
    SCALAR_HYPOT,
    SCALAR_GAMMA,
    SCALAR_GAMMAINC,
    SCALAR_GAMMAINCC,
    SCALAR_BETAINC,
    SCALAR_NDTR,
    SCALAR_NDTRI,
    SCALAR_LOG_NDTR,
    SCALAR_STDTR,
    SCALAR_J0,
    SCALAR_J1,
    SCALAR_Y0,
    SCALAR_Y1,
    SCALAR_I0,
    SCALAR_I1,
    SCALAR_KV,
    SCALAR_NORM3, // sqrt(a**2 + b**2 + c**2), without overflow or underflow; NaN if any is
    SCALAR_OP_COUNT,
} ScalarOp;

// Whether it takes dozens of instructions, as exp does.
static inline bool scalar_op_is_function(ScalarOp op) {
    return (op >= SCALAR_EXP && op <= SCALAR_LGAMMA) || op == SCALAR_POWER || op >= SCALAR_UNIFORM;
}

static inline bool scalar_op_is_special(ScalarOp op) {
    return op >= SCALAR_ARCSIN;
}

// The type of a result, given the one type that the arguments have.
typedef enum Yield { YIELD_SAME, YIELD_BOOL, YIELD_REAL_PART } Yield;

// An operation on blocks (base/scalar_block.h).
typedef void ScalarLoop(void *restrict results, const void *const *arguments, int count);

// An operation takes the kinds for which it has loops. One with none for integers takes them as
// float64.
typedef struct ScalarOpInfo {
    const char *name;
    int arity;
    Yield yield;
    ScalarLoop *loops[DTYPE_COUNT]; // by the type of the arguments
} ScalarOpInfo;

extern const ScalarOpInfo scalar_ops[SCALAR_OP_COUNT];

bool scalar_op_takes(ScalarOp op, Kind kind);

// Applies `op` to blocks of `count` values of type `from`, giving type `to`. The first argument of
// SCALAR_WHERE is bool. `results` is none of the arguments.
void scalar_op_apply(ScalarOp op, DType from, DType to, const void *const *arguments, void *results,
                     int count);

// The same for single numbers.
Scalar scalar_op_fold(ScalarOp op, const Scalar *arguments, DType to);
