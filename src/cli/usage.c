#include "cli/usage.h"

#include <string.h>

const CommandUsage usage_commands[] = {
    {COMMAND_RUN, "JOB", "run the job"},
    {COMMAND_CHECK, "JOB...", "report every error that shows before a run; needs no GPU"},
    {COMMAND_PLAN, "JOB", "show the tasks, the memory and the predicted time"},
    {COMMAND_INSPECT, "FILE", "list a file's datasets as lapipe would read them"},
    {COMMAND_REPORT, "RESULT", "show where the time of a finished run went"},
    {COMMAND_MERGE, "OUT PART...", "join the results of a sweep's shards"},
    {COMMAND_DEVICES, "", "list the GPUs; with --test, check them and measure them"},
    {COMMAND_OPS, "[NAME]", "the function reference"},
    {0},
};

void usage_print(void) {
    puts("lapipe runs linear algebra on HDF5 files, on GPUs, from a YAML job.\n\nusage:");
    for (const CommandUsage *usage = usage_commands; usage->help; usage++) {
        const char *name = command_names[usage->command];
        printf("  lapipe %s %-*s %s\n", name, 17 - (int)strlen(name), usage->arguments,
               usage->help);
    }
    puts("  lapipe --version\n\noptions:");
    OptionUsage option;
    for (int i = 0; (option = options_usage(i)).name; i++)
        printf("  %s %-*s %s\n", option.name, 27 - (int)strlen(option.name),
               option.value ? option.value : "", option.help);
    puts("\nexit status: 0 done; 1 the job or its inputs are invalid; 2 wrong command line;\n"
         "3 the machine failed; 4 a numerical failure or a failed assertion;\n"
         "75 stopped at a checkpoint");
}
