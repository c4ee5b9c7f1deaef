// Segments as CUDA Graphs. A segment is captured from one stream, whose dependencies are set to
// each task's own before the task is enqueued; so the graph has the plan's edges, not the stream's.
#include "base/system.h"
#include "exec/cuda/session.h"

#include <stdlib.h>

typedef LIST(cudaGraphNode_t) GraphNodes;

typedef struct Capture {
    Arena arena;
    Session *session;
    const Segment *segment;
    Device *device;
    GraphNodes *tails; // by task of the segment: the nodes after which it is done
} Capture;

static Status enqueue_work(Session *session, Device *device, int id, cudaStream_t stream,
                           Error *error) {
    Bound bound = {session->plan, &session->plan->tasks.items[id], device->memory};
    if (session->tasks[id].kernel)
        return programs_enqueue(session, &bound, session->tasks[id].kernel, stream, error);
    return device->libraries->enqueue(device->handles, &bound, stream, error);
}

// The caller holds the handles' lock, for a whole segment: a library call that waits for the device
// would spoil a capture in progress on another thread.
static Status enqueue(Session *session, Device *device, int id, cudaStream_t stream, Error *error) {
    const TaskState *state = &session->tasks[id];
    unsigned flags = stream == device->capturing ? cudaEventRecordExternal : cudaEventRecordDefault;
    if (state->began)
        CUDA_TRY(cudaEventRecordWithFlags(state->began, stream, flags));
    Status status = enqueue_work(session, device, id, stream, error);
    if (status != STATUS_OK) {
        error_add_context(error, "step '%s'", session->plan->tasks.items[id].step);
        return status;
    }
    if (state->ended)
        CUDA_TRY(cudaEventRecordWithFlags(state->ended, stream, flags));
    return STATUS_OK;
}

static void add_tail(Capture *capture, GraphNodes *nodes, int id) {
    if (id < capture->segment->first)
        return;
    LIST_EACH(node, capture->tails[id - capture->segment->first]) {
        bool known = false;
        LIST_EACH(other, *nodes)
            known |= *other == *node;
        if (!known)
            LIST_PUSH(&capture->arena, *nodes, *node);
    }
}

static Status capture_tasks(void *context, Error *error) {
    Capture *capture = context;
    const Segment *segment = capture->segment;
    Device *device = capture->device;
    capture->tails = ARENA_NEW(&capture->arena, GraphNodes, (size_t)segment->count);
    int last_sharing = NO_TASK;
    for (int id = segment->first; id < segment->first + segment->count; id++) {
        const Task *task = &capture->session->plan->tasks.items[id];
        GraphNodes before = {0};
        LIST_EACH(earlier, task->after)
            add_tail(capture, &before, *earlier);
        if (task->primitive != PRIMITIVE_PROGRAM && device->libraries->shares_state(task)) {
            add_tail(capture, &before, last_sharing);
            last_sharing = id;
        }
        CUDA_TRY(capture_set_tail(device->capturing, before.items, (size_t)before.count));
        TRY(enqueue(capture->session, device, id, device->capturing, error));
        const cudaGraphNode_t *nodes = NULL;
        size_t count = 0;
        CUDA_TRY(capture_get_tail(device->capturing, &nodes, &count));
        for (size_t i = 0; i < count; i++)
            LIST_PUSH(&capture->arena, capture->tails[id - segment->first], nodes[i]);
    }
    return STATUS_OK;
}

// Leaves `*graph` NULL if a library cannot be captured, which NVIDIA does not promise of cuSOLVER.
static Status capture_segment(Session *session, const Segment *segment, cudaGraph_t *graph,
                              Error *error) {
    Capture capture = {
        .session = session, .segment = segment, .device = &session->devices[segment->device]};
    CUDA_TRY(cudaStreamBeginCapture(capture.device->capturing, cudaStreamCaptureModeRelaxed));
    Status status = arena_run(&capture.arena, capture_tasks, &capture, error);
    arena_release(&capture.arena);
    cudaError_t ended = cudaStreamEndCapture(capture.device->capturing, graph);
    if (ended != cudaErrorStreamCaptureInvalidated)
        return status != STATUS_OK ? status : cuda_status(ended, "cudaStreamEndCapture", error);
    (void)cudaGetLastError();
    *graph = NULL;
    pthread_mutex_lock(&session->lock);
    session->notice =
        (Label){"a segment could not be captured as a CUDA Graph, and ran call by call"};
    pthread_mutex_unlock(&session->lock);
    return STATUS_OK;
}

