#include "exec/cpu/blas.h"

enum { STRIP_GRANULE = 8 };

Scalars cpu_scalars(const Bound *bound) {
    Scalar pair[2];
    task_constant_scalars(bound->task, &pair[0], &pair[1]);
    for (int i = 0; i < 2 && bound->task->settings.scaling == SCALING_COMPUTED; i++) {
        const Operand *operand = &task_computed_scalars(bound->task)[i];
        pair[i] = scalar_load(bound_address(bound, operand), operand->view.dtype);
    }
    return (Scalars){scalar_convert(pair[0], DTYPE_COMPLEX128).value.pair,
                     scalar_convert(pair[1], DTYPE_COMPLEX128).value.pair};
}

typedef struct SidedRun {
    const Task *task;
    SidedCall *call;
    MatrixProduct first; // member
    int64_t width;       // of a strip
} SidedRun;

static Status call_for_members(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const SidedRun *run = context;
    const MatrixProduct *p = &run->first;
    for (int64_t member = first; member < end; member++)
        run->call(run->task, &(MatrixProduct){p->scalars, member_of(p->a, member),
                                              member_of(p->b, member), member_of(p->c, member)});
    return STATUS_OK;
}

static Matrix strip_of(const SidedRun *run, Matrix matrix, int64_t strip) {
    return run->task->settings.right
               ? block_at(matrix, strip * run->width, 0, run->width, INT64_MAX)
               : block_at(matrix, 0, strip * run->width, INT64_MAX, run->width);
}

static Status call_for_strips(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const SidedRun *run = context;
    const MatrixProduct *p = &run->first;
    for (int64_t strip = first; strip < end; strip++)
        run->call(run->task, &(MatrixProduct){p->scalars, p->a, strip_of(run, p->b, strip),
                                              strip_of(run, p->c, strip)});
    return STATUS_OK;
}

Status cpu_call_sided(const Bound *bound, BlasCalls calls, SidedCall *call, Error *error) {
    const Task *task = bound->task;
    Matrix a = bound_matrix(bound, &task->operands[0]);
    Matrix c = bound_matrix(bound, &task->results[0]);
    Matrix b = task->primitive == PRIMITIVE_SYMM ? bound_matrix(bound, &task->operands[1]) : c;
    SidedRun run = {task, call, {cpu_scalars(bound), a, b, c}};
    if (!cpu_prefers_pool(task, a.rows))
        return cpu_each_member_with(task, calls, call_for_members, &run, error);
    double nanoseconds = cpu_task_nanoseconds(task);
    int64_t size = task->settings.right ? c.rows : c.columns;
    run.width = round_up(divide_up(size, cpu_count_calls(nanoseconds)), STRIP_GRANULE);
    int64_t strips = divide_up(size, run.width);
    return cpu_share_calls(strips, nanoseconds / (double)strips, call_for_strips, &run, error);
}
