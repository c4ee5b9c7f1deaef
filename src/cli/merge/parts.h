// The results of a sweep's shards, as `lapipe merge` takes them.
#pragma once

#include "io/output/result.h"

typedef struct Part {
    const char *path;
    FileId id;
    Record record;
    int first_point;
    LIST(const Dataset *) datasets; // the saved values, by name
} Part;

typedef LIST(Part) Parts;

// Gives them in the order of their shards. STATUS_INVALID unless they are all the shards of one
// sweep, each once.
Status parts_read(Arena *arena, const char *const *paths, int count, Parts *parts, Error *error);

// A saved value at one point.
ResultDataset part_dataset(const Dataset *dataset);

// Copies the part's saved values to their points.
Status part_copy(const Part *part, ResultFile *file, Error *error);
