#include "exec/action_graph.h"

#include <math.h>

// Starting and waking the threads takes some tenths of a millisecond, which is more than many
// points of a sweep take. A run with no more work than this has little to overlap, and shows no
// progress.
#define BRIEF_SECONDS 0.01
#define BRIEF_BYTES (2 * MIB)

typedef struct GraphBuilder {
    RunState *run;
    Compute *compute;
    Prefetcher *prefetcher;
    Schedule *schedule;
    int *action_of;
    bool is_replay; // everything runs again, and the inputs that survived are still there
    int64_t moved_bytes;
    StartUp *start_up;
    int files_opened; // an action
} GraphBuilder;

// For `count` tasks from `id` on, or else a proxy if another rank does them.
static int add_for_tasks(GraphBuilder *builder, int id, int count, Action action) {
    const Plan *plan = builder->run->plan;
    RankHook *rank_hook = builder->run->resources->rank_hook;
    if (rank_hook)
        action = rank_hook->action_for(rank_hook, id, action);
    double runs = fmax(task_most_runs(&plan->tasks.items[id]), 1);
    action.weight = predicted_seconds(plan, id, count) / runs;
    action.reruns = runs - 1;
    return schedule_add(builder->schedule, action);
}

// Nothing in a body may wait for what is outside it, so the outermost body waits for everything.
static void await(GraphBuilder *builder, const Task *task, int earlier, int action) {
    if (!task_runs_in(task))
        schedule_order(builder->schedule, earlier, action);
}

static int add_segment(GraphBuilder *builder, int index) {
    const Segment *segment = &builder->run->plan->segments.items[index];
    const Task *first = &builder->run->plan->tasks.items[segment->first];
    int added = add_for_tasks(builder, segment->first, segment->count,
                              compute_action(builder->compute, index));
    await(builder, first,
          first->body ? builder->start_up->completed : builder->start_up->prepared[index], added);
    await(builder, first, builder->files_opened, added);
    if (first->leaf == LEAF_DISTRIBUTED)
        await(builder, first, builder->start_up->joined, added);
    if (task_is_host_boundary(first) && first->primitive == PRIMITIVE_END)
        schedule_enclose(builder->schedule, builder->action_of[first->body->begin], added);
    return added;
}

// A transfer or a write.
static int add_move(GraphBuilder *builder, int id) {
    RunState *run = builder->run;
    const Task *task = &run->plan->tasks.items[id];
    int added = add_for_tasks(builder, id, 1, transfer_action(run, id));
    int link = transfer_link(run, task);
    await(builder, task, link == NO_LINK ? NO_ACTION : builder->start_up->connected[link], added);
    await(builder, task, builder->start_up->started[task->device], added);
    await(builder, task, builder->files_opened, added);
    if (task->kind == TASK_TRANSFER && !run_owns_buffer(run, task->operands[0].view.buffer))
        await(builder, task, builder->start_up->joined, added);
    builder->moved_bytes += task_moved_bytes(run->plan, task);
    return added;
}

static int add_read(GraphBuilder *builder, int id) {
    if (builder->prefetcher->slot_of[id])
        return schedule_add(builder->schedule, prefetch_copy_action(builder->prefetcher, id));
    Loader *loader = builder->prefetcher->loader;
    const Task *task = &builder->run->plan->tasks.items[id];
    const View *view = &task->results[0].view;
    const Load *load = loader_add(loader, builder->schedule,
                                  (Load){loader->inputs[task->dataset], task->box, view->dtype,
                                         place_of_view(builder->run->plan, view),
                                         (int64_t)task->bytes, id, task->array},
                                  task->seconds, task_most_runs(task));
    await(builder, task, builder->start_up->started[task->device], load->action);
    builder->moved_bytes += load_effort(load);
    return load->action;
}

// These are added last, so the run's own reads go first.
static void add_prefetches(GraphBuilder *builder) {
    for (int i = 0; i < builder->prefetcher->request_count; i++) {
        const Load *load =
            prefetch_add_load(builder->prefetcher, builder->schedule, i, builder->action_of);
        if (!load)
            continue;
        schedule_order(builder->schedule, builder->start_up->started[load->place.device],
                       load->action);
        builder->moved_bytes += load_effort(load);
    }
}

// It is added last, so spills go first, and it waits until start-up has mapped its libraries. A
// rank uses only some of the host's memory.
static void add_population(GraphBuilder *builder) {
    Action action = populate_action(builder->run);
    if (action.pieces > 0 && !builder->run->resources->rank_hook)
        schedule_order(builder->schedule, builder->start_up->prepared[0],
                       schedule_add(builder->schedule, action));
}

static bool is_replayed_read(const GraphBuilder *builder, const Task *task) {
    return builder->is_replay && task->kind == TASK_READ && task->level == 0 && !task->body;
}

// In a replay, overwritten inputs are read before any segment starts where the plan allows it, so
// that the arithmetic is timed alone. Another rank would not wait for them.
static bool is_read_first(const GraphBuilder *builder, const Task *task) {
    return !builder->run->resources->rank_hook && is_replayed_read(builder, task) &&
           !task->input_survives && task->after.count == 0;
}

static Status open_files(void *context, const ActionPiece *piece, Error *error) {
    (void)piece;
    const RunState *run = context;
    if (run->sink->open)
        TRY(run->sink->open(run->sink->context, error));
    return resources_open_scratch_file(run->resources, error);
}

