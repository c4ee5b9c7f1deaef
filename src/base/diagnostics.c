#include "base/diagnostics.h"

#include "base/nearest.h"
#include "base/numbers.h"
#include "base/text.h"

#include <string.h>

// How much of a long line is shown on each side of the caret, in bytes.
enum { EXCERPT_REACH = 120 };

static const char *const severity_names[] = {"error", "warning"};

void diagnostics_add(Diagnostics *diagnostics, Severity severity, Span span, const char *format,
                     ...) {
    diagnostics->last_was_kept = ++diagnostics->counts[severity] <= DIAGNOSTICS_MAX;
    if (!diagnostics->last_was_kept)
        return;
    Diagnostic diagnostic = {
        .severity = severity, .span = span, .sequence = diagnostics->list.count};
    va_list arguments;
    va_start(arguments, format);
    diagnostic.message = arena_vformat(diagnostics->arena, format, arguments);
    va_end(arguments);
    LIST_PUSH(diagnostics->arena, diagnostics->list, diagnostic);
}

void diagnostics_hint(Diagnostics *diagnostics, const char *format, ...) {
    if (!diagnostics->last_was_kept)
        return;
    va_list arguments;
    va_start(arguments, format);
    diagnostics->list.items[diagnostics->list.count - 1].hint =
        arena_vformat(diagnostics->arena, format, arguments);
    va_end(arguments);
}

bool diagnostics_hint_if(Diagnostics *diagnostics, const char *hint) {
    if (hint)
        diagnostics_hint(diagnostics, "%s", hint);
    return hint != NULL;
}

void diagnostics_hint_words(Diagnostics *diagnostics, const char *typed, const char *const *words) {
    if (!diagnostics->last_was_kept)
        return;
    const char *nearest = nearest_word(typed, words);
    if (nearest)
        diagnostics_hint(diagnostics, "did you mean '%s'?", nearest);
    else
        diagnostics_hint(diagnostics, "expected %s", words_text(words).chars);
}

static int compare_places(const void *left, const void *right) {
    const Diagnostic *a = left;
    const Diagnostic *b = right;
    int order = COMPARE(a->span.offset, b->span.offset);
    return order ? order : COMPARE(a->sequence, b->sequence);
}

static bool is_line_end(char byte) {
    return byte == '\n' || byte == '\r';
}

static void print_excerpt(const Source *source, Span span, int line, FILE *stream) {
    const char *text = source->text;
    int start = (int)larger(source->line_starts.items[line - 1], span.offset - EXCERPT_REACH);
    int end = span.offset;
    while (end < source->length && !is_line_end(text[end]) && end < span.offset + EXCERPT_REACH)
        end++;
    while (start < span.offset && is_utf8_continuation(text[start]))
        start++;
    while (end > span.offset && is_utf8_continuation(text[end]))
        end--;
    fprintf(stream, "%5d | ", line);
    print_visible(stream, text + start, (size_t)(end - start));
    fputs("\n      | ", stream);
    for (int i = start; i < span.offset; i++)
        if (!is_utf8_continuation(text[i]))
            fputc(' ', stream);
    fputc('^', stream);
    for (int i = span.offset + 1; i < span.offset + span.length && i < end; i++)
        if (!is_utf8_continuation(text[i]))
            fputc('~', stream);
    fputc('\n', stream);
}

static void print_line(FILE *stream, const char *label, const char *text) {
    fprintf(stream, "%s: ", label);
    print_visible_line(stream, text);
}

static void print_at(const Source *source, const Diagnostic *diagnostic, Position position,
                     FILE *stream) {
    bool placed = span_is_known(diagnostic->span);
    print_visible(stream, source->path, strlen(source->path));
    if (placed)
        fprintf(stream, ":%d:%d", position.line, position.column);
    fputs(": ", stream);
    print_line(stream, severity_names[diagnostic->severity], diagnostic->message);
    if (placed)
        print_excerpt(source, diagnostic->span, position.line, stream);
    if (diagnostic->hint)
        print_line(stream, "      hint", diagnostic->hint);
}

void diagnostics_print(Diagnostics *diagnostics, FILE *stream) {
    LIST_SORT(diagnostics->list, compare_places);
    Position position = {0};
    LIST_EACH(diagnostic, diagnostics->list) {
        position = source_position(diagnostics->source, diagnostic->span.offset, position);
        print_at(diagnostics->source, diagnostic, position, stream);
    }
    for (int severity = SEVERITY_ERROR; severity <= SEVERITY_WARNING; severity++)
        if (diagnostics->counts[severity] > DIAGNOSTICS_MAX)
            fprintf(stream, "and %d more %ss\n", diagnostics->counts[severity] - DIAGNOSTICS_MAX,
                    severity_names[severity]);
}

void diagnostics_write_json(Diagnostics *diagnostics, Json *json, const char *key) {
    LIST_SORT(diagnostics->list, compare_places);
    json_array(json, key);
    Position position = {0};
    LIST_EACH(diagnostic, diagnostics->list) {
        json_object(json, NULL);
        json_string(json, "severity", severity_names[diagnostic->severity]);
        if (span_is_known(diagnostic->span)) {
            position = source_position(diagnostics->source, diagnostic->span.offset, position);
            json_integer(json, "line", position.line);
            json_integer(json, "column", position.column);
        }
        json_string(json, "message", diagnostic->message);
        if (diagnostic->hint)
            json_string(json, "hint", diagnostic->hint);
        json_end(json);
    }
    json_end(json);
}
