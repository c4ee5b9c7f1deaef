#include "exec/action_graph.h"

#include "base/system.h"
#include "exec/queues.h"

// Between devices a piece is one call, which has to be long beside the time that a call takes.
#define LINK_PIECE_BYTES (32 * MIB)

static Place source_of(const RunState *run, const Task *task) {
    return place_of_buffer(run->plan, task->operands[0].view.buffer);
}

static Place destination_of(const RunState *run, const Task *task) {
    return place_of_buffer(run->plan, task->results[0].view.buffer);
}

int transfer_link(const RunState *run, const Task *task) {
    if (task->kind != TASK_TRANSFER)
        return NO_LINK;
    int to = destination_of(run, task).device;
    int from = source_of(run, task).device;
    return to >= 0 && from >= 0 && to != from && resources_own_device(run->resources, to) &&
                   resources_own_device(run->resources, from)
               ? resources_link(run->resources, to, from)
               : NO_LINK;
}

static int64_t transfer_piece_bytes(const RunState *run, const Task *task) {
    return transfer_link(run, task) != NO_LINK ? LINK_PIECE_BYTES
                                               : piece_bytes(task_moved_bytes(run->plan, task));
}

// The bytes that one worker moves, from `start` on in the task's.
typedef struct TransferPiece {
    RunState *run;
    const Task *task;
    int64_t start, length;
} TransferPiece;

static Status fill_from_spilled(void *context, int64_t offset, void *bytes, int64_t length,
                                Error *error) {
    const TransferPiece *piece = context;
    Place from = source_of(piece->run, piece->task);
    from.offset += piece->start + offset;
    return resources_copy_spilled(piece->run->resources, from, bytes, length, false, error);
}

static Status drain_to_destination(void *context, int64_t offset, void *bytes, int64_t length,
                                   Error *error) {
    const TransferPiece *piece = context;
    Resources *resources = piece->run->resources;
    Place to = destination_of(piece->run, piece->task);
    to.offset += piece->start + offset;
    return to.device < 0 ? resources_copy_spilled(resources, to, bytes, length, true, error)
                         : resources_write(resources, to, length, fill_from_memory, bytes, error);
}

static Status drain_to_sink(void *context, int64_t offset, void *bytes, int64_t length,
                            Error *error) {
    const TransferPiece *piece = context;
    const Sink *sink = piece->run->sink;
    return sink->accept(sink->context, piece->task, piece->start + offset, bytes, length, error);
}

static Status move(TransferPiece *piece, Error *error) {
    RunState *run = piece->run;
    Resources *resources = run->resources;
    const View *source = &piece->task->operands[0].view;
    if (piece->task->kind == TASK_WRITE)
        return run_read(run, source, piece->start, piece->length, drain_to_sink, piece, error);
    Place to = destination_of(run, piece->task);
    Place from = source_of(run, piece->task);
    // A transfer copies all of the buffer, whatever the view.
    if (to.device < 0 || !run_owns_buffer(run, source->buffer))
        return run_read(run, &(View){.buffer = source->buffer}, piece->start, piece->length,
                        drain_to_destination, piece, error);
    to.offset += piece->start;
    from.offset += piece->start;
    if (from.device < 0)
        return resources_write(resources, to, piece->length, fill_from_spilled, piece, error);
    int link = transfer_link(run, piece->task);
    if (link != NO_LINK && resources->routes[link] != ROUTE_DIRECT)
        return staging_download(&resources->staging, from, piece->length,
                                (DownloadTarget){.to = to}, error);
    return resources->backend->copy_directly(resources->session, to, from, piece->length, error);
}

static Status run_piece(void *context, const ActionPiece *piece, Error *error) {
    RunState *run = context;
    const Task *task = &run->plan->tasks.items[piece->subject];
    int64_t size = transfer_piece_bytes(run, task);
    int64_t start = piece->index * size;
    int64_t length = smaller(size, task_moved_bytes(run->plan, task) - start);
    double began = run_begin_work(run, task->kind);
    Status status = move(&(TransferPiece){run, task, start, length}, error);
    run_end_work(run, task->kind, (Interval){began, system_seconds() - began});
    return status;
}

static int queue_of(const RunState *run, const Task *task) {
    if (task->kind == TASK_WRITE)
        return QUEUE_WRITE;
    if (destination_of(run, task).device < 0)
        return QUEUE_SPILL;
    return source_of(run, task).device < 0 ? QUEUE_RESTORE
                                           : device_queue(task->device, QUEUE_RECEIVE);
}

Action transfer_action(RunState *run, int id) {
    const Task *task = &run->plan->tasks.items[id];
    int64_t pieces = divide_up(task_moved_bytes(run->plan, task), transfer_piece_bytes(run, task));
    return (Action){queue_of(run, task), id, larger(pieces, 1), run_piece, .context = run};
}
