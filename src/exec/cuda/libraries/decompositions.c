// QR, singular values and eigenvalues on cuSOLVER, a batch member at a time but for syevd.
#include "exec/cuda/libraries/solver.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

// Enough members to fill a GPU in one call.
enum { MAX_EIGEN_BATCH = 4096 };

// What cusolverGetVersion gives in CUDA 13.0 and in its first update.
enum { SOLVER_OF_CUDA_13 = 12000, SOLVER_OF_CUDA_13_UPDATE_1 = 12004 };

enum { MAX_SYEVD_BEFORE_CUDA_13 = 32768 };

static Status solver_version(int *version, Error *error) {
    return solver_status(cusolverGetVersion(version), "GetVersion", error);
}

// The routine is named differently for real and complex types.
#define ORGQR(dtype, suffix, ...)                                                                  \
    ((dtype) == DTYPE_FLOAT32     ? cusolverDnSorgqr##suffix(__VA_ARGS__)                          \
     : (dtype) == DTYPE_FLOAT64   ? cusolverDnDorgqr##suffix(__VA_ARGS__)                          \
     : (dtype) == DTYPE_COMPLEX64 ? cusolverDnCungqr##suffix(__VA_ARGS__)                          \
                                  : cusolverDnZungqr##suffix(__VA_ARGS__))

Status cuda_geqrf(Enqueue *call, Error *error) {
    Decomposition a = bound_decomposition(call->bound, 0);
    cudaDataType type = cuda_data_type(a.dtype);
    Scratch scratch = {0};
    SOLVER_TRY(Xgeqrf_bufferSize, call->handles->params, a.rows, a.columns, type, a.matrix,
               a.leading, type, a.values, type, SCRATCH_SIZES(scratch));
    TRY(solver_take_scratch(call, &scratch, error));
    for (int64_t member = 0; member < call->members; member++) {
        a = bound_decomposition(call->bound, member);
        SOLVER_TRY(Xgeqrf, call->handles->params, a.rows, a.columns, type, a.matrix, a.leading,
                   type, a.values, type, SCRATCH(scratch), a.info);
    }
    return STATUS_OK;
}

// Its `info` tells only of wrong arguments, as its status does.
Status cuda_orgqr(Enqueue *call, Error *error) {
    Matrix a = bound_matrix(call->bound, &call->task->results[0]);
    const void *scales = bound_address(call->bound, &call->task->operands[1]);
    if (a.leading * a.columns > INT32_MAX)
        return error_set(
            error, STATUS_MACHINE,
            "cuSOLVER's orgqr has no 64-bit form, and cannot make a Q of 2^31 elements");
    int rows = (int)a.rows;
    int columns = (int)a.columns;
    int length = 0;
    void *info = NULL;
    void *work = NULL;
    TRY(solver_status(ORGQR(a.dtype, _bufferSize, call->handles->solver, rows, columns, columns,
                            a.data, (int)a.leading, scales, &length),
                      "orgqr_bufferSize", error));
    TRY(calls_take(call, sizeof(int), &info, error));
    TRY(calls_take(call, length * dtype_size(a.dtype), &work, error));
    for (int64_t member = 0; member < call->members; member++) {
        const void *tau = (const char *)scales + member * a.columns * dtype_size(a.dtype);
        TRY(solver_status(ORGQR(a.dtype, , call->handles->solver, rows, columns, columns,
                                matrix_member(&a, member), (int)a.leading, tau, work, length, info),
                          "orgqr", error));
    }
    return STATUS_OK;
}

// Some members of a task that is not captured, with the workspaces for them.
typedef struct SolverCall {
    Enqueue *call;
    Decomposition first;
    int64_t count;
    Scratch scratch;
} SolverCall;

// The two halves of a routine: `measure` sets the sizes of the scratch, and `run` uses it.
typedef struct SolverRoutine {
    Status (*measure)(SolverCall *solver_call, Error *error);
    Status (*run)(const SolverCall *solver_call, Error *error);
} SolverRoutine;

// Halves the number of members until their workspace fits, and takes its device part.
static Status fit_members(const SolverRoutine *routine, SolverCall *solver_call, Error *error) {
    Enqueue rest = *solver_call->call;
    TRY(routine->measure(solver_call, error));
    while (solver_call->count > 1 && (int64_t)solver_call->scratch.device_bytes > rest.free.bytes) {
        solver_call->count /= 2;
        TRY(routine->measure(solver_call, error));
    }
    return calls_take(&rest, (int64_t)solver_call->scratch.device_bytes,
                      &solver_call->scratch.device, error);
}

// These calls are made anew in each run, so their host workspace must not outlive them.
static Status run_and_wait(const SolverRoutine *routine, SolverCall *solver_call, Error *error) {
    Scratch *scratch = &solver_call->scratch;
    scratch->host = scratch->host_bytes > 0 ? malloc(scratch->host_bytes) : NULL;
    if (scratch->host_bytes > 0 && !scratch->host)
        return error_out_of_memory(error);
    Status status = routine->run(solver_call, error);
    cudaError_t waited = cudaStreamSynchronize(solver_call->call->stream);
    free(scratch->host);
    return status != STATUS_OK ? status : cuda_status(waited, "cudaStreamSynchronize", error);
}

// Runs the routine on all the members, at most `most` in a call.
static Status iterate(Enqueue *call, SolverRoutine routine, int64_t most, Error *error) {
    // So that a routine which writes `info` only on failure leaves no stale value.
    CUDA_TRY(cudaMemsetAsync(bound_decomposition(call->bound, 0).info, 0,
                             (size_t)call->members * sizeof(int32_t), call->stream));
    SolverCall solver_call = {.call = call, .count = most};
    for (int64_t done = 0; done < call->members; done += solver_call.count) {
        solver_call.first = bound_decomposition(call->bound, done);
        solver_call.count = smaller(solver_call.count, call->members - done);
        TRY(fit_members(&routine, &solver_call, error));
        TRY(run_and_wait(&routine, &solver_call, error));
    }
    return STATUS_OK;
}

static cusolverEigMode_t vector_mode(const Enqueue *call) {
    return call->task->settings.vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

static signed char svd_job(const Enqueue *call) {
    return call->task->settings.vectors ? 'S' : 'N';
}

// What a routine and its _bufferSize have in common, for `call` and a Decomposition.
#define MATRIX(a) cuda_data_type((a).dtype), (a).matrix, (a).leading
#define VALUES(a) cuda_data_type((a).value_dtype), (a).values
#define GESVD_ARGUMENTS(a)                                                                         \
    call->handles->params, svd_job(call), svd_job(call), (a).rows, (a).columns, MATRIX(a),         \
        VALUES(a), cuda_data_type((a).dtype), (a).vectors[0], (a).rows, cuda_data_type((a).dtype), \
        (a).vectors[1], (a).columns, cuda_data_type((a).dtype)
#define GESVDP_ARGUMENTS(a, u, v)                                                                  \
    call->handles->params, vector_mode(call), true, (a).rows, (a).columns, MATRIX(a), VALUES(a),   \
        cuda_data_type((a).dtype), u, (a).rows, cuda_data_type((a).dtype), v, (a).columns,         \
        cuda_data_type((a).dtype)
#define SYEVD_ARGUMENTS(a, triangle)                                                               \
    call->handles->params, vector_mode(call), CUBLAS_FILL_MODE_##triangle, (a).rows, MATRIX(a),    \
        VALUES(a), cuda_data_type((a).dtype)
#define GEEV_ARGUMENTS(a)                                                                          \
    call->handles->params, CUSOLVER_EIG_MODE_NOVECTOR, vector_mode(call), (a).rows, MATRIX(a),     \
        VALUES(a), cuda_data_type((a).dtype), NULL, (a).rows, cuda_data_type((a).dtype),           \
        (a).vectors[0], (a).rows, cuda_data_type((a).dtype)

static Status measure_gesvd(SolverCall *solver_call, Error *error) {
    const Enqueue *call = solver_call->call;
    SOLVER_TRY(Xgesvd_bufferSize, GESVD_ARGUMENTS(solver_call->first),
               SCRATCH_SIZES(solver_call->scratch));
    return STATUS_OK;
}

static Status run_gesvd(const SolverCall *solver_call, Error *error) {
    const Enqueue *call = solver_call->call;
    SOLVER_TRY(Xgesvd, GESVD_ARGUMENTS(solver_call->first), SCRATCH(solver_call->scratch),
               solver_call->first.info);
    return STATUS_OK;
}

// The scratch of gesvdp begins with V, of which the task wants the adjoint. It writes the vectors
// even where they are not wanted, and U then follows V.
static int64_t polar_vector_bytes(const Decomposition *a, int64_t rows) {
    return round_up(rows * a->columns * dtype_size(a->dtype), PRIMITIVE_ALIGNMENT);
}

static size_t polar_own_bytes(const Decomposition *a) {
    return (size_t)(polar_vector_bytes(a, a->columns) +
                    (a->vectors[0] ? 0 : polar_vector_bytes(a, a->rows)));
}

static Status measure_gesvdp(SolverCall *solver_call, Error *error) {
    const Enqueue *call = solver_call->call;
    SOLVER_TRY(Xgesvdp_bufferSize, GESVDP_ARGUMENTS(solver_call->first, NULL, NULL),
               SCRATCH_SIZES(solver_call->scratch));
    solver_call->scratch.device_bytes += polar_own_bytes(&solver_call->first);
    return STATUS_OK;
}

static Status run_gesvdp(const SolverCall *solver_call, Error *error) {
    const Enqueue *call = solver_call->call;
    const Decomposition *a = &solver_call->first;
    Scratch scratch = solver_call->scratch;
    void *v = scratch.device;
    void *u = a->vectors[0] ? a->vectors[0] : (char *)v + polar_vector_bytes(a, a->columns);
    scratch.device = (char *)v + polar_own_bytes(a);
    scratch.device_bytes -= polar_own_bytes(a);
    double perturbation = 0;
    SOLVER_TRY(Xgesvdp, GESVDP_ARGUMENTS(*a, u, v), SCRATCH(scratch), a->info, &perturbation);
    // It perturbs a matrix that is nearly singular by many thousands of roundings, which the
    // verification may not notice. So that counts as a failure.
    if (perturbation != 0)
        CUDA_TRY(cudaMemsetAsync(a->info, 1, sizeof *a->info, call->stream));
    if (!call->task->settings.vectors)
        return STATUS_OK;
    BLAS_TRY(a->dtype, geam_64, CUBLAS_OP_C, CUBLAS_OP_C, a->columns, a->columns,
             calls_integer(a->dtype, 1), v, a->columns, calls_integer(a->dtype, 0), v, a->columns,
             a->vectors[1], a->columns);
    return STATUS_OK;
}

Status cuda_gesvd(Enqueue *call, Error *error) {
    if (call->task->leaf == LEAF_CONDENSED)
        return cuda_condensed(call, error);
    if (call->task->leaf == LEAF_POLAR)
        return iterate(call, (SolverRoutine){measure_gesvdp, run_gesvdp}, 1, error);
    return iterate(call, (SolverRoutine){measure_gesvd, run_gesvd}, 1, error);
}

static Status measure_syevd(SolverCall *solver_call, Error *error) {
    const Enqueue *call = solver_call->call;
    if (solver_call->count == 1)
        SOLVER_TRY(Xsyevd_bufferSize, SYEVD_ARGUMENTS(solver_call->first, LOWER),
                   SCRATCH_SIZES(solver_call->scratch));
    else
        SOLVER_TRY(XsyevBatched_bufferSize, SYEVD_ARGUMENTS(solver_call->first, UPPER),
                   SCRATCH_SIZES(solver_call->scratch), solver_call->count);
    return STATUS_OK;
}

// The batched form wants members without gaps, as those of an overwritten matrix are. It gets the
// upper triangle, since it has been reported to fail at random on the lower one in complex64.
static Status run_syevd(const SolverCall *solver_call, Error *error) {
    const Enqueue *call = solver_call->call;
    if (solver_call->count == 1)
        SOLVER_TRY(Xsyevd, SYEVD_ARGUMENTS(solver_call->first, LOWER),
                   SCRATCH(solver_call->scratch), solver_call->first.info);
    else
        SOLVER_TRY(XsyevBatched, SYEVD_ARGUMENTS(solver_call->first, UPPER),
                   SCRATCH(solver_call->scratch), solver_call->first.info, solver_call->count);
    return STATUS_OK;
}

Status cuda_syevd(Enqueue *call, Error *error) {
    if (call->task->leaf == LEAF_CONDENSED)
        return cuda_condensed(call, error);
    if (call->task->leaf == LEAF_TWO_STAGE)
        return cuda_two_stage(call, error);
    int64_t size = shape_rows(&call->task->results[0].view.shape);
    int version = 0;
    TRY(solver_version(&version, error));
    if (version < SOLVER_OF_CUDA_13 && size > MAX_SYEVD_BEFORE_CUDA_13)
        return error_set(error, STATUS_MACHINE,
                         "eigh of size %" PRId64 " needs CUDA 13; this cuSOLVER stops at %d", size,
                         MAX_SYEVD_BEFORE_CUDA_13);
    // The batched form counts elements in int.
    return iterate(call, (SolverRoutine){measure_syevd, run_syevd},
                   clamp(INT32_MAX / (size * size), 1, MAX_EIGEN_BATCH), error);
}

static Status measure_geev(SolverCall *solver_call, Error *error) {
    const Enqueue *call = solver_call->call;
    SOLVER_TRY(Xgeev_bufferSize, GEEV_ARGUMENTS(solver_call->first),
               SCRATCH_SIZES(solver_call->scratch));
    return STATUS_OK;
}

static Status run_geev(const SolverCall *solver_call, Error *error) {
    const Enqueue *call = solver_call->call;
    SOLVER_TRY(Xgeev, GEEV_ARGUMENTS(solver_call->first), SCRATCH(solver_call->scratch),
               solver_call->first.info);
    return STATUS_OK;
}

// In older versions calls from several threads race, even with handles of their own.
Status cuda_geev(Enqueue *call, Error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int version = 0;
    TRY(solver_version(&version, error));
    bool races = version < SOLVER_OF_CUDA_13_UPDATE_1;
    if (races)
        pthread_mutex_lock(&lock);
    Status status = iterate(call, (SolverRoutine){measure_geev, run_geev}, 1, error);
    if (races)
        pthread_mutex_unlock(&lock);
    return status;
}
