#include "planner/passes/split/choose.h"

#include "ir/graph/value.h"
#include "ir/graph/walk.h"
#include "planner/algorithms/cost.h"
#include "planner/passes/timeline.h"

#include <math.h>
#include <stdlib.h>

// More devices are used only if they cut the time to this fraction, since the estimates are rough.
#define WORTHWHILE_TIME 0.95
// Concurrent operations are split no further once the devices are busy for this fraction of the
// time.
#define BUSY_ENOUGH 0.85
// A last round of operations that fills less than this fraction of the devices is ignored.
#define NEGLIGIBLE_ROUND 0.1

// The bytes of the operands that must stay in memory. An input can be streamed, unless a loop
// reads it again.
static double held_bytes(const Node *node) {
    double held = 0;
    LIST_EACH(operand, node->operands) {
        const Node *source = (*operand)->source->node;
        if (source && (source->kind != NODE_INPUT || node->body))
            held += value_distinct_bytes(*operand);
    }
    return held;
}

void workload_measure(Splitter *splitter) {
    NODES_EACH(node, splitter->graph->nodes) {
        SplitFacts *facts = facts_of(splitter, *node);
        Estimate estimate = (*node)->kind == NODE_PRIMITIVE ? cost_of_call(splitter->machine, *node)
                                                            : (Estimate){0};
        facts->seconds = estimate.seconds - estimate.serial_seconds;
        facts->waiting = estimate.serial_seconds;
        facts->held_bytes = held_bytes(*node);
        facts->runs = 1;
        facts->share = 1;
        for (const Body *body = node_result_body(*node); body; body = body->parent)
            facts->runs *= (double)larger(body->iterations, 1);
    }
}

// The time of all the runs of a node, if it has that many devices to itself.
static double duration(const Splitter *splitter, const Node *node, int devices) {
    const Machine *machine = splitter->machine;
    const SplitFacts *facts = facts_of(splitter, node);
    double seconds = facts->seconds;
    if (devices == 1 || !facts->is_divisible || node->kind != NODE_PRIMITIVE ||
        node->origin->device >= 0)
        return (seconds + facts->waiting) * facts->runs;
    // In a product or a factorisation, each device needs a band of what the others compute.
    double moved =
        node->primitive == PRIMITIVE_PROGRAM ? 0 : 2 * result_bytes(node->results) / sqrt(devices);
    Link link = machine_link_among(machine, devices);
    double shared = seconds / devices + machine_sharing_seconds(machine, devices) +
                    moved / link.bytes_per_second;
    return (fmin(seconds, shared) + facts->waiting) * facts->runs;
}

// The same, but none for a node in a fallback, which is not expected to run.
static double expected_duration(const Splitter *splitter, const Node *node, int devices) {
    for (const Body *body = node->body; body; body = body->parent)
        if (body_is_fallback(body))
            return 0;
    return duration(splitter, node, devices);
}

typedef double NodeSeconds(const Splitter *splitter, const Node *node, int devices);

static double latest_finish(const Timeline *timeline, const Values *values) {
    double time = 0;
    LIST_EACH(value, *values)
        if ((*value)->source->node)
            time = fmax(time, timeline->finish[(*value)->source->node->id]);
    return time;
}

// Runs the nodes as if none ever waited for a device, so the timeline ends with the critical path.
static Timeline simulate(const Splitter *splitter, NodeSeconds *seconds, int devices) {
    Timeline timeline = timeline_make(splitter->scratch, splitter->old_count);
    NODES_EACH(entry, splitter->graph->nodes) {
        const Node *node = *entry;
        double ready = fmax(latest_finish(&timeline, &node->operands),
                            latest_finish(&timeline, &node->origin->after));
        // A body begins when all its carries are ready, and its condition's finish records that.
        for (const Body *body = node->body; body; body = body->parent)
            ready = fmax(ready, timeline.finish[body_condition(body)->id]);
        timeline_add(&timeline, node->id, RESOURCE_NONE, 0, ready,
                     seconds(splitter, node, devices));
        if (node->kind == NODE_CARRY) {
            double *begin = &timeline.finish[body_condition(node->owner)->id];
            *begin = fmax(*begin, ready);
        }
    }
    return timeline;
}

