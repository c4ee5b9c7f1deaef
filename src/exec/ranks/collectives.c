// The calls that all ranks make together: joining, gathering and leaving.
#include "base/module.h"
#include "base/numbers.h"
#include "base/rlimits.h"
#include "base/system.h"
#include "exec/ranks/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// MPI_Init aborts or crashes if it cannot map its plugins and its shared memory.
#define MPI_START_BYTES (256 * MIB)

// Puts the next message's bytes at `all`, or with `by_rank` at its sender's place there.
static Status receive_into(Ranks *ranks, Envelope envelope, char *all, size_t size, bool by_rank,
                           Error *error) {
    Message *message = NULL;
    TRY(ranks_receive(ranks, envelope, NULL, &message, error));
    int from = message->rank;
    bool fits = (size_t)message->length == size;
    if (fits)
        memcpy(all + (by_rank ? (size_t)from * size : 0), message->bytes, size);
    free(message);
    return fits ? STATUS_OK
                : error_set(error, STATUS_MACHINE, "%s runs another build of lapipe",
                            ranks_name(ranks, from).chars);
}

Status ranks_receive_into(Ranks *ranks, Envelope envelope, void *bytes, size_t size, Error *error) {
    return receive_into(ranks, envelope, bytes, size, false, error);
}

Status ranks_broadcast(Ranks *ranks, void *bytes, size_t size, Error *error) {
    Envelope envelope = {TAG_GATHER, .serial = ranks->gathers++};
    if (ranks->own != RANK_LEADER)
        return ranks_receive_into(ranks, envelope, bytes, size, error);
    for (int rank = RANK_LEADER + 1; rank < ranks->count; rank++)
        TRY(ranks_send(ranks, rank, envelope, bytes, (int64_t)size, error));
    return STATUS_OK;
}

Status ranks_gather(Ranks *ranks, const void *own, size_t size, void *all, Error *error) {
    Envelope envelope = {TAG_GATHER, .serial = ranks->gathers++};
    TRY(ranks_send(ranks, RANK_LEADER, envelope, own, (int64_t)size, error));
    for (int rank = 0; ranks->own == RANK_LEADER && rank < ranks->count; rank++)
        TRY(receive_into(ranks, envelope, all, size, true, error));
    return ranks_broadcast(ranks, all, size * (size_t)ranks->count, error);
}

static Status learn_hosts(Ranks *ranks, Error *error) {
    char own[HOST_NAME_MAX + 1] = "";
    char all[RANKS_MAX][sizeof own];
    if (ranks->count > RANKS_MAX)
        return error_set(error, STATUS_MACHINE, "a job can use at most %d ranks, and has %d",
                         RANKS_MAX, ranks->count);
    if (gethostname(own, HOST_NAME_MAX) != 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot find the name of this host");
    TRY(ranks_gather(ranks, own, sizeof own, all, error));
    SCOPED_LOCK(&ranks->lock);
    memcpy(ranks->hosts, all, sizeof own * (size_t)ranks->count);
    return STATUS_OK;
}

Status ranks_join(Ranks **joined, Error *error) {
    // MPI can be started only once in a process.
    static Ranks ranks = {.lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(ranks_init_condition(&ranks.posted, error));
    if (!module_exists(MPI_CALLS_MODULE))
        return error_set(error, STATUS_MACHINE,
                         "this lapipe was built without MPI (on Debian and Ubuntu, install "
                         "libopenmpi-dev and build it again)");
    TRY(rlimits_require(MPI_START_BYTES, "to start MPI", error));
    TRY(module_load(MPI_CALLS_MODULE, MPI_CALLS_SYMBOL, (const void **)&ranks.mpi, error));
    TRY(ranks.mpi->start(&ranks.own, &ranks.count, &ranks.library, error));
    if (progress_thread_start(&ranks, error) != STATUS_OK)
        ranks_abort(&ranks, error);
    *joined = &ranks;
    return learn_hosts(&ranks, error);
}

Status ranks_leave(Ranks *ranks, Status status, const Error *error) {
    if (ranks->own == RANK_LEADER) {
        for (int rank = 0; rank < ranks->count; rank++)
            ranks_send_or_abort(ranks, rank, (Envelope){TAG_END}, &status, sizeof status);
    } else if (status != STATUS_OK) {
        ranks_fail(ranks, status, error);
    }
    Error failure;
    if (ranks_receive_into(ranks, (Envelope){TAG_END}, &status, sizeof status, &failure) !=
        STATUS_OK)
        ranks_abort(ranks, &failure);
    progress_thread_join(ranks);
    messages_free(&ranks->inbox);
    ranks->mpi->finish();
    return status;
}
