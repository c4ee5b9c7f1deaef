// A file driver for the HDF5 library, which only reads. It reports what the library hides: failed
// system calls, and the file offsets of reads. For src/io alone, with the library's lock held.
#pragma once

#include "io/hdf5_support.h"
#include "io/input/chunk_tree.h"

// As hdf5_open_to_read. The files that this one leads to are opened with the driver too.
hid_t driver_open(Handles *handles, const char *path);

// The errno of the first failure since the last call, or 0. An absent file is none, since the
// library tries several places.
int driver_take_failure(void);

// As driver_open, but the file shares no cache with other opens.
hid_t driver_open_apart(Handles *handles, const char *path);

// Sets a tree's base and end. False if that fails, or the file's addresses do not have 8 bytes.
bool driver_measure_file(Handles *handles, hid_t file, ChunkTree *tree);

// Of a dataset in a file that was opened apart. False for a chunk that was never written, or that
// the library cannot find. The first search in a file reads the index's root first, and
// `first_node` gets the offset of that, or 0.
bool driver_find_chunk(hid_t dataset, int rank, const int64_t *corner, ChunkPlace *place,
                       int64_t *first_node);
