// Turns a plan into actions for the scheduler. Reading needs only a device's memory, so it runs
// while the libraries start, the kernels compile and the graphs are built.
#include "exec/timetable.h"

#include "exec/operands.h"

#include <math.h>

enum { MAX_READERS = 16, MAX_WRITERS = 4, MAX_COMPILERS = 8 };

// Starting and waking the threads takes some tenths of a millisecond, which many points of a sweep
// do not. A run with no more work than this has little to overlap, and needs no progress shown.
#define BRIEF_SECONDS 0.01
#define BRIEF_BYTES (2 * MIB)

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
    bool replay; // everything runs again, and the inputs that survived are still there
    int64_t moved_bytes;
    int *copy_of; // by input: the action that empties its landing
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
    int kernels = execution->plan_is_new ? execution->backend->kernel_count(execution->session) : 0;
    builder->compiled =
        kernels == 0
            ? -1
            : schedule_add(schedule,
                           (Action){.lane = LANE_COMPILE, .pieces = kernels, .run = compile});
    for (int device = 0; device < execution->plan->machine.device_count; device++) {
        builder->started[device] = builder->libraries_started[device] = -1;
        if (!execution->plan_is_new)
            continue;
        if (!execution->has_started)
            builder->started[device] =
                add_simple(builder, setup_lane(device), device, start_device);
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
    bool needed =
        builder->execution->plan_is_new && first->level >= builder->execution->kept_levels;
    for (; needed && index < plan->segments.count && plan->segments.items[index].first <= last;
         index++) {
        int device = plan->segments.items[index].device;
        if (is_gate(first_task(plan, index)))
            continue;
        int prepared = add_simple(builder, setup_lane(device), index, prepare);
        schedule_order(builder->timetable->schedule, builder->libraries_started[device], prepared);
        schedule_order(builder->timetable->schedule, builder->compiled, prepared);
        LIST_PUSH(builder->execution->scratch, added, prepared);
    }
    return added;
}

double timetable_seconds(const Plan *plan, int first, int count) {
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
                           .weight = timetable_seconds(plan, segment->first, segment->count) / runs,
                           .reruns = runs - 1});
    LIST_EACH(earlier, prepared)
        schedule_order(schedule, *earlier, added);
    schedule_order(schedule, outermost ? builder->sink_opened : -1, added);
    schedule_order(schedule, outermost ? builder->libraries_started[segment->device] : -1, added);
    if (is_gate(first) && first->primitive == PRIMITIVE_END)
        schedule_enclose(schedule, builder->timetable->action_of[first->body->begin], added);
    return added;
}

static int add_write(Builder *builder, int id) {
    const Task *task = &builder->execution->plan->tasks.items[id];
    Schedule *schedule = builder->timetable->schedule;
    int added =
        schedule_add(schedule, (Action){.lane = LANE_WRITE,
                                        .subject = id,
                                        .pieces = divide_up((int64_t)task->bytes, PIECE_BYTES),
                                        .run = action_write_piece,
                                        .weight = task->seconds});
    schedule_order(schedule, builder->started[task->device], added);
    schedule_order(schedule, builder->sink_opened, added);
    builder->moved_bytes += (int64_t)task->bytes;
    return added;
}

static int add_load(Builder *builder, Load load, double seconds) {
    Execution *execution = builder->execution;
    Schedule *schedule = builder->timetable->schedule;
    bool direct = !load.source.dataset || load.source.dataset->raw_offset != DATASET_NOT_RAW;
    load.descriptor = -1;
    load.action =
        schedule_add(schedule, (Action){.lane = direct ? LANE_READ : LANE_HDF5,
                                        .subject = execution->loads.count,
                                        .pieces = direct ? divide_up(load.bytes, PIECE_BYTES) : 1,
                                        .run = action_load_piece,
                                        .finish = action_finish_load,
                                        .weight = seconds});
    schedule_order(schedule, builder->started[load.device], load.action);
    LIST_PUSH(execution->scratch, execution->loads, load);
    builder->moved_bytes += load.bytes;
    return load.action;
}

static int add_read(Builder *builder, int id) {
    const Execution *execution = builder->execution;
    const Task *task = &execution->plan->tasks.items[id];
    if (execution_arrival(execution, task))
        return builder->copy_of[task->dataset] =
                   add_simple(builder, LANE_READ, id, action_copy_from_landing);
    return add_load(builder,
                    (Load){.source = execution->inputs[task->dataset],
                           .input = task->dataset,
                           .device = task->device,
                           .offset = operand_offset(execution->plan, &task->results[0].view),
                           .bytes = (int64_t)task->bytes},
                    task->seconds);
}

