// Builds the record of a run, which the result file keeps under /lapipe.
#include "base/json.h"
#include "base/system.h"
#include "driver/run/run.h"
#include "exec/ranks/ranks.h"
#include "io/input/parts.h"

#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static Label time_text(time_t seconds) {
    Label label = {0};
    struct tm fields;
    if (gmtime_r(&seconds, &fields))
        strftime(label.chars, sizeof label.chars, "%Y-%m-%dT%H:%M:%SZ", &fields);
    return label;
}

static Json begin_document(Arena *arena) {
    Json json = {.text = text_in_arena(arena)};
    json_object(&json, NULL);
    return json;
}

static const char *end_document(Arena *arena, Json *json) {
    json_end(json);
    if (json->text->failed)
        arena_exhausted(arena);
    return json->text->chars;
}

static const char *params_json(const JobRun *run) {
    Json json = begin_document(run->arena);
    LIST_EACH(param, run->loaded->job->params)
        if (param->level == 0)
            json_string(&json, param->name.text, param->text);
    return end_document(run->arena, &json);
}

static void write_dataset(Json *json, const char *key, const Dataset *dataset) {
    char absolute[PATH_MAX];
    json_object(json, key);
    json_string(json, "file", path_absolute(dataset->file, absolute));
    json_string(json, "dataset", dataset->name);
    json_integer(json, "size", dataset->named.st_size);
    json_string(json, "modified", time_text(dataset->named.st_mtime).chars);
    int parts = dataset->is_virtual ? 0 : dataset->parts.count;
    if (parts > 0) {
        json_integer(json, "files", parts);
        json_string(json, "last_file",
                    path_absolute(dataset->parts.items[parts - 1].source->file, absolute));
    }
    json_end(json);
}

// Only three datasets of a swept input are listed; the job and /lapipe/sweep give the others'
// paths.
static void write_swept(Json *json, const char *key, const Dataset *const *datasets, int count) {
    const Dataset *newest = datasets[0];
    for (int i = 1; i < count; i++)
        newest = datasets[i]->named.st_mtime > newest->named.st_mtime ? datasets[i] : newest;
    json_object(json, key);
    json_integer(json, "count", count);
    write_dataset(json, "first", datasets[0]);
    write_dataset(json, "last", datasets[count - 1]);
    write_dataset(json, "newest", newest);
    json_end(json);
}

static const char *inputs_json(const JobRun *run) {
    const SweepAnalysis *analysis = run->loaded->analysis;
    Json json = begin_document(run->arena);
    for (int i = 0; i < run->loaded->job->inputs.count; i++) {
        const Input *input = &run->loaded->job->inputs.items[i];
        const Dataset *const *datasets = analysis->files.datasets[i];
        if (datasets[0] && input->keys)
            write_swept(&json, input->name.text, datasets,
                        points_combinations(&analysis->points, input->keys));
        else if (datasets[0])
            write_dataset(&json, input->name.text, datasets[0]);
    }
    return end_document(run->arena, &json);
}

static RecordSweep sweep_record(const JobRun *run) {
    const Points *points = &run->loaded->analysis->points;
    PointRange whole = run->plans->whole;
    RecordSweep sweep = {points->job->sweep.count > 0 ? whole.count : 0,
                         .first_point = whole.first};
    for (int i = 0; i < points->job->sweep.count; i++) {
        const SweepKey *key = &points->job->sweep.items[i];
        LIST_PUSH(run->arena, sweep.keys,
                  ((RecordKey){points_key_name(points, i), key->count, points->strides[i],
                               key->numbers, key->dtype, key->texts}));
    }
    return sweep;
}

static const char *ordinals_text(const JobRun *run) {
    Names ordinals = {0};
    for (int device = 0; device < plan_set_device_count(run->plans); device++)
        if (run->plans->reservation.is_used[plan_set_reservation_device(run->plans, device)])
            LIST_PUSH(run->arena, ordinals,
                      arena_format(run->arena, "%d", run->target.ordinals[device]));
    return names_join(run->arena, ordinals, ",");
}

