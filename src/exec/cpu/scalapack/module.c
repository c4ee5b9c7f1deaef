#include "exec/cpu/scalapack/module.h"

#include "exec/backend.h"
#include "exec/cpu/scalapack/routines.h"
#include "exec/distributed_member.h"

#include <limits.h>
#include <mpi.h>
#include <string.h>

#define BY_TYPE(call, s, d, c, z)                                                                  \
    ((call)->dtype == DTYPE_FLOAT32     ? (s)                                                      \
     : (call)->dtype == DTYPE_FLOAT64   ? (d)                                                      \
     : (call)->dtype == DTYPE_COMPLEX64 ? (c)                                                      \
                                        : (z))

static const int one = 1;

typedef struct ScalapackCall {
    DistributedMember member;
    DType dtype;
    int rows, columns;
    int descriptor[9];
    int info;
} ScalapackCall;

#define MATRIX_AT(call, data) (data), &one, &one, (call)->descriptor
#define MATRIX(call) MATRIX_AT(call, (call)->member.local.data)

typedef struct WorkArray {
    void *data;
    int length;
} WorkArray;

#define WORK(array) (array).data, &(array).length

static Status take_work(ScalapackCall *call, DType dtype, int64_t length, WorkArray *work,
                        Error *error) {
    if (length > INT_MAX)
        return error_set(error, STATUS_MACHINE,
                         "ScaLAPACK counts no more than %d elements on a rank; use more ranks",
                         INT_MAX);
    work->length = (int)length;
    return member_take(&call->member, length * dtype_size(dtype), &work->data, error);
}

// Several routines need more than they say when asked, so each gets all that the plan has left.
static Status take_rest(ScalapackCall *call, WorkArray *work, Error *error) {
    int64_t length = call->member.unused.bytes / dtype_size(call->dtype);
    return take_work(call, call->dtype, smaller(length, INT_MAX), work, error);
}

// Gives every rank the whole vector. Its pieces are spread along the grid's rows or its columns.
static Status gather_vector(const DistributedMember *member, DType dtype, const char *pieces,
                            bool by_rows, Error *error) {
    int64_t size = dtype_size(dtype);
    int64_t bytes = block_cyclic_order(member->layout) * size;
    memset(member->vector, 0, (size_t)bytes);
    DIAGONAL_TILES_EACH(tile, member)
        if (tile.is_in_own_row && tile.is_in_own_column)
            memcpy(member->vector + tile.first * size,
                   pieces + (by_rows ? tile.local_row : tile.local_column) * size,
                   (size_t)(tile.length * size));
    if (MPI_Allreduce(MPI_IN_PLACE, member->vector, (int)bytes, MPI_BYTE, MPI_BOR,
                      MPI_COMM_WORLD) != MPI_SUCCESS)
        return error_set(error, STATUS_MACHINE, "MPI_Allreduce failed");
    return STATUS_OK;
}

static Status potrf(ScalapackCall *call, Error *error) {
    (void)error;
    Potrf *routine = BY_TYPE(call, pspotrf_, pdpotrf_, pcpotrf_, pzpotrf_);
    routine("L", &call->rows, MATRIX(call), &call->info, 1);
    return STATUS_OK;
}

static Status getrf(ScalapackCall *call, Error *error) {
    const DistributedMember *member = &call->member;
    WorkArray pivots;
    TRY(take_work(call, DTYPE_INT32, member->local.rows + member->layout->rows.block, &pivots,
                  error));
    Getrf *routine = BY_TYPE(call, psgetrf_, pdgetrf_, pcgetrf_, pzgetrf_);
    routine(&call->rows, &call->columns, MATRIX(call), pivots.data, &call->info);
    return gather_vector(member, DTYPE_INT32, pivots.data, true, error);
}

static Status geqrf(ScalapackCall *call, Error *error) {
    WorkArray tau;
    WorkArray work;
    TRY(take_work(call, call->dtype, call->member.local.columns, &tau, error));
    TRY(take_rest(call, &work, error));
    Geqrf *routine = BY_TYPE(call, psgeqrf_, pdgeqrf_, pcgeqrf_, pzgeqrf_);
    routine(&call->rows, &call->columns, MATRIX(call), tau.data, WORK(work), &call->info);
    return gather_vector(&call->member, call->dtype, tau.data, false, error);
}

static Status orgqr(ScalapackCall *call, Error *error) {
    const DistributedMember *member = &call->member;
    int64_t size = dtype_size(call->dtype);
    WorkArray tau;
    WorkArray work;
    TRY(take_work(call, call->dtype, member->local.columns, &tau, error));
    TRY(take_rest(call, &work, error));
    DIAGONAL_TILES_EACH(tile, member)
        if (tile.is_in_own_column)
            memcpy((char *)tau.data + tile.local_column * size, member->vector + tile.first * size,
                   (size_t)(tile.length * size));
    Orgqr *routine = BY_TYPE(call, psorgqr_, pdorgqr_, pcungqr_, pzungqr_);
    routine(&call->rows, &call->columns, &call->columns, MATRIX(call), tau.data, WORK(work),
            &call->info);
    return STATUS_OK;
}

