#include "exec/scheduler.h"

#include "base/heap.h"
#include "base/numbers.h"
#include "base/system.h"
#include "exec/shuffle.h"

#include <errno.h>

#define PROGRESS_SECONDS 0.2

static const Error stopped = {"the run was stopped"};

typedef struct ActionNode {
    Action action;
    Indices successors;
    int predecessor_count;
    int waiting_for;
    int other_boundary; // its own number unless it is a boundary
    int priority;       // the lowest goes first
    bool is_enclosed;   // it is in a body, or is its last boundary
    bool is_deferred;   // it is ready, and waits for a suspension to end
    bool is_done;
    int64_t pieces_begun, pieces_done;
    double began;    // this time
    Interval time;   // of all its runs
    bool is_blocked; // ready, but not due
} ActionNode;

typedef struct WorkQueue {
    Schedule *schedule;
    int width; // the most threads
    int64_t pieces;
    Indices slots; // for all its actions to be ready
    Heap ready;    // of priorities
    pthread_cond_t wake;
} WorkQueue;

struct Schedule {
    Arena *arena;
    LIST(ActionNode) nodes;
    Indices by_priority;
    LIST(WorkQueue) queues;
    LIST(pthread_t) threads; // with room for the widths of all queues
    double total_weight;
    ActionObserver observer;
    void *observer_context;
    Gate gate;
    // The state of a run, under `lock`.
    pthread_mutex_t lock;
    pthread_cond_t ended, unblocked;
    int unfinished;
    int active; // the actions that are in the queues, and the pieces that are running
    bool has_begun, has_advanced, is_suspending;
    double weight_done;
    atomic_bool failed;
    Status status; // of the first failure
    Error error;
};

Schedule *schedule_new(Arena *arena, const int *queue_widths, int queue_count) {
    Schedule *schedule =
        ARENA_MAKE(arena, Schedule, arena, .lock = PTHREAD_MUTEX_INITIALIZER,
                   .ended = PTHREAD_COND_INITIALIZER, .unblocked = PTHREAD_COND_INITIALIZER);
    int workers = 0;
    for (int queue = 0; queue < queue_count; queue++) {
        LIST_PUSH(arena, schedule->queues,
                  ((WorkQueue){schedule, queue_widths[queue], .wake = PTHREAD_COND_INITIALIZER}));
        workers += queue_widths[queue];
    }
    LIST_START(arena, schedule->threads, workers);
    return schedule;
}

void schedule_widen(Schedule *schedule, int queue, int width) {
    WorkQueue *widened = &schedule->queues.items[queue];
    if (width <= widened->width)
        return;
    int workers = schedule->threads.capacity + width - widened->width;
    widened->width = width;
    LIST_START(schedule->arena, schedule->threads, workers);
}

int schedule_add(Schedule *schedule, Action action) {
    WorkQueue *queue = &schedule->queues.items[action.queue];
    queue->pieces += action.pieces;
    LIST_PUSH(schedule->arena, queue->slots, 0);
    schedule->total_weight += action.weight * (1 + action.reruns);
    schedule->unfinished++;
    int id = schedule->nodes.count;
    LIST_PUSH(schedule->arena, schedule->nodes,
              ((ActionNode){.action = action, .other_boundary = id, .priority = id}));
    LIST_PUSH(schedule->arena, schedule->by_priority, id);
    return id;
}

void schedule_order(Schedule *schedule, int earlier, int later) {
    if (earlier == NO_ACTION || earlier == later)
        return;
    LIST_PUSH(schedule->arena, schedule->nodes.items[earlier].successors, later);
    schedule->nodes.items[later].predecessor_count++;
    schedule->nodes.items[later].waiting_for++;
}

void schedule_enclose(Schedule *schedule, int first, int last) {
    schedule->nodes.items[first].other_boundary = last;
    schedule->nodes.items[last].other_boundary = first;
    for (int inner = first + 1; inner <= last; inner++)
        schedule->nodes.items[inner].is_enclosed = true;
}

void schedule_gate(Schedule *schedule, Gate gate) {
    schedule->gate = gate;
}

bool schedule_is_suspended(const Schedule *schedule) {
    return schedule->is_suspending && !schedule->failed;
}

bool schedule_is_done(const Schedule *schedule, int action) {
    return schedule->nodes.items[action].is_done;
}

void schedule_shuffle(Schedule *schedule, uint64_t seed) {
    int *by_priority = schedule->by_priority.items;
    for (int priority = schedule->nodes.count - 1; priority >= 0; priority--) {
        int *drawn = &by_priority[shuffle_next(&seed) % (uint64_t)(priority + 1)];
        int id = *drawn;
        *drawn = by_priority[priority];
        by_priority[priority] = id;
        schedule->nodes.items[id].priority = priority;
    }
}

int schedule_concurrency(const Schedule *schedule, int queue) {
    return (int)smaller(schedule->queues.items[queue].width, schedule->queues.items[queue].pieces);
}

