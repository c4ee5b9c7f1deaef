// The state of `lapipe run`, shared by the files that make it up.
#pragma once

#include "cli/load.h"
#include "exec/sinks.h"
#include "exec/timing.h"

typedef struct Run {
    Arena *arena;
    const Options *options;
    double started;
    Loaded *loaded;
    Target target;
    Plan *plan;
    Target reference_target; // for --verify
    Plan *reference_plan;
    Execution *execution;
    ResultFile *file;
    Collector *stored;
    Outcome outcome;        // of the first run
    double compute_seconds; // the median of the repeats, if there are any
    bool assertion_failed;
} Run;

// provenance.c
Record provenance_record(const Run *run);

// summary.c

// Progress on standard error: a line that is redrawn on a terminal, and rare lines in a log.
Progress summary_progress(Arena *arena, const Options *options);
void summary_end_progress(Progress progress);

void summary_print_scalars(const Run *run);
void summary_print(const Run *run, const Record *record, const char *path);
