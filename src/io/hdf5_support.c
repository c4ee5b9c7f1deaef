#include "io/hdf5_support.h"

#include "base/rlimits.h"
#include "base/system.h"
#include "io/crashes.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

_Thread_local Hdf5Failures hdf5_failures;

// Of the files that this thread has open to read, the first.
static _Thread_local hid_t blamed_file = H5I_INVALID_HID;

static herr_t note_innermost(unsigned depth, const H5E_error2_t *entry, void *context) {
    (void)context;
    // Without a limit, the likelier cause is a damaged file that asks for an absurd amount.
    hdf5_failures.lacked_memory |=
        (entry->min_num == H5E_NOSPACE || entry->min_num == H5E_CANTALLOC) && errno == ENOMEM &&
        rlimits_are_set();
    if (depth > 0 || !entry->desc)
        return 0;
    // A failed system call comes with a page of detail around its message.
    static const char marker[] = "error message = '";
    const char *system = strstr(entry->desc, marker);
    const char *cause = system ? system + strlen(marker) : entry->desc;
    hdf5_failures.cause = label_format("%.*s", (int)strcspn(cause, system ? "'" : "\n"), cause);
    if (system && !hdf5_failures.in_read) {
        hdf5_failures.system_cause = hdf5_failures.cause;
        hdf5_failures.in_read = entry->min_num == H5E_READERROR;
    }
    return 0;
}

static herr_t note_cause(hid_t stack, void *context) {
    return H5Ewalk2(stack, H5E_WALK_UPWARD, note_innermost, context);
}

static void disable_exit_handler(void) {
    // Fails only if the library is already running, as in a test that uses it directly.
    (void)H5dont_atexit();
}

void hdf5_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, disable_exit_handler);
    H5Eset_auto2(H5E_DEFAULT, note_cause, NULL);
    hdf5_failures = (Hdf5Failures){0};
}

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

void hdf5_lock(void) {
    pthread_mutex_lock(&library_lock);
}

void hdf5_unlock(void) {
    pthread_mutex_unlock(&library_lock);
}

bool hdf5_failed_on_lock(void) {
    return strcmp(hdf5_failures.cause.chars, strerror(EWOULDBLOCK)) == 0;
}

bool hdf5_may_open_file(void) {
    if (rlimits_allow(HDF5_FILE_BYTES))
        return true;
    hdf5_failures.lacked_memory = true;
    errno = ENOMEM;
    return false;
}

bool hdf5_failed_with(const char *words) {
    return strstr(hdf5_failures.cause.chars, words) != NULL;
}

hid_t hdf5_keep(Handles *handles, hid_t id) {
    if (id < 0)
        return id;
    if (handles->count == HDF5_MAX_HANDLES) {
        H5Idec_ref(id);
        return H5I_INVALID_HID;
    }
    handles->ids[handles->count++] = id;
    return id;
}

bool hdf5_close_all(Handles *handles) {
    bool closed = true;
    while (handles->count > 0) {
        hid_t id = handles->ids[--handles->count];
        closed &= H5Idec_ref(id) >= 0;
        if (id == blamed_file) {
            blamed_file = H5I_INVALID_HID;
            crashes_blame(NULL);
        }
    }
    return closed;
}

static bool ignores_locks;

// Of the file systems without locks the library knows only some, and it opens the sources of a
// virtual dataset in its own way unless the environment tells it otherwise. So its locks are turned
// off there, before any thread starts, and is_free_to_read looks for a writer's.
static __attribute__((constructor)) void take_over_locking(void) {
    static const char variable[] = "HDF5_USE_FILE_LOCKING";
    const char *setting = getenv(variable);
    ignores_locks = setting && (strcmp(setting, "FALSE") == 0 || strcmp(setting, "0") == 0);
    // If memory is that short, the library merely locks as it always does.
    (void)setenv(variable, "FALSE", true);
}

// Lustre, NFS and DVS, in that order. The last is the kernel's own ENOTSUPP.
static bool means_no_locks(int cause) {
    return cause == ENOSYS || cause == ENOLCK || cause == 524 || cause == EOPNOTSUPP;
}

// Sets errno if it is false.
static bool is_free_to_read(const char *path) {
    if (ignores_locks)
        return true;
    SCOPED_DESCRIPTOR int file = open(path, O_RDONLY | O_CLOEXEC);
    return file >= 0 && (flock(file, LOCK_SH | LOCK_NB) == 0 || means_no_locks(errno));
}

