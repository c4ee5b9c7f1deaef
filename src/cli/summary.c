// What a run prints: progress and a summary on standard error, saved scalars on standard output.
#include "base/system.h"
#include "cli/run.h"

#include <string.h>
#include <unistd.h>

enum { LOG_INTERVAL_SECONDS = 30 };

typedef struct Meter {
    bool on_terminal, drawn;
    double began, last_logged;
} Meter;

static void show_progress(void *context, double share, const char *detail) {
    Meter *meter = context;
    double now = system_seconds();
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
    meter->began = meter->last_logged = system_seconds();
    return (Progress){options->quiet ? NULL : show_progress, meter};
}

void summary_end_progress(Progress progress) {
    if (((const Meter *)progress.context)->drawn)
        fputs("\r\033[K", stderr);
}

void summary_print_scalars(const Run *run) {
    for (int i = 0; i < run->plan->outputs.count; i++) {
        const PlanOutput *output = &run->plan->outputs.items[i];
        if (output->shape.rank > 0)
            continue;
        print_visible(stdout, output->path + 1, strlen(output->path + 1));
        printf(" = %s\n", scalar_text(run->stored->tallies[i].scalar).chars);
    }
    fflush(stdout);
}

static void print_phase(const Run *run, TaskKind kind, const char *verb) {
    const Plan *plan = run->plan;
    LIST(Interval) intervals = {0};
    double bytes = 0;
    for (int id = 0; id < plan->tasks.count; id++) {
        if (plan->tasks.items[id].kind == kind) {
            LIST_PUSH(run->arena, intervals, run->outcome.tasks[id]);
            bytes += plan->tasks.items[id].bytes;
        }
    }
    fprintf(stderr, "  %-8s %10s in %s\n", verb, bytes_text(bytes).chars,
            seconds_text(intervals_cover(run->arena, intervals.items, intervals.count)).chars);
}

void summary_print(const Run *run, const Record *record, const char *path) {
    say(NULL, "wrote %s in %s (%s: %s)", path, seconds_text(system_seconds() - run->started).chars,
        record->backend, record->device_model);
    print_phase(run, TASK_READ, "read");
    double flops = 0;
    for (int i = 0; i < record->timing_count; i++)
        flops += record->timing[i].flops;
    fprintf(stderr, "  %-8s %10s in %s", "computed", flops_text(flops).chars,
            seconds_text(run->compute_seconds).chars);
    if (run->options->repeat > 0)
        fprintf(stderr, " (the median of %d repeat%s)", run->options->repeat,
                plural(run->options->repeat));
    fprintf(stderr, ", with %s of memory\n", bytes_text((double)run->plan->peak_bytes[0]).chars);
    print_phase(run, TASK_WRITE, "wrote");
}
