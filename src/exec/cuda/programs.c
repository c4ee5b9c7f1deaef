// The tasks that generated kernels do on the GPU: one kernel for each distinct source.
#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/session.h"

#include <stdlib.h>

// Gives whether the source has a second kernel.
static bool write_source(const Bound *bound, Text *source) {
    const Task *task = bound->task;
    if (task->bundle) {
        codegen_bundle(bound->plan, task->bundle, source, &(BundleCall){0});
        return false;
    }
    if (task_is_boundary(task)) {
        codegen_boundary(source);
        return false;
    }
    if (leaf_is_generated(task->leaf)) {
        SmallCall small;
        codegen_small(bound, source, &small);
        return small.finishing_blocks > 0;
    }
    if (codegen_by_rows(task)) {
        RowCall rows;
        codegen_by_rows(task)(bound, source, &rows);
        return rows.finishing_blocks > 0;
    }
    KernelCall call;
    codegen_program(bound, source, &call);
    return call.finishing_blocks > 0;
}

static bool is_generated(const Task *task) {
    return task->bundle || task_is_boundary(task) || leaf_is_generated(task->leaf) ||
           codegen_by_rows(task) ||
           (task->kind == TASK_COMPUTE && task->primitive == PRIMITIVE_PROGRAM);
}

void programs_collect(Session *session) {
    Arena *arena = &session->arena;
    Text *source = session->source;
    session->earlier_kernels = session->kernels.count;
    for (int id = 0; id < session->plan->tasks.count; id++) {
        const Task *task = &session->plan->tasks.items[id];
        source->length = 0;
        session->kernel_of[id] = NULL;
        if (task->bundle && id > task->bundle->first) {
            session->kernel_of[id] = session->kernel_of[task->bundle->first];
            continue;
        }
        if (!is_generated(task))
            continue;
        bool has_finish = write_source(&(Bound){session->plan, task, NULL}, source);
        if (source->failed)
            arena_exhausted(arena);
        Kernel *kernel = table_get(&session->kernels_by_source, source->chars);
        if (!kernel) {
            kernel = ARENA_NEW(arena, Kernel, 1);
            kernel->source = arena_substring(arena, source->chars, source->length);
            kernel->first_task = id;
            kernel->has_finish = has_finish;
            table_put(arena, &session->kernels_by_source, kernel->source, kernel);
            LIST_PUSH(arena, session->kernels, kernel);
        }
        session->kernel_of[id] = kernel;
    }
}

static Status load_once(Kernel *kernel, Error *error) {
    if (kernel->library)
        return STATUS_OK;
    CUDA_TRY(
        cudaLibraryLoadData(&kernel->library, kernel->binary.bytes, NULL, NULL, 0, NULL, NULL, 0));
    CUDA_TRY(cudaLibraryGetKernel(&kernel->run, kernel->library, CODEGEN_KERNEL));
    if (kernel->has_finish)
        CUDA_TRY(cudaLibraryGetKernel(&kernel->finish, kernel->library, CODEGEN_FINISHING_KERNEL));
    return STATUS_OK;
}

Status programs_load(Session *session, Kernel *kernel, Error *error) {
    pthread_mutex_lock(&session->lock);
    Status status = load_once(kernel, error);
    pthread_mutex_unlock(&session->lock);
    return status;
}

// These kernels begin with await_earlier_kernels, so their launch may overlap the end of those.
static Status launch(const Session *session, cudaKernel_t kernel, int64_t blocks, int threads,
                     void **arguments, cudaStream_t stream, Error *error) {
    if (blocks > INT32_MAX)
        return error_set(error, STATUS_MACHINE, "it has too many elements for one kernel");
    cudaLaunchAttribute overlaps = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                    .val.programmaticStreamSerializationAllowed = 1};
    cudaLaunchConfig_t configuration = {.gridDim = {(unsigned)blocks, 1, 1},
                                        .blockDim = {(unsigned)threads, 1, 1},
                                        .stream = stream,
                                        .attrs = &overlaps,
                                        .numAttrs = session->architecture >= ARCHITECTURE_HOPPER};
    CUDA_TRY(cudaLaunchKernelExC(&configuration, (const void *)kernel, arguments));
    return STATUS_OK;
}

static Status launch_small(cudaKernel_t kernel, SmallCall *call, cudaStream_t stream,
                           Error *error) {
    enum { DEFAULT_SHARED_BYTES = 48 * 1024 };
    if (call->shared_bytes > DEFAULT_SHARED_BYTES)
        CUDA_TRY(cudaFuncSetAttribute((const void *)kernel,
                                      cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      (int)call->shared_bytes));
    if (call->blocks > INT32_MAX)
        return error_set(error, STATUS_MACHINE, "it has too many members for one kernel");
    CUDA_TRY(cudaLaunchKernel((const void *)kernel, (dim3){(unsigned)call->blocks, 1, 1},
                              (dim3){(unsigned)call->threads, 1, 1}, (void *[]){&call->launch},
                              (size_t)call->shared_bytes, stream));
    return STATUS_OK;
}

// The kernel that joins partial results, if there is one.
static Status launch_join(const Session *session, const Kernel *kernel, int64_t blocks, int threads,
                          void **arguments, cudaStream_t stream, Error *error) {
    return kernel->has_finish
               ? launch(session, kernel->finish, blocks, threads, arguments, stream, error)
               : STATUS_OK;
}

Status programs_enqueue(Session *session, const Bound *bound, Kernel *kernel, cudaStream_t stream,
                        Error *error) {
    TRY(programs_load(session, kernel, error));
    // Only the call is wanted, and appending to a failed Text does nothing.
    Text unwanted = {.failed = true};
    if (leaf_is_generated(bound->task->leaf)) {
        SmallCall small;
        codegen_small(bound, &unwanted, &small);
        TRY(launch_small(kernel->run, &small, stream, error));
        return launch_join(session, kernel, small.finishing_blocks, ROW_FINISHING_THREADS,
                           (void *[]){&small.launch}, stream, error);
    }
    if (codegen_by_rows(bound->task)) {
        RowCall rows;
        codegen_by_rows(bound->task)(bound, &unwanted, &rows);
        void *arguments[] = {rows.words};
        TRY(launch(session, kernel->run, rows.blocks, rows.threads, arguments, stream, error));
        return launch_join(session, kernel, rows.finishing_blocks, ROW_FINISHING_THREADS, arguments,
                           stream, error);
    }
    KernelCall call;
    codegen_program(bound, &unwanted, &call);
    void *arguments[] = {&call.launch, call.words};
    TRY(launch(session, kernel->run, call.blocks, PROGRAM_THREADS, arguments, stream, error));
    return launch_join(session, kernel, call.finishing_blocks, PROGRAM_THREADS, arguments, stream,
                       error);
}

Status programs_enqueue_boundary(Session *session, Kernel *kernel, BoundaryLaunch boundary,
                                 cudaStream_t stream, Error *error) {
    TRY(programs_load(session, kernel, error));
    void *arguments[] = {&boundary};
    dim3 one = {1, 1, 1};
    CUDA_TRY(cudaLaunchKernel((const void *)kernel->run, one, one, arguments, 0, stream));
    return STATUS_OK;
}

void programs_release(Session *session) {
    LIST_EACH(kernel, session->kernels) {
        if ((*kernel)->library)
            cudaLibraryUnload((*kernel)->library);
        free((*kernel)->binary.bytes);
    }
}
