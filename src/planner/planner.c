#include "planner/planner.h"

#include "planner/passes.h"
#include "planner/print.h"
#include "planner/scope.h"
#include "planner/verify.h"

#include <string.h>

static Status pass_verify(Planning *planning, Error *error) {
    return plan_verify(planning->arena, planning->plan, error);
}

static const struct {
    const char *name;
    Status (*run)(Planning *planning, Error *error);
} passes[] = {
    {"prune", pass_prune},
    {"rewrite", pass_rewrite},
    {"nest", pass_nest},
    {"fuse", pass_fuse},
    {"order", pass_order},
    {"layout", pass_choose_layouts},
    {"tasks", pass_make_tasks},
    {"memory", pass_assign_memory},
    {"seal", pass_seal_bodies},
    {"segments", pass_cut_segments},
    {"bundles", pass_make_bundles},
    {"predict", pass_predict},
    {"verify", pass_verify},
};

Graph *planner_check(const Job *job, const InputHeader *headers, Diagnostics *diagnostics) {
    Graph *graph = ARENA_NEW(diagnostics->arena, Graph, 1);
    *graph = (Graph){.arena = diagnostics->arena, .diagnostics = diagnostics};
    Scope scope = {.graph = graph, .job = job};
    resolve_names(&scope);
    infer_values(&scope, headers);
    if (diagnostics_error_count(diagnostics) == 0)
        resolve_warn_of_unneeded(graph, &scope.top);
    return graph;
}

const char *planner_pass_name(int index) {
    return index < (int)COUNT_OF(passes) ? passes[index].name : NULL;
}

Status planner_plan(Graph *graph, const Machine *machine, PlanOptions options, Plan **plan,
                    Error *error) {
    Planning planning = {graph->arena, graph, ARENA_NEW(graph->arena, Plan, 1), options.as_written};
    planning.plan->machine = *machine;
    *plan = planning.plan;
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        TRY(passes[i].run(&planning, error));
        if (!options.dump || strcmp(options.dump, passes[i].name) != 0)
            continue;
        if (planning.plan->tasks.count > 0)
            plan_print_details(planning.plan, stderr);
        else
            graph_print(graph, stderr);
    }
    return STATUS_OK;
}
