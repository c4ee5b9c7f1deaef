// Merges the views of a pattern, a row at a time.
#include "base/numbers.h"
#include "base/scalar.h"
#include "ir/pattern.h"

enum {
    WINDOW_ENTRIES = 1 << 14, // of an input that are read at once, unless a line has more
    RUN_ELEMENTS = 1 << 11,   // that are read at once to take some of them
};

#define END_OF_ROW INT64_MAX

// Runs over one row of a view, by ascending columns.
typedef struct RowCursor {
    SparseView view;
    bool wants_values;
    int64_t entry, left; // the current one, and how many there are from that on
    int64_t column;      // of the current entry, or END_OF_ROW
    // Of the entries from `first` to before `end`. Without indices, each entry is its own.
    const int32_t *indices;
    char *window; // the values, if they are wanted, and then the indices
    int64_t first, end, capacity;
} RowCursor;

// The cursors are those of the views and of the filled lines, and then that of the values.
typedef struct RowMerge {
    const Pattern *pattern;
    RowCursor cursors[PATTERN_MAX_VIEWS + 2];
    int count;
} RowMerge;

// -1 if it is not picked.
static int64_t position_of_line(const LinePicks *picks, int64_t line) {
    int64_t position = line - picks->start;
    if (picks->list)
        position = line >= 0 && line <= picks->list[picks->count - 1] ? picks->positions[line] : 0;
    else if (picks->step != 1)
        position /= picks->step;
    return position >= 0 && position < picks->count && line_picked(picks, position) == line
               ? position
               : -1;
}

static int direction(const LinePicks *picks) {
    return picks->list || picks->step > 0 ? 1 : -1;
}

// Skips to the first entry that the view has, after so many.
static void cursor_advance(RowCursor *cursor, int skipped) {
    int step = direction(&cursor->view.columns);
    cursor->entry += (int64_t)skipped * step;
    for (cursor->left -= skipped; cursor->left > 0; cursor->left--, cursor->entry += step) {
        cursor->column = position_of_line(
            &cursor->view.columns,
            cursor->indices ? cursor->indices[cursor->entry - cursor->first] : cursor->entry);
        if (cursor->column >= 0)
            return;
    }
    cursor->column = END_OF_ROW;
}

static void cursor_start(RowCursor *cursor, int64_t first, int64_t end) {
    cursor->entry = direction(&cursor->view.columns) > 0 ? first : end - 1;
    cursor->left = end - first;
    cursor_advance(cursor, 0);
}

// Reads ahead, in the direction in which the rows go.
static Status cursor_load(RowCursor *cursor, int64_t first, int64_t end, Error *error) {
    const SparseInput *input = cursor->view.input;
    int axis = cursor->view.axis;
    if (first == end || (first >= cursor->first && end <= cursor->end))
        return STATUS_OK;
    int64_t room = round_up(end - first, WINDOW_ENTRIES);
    int64_t size = cursor->wants_values ? dtype_size(input->dtype) : 0;
    if (room > cursor->capacity) {
        free(cursor->window);
        cursor->window = malloc((size_t)room * ((size_t)size + sizeof(int32_t)));
        if (!cursor->window)
            return error_out_of_memory(error);
        cursor->capacity = room;
    }
    cursor->first = direction(&cursor->view.rows) > 0 ? first : larger(end - room, 0);
    cursor->end = smaller(cursor->first + room, input->starts[axis][input->sizes[axis]]);
    void *indices = cursor->window + cursor->capacity * size;
    cursor->indices = indices;
    int64_t count = cursor->end - cursor->first;
    if (cursor->wants_values)
        TRY(input->header.read_entries(input->dataset, axis, SPARSE_VALUES, cursor->first, count,
                                       cursor->window, error));
    return input->header.read_entries(input->dataset, axis, SPARSE_INDICES, cursor->first, count,
                                      indices, error);
}

static Status cursor_begin_row(RowCursor *cursor, int64_t row, Error *error) {
    int64_t line = line_picked(&cursor->view.rows, row);
    if (!cursor->view.input) {
        cursor_start(cursor, line, line + 1);
        return STATUS_OK;
    }
    const int64_t *starts = &cursor->view.input->starts[cursor->view.axis][line];
    TRY(cursor_load(cursor, starts[0], starts[1], error));
    cursor_start(cursor, starts[0], starts[1]);
    return STATUS_OK;
}

// The view's element in that column, which is not before any that was asked for in this row.
static void cursor_take_value(RowCursor *cursor, int64_t column, char *element, size_t size) {
    while (cursor->column < column)
        cursor_advance(cursor, 1);
    if (cursor->column == column && cursor->view.input)
        memcpy(element, cursor->window + (size_t)(cursor->entry - cursor->first) * size, size);
    else
        memset(element, cursor->column == column, size);
}

static void merge_open(RowMerge *merge, const Pattern *pattern) {
    *merge = (RowMerge){pattern};
    LIST_EACH(view, pattern->views)
        merge->cursors[merge->count++].view = *view;
    if (pattern->is_filled)
        merge->cursors[merge->count++] =
            (RowCursor){sparse_view_of_diagonal(pattern->rows, pattern->columns),
                        .indices = pattern->filled_columns.items};
}

