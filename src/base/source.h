// The text of a job, and positions in it.
#pragma once

#include "base/arena.h"

#include <stdbool.h>

enum { SOURCE_MAX_BYTES = 16 << 20 };

// A run of bytes in the source. All zeros means nowhere, as for what the command line gave.
typedef struct Span {
    int offset, length;
} Span;

typedef struct Source {
    const char *path;
    const char *text; // UTF-8 without a byte-order mark, terminated
    int length;
    LIST(int) line_starts;
} Source;

typedef struct Position {
    int line, column; // from 1; the column counts characters
    int offset;
} Position;

// Reads a file in UTF-8, or in UTF-16 with a byte-order mark.
Status source_read(Arena *arena, const char *path, Source *source, Error *error);

// Neither string is copied.
Source source_from_text(Arena *arena, const char *path, const char *text, int length);

int source_line(const Source *source, int offset);

// The position of `offset`, counted on from an earlier one if that is on the same line: a job that
// a program wrote may be one long line. `earlier` may be all zeros.
Position source_position(const Source *source, int offset, Position earlier);

// From the start of `first` to the end of `last`.
Span span_join(Span first, Span last);

static inline bool span_is_known(Span span) {
    return span.length > 0;
}

static inline bool is_utf8_continuation(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}
