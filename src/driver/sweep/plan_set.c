#include "driver/sweep/plan_set.h"

#include <math.h>

static const Level *levels_of(const PlanSet *plans, int variant) {
    return &plans->levels[(size_t)variant * (size_t)plans->level_count];
}

// A read in a loop or a conditional is not prefetched: it may not run, and is streamed if it does.
static PrefetchBuffers list_prefetch_buffers(Arena *arena, const SweepAnalysis *analysis,
                                             const Plan *plan) {
    const Job *job = analysis->points.job;
    PrefetchBuffers buffers = {0};
    for (int id = 0; id < plan->tasks.count && analysis->points.count > 1; id++) {
        const Task *task = &plan->tasks.items[id];
        if (task->kind != TASK_READ || task->body || task->array ||
            task->dataset >= job->inputs.count || !job->inputs.items[task->dataset].keys)
            continue;
        const Box *box = task->box ? ARENA_COPY(arena, task->box, 1) : NULL;
        LIST_PUSH(
            arena, buffers,
            ((PrefetchBuffer){id, task->level, task->dataset, box, task->results[0].view.dtype,
                              task->device, .bytes = (int64_t)task->bytes}));
    }
    return buffers;
}

// Puts the prefetch buffers above the memory of the largest plan, if those of every variant fit.
static void place_prefetch_buffers(Arena *arena, PlanSet *plans) {
    Reservation *reservation = &plans->reservation;
    int64_t *tops = ARENA_NEW(arena, int64_t, plans->machine.device_count);
    int most = 0;
    for (int variant = 0; variant < plans->analysis->variants.count; variant++) {
        int64_t taken[MACHINE_MAX_DEVICES] = {0};
        LIST_EACH(buffer, plans->prefetch_buffers[variant]) {
            buffer->offset = reservation->bytes[buffer->device] + taken[buffer->device];
            taken[buffer->device] += round_up(buffer->bytes, PRIMITIVE_ALIGNMENT);
            tops[buffer->device] = larger(tops[buffer->device], taken[buffer->device]);
        }
        most = (int)larger(most, plans->prefetch_buffers[variant].count);
    }
    plans->prefetches = most > 0;
    for (int device = 0; device < plans->machine.device_count; device++) {
        plans->prefetch_buffer_bytes += tops[device];
        tops[device] += reservation->bytes[device];
        plans->prefetches &= tops[device] <= plans->machine.memory_bytes;
    }
    if (plans->prefetches) {
        reservation->bytes = tops;
        reservation->prefetch_buffers = most;
    }
}

static Status plan_variant(const PlanSet *plans, int variant, Arena *arena, const Plan **plan,
                           Error *error) {
    SweepAnalysis *analysis = plans->analysis;
    Plan *made = NULL;
    Status status = planner_plan(analysis_take_graph(analysis, variant, arena), &plans->machine,
                                 plans->options, &made, error);
    if (status != STATUS_OK)
        points_add_context(arena, &analysis->points, analysis->variants.items[variant].first_point,
                           error);
    *plan = made;
    return status;
}

// The range depends only on the counts, so that shards on different machines agree.
static PointRange shard_points(Shard shard, int points) {
    if (shard.count == 0)
        return (PointRange){0, points};
    int64_t first = (int64_t)points * shard.index / shard.count;
    int64_t end = (int64_t)points * (shard.index + 1) / shard.count;
    return (PointRange){(int)first, (int)(end - first)};
}

Status plan_set_new(Arena *arena, SweepAnalysis *analysis, const Machine *machine,
                    PlanOptions options, PlanSet **made, Error *error) {
    const Job *job = analysis->points.job;
    PlanSet *plans = *made = ARENA_NEW(arena, PlanSet, 1);
    size_t level_count = (size_t)job->sweep.count + 1;
    *plans =
        (PlanSet){.analysis = analysis,
                  .machine = *machine,
                  .options = options,
                  .level_count = (int)level_count,
                  .levels = ARENA_NEW(arena, Level, (size_t)analysis->variants.count * level_count),
                  .prefetch_buffers = ARENA_NEW(arena, PrefetchBuffers, analysis->variants.count),
                  .reservation = {.bytes = ARENA_NEW(arena, int64_t, machine->device_count)}};
    plans->whole = shard_points(job->overrides->shard, analysis->points.count);
    LIST_PUSH(arena, plans->partitions, plans->whole);
    Arena *scratch = arena_nested(arena);
    for (int variant = 0; variant < analysis->variants.count; variant++) {
        const Plan *plan = NULL;
        TRY(plan_variant(plans, variant, variant == 0 ? arena : scratch, &plan, error));
        plans->first = variant == 0 ? plan : plans->first;
        plans->options.dump = NULL;
        reservation_include(&plans->reservation, plan);
        plans->prefetch_buffers[variant] = list_prefetch_buffers(arena, analysis, plan);
        if (job->sweep.count > 0)
            levels_summarise(scratch, plan, &plans->levels[(size_t)variant * level_count],
                             plans->level_count);
        arena_reset(scratch);
    }
    arena_release(scratch);
    place_prefetch_buffers(arena, plans);
    return STATUS_OK;
}

