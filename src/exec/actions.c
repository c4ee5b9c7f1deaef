#include "exec/actions.h"

#include "exec/borders.h"
#include "exec/operands.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

// What a handler needs to know of the load or the write that it is part of.
typedef struct Move {
    Execution *execution;
    const Piece *piece;
    Load *load;
    const char *source;
} Move;

static Staging *staging_of(Execution *execution, int worker, int device) {
    return &execution->stagings.items[worker * execution->plan->machine.device_count + device];
}

// In the whole value.
static int64_t piece_start(const Piece *piece) {
    return piece->index * PIECE_BYTES;
}

static int64_t piece_length(const Piece *piece, int64_t bytes) {
    return smaller(PIECE_BYTES, bytes - piece_start(piece));
}

static Status fill_from_memory(void *context, int64_t offset, void *bytes, int64_t length,
                               Error *error) {
    (void)error;
    memcpy(bytes, ((const Move *)context)->source + offset, (size_t)length);
    return STATUS_OK;
}

static Status fill_from_file(void *context, int64_t offset, void *bytes, int64_t length,
                             Error *error) {
    const Move *move = context;
    return dataset_read_raw(move->load->source.dataset, move->load->descriptor,
                            piece_start(move->piece) + offset, length, bytes, error);
}

// `region` counts from the start of the value.
static Status upload(Move *move, Region region, Handler fill, Error *error) {
    region.offset += move->load->offset;
    return staging_upload(staging_of(move->execution, move->piece->worker, move->load->device),
                          region, fill, move, error);
}

static Status upload_region(void *context, const void *bytes, Region region, Error *error) {
    Move *move = context;
    if (*move->piece->failed)
        return error_set(error, STATUS_MACHINE, "the run was stopped");
    move->source = bytes;
    return upload(move, region, fill_from_memory, error);
}

static Status load_piece(Move *move, Error *error) {
    Load *load = move->load;
    Region region =
        region_contiguous(piece_start(move->piece), piece_length(move->piece, load->bytes));
    if (load->source.values) {
        move->source = (const char *)load->source.values + region.offset;
        return upload(move, region, fill_from_memory, error);
    }
    if (load->source.dataset->raw_offset == DATASET_NOT_RAW)
        return dataset_read_regions(load->source.dataset, upload_region, move, error);
    // Opened this late so that a job of many files has few open at once.
    pthread_mutex_lock(&move->execution->lock);
    Status status = load->descriptor < 0
                        ? dataset_open_raw(load->source.dataset, &load->descriptor, error)
                        : STATUS_OK;
    pthread_mutex_unlock(&move->execution->lock);
    return status == STATUS_OK ? upload(move, region, fill_from_file, error) : status;
}

// A file that fails ahead of its run is read again by that run, which is the one to report it.
static Status settle(Execution *execution, Load *load, Status status) {
    if (status == STATUS_OK || !load->is_ahead)
        return status;
    pthread_mutex_lock(&execution->lock);
    load->failed = true;
    pthread_mutex_unlock(&execution->lock);
    return STATUS_OK;
}

Status action_load_piece(void *context, const Piece *piece, Error *error) {
    Execution *execution = context;
    Move move = {execution, piece, &execution->loads.items[piece->subject]};
    return settle(execution, move.load, load_piece(&move, error));
}

Status action_finish_load(void *context, int subject, Error *error) {
    Execution *execution = context;
    Load *load = &execution->loads.items[subject];
    if (load->descriptor >= 0)
        close(load->descriptor);
    load->descriptor = -1;
    if (!load->source.dataset)
        return STATUS_OK;
    return settle(execution, load, dataset_check_unchanged(load->source.dataset, error));
}

Status action_copy_from_landing(void *context, const Piece *piece, Error *error) {
    Execution *execution = context;
    const Task *task = &execution->plan->tasks.items[piece->subject];
    return staging_copy_within(staging_of(execution, piece->worker, task->device),
                               operand_offset(execution->plan, &task->results[0].view),
                               execution->room->landings[task->dataset].offset,
                               (int64_t)task->bytes, error);
}

static Status drain_to_sink(void *context, int64_t offset, void *bytes, int64_t length,
                            Error *error) {
    const Move *move = context;
    const Sink *sink = move->execution->sink;
    const Task *task = &move->execution->plan->tasks.items[move->piece->subject];
    return sink->accept(sink->context, task->dataset, piece_start(move->piece) + offset, bytes,
                        length, error);
}

