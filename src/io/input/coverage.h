// The elements of a virtual dataset that have a source, from its creation properties. For src/io
// alone. These give false if the library fails.
#pragma once

#include "base/box.h"
#include "io/hdf5_support.h"

// Whether each element is mapped exactly once.
bool coverage_is_exact(hid_t creation, const Shape *shape, bool *is_exact);

// `flags` has a byte for each element of the box, in row-major order.
bool coverage_clear_mapped(hid_t creation, const Box *box, uint8_t *flags);
