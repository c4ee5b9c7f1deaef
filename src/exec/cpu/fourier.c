// Fourier transforms, one axis at a time. Threads take groups of lines. The groups follow from the
// shape, so the number of threads does not change a bit.
#include "base/module.h"
#include "base/system.h"
#include "exec/cpu/fftw/module.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"

#include <math.h>

// A group has about so many elements. Strided lines go so many at least, to use whole cache lines.
enum { GROUP_ELEMENTS = 16384, STRIDED_LINES = 16 };

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static const FftwCalls *fftw;

// The transforms along the middle axis of (outer, length, inner).
typedef struct Pass {
    FourierLines group;
    int64_t lines, groups; // in each slab
    char *arrays[2];       // the operand and the result
    int64_t element_bytes[2], slab_elements[2];
} Pass;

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

static Status transform_groups(void *context, int64_t first, int64_t end, Error *error) {
    const Pass *pass = context;
    for (int64_t index = first; index < end; index++) {
        int64_t slab = index / pass->groups;
        int64_t line = index % pass->groups * pass->group.count;
        FourierLines group = pass->group;
        group.count = smaller(group.count, pass->lines - line);
        char *starts[2];
        for (int side = 0; side < 2; side++)
            starts[side] = pass->arrays[side] +
                           pass->element_bytes[side] *
                               (slab * pass->slab_elements[side] + line * group.distances[side]);
        TRY(fftw->transform(&group, starts[0], starts[1], error));
    }
    return STATUS_OK;
}

// `stored` is the batch with its last length as the complex array has it.
static Status transform_axis(const Bound *bound, const FourierBatch *stored, int axis,
                             FourierLines lines, const Operand *from, const Operand *to,
                             Error *error) {
    int64_t outer = stored->outer;
    lines.stride = stored->inner;
    for (int other = 0; other < stored->rank; other++)
        if (other != axis)
            *(other < axis ? &outer : &lines.stride) *= stored->lengths[other];
    bool is_strided = lines.stride > 1;
    lines.count = larger(GROUP_ELEMENTS / lines.length, 1);
    lines.count = is_strided ? round_up(lines.count, STRIDED_LINES) : lines.count;
    Pass pass = {lines, .lines = is_strided ? lines.stride : outer};
    pass.groups = round_up(pass.lines, lines.count) / lines.count;
    for (int side = 0; side < 2; side++) {
        const Operand *array = side == 0 ? from : to;
        int64_t length = fourier_stored_length(lines.kind, lines.length, side == 1);
        pass.arrays[side] = bound_address(bound, array);
        pass.element_bytes[side] = dtype_size(array->view.dtype);
        pass.slab_elements[side] = length * lines.stride;
        pass.group.distances[side] = is_strided ? 1 : length;
    }
    double nanoseconds = 0.4 * (double)(smaller(lines.count, pass.lines) * lines.length) *
                         log2((double)lines.length);
    return cpu_parallel(pass.groups * (is_strided ? outer : 1), nanoseconds, transform_groups,
                        &pass, error);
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
