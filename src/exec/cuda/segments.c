// Prepares and runs segments: as CUDA Graphs, or call by call where that cannot be.
#include "base/system.h"
#include "exec/cuda/ranges.h"
#include "exec/cuda/session.h"
#include "exec/outcome.h"

#include <stdlib.h>

static Status enqueue_work(Session *session, Device *device, int id, cudaStream_t stream,
                           Error *error) {
    Bound bound = {session->plan, &session->plan->tasks.items[id], device->memory};
    if (bound.task->leaf == LEAF_DISTRIBUTED)
        return distributed_run(session, &bound, stream, error);
    if (session->kernel_of[id])
        return programs_enqueue(session, &bound, session->kernel_of[id], stream, error);
    const Library *library = &device->libraries[library_of(bound.task)];
    return library->calls->enqueue(library->handles, &bound, stream, error);
}

static Status prepare_library(const Session *session, const Device *device, int id, Error *error) {
    Bound bound = {session->plan, &session->plan->tasks.items[id], device->memory};
    const Library *library = &device->libraries[library_of(bound.task)];
    if (session->kernel_of[id] || !library->handles || !library->calls->prepare)
        return STATUS_OK;
    Status status = library->calls->prepare(library->handles, &bound, error);
    if (status != STATUS_OK)
        error_add_context(error, "step '%s'", bound.task->step);
    return status;
}

// An event in a graph holds the device up for over a microsecond, so a task shares those of its
// segment where it can.
static EventPair events_of(const Device *device, const Segment *segment, int id) {
    return (EventPair){id == segment->first ? device->began : device->events[id].began,
                       segment->count == 1 ? device->ended : device->events[id].ended};
}

Status segments_enqueue(Session *session, const Segment *segment, int id, cudaStream_t stream,
                        Error *error) {
    const Task *task = &session->plan->tasks.items[id];
    Device *device = &session->devices[task->device];
    EventPair events = events_of(device, segment, id);
    unsigned flags = stream == device->capturing ? cudaEventRecordExternal : cudaEventRecordDefault;
    if (task_is_timed(task) && events.began != device->began)
        CUDA_TRY(cudaEventRecordWithFlags(events.began, stream, flags));
    range_begin(task->op, task->step);
    Status status = range_end(enqueue_work(session, device, id, stream, error));
    if (status != STATUS_OK) {
        error_add_context(error, "step '%s'", task->step);
        return status;
    }
    if (task_is_timed(task) && events.ended != device->ended)
        CUDA_TRY(cudaEventRecordWithFlags(events.ended, stream, flags));
    return STATUS_OK;
}

static void give_up_graph(Session *session, const Segment *segment) {
    (void)cudaGetLastError();
    // A fallback runs seldom, and then only once, so it loses nothing.
    const Task *first = &session->plan->tasks.items[segment->first];
    if (task_is_boundary(first) && plan_body_is_fallback(first->body))
        return;
    pthread_mutex_lock(&session->lock);
    session->notice =
        (Label){"a segment could not be captured as a CUDA Graph, and ran call by call"};
    pthread_mutex_unlock(&session->lock);
}

static bool is_body(const Session *session, const Segment *segment) {
    return task_is_boundary(&session->plan->tasks.items[segment->first]);
}

static bool has_conditional_nodes(const Session *session, const Segment *segment) {
    for (int id = segment->first; id < segment->first + segment->count; id++)
        if (session->plan->tasks.items[id].leaf == LEAF_MODULAR)
            return true;
    return is_body(session, segment);
}

// After a segment has been enqueued anew. What was enqueued for it before has ended, and will not
// be launched again as it was.
static void renew_host_workspaces(Device *device, SegmentState *state) {
    host_workspaces_free(state->host_workspaces);
    const Library *blas = &device->libraries[LIBRARY_BLAS];
    state->host_workspaces =
        blas->handles ? blas->calls->take_host_workspaces(blas->handles) : NULL;
}

static Status drop_graph(SegmentState *state, Error *error) {
    cudaGraphExec_t graph = state->graph;
    state->graph = NULL;
    if (graph)
        CUDA_TRY(cudaGraphExecDestroy(graph));
    return STATUS_OK;
}

