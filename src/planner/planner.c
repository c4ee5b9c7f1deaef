#include "planner/planner.h"

#include "ir/verify.h"
#include "planner/passes/passes.h"
#include "planner/passes/split/choose.h"
#include "planner/print/print.h"

#include <math.h>
#include <string.h>

static Status pass_verify(Planning *planning) {
    return plan_verify(planning->scratch, planning->plan, planning->error);
}

static const struct {
    const char *name;
    Status (*run)(Planning *planning);
} passes[] = {
    {"prune", pass_prune},
    {"select", pass_select},
    {"rewrite", pass_rewrite},
    {"select-solves", pass_select_solves},
    {"nest", pass_nest},
    {"fuse", pass_fuse},
    {"trim", pass_trim_inputs},
    {"widen", pass_widen},
    {"split", pass_split},
    {"unroll", pass_unroll},
    {"fuse-windows", pass_fuse_windows},
    {"fuse-rows", pass_fuse_rows},
    {"select-leaves", pass_select_leaves},
    {"order", pass_order},
    {"layout", pass_choose_layouts},
    {"tasks", pass_make_tasks},
    {"place", pass_place},
    {"move", pass_move},
    {"memory", pass_assign_memory},
    {"seal", pass_route_body_edges},
    {"segments", pass_cut_segments},
    {"bundles", pass_make_bundles},
    {"predict", pass_predict},
    {"verify", pass_verify},
};

const char *planner_pass_name(int index) {
    return index < (int)COUNT_OF(passes) ? passes[index].name : NULL;
}

static void dump(const Planning *planning) {
    if (planning->plan->tasks.count > 0)
        plan_print_details(planning->plan, stderr);
    else
        graph_print(planning->graph, stderr);
}

// One run of the passes.
typedef struct PlanAttempt {
    Status status;
    Plan *plan;
    Shortfall shortfall; // if it failed because it does not fit; any other failure is in the Error
    const double *least_seconds; // as in Planning
} PlanAttempt;

static PlanAttempt run_passes(Graph *graph, const Machine *machine, PlanOptions options,
                              Strategy strategy, Error *error) {
    Plan *plan = ARENA_MAKE(graph->arena, Plan, *machine, options.is_checkpointed);
    Planning planning = {
        graph->arena, arena_nested(graph->arena), graph, plan, options.as_written, strategy, error};
    Status status = STATUS_OK;
    for (size_t i = 0; i < COUNT_OF(passes) && status == STATUS_OK; i++) {
        status = passes[i].run(&planning);
        arena_reset(planning.scratch);
        if (status == STATUS_OK && options.dump && strcmp(options.dump, passes[i].name) == 0)
            dump(&planning);
    }
    arena_release(planning.scratch);
    return (PlanAttempt){
        status, plan, planning.shortfall,
        ARENA_COPY(graph->arena, planning.least_seconds, machine->device_count + 1)};
}

static void describe_shortfall(const PlanAttempt *attempt, Error *error) {
    const Shortfall *lack = &attempt->shortfall;
    Label needed = bytes_text((double)lack->needed_bytes);
    Label allowed = bytes_text((double)attempt->plan->machine.memory_bytes);
    label_append(&needed, " (%lld bytes)", (long long)lack->needed_bytes);
    if (lack->kind == SHORTFALL_BLOCK_COUNT)
        error_format(error, "not enough memory: step '%s' needs too many blocks to run in %s",
                     lack->step, allowed.chars);
    else
        error_format(error,
                     "not enough memory: step '%s' (%s) cannot be split further; it needs %s on "
                     "the device, and may use %s",
                     lack->step, lack->op, needed.chars, allowed.chars);
}

// Bands must save this share of the job's time, and may add as much to its arithmetic.
#define NOTICEABLE 0.02
#define MOST_PEAK_RATIO 1.25

static bool may_gain_by_pipelining(const Graph *graph, const Plan *plan) {
    double writing = 0;
    LIST_EACH(task, plan->tasks)
        writing += task->kind == TASK_WRITE ? task->seconds : 0;
    return plan->machine.device_count == 1 && writing > NOTICEABLE * plan->predicted_seconds &&
           pipelines_are_possible(graph);
}

// Replaces a plan that fits by one with bands, if that is better. Bands can cost copies, and keep
// operands alive for longer.
static PlanAttempt try_pipelining(const Graph *graph, PlanOptions options, Strategy strategy,
                                  PlanAttempt fitting, Error *error) {
    const Plan *whole = fitting.plan;
    Arena *arena = arena_nested(graph->arena);
    strategy.is_pipelined = true;
    PlanAttempt attempt =
        run_passes(frontend_rebuild_graph(arena, graph), &whole->machine, options, strategy, error);
    if (attempt.status != STATUS_OK && !attempt.shortfall.kind)
        return attempt;
    const Plan *banded = attempt.plan;
    if (attempt.status == STATUS_OK &&
        banded->predicted_seconds < (1 - NOTICEABLE) * whole->predicted_seconds &&
        banded->predicted_compute_seconds < (1 + NOTICEABLE) * whole->predicted_compute_seconds &&
        (double)banded->peak_bytes[0] < MOST_PEAK_RATIO * (double)whole->peak_bytes[0])
        return attempt;
    arena_release(arena);
    return fitting;
}

// Tried in turn for a job that does not fit. A block of an eighth of a device's memory leaves room
// for the three blocks of a product, twice. A rewrite may need more memory than the formula did,
// and must not make the job fail.
static const struct {
    int blocks_per_device; // 0 for whole arrays
    bool as_written;
} retries[] = {{0, true}, {8, false}, {32, false}, {128, false},
               {8, true}, {32, true}, {128, true}};

