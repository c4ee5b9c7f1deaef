// The Fourier transforms, by cuFFT. A plan of cuFFT's serves all tasks of its shape. Each task
// gives it a workspace of its own, so they may overlap.
#include "exec/cuda/libraries/module.h"

#include "exec/backend.h"
#include "ir/fourier.h"

#include <cufftXt.h>

// What one call of cuFFT transforms. It has no padding, so that it can be compared as bytes.
typedef struct Geometry {
    long long lengths[FOURIER_MAX_RANK], rank;
    long long members;
    long long stride; // between the elements of a signal; if it is 1, signals follow one another
    long long operand_strides[2]; // by member and by element, if they are not those of the result
    long long operand_dtype, result_dtype;
} Geometry;

// A plan that no task could use is destroyed, since its tables take device memory. The size of its
// workspace is remembered.
typedef struct FftPlan {
    struct FftPlan *next;
    Geometry geometry;
    cufftHandle handle;
    bool has_handle, is_used;
    size_t workspace_bytes;
} FftPlan;

// This module's LibraryHandles.
typedef struct FftHandles {
    FftPlan *plans;
} FftHandles;

// A task as calls of cuFFT: `most` for each full group of members, and then `rest` if any are left.
typedef struct Calls {
    FftPlan *most, *rest;
    int64_t members;
} Calls;

static Status fft_status(cufftResult result, const char *call, Error *error) {
    if (result == CUFFT_SUCCESS)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "%.*s failed with status %d%s", (int)strcspn(call, "("),
                     call, (int)result, result == CUFFT_ALLOC_FAILED ? ": not enough memory" : "");
}

#define FFT_TRY(call) TRY(fft_status(call, #call, error))

// How the signals or the spectra lie, in the terms of cuFFT's advanced layout.
typedef struct DataLayout {
    long long sizes[FOURIER_MAX_RANK];
    long long distance, stride; // from one member to the next, and from one element
    DType dtype;
} DataLayout;

static DataLayout layout_of(const Geometry *geometry, bool is_result) {
    DataLayout layout = {.distance = 1,
                         .stride = geometry->stride,
                         .dtype =
                             (DType)(is_result ? geometry->result_dtype : geometry->operand_dtype)};
    bool is_half =
        geometry->operand_dtype != geometry->result_dtype && dtype_is_complex(layout.dtype);
    for (int axis = 0; axis < geometry->rank; axis++) {
        long long length = geometry->lengths[axis];
        layout.sizes[axis] = is_half && axis == geometry->rank - 1 ? length / 2 + 1 : length;
        layout.distance *= geometry->stride == 1 ? layout.sizes[axis] : 1;
    }
    if (!is_result && geometry->operand_strides[0] != 0) {
        layout.distance = geometry->operand_strides[0];
        layout.stride = geometry->operand_strides[1];
    }
    return layout;
}

static Status make_plan(FftPlan *plan, Error *error) {
    Geometry geometry = plan->geometry;
    DataLayout in = layout_of(&geometry, false);
    DataLayout out = layout_of(&geometry, true);
    bool is_dense = geometry.stride == 1 && geometry.operand_strides[0] == 0;
    FFT_TRY(cufftSetAutoAllocation(plan->handle, 0));
    FFT_TRY(cufftXtMakePlanMany(
        plan->handle, (int)geometry.rank, geometry.lengths, is_dense ? NULL : in.sizes, in.stride,
        in.distance, cuda_data_type(in.dtype), is_dense ? NULL : out.sizes, out.stride,
        out.distance, cuda_data_type(out.dtype), geometry.members, &plan->workspace_bytes,
        cuda_data_type(dtype_promote(in.dtype, out.dtype))));
    // It fills its tables on the default stream, for which lapipe's streams do not wait.
    CUDA_TRY(cudaStreamSynchronize(NULL));
    return STATUS_OK;
}

static void destroy_plan(FftPlan *plan) {
    if (plan->has_handle)
        cufftDestroy(plan->handle);
    plan->has_handle = false;
}

static Status create_plan(FftPlan *plan, Error *error) {
    FFT_TRY(cufftCreate(&plan->handle));
    plan->has_handle = true;
    Status status = make_plan(plan, error);
    if (status != STATUS_OK)
        destroy_plan(plan);
    return status;
}

static Status find_plan(FftHandles *handles, const Geometry *geometry, FftPlan **found,
                        Error *error) {
    for (*found = handles->plans; *found; *found = (*found)->next)
        if (memcmp(&(*found)->geometry, geometry, sizeof *geometry) == 0)
            return STATUS_OK;
    FftPlan plan = {.next = handles->plans, .geometry = *geometry};
    TRY(create_plan(&plan, error));
    *found = malloc(sizeof plan);
    if (!*found) {
        destroy_plan(&plan);
        return error_out_of_memory(error);
    }
    **found = plan;
    handles->plans = *found;
    return STATUS_OK;
}

