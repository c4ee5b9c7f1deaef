#include "driver/sweep/diagnostics.h"

#include <ctype.h>
#include <limits.h>

enum { MAX_NAMED = 6 };

typedef struct SweepDiagnostic {
    const char *key;
    Diagnostic first;
    int named[MAX_NAMED];
    int named_count, count, latest;
} SweepDiagnostic;

// Sizes and values differ from point to point, so digits do not count.
static const char *without_digits(Arena *arena, const char *message) {
    char *words = arena_format(arena, "%s", message);
    char *end = words;
    for (; *message; message++)
        if (!isdigit((unsigned char)*message))
            *end++ = *message;
    *end = '\0';
    return words;
}

static void set_first(Arena *arena, SweepDiagnostic *entry, const Diagnostic *diagnostic) {
    entry->first = *diagnostic;
    entry->first.message = arena_format(arena, "%s", diagnostic->message);
    entry->first.hint = diagnostic->hint ? arena_format(arena, "%s", diagnostic->hint) : NULL;
}

static SweepDiagnostic *add_new(SweepDiagnostics *collected, const Diagnostic *diagnostic,
                                const char *key) {
    Arena *arena = collected->arena;
    SweepDiagnostic *entry =
        ARENA_MAKE(arena, SweepDiagnostic, arena_format(arena, "%s", key), .latest = NO_POINT);
    set_first(arena, entry, diagnostic);
    LIST_PUSH(arena, collected->list, entry);
    table_put(arena, &collected->by_kind, entry->key, entry);
    return entry;
}

// Adds a point to those that the message lists, of which the earliest are kept.
static void list_point(SweepDiagnostic *entry, int point) {
    int at = entry->named_count;
    entry->named_count += at < MAX_NAMED;
    for (; at > 0 && entry->named[at - 1] > point; at--)
        if (at < MAX_NAMED)
            entry->named[at] = entry->named[at - 1];
    if (at < MAX_NAMED)
        entry->named[at] = point;
}

void sweep_diagnostics_add(SweepDiagnostics *collected, const Diagnostics *found, const char *kind,
                           int point, int weight) {
    LIST_EACH(diagnostic, found->list) {
        const char *key = arena_format(found->arena, "%d %d %d %s", diagnostic->severity,
                                       diagnostic->span.offset, diagnostic->span.length,
                                       !collected->points->are_named ? diagnostic->message
                                       : kind                        ? kind
                                              : without_digits(found->arena, diagnostic->message));
        SweepDiagnostic *entry = table_get(&collected->by_kind, key);
        entry = entry ? entry : add_new(collected, diagnostic, key);
        if (entry->latest == point)
            continue;
        entry->latest = point;
        entry->count += weight;
        list_point(entry, point);
    }
}

void sweep_diagnostics_join(SweepDiagnostics *collected, const SweepDiagnostics *others) {
    LIST_EACH(item, others->list) {
        const SweepDiagnostic *more = *item;
        SweepDiagnostic *entry =
            collected->points->are_named ? table_get(&collected->by_kind, more->key) : NULL;
        if (!entry)
            entry = add_new(collected, &more->first, more->key);
        else if (more->named[0] < entry->named[0])
            set_first(collected->arena, entry, &more->first);
        entry->count += more->count;
        for (int i = 0; i < more->named_count; i++)
            list_point(entry, more->named[i]);
    }
}

void sweep_diagnostics_archive(Archive *archive, SweepDiagnostics *collected) {
    ARCHIVE_LIST(archive, collected->list);
    LIST_EACH(item, collected->list) {
        if (archive->is_reading)
            *item = ARENA_NEW(archive->arena, SweepDiagnostic, 1);
        SweepDiagnostic *entry = *item;
        Diagnostic *first = &entry->first;
        const char *hint = first->hint ? first->hint : "";
        archive_text(archive, &entry->key);
        ARCHIVE_ENUM(archive, first->severity, SEVERITY_WARNING);
        archive_index(archive, &first->span.offset, INT_MAX);
        archive_index(archive, &first->span.length, INT_MAX);
        archive_text(archive, &first->message);
        archive_text(archive, &hint);
        if (archive->is_reading)
            first->hint = hint[0] ? hint : NULL;
        archive_index(archive, &entry->count, INT_MAX);
        archive_index(archive, &entry->named_count, MAX_NAMED);
        for (int i = 0; i < entry->named_count; i++)
            archive_index(archive, &entry->named[i], SWEEP_MAX_POINTS);
    }
}

static const char *describe(Arena *arena, const Points *points, const SweepDiagnostic *entry) {
    if (!points->are_named)
        return entry->first.message;
    int others = entry->count - 1;
    bool everywhere = others > 0 && entry->count == points->count;
    const char *text =
        arena_format(arena, "at point %s%s: %s", points_name(arena, points, entry->named[0]),
                     everywhere ? " and all others" : "", entry->first.message);
    if (everywhere || others == 0)
        return text;
    const char *lead = others == entry->named_count - 1 ? ": " : ", among them ";
    text = arena_format(arena, "%s; likewise at %d more point%s", text, others, plural(others));
    for (int i = 1; i < entry->named_count; i++)
        text = arena_format(arena, "%s%s%s", text, i == 1 ? lead : ", ",
                            points_name(arena, points, entry->named[i]));
    return text;
}

void sweep_diagnostics_report(const SweepDiagnostics *collected, Diagnostics *diagnostics) {
    LIST_EACH(item, collected->list) {
        const Diagnostic *first = &(*item)->first;
        diagnostics_add(diagnostics, first->severity, first->span, "%s",
                        describe(diagnostics->arena, collected->points, *item));
        if (first->hint)
            diagnostics_hint(diagnostics, "%s", first->hint);
    }
}
