// The entries of sparse inputs in host memory. They are read once for planning, and stay for the
// loads. In a sweep over many files, those of the other points are dropped when they fill too much
// of the memory, and are read again if they are needed.
#include "base/system.h"
#include "io/input/parallel_read.h"
#include "io/input/sparse.h"
#include "io/input/sparse_forms.h"
#include "io/input/sparse_matrix.h"

enum {
    IDLE_MEMORY_DIVISOR = 4,
    LONG_CHUNK_ENTRIES = 1 << 15, // a chunk of more would be decoded again by read after read
};

static SparseMatrix *newest; // of those that have been held
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

static void unlist(SparseMatrix *matrix) {
    if (matrix->newer)
        matrix->newer->older = matrix->older;
    else if (newest == matrix)
        newest = matrix->older;
    if (matrix->older)
        matrix->older->newer = matrix->newer;
    matrix->newer = matrix->older = NULL;
}

static void drop(SparseMatrix *matrix) {
    unlist(matrix);
    sparse_entries_free(&matrix->forms[0]);
    sparse_entries_free(&matrix->forms[1]);
}

static void destroy(void *matrix) {
    SCOPED_LOCK(&list_lock);
    drop(matrix);
}

void sparse_attach(Arena *arena, Dataset *dataset, SparseSource source) {
    dataset->sparse = arena_defer(arena, sizeof(SparseMatrix), destroy);
    *dataset->sparse = (SparseMatrix){*dataset, source, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void sparse_set_series(const Dataset *matrix, const void *series) {
    matrix->sparse->series = series;
}

void sparse_hold(const Dataset *dataset) {
    SparseMatrix *matrix = dataset->sparse;
    SCOPED_LOCK(&list_lock);
    matrix->users++;
    unlist(matrix);
    matrix->older = newest;
    if (newest)
        newest->newer = matrix;
    newest = matrix;
}

void sparse_release(const Dataset *dataset) {
    SCOPED_LOCK(&list_lock);
    dataset->sparse->users--;
}

static int64_t form_bytes(const SparseEntries *form) {
    return (form->line_count + 1) * (int64_t)sizeof *form->starts +
           form->count * ((form->indices ? (int64_t)sizeof *form->indices : 0) +
                          (form->values ? dtype_size(form->dtype) : 0));
}

// Other inputs stay, since they may be read by turns with this one.
static void drop_idle(const SparseMatrix *wanted) {
    int64_t room = sparse_host_bytes() / IDLE_MEMORY_DIVISOR;
    SCOPED_LOCK(&list_lock);
    for (SparseMatrix *matrix = newest, *older = NULL; matrix; matrix = older) {
        older = matrix->older;
        if (matrix->users > 0)
            continue;
        room -= form_bytes(&matrix->forms[0]) + form_bytes(&matrix->forms[1]);
        if (room < 0 && matrix->series == wanted->series)
            drop(matrix);
    }
}

// Loads trust the indices, so what was checked must still be what the file holds.
static Status read_source(SparseMatrix *matrix, SparseEntries *entries, Error *error) {
    bool is_canonical = false;
    TRY(dataset_check_unchanged(&matrix->whole, error));
    TRY(sparse_read_source(matrix, entries, &is_canonical, error));
    TRY(dataset_check_unchanged(&matrix->whole, error));
    if (matrix->is_read)
        return entries->count == matrix->count && is_canonical == matrix->is_canonical
                   ? STATUS_OK
                   : error_set(error, STATUS_INVALID, "%s changed during the run",
                               matrix->whole.file);
    matrix->is_read = true;
    matrix->count = entries->count;
    matrix->is_canonical = is_canonical;
    return STATUS_OK;
}

static Status transpose(const SparseMatrix *matrix, const SparseEntries *stored, SparseEntries *to,
                        Error *error) {
    SparseEntries complete = *stored;
    Status status = sparse_read_members(&matrix->source, &complete, error);
    if (status == STATUS_OK && !(stored->indices && stored->values))
        status = dataset_check_unchanged(&matrix->whole, error);
    if (status == STATUS_OK && !sparse_transpose(&complete, to))
        status = error_out_of_memory(error);
    free(stored->indices ? NULL : complete.indices);
    free(stored->values ? NULL : complete.values);
    return status;
}

Status sparse_form(SparseMatrix *matrix, int axis, const SparseEntries **form, Error *error) {
    SCOPED_LOCK(&matrix->lock);
    *form = &matrix->forms[axis];
    if ((*form)->starts)
        return STATUS_OK;
    drop_idle(matrix);
    SparseEntries *stored = &matrix->forms[sparse_source_axis(&matrix->source)];
    Status status = stored->starts ? STATUS_OK : read_source(matrix, stored, error);
    if (status != STATUS_OK)
        sparse_entries_free(stored);
    else if (*form != stored)
        status = transpose(matrix, stored, &matrix->forms[axis], error);
    return status;
}

static Status keep_values(const SparseMatrix *matrix, SparseEntries *form, Error *error) {
    void *values = sparse_allocate(form->count, dtype_size(form->dtype));
    Status status = values ? dataset_read_range(matrix->source.values, 0, form->count, form->dtype,
                                                values, error)
                           : error_out_of_memory(error);
    if (status == STATUS_OK)
        status = dataset_check_unchanged(&matrix->whole, error);
    if (status == STATUS_OK)
        form->values = values;
    else
        free(values);
    return status;
}

Status sparse_form_values(SparseMatrix *matrix, int axis, const void **values, Error *error) {
    SCOPED_LOCK(&matrix->lock);
    SparseEntries *form = &matrix->forms[axis];
    const Dataset *member = matrix->source.values;
    if (!form->values && member && member->access != ACCESS_RAW &&
        shape_count(&member->chunk) > LONG_CHUNK_ENTRIES &&
        sparse_may_keep(form->count, form->dtype))
        TRY(keep_values(matrix, form, error));
    *values = form->values;
    return STATUS_OK;
}
