#include "io/input/sparse.h"

#include "base/sort.h"
#include "base/system.h"
#include "io/input/parallel_read.h"
#include "io/input/sparse_forms.h"
#include "io/input/sparse_matrix.h"

#include <inttypes.h>

// How many entries are taken from the file at a time for the dense elements.
enum { BAND_ENTRIES = 1 << 22 };

static void release_held(const Dataset *const *dataset) {
    sparse_release(*dataset);
}

#define SCOPED_HOLD(dataset)                                                                       \
    __attribute__((cleanup(release_held), unused)) const Dataset *const held =                     \
        (sparse_hold(dataset), (dataset))

SparseSummary sparse_summary(const Dataset *matrix) {
    const SparseSource *source = &matrix->sparse->source;
    return (SparseSummary){sparse_source_axis(source), source->most_entries};
}

Label sparse_text(const Dataset *matrix) {
    static const char *const names[] = {[LAYOUT_CSR] = "CSR",
                                        [LAYOUT_CSC] = "CSC",
                                        [LAYOUT_COO] = "COO",
                                        [LAYOUT_BSR] = "BSR",
                                        [LAYOUT_DIA] = "DIA"};
    const SparseSource *source = &matrix->sparse->source;
    SparseLayout layout = source->layout;
    if (dataset_order(matrix) == ORDER_COLUMN)
        layout = layout == LAYOUT_CSR ? LAYOUT_CSC : LAYOUT_CSR;
    return label_format("sparse %s, %" PRId64 " stored entr%s%s", names[layout], source->listed,
                        source->listed == 1 ? "y" : "ies",
                        source->most_entries > source->listed ? " of a triangle" : "");
}

Status sparse_count(const Dataset *matrix, int64_t *entries, Error *error) {
    SparseMatrix *sparse = matrix->sparse;
    SCOPED_HOLD(matrix);
    pthread_mutex_lock(&sparse->lock);
    bool is_read = sparse->is_read;
    pthread_mutex_unlock(&sparse->lock);
    if (!is_read)
        TRY(sparse_form(sparse, sparse_source_axis(&sparse->source), &(const SparseEntries *){NULL},
                        error));
    *entries = sparse->count;
    return STATUS_OK;
}

Status sparse_read_starts(const Dataset *matrix, int axis, int64_t *starts, Error *error) {
    SCOPED_HOLD(matrix);
    const SparseEntries *form = NULL;
    TRY(sparse_form(matrix->sparse, axis, &form, error));
    memcpy(starts, form->starts, (size_t)(form->line_count + 1) * sizeof *starts);
    return STATUS_OK;
}

// The member that is that array just as loads want it, or NULL. Indices that need decoding have
// been decoded for their check.
static const Dataset *find_member(const SparseMatrix *matrix, int axis, SparseArray array) {
    const SparseSource *source = &matrix->source;
    if (!matrix->is_canonical || axis != sparse_source_axis(source) || array == SPARSE_STARTS)
        return NULL;
    const Dataset *member = array == SPARSE_VALUES ? source->values : source->indices;
    bool suits = array == SPARSE_VALUES
                     ? member->dtype == matrix->whole.dtype
                     : member->dtype == DTYPE_INT32 && member->access == ACCESS_RAW;
    Shape shape = shape_vector(matrix->count);
    return suits && shape_equal(&member->shape, &shape) ? member : NULL;
}

Dataset sparse_array(const Dataset *matrix, int axis, SparseArray array, DType dtype) {
    const Dataset *member = find_member(matrix->sparse, axis, array);
    if (member)
        return *member;
    Dataset vector = *matrix;
    vector.dtype = vector.widened = array == SPARSE_STARTS    ? dtype
                                    : array == SPARSE_INDICES ? DTYPE_INT32
                                                              : matrix->dtype;
    vector.encoding = (Encoding){dtype_size(vector.dtype)};
    vector.shape = vector.extent = shape_vector(
        array == SPARSE_STARTS ? matrix->shape.sizes[axis] + 1 : matrix->sparse->count);
    vector.chunk = shape_vector(1);
    vector.marker = MARKER_NONE;
    vector.is_foreign = true;
    vector.access = ACCESS_COMPRESSED;
    vector.parts = (DatasetParts){0};
    vector.sparse_axis = axis;
    vector.sparse_array = array;
    return vector;
}

// Consecutive indices or values, from memory or from the file.
static Status read_entries(SparseMatrix *matrix, int axis, SparseArray array, int64_t first,
                           int64_t count, void *elements, Error *error) {
    const SparseEntries *form = NULL;
    TRY(sparse_form(matrix, axis, &form, error));
    bool is_values = array == SPARSE_VALUES;
    DType dtype = is_values ? form->dtype : DTYPE_INT32;
    const void *kept = form->indices;
    if (is_values)
        TRY(sparse_form_values(matrix, axis, &kept, error));
    if (!kept)
        return dataset_read_range(is_values ? matrix->source.values : matrix->source.indices, first,
                                  count, dtype, elements, error);
    memcpy(elements, (const char *)kept + first * dtype_size(dtype),
           (size_t)(count * dtype_size(dtype)));
    return STATUS_OK;
}

Status sparse_read_entries(const Dataset *matrix, int axis, SparseArray array, int64_t first,
                           int64_t count, void *elements, Error *error) {
    SCOPED_HOLD(matrix);
    return read_entries(matrix->sparse, axis, array, first, count, elements, error);
}

