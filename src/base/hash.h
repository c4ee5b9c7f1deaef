// Hashes for tables and for names of cached files. They do not resist an adversary.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)

// FNV-1a.
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

// Includes the terminator, so that "a", "bc" and "ab", "c" differ.
static inline uint64_t hash_string(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text) + 1);
}

static inline uint64_t hash_word(uint64_t hash, int64_t word) {
    hash = (hash + (uint64_t)word + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}
