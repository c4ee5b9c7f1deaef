// Scatters. Where there are many targets for each row of the base, slices of them are summed into
// copies of their own, which are then added up. Otherwise each thread owns some rows, and passes
// over all the targets. Either way the order of a sum follows from the shapes alone.
#include "base/scalar_block.h"
#include "exec/cpu/sort.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"

#include <stdatomic.h>
#include <string.h>

enum {
    TARGETS_AT_ONCE = 1024,
    JOINED_AT_ONCE = 1024,
    MOST_COPIES = 64,
    TARGETS_PER_COPIED_ROW = 2,
    LEAST_SLICE_ELEMENTS = 16384,
};

typedef struct ScatterRun {
    bool adds;
    // A complex number counts as two columns. Single precision is summed in double.
    DType dtype, total_dtype;
    char *base;
    int64_t rows, columns;
    int64_t wrap; // what is added to a negative target
    const char *values;
    int64_t value_stride; // in elements
    const char *targets;
    DType target_dtype;
    int64_t count;
    char *copies; // of totals; NULL if they go straight to the base
    int64_t copy_count, copy_bytes;
    _Atomic int64_t *within; // the targets that are in range
    int64_t owners;          // among whom the rows are divided
} ScatterRun;

// Some targets, as rows of the base, and the rows of their values.
typedef struct ScatterList {
    int count;
    int64_t targets[TARGETS_AT_ONCE], sources[TARGETS_AT_ONCE];
} ScatterList;