static PlanAttempt try_less_memory(const Graph *graph, const Machine *machine, PlanOptions options,
                                   Strategy whole, PlanAttempt attempt, Arena *arena,
                                   Error *error) {
    bool was_rewritten = !options.as_written && graph->rewrites.count > 0;
    bool is_described = false;
    bool is_stuck = false; // smaller blocks have not made the task that does not fit any smaller
    for (size_t i = 0; i < COUNT_OF(retries) && attempt.shortfall.kind; i++) {
        int blocks = retries[i].blocks_per_device;
        is_stuck &= i > 0 && retries[i].as_written == retries[i - 1].as_written;
        if (is_stuck || (retries[i].as_written && !was_rewritten))
            continue;
        Shortfall before = attempt.shortfall;
        PlanOptions tried = options;
        tried.as_written |= retries[i].as_written;
        Machine limited = *machine;
        limited.memory_bytes /= blocks && machine->memory_is_hosts ? 2 : 1;
        Strategy strategy =
            blocks ? (Strategy){.block_bytes = larger(limited.memory_bytes / blocks, 1)} : whole;
        arena_release(arena);
        attempt =
            run_passes(frontend_rebuild_graph(arena, graph), &limited, tried, strategy, error);
        is_stuck = i > 0 && attempt.shortfall.kind == SHORTFALL_TASK &&
                   before.kind == SHORTFALL_TASK &&
                   attempt.shortfall.needed_bytes == before.needed_bytes &&
                   before.needed_bytes > limited.memory_bytes + 1 &&
                   retries[i].as_written == retries[i - 1].as_written;
        // Smaller blocks may fail merely by being too many, which tells the user less.
        if (attempt.shortfall.kind && !retries[i].as_written &&
            (!is_described || attempt.shortfall.kind != SHORTFALL_BLOCK_COUNT)) {
            describe_shortfall(&attempt, error);
            is_described = true;
        }
    }
    return attempt;
}

static PlanAttempt plan_to_fit(Graph *graph, const Machine *machine, PlanOptions options,
                               Error *error) {
    Arena *arena = arena_nested(graph->arena); // of the latest retry
    Strategy whole = {0};
    PlanAttempt attempt = run_passes(graph, machine, options, whole, error);
    // An input that is wide from the start needs no copy, and can be overwritten.
    if (attempt.shortfall.kind && graph->has_narrow_inputs) {
        whole.readers_widen = true;
        attempt = run_passes(frontend_rebuild_graph(arena, graph), machine, options, whole, error);
    }
    if (attempt.shortfall.kind)
        attempt = try_less_memory(graph, machine, options, whole, attempt, arena, error);
    else if (attempt.status == STATUS_OK && may_gain_by_pipelining(graph, attempt.plan))
        attempt = try_pipelining(graph, options, whole, attempt, error);
    return attempt;
}

// Another plan is made only if it might save this long for each task, which is many times as long
// as the planning takes.
#define WORTHWHILE_TASK_SECONDS 50e-6

static bool is_worth_replanning(const Plan *plan, double least_seconds) {
    return plan->predicted_seconds - least_seconds >
           fmax(NOTICEABLE * plan->predicted_seconds, WORTHWHILE_TASK_SECONDS * plan->tasks.count);
}

// Beyond one node's worth, only multiples of this many devices are tried.
enum { NODE_DEVICES = 8 };

// pass_split chose the number of devices from an estimate that knows little of transfers and
// spills. This plans for each other number that might be faster, and keeps the fastest plan.
static PlanAttempt try_device_counts(const Graph *graph, const Machine *machine,
                                     PlanOptions options, PlanAttempt first, Error *error) {
    PlanAttempt best = first;
    Arena *best_arena = NULL;
    options.dump = NULL;
    for (int devices = machine->device_count; devices > 0; devices--) {
        double least = first.least_seconds[devices];
        if (least == 0 || devices == first.plan->machine.device_count ||
            (devices > NODE_DEVICES && devices % NODE_DEVICES != 0) ||
            !is_worth_replanning(best.plan, least))
            continue;
        Machine chosen = *machine;
        chosen.device_count = devices;
        chosen.devices_are_named = true;
        Arena *arena = arena_nested(graph->arena);
        PlanAttempt attempt =
            plan_to_fit(frontend_rebuild_graph(arena, graph), &chosen, options, error);
        if (attempt.status != STATUS_OK && !attempt.shortfall.kind)
            return attempt;
        // A few more devices must save noticeable time, and fewer need only be no slower.
        double bar = best.plan->predicted_seconds *
                     (devices > best.plan->machine.device_count ? 1 - NOTICEABLE : 1);
        Arena *unused = arena;
        if (attempt.status == STATUS_OK && attempt.plan->predicted_seconds <= bar) {
            attempt.plan->machine.devices_are_named = false;
            best = attempt;
            unused = best_arena;
            best_arena = arena;
        }
        if (unused)
            arena_release(unused);
    }
    return best;
}

Status planner_plan(Graph *graph, const Machine *machine, PlanOptions options, Plan **plan,
                    Error *error) {
    PlanAttempt attempt = plan_to_fit(graph, machine, options, error);
    if (attempt.status == STATUS_OK)
        attempt = try_device_counts(graph, machine, options, attempt, error);
    *plan = attempt.plan;
    return attempt.status;
}
