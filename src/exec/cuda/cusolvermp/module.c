// What version 0.8 was seen to do: getrf leaves its pivots along the first row of the grid and
// sets `info` at random, geqrf sets none, and potrf returns an internal error where it sets one.
#include "exec/cuda/cusolvermp/module.h"

#include "exec/cuda/libraries/solver.h"
#include "exec/distributed_member.h"

#include <cusolverMp.h>

struct SolverGrid {
    cusolverMpHandle_t handle;
    cusolverMpGrid_t ranks;
};

typedef struct MpCall {
    DistributedMember member;
    cusolverMpHandle_t handle;
    cusolverMpMatrixDescriptor_t descriptor;
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaDataType type;
    int64_t rows, columns;
    int *info; // on the device, and 0 at first
    Scratch scratch;
} MpCall;

#define MATRIX_AT(call, data) (data), 1, 1, (call)->descriptor
#define MATRIX(call) MATRIX_AT(call, (call)->member.local.data)

static Status checked(cusolverStatus_t status, const char *name, Error *error) {
    if (status == CUSOLVER_STATUS_SUCCESS)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "%s failed with status %d", name, (int)status);
}

#define MP_TRY(function, ...) TRY(checked(function(__VA_ARGS__), #function, error))

static Status take_scratch(MpCall *call, Error *error) {
    Scratch *scratch = &call->scratch;
    TRY(member_take(&call->member, (int64_t)scratch->device_bytes, &scratch->device, error));
    scratch->host = malloc(scratch->host_bytes + 1);
    return scratch->host ? STATUS_OK : error_out_of_memory(error);
}

// Asks a routine for its workspaces, and calls it with them.
#define MP_CALL(function, call, ...)                                                               \
    do {                                                                                           \
        MP_TRY(function##_bufferSize, (call)->handle, __VA_ARGS__, (call)->type,                   \
               SCRATCH_SIZES((call)->scratch));                                                    \
        TRY(take_scratch(call, error));                                                            \
        MP_TRY(function, (call)->handle, __VA_ARGS__, (call)->type, SCRATCH((call)->scratch),      \
               (call)->info);                                                                      \
    } while (0)

static Status copy(const MpCall *call, void *to, const void *from, int64_t bytes, Error *error) {
    CUDA_TRY(cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault, call->stream));
    CUDA_TRY(cudaStreamSynchronize(call->stream));
    return STATUS_OK;
}

// The first `size` bytes of each of `count` elements that lie `stride` bytes apart.
static Status copy_strided(const MpCall *call, void *to, const void *from, int64_t size,
                           int64_t stride, int64_t count, Error *error) {
    CUDA_TRY(cudaMemcpy2DAsync(to, (size_t)size, from, (size_t)stride, (size_t)size, (size_t)count,
                               cudaMemcpyDefault, call->stream));
    return STATUS_OK;
}

static Status combine(const MpCall *call, void *data, int64_t count, ncclDataType_t type,
                      ncclRedOp_t reduction, Error *error) {
    ncclResult_t result =
        ncclAllReduce(data, data, (size_t)count, type, reduction, call->communicator, call->stream);
    if (result == ncclSuccess)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "ncclAllReduce failed: %s", ncclGetErrorString(result));
}

// Gives every rank the whole vector, from the pieces along the columns of the grid. Each is taken
// from the first row, or else from the diagonal.
static Status gather_vector(const MpCall *call, const char *pieces, int64_t size, int64_t stride,
                            bool from_first_row, Error *error) {
    const DistributedMember *member = &call->member;
    int64_t bytes = block_cyclic_order(member->layout) * size;
    CUDA_TRY(cudaMemsetAsync(member->vector, 0, (size_t)bytes, call->stream));
    DIAGONAL_TILES_EACH(tile, member)
        if (tile.is_in_own_column && (from_first_row ? member->row == 0 : tile.is_in_own_row))
            TRY(copy_strided(call, member->vector + tile.first * size,
                             pieces + tile.local_column * stride, size, stride, tile.length,
                             error));
    return combine(call, member->vector, bytes, ncclUint8, ncclSum, error);
}

