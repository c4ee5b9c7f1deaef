
#include "exec/action_graph.h"
#include "exec/compute.h"
#include "exec/queues.h"

static Status start_device(void *context, const ActionPiece *piece, Error *error) {
    Resources *resources = context;
    TRY(resources->backend->start_device(resources->session, piece->subject, error));
    resources->has_device = true;
    return STATUS_OK;
}

static Status load_libraries(void *context, const ActionPiece *piece, Error *error) {
    (void)piece;
    const Resources *resources = context;
    return resources->backend->load_libraries(resources->session, error);
}

static Status start_libraries(void *context, const ActionPiece *piece, Error *error) {
    const Resources *resources = context;
    return resources->backend->start_libraries(resources->session, piece->subject, error);
}

static Status compile(void *context, const ActionPiece *piece, Error *error) {
    const Resources *resources = context;
    return resources->backend->compile(resources->session, piece->subject + (int)piece->index,
                                       error);
}

static Status connect_link(void *resources, const ActionPiece *piece, Error *error) {
    return resources_connect(resources, piece->subject, error);
}

static Status prepare(void *context, const ActionPiece *piece, Error *error) {
    const Resources *resources = context;
    return resources->backend->prepare(resources->session, piece->subject, error);
}

static Status reserve_staging(void *context, const ActionPiece *piece, Error *error) {
    const StartUp *start_up = context;
    return staging_reserve(&start_up->resources->staging, piece->subject, start_up->staging_users,
                           error);
}

typedef struct StartUpBuilder {
    const RunState *run;
    Schedule *schedule;
    StartUp *actions;
    int *libraries_started; // by device
    int kernels;            // that `compiled` waits for so far
    Indices all;
} StartUpBuilder;

// It follows two others, either of which may be NO_ACTION. By default it has one piece, and the
// resources as its context.
static int add(StartUpBuilder *builder, Action action, int first, int second) {
    action.pieces = larger(action.pieces, 1);
    action.context = action.context ? action.context : builder->run->resources;
    int added = schedule_add(builder->schedule, action);
    schedule_order(builder->schedule, first, added);
    schedule_order(builder->schedule, second, added);
    LIST_PUSH(builder->run->arena, builder->all, added);
    return added;
}

static void add_devices(StartUpBuilder *builder, bool have_started, int libraries_loaded) {
    const Reservation *reservation = builder->run->resources->reservation;
    int *started = builder->actions->started;
    for (int device = 0; device < reservation->device_count; device++) {
        int queue = device_queue(device, QUEUE_SET_UP);
        if (!reservation->is_used[device])
            continue;
        if (!have_started)
            started[device] =
                add(builder, (Action){queue, device, .run = start_device}, NO_ACTION, NO_ACTION);
        builder->libraries_started[device] =
            add(builder, (Action){queue, device, .run = start_libraries}, started[device],
                libraries_loaded);
    }
}

static void add_connections(StartUpBuilder *builder) {
    const Resources *resources = builder->run->resources;
    int devices = resources->reservation->device_count;
    StartUp *actions = builder->actions;
    LIST_EACH(task, builder->run->plan->tasks) {
        int link = transfer_link(builder->run, task);
        if (link != NO_LINK && resources->routes[link] == ROUTE_UNKNOWN &&
            actions->connected[link] == NO_ACTION)
            actions->connected[link] =
                add(builder, (Action){QUEUE_CONNECT, link, .run = connect_link},
                    actions->started[link / devices], actions->started[link % devices]);
    }
}

static void add_joining(StartUpBuilder *builder) {
    const Resources *resources = builder->run->resources;
    RankHook *rank_hook = resources->rank_hook;
    Action connection = rank_hook ? rank_hook->connection(rank_hook) : (Action){0};
    if (connection.pieces == 0)
        return;
    StartUp *actions = builder->actions;
    actions->joined = add(builder, connection, NO_ACTION, NO_ACTION);
    for (int device = 0; device < resources->reservation->device_count; device++)
        schedule_order(builder->schedule, actions->started[device], actions->joined);
}

// A long job starts when its first kernels are compiled, and the others are compiled meanwhile.
static void add_compilation(StartUpBuilder *builder, const Segment *segment) {
    const Resources *resources = builder->run->resources;
    int first = builder->kernels;
    builder->kernels =
        resources->backend->kernel_count(resources->session, segment->first + segment->count);
    if (builder->kernels == first)
        return;
    int *compiled = &builder->actions->compiled;
    int added = add(builder, (Action){QUEUE_COMPILE, first, builder->kernels - first, compile},
                    NO_ACTION, NO_ACTION);
    *compiled =
        *compiled == NO_ACTION ? added : add(builder, (Action){QUEUE_COMPILE}, *compiled, added);
}

static void add_preparations(StartUpBuilder *builder, int kept_levels) {
    const Plan *plan = builder->run->plan;
    for (int index = 0; index < plan->segments.count; index++) {
        int device = plan->segments.items[index].device;
        const Task *first = &plan->tasks.items[plan->segments.items[index].first];
        add_compilation(builder, &plan->segments.items[index]);
        if (first->level >= kept_levels && !task_is_host_boundary(first) &&
            resources_own_device(builder->run->resources, device))
            builder->actions->prepared[index] =
                add(builder, (Action){device_queue(device, QUEUE_SET_UP), index, .run = prepare},
                    builder->libraries_started[device], builder->actions->compiled);
    }
}

// Gives -1 on a leader that only writes what other ranks compute.
static int first_used_device(const Reservation *reservation) {
    for (int device = 0; device < reservation->device_count; device++)
        if (reservation->is_used[device])
            return device;
    return -1;
}

static void add_completion(StartUpBuilder *builder, int device) {
    StartUp *actions = builder->actions;
    if (device >= 0)
        add(builder, (Action){QUEUE_CONNECT, device, .run = reserve_staging, .context = actions},
            actions->started[device], NO_ACTION);
    actions->completed = schedule_add(builder->schedule, (Action){QUEUE_CONNECT, .pieces = 1});
    LIST_EACH(earlier, builder->all)
        schedule_order(builder->schedule, *earlier, actions->completed);
}

static int *no_actions(Arena *arena, int count) {
    int *actions = ARENA_NEW(arena, int, count);
    for (int i = 0; i < count; i++)
        actions[i] = NO_ACTION;
    return actions;
}

StartUp *start_up_add(const RunState *run, const Readiness *readiness, Schedule *schedule) {
    Resources *resources = run->resources;
    int devices = resources->reservation->device_count;
    StartUp *actions = ARENA_NEW(run->arena, StartUp, 1);
    *actions = (StartUp){.compiled = NO_ACTION,
                         .started = no_actions(run->arena, devices),
                         .connected = no_actions(run->arena, devices * devices),
                         .prepared = no_actions(run->arena, run->plan->segments.count),
                         .joined = NO_ACTION,
                         .completed = NO_ACTION,
                         .resources = resources};
    if (readiness->is_prepared)
        return actions;
    StartUpBuilder builder = {run, schedule, actions, no_actions(run->arena, devices)};
    int device = first_used_device(resources->reservation);
    int libraries_loaded = NO_ACTION;
    if (device >= 0 && resources->backend->load_libraries)
        libraries_loaded =
            add(&builder, (Action){QUEUE_COMPILE, .run = load_libraries}, NO_ACTION, NO_ACTION);
    add_devices(&builder, readiness->has_started, libraries_loaded);
    add_connections(&builder);
    add_joining(&builder);
    if (device >= 0)
        add_preparations(&builder, readiness->kept_levels);
    if (run->plan->bodies.count > 0)
        add_completion(&builder, device);
    return actions;
}
