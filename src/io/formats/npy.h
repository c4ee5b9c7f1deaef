// The header of NumPy's .npy format, which each member of an .npz file has too.
#pragma once

#include "io/formats/format.h"

#define NPY_MAGIC "\x93NUMPY"

// Enough for the header of any array of numbers.
enum { NPY_HEADER_BYTES = 16384 };

// `start` has the first NPY_HEADER_BYTES of `bytes` in all, or as many as there are, and then a
// NUL. Fills in the array but for its name and storage.
Status npy_parse(const char *start, int64_t bytes, StoredArray *array, Error *error);
