#include "cli/options.h"

#include "base/nearest.h"
#include "parser/number.h"
#include "planner/planner.h"

#include <limits.h>
#include <string.h>

const char *const command_names[] = {"run",   "check",   "plan", "inspect", "show", "report",
                                     "merge", "devices", "ops",  "help",    NULL};

const CommandSpec command_table[] = {
    [COMMAND_RUN] = {"JOB", "run the job; - reads it from standard input", 1, 1, "a job file"},
    [COMMAND_CHECK] = {"JOB...", "report every error that shows before a run; needs no GPU", 1,
                       INT_MAX, "a job file", .formats = {"text", "json"}},
    [COMMAND_PLAN] = {"JOB", "show the tasks, the memory and the predicted time", 1, 1,
                      "a job file", .formats = {"text", "json", "dot"}},
    [COMMAND_INSPECT] = {"FILE", "list a file's datasets as lapipe would read them", 1, 1,
                         "an input file"},
    [COMMAND_SHOW] = {"FILE:/DATASET", "print an array, or a part such as 'FILE:/X[:3, 0]'", 1, 1,
                      "FILE:/DATASET", .formats = {"text", "csv"}},
    [COMMAND_REPORT] = {"RESULT", "show where the time of a finished run went", 1, 1,
                        "a result file", .formats = {"text", "html", "trace"}},
    [COMMAND_MERGE] = {"OUT PART...", "join the results of a sweep's shards", 2, INT_MAX,
                       "the output and then the parts"},
    [COMMAND_DEVICES] = {"", "list the GPUs; with --test, check them and measure them"},
    [COMMAND_OPS] = {"[NAME]", "the function reference", 0, 1, .formats = {"text", "markdown"}},
};

static const char *const format_names[] = {"text", "json",  "dot", "markdown",
                                           "html", "trace", "csv", NULL};

enum {
    RUN = 1 << COMMAND_RUN,
    CHECK = 1 << COMMAND_CHECK,
    PLAN = 1 << COMMAND_PLAN,
    MERGE = 1 << COMMAND_MERGE,
    OPS = 1 << COMMAND_OPS,
    SHOW = 1 << COMMAND_SHOW,
    REPORT = 1 << COMMAND_REPORT,
    DEVICES = 1 << COMMAND_DEVICES
};

enum { DEFAULT_CHECKPOINT_SECONDS = 600 };

typedef struct OptionParser {
    Arena *arena;
    Options *options;
    Error *error;
} OptionParser;

static Status reject_word(OptionParser *parser, const char *what, const char *typed,
                          const char *const *words) {
    const char *nearest = nearest_word(typed, words);
    if (nearest)
        return error_set(parser->error, STATUS_USAGE, "unknown %s '%s'; did you mean '%s'?", what,
                         typed, nearest);
    // The names of the passes are too long for words_text.
    const char *list = words[0];
    for (int i = 1; words[i]; i++)
        list = arena_format(parser->arena, "%s%s%s", list, words[i + 1] ? ", " : " or ", words[i]);
    return error_set(parser->error, STATUS_USAGE, "unknown %s '%s'; expected %s", what, typed,
                     list);
}

static Status read_assignment(OptionParser *parser, const char *value, void *list) {
    const char *equals = strchr(value, '=');
    if (!equals || equals == value)
        return error_set(parser->error, STATUS_USAGE, "expected NAME=VALUE, not '%s'", value);
    Assignment assignment = {arena_substring(parser->arena, value, (size_t)(equals - value)),
                             equals + 1};
    LIST_PUSH(parser->arena, *(Assignments *)list, assignment);
    return STATUS_OK;
}

static Status read_count(OptionParser *parser, const char *value, void *count) {
    Scalar number;
    if (!number_from_text(value, &number) || number.dtype != DTYPE_INT64 ||
        number.value.integer < 0 || number.value.integer > INT_MAX)
        return error_set(parser->error, STATUS_USAGE, "expected a whole number from 0, not '%s'",
                         value);
    *(int *)count = (int)number.value.integer;
    return STATUS_OK;
}

static Status read_path(OptionParser *parser, const char *value, void *path) {
    *(const char **)path = value;
    return *value ? STATUS_OK : error_set(parser->error, STATUS_USAGE, "the path is empty");
}

