// The primitives: what the calls of a graph and the tasks of a plan compute. How they are computed
// is the business of planner/algorithms.
//
// Matrix operands have equal batch axes, broadcast if need be. "Over X" means that the first result
// takes the place of that operand. `info` is LAPACK's, for each member.
#pragma once

#include "base/view.h"
#include "ir/program.h"

enum { PRIMITIVE_MAX_OPERANDS = 5, PRIMITIVE_MAX_RESULTS = 5 };

typedef enum Primitive {
    PRIMITIVE_PROGRAM, // the program's operands -> its result
    PRIMITIVE_ROWS,    // see row_program.h

    // Level-3 BLAS. Only gemm and trsm take batches. A' is the transpose, or the adjoint if
    // `hermitian`, and `right` swaps the order of a product.
    PRIMITIVE_GEMM,  // A, B and optionally C -> alpha A B + beta C, over C
    PRIMITIVE_SYMM,  // the same, reading one triangle of A
    PRIMITIVE_SYRK,  // A and optionally C -> one triangle of alpha A A' + beta C, over C
    PRIMITIVE_SYR2K, // A, B and optionally C -> the same with alpha A B' + (alpha A B')'
    PRIMITIVE_TRMM,  // triangular A, B -> alpha A B, over B
    PRIMITIVE_TRSM,  // triangular A, B -> alpha inv(A) B, over B

    // LAPACK.
    PRIMITIVE_POTRF,       // A -> L over its lower triangle, info
    PRIMITIVE_GETRF,       // A, not wide -> L and U over A, pivots from 1, info
    PRIMITIVE_PERMUTATION, // pivots from 0 -> for each row, the row that the swaps bring there
    PRIMITIVE_GESV,        // see gesv.h
    PRIMITIVE_FACTOR,      // see gesv.h
    PRIMITIVE_GEDET,       // see gesv.h
    PRIMITIVE_GEQR,        // see geqr.h
    PRIMITIVE_GELS,        // see geqr.h
    PRIMITIVE_GEQRF,       // A -> R and the reflectors over A, their scales tau, info
    PRIMITIVE_ORGQR,       // a reflector in each column, tau -> Q over the reflectors
    PRIMITIVE_GEQRT,       // see geqrt.h
    PRIMITIVE_ORGQRT,      // see geqrt.h
    // A, not wide -> A destroyed, s descending, info; with `vectors` also the reduced U and Vh.
    PRIMITIVE_GESVD,
    // Hermitian A, in both triangles -> the vectors over A, or else A destroyed; w ascending, info.
    PRIMITIVE_SYEVD,
    // A -> A destroyed, complex w in no order, info; with `vectors` also the right ones, in A's
    // type and packed as LAPACK does.
    PRIMITIVE_GEEV,

    PRIMITIVE_SCAN, // x, not bool or int32 -> its running sums or products along `axis`
    // Integer or real keys -> the int64 indices that sort the last axis, or with `gives_keys` the
    // sorted keys: stable and with NaN last, ascending or descending.
    PRIMITIVE_SORT,
    // Two vectors of such keys -> the sort of one after the other, if both ascend.
    PRIMITIVE_MERGE,
    // base, targets, values -> base with values[i] set at or added to base[targets[i]], for each i.
    // The values have a row for each target, or one for all. The targets are int32 or int64, count
    // from the end if negative, and are skipped if out of range. Of equal targets the last is set,
    // and sums are in double precision or better. A second result counts those that are skipped.
    PRIMITIVE_SCATTER,

    PRIMITIVE_FFT,   // see fourier.h
    PRIMITIVE_IRFFT, // see fourier.h

    PRIMITIVE_SPMM,     // see sparse.h
    PRIMITIVE_SPREDUCE, // see sparse.h

    // The boundaries of a body, which write nothing.
    PRIMITIVE_BEGIN, // the condition; the body is skipped unless it holds
    PRIMITIVE_END,   // every carry, the condition first; a loop runs again if that holds

    // Whole operations. No backend runs these: the select passes expand each into other nodes.
    // `faults` are as in faults.h, and the results of a member with one mean nothing.
    PRIMITIVE_GETRS, // L and U, B, pivots from 0 -> inv(A) B; only B has all the batch axes
    PRIMITIVE_POTRS, // L, B -> inv(L L.H) B, likewise
    PRIMITIVE_QR,    // A and optionally B -> the reduced Q, or else Q.H B; R; faults
    PRIMITIVE_LSTSQ, // A, B -> the shortest X with the least norm(A X - B), faults, the rank of A
    PRIMITIVE_SVD,   // A -> s descending, faults; with `vectors` also the reduced U and Vh
    PRIMITIVE_EIGH,  // Hermitian A -> w ascending, faults; with `vectors` also V
    PRIMITIVE_EIG,   // A -> complex w, sorted, faults; with `vectors` also the complex V
    PRIMITIVE_EXPM,  // A, the constant max_squarings -> exp(A), faults
    // A -> sign, log and exponent in double precision, with det(A) = sign exp(log) 2^exponent;
    // whether A is finite.
    PRIMITIVE_DET,
    // x, the constant degrees of freedom -> its variance over the `reduced` axes, or if the
    // `reduction` is REDUCTION_SCALED_NORM its standard deviation.
    PRIMITIVE_VARIANCE,
    // As EIGH and SVD of one matrix, with only as many pairs as the results have room for: the
    // first, or for EIGSH the last if `upper`.
    PRIMITIVE_EIGSH,
    PRIMITIVE_SVDS,

    PRIMITIVE_COUNT,
} Primitive;

