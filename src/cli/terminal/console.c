#include "cli/terminal/console.h"

#include "base/numbers.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>

void say(const char *label, const char *format, ...) {
    Error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    flockfile(stderr);
    progress_clear();
    fprintf(stderr, "lapipe: %s%s", label ? label : "", label ? ": " : "");
    print_visible_line(stderr, line.message);
    funlockfile(stderr);
}

static void print_message(void *context, MessageKind kind, const char *text) {
    (void)context;
    if (kind == MESSAGE_LOG)
        progress_log(text);
    else
        say(kind == MESSAGE_STATUS    ? NULL
            : kind == MESSAGE_WARNING ? "warning"
                                      : "note",
            "%s", text);
}

static void print_important_message(void *context, MessageKind kind, const char *text) {
    if (kind == MESSAGE_NOTICE || kind == MESSAGE_WARNING)
        print_message(context, kind, text);
}

static void print_diagnostics(void *context, Diagnostics *diagnostics) {
    (void)context;
    diagnostics_print(diagnostics, stderr);
}

Events console_events(Arena *arena, bool quiet) {
    Events events = quiet ? (Events){0} : progress_events(arena);
    events.message = quiet ? print_important_message : print_message;
    events.diagnostics = print_diagnostics;
    return events;
}

// Single prints are not checked. A stream remembers that one failed, but not why.
const char *console_flush(void) {
    static const char *cause;
    if (fflush(stdout) != 0 && !cause)
        cause = strerror(errno);
    return cause || !ferror(stdout) ? cause : "a write failed";
}

void text_table_print(Arena *arena, const TextTable *table, int left_columns, int widest) {
    int64_t *widths = ARENA_NEW(arena, int64_t, (size_t)table->items[0].count);
    LIST_EACH(row, *table)
        for (int i = 0; i < row->count; i++)
            if (i + 1 < row->count || i >= left_columns)
                widths[i] = clamp(utf8_count(row->items[i]), widths[i], widest);
    LIST_EACH(row, *table) {
        // Spaces wait for the next cell that has text, so that no line ends with any.
        for (int i = 0, spaces = 0; i < row->count; i++) {
            const char *cell = row->items[i];
            int padding = (int)larger(widths[i] - utf8_count(cell), 0);
            spaces += i < left_columns ? 0 : padding;
            printf("%*s", cell[0] ? spaces : 0, "");
            print_visible(stdout, cell, strlen(cell));
            spaces = (cell[0] ? 0 : spaces) + 2 + (i < left_columns ? padding : 0);
        }
        putchar('\n');
    }
}
