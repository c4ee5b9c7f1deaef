// Reading the entries of a sparse input from wherever they are, and checking them.
#include "base/system.h"
#include "io/input/formats.h"
#include "io/input/parallel_read.h"
#include "io/input/parts.h"
#include "io/input/sparse.h"
#include "io/input/sparse_forms.h"
#include "io/input/sparse_matrix.h"

#include <inttypes.h>

// Indices that stay in the file are checked so many at a time.
enum { BAND_ENTRIES = 1 << 23 };

#define SCOPED_ENTRIES __attribute__((cleanup(sparse_entries_free)))

#define refuse(matrix, error, format, ...)                                                         \
    error_set(error, STATUS_INVALID, "%s is not a valid sparse matrix: " format,                   \
              dataset_title(&(matrix)->whole).message, __VA_ARGS__)

// Reads the first elements of a member into new memory. `array` points to the pointer that gets
// that, even after a failure.
static Status read_member(const Dataset *member, int64_t count, DType dtype, void *array,
                          Error *error) {
    void *elements = sparse_allocate(count, dtype_size(dtype));
    memcpy(array, (const void *)&elements, sizeof elements);
    return elements ? dataset_read_range(member, 0, count, dtype, elements, error)
                    : error_out_of_memory(error);
}

typedef struct MemberRead {
    const Dataset *member; // NULL for none
    int64_t count;
    DType dtype;
    void *array;
    Status status;
    Error error;
} MemberRead;

static void do_read(void *reads, int64_t index) {
    MemberRead *read = (MemberRead *)reads + index;
    if (read->member)
        read->status =
            read_member(read->member, read->count, read->dtype, read->array, &read->error);
}

// Side by side, since a member of an archive takes a single thread.
Status sparse_read_members(const SparseSource *source, SparseEntries *entries, Error *error) {
    int64_t count = entries->count;
    bool lacks_lines = !entries->starts && !entries->lines;
    MemberRead reads[] = {
        {entries->values ? NULL : source->values, count, entries->dtype, (void *)&entries->values},
        {entries->indices ? NULL : source->indices, count, DTYPE_INT32, (void *)&entries->indices},
        {lacks_lines ? source->lines : NULL, count, DTYPE_INT32, (void *)&entries->lines}};
    system_parallel_for(COUNT_OF(reads), do_read, reads);
    for (const MemberRead *read = reads; read < reads + COUNT_OF(reads); read++)
        if (read->status != STATUS_OK) {
            *error = read->error;
            return read->status;
        }
    return STATUS_OK;
}

// Sets the count. The file has `room` entries.
static Status check_starts(const SparseMatrix *matrix, SparseEntries *entries, int64_t room,
                           Error *error) {
    const int64_t *starts = entries->starts;
    if (starts[0] != 0)
        return refuse(matrix, error, "its index pointers start at %" PRId64 ", not at 0",
                      starts[0]);
    for (int64_t line = 0; line < entries->line_count; line++)
        if (starts[line + 1] < starts[line])
            return refuse(matrix, error,
                          "its index pointers fall from %" PRId64 " to %" PRId64
                          " after number %" PRId64,
                          starts[line], starts[line + 1], line);
    entries->count = starts[entries->line_count];
    // MATLAB and Octave may save the room that they have kept for more.
    if (entries->count > room || (entries->count < room && matrix->whole.marker == MARKER_NONE))
        return refuse(matrix, error,
                      "its index pointers end at %" PRId64 ", but it has %" PRId64 " entries",
                      entries->count, room);
    return STATUS_OK;
}

// Clears the flag unless they ascend.
static Status check_indices(const SparseMatrix *matrix, const SparseEntries *entries,
                            const int32_t *indices, int64_t first, int64_t count, bool *ascend,
                            Error *error) {
    IndexCheck check = sparse_check_indices(entries, indices, first, count);
    *ascend &= check.ascend;
    if (check.outlier < 0)
        return STATUS_OK;
    return refuse(matrix, error,
                  "entry %" PRId64 " has the index %d, which is out of range for an axis of length "
                  "%" PRId64,
                  check.outlier, indices[check.outlier - first], entries->line_length);
}

// Bands overlap by one entry. It stops at the first that does not ascend.
static Status check_in_file(const SparseMatrix *matrix, const SparseEntries *entries, bool *ascend,
                            Error *error) {
    int32_t *band = sparse_allocate(smaller(BAND_ENTRIES + 1, entries->count), sizeof *band);
    Status status = band ? STATUS_OK : error_out_of_memory(error);
    for (int64_t first = 0; status == STATUS_OK && *ascend && first < entries->count;
         first += BAND_ENTRIES) {
        int64_t count = smaller(BAND_ENTRIES + 1, entries->count - first);
        status = dataset_read_range(matrix->source.indices, first, count, DTYPE_INT32, band, error);
        if (status == STATUS_OK)
            status = check_indices(matrix, entries, band, first, count, ascend, error);
    }
    free(band);
    return status;
}

