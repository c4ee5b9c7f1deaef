// `lapipe run`, its saved scalars, and its summary on standard error.
#include "driver/run/run.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/terminal/console.h"
#include "exec/network.h"
#include "exec/ranks/ranks.h"
#include "io/input/parts.h"
#include "io/input/sparse.h"

#include <string.h>

enum { MOST_INPUT_LINES = 4 };

static void print_traffic(const char *verb, Traffic traffic) {
    fprintf(stderr, "  %-8s %10s in %s\n", verb, bytes_text(traffic.bytes).chars,
            seconds_text(traffic.seconds).chars);
}

// Completes the line "computed", and adds a line for each place that holds memory.
static void print_memory(const JobRun *run) {
    const Reservation *reservation = &run->plans->reservation;
    int devices = plan_set_device_count(run->plans);
    if (devices == 1)
        fprintf(stderr, ", with %s of memory", bytes_text((double)reservation->bytes[0]).chars);
    fputc('\n', stderr);
    for (int device = 0; devices > 1 && device < devices; device++) {
        int own = plan_set_reservation_device(run->plans, device);
        const Ranks *ranks = run->target.ranks;
        if (reservation->is_used[own])
            fprintf(stderr, "  %-8s %10s on device %d (ordinal %d%s%s)\n", "held",
                    bytes_text((double)reservation->bytes[own]).chars, device,
                    run->target.ordinals[device], ranks ? " of " : "",
                    ranks ? ranks_name(ranks, run->target.rank_of[device]).chars : "");
    }
    if (reservation->host_bytes > 0)
        fprintf(stderr, "  %-8s %10s on the host\n", "held",
                bytes_text((double)reservation->host_bytes).chars);
    if (reservation->scratch_bytes > 0)
        fprintf(stderr, "  %-8s %10s in a scratch file\n", "held",
                bytes_text((double)reservation->scratch_bytes).chars);
}

// "(3, 4) int32 as float32, column order (MATLAB)". `dataset` is NULL for values in the job.
static Label input_text(const Input *input, const Dataset *dataset) {
    OrderMarker marker = dataset && !input->has_order ? dataset->marker : MARKER_NONE;
    Order order = marker == MARKER_NONE ? input->order : ORDER_COLUMN;
    Shape shape = dataset ? dataset->shape : input->values_shape;
    shape = input->has_shape ? input->shape : order == ORDER_ROW ? shape : shape_reversed(&shape);
    DType dtype = dataset ? dataset->dtype : input->dtype;
    Label label = label_format("%s %s", shape_text(&shape).chars,
                               dataset && dataset->is_text ? "text" : dtype_names[dtype]);
    if (input->has_dtype && input->dtype != dtype)
        label_append(&label, " as %s", dtype_names[input->dtype]);
    label_append(&label, ", %s order", order_names[order]);
    if (marker != MARKER_NONE)
        label_append(&label, " (%s)", marker_names[marker]);
    if (dataset && dataset->sparse)
        label_append(&label, ", %s", sparse_text(dataset).chars);
    return label;
}

static void print_files(const Dataset *joined) {
    int count = joined->parts.count;
    Error line;
    error_format(&line, "  %19s %d file%s, from %s to %s", "", count, plural(count), joined->file,
                 joined->parts.items[count - 1].source->file);
    print_visible_line(stderr, line.message);
}

// A swept input gets a line for each distinct shape, type and order among its files.
static void print_input(const JobRun *run, int index) {
    const SweepAnalysis *analysis = run->loaded->analysis;
    const Input *input = &run->loaded->job->inputs.items[index];
    int count = points_combinations(&analysis->points, input->keys);
    Label shown[MOST_INPUT_LINES + 1];
    int lines = 0;
    for (int i = 0; i < count && lines <= MOST_INPUT_LINES; i++) {
        shown[lines] = input_text(input, analysis->files.datasets[index][i]);
        int same = 0;
        while (strcmp(shown[same].chars, shown[lines].chars) != 0)
            same++;
        lines += same == lines;
    }
    for (int i = 0; i < lines; i++)
        fprintf(stderr, "  %-8s %10s %s\n", "input", input->name.text,
                i < MOST_INPUT_LINES ? shown[i].chars : "and others");
    for (int i = 0; input->joining && i < count && i < MOST_INPUT_LINES; i++)
        print_files(analysis->files.datasets[index][i]);
}

