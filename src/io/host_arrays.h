// Host arrays as HDF5 attributes and datasets. For src/io alone. False means that the library has
// failed.
#pragma once

#include "base/host_array.h"
#include "io/hdf5_support.h"

// Handles that are closed with the arena, for reading that allocates from one.
Handles *hdf5_handles_in(Arena *arena);

// After a failure, `names` has those that came before it.
bool host_array_list_attributes(Arena *arena, hid_t object, Names *names);

// Appends those that are not left out by name, refer to nothing else in the file, and hold at most
// ATTRIBUTE_MAX_BYTES.
bool host_array_read_attributes(Arena *arena, hid_t object, bool (*is_left_out)(const char *name),
                                Attributes *attributes);

// Also false if it is not a dataset of strings. netCDF's arrays of characters lose their last axis,
// which runs along each string.
bool host_array_text_shape(hid_t dataset, Shape *shape);
bool host_array_read_text(Arena *arena, hid_t dataset, HostArray *text);

bool host_array_write_attribute(hid_t object, const char *name, const HostArray *value);

// Gives the dataset, kept in `handles`, or a negative identifier.
hid_t host_array_write_dataset(Handles *handles, hid_t file, const char *path,
                               const HostArray *array);
