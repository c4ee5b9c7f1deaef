// Reads a record back. The file may be anything, so nothing in it is taken on trust.
#include "io/output/record.h"

#include "base/numbers.h"
#include "io/output/record_layout.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

// A text takes as many bytes in a table, apart from its characters.
enum { LEAST_ROW_BYTES = 16 };

typedef struct RecordReader {
    Arena *arena;
    const char *path;
    int64_t file_bytes;
    Handles handles;
    Handles current; // of the one dataset that is being read
    hid_t group, string;
    Error *error;
} RecordReader;

// Elements whose texts the library has allocated.
typedef struct Elements {
    Handles handles;
    hid_t type, space;
    void *items;
    int count;
} Elements;

static void close_reader(void *reader) {
    hdf5_close_all(&((RecordReader *)reader)->current);
    hdf5_close_all(&((RecordReader *)reader)->handles);
}

static void free_elements(void *object) {
    Elements *elements = object;
    if (elements->items)
#if H5_VERSION_GE(1, 12, 0)
        H5Treclaim(elements->type, elements->space, H5P_DEFAULT, elements->items);
#else
        H5Dvlen_reclaim(elements->type, elements->space, H5P_DEFAULT, elements->items);
#endif
    hdf5_close_all(&elements->handles);
}

static Status refuse(const RecordReader *reader, const char *part) {
    return error_set(reader->error, STATUS_INVALID,
                     "%s is damaged, or was edited: %s in /lapipe cannot be read", reader->path,
                     part);
}

// An attribute that is absent leaves the value as it is.
static Status read_attribute(const RecordReader *reader, const char *name, hid_t type,
                             void *value) {
    if (H5Aexists(reader->group, name) == 0)
        return STATUS_OK;
    SCOPED_HANDLES Handles handles = {0};
    Hdf5Attribute attribute = hdf5_open_attribute(&handles, reader->group, name);
    return attribute.count == 1 && hdf5_read_whole(attribute.id, type, 1, value)
               ? STATUS_OK
               : refuse(reader, name);
}

static void free_text(void *text) {
    H5free_memory(*(char **)text);
}

static Status read_text(const RecordReader *reader, const char *name, const char **text) {
    char **owned = arena_defer(reader->arena, sizeof *owned, free_text);
    TRY(read_attribute(reader, name, reader->string, (void *)owned));
    *text = *owned ? *owned : "";
    return STATUS_OK;
}

// The library would leave a column that the file lacks as it is, and say nothing. Only the timing
// table of an older result may lack one.
static bool has_all_columns(hid_t stored, hid_t wanted) {
    bool found = true;
    for (int i = 0; found && H5Tget_class(wanted) == H5T_COMPOUND && i < H5Tget_nmembers(wanted);
         i++) {
        char *name = H5Tget_member_name(wanted, (unsigned)i);
        found = name && (H5Tget_member_index(stored, name) >= 0 || strcmp(name, "algorithm") == 0);
        H5free_memory(name);
    }
    return found;
}

static Status read_dataset(RecordReader *reader, const char *name, hid_t type, Elements **made) {
    Elements *elements = *made = arena_defer(reader->arena, sizeof *elements, free_elements);
    elements->type = hdf5_keep(&elements->handles, H5Tcopy(type));
    hid_t dataset = hdf5_keep(&reader->current, H5Dopen2(reader->group, name, H5P_DEFAULT));
    hid_t stored = hdf5_keep(&reader->current, H5Dget_type(dataset));
    elements->space = hdf5_keep(&elements->handles, H5Dget_space(dataset));
    hssize_t count = H5Sget_simple_extent_npoints(elements->space);
    // A file that was compressed afterwards may hold some more.
    if (elements->type < 0 || count < 0 || count > INT_MAX ||
        count > 100 * (reader->file_bytes / LEAST_ROW_BYTES) ||
        !has_all_columns(stored, elements->type))
        return refuse(reader, name);
    void *items = arena_allocate(reader->arena, (size_t)count + 1, H5Tget_size(elements->type));
    if (!hdf5_read_whole(dataset, elements->type, count, items))
        return refuse(reader, name);
    elements->items = items;
    elements->count = (int)count;
    hdf5_close_all(&reader->current);
    return STATUS_OK;
}