static Status make_canonical(const SparseMatrix *matrix, SparseEntries *entries, Error *error) {
    bool ascend = true;
    if (!entries->starts) {
        SCOPED_ENTRIES SparseEntries listed = *entries;
        if (!sparse_group(&listed, entries))
            return error_out_of_memory(error);
    }
    TRY(check_indices(matrix, entries, entries->indices, 0, entries->count, &ascend, error));
    return ascend || sparse_make_canonical(entries) ? STATUS_OK : error_out_of_memory(error);
}

static Status read_starts(const SparseMatrix *matrix, SparseEntries *entries, Error *error) {
    const SparseSource *source = &matrix->source;
    TRY(read_member(source->lines, entries->line_count + 1, DTYPE_INT64, (void *)&entries->starts,
                    error));
    return check_starts(matrix, entries, shape_count(&source->indices->shape), error);
}

static Status read_compressed(const SparseMatrix *matrix, SparseEntries *entries,
                              bool *is_canonical, Error *error) {
    const SparseSource *source = &matrix->source;
    TRY(read_starts(matrix, entries, error));
    *is_canonical = !source->lines->is_foreign;
    bool keeps_indices =
        (source->indices->access != ACCESS_RAW || source->indices->dtype != DTYPE_INT32) &&
        sparse_may_keep(entries->count, DTYPE_INT32);
    if (*is_canonical && keeps_indices) {
        TRY(read_member(source->indices, entries->count, DTYPE_INT32, (void *)&entries->indices,
                        error));
        TRY(check_indices(matrix, entries, entries->indices, 0, entries->count, is_canonical,
                          error));
    } else if (*is_canonical) {
        TRY(check_in_file(matrix, entries, is_canonical, error));
    }
    return *is_canonical ? STATUS_OK : sparse_read_members(source, entries, error);
}

static Status read_coordinates(const SparseMatrix *matrix, SparseEntries *entries, Error *error) {
    const SparseSource *source = &matrix->source;
    int64_t count = entries->count = source->listed;
    TRY(sparse_read_members(source, entries, error));
    TRY(check_indices(matrix, &(SparseEntries){.line_length = entries->line_count}, entries->lines,
                      0, count, &(bool){true}, error));
    return check_indices(matrix, entries, entries->indices, 0, count, &(bool){true}, error);
}

// Makes room for the rows and columns of the source's entries, and reads its values.
static Status begin_listing(const SparseSource *source, SparseEntries *entries, Error *error) {
    TRY(read_member(source->values, source->listed, entries->dtype, (void *)&entries->values,
                    error));
    entries->lines = sparse_allocate(source->listed, sizeof *entries->lines);
    entries->indices = sparse_allocate(source->listed, sizeof *entries->indices);
    return entries->lines && entries->indices ? STATUS_OK : error_out_of_memory(error);
}

// BSR is CSR whose values are dense blocks.
static Status read_blocks(const SparseMatrix *matrix, SparseEntries *entries, Error *error) {
    const SparseSource *source = &matrix->source;
    int64_t height = shape_rows(&source->values->shape);
    int64_t width = shape_columns(&source->values->shape);
    SCOPED_ENTRIES SparseEntries blocks = {entries->line_count / height,
                                           entries->line_length / width};
    TRY(read_starts(matrix, &blocks, error));
    TRY(read_member(source->indices, blocks.count, DTYPE_INT32, (void *)&blocks.indices, error));
    TRY(check_indices(matrix, &blocks, blocks.indices, 0, blocks.count, &(bool){true}, error));
    TRY(begin_listing(source, entries, error));
    for (int64_t line = 0; line < blocks.line_count; line++)
        for (int64_t block = blocks.starts[line]; block < blocks.starts[line + 1]; block++)
            for (int64_t row = 0; row < height; row++)
                for (int64_t column = 0; column < width; column++) {
                    entries->lines[entries->count] = (int32_t)(line * height + row);
                    entries->indices[entries->count++] =
                        (int32_t)(blocks.indices[block] * width + column);
                }
    return STATUS_OK;
}

