#include "driver/merge/merge.h"

#include "driver/commit.h"
#include "driver/sweep/statistics.h"

#include <string.h>

// Joins the distinct values of the string at offset `member` of each shard's record.
static const char *join_texts(Arena *arena, const ShardResults *shards, size_t member) {
    NameSet texts = {0};
    LIST_EACH(shard, *shards) {
        const char *text = *(const char *const *)((const char *)&shard->record + member);
        if (text[0])
            name_set_add(arena, &texts, text);
    }
    return names_join(arena, texts.names, "; ");
}

static RecordKey join_key(Arena *arena, const ShardResults *shards, int index, int points) {
    RecordKey key = shards->items[0].record.sweep.keys.items[index];
    Wide *numbers = key.numbers ? ARENA_NEW(arena, Wide, points) : NULL;
    const char **texts = key.numbers ? NULL : ARENA_NEW(arena, const char *, points);
    LIST_EACH(shard, *shards) {
        const RecordKey *own = &shard->record.sweep.keys.items[index];
        for (int i = 0; numbers && i < own->count; i++)
            numbers[shard->first_point + i] = own->numbers[i];
        for (int i = 0; texts && i < own->count; i++)
            texts[shard->first_point + i] = own->texts[i];
    }
    return (RecordKey){key.name, points, 1, numbers, key.dtype, texts};
}

static RecordSweep join_sweeps(Arena *arena, const ShardResults *shards) {
    const ShardResult *last = &shards->items[shards->count - 1];
    RecordSweep sweep = {last->first_point + last->record.sweep.points};
    for (int i = 0; i < last->record.sweep.keys.count; i++)
        LIST_PUSH(arena, sweep.keys, join_key(arena, shards, i, sweep.points));
    return sweep;
}

static void add_up(Arena *arena, const ShardResults *shards, Record *sum) {
    RunStatistics statistics = {arena};
    LIST_EACH(shard, *shards) {
        const Record *own = &shard->record;
        statistics_add_rows(&statistics, own->timing, arena);
        LIST_EXTEND(arena, sum->failed_points, own->failed_points);
        sum->started = strcmp(own->started, sum->started) < 0 ? own->started : sum->started;
        sum->total_seconds += own->total_seconds;
        sum->read_seconds += own->read_seconds;
        sum->transfer_seconds += own->transfer_seconds;
        sum->write_seconds += own->write_seconds;
        sum->compute_seconds += own->compute_seconds;
        sum->graph_launches += own->graph_launches;
        sum->graph_instantiations += own->graph_instantiations;
        sum->earlier_runs += own->earlier_runs;
        sum->earlier_seconds += own->earlier_seconds;
    }
    sum->timing = statistics.rows;
    sum->status = sum->failed_points.count > 0 ? "failed" : "ok";
}

static Record join_records(Arena *arena, const DriverOptions *options, const ShardResults *shards) {
    static const size_t joined[] = {offsetof(Record, version),  offsetof(Record, backend),
                                    offsetof(Record, devices),  offsetof(Record, device_model),
                                    offsetof(Record, host),     offsetof(Record, libraries),
                                    offsetof(Record, slurm_job)};
    const Record *first = &shards->items[0].record;
    Record record = {.name = first->name,
                     .command = options->command_line,
                     .started = first->started,
                     .params = first->params,
                     .inputs = first->inputs,
                     .job = first->job,
                     .edges = first->edges,
                     .repeats = first->repeats,
                     .sweep = join_sweeps(arena, shards)};
    for (size_t i = 0; i < COUNT_OF(joined); i++)
        *(const char **)((char *)&record + joined[i]) = join_texts(arena, shards, joined[i]);
    add_up(arena, shards, &record);
    return record;
}

// The output may replace neither a shard's result nor any file that a shard read.
static ReplacePolicy policy_of(Arena *arena, const DriverOptions *options,
                               const ShardResults *shards) {
    NeededFiles files = {0};
    LIST_EACH(shard, *shards) {
        struct stat status;
        LIST_PUSH(arena, files, ((NeededFile){shard->path, shard->status}));
        LIST_EACH(source, shard->record.sources)
            if (stat(*source, &status) == 0)
                LIST_PUSH(arena, files, ((NeededFile){*source, status}));
    }
    const ShardResult *first = &shards->items[0];
    return (ReplacePolicy){arena, options->force, files,
                           replacement_recorded_job_file(arena, first->path, &first->record),
                           first->record.job};
}

static Status write_merged(Arena *arena, const DriverOptions *options, const ShardResults *shards,
                           const Record *record, const char *path, Error *error) {
    ReplacePolicy policy = policy_of(arena, options, shards);
    TRY(replacement_check(path, &policy, error));
    const ShardResult *first = &shards->items[0];
    bool compresses =
        LIST_ANY(dataset, first->datasets, *dataset && (*dataset)->access == ACCESS_CHUNKS);
    ResultFile *file = result_new(arena, path, first->saved, 0, record->sweep.points, compresses);
    TRY(result_create(file,
                      record_size_bound((int64_t)strlen(record->job),
                                        record->timing.count + record->edges.count, &record->sweep),
                      error));
    LIST_EACH(shard, *shards)
        TRY(shard_copy(shard, file, error));
    return commit_result(file, record, path, &policy, options, error);
}

// `lapipe merge part-*.h5` would take the first part for the output.
static Status require_no_shard(Arena *arena, const char *path, Error *error) {
    Record record;
    Error unreadable;
    if (record_read(arena, path, &record, &unreadable) != STATUS_OK || record.shards == 0)
        return STATUS_OK;
    return error_set(error, STATUS_INVALID,
                     "the output %s is itself a shard's result; name the output first", path);
}

Status merge_shards(Arena *arena, const char *path, const char *const *shard_paths, int count,
                    const DriverOptions *options, Error *error) {
    ShardResults shards = {0};
    if (job_foreign_extension(path))
        return error_set(error, STATUS_INVALID, JOB_FOREIGN_OUTPUT, path,
                         job_foreign_extension(path));
    TRY(require_no_shard(arena, path, error));
    TRY(shards_read(arena, shard_paths, count, options->force, &shards, error));
    Record record = join_records(arena, options, &shards);
    path = commit_path(arena, path, &record);
    TRY(write_merged(arena, options, &shards, &record, path, error));
    events_message(&options->events, MESSAGE_STATUS, "wrote %s: %d point%s from %d shard%s", path,
                   record.sweep.points, plural(record.sweep.points), shards.count,
                   plural(shards.count));
    return commit_status(&record, path, error);
}
