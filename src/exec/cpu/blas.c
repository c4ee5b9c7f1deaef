// Level-3 BLAS on OpenBLAS, a batch member at a time. The backend has checked that sizes fit int.
#include "exec/cpu/tasks.h"

#include <cblas.h>

// Calls the routine for a type. ARGUMENTS is a macro that takes another, SCALE, and gives the
// arguments; SCALE(x) is a scalar as that routine takes it.
#define CBLAS(dtype, routine, ARGUMENTS)                                                           \
    ((dtype) == DTYPE_FLOAT32     ? cblas_s##routine ARGUMENTS(AS_FLOAT)                           \
     : (dtype) == DTYPE_FLOAT64   ? cblas_d##routine ARGUMENTS(AS_DOUBLE)                          \
     : (dtype) == DTYPE_COMPLEX64 ? cblas_c##routine ARGUMENTS(AS_FLOAT_PAIR)                      \
                                  : cblas_z##routine ARGUMENTS(AS_DOUBLE_PAIR))
#define AS_FLOAT(x) ((float)(x))
#define AS_DOUBLE(x) ((double)(x))
#define AS_FLOAT_PAIR(x) (&(float _Complex){(float _Complex)(x)})
#define AS_DOUBLE_PAIR(x) (&(double _Complex){x})

static CBLAS_TRANSPOSE operation(const Matrix *matrix) {
    return matrix->form == FORM_PLAIN        ? CblasNoTrans
           : matrix->form == FORM_TRANSPOSED ? CblasTrans
                                             : CblasConjTrans;
}

#define MEMBER(matrix) matrix_member(&(matrix), member), (int)(matrix).leading

Status cpu_gemm(const Bound *bound, Error *error) {
    (void)error;
    Matrix a = bound_matrix(bound, &bound->task->operands[0]);
    Matrix b = bound_matrix(bound, &bound->task->operands[1]);
    Matrix c = bound_matrix(bound, &bound->task->results[0]);
#define GEMM(SCALE)                                                                                \
    (CblasColMajor, operation(&a), operation(&b), (int)c.rows, (int)c.columns, (int)a.columns,     \
     SCALE(1), MEMBER(a), MEMBER(b), SCALE(0), MEMBER(c))
    for (int64_t member = 0; member < task_members(bound->task); member++)
        CBLAS(c.dtype, gemm, GEMM);
    return STATUS_OK;
}

Status cpu_trsm(const Bound *bound, Error *error) {
    (void)error;
    const Task *task = bound->task;
    Matrix a = bound_matrix(bound, &task->operands[0]);
    Matrix b = bound_matrix(bound, &task->results[0]);
#define TRSM(SCALE)                                                                                \
    (CblasColMajor, task->settings.right ? CblasRight : CblasLeft,                                 \
     matrix_stores_upper(&a, task) ? CblasUpper : CblasLower, operation(&a),                       \
     task->settings.unit ? CblasUnit : CblasNonUnit, (int)b.rows, (int)b.columns, SCALE(1),        \
     MEMBER(a), MEMBER(b))
    for (int64_t member = 0; member < task_members(task); member++)
        CBLAS(b.dtype, trsm, TRSM);
    return STATUS_OK;
}

Label cpu_library_versions(void) {
    Label label = {0};
    label_append(&label, "%s", openblas_get_config());
    return label;
}

Status cpu_symm(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_syrk(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_syr2k(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}

Status cpu_trmm(const Bound *bound, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", bound->task->op);
}
