// What the costs and the crossovers of several families have in common.
#pragma once

#include "planner/algorithms/algorithm.h"

// The elements of the first result, weighted by what a multiplication costs in their type.
static inline double weighted_elements(const Operation *operation) {
    return (double)shape_count(operation->result) * (dtype_is_complex(operation->dtype) ? 4 : 1);
}

// The last axis of the first operand: a square matrix's order, or a product's inner size.
static inline int64_t operation_order(const Operation *operation) {
    return operation->operands[0]->sizes[operation->operands[0]->rank - 1];
}

// The right-hand sides of a solve.
static inline int64_t operation_sides(const Operation *operation) {
    return (operation->settings->right ? shape_rows : shape_columns)(operation->result);
}

static inline bool always_fastest(const Operation *operation) {
    (void)operation;
    return true;
}

// The terms of each element of a syrk or a syr2k.
static inline int64_t update_inner_size(const Operation *operation) {
    const Shape *factor = operation->operands[0];
    return operation->settings->right ? shape_rows(factor) : shape_columns(factor);
}

static inline double gemm_flops(const Operation *operation) {
    return 2 * weighted_elements(operation) * (double)operation_order(operation);
}

static inline double syrk_flops(const Operation *operation) {
    return weighted_elements(operation) * (double)update_inner_size(operation);
}

// Of a trsm or a trmm.
static inline double triangle_flops(const Operation *operation) {
    return weighted_elements(operation) * (double)operation_order(operation);
}

// The columns that a call for each member does one after another.
static inline double all_columns(const Operation *operation) {
    return (double)operation_order(operation) * (double)operation_members(operation);
}

static inline bool is_batch(const Operation *operation, const Conditions *conditions) {
    (void)conditions;
    return operation_members(operation) > 1;
}

// Whether the libraries' batched routines, which suit many small matrices, beat a call for each.
static inline bool batched_is_fastest(const Operation *operation) {
    int64_t order = operation_order(operation);
    return order < 512 || operation_members(operation) > order / 8;
}

// cuBLAS needs 16 KiB and can use 32 MiB. Each task has its own, so that branches may overlap.
static inline int64_t blas_workspace(const Operation *operation) {
    return operation_pointer_bytes(operation) +
           clamp((int64_t)operation->bytes / 2, 16 * KIB, 32 * MIB);
}

// For LU and Cholesky. cuSOLVER 12 asks for about n * n / 256 + 16 n bytes; 64-bit pivots need 8 n.
static inline int64_t factor_workspace(const Operation *operation) {
    int64_t n = shape_rows(operation->result);
    return blas_workspace(operation) + n * operation_order(operation) / 64 + 256 * n;
}

// Panels of reflectors. cuSOLVER asks for 786,464 elements at the least, up to 128 for each row of
// a tall matrix, and up to 1000 for each of a square one.
static inline int64_t panel_elements(const Operation *operation) {
    int64_t shorter =
        smaller(shape_rows(operation->operands[0]), shape_columns(operation->operands[0]));
    int64_t width = smaller(384, shorter + shorter / 4 + 1);
    return 2 * MIB +
           (shape_rows(operation->operands[0]) + shape_columns(operation->operands[0])) * width +
           512 * shorter;
}

// Some primitives have only a GPU's kernel. The algorithms that lead to them ask this.
static inline bool has_generated_kernels(const Conditions *conditions) {
    return conditions->machine->shared_bytes > 0;
}

// Whether a product in double precision is about as fast as one in single precision.
static inline bool has_full_rate_doubles(const Machine *machine) {
    return machine_flop_rate(machine, DTYPE_FLOAT64) >=
           0.9 * machine_flop_rate(machine, DTYPE_FLOAT32);
}

// A smaller batch, up to that order, fits in a bundle with the work around it.
enum { SMALL_MIN_MEMBERS = 129, BUNDLE_MAX_ORDER = 96 };

static inline bool has_small_members(const Operation *operation, const Conditions *conditions) {
    return is_batch(operation, conditions) && operation_order(operation) <= SMALL_MAX_ORDER;
}

static inline bool has_many_members(const Operation *operation) {
    return operation_members(operation) >= SMALL_MIN_MEMBERS;
}
