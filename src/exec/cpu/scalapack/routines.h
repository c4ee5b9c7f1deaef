// ScaLAPACK has no header. Its routines are Fortran's, so each argument is an address, and the
// lengths of strings come last.
#pragma once

#include <stddef.h>

// A distributed matrix: its local part, the row and the column at which to begin, and a descriptor.
#define DISTRIBUTED_MATRIX void *, const int *, const int *, const int *
#define WORK_ARRAY void *, const int *
#define EIGENPROBLEM                                                                               \
    const char *job, const char *triangle, const int *n, DISTRIBUTED_MATRIX, void *values,         \
        DISTRIBUTED_MATRIX

typedef void Potrf(const char *triangle, const int *n, DISTRIBUTED_MATRIX, int *info, size_t);
typedef void Getrf(const int *m, const int *n, DISTRIBUTED_MATRIX, int *pivots, int *info);
typedef void Geqrf(const int *m, const int *n, DISTRIBUTED_MATRIX, void *tau, WORK_ARRAY,
                   int *info);
typedef void Orgqr(const int *m, const int *n, const int *k, DISTRIBUTED_MATRIX, void *tau,
                   WORK_ARRAY, int *info);
typedef void Syev(EIGENPROBLEM, WORK_ARRAY, int *info, size_t, size_t);
typedef void Heev(EIGENPROBLEM, WORK_ARRAY, WORK_ARRAY, int *info, size_t, size_t);
typedef void Syevd(EIGENPROBLEM, WORK_ARRAY, WORK_ARRAY, int *info, size_t, size_t);
typedef void Heevd(EIGENPROBLEM, WORK_ARRAY, WORK_ARRAY, WORK_ARRAY, int *info, size_t, size_t);

enum { BLACS_REPEATABLE = 15, BLACS_COHERENT = 16 };

// NOLINTBEGIN(readability-identifier-naming)
Potrf pspotrf_, pdpotrf_, pcpotrf_, pzpotrf_;
Getrf psgetrf_, pdgetrf_, pcgetrf_, pzgetrf_;
Geqrf psgeqrf_, pdgeqrf_, pcgeqrf_, pzgeqrf_;
Orgqr psorgqr_, pdorgqr_, pcungqr_, pzungqr_;
Syev pssyev_, pdsyev_;
Heev pcheev_, pzheev_;
Syevd pssyevd_, pdsyevd_;
Heevd pcheevd_, pzheevd_;

void pb_topset_(const int *context, const char *operation, const char *scope, const char *topology,
                size_t, size_t, size_t);
void Cblacs_get(int context, int what, int *value);
void Cblacs_set(int context, int what, const int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cblacs_freebuff(int context, int waits);
// NOLINTEND(readability-identifier-naming)
