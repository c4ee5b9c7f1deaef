// The group /lapipe, in which a result records the run that made it.
#pragma once

#include "base/arena.h"
#include "base/host_array.h"
#include "base/scalar.h"

// The version of the result layout. Raise it, and keep reading the old ones, if the layout changes.
enum { RECORD_FORMAT = 1 };

typedef struct TimingRow {
    const char *step, *op, *kind;
    int32_t device;
    double start, seconds, flops, bytes;
    const char *algorithm; // empty for the general one; NULL in an older result
} TimingRow;

// A task of one step reads what a task of another has made.
typedef struct StepEdge {
    const char *from, *to;
} StepEdge;

// A swept param, which at point p has value number p / stride % count.
typedef struct RecordKey {
    const char *name;
    int count, stride;
    const Wide *numbers; // or NULL
    DType dtype;
    const char **texts;
} RecordKey;

// All zeros for a job without a sweep.
typedef struct RecordSweep {
    int points;
    LIST(RecordKey) keys;
    int first_point; // of a shard, in the whole sweep
} RecordSweep;

// The key's value at each point of the file.
HostArray record_key_values(Arena *arena, const RecordSweep *sweep, const RecordKey *key);

// Something that a job's results depend on, such as {"param 'lambda'", "0.1"}. The wording is part
// of the formats of checkpoints and shards.
typedef struct IdentityField {
    const char *subject, *value;
} IdentityField;

typedef LIST(TimingRow) TimingRows;
typedef LIST(StepEdge) StepEdges;
typedef LIST(IdentityField) IdentityFields;

typedef struct Record {
    int64_t format; // as it was read
    const char *version, *status, *name, *backend, *devices, *device_model, *command, *host,
        *started;
    const char *params, *inputs, *libraries, *slurm_job;
    const char *job;
    // result_commit sets these: the job file's real path, its path from the result's folder, and
    // the file's checksum. They are empty in an older result, and the first two if the job came
    // from no file.
    const char *job_file, *job_file_relative, *checksum;
    double total_seconds, compute_seconds;
    double read_seconds, transfer_seconds, write_seconds; // 0 in an older result
    int64_t graph_launches, graph_instantiations, repeats;
    // Of the runs whose checkpoint this one resumed.
    int64_t earlier_runs;
    double earlier_seconds;
    TimingRows timing;
    StepEdges edges; // its items are NULL in an older result
    RecordSweep sweep;
    LIST(int64_t) failed_points; // of a sweep: where a step or an assertion failed
    // Of a shard, and otherwise zeros.
    int64_t shard, shards;
    IdentityFields identity;
    Names sources; // the real paths of the files that it read
} Record;

// An upper bound on the bytes that the record adds to a file.
int64_t record_size_bound(int64_t job_bytes, int64_t table_rows, const RecordSweep *sweep);

// Adds the record to a file that holds the results.
Status record_write(Arena *arena, const char *path, const Record *record, Error *error);

// STATUS_INVALID unless the file is a result. What an earlier version did not record is empty or 0,
// and each key of a sweep has a value for every point. No text is NULL. The numbers of the
// timing table are not checked.
Status record_read(Arena *arena, const char *path, Record *record, Error *error);

// Whether a run could have recorded it, as a time or a count.
static inline bool record_is_amount(double value) {
    return value >= 0 && value < 1e30;
}

typedef enum Ownership {
    OWNERSHIP_FOREIGN,  // not a lapipe result
    OWNERSHIP_EXTENDED, // a result that someone has added to or rearranged
    OWNERSHIP_OURS,
    OWNERSHIP_BUSY, // another program has it open for writing
} Ownership;

// Fails if the system does not let the file be read.
Status record_ownership(const char *path, Ownership *ownership, Error *error);

Label record_hdf5_version(void);
