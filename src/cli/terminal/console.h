// Messages and progress on standard error, and tables on standard output.
#pragma once

#include "driver/events.h"
#include "ir/plan.h"

// Prints "lapipe: LABEL: text" as one line, from any thread. `label` may be NULL.
void say(const char *label, const char *format, ...) PRINTF_LIKE(2);

// Prints what the driver reports. With `quiet`, only diagnostics, warnings and notices.
Events console_events(Arena *arena, bool quiet);

// Flushes standard output. Returns the cause if any of it has been lost so far, or NULL.
const char *console_flush(void);

// progress.c: a bar that is redrawn on a terminal, or occasional lines with the
// time of day in a log.

// Sets the context and the callbacks for progress, and leaves the others NULL.
Events progress_events(Arena *arena);

// Erases the bar, if there is one, so that something else can be printed.
void progress_clear(void);

// Adds a line to a log. On a terminal it does nothing.
void progress_log(const char *text);

// A table on standard output. Each row is a list of cells. The first has the headings, and no other
// is longer.
typedef LIST(Names) TextTable;

// The first `left_columns` are aligned left, and the others right. None is padded beyond `widest`
// characters, and a left-aligned cell that ends its row does not widen its column.
void text_table_print(Arena *arena, const TextTable *table, int left_columns, int widest);