static void print_summary(const JobRun *run) {
    const Record *record = &run->record;
    say(NULL, "wrote %s in %s (%s: %s)", run->path,
        seconds_text(system_seconds() - run->options->started).chars, record->backend,
        record->device_model);
    if (record->sweep.points > 0)
        fprintf(stderr, "  %-8s %10d point%s in %d plan%s\n", "swept", record->sweep.points,
                plural(record->sweep.points), run->loaded->analysis->variants.count,
                plural(run->loaded->analysis->variants.count));
    if (plan_set_is_partitioned(run->plans))
        fprintf(stderr, "  %-8s %10d partitions, one to a device\n", "dealt",
                run->plans->partitions.count);
    for (int i = 0; i < run->loaded->job->inputs.count; i++)
        print_input(run, i);
    print_traffic("read", run->statistics.traffic[TASK_READ]);
    fprintf(stderr, "  %-8s %10s in %s", "computed", flops_text(run->statistics.flops).chars,
            seconds_text(run->compute_seconds).chars);
    if (run->options->repeat > 0)
        fprintf(stderr, " (the median of %d repeat%s)", run->options->repeat,
                plural(run->options->repeat));
    print_memory(run);
    if (run->statistics.fallbacks > 0)
        fprintf(stderr, "  %-8s %10lld time%s, first in step '%s'\n", "fallback",
                (long long)run->statistics.fallbacks, run->statistics.fallbacks == 1 ? "" : "s",
                run->statistics.fallback_step);
    if (run->statistics.traffic[TASK_TRANSFER].bytes > 0)
        print_traffic("moved", run->statistics.traffic[TASK_TRANSFER]);
    SessionReport report = pool_report(run->pool);
    const DeviceNetwork *network = run->target.backend->network;
    if (report.rank_copies > 0)
        fprintf(stderr, "  %-8s %10lld block%s between ranks by %s, %lld of them in broadcasts\n",
                "sent", (long long)report.rank_copies, plural(report.rank_copies),
                network ? network->name : "MPI", (long long)report.rank_broadcast_copies);
    print_traffic("wrote", run->statistics.traffic[TASK_WRITE]);
}

// A longer table shows this many rows at each end.
enum { END_ROWS = 20 };

static Status read_scalar(const JobRun *run, int output, int point, const char **text,
                          Error *error) {
    DType dtype = run->plans->first->outputs.items[output].dtype;
    Wide stored;
    TRY(result_read(run->file, (ResultPlace){output, point}, &stored, dtype_size(dtype), error));
    *text = arena_format(run->arena, "%s", scalar_text(scalar_load(&stored, dtype)).chars);
    return STATUS_OK;
}

static Status add_row(const JobRun *run, const Indices *scalars, int point, Names *row,
                      Error *error) {
    const Points *points = &run->loaded->analysis->points;
    LIST_PUSH(run->arena, *row, arena_format(run->arena, "%d", point));
    for (int key = 0; key < points->job->sweep.count; key++)
        LIST_PUSH(run->arena, *row, points_text(run->arena, points, point, key));
    LIST_EACH(output, *scalars) {
        const char *text = NULL;
        TRY(read_scalar(run, *output, point, &text, error));
        LIST_PUSH(run->arena, *row, text);
    }
    return STATUS_OK;
}

static Status print_table(const JobRun *run, const Indices *scalars, Error *error) {
    Arena *arena = run->arena;
    const Points *points = &run->loaded->analysis->points;
    TextTable table = {0};
    Names headings = {0};
    LIST_PUSH(arena, headings, "point");
    for (int key = 0; key < points->job->sweep.count; key++)
        LIST_PUSH(arena, headings, points_key_name(points, key));
    LIST_EACH(output, *scalars)
        LIST_PUSH(arena, headings, run->plans->first->outputs.items[*output].path + 1);
    LIST_PUSH(arena, table, headings);
    PointRange whole = run->plans->whole;
    int left_out = whole.count <= 3 * END_ROWS ? 0 : whole.count - 2 * END_ROWS;
    for (int i = 0; i < whole.count; i++) {
        Names row = {0};
        if (i == END_ROWS && left_out > 0) {
            LIST_PUSH(arena, row, arena_format(arena, "... %d more points", left_out));
            i += left_out - 1;
        } else {
            TRY(add_row(run, scalars, whole.first + i, &row, error));
        }
        LIST_PUSH(arena, table, row);
    }
    text_table_print(arena, &table, INT_MAX, INT_MAX);
    return STATUS_OK;
}

// On standard output: `name = value`, or for a sweep a table with a row for each point.
static Status print_scalars(const JobRun *run, Error *error) {
    const Plan *plan = run->plans->first;
    Indices scalars = {0};
    for (int i = 0; i < plan->outputs.count; i++)
        if (plan->outputs.items[i].shape.rank == 0)
            LIST_PUSH(run->arena, scalars, i);
    if (run->loaded->job->sweep.count > 0 && scalars.count > 0)
        TRY(print_table(run, &scalars, error));
    for (int i = 0; run->loaded->job->sweep.count == 0 && i < scalars.count; i++) {
        const char *name = plan->outputs.items[scalars.items[i]].path + 1;
        const char *text = NULL;
        TRY(read_scalar(run, scalars.items[i], 0, &text, error));
        print_visible(stdout, name, strlen(name));
        printf(" = %s\n", text);
    }
    console_flush();
    return STATUS_OK;
}

Status command_run(Arena *arena, const Options *options, Error *error) {
    JobRun *run = ARENA_NEW(arena, JobRun, 1);
    TRY(run_compute(arena, options->arguments.items[0], &options->driver, run, error));
    if (ranks_is_follower(run->target.ranks))
        return STATUS_OK;
    TRY(print_scalars(run, error));
    TRY(run_commit(run, error));
    if (!options->quiet)
        print_summary(run);
    return run_status(run, error);
}
