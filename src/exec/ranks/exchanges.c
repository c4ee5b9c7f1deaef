// Finds the exchanges of a run, and makes their actions.
#include "exec/ranks/rank_run_state.h"

#include "exec/queues.h"

#include <stdlib.h>
#include <string.h>

static RankCopy copy_of(const Plan *plan, const Task *transfer) {
    return (RankCopy){place_of_buffer(plan, transfer->results[0].view.buffer),
                      place_of_buffer(plan, transfer->operands[0].view.buffer),
                      task_moved_bytes(plan, transfer)};
}

static bool is_direct(const RankRun *self, const Task *task) {
    if (task->kind != TASK_TRANSFER || !self->target->has_direct_rank_copies)
        return false;
    RankCopy copy = copy_of(self->run->plan, task);
    const int *rank_of = self->target->rank_of;
    return copy.to.device >= 0 && copy.from.device >= 0 &&
           rank_of[copy.to.device] != rank_of[copy.from.device];
}

// A broadcast is a call of the whole communicator.
static bool can_broadcast(const RankRun *self) {
    uint64_t ranks = 0;
    int devices = 0;
    for (int device = 0; device < self->reservation->device_count; device++) {
        devices += self->reservation->is_used[device];
        ranks |= self->reservation->is_used[device] ? rank_bit(self->target->rank_of[device]) : 0;
    }
    return devices > 2 && devices == self->ranks->count && ranks == ranks_all(self->ranks);
}

// Whether a later transfer of the same buffer could as well be in the place of the first. Then
// waiting for it makes no cycle.
static bool may_join(const Plan *plan, int first, int later) {
    const Task *head = &plan->tasks.items[first];
    const Task *task = &plan->tasks.items[later];
    return !LIST_ANY(earlier, task->after, *earlier >= first) && task->body == head->body &&
           task->level == head->level &&
           task_moved_bytes(plan, task) == task_moved_bytes(plan, head);
}

static int add_exchange(RankRun *self, RankExchange exchange) {
    Exchanges *exchanges = &self->exchanges;
    exchange.task = NO_TASK;
    LIST_PUSH(self->run->arena, exchanges->list, exchange);
    return exchanges->list.count - 1;
}

static void add_party(RankRun *self, int index, int task) {
    RankExchange *exchange = &self->exchanges.list.items[index];
    self->exchanges.of_task[task] = index;
    exchange->ranks |= rank_bit(self->base.task_owner[task]);
    exchange->parties++;
    if (run_owns_task(self->run, task))
        exchange->task = task;
}

// `next` goes by task, and gives the next direct transfer from the same buffer.
static void add_transfer(RankRun *self, int first, const int *next, bool may_broadcast) {
    const Plan *plan = self->run->plan;
    RankCopy copy = copy_of(plan, &plan->tasks.items[first]);
    uint64_t sender = rank_bit(self->target->rank_of[copy.from.device]);
    uint64_t reached = sender;
    int tasks[RANKS_MAX];
    int count = 0;
    for (int id = first; may_broadcast && id != NO_TASK; id = next[id]) {
        uint64_t receiver = rank_bit(self->base.task_owner[id]);
        if ((reached & receiver) || self->exchanges.of_task[id] != NO_EXCHANGE ||
            !may_join(plan, first, id))
            break;
        reached |= receiver;
        tasks[count++] = id;
    }
    copy.is_broadcast = may_broadcast && reached == self->members;
    copy.to = copy.is_broadcast ? copy.from : copy.to;
    int index = add_exchange(self, (RankExchange){.ranks = sender, .copy = copy});
    for (int i = 0; i < (copy.is_broadcast ? count : 1); i++)
        add_party(self, index, copy.is_broadcast ? tasks[i] : first);
    RankExchange *exchange = &self->exchanges.list.items[index];
    if (exchange->task != NO_TASK)
        exchange->copy.to = copy_of(plan, &plan->tasks.items[exchange->task]).to;
}

static bool is_in_this_run(const RankRun *self, int id) {
    return self->run->plan->tasks.items[id].level >= self->run->level &&
           !resume_skips(self->run->resume, id);
}

static bool is_exchanged(const RankRun *self, int id) {
    return is_direct(self, &self->run->plan->tasks.items[id]) && is_in_this_run(self, id);
}

// `first` is its first member.
static void add_distributed_call(RankRun *self, int first) {
    const Plan *plan = self->run->plan;
    int index = add_exchange(
        self, (RankExchange){.is_collective = true, .may_be_held = !plan->tasks.items[first].body});
    for (int device = 0; device < plan->machine.device_count; device++)
        add_party(self, index, first + device);
}

static const int *next_from_same_buffer(const RankRun *self) {
    const Plan *plan = self->run->plan;
    int *next = ARENA_NEW(self->run->arena, int, plan->tasks.count);
    int *latest = ARENA_NEW(self->run->arena, int, plan->buffers.count); // plus one
    for (int id = plan->tasks.count - 1; id >= 0; id--) {
        if (!is_exchanged(self, id))
            continue;
        int *later = &latest[plan->tasks.items[id].operands[0].view.buffer];
        next[id] = *later > 0 ? *later - 1 : NO_TASK;
        *later = id + 1;
    }
    return next;
}

