// The types of the record's tables, for its writer and its reader.
#pragma once

#include "io/hdf5_support.h"

// Of a TimingRow and of a StepEdge. They are kept in `handles`, and negative on failure.
hid_t record_timing_type(Handles *handles);
hid_t record_edge_type(Handles *handles);
