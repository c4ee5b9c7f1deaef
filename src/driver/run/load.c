#include "driver/run/load.h"

#include "driver/run/mpi_launch.h"
#include "driver/run/saved.h"
#include "driver/sweep/plan_set.h"
#include "exec/ranks/binding.h"
#include "io/input/changes.h"
#include "planner/algorithms/distributed.h"
#include "planner/machine_file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static void check_output(LoadedJob *loaded, const DriverOptions *options) {
    const Job *job = loaded->job;
    Error error;
    if (!job->output_file)
        return;
    // An existing output is only a warning before the run, since it may be gone by then.
    bool fatal = replacement_check_not_read(job->output_file, &loaded->policy, &error) != STATUS_OK;
    if (fatal || (!options->is_run && diagnostics_error_count(&loaded->diagnostics) == 0 &&
                  replacement_check(job->output_file, &loaded->policy, &error) != STATUS_OK))
        diagnostics_add(&loaded->diagnostics, fatal ? SEVERITY_ERROR : SEVERITY_WARNING,
                        job->output_span, "%s", error.message);
}

static Status check_shard(const LoadedJob *loaded, Shard shard, Error *error) {
    int points = loaded->analysis->points.count;
    if (shard.count == 0 || diagnostics_error_count(&loaded->diagnostics) > 0)
        return STATUS_OK;
    if (loaded->job->sweep.count == 0)
        return error_set(error, STATUS_USAGE, "--shard: the job has no sweep");
    if (shard.count > points)
        return error_set(error, STATUS_USAGE,
                         "--shard: the sweep has %d point%s, too few for %d shards", points,
                         plural(points), shard.count);
    if (!loaded->job->output_names_shard)
        return error_set(error, STATUS_USAGE,
                         "--shard: the output's path must hold ${shard}, as in --output "
                         "'part-${shard}.h5', or every shard would write %s",
                         loaded->job->output_file);
    return STATUS_OK;
}

Status load_job(Arena *arena, const char *path, const DriverOptions *options, LoadedJob **made,
                Error *error) {
    LoadedJob *loaded = *made = ARENA_NEW(arena, LoadedJob, 1);
    loaded->diagnostics = (Diagnostics){.arena = arena, .source = &loaded->source};
    if (source_read(arena, path, &loaded->source, error) != STATUS_OK) {
        loaded->source = source_from_text(arena, path, "", 0);
        diagnostics_error(&loaded->diagnostics, (Span){0}, "%s", error->message);
        return STATUS_OK;
    }
    Job *job = NULL;
    TRY(job_parse(&loaded->diagnostics, &options->overrides, points_precheck, &job, error));
    loaded->job = job;
    if (!job)
        return STATUS_OK;
    loaded->analysis = analyse_job(job, !options->is_run, &loaded->diagnostics);
    if (diagnostics_error_count(&loaded->diagnostics) == 0)
        loaded->datasets = saved_datasets(loaded->analysis, &loaded->diagnostics);
    bool is_standard_input = strcmp(path, "-") == 0;
    loaded->policy = (ReplacePolicy){arena, options->force, loaded->analysis->files.needed,
                                     is_standard_input ? "" : replacement_job_file(arena, path),
                                     loaded->source.text};
    NeededFile own = {loaded->source.path};
    if ((is_standard_input ? fstat(STDIN_FILENO, &own.status) : stat(path, &own.status)) == 0)
        LIST_PUSH(arena, loaded->policy.read_files, own);
    check_output(loaded, options);
    return check_shard(loaded, options->overrides.shard, error);
}

int load_devices_needed(const Steps *steps) {
    int64_t count = 1;
    LIST_EACH(step, *steps)
        count = larger(count, larger(step->device + 1,
                                     step->loop ? load_devices_needed(&step->loop->steps) : 0));
    return (int)count;
}

