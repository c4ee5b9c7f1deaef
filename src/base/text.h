// Building and printing text.
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// A growing string on the heap; all zeros is the empty one. After a failed allocation further
// appends do nothing, so a writer tests `failed` once, at the end.
typedef struct Text {
    char *chars;
    size_t length, capacity;
    bool failed;
} Text;

void text_append(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_free(Text *text);

// An empty text that the arena will free.
Text *text_in_arena(Arena *arena);

// The strings of a text in which each ends with a NUL. If it has failed, so does the arena.
Names text_entries(Arena *arena, const Text *text);

// The names with `separator` between them.
const char *names_join(Arena *arena, Names names, const char *separator);

// Prints with control characters replaced, so that a name from a file cannot send escape sequences.
void print_visible(FILE *stream, const char *string, size_t length);
void print_visible_line(FILE *stream, const char *string);

// A short string returned by value, for use within one expression: `bytes_text(n).chars`.
typedef struct Label {
    char chars[256];
} Label;

// Both cut what does not fit.
Label label_format(const char *format, ...) PRINTF_LIKE(1);
void label_append(Label *label, const char *format, ...) PRINTF_LIKE(2);

Label bytes_text(double bytes);      // "4.00 GiB"
Label seconds_text(double seconds);  // "9.21 ms"
Label duration_text(double seconds); // "42 s", "21 min", "2.0 h"
Label flops_text(double flops);      // "550 Gflop"

static inline bool starts_with(const char *text, const char *prefix) {
    size_t same = 0;
    while (prefix[same] && text[same] == prefix[same])
        same++;
    return prefix[same] == '\0';
}

// The position of `word` in a NULL-terminated list, or -1.
int word_index(const char *const *words, const char *word);

// "a, b or c" from a NULL-terminated list.
Label words_text(const char *const *words);

// The number of characters in a UTF-8 string.
int utf8_count(const char *text);

// The number of bytes in the UTF-8 character that starts `text`; 0 if it is not valid.
int utf8_length(const char *text, size_t available);

// Of a valid character of up to three bytes; for a longer one, something above them all.
unsigned utf8_code_point(const char *text);

// Whether the valid character that starts `text` moves the cursor, starts an escape sequence, or
// reorders the text around it.
bool utf8_is_control(const char *text);

static inline const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}
