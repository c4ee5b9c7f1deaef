#include "driver/merge/merge.h"

#include "base/numbers.h"
#include "driver/sweep/identity.h"
#include "io/input/changes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LIST_LENGTH = sizeof(Error) - 200 };

// A coordinate that is the same at all points of the shard is stored once.
static bool is_stored_once(const ResultDataset *saved, const Dataset *dataset) {
    return labels_is_coordinate(saved) && dataset->shape.rank == 1;
}

static Status describe_saved(Arena *arena, Arena *scratch, ShardResult *shard, ResultDataset *saved,
                             Error *error) {
    DatasetRequest request = {shard->path, saved->path, .is_of_sweep = true, .keeps_missing = true};
    Dataset dataset;
    Problem problem;
    if (!dataset_describe(scratch, request, &dataset, &problem))
        return error_set(error, STATUS_INVALID, "%s", problem.error.message);
    LIST_PUSH(arena, shard->datasets, dataset_copy(arena, &dataset));
    saved->dtype = dataset.dtype;
    saved->shape = dataset.shape;
    if (is_stored_once(saved, &dataset))
        return STATUS_OK;
    int rank = dataset.shape.rank;
    int axis = saved->order == ORDER_ROW ? 0 : rank - 1;
    if (rank == 0 || dataset.shape.sizes[axis] != shard->record.sweep.points)
        return error_set(error, STATUS_INVALID, "%s:%s has no axis over the points", shard->path,
                         saved->path);
    saved->shape = shape_select(&dataset.shape, axes_all(rank) & ~(1U << axis));
    return STATUS_OK;
}

static Status list_datasets(Arena *arena, Arena *scratch, ShardResult *shard, Error *error) {
    TRY(labels_read(arena, shard->path, true, &shard->saved, error));
    LIST_EACH(saved, shard->saved) {
        if (saved->text)
            LIST_PUSH(arena, shard->datasets, NULL);
        else
            TRY(describe_saved(arena, scratch, shard, saved, error));
        if (saved->has_dims && saved->dims.count != labels_shape(saved)->rank)
            return error_set(error, STATUS_INVALID, "%s:%s has damaged dimensions", shard->path,
                             saved->path);
    }
    return STATUS_OK;
}

static Status read_shard(Arena *arena, Arena *scratch, ShardResult *shard, Error *error) {
    if (stat(shard->path, &shard->status) != 0)
        return error_from_errno(error, STATUS_INVALID, "cannot read %s", shard->path);
    TRY(record_read(arena, shard->path, &shard->record, error));
    const Record *record = &shard->record;
    if (record->shards < 1 || record->shard < 0 || record->shard >= record->shards ||
        record->sweep.points == 0)
        return error_set(error, STATUS_INVALID, "%s is not the result of a run with --shard",
                         shard->path);
    Ownership ownership = OWNERSHIP_FOREIGN;
    TRY(record_ownership(shard->path, &ownership, error));
    if (ownership != OWNERSHIP_OURS)
        return error_set(error, STATUS_INVALID,
                         "%s has been changed since lapipe wrote it, and a merge would lose that",
                         shard->path);
    return list_datasets(arena, scratch, shard, error);
}

static bool has_same_layout(const ShardResult *a, const ShardResult *b) {
    const RecordSweep *sweep = &a->record.sweep;
    bool same =
        a->datasets.count == b->datasets.count && sweep->keys.count == b->record.sweep.keys.count;
    for (int i = 0; same && i < sweep->keys.count; i++) {
        const RecordKey *one = &sweep->keys.items[i];
        const RecordKey *other = &b->record.sweep.keys.items[i];
        same = strcmp(one->name, other->name) == 0 && !one->numbers == !other->numbers &&
               one->dtype == other->dtype;
    }
    for (int i = 0; same && i < a->datasets.count; i++) {
        ResultDataset one = a->saved.items[i];
        ResultDataset other = b->saved.items[i];
        same = strcmp(one.path, other.path) == 0 && one.dtype == other.dtype &&
               one.order == other.order && shape_equal(&one.shape, &other.shape);
    }
    return same;
}

static Status require_same_sweep(Arena *arena, const ShardResult *first, const ShardResult *shard,
                                 Error *error) {
    if (first->record.shards != shard->record.shards)
        return error_set(error, STATUS_INVALID,
                         "%s is one of %" PRId64 " shards, and %s one of %" PRId64, first->path,
                         first->record.shards, shard->path, shard->record.shards);
    Identity one = {first->record.job, first->record.identity};
    Identity other = {shard->record.job, shard->record.identity};
    const char *difference =
        identity_difference(arena, &one, "in the first", &other, "in the second");
    if (difference || !has_same_layout(first, shard))
        return error_set(error, STATUS_INVALID, "%s and %s are of different sweeps: %s",
                         first->path, shard->path,
                         difference ? difference : "they hold different datasets");
    return STATUS_OK;
}

static int compare_shards(const void *left, const void *right) {
    const ShardResult *a = left;
    const ShardResult *b = right;
    return a->record.shard != b->record.shard ? COMPARE(a->record.shard, b->record.shard)
                                              : strcmp(a->path, b->path);
}

// The missing shards, in the syntax of `sbatch --array`.
static const char *list_missing(Arena *arena, const ShardResults *shards) {
    const char *list = "";
    for (int gap = 0; gap <= shards->count; gap++) {
        int64_t first = gap > 0 ? shards->items[gap - 1].record.shard + 1 : 0;
        int64_t end =
            gap < shards->count ? shards->items[gap].record.shard : shards->items[0].record.shards;
        if (first == end)
            continue;
        if (strlen(list) > MAX_LIST_LENGTH)
            return arena_format(arena, "%s and later ones", list);
        list = arena_format(arena, "%s%s%" PRId64, list, list[0] ? "," : "", first);
        if (end - first > 1)
            list = arena_format(arena, "%s-%" PRId64, list, end - 1);
    }
    return list;
}

