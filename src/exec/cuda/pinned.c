// Pinned memory, cut from a few slabs. Pinning costs by the call and by the page, and holds up all
// other calls to the driver meanwhile; and CUDA's own pinned memory has small pages.
#include "base/huge_pages.h"
#include "exec/cuda/session.h"

#include <stdlib.h>

// A slab has room for so many of the piece that it is made for, within a limit.
enum { PIECES_PER_SLAB = 8, MOST_SLAB_BYTES = 8 * HUGE_PAGE_BYTES };

typedef struct Slab {
    struct Slab *next;
    char *bytes;
    int64_t size, taken;
    bool is_registered; // so the bytes are the C library's, and not CUDA's
} Slab;

static Status pin(Slab *slab, int ordinal, Error *error) {
    size_t size = (size_t)slab->size;
    int can_register = 0;
    CUDA_TRY(cudaDeviceGetAttribute(&can_register, cudaDevAttrHostRegisterSupported, ordinal));
    if (!can_register) {
        CUDA_TRY(cudaHostAlloc((void **)&slab->bytes, size, cudaHostAllocPortable));
        return STATUS_OK;
    }
    slab->bytes = huge_pages_allocate(size);
    if (!slab->bytes)
        return error_out_of_memory(error);
    // The pages are faulted in here, and not under the driver's lock.
    for (size_t at = 0; at < size; at += HUGE_PAGE_BYTES)
        slab->bytes[at] = 0;
    cudaError_t result = cudaHostRegister(slab->bytes, size, cudaHostRegisterPortable);
    slab->is_registered = result == cudaSuccess;
    if (!slab->is_registered)
        free(slab->bytes);
    return cuda_status(result, "cudaHostRegister", error);
}

static Status add_slab(Session *session, int ordinal, int64_t piece, Error *error) {
    Slab *slab = malloc(sizeof *slab);
    if (!slab)
        return error_out_of_memory(error);
    int64_t size = larger(piece, smaller(PIECES_PER_SLAB * piece, MOST_SLAB_BYTES));
    *slab = (Slab){.next = session->slabs, .size = round_up(size, HUGE_PAGE_BYTES)};
    Status status = pin(slab, ordinal, error);
    if (status == STATUS_OK)
        session->slabs = slab;
    else
        free(slab);
    return status;
}

Status pinned_take(Session *session, int device, int64_t bytes, void **memory, Error *error) {
    int64_t piece = round_up(larger(bytes, 1), PRIMITIVE_ALIGNMENT);
    Status status = STATUS_OK;
    pthread_mutex_lock(&session->pinning);
    if (!session->slabs || session->slabs->taken + piece > session->slabs->size)
        status = add_slab(session, session->devices[device].ordinal, piece, error);
    if (status == STATUS_OK) {
        *memory = session->slabs->bytes + session->slabs->taken;
        session->slabs->taken += piece;
    }
    pthread_mutex_unlock(&session->pinning);
    return status;
}

void pinned_release(Session *session) {
    for (Slab *slab; (slab = session->slabs);) {
        session->slabs = slab->next;
        if (slab->is_registered) {
            cudaHostUnregister(slab->bytes);
            free(slab->bytes);
        } else {
            cudaFreeHost(slab->bytes);
        }
        free(slab);
    }
}
