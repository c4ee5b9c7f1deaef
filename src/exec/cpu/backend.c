// The CPU backend. A device is a block of host memory, and a segment is its tasks in order.
#include "exec/backend.h"

#include "base/huge_pages.h"
#include "base/system.h"
#include "exec/cpu/blas_threads.h"
#include "exec/cpu/tasks.h"
#include "exec/shuffle.h"

#include <cblas.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct Session {
    const Reservation *reservation;
    const Plan *plan;
    uint64_t shuffle_seed;
    char *memory[]; // by device
};

typedef struct CpuStagingBuffer {
    StagingBuffer buffer;
    const Session *session;
} CpuStagingBuffer;

static Status count_devices(int *count, Error *error) {
    (void)error;
    // OpenBLAS goes by the affinity mask and its own variables, and knows of no quota. This is the
    // first call after loading, so no other thread is in it.
    if (openblas_get_num_threads() > system_core_count())
        openblas_set_num_threads(system_core_count());
    *count = 1;
    return STATUS_OK;
}

// Logical devices share the cores, but each is described as if it had them all and started at once.
// They are there to try plans for several devices, so splitting a small job has to look worth
// while.
static Status describe(int ordinal, Machine *machine, Error *error) {
    (void)ordinal;
    (void)error;
    int cores = system_core_count();
    *machine = (Machine){.memory_bytes = system_memory_bytes(),
                         .bytes_per_second = 1e9 * cores,
                         .task_seconds = 2e-6,
                         .start_seconds = 0.02,
                         .read_bytes_per_second = 1e9 * cores,
                         .write_bytes_per_second = 2e9,
                         .link_bytes_per_second = 2e9 * cores,
                         .host_bytes_per_second = 1e9 * cores,
                         .transfer_seconds = 20e-6};
    // A vector register holds twice as many float32 numbers.
    machine_set_flop_rates(machine, 40e9 * cores, 20e9 * cores);
    snprintf(machine->model, sizeof machine->model, "CPU, %d core%s", cores, plural(cores));
    return STATUS_OK;
}

static Status open_session(const Reservation *reservation, const Plan *plan, const int *ordinals,
                           Session **session, Error *error) {
    (void)ordinals;
    *session = calloc(1, sizeof(Session) + (size_t)reservation->device_count * sizeof(char *));
    if (!*session)
        return error_out_of_memory(error);
    **session = (Session){reservation, plan, shuffle_seed()};
    return STATUS_OK;
}

static Status change_plan(Session *session, const Plan *plan, Error *error) {
    (void)error;
    session->plan = plan;
    return STATUS_OK;
}

static void close_session(Session *session) {
    cpu_threads_stop();
    for (int device = 0; device < session->reservation->device_count; device++)
        free(session->memory[device]);
    free(session);
}

static Status start_device(Session *session, int device, Error *error) {
    int64_t bytes = larger(session->reservation->bytes[device], PRIMITIVE_ALIGNMENT);
    session->memory[device] = aligned_alloc(PRIMITIVE_ALIGNMENT, (size_t)bytes);
    if (!session->memory[device])
        return error_set(error, STATUS_MACHINE, "not enough memory: the job needs %s",
                         bytes_text((double)bytes).chars);
    huge_pages_advise(session->memory[device], (size_t)bytes);
    if (session->shuffle_seed)
        memset(session->memory[device], SHUFFLE_POISON, (size_t)bytes);
    return STATUS_OK;
}

static Status nothing_to_do(Session *session, int index, Error *error) {
    (void)session;
    (void)index;
    (void)error;
    return STATUS_OK;
}

static int kernel_count(const Session *session, int tasks) {
    (void)tasks;
    (void)session;
    return 0;
}

static bool fits_blas(const Operand *operands, int count) {
    for (int i = 0; i < count; i++) {
        const View *view = &operands[i].view;
        if (operands[i].form &&
            (larger(shape_rows(&view->shape), shape_columns(&view->shape)) > INT_MAX ||
             view_leading_dimension(view, operand_order(&operands[i])) > INT_MAX))
            return false;
    }
    return true;
}

static Status prepare(Session *session, int index, Error *error) {
    const Segment *segment = &session->plan->segments.items[index];
    for (int id = segment->first; id < segment->first + segment->count; id++) {
        const Task *task = &session->plan->tasks.items[id];
        if (!fits_blas(task->operands, task->operand_count) ||
            !fits_blas(task->results, task->result_count))
            return error_set(error, STATUS_MACHINE,
                             "step '%s': OpenBLAS takes no more than %d rows or columns",
                             task->step, INT_MAX);
    }
    return STATUS_OK;
}

// Without `successors`, in the plan's order.
static int successor(const Segment *segment, const int *successors, int id) {
    return successors ? successors[id - segment->first] : id + 1;
}

