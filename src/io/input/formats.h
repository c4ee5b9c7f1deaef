// The formats of inputs besides HDF5. For src/io alone.
#pragma once

#include "io/formats/format.h"
#include "io/input/probe.h"

typedef struct FileFormat {
    const char *start, *kind;
    const char *conversion;       // what to do if it cannot be read
    const FormatReader *reader;   // if it is built in
    const char *module, *library; // if it is loaded on demand
    OrderMarker marker;           // of its arrays that are stored by columns
    bool is_netcdf;
} FileFormat;

// formats.c

// Says what a file that is not HDF5 is, from its first bytes. If lapipe reads such files, it sets
// the probe's `format` too.
void formats_identify(HeaderProbe *probe, const char *path, const char *start);

// Reads the headers of the probe's file, and sets the dataset's reader.
bool formats_scan(HeaderProbe *probe, const char *wanted, StoredFile *file);

// stand_in.c: these do what probe_run does, for what is not an HDF5 dataset.

bool stand_in_for_array(HeaderProbe *probe);
bool stand_in_for_attribute(HeaderProbe *probe);

// After storage_describe, puts the real storage in place of the stand-in's.
bool stand_in_finish(HeaderProbe *probe);

// format_reader.c

// Reads a box of such a dataset as it is stored. Any thread may, without the HDF5 library's lock.
Status format_read(const Dataset *dataset, const Box *box, void *elements, Error *error);

// The same for a sparse matrix whose reader has `read_entries`, and whose values that describes.
Status format_read_entries(const Dataset *values, SparseEntries *entries, Error *error);