// The job's file, and those that the points of this run read.
static Names list_sources(const JobRun *run) {
    NameSet sources = {0};
    PointRange partition = run->plans->whole;
    name_set_add(run->arena, &sources, run->loaded->source.path);
    for (int point = partition.first; point < partition.first + partition.count; point++)
        for (int input = 0; input < run->loaded->job->inputs.count; input++) {
            const Dataset *dataset = input_files_at(&run->loaded->analysis->files, point, input);
            if (!dataset)
                continue;
            name_set_add(run->arena, &sources, dataset->file);
            LIST_EACH(other, dataset->others)
                name_set_add(run->arena, &sources, other->path);
        }
    char absolute[PATH_MAX];
    LIST_EACH(path, sources.names)
        *path = arena_format(run->arena, "%s", path_absolute(*path, absolute));
    return sources.names;
}

int64_t provenance_bytes(const JobRun *run) {
    RecordSweep sweep = sweep_record(run);
    int64_t rows = (int64_t)run->plans->reservation.tasks * run->plans->partitions.count +
                   timing_edges(run->arena, run->plans->first).count;
    rows += run->options->overrides.shard.count > 0 ? 2 * list_sources(run).count : 0;
    return record_size_bound(run->loaded->source.length, rows, &sweep);
}

static void add_shard(const JobRun *run, Record *record) {
    Shard shard = run->options->overrides.shard;
    if (shard.count == 0)
        return;
    Identity identity = identity_of(run->arena, run->loaded->analysis);
    // A shard that reads a small part of a huge file must not take far longer to sum it.
    double most_bytes = GIB + 4 * run->statistics.traffic[TASK_READ].bytes;
    identity_add_shared_files(run->arena, run->loaded->analysis, run->plans->whole, most_bytes,
                              &identity);
    record->shard = shard.index;
    record->shards = shard.count;
    record->identity = identity.fields;
    record->sources = list_sources(run);
}

static void add_failed_points(const JobRun *run, Record *record) {
    Indices points = {0};
    for (int i = 0; i < run->pool->count; i++)
        LIST_EXTEND(run->arena, points, run->pool->workers[i].failed_points);
    if (run->checkpoint)
        LIST_EXTEND(run->arena, points, run->checkpoint->earlier.failed_points);
    indices_sort_distinct(&points);
    LIST_EXTEND(run->arena, record->failed_points, points);
    record->status = points.count > 0 ? "failed" : "ok";
}

Record provenance_record(const JobRun *run) {
    Arena *arena = run->arena;
    SessionReport report = pool_report(run->pool);
    if (run->target.ranks)
        label_append(&report.libraries, ", %s with %d rank%s", run->target.ranks->library.chars,
                     run->target.ranks->count, plural(run->target.ranks->count));
    double total = system_seconds() - run->options->started;
    char *host = arena_allocate(arena, HOST_NAME_MAX + 1, 1);
    Record record = {
        .version = LAPIPE_VERSION,
        .name = run->loaded->job->name,
        .backend = run->target.backend->name,
        .devices = ordinals_text(run),
        .device_model = run->target.machine.model,
        .command = run->options->command_line,
        .host = gethostname(host, HOST_NAME_MAX) == 0 ? host : NULL,
        .started = arena_format(arena, "%s", time_text(time(NULL) - (time_t)total).chars),
        .params = params_json(run),
        .inputs = inputs_json(run),
        .libraries = arena_format(arena, "%s%s%s", record_hdf5_version().chars,
                                  report.libraries.chars[0] ? ", " : "", report.libraries.chars),
        .slurm_job = getenv("SLURM_JOB_ID"),
        .job = run->loaded->source.text,
        .total_seconds = total,
        .compute_seconds = run->compute_seconds,
        .read_seconds = run->statistics.traffic[TASK_READ].seconds,
        .transfer_seconds = run->statistics.traffic[TASK_TRANSFER].seconds,
        .write_seconds = run->statistics.traffic[TASK_WRITE].seconds,
        .graph_launches = report.graph_launches,
        .graph_instantiations = report.graph_instantiations,
        .repeats = run->options->repeat,
        .earlier_runs = run->checkpoint ? run->checkpoint->earlier.runs : 0,
        .earlier_seconds =
            run->checkpoint ? (double)run->checkpoint->earlier.milliseconds / 1e3 : 0,
        .timing = run->statistics.rows,
        .edges = timing_edges(arena, run->plans->first),
        .sweep = sweep_record(run),
    };
    add_failed_points(run, &record);
    add_shard(run, &record);
    return record;
}
