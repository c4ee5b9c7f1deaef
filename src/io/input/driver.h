// A file driver for the HDF5 library, which only reads, and which tells what the library keeps to
// itself. For src/io alone, with the library's lock held.
#pragma once

#include "io/hdf5_support.h"

// As hdf5_open_to_read. The files that this one leads to are opened with the driver too.
hid_t driver_open(Handles *handles, const char *path);

// The errno of the first failure since the last call, or 0. An absent file is none, since the
// library tries several places.
int driver_take_failure(void);

// Reads into `room` are noted here and not done.
typedef struct Interception {
    const void *room;
    int reads;
    int64_t offset, length; // of the last
} Interception;

// Until it is called with NULL.
void driver_intercept(Interception *interception);