// Whether an earlier plan's graph has taken on the new one's work. CUDA refuses if their nodes or
// edges differ, and a fault of any other kind shows again on instantiating.
static bool update(Session *session, int index, cudaGraph_t graph) {
    cudaGraphExec_t earlier = session->segments[index].graph;
    if (!earlier)
        return false;
    cudaGraphExecUpdateResultInfo outcome;
    if (cudaGraphExecUpdate(earlier, graph, &outcome) == cudaSuccess)
        return true;
    (void)cudaGetLastError();
    return false;
}

static Status instantiate(Session *session, int index, cudaGraph_t graph, Error *error) {
    cudaStream_t stream = session->devices[session->plan->segments.items[index].device].capturing;
    TRY(drop_graph(&session->segments[index], error));
    cudaError_t made = cudaGraphInstantiate(&session->segments[index].graph, graph, 0);
    // A library may have used a kind of node that no body can hold.
    if ((made == cudaErrorNotSupported || made == cudaErrorInvalidValue) &&
        has_conditional_nodes(session, &session->plan->segments.items[index])) {
        session->segments[index].graph = NULL;
        give_up_graph(session, &session->plan->segments.items[index]);
        return STATUS_OK;
    }
    TRY(cuda_status(made, "cudaGraphInstantiate", error));
    session->instantiations++;
    CUDA_TRY(cudaGraphUpload(session->segments[index].graph, stream));
    CUDA_TRY(cudaStreamSynchronize(stream));
    return STATUS_OK;
}

// What the libraries launch is not known, so their calls count too.
static bool may_launch_cooperatively(const Session *session, int id) {
    const Task *task = &session->plan->tasks.items[id];
    return task->bundle ? bundle_is_cooperative(task->bundle) : !session->kernel_of[id];
}

// Under MPS a conditional node may hold no cooperative launch. A body that lies within a bundle is
// no such node.
static bool is_barred_by_mps(const Session *session, const Segment *segment) {
    if (!session->devices[segment->device].uses_mps)
        return false;
    int node_end = NO_TASK;
    for (int id = segment->first; id < segment->first + segment->count; id++) {
        const Task *task = &session->plan->tasks.items[id];
        if (task->primitive == PRIMITIVE_BEGIN && !task->bundle)
            node_end = (int)larger(node_end, task->body->end);
        else if (id <= node_end && may_launch_cooperatively(session, id))
            return true;
    }
    return false;
}

// Each graph takes some of the device's memory, outside the plan's allocation. A thousand would use
// up the reserve, which the libraries also need. The segments of such a plan are long, and lose
// little without a graph.
static Status has_room_for_graph(const Session *session, int index, bool *has_room, Error *error) {
    enum { FEW_SEGMENTS = 32, LEAST_FREE_BYTES = 256 << 20 };
    size_t free_bytes = SIZE_MAX;
    if (index >= FEW_SEGMENTS && !is_body(session, &session->plan->segments.items[index]))
        CUDA_TRY(cudaMemGetInfo(&free_bytes, &(size_t){0}));
    *has_room = free_bytes >= LEAST_FREE_BYTES;
    return STATUS_OK;
}