enum { SCATTER_BASE, SCATTER_TARGETS, SCATTER_VALUES };
enum { SCATTER_STRAYS = 1 }; // its second result

// The results of whole operations, in their order.
enum { QR_Q, QR_R, QR_FAULTS };
enum { LSTSQ_SOLUTION, LSTSQ_FAULTS, LSTSQ_RANK };
enum { SPECTRUM_VALUES, SPECTRUM_FAULTS, SPECTRUM_VECTORS, SVD_U = SPECTRUM_VECTORS, SVD_VH };
enum { DET_SIGN, DET_LOG, DET_EXPONENT, DET_FINITE };

// Where a level-3 call finds alpha and beta.
typedef enum Scaling {
    SCALING_NONE,     // they are 1 and 0
    SCALING_CONSTANT, // in the settings
    SCALING_COMPUTED, // in two more operands, which come last
} Scaling;

typedef struct Settings {
    const Program *program;
    const struct RowProgram *rows;
    const struct BlockCyclic *block_cyclic; // which the members of one distributed call share
    Scaling scaling;
    Scalar alpha, beta;  // in the types that the routine takes
    bool hermitian;      // a complex symm, syrk or syr2k is hemm, herk or her2k
    bool listed;         // a gemm's operands are separate matrices: each A, then each B
    bool symmetric;      // so is a gemm's product, and a leaf may compute just one triangle
    bool normwise;       // each part of a complex gemm may err by a rounding of both
    bool right;          // the triangular operand is on the right
    bool upper;          // the triangle that is read, of the operand as its view shows it
    bool unit;           // its diagonal counts as ones
    bool transposed;     // a getrs is given the transpose or the adjoint of the factors
    bool owns_factors;   // this solve may take over its matrix's factorisation and checks
    bool definite;       // a gesv takes its matrices to be positive definite; a getrf's looks so
    bool unpivoted;      // a getrf of one square matrix swaps no rows, and gives no pivots
    bool any_triangle;   // a definite gesv finds for each member the triangle that is filled
    int error_growth;    // a gesv estimates errors from the limit over this; none if it is 0
    bool triangular;     // a gesv reads one triangle, and factors nothing
    bool robust;         // a decomposition takes the backend's slower and safer method
    bool verifies;       // a gesvd or syevd scales and verifies each member; see spectra.h
    bool vectors;        // a decomposition gives its vectors too
    Reduction reduction; // of a scan, a spreduce or a scatter; none for a scatter that sets
    Axes reduced;        // of a variance or a Fourier transform
    bool from_start;     // a scatter's negative targets are out of range
    bool exclusive;      // a scan leaves out each element's own
    bool descending;     // of a sort
    bool gives_keys;     // a sort gives the keys in their order, and not the indices
    bool inverse;        // of an fft
    bool odd;            // the length of the last axis that an irfft transforms
    int axis;            // of a scan
    int64_t longest_row; // no row of a sparse matrix has more entries
    // Of the whole sparse matrix, of which a call may have a block; or 0. For a whole operation it
    // is an estimate, and says that the matrix can stay sparse.
    int64_t entries;
} Settings;

typedef struct PrimitiveInfo {
    const char *name;
    int core_rank;   // the last axes of the first operand, which are not batch axes
    int overwritten; // the operand whose place the first result takes, counting from 1; or 0
    // What turns a call whose matrices have all been transposed back into the same operation.
    enum { MIRROR_NONE, MIRROR_FACTORS, MIRROR_SIDES, MIRROR_BOTH } mirror;
    bool is_whole; // a whole operation, which has no leaf
} PrimitiveInfo;

extern const PrimitiveInfo primitives[PRIMITIVE_COUNT];

// Whether it is made of scalar programs, which load narrow types and count positions.
static inline bool primitive_is_scalar(Primitive primitive) {
    return primitive == PRIMITIVE_PROGRAM || primitive == PRIMITIVE_ROWS;
}

static inline bool primitive_is_sparse(Primitive primitive) {
    return primitive == PRIMITIVE_SPMM || primitive == PRIMITIVE_SPREDUCE;
}

// Whether that one of `count` operands is an alpha or a beta.
static inline bool settings_take_scalar(const Settings *settings, int index, int count) {
    return settings->scaling == SCALING_COMPUTED && index >= count - 2;
}

// Whether the first result takes the place of that one of `count` operands.
static inline bool primitive_overwrites(Primitive primitive, const Settings *settings, int index,
                                        int count) {
    return primitives[primitive].overwritten == index + 1 && !settings->listed &&
           !settings_take_scalar(settings, index, count);
}
