// `lapipe plan`. For a sweep it shows the first point's tasks, with the memory and the time of the
// whole.
#include "cli/commands.h"
#include "driver/run/load.h"
#include "exec/ranks/ranks.h"
#include "planner/print/print.h"

#include <limits.h>

// The inputs and steps that have tasks of these levels, other than writes.
static NameSet steps_of_levels(Arena *arena, const Plan *plan, int first, int last) {
    NameSet steps = {0};
    LIST_EACH(task, plan->tasks)
        if (task->level >= first && task->level <= last && task->kind != TASK_WRITE)
            task_list_steps(arena, task, &steps);
    return steps;
}

static Names steps_of_level(Arena *arena, const Plan *plan, int level) {
    return steps_of_levels(arena, plan, level, level).names;
}

// For the text format, with "part of" before a step that also has tasks of a higher level.
static Names work_of_level(Arena *arena, const PlanSet *plans, int level) {
    Table later = steps_of_levels(arena, plans->first, level + 1, INT_MAX).seen;
    Names steps = steps_of_level(arena, plans->first, level);
    LIST_EACH(step, steps)
        *step = table_get(&later, *step) ? arena_format(arena, "part of %s", *step) : *step;
    return steps;
}

static Names key_names(Arena *arena, const Points *points, Keys keys) {
    Names names = {0};
    for (int key = 0; key < points->job->sweep.count; key++)
        if (keys_have(keys, key))
            LIST_PUSH(arena, names, points_key_name(points, key));
    return names;
}

static void print_names(Arena *arena, const char *lead, Names names) {
    if (names.count > 0)
        print_visible_line(stdout,
                           arena_format(arena, "%s%s", lead, names_join(arena, names, ", ")));
}

static void print_partitions_text(const PlanSet *plans) {
    printf("  partitioned over %d devices, each of which runs the tasks above in that memory:\n",
           plans->partitions.count);
    for (int device = 0; device < plans->partitions.count; device++) {
        PointRange partition = plans->partitions.items[device];
        printf("    device %d: %d point%s, from point %d\n", device, partition.count,
               plural(partition.count), partition.first);
    }
}

static void print_sweep_text(Arena *arena, const PlanSet *plans,
                             const SweepPrediction *prediction) {
    const SweepAnalysis *analysis = plans->analysis;
    const Points *points = &analysis->points;
    printf("\nsweep: %d point%s in %d plan%s, %s; the tasks above are the first point's, and the "
           "memory and the time are the whole sweep's\n",
           points->count, plural(points->count), analysis->variants.count,
           plural(analysis->variants.count), flops_text(prediction->flops).chars);
    Shard shard = points->job->overrides->shard;
    if (shard.count > 0)
        printf(
            "  shard %d of %d runs %d of them, from point %d; the work and the time are its own\n",
            shard.index, shard.count, plans->whole.count, plans->whole.first);
    if (plan_set_is_partitioned(plans))
        print_partitions_text(plans);
    print_names(arena, "  read as variables: ", key_names(arena, points, analysis->variables));
    print_names(arena, "  fixed in each plan: ", key_names(arena, points, analysis->fixed));
    print_names(arena,
                !prediction->runs_level_zero_once ? "  again when the plan changes: "
                : plan_set_is_partitioned(plans)  ? "  once on each device: "
                                                  : "  once: ",
                work_of_level(arena, plans, 0));
    for (int key = 0; key < points->job->sweep.count; key++)
        print_names(arena,
                    arena_format(arena, "  for each %s (%d times): ", points_key_name(points, key),
                                 points->count / points->strides[key]),
                    work_of_level(arena, plans, key + 1));
    if (plans->prefetch_buffer_bytes > 0)
        printf(
            plans->prefetches
                ? "  the next point's files load while a point computes, into %s of that memory\n"
                : "  files are read in turn: loading them ahead would need %s more memory\n",
            bytes_text((double)plans->prefetch_buffer_bytes).chars);
}

static void write_sweep_json(Arena *arena, const PlanSet *plans, const SweepPrediction *prediction,
                             Json *json) {
    const SweepAnalysis *analysis = plans->analysis;
    const Points *points = &analysis->points;
    Names once =
        prediction->runs_level_zero_once ? steps_of_level(arena, plans->first, 0) : (Names){0};
    json_object(json, "sweep");
    json_integer(json, "points", points->count);
    json_integer(json, "plans", analysis->variants.count);
    json_number(json, "flops", "%.0f", prediction->flops);
    json_bool(json, "loads_ahead", plans->prefetches);
    json_integer(json, "landing_bytes", plans->prefetch_buffer_bytes);
    json_strings(json, "once", once.items, once.count);
    json_array(json, "deal");
    for (int device = 0; plan_set_is_partitioned(plans) && device < plans->partitions.count;
         device++) {
        json_object(json, NULL);
        json_integer(json, "device", device);
        json_integer(json, "first_point", plans->partitions.items[device].first);
        json_integer(json, "points", plans->partitions.items[device].count);
        json_end(json);
    }
    json_end(json);
    json_array(json, "keys");
    for (int key = 0; key < points->job->sweep.count; key++) {
        Names steps = steps_of_level(arena, plans->first, key + 1);
        json_object(json, NULL);
        json_string(json, "name", points_key_name(points, key));
        json_integer(json, "values", points->sizes[key]);
        json_bool(json, "variable", keys_have(analysis->variables, key));
        json_strings(json, "steps", steps.items, steps.count);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

Status command_plan(Arena *arena, const Options *options, Error *error) {
    LoadedJob *loaded = NULL;
    Target target;
    PlanSet *plans = NULL;
    TRY(load_and_plan(arena, options->arguments.items[0], &options->driver, &loaded, &target,
                      &plans, error));
    if (ranks_is_follower(target.ranks))
        return STATUS_OK;
    SweepPrediction prediction = plan_set_predict(plans);
    Plan shown = *plans->first;
    // JSON lists every device that the sweep uses. The other formats show those of the first
    // point's plan.
    shown.machine.device_count = options->format == FORMAT_JSON ? plan_set_device_count(plans)
                                                                : plans->reservation.device_count;
    shown.peak_bytes = ARENA_NEW(arena, int64_t, shown.machine.device_count);
    for (int device = 0; device < shown.machine.device_count; device++)
        shown.peak_bytes[device] =
            plans->reservation.bytes[plan_set_reservation_device(plans, device)];
    shown.predicted_seconds = prediction.seconds;
    shown.predicted_compute_seconds = prediction.compute_seconds;
    Overview overview = overview_of(arena, &shown);
    bool swept = loaded->job->sweep.count > 0;
    if (options->format == FORMAT_JSON) {
        Json json = {stdout, .multiline_depth = 2};
        json_object(&json, NULL);
        if (swept)
            write_sweep_json(arena, plans, &prediction, &json);
        plan_write_json(&overview, &json);
        json_end(&json);
    } else if (options->format == FORMAT_DOT) {
        plan_print_dot(&overview, stdout);
    } else {
        plan_print_text(&overview, stdout);
        if (swept)
            print_sweep_text(arena, plans, &prediction);
    }
    return STATUS_OK;
}
