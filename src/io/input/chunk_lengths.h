// HDF5 takes whatever a chunk decodes to for the whole chunk, and so reads past one that a damaged
// index has made too short. Its oldest index, which most files have, has no checksum.
#pragma once

#include "io/input/dataset.h"

// Before the library reads a box, and with its lock held: an error if the length of a chunk cannot
// be right. Of a virtual dataset it checks all the chunks of all the sources, once.
Status chunk_lengths_check(const Dataset *dataset, const Box *box, Error *error);