hid_t hdf5_open_to_read(Handles *handles, const char *path) {
    if (!hdf5_may_open_file() || !is_free_to_read(path)) {
        hdf5_failures.cause = label_format("%s", strerror(errno));
        if (!hdf5_failures.in_read)
            hdf5_failures.system_cause = hdf5_failures.cause;
        return H5I_INVALID_HID;
    }
    bool is_first = blamed_file < 0;
    if (is_first)
        crashes_blame(path);
    hid_t file = hdf5_keep(handles, H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT));
    blamed_file = is_first ? file : blamed_file;
    if (blamed_file < 0)
        crashes_blame(NULL);
    return file;
}

hid_t hdf5_open_to_write(Handles *handles, const char *path) {
    hid_t access = hdf5_keep(handles, H5Pcreate(H5P_FILE_ACCESS));
    return H5Pset_file_locking(access, false, true) < 0
               ? H5I_INVALID_HID
               : hdf5_keep(handles, H5Fopen(path, H5F_ACC_RDWR, access));
}

hid_t hdf5_open_object(Handles *handles, hid_t location, const char *path) {
    Deadline deadline = crashes_set_deadline(1);
    hid_t object = H5Oopen(location, path, H5P_DEFAULT);
    crashes_clear_deadline(deadline);
    return hdf5_keep(handles, object);
}

