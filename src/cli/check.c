// `lapipe check`.
#include "cli/commands.h"
#include "cli/terminal/console.h"
#include "driver/run/load.h"

typedef struct JobCheck {
    Arena arena; // released after each job, so that memory stays bounded
    const Options *options;
    Json *json;
    const Machine *machine; // it has no devices if the command line does not give them
    int index;
    Status status; // of the job
} JobCheck;

// Plans a valid job. What stops that becomes one of its errors.
static void check_fit(JobCheck *check, LoadedJob *loaded) {
    const DriverOptions *options = &check->options->driver;
    PlanSet *plans = NULL;
    Error refusal;
    check->status = partition_and_plan(&check->arena, loaded->analysis, check->machine,
                                       load_plan_options(options), &plans, &refusal);
    if (check->status != STATUS_OK)
        diagnostics_error(&loaded->diagnostics, (Span){0}, "%s", refusal.message);
}

static Status check_one(void *context, Error *error) {
    JobCheck *check = context;
    const char *path = check->options->arguments.items[check->index];
    LoadedJob *loaded = NULL;
    TRY(load_job(&check->arena, path, &check->options->driver, &loaded, error));
    path = loaded->source.path;
    const char *machine = check->options->driver.machine;
    if (loaded->job && check->machine->device_count > 0)
        load_check_devices(&loaded->job->steps, check->machine->device_count, &loaded->diagnostics);
    if (diagnostics_error_count(&loaded->diagnostics) > 0)
        check->status = STATUS_INVALID;
    else if (machine)
        check_fit(check, loaded);
    int errors = diagnostics_error_count(&loaded->diagnostics);
    if (check->options->format == FORMAT_JSON) {
        Json *json = check->json;
        if (check->index == 0)
            json_array(json, NULL);
        json_object(json, NULL);
        json_string(json, "file", path);
        json_bool(json, "ok", errors == 0);
        diagnostics_write_json(&loaded->diagnostics, json, "diagnostics");
        json_end(json);
        return STATUS_OK;
    }
    diagnostics_print(&loaded->diagnostics, stderr);
    if (check->status == STATUS_MACHINE)
        say(NULL, "%s is valid, but does not fit %s", path, machine);
    else if (errors > 0)
        say(NULL, "%s has %d error%s", path, errors, plural(errors));
    else if (!check->options->quiet)
        say(NULL, "%s is valid%s%s", path, machine ? ", and fits " : "", machine ? machine : "");
    return STATUS_OK;
}

Status command_check(Arena *arena, const Options *options, Error *error) {
    // With --mpi, the number of devices depends on the ranks, and is not known.
    Target target = {.machine.device_count =
                         options->mpi ? 0 : options->driver.target.ordinal_count};
    if (options->driver.machine)
        TRY(load_machine(arena, &options->driver, &target, error));
    Json json = {stdout, .multiline_depth = 3};
    Status verdict = STATUS_OK; // an invalid job outweighs one that does not fit
    Status status = STATUS_OK;
    for (int index = 0; status == STATUS_OK && index < options->arguments.count; index++) {
        JobCheck check = {.options = options, &json, &target.machine, index};
        status = arena_run(&check.arena, check_one, &check, error);
        arena_release(&check.arena);
        verdict = check.status == STATUS_OK || verdict == STATUS_INVALID ? verdict : check.status;
    }
    if (json.depth > 0)
        json_end(&json);
    TRY(status);
    return verdict == STATUS_OK ? STATUS_OK : error_set(error, verdict, "%s", "");
}
