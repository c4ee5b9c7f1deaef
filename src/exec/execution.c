// Turns a plan into actions for the scheduler. Reading needs only a device's memory, so it runs
// while the libraries start, the kernels compile and the graphs are built.
#include "base/system.h"
#include "exec/actions.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

// Pinning costs 0.65 ms a MiB, and larger stages read no faster.
#define STAGE_BYTES MIB

enum { MAX_READERS = 16, MAX_WRITERS = 4, MAX_COMPILERS = 8 };

// Each device has two more: one that sets it up, and one that runs its segments.
enum { LANE_READ, LANE_WRITE, LANE_HDF5, LANE_COMPILE, SHARED_LANES };

static int setup_lane(int device) {
    return SHARED_LANES + 2 * device;
}

static int run_lane(int device) {
    return setup_lane(device) + 1;
}

static Status open_sink(void *context, const Piece *piece, Error *error) {
    (void)piece;
    const Sink *sink = ((Execution *)context)->sink;
    return sink->open ? sink->open(sink->context, error) : STATUS_OK;
}

static Status start_device(void *context, const Piece *piece, Error *error) {
    Execution *execution = context;
    return execution->backend->start_device(execution->session, piece->subject, error);
}

static Status start_libraries(void *context, const Piece *piece, Error *error) {
    Execution *execution = context;
    return execution->backend->start_libraries(execution->session, piece->subject, error);
}

static Status compile(void *context, const Piece *piece, Error *error) {
    Execution *execution = context;
    return execution->backend->compile(execution->session, (int)piece->index, error);
}

static Status prepare(void *context, const Piece *piece, Error *error) {
    Execution *execution = context;
    return execution->backend->prepare(execution->session, piece->subject, error);
}

// The actions that others wait for; -1 where there is none.
typedef struct Builder {
    Execution *execution;
    Timetable *timetable;
    bool replay;
    int sink_opened, compiled;
    int *started, *libraries_started; // by device
    int segments_added;
} Builder;

static int add_simple(Builder *builder, int lane, int subject,
                      Status (*run)(void *, const Piece *, Error *)) {
    return schedule_add(builder->timetable->schedule,
                        (Action){.lane = lane, .subject = subject, .pieces = 1, .run = run});
}

static void add_start_up(Builder *builder) {
    Execution *execution = builder->execution;
    Schedule *schedule = builder->timetable->schedule;
    int kernels = builder->replay ? 0 : execution->backend->kernel_count(execution->session);
    builder->compiled =
        kernels == 0
            ? -1
            : schedule_add(schedule,
                           (Action){.lane = LANE_COMPILE, .pieces = kernels, .run = compile});
    for (int device = 0; device < execution->plan->machine.device_count; device++) {
        builder->started[device] = builder->libraries_started[device] = -1;
        if (builder->replay)
            continue;
        builder->started[device] = add_simple(builder, setup_lane(device), device, start_device);
        builder->libraries_started[device] =
            add_simple(builder, setup_lane(device), device, start_libraries);
        schedule_order(schedule, builder->started[device], builder->libraries_started[device]);
    }
}

static const Task *first_task(const Plan *plan, int segment) {
    return &plan->tasks.items[plan->segments.items[segment].first];
}

static bool is_gate(const Task *task) {
    return task_is_border(task) && body_is_on_host(task->body);
}

// Nothing in a body may wait for what is outside it, so the outermost waits for all its graphs.
static Indices add_preparations(Builder *builder, int index) {
    const Plan *plan = builder->execution->plan;
    const Task *first = first_task(plan, index);
    int last = is_gate(first) ? first->body->end : plan->segments.items[index].first;
    Indices added = {0};
    for (; !builder->replay && index < plan->segments.count &&
           plan->segments.items[index].first <= last;
         index++) {
        int device = plan->segments.items[index].device;
        if (is_gate(first_task(plan, index)))
            continue;
        int prepared = add_simple(builder, setup_lane(device), index, prepare);
        schedule_order(builder->timetable->schedule, builder->libraries_started[device], prepared);
        schedule_order(builder->timetable->schedule, builder->compiled, prepared);
        LIST_PUSH(builder->execution->arena, added, prepared);
    }
    return added;
}

static double predicted_seconds(const Plan *plan, int first, int count) {
    double seconds = 0;
    for (int id = first; id < first + count; id++)
        seconds += plan->tasks.items[id].seconds * task_most_runs(&plan->tasks.items[id]);
    return seconds;
}

