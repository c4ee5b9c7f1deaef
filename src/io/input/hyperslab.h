// The part of a dataset that a virtual dataset maps, which may go on without end. For src/io alone.
#pragma once

#include "base/box.h"
#include "io/hdf5_support.h"

typedef struct Hyperslab {
    enum { SELECTS_ALL, SELECTS_GRID, SELECTS_OTHER } kind;
    int rank;
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    hsize_t last[H5S_MAX_RANK]; // these two for SELECTS_OTHER
    hssize_t points;
} Hyperslab;

// Closes the dataspace.
bool hyperslab_read(hid_t space, Hyperslab *slab);

// How many of the selected elements a dataset of that shape has; -1 if they do not match at all.
int64_t hyperslab_count_within(const Hyperslab *slab, const Shape *shape);

// How many indices it selects on an axis of that size. Of an irregular one, how many it spans.
int64_t hyperslab_extent(const Hyperslab *slab, int axis, int64_t size);

// False unless it is a box that is not empty, and lies within a dataset of that shape.
bool hyperslab_as_box(const Hyperslab *slab, const Shape *shape, Box *box);

// -1 if there is none.
int hyperslab_endless_axis(const Hyperslab *slab);
