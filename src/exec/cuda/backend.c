// The CUDA backend: its table, its devices and its session.
//
// Results of calls that only release something are not looked at: by then the job's outcome is
// settled, and after a failure they repeat the error that has been reported.
#include "base/huge_pages.h"
#include "base/module.h"
#include "exec/cuda/ranges.h"
#include "exec/cuda/session.h"

#include <stdlib.h>

static Status fill_session(void *context, Error *error) {
    (void)error;
    Session *session = context;
    Arena *arena = &session->arena;
    session->devices = ARENA_NEW(arena, Device, session->reservation->device_count);
    for (int device = 0; device < session->reservation->device_count; device++)
        session->devices[device].events = ARENA_NEW(arena, EventPair, session->reservation->tasks);
    session->kernel_of = ARENA_NEW(arena, Kernel *, session->reservation->tasks);
    session->segments = ARENA_NEW(arena, SegmentState, session->reservation->segments);
    session->source = text_in_arena(arena);
    programs_collect(session);
    return STATUS_OK;
}

// One compilation serves all devices, so they have to be of one architecture.
static Status find_architecture(Session *session, Error *error) {
    const Device *model = NULL;
    for (int index = 0; index < session->reservation->device_count; index++) {
        const Device *device = &session->devices[index];
        int major = 0;
        int minor = 0;
        if (!session->reservation->is_used[index])
            continue;
        CUDA_TRY(
            cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device->ordinal));
        CUDA_TRY(
            cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device->ordinal));
        if (model && 10 * major + minor != session->architecture)
            return error_set(error, STATUS_MACHINE,
                             "GPU %d (sm_%d) and GPU %d (sm_%d) cannot share a job; choose like "
                             "ones with --devices",
                             model->ordinal, session->architecture, device->ordinal,
                             10 * major + minor);
        model = device;
        session->architecture = 10 * major + minor;
    }
    return STATUS_OK;
}

static Status open_session(const Reservation *reservation, const Plan *plan, const int *ordinals,
                           Session **opened, Error *error) {
    Session *session = *opened = malloc(sizeof *session);
    if (!session)
        return error_out_of_memory(error);
    *session = (Session){.reservation = reservation,
                         .plan = plan,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .pinning = PTHREAD_MUTEX_INITIALIZER};
    TRY(arena_run(&session->arena, fill_session, session, error));
    for (int device = 0; device < reservation->device_count; device++)
        session->devices[device].ordinal = ordinals[device];
    return find_architecture(session, error);
}

static Status collect_programs(void *session, Error *error) {
    (void)error;
    programs_collect(session);
    return STATUS_OK;
}

static Status change_plan(Session *session, const Plan *plan, Error *error) {
    session->plan = plan;
    TRY(segments_drop_moved(session, error));
    return arena_run(&session->arena, collect_programs, session, error);
}

static void close_device(const Reservation *reservation, Device *device) {
    if (!device->running)
        return;
    cudaSetDevice(device->ordinal);
    cudaStreamSynchronize(device->running);
    for (int module = 0; module < LIBRARY_COUNT; module++)
        if (device->libraries[module].handles)
            device->libraries[module].calls->close(device->libraries[module].handles);
    cudaFree(device->memory);
    cudaFree(device->loop_words);
    cudaFree(device->probe);
    for (int from = 0; from < reservation->device_count; from++)
        if (device->receiving[from])
            cudaStreamDestroy(device->receiving[from]);
    for (const EventPair *events = device->events; events < device->events + reservation->tasks;
         events++) {
        if (events->began)
            cudaEventDestroy(events->began);
        if (events->ended)
            cudaEventDestroy(events->ended);
    }
    if (device->polling)
        cudaStreamDestroy(device->polling);
    if (device->ended)
        cudaEventDestroy(device->ended);
    if (device->began)
        cudaEventDestroy(device->began);
    if (device->capturing)
        cudaStreamDestroy(device->capturing);
    cudaStreamDestroy(device->running);
}

