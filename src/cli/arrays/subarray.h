// A part of a dataset, as a NumPy index of integers and slices picks it, and its elements.
#pragma once

#include "io/input/dataset.h"

typedef struct AxisRange {
    int64_t start, step, count; // the step may be negative
    bool is_dropped;            // by an integer
} AxisRange;

typedef struct Subarray {
    const Dataset *dataset;
    const char **texts; // all its elements, if it is text
    int rank;
    AxisRange ranges[SHAPE_MAX_RANK]; // by the axes as a job sees them
} Subarray;

Subarray subarray_whole(const Dataset *dataset);

// Narrows a whole subarray by text such as ":3, 0" or "..., ::-1". STATUS_USAGE if it is no index.
Status subarray_apply(Arena *arena, Subarray *subarray, const char *index, Error *error);

// "[0, ::4]", or nothing if it is whole. Its slices must run from the start to the end.
Label subarray_text(const Subarray *subarray);

Shape subarray_shape(const Subarray *subarray);

// An element is a number of the dataset's type, or a pointer to a text.
int64_t subarray_element_bytes(const Subarray *subarray);

// Its elements in the dataset, in their stored order.
Box subarray_box(const Subarray *subarray);

// Hands over all elements in bounded memory. They are numbered in the order of the file.
Status subarray_stream(Arena *arena, const Subarray *subarray, RegionSink sink, void *context,
                       Error *error);

// All elements, in that order.
Status subarray_read(Arena *arena, const Subarray *subarray, const char **elements, Error *error);

// The number in that order of the element at an index of subarray_shape.
int64_t subarray_position(const Subarray *subarray, const int64_t *index);