static int add_segment(Builder *builder) {
    const Plan *plan = builder->execution->plan;
    Schedule *schedule = builder->timetable->schedule;
    int index = builder->segments_added++;
    const Segment *segment = &plan->segments.items[index];
    const Task *first = first_task(plan, index);
    bool outermost = !task_runs_in(first);
    Indices prepared = outermost ? add_preparations(builder, index) : (Indices){0};
    double runs = fmax(task_most_runs(first), 1);
    int added = schedule_add(
        schedule, (Action){.lane = run_lane(segment->device),
                           .subject = index,
                           .pieces = 1,
                           .run = is_gate(first) ? action_pass_border : action_run_segment,
                           .weight = predicted_seconds(plan, segment->first, segment->count) / runs,
                           .reruns = runs - 1});
    LIST_EACH(earlier, prepared)
        schedule_order(schedule, *earlier, added);
    schedule_order(schedule, outermost ? builder->sink_opened : -1, added);
    if (is_gate(first) && first->primitive == PRIMITIVE_END)
        schedule_enclose(schedule, builder->timetable->action_of[first->body->begin], added);
    return added;
}

static int add_move(Builder *builder, int id) {
    const Task *task = &builder->execution->plan->tasks.items[id];
    Schedule *schedule = builder->timetable->schedule;
    Action action = {.lane = LANE_WRITE,
                     .subject = id,
                     .pieces = divide_up((int64_t)task->bytes, PIECE_BYTES),
                     .run = action_write_piece,
                     .weight = task->seconds};
    if (task->kind == TASK_READ) {
        const Dataset *dataset = builder->execution->inputs[task->dataset].dataset;
        bool direct = !dataset || dataset->raw_offset != DATASET_NOT_RAW;
        action.lane = direct ? LANE_READ : LANE_HDF5;
        action.pieces = direct ? action.pieces : 1;
        action.run = direct ? action_read_piece : action_read_through_library;
        action.finish = action_finish_read;
    }
    int added = schedule_add(schedule, action);
    schedule_order(schedule, builder->started[task->device], added);
    schedule_order(schedule, task->kind == TASK_WRITE ? builder->sink_opened : -1, added);
    return added;
}

// Every segment waits for this. So in a replay it also waits for the reads that restore inputs,
// where those can come first, and the arithmetic is timed alone.
static void add_sink_opening(Builder *builder) {
    const Plan *plan = builder->execution->plan;
    Indices reads = {0};
    for (int id = 0; builder->replay && id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        if (task->kind == TASK_READ && !task->input_survives && task->after.count == 0)
            LIST_PUSH(builder->execution->arena, reads, add_move(builder, id));
    }
    builder->sink_opened = add_simple(builder, LANE_HDF5, 0, open_sink);
    LIST_EACH(read, reads)
        schedule_order(builder->timetable->schedule, *read, builder->sink_opened);
}

static void add_tasks(Builder *builder) {
    const Plan *plan = builder->execution->plan;
    int *action_of = builder->timetable->action_of;
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        int next = builder->segments_added;
        if (task->kind == TASK_COMPUTE)
            action_of[id] = next < plan->segments.count && plan->segments.items[next].first == id
                                ? add_segment(builder)
                                : action_of[id - 1];
        else if (builder->replay && task->kind == TASK_READ &&
                 (task->input_survives || task->after.count == 0))
            action_of[id] = -1;
        else
            action_of[id] = add_move(builder, id);
        for (int i = 0; action_of[id] >= 0 && i < task->after.count; i++)
            schedule_order(builder->timetable->schedule, action_of[task->after.items[i]],
                           action_of[id]);
    }
}

static Schedule *new_schedule(Arena *arena, int devices) {
    int lanes = SHARED_LANES + 2 * devices;
    int *widths = ARENA_NEW(arena, int, (size_t)lanes);
    for (int lane = 0; lane < lanes; lane++)
        widths[lane] = 1;
    int cores = system_core_count();
    widths[LANE_READ] = (int)clamp(cores - 1, 2, MAX_READERS);
    widths[LANE_WRITE] = (int)smaller(cores, MAX_WRITERS);
    widths[LANE_COMPILE] = (int)smaller(cores, MAX_COMPILERS);
    return schedule_new(arena, widths, lanes);
}

static void build_timetable(Execution *execution, Timetable *timetable, bool replay) {
    Arena *arena = execution->arena;
    int devices = execution->plan->machine.device_count;
    timetable->schedule = new_schedule(arena, devices);
    timetable->action_of = ARENA_NEW(arena, int, (size_t)execution->plan->tasks.count);
    Builder builder = {.execution = execution,
                       .timetable = timetable,
                       .replay = replay,
                       .started = ARENA_NEW(arena, int, (size_t)devices),
                       .libraries_started = ARENA_NEW(arena, int, (size_t)devices)};
    add_start_up(&builder);
    add_sink_opening(&builder);
    add_tasks(&builder);
}

static void add_stagings(Execution *execution) {
    const Plan *plan = execution->plan;
    int64_t largest = PRIMITIVE_ALIGNMENT;
    LIST_EACH(task, plan->tasks)
        largest = task->kind == TASK_COMPUTE ? largest : larger(largest, (int64_t)task->bytes);
    Staging staging = {.backend = execution->backend,
                       .session = execution->session,
                       .stage_bytes = smaller(round_up(largest, PRIMITIVE_ALIGNMENT), STAGE_BYTES)};
    for (int worker = 0; worker < schedule_worker_count(execution->first.schedule); worker++)
        for (staging.device = 0; staging.device < plan->machine.device_count; staging.device++)
            LIST_PUSH(execution->arena, execution->stagings, staging);
}