// Gives every rank the least `info` that is not 0, which one less than it is as an unsigned number.
static Status share_info(const MpCall *call, int32_t own, Error *error) {
    uint32_t least = (uint32_t)own - 1;
    TRY(copy(call, call->info, &least, sizeof least, error));
    TRY(combine(call, call->info, 1, ncclUint32, ncclMin, error));
    TRY(copy(call, &least, call->info, sizeof least, error));
    least++;
    return copy(call, call->member.info, &least, sizeof least, error);
}

static Status read_info(const MpCall *call, int32_t *info, Error *error) {
    TRY(copy(call, info, call->info, sizeof *info, error));
    if (*info >= 0)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "cuSOLVERMp's %s refused its argument %d",
                     call->member.task->op, -*info);
}

static Status call_potrf(MpCall *call, Error *error) {
    MP_CALL(cusolverMpPotrf, call, CUBLAS_FILL_MODE_LOWER, call->rows, MATRIX(call));
    return STATUS_OK;
}

static Status potrf(MpCall *call, Error *error) {
    Status status = call_potrf(call, error);
    int32_t info = 0;
    TRY(read_info(call, &info, error));
    return status != STATUS_OK && info == 0 ? status : share_info(call, info, error);
}

// Counting from 1, or 0 if this rank has none. `diagonal` has room for that of a tile.
static Status find_zero_pivot(const MpCall *call, char *diagonal, int32_t *found, Error *error) {
    const Matrix *local = &call->member.local;
    int64_t size = dtype_size(local->dtype);
    DIAGONAL_TILES_EACH(tile, &call->member) {
        if (!tile.is_in_own_row || !tile.is_in_own_column)
            continue;
        const char *corner =
            (char *)local->data + (tile.local_row + tile.local_column * local->rows) * size;
        TRY(copy_strided(call, diagonal, corner, size, (local->rows + 1) * size, tile.length,
                         error));
        CUDA_TRY(cudaStreamSynchronize(call->stream));
        for (int64_t i = 0; i < tile.length; i++) {
            if (scalar_is(scalar_load(diagonal + i * size, local->dtype), 0)) {
                *found = (int32_t)(tile.first + i + 1);
                return STATUS_OK;
            }
        }
    }
    return STATUS_OK;
}

static Status getrf(MpCall *call, Error *error) {
    DistributedMember *member = &call->member;
    int64_t block = member->layout->rows.block;
    void *pivots = NULL;
    TRY(member_take(member, (larger(member->local.rows, member->local.columns) + block) * 8,
                    &pivots, error));
    MP_CALL(cusolverMpGetrf, call, call->rows, call->columns, MATRIX(call), pivots);
    TRY(gather_vector(call, pivots, sizeof(int32_t), sizeof(int64_t), true, error));
    char *diagonal = malloc((size_t)(block * dtype_size(member->local.dtype)));
    int32_t info = 0;
    Status status =
        diagonal ? find_zero_pivot(call, diagonal, &info, error) : error_out_of_memory(error);
    free(diagonal);
    return status != STATUS_OK ? status : share_info(call, info, error);
}

static Status take_tau(MpCall *call, void **tau, Error *error) {
    DistributedMember *member = &call->member;
    return member_take(member, member->local.columns * dtype_size(member->local.dtype), tau, error);
}

static Status geqrf(MpCall *call, Error *error) {
    int64_t size = dtype_size(call->member.local.dtype);
    void *tau = NULL;
    TRY(take_tau(call, &tau, error));
    MP_TRY(cusolverMpGeqrf_bufferSize, call->handle, call->rows, call->columns, MATRIX(call),
           call->type, SCRATCH_SIZES(call->scratch));
    TRY(take_scratch(call, error));
    MP_TRY(cusolverMpGeqrf, call->handle, call->rows, call->columns, MATRIX(call), tau, call->type,
           SCRATCH(call->scratch), call->info);
    CUDA_TRY(cudaMemsetAsync(call->member.info, 0, sizeof(int32_t), call->stream));
    return gather_vector(call, tau, size, size, false, error);
}