static Status run_tasks(const Session *session, const Segment *segment, int first,
                        const int *successors, RunControl control, Interval *tasks, Error *error) {
    for (int id = first; id < segment->first + segment->count;) {
        Bound bound = {session->plan, &session->plan->tasks.items[id],
                       session->memory[segment->device]};
        if (task_is_boundary(bound.task)) {
            const bool *condition = bound_address(&bound, &bound.task->operands[0]);
            id = successor(segment, successors,
                           boundary_next_task(bound.task, *condition, control) - 1);
            continue;
        }
        bool is_timed = task_is_timed(bound.task);
        if (is_timed)
            tasks[id].start = system_seconds();
        Status status = cpu_run_task(&bound, error);
        if (status != STATUS_OK) {
            error_add_context(error, "step '%s'", bound.task->step);
            return status;
        }
        if (is_timed)
            tasks[id].seconds = system_seconds() - tasks[id].start;
        id = successor(segment, successors, id);
    }
    return STATUS_OK;
}

static Status run_shuffled(const Session *session, const Segment *segment, RunControl control,
                           Interval *tasks, Error *error) {
    int *successors = malloc((size_t)segment->count * sizeof *successors);
    int first = successors ? cpu_shuffle(session->plan, segment, session->shuffle_seed, successors)
                           : NO_TASK;
    Status status = first == NO_TASK
                        ? error_out_of_memory(error)
                        : run_tasks(session, segment, first, successors, control, tasks, error);
    free(successors);
    return status;
}

static Status run(Session *session, int index, RunControl control, Interval *whole, Interval *tasks,
                  Error *error) {
    const Segment *segment = &session->plan->segments.items[index];
    whole->start = system_seconds();
    TRY(session->shuffle_seed
            ? run_shuffled(session, segment, control, tasks, error)
            : run_tasks(session, segment, segment->first, NULL, control, tasks, error));
    whole->seconds = system_seconds() - whole->start;
    return STATUS_OK;
}

static Status open_staging_buffer(Session *session, int device, int64_t bytes,
                                  StagingBuffer **buffer, Error *error) {
    (void)device;
    CpuStagingBuffer *own = malloc(sizeof *own);
    if (!own)
        return error_out_of_memory(error);
    *own = (CpuStagingBuffer){{malloc((size_t)bytes)}, session};
    *buffer = &own->buffer;
    return own->buffer.bytes ? STATUS_OK : error_out_of_memory(error);
}

static void close_staging_buffer(StagingBuffer *buffer) {
    free(buffer->bytes);
    free(buffer);
}

static Status copy(StagingBuffer *buffer, Direction direction, int device, Region region,
                   Error *error) {
    (void)error;
    char *memory = ((CpuStagingBuffer *)buffer)->session->memory[device];
    if (direction == TO_DEVICE)
        region_scatter(region, memory, buffer->bytes);
    else
        region_gather(region, memory, buffer->bytes);
    return STATUS_OK;
}

static Status connect_devices(Session *session, int to, int from, Route *route, Error *error) {
    (void)session;
    (void)to;
    (void)from;
    (void)error;
    *route = ROUTE_DIRECT;
    return STATUS_OK;
}

static void *address(Session *session, Place place) {
    return session->memory[place.device] + place.offset;
}

static Status copy_directly(Session *session, Place to, Place from, int64_t bytes, Error *error) {
    (void)error;
    memcpy(address(session, to), address(session, from), (size_t)bytes);
    return STATUS_OK;
}

static Status wait_for_staging_buffer(StagingBuffer *buffer, Error *error) {
    (void)buffer;
    (void)error;
    return STATUS_OK;
}

static void report(const Session *session, SessionReport *summary) {
    (void)session;
    summary->libraries = label_format("%s", openblas_get_config());
    Label fftw = cpu_fourier_version();
    if (fftw.chars[0])
        label_append(&summary->libraries, ", %s", fftw.chars);
}

MODULE_EXPORT const Backend lapipe_backend = {
    .version = LAPIPE_VERSION,
    .name = "cpu",
    .count_devices = count_devices,
    .describe = describe,
    .reserve_address_space = cpu_reserve_buffers,
    .open = open_session,
    .close = close_session,
    .change_plan = change_plan,
    .start_device = start_device,
    .start_libraries = nothing_to_do,
    .kernel_count = kernel_count,
    .compile = nothing_to_do,
    .prepare = prepare,
    .run = run,
    .open_staging_buffer = open_staging_buffer,
    .close_staging_buffer = close_staging_buffer,
    .copy = copy,
    .wait = wait_for_staging_buffer,
    .connect = connect_devices,
    .copy_directly = copy_directly,
    .address = address,
    .load_distributed = cpu_load_scalapack,
    .report = report,
};