static void close_execution(void *object) {
    Execution *execution = object;
    for (int id = 0; id < execution->plan->tasks.count; id++)
        if (execution->descriptors[id] >= 0)
            close(execution->descriptors[id]);
    LIST_EACH(staging, execution->stagings)
        staging_close(staging);
    if (execution->session)
        execution->backend->close(execution->session);
}

Status execution_open(Arena *arena, const Target *target, const Plan *plan,
                      const InputSource *inputs, Execution **execution, Error *error) {
    int *descriptors = ARENA_NEW(arena, int, (size_t)plan->tasks.count);
    for (int id = 0; id < plan->tasks.count; id++)
        descriptors[id] = -1;
    *execution = arena_defer(arena, sizeof(Execution), close_execution);
    **execution = (Execution){.arena = arena,
                              .backend = target->backend,
                              .plan = plan,
                              .inputs = inputs,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .descriptors = descriptors};
    (*execution)->latest = ARENA_NEW(arena, Interval, (size_t)plan->tasks.count);
    (*execution)->passes = ARENA_NEW(arena, atomic_int_least64_t, (size_t)plan->bodies.count);
    return target->backend->open(plan, &target->ordinal, &(*execution)->session, error);
}

Outcome outcome_new(Arena *arena, const Plan *plan) {
    return (Outcome){.tasks = ARENA_NEW(arena, Interval, (size_t)plan->tasks.count),
                     .segments = ARENA_NEW(arena, Interval, (size_t)plan->segments.count),
                     .passes = ARENA_NEW(arena, int64_t, (size_t)plan->bodies.count),
                     .checks = ARENA_NEW(arena, CheckValues, (size_t)plan->checks.count),
                     .fatal_check = NO_CHECK};
}

static void collect_times(const Execution *execution, const Timetable *timetable,
                          Outcome *outcome) {
    const Plan *plan = execution->plan;
    for (int id = 0; id < plan->tasks.count; id++) {
        if (plan->tasks.items[id].kind == TASK_COMPUTE || timetable->action_of[id] < 0)
            continue;
        const Action *action = schedule_action(timetable->schedule, timetable->action_of[id]);
        outcome->tasks[id] = (Interval){action->start, action->end - action->start};
    }
    for (int i = 0; i < plan->bodies.count; i++)
        outcome->passes[i] = execution->passes[i];
}

static void clear_times(Execution *execution, Outcome *outcome) {
    const Plan *plan = execution->plan;
    memset(outcome->tasks, 0, (size_t)plan->tasks.count * sizeof(Interval));
    memset(outcome->segments, 0, (size_t)plan->segments.count * sizeof(Interval));
    outcome->compute_seconds = 0;
    for (int i = 0; i < plan->bodies.count; i++)
        execution->passes[i] = 0;
}

typedef struct Relay {
    const Execution *execution;
    const Schedule *schedule;
    Progress progress;
} Relay;

// Adds what the scheduler cannot see: how far a loop has come.
static void relay_progress(void *context, double share, const char *detail) {
    const Relay *relay = context;
    const PlanBody *loop = relay->execution->loop;
    Label label = {0};
    label_append(&label, "%s", detail);
    if (loop) {
        int64_t pass = relay->execution->passes[loop->index];
        label_append(&label, "pass %" PRId64 " of %" PRId64 " in '%s'", pass, loop->passes,
                     loop->step);
        if (!body_is_on_host(loop) && loop->passes > 0)
            share +=
                predicted_seconds(relay->execution->plan, loop->begin, loop->end - loop->begin) *
                (double)pass / (double)loop->passes / schedule_total_weight(relay->schedule);
    }
    relay->progress.show(relay->progress.context, fmin(share, 1), label.chars);
}

Status execution_run(Execution *execution, const Sink *sink, Progress progress, Outcome *outcome,
                     Error *error) {
    bool replay = execution->first.schedule != NULL;
    Timetable *timetable = replay ? &execution->replay : &execution->first;
    if (!timetable->schedule)
        build_timetable(execution, timetable, replay);
    if (!replay)
        add_stagings(execution);
    execution->sink = sink;
    execution->outcome = outcome;
    clear_times(execution, outcome);
    Relay relay = {execution, timetable->schedule, progress};
    TRY(schedule_run(timetable->schedule, execution,
                     (Progress){progress.show ? relay_progress : NULL, &relay}, error));
    collect_times(execution, timetable, outcome);
    return STATUS_OK;
}

SessionReport execution_report(const Execution *execution) {
    SessionReport report = {0};
    execution->backend->report(execution->session, &report);
    return report;
}
