// What the planner tells a backend of how to run a task. A backend chooses nothing itself.
#pragma once

#include "base/numbers.h"
#include "ir/primitive.h"

// The routines that a GPU has. The CPU backend has one for each primitive, which serves for all.
typedef enum __attribute__((packed)) Leaf {
    LEAF_GENERAL,      // the library's call for each member, or the primitive's only kernel
    LEAF_BATCHED,      // the library's call for a whole batch
    LEAF_SMALL,        // a generated kernel in which a few lanes hold each member
    LEAF_BLOCKED,      // a generated kernel in which a thread block factors each member by panels
    LEAF_SUBSTITUTION, // kernels/substitution.cu, for a trsm
    LEAF_PANELS,       // a trsm, potrf or getrf with lapipe's kernels between cuBLAS's products
    LEAF_GRAM,         // a syrk as a batch of block products, cut as a GramCut says
    LEAF_MODULAR,      // a single-precision product as int8 products; see modular.h
    LEAF_STREAM_K,     // kernels/stream_k_product.cu, for a gemm or a syrk
    LEAF_GAUSS,        // a complex gemm as three real ones, by cuBLAS's gemm3m
    LEAF_COPIED,       // a trmm from a copy of its operand
    LEAF_ATOMIC,       // a scatter by atomic operations on integers
    LEAF_PRIVATISED,   // a scatter in which each warp adds into its own copy of the base
    LEAF_PARTITIONED,  // the same for a part of the base, once the values are grouped by part
    LEAF_POLAR,        // a gesvd by cuSOLVER's polar decomposition
    LEAF_CONDENSED,    // a syevd or gesvd by kernels/condensed_form.cu
    LEAF_CSR,          // kernels/csr.cuh, for a spmm or a spreduce
    LEAF_TWO_STAGE,    // a syevd without vectors by kernels/band_form.cu
    LEAF_STRIDED,      // an fft whose operand cuFFT reads through its strides
    LEAF_DISTRIBUTED,  // a rank's part in a call of ScaLAPACK or cuSOLVERMp; see block_cyclic.h
    LEAF_BUNDLED,      // a stage of the task's bundle
} Leaf;

// Whether it is a kernel for a batch, which NVRTC compiles and which needs no library.
static inline bool leaf_is_generated(Leaf leaf) {
    return leaf == LEAF_SMALL || leaf == LEAF_BLOCKED;
}

enum { SMALL_MAX_ORDER = 32 }; // the lanes of a member are within one warp

// For LEAF_STREAM_K. Each thread block may leave two tiles of partial sums.
enum {
    STREAM_K_TILE = 128,
    STREAM_K_MAX_BLOCKS = 132,
    STREAM_K_SHARED_BYTES = 216 * 1024,
    STREAM_K_WORKSPACE_BYTES = 2 * STREAM_K_MAX_BLOCKS * STREAM_K_TILE * STREAM_K_TILE * 8,
};

// How a matrix is stored, for a call whose result is column-major, as BLAS and LAPACK want it.
typedef enum Form {
    FORM_PLAIN = 1,                                // column-major
    FORM_TRANSPOSED = 2,                           // row-major
    FORM_ADJOINT = 4,                              // row-major, and to be conjugated
    FORM_SYMMETRIC = FORM_PLAIN | FORM_TRANSPOSED, // with the adjoint instead, if Hermitian
    FORM_ANY = FORM_PLAIN | FORM_TRANSPOSED | FORM_ADJOINT,
} Form;

// The workspace of a matrix primitive begins with so many arrays of pointers to its members.
enum { PRIMITIVE_POINTER_ARRAYS = 2, PRIMITIVE_ALIGNMENT = 256 };

// Each block of the result's triangle is summed over each band of the inner axis.
typedef struct GramCut {
    int64_t side;   // of a block
    int64_t blocks; // in the triangle
    int64_t bands;
    int64_t band; // their length, which leaves a shorter one over
} GramCut;

static inline int64_t gram_pointer_bytes(GramCut cut) {
    return round_up(8 * cut.blocks * (cut.bands + 1), PRIMITIVE_ALIGNMENT);
}

static inline int64_t gram_partial_bytes(GramCut cut, DType dtype) {
    return round_up(cut.blocks * cut.bands * cut.side * cut.side * dtype_size(dtype),
                    PRIMITIVE_ALIGNMENT);
}
