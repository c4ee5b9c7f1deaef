// The RegionSink that keeps everything. Its context is memory for all the elements of the box.
#pragma once

#include "io/input/dataset.h"

static inline Status memory_sink(void *elements, const void *bytes, Region region, Error *error) {
    (void)error;
    region_scatter(region, elements, bytes);
    return STATUS_OK;
}
