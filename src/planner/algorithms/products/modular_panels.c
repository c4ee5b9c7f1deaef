// In single precision, the products between the panels of a large triangular solve, Cholesky or LU
// run on the int8 tensor cores, each with the guard of modular.c.
#include "planner/algorithms/products/modular.h"

#include <math.h>

enum { MIN_REAL_ORDER = 12000, MIN_COMPLEX_ORDER = 4096, MIN_SIDES = 1024 };

static const Algorithm *plain(const Operation *operation) {
    return operation->primitive == PRIMITIVE_TRSM    ? &trsm_panels
           : operation->primitive == PRIMITIVE_POTRF ? &potrf_panels
                                                     : &getrf_panels;
}

// The result may be transposed, and no product has many more terms than half the order.
static int64_t workspace(const Operation *operation) {
    int64_t rows = modular_padded(shape_rows(operation->result));
    int64_t columns = modular_padded(shape_columns(operation->result));
    int64_t inner = modular_padded(operation_order(operation) / 2 + MIN_SIDES);
    GemmSizes tile = {smaller(larger(rows, columns), MODULAR_MAX_ROWS),
                      smaller(larger(rows, columns), MODULAR_MAX_COLUMNS),
                      smaller(inner, MODULAR_MAX_INNER)};
    return plain(operation)->workspace(operation) + modular_workspace(tile, operation->dtype);
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    return plain(operation)->applies(operation, conditions) &&
           modular_applies(operation, conditions, workspace(operation));
}

static bool is_fastest(const Operation *operation) {
    return operation_order(operation) >=
               (dtype_is_complex(operation->dtype) ? MIN_COMPLEX_ORDER : MIN_REAL_ORDER) &&
           smaller(shape_rows(operation->result), shape_columns(operation->result)) >= MIN_SIDES;
}

static double flops(const Operation *operation) {
    return plain(operation)->flops(operation);
}

static double waits(const Operation *operation) {
    return plain(operation)->waits(operation);
}

// The larger the matrix, the more of the work is in products with many terms.
static double efficiency(const Operation *operation) {
    double order = (double)operation_order(operation);
    return dtype_is_complex(operation->dtype) ? fmin(0.3 + order / 5500, 3) : 1.05;
}

#define MODULAR_PANELS(of)                                                                         \
    {                                                                                              \
        "modular", (of),                                                                           \
            .applies = applies, .is_fastest = is_fastest, .flops = flops, .waits = waits,          \
            .efficiency_of = efficiency, .workspace = workspace, .leaf = LEAF_MODULAR,             \
            .rewrite = modular_description,                                                        \
            .layouts = (of) == PRIMITIVE_TRSM ? &layouts_of_trsm : &layouts_of_factorisation       \
    }

const Algorithm trsm_modular = MODULAR_PANELS(PRIMITIVE_TRSM);
const Algorithm potrf_modular = MODULAR_PANELS(PRIMITIVE_POTRF);
const Algorithm getrf_modular = MODULAR_PANELS(PRIMITIVE_GETRF);
