// Compiled kernels on disk, in $LAPIPE_CACHE, $XDG_CACHE_HOME/lapipe or ~/.cache/lapipe.
//
// The cache only saves time, so it has no errors: what cannot be read is compiled again, and what
// cannot be written is not kept. Any number of jobs may share it. An entry is renamed into place
// and holds its whole key and a checksum, so a damaged or colliding one is a miss.
#pragma once

#include "base/text.h"

typedef struct Binary {
    void *bytes;
    size_t size;
} Binary;

// On a hit, the caller frees `binary->bytes`.
bool cache_fetch(const char *key, Binary *binary);

void cache_store(const char *key, const Binary *binary);
