// How a dataset's elements are stored, and so which way they can be read. For src/io alone.
#pragma once

#include "io/dataset.h"
#include "io/hdf5_support.h"

// Fills in `access` and what goes with it, from the type, shape and files that are already known.
// Whatever is in doubt is left to the library. False if even the layout cannot be read.
bool storage_describe(hid_t object, hid_t creation, hid_t type, Dataset *dataset);