static Status read_backend(OptionParser *parser, const char *value, void *backend) {
    int index = word_index(backend_names, value);
    if (index < 0)
        return reject_word(parser, "backend", value, backend_names);
    *(BackendChoice *)backend = (BackendChoice)index;
    return STATUS_OK;
}

static Status read_devices(OptionParser *parser, const char *value, void *field) {
    TargetRequest *target = field;
    target->ordinal_count = 0;
    for (const char *at = value;; at++) {
        size_t length = strcspn(at, ",");
        if (target->ordinal_count == MACHINE_MAX_DEVICES)
            return error_set(parser->error, STATUS_USAGE, "a job can use at most %d devices",
                             MACHINE_MAX_DEVICES);
        if (read_count(parser, arena_substring(parser->arena, at, length),
                       &target->ordinals[target->ordinal_count++]) != STATUS_OK)
            return error_set(parser->error, STATUS_USAGE,
                             "expected ordinals such as 0 or 0,1,2,3, not '%s'", value);
        at += length;
        if (*at == '\0')
            return STATUS_OK;
    }
}

static Status read_size(OptionParser *parser, const char *value, double least, int64_t *bytes) {
    double amount = 0;
    if (!quantity_from_text(value, QUANTITY_BYTES, &amount) || amount < least)
        return error_set(parser->error, STATUS_USAGE,
                         "expected a size such as 512MiB or 8GiB, not '%s'", value);
    *bytes = (int64_t)amount;
    return STATUS_OK;
}

static Status read_memory(OptionParser *parser, const char *value, void *bytes) {
    return read_size(parser, value, 1, bytes);
}

static Status read_host_memory(OptionParser *parser, const char *value, void *bytes) {
    parser->options->driver.target.has_host_bytes = true;
    return read_size(parser, value, 0, bytes);
}

static Status read_interval(OptionParser *parser, const char *value, void *seconds) {
    if (quantity_from_text(value, QUANTITY_SECONDS, seconds))
        return STATUS_OK;
    return error_set(parser->error, STATUS_USAGE,
                     "expected a time such as 90s, 10m or 1h, not '%s'", value);
}

static Status read_shard(OptionParser *parser, const char *value, void *field) {
    Shard *shard = field;
    size_t length = strcspn(value, "/");
    if (!value[length] ||
        read_count(parser, arena_substring(parser->arena, value, length), &shard->index) !=
            STATUS_OK ||
        read_count(parser, value + length + 1, &shard->count) != STATUS_OK || shard->count == 0 ||
        shard->count > SWEEP_MAX_POINTS)
        return error_set(parser->error, STATUS_USAGE, "expected I/N, such as 0/8, not '%s'", value);
    if (shard->index >= shard->count)
        return error_set(parser->error, STATUS_USAGE,
                         "shards count from 0, so the last of %d is %d/%d", shard->count,
                         shard->count - 1, shard->count);
    return STATUS_OK;
}

static Status read_machine(OptionParser *parser, const char *value, void *machine) {
    *(const char **)machine = value;
    if (parser->options->command != COMMAND_RUN)
        return STATUS_OK;
    return error_set(parser->error, STATUS_USAGE,
                     "a run is planned for the machine that it runs on, so only 'plan' and 'check' "
                     "take another; --devices and --memory limit what a run uses");
}

static Status read_format(OptionParser *parser, const char *value, void *format) {
    const char *const *accepted = command_table[parser->options->command].formats;
    if (word_index(accepted, value) < 0)
        return reject_word(parser, "format", value, accepted);
    *(Format *)format = (Format)word_index(format_names, value);
    return STATUS_OK;
}

static Status read_dump(OptionParser *parser, const char *value, void *dump) {
    Names passes = {0};
    do
        LIST_PUSH(parser->arena, passes, planner_pass_name(passes.count));
    while (passes.items[passes.count - 1]);
    *(const char **)dump = value;
    return word_index(passes.items, value) < 0 ? reject_word(parser, "pass", value, passes.items)
                                               : STATUS_OK;
}

