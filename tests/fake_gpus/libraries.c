// cuBLAS and cuSOLVER. They hold runtimes of their own and call the driver themselves, so the layer
// sees none of their launches, and checks what they are given instead.
#include "layer.h"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <stdarg.h>
#include <stdio.h>

// cuSOLVER calls cuBLAS through the layer too, with handles that it has made for itself.
static _Thread_local int depth;

// Every argument of these libraries is an integer or a pointer. On x86-64 and AArch64 each then
// travels as one word, variadic or not, and a function ignores the words after its last.
enum { MAX_WORDS = 24 };
typedef int (*Routine)(void *handle, ...);

static int forward(const char *name, void *handle, void *const *w) {
    Routine real = __extension__(Routine) layer_find_real(name);
    depth++;
    int status =
        real(handle, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
             w[12], w[13], w[14], w[15], w[16], w[17], w[18], w[19], w[20], w[21], w[22], w[23]);
    depth--;
    return status;
}

static int forward_alone(const char *name, void *handle, void *const *words) {
    layer_take_card();
    int status = forward(name, handle, words);
    layer_release_card();
    return status;
}

// cuSOLVER may also use its own handles on threads of its own.
static bool is_from_program(Kind kind, const void *handle) {
    return depth == 0 && layer_find_owner(kind, handle) != ANY_GPU;
}

static int call_routine(Kind kind, const char *name, const char *letters, void *handle,
                        va_list arguments) {
    void *words[MAX_WORDS] = {0};
    bool checked = is_from_program(kind, handle);
    if (checked) {
        layer_require_current(name, kind, handle);
        layer_count_work();
    }
    for (int count = 0; *letters; letters++) {
        if (*letters != 'P' && *letters != 'N')
            continue;
        char what[32];
        words[count++] = va_arg(arguments, void *);
        snprintf(what, sizeof what, "argument %d", count);
        if (checked && *letters == 'P')
            memory_require_usable(name, what, words[count - 1], current_gpu);
    }
    return (checked ? forward_alone : forward)(name, handle, words);
}

// These are never evaluated. With them the compiler holds each list of letters to the header.
extern void *P;
extern bool N;

#define ROUTINE(kind, name, ...)                                                                   \
    _Static_assert(sizeof name(P, __VA_ARGS__) == sizeof(int), "it gives a status");               \
    int checked_##name(void *handle, ...) __asm__(#name);                                          \
    int checked_##name(void *handle, ...) {                                                        \
        va_list arguments;                                                                         \
        va_start(arguments, handle);                                                               \
        int status = call_routine(kind, #name, #__VA_ARGS__, handle, arguments);                   \
        va_end(arguments);                                                                         \
        return status;                                                                             \
    }

#include "routines.h"

static int create(const char *name, Kind kind, void *handle) {
    int status = forward_alone(name, handle, (void *[MAX_WORDS]){0});
    if (status == 0 && depth == 0)
        layer_note(kind, *(void **)handle, 1, current_gpu);
    return status;
}

static int destroy(const char *name, Kind kind, void *handle) {
    if (is_from_program(kind, handle))
        layer_require_current(name, kind, handle);
    layer_forget(kind, handle);
    return forward(name, handle, (void *[MAX_WORDS]){0});
}

static int set_stream(const char *name, Kind kind, void *handle, cudaStream_t stream) {
    if (is_from_program(kind, handle)) {
        layer_require_current(name, kind, handle);
        layer_require_current(name, KIND_STREAM, stream);
    }
    return forward(name, handle, (void *[MAX_WORDS]){stream});
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    return (cublasStatus_t)create(__func__, KIND_BLAS, handle);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    return (cublasStatus_t)destroy(__func__, KIND_BLAS, handle);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    return (cublasStatus_t)set_stream(__func__, KIND_BLAS, handle, stream);
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
    return (cusolverStatus_t)create(__func__, KIND_SOLVER, handle);
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
    return (cusolverStatus_t)destroy(__func__, KIND_SOLVER, handle);
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    return (cusolverStatus_t)set_stream(__func__, KIND_SOLVER, handle, stream);
}
