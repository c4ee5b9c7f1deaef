// Symmetric and triangular matrices on OpenBLAS.
#include "exec/cpu/blas.h"

// The Hermitian routines, which take some scalars as reals: their ARGUMENTS takes REAL too.
#define CBLAS_COMPLEX(dtype, routine, ARGUMENTS)                                                   \
    ((dtype) == DTYPE_COMPLEX64 ? cblas_c##routine ARGUMENTS(AS_FLOAT_PAIR, AS_FLOAT)              \
                                : cblas_z##routine ARGUMENTS(AS_DOUBLE_PAIR, AS_DOUBLE))

Scalars cpu_scalars(const Bound *bound) {
    Scalar pair[2];
    task_constant_scalars(bound->task, &pair[0], &pair[1]);
    for (int i = 0; i < 2 && bound->task->settings.scaling == SCALING_COMPUTED; i++) {
        const Operand *operand = &task_computed_scalars(bound->task)[i];
        pair[i] = scalar_load(bound_address(bound, operand), operand->view.dtype);
    }
    return (Scalars){scalar_convert(pair[0], DTYPE_COMPLEX128).value.pair,
                     scalar_convert(pair[1], DTYPE_COMPLEX128).value.pair};
}

static CBLAS_SIDE side(const Task *task) {
    return task->settings.right ? CblasRight : CblasLeft;
}

static CBLAS_UPLO triangle(const Matrix *matrix, const Task *task) {
    return matrix_stores_upper(matrix, task) ? CblasUpper : CblasLower;
}

static CBLAS_TRANSPOSE update_operation(const Matrix *matrix, const Task *task) {
    if (!matrix_updates_transposed(matrix, task))
        return CblasNoTrans;
    return task->settings.hermitian ? CblasConjTrans : CblasTrans;
}

#define SYMM(SCALE)                                                                                \
    (CblasColMajor, side(task), triangle(&a, task), (int)c.rows, (int)c.columns,                   \
     SCALE(scalars.alpha), WHOLE(a), WHOLE(b), SCALE(scalars.beta), WHOLE(c))
#define HEMM(SCALE, REAL) SYMM(SCALE)
#define UPDATE                                                                                     \
    CblasColMajor, triangle(&c, task), update_operation(&a, task), (int)c.rows,                    \
        (int)(task->settings.right ? a.rows : a.columns)
#define SYRK(SCALE) (UPDATE, SCALE(scalars.alpha), WHOLE(a), SCALE(scalars.beta), WHOLE(c))
#define HERK(SCALE, REAL) SYRK(REAL)
#define HER2K(SCALE, REAL)                                                                         \
    (UPDATE, SCALE(scalars.alpha), WHOLE(a), WHOLE(b), REAL(scalars.beta), WHOLE(c))
#define SYR2K(SCALE) HER2K(SCALE, SCALE)

static Status multiply_symmetric(void *context, int64_t first, int64_t end, Error *error) {
    (void)first, (void)end, (void)error;
    const Bound *bound = context;
    const Task *task = bound->task;
    Scalars scalars = cpu_scalars(bound);
    Matrix a = bound_matrix(bound, &task->operands[0]);
    Matrix b = task->primitive == PRIMITIVE_SYRK ? a : bound_matrix(bound, &task->operands[1]);
    Matrix c = bound_matrix(bound, &task->results[0]);
    bool hermitian = task->settings.hermitian;
    if (task->primitive == PRIMITIVE_SYMM)
        hermitian ? CBLAS_COMPLEX(c.dtype, hemm, HEMM) : CBLAS(c.dtype, symm, SYMM);
    else if (task->primitive == PRIMITIVE_SYRK)
        hermitian ? CBLAS_COMPLEX(c.dtype, herk, HERK) : CBLAS(c.dtype, syrk, SYRK);
    else
        hermitian ? CBLAS_COMPLEX(c.dtype, her2k, HER2K) : CBLAS(c.dtype, syr2k, SYR2K);
    return STATUS_OK;
}

Status cpu_symmetric(const Bound *bound, Error *error) {
    return cpu_each_member(bound, CALLS_LOCKED, multiply_symmetric, error);
}

static bool is_small_solve(const Bound *bound) {
    const Task *task = bound->task;
    const Shape *shape = &task->results[0].view.shape;
    return task->primitive == PRIMITIVE_TRSM && task->settings.scaling == SCALING_NONE &&
           larger(shape_rows(shape), shape_columns(shape)) <= CPU_SMALL_ORDER &&
           !(task->settings.right && task->operands[0].form == FORM_ADJOINT);
}

static Status apply_triangles(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const Bound *bound = context;
    const Task *task = bound->task;
    bool right = task->settings.right;
    bool is_small = is_small_solve(bound);
    Scalars scalars = cpu_scalars(bound);
    Matrix triangles = bound_matrix(bound, &task->operands[0]);
    Matrix results = bound_matrix(bound, &task->results[0]);
    CBLAS_DIAG diagonal = task->settings.unit ? CblasUnit : CblasNonUnit;
#define TRIANGULAR(SCALE)                                                                          \
    (CblasColMajor, side(task), triangle(&a, task), operation(&a), diagonal, (int)b.rows,          \
     (int)b.columns, SCALE(scalars.alpha), WHOLE(a), WHOLE(b))
#define TRSV(SCALE)                                                                                \
    (CblasColMajor, triangle(&a, task), right ? transposed_operation(&a) : operation(&a),          \
     diagonal, (int)a.rows, WHOLE(a), b.data, right ? (int)b.leading : 1)
    for (int64_t member = first; member < end; member++) {
        Matrix a = member_of(triangles, member);
        Matrix b = member_of(results, member);
        if (is_small)
            small_trsm((Matrix[]){right ? transposed(a) : a}, task->settings.upper != right,
                       task->settings.unit, (Matrix[]){right ? transposed(b) : b});
        else if (task->primitive == PRIMITIVE_TRMM)
            CBLAS(b.dtype, trmm, TRIANGULAR);
        else if ((right ? b.rows : b.columns) == 1 && scalars.alpha == 1)
            CBLAS(b.dtype, trsv, TRSV);
        else
            CBLAS(b.dtype, trsm, TRIANGULAR);
    }
    return STATUS_OK;
}

Status cpu_triangular(const Bound *bound, Error *error) {
    return cpu_each_member(bound, is_small_solve(bound) ? CALLS_NONE : CALLS_LOCKED,
                           apply_triangles, error);
}

// `upper` is of the matrix as its form shows it.
static void solve_triangle(Matrix a, bool upper, bool unit, Matrix b) {
#define ON_THE_LEFT(SCALE) (CblasColMajor, CblasLeft, upper == (a.form == FORM_PLAIN) ? CblasUpper : CblasLower, operation(&a), unit ? CblasUnit : CblasNonUnit, (int)b.rows, (int)b.columns, SCALE(1), WHOLE(a), WHOLE(b))
    if (larger(b.rows, b.columns) <= CPU_SMALL_ORDER)
        small_trsm(&a, upper, unit, &b);
    else
        CBLAS(b.dtype, trsm, ON_THE_LEFT);
}

void cpu_solve_factored(DType dtype, bool definite, int order, int columns, const void *factors,
                        void *right) {
    Matrix a = {(void *)factors, dtype, FORM_PLAIN, order, order, order};
    Matrix b = {right, dtype, FORM_PLAIN, order, columns, order};
    solve_triangle(a, false, !definite, b);
    a.form = definite ? FORM_ADJOINT : FORM_PLAIN;
    solve_triangle(a, true, false, b);
}
