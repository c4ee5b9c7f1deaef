// Items by hash, for callers that compare the candidates themselves.
#pragma once

#include "base/arena.h"
#include "base/hash.h"

#include <stdint.h>

typedef struct LookupEntry {
    void *item;
    struct LookupEntry *next; // older
} LookupEntry;

typedef struct Lookup {
    Arena *arena;
    LookupEntry **buckets;
    size_t bucket_count;
} Lookup;

static inline Lookup lookup_make(Arena *arena, int expected_items) {
    size_t count = (size_t)expected_items + 1;
    return (Lookup){arena, ARENA_NEW(arena, LookupEntry *, count), count};
}

// The newest of the candidates.
static inline LookupEntry *lookup_first(const Lookup *lookup, uint64_t hash) {
    return lookup->buckets[hash % lookup->bucket_count];
}

static inline void lookup_add(Lookup *lookup, uint64_t hash, void *item) {
    LookupEntry *entry = ARENA_NEW(lookup->arena, LookupEntry, 1);
    *entry = (LookupEntry){item, lookup_first(lookup, hash)};
    lookup->buckets[hash % lookup->bucket_count] = entry;
}