Status action_write_piece(void *context, const Piece *piece, Error *error) {
    Move move = {context, piece};
    const Task *task = &move.execution->plan->tasks.items[piece->subject];
    int64_t offset =
        operand_offset(move.execution->plan, &task->operands[0].view) + piece_start(piece);
    return staging_download(staging_of(move.execution, piece->worker, task->device), offset,
                            piece_length(piece, (int64_t)task->bytes), drain_to_sink, &move, error);
}

static Status drain_to_scalar(void *context, int64_t offset, void *bytes, int64_t length,
                              Error *error) {
    (void)offset;
    (void)length;
    (void)error;
    Scalar *scalar = context;
    *scalar = scalar_load(bytes, scalar->dtype);
    return STATUS_OK;
}

static Status fetch(Execution *execution, int worker, const View *view, Scalar *value,
                    Error *error) {
    const Plan *plan = execution->plan;
    value->dtype = view->dtype;
    return staging_download(staging_of(execution, worker, plan->buffers.items[view->buffer].device),
                            operand_offset(plan, view), dtype_size(view->dtype), drain_to_scalar,
                            value, error);
}

static Status inspect_checks(Execution *execution, const Segment *segment, int worker,
                             Error *error) {
    LIST_EACH(index, segment->checks) {
        const PlanCheck *check = &execution->plan->checks.items[*index];
        Scalar *values = execution->outcome->checks[*index].values;
        for (int i = 0; i < check->check.value_count; i++)
            TRY(fetch(execution, worker, &check->values[i], &values[i], error));
        if (check_is_fatal(&check->check, values)) {
            pthread_mutex_lock(&execution->lock);
            execution->outcome->fatal_check = *index;
            pthread_mutex_unlock(&execution->lock);
            return error_set(error, check->check.status, "%s", check->check.message);
        }
    }
    return STATUS_OK;
}

static void add_interval(Interval *total, Interval part) {
    total->start = total->start == 0 ? part.start : total->start;
    total->seconds += part.seconds;
}

static void record_times(Execution *execution, int index, Interval whole) {
    const Segment *segment = &execution->plan->segments.items[index];
    Outcome *outcome = execution->outcome;
    add_interval(&outcome->segments[index], whole);
    for (int id = segment->first; id < segment->first + segment->count; id++)
        if (task_is_timed(&execution->plan->tasks.items[id]))
            add_interval(&outcome->tasks[id], execution->latest[id]);
    double end = whole.start + whole.seconds;
    pthread_mutex_lock(&execution->lock);
    outcome->compute_seconds += fmax(0, end - fmax(execution->busy_until, whole.start));
    execution->busy_until = fmax(execution->busy_until, end);
    pthread_mutex_unlock(&execution->lock);
}

static bool begins_outermost_loop(const Task *task) {
    return task->primitive == PRIMITIVE_BEGIN && task->body->repeats && !task->body->parent;
}

Status action_run_segment(void *context, const Piece *piece, Error *error) {
    Execution *execution = context;
    const Segment *segment = &execution->plan->segments.items[piece->subject];
    const Task *first = &execution->plan->tasks.items[segment->first];
    Interval whole = {0};
    if (begins_outermost_loop(first))
        execution->loop = first->body;
    TRY(execution->backend->run(execution->session, piece->subject,
                                (Watch){piece->failed, execution->passes}, &whole,
                                execution->latest, error));
    if (begins_outermost_loop(first))
        execution->loop = NULL;
    record_times(execution, piece->subject, whole);
    return inspect_checks(execution, segment, piece->worker, error);
}

Status action_pass_border(void *context, const Piece *piece, Error *error) {
    Execution *execution = context;
    const Plan *plan = execution->plan;
    const Task *border = &plan->tasks.items[plan->segments.items[piece->subject].first];
    Scalar condition;
    TRY(fetch(execution, piece->worker, &border->operands[0].view, &condition, error));
    *piece->enters =
        border_enters(border, condition.value.integer, (Watch){piece->failed, execution->passes});
    if (border->body->repeats && !border->body->parent)
        execution->loop = *piece->enters ? border->body : NULL;
    return STATUS_OK;
}