// These come last, so the run's own reads go first.
static void add_loads_ahead(Builder *builder) {
    const Execution *execution = builder->execution;
    for (int input = 0; execution->ahead && input < execution->room->landing_count; input++) {
        const Landing *landing = &execution->room->landings[input];
        const Dataset *dataset = execution->ahead[input];
        int64_t bytes = dataset ? shape_count(&dataset->shape) * dtype_size(dataset->dtype) : 0;
        // No plan reads one that is larger than its landing.
        if (bytes == 0 || bytes > landing->bytes || dataset == execution->arrivals[input].dataset)
            continue;
        Load load = {{dataset}, input, landing->device, landing->offset, bytes, .is_ahead = true};
        int added =
            add_load(builder, load, (double)bytes / execution->plan->machine.read_bytes_per_second);
        schedule_order(builder->timetable->schedule, builder->copy_of[input], added);
    }
}

static bool is_restored_first(const Task *task) {
    return task->kind == TASK_READ && task->level == 0 && !task->input_survives &&
           task->after.count == 0;
}

// Every segment waits for this. So in a replay it also waits for the reads that restore inputs,
// where those can come first, and the arithmetic is timed alone.
static void add_sink_opening(Builder *builder) {
    const Plan *plan = builder->execution->plan;
    Indices reads = {0};
    for (int id = 0; builder->replay && id < plan->tasks.count; id++)
        if (is_restored_first(&plan->tasks.items[id]))
            LIST_PUSH(builder->execution->scratch, reads, add_read(builder, id));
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
        bool begins_segment = next < plan->segments.count && plan->segments.items[next].first == id;
        bool is_there = builder->replay && task->kind == TASK_READ && task->level == 0 &&
                        (task->input_survives || is_restored_first(task));
        if (task->level < builder->execution->level || is_there) {
            action_of[id] = -1;
            builder->segments_added += begins_segment;
        } else if (task->kind == TASK_COMPUTE) {
            action_of[id] = begins_segment ? add_segment(builder) : action_of[id - 1];
        } else {
            action_of[id] = (task->kind == TASK_READ ? add_read : add_write)(builder, id);
        }
        for (int i = 0; action_of[id] >= 0 && i < task->after.count; i++)
            schedule_order(builder->timetable->schedule, action_of[task->after.items[i]],
                           action_of[id]);
    }
}

static Schedule *new_schedule(Arena *arena, int devices, int cores) {
    int lanes = SHARED_LANES + 2 * devices;
    int *widths = ARENA_NEW(arena, int, (size_t)lanes);
    for (int lane = 0; lane < lanes; lane++)
        widths[lane] = 1;
    widths[LANE_READ] = (int)clamp(cores - 1, 2, MAX_READERS);
    widths[LANE_WRITE] = (int)smaller(cores, MAX_WRITERS);
    widths[LANE_COMPILE] = (int)smaller(cores, MAX_COMPILERS);
    return schedule_new(arena, widths, lanes);
}

Timetable timetable_build(Execution *execution) {
    Arena *arena = execution->scratch;
    size_t devices = (size_t)execution->plan->machine.device_count;
    Timetable timetable = {new_schedule(arena, (int)devices, execution->cores),
                           ARENA_NEW(arena, int, (size_t)execution->plan->tasks.count)};
    Builder builder = {.execution = execution,
                       .timetable = &timetable,
                       .replay = execution->level == 0 && execution->inputs_are_resident,
                       .copy_of = ARENA_NEW(arena, int, (size_t)execution->room->landing_count),
                       .started = ARENA_NEW(arena, int, devices),
                       .libraries_started = ARENA_NEW(arena, int, devices)};
    for (int input = 0; input < execution->room->landing_count; input++)
        builder.copy_of[input] = -1;
    add_start_up(&builder);
    add_sink_opening(&builder);
    add_tasks(&builder);
    add_loads_ahead(&builder);
    timetable.is_brief = execution->has_started && builder.compiled < 0 &&
                         builder.moved_bytes <= BRIEF_BYTES &&
                         schedule_total_weight(timetable.schedule) <= BRIEF_SECONDS;
    return timetable;
}