// DIA has a row of values for each diagonal, by the matrix's columns. Its zeros are only padding.
static Status read_diagonals(const SparseMatrix *matrix, SparseEntries *entries, Error *error) {
    static const Wide zero;
    const SparseSource *source = &matrix->source;
    int64_t width = shape_columns(&source->values->shape);
    int64_t size = dtype_size(entries->dtype);
    int64_t diagonals = shape_count(&source->lines->shape);
    int32_t *offsets = NULL;
    Status status = read_member(source->lines, diagonals, DTYPE_INT32, (void *)&offsets, error);
    if (status == STATUS_OK)
        status = begin_listing(source, entries, error);
    for (int64_t diagonal = 0; status == STATUS_OK && diagonal < diagonals; diagonal++) {
        int64_t offset = offsets[diagonal];
        int64_t end = smaller(smaller(width, entries->line_length), entries->line_count + offset);
        for (int64_t column = larger(offset, 0); column < end; column++) {
            const char *value = (char *)entries->values + (diagonal * width + column) * size;
            if (memcmp(value, &zero, (size_t)size) == 0)
                continue;
            memmove((char *)entries->values + entries->count * size, value, (size_t)size);
            entries->lines[entries->count] = (int32_t)(column - offset);
            entries->indices[entries->count++] = (int32_t)column;
        }
    }
    free(offsets);
    return status;
}

static Status read_by_format(const SparseMatrix *matrix, SparseEntries *entries, Error *error) {
    const Dataset *values = matrix->source.values;
    TRY(format_read_entries(values, entries, error));
    if (entries->starts)
        TRY(check_starts(matrix, entries, entries->count, error));
    if (entries->count > matrix->source.most_entries)
        return refuse(matrix, error, "it has %" PRId64 " entries, more than its header says",
                      entries->count);
    // No type of these formats grows as it is decoded.
    return dataset_decode(values, entries->values, entries->count, error);
}

// The part's lines follow those that the entries have so far.
static Status append_part(const Dataset *part, int axis, SparseEntries *entries, Error *error) {
    int64_t count = 0;
    TRY(sparse_count(part, &count, error));
    int64_t *starts = entries->starts + entries->line_count;
    TRY(sparse_read_starts(part, axis, starts, error));
    for (int64_t line = 0; line <= part->shape.sizes[axis]; line++)
        starts[line] += entries->count;
    Dataset indices = sparse_array(part, axis, SPARSE_INDICES, DTYPE_INT32);
    Dataset values = sparse_array(part, axis, SPARSE_VALUES, part->dtype);
    TRY(dataset_read_range(&indices, 0, count, DTYPE_INT32, entries->indices + entries->count,
                           error));
    TRY(dataset_read_range(&values, 0, count, part->dtype,
                           (char *)entries->values + entries->count * dtype_size(part->dtype),
                           error));
    entries->line_count += part->shape.sizes[axis];
    entries->count += count;
    return STATUS_OK;
}

static Status read_parts(const SparseMatrix *matrix, SparseEntries *entries, Error *error) {
    entries->starts = sparse_allocate(entries->line_count + 1, sizeof *entries->starts);
    entries->indices = sparse_allocate(matrix->source.most_entries, sizeof *entries->indices);
    entries->values = sparse_allocate(matrix->source.most_entries, dtype_size(entries->dtype));
    if (!entries->starts || !entries->indices || !entries->values)
        return error_out_of_memory(error);
    entries->line_count = 0;
    LIST_EACH(part, matrix->whole.parts) {
        sparse_hold(part->source);
        Status status =
            append_part(part->source, sparse_source_axis(&matrix->source), entries, error);
        sparse_release(part->source);
        TRY(status);
    }
    return STATUS_OK;
}

Status sparse_read_source(const SparseMatrix *matrix, SparseEntries *entries, bool *is_canonical,
                          Error *error) {
    const SparseSource *source = &matrix->source;
    const Dataset *whole = &matrix->whole;
    int axis = sparse_source_axis(source);
    *entries = (SparseEntries){whole->shape.sizes[axis], whole->shape.sizes[!axis], whole->dtype};
    *is_canonical = false;
    TRY(whole->parts.count > 0         ? read_parts(matrix, entries, error)
        : !source->lines               ? read_by_format(matrix, entries, error)
        : source->layout == LAYOUT_COO ? read_coordinates(matrix, entries, error)
        : source->layout == LAYOUT_BSR ? read_blocks(matrix, entries, error)
        : source->layout == LAYOUT_DIA ? read_diagonals(matrix, entries, error)
                                       : read_compressed(matrix, entries, is_canonical, error));
    return *is_canonical ? STATUS_OK : make_canonical(matrix, entries, error);
}
