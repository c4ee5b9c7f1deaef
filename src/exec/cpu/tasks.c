#include "exec/cpu/tasks.h"

#include "base/system.h"
#include "exec/cpu/blas_threads.h"
#include "ir/fourier.h"

static const CpuTask task_functions[PRIMITIVE_COUNT] = {
    [PRIMITIVE_PROGRAM] = cpu_program,   [PRIMITIVE_GEMM] = cpu_gemm,
    [PRIMITIVE_TRSM] = cpu_trsm,         [PRIMITIVE_POTRF] = cpu_factor,
    [PRIMITIVE_GETRF] = cpu_factor,      [PRIMITIVE_PERMUTATION] = cpu_permutation,
    [PRIMITIVE_SCAN] = cpu_scan,         [PRIMITIVE_SORT] = cpu_sort,
    [PRIMITIVE_SCATTER] = cpu_scatter,   [PRIMITIVE_GEQRF] = cpu_householder,
    [PRIMITIVE_ORGQR] = cpu_householder, [PRIMITIVE_GESVD] = cpu_spectrum,
    [PRIMITIVE_SYEVD] = cpu_spectrum,    [PRIMITIVE_GEEV] = cpu_spectrum,
    [PRIMITIVE_SYMM] = cpu_symm,         [PRIMITIVE_SYRK] = cpu_rank_update,
    [PRIMITIVE_SYR2K] = cpu_rank_update, [PRIMITIVE_TRMM] = cpu_trmm,
    [PRIMITIVE_GESV] = cpu_gesv,         [PRIMITIVE_MERGE] = cpu_merge,
    [PRIMITIVE_ROWS] = cpu_rows,         [PRIMITIVE_FFT] = cpu_fourier,
    [PRIMITIVE_IRFFT] = cpu_fourier,     [PRIMITIVE_SPMM] = cpu_spmm,
    [PRIMITIVE_SPREDUCE] = cpu_spreduce, [PRIMITIVE_FACTOR] = cpu_gesv,
};

static bool may_call_openblas(Primitive primitive) {
    return !primitive_is_scalar(primitive) && primitive != PRIMITIVE_SCAN &&
           primitive != PRIMITIVE_SORT && primitive != PRIMITIVE_MERGE &&
           primitive != PRIMITIVE_SCATTER && !primitive_is_sparse(primitive) &&
           !primitive_is_fourier(primitive);
}

static Status run_counted(const Bound *bound, Error *error) {
    CpuTask function = bound->task->leaf == LEAF_DISTRIBUTED
                           ? cpu_distributed
                           : task_functions[bound->task->primitive];
    cpu_threads_count_tasks(1);
    Status status = function(bound, error);
    cpu_threads_count_tasks(-1);
    return status;
}

// Logical devices share OpenBLAS's number of threads, and under `ulimit -v` its one buffer.
Status cpu_run_task(const Bound *bound, Error *error) {
    static pthread_mutex_t openblas = PTHREAD_MUTEX_INITIALIZER;
    if (!may_call_openblas(bound->task->primitive) || cpu_calls_are_independent())
        return run_counted(bound, error);
    SCOPED_LOCK(&openblas);
    return run_counted(bound, error);
}