// Those from `first` to before `end` whose rows are from `low` to before `high`.
VECTORISED static void list_targets(const ScatterRun *run, int64_t first, int64_t end, int64_t low,
                                    int64_t high, ScatterList *restrict list) {
    int64_t wrap = run->wrap;
    int count = (int)(end - first);
    const int64_t *given = (const int64_t *)(const void *)run->targets + first;
    if (run->target_dtype != DTYPE_INT64) {
        block_convert(list->targets, DTYPE_INT64,
                      (const int32_t *)(const void *)run->targets + first, DTYPE_INT32, count);
        given = list->targets;
    }
    int64_t within = 0;
    for (int i = 0; i < count; i++) {
        int64_t target = given[i] + (given[i] < 0 ? wrap : 0);
        list->targets[i] = target;
        list->sources[i] = first + i;
        within += (target >= low) & (target < high);
    }
    list->count = (int)within;
    for (int i = 0, kept = 0; within < count && i < count; i++) {
        int64_t target = list->targets[i];
        list->targets[kept] = target;
        list->sources[kept] = first + i;
        kept += (target >= low) & (target < high);
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and an operator
#define EACH_ROW(Total, Value, operator, width)                                                    \
    for (int i = 0; i < list->count; i++) {                                                        \
        Total *restrict to = (Total *)totals + list->targets[i] * (width);                         \
        const Value *from = (const Value *)values + list->sources[i] * stride;                     \
        for (int64_t column = 0; column < (width); column++)                                       \
            to[column] operator from[column];                                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define APPLY(...)                                                                                 \
    if (columns == 1)                                                                              \
        EACH_ROW(__VA_ARGS__, 1)                                                                   \
    else                                                                                           \
        EACH_ROW(__VA_ARGS__, columns)                                                             \
    return

VECTORISED static void apply_list(const ScatterRun *run, const ScatterList *list, void *totals) {
    const void *values = run->values;
    int64_t columns = run->columns;
    int64_t stride = run->value_stride;
    switch (run->adds ? run->dtype : DTYPE_COUNT + dtype_size(run->dtype)) {
    case DTYPE_BOOL:
        APPLY(uint8_t, uint8_t, |=);
    case DTYPE_INT32:
        APPLY(uint32_t, uint32_t, +=);
    case DTYPE_INT64:
        APPLY(uint64_t, uint64_t, +=);
    case DTYPE_FLOAT32:
        APPLY(double, float, +=);
    case DTYPE_FLOAT64:
        APPLY(double, double, +=);
    case DTYPE_COUNT + 1:
        APPLY(uint8_t, uint8_t, =);
    case DTYPE_COUNT + 4:
        APPLY(uint32_t, uint32_t, =);
    default:
        APPLY(uint64_t, uint64_t, =);
    }
}

// With -0, which leaves even a base of -0 as it is.
static void clear(const ScatterRun *run, char *totals, int64_t first, int64_t end) {
    int64_t size = dtype_size(run->total_dtype);
    if (run->total_dtype != DTYPE_FLOAT64)
        memset(totals + first * size, 0, (size_t)((end - first) * size));
    for (int64_t i = first; run->total_dtype == DTYPE_FLOAT64 && i < end; i++)
        ((double *)(void *)totals)[i] = -0.0;
}

// An item is the rows of one owner in one copy.
static Status scatter_slices(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const ScatterRun *run = context;
    for (int64_t item = first; item < end; item++) {
        int64_t copy = item / run->owners;
        int64_t low = run->rows * (item % run->owners) / run->owners;
        int64_t high = run->rows * (item % run->owners + 1) / run->owners;
        char *totals = run->copies ? run->copies + copy * run->copy_bytes : run->base;
        if (run->copies)
            clear(run, totals, low * run->columns, high * run->columns);
        int64_t last = run->count * (copy + 1) / run->copy_count;
        int64_t within = 0;
        for (int64_t i = run->count * copy / run->copy_count; i < last; i += TARGETS_AT_ONCE) {
            ScatterList list;
            list_targets(run, i, smaller(i + TARGETS_AT_ONCE, last), low, high, &list);
            apply_list(run, &list, totals);
            within += list.count;
        }
        *run->within += within;
    }
    return STATUS_OK;
}

static Status join_copies(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const ScatterRun *run = context;
    DType dtype = run->total_dtype;
    for (; first < end; first += JOINED_AT_ONCE) {
        int count = (int)smaller(JOINED_AT_ONCE, end - first);
        char *base = run->base + first * dtype_size(run->dtype);
        Wide sums[2][JOINED_AT_ONCE / 2];
        block_convert(sums[0], dtype, base, run->dtype, count);
        for (int64_t copy = 0; copy < run->copy_count; copy++) {
            const char *terms = run->copies + copy * run->copy_bytes + first * dtype_size(dtype);
            scalar_op_apply(SCALAR_ADD, dtype, dtype, (const void *[]){sums[copy % 2], terms},
                            sums[1 - copy % 2], count);
        }
        block_convert(base, run->dtype, sums[run->copy_count % 2], dtype, count);
    }
    return STATUS_OK;
}

// For a base in single precision that is too large for a copy: the values of each row are brought
// together by a sort.
static Status add_sorted(const ScatterRun *run, int64_t *workspace, Error *error) {
    int64_t *targets = workspace;
    int64_t *sources = targets + run->count;
    for (int64_t i = 0; i < run->count; i++) {
        const char *element = run->targets + i * dtype_size(run->target_dtype);
        int64_t target = scalar_load(element, run->target_dtype).value.integer;
        targets[i] = clamp(target < 0 ? target + run->wrap : target, -1, run->rows);
    }
    SortedRow row = {(const char *)targets, run->count, DTYPE_INT64, .result = (char *)sources,
                     .workspace = (uint64_t *)(sources + run->count)};
    TRY(cpu_sort_row(&row, error));
    const float *values = (const void *)run->values;
    for (int64_t first = 0, end = 0; first < run->count; first = end) {
        int64_t target = targets[sources[first]];
        while (end < run->count && targets[sources[end]] == target)
            end++;
        if (target < 0 || target >= run->rows)
            continue;
        *run->within += end - first;
        for (int64_t j = 0; j < run->columns; j++) {
            float *element = (float *)(void *)run->base + target * run->columns + j;
            double sum = *element;
            for (int64_t i = first; i < end; i++)
                sum += values[sources[i] * run->value_stride + j];
            *element = (float)sum;
        }
    }
    return STATUS_OK;
}

static Status scatter(const Bound *bound, _Atomic int64_t *within, Error *error) {
    const Task *task = bound->task;
    const View *view = &task->results[0].view;
    const Operand *targets = &task->operands[SCATTER_TARGETS];
    ScatterRun run = {.adds = task->settings.reduction == REDUCTION_SUM,
                      .dtype = dtype_real_part(view->dtype),
                      .base = bound_address(bound, &task->results[0]),
                      .rows = view->shape.sizes[0],
                      .values = bound_address(bound, &task->operands[SCATTER_VALUES]),
                      .targets = bound_address(bound, targets),
                      .target_dtype = targets->view.dtype,
                      .within = within,
                      .count = shape_count(&targets->view.shape)};
    run.columns = shape_count(&view->shape) / run.rows * (dtype_is_complex(view->dtype) ? 2 : 1);
    run.wrap = task->settings.from_start ? 0 : run.rows;
    run.value_stride = task_scatters_one_row(task) ? 0 : run.columns;
    run.total_dtype = run.adds && run.dtype == DTYPE_FLOAT32 ? DTYPE_FLOAT64 : run.dtype;
    run.copy_bytes = round_up(run.rows * run.columns * dtype_size(run.total_dtype), CACHE_LINE);

    Workspace workspace = bound_workspace(bound);
    int64_t room = workspace.bytes / run.copy_bytes;
    if (run.total_dtype != run.dtype && room == 0)
        return add_sorted(&run, (int64_t *)(void *)workspace.data, error);
    int64_t wanted = smaller(run.count / run.rows / TARGETS_PER_COPIED_ROW,
                             run.count * run.columns / LEAST_SLICE_ELEMENTS);
    run.copy_count = run.adds ? clamp(smaller(wanted, room), 1, MOST_COPIES) : 1;
    run.copies = run.copy_count > 1 || run.total_dtype != run.dtype ? workspace.data : NULL;
    double nanoseconds = (double)run.count * (1 + (double)run.columns / 2);
    run.owners = clamp(smaller(cpu_thread_count(), (int64_t)(nanoseconds / CPU_RANGE_NANOSECONDS)) /
                           run.copy_count,
                       1, run.rows);
    int64_t items = run.copy_count * run.owners;
    TRY(cpu_parallel(items, nanoseconds / (double)items, scatter_slices, &run, error));
    return run.copies ? cpu_parallel(run.rows * run.columns, 0.3 * (double)(run.copy_count + 2),
                                     join_copies, &run, error)
                      : STATUS_OK;
}

Status cpu_scatter(const Bound *bound, Error *error) {
    const Task *task = bound->task;
    _Atomic int64_t within = 0;
    TRY(scatter(bound, &within, error));
    if (task->result_count > SCATTER_STRAYS)
        *(int64_t *)bound_address(bound, &task->results[SCATTER_STRAYS]) =
            shape_count(&task->operands[SCATTER_TARGETS].view.shape) - within;
    return STATUS_OK;
}
