// `lapipe check`.
#include "cli/commands.h"
#include "cli/load.h"
#include "cli/pins.h"

typedef struct Checking {
    Arena arena; // one job's, so that memory does not grow with their number
    const Options *options;
    int device_count; // 0 if the command line does not tell
    int index;
    bool valid;
} Checking;

static Status check_one(void *context, Error *error) {
    Checking *checking = context;
    const char *path = checking->options->arguments.items[checking->index];
    Loaded *loaded = NULL;
    TRY(load_job(&checking->arena, path, checking->options, &loaded, error));
    if (loaded->job && checking->device_count > 0)
        pins_check(loaded->job, checking->device_count, &loaded->diagnostics);
    int errors = diagnostics_error_count(&loaded->diagnostics);
    checking->valid = errors == 0;
    if (checking->options->format == FORMAT_JSON) {
        printf("%s\n  {\"file\": ", checking->index ? "," : "[");
        print_json_string(stdout, path);
        printf(", \"ok\": %s, \"diagnostics\": ", checking->valid ? "true" : "false");
        diagnostics_print_json(&loaded->diagnostics, stdout);
        printf("}%s", checking->index + 1 == checking->options->arguments.count ? "\n]\n" : "");
        return STATUS_OK;
    }
    diagnostics_print(&loaded->diagnostics, stderr);
    if (errors > 0)
        say(NULL, "%s has %d error%s", path, errors, plural(errors));
    else if (!checking->options->quiet)
        say(NULL, "%s is valid", path);
    return STATUS_OK;
}

Status command_check(Arena *arena, const Options *options, Error *error) {
    // With ranks, --devices does not tell how many there will be.
    Target target = {.machine.device_count = options->mpi ? 0 : options->target.ordinal_count};
    if (options->machine)
        TRY(load_machine(arena, options, &target, error));
    bool all_valid = true;
    for (int index = 0; index < options->arguments.count; index++) {
        Checking checking = {
            .options = options, .device_count = target.machine.device_count, .index = index};
        Status status = arena_run(&checking.arena, check_one, &checking, error);
        arena_release(&checking.arena);
        if (status != STATUS_OK && options->format == FORMAT_JSON && index > 0)
            printf("\n]\n");
        TRY(status);
        all_valid &= checking.valid;
    }
    return all_valid ? STATUS_OK : error_already_reported(error, STATUS_INVALID);
}
