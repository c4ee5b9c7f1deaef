// Gathers what /lapipe says about a run.
#include "base/system.h"
#include "cli/run.h"

#include <inttypes.h>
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

static void begin_member(Text *json, const char *name) {
    text_append(json, "%s", json->length > 1 ? ", " : "");
    text_append_json(json, name);
    text_append(json, ": ");
}

static Text *begin_object(Arena *arena) {
    Text *json = text_in_arena(arena);
    text_append(json, "{");
    return json;
}

static const char *end_object(Arena *arena, Text *json) {
    text_append(json, "}");
    if (json->failed)
        arena_exhausted(arena);
    return json->chars;
}

static const char *params_json(const Run *run) {
    Text *json = begin_object(run->arena);
    LIST_EACH(param, run->loaded->job->params) {
        begin_member(json, param->name.text);
        text_append_json(json, param->text);
    }
    return end_object(run->arena, json);
}

static const char *inputs_json(const Run *run) {
    Text *json = begin_object(run->arena);
    for (int i = 0; i < run->loaded->job->inputs.count; i++) {
        const Dataset *dataset = run->loaded->sources[i].dataset;
        char absolute[PATH_MAX];
        if (!dataset)
            continue;
        begin_member(json, run->loaded->job->inputs.items[i].name.text);
        text_append(json, "{\"file\": ");
        text_append_json(json, realpath(dataset->file, absolute) ? absolute : dataset->file);
        text_append(json, ", \"dataset\": ");
        text_append_json(json, dataset->name);
        text_append(json, ", \"size\": %" PRId64 ", \"modified\": \"%s\"}",
                    (int64_t)dataset->named.st_size, time_text(dataset->named.st_mtime).chars);
    }
    return end_object(run->arena, json);
}

Record provenance_record(const Run *run) {
    Arena *arena = run->arena;
    SessionReport report = execution_report(run->execution);
    TimingRows rows = timing_rows(arena, run->plan, &run->outcome, run->started);
    double total = system_seconds() - run->started;
    char *host = arena_allocate(arena, HOST_NAME_MAX + 1, 1);
    return (Record){
        .version = LAPIPE_VERSION,
        .status = run->assertion_failed ? "failed" : "ok",
        .name = run->loaded->job->name,
        .backend = run->target.backend->name,
        .devices = arena_format(arena, "%d", run->target.ordinal),
        .device_model = run->target.machine.model,
        .command = run->options->command_line,
        .host = gethostname(host, HOST_NAME_MAX) == 0 ? host : NULL,
        .started = arena_format(arena, "%s", time_text(time(NULL) - (time_t)total).chars),
        .params = params_json(run),
        .inputs = inputs_json(run),
        .libraries =
            arena_format(arena, "%s, %s", record_hdf5_version().chars, report.libraries.chars),
        .slurm_job = getenv("SLURM_JOB_ID"),
        .job = run->loaded->source.text,
        .total_seconds = total,
        .compute_seconds = run->compute_seconds,
        .graph_launches = report.graph_launches,
        .graph_instantiations = report.graph_instantiations,
        .repeats = run->options->repeat,
        .timing = rows.items,
        .timing_count = rows.count,
    };
}