static Status use_plan(FftPlan *plan, Error *error) {
    if (!plan)
        return STATUS_OK;
    plan->is_used = true;
    return plan->has_handle ? STATUS_OK : create_plan(plan, error);
}

static void reject_plan(FftPlan *plan) {
    if (plan && !plan->is_used)
        destroy_plan(plan);
}

static const Operand *transformed(const Task *task) {
    return &task->results[task->result_count - 1];
}

// Takes as many members at a time as the workspace allows. Their number is even, so that each
// call's real numbers are aligned as complex ones are.
static Status find_calls(FftHandles *handles, const Bound *bound, Calls *calls, Error *error) {
    const Task *task = bound->task;
    Operation operation = operation_of_task(task);
    FourierBatch batch = fourier_batch(&operation);
    size_t room = (size_t)bound_workspace(bound).bytes;
    *calls = (Calls){.members = batch.outer * batch.inner};
    Geometry geometry = {.rank = batch.rank,
                         .members = calls->members,
                         .stride = batch.inner,
                         .operand_dtype = task->operands[0].view.dtype,
                         .result_dtype = transformed(task)->view.dtype};
    for (int axis = 0; axis < batch.rank; axis++)
        geometry.lengths[axis] = batch.lengths[axis];
    const View *operand = &task->operands[0].view;
    for (int axis = 0; axis < 2 && !view_is_dense(operand, ORDER_ROW); axis++)
        geometry.operand_strides[axis] = operand->strides[axis];
    for (;; geometry.members = round_up((geometry.members + 1) / 2, 2)) {
        TRY(find_plan(handles, &geometry, &calls->most, error));
        size_t needed = calls->most->workspace_bytes;
        Geometry rest = geometry;
        rest.members = calls->members % geometry.members;
        calls->rest = NULL;
        if (needed <= room && rest.members > 0) {
            TRY(find_plan(handles, &rest, &calls->rest, error));
            needed = calls->rest->workspace_bytes;
        }
        if (needed <= room) {
            TRY(use_plan(calls->most, error));
            return use_plan(calls->rest, error);
        }
        reject_plan(calls->most);
        reject_plan(calls->rest);
        if (geometry.members <= 2)
            return workspace_shortfall("cuFFT", needed, (int64_t)room, error);
    }
}

static Status prepare(LibraryHandles *handles, const Bound *bound, Error *error) {
    return find_calls((FftHandles *)handles, bound, &(Calls){0}, error);
}

static void *member_address(const Bound *bound, const Operand *array, DataLayout layout,
                            int64_t member) {
    return (char *)bound_address(bound, array) +
           member * layout.distance * dtype_size(layout.dtype);
}

static Status enqueue(LibraryHandles *handles, const Bound *bound, cudaStream_t stream,
                      Error *error) {
    const Task *task = bound->task;
    Calls calls;
    TRY(find_calls((FftHandles *)handles, bound, &calls, error));
    const Geometry *geometry = &calls.most->geometry;
    bool is_inverse = task->primitive == PRIMITIVE_IRFFT || task->settings.inverse;
    for (int64_t first = 0; first < calls.members; first += geometry->members) {
        const FftPlan *plan = first + geometry->members <= calls.members ? calls.most : calls.rest;
        FFT_TRY(cufftSetStream(plan->handle, stream));
        FFT_TRY(cufftSetWorkArea(plan->handle, bound_workspace(bound).data));
        FFT_TRY(cufftXtExec(
            plan->handle, member_address(bound, task->operands, layout_of(geometry, false), first),
            member_address(bound, transformed(task), layout_of(geometry, true), first),
            is_inverse ? CUFFT_INVERSE : CUFFT_FORWARD));
    }
    return STATUS_OK;
}

static Status open_handles(LibraryHandles **opened, Error *error) {
    FftHandles *handles = calloc(1, sizeof *handles);
    *opened = (LibraryHandles *)handles;
    return handles ? STATUS_OK : error_out_of_memory(error);
}

static void close_handles(LibraryHandles *opened) {
    FftHandles *handles = (FftHandles *)opened;
    while (handles->plans) {
        FftPlan *plan = handles->plans;
        handles->plans = plan->next;
        destroy_plan(plan);
        free(plan);
    }
    free(handles);
}

static Label versions(void) {
    int parts[3] = {0};
    for (int part = 0; part < 3; part++)
        if (cufftGetProperty((libraryPropertyType)part, &parts[part]) != CUFFT_SUCCESS)
            return (Label){"cuFFT"};
    return label_format("cuFFT %d.%d.%d", parts[0], parts[1], parts[2]);
}

MODULE_EXPORT const Libraries lapipe_libraries = {
    .version = LAPIPE_VERSION,
    .open = open_handles,
    .close = close_handles,
    .prepare = prepare,
    .enqueue = enqueue,
    .versions = versions,
};
