#include "driver/sweep/plan_set.h"

// A small point takes less time than reporting it from another node. Nodes that the user named
// still get a partition, unless that loses more time than this.
#define NEGLIGIBLE_SECONDS 0.1

// Cuts `whole` into `count` non-empty ranges of about equal time. They are consecutive, since
// neighbouring points have the most work in common. `count` is at most the number of points.
static PointRanges partition_points(Arena *arena, const PlanSet *plans, PointRange whole,
                                    int count) {
    int end = whole.first + whole.count;
    double left = 0;
    for (int point = whole.first; point < end; point++)
        left += plan_set_point_seconds(plans, point);
    PointRanges partitions = {0};
    for (int point = whole.first, remaining = count - 1; remaining >= 0; remaining--) {
        PointRange partition = {point};
        double due = left / (remaining + 1);
        for (; point < end - remaining; point++, partition.count++) {
            double seconds = plan_set_point_seconds(plans, point);
            if (partition.count > 0 && remaining > 0 && seconds / 2 > due)
                break;
            due -= seconds;
            left -= seconds;
        }
        LIST_PUSH(arena, partitions, partition);
    }
    return partitions;
}

static bool has_explicit_device(const Graph *graph) {
    return LIST_ANY(node, graph->nodes, (*node)->origin->device >= 0);
}

// Uses every device that the user named, or else the number with the shortest predicted time.
static void partition_over_devices(Arena *arena, PlanSet *plans, const Machine *machine) {
    PointRange whole = plans->partitions.items[0];
    int most = (int)smaller(machine->device_count, whole.count);
    double best = plan_set_predict(plans).seconds;
    for (int count = machine->devices_are_named ? most : 2; count <= most; count++) {
        PlanSet candidate = *plans;
        candidate.partitions = partition_points(arena, plans, whole, count);
        double seconds = plan_set_predict(&candidate).seconds;
        if (!machine->devices_are_named && seconds >= best)
            continue;
        plans->partitions = candidate.partitions;
        best = seconds;
    }
    // Only partitions on the same node compete for cores. The first node is taken as typical.
    for (int partition = 0; partition < plans->partitions.count; partition++)
        plans->reservation.sharers += machine->node_of[partition] == machine->node_of[0];
}

// A plan that spills is not replicated: each copy would claim all the host memory and scratch
// space.
static bool fits_one_device(const PlanSet *plans) {
    return plans->reservation.host_bytes == 0 && plans->reservation.scratch_bytes == 0;
}

Status partition_and_plan(Arena *arena, SweepAnalysis *analysis, const Machine *machine,
                          PlanOptions options, PlanSet **made, Error *error) {
    bool may_partition = machine->device_count > 1 && !has_explicit_device(analysis->first_graph);
    TRY(plan_set_new(arena, analysis, machine, options, made, error));
    if (!may_partition || (*made)->whole.count == 1)
        return STATUS_OK;
    Machine one = *machine;
    one.device_count = 1;
    options.dump = NULL;
    PlanSet *partitioned = NULL;
    // If a point does not fit on one device, the plan for all devices is used.
    Error refusal;
    if (plan_set_new(arena, analysis, &one, options, &partitioned, &refusal) != STATUS_OK ||
        !fits_one_device(partitioned))
        return STATUS_OK;
    partition_over_devices(arena, partitioned, machine);
    bool has_nodes = machine_has_nodes(machine, partitioned->partitions.count);
    double tolerance = has_nodes && machine->devices_are_named ? NEGLIGIBLE_SECONDS : 0;
    if (plan_set_predict(partitioned).seconds < plan_set_predict(*made).seconds + tolerance)
        *made = partitioned;
    return STATUS_OK;
}
