// A hash table from strings to pointers, in an arena. All zeros is the empty table.
#pragma once

#include "base/arena.h"

#include <stdbool.h>

typedef struct Table {
    struct TableSlot *slots;
    size_t count, capacity;
} Table;

// NULL if the key is absent.
void *table_get(const Table *table, const char *key);

// Adds or replaces. The key is not copied.
void table_put(Arena *arena, Table *table, const char *key, void *value);

// For a table that serves as a set. False if the key was there already.
bool table_add(Arena *arena, Table *table, const char *key);

// Distinct names, in the order in which they were first added. They are not copied.
typedef struct NameSet {
    Table seen;
    Names names;
} NameSet;

static inline void name_set_add(Arena *arena, NameSet *set, const char *name) {
    if (table_add(arena, &set->seen, name))
        LIST_PUSH(arena, set->names, name);
}
