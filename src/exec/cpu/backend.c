// The CPU backend. A device is a block of host memory, and a segment is its tasks in order.
#include "exec/backend.h"

#include "base/system.h"
#include "exec/borders.h"
#include "exec/cpu/tasks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const CpuTask task_functions[PRIMITIVE_COUNT] = {
    [PRIMITIVE_PROGRAM] = cpu_program, [PRIMITIVE_GEMM] = cpu_gemm,
    [PRIMITIVE_TRSM] = cpu_trsm,       [PRIMITIVE_POTRF] = cpu_potrf,
    [PRIMITIVE_GETRF] = cpu_getrf,     [PRIMITIVE_PERMUTATION] = cpu_permutation,
    [PRIMITIVE_SCAN] = cpu_scan,       [PRIMITIVE_SORT] = cpu_sort,
    [PRIMITIVE_SCATTER] = cpu_scatter, [PRIMITIVE_GEQRF] = cpu_geqrf,
    [PRIMITIVE_ORGQR] = cpu_orgqr,     [PRIMITIVE_GESVD] = cpu_gesvd,
    [PRIMITIVE_SYEVD] = cpu_syevd,     [PRIMITIVE_GEEV] = cpu_geev,
    [PRIMITIVE_SYMM] = cpu_symm,       [PRIMITIVE_SYRK] = cpu_syrk,
    [PRIMITIVE_SYR2K] = cpu_syr2k,     [PRIMITIVE_TRMM] = cpu_trmm,
};

struct Session {
    const Room *room;
    const Plan *plan;
    char *memory[]; // by device
};

typedef struct CpuStage {
    Stage stage;
    char *memory;
} CpuStage;

static Status count_devices(int *count, Error *error) {
    (void)error;
    *count = 1;
    return STATUS_OK;
}

static Status describe(int ordinal, Machine *machine, Error *error) {
    (void)ordinal;
    (void)error;
    int cores = system_core_count();
    *machine = (Machine){.memory_bytes = system_memory_bytes(),
                         .flops_per_second = 20e9 * cores,
                         .bytes_per_second = 1e9 * cores,
                         .task_seconds = 2e-6,
                         .start_seconds = 0.02,
                         .read_bytes_per_second = 1e9 * cores,
                         .write_bytes_per_second = 2e9};
    snprintf(machine->model, sizeof machine->model, "CPU, %d core%s", cores, plural(cores));
    return STATUS_OK;
}

static Status open_session(const Room *room, const Plan *plan, const int *ordinals,
                           Session **session, Error *error) {
    (void)ordinals;
    *session = calloc(1, sizeof(Session) + (size_t)plan->machine.device_count * sizeof(char *));
    if (!*session)
        return error_out_of_memory(error);
    (*session)->room = room;
    (*session)->plan = plan;
    return STATUS_OK;
}

static Status change_plan(Session *session, const Plan *plan, Error *error) {
    (void)error;
    session->plan = plan;
    return STATUS_OK;
}

static void close_session(Session *session) {
    for (int device = 0; device < session->plan->machine.device_count; device++)
        free(session->memory[device]);
    free(session);
}

static Status start_device(Session *session, int device, Error *error) {
    int64_t bytes = larger(session->room->bytes[device], PRIMITIVE_ALIGNMENT);
    session->memory[device] = aligned_alloc(PRIMITIVE_ALIGNMENT, (size_t)bytes);
    if (!session->memory[device])
        return error_set(error, STATUS_MACHINE, "not enough memory: the job needs %s",
                         bytes_text((double)bytes).chars);
    return STATUS_OK;
}

static Status nothing_to_do(Session *session, int index, Error *error) {
    (void)session;
    (void)index;
    (void)error;
    return STATUS_OK;
}

static int kernel_count(const Session *session) {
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

static Status run(Session *session, int index, Watch watch, Interval *whole, Interval *tasks,
                  Error *error) {
    const Segment *segment = &session->plan->segments.items[index];
    whole->start = system_seconds();
    for (int id = segment->first; id < segment->first + segment->count;) {
        Bound bound = {session->plan, &session->plan->tasks.items[id],
                       session->memory[segment->device]};
        if (task_is_border(bound.task)) {
            const bool *condition = bound_address(&bound, &bound.task->operands[0]);
            id = border_next_task(bound.task, *condition, watch);
            continue;
        }
        tasks[id].start = system_seconds();
        Status status = task_functions[bound.task->primitive](&bound, error);
        if (status != STATUS_OK) {
            error_add_context(error, "step '%s'", bound.task->step);
            return status;
        }
        tasks[id].seconds = system_seconds() - tasks[id].start;
        id++;
    }
    whole->seconds = system_seconds() - whole->start;
    return STATUS_OK;
}

static Status open_stage(Session *session, int device, int64_t bytes, Stage **stage, Error *error) {
    CpuStage *own = malloc(sizeof *own);
    if (!own)
        return error_out_of_memory(error);
    *own = (CpuStage){{malloc((size_t)bytes)}, session->memory[device]};
    *stage = &own->stage;
    return own->stage.bytes ? STATUS_OK : error_out_of_memory(error);
}

static void close_stage(Stage *stage) {
    free(stage->bytes);
    free(stage);
}

static Status copy(Stage *stage, Direction direction, Region region, Error *error) {
    (void)error;
    for (int64_t row = 0; row < region.height; row++) {
        char *host = (char *)stage->bytes + row * region.width;
        char *device = ((CpuStage *)stage)->memory + region.offset + row * region.pitch;
        memcpy(direction == TO_DEVICE ? device : host, direction == TO_DEVICE ? host : device,
               (size_t)region.width);
    }
    return STATUS_OK;
}

static Status copy_within(Stage *stage, int64_t to, int64_t from, int64_t bytes, Error *error) {
    (void)error;
    char *memory = ((CpuStage *)stage)->memory;
    memcpy(memory + to, memory + from, (size_t)bytes);
    return STATUS_OK;
}

static Status wait_for_stage(Stage *stage, Error *error) {
    (void)stage;
    (void)error;
    return STATUS_OK;
}

static void report(const Session *session, SessionReport *summary) {
    (void)session;
    summary->libraries = cpu_library_versions();
}

MODULE_EXPORT const Backend lapipe_backend = {
    .version = LAPIPE_VERSION,
    .name = "cpu",
    .count_devices = count_devices,
    .describe = describe,
    .open = open_session,
    .close = close_session,
    .change_plan = change_plan,
    .start_device = start_device,
    .start_libraries = nothing_to_do,
    .kernel_count = kernel_count,
    .compile = nothing_to_do,
    .prepare = prepare,
    .run = run,
    .open_stage = open_stage,
    .close_stage = close_stage,
    .copy = copy,
    .copy_within = copy_within,
    .wait = wait_for_stage,
    .report = report,
};
