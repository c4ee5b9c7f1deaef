// A segment as a CUDA Graph. It is captured from one stream, whose dependencies are set to each
// task's own before the task is enqueued; so the graph has the plan's edges, not the stream's. A
// body is a conditional node, and is captured into that node's graph in the same way, unless it
// lies within a bundle, which is one kernel node.
#include "exec/cuda/session.h"

typedef LIST(cudaGraphNode_t) GraphNodes;

typedef struct Capture {
    Arena arena;
    Session *session;
    const Segment *segment;
    Device *device;
    GraphNodes *tails; // by task of the segment: the nodes after which it is done
    bool refused;      // by a library
} Capture;

// The tasks that go into one graph.
typedef struct TaskRange {
    int first, end;
    cudaStream_t stream;
    cudaGraphConditionalHandle handle; // if they are a body's
    GraphNodes start;                  // what those with nothing before them follow
} TaskRange;

static Status capture_range(Capture *capture, TaskRange range, Error *error);

static GraphNodes *tail_of(const Capture *capture, int id) {
    return &capture->tails[id - capture->segment->first];
}

static void add_tail(Capture *capture, const TaskRange *range, GraphNodes *nodes, int id) {
    if (id < range->first)
        return;
    LIST_EACH(node, *tail_of(capture, id)) {
        if (!LIST_ANY(other, *nodes, *other == *node))
            LIST_PUSH(&capture->arena, *nodes, *node);
    }
}

static BoundaryLaunch boundary_of(const Capture *capture, int id,
                                  cudaGraphConditionalHandle handle) {
    const Session *session = capture->session;
    const Task *task = &session->plan->tasks.items[id];
    Bound bound = {session->plan, task, capture->device->memory};
    long long *loop_words = capture->device->loop_words;
    bool ends = task->primitive == PRIMITIVE_END;
    return (BoundaryLaunch){
        .handle = handle,
        .condition =
            !ends || task->body->repeats ? bound_address(&bound, &task->operands[0]) : NULL,
        .stop = &loop_words[LOOP_WORD_STOP],
        .iterations = ends ? &loop_words[LOOP_WORD_ITERATIONS + task->body->index] : NULL};
}

static Status enqueue_boundary(Capture *capture, int id, cudaGraphConditionalHandle handle,
                               cudaStream_t stream, Error *error) {
    Session *session = capture->session;
    return programs_enqueue_boundary(session, session->kernel_of[id],
                                     boundary_of(capture, id, handle), stream, error);
}

static Status enqueue_bundle(Capture *capture, const Bundle *bundle, const TaskRange *range,
                             Error *error) {
    BoundaryLaunch boundary = {0};
    if (bundle->closes)
        boundary = boundary_of(capture, bundle->first + bundle->count - 1, range->handle);
    return bundles_enqueue(capture->session, bundle, boundary, range->stream, error);
}

// A refusal is no failure: the segment can still run call by call.
static Status end_capture(Capture *capture, cudaStream_t stream, Status status, cudaGraph_t *graph,
                          Error *error) {
    cudaError_t ended = cudaStreamEndCapture(stream, graph);
    capture->refused |= ended == cudaErrorStreamCaptureInvalidated;
    return status != STATUS_OK ? status : cuda_status(ended, "cudaStreamEndCapture", error);
}

typedef struct Inner {
    Capture *capture;
    TaskRange range;
} Inner;

static Status capture_inner(void *context, Error *error) {
    const Inner *inner = context;
    return capture_range(inner->capture, inner->range, error);
}

static Status capture_into(Capture *capture, TaskRange range, cudaGraph_t graph, Error *error) {
    CUDA_TRY(cudaStreamCreateWithFlags(&range.stream, cudaStreamNonBlocking));
    Status status = cuda_status(cudaStreamBeginCaptureToGraph(range.stream, graph, NULL, NULL, 0,
                                                              cudaStreamCaptureModeRelaxed),
                                "cudaStreamBeginCaptureToGraph", error);
    if (status == STATUS_OK) {
        status = arena_run(&capture->arena, capture_inner, &(Inner){capture, range}, error);
        status = end_capture(capture, range.stream, status, &graph, error);
    }
    cudaError_t destroyed = cudaStreamDestroy(range.stream);
    return status != STATUS_OK ? status : cuda_status(destroyed, "cudaStreamDestroy", error);
}