static Status orgqr(MpCall *call, Error *error) {
    const DistributedMember *member = &call->member;
    int64_t size = dtype_size(member->local.dtype);
    void *tau = NULL;
    TRY(take_tau(call, &tau, error));
    DIAGONAL_TILES_EACH(tile, member)
        if (tile.is_in_own_column)
            TRY(copy(call, (char *)tau + tile.local_column * size,
                     member->vector + tile.first * size, tile.length * size, error));
    MP_CALL(cusolverMpOrgqr, call, call->rows, call->columns, call->columns, MATRIX(call), tau);
    int32_t info = 0;
    return read_info(call, &info, error);
}

// It fails if it is asked for no vectors.
static Status syevd(MpCall *call, Error *error) {
    DistributedMember *member = &call->member;
    char job[] = "V";
    void *vectors = NULL;
    TRY(member_take(member, member_matrix_bytes(member), &vectors, error));
    MP_CALL(cusolverMpSyevd, call, job, CUBLAS_FILL_MODE_LOWER, call->rows, MATRIX(call),
            member->vector, MATRIX_AT(call, vectors));
    TRY(copy(call, member->local.data, vectors, member_matrix_bytes(member), error));
    int32_t info = 0;
    TRY(read_info(call, &info, error));
    return share_info(call, info, error);
}

static Status (*const routines[PRIMITIVE_COUNT])(MpCall *call, Error *error) = {
    [PRIMITIVE_POTRF] = potrf, [PRIMITIVE_GETRF] = getrf, [PRIMITIVE_GEQRF] = geqrf,
    [PRIMITIVE_ORGQR] = orgqr, [PRIMITIVE_SYEVD] = syevd,
};

static Status make_grid(SolverGrid **made, const NcclMember *nccl, const BlockCyclic *layout,
                        cudaStream_t stream, Error *error) {
    SolverGrid *grid = *made = calloc(1, sizeof *grid);
    if (!grid)
        return error_out_of_memory(error);
    MP_TRY(cusolverMpCreate, &grid->handle, nccl->ordinal, stream);
    MP_TRY(cusolverMpCreateDeviceGrid, grid->handle, &grid->ranks, nccl->communicator,
           layout->rows.ranks, layout->columns.ranks, CUSOLVERMP_GRID_MAPPING_ROW_MAJOR);
    return STATUS_OK;
}

static Status call_routine(MpCall *call, Error *error) {
    void *info = NULL;
    TRY(member_take(&call->member, sizeof(int), &info, error));
    call->info = info;
    CUDA_TRY(cudaMemsetAsync(info, 0, sizeof(int), call->stream));
    // The library works on streams of its own too.
    CUDA_TRY(cudaStreamSynchronize(call->stream));
    TRY(routines[call->member.task->primitive](call, error));
    CUDA_TRY(cudaStreamSynchronize(call->stream));
    return STATUS_OK;
}

static Status run(SolverGrid **grid, const NcclMember *nccl, const Bound *bound,
                  cudaStream_t stream, Error *error) {
    DistributedMember member = distributed_member_of(bound);
    const BlockCyclic *layout = member.layout;
    if (!*grid)
        TRY(make_grid(grid, nccl, layout, stream, error));
    MpCall call = {member,
                   (*grid)->handle,
                   .communicator = nccl->communicator,
                   .stream = stream,
                   .type = cuda_data_type(member.local.dtype),
                   .rows = layout->rows.length,
                   .columns = layout->columns.length};
    MP_TRY(cusolverMpCreateMatrixDesc, &call.descriptor, (*grid)->ranks, call.type, call.rows,
           call.columns, layout->rows.block, layout->columns.block, 0, 0, member.local.rows);
    Status status = call_routine(&call, error);
    free(call.scratch.host);
    cusolverStatus_t destroyed = cusolverMpDestroyMatrixDesc(call.descriptor);
    return status != STATUS_OK ? status : checked(destroyed, "cusolverMpDestroyMatrixDesc", error);
}

static Label describe(const SolverGrid *grid) {
    int version = 0;
    if (!grid->handle || cusolverMpGetVersion(grid->handle, &version) != CUSOLVER_STATUS_SUCCESS)
        return label_format("cuSOLVERMp");
    return label_format("cuSOLVERMp %d.%d.%d", version / 1000, version / 100 % 10, version % 100);
}

MODULE_EXPORT const CusolverMpCalls lapipe_cusolvermp = {
    .version = LAPIPE_VERSION,
    .run = run,
    .describe = describe,
};