hid_t hdf5_dataspace(Handles *handles, const Shape *shape) {
    hsize_t sizes[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        sizes[axis] = (hsize_t)shape->sizes[axis];
    return hdf5_keep(handles, shape->rank ? H5Screate_simple(shape->rank, sizes, NULL)
                                          : H5Screate(H5S_SCALAR));
}

hid_t hdf5_string_type(Handles *handles) {
    hid_t type = hdf5_keep(handles, H5Tcopy(H5T_C_S1));
    bool made =
        type >= 0 && H5Tset_size(type, H5T_VARIABLE) >= 0 && H5Tset_cset(type, H5T_CSET_UTF8) >= 0;
    return made ? type : H5I_INVALID_HID;
}

hid_t hdf5_complex_type(Handles *handles, DType dtype, const char *real, const char *imaginary) {
    size_t size = (size_t)dtype_size(dtype);
    hid_t part = dtype == DTYPE_COMPLEX64 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
    hid_t type = hdf5_keep(handles, H5Tcreate(H5T_COMPOUND, size));
    bool made = type >= 0 && H5Tinsert(type, real, 0, part) >= 0 &&
                H5Tinsert(type, imaginary, size / 2, part) >= 0;
    return made ? type : H5I_INVALID_HID;
}

static hid_t bool_type(Handles *handles) {
    hid_t type = hdf5_keep(handles, H5Tenum_create(H5T_NATIVE_INT8));
    bool made = type >= 0 && H5Tenum_insert(type, "FALSE", &(int8_t){0}) >= 0 &&
                H5Tenum_insert(type, "TRUE", &(int8_t){1}) >= 0;
    return made ? type : H5I_INVALID_HID;
}

static hid_t float16_type(Handles *handles) {
    hid_t type = hdf5_keep(handles, H5Tcopy(H5T_NATIVE_FLOAT));
    bool made = type >= 0 && H5Tset_fields(type, 15, 10, 5, 0, 10) >= 0 &&
                H5Tset_size(type, 2) >= 0 && H5Tset_ebias(type, 15) >= 0;
    return made ? type : H5I_INVALID_HID;
}

hid_t hdf5_element_type(Handles *handles, DType dtype) {
    if (dtype_is_complex(dtype))
        return hdf5_complex_type(handles, dtype, "r", "i");
    if (dtype == DTYPE_BOOL || dtype == DTYPE_FLOAT16)
        return dtype == DTYPE_BOOL ? bool_type(handles) : float16_type(handles);
    const hid_t native[] = {[DTYPE_INT32] = H5T_NATIVE_INT32,   [DTYPE_INT64] = H5T_NATIVE_INT64,
                            [DTYPE_FLOAT32] = H5T_NATIVE_FLOAT, [DTYPE_FLOAT64] = H5T_NATIVE_DOUBLE,
                            [DTYPE_INT8] = H5T_NATIVE_INT8,     [DTYPE_UINT8] = H5T_NATIVE_UINT8,
                            [DTYPE_INT16] = H5T_NATIVE_INT16,   [DTYPE_UINT16] = H5T_NATIVE_UINT16,
                            [DTYPE_UINT32] = H5T_NATIVE_UINT32};
    return native[dtype];
}

Hdf5Attribute hdf5_open_attribute(Handles *handles, hid_t object, const char *name) {
    hid_t id = hdf5_keep(handles, H5Aopen(object, name, H5P_DEFAULT));
    hid_t space = hdf5_keep(handles, H5Aget_space(id));
    return (Hdf5Attribute){id, hdf5_keep(handles, H5Aget_type(id)),
                           H5Sget_simple_extent_npoints(space)};
}

bool hdf5_has_attribute(hid_t object, const char *name) {
    htri_t exists = H5Aexists(object, name);
    hdf5_failures.missed_attribute |= exists < 0;
    return exists > 0;
}

bool hdf5_is_group(hid_t file, const char *path) {
    hid_t group = H5Gopen2(file, path, H5P_DEFAULT);
    return group >= 0 && H5Gclose(group) >= 0;
}

bool hdf5_read_whole(hid_t holder, hid_t type, int64_t count, void *values) {
    bool is_attribute = H5Iget_type(holder) == H5I_ATTR;
    Deadline deadline = crashes_set_deadline(count);
    herr_t read = is_attribute ? H5Aread(holder, type, values)
                               : H5Dread(holder, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
    crashes_clear_deadline(deadline);
    return read >= 0;
}

// Of an attribute or a dataset. Leaves the label empty if that is not one short string.
static bool read_text(Handles *handles, hid_t holder, Label *label) {
    bool is_attribute = H5Iget_type(holder) == H5I_ATTR;
    hid_t type = hdf5_keep(handles, is_attribute ? H5Aget_type(holder) : H5Dget_type(holder));
    hid_t space = hdf5_keep(handles, is_attribute ? H5Aget_space(holder) : H5Dget_space(holder));
    if (type < 0 || space < 0)
        return false;
    if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(space) != 1)
        return true;
    if (H5Tis_variable_str(type) <= 0)
        return H5Tget_size(type) >= sizeof label->chars ||
               hdf5_read_whole(holder, type, 1, label->chars);
    char *text = NULL;
    bool read = hdf5_read_whole(holder, type, 1, (void *)&text);
    label_append(label, "%s", text ? text : "");
    H5free_memory(text);
    return read;
}

static Label read_and_close(hid_t holder) {
    Label label = {0};
    SCOPED_HANDLES Handles handles = {0};
    bool read = hdf5_keep(&handles, holder) >= 0 && read_text(&handles, holder, &label);
    hdf5_failures.missed_attribute |= !read;
    return read ? label : (Label){0};
}

Label hdf5_text_attribute(hid_t object, const char *name) {
    return hdf5_has_attribute(object, name) ? read_and_close(H5Aopen(object, name, H5P_DEFAULT))
                                            : (Label){0};
}

bool hdf5_attribute_starts(hid_t object, const char *name, const char *start) {
    return starts_with(hdf5_text_attribute(object, name).chars, start);
}

Label hdf5_text_dataset(hid_t group, const char *name) {
    return read_and_close(H5Dopen2(group, name, H5P_DEFAULT));
}

hid_t hdf5_write_dataset(Handles *handles, hid_t location, const char *path, hid_t type,
                         Shape shape, const void *elements) {
    hid_t dataset =
        hdf5_keep(handles, H5Dcreate2(location, path, type, hdf5_dataspace(handles, &shape),
                                      H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    bool written =
        dataset >= 0 && (!elements || shape_count(&shape) == 0 ||
                         H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements) >= 0);
    return written ? dataset : H5I_INVALID_HID;
}

bool hdf5_write_array_attribute(hid_t object, const char *name, hid_t type, Shape shape,
                                const void *elements) {
    Handles handles = {0};
    hid_t space = hdf5_dataspace(&handles, &shape);
    hid_t attribute =
        hdf5_keep(&handles, H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    bool written =
        attribute >= 0 && (shape_count(&shape) == 0 || H5Awrite(attribute, type, elements) >= 0);
    return hdf5_close_all(&handles) && written;
}

bool hdf5_write_attribute(hid_t object, const char *name, hid_t type, const void *value) {
    return hdf5_write_array_attribute(object, name, type, (Shape){0}, value);
}

bool hdf5_write_text_attribute(hid_t object, const char *name, const char *text) {
    Handles handles = {0};
    bool written =
        hdf5_write_attribute(object, name, hdf5_string_type(&handles), (const void *)&text);
    return hdf5_close_all(&handles) && written;
}