// Divide and conquer always makes the vectors. The QR iteration is the sturdier method, but for
// complex vectors it needs room for the whole matrix on every rank.
static Status syevd(ScalapackCall *call, Error *error) {
    const DistributedMember *member = &call->member;
    const Settings *settings = &member->task->settings;
    bool is_complex = dtype_is_complex(call->dtype);
    bool divides = settings->vectors && (is_complex || !settings->robust);
    bool is_double = dtype_real_part(call->dtype) == DTYPE_FLOAT64;
    int64_t n = call->rows;
    int64_t elements = block_cyclic_elements(member->layout);
    WorkArray vectors;
    WorkArray integers;
    WorkArray reals;
    WorkArray work;
    TRY(take_work(call, call->dtype, elements, &vectors, error));
    TRY(take_work(call, DTYPE_INT32, 7 * n + 8 * (int64_t)member->layout->columns.ranks + 2,
                  &integers, error));
    TRY(take_work(call, dtype_real_part(call->dtype), is_complex ? 1 + 9 * n + 3 * elements : 0,
                  &reals, error));
    TRY(take_rest(call, &work, error));
#define PROBLEM                                                                                    \
    settings->vectors ? "V" : "N", "L", &call->rows, MATRIX(call), member->vector,                 \
        MATRIX_AT(call, vectors.data), WORK(work)
    if (divides && is_complex)
        (is_double ? pzheevd_ : pcheevd_)(PROBLEM, WORK(reals), WORK(integers), &call->info, 1, 1);
    else if (divides)
        (is_double ? pdsyevd_ : pssyevd_)(PROBLEM, WORK(integers), &call->info, 1, 1);
    else if (is_complex)
        (is_double ? pzheev_ : pcheev_)(PROBLEM, WORK(reals), &call->info, 1, 1);
    else
        (is_double ? pdsyev_ : pssyev_)(PROBLEM, &call->info, 1, 1);
#undef PROBLEM
    if (settings->vectors)
        memcpy(member->local.data, vectors.data, (size_t)member_matrix_bytes(member));
    return STATUS_OK;
}

static Status (*const routines[PRIMITIVE_COUNT])(ScalapackCall *call, Error *error) = {
    [PRIMITIVE_POTRF] = potrf, [PRIMITIVE_GETRF] = getrf, [PRIMITIVE_GEQRF] = geqrf,
    [PRIMITIVE_ORGQR] = orgqr, [PRIMITIVE_SYEVD] = syevd,
};

// Every call of a process has the same grid, of all ranks. It lasts until MPI ends.
static int grid_context(const BlockCyclic *layout) {
    static int context = -1;
    if (context < 0) {
        Cblacs_get(-1, 0, &context);
        Cblacs_gridinit(&context, "Row", layout->rows.ranks, layout->columns.ranks);
        // Otherwise sums are taken in the order in which their terms arrive.
        Cblacs_set(context, BLACS_REPEATABLE, &one);
        Cblacs_set(context, BLACS_COHERENT, &one);
    }
    return context;
}

// Some routines leave their own patterns of communication behind. The next one's sums would then
// depend on which had run before it.
static void reset_topologies(int context) {
    for (const char *operation = "BC"; *operation; operation++) // broadcast and combine
        for (const char *scope = "RCA"; *scope; scope++)        // rows, columns and all
            pb_topset_(&context, operation, scope, " ", 1, 1, 1);
}

static Status run(const Bound *bound, Error *error) {
    DistributedMember member = distributed_member_of(bound);
    const BlockCyclic *layout = member.layout;
    if (block_cyclic_elements(layout) > INT_MAX)
        return error_set(error, STATUS_MACHINE,
                         "ScaLAPACK counts no more than %d elements on a rank; use more ranks",
                         INT_MAX);
    int context = grid_context(layout);
    reset_topologies(context);
    int rows = (int)layout->rows.length;
    int columns = (int)layout->columns.length;
    int block = (int)layout->rows.block;
    ScalapackCall call = {member,
                          member.local.dtype,
                          rows,
                          columns,
                          {1, context, rows, columns, block, block, 0, 0, (int)member.local.rows}};
    TRY(routines[bound->task->primitive](&call, error));
    // Waits for what this rank has yet to send.
    Cblacs_freebuff(context, 1);
    if (call.info < 0)
        return error_set(error, STATUS_MACHINE, "ScaLAPACK's %s refused its argument %d",
                         bound->task->op, -call.info);
    if (member.info)
        *member.info = call.info;
    return STATUS_OK;
}

static Status check(Error *error) {
    int threads = MPI_THREAD_SINGLE;
    if (MPI_Query_thread(&threads) != MPI_SUCCESS || threads < MPI_THREAD_MULTIPLE)
        return error_set(error, STATUS_MACHINE, "ScaLAPACK needs an MPI with MPI_THREAD_MULTIPLE");
    return STATUS_OK;
}

MODULE_EXPORT const ScalapackCalls lapipe_scalapack = {
    .version = LAPIPE_VERSION,
    .check = check,
    .run = run,
};
