// A dataset of ACCESS_PARTS is made of boxes of other datasets, which are read each in its own way.
#pragma once

#include "io/input/dataset.h"

// The two boxes have the same sizes in the same order, apart from sizes of 1. Parts do not overlap,
// leave no gap, and have the dtype of the whole.
typedef struct DatasetPart {
    const Dataset *source;
    Box in_source, in_whole; // the latter has steps of 1
} DatasetPart;

// What a box of the whole needs from one part.
typedef struct PartRead {
    Box in_source;
    Runs target; // where those bytes belong among the box's own
    int64_t bytes;
} PartRead;

// False if it needs nothing. `box` is NULL for all.
bool part_intersect(const DatasetPart *part, const Box *box, PartRead *read);

// Receives a region among the bytes of the box, and how many of those to be placed come before it.
typedef Status (*RegionVisitor)(void *context, Region placed, int64_t done, Error *error);

// Visits the places of a region of the bytes that are read from a part.
Status part_place(const Runs *target, Region region, RegionVisitor visit, void *context,
                  Error *error);

// As dataset_read_regions.
Status parts_read_regions(const Dataset *dataset, const Box *box, RegionSink sink, void *context,
                          Error *error);
