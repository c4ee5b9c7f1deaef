// Scans, sorts and scatters.
#include "exec/cpu/tasks.h"

#include <math.h>
#include <string.h>

// A running sum or product. Extended precision keeps a long one accurate.
typedef struct ScanTotal {
    uint64_t integer; // unsigned, so that it wraps
    long double real;
    long double _Complex pair;
} ScanTotal;

static ScanTotal total_start(Wide value, Kind kind) {
    if (kind == KIND_COMPLEX)
        return (ScanTotal){.pair = value.pair};
    return kind == KIND_REAL ? (ScanTotal){.real = value.real}
                             : (ScanTotal){.integer = (uint64_t)value.integer};
}

static void total_join(ScanTotal *total, Wide value, Kind kind, Reduction reduction) {
    bool sum = reduction == REDUCTION_SUM;
    uint64_t integer = (uint64_t)value.integer;
    if (kind == KIND_COMPLEX)
        total->pair = sum ? total->pair + value.pair : total->pair * value.pair;
    else if (kind == KIND_REAL)
        total->real = sum ? total->real + value.real : total->real * value.real;
    else
        total->integer = sum ? total->integer + integer : total->integer * integer;
}

static void total_store(const ScanTotal *total, void *element, DType dtype) {
    Kind kind = dtype_kind(dtype);
    Wide value = kind == KIND_COMPLEX ? (Wide){.pair = (double _Complex)total->pair}
                 : kind == KIND_REAL  ? (Wide){.real = (double)total->real}
                                      : (Wide){.integer = (int64_t)total->integer};
    scalar_store(scalar_convert((Scalar){dtype_of_kind(kind), value}, dtype), element);
}

static int64_t row_length(const View *view) {
    return view->shape.sizes[view->shape.rank - 1];
}

Status cpu_scan(const Bound *bound, Error *error) {
    (void)error;
    const Task *task = bound->task;
    const View *view = &task->results[0].view;
    Kind kind = dtype_kind(view->dtype);
    Reduction reduction = task->settings.reduction;
    Scalar identity = scalar_convert(scalar_integer(reduction == REDUCTION_PRODUCT), view->dtype);
    int64_t size = dtype_size(view->dtype);
    int64_t length = view->shape.sizes[task->settings.axis];
    Shape after = shape_select(&view->shape, ~axes_all(task->settings.axis + 1));
    int64_t inner = shape_count(&after);
    const char *from = bound_address(bound, &task->operands[0]);
    char *to = bound_address(bound, &task->results[0]);
    for (int64_t line = 0; line < shape_count(&view->shape) / length; line++) {
        ScanTotal total = total_start(identity.value, kind);
        int64_t at = (line / inner * length * inner + line % inner) * size;
        for (int64_t i = 0; i < length; i++, at += inner * size) {
            ScanTotal before = total;
            Wide value = scalar_load(from + at, view->dtype).value;
            if (i == 0)
                total = total_start(value, kind);
            else
                total_join(&total, value, kind, reduction);
            total_store(task->settings.exclusive ? &before : &total, to + at, view->dtype);
        }
    }
    return STATUS_OK;
}

// An unsigned integer that rises in the order wanted.
static uint64_t ordered_key(Scalar key, bool descending) {
    const uint64_t sign = UINT64_C(1) << 63;
    uint64_t bits = (uint64_t)key.value.integer;
    if (!dtype_is_inexact(key.dtype))
        bits ^= sign;
    else if (isnan(key.value.real))
        return UINT64_MAX;
    else
        bits = key.value.real < 0 ? ~bits : bits | sign; // which makes -0 equal 0
    return descending ? ~bits : bits;
}

// Merges each two neighbouring sorted runs of indices.
static void merge_runs(const uint64_t *keys, const int64_t *from, int64_t *to, int64_t length,
                       int64_t run) {
    for (int64_t start = 0; start < length; start += 2 * run) {
        int64_t middle = smaller(start + run, length);
        int64_t end = smaller(middle + run, length);
        for (int64_t i = start, left = start, right = middle; i < end; i++) {
            bool from_left =
                right == end || (left < middle && keys[from[left]] <= keys[from[right]]);
            to[i] = from[from_left ? left++ : right++];
        }
    }
}

static void sort_row(const uint64_t *keys, int64_t *indices, int64_t *spare, int64_t length) {
    int64_t *from = indices;
    for (int64_t i = 0; i < length; i++)
        indices[i] = i;
    for (int64_t run = 1; run < length; run *= 2) {
        int64_t *to = from == indices ? spare : indices;
        merge_runs(keys, from, to, length, run);
        from = to;
    }
    if (from != indices)
        memcpy(indices, from, (size_t)length * sizeof *indices);
}

