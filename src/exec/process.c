#include "exec/process.h"

#include "base/module.h"
#include "exec/memory_budget.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// A context has eight queues for kernels and as many for each direction of copying, unless it is
// told otherwise, and making and unmaking them is most of its cost. The user's own numbers stand.
// Ranks keep them all, so that NCCL's kernels seldom wait in one queue with the arithmetic.
Status process_begin(bool has_ranks, Error *error) {
    static const char *const queues[][2] = {{"CUDA_DEVICE_MAX_CONNECTIONS", "2"},
                                            {"CUDA_DEVICE_MAX_COPY_CONNECTIONS", "1"}};
    for (size_t i = 0; !has_ranks && i < COUNT_OF(queues); i++)
        if (setenv(queues[i][0], queues[i][1], false) != 0)
            return error_from_errno(error, STATUS_MACHINE, "cannot set %s", queues[i][0]);
    return memory_budget_begin(error);
}

// Profilers and checkers are injected by these variables, and report from their exit handlers.
static bool is_observed(void) {
    static const char *const ways_in[] = {"LD_PRELOAD", "CUDA_INJECTION64_PATH",
                                          "NVTX_INJECTION64_PATH"};
    for (size_t i = 0; i < COUNT_OF(ways_in); i++)
        if (getenv(ways_in[i]))
            return true;
    return false;
}

// The CUDA libraries' exit handlers take as long as a small job, and only free memory.
int process_end(Status status) {
    bool has_libraries =
        module_is_loaded("cublas") || module_is_loaded("cufft") || module_is_loaded("cusparse");
    if (has_libraries && !is_observed() && fflush(NULL) == 0)
        _exit((int)status);
    return (int)status;
}

// Takes the place of the C library's, for all libraries. As it first compiles, NVRTC uses it to put
// in handlers of its own for the two signals that end or checkpoint a job, and those crash or exit.
__attribute__((visibility("default"))) sighandler_t signal(int sig, sighandler_t handler) {
    const struct sigaction wanted = {.sa_handler = handler, .sa_flags = SA_RESTART};
    struct sigaction earlier;
    bool is_ours = sig == SIGINT || sig == SIGTERM;
    return sigaction(sig, is_ours ? NULL : &wanted, &earlier) == 0 ? earlier.sa_handler : SIG_ERR;
}
