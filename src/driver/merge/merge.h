// Joins the results of a sweep's shards.
#pragma once

#include "driver/options.h"
#include "io/output/result.h"

// Writes to `path` the result and the record of one run that did all the shards in turn.
// STATUS_NUMERICAL if any point failed; the result is then written under the name for failures.
Status merge_shards(Arena *arena, const char *path, const char *const *shard_paths, int count,
                    const DriverOptions *options, Error *error);

// The result file of a shard, as an input of a merge.
typedef struct ShardResult {
    const char *path;
    struct stat status;
    Record record;
    int first_point;
    ResultDatasets saved;           // by name
    LIST(const Dataset *) datasets; // for each of those; NULL for text
} ShardResult;

typedef LIST(ShardResult) ShardResults;

// Reads their headers, and sorts them by shard. STATUS_INVALID unless they are all the shards of
// one sweep, each once. If `is_forced`, inputs without checksums are compared by size and time.
Status shards_read(Arena *arena, const char *const *paths, int count, bool is_forced,
                   ShardResults *shards, Error *error);

// Copies the shard's saved values to their points in `file`.
Status shard_copy(const ShardResult *shard, ResultFile *file, Error *error);