void schedule_observe(Schedule *schedule, ActionObserver observer, void *context) {
    schedule->observer_context = context;
    schedule->observer = observer;
}

const atomic_bool *schedule_failed(const Schedule *schedule) {
    return &schedule->failed;
}

Error schedule_error(Schedule *schedule) {
    SCOPED_LOCK(&schedule->lock);
    return schedule->error;
}

int schedule_action_count(const Schedule *schedule) {
    return schedule->nodes.count;
}

double schedule_total_weight(const Schedule *schedule) {
    return schedule->total_weight;
}

Interval schedule_interval(const Schedule *schedule, int action) {
    return schedule->nodes.items[action].time;
}

static void push_ready(Schedule *schedule, int action) {
    ActionNode *node = &schedule->nodes.items[action];
    WorkQueue *queue = &schedule->queues.items[node->action.queue];
    node->is_blocked =
        node->action.is_due && !node->action.is_due(node->action.context, node->action.subject);
    if (node->is_blocked)
        return;
    heap_push(&queue->ready, node->priority);
    node->is_deferred = false;
    schedule->active++;
    pthread_cond_broadcast(&queue->wake);
}

void schedule_recheck(Schedule *schedule, int action) {
    SCOPED_LOCK(&schedule->lock);
    if (schedule->nodes.items[action].is_blocked) {
        push_ready(schedule, action);
        pthread_cond_signal(&schedule->unblocked);
    }
}

void schedule_reopen(Schedule *schedule) {
    SCOPED_LOCK(&schedule->lock);
    for (int id = 0; id < schedule->nodes.count; id++)
        if (schedule->nodes.items[id].is_deferred)
            push_ready(schedule, id);
    pthread_cond_signal(&schedule->unblocked);
}

static bool is_over(const Schedule *schedule) {
    return schedule->failed || schedule->unfinished == 0 ||
           (schedule->is_suspending && schedule->active == 0);
}

static bool must_defer(Schedule *schedule, const ActionNode *node) {
    const Gate *gate = &schedule->gate;
    int id = (int)(node - schedule->nodes.items);
    if (node->is_enclosed || !gate->admits)
        return false;
    if (!gate->suspends)
        return node->pieces_begun == 0 && !gate->admits(gate->context, id);
    // Something gets done between two suspensions, however often they are due.
    if (!schedule->is_suspending && schedule->has_advanced)
        schedule->is_suspending = !gate->admits(gate->context, id);
    return schedule->is_suspending;
}

static void wake_all(Schedule *schedule) {
    LIST_EACH(queue, schedule->queues)
        pthread_cond_broadcast(&queue->wake);
    pthread_cond_broadcast(&schedule->ended);
    pthread_cond_signal(&schedule->unblocked);
}

static void fail(Schedule *schedule, Status status, const Error *error) {
    if (!schedule->failed) {
        schedule->status = status;
        schedule->error = *error;
    }
    schedule->failed = true;
    wake_all(schedule);
}

void schedule_interrupt(Schedule *schedule) {
    SCOPED_LOCK(&schedule->lock);
    fail(schedule, STATUS_MACHINE, &stopped);
}

static void arm(ActionNode *node) {
    node->is_blocked = false;
    node->waiting_for = node->predecessor_count;
    node->pieces_begun = node->pieces_done = 0;
}

// A first boundary that skips its body releases the successors of the last one, and a last
// boundary that repeats releases those of the first.
static void complete(Schedule *schedule, int id, bool enters) {
    ActionNode *nodes = schedule->nodes.items;
    int other = nodes[id].other_boundary;
    nodes[id].time.seconds += system_seconds() - nodes[id].began;
    schedule->has_advanced |= other <= id;
    if (enters ? other <= id : other > id) {
        for (int inner = other; inner <= id; inner++)
            arm(&nodes[inner]);
        schedule->unfinished += id - other;
        bool starts_over =
            other == id || (enters && schedule->gate.admits && !nodes[other].is_enclosed);
        id = other;
        if (starts_over) {
            push_ready(schedule, id);
            return;
        }
    }
    nodes[id].is_done = true;
    LIST_EACH(successor, nodes[id].successors)
        if (--nodes[*successor].waiting_for == 0)
            push_ready(schedule, *successor);
    schedule->unfinished--;
}

