// Runs a plan on a backend, once or many times.
#pragma once

#include "exec/hooks.h"
#include "exec/inputs.h"
#include "exec/outcome.h"
#include "exec/target.h"

typedef struct Execution Execution;

// In one process. The arena's release ends the execution. `inputs` go by the job's inputs. The
// target is not copied, and must name a scratch folder if the plan has a scratch file.
Status execution_open(Arena *arena, const Target *target, const Plan *plan,
                      const InputSource *inputs, Execution **execution, Error *error);

// For several plans in turn, all of which fit the reservation. What `inputs` points to may change
// between runs. `rank_hook` is NULL unless other ranks take part.
Status execution_open_in(Arena *arena, const Target *target, const Reservation *reservation,
                         RankHook *rank_hook, const Plan *plan, const InputSource *inputs,
                         Execution **execution, Error *error);

// After a run that succeeded. The devices, their memory and the kernels stay, and so do the values
// and the segments of the first levels, which the two plans must have in common.
Status execution_change_plan(Execution *execution, const Plan *plan, int common_levels,
                             Error *error);

// All but the sink may be left out. Nothing is copied.
typedef struct RunRequest {
    const Sink *sink;
    Progress progress;
    const CheckpointHook *checkpoint_hook;
    int level;                         // the tasks below it are left out
    const PrefetchRequest *prefetches; // into buffers that belong to the plan of the next run
    int prefetch_count;
    // The run succeeds even if a numerical check other than an assertion fails. The outcome then
    // names it, and the saved values and all values from its level on are meaningless. The next
    // run must not leave that level out.
    bool survives_failures;
} RunRequest;

Outcome outcome_new(Arena *arena, const Plan *plan);

// The first call starts the devices and builds the segments. Later ones replay those segments,
// after reading again just the inputs that were overwritten or are swept.
// With a rank hook, the other ranks make the same calls. Only rank 0 has a checkpoint hook, and
// only it gets the whole outcome.
Status execution_run(Execution *execution, const RunRequest *request, Outcome *outcome,
                     Error *error);

// Unknown until a run has needed it.
Route execution_route(const Execution *execution, int to, int from);

SessionReport execution_report(const Execution *execution);
void execution_join_reports(SessionReport *total, const SessionReport *other);
