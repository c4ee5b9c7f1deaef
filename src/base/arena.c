#include "base/arena.h"

#include <limits.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 256 * 1024 };

typedef struct ArenaBlock {
    struct ArenaBlock *next;
    size_t used, capacity;
    alignas(max_align_t) char bytes[];
} ArenaBlock;

typedef struct ArenaCleanup {
    struct ArenaCleanup *next;
    void (*run)(void *object);
    void *object;
} ArenaCleanup;

Status arena_run(Arena *arena, Status (*body)(void *context, Error *error), void *context,
                 Error *error) {
    jmp_buf escape;
    jmp_buf *outer = arena->escape;
    arena->escape = &escape;
    if (setjmp(escape) != 0) {
        arena->escape = outer;
        return error_out_of_memory(error);
    }
    Status status = body(context, error);
    arena->escape = outer;
    return status;
}

void arena_exhausted(Arena *arena) {
    while (!arena->escape && arena->outer)
        arena = arena->outer;
    longjmp(*arena->escape, 1);
}

void arena_release(Arena *arena) {
    for (ArenaCleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->run(cleanup->object);
    while (arena->blocks) {
        ArenaBlock *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->cleanups = NULL;
}

void arena_reset(Arena *arena) {
    ArenaBlock *kept =
        arena->blocks && arena->blocks->capacity == BLOCK_BYTES ? arena->blocks : NULL;
    if (kept)
        arena->blocks = kept->next;
    arena_release(arena);
    if (!kept)
        return;
    memset(kept->bytes, 0, kept->used);
    kept->used = 0;
    kept->next = NULL;
    arena->blocks = kept;
}

static void release_nested(void *arena) {
    arena_release(arena);
}

Arena *arena_nested(Arena *outer) {
    Arena *arena = arena_defer(outer, sizeof *arena, release_nested);
    arena->outer = outer;
    return arena;
}

static ArenaBlock *add_block(Arena *arena, size_t bytes) {
    size_t capacity = bytes > BLOCK_BYTES / 4 ? bytes : BLOCK_BYTES;
    ArenaBlock *block = calloc(1, sizeof *block + capacity);
    if (!block)
        arena_exhausted(arena);
    block->capacity = capacity;
    // A block for one large request goes second, so that the current one keeps filling.
    ArenaBlock **link = capacity == bytes && arena->blocks ? &arena->blocks->next : &arena->blocks;
    block->next = *link;
    *link = block;
    return block;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        arena_exhausted(arena);
    bytes = (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    ArenaBlock *block = arena->blocks;
    if (!block || block->capacity - block->used < bytes)
        block = add_block(arena, bytes);
    void *memory = block->bytes + block->used;
    block->used += bytes;
    return memory;
}

void *arena_defer(Arena *arena, size_t size, void (*cleanup)(void *object)) {
    void *object = arena_allocate(arena, 1, size);
    ArenaCleanup *entry = ARENA_NEW(arena, ArenaCleanup, 1);
    *entry = (ArenaCleanup){.next = arena->cleanups, .run = cleanup, .object = object};
    arena->cleanups = entry;
    return object;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size) {
    if (items && count < *capacity)
        return items;
    if (*capacity > INT_MAX / 2)
        arena_exhausted(arena);
    *capacity = *capacity ? *capacity * 2 : 2;
    void *larger = arena_allocate(arena, (size_t)*capacity, size);
    if (items)
        memcpy(larger, items, (size_t)count * size);
    return larger;
}

char *arena_substring(Arena *arena, const char *text, size_t length) {
    return memcpy(arena_allocate(arena, length + 1, 1), text, length);
}

char *arena_vformat(Arena *arena, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0)
        arena_exhausted(arena);
    char *text = arena_allocate(arena, (size_t)length + 1, 1);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}
