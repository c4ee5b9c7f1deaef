// Reads a record back. The file may be anything, so nothing in it is taken on trust.
#include "io/record.h"

#include "io/record_tables.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

// A text takes as many bytes in a table, apart from its characters.
enum { LEAST_ROW_BYTES = 16 };

typedef struct Reader {
    Arena *arena;
    const char *path;
    int64_t file_bytes;
    Handles handles;
    hid_t group;
    Error *error;
} Reader;

// Elements whose texts the library has allocated.
typedef struct Elements {
    Handles handles;
    hid_t type, space;
    void *items;
    int count;
} Elements;

static void close_reader(void *reader) {
    hdf5_close_all(&((Reader *)reader)->handles);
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

static Status refuse(const Reader *reader, const char *part) {
    return error_set(reader->error, STATUS_INVALID,
                     "%s is damaged, or was edited: %s in /lapipe cannot be read", reader->path,
                     part);
}

static hid_t open_scalar(const Reader *reader, Handles *handles, const char *name) {
    hid_t attribute = hdf5_keep(handles, H5Aopen(reader->group, name, H5P_DEFAULT));
    return H5Sget_simple_extent_npoints(hdf5_keep(handles, H5Aget_space(attribute))) == 1
               ? attribute
               : H5I_INVALID_HID;
}

// An attribute that is absent leaves the value as it is.
static Status read_number(const Reader *reader, const char *name, hid_t type, void *value) {
    Handles handles = {0};
    bool read = H5Aexists(reader->group, name) == 0 ||
                H5Aread(open_scalar(reader, &handles, name), type, value) >= 0;
    hdf5_close_all(&handles);
    return read ? STATUS_OK : refuse(reader, name);
}

static void free_text(void *text) {
    H5free_memory(*(char **)text);
}

static Status read_text(const Reader *reader, const char *name, const char **text) {
    char **owned = arena_defer(reader->arena, sizeof *owned, free_text);
    Handles handles = {0};
    bool read = H5Aexists(reader->group, name) == 0 ||
                H5Aread(open_scalar(reader, &handles, name), hdf5_string_type(&handles),
                        (void *)owned) >= 0;
    hdf5_close_all(&handles);
    *text = *owned ? *owned : "";
    return read ? STATUS_OK : refuse(reader, name);
}

// The library would leave a column that the file lacks as it is, and say nothing.
static bool has_all_columns(hid_t stored, hid_t wanted) {
    bool found = true;
    for (int i = 0; found && H5Tget_class(wanted) == H5T_COMPOUND && i < H5Tget_nmembers(wanted);
         i++) {
        char *name = H5Tget_member_name(wanted, (unsigned)i);
        found = name && H5Tget_member_index(stored, name) >= 0;
        H5free_memory(name);
    }
    return found;
}

static Status read_dataset(const Reader *reader, const char *name, hid_t (*type)(Handles *),
                           Elements **made) {
    Elements *elements = *made = arena_defer(reader->arena, sizeof *elements, free_elements);
    Handles *handles = &elements->handles;
    hid_t dataset = hdf5_keep(handles, H5Dopen2(reader->group, name, H5P_DEFAULT));
    elements->type = type(handles);
    elements->space = hdf5_keep(handles, H5Dget_space(dataset));
    hssize_t count = H5Sget_simple_extent_npoints(elements->space);
    // A file that was compressed afterwards may hold some more.
    if (elements->type < 0 || count < 0 || count > INT_MAX ||
        count > 100 * (reader->file_bytes / LEAST_ROW_BYTES) ||
        !has_all_columns(hdf5_keep(handles, H5Dget_type(dataset)), elements->type))
        return refuse(reader, name);
    void *items = arena_allocate(reader->arena, (size_t)count + 1, H5Tget_size(elements->type));
    if (H5Dread(dataset, elements->type, H5S_ALL, H5S_ALL, H5P_DEFAULT, items) < 0)
        return refuse(reader, name);
    elements->items = items;
    elements->count = (int)count;
    return STATUS_OK;
}

static Status read_attributes(const Reader *reader, Record *record) {
    const struct {
        const char *name, **value;
    } texts[] = {
        {"version", &record->version},     {"status", &record->status},
        {"name", &record->name},           {"backend", &record->backend},
        {"devices", &record->devices},     {"device_model", &record->device_model},
        {"command", &record->command},     {"host", &record->host},
        {"started", &record->started},     {"libraries", &record->libraries},
        {"slurm_job", &record->slurm_job},
    };
    const struct {
        const char *name;
        double *value;
    } times[] = {
        {"total_seconds", &record->total_seconds}, {"compute_seconds", &record->compute_seconds},
        {"read_seconds", &record->read_seconds},   {"transfer_seconds", &record->transfer_seconds},
        {"write_seconds", &record->write_seconds},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        TRY(read_text(reader, texts[i].name, texts[i].value));
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        TRY(read_number(reader, times[i].name, H5T_NATIVE_DOUBLE, times[i].value));
        if (!record_is_amount(*times[i].value))
            return refuse(reader, times[i].name);
    }
    return read_number(reader, "repeats", H5T_NATIVE_INT64, &record->repeats);
}

static Status read_tables(const Reader *reader, Record *record) {
    Elements *elements = NULL;
    TRY(read_dataset(reader, "job", hdf5_string_type, &elements));
    const char *job = *(const char **)elements->items;
    record->job = job ? job : "";
    TRY(read_dataset(reader, "timing", record_timing_type, &elements));
    record->timing = elements->items;
    record->timing_count = elements->count;
    for (const TimingRow *row = record->timing; row < record->timing + elements->count; row++)
        if (!row->step || !row->op || !row->kind)
            return refuse(reader, "timing");
    if (H5Lexists(reader->group, "edges", H5P_DEFAULT) == 0)
        return STATUS_OK;
    TRY(read_dataset(reader, "edges", record_edge_type, &elements));
    record->edges = elements->items;
    record->edge_count = elements->count;
    for (const StepEdge *edge = record->edges; edge < record->edges + elements->count; edge++)
        if (!edge->from || !edge->to)
            return refuse(reader, "edges");
    return STATUS_OK;
}

// Any key has a value for each.
static Status count_points(Reader *reader, int *points) {
    if (H5Lexists(reader->group, "sweep", H5P_DEFAULT) == 0)
        return STATUS_OK;
    hid_t key = hdf5_keep(&reader->handles, H5Oopen_by_idx(reader->group, "sweep", H5_INDEX_NAME,
                                                           H5_ITER_INC, 0, H5P_DEFAULT));
    hssize_t count = H5Sget_simple_extent_npoints(hdf5_keep(&reader->handles, H5Dget_space(key)));
    *points = (int)count;
    return count < 0 || count > INT_MAX ? refuse(reader, "sweep") : STATUS_OK;
}

static Status open_record(Reader *reader, Error *error) {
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
            error_format(error, "%s is not an HDF5 file; a report is made from a run's result",
                         path);
        return refusal;
    }
    int64_t format = 0;
    if (H5Lexists(file, "lapipe", H5P_DEFAULT) != 0) {
        reader->group = hdf5_keep(&reader->handles, H5Oopen(file, "lapipe", H5P_DEFAULT));
        TRY(read_number(reader, "format", H5T_NATIVE_INT64, &format));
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
    Reader *reader = arena_defer(arena, sizeof *reader, close_reader);
    *reader = (Reader){arena, path, .error = error};
    *record = (Record){0};
    TRY(open_record(reader, error));
    TRY(read_attributes(reader, record));
    TRY(read_tables(reader, record));
    TRY(count_points(reader, &record->sweep.points));
    close_reader(reader);
    return STATUS_OK;
}
