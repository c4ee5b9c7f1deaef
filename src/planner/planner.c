#include "planner/planner.h"

#include "ir/verify.h"
#include "planner/attempt.h"
#include "planner/print/print.h"

#include <string.h>

static Status pass_verify(Planning *planning) {
    return plan_verify(planning->scratch, planning->plan, planning->error);
}

static const struct {
    const char *name;
    Status (*run)(Planning *planning);
} passes[] = {
    {"prune", pass_prune},
    {"sparse", pass_sparse},
    {"select", pass_select},
    {"rewrite", pass_rewrite},
    {"sparse-again", pass_sparse_again},
    {"select-solves", pass_select_solves},
    {"nest", pass_nest},
    {"fuse", pass_fuse},
    {"trim", pass_trim_inputs},
    {"widen", pass_widen},
    {"split", pass_split},
    {"fuse-gathers", pass_fuse_gathers},
    {"ping-pong", pass_ping_pong},
    {"fuse-windows", pass_fuse_windows},
    {"fuse-rows", pass_fuse_rows},
    {"select-leaves", pass_select_leaves},
    {"fuse-range-checks", pass_fuse_range_checks},
    {"fuse-dots", pass_fuse_dots},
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

PlanAttempt attempt_plan(Graph *graph, const Machine *machine, PlanOptions options,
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
        status,
        plan,
        planning.shortfall,
        ARENA_COPY(graph->arena, planning.least_seconds, machine->device_count + 1),
        strategy.block_bytes,
        planning.has_groups};
}