// `check` and `plan` take the options of `run`, so that one command line serves all three.
#define JOB (RUN | CHECK | PLAN)
#define IN(member) offsetof(Options, member)
#define DRIVER(member) IN(driver.member)

const OptionSpec option_table[] = {
    {"--set", "NAME=VALUE", JOB, read_assignment, DRIVER(overrides.params), "override a param"},
    {"--input", "NAME=FILE:/DATASET", JOB, read_assignment, DRIVER(overrides.inputs),
     "read an input from elsewhere"},
    {"--output", "FILE", JOB, read_path, DRIVER(overrides.output_file), "write the result there"},
    {"--force", NULL, JOB | MERGE, NULL, DRIVER(force),
     "overwrite an output that was edited or is not from this job"},
    {"--backend", "auto|cuda|cpu", JOB | DEVICES, read_backend, DRIVER(target.backend),
     "auto is CUDA, or the CPU if there is no GPU"},
    {"--devices", "0,1", JOB | DEVICES, read_devices, DRIVER(target),
     "use these GPUs; 0,0 makes two logical devices of one"},
    {"--memory", "SIZE", JOB, read_memory, DRIVER(target.memory_limit),
     "the most to allocate on each device, such as 8GiB"},
    {"--host-memory", "SIZE", JOB, read_host_memory, DRIVER(target.host_bytes),
     "the most host memory for arrays that do not fit on a device"},
    {"--scratch", "DIR", JOB, read_path, DRIVER(target.scratch_folder),
     "the folder for arrays that do not fit in host memory either"},
    {"--machine", "h100x8|FILE", JOB, read_machine, DRIVER(machine),
     "check, plan: for that machine, not this one"},
    {"--mpi", NULL, JOB, NULL, IN(mpi), "share one run among the processes of mpirun or srun"},
    {"--repeat", "N", JOB, read_count, DRIVER(repeat),
     "do the arithmetic N more times and record the median"},
    {"--verify", NULL, JOB, NULL, DRIVER(verify), "run on the CPU too, and report the differences"},
    {"--checkpoint", "DIR", JOB, read_path, DRIVER(checkpoint),
     "save progress there, and resume from it"},
    {"--checkpoint-every", "TIME", JOB, read_interval, DRIVER(checkpoint_seconds),
     "how often to save it; 10m by default"},
    {"--shard", "I/N", JOB, read_shard, DRIVER(overrides.shard),
     "run the I-th of N parts of a sweep, from 0"},
    {"--no-rewrite", NULL, JOB, NULL, DRIVER(no_rewrite), "evaluate formulas as they are written"},
    {"--no-sync", NULL, JOB | MERGE, NULL, DRIVER(no_sync),
     "do not wait for the result to reach the disk"},
    {"--quiet", NULL, JOB | MERGE, NULL, IN(quiet),
     "print errors, warnings and saved scalars only"},
    {"--format", "FORMAT", CHECK | PLAN | OPS | SHOW | REPORT, read_format, IN(format),
     "text, or json (check, plan), dot (plan), csv (show), markdown (ops), html or trace (report)"},
    {"--dump", "PASS", PLAN, read_dump, DRIVER(dump),
     "plan: show the planner's state after that pass"},
    {"--test", NULL, DEVICES, NULL, IN(test), "devices: check each GPU and each pair"},
    {0},
};

static Status find_option(OptionParser *parser, const char *name, const OptionSpec **option) {
    const char *names[COUNT_OF(option_table)] = {0};
    for (size_t i = 0; i < COUNT_OF(option_table); i++)
        names[i] = option_table[i].name;
    int index = word_index(names, name);
    if (index < 0)
        return reject_word(parser, "option", name, names);
    *option = &option_table[index];
    if ((*option)->commands & (1U << parser->options->command))
        return STATUS_OK;
    return error_set(parser->error, STATUS_USAGE, "%s is not an option of 'lapipe %s'", name,
                     command_names[parser->options->command]);
}