Status segments_prepare(Session *session, int index, Error *error) {
    const Segment *segment = &session->plan->segments.items[index];
    Device *device = &session->devices[segment->device];
    SegmentState *state = &session->segments[index];
    CUDA_TRY(cudaSetDevice(device->ordinal));
    for (int id = segment->first; id < segment->first + segment->count; id++) {
        TRY(prepare_library(session, device, id, error));
        EventPair *events = &device->events[id];
        if (task_is_timed(&session->plan->tasks.items[id]) && !events->began) {
            CUDA_TRY(cudaEventCreate(&events->began));
            CUDA_TRY(cudaEventCreate(&events->ended));
        }
    }
    state->device = segment->device;
    const Task *first = &session->plan->tasks.items[segment->first];
    bool has_room = true;
    TRY(has_room_for_graph(session, index, &has_room, error));
    if (!has_room || first->needs_host || getenv("LAPIPE_NO_GRAPHS") ||
        is_barred_by_mps(session, segment))
        return drop_graph(state, error);
    cudaGraph_t graph = NULL;
    Status status = capture_segment(session, segment, &graph, error);
    renew_host_workspaces(device, state);
    if (!graph && status == STATUS_OK)
        give_up_graph(session, segment);
    if (!graph)
        return status != STATUS_OK ? status : drop_graph(state, error);
    if (status == STATUS_OK && !update(session, index, graph))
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

static Status enqueue_in_order(Session *session, const Segment *segment, RunControl control,
                               Error *error) {
    Device *device = &session->devices[segment->device];
    for (int id = segment->first; id < segment->first + segment->count;) {
        const Task *task = &session->plan->tasks.items[id];
        if (task->bundle && id == task->bundle->first) {
            TRY(bundles_run_uncaptured(session, segment, task->bundle, control, error));
            id += task->bundle->count - task->bundle->closes;
            continue;
        }
        if (!task_is_boundary(task)) {
            TRY(segments_enqueue(session, segment, id++, device->running, error));
            continue;
        }
        bool condition = false;
        Bound bound = {session->plan, task, device->memory};
        CUDA_TRY(cudaMemcpyAsync(&condition, bound_address(&bound, &task->operands[0]),
                                 sizeof condition, cudaMemcpyDeviceToHost, device->running));
        CUDA_TRY(cudaStreamSynchronize(device->running));
        id = boundary_next_task(task, condition, control);
    }
    return STATUS_OK;
}

Status segments_run(Session *session, int index, RunControl control, Interval *whole,
                    Interval *tasks, Error *error) {
    const Segment *segment = &session->plan->segments.items[index];
    Device *device = &session->devices[segment->device];
    int end = segment->first + segment->count;
    CUDA_TRY(cudaSetDevice(device->ordinal));
    bool is_polled = session->segments[index].graph && is_body(session, segment);
    if (is_polled)
        TRY(polling_begin(session, device, error));
    whole->start = system_seconds();
    if (session->segments[index].graph) {
        CUDA_TRY(cudaGraphLaunch(session->segments[index].graph, device->running));
        session->launches++;
    } else {
        CUDA_TRY(cudaEventRecord(device->began, device->running));
        Status status = enqueue_in_order(session, segment, control, error);
        renew_host_workspaces(device, &session->segments[index]);
        TRY(status);
    }
    CUDA_TRY(cudaEventRecord(device->ended, device->running));
    if (is_polled)
        TRY(polling_until_end(session, segment, control, error));
    CUDA_TRY(cudaEventSynchronize(device->ended));
    // The blocks of a bundle stop in the middle of an iteration, and what they leave must not be
    // taken for a fault.
    if (*control.stop)
        return error_set(error, STATUS_MACHINE, "stopped by a failure elsewhere");
    const Library *blas = &device->libraries[LIBRARY_BLAS];
    if (blas->handles)
        control.fallbacks->count =
            blas->calls->take_fallbacks(blas->handles, &control.fallbacks->task);
    for (int id = segment->first; id < end; id++) {
        EventPair events = events_of(device, segment, id);
        if (!task_is_timed(&session->plan->tasks.items[id]))
            continue;
        TRY(seconds_between(device->began, events.began, &tasks[id].start, error));
        TRY(seconds_between(events.began, events.ended, &tasks[id].seconds, error));
        tasks[id].start += whole->start;
    }
    return seconds_between(device->began, device->ended, &whole->seconds, error);
}

GpuLock segments_gpu_lock(const Session *session, int index) {
    if (!session->segments[index].graph)
        return GPU_LOCK_EXCLUSIVE;
    return is_body(session, &session->plan->segments.items[index]) ? GPU_LOCK_SHARED
                                                                   : GPU_LOCK_NONE;
}

// No update can take a graph to another device.
Status segments_drop_moved(Session *session, Error *error) {
    for (int index = 0; index < session->plan->segments.count; index++) {
        SegmentState *state = &session->segments[index];
        if (!state->graph || state->device == session->plan->segments.items[index].device)
            continue;
        CUDA_TRY(cudaSetDevice(session->devices[state->device].ordinal));
        TRY(drop_graph(state, error));
    }
    return STATUS_OK;
}

void segments_release(Session *session) {
    for (int index = 0; session->segments && index < session->reservation->segments; index++) {
        const SegmentState *state = &session->segments[index];
        if (!state->graph)
            continue;
        cudaSetDevice(session->devices[state->device].ordinal);
        cudaGraphExecDestroy(state->graph);
    }
}
