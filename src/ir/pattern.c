#include "ir/pattern.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "base/sort.h"

enum { SPAN_ENTRIES = 128, SPANS_PER_READ = 1 << 13 };

const char *const pattern_read_names[] = {[PATTERN_STARTS] = "read_starts",
                                          [PATTERN_INDICES] = "read_columns",
                                          [PATTERN_VALUES] = "read_entries",
                                          [PATTERN_ROWS] = "read_rows",
                                          [PATTERN_FILLED] = "read_filled"};

LinePicks line_picks_listed(Arena *arena, const int64_t *list, int64_t count) {
    int32_t *positions = ARENA_NEW(arena, int32_t, list[count - 1] + 1);
    uint64_t digest = HASH_START;
    for (int64_t i = 0; i < count; i++) {
        positions[list[i]] = (int32_t)i;
        digest = hash_word(digest, list[i]);
    }
    return (LinePicks){count, .list = ARENA_COPY(arena, list, count), positions, digest};
}

static bool picks_equal(const LinePicks *a, const LinePicks *b) {
    if (a->count != b->count || !a->list != !b->list)
        return false;
    return a->list ? memcmp(a->list, b->list, (size_t)a->count * sizeof *a->list) == 0
                   : a->start == b->start && a->step == b->step;
}

bool sparse_view_equal(const SparseView *a, const SparseView *b) {
    return a->input == b->input && a->axis == b->axis && picks_equal(&a->rows, &b->rows) &&
           picks_equal(&a->columns, &b->columns);
}

SparseInput *patterns_input(const Patterns *patterns, int index) {
    SparseInput **found = LIST_FIND(input, patterns->inputs, (*input)->index == index);
    return found ? *found : NULL;
}

Status patterns_prepare(Patterns *patterns, const SparseView *view, Error *error) {
    SparseInput *input = view->input;
    if (!input || input->starts[view->axis])
        return STATUS_OK;
    int64_t *starts = ARENA_NEW(patterns->arena, int64_t, input->sizes[view->axis] + 1);
    TRY(input->header.read_starts(input->dataset, view->axis, starts, error));
    input->starts[view->axis] = starts;
    return STATUS_OK;
}

static bool picks_all(const LinePicks *picks, int64_t size) {
    return picks_equal(picks, &(LinePicks){size, 0, 1});
}

static bool is_whole_input(const SparseView *view) {
    return view->input && picks_all(&view->rows, view->input->sizes[view->axis]) &&
           picks_all(&view->columns, view->input->sizes[!view->axis]);
}

// The view, if the pattern is just that of an input.
static const SparseView *only_whole_view(const Pattern *pattern) {
    return pattern->views.count == 1 && !pattern->is_filled && is_whole_input(pattern->views.items)
               ? pattern->views.items
               : NULL;
}

static Status find_starts(Arena *arena, Pattern *pattern, Error *error) {
    const SparseView *whole = only_whole_view(pattern);
    if (whole) {
        pattern->starts = whole->input->starts[whole->axis];
    } else {
        int64_t *starts = ARENA_NEW(arena, int64_t, pattern->rows + 1);
        TRY(pattern_count(pattern, starts, NULL, error));
        pattern->starts = starts;
    }
    pattern->longest_row = pattern_longest_row(pattern, 0, pattern->rows);
    return STATUS_OK;
}

static void keep_list(Arena *arena, LinePicks *picks) {
    *picks = picks->list ? line_picks_listed(arena, picks->list, picks->count) : *picks;
}

// The pattern outlives the graph in which its views were made.
static Status make_unfilled(Arena *arena, Pattern *pattern, Error *error) {
    SparseViews given = pattern->views;
    pattern->views = (SparseViews){0};
    LIST_EXTEND(arena, pattern->views, given);
    LIST_EACH(view, pattern->views) {
        keep_list(arena, &view->rows);
        keep_list(arena, &view->columns);
    }
    return find_starts(arena, pattern, error);
}

