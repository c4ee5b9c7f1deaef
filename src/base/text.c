#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(Text *text, size_t extra) {
    if (text->length + extra < text->capacity)
        return true;
    size_t capacity = 2 * (text->length + extra) + 64;
    char *chars = realloc(text->chars, capacity);
    if (!chars)
        return false;
    text->chars = chars;
    text->capacity = capacity;
    return true;
}

void text_append(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    text->failed = text->failed || length < 0 || !reserve(text, (size_t)length);
    if (text->failed)
        return;
    va_start(arguments, format);
    vsnprintf(text->chars + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
}

void text_free(Text *text) {
    free(text->chars);
    *text = (Text){0};
}

static void free_deferred(void *text) {
    text_free(text);
}

Text *text_in_arena(Arena *arena) {
    return arena_defer(arena, sizeof(Text), free_deferred);
}

Names text_entries(Arena *arena, const Text *text) {
    if (text->failed)
        arena_exhausted(arena);
    Names entries = {0};
    for (size_t at = 0; at < text->length; at += strlen(text->chars + at) + 1)
        LIST_PUSH(arena, entries, text->chars + at);
    return entries;
}

const char *names_join(Arena *arena, Names names, const char *separator) {
    size_t size = 1;
    LIST_EACH(name, names)
        size += strlen(*name) + strlen(separator);
    char *text = arena_allocate(arena, size, 1);
    char *end = text;
    LIST_EACH(name, names)
        end = stpcpy(stpcpy(end, name == names.items ? "" : separator), *name);
    return text;
}

int utf8_length(const char *text, size_t available) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] < 0xc2 ? 0 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (length > available || bytes[0] > 0xf4)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    // Spellings that are longer than they need be, surrogates, and what lies past U+10FFFF.
    int lowest = bytes[0] == 0xe0 ? 0xa0 : bytes[0] == 0xf0 ? 0x90 : 0x80;
    int highest = bytes[0] == 0xed ? 0x9f : bytes[0] == 0xf4 ? 0x8f : 0xbf;
    return length > 0 && bytes[1] >= lowest && bytes[1] <= highest ? (int)length : 0;
}

unsigned utf8_code_point(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80 || bytes[0] >= 0xf0)
        return bytes[0] < 0x80 ? bytes[0] : 0x10000;
    return bytes[0] < 0xe0 ? (bytes[0] & 0x1fU) << 6 | (bytes[1] & 0x3fU)
                           : (bytes[0] & 0xfU) << 12 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
}

int utf8_count(const char *text) {
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

bool utf8_is_control(const char *text) {
    unsigned code = utf8_code_point(text);
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void print_visible(FILE *stream, const char *string, size_t length) {
    for (size_t at = 0; at < length;) {
        const unsigned char *bytes = (const unsigned char *)string + at;
        int width = utf8_length(string + at, length - at);
        if (width == 0 || utf8_is_control(string + at))
            fputc(bytes[0] == '\t' || bytes[0] == '\n' ? ' ' : '?', stream);
        else
            fwrite(bytes, 1, (size_t)width, stream);
        at += width ? (size_t)width : 1;
    }
}

void print_visible_line(FILE *stream, const char *string) {
    print_visible(stream, string, strlen(string));
    fputc('\n', stream);
}

Label label_format(const char *format, ...) {
    Label label = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label.chars, sizeof label.chars, format, arguments);
    va_end(arguments);
    return label;
}

void label_append(Label *label, const char *format, ...) {
    size_t used = strlen(label->chars);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label->chars + used, sizeof label->chars - used, format, arguments);
    va_end(arguments);
}

static Label scaled_text(double value, double step, const char *const *units) {
    const char *const *unit = units;
    for (; value >= step && unit[1]; unit++)
        value /= step;
    int decimals = unit == units || value >= 100 ? 0 : value >= 10 ? 1 : 2;
    return label_format("%.*f %s", decimals, value, *unit);
}

Label bytes_text(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL};
    return scaled_text(bytes, 1024, units);
}

Label seconds_text(double seconds) {
    static const char *const units[] = {"us", "ms", "s", NULL};
    return scaled_text(seconds * 1e6, 1000, units);
}

Label duration_text(double seconds) {
    if (seconds < 100)
        return label_format("%.0f s", seconds);
    if (seconds < 100 * 60)
        return label_format("%.0f min", seconds / 60);
    return label_format("%.1f h", seconds / 3600);
}

Label flops_text(double flops) {
    static const char *const units[] = {"flop", "kflop", "Mflop", "Gflop", "Tflop", "Pflop", NULL};
    return scaled_text(flops, 1000, units);
}

int word_index(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

Label words_text(const char *const *words) {
    Label label = {0};
    for (int i = 0; words[i]; i++)
        label_append(&label, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    return label;
}
