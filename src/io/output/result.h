// The output file, which appears whole or not at all: it is written under a temporary name beside
// its own, and renamed. HDF5 lays the datasets out; their elements are then written directly, by
// any number of threads.
#pragma once

#include "base/arena.h"
#include "io/checksum.h"
#include "io/output/labels.h"
#include "io/output/replacement.h"

typedef struct ResultFile ResultFile;

// Touches no file yet. Unless the result is committed, releasing the arena removes its temporary
// file, and so do SIGINT, SIGTERM and SIGHUP. `datasets` is not copied.
// Unless `points` is 0, each dataset has one more axis of that length, which its reader sees first,
// for the points from `first_point` on. With `compresses`, result_commit stores them with gzip.
ResultFile *result_new(Arena *arena, const char *path, ResultDatasets datasets, int first_point,
                       int points, bool compresses);

// Makes the folders and the temporary file, and claims its space with `spare_bytes` to add later.
// Later calls, from any thread, give the outcome of the first.
Status result_create(ResultFile *result, int64_t spare_bytes, Error *error);

// Where some bytes of a saved value belong.
typedef struct ResultPlace {
    int dataset, point;
    const Box *box; // of the value at that point; NULL for all of it
    int64_t offset; // in the box's own bytes
} ResultPlace;

Status result_write(ResultFile *result, ResultPlace place, const void *bytes, int64_t length,
                    Error *error);
Status result_read(ResultFile *result, ResultPlace place, void *bytes, int64_t length,
                   Error *error);

// For shared_result.h. It holds from the creation until the commit.
typedef struct ResultStorage {
    const char *path;
    int descriptor;
    const int64_t *offsets; // by dataset: of its first point
    BlockSums sums;
} ResultStorage;

ResultStorage result_storage(const ResultFile *result);

// Adds the labels and the record, and moves the file to `path`. If that may not be replaced, the
// file gets a name of its own beside it, which the error gives. `notice` is set if there is
// something to tell the user.
Status result_commit(ResultFile *result, Record record, const char *path, ReplacePolicy *policy,
                     bool sync, Error *notice, Error *error);
