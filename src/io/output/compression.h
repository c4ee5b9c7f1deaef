// Writes an array that lies in a file as a dataset of shuffled, deflated chunks. All cores
// compress, and the library only stores the finished chunks. For src/io alone.
#pragma once

#include "io/hdf5_support.h"

// Row-major, with an axis and an element at least.
typedef struct FileArray {
    int descriptor;
    int64_t offset;
    Shape shape;
    DType dtype;
} FileArray;

// The creation properties for that dataset, as the functions of hdf5_support.h make things.
hid_t compression_properties(Handles *handles, const FileArray *array);

// If the array's file has no name any more, its space is given back along the way.
// `path` is for messages.
Status compression_write(hid_t dataset, const FileArray *array, const char *path, Error *error);