static void merge_close(RowMerge *merge) {
    for (size_t i = 0; i < COUNT_OF(merge->cursors); i++)
        free(merge->cursors[i].window);
}

static Status merge_begin_row(RowMerge *merge, int64_t row, Error *error) {
    const Pattern *pattern = merge->pattern;
    for (int i = 0; i < pattern->views.count; i++)
        TRY(cursor_begin_row(&merge->cursors[i], row, error));
    if (pattern->is_filled)
        cursor_start(&merge->cursors[pattern->views.count], 0,
                     pattern->filled_axis == 1 ? pattern->filled_columns.count
                     : pattern->is_filled[row] ? pattern->columns
                                               : 0);
    return STATUS_OK;
}

static int64_t merge_next_column(RowMerge *merge) {
    int64_t column = END_OF_ROW;
    for (int i = 0; i < merge->count; i++)
        column = smaller(column, merge->cursors[i].column);
    for (int i = 0; i < merge->count && column != END_OF_ROW; i++)
        if (merge->cursors[i].column == column)
            cursor_advance(&merge->cursors[i], 1);
    return column;
}

Status pattern_count(const Pattern *pattern, int64_t *starts, int64_t *column_counts,
                     Error *error) {
    __attribute__((cleanup(merge_close))) RowMerge merge;
    merge_open(&merge, pattern);
    for (int64_t row = 0; row < pattern->rows; row++) {
        TRY(merge_begin_row(&merge, row, error));
        starts[row + 1] = starts[row];
        for (int64_t column; (column = merge_next_column(&merge)) != END_OF_ROW; starts[row + 1]++)
            if (column_counts)
                column_counts[column]++;
    }
    return STATUS_OK;
}

static Status read_merged(const PatternArray *array, int64_t first, int64_t count, void *elements,
                          Error *error) {
    const Pattern *pattern = array->pattern;
    __attribute__((cleanup(merge_close))) RowMerge merge;
    merge_open(&merge, pattern);
    RowCursor *values = &merge.cursors[merge.count];
    *values = (RowCursor){array->view, .wants_values = true};
    size_t size = (size_t)dtype_size(pattern_array_dtype(array));
    int64_t row = pattern_row_from(pattern, first + 1) - 1;
    for (int64_t i = pattern->starts[row] - first; i < count; row++) {
        TRY(merge_begin_row(&merge, row, error));
        if (array->part == PATTERN_VALUES)
            TRY(cursor_begin_row(values, row, error));
        for (; i < smaller(pattern->starts[row + 1] - first, count); i++) {
            int64_t column = merge_next_column(&merge);
            if (column == END_OF_ROW)
                return error_set(error, STATUS_INVALID, "a sparse input changed during the run");
            if (i >= 0 && array->part == PATTERN_VALUES)
                cursor_take_value(values, column, (char *)elements + (size_t)i * size, size);
            else if (i >= 0)
                ((int32_t *)elements)[i] = (int32_t)column;
        }
    }
    return STATUS_OK;
}

static Status read_run(const PatternArray *array, int64_t first, int64_t count, void *elements,
                       Error *error) {
    const Pattern *pattern = array->pattern;
    int32_t *integers = elements;
    if (array->part == PATTERN_VALUES)
        return read_merged(array, first, count, elements, error);
    if (array->part == PATTERN_INDICES) {
        const SparseView *stored = pattern_array_stored(array);
        TRY(stored
                ? stored->input->header.read_entries(stored->input->dataset, stored->axis,
                                                     SPARSE_INDICES, first, count, elements, error)
                : read_merged(array, first, count, elements, error));
        for (int64_t i = 0; i < count; i++)
            integers[i] -= array->first_column;
    } else if (array->part == PATTERN_FILLED) {
        memcpy(elements, pattern->is_filled + first, (size_t)count);
    } else if (array->part == PATTERN_ROWS) {
        for (int64_t i = 0, row = pattern_row_from(pattern, first + 1) - 1; i < count; row++)
            for (; i < smaller(pattern->starts[row + 1] - first, count); i++)
                integers[i] = (int32_t)row;
    } else if (pattern_array_dtype(array) == DTYPE_INT64) {
        memcpy(elements, pattern->starts + first, (size_t)count * sizeof *pattern->starts);
    } else {
        for (int64_t i = 0; i < count; i++)
            integers[i] = (int32_t)pattern->starts[first + i];
    }
    return STATUS_OK;
}

Status pattern_read(const PatternArray *array, int64_t first, int64_t step, int64_t count,
                    void *elements, Error *error) {
    if (step == 1)
        return read_run(array, first, count, elements, error);
    Wide run[RUN_ELEMENTS] = {0};
    int64_t size = dtype_size(pattern_array_dtype(array));
    int64_t most = divide_up(RUN_ELEMENTS, step);
    for (int64_t done = 0; done < count; done += most) {
        int64_t taken = smaller(most, count - done);
        TRY(read_run(array, first + done * step, (taken - 1) * step + 1, run, error));
        for (int64_t i = 0; i < taken; i++)
            memcpy((char *)elements + (done + i) * size, (char *)run + i * step * size,
                   (size_t)size);
    }
    return STATUS_OK;
}
