// A syrk over a long inner axis, as a batch of products and their sum.
#include "exec/cuda/libraries/calls.h"

#include "gram.h"

#include <complex.h>
#include <stdalign.h>

static void set_scale(double *parts, Scalar scalar) {
    double complex value = scalar_convert(scalar, DTYPE_COMPLEX128).value.pair;
    parts[0] = creal(value);
    parts[1] = cimag(value);
}

static GramLaunch describe(const Enqueue *call, GramCut cut, const Matrix *a) {
    Matrix c = bound_matrix(call->bound, &call->task->results[0]);
    bool transposed = matrix_updates_transposed(a, call->task);
    GramLaunch gram = {.size = c.rows,
                       .side = cut.side,
                       .blocks = cut.blocks,
                       .bands = cut.bands,
                       .band = cut.band,
                       .element_bytes = dtype_size(c.dtype),
                       .is_complex = dtype_is_complex(c.dtype),
                       .hermitian = call->task->settings.hermitian,
                       .upper = matrix_stores_upper(&c, call->task),
                       .factor = a->data,
                       .outer_stride = transposed ? a->leading : 1,
                       .inner_stride = transposed ? 1 : a->leading,
                       .result = c.data,
                       .leading = c.leading};
    Scalar alpha;
    Scalar beta;
    task_constant_scalars(call->task, &alpha, &beta);
    set_scale(gram.alpha, alpha);
    set_scale(gram.beta, beta);
    return gram;
}

Status cuda_gram(Enqueue *call, GramCut cut, Error *error) {
    Matrix a = bound_matrix(call->bound, &call->task->operands[0]);
    GramLaunch gram = describe(call, cut, &a);
    void *pointers[3] = {0};
    void *partials = NULL;
    for (size_t i = 0; i < COUNT_OF(pointers); i++)
        TRY(calls_take(call, gram_pointer_bytes(cut), &pointers[i], error));
    TRY(calls_take(call, gram_partial_bytes(cut, a.dtype), &partials, error));
    TRY(calls_lend_to_blas(call, error));
    gram.partials = partials;
    CUDA_TRY(launch_gram_pointers(&gram, pointers[0], pointers[1], pointers[2], call->stream));

    alignas(cuDoubleComplex) char numbers[2][sizeof(cuDoubleComplex)];
    for (int i = 0; i < 2; i++) {
        Scalar number = scalar_convert(scalar_integer(i), a.dtype);
        wide_store(&number.value, 1, numbers[i], 1, a.dtype);
    }
    bool transposed = matrix_updates_transposed(&a, call->task);
    cublasOperation_t turned = gram.hermitian ? CUBLAS_OP_C : CUBLAS_OP_T;
    int64_t inner = call->task->settings.right ? a.rows : a.columns;
    int64_t lengths[] = {cut.band, inner - cut.bands * cut.band};
    for (int rest = 0; rest < 2 && lengths[rest] > 0; rest++) {
        int64_t first = rest ? cut.blocks * cut.bands : 0;
        BLAS_TRY(a.dtype, gemmBatched_64, transposed ? turned : CUBLAS_OP_N,
                 transposed ? CUBLAS_OP_N : turned, cut.side, cut.side, lengths[rest],
                 (void *)numbers[1], (void *)((void **)pointers[0] + first), a.leading,
                 (void *)((void **)pointers[1] + first), a.leading, (void *)numbers[rest],
                 (void *)((void **)pointers[2] + first), cut.side,
                 cut.blocks * (rest ? 1 : cut.bands));
    }
    CUDA_TRY(launch_gram_sum(&gram, call->stream));
    return STATUS_OK;
}
