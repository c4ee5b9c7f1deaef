// Loads lapipe's own modules, which stay loaded until the process ends.
#pragma once

#include "base/error.h"

#include <stdbool.h>

// Whether this build has lapipe-NAME.so, beside the program or in ../lib/lapipe from it.
bool module_exists(const char *name);

bool module_is_loaded(const char *name);

// The module's exported table begins with the version that it was built for, which is checked.
Status module_load(const char *name, const char *symbol, const void **table, Error *error);