static Status require_each_once(Arena *arena, const ShardResults *shards, Error *error) {
    for (const ShardResult *shard = shards->items + 1; shard < shards->items + shards->count;
         shard++)
        if (shard->record.shard == shard[-1].record.shard)
            return error_set(error, STATUS_INVALID, "shard %" PRId64 " is there twice: %s and %s",
                             shard->record.shard, shard[-1].path, shard->path);
    int64_t total = shards->items[0].record.shards;
    int64_t missing = total - shards->count;
    if (missing == 0)
        return STATUS_OK;
    return error_set(error, STATUS_INVALID, "%" PRId64 " of %" PRId64 " shards %s missing: %s",
                     missing, total, missing == 1 ? "is" : "are", list_missing(arena, shards));
}

Status shards_read(Arena *arena, const char *const *paths, int count, bool is_forced,
                   ShardResults *shards, Error *error) {
    Table files_seen = {0};
    Arena *scratch = arena_nested(arena);
    for (int i = 0; i < count; i++) {
        ShardResult shard = {paths[i]};
        TRY(read_shard(arena, scratch, &shard, error));
        LIST_PUSH(arena, *shards, shard);
        TRY(require_same_sweep(scratch, &shards->items[0], &shard, error));
        const char *difference =
            identity_compare_files(arena, &files_seen, shard.record.identity, is_forced);
        if (difference)
            return error_set(error, STATUS_INVALID,
                             "%s and an earlier part may be of different data: %s", shard.path,
                             difference);
        arena_reset(scratch);
    }
    qsort(shards->items, (size_t)count, sizeof(ShardResult), compare_shards);
    TRY(require_each_once(arena, shards, error));
    int64_t points = 0;
    NeededFiles files = {0};
    LIST_EACH(shard, *shards) {
        LIST_EACH(dataset, shard->datasets)
            if (*dataset)
                changes_list_files(arena, *dataset, &files);
        shard->first_point = (int)points;
        points += shard->record.sweep.points;
        if (points > SWEEP_MAX_POINTS)
            return error_set(error, STATUS_INVALID, "the parts have more than %d points",
                             SWEEP_MAX_POINTS);
    }
    return changes_begin(arena, files, error);
}

typedef struct ShardCopy {
    const ShardResult *shard;
    ResultFile *file;
    int dataset;
    int64_t element_bytes, point_bytes;
    bool repeats;     // the same bytes belong to every point
    bool interleaves; // column order: the axis of the points varies fastest
} ShardCopy;

static Status write_at(const ShardCopy *copy, int64_t point, int64_t offset, const void *bytes,
                       int64_t length, Error *error) {
    ResultPlace place = {copy->dataset, copy->shard->first_point + (int)point, NULL, offset};
    return result_write(copy->file, place, bytes, length, error);
}

static Status copy_consecutive(const ShardCopy *copy, const char *bytes, int64_t offset,
                               int64_t length, Error *error) {
    for (int64_t done = 0, piece = 0; done < length; done += piece) {
        int64_t within = (offset + done) % copy->point_bytes;
        piece = smaller(length - done, copy->point_bytes - within);
        TRY(write_at(copy, (offset + done) / copy->point_bytes, within, bytes + done, piece,
                     error));
    }
    return STATUS_OK;
}

static Status copy_interleaved(const ShardCopy *copy, const char *bytes, int64_t offset,
                               int64_t length, Error *error) {
    int64_t size = copy->element_bytes;
    int64_t pitch = copy->shard->record.sweep.points * size;
    char *gathered = malloc((size_t)(divide_up(length, pitch) * size));
    Status status = gathered ? STATUS_OK : error_out_of_memory(error);
    for (int64_t first = 0; status == STATUS_OK && first < smaller(length, pitch); first += size) {
        int64_t filled = 0;
        for (int64_t at = first; at < length; at += pitch, filled += size)
            memcpy(gathered + filled, bytes + at, (size_t)size);
        status = write_at(copy, (offset + first) % pitch / size, (offset + first) / pitch * size,
                          gathered, filled, error);
    }
    free(gathered);
    return status;
}

static Status copy_repeated(const ShardCopy *copy, const char *bytes, int64_t offset,
                            int64_t length, Error *error) {
    for (int point = 0; point < copy->shard->record.sweep.points; point++)
        TRY(write_at(copy, point, offset, bytes, length, error));
    return STATUS_OK;
}

static Status copy_region(void *context, const void *bytes, Region region, Error *error) {
    const ShardCopy *copy = context;
    for (int64_t run = 0; run < region.height; run++)
        TRY((copy->repeats       ? copy_repeated
             : copy->interleaves ? copy_interleaved
                                 : copy_consecutive)(copy, (const char *)bytes + run * region.width,
                                                     region.offset + run * region.pitch,
                                                     region.width, error));
    return STATUS_OK;
}

Status shard_copy(const ShardResult *shard, ResultFile *file, Error *error) {
    for (int i = 0; i < shard->datasets.count; i++) {
        const Dataset *dataset = shard->datasets.items[i];
        if (!dataset)
            continue;
        ResultDataset saved = shard->saved.items[i];
        int64_t size = dtype_size(saved.dtype);
        ShardCopy copy = {shard,
                          file,
                          i,
                          size,
                          shape_count(&saved.shape) * size,
                          is_stored_once(&saved, dataset),
                          saved.order == ORDER_COLUMN};
        if (copy.point_bytes > 0)
            TRY(dataset_read_regions(dataset, NULL, copy_region, &copy, error));
        TRY(dataset_check_unchanged(dataset, error));
    }
    return STATUS_OK;
}