static Status instantiate(Session *session, int index, cudaGraph_t graph, Error *error) {
    cudaStream_t stream = session->devices[session->plan->segments.items[index].device].capturing;
    CUDA_TRY(cudaGraphInstantiate(&session->graphs[index], graph, 0));
    session->instantiations++;
    CUDA_TRY(cudaGraphUpload(session->graphs[index], stream));
    CUDA_TRY(cudaStreamSynchronize(stream));
    return STATUS_OK;
}

Status segments_prepare(Session *session, int index, Error *error) {
    const Segment *segment = &session->plan->segments.items[index];
    Device *device = &session->devices[segment->device];
    CUDA_TRY(cudaSetDevice(device->ordinal));
    for (int id = segment->first; id < segment->first + segment->count; id++) {
        if (task_is_timed(&session->plan->tasks.items[id])) {
            CUDA_TRY(cudaEventCreate(&session->tasks[id].began));
            CUDA_TRY(cudaEventCreate(&session->tasks[id].ended));
        }
    }
    const Task *first = &session->plan->tasks.items[segment->first];
    if (primitives[first->primitive]->uncaptured || getenv("LAPIPE_NO_GRAPHS"))
        return STATUS_OK;
    cudaGraph_t graph = NULL;
    pthread_mutex_lock(&device->handles_lock);
    Status status = capture_segment(session, segment, &graph, error);
    pthread_mutex_unlock(&device->handles_lock);
    if (!graph)
        return status;
    if (status == STATUS_OK)
        status = instantiate(session, index, graph, error);
    cudaError_t destroyed = cudaGraphDestroy(graph);
    return status != STATUS_OK ? status : cuda_status(destroyed, "cudaGraphDestroy", error);
}

static Status seconds_between(cudaEvent_t first, cudaEvent_t second, double *seconds,
                              Error *error) {
    float milliseconds = 0;
    CUDA_TRY(cudaEventElapsedTime(&milliseconds, first, second));
    *seconds = milliseconds / 1e3;
    return STATUS_OK;
}

static Status enqueue_uncaptured(Session *session, const Segment *segment, Error *error) {
    Device *device = &session->devices[segment->device];
    Status status = STATUS_OK;
    pthread_mutex_lock(&device->handles_lock);
    for (int id = segment->first; id < segment->first + segment->count && status == STATUS_OK; id++)
        status = enqueue(session, device, id, device->running, error);
    pthread_mutex_unlock(&device->handles_lock);
    return status;
}

Status segments_run(Session *session, int index, Interval *whole, Interval *tasks, Error *error) {
    const Segment *segment = &session->plan->segments.items[index];
    Device *device = &session->devices[segment->device];
    int end = segment->first + segment->count;
    CUDA_TRY(cudaSetDevice(device->ordinal));
    whole->start = system_seconds();
    CUDA_TRY(cudaEventRecord(device->began, device->running));
    if (session->graphs[index]) {
        CUDA_TRY(cudaGraphLaunch(session->graphs[index], device->running));
        session->launches++;
    } else {
        TRY(enqueue_uncaptured(session, segment, error));
    }
    CUDA_TRY(cudaEventRecord(device->ended, device->running));
    CUDA_TRY(cudaEventSynchronize(device->ended));
    for (int id = segment->first; id < end; id++) {
        const TaskState *state = &session->tasks[id];
        if (!state->began)
            continue;
        TRY(seconds_between(device->began, state->began, &tasks[id].start, error));
        TRY(seconds_between(state->began, state->ended, &tasks[id].seconds, error));
        tasks[id].start += whole->start;
    }
    return seconds_between(device->began, device->ended, &whole->seconds, error);
}

void segments_release(Session *session) {
    for (int index = 0; session->graphs && index < session->plan->segments.count; index++)
        if (session->graphs[index])
            cudaGraphExecDestroy(session->graphs[index]);
    for (int id = 0; session->tasks && id < session->plan->tasks.count; id++) {
        if (session->tasks[id].began)
            cudaEventDestroy(session->tasks[id].began);
        if (session->tasks[id].ended)
            cudaEventDestroy(session->tasks[id].ended);
    }
}