// Moves `*next` past the option and its value. The arguments end with NULL.
static Status read_option(OptionParser *parser, char ***next) {
    const char *typed = *(*next)++;
    const char *equals = strchr(typed, '=');
    const OptionSpec *option = NULL;
    TRY(find_option(parser, arena_substring(parser->arena, typed, strcspn(typed, "=")), &option));
    void *field = (char *)parser->options + option->field;
    if (!option->value) {
        *(bool *)field = true;
        return equals ? error_set(parser->error, STATUS_USAGE, "%s takes no value", option->name)
                      : STATUS_OK;
    }
    if (!equals && !**next)
        return error_set(parser->error, STATUS_USAGE, "%s needs a value: %s", option->name,
                         option->value);
    Status status = option->read(parser, equals ? equals + 1 : *(*next)++, field);
    if (status != STATUS_OK)
        error_add_context(parser->error, "%s", option->name);
    return status;
}

static Status check_argument_count(OptionParser *parser) {
    Command command = parser->options->command;
    const Names *arguments = &parser->options->arguments;
    const CommandSpec *spec = &command_table[command];
    if (arguments->count < spec->least_arguments)
        return error_set(parser->error, STATUS_USAGE, "'lapipe %s' needs %s",
                         command_names[command], spec->needs);
    if (arguments->count > spec->most_arguments)
        return error_set(parser->error, STATUS_USAGE, "unexpected argument '%s'",
                         arguments->items[spec->most_arguments]);
    return STATUS_OK;
}

static Status check_combinations(Options *options, Error *error) {
    if (options->driver.checkpoint_seconds < 0)
        options->driver.checkpoint_seconds = DEFAULT_CHECKPOINT_SECONDS;
    else if (!options->driver.checkpoint)
        return error_set(error, STATUS_USAGE, "--checkpoint-every needs --checkpoint DIR");
    if (options->driver.machine && options->mpi && options->command == COMMAND_PLAN)
        return error_set(error, STATUS_USAGE,
                         "--mpi plans for the ranks that are running, and --machine for others");
    return STATUS_OK;
}

static const char *quote_for_shell(Arena *arena, int argc, char **argv) {
    size_t size = 1;
    for (int i = 0; i < argc; i++)
        size += 4 * strlen(argv[i]) + 3;
    char *line = arena_allocate(arena, size, 1);
    char *end = line;
    for (int i = 0; i < argc; i++) {
        const char *quote =
            !*argv[i] || strpbrk(argv[i], " \t\n\"'\\$`&|;<>()*?[]{}#~!") ? "'" : "";
        end = stpcpy(stpcpy(end, i ? " " : ""), quote);
        for (const char *at = argv[i]; *at; at++)
            end = stpcpy(end, *at == '\'' ? "'\\''" : (char[]){*at, '\0'});
        end = stpcpy(end, quote);
    }
    return line;
}

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

Status options_parse(Arena *arena, int argc, char **argv, Options *options, Error *error) {
    OptionParser parser = {arena, options, error};
    *options = (Options){
        .command = COMMAND_HELP,
        .driver = {.command_line = quote_for_shell(arena, argc, argv), .checkpoint_seconds = -1}};
    if (argc < 2)
        return error_set(error, STATUS_USAGE, "no command given");
    if (strcmp(argv[1], "--version") == 0)
        options->command = COMMAND_VERSION;
    if (options->command == COMMAND_VERSION || asks_for_help(argv[1]) ||
        strcmp(argv[1], "help") == 0)
        return STATUS_OK;
    int command = word_index(command_names, argv[1]);
    if (command < 0)
        return reject_word(&parser, "command", argv[1], command_names);
    options->command = (Command)command;
    bool options_ended = false;
    for (char **next = argv + 2; *next;) {
        bool is_standard_input = strcmp(*next, "-") == 0 && (JOB & (1U << command));
        if (options_ended || (*next)[0] != '-' || is_standard_input) {
            LIST_PUSH(arena, options->arguments, *next++);
        } else if (strcmp(*next, "--") == 0) {
            options_ended = true;
            next++;
        } else if (asks_for_help(*next)) {
            options->command = COMMAND_HELP;
            return STATUS_OK;
        } else {
            Status status = read_option(&parser, &next);
            if (status != STATUS_OK) {
                options->mpi = word_index((const char *const *)argv, "--mpi") >= 0;
                return status;
            }
        }
    }
    options->driver.is_run = command == COMMAND_RUN;
    TRY(check_argument_count(&parser));
    return check_combinations(options, error);
}