Status plan_set_replan(const PlanSet *plans, int variant, Arena *arena, const Plan **plan,
                       Error *error) {
    *plan = plans->first;
    return variant == 0 ? STATUS_OK : plan_variant(plans, variant, arena, plan, error);
}

int plan_set_common_levels(const PlanSet *plans, int variant, int other) {
    int level = 0;
    while (level < plans->level_count &&
           levels_of(plans, variant)[level].digest == levels_of(plans, other)[level].digest)
        level++;
    return level;
}

int plan_set_start_level(const PlanSet *plans, int from, int to) {
    const SweepAnalysis *analysis = plans->analysis;
    if (from == NO_POINT)
        return 0;
    return (int)smaller(points_changed_level(&analysis->points, from, to),
                        plan_set_common_levels(plans, analysis_variant_at(analysis, from),
                                               analysis_variant_at(analysis, to)));
}

// The sum over the levels that run at a point.
static Level work_at(const PlanSet *plans, int point, int start_level) {
    const Level *levels = levels_of(plans, analysis_variant_at(plans->analysis, point));
    Level sum = {0};
    for (int level = start_level; level < plans->level_count; level++) {
        sum.read_seconds += levels[level].read_seconds;
        sum.compute_seconds += levels[level].compute_seconds;
        sum.write_seconds += levels[level].write_seconds;
        sum.span_seconds += levels[level].span_seconds;
        sum.flops += levels[level].flops;
    }
    return sum;
}

static double serial_seconds(Level work) {
    return work.read_seconds + work.span_seconds + work.write_seconds;
}

// Point 0 is priced without its one-time work, since every partition has to do that.
double plan_set_point_seconds(const PlanSet *plans, int point) {
    int level = point > 0 ? plan_set_start_level(plans, point - 1, point) : plans->level_count - 1;
    return serial_seconds(work_at(plans, point, level));
}

// Also adds the partition's reading and writing times to `files`.
static SweepPrediction predict_partition(const PlanSet *plans, PointRange partition, Level *files) {
    Level before = work_at(plans, partition.first, 0);
    SweepPrediction prediction = {plans->first->predicted_seconds,
                                  plans->first->predicted_compute_seconds, before.flops, true};
    // Only the plan of point 0 is kept, so the partition's first point is estimated relative to it.
    Level first = work_at(plans, 0, 0);
    prediction.seconds = fmax(prediction.seconds + (serial_seconds(before) - serial_seconds(first)),
                              plans->machine.start_seconds + before.span_seconds);
    prediction.compute_seconds += before.compute_seconds - first.compute_seconds;
    for (int point = partition.first;;) {
        files->read_seconds += before.read_seconds;
        files->write_seconds += before.write_seconds;
        if (++point == partition.first + partition.count)
            return prediction;
        int level = plan_set_start_level(plans, point - 1, point);
        Level work = work_at(plans, point, level);
        double hidden = plans->prefetches ? before.span_seconds + before.write_seconds : 0;
        prediction.seconds += serial_seconds(work) - fmin(work.read_seconds, hidden);
        prediction.compute_seconds += work.compute_seconds;
        prediction.flops += work.flops;
        prediction.runs_level_zero_once &= level > 0;
        before = work;
    }
}

// A point on another node ends with a round trip to the first node, which writes the results.
static double reporting_seconds(const PlanSet *plans, int partition) {
    const Machine *machine = &plans->machine;
    for (int device = 0; device < plans->reservation.device_count; device++)
        if (plans->reservation.is_used[device] &&
            machine->node_of[partition + device] != machine->node_of[0])
            return 2 * machine->network.seconds;
    return 0;
}

SweepPrediction plan_set_predict(const PlanSet *plans) {
    const Machine *machine = &plans->machine;
    SweepPrediction total = {.runs_level_zero_once = true};
    Level files = {0};
    LIST_EACH(partition, plans->partitions) {
        SweepPrediction own = predict_partition(plans, *partition, &files);
        own.seconds +=
            partition->count * reporting_seconds(plans, (int)(partition - plans->partitions.items));
        total.seconds = fmax(total.seconds, own.seconds);
        total.compute_seconds = fmax(total.compute_seconds, own.compute_seconds);
        total.flops += own.flops;
        total.runs_level_zero_once &= own.runs_level_zero_once;
    }
    // The partitions share the bandwidth of the file system.
    if (plan_set_is_partitioned(plans))
        total.seconds = fmax(total.seconds, machine->start_seconds +
                                                fmax(files.read_seconds, files.write_seconds));
    // Named devices are started whatever the plan, so their start-up does not count.
    if (!machine->devices_are_named)
        total.seconds += (plans->partitions.count - 1) * machine->device_start_seconds;
    return total;
}
