// Stands between the scheduler and the CPU backend.
#include "faults.h"

#include "exec/backend.h"

#include <string.h>

extern const Backend lapipe_backend;

static Status strike(const char *name, Error *error) {
    return faults_strike(CALL_BACKEND, name)
               ? error_set(error, STATUS_MACHINE, "the backend failed in %s", name)
               : STATUS_OK;
}

#define CALL(name, parameters, arguments)                                                          \
    static Status faulty_##name parameters {                                                       \
        TRY(strike(#name, error));                                                                 \
        return lapipe_backend.name arguments;                                                      \
    }

#define INDEXED_CALL(name)                                                                         \
    CALL(name, (Session * session, int index, Error *error), (session, index, error))

INDEXED_CALL(start_device)
INDEXED_CALL(start_libraries)
INDEXED_CALL(compile)
INDEXED_CALL(prepare)
CALL(count_devices, (int *count, Error *error), (count, error))
CALL(describe, (int ordinal, Machine *machine, Error *error), (ordinal, machine, error))
CALL(change_plan, (Session * session, const Plan *plan, Error *error), (session, plan, error))
CALL(run,
     (Session * session, int segment, RunControl control, Interval *whole, Interval *tasks,
      Error *error),
     (session, segment, control, whole, tasks, error))
CALL(copy,
     (StagingBuffer * staging_buffer, Direction direction, int device, Region region, Error *error),
     (staging_buffer, direction, device, region, error))
CALL(wait, (StagingBuffer * staging_buffer, Error *error), (staging_buffer, error))
CALL(connect, (Session * session, int to, int from, Route *route, Error *error),
     (session, to, from, route, error))
CALL(copy_directly, (Session * session, Place to, Place from, int64_t bytes, Error *error),
     (session, to, from, bytes, error))

// These two fail late, with something that the caller must still close.
static Status faulty_open(const Reservation *reservation, const Plan *plan, const int *ordinals,
                          Session **session, Error *error) {
    TRY(lapipe_backend.open(reservation, plan, ordinals, session, error));
    return strike("open", error);
}

static Status faulty_open_staging_buffer(Session *session, int device, int64_t bytes,
                                         StagingBuffer **staging_buffer, Error *error) {
    TRY(lapipe_backend.open_staging_buffer(session, device, bytes, staging_buffer, error));
    return strike("open_staging_buffer", error);
}

// The CPU has none, and would never be asked to compile.
static int some_kernels(const Session *session, int tasks) {
    (void)tasks;
    (void)session;
    return 2;
}

WRAP(Status, module_load,
     (const char *name, const char *symbol, const void **table, Error *error)) {
    static Backend faulty;
    if (strcmp(name, "cpu") != 0)
        return __real_module_load(name, symbol, table, error);
    faulty = lapipe_backend;
    faulty.count_devices = faulty_count_devices;
    faulty.describe = faulty_describe;
    faulty.open = faulty_open;
    faulty.change_plan = faulty_change_plan;
    faulty.start_device = faulty_start_device;
    faulty.start_libraries = faulty_start_libraries;
    faulty.kernel_count = some_kernels;
    faulty.compile = faulty_compile;
    faulty.prepare = faulty_prepare;
    faulty.run = faulty_run;
    faulty.open_staging_buffer = faulty_open_staging_buffer;
    faulty.copy = faulty_copy;
    faulty.wait = faulty_wait;
    faulty.connect = faulty_connect;
    faulty.copy_directly = faulty_copy_directly;
    *table = &faulty;
    return STATUS_OK;
}
