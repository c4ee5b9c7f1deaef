// One pool for everything that the parser and the planner make, freed at once.
//
// Allocation never returns NULL: when memory runs out, it jumps (longjmp) back to arena_run. So
// allocate only beneath arena_run, on its thread, and hand any other resource to arena_defer.
#pragma once

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

typedef struct Arena {
    struct ArenaBlock *blocks;
    struct ArenaCleanup *cleanups;
    jmp_buf *escape;
    struct Arena *outer; // of a nested one
    int doublings;       // of the size of a block
} Arena;

// Calls `body` and returns its status, or STATUS_MACHINE if the arena ran out of memory.
Status arena_run(Arena *arena, Status (*body)(void *context, Error *error), void *context,
                 Error *error);

// Runs the cleanups, newest first, and frees every allocation.
void arena_release(Arena *arena);

// As arena_release, but keeps one block, for an arena that is emptied again and again.
void arena_reset(Arena *arena);

// An arena for what is short-lived. Outside an arena_run of its own it jumps to that of `outer`,
// and it is released with `outer` at the latest.
Arena *arena_nested(Arena *outer);

// Zeroed memory for `count` items.
void *arena_allocate(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define ARENA_NEW(arena, type, count) ((type *)arena_allocate(arena, (size_t)(count), sizeof(type)))

// A copy of `count` items.
static inline void *arena_copy(Arena *arena, const void *items, size_t count, size_t size) {
    void *copy = arena_allocate(arena, count, size);
    return count > 0 ? memcpy(copy, items, count * size) : copy;
}
#define ARENA_COPY(arena, items, count) arena_copy(arena, items, (size_t)(count), sizeof *(items))

// One object, with that initialiser.
#define ARENA_MAKE(arena, type, ...)                                                               \
    ((type *)arena_copy(arena, &(type){__VA_ARGS__}, 1, sizeof(type)))

// Zeroed memory on which arena_release will call `cleanup`.
void *arena_defer(Arena *arena, size_t size, void (*cleanup)(void *object));

// Jumps to arena_run, for when a library reports that it is out of memory.
_Noreturn void arena_exhausted(Arena *arena);

char *arena_substring(Arena *arena, const char *text, size_t length);
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *arena_vformat(Arena *arena, const char *format, va_list arguments);

// A growing array in an arena; all zeros is the empty list. Pushing may move the items.
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        int count, capacity;                                                                       \
    }

typedef LIST(int) Indices;
typedef LIST(const char *) Names;

#define LIST_PUSH(arena, list, item)                                                               \
    ((list).items = arena_make_room(arena, (list).items, (list).count, &(list).capacity,           \
                                    sizeof *(list).items),                                         \
     (list).items[(list).count] = (item), (void)(list).count++)

// An empty list with room for `reserved` items. Room that is never used costs next to nothing,
// whereas a list that grows leaves its earlier storage behind.
#define LIST_START(arena, list, reserved)                                                          \
    ((list).capacity = (reserved), (list).count = 0,                                               \
     (list).items = arena_allocate(arena, (size_t)(list).capacity, sizeof *(list).items))

// Visits each item through the pointer `item`. The list must not grow meanwhile.
#define LIST_EACH(item, list)                                                                      \
    for (__typeof__(*(list).items) *(item) = (list).items;                                         \
         (item) && (item) < (list).items + (list).count; (item)++)

// A pointer to the first item for which `condition` holds of the pointer `item`, or NULL.
#define LIST_FIND(item, list, condition)                                                           \
    __extension__({                                                                                \
        __typeof__(*(list).items) *found_##item = NULL;                                            \
        LIST_EACH(item, list)                                                                      \
            if (condition) {                                                                       \
                found_##item = (item);                                                             \
                break;                                                                             \
            }                                                                                      \
        found_##item;                                                                              \
    })
#define LIST_ANY(item, list, condition) (LIST_FIND(item, list, condition) != NULL)
#define LIST_ALL(item, list, condition) (LIST_FIND(item, list, !(condition)) == NULL)

// Pushes each item of `more`, which is another list.
#define LIST_EXTEND(arena, list, more)                                                             \
    LIST_EACH(extension, more)                                                                     \
    LIST_PUSH(arena, list, *extension)

// Keeps, in their order, the items for which `condition` holds of the pointer `item`.
#define LIST_FILTER(item, list, condition)                                                         \
    do {                                                                                           \
        int kept_count = 0;                                                                        \
        LIST_EACH(item, list)                                                                      \
            if (condition)                                                                         \
                (list).items[kept_count++] = *(item);                                              \
        (list).count = kept_count;                                                                 \
    } while (0)

// qsort may not be given the NULL of an empty list.
#define LIST_SORT(list, compare)                                                                   \
    ((list).count > 1                                                                              \
         ? qsort((void *)(list).items, (size_t)(list).count, sizeof *(list).items, compare)        \
         : (void)0)

// For LIST_PUSH: larger storage, with the same items.
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size)
    __attribute__((returns_nonnull));

static inline void *arena_make_room(Arena *arena, void *items, int count, int *capacity,
                                    size_t size) {
    return items && count < *capacity ? items : arena_grow(arena, items, count, capacity, size);
}
