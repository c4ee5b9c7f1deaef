#include "driver/checkpoint/checkpoint.h"

#include <stdlib.h>

#define PIECE_BYTES (4 * MIB)

// See CHECKPOINT_STORE_FORMAT before changing this.
void checkpoint_index_archive(Archive *archive, CheckpointStore *store, CheckpointIndex *index) {
    identity_archive(archive, &index->identity);
    archive_number(archive, &index->runs);
    archive_number(archive, &index->milliseconds);
    ARCHIVE_LIST(archive, index->finished);
    LIST_EACH(range, index->finished) {
        archive_index(archive, &range->points.first, SWEEP_MAX_POINTS);
        archive_index(archive, &range->points.count, SWEEP_MAX_POINTS);
        checkpoint_store_archive_blob(store, archive, &range->results);
    }
    ARCHIVE_LIST(archive, index->failed_points);
    LIST_EACH(point, index->failed_points)
        archive_index(archive, point, SWEEP_MAX_POINTS);
    sweep_diagnostics_archive(archive, &index->diagnostics);
    ARCHIVE_LIST(archive, index->partial_points);
    LIST_EACH(partial, index->partial_points) {
        archive_index(archive, &partial->point, SWEEP_MAX_POINTS);
        snapshot_archive(archive, store, &partial->snapshot);
    }
}

void checkpoint_index_add_finished(Arena *arena, CheckpointIndex *index,
                                   const CheckpointIndex *more) {
    LIST_EXTEND(arena, index->finished, more->finished);
    LIST_EXTEND(arena, index->failed_points, more->failed_points);
    sweep_diagnostics_join(&index->diagnostics, &more->diagnostics);
}

typedef struct ResultCopy {
    const Plan *plan;
    ResultFile *file;
    CheckpointStore *store;
    Blob *blob;
    bool restores;
    int64_t done;
    void *piece;
} ResultCopy;

static Status copy_piece(ResultCopy *copy, ResultPlace place, int64_t length, Error *error) {
    if (!copy->restores) {
        TRY(result_read(copy->file, place, copy->piece, length, error));
        return checkpoint_store_append(copy->store, BLOBS_RESULTS, copy->blob, copy->piece, length,
                                       error);
    }
    if (copy->done + length > copy->blob->bytes)
        return checkpoint_store_damaged(copy->store, "it holds less than the job saves", error);
    TRY(checkpoint_store_read(copy->store, *copy->blob, copy->done, copy->piece, length, error));
    copy->done += length;
    return result_write(copy->file, place, copy->piece, length, error);
}

static Status copy_point(ResultCopy *copy, int point, Error *error) {
    for (int dataset = 0; dataset < copy->plan->outputs.count; dataset++) {
        const PlanOutput *output = &copy->plan->outputs.items[dataset];
        int64_t bytes = shape_bytes(&output->shape, output->dtype);
        for (int64_t offset = 0; offset < bytes; offset += PIECE_BYTES)
            TRY(copy_piece(copy, (ResultPlace){dataset, point, NULL, offset},
                           smaller(PIECE_BYTES, bytes - offset), error));
    }
    return STATUS_OK;
}

Status finished_range_copy(FinishedRange *range, bool restores, const Plan *plan, ResultFile *file,
                           CheckpointStore *store, Error *error) {
    ResultCopy copy = {plan, file, store, &range->results, restores, .piece = malloc(PIECE_BYTES)};
    Status status = copy.piece ? STATUS_OK : error_out_of_memory(error);
    for (int i = 0; status == STATUS_OK && i < range->points.count; i++)
        status = copy_point(&copy, range->points.first + i, error);
    free(copy.piece);
    if (status == STATUS_OK && restores && copy.done != range->results.bytes)
        return checkpoint_store_damaged(store, "it holds more than the job saves", error);
    return status;
}
