// The group /lapipe, in which a result records the run that made it.
#pragma once

#include "base/scalar.h"

// The version of the result layout. Raise it, and keep reading the old ones, if the layout changes.
enum { RECORD_FORMAT = 1 };

typedef struct TimingRow {
    const char *step, *op, *kind;
    int32_t device;
    double start, seconds, flops, bytes;
} TimingRow;

// A swept param, which at point p has value number p / stride % count.
typedef struct RecordKey {
    const char *name;
    int count, stride;
    const Wide *numbers; // or NULL
    DType dtype;
    const char *const *texts;
} RecordKey;

// All zeros for a job without a sweep.
typedef struct RecordSweep {
    int points;
    const RecordKey *keys;
    int key_count;
} RecordSweep;

typedef struct Record {
    const char *version, *status, *name, *backend, *devices, *device_model, *command, *host,
        *started;
    const char *params, *inputs, *libraries, *slurm_job;
    const char *job;
    double total_seconds, compute_seconds;
    int64_t graph_launches, graph_instantiations, repeats;
    const TimingRow *timing;
    int timing_count;
    RecordSweep sweep;
    const int64_t *failed_points; // of a sweep: where an assertion failed
    int failed_count;
} Record;

// An upper bound on the bytes that the record adds to a file.
int64_t record_size_bound(int64_t job_bytes, int64_t timing_rows, const RecordSweep *sweep);

// Adds the record to a file that holds the results.
Status record_write(const char *path, const Record *record, Error *error);

typedef enum Ownership {
    OWNERSHIP_FOREIGN,  // not a lapipe result
    OWNERSHIP_EXTENDED, // a result that someone has added to or rearranged
    OWNERSHIP_OURS,
    OWNERSHIP_BUSY, // another program has it open for writing
} Ownership;

// Fails if the system does not let the file be read.
Status record_ownership(const char *path, Ownership *ownership, Error *error);

Label record_hdf5_version(void);
