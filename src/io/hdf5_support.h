// Helpers over the HDF5 library, for src/io alone. The library may not be thread-safe, so callers
// of src/io keep everything that uses it on one thread at a time.
#pragma once

#include "base/dtype.h"
#include "base/shape.h"

#include <hdf5.h>

enum { HDF5_MAX_HANDLES = 16 };

// What the library allocates for each open file, mostly the hash table of its metadata cache.
enum { HDF5_FILE_BYTES = 600 << 10 };

// Identifiers to close together, so that a function can return early without leaking them.
typedef struct Handles {
    hid_t ids[HDF5_MAX_HANDLES];
    int count;
} Handles;

// Gives `id` back, and keeps it unless it is negative.
hid_t hdf5_keep(Handles *handles, hid_t id);

// Closes the newest first. False if any close fails, which is how HDF5 reports a failed flush.
bool hdf5_close_all(Handles *handles);

// Marks handles that are closed when their scope ends. For reading, where a failed close loses
// nothing.
#define SCOPED_HANDLES __attribute__((cleanup(hdf5_close_all)))

// Call on each thread before anything else here. It stops the library from printing its error
// stack, and from running an exit handler that crashes after a failed close.
void hdf5_start(void);

// These go around what uses the library while executions run, since several may.
void hdf5_lock(void);
void hdf5_unlock(void);

// What has gone wrong on this thread since hdf5_start. Each call of the library clears its error
// stack, so this is noted as a call fails.
typedef struct Hdf5Failures {
    Label cause;        // the innermost cause of the latest failure
    Label system_cause; // the system's message, if one of the library's system calls has failed
    bool in_read;       // that was a read, so what has seemed absent since then may just be unread
    bool missed_attribute; // a function below has reported an attribute as absent because of a
                           // failure
    bool lacked_memory;    // the library has run into `ulimit -v` or `-d`
} Hdf5Failures;

extern _Thread_local Hdf5Failures hdf5_failures;

// Like error_set, with the innermost cause that the library recorded on this thread. Running
// out of memory is no fault of the file, and gives STATUS_MACHINE.
#define hdf5_error(error, status, ...)                                                             \
    (error_format(error, "%s", hdf5_failures.cause.chars), error_add_context(error, __VA_ARGS__),  \
     hdf5_failures.lacked_memory ? STATUS_MACHINE : (Status)(status))

// Whether that cause is a lock which another program holds.
bool hdf5_failed_on_lock(void);

// Whether that cause has these words in it.
bool hdf5_failed_with(const char *words);

// False, with errno set, if too little is left under a memory limit. The library may crash if it
// runs out of memory while it opens a file.
bool hdf5_may_open_file(void);

// These keep what they make in `handles`, and give a negative identifier on failure. A file that a
// writer has locked does not open, but no lock is taken, since many file systems have none.
hid_t hdf5_open_to_read(Handles *handles, const char *path);
hid_t hdf5_open_to_write(Handles *handles, const char *path);
hid_t hdf5_open_object(Handles *handles, hid_t location, const char *path);
hid_t hdf5_dataspace(Handles *handles, const Shape *shape);
hid_t hdf5_string_type(Handles *handles);
hid_t hdf5_complex_type(Handles *handles, DType dtype, const char *real, const char *imaginary);

// A new dataset. With NULL for its elements it takes no space.
hid_t hdf5_write_dataset(Handles *handles, hid_t location, const char *path, hid_t type,
                         Shape shape, const void *elements);

// The type in memory and in results: h5py's for complex numbers and bools.
hid_t hdf5_element_type(Handles *handles, DType dtype);

typedef struct Hdf5Attribute {
    hid_t id, type;
    int64_t count; // of its elements; negative if it cannot be opened
} Hdf5Attribute;

Hdf5Attribute hdf5_open_attribute(Handles *handles, hid_t object, const char *name);

bool hdf5_has_attribute(hid_t object, const char *name);
bool hdf5_is_group(hid_t file, const char *path);

// All `count` elements of an attribute or a dataset.
bool hdf5_read_whole(hid_t holder, hid_t type, int64_t count, void *values);

// Empty if it is absent or is not one string.
Label hdf5_text_attribute(hid_t object, const char *name);
Label hdf5_text_dataset(hid_t group, const char *name);

bool hdf5_attribute_starts(hid_t object, const char *name, const char *start);

bool hdf5_write_attribute(hid_t object, const char *name, hid_t type, const void *value);
bool hdf5_write_array_attribute(hid_t object, const char *name, hid_t type, Shape shape,
                                const void *elements);
bool hdf5_write_text_attribute(hid_t object, const char *name, const char *text);
