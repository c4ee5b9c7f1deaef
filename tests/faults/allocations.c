// The memory and the threads that lapipe's own code asks for.
#include "faults.h"

#include <errno.h>
#include <libdeflate.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

// A count would not do, since lapipe also frees what the C library has allocated. Like the count of
// calls, this must not order the threads.
enum { MAX_BLOCKS = 4096 };
static _Atomic(void *) blocks[MAX_BLOCKS];
static atomic_int threads;

static bool swap(void *old, void *block) {
    for (int i = 0; i < MAX_BLOCKS; i++)
        if (atomic_load_explicit(&blocks[i], memory_order_relaxed) == old &&
            atomic_compare_exchange_strong_explicit(&blocks[i], &(void *){old}, block,
                                                    memory_order_relaxed, memory_order_relaxed))
            return true;
    return false;
}

static void *hold(void *block) {
    if (block && !swap(NULL, block))
        abort();
    return block;
}

static void let_go(void *block) {
    if (block)
        swap(block, NULL);
}

int allocations_held(void) {
    int count = 0;
    for (int i = 0; i < MAX_BLOCKS; i++)
        count += blocks[i] != NULL;
    return count;
}

int threads_held(void) {
    return threads;
}

static bool refuses(const char *name) {
    if (!faults_strike(CALL_ALLOCATION, name))
        return false;
    errno = ENOMEM;
    return true;
}

#define ALLOCATOR(name, parameters, arguments)                                                     \
    WRAP(void *, name, parameters) {                                                               \
        return refuses(#name) ? NULL : hold(__real_##name arguments);                              \
    }

ALLOCATOR(malloc, (size_t bytes), (bytes))
ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
ALLOCATOR(strdup, (const char *text), (text))
ALLOCATOR(libdeflate_alloc_decompressor, (void), ())

WRAP(void *, realloc, (void *block, size_t bytes)) {
    if (refuses("realloc"))
        return NULL;
    let_go(block);
    return hold(__real_realloc(block, bytes));
}

WRAP(void, free, (void *block)) {
    let_go(block);
    __real_free(block);
}

WRAP(void, libdeflate_free_decompressor, (struct libdeflate_decompressor * inflater)) {
    let_go(inflater);
    __real_libdeflate_free_decompressor(inflater);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *settings, void *(*work)(void *), void *context)) {
    int failure =
        refuses("pthread_create") ? EAGAIN : __real_pthread_create(thread, settings, work, context);
    atomic_fetch_add_explicit(&threads, failure == 0, memory_order_relaxed);
    return failure;
}

WRAP(int, pthread_join, (pthread_t thread, void **outcome)) {
    atomic_fetch_sub_explicit(&threads, 1, memory_order_relaxed);
    return __real_pthread_join(thread, outcome);
}
