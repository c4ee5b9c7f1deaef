// Asks for memory ahead of its use.
#pragma once

#include <stddef.h>

enum { CACHE_LINE_BYTES = 64 };

// It is only advice, so the bytes need not be there.
static inline void prefetch(const void *start, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)start + offset);
}
