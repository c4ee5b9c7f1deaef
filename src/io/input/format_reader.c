// Reading boxes of arrays that are not HDF5 datasets. An array that its format can only read whole
// is kept in memory from its first box until as many elements have been taken as it has, so that
// streaming it decodes it once.
#include "base/system.h"
#include "io/crashes.h"
#include "io/file_box.h"
#include "io/input/formats.h"
#include "io/input/sparse_matrix.h"

// Arrays that nobody is reading may fill this part of the memory.
enum { KEPT_MEMORY_DIVISOR = 4 };

typedef struct KeptArray {
    struct KeptArray *next;
    const char *place; // the dataset's own pointer, which its copies share
    struct stat file;
    int64_t bytes, bytes_left;
    int users;
    pthread_mutex_t filling;
    void *elements; // NULL until it has been read
} KeptArray;

static KeptArray *kept; // the newest first
static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;

// For `elements`, or else for `entries`.
static Status call_reader(const Dataset *dataset, const Box *box, void *elements,
                          SparseEntries *entries, Error *error) {
    static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
    const FormatReader *reader = dataset->reader;
    StoredRead read = {dataset->file, dataset->place, *box, dataset->encoding.size, elements};
    if (!reader->is_thread_safe)
        pthread_mutex_lock(&library_lock);
    crashes_blame_library(dataset->library ? dataset->file : NULL, dataset->library);
    Status status =
        entries ? reader->read_entries(&read, entries, error) : reader->read(&read, error);
    crashes_blame(NULL);
    if (!reader->is_thread_safe)
        pthread_mutex_unlock(&library_lock);
    if (status != STATUS_OK)
        error_add_context(error, "cannot read %s", dataset_title(dataset).message);
    return status;
}

static KeptArray *acquire(const Dataset *dataset) {
    SCOPED_LOCK(&kept_lock);
    KeptArray *array = kept;
    while (array && (array->place != dataset->place || !same_file(&array->file, &dataset->named)))
        array = array->next;
    if (!array && (array = malloc(sizeof *array))) {
        int64_t bytes = shape_count(&dataset->shape) * dataset->encoding.size;
        *array = (KeptArray){kept,  dataset->place, dataset->named,
                             bytes, bytes,          .filling = PTHREAD_MUTEX_INITIALIZER};
        kept = array;
    }
    if (array)
        array->users++;
    return array;
}

static void release(KeptArray *used, int64_t bytes_taken) {
    int64_t room = system_memory_bytes() / KEPT_MEMORY_DIVISOR;
    SCOPED_LOCK(&kept_lock);
    used->users--;
    used->bytes_left -= bytes_taken;
    for (KeptArray **link = &kept; *link;) {
        KeptArray *array = *link;
        if (array->users > 0 ||
            (array->elements && array->bytes_left > 0 && (array == used || array->bytes <= room))) {
            room -= array == used ? 0 : array->bytes;
            link = &array->next;
            continue;
        }
        *link = array->next;
        free(array->elements);
        free(array);
    }
}

static Status fill(KeptArray *array, const Dataset *dataset, const Shape *shape, Error *error) {
    SCOPED_LOCK(&array->filling);
    if (array->elements)
        return STATUS_OK;
    void *elements = malloc((size_t)array->bytes);
    Box whole = box_whole(shape);
    Status status =
        elements ? call_reader(dataset, &whole, elements, NULL, error) : error_out_of_memory(error);
    if (status == STATUS_OK)
        array->elements = elements;
    else
        free(elements);
    return status;
}

Status format_read_entries(const Dataset *values, SparseEntries *entries, Error *error) {
    Box whole = box_whole(&values->shape);
    return call_reader(values, &whole, NULL, entries, error);
}

Status format_read(const Dataset *dataset, const Box *box, void *elements, Error *error) {
    if (dataset->sparse)
        return sparse_read_box(dataset, box, elements, error);
    Runs runs = runs_of_box(box, dataset->encoding.size);
    int64_t bytes = shape_count(&box->shape) * dataset->encoding.size;
    if (dataset->elements) {
        runs_gather(&runs, 0, bytes, dataset->elements, elements);
        return STATUS_OK;
    }
    if (dataset->raw_offset > 0) {
        SCOPED_DESCRIPTOR int descriptor = -1;
        TRY(dataset_open_raw(dataset, &descriptor, error));
        return file_box_read(&(FileBox){descriptor, dataset->raw_offset, runs}, 0, bytes, elements)
                   ? STATUS_OK
                   : dataset_read_failure(dataset, error);
    }
    if (dataset->reader->reads_boxes || shape_equal(&box->shape, &box->whole))
        return call_reader(dataset, box, elements, NULL, error);
    KeptArray *array = acquire(dataset);
    if (!array)
        return error_out_of_memory(error);
    Status status = fill(array, dataset, &box->whole, error);
    if (status == STATUS_OK)
        runs_gather(&runs, 0, bytes, array->elements, elements);
    release(array, bytes);
    return status;
}