// `pattern` is a copy of the unfilled one.
static Status fill_lines(Arena *arena, Pattern *pattern, Error *error) {
    int axis = pattern->filled_axis;
    int64_t lines = axis == 0 ? pattern->rows : pattern->columns;
    int64_t length = axis == 0 ? pattern->columns : pattern->rows;
    Arena *scratch = arena_nested(arena);
    int64_t *counts = ARENA_NEW(scratch, int64_t, lines);
    if (axis == 1)
        TRY(pattern_count(pattern, ARENA_NEW(scratch, int64_t, length + 1), counts, error));
    bool *is_filled = ARENA_NEW(arena, bool, lines);
    for (int64_t line = 0; line < lines; line++) {
        int64_t count =
            axis == 1 ? counts[line] : pattern->starts[line + 1] - pattern->starts[line];
        if (2 * count <= length)
            continue;
        is_filled[line] = true;
        pattern->is_filled = is_filled;
        if (axis == 1)
            LIST_PUSH(arena, pattern->filled_columns, (int32_t)line);
    }
    arena_release(scratch);
    return pattern->is_filled ? find_starts(arena, pattern, error) : STATUS_OK;
}

// `pattern` is a copy of the unfilled one.
static void fill_all(Arena *arena, Pattern *pattern) {
    int64_t *starts = ARENA_NEW(arena, int64_t, pattern->rows + 1);
    for (int64_t row = 0; row <= pattern->rows; row++)
        starts[row] = row * pattern->columns;
    pattern->starts = starts;
    pattern->longest_row = pattern->columns;
    pattern->is_filled = memset(ARENA_NEW(arena, bool, pattern->rows), true, (size_t)pattern->rows);
}

static bool has_views(const Pattern *pattern, SparseViews views) {
    return pattern->views.count == views.count &&
           LIST_ALL(view, views, LIST_ANY(own, pattern->views, sparse_view_equal(own, view)));
}

static Status find_or_make(Patterns *patterns, SparseViews views, int filled_axis,
                           const Pattern **found, Error *error) {
    LIST_EACH(known, patterns->made) {
        *found = *known;
        if ((*known)->filled_axis == filled_axis && has_views(*known, views))
            return STATUS_OK;
    }
    Pattern *pattern = ARENA_MAKE(patterns->arena, Pattern, views, views.items->rows.count,
                                  views.items->columns.count, PATTERN_UNFILLED);
    if (filled_axis == PATTERN_UNFILLED) {
        TRY(make_unfilled(patterns->arena, pattern, error));
    } else {
        TRY(find_or_make(patterns, views, PATTERN_UNFILLED, found, error));
        *pattern = **found;
        pattern->filled_axis = filled_axis;
        pattern->spans = NULL;
        if (filled_axis == PATTERN_COMPLETE)
            fill_all(patterns->arena, pattern);
        else
            TRY(fill_lines(patterns->arena, pattern, error));
    }
    LIST_PUSH(patterns->arena, patterns->made, pattern);
    *found = pattern;
    return STATUS_OK;
}

Status patterns_find(Patterns *patterns, SparseViews views, int filled_axis, const Pattern **found,
                     Error *error) {
    TRY(find_or_make(patterns, views, filled_axis, found, error));
    // No task may see an empty array.
    if (pattern_entries(*found) == 0) {
        SparseView diagonal = sparse_view_of_diagonal((*found)->rows, (*found)->columns);
        return find_or_make(patterns, (SparseViews){&diagonal, 1}, PATTERN_UNFILLED, found, error);
    }
    if ((*found)->is_filled)
        return STATUS_OK;
    // An input may have all the entries itself, as K has those of K.T, and its arrays then serve.
    SparseView *all =
        LIST_FIND(view, views,
                  is_whole_input(view) &&
                      view->input->starts[view->axis][view->rows.count] == pattern_entries(*found));
    return find_or_make(patterns, all ? (SparseViews){all, 1} : views, PATTERN_UNFILLED, found,
                        error);
}