static void close_session(Session *session) {
    free(session->solver_grid);
    network_release(session);
    segments_release(session);
    for (int device = 0; session->devices && device < session->reservation->device_count; device++)
        close_device(session->reservation, &session->devices[device]);
    for (int index = 0; session->segments && index < session->reservation->segments; index++)
        host_workspaces_free(session->segments[index].host_workspaces);
    programs_release(session);
    pinned_release(session);
    arena_release(&session->arena);
    free(session);
}

static Status allocate(Device *device, int64_t bytes, Error *error) {
    cudaError_t result = cudaMalloc((void **)&device->memory, (size_t)larger(bytes, 1));
    if (result != cudaErrorMemoryAllocation)
        return cuda_status(result, "cudaMalloc", error);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    CUDA_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    return error_set(error, STATUS_MACHINE,
                     "not enough memory: the job needs %s on GPU %d, where %s of %s is free; is "
                     "another program using it?",
                     bytes_text((double)bytes).chars, device->ordinal,
                     bytes_text((double)free_bytes).chars, bytes_text((double)total_bytes).chars);
}

static Status start_device(Session *session, int index, Error *error) {
    Device *device = &session->devices[index];
    CUDA_TRY(cudaSetDevice(device->ordinal));
    int mps = 0;
    CUDA_TRY(cudaDeviceGetAttribute(&mps, cudaDevAttrMpsEnabled, device->ordinal));
    device->uses_mps = mps != 0;
    CUDA_TRY(cudaStreamCreateWithFlags(&device->running, cudaStreamNonBlocking));
    CUDA_TRY(cudaStreamCreateWithFlags(&device->capturing, cudaStreamNonBlocking));
    CUDA_TRY(cudaEventCreate(&device->began));
    CUDA_TRY(cudaEventCreate(&device->ended));
    CUDA_TRY(cudaStreamCreateWithFlags(&device->polling, cudaStreamNonBlocking));
    CUDA_TRY(cudaStreamCreateWithFlags(&device->receiving[index], cudaStreamNonBlocking));
    if (session->reservation->device_count > 1)
        CUDA_TRY(cudaMalloc((void **)&device->probe, PEERS_PROBE_BYTES));
    if (session->reservation->bodies > 0)
        CUDA_TRY(cudaMalloc((void **)&device->loop_words,
                            loop_words_bytes(session->reservation->bodies)));
    return allocate(device, session->reservation->bytes[index], error);
}

static bool calls_library(const Task *task) {
    return task->kind == TASK_COMPUTE && !task->bundle && !primitive_is_scalar(task->primitive) &&
           !task_is_boundary(task) && !leaf_is_generated(task->leaf) && task->leaf != LEAF_CSR &&
           task->leaf != LEAF_DISTRIBUTED;
}

static Status load_libraries(Session *session, Error *error) {
    static const char *const names[LIBRARY_COUNT] = {"cublas", "cufft", "cusparse"};
    LIST_EACH(task, session->plan->tasks) {
        if (!calls_library(task) || !session->reservation->is_used[task->device])
            continue;
        Library *library = &session->devices[task->device].libraries[library_of(task)];
        if (library->calls)
            continue;
        huge_pages_for_heap();
        TRY(module_load(names[library_of(task)], LIBRARIES_SYMBOL, (const void **)&library->calls,
                        error));
    }
    return STATUS_OK;
}

static Status start_libraries(Session *session, int index, Error *error) {
    Device *device = &session->devices[index];
    for (int module = 0; module < LIBRARY_COUNT; module++) {
        Library *library = &device->libraries[module];
        if (!library->calls || library->handles)
            continue;
        // This thread will also make the first calls, in which the libraries unpack their kernels.
        huge_pages_for_heap();
        CUDA_TRY(cudaSetDevice(device->ordinal));
        TRY(gpu_lock(device, GPU_LOCK_EXCLUSIVE, error));
        TRY(gpu_unlock(device, GPU_LOCK_EXCLUSIVE, library->calls->open(&library->handles, error)));
    }
    return STATUS_OK;
}

static const char *first_step(const Session *session, int segment) {
    return session->plan->tasks.items[session->plan->segments.items[segment].first].step;
}

