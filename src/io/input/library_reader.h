// The errors that every way of reading shares with dataset_read_regions. For src/io alone.
#pragma once

#include "io/input/dataset.h"

// For a value that does not fit the dataset's dtype.
Status library_reader_refuse_value(const Dataset *dataset, Error *error);

// For a missing value. It counts those of the whole dataset, so that the message does not depend on
// which thread met one first, and takes the library's lock for that.
Status library_reader_refuse_missing(const Dataset *dataset, Error *error);
