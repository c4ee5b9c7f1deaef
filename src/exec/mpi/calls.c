#include "exec/mpi/calls.h"

#include "base/system.h"
#include "exec/backend.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

// For an MPI that takes one thread at a time.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// An MPI_Request is a pointer in some libraries, and an int in others.
_Static_assert(sizeof(MPI_Request) <= sizeof(Request), "a request must hold MPI's");

static Status checked(int result, const char *call, Error *error) {
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    if (result == MPI_SUCCESS)
        return STATUS_OK;
    bool is_known = MPI_Error_string(result, text, &length) == MPI_SUCCESS;
    return error_set(error, STATUS_MACHINE, "%s failed: %s", call, is_known ? text : "no reason");
}

#define MPI_TRY(function, ...) TRY(checked(function(__VA_ARGS__), #function, error))

static Status start(int *rank, int *count, Label *library, Error *error) {
    // Unless the user says otherwise: a process that no launcher started needs no daemon, and a
    // poll need not give the core away, since the caller sleeps between polls.
    if (setenv("OMPI_MCA_ess_singleton_isolated", "1", 0) != 0 ||
        setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0) != 0)
        return error_out_of_memory(error);
    // Site modules often set this, and Cray MPICH then aborts in a program that is not linked with
    // its GPU library. Only host memory is ever given to MPI here.
    if (setenv("MPICH_GPU_SUPPORT_ENABLED", "0", 1) != 0)
        return error_out_of_memory(error);
    // Only a library that calls MPI itself, within a collective action, needs this much.
    int threads = MPI_THREAD_SINGLE;
    MPI_TRY(MPI_Init_thread, NULL, NULL, MPI_THREAD_MULTIPLE, &threads);
    if (threads < MPI_THREAD_SERIALIZED)
        return error_set(error, STATUS_MACHINE, "this MPI cannot be called from a second thread");
    MPI_TRY(MPI_Comm_set_errhandler, MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_TRY(MPI_Comm_rank, MPI_COMM_WORLD, rank);
    MPI_TRY(MPI_Comm_size, MPI_COMM_WORLD, count);
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    MPI_TRY(MPI_Get_library_version, version, &length);
    label_append(library, "%.*s", (int)strcspn(version, ",\n"), version);
    return STATUS_OK;
}

// The job's outcome is settled by now.
static void finish(void) {
    (void)MPI_Finalize();
}

static void abort_all(int status) {
    (void)MPI_Abort(MPI_COMM_WORLD, status);
}

static Status send_bytes(int to, MpiTraffic traffic, const void *bytes, int length,
                         Request *request, Error *error) {
    SCOPED_LOCK(&lock);
    MPI_TRY(MPI_Isend, bytes, length, MPI_BYTE, to, (int)traffic, MPI_COMM_WORLD,
            (MPI_Request *)request);
    return STATUS_OK;
}

static Status receive_bytes(int from, MpiTraffic traffic, void *bytes, int length, Request *request,
                            Error *error) {
    SCOPED_LOCK(&lock);
    MPI_TRY(MPI_Irecv, bytes, length, MPI_BYTE, from, (int)traffic, MPI_COMM_WORLD,
            (MPI_Request *)request);
    return STATUS_OK;
}

static Status broadcast(int from, void *bytes, int length, Request *request, Error *error) {
    SCOPED_LOCK(&lock);
    MPI_TRY(MPI_Ibcast, bytes, length, MPI_BYTE, from, MPI_COMM_WORLD, (MPI_Request *)request);
    return STATUS_OK;
}

// Open MPI looks first and polls afterwards, so only a second probe sees what has just come.
static Status probe(int *from, int *length, Error *error) {
    SCOPED_LOCK(&lock);
    MPI_Status message;
    int found = 0;
    *length = -1;
    for (int attempt = 0; attempt < 2 && !found; attempt++)
        MPI_TRY(MPI_Iprobe, MPI_ANY_SOURCE, TRAFFIC_MESSAGES, MPI_COMM_WORLD, &found, &message);
    if (!found)
        return STATUS_OK;
    *from = message.MPI_SOURCE;
    MPI_TRY(MPI_Get_count, &message, MPI_BYTE, length);
    return STATUS_OK;
}

static Status test(Request *request, bool *is_done, Error *error) {
    SCOPED_LOCK(&lock);
    int done = 0;
    MPI_TRY(MPI_Test, (MPI_Request *)request, &done, MPI_STATUS_IGNORE);
    *is_done = done != 0;
    return STATUS_OK;
}

MODULE_EXPORT const MpiCalls lapipe_mpi = {
    .version = LAPIPE_VERSION,
    .start = start,
    .finish = finish,
    .abort = abort_all,
    .send = send_bytes,
    .probe = probe,
    .receive = receive_bytes,
    .broadcast = broadcast,
    .test = test,
};