int64_t pattern_row_from(const Pattern *pattern, int64_t entry) {
    return COUNT_LEADING(row, (int)pattern->rows, pattern->starts[row] < entry);
}

int64_t pattern_longest_row(const Pattern *pattern, int64_t first, int64_t end) {
    int64_t longest = 0;
    for (int64_t row = first; row < end; row++)
        longest = larger(longest, pattern->starts[row + 1] - pattern->starts[row]);
    return longest;
}

static ColumnSpan span_joined(ColumnSpan a, ColumnSpan b) {
    return (ColumnSpan){(int32_t)smaller(a.first, b.first), (int32_t)larger(a.end, b.end)};
}

static ColumnSpan *measure_spans(Arena *arena, const Pattern *pattern) {
    int64_t entries = pattern_entries(pattern);
    int64_t most = (int64_t)SPAN_ENTRIES * SPANS_PER_READ;
    ColumnSpan *spans = ARENA_NEW(arena, ColumnSpan, divide_up(entries, SPAN_ENTRIES));
    Arena *scratch = arena_nested(arena);
    int32_t *indices = ARENA_NEW(scratch, int32_t, smaller(most, entries));
    for (int64_t first = 0; first < entries; first += most) {
        int64_t count = smaller(most, entries - first);
        bool is_read = pattern_read(&(PatternArray){pattern, PATTERN_INDICES}, first, 1, count,
                                    indices, &(Error){0}) == STATUS_OK;
        for (int64_t run = 0; run < count; run += SPAN_ENTRIES) {
            ColumnSpan span = {(int32_t)pattern->columns, 0};
            for (int64_t i = run; i < smaller(run + SPAN_ENTRIES, count); i++)
                span = span_joined(span, (ColumnSpan){indices[i], indices[i] + 1});
            spans[(first + run) / SPAN_ENTRIES] =
                is_read ? span : (ColumnSpan){0, (int32_t)pattern->columns};
        }
    }
    arena_release(scratch);
    return spans;
}

ColumnSpan patterns_span(Patterns *patterns, const Pattern *pattern, int64_t first, int64_t end) {
    LIST_EACH(made, patterns->made)
        if (*made == pattern && !pattern->spans)
            (*made)->spans = measure_spans(patterns->arena, pattern);
    ColumnSpan span = pattern->spans[first / SPAN_ENTRIES];
    for (int64_t run = first / SPAN_ENTRIES; run * SPAN_ENTRIES < end; run++)
        span = span_joined(span, pattern->spans[run]);
    return span;
}

DType pattern_array_dtype(const PatternArray *array) {
    if (array->part == PATTERN_VALUES && array->view.input)
        return array->view.input->dtype;
    if (array->part == PATTERN_VALUES || array->part == PATTERN_FILLED)
        return DTYPE_BOOL;
    return array->part == PATTERN_STARTS && pattern_entries(array->pattern) > INT32_MAX
               ? DTYPE_INT64
               : DTYPE_INT32;
}

int64_t pattern_array_length(const PatternArray *array) {
    const Pattern *pattern = array->pattern;
    if (array->part == PATTERN_FILLED)
        return pattern->filled_axis == 0 ? pattern->rows : pattern->columns;
    return array->part == PATTERN_STARTS ? pattern->rows + 1 : pattern_entries(pattern);
}

const SparseView *pattern_array_stored(const PatternArray *array) {
    const SparseView *whole = only_whole_view(array->pattern);
    bool is_stored =
        whole && (array->part == PATTERN_VALUES
                      ? sparse_view_equal(whole, &array->view)
                      : array->part == PATTERN_STARTS || array->part == PATTERN_INDICES);
    return is_stored ? whole : NULL;
}