static Status prepare(Session *session, int segment, Error *error) {
    const Device *device = &session->devices[session->plan->segments.items[segment].device];
    TRY(gpu_lock(device, GPU_LOCK_EXCLUSIVE, error));
    range_begin("prepare from", first_step(session, segment));
    return gpu_unlock(device, GPU_LOCK_EXCLUSIVE,
                      range_end(segments_prepare(session, segment, error)));
}

static Status run(Session *session, int segment, RunControl control, Interval *whole,
                  Interval *tasks, Error *error) {
    const Device *device = &session->devices[session->plan->segments.items[segment].device];
    GpuLock lock = segments_gpu_lock(session, segment);
    TRY(gpu_lock(device, lock, error));
    range_begin("run from", first_step(session, segment));
    return gpu_unlock(device, lock,
                      range_end(segments_run(session, segment, control, whole, tasks, error)));
}

// Enabling access may wait for both GPUs. Their locks are taken in the order of their ordinals.
static Status connect_devices(Session *session, int to, int from, Route *route, Error *error) {
    bool ascends = session->devices[to].ordinal < session->devices[from].ordinal;
    const Device *low = &session->devices[ascends ? to : from];
    const Device *high = &session->devices[ascends ? from : to];
    if (low->ordinal == high->ordinal)
        return peers_connect(session, to, from, route, error);
    TRY(gpu_lock(low, GPU_LOCK_EXCLUSIVE, error));
    Status status = gpu_lock(high, GPU_LOCK_EXCLUSIVE, error);
    if (status == STATUS_OK)
        status =
            gpu_unlock(high, GPU_LOCK_EXCLUSIVE, peers_connect(session, to, from, route, error));
    return gpu_unlock(low, GPU_LOCK_EXCLUSIVE, status);
}

static int kernel_count(const Session *session, int tasks) {
    int end = session->kernels.count;
    while (end > session->earlier_kernels && session->kernels.items[end - 1]->first_task >= tasks)
        end--;
    return end - session->earlier_kernels;
}

static void report(const Session *session, SessionReport *summary) {
    summary->graph_launches = session->launches;
    summary->graph_instantiations = session->instantiations;
    summary->notice = session->notice;
    int runtime = 0;
    int driver = 0;
    if (cudaRuntimeGetVersion(&runtime) == cudaSuccess &&
        cudaDriverGetVersion(&driver) == cudaSuccess)
        label_append(&summary->libraries, "CUDA %d.%d, driver for CUDA %d.%d", runtime / 1000,
                     runtime % 1000 / 10, driver / 1000, driver % 1000 / 10);
    if (session->compiler)
        label_append(&summary->libraries, ", %s", session->compiler->describe().chars);
    for (int module = 0; module < LIBRARY_COUNT; module++) {
        const Libraries *calls = NULL;
        for (int device = 0; !calls && device < session->reservation->device_count; device++)
            calls = session->devices[device].libraries[module].calls;
        if (calls)
            label_append(&summary->libraries, ", %s", calls->versions().chars);
    }
    if (session->has_nccl)
        label_append(&summary->libraries, ", %s", network_describe().chars);
    if (session->solver_grid)
        label_append(&summary->libraries, ", %s", distributed_describe(session).chars);
}

MODULE_EXPORT const Backend lapipe_backend = {
    .version = LAPIPE_VERSION,
    .name = "cuda",
    .count_devices = cards_count,
    .describe = cards_describe,
    .identify = cards_identify,
    .can_reach = cards_can_reach,
    .reserve_address_space = cards_make_context,
    .open = open_session,
    .close = close_session,
    .change_plan = change_plan,
    .start_device = start_device,
    .load_libraries = load_libraries,
    .start_libraries = start_libraries,
    .kernel_count = kernel_count,
    .compile = binaries_get,
    .prepare = prepare,
    .run = run,
    .open_staging_buffer = staging_buffers_open,
    .close_staging_buffer = staging_buffers_close,
    .copy = staging_buffers_copy,
    .wait = staging_buffers_wait,
    .connect = connect_devices,
    .copy_directly = peers_copy,
    .network = &network_by_nccl,
    .load_distributed = distributed_load,
    .report = report,
};
