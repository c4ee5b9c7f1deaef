// Structures as bytes. One function lists a structure's members, and serves to write and to read
// it, so the two cannot fall out of step. Writing changes nothing in it. Numbers take 8 bytes, the
// lowest first.
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

// To write, start from just the arena. To read, give the bytes too; what is read is in the arena.
typedef struct Archive {
    Arena *arena;
    bool is_reading;
    unsigned char *bytes;
    int64_t size; // of `bytes`
    int64_t at;
    bool is_damaged; // something could not be read; from then on all reads give zeros
} Archive;

void archive_bytes(Archive *archive, void *bytes, int64_t length);
void archive_number(Archive *archive, int64_t *number);

// One that is read lies from 0 to `most`.
void archive_index(Archive *archive, int *index, int most);

// The same for an enum or a bool.
#define ARCHIVE_ENUM(archive, value, most)                                                         \
    do {                                                                                           \
        int archived = (int)(value);                                                               \
        archive_index(archive, &archived, most);                                                   \
        if ((archive)->is_reading)                                                                 \
            (value) = (__typeof__(value))archived;                                                 \
    } while (0)

void archive_text(Archive *archive, const char **text);

// The length of a list. On reading it gets that many zeroed items, which the caller then visits.
#define ARCHIVE_LIST(archive, list)                                                                \
    do {                                                                                           \
        archive_count(archive, &(list).count);                                                     \
        if ((archive)->is_reading)                                                                 \
            (list).items = arena_allocate(                                                         \
                (archive)->arena, (size_t)((list).capacity = (list).count), sizeof *(list).items); \
    } while (0)

// Of things that each take a byte at least.
void archive_count(Archive *archive, int *count);
