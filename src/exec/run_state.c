#include "exec/run_state.h"

#include "base/system.h"

#include <math.h>

double run_begin_work(RunState *run, TaskKind kind) {
    SCOPED_LOCK(&run->lock);
    BusyInterval *busy = &run->busy[kind];
    if (busy->running++ == 0)
        *busy = (BusyInterval){1, INFINITY, -INFINITY};
    return system_seconds();
}

void run_end_work(RunState *run, TaskKind kind, Interval worked) {
    SCOPED_LOCK(&run->lock);
    BusyInterval *busy = &run->busy[kind];
    busy->start = fmin(busy->start, worked.start);
    busy->end = fmax(busy->end, worked.start + worked.seconds);
    if (--busy->running == 0)
        run->outcome->seconds[kind] += busy->end - busy->start;
}

Status run_read(RunState *run, const View *view, int64_t offset, int64_t length, ByteHandler drain,
                void *context, Error *error) {
    RankHook *rank_hook = run->resources->rank_hook;
    Place from = place_of_view(run->plan, view);
    from.offset += offset;
    if (run_owns_buffer(run, view->buffer))
        return resources_read(run->resources, from, length, drain, context, error);
    return rank_hook->read(rank_hook, rank_hook->buffer_owner[view->buffer], from, length, drain,
                           context, error);
}

Status run_write(RunState *run, int buffer, int64_t length, ByteHandler fill, void *context,
                 Error *error) {
    RankHook *rank_hook = run->resources->rank_hook;
    Place to = place_of_buffer(run->plan, buffer);
    if (run_owns_buffer(run, buffer))
        return resources_write(run->resources, to, length, fill, context, error);
    return rank_hook->write(rank_hook, rank_hook->buffer_owner[buffer], to, length, fill, context,
                            error);
}

Status run_read_scalar(RunState *run, const View *view, Scalar *value, Error *error) {
    Wide stored;
    TRY(run_read(run, view, 0, dtype_size(view->dtype), drain_to_memory, &stored, error));
    *value = scalar_load(&stored, view->dtype);
    return STATUS_OK;
}

Status run_write_scalar(RunState *run, const View *view, Scalar value, Error *error) {
    Wide stored;
    scalar_store(value, &stored);
    return resources_write(run->resources, place_of_view(run->plan, view), dtype_size(value.dtype),
                           fill_from_memory, &stored, error);
}

double predicted_seconds(const Plan *plan, int first, int count) {
    double seconds = 0;
    for (int id = first; id < first + count; id++)
        seconds += plan->tasks.items[id].seconds * task_most_runs(&plan->tasks.items[id]);
    return seconds;
}