Status cpu_sort(const Bound *bound, Error *error) {
    (void)error;
    const Task *task = bound->task;
    const View *view = &task->operands[0].view;
    int64_t size = dtype_size(view->dtype);
    int64_t length = row_length(view);
    const char *row = bound_address(bound, &task->operands[0]);
    char *to = bound_address(bound, &task->results[0]);
    uint64_t *keys = (void *)bound_workspace(bound).data;
    for (int64_t rows = shape_count(&view->shape) / length; rows > 0; rows--) {
        int64_t *indices = task->settings.gives_keys ? (void *)(keys + 2 * length) : (void *)to;
        for (int64_t i = 0; i < length; i++)
            keys[i] =
                ordered_key(scalar_load(row + i * size, view->dtype), task->settings.descending);
        sort_row(keys, indices, (int64_t *)(keys + length), length);
        for (int64_t i = 0; task->settings.gives_keys && i < length; i++)
            memcpy(to + i * size, row + indices[i] * size, (size_t)size);
        row += length * size;
        to += length * dtype_size(task->results[0].view.dtype);
    }
    return STATUS_OK;
}

Status cpu_merge(const Bound *bound, Error *error) {
    (void)error;
    const Task *task = bound->task;
    DType dtype = task->results[0].view.dtype;
    int64_t size = dtype_size(dtype);
    const char *from[2];
    const char *ends[2];
    for (int i = 0; i < 2; i++) {
        from[i] = bound_address(bound, &task->operands[i]);
        ends[i] = from[i] + row_length(&task->operands[i].view) * size;
    }
    char *to = bound_address(bound, &task->results[0]);
    for (; from[0] < ends[0] || from[1] < ends[1]; to += size) {
        bool second = from[0] == ends[0] ||
                      (from[1] < ends[1] && ordered_key(scalar_load(from[1], dtype), false) <
                                                ordered_key(scalar_load(from[0], dtype), false));
        memcpy(to, from[second], (size_t)size);
        from[second] += size;
    }
    return STATUS_OK;
}

// Adds to a row of the base each of the `count` rows of `values` that `sources` names.
static void add_rows(char *row, const char *values, const int64_t *sources, int64_t count,
                     int64_t row_bytes, int64_t step, DType dtype) {
    Kind kind = dtype_kind(dtype);
    for (int64_t at = 0; at < row_bytes; at += dtype_size(dtype)) {
        ScanTotal total = total_start(scalar_load(row + at, dtype).value, kind);
        for (int64_t i = 0; i < count; i++)
            total_join(&total, scalar_load(values + sources[i] * step + at, dtype).value, kind,
                       REDUCTION_SUM);
        total_store(&total, row + at, dtype);
    }
}

Status cpu_scatter(const Bound *bound, Error *error) {
    (void)error;
    const Task *task = bound->task;
    const View *view = &task->results[0].view;
    int64_t rows = view->shape.sizes[0];
    int64_t row_bytes = shape_count(&view->shape) / rows * dtype_size(view->dtype);
    const Operand *given = &task->operands[SCATTER_TARGETS];
    int64_t count = shape_count(&given->view.shape);
    char *base = bound_address(bound, &task->results[0]);
    const char *values = bound_address(bound, &task->operands[SCATTER_VALUES]);
    int64_t step = task_scatters_one_row(task) ? 0 : row_bytes;
    uint64_t *targets = (void *)bound_workspace(bound).data;
    int64_t *sources = (int64_t *)(targets + count);
    const char *element = bound_address(bound, given);
    for (int64_t i = 0; i < count; i++, element += dtype_size(given->view.dtype)) {
        int64_t target = scalar_load(element, given->view.dtype).value.integer;
        targets[i] = (uint64_t)(target < 0 ? target + rows : target);
    }
    sort_row(targets, sources, sources + count, count);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        uint64_t target = targets[sources[first]];
        while (end < count && targets[sources[end]] == target)
            end++;
        if (target >= (uint64_t)rows)
            continue;
        char *row = base + (int64_t)target * row_bytes;
        if (task->settings.reduction == REDUCTION_SUM)
            add_rows(row, values, sources + first, end - first, row_bytes, step, view->dtype);
        else
            memcpy(row, values + sources[end - 1] * step, (size_t)row_bytes);
    }
    return STATUS_OK;
}