void exchanges_find(RankRun *self) {
    const Plan *plan = self->run->plan;
    Exchanges *exchanges = &self->exchanges;
    *exchanges = (Exchanges){.of_task = ARENA_NEW(self->run->arena, int, plan->tasks.count)};
    for (int id = 0; id < plan->tasks.count; id++)
        exchanges->of_task[id] = NO_EXCHANGE;
    const int *next = next_from_same_buffer(self);
    bool may_broadcast = can_broadcast(self);
    for (int id = 0; id < plan->tasks.count; id++) {
        if (exchanges->of_task[id] != NO_EXCHANGE)
            continue;
        if (is_exchanged(self, id))
            add_transfer(self, id, next, may_broadcast);
        else if (plan->tasks.items[id].leaf == LEAF_DISTRIBUTED && is_in_this_run(self, id))
            add_distributed_call(self, id);
    }
}

static bool is_due(void *context, int subject) {
    const RankRun *self = context;
    return self->exchanges.list.items[subject].state != EXCHANGE_WAITING;
}

// It runs twice: to say that it is ready, and when the round has come.
static Status take_part(void *context, const ActionPiece *piece, Error *error) {
    RankRun *self = context;
    RankExchange *exchange = &self->exchanges.list.items[piece->subject];
    int granted = EXCHANGE_GRANTED;
    if (!atomic_compare_exchange_strong(&exchange->state, &granted, EXCHANGE_RUNNING)) {
        exchange->state = EXCHANGE_WAITING;
        *piece->enters = true;
        return server_send(self, rank_bit(RANK_LEADER),
                           (ServerRequest){REQUEST_READY, piece->subject}, error);
    }
    const Action *work = &exchange->work;
    ActionPiece own = {work->subject, 0, piece->failed, piece->enters};
    Status status = exchange->is_collective ? work->run(work->context, &own, error) : STATUS_OK;
    exchange->state = EXCHANGE_IDLE;
    return status;
}

Action exchanges_action(RankRun *self, int exchange, Action work) {
    self->exchanges.list.items[exchange].work = work;
    return (Action){work.queue, exchange, 1, take_part, .context = self, .is_due = is_due};
}

void exchanges_add_times(RankRun *self) {
    SessionReport *report = &self->reports[self->base.rank];
    LIST_EACH(exchange, self->exchanges.list) {
        if (exchange->task == NO_TASK || exchange->is_collective)
            continue;
        self->run->outcome->tasks[exchange->task] = exchange->time;
        report->rank_copies += exchange->copies;
        report->rank_broadcast_copies += exchange->copy.is_broadcast ? exchange->copies : 0;
    }
}

static bool needs_network(const RankRun *self) {
    return self->target->backend->network &&
           LIST_ANY(task, self->run->plan->tasks,
                    is_direct(self, task) || task->leaf == LEAF_DISTRIBUTED);
}

static Status join_network(RankRun *self, const DeviceNetwork *network, Error *error) {
    Envelope envelope = rank_run_envelope(self, TAG_NETWORK_ID);
    NetworkId id;
    if (rank_run_leads(self)) {
        TRY(network->make_id(&id, error));
        TRY(ranks_send_to_each(self->ranks, self->members, envelope, &id, sizeof id, error));
    }
    Message *message = NULL;
    TRY(ranks_receive(self->ranks, envelope, schedule_failed(self->schedule), &message, error));
    memcpy(&id, message->bytes, sizeof id);
    free(message);
    self->has_joined = true;
    return network->join(self->run->resources->session, &id, self->reservation->is_used, error);
}

static Status connect_ranks(void *context, const ActionPiece *piece, Error *error) {
    RankRun *self = context;
    if (!needs_network(self))
        return STATUS_OK;
    const DeviceNetwork *network = self->target->backend->network;
    Status status = self->has_joined ? STATUS_OK : join_network(self, network, error);
    if (status == STATUS_OK)
        status = network->connect(self->run->resources->session, self->exchanges.links, error);
    if (status != STATUS_OK && !*piece->failed)
        error_add_context(error, "connecting the ranks (LAPIPE_NO_NCCL=1 does without NCCL)");
    return status;
}

// One copy for each pair of devices between which this rank copies in any run of the plan.
static RankCopies list_links(const RankRun *self) {
    const RunState *run = self->run;
    const bool *is_own = self->base.local.is_used;
    int devices = self->reservation->device_count;
    bool *is_listed = ARENA_NEW(run->arena, bool, devices *devices);
    LIST(RankCopy) links = {0};
    int sender = 0; // of a broadcast: any will do that all ranks agree on
    LIST_EACH(task, run->plan->tasks) {
        if (!is_direct(self, task))
            continue;
        RankCopy copy = copy_of(run->plan, task);
        bool *listed = &is_listed[resources_link(run->resources, copy.to.device, copy.from.device)];
        if (!*listed && (is_own[copy.to.device] || is_own[copy.from.device]))
            LIST_PUSH(run->arena, links, copy);
        *listed = true;
        sender = copy.from.device;
    }
    for (int device = 0; device < devices; device++)
        if (is_own[device] && can_broadcast(self))
            LIST_PUSH(run->arena, links, ((RankCopy){{device}, {sender}, .is_broadcast = true}));
    return (RankCopies){links.items, links.count};
}

// A resumed run needs it too, since the leader then writes into the memories of all.
Action exchanges_connection(RankHook *rank_hook) {
    RankRun *self = (RankRun *)rank_hook;
    if (!needs_network(self) && !self->run->resume)
        return (Action){0};
    self->exchanges.links = list_links(self);
    int index = add_exchange(self, (RankExchange){.ranks = self->members,
                                                  .parties = __builtin_popcountll(self->members),
                                                  .is_collective = true});
    return exchanges_action(self, index,
                            (Action){QUEUE_CONNECT, .run = connect_ranks, .context = self});
}
