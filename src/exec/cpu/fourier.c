// Fourier transforms, one axis at a time. Threads take groups of lines. The groups follow from the
// shape, so the number of threads does not change a bit.
#include "base/module.h"
#include "base/system.h"
#include "exec/cpu/fftw/module.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    GROUP_ELEMENTS = 16384,
    STRIDED_LINES = 16,           // in a group, so that it uses whole cache lines
    MAX_BUFFER_ELEMENTS = 1 << 20 // unless one line has more
};

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static const FftwCalls *fftw;

// The operand or the result of a pass.
typedef struct PassArray {
    char *data;
    int64_t element_bytes, length;
} PassArray;

// The transforms along the middle axis of (outer, length, inner).
typedef struct AxisPass {
    FourierLines group;
    int64_t outer, inner;
    PassArray sides[2];
} AxisPass;

static Status load_fftw(Error *error) {
    SCOPED_LOCK(&loading);
    if (fftw)
        return STATUS_OK;
    if (!module_exists(FFTW_MODULE))
        return error_set(error, STATUS_MACHINE,
                         "Fourier transforms on the CPU need FFTW, and this lapipe was built "
                         "without it");
    const void *table = NULL;
    TRY(module_load(FFTW_MODULE, FFTW_SYMBOL, &table, error));
    fftw = table;
    return STATUS_OK;
}

Label cpu_fourier_version(void) {
    SCOPED_LOCK(&loading);
    return fftw ? fftw->describe() : (Label){0};
}

static Status transform_rows(void *context, int64_t first, int64_t end, Error *error) {
    const AxisPass *pass = context;
    const PassArray *from = &pass->sides[0];
    const PassArray *to = &pass->sides[1];
    for (int64_t index = first; index < end; index++) {
        FourierLines group = pass->group;
        int64_t row = index * group.count;
        group.count = smaller(group.count, pass->outer - row);
        TRY(fftw->transform(&group, from->data + row * from->length * from->element_bytes,
                            to->data + row * to->length * to->element_bytes, error));
    }
    return STATUS_OK;
}

// Inlined, so that the size of each copy is a constant.
static inline void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step,
                                 int64_t count, int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * bytes, from + i * from_step * bytes, (size_t)bytes);
}

// From some columns of the operand to the rows of a buffer, or from those to the result's columns.
static void transpose(const AxisPass *pass, bool is_result, int64_t slab, int64_t column,
                      int64_t count, char *buffer) {
    const PassArray *side = &pass->sides[is_result];
    int64_t bytes = side->element_bytes;
    int64_t steps[] = {1, pass->group.distances[is_result]};
    for (int64_t i = 0; i < side->length; i++) {
        char *places[] = {side->data + ((slab * side->length + i) * pass->inner + column) * bytes,
                          buffer + i * bytes};
        int to = !is_result;
        if (bytes == 4)
            copy_elements(places[to], steps[to], places[!to], steps[!to], count, 4);
        else if (bytes == 8)
            copy_elements(places[to], steps[to], places[!to], steps[!to], count, 8);
        else
            copy_elements(places[to], steps[to], places[!to], steps[!to], count, 16);
    }
}

// The plans that FFTW estimates for strided lines take up to ten times as long as these copies.
static Status transform_columns(void *context, int64_t first, int64_t end, Error *error) {
    const AxisPass *pass = context;
    int64_t bytes[2];
    for (int side = 0; side < 2; side++)
        bytes[side] = round_up(pass->group.count * pass->group.distances[side] *
                                   pass->sides[side].element_bytes,
                               PRIMITIVE_ALIGNMENT);
    char *buffer = aligned_alloc(PRIMITIVE_ALIGNMENT, (size_t)(bytes[0] + bytes[1]));
    if (!buffer)
        return error_out_of_memory(error);
    int64_t groups = divide_up(pass->inner, pass->group.count);
    Status status = STATUS_OK;
    for (int64_t index = first; index < end && status == STATUS_OK; index++) {
        FourierLines group = pass->group;
        int64_t column = index % groups * group.count;
        group.count = smaller(group.count, pass->inner - column);
        transpose(pass, false, index / groups, column, group.count, buffer);
        status = fftw->transform(&group, buffer, buffer + bytes[0], error);
        if (status == STATUS_OK)
            transpose(pass, true, index / groups, column, group.count, buffer + bytes[0]);
    }
    free(buffer);
    return status;
}

// `stored` is the batch with its last length as the complex array has it.
static Status transform_axis(const Bound *bound, const FourierBatch *stored, int axis,
                             FourierLines lines, const Operand *from, const Operand *to,
                             Error *error) {
    AxisPass pass = {lines, stored->outer, stored->inner};
    for (int other = 0; other < stored->rank; other++)
        if (other != axis)
            *(other < axis ? &pass.outer : &pass.inner) *= stored->lengths[other];
    bool is_strided = pass.inner > 1;
    for (int side = 0; side < 2; side++) {
        const Operand *array = side == 0 ? from : to;
        int64_t length = fourier_stored_length(lines.kind, lines.length, side == 1);
        pass.sides[side] =
            (PassArray){bound_address(bound, array), dtype_size(array->view.dtype), length};
        // A buffer's rows are aligned, and do not all fall in the same sets of the cache.
        pass.group.distances[side] = is_strided ? round_up(length, 16) + 4 : length;
    }
    int64_t count = GROUP_ELEMENTS / lines.length;
    if (is_strided)
        count = smaller(larger(count / 8, STRIDED_LINES), MAX_BUFFER_ELEMENTS / lines.length);
    count = pass.group.count = clamp(count, 1, is_strided ? pass.inner : pass.outer);
    double nanoseconds = 0.4 * (double)(count * lines.length) * log2((double)lines.length);
    if (is_strided)
        return cpu_parallel(pass.outer * divide_up(pass.inner, count), nanoseconds,
                            transform_columns, &pass, error);
    return cpu_parallel(divide_up(pass.outer, count), nanoseconds, transform_rows, &pass, error);
}

// The last axis takes the data from the operand to the result. The others are transformed in place:
// after it, or before it if the result is real.
Status cpu_fourier(const Bound *bound, Error *error) {
    TRY(load_fftw(error));
    const Task *task = bound->task;
    const Operand *spectrum = &task->results[0];
    Operation operation = operation_of_task(task);
    FourierBatch batch = fourier_batch(&operation);
    int last = batch.rank - 1;
    FourierLines lines = {fourier_kind(task), dtype_is_single(operation.dtype),
                          batch.lengths[last]};
    bool gives_real = lines.kind == FOURIER_TO_REAL;
    batch.lengths[last] = fourier_stored_length(lines.kind, lines.length, !gives_real);
    if (!gives_real)
        TRY(transform_axis(bound, &batch, last, lines, task->operands, spectrum, error));
    for (int axis = last - 1; axis >= 0; axis--) {
        FourierLines across = {gives_real || task->settings.inverse ? FOURIER_INVERSE
                                                                    : FOURIER_FORWARD,
                               lines.is_single, batch.lengths[axis]};
        TRY(transform_axis(bound, &batch, axis, across, spectrum, spectrum, error));
    }
    return gives_real
               ? transform_axis(bound, &batch, last, lines, spectrum, &task->results[1], error)
               : STATUS_OK;
}
