// The calls of MPI that lapipe makes. They are a module, so that nothing else needs MPI's header or
// its library. Between `start` and `finish` any thread may call, and no call waits.
#pragma once

#include "base/text.h"

#define MPI_CALLS_MODULE "mpi"
#define MPI_CALLS_SYMBOL "lapipe_mpi"

// Each is a tag, with which what a rank sends arrives in order. Data go straight between the ranks'
// memories.
typedef enum MpiTraffic { TRAFFIC_MESSAGES, TRAFFIC_DATA } MpiTraffic;

// A send or a receive that is under way.
typedef struct Request {
    void *handle;
} Request;

typedef struct MpiCalls {
    const char *version; // of the lapipe that it was built for

    Status (*start)(int *rank, int *count, Label *library, Error *error);
    void (*finish)(void);
    void (*abort)(int status); // ends every rank

    // The bytes must stay where they are until the request is done.
    Status (*send)(int to, MpiTraffic traffic, const void *bytes, int length, Request *request,
                   Error *error);
    // Sets `*length` to that of a message that waits to be received, or to -1 if none does.
    Status (*probe)(int *from, int *length, Error *error);
    Status (*receive)(int from, MpiTraffic traffic, void *bytes, int length, Request *request,
                      Error *error);
    // All ranks start their broadcasts in the same order.
    Status (*broadcast)(int from, void *bytes, int length, Request *request, Error *error);
    Status (*test)(Request *request, bool *is_done, Error *error);
} MpiCalls;
