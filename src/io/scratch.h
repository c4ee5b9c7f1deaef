// The scratch file, for values that fit on neither a device nor the host. It has no name, so it
// goes with the process, however that ends.
#pragma once

#include "base/error.h"

#include <stdint.h>

// Makes any missing folders, and claims the space. The caller closes `*descriptor` unless it is
// negative, even on failure.
Status scratch_open(const char *folder, int64_t bytes, int *descriptor, Error *error);
