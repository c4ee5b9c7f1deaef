// What other programs mean by what they write. For src/io alone.
#pragma once

#include "io/dataset.h"
#include "io/hdf5_support.h"

// Each fills `problem` with its message and is false.
#define problem_set(problem, ...) (error_format(&(problem)->error, __VA_ARGS__), false)

// Says what a file that is not HDF5 is, or refuses one whose user block names a writer that this
// version would misread.
bool conventions_check_file(const char *path, bool is_hdf5, Problem *problem);

// Refuses an object, dataset or group, that this version would misread.
bool conventions_check_object(hid_t object, const Dataset *dataset, Problem *problem);

// Sets the dataset's dtype from its stored type, or refuses the type.
bool conventions_choose_dtype(hid_t stored_type, Dataset *dataset, Problem *problem);

// The type to read into, with the file's own names for the parts of a complex number.
hid_t conventions_memory_type(Handles *handles, hid_t stored_type, DType dtype);
