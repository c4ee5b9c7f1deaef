// Reading a dataset into host memory on several threads, outside a run's loads. For src/io alone.
#pragma once

#include "io/input/dataset.h"

// Reads `count` elements from position `first`, in row-major order. That must be all of them unless
// only one axis is longer than 1. `dtype` is the dataset's, or for integers may be bool, int32 or
// int64; it is an error if one does not fit.
Status dataset_read_range(const Dataset *dataset, int64_t first, int64_t count, DType dtype,
                          void *elements, Error *error);
