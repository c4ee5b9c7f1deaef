// What the calls of LAPACKE share.
#pragma once

#include "exec/cpu/blas.h"

#include <lapacke.h>

#define LAPACK_REAL(dtype, routine, ...)                                                           \
    ((dtype) == DTYPE_FLOAT32 ? LAPACKE_s##routine(LAPACK_COL_MAJOR, __VA_ARGS__)                  \
                              : LAPACKE_d##routine(LAPACK_COL_MAJOR, __VA_ARGS__))
#define LAPACK_COMPLEX(dtype, routine, ...)                                                        \
    ((dtype) == DTYPE_COMPLEX64 ? LAPACKE_c##routine(LAPACK_COL_MAJOR, __VA_ARGS__)                \
                                : LAPACKE_z##routine(LAPACK_COL_MAJOR, __VA_ARGS__))
#define LAPACK_EITHER(dtype, real, complex, ...)                                                   \
    (dtype_is_complex(dtype) ? LAPACK_COMPLEX(dtype, complex, __VA_ARGS__)                         \
                             : LAPACK_REAL(dtype, real, __VA_ARGS__))

// The _work forms, since the others refuse a matrix that holds NaN, and the job reports that
// itself.
#define LAPACK(dtype, routine, ...)                                                                \
    LAPACK_EITHER(dtype, routine##_work, routine##_work, __VA_ARGS__)

// A positive `info` is a result, which the job looks at; a negative one is our mistake.
static inline Status lapack_status(const Bound *bound, int info, Error *error) {
    if (info >= 0)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "LAPACK's %s refused argument %d", bound->task->op,
                     -info);
}

// blocked_lu.c: a getrf for which cpu_prefers_pool holds.
Status cpu_blocked_lu(const Bound *bound, Error *error);
