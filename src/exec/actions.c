#include "exec/actions.h"

#include "exec/borders.h"
#include "exec/operands.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

// What a handler needs to know of the move that it is part of.
typedef struct Move {
    Execution *execution;
    const Task *task;
    const Piece *piece;
    int64_t start; // of the piece, in the value
    const char *source;
} Move;

static Staging *staging_of(Execution *execution, int worker, int device) {
    return &execution->stagings.items[worker * execution->plan->machine.device_count + device];
}

static Move begin_move(void *context, const Piece *piece) {
    Execution *execution = context;
    return (Move){execution, &execution->plan->tasks.items[piece->subject], piece,
                  piece->index * PIECE_BYTES, NULL};
}

static int64_t piece_length(const Move *move) {
    return smaller(PIECE_BYTES, (int64_t)move->task->bytes - move->start);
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
    Execution *execution = move->execution;
    return dataset_read_raw(execution->inputs[move->task->dataset].dataset,
                            execution->descriptors[move->piece->subject], move->start + offset,
                            length, bytes, error);
}

// `region` counts from the start of the value.
static Status upload(Move *move, Region region, Handler fill, Error *error) {
    region.offset += operand_offset(move->execution->plan, &move->task->results[0].view);
    return staging_upload(staging_of(move->execution, move->piece->worker, move->task->device),
                          region, fill, move, error);
}

Status action_read_piece(void *context, const Piece *piece, Error *error) {
    Move move = begin_move(context, piece);
    Execution *execution = context;
    const InputSource *input = &execution->inputs[move.task->dataset];
    Region region = region_contiguous(move.start, piece_length(&move));
    if (input->values) {
        move.source = (const char *)input->values + move.start;
        return upload(&move, region, fill_from_memory, error);
    }
    // Opened this late so that a job of many files has few open at once.
    int *descriptor = &execution->descriptors[piece->subject];
    pthread_mutex_lock(&execution->lock);
    Status status =
        *descriptor < 0 ? dataset_open_raw(input->dataset, descriptor, error) : STATUS_OK;
    pthread_mutex_unlock(&execution->lock);
    return status == STATUS_OK ? upload(&move, region, fill_from_file, error) : status;
}

static Status upload_region(void *context, const void *bytes, Region region, Error *error) {
    Move *move = context;
    if (*move->piece->failed)
        return error_set(error, STATUS_MACHINE, "the run was stopped");
    move->source = bytes;
    return upload(move, region, fill_from_memory, error);
}

Status action_read_through_library(void *context, const Piece *piece, Error *error) {
    Move move = begin_move(context, piece);
    return dataset_read_regions(move.execution->inputs[move.task->dataset].dataset, upload_region,
                                &move, error);
}

Status action_finish_read(void *context, int subject, Error *error) {
    Execution *execution = context;
    const Dataset *dataset =
        execution->inputs[execution->plan->tasks.items[subject].dataset].dataset;
    if (execution->descriptors[subject] >= 0)
        close(execution->descriptors[subject]);
    execution->descriptors[subject] = -1;
    return dataset ? dataset_check_unchanged(dataset, error) : STATUS_OK;
}

static Status drain_to_sink(void *context, int64_t offset, void *bytes, int64_t length,
                            Error *error) {
    const Move *move = context;
    const Sink *sink = move->execution->sink;
    return sink->accept(sink->context, move->task->dataset, move->start + offset, bytes, length,
                        error);
}

Status action_write_piece(void *context, const Piece *piece, Error *error) {
    Move move = begin_move(context, piece);
    int64_t offset =
        operand_offset(move.execution->plan, &move.task->operands[0].view) + move.start;
    return staging_download(staging_of(move.execution, piece->worker, move.task->device), offset,
                            piece_length(&move), drain_to_sink, &move, error);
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