// Is called with the lock held, and lets go of it while the action's own code runs.
static void run_piece(Schedule *schedule, WorkQueue *queue, ActionNode *node) {
    Action *action = &node->action;
    bool enters = false;
    ActionPiece piece = {action->subject, node->pieces_begun++, &schedule->failed, &enters};
    if (piece.index == 0)
        node->began = system_seconds();
    if (node->time.start == 0)
        node->time.start = node->began;
    if (node->pieces_begun == action->pieces)
        heap_pop(&queue->ready);
    else
        schedule->active++;
    Error error;
    pthread_mutex_unlock(&schedule->lock);
    Status status = action->run ? action->run(action->context, &piece, &error) : STATUS_OK;
    pthread_mutex_lock(&schedule->lock);
    bool last = status == STATUS_OK && ++node->pieces_done == action->pieces;
    bool runs_again = enters && node == &schedule->nodes.items[node->other_boundary];
    schedule->weight_done += runs_again ? 0 : action->weight / (double)action->pieces;
    if (last && action->finish) {
        pthread_mutex_unlock(&schedule->lock);
        status = action->finish(action->context, action->subject, &error);
        pthread_mutex_lock(&schedule->lock);
    }
    int id = (int)(node - schedule->nodes.items);
    if (last && status == STATUS_OK && schedule->observer && !schedule->failed)
        status = schedule->observer(schedule->observer_context, id, enters, &error);
    if (status != STATUS_OK)
        fail(schedule, status, &error);
    else if (last)
        complete(schedule, id, enters);
}

static void run_next(Schedule *schedule, WorkQueue *queue) {
    ActionNode *node = &schedule->nodes.items[schedule->by_priority.items[queue->ready.items[0]]];
    node->is_deferred = must_defer(schedule, node);
    if (node->is_deferred)
        heap_pop(&queue->ready);
    else
        run_piece(schedule, queue, node);
    schedule->active--;
    if (is_over(schedule))
        wake_all(schedule);
}

static void *work(void *argument) {
    WorkQueue *queue = argument;
    Schedule *schedule = queue->schedule;
    SCOPED_LOCK(&schedule->lock);
    while (!is_over(schedule)) {
        if (queue->ready.count > 0)
            run_next(schedule, queue);
        else
            pthread_cond_wait(&queue->wake, &schedule->lock);
    }
    return NULL;
}

// Queues the actions that wait for no other, or those that a suspension has deferred.
static void begin(Schedule *schedule) {
    LIST_EACH(queue, schedule->queues)
        queue->ready.items = queue->slots.items;
    for (int id = 0; id < schedule->nodes.count; id++) {
        const ActionNode *node = &schedule->nodes.items[id];
        if (schedule->has_begun ? node->is_deferred : node->waiting_for == 0)
            push_ready(schedule, id);
    }
    schedule->has_begun = true;
    schedule->has_advanced = schedule->is_suspending = false;
}

// No queue gets more threads than it has pieces.
static void start_workers(Schedule *schedule) {
    schedule->threads.count = 0;
    for (int queue = 0; queue < schedule->queues.count; queue++) {
        for (int i = 0; !schedule->failed && i < schedule_concurrency(schedule, queue); i++) {
            Error error;
            pthread_t *thread = &schedule->threads.items[schedule->threads.count];
            if (system_start_thread(thread, work, &schedule->queues.items[queue], &error) ==
                STATUS_OK)
                schedule->threads.count++;
            else
                fail(schedule, STATUS_MACHINE, &error);
        }
    }
}

static void await_end(Schedule *schedule, Progress progress) {
    while (!is_over(schedule)) {
        struct timespec until = system_deadline(CLOCK_REALTIME, PROGRESS_SECONDS);
        if (pthread_cond_timedwait(&schedule->ended, &schedule->lock, &until) != ETIMEDOUT)
            continue;
        if (progress.stop && *progress.stop)
            fail(schedule, STATUS_MACHINE, &stopped);
        if (!progress.show)
            continue;
        double share =
            schedule->total_weight > 0 ? schedule->weight_done / schedule->total_weight : 0;
        pthread_mutex_unlock(&schedule->lock);
        progress.show(progress.context, share, "");
        pthread_mutex_lock(&schedule->lock);
    }
}

// Lets go of the lock, and gives how the run has ended.
static Status end(Schedule *schedule, Error *error) {
    Status status = schedule->status;
    if (status != STATUS_OK)
        *error = schedule->error;
    pthread_mutex_unlock(&schedule->lock);
    return status;
}

Status schedule_run(Schedule *schedule, Progress progress, Error *error) {
    pthread_mutex_lock(&schedule->lock);
    begin(schedule);
    start_workers(schedule);
    await_end(schedule, progress);
    Status status = end(schedule, error);
    LIST_EACH(thread, schedule->threads)
        pthread_join(*thread, NULL);
    return status;
}

// The queue that has the ready action that goes first.
static WorkQueue *next_queue(const Schedule *schedule) {
    WorkQueue *next = NULL;
    LIST_EACH(queue, schedule->queues)
        if (queue->ready.count > 0 && (!next || queue->ready.items[0] < next->ready.items[0]))
            next = queue;
    return next;
}

Status schedule_run_serially(Schedule *schedule, Error *error) {
    pthread_mutex_lock(&schedule->lock);
    begin(schedule);
    while (!is_over(schedule)) {
        WorkQueue *queue = next_queue(schedule);
        if (queue)
            run_next(schedule, queue);
        else
            pthread_cond_wait(&schedule->unblocked, &schedule->lock);
    }
    return end(schedule, error);
}
