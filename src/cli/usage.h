// What --help says. The manual page and the shell's completion are made from the same tables.
#pragma once

#include "cli/options.h"

typedef struct CommandUsage {
    Command command;
    const char *arguments, *help;
} CommandUsage;

// Ends with a row whose help is NULL.
extern const CommandUsage usage_commands[];

void usage_print(void);
