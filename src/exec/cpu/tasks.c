#include "exec/cpu/tasks.h"

static const CpuTask task_functions[PRIMITIVE_COUNT] = {
    [PRIMITIVE_PROGRAM] = cpu_program, [PRIMITIVE_GEMM] = cpu_gemm,
    [PRIMITIVE_TRSM] = cpu_triangular, [PRIMITIVE_POTRF] = cpu_potrf,
    [PRIMITIVE_GETRF] = cpu_getrf,     [PRIMITIVE_PERMUTATION] = cpu_permutation,
    [PRIMITIVE_SCAN] = cpu_scan,       [PRIMITIVE_SORT] = cpu_sort,
    [PRIMITIVE_SCATTER] = cpu_scatter, [PRIMITIVE_GEQRF] = cpu_geqrf,
    [PRIMITIVE_ORGQR] = cpu_orgqr,     [PRIMITIVE_GESVD] = cpu_gesvd,
    [PRIMITIVE_SYEVD] = cpu_syevd,     [PRIMITIVE_GEEV] = cpu_geev,
    [PRIMITIVE_SYMM] = cpu_symmetric,  [PRIMITIVE_SYRK] = cpu_symmetric,
    [PRIMITIVE_SYR2K] = cpu_symmetric, [PRIMITIVE_TRMM] = cpu_triangular,
    [PRIMITIVE_GESV] = cpu_gesv,
};

Status cpu_run_task(const Bound *bound, Error *error) {
    return task_functions[bound->task->primitive](bound, error);
}