static bool has_object(const RecordReader *reader, const char *name) {
    return H5Lexists(reader->group, name, H5P_DEFAULT) != 0;
}

static Status read_texts(RecordReader *reader, const char *name, const char ***texts, int *count) {
    Elements *elements = NULL;
    TRY(read_dataset(reader, name, reader->string, &elements));
    *texts = elements->items;
    *count = elements->count;
    for (int i = 0; i < *count; i++)
        if (!(*texts)[i])
            return refuse(reader, name);
    return STATUS_OK;
}

static Status read_attributes(const RecordReader *reader, Record *record) {
    for (const RecordAttribute *attribute = record_attributes; attribute->name; attribute++) {
        void *value = (char *)record + attribute->offset;
        TRY(attribute->kind == ATTRIBUTE_TEXT
                ? read_text(reader, attribute->name, (const char **)value)
                : read_attribute(reader, attribute->name, record_number_type(attribute), value));
        if (attribute->kind == ATTRIBUTE_REAL && !record_is_amount(*(const double *)value))
            return refuse(reader, attribute->name);
    }
    return STATUS_OK;
}

static Status read_job(RecordReader *reader, Record *record) {
    const char **texts = NULL;
    int count = 0;
    TRY(read_texts(reader, "job", &texts, &count));
    if (count != 1)
        return refuse(reader, "job");
    record->job = texts[0];
    if (has_object(reader, "identity")) {
        TRY(read_texts(reader, "identity", &texts, &count));
        for (int i = 0; i + 1 < count; i += 2)
            LIST_PUSH(reader->arena, record->identity, ((IdentityField){texts[i], texts[i + 1]}));
    }
    if (has_object(reader, "sources"))
        TRY(read_texts(reader, "sources", &record->sources.items, &record->sources.count));
    return STATUS_OK;
}

static Status read_tables(RecordReader *reader, Record *record) {
    Elements *elements = NULL;
    TRY(read_dataset(reader, "timing", record_timing_type(&reader->handles), &elements));
    record->timing = (TimingRows){elements->items, elements->count};
    if (LIST_ANY(row, record->timing, !row->step || !row->op || !row->kind))
        return refuse(reader, "timing");
    if (!has_object(reader, "edges"))
        return STATUS_OK;
    TRY(read_dataset(reader, "edges", record_edge_type(&reader->handles), &elements));
    record->edges = (StepEdges){elements->items, elements->count};
    if (LIST_ANY(edge, record->edges, !edge->from || !edge->to))
        return refuse(reader, "edges");
    return STATUS_OK;
}

// DTYPE_COUNT for any other, such as text.
static DType stored_dtype(const RecordReader *reader, const char *name) {
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        SCOPED_HANDLES Handles handles = {0};
        hid_t dataset = hdf5_keep(&handles, H5Dopen2(reader->group, name, H5P_DEFAULT));
        if (H5Tequal(hdf5_keep(&handles, H5Dget_type(dataset)),
                     hdf5_element_type(&handles, dtype)) > 0)
            return dtype;
    }
    return DTYPE_COUNT;
}

static Status read_key(RecordReader *reader, RecordKey *key) {
    const char *name = arena_format(reader->arena, "sweep/%s", key->name);
    DType dtype = stored_dtype(reader, name);
    if (dtype == DTYPE_COUNT)
        return read_texts(reader, name, &key->texts, &key->count);
    Elements *elements = NULL;
    TRY(read_dataset(reader, name, hdf5_element_type(&reader->current, dtype), &elements));
    Wide *numbers = ARENA_NEW(reader->arena, Wide, elements->count);
    wide_load(numbers, elements->count, elements->items, dtype);
    key->count = elements->count;
    key->numbers = numbers;
    key->dtype = dtype;
    return STATUS_OK;
}