Status sparse_read_array(const Dataset *array, const Box *box, int64_t offset, int64_t length,
                         void *bytes, Error *error) {
    SCOPED_HOLD(array);
    const SparseEntries *form = NULL;
    TRY(sparse_form(array->sparse, array->sparse_axis, &form, error));
    int64_t size = dtype_size(array->dtype);
    int64_t step = box ? box->step[0] : 1;
    int64_t first = (box ? box->corner[0] : 0) + offset / size * step;
    int64_t count = length / size;
    for (int64_t i = 0, run = step == 1 ? count : 1;
         array->sparse_array != SPARSE_STARTS && i < count; i += run)
        TRY(read_entries(array->sparse, array->sparse_axis, array->sparse_array, first + i * step,
                         run, (char *)bytes + i * size, error));
    for (int64_t i = 0; array->sparse_array == SPARSE_STARTS && i < count; i++)
        if (array->dtype == DTYPE_INT32)
            ((int32_t *)bytes)[i] = (int32_t)form->starts[first + i * step];
        else
            ((int64_t *)bytes)[i] = form->starts[first + i * step];
    return STATUS_OK;
}

// Some consecutive entries, with the indices and values of those alone.
typedef struct EntryBand {
    int64_t first, end;
    const int32_t *indices;
    const char *values;
} EntryBand;

static void visit_band(const SparseEntries *form, int axis, const Box *box, EntryBand band,
                       EntryVisitor visit, void *context) {
    int64_t size = dtype_size(form->dtype);
    int64_t left = box->corner[!axis];
    int64_t step = box->step[!axis];
    int64_t right = left + (box->shape.sizes[!axis] - 1) * step;
    int64_t width = box->shape.sizes[1];
    for (int64_t i = divide_up(larger(sparse_line_of(form, band.first) - box->corner[axis], 0),
                               box->step[axis]);
         i < box->shape.sizes[axis]; i++) {
        const int64_t *start = form->starts + box->corner[axis] + i * box->step[axis];
        if (start[0] >= band.end)
            break;
        int64_t entry = larger(start[0], band.first) - band.first;
        int64_t end = smaller(start[1], band.end) - band.first;
        entry += COUNT_LEADING(k, (int)(end - entry), band.indices[entry + k] < left);
        for (; entry < end && band.indices[entry] <= right; entry++) {
            // The file may have changed since its indices were checked.
            int64_t j = larger(band.indices[entry] - left, 0);
            if (step > 1 && j % step != 0)
                continue;
            j = step > 1 ? j / step : j;
            visit(context, axis == 0 ? i * width + j : j * width + i, band.values + entry * size);
        }
    }
}

static Status visit_along(const Dataset *matrix, int axis, const Box *box, EntryVisitor visit,
                          void *context, Error *error) {
    SCOPED_HOLD(matrix);
    const SparseEntries *form = NULL;
    TRY(sparse_form(matrix->sparse, axis, &form, error));
    const void *values = NULL;
    TRY(sparse_form_values(matrix->sparse, axis, &values, error));
    if (values && form->indices) {
        visit_band(form, axis, box, (EntryBand){0, form->count, form->indices, values}, visit,
                   context);
        return STATUS_OK;
    }
    int64_t first = form->starts[box->corner[axis]];
    int64_t end =
        form->starts[box->corner[axis] + (box->shape.sizes[axis] - 1) * box->step[axis] + 1];
    int64_t most = smaller(end - first, BAND_ENTRIES);
    __attribute__((cleanup(sparse_entries_free)))
    SparseEntries room = {.indices = sparse_allocate(most, sizeof(int32_t)),
                          .values = sparse_allocate(most, dtype_size(form->dtype))};
    if (!room.indices || !room.values)
        return error_out_of_memory(error);
    for (; first < end; first += most) {
        int64_t count = smaller(most, end - first);
        TRY(read_entries(matrix->sparse, axis, SPARSE_INDICES, first, count, room.indices, error));
        TRY(read_entries(matrix->sparse, axis, SPARSE_VALUES, first, count, room.values, error));
        visit_band(form, axis, box, (EntryBand){first, first + count, room.indices, room.values},
                   visit, context);
    }
    return STATUS_OK;
}

Status sparse_visit_box(const Dataset *matrix, const Box *box, EntryVisitor visit, void *context,
                        Error *error) {
    return visit_along(matrix, sparse_source_axis(&matrix->sparse->source), box, visit, context,
                       error);
}

typedef struct DenseBox {
    void *elements;
    int64_t size;
} DenseBox;

static void place_entry(void *context, int64_t position, const void *value) {
    const DenseBox *dense = context;
    sparse_copy_value(dense->elements, position, value, 0, dense->size);
}

// Boxes come a few rows at a time, so by columns each would take a pass over all the entries.
Status sparse_read_box(const Dataset *dataset, const Box *box, void *elements, Error *error) {
    int64_t bytes = shape_bytes(&box->shape, dataset->dtype);
    if (dataset->access == ACCESS_COMPRESSED)
        return sparse_read_array(dataset, box, 0, bytes, elements, error);
    memset(elements, 0, (size_t)bytes);
    return visit_along(dataset, 0, box, place_entry,
                       &(DenseBox){elements, dtype_size(dataset->dtype)}, error);
}