// The time to spill to the host what does not fit in the memory of all the devices.
static double spill_seconds(const Splitter *splitter, int devices) {
    const Machine *machine = splitter->machine;
    double seconds = 0;
    double capacity = SPLIT_RESIDENT_SHARE * devices * (double)machine->memory_bytes;
    for (const SplitFacts *facts = splitter->facts; facts < splitter->facts + splitter->old_count;
         facts++)
        if (facts->held_bytes > capacity)
            seconds +=
                facts->runs * (facts->held_bytes - capacity) / machine->host_bytes_per_second;
    return seconds;
}

int workload_count_devices(Splitter *splitter, double *least_seconds) {
    const Machine *machine = splitter->machine;
    if (machine->devices_are_named)
        return machine->device_count;
    int fewest = 1;
    double work = 0;
    double reading = 0;
    double longest = 0; // of the nodes that can be split
    NODES_EACH(node, splitter->graph->nodes) {
        fewest = (int)clamp((*node)->origin->device + 1, fewest, machine->device_count);
        work += expected_duration(splitter, *node, 1);
        if (facts_of(splitter, *node)->is_divisible)
            longest = fmax(longest, facts_of(splitter, *node)->seconds);
        if ((*node)->kind == NODE_INPUT)
            reading += result_bytes((*node)->results) / machine->read_bytes_per_second;
    }
    int best = fewest;
    double least = INFINITY;
    double undivided_path = simulate(splitter, expected_duration, 1).end;
    for (int devices = fewest; devices <= machine->device_count; devices++) {
        double starting = machine_start_seconds(machine, devices);
        least_seconds[devices] = starting + reading;
        if (starting + reading >= least)
            continue;
        bool may_divide = devices > 1 && longest > machine_sharing_seconds(machine, devices);
        double path =
            may_divide ? simulate(splitter, expected_duration, devices).end : undivided_path;
        double computing = fmax(path, work / devices);
        least_seconds[devices] = starting + fmax(reading, computing);
        double seconds = starting + fmax(reading, computing + spill_seconds(splitter, devices));
        if (seconds < WORTHWHILE_TIME * least) {
            least = seconds;
            best = devices;
        }
    }
    return best;
}

// A node begins or ends.
typedef struct NodeEvent {
    double time;
    int node;
    int change; // in the number that are running
} NodeEvent;

static int compare_events(const void *left, const void *right) {
    const NodeEvent *a = left;
    const NodeEvent *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->node, b->node);
}

// The fewest devices to give each of so many concurrent operations, such that few are left idle.
static int fair_share(double concurrent, int devices) {
    for (int share = 1; share < devices; share++) {
        double rounds = concurrent * share / devices;
        if (devices % share == 0 &&
            rounds >= BUSY_ENOUGH * fmax(ceil(rounds - NEGLIGIBLE_ROUND), 1))
            return share;
    }
    return devices;
}

void workload_share_devices(Splitter *splitter) {
    const Nodes *nodes = &splitter->graph->nodes;
    const double *finishes = simulate(splitter, duration, 1).finish;
    NodeEvent *events = ARENA_NEW(splitter->scratch, NodeEvent, 2 * (size_t)nodes->count);
    size_t count = 0;
    LIST_EACH(node, *nodes) {
        int id = (*node)->id;
        events[count++] = (NodeEvent){finishes[id] - duration(splitter, *node, 1), id, 1};
        events[count++] = (NodeEvent){finishes[id], id, -1};
    }
    qsort(events, count, sizeof *events, compare_events);
    // By node: the time that all nodes together spend running while it runs.
    double *concurrent_work = ARENA_NEW(splitter->scratch, double, splitter->old_count);
    double done = 0;
    int running = 0;
    for (size_t i = 0; i < count; i++) {
        done += i > 0 ? running * (events[i].time - events[i - 1].time) : 0;
        running += events[i].change;
        concurrent_work[events[i].node] -= events[i].change * done;
    }
    LIST_EACH(node, *nodes) {
        double own = duration(splitter, *node, 1);
        facts_of(splitter, *node)->share = fair_share(
            own > 0 ? concurrent_work[(*node)->id] / own : 1, splitter->machine->device_count);
    }
}
