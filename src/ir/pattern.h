// Where the entries of a sparse matrix are, and the arrays that a plan reads of it.
//
// A pattern is the union of the entries of some views of sparse inputs, in compressed rows. So all
// the matrices of an elementwise formula, such as K - s * M or A + A.T, can be read as vectors over
// the same entries. The host merges the views as it reads, and keeps only the starts of the rows.
#pragma once

#include "base/arena.h"
#include "base/dtype.h"
#include "base/sparse_array.h"

enum { PATTERN_MAX_VIEWS = 16 };

// In place of a filled axis. The entries of a complete pattern are the dense matrix, row by row.
enum { PATTERN_UNFILLED = -1, PATTERN_COMPLETE = 2 };

// Of an input that is stored as a sparse matrix. Axes are those of the stored shape. The functions
// take the input's `dataset`, on any thread, and the first call reads the whole file.
typedef struct SparseHeader {
    int axis;             // along which it is cheapest to have it compressed
    int64_t most_entries; // a bound that is known without reading
    Status (*read_starts)(const void *dataset, int axis, int64_t *starts, Error *error);
    Status (*read_entries)(const void *dataset, int axis, SparseArray array, int64_t first,
                           int64_t count, void *elements, Error *error);
} SparseHeader;

typedef struct SparseInput {
    int index; // among the job's inputs
    SparseHeader header;
    const void *dataset;
    DType dtype;
    int64_t sizes[2];
    const int64_t *starts[2]; // by axis, once they are needed
} SparseInput;

// Some rows or columns: number i is list[i], or without a list start + step * i. A list ascends.
typedef struct LinePicks {
    int64_t count, start, step;
    const int64_t *list;
    // With a list: the number of each line up to its last, or 0 if it is not picked; and a hash.
    const int32_t *positions;
    uint64_t digest;
} LinePicks;

typedef struct SparseView {
    SparseInput *input; // NULL for an identity matrix of bools
    int axis;           // of the input, along which the view's rows are counted
    LinePicks rows, columns;
} SparseView;

// Distinct, and of one shape.
typedef LIST(SparseView) SparseViews;

typedef struct ColumnSpan {
    int32_t first, end;
} ColumnSpan;

typedef struct Pattern {
    SparseViews views;
    int64_t rows, columns;
    // Along this axis, each line of which the views have more than half is complete.
    int filled_axis;
    const bool *is_filled; // by line; NULL if none is
    LIST(int32_t) filled_columns;
    const int64_t *starts;
    int64_t longest_row;
    ColumnSpan *spans; // of each run of some entries, once they are needed
} Pattern;

// A job's sparse inputs and their patterns, which all the attempts to plan it share.
typedef struct Patterns {
    Arena *arena;
    LIST(SparseInput *) inputs;
    LIST(Pattern *) made;
} Patterns;

typedef enum PatternPart {
    PATTERN_STARTS = SPARSE_STARTS, // int32 if they fit, and else int64
    PATTERN_INDICES = SPARSE_INDICES,
    PATTERN_VALUES = SPARSE_VALUES, // of one view, with zero where that has no entry
    PATTERN_ROWS,                   // int32: the row of each entry
    PATTERN_FILLED,                 // is_filled
} PatternPart;

// By PatternPart: what a plan calls the read of one.
extern const char *const pattern_read_names[];

typedef struct PatternArray {
    const Pattern *pattern;
    PatternPart part;
    SparseView view;      // whose values it is; that need not be one of the pattern's
    int32_t first_column; // from which its indices count
} PatternArray;

// With a copy of the list.
LinePicks line_picks_listed(Arena *arena, const int64_t *list, int64_t count);

// By its index, or NULL.
SparseInput *patterns_input(const Patterns *patterns, int index);

bool sparse_view_equal(const SparseView *a, const SparseView *b);

// A view's input must have been through this before its values are read.
Status patterns_prepare(Patterns *patterns, const SparseView *view, Error *error);

// The pattern of some prepared views, which is made only once. It has an entry at least.
Status patterns_find(Patterns *patterns, SparseViews views, int filled_axis, const Pattern **found,
                     Error *error);

// The first row that starts at that entry or after it.
int64_t pattern_row_from(const Pattern *pattern, int64_t entry);

// The most entries that one of the rows from `first` to before `end` has.
int64_t pattern_longest_row(const Pattern *pattern, int64_t first, int64_t end);

// Some columns that hold the entries from `first` to before `end`, and few others. The first call
// reads all the indices; if that fails it gives all the columns.
ColumnSpan patterns_span(Patterns *patterns, const Pattern *pattern, int64_t first, int64_t end);

DType pattern_array_dtype(const PatternArray *array);
int64_t pattern_array_length(const PatternArray *array);

// The view whose input stores the array just so, but for its `first_column`; or NULL.
const SparseView *pattern_array_stored(const PatternArray *array);

// pattern_merge.c

// Elements of an array, `step` apart. Any thread may call.
Status pattern_read(const PatternArray *array, int64_t first, int64_t step, int64_t count,
                    void *elements, Error *error);

// Fills `starts`, which the pattern does not have yet, and `column_counts` unless that is NULL.
Status pattern_count(const Pattern *pattern, int64_t *starts, int64_t *column_counts, Error *error);

static inline int64_t pattern_entries(const Pattern *pattern) {
    return pattern->starts[pattern->rows];
}

static inline int64_t line_picked(const LinePicks *picks, int64_t position) {
    return picks->list ? picks->list[position] : picks->start + picks->step * position;
}

// The main diagonal of a matrix of that shape.
static inline SparseView sparse_view_of_diagonal(int64_t rows, int64_t columns) {
    return (SparseView){.rows = {rows, 0, 1}, .columns = {columns, 0, 1}};
}
