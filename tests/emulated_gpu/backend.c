// The CPU backend, but described as a GPU without bundles, and with the emulator for the kernels of
// batches and row programs. So whole jobs can test those kernels, and the plans that hold them,
// without a card.
#include "exec/backend.h"

#include "emulator.h"
#include "exec/cpu/tasks.h"

#include <pthread.h>
#include <stdlib.h>

// The build gives the CPU backend's table this name, and has it call that function for each task.
extern const Backend cpu_backend;
Status run_or_emulate(const Bound *bound, Error *error);

MODULE_EXPORT Backend lapipe_backend;

Status run_or_emulate(const Bound *bound, Error *error) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    bool is_rows = (bound->task->primitive == PRIMITIVE_ROWS || bound->task->leaf == LEAF_CSR) &&
                   bound->plan->machine.multiprocessors > 0;
    // Each takes a while to compile, so they are emulated only on request.
    bool is_program =
        bound->task->primitive == PRIMITIVE_PROGRAM && getenv("LAPIPE_EMULATE_PROGRAMS");
    if (!is_rows && !is_program && !leaf_is_generated(bound->task->leaf))
        return cpu_run_task(bound, error);
    pthread_mutex_lock(&one_at_a_time);
    Status status = (is_rows      ? emulator_run_rows
                     : is_program ? emulator_run_program
                                  : emulator_run_small)(
        bound, getenv("LAPIPE_EMULATE_DOWNWARDS") != NULL, error);
    pthread_mutex_unlock(&one_at_a_time);
    return status;
}

static Status describe(int ordinal, Machine *machine, Error *error) {
    TRY(cpu_backend.describe(ordinal, machine, error));
    int64_t memory_bytes = machine->memory_bytes;
    *machine = machine_of_h100s(1);
    machine->memory_bytes = memory_bytes;
    // Row programs need some. A small part of a GPU tiles small arrays as a whole one does large
    // ones.
    const char *part = getenv("LAPIPE_EMULATE_MULTIPROCESSORS");
    int whole = machine->multiprocessors;
    machine->multiprocessors = part ? (int)strtol(part, NULL, 10) : 0;
    double share = part ? (double)machine->multiprocessors / whole : 1;
    machine->bytes_per_second *= share;
    machine_set_flop_rates(machine, machine_flop_rate(machine, DTYPE_FLOAT32) * share,
                           machine_flop_rate(machine, DTYPE_FLOAT64) * share);
    return STATUS_OK;
}

__attribute__((constructor)) static void derive_backend(void) {
    lapipe_backend = cpu_backend;
    lapipe_backend.describe = describe;
}