void load_check_devices(const Steps *steps, int count, Diagnostics *diagnostics) {
    LIST_EACH(step, *steps) {
        if (step->device >= count) {
            diagnostics_error(diagnostics, step->device_span,
                              "there is no device %d: the job has %d device%s, counted from 0",
                              step->device, count, plural(count));
            diagnostics_hint(diagnostics, "'device' is a position in --devices, where an ordinal "
                                          "may be repeated, as in --devices 0,0");
        }
        if (step->loop)
            load_check_devices(&step->loop->steps, count, diagnostics);
    }
}

static Status report(const Events *events, Diagnostics *diagnostics, Error *error) {
    if (diagnostics_error_count(diagnostics) > 0)
        return events_fail(events, diagnostics, STATUS_INVALID, error);
    events_diagnostics(events, diagnostics);
    return STATUS_OK;
}

// `origin` is the option or the variable that names the file.
static Status read_machine_file(Arena *arena, const Events *events, const char *origin,
                                const char *path, void (*parse)(Diagnostics *, Machine *),
                                Machine *machine, Error *error) {
    Source source;
    Diagnostics diagnostics = {.arena = arena, .source = &source};
    if (source_read(arena, path, &source, error) != STATUS_OK) {
        error_add_context(error, "%s %s", origin, path);
        return STATUS_INVALID;
    }
    parse(&diagnostics, machine);
    return report(events, &diagnostics, error);
}

Status load_machine(Arena *arena, const DriverOptions *options, Target *target, Error *error) {
    const char *name = options->machine;
    Machine described;
    if (!machine_find(name, &described)) {
        if (access(name, F_OK) != 0 && errno == ENOENT)
            return error_set(error, STATUS_USAGE, "--machine: '%s' is neither a file nor one of %s",
                             name, words_text(machine_names).chars);
        TRY(read_machine_file(arena, &options->events, "--machine", name, machine_file_parse,
                              &described, error));
    }
    return target_from_description(&options->target, &described, target, error);
}

static Status choose_target(Arena *arena, const DriverOptions *options,
                            const SweepAnalysis *analysis, Target *target, Error *error) {
    const TargetRequest *request = &options->target;
    if (request->ranks) {
        bool may_factor =
            analysis->variants.count > 1 || distributed_may_apply(analysis->first_graph);
        TRY(binding_choose_target(request, may_factor, target, error));
    } else {
        TRY(target_choose(request, target, error));
    }
    const char *rates = getenv("LAPIPE_RATES");
    return rates && *rates ? read_machine_file(arena, &options->events, "LAPIPE_RATES", rates,
                                               machine_file_take_rates, &target->machine, error)
                           : STATUS_OK;
}

Status load_and_plan(Arena *arena, const char *path, const DriverOptions *options, LoadedJob **made,
                     Target *target, PlanSet **plans, Error *error) {
    TRY(load_job(arena, path, options, made, error));
    LoadedJob *loaded = *made;
    TRY(report(&options->events, &loaded->diagnostics, error));
    if (options->is_run && !ranks_is_follower(options->target.ranks))
        TRY(replacement_check(loaded->job->output_file, &loaded->policy, error));
    if (options->is_run)
        TRY(changes_begin(arena, loaded->analysis->files.needed, error));
    TRY(mpi_require_same_job(arena, options, loaded, error));
    TRY(options->machine ? load_machine(arena, options, target, error)
                         : choose_target(arena, options, loaded->analysis, target, error));
    if (target->fell_back_to_cpu)
        events_message(&options->events, MESSAGE_NOTE,
                       "this machine shows no GPU, so the CPU backend is used");
    if (target->staging_reason.message[0])
        events_message(&options->events, MESSAGE_NOTE,
                       "data between the ranks' GPUs go through the host: %s",
                       target->staging_reason.message);
    Diagnostics misplaced = {.arena = arena, .source = &loaded->source};
    load_check_devices(&loaded->job->steps, target->machine.device_count, &misplaced);
    TRY(report(&options->events, &misplaced, error));
    TRY(partition_and_plan(arena, loaded->analysis, &target->machine, load_plan_options(options),
                           plans, error));
    return mpi_require_same_plans(arena, target->ranks, *plans, error);
}
