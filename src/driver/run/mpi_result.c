// Finds out which ranks can write into the result's file themselves.
#include "driver/run/run.h"
#include "exec/ranks/ranks.h"

static Status offer(const JobRun *run, SharedResult *shared, Error *error) {
    TRY(result_create(run->file, provenance_bytes(run), error));
    shared_result_offer(shared, run->file, run->loaded->datasets, run->plans->whole.first,
                        run->target.ranks->count, !run->options->no_sync);
    return STATUS_OK;
}

Status mpi_share_result(const JobRun *run, const SharedResult **made, Error *error) {
    Ranks *ranks = run->target.ranks;
    if (!ranks || ranks->count == 1)
        return STATUS_OK;
    bool leads = !ranks_is_follower(ranks);
    int count = run->loaded->datasets.count;
    SharedResult *shared = shared_result_new(run->arena, run->loaded->job->output_file, count);
    if (leads)
        TRY(offer(run, shared, error));
    TRY(ranks_broadcast(ranks, &shared->offer, sizeof shared->offer, error));
    TRY(ranks_broadcast(ranks, shared->datasets, (size_t)count * sizeof(SharedDataset), error));
    bool accepts = !leads && shared_result_accept(shared, ranks->own, ranks->count);
    bool all[RANKS_MAX];
    TRY(ranks_gather(ranks, &accepts, sizeof accepts, all, error));
    for (int rank = 0; leads && rank < ranks->count; rank++)
        shared->writers |= all[rank] && shared_result_confirm(shared, rank) ? rank_bit(rank) : 0;
    *made = shared;
    return ranks_broadcast(ranks, &shared->writers, sizeof shared->writers, error);
}
