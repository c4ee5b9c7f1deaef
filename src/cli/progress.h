// Progress on standard error: a bar that is redrawn on a terminal, and rare lines with the time of
// day in a log.
#pragma once

#include "cli/options.h"
#include "exec/scheduler.h"

// Of so many points, of which `skipped` are done already. Several threads may show it, and count
// the points that they end.
Progress progress_begin(Arena *arena, const Options *options, int points, int skipped);
void progress_end_point(Progress progress);

// Takes the bar away, if there is one, so that something else can be printed.
void progress_clear(void);

Label progress_duration_text(double seconds); // "42 s", "21 min", "2.0 h"

// Adds a line to a log. On a terminal it does nothing.
void progress_log(const char *text);
