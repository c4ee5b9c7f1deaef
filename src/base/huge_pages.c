#include "base/huge_pages.h"

#include "base/numbers.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

void huge_pages_advise(void *start, size_t bytes) {
    size_t skipped = -(uintptr_t)start % HUGE_PAGE_BYTES;
    if (bytes >= skipped + HUGE_PAGE_BYTES)
        (void)madvise((char *)start + skipped,
                      (bytes - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

// The block must be part of the heap, and stay so when it is freed, for the advice to last.
void huge_pages_for_heap(void) {
    enum { BLOCK_BYTES = 15 * HUGE_PAGE_BYTES };
    if (!mallopt(M_MMAP_THRESHOLD, BLOCK_BYTES + HUGE_PAGE_BYTES / 2) ||
        !mallopt(M_TRIM_THRESHOLD, 2 * BLOCK_BYTES))
        return;
    void *block = malloc(BLOCK_BYTES);
    if (block)
        huge_pages_advise(block, BLOCK_BYTES);
    free(block);
}

// Linux has it from 5.14. Each call holds up the process's other mappings, so it is short.
void huge_pages_populate(void *start, size_t bytes) {
    enum { POPULATE_WRITE = 23 };
    for (size_t at = -(uintptr_t)start % HUGE_PAGE_BYTES; at + HUGE_PAGE_BYTES <= bytes;
         at += HUGE_PAGE_BYTES)
        (void)madvise((char *)start + at, HUGE_PAGE_BYTES, POPULATE_WRITE);
}

void *huge_pages_allocate(size_t bytes) {
    size_t whole = (size_t)round_up((int64_t)bytes, HUGE_PAGE_BYTES);
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, whole);
    if (memory)
        huge_pages_advise(memory, whole);
    return memory;
}
