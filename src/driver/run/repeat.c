// --repeat: runs the points again for the timing, and requires the same bits each time.
#include "driver/run/run.h"

typedef struct RepeatCheck {
    const Events *events;
    int round;
    bool was_resumed; // so the results may be those of another plan or GPU model
    atomic_bool has_warned;
} RepeatCheck;

static Status require_same_bits(void *context, SweepWorker *worker, Error *error) {
    RepeatCheck *check = context;
    const Plan *plan = worker->executor->plan;
    for (int i = 0; i < plan->outputs.count; i++) {
        const char *path = plan->outputs.items[i].path;
        if (!worker->collector->tallies[i].differs)
            continue;
        if (!check->was_resumed)
            return error_set(error, STATUS_MACHINE, "repeat %d did not reproduce %s bit for bit",
                             check->round + 1, path);
        if (!atomic_exchange(&check->has_warned, true))
            events_message(
                check->events, MESSAGE_WARNING,
                "repeat %d did not reproduce %s bit for bit; the run that made the checkpoint may "
                "have had another plan",
                check->round + 1, path);
    }
    return STATUS_OK;
}

Status repeat_run(JobRun *run, Error *error) {
    int count = run->options->repeat;
    double *seconds = ARENA_NEW(run->arena, double, count);
    RepeatCheck check = {&run->options->events,
                         .was_resumed = run->checkpoint && run->checkpoint->earlier.runs > 0};
    for (; check.round < count; check.round++) {
        SweepRun sweep_run = {PURPOSE_REPRODUCE, .after_point = require_same_bits,
                              .context = &check,
                              .checkpoint_hooks = checkpoint_stop_saving(run->checkpoint)};
        TRY(pool_run(run->pool, &sweep_run, error));
        seconds[check.round] = pool_compute_seconds(run->pool);
    }
    sort_reals(seconds, count);
    run->compute_seconds = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
    return STATUS_OK;
}
