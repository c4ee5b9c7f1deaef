// What a run prints: progress and a summary on standard error, saved scalars on standard output.
#include "base/system.h"
#include "cli/run.h"

#include <string.h>
#include <unistd.h>

enum { LOG_INTERVAL_SECONDS = 30 };

#define REDRAW_SECONDS 0.2

typedef struct Meter {
    bool on_terminal, drawn;
    double began, last_shown, last_logged;
    int point, points;
} Meter;

static void show_progress(void *context, double share, const char *detail) {
    Meter *meter = context;
    double now = system_seconds();
    Label label = {0};
    if (meter->points > 1) {
        label_append(&label, "point %d of %d%s%s", meter->point, meter->points,
                     detail[0] ? ", " : "", detail);
        detail = label.chars;
        share = (meter->point + share) / meter->points;
    }
    meter->last_shown = now;
    const char *comma = detail[0] ? ", " : "";
    if (meter->on_terminal) {
        fprintf(stderr, "\r\033[Klapipe: %3.0f%% after %.0f s%s", 100 * share, now - meter->began,
                comma);
        print_visible(stderr, detail, strlen(detail));
        fflush(stderr);
        meter->drawn = true;
    } else if (now - meter->last_logged >= LOG_INTERVAL_SECONDS) {
        say(NULL, "%.0f%% after %.0f s%s%s", 100 * share, now - meter->began, comma, detail);
        meter->last_logged = now;
    }
}

Progress summary_progress(Arena *arena, const Options *options) {
    Meter *meter = ARENA_NEW(arena, Meter, 1);
    meter->on_terminal = isatty(STDERR_FILENO);
    meter->began = meter->last_shown = meter->last_logged = system_seconds();
    return (Progress){options->quiet ? NULL : show_progress, meter};
}

void summary_begin_point(Progress progress, int point, int points) {
    Meter *meter = progress.context;
    meter->point = point;
    meter->points = points;
    // A short point ends before the scheduler would show it.
    if (progress.show && system_seconds() - meter->last_shown >= REDRAW_SECONDS)
        show_progress(meter, 0, "");
}

void summary_end_progress(Progress progress) {
    if (((const Meter *)progress.context)->drawn)
        fputs("\r\033[K", stderr);
}

static void print_traffic(const char *verb, Traffic traffic) {
    fprintf(stderr, "  %-8s %10s in %s\n", verb, bytes_text(traffic.bytes).chars,
            seconds_text(traffic.seconds).chars);
}

void summary_print(const Run *run, const Record *record, const char *path) {
    say(NULL, "wrote %s in %s (%s: %s)", path, seconds_text(system_seconds() - run->started).chars,
        record->backend, record->device_model);
    if (record->sweep.points > 0)
        fprintf(stderr, "  %-8s %10d point%s in %d plan%s\n", "swept", record->sweep.points,
                plural(record->sweep.points), run->loaded->survey->variants.count,
                plural(run->loaded->survey->variants.count));
    print_traffic("read", run->ledger.read);
    fprintf(stderr, "  %-8s %10s in %s", "computed", flops_text(run->ledger.flops).chars,
            seconds_text(run->compute_seconds).chars);
    if (run->options->repeat > 0)
        fprintf(stderr, " (the median of %d repeat%s)", run->options->repeat,
                plural(run->options->repeat));
    fprintf(stderr, ", with %s of memory\n", bytes_text((double)run->course->room.bytes[0]).chars);
    print_traffic("wrote", run->ledger.written);
}
