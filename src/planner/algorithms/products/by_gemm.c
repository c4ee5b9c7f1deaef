// A symm or a syr2k as one gemm, which has the same flops and faster kernels, and a pass that
// mirrors the triangle or adds the transpose.
#include "ir/graph/blas.h"
#include "planner/algorithms/counts.h"
#include "planner/algorithms/expansion.h"

enum { MIN_SIZE = 512, MEMORY_SHARE = 8 };

static Blas blas_of(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const PrimitiveCall *call = expansion->call;
    const Value *const *operands = call->operands;
    Blas blas = {graph, .a = operands[0], .b = operands[1], .shape = call->specs[0].shape,
                 .settings = {.hermitian = call->settings.hermitian,
                              .right = call->settings.right,
                              .upper = call->settings.upper}};
    if (call->settings.scaling == SCALING_COMPUTED) {
        bool has_c = operands[4];
        blas.c = has_c ? operands[2] : NULL;
        blas.alpha = operands[2 + has_c];
        blas.beta = operands[3 + has_c];
    } else {
        Type type = {call->specs[0].dtype, false};
        blas.c = operands[2];
        blas.alpha = build_full(graph, &(Shape){0}, type, call->settings.alpha);
        blas.beta = build_full(graph, &(Shape){0}, (Type){call->settings.beta.dtype, false},
                               call->settings.beta);
    }
    expansion->rewrite = (Rewrite){.rule = "gemm", "multiplied in full, which is faster"};
    return blas;
}

static void expand_symm(Expansion *expansion) {
    Blas blas = blas_of(expansion);
    expansion->subject = expansion->values[0] = blas_symm_by_gemm(&blas);
}

static void expand_syr2k(Expansion *expansion) {
    Blas blas = blas_of(expansion);
    expansion->subject = expansion->values[0] = blas_update_by_gemm(&blas);
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    int64_t elements = larger(shape_count(operation->operands[0]), shape_count(operation->result));
    bool is_forced = conditions->forced == &symm_gemm || conditions->forced == &syr2k_gemm;
    return (has_generated_kernels(conditions) || is_forced) && !conditions->as_written &&
           conditions->block_bytes == 0 &&
           elements * dtype_size(operation->dtype) <=
               conditions->machine->memory_bytes / MEMORY_SHARE;
}

// The pass is then a small part of the product.
static bool is_fastest(const Operation *operation) {
    const Shape *b = operation->operands[1];
    return smaller(shape_rows(b), shape_columns(b)) >= MIN_SIZE;
}

// In complex128 cuBLAS's syr2k is as fast as a gemm.
static bool is_fastest_update(const Operation *operation) {
    return operation->dtype != DTYPE_COMPLEX128 && is_fastest(operation);
}

const Algorithm symm_gemm = {.name = "gemm",
                             .primitive = PRIMITIVE_SYMM,
                             .applies = applies,
                             .is_fastest = is_fastest,
                             .expand = expand_symm};

const Algorithm syr2k_gemm = {.name = "gemm",
                              .primitive = PRIMITIVE_SYR2K,
                              .applies = applies,
                              .is_fastest = is_fastest_update,
                              .expand = expand_syr2k};
