// QR, singular values and eigenvalues on LAPACKE, a batch member at a time.
#include "exec/cpu/lapack.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static Status reflect_member(const Bound *bound, int64_t member, Workspace work, Error *error) {
    Matrix a = member_of(bound_matrix(bound, &bound->task->results[0]), member);
    int length = (int)smaller(work.bytes / dtype_size(a.dtype), INT32_MAX);
    void *elements = work.data;
    if (bound->task->primitive == PRIMITIVE_GEQRF) {
        Decomposition parts = bound_decomposition(bound, member);
        *parts.info = LAPACK(a.dtype, geqrf, (int)a.rows, (int)a.columns, WHOLE(a), parts.values,
                             elements, length);
        return lapack_status(bound, *parts.info, error);
    }
    const char *scales = bound_address(bound, &bound->task->operands[1]);
    const void *tau = scales + member * a.columns * dtype_size(a.dtype);
    int info = LAPACK_EITHER(a.dtype, orgqr_work, ungqr_work, (int)a.rows, (int)a.columns,
                             (int)a.columns, WHOLE(a), tau, elements, length);
    return lapack_status(bound, info, error);
}

// The plan has a workspace for one member at a time, which the first range takes.
static Status reflect_members(void *context, int64_t first, int64_t end, Error *error) {
    const Bound *bound = context;
    Workspace work = bound_workspace(bound);
    if (first > 0 && !(work.data = malloc((size_t)work.bytes)))
        return error_out_of_memory(error);
    Status status = STATUS_OK;
    for (int64_t member = first; status == STATUS_OK && member < end; member++)
        status = reflect_member(bound, member, work, error);
    if (first > 0)
        free(work.data);
    return status;
}

Status cpu_householder(const Bound *bound, Error *error) {
    return cpu_each_member(bound, CALLS_UNLOCKED, reflect_members, error);
}

// The three workspaces of an iterative routine. A routine that is called with a `length` of -1 puts
// the length that it wants in the first element, and sets the other two lengths.
typedef struct LapackWorkspace {
    void *elements, *reals;
    int *integers;
    int length;
    int64_t real_length, integer_length;
} LapackWorkspace;

// Gives LAPACK's `info`.
typedef int (*LapackRoutine)(const Decomposition *a, bool vectors, LapackWorkspace *work);

// Divide and conquer, as NumPy uses.
static int gesdd(const Decomposition *a, bool vectors, LapackWorkspace *work) {
    int64_t n = a->columns;
    work->integer_length = 8 * n;
    work->real_length = vectors ? n * larger(5 * n + 7, 2 * a->rows + 2 * n + 1) : 7 * n;
#define SVD(...)                                                                                   \
    __VA_ARGS__, (int)a->rows, (int)n, a->matrix, (int)a->leading, a->values, a->vectors[0],       \
        (int)a->rows, a->vectors[1], (int)n, work->elements, work->length
    char job = vectors ? 'S' : 'N';
    return dtype_is_complex(a->dtype)
               ? LAPACK_COMPLEX(a->dtype, gesdd_work, SVD(job), work->reals, work->integers)
               : LAPACK_REAL(a->dtype, gesdd_work, SVD(job), work->integers);
}

// The QR iteration.
static int gesvd(const Decomposition *a, bool vectors, LapackWorkspace *work) {
    int64_t n = a->columns;
    work->real_length = 5 * n;
    char job = vectors ? 'S' : 'N';
    return dtype_is_complex(a->dtype)
               ? LAPACK_COMPLEX(a->dtype, gesvd_work, SVD(job, job), work->reals)
               : LAPACK_REAL(a->dtype, gesvd_work, SVD(job, job));
}

#define HERMITIAN                                                                                  \
    vectors ? 'V' : 'N', 'L', (int)a->rows, a->matrix, (int)a->leading, a->values, work->elements, \
        work->length

static int syevd(const Decomposition *a, bool vectors, LapackWorkspace *work) {
    int64_t n = a->rows;
    work->integer_length = 3 + 5 * n;
    work->real_length = vectors ? 1 + 5 * n + 2 * n * n : n;
    int integers = (int)work->integer_length;
    return dtype_is_complex(a->dtype)
               ? LAPACK_COMPLEX(a->dtype, heevd_work, HERMITIAN, work->reals,
                                (int)work->real_length, work->integers, integers)
               : LAPACK_REAL(a->dtype, syevd_work, HERMITIAN, work->integers, integers);
}

static int syev(const Decomposition *a, bool vectors, LapackWorkspace *work) {
    work->real_length = 3 * a->rows;
    return dtype_is_complex(a->dtype) ? LAPACK_COMPLEX(a->dtype, heev_work, HERMITIAN, work->reals)
                                      : LAPACK_REAL(a->dtype, syev_work, HERMITIAN);
}

