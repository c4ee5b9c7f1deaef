// The CUDA backend: its table, its devices and its session.
//
// Results of calls that only release something are not looked at: by then the job's outcome is
// settled, and after a failure they repeat the error that has been reported.
#include "exec/cuda/compiler/compiler.h"
#include "exec/cuda/session.h"
#include "exec/module.h"

#include <stdlib.h>

// Left for the context and for the libraries' code.
#define RESERVED_BYTES (1024 * MIB)

static Status count_devices(int *count, Error *error) {
    cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaSuccess)
        return STATUS_OK;
    *count = 0;
    return result == cudaErrorNoDevice ? STATUS_OK : cuda_status(result, "starting CUDA", error);
}

// The rates are an H100's, with arithmetic scaled by the number of multiprocessors.
static Status describe(int ordinal, Machine *machine, Error *error) {
    struct cudaDeviceProp properties;
    CUDA_TRY(cudaGetDeviceProperties(&properties, ordinal));
    int64_t total = (int64_t)properties.totalGlobalMem;
    *machine = (Machine){.memory_bytes = total - smaller(RESERVED_BYTES, total / 4),
                         .flops_per_second = 57e12 * properties.multiProcessorCount / 132,
                         .bytes_per_second = 2.7e12,
                         .task_seconds = 3e-6,
                         .start_seconds = 0.4,
                         .read_bytes_per_second = 25e9,
                         .write_bytes_per_second = 2e9,
                         .multiprocessors = properties.multiProcessorCount,
                         .shared_bytes = (int64_t)properties.sharedMemPerBlockOptin};
    snprintf(machine->model, sizeof machine->model, "%.100s", properties.name);
    return STATUS_OK;
}

static Status fill_session(void *context, Error *error) {
    (void)error;
    Session *session = context;
    Arena *arena = &session->arena;
    session->devices = ARENA_NEW(arena, Device, (size_t)session->plan->machine.device_count);
    session->tasks = ARENA_NEW(arena, TaskState, (size_t)session->room->tasks);
    session->segments = ARENA_NEW(arena, SegmentState, (size_t)session->room->segments);
    session->source = text_in_arena(arena);
    programs_collect(session);
    return STATUS_OK;
}

static Status open_session(const Room *room, const Plan *plan, const int *ordinals,
                           Session **opened, Error *error) {
    Session *session = *opened = malloc(sizeof *session);
    if (!session)
        return error_out_of_memory(error);
    *session = (Session){.room = room, .plan = plan, .lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(arena_run(&session->arena, fill_session, session, error));
    for (int device = 0; device < plan->machine.device_count; device++)
        session->devices[device] =
            (Device){.ordinal = ordinals[device], .handles_lock = PTHREAD_MUTEX_INITIALIZER};
    int major = 0;
    int minor = 0;
    CUDA_TRY(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinals[0]));
    CUDA_TRY(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, ordinals[0]));
    session->architecture = 10 * major + minor;
    return STATUS_OK;
}

static Status collect_programs(void *session, Error *error) {
    (void)error;
    programs_collect(session);
    return STATUS_OK;
}

static Status change_plan(Session *session, const Plan *plan, Error *error) {
    session->plan = plan;
    return arena_run(&session->arena, collect_programs, session, error);
}

static void close_device(Device *device) {
    if (!device->running)
        return;
    cudaSetDevice(device->ordinal);
    cudaStreamSynchronize(device->running);
    if (device->handles)
        device->libraries->close(device->handles);
    cudaFree(device->memory);
    cudaFree(device->signals);
    if (device->watching)
        cudaStreamDestroy(device->watching);
    if (device->ended)
        cudaEventDestroy(device->ended);
    if (device->began)
        cudaEventDestroy(device->began);
    if (device->capturing)
        cudaStreamDestroy(device->capturing);
    cudaStreamDestroy(device->running);
}

static void close_session(Session *session) {
    segments_release(session);
    for (int device = 0; session->devices && device < session->plan->machine.device_count; device++)
        close_device(&session->devices[device]);
    for (int index = 0; session->segments && index < session->room->segments; index++)
        host_workspaces_free(session->segments[index].host_workspaces);
    programs_release(session);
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
    CUDA_TRY(cudaStreamCreateWithFlags(&device->running, cudaStreamNonBlocking));
    CUDA_TRY(cudaStreamCreateWithFlags(&device->capturing, cudaStreamNonBlocking));
    CUDA_TRY(cudaEventCreate(&device->began));
    CUDA_TRY(cudaEventCreate(&device->ended));
    CUDA_TRY(cudaStreamCreateWithFlags(&device->watching, cudaStreamNonBlocking));
    if (session->room->bodies > 0)
        CUDA_TRY(cudaMalloc((void **)&device->signals, signal_bytes(session->room->bodies)));
    return allocate(device, session->room->bytes[index], error);
}

static Status start_libraries(Session *session, int index, Error *error) {
    Device *device = &session->devices[index];
    bool needed = false;
    LIST_EACH(task, session->plan->tasks)
        needed |= task->kind == TASK_COMPUTE && task->device == index && !task->bundle &&
                  task->primitive != PRIMITIVE_PROGRAM && !task_is_border(task);
    if (!needed || device->handles)
        return STATUS_OK;
    TRY(module_load(LIBRARIES_MODULE, LIBRARIES_SYMBOL, (const void **)&device->libraries, error));
    CUDA_TRY(cudaSetDevice(device->ordinal));
    return device->libraries->open(&device->handles, error);
}

static int kernel_count(const Session *session) {
    return session->kernels.count - session->earlier_kernels;
}

static void report(const Session *session, SessionReport *summary) {
    summary->graph_launches = session->launches;
    summary->graph_instantiations = session->instantiations;
    summary->notice = session->notice;
    int runtime = 0;
    int driver = 0;
    if (cudaRuntimeGetVersion(&runtime) == cudaSuccess &&
        cudaDriverGetVersion(&driver) == cudaSuccess)
        label_append(&summary->libraries, "CUDA %d.%d, driver for CUDA %d.%d, ", runtime / 1000,
                     runtime % 1000 / 10, driver / 1000, driver % 1000 / 10);
    label_append(&summary->libraries, "%s", compiler_version().chars);
    if (session->devices[0].libraries)
        label_append(&summary->libraries, ", %s", session->devices[0].libraries->versions().chars);
}

MODULE_EXPORT const Backend lapipe_backend = {
    .version = LAPIPE_VERSION,
    .name = "cuda",
    .count_devices = count_devices,
    .describe = describe,
    .open = open_session,
    .close = close_session,
    .change_plan = change_plan,
    .start_device = start_device,
    .start_libraries = start_libraries,
    .kernel_count = kernel_count,
    .compile = programs_compile,
    .prepare = segments_prepare,
    .run = segments_run,
    .open_stage = stages_open,
    .close_stage = stages_close,
    .copy = stages_copy,
    .copy_within = stages_copy_within,
    .wait = stages_wait,
    .report = report,
};