static ssize_t get_key_name(const RecordReader *reader, hsize_t index, char *name, size_t size) {
    return H5Lget_name_by_idx(reader->group, "sweep", H5_INDEX_NAME, H5_ITER_INC, index, name, size,
                              H5P_DEFAULT);
}

static Status read_sweep(RecordReader *reader, Record *record) {
    if (!has_object(reader, "sweep"))
        return STATUS_OK;
    H5G_info_t info = {0};
    if (H5Gget_info_by_name(reader->group, "sweep", &info, H5P_DEFAULT) < 0 || info.nlinks == 0)
        return refuse(reader, "sweep");
    for (hsize_t i = 0; i < info.nlinks; i++) {
        size_t size = (size_t)larger(get_key_name(reader, i, NULL, 0), 0) + 1;
        char *name = arena_allocate(reader->arena, size, 1);
        if (get_key_name(reader, i, name, size) <= 0)
            return refuse(reader, "sweep");
        RecordKey key = {name, .stride = 1};
        TRY(read_key(reader, &key));
        LIST_PUSH(reader->arena, record->sweep.keys, key);
        record->sweep.points = record->sweep.keys.items[0].count;
        if (key.count == 0 || key.count != record->sweep.points)
            return refuse(reader, "sweep");
    }
    Elements *failed = NULL;
    TRY(read_dataset(reader, "failed_points", H5T_NATIVE_INT64, &failed));
    record->failed_points.items = failed->items;
    record->failed_points.count = failed->count;
    return STATUS_OK;
}

static Status open_record(RecordReader *reader, Error *error) {
    const char *path = reader->path;
    struct stat status;
    if (stat(path, &status) != 0)
        return error_from_errno(error, STATUS_INVALID, "cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, STATUS_INVALID, "%s is %s", path,
                         S_ISDIR(status.st_mode) ? "a folder" : "not an ordinary file");
    reader->file_bytes = status.st_size;
    hid_t file = hdf5_open_to_read(&reader->handles, path);
    if (file < 0 && hdf5_failed_on_lock())
        return error_set(error, STATUS_INVALID, "%s is open for writing in another program", path);
    if (file < 0) {
        Status refusal = hdf5_error(error, STATUS_INVALID, "cannot open %s", path);
        if (H5Fis_hdf5(path) == 0)
            error_format(error, "%s is not an HDF5 file, so it is no run's result", path);
        return refusal;
    }
    int64_t format = 0;
    if (H5Lexists(file, "lapipe", H5P_DEFAULT) != 0) {
        reader->group = hdf5_open_object(&reader->handles, file, "lapipe");
        TRY(read_attribute(reader, "format", H5T_NATIVE_INT64, &format));
    }
    if (format < 1)
        return error_set(error, STATUS_INVALID,
                         "%s is not a lapipe result: it has no record of a run in /lapipe", path);
    if (format > RECORD_FORMAT)
        return error_set(error, STATUS_INVALID,
                         "%s is of format %" PRId64 ", which needs a newer lapipe than this", path,
                         format);
    return STATUS_OK;
}

Status record_read(Arena *arena, const char *path, Record *record, Error *error) {
    hdf5_start();
    RecordReader *reader = arena_defer(arena, sizeof *reader, close_reader);
    *reader = (RecordReader){arena, path, .error = error};
    *record = (Record){0};
    TRY(open_record(reader, error));
    reader->string = hdf5_string_type(&reader->handles);
    TRY(read_attributes(reader, record));
    TRY(read_job(reader, record));
    TRY(read_tables(reader, record));
    TRY(read_sweep(reader, record));
    close_reader(reader);
    return STATUS_OK;
}
