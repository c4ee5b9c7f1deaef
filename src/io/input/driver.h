// A file driver for the HDF5 library, which only reads. It reports what the library hides: failed
// system calls, and the file offsets of reads. For src/io alone, with the library's lock held.
#pragma once

#include "io/hdf5_support.h"

// As hdf5_open_to_read. The files that this one leads to are opened with the driver too.
hid_t driver_open(Handles *handles, const char *path);

// The errno of the first failure since the last call, or 0. An absent file is none, since the
// library tries several places.
int driver_take_failure(void);

// Reads into `buffer` are recorded here and not done.
typedef struct Interception {
    const void *buffer;
    int reads;
    int64_t offset, length; // of the last
    int64_t first_node;     // the offset of the first B-tree node that was read, or 0
} Interception;

// Until it is called with NULL. A file that is opened meanwhile shares no cache with other opens.
void driver_intercept(Interception *interception);