// What syev does, with a tridiagonal form that takes none of OpenBLAS's locks. The planner has
// scaled the matrix.
static int small_syev(const Decomposition *a, bool vectors, LapackWorkspace *work) {
    int n = (int)a->rows;
    if (work->length < 0) {
        work->real_length = 2 * a->rows;
        scalar_store((Scalar){dtype_real_part(a->dtype), {.real = n}}, work->elements);
        return 0;
    }
    Wide room[2][CPU_SMALL_ORDER];
    void *subdiagonal = room[0];
    void *scales = room[1];
    Matrix matrix = {a->matrix, a->dtype, FORM_PLAIN, n, n, a->leading};
    small_hetrd(&matrix, a->values, subdiagonal, scales);
    if (!vectors)
        return a->value_dtype == DTYPE_FLOAT32 ? LAPACKE_ssterf_work(n, a->values, subdiagonal)
                                               : LAPACKE_dsterf_work(n, a->values, subdiagonal);
    int info = LAPACK_EITHER(a->dtype, orgtr_work, ungtr_work, 'L', n, WHOLE(matrix), scales,
                             work->elements, work->length);
    return info ? info
                : LAPACK(a->dtype, steqr, 'V', n, a->values, subdiagonal, WHOLE(matrix),
                         work->reals);
}

// For a real matrix LAPACK gives the eigenvalues' real and imaginary parts apart, and this joins
// them.
static int geev(const Decomposition *a, bool vectors, LapackWorkspace *work) {
    work->real_length = 2 * a->rows;
#define GENERAL(...)                                                                               \
    'N', vectors ? 'V' : 'N', (int)a->rows, a->matrix, (int)a->leading, __VA_ARGS__, NULL, 1,      \
        a->vectors[0], (int)a->rows, work->elements, work->length
    if (dtype_is_complex(a->dtype))
        return LAPACK_COMPLEX(a->dtype, geev_work, GENERAL(a->values), work->reals);
    size_t part = (size_t)dtype_size(a->dtype);
    size_t count = work->length < 0 ? 0 : (size_t)a->rows;
    char *parts = work->reals;
    int info =
        LAPACK_REAL(a->dtype, geev_work, GENERAL(work->reals, (void *)(parts + count * part)));
    for (size_t i = 0; i < 2 * count; i++)
        memcpy((char *)a->values + i * part, parts + (i % 2 * count + i / 2) * part, part);
    return info;
}

// For vectors LAPACK wants `squares` times n^2 elements of workspace, and counts them in an int.
static Status require_countable(const Bound *bound, int64_t squares, Error *error) {
    int64_t size = shape_columns(&bound->task->results[0].view.shape);
    if (!bound->task->settings.vectors || size * (size + 8) <= INT32_MAX / squares)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE,
                     "%s of size %" PRId64 " is too large for this 32-bit LAPACK", bound->task->op,
                     size);
}

static Status allocate_work(const Bound *bound, int64_t member, LapackRoutine routine,
                            LapackWorkspace *work, Error *error) {
    Decomposition a = bound_decomposition(bound, member);
    DType real = dtype_real_part(a.dtype);
    double _Complex answers[2] = {0};
    int integer_answer = 0;
    LapackWorkspace query = {&answers[0], &answers[1], &integer_answer, -1};
    TRY(lapack_status(bound, routine(&a, bound->task->settings.vectors, &query), error));
    // The length comes as an element, and a float may have rounded it down.
    double length = scalar_load(answers, real).value.real * (1 + 2 * (double)FLT_EPSILON);
    *work = (LapackWorkspace){.length = (int)fmin(ceil(length), INT32_MAX)};
    work->elements = malloc((size_t)(work->length * dtype_size(a.dtype)));
    // Of the real routines only geev and small_syev use these.
    int64_t reals = dtype_is_complex(a.dtype) ? query.real_length : 2 * a.columns;
    work->reals = malloc((size_t)(reals * dtype_size(real)));
    work->integers = malloc((size_t)(query.integer_length + 1) * sizeof(int));
    return work->elements && work->reals && work->integers ? STATUS_OK : error_out_of_memory(error);
}

static LapackRoutine routine_of(const Task *task) {
    if (task->primitive == PRIMITIVE_GESVD)
        return task->settings.robust ? gesvd : gesdd;
    if (task->primitive == PRIMITIVE_GEEV)
        return geev;
    bool is_small = shape_rows(&task->results[0].view.shape) <= CPU_SMALL_ORDER;
    return task->settings.robust ? syev : is_small ? small_syev : syevd;
}

static Status iterate(void *context, int64_t first, int64_t end, Error *error) {
    const Bound *bound = context;
    LapackRoutine routine = routine_of(bound->task);
    LapackWorkspace work = {0};
    Status status = allocate_work(bound, first, routine, &work, error);
    for (int64_t member = first; status == STATUS_OK && member < end; member++) {
        Decomposition a = bound_decomposition(bound, member);
        *a.info = routine(&a, bound->task->settings.vectors, &work);
        status = lapack_status(bound, *a.info, error);
    }
    free(work.elements);
    free(work.reals);
    free(work.integers);
    return status;
}

Status cpu_spectrum(const Bound *bound, Error *error) {
    Primitive primitive = bound->task->primitive;
    if (primitive != PRIMITIVE_GEEV)
        TRY(require_countable(bound, primitive == PRIMITIVE_GESVD ? 6 : 2, error));
    BlasCalls calls = routine_of(bound->task) == small_syev ? CALLS_UNLOCKED : CALLS_LOCKED;
    return cpu_each_member(bound, calls, iterate, error);
}
