// The attributes and dimensions of a result's datasets, stored as netCDF-4 stores them: a dimension
// is an HDF5 dimension scale, which is its coordinate or else a dataset without elements.
#pragma once

#include "base/host_array.h"
#include "base/table.h"
#include "base/view.h"
#include "io/output/record.h"

// The dimension of a sweep.
#define POINT_DIMENSION "/point"

// It marks a dataset that is there only for the labels, and says what for.
#define GENERATED_ATTRIBUTE "lapipe_generated"

// A dimension that has lost its name to its coordinate gets this added, and then any number of '_'.
#define RENAMED_SUFFIX "_index"

typedef struct ResultDataset {
    const char *path;
    DType dtype;
    Shape shape; // as it is stored, at one point of a sweep
    Order order;
    Attributes attributes;
    bool has_dims; // all the datasets of a file have them, or none
    Names dims;    // the path of a dimension for each axis
    // If not NULL, this takes the place of a dataset without elements, once for all points.
    const HostArray *text;
} ResultDataset;

typedef LIST(ResultDataset) ResultDatasets;

static inline bool labels_is_coordinate(const ResultDataset *saved) {
    return saved->dims.count == 1 && strcmp(saved->dims.items[0], saved->path) == 0;
}

// Of what has its dimensions.
static inline const Shape *labels_shape(const ResultDataset *saved) {
    return saved->text ? &saved->text->shape : &saved->shape;
}

// Adds to a set the path of each group above a dataset.
void labels_add_groups(Arena *arena, Table *groups, const char *path);

// An upper bound on the bytes that labels_write adds to a file.
int64_t labels_size_bound(const ResultDataset *saved);

// Labels the datasets of the file at `path`. One that has an array in `constants` is replaced by
// that, and so has no axis over the points. A coordinate that still has that axis cannot be its own
// dimension, which then gets another name.
Status labels_write(Arena *arena, const char *path, ResultDatasets datasets,
                    const HostArray *const *constants, const RecordSweep *sweep, Error *error);

// labels_reader.c: the saved values of a result with their labels and text, as they were given to
// labels_write. Their types and shapes are left to dataset_describe.
Status labels_read(Arena *arena, const char *path, bool is_sweep, ResultDatasets *datasets,
                   Error *error);
