#include "driver/run/mpi_launch.h"

#include "exec/ranks/binding.h"

#include <stdlib.h>

// How many processes the launcher started, and the variable that says so. A batch script's own
// commands see none of these: SLURM_NTASKS is only what the job may start.
static long launched_count(const char **variable) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                            "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(*variable = variables[i]);
        if (value && value[0])
            return strtol(value, NULL, 10);
    }
    return 1;
}

Status mpi_launch_require_single(const DriverOptions *options, Error *error) {
    const char *variable = NULL;
    long count = launched_count(&variable);
    if (count <= 1 || !options->is_run || options->overrides.shard.count > 0)
        return STATUS_OK;
    return error_set(error, STATUS_USAGE,
                     "this is one of %ld ranks, each of which would run the whole job; --mpi runs "
                     "it once, over them all (if each has a job of its own, unset %s)",
                     count, variable);
}

// An MPI library that cannot talk to the launcher starts each process as a job of one rank.
static Status require_one_world(const Ranks *ranks, Error *error) {
    const char *variable = NULL;
    long count = launched_count(&variable);
    if (count <= 1 || ranks->count > 1)
        return STATUS_OK;
    return error_set(
        error, STATUS_MACHINE,
        "--mpi: %s is %ld, but %s finds no other rank; start them with its own mpirun, "
        "or with srun --mpi=pmix",
        variable, count, ranks->library.chars);
}

Status mpi_launch_join(DriverOptions *options, Error *error) {
    Status status = ranks_join(&options->target.ranks, error);
    Ranks *ranks = options->target.ranks;
    if (ranks_is_follower(ranks)) {
        options->events = (Events){0};
        options->dump = NULL;
    }
    if (status != STATUS_OK) {
        error_add_context(error, "--mpi");
        return status;
    }
    TRY(require_one_world(ranks, error));
    return binding_share_cores(ranks, error);
}