// The kernel before the node sets its condition, so an inner loop starts again in each outer
// iteration.
static Status capture_body(Capture *capture, const PlanBody *body, cudaStream_t stream,
                           Error *error) {
    cudaGraph_t graph = NULL;
    const cudaGraphNode_t *earlier = NULL;
    size_t count = 0;
    TaskRange inside = {.first = body->begin + 1, .end = body->end + 1};
    CUDA_TRY(capture_get_tail(stream, &graph, &earlier, &count));
    CUDA_TRY(cudaGraphConditionalHandleCreate(&inside.handle, graph, 0, 0));
    TRY(enqueue_boundary(capture, body->begin, inside.handle, stream, error));
    TRY(capture_add_conditional(stream, inside.handle, body->repeats, &graph, error));
    return capture_into(capture, inside, graph, error);
}

static bool shares_state(const Capture *capture, int first, int last) {
    for (int id = first; id <= last; id++) {
        const Task *task = &capture->session->plan->tasks.items[id];
        if (!capture->session->kernel_of[id] && library_of(task) == LIBRARY_BLAS &&
            capture->device->libraries[LIBRARY_BLAS].calls->shares_state(task))
            return true;
    }
    return false;
}

static Status copy_tail(Capture *capture, cudaStream_t stream, GraphNodes *tail, Error *error) {
    const cudaGraphNode_t *nodes = NULL;
    size_t count = 0;
    CUDA_TRY(capture_get_tail(stream, NULL, &nodes, &count));
    tail->count = 0;
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(&capture->arena, *tail, nodes[i]);
    return STATUS_OK;
}

// The graph waits for the whole of an iteration anyway, so a bundle that works out whether another
// follows need not wait for the other kernels.
static bool decides_alone(const Plan *plan, const Bundle *bundle) {
    const Task *end = &plan->tasks.items[bundle->first + bundle->count - 1];
    return bundle->closes && bundle_writes(plan, bundle, end->operands[0].view.buffer);
}

static Status capture_range(Capture *capture, TaskRange range, Error *error) {
    int last_sharing = NO_TASK;
    for (int id = range.first; id < range.end; id++) {
        const Task *task = &capture->session->plan->tasks.items[id];
        int together = task->bundle ? task->bundle->count : 1;
        int last = task->primitive == PRIMITIVE_BEGIN && !task->bundle ? task->body->end
                                                                       : id + together - 1;
        GraphNodes before = {0};
        // The tasks of the same bundle have no tails yet.
        int waiting =
            together - (task->bundle && decides_alone(capture->session->plan, task->bundle));
        for (int i = 0; i < waiting; i++)
            LIST_EACH(earlier, task[i].after)
                add_tail(capture, &range, &before, *earlier);
        if (shares_state(capture, id, last)) {
            add_tail(capture, &range, &before, last_sharing);
            last_sharing = last;
        }
        if (before.count == 0)
            before = range.start;
        CUDA_TRY(capture_set_tail(range.stream, before.items, (size_t)before.count));
        if (task->bundle)
            TRY(enqueue_bundle(capture, task->bundle, &range, error));
        else if (task->primitive == PRIMITIVE_BEGIN)
            TRY(capture_body(capture, task->body, range.stream, error));
        else if (task->primitive == PRIMITIVE_END)
            TRY(enqueue_boundary(capture, id, range.handle, range.stream, error));
        else
            TRY(segments_enqueue(capture->session, capture->segment, id, range.stream, error));
        id = last;
        TRY(copy_tail(capture, range.stream, tail_of(capture, id), error));
        for (int i = 1; i < together; i++)
            *tail_of(capture, id - i) = *tail_of(capture, id);
    }
    return STATUS_OK;
}

static Status capture_all(void *context, Error *error) {
    Capture *capture = context;
    const Segment *segment = capture->segment;
    capture->tails = ARENA_NEW(&capture->arena, GraphNodes, segment->count);
    TaskRange all = {segment->first, segment->first + segment->count, capture->device->capturing};
    // Recorded before the launch, it would count the time for which the device waits for the host.
    CUDA_TRY(cudaEventRecordWithFlags(capture->device->began, all.stream, cudaEventRecordExternal));
    TRY(copy_tail(capture, all.stream, &all.start, error));
    return capture_range(capture, all, error);
}

Status capture_segment(Session *session, const Segment *segment, cudaGraph_t *graph, Error *error) {
    Capture capture = {
        .session = session, .segment = segment, .device = &session->devices[segment->device]};
    CUDA_TRY(cudaStreamBeginCapture(capture.device->capturing, cudaStreamCaptureModeRelaxed));
    Status status = arena_run(&capture.arena, capture_all, &capture, error);
    arena_release(&capture.arena);
    status = end_capture(&capture, capture.device->capturing, status, graph, error);
    if (!capture.refused)
        return status;
    cudaError_t destroyed = *graph ? cudaGraphDestroy(*graph) : cudaSuccess;
    *graph = NULL;
    return cuda_status(destroyed, "cudaGraphDestroy", error);
}
