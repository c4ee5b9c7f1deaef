// What the expansions of svd, eigh and eig share. Each `verified` one makes its call on a scaled
// matrix, and its guard verifies the results. Its fallback does the members that failed again,
// slightly changed.
#pragma once

#include "ir/spectra.h"
#include "planner/algorithms/expansion.h"
#include "planner/algorithms/scaling.h"

// The results of gesvd, syevd and geev.
enum { ITERATION_MATRIX, ITERATION_VALUES, ITERATION_INFO, ITERATION_VECTORS };

// The state of such an expansion. Its values are a bool for each member, true if it is verified,
// and then the values and vectors of the library's call.
typedef struct Spectrum {
    ScaledMatrix scaled;
    PrimitiveCall call;
} Spectrum;

static inline bool shape_is_wide(const Shape *shape) {
    return shape_rows(shape) < shape_columns(shape);
}

// Transposed if it is wide.
static inline Shape shape_made_tall(const Shape *shape) {
    return shape_join(shape_leading(shape, 2),
                      shape_matrix(larger(shape_rows(shape), shape_columns(shape)),
                                   smaller(shape_rows(shape), shape_columns(shape))));
}

// attempts.c

// cuSOLVER loses orthogonality where squares underflow. In a matrix whose largest element is about
// 1, those under epsilon squared are negligible beside the rounding errors. The diagonal is kept,
// for the sake of the smallest eigenvalues of a graded matrix.
const Value *spectrum_drop_negligible(Graph *graph, const Value *matrix);

// Keeps the first call, which has been built, as the state and the values of the expansion.
void spectrum_begin(Expansion *expansion, ScaledMatrix scaled, const PrimitiveCall *call);

// The guard.
const Value *spectrum_guard(Expansion *expansion);

// Builds the second call, on `matrix` with its elements perturbed and the members that passed zero.
PrimitiveCall spectrum_call_again(const Expansion *expansion, const Value *matrix);

// Sets the expansion's values to those of a call.
void spectrum_set_values(Expansion *expansion, const PrimitiveCall *call, const Value *verified);

// The fallback of svd and eigh.
void spectrum_retry(Expansion *expansion);

// Sets SPECTRUM_VALUES, at the matrix's own scale, and SPECTRUM_FAULTS. Gives the library's call
// with the results that stand, from which the caller takes the vectors.
PrimitiveCall spectrum_finish(Expansion *expansion);

// library.c

double gesvd_flops(const Operation *operation);
double syevd_flops(const Operation *operation);
double geev_flops(const Operation *operation);

// tall.c

// The left singular vectors that go with the columns of `v`, whose values descend.
const Value *svd_left_vectors(const Expansion *expansion, const Value *matrix, const Value *v);

// small.c

// Whether the kernel would be chosen for the whole operation's call on a matrix of that shape.
bool spectrum_has_small_leaf(Primitive primitive, const Operation *whole, const Shape *matrix,
                             const Conditions *conditions);

// Builds a call of that kernel, which verifies itself, and sets the values and the faults.
void spectrum_call_small(Expansion *expansion, PrimitiveCall *call);

// verification.c

// For each member, whether the results of the call on `matrix` are within so many units.
const Value *spectrum_verify(Graph *graph, const Value *matrix, const PrimitiveCall *iteration,
                             double ratio);

// eig.c

// The complex eigenvectors from a call of geev, in the `order` of columns or else in its own.
const Value *eig_vectors(Graph *graph, const PrimitiveCall *geev, const Value *order);

// inverse_iteration.c

// The vectors of that call of geev, stored as it stores them, with each whose residual is over the
// limit for its member found again. It costs an LU factorisation for each of those.
const Value *eig_repair_vectors(Graph *graph, const Value *matrix, const PrimitiveCall *geev,
                                const Value *most_residual);
