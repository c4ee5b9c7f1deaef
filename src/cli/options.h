// The command line.
#pragma once

#include "driver/options.h"

typedef enum Command {
    COMMAND_RUN,
    COMMAND_CHECK,
    COMMAND_PLAN,
    COMMAND_INSPECT,
    COMMAND_SHOW,
    COMMAND_REPORT,
    COMMAND_MERGE,
    COMMAND_DEVICES,
    COMMAND_OPS,
    COMMAND_HELP,
    COMMAND_VERSION
} Command;

typedef enum Format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_DOT,
    FORMAT_MARKDOWN,
    FORMAT_HTML,
    FORMAT_TRACE,
    FORMAT_CSV
} Format;

typedef struct Options {
    Command command;
    Names arguments; // those that are not options
    DriverOptions driver;
    Format format;
    bool quiet, test, mpi;
} Options;

// STATUS_USAGE if the command line is wrong; `command` and `mpi` are then still set, as far as it
// shows them. Strings may point into `argv`.
Status options_parse(Arena *arena, int argc, char **argv, Options *options, Error *error);

// By Command, up to "help", then NULL.
extern const char *const command_names[];

// The parser, --help, the manual page and the shell's completion are all made from these tables.

typedef struct CommandSpec {
    const char *arguments, *help;
    int least_arguments, most_arguments;
    const char *needs;      // for the error when there are too few
    const char *formats[4]; // the values of --format, then NULL
} CommandSpec;

extern const CommandSpec command_table[COMMAND_HELP];

struct OptionParser;

typedef struct OptionSpec {
    const char *name, *value; // `value` is NULL for a flag
    unsigned commands;        // a bit for each Command that takes it
    Status (*read)(struct OptionParser *parser, const char *value, void *field);
    size_t field; // its offset in Options
    const char *help;
} OptionSpec;

// Ends with a row whose name is NULL.
extern const OptionSpec option_table[];
