// Each rank reads the job and plans it by itself. They compare digests, since bytes from a rank
// with another job, other data or another plan would make a wrong result that looks right.
#include "base/hash.h"
#include "driver/run/mpi_launch.h"
#include "driver/sweep/identity.h"
#include "exec/ranks/ranks.h"
#include "io/input/changes.h"
#include "ir/digest.h"

// The first rank whose digest is not the leader's, or the leader if there is none.
static Status find_other(Ranks *ranks, uint64_t digest, int *other, Error *error) {
    uint64_t digests[RANKS_MAX];
    TRY(ranks_gather(ranks, &digest, sizeof digest, digests, error));
    *other = RANK_LEADER;
    for (int rank = ranks->count - 1; rank >= 0; rank--)
        *other = digests[rank] != digests[RANK_LEADER] ? rank : *other;
    return STATUS_OK;
}

// `difference` completes "rank 1 ...".
static Status require_same(Ranks *ranks, uint64_t digest, Status status, const char *difference,
                           Error *error) {
    int other = RANK_LEADER;
    TRY(find_other(ranks, digest, &other, error));
    if (other == RANK_LEADER)
        return STATUS_OK;
    return error_set(error, status, "%s %s", ranks_name(ranks, other).chars, difference);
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

// Ranks that see the same inodes share the files. Copies are compared by all their bytes.
static Status require_same_input(Arena *arena, Ranks *ranks, const SweepAnalysis *analysis,
                                 int index, bool is_run, Error *error) {
    const Input *input = &analysis->points.job->inputs.items[index];
    const Dataset *const *datasets = analysis->files.datasets[index];
    uint64_t digest = HASH_START;
    NeededFiles files = {0};
    for (int i = 0; i < points_combinations(&analysis->points, input->keys); i++) {
        if (!datasets[i] || (i > 0 && datasets[i] == datasets[i - 1]))
            continue;
        digest = hash_string(digest_number(digest, dataset_order(datasets[i])), datasets[i]->name);
        changes_list_files(arena, datasets[i], &files);
    }
    LIST_EACH(file, files) {
        const struct stat *status = &file->status;
        int64_t numbers[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
        digest = hash_bytes(digest, numbers, sizeof numbers);
    }
    const char *difference =
        arena_format(arena, "and rank 0 see different data for input '%s'", input->name.text);
    TRY(require_same(
        ranks, digest, STATUS_INVALID,
        arena_format(arena, "%s (copies of a file must keep its modification time, as with cp -p)",
                     difference),
        error));
    int other = RANK_LEADER;
    TRY(find_other(ranks, identity_of_inodes(files), &other, error));
    if (other == RANK_LEADER || !is_run)
        return STATUS_OK;
    LIST_EACH(file, files) {
        uint64_t checksum = 0;
        TRY(changes_checksum(*file, &checksum, error));
        digest = hash_word(digest, (int64_t)checksum);
    }
    return require_same(ranks, digest, STATUS_INVALID, difference, error);
}

Status mpi_require_same_job(Arena *arena, const DriverOptions *options, const LoadedJob *loaded,
                            Error *error) {
    Ranks *ranks = options->target.ranks;
    if (!ranks)
        return STATUS_OK;
    TRY(require_same(ranks, hash_string(HASH_START, LAPIPE_VERSION), STATUS_MACHINE,
                     "and rank 0 run different versions of lapipe", error));
    int64_t choices[] = {options->is_run, options->repeat, options->no_rewrite,
                         options->checkpoint != NULL};
    TRY(require_same(ranks, hash_bytes(HASH_START, choices, sizeof choices), STATUS_USAGE,
                     "and rank 0 differ in their command, --repeat, --no-rewrite or --checkpoint",
                     error));
    TRY(require_same(ranks,
                     hash_bytes(HASH_START, loaded->source.text, (size_t)loaded->source.length),
                     STATUS_INVALID, "and rank 0 have different job files", error));
    TRY(require_same(ranks, digest_params(loaded->job), STATUS_INVALID,
                     "and rank 0 have different params or points", error));
    for (int i = 0; i < loaded->job->inputs.count; i++)
        TRY(require_same_input(arena, ranks, loaded->analysis, i, options->is_run, error));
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
