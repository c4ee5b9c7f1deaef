// Each rank reads the job and plans it by itself. They compare digests, since bytes from a rank
// with another job, other data or another plan would make a wrong result that looks right.
#include "base/hash.h"
#include "base/system.h"
#include "driver/run/mpi_launch.h"
#include "exec/ranks/ranks.h"
#include "ir/digest.h"

#include <fcntl.h>

enum { SAMPLES = 8, SAMPLE_BYTES = 4096 };

// `difference` completes "rank 1 ...".
static Status require_same(Ranks *ranks, uint64_t digest, Status status, const char *difference,
                           Error *error) {
    uint64_t digests[RANKS_MAX];
    TRY(ranks_gather(ranks, &digest, sizeof digest, digests, error));
    for (int rank = 0; rank < ranks->count; rank++)
        if (digests[rank] != digests[RANK_LEADER])
            return error_set(error, status, "%s %s", ranks_name(ranks, rank).chars, difference);
    return STATUS_OK;
}

static uint64_t digest_params(const Job *job) {
    uint64_t digest = HASH_START;
    LIST_EACH(param, job->params)
        digest = param->level > 0 ? digest : hash_string(digest, param->text);
    LIST_EACH(key, job->sweep) {
        digest = digest_number(digest, key->count);
        for (int i = 0; key->texts && !key->is_matched && i < key->count; i++)
            digest = hash_string(digest, key->texts[i]);
    }
    return digest;
}

static uint64_t digest_file(uint64_t digest, const struct stat *file) {
    int64_t numbers[] = {file->st_size, file->st_mtim.tv_sec, file->st_mtim.tv_nsec};
    return hash_bytes(digest, numbers, sizeof numbers);
}

// Inode and device numbers may differ between nodes. So two files count as the same if their sizes,
// their modification times and a few samples of their bytes agree.
static Status digest_dataset(const Dataset *dataset, uint64_t *digest, Error *error) {
    *digest = hash_string(digest_number(*digest, dataset_order(dataset)), dataset->name);
    *digest = digest_file(*digest, &dataset->named);
    LIST_EACH(other, dataset->others)
        *digest = digest_file(*digest, &other->status);
    SCOPED_DESCRIPTOR int descriptor = open(dataset->file, O_RDONLY | O_CLOEXEC);
    int64_t size = dataset->named.st_size;
    int64_t length = smaller(size, SAMPLE_BYTES);
    for (int i = 0; i < SAMPLES; i++) {
        char sample[SAMPLE_BYTES];
        if (descriptor < 0 ||
            !system_read_at(descriptor, sample, length, (size - length) * i / (SAMPLES - 1)))
            return dataset_read_failure(dataset, error);
        *digest = hash_bytes(*digest, sample, (size_t)length);
    }
    return STATUS_OK;
}

static Status require_same_input(Arena *arena, Ranks *ranks, const SweepAnalysis *analysis,
                                 int index, Error *error) {
    const Input *input = &analysis->points.job->inputs.items[index];
    const Dataset *const *datasets = analysis->files.datasets[index];
    uint64_t digest = HASH_START;
    for (int i = 0; i < points_combinations(&analysis->points, input->keys); i++)
        if (datasets[i] && (i == 0 || datasets[i] != datasets[i - 1]))
            TRY(digest_dataset(datasets[i], &digest, error));
    return require_same(
        ranks, digest, STATUS_INVALID,
        arena_format(arena,
                     "and rank 0 see different data for input '%s' (copies of a file must "
                     "keep its modification time, as with cp -p)",
                     input->name.text),
        error);
}

Status mpi_require_same_job(Arena *arena, const DriverOptions *options, const LoadedJob *loaded,
                            Error *error) {
    Ranks *ranks = options->target.ranks;
    if (!ranks)
        return STATUS_OK;
    TRY(require_same(ranks, hash_string(HASH_START, LAPIPE_VERSION), STATUS_MACHINE,
                     "and rank 0 run different versions of lapipe", error));
    int64_t choices[] = {options->is_run, options->repeat, options->no_rewrite};
    TRY(require_same(ranks, hash_bytes(HASH_START, choices, sizeof choices), STATUS_USAGE,
                     "and rank 0 differ in their command, --repeat or --no-rewrite", error));
    TRY(require_same(ranks,
                     hash_bytes(HASH_START, loaded->source.text, (size_t)loaded->source.length),
                     STATUS_INVALID, "and rank 0 have different job files", error));
    TRY(require_same(ranks, digest_params(loaded->job), STATUS_INVALID,
                     "and rank 0 have different params or points", error));
    for (int i = 0; i < loaded->job->inputs.count; i++)
        TRY(require_same_input(arena, ranks, loaded->analysis, i, error));
    return STATUS_OK;
}

Status mpi_require_same_plans(Arena *arena, Ranks *ranks, const PlanSet *plans, Error *error) {
    if (!ranks)
        return STATUS_OK;
    const Level *levels = plans->levels;
    // A plan set has the digests of its levels only if the job is a sweep.
    if (plans->level_count == 1) {
        Level *only = ARENA_NEW(arena, Level, 1);
        levels_summarise(arena, plans->first, only, 1);
        levels = only;
    }
    uint64_t digest = hash_bytes(HASH_START, plans->partitions.items,
                                 (size_t)plans->partitions.count * sizeof(PointRange));
    for (int i = 0; i < plans->analysis->variants.count * plans->level_count; i++)
        digest = hash_bytes(digest, &levels[i].digest, sizeof levels[i].digest);
    return require_same(
        ranks, digest, STATUS_MACHINE,
        "and rank 0 made different plans of one job; are they the same build of lapipe?", error);
}
