// Memory in pages of 2 MiB, which spares it most of its page faults. A kernel that has none gives
// small pages instead, and nothing fails.
#pragma once

#include <stddef.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

// For the whole huge pages within a range that has not been touched yet.
void huge_pages_advise(void *start, size_t bytes);

// For the next 30 MiB that this thread takes from `malloc`, as far as the C library allows.
void huge_pages_for_heap(void);

// Gives pages to those of the whole huge pages in a range that lack them, and changes no byte.
void huge_pages_populate(void *start, size_t bytes);

// For `free`. Gives NULL if there is not so much.
void *huge_pages_allocate(size_t bytes);
