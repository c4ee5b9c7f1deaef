#include "base/rlimits.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/report/profile.h"
#include "cli/signals.h"
#include "cli/terminal/console.h"
#include "driver/merge/merge.h"
#include "driver/run/mpi_launch.h"
#include "exec/process.h"
#include "exec/ranks/ranks.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

typedef struct Invocation {
    Arena arena;
    int argc;
    char **argv;
    double started;
    Options options;
} Invocation;

// If a standard stream is closed, the next file to be opened would get its descriptor, and prints
// would go into that file. So /dev/null takes its place, opened such that using it still fails.
static Status occupy_closed_streams(Error *error) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 &&
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return error_from_errno(error, STATUS_MACHINE, "cannot open /dev/null");
    return STATUS_OK;
}

// Joins even after a usage error, so that only the leader prints it. Returns `parsed` if that is
// a failure.
static Status join_ranks(Options *options, Status parsed, Error *error) {
    if (!options->mpi || (options->command != COMMAND_RUN && options->command != COMMAND_PLAN))
        return parsed == STATUS_OK ? mpi_launch_require_single(&options->driver, error) : parsed;
    Status joined = mpi_launch_join(&options->driver, parsed == STATUS_OK ? error : &(Error){""});
    return parsed == STATUS_OK ? joined : parsed;
}

static void print_usage(void) {
    puts("lapipe runs linear algebra on HDF5 files, on GPUs, from a YAML job.\n\nusage:");
    for (Command command = 0; command < COMMAND_HELP; command++)
        printf("  lapipe %s %-*s %s\n", command_names[command],
               18 - (int)strlen(command_names[command]), command_table[command].arguments,
               command_table[command].help);
    puts("  lapipe --version\n\noptions:");
    for (const OptionSpec *option = option_table; option->name; option++)
        printf("  %s %-*s %s\n", option->name, 27 - (int)strlen(option->name),
               option->value ? option->value : "", option->help);
    puts("\nexit status: 0 done; 1 the job or its inputs are invalid; 2 wrong command line;\n"
         "3 the machine failed; 4 a numerical failure or a failed assertion;\n"
         "75 stopped at a checkpoint\n\n"
         "example: lapipe run job.yaml --input X=data.h5:/X --output result.h5\n\n"
         "'man lapipe' shows a whole job. The manual starts at share/doc/lapipe/README.md, under\n"
         "the prefix of the installation.");
}

static Status command_report(Arena *arena, const Options *options, Error *error) {
    Profile *profile = ARENA_NEW(arena, Profile, 1);
    TRY(profile_read(arena, options->arguments.items[0], profile, error));
    if (options->format == FORMAT_HTML)
        report_print_html(profile);
    else if (options->format == FORMAT_TRACE)
        report_print_trace(profile);
    else
        report_print_text(profile);
    return STATUS_OK;
}

static Status command_merge(Arena *arena, const Options *options, Error *error) {
    const Names *paths = &options->arguments;
    return merge_shards(arena, paths->items[0], paths->items + 1, paths->count - 1,
                        &options->driver, error);
}

static Status (*const commands[COMMAND_HELP])(Arena *, const Options *, Error *) = {
    [COMMAND_RUN] = command_run,         [COMMAND_CHECK] = command_check,
    [COMMAND_PLAN] = command_plan,       [COMMAND_INSPECT] = command_inspect,
    [COMMAND_REPORT] = command_report,   [COMMAND_MERGE] = command_merge,
    [COMMAND_DEVICES] = command_devices, [COMMAND_OPS] = command_ops,
    [COMMAND_SHOW] = command_show};

static Status dispatch(void *context, Error *error) {
    Invocation *invocation = context;
    Arena *arena = &invocation->arena;
    Options *options = &invocation->options;
    TRY(occupy_closed_streams(error));
    TRY(process_begin(word_index((const char *const *)invocation->argv, "--mpi") >= 0, error));
    Status parsed = options_parse(arena, invocation->argc, invocation->argv, options, error);
    options->driver.started = invocation->started;
    options->driver.events = console_events(arena, options->quiet);
    TRY(signals_install(options, error));
    TRY(join_ranks(options, parsed, error));
    if (options->command < COMMAND_HELP)
        return commands[options->command](arena, options, error);
    if (options->command == COMMAND_VERSION)
        puts("lapipe " LAPIPE_VERSION);
    else
        print_usage();
    return STATUS_OK;
}

int main(int argc, char **argv) {
    Invocation invocation = {.argc = argc, .argv = argv, .started = system_seconds()};
    Error error = {""};
    // Whole lines, so that jobs which share a log do not interleave within one.
    static char line_buffer[BUFSIZ];
    setvbuf(stderr, line_buffer, _IOLBF, sizeof line_buffer);

    Status status = arena_run(&invocation.arena, dispatch, &invocation, &error);
    rlimits_explain(status, &error);
    const char *unprinted = console_flush();
    if (unprinted && status == STATUS_OK)
        status =
            error_set(&error, STATUS_MACHINE, "cannot write to standard output: %s", unprinted);
    Ranks *ranks = invocation.options.driver.target.ranks;
    // ranks_leave sends a follower's error to the leader.
    if (status != STATUS_OK && error.message[0] && !ranks_is_follower(ranks))
        say(status == STATUS_STOPPED ? NULL : "error", "%s", error.message);
    if (status == STATUS_USAGE && !ranks_is_follower(ranks))
        say(NULL, "see 'lapipe --help'");
    arena_release(&invocation.arena);
    return process_end(ranks ? ranks_leave(ranks, status, &error) : status);
}