// Every segment waits for this.
static void add_file_opening(GraphBuilder *builder) {
    const Plan *plan = builder->run->plan;
    Indices reads = {0};
    for (int id = 0; builder->is_replay && id < plan->tasks.count; id++)
        if (is_read_first(builder, &plan->tasks.items[id]))
            LIST_PUSH(builder->run->arena, reads, add_read(builder, id));
    builder->files_opened = schedule_add(
        builder->schedule, (Action){QUEUE_HDF5, 0, 1, open_files, .context = builder->run});
    LIST_EACH(read, reads)
        schedule_order(builder->schedule, *read, builder->files_opened);
    if (builder->start_up->joined != NO_ACTION)
        schedule_order(builder->schedule, builder->files_opened, builder->start_up->joined);
}

// One action replaces all the tasks of a group that a resumed run skips.
static int add_restore(GraphBuilder *builder, int id) {
    RunState *run = builder->run;
    if (resume_skips_with_previous(run->resume, id))
        return builder->action_of[id - 1];
    if (!run_owns_task(run, id))
        return add_for_tasks(builder, id, 0, (Action){0});
    int added = schedule_add(builder->schedule,
                             run->resume->restore_group(run, run->resume->skipped_group[id]));
    schedule_order(builder->schedule, builder->start_up->joined, added);
    for (int device = 0; device < run->resources->reservation->device_count; device++)
        schedule_order(builder->schedule, builder->start_up->started[device], added);
    schedule_order(builder->schedule, builder->files_opened, added);
    return added;
}

// `segment` is the one that the task begins, or -1.
static int add_task(GraphBuilder *builder, int id, int segment) {
    const RunState *run = builder->run;
    const Task *task = &run->plan->tasks.items[id];
    if (task->level < run->level || (is_replayed_read(builder, task) && task->input_survives) ||
        is_read_first(builder, task))
        return NO_ACTION;
    if (resume_skips(run->resume, id))
        return add_restore(builder, id);
    if (task->kind == TASK_COMPUTE)
        return segment >= 0 ? add_segment(builder, segment) : builder->action_of[id - 1];
    if (!run_owns_task(run, id))
        return add_for_tasks(builder, id, 1, (Action){0});
    return task->kind == TASK_READ ? add_read(builder, id) : add_move(builder, id);
}

static void add_tasks(GraphBuilder *builder) {
    const Plan *plan = builder->run->plan;
    int *action_of = builder->action_of;
    for (int id = 0, next = 0; id < plan->tasks.count; id++) {
        bool begins_segment = next < plan->segments.count && plan->segments.items[next].first == id;
        action_of[id] = add_task(builder, id, begins_segment ? next++ : -1);
        if (action_of[id] != NO_ACTION)
            LIST_EACH(earlier, plan->tasks.items[id].after)
                schedule_order(builder->schedule, action_of[*earlier], action_of[id]);
    }
}

static Schedule *new_schedule(Arena *arena, int devices, int cores) {
    int queues = SHARED_QUEUES + DEVICE_QUEUES * devices;
    int *widths = ARENA_NEW(arena, int, queues);
    for (int queue = 0; queue < queues; queue++)
        widths[queue] = 1;
    widths[QUEUE_READ] = (int)clamp(cores - 1, 2, MAX_READERS);
    widths[QUEUE_WRITE] = (int)smaller(cores, MAX_WRITERS);
    widths[QUEUE_COMPILE] = (int)smaller(cores, MAX_COMPILERS);
    widths[QUEUE_SPILL] = (int)clamp(cores / 2, 2, MAX_SPILLERS);
    widths[QUEUE_RESTORE] = (int)clamp(3 * cores / 4, 2, MAX_RESTORERS);
    for (int device = 0; device < devices; device++)
        widths[device_queue(device, QUEUE_RECEIVE)] = RECEIVERS;
    return schedule_new(arena, widths, queues);
}

// A device's QUEUE_RUN counts, since it reads conditions and the values of checks. So does the
// thread that serves other ranks.
static int count_staging_users(const Schedule *schedule, const Resources *resources) {
    static const int shared[] = {QUEUE_READ, QUEUE_WRITE, QUEUE_HDF5, QUEUE_SPILL, QUEUE_RESTORE};
    int users = resources->rank_hook != NULL;
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        users += schedule_concurrency(schedule, shared[i]);
    for (int device = 0; device < resources->reservation->device_count; device++)
        users += schedule_concurrency(schedule, device_queue(device, QUEUE_RUN)) +
                 schedule_concurrency(schedule, device_queue(device, QUEUE_RECEIVE));
    return users;
}

ActionGraph action_graph_build(Compute *compute, Prefetcher *prefetcher,
                               const Readiness *readiness) {
    RunState *run = compute->run;
    Schedule *schedule =
        new_schedule(run->arena, run->resources->reservation->device_count, run->resources->cores);
    GraphBuilder builder = {run,
                            compute,
                            prefetcher,
                            schedule,
                            ARENA_NEW(run->arena, int, run->plan->tasks.count),
                            .is_replay = run->level == 0 && readiness->holds_inputs && !run->resume,
                            .start_up = start_up_add(run, readiness, schedule)};
    add_file_opening(&builder);
    add_tasks(&builder);
    add_prefetches(&builder);
    if (!readiness->has_started)
        add_population(&builder);
    builder.start_up->staging_users = count_staging_users(schedule, run->resources);
    bool is_brief = readiness->has_started && builder.start_up->compiled == NO_ACTION &&
                    builder.moved_bytes <= BRIEF_BYTES &&
                    schedule_total_weight(schedule) <= BRIEF_SECONDS;
    return (ActionGraph){schedule, builder.action_of, builder.start_up->joined, is_brief};
}
