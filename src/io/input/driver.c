#include "io/input/driver.h"

#include "base/numbers.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct DriverFile {
    H5FD_t library_part;
    int descriptor;
    struct stat status;
    haddr_t allocated_size;
    bool is_private;
} DriverFile;

// Reads into `buffer` are recorded here and not done.
typedef struct Interception {
    const void *buffer;
    int reads;
    int64_t offset, length; // of the last
    int64_t first_node;     // the offset of the first B-tree node that was read, or 0
} Interception;

static Interception *noted;
static int failure;

static void note_failure(void) {
    if (failure == 0 && errno != ENOENT && errno != ENOTDIR)
        failure = errno;
}

static H5FD_t *open_file(const char *path, unsigned flags, hid_t access, haddr_t largest_address) {
    (void)flags;
    (void)access;
    (void)largest_address;
    int descriptor = hdf5_may_open_file() ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat status;
    DriverFile *file =
        descriptor >= 0 && fstat(descriptor, &status) == 0 ? malloc(sizeof *file) : NULL;
    if (!file) {
        note_failure();
        system_close(&descriptor);
        return NULL;
    }
    *file = (DriverFile){.descriptor = descriptor, .status = status, .is_private = noted != NULL};
    return &file->library_part;
}

static herr_t close_file(H5FD_t *file) {
    int closed = close(((DriverFile *)file)->descriptor);
    free(file);
    return closed;
}

static int compare_files(const H5FD_t *left, const H5FD_t *right) {
    const struct stat *a = &((const DriverFile *)left)->status;
    const struct stat *b = &((const DriverFile *)right)->status;
    if (((const DriverFile *)left)->is_private || ((const DriverFile *)right)->is_private)
        return COMPARE((uintptr_t)left, (uintptr_t)right);
    return a->st_dev != b->st_dev ? COMPARE(a->st_dev, b->st_dev) : COMPARE(a->st_ino, b->st_ino);
}

// Only with a handle does the library look for sources beside the target of a symbolic link.
static herr_t get_features(const H5FD_t *file, unsigned long *features) {
    (void)file;
    *features = H5FD_FEAT_DATA_SIEVE | H5FD_FEAT_POSIX_COMPAT_HANDLE;
    return 0;
}

static herr_t get_handle(H5FD_t *file, hid_t access, void **handle) {
    (void)access;
    *handle = &((DriverFile *)file)->descriptor;
    return 0;
}

static haddr_t get_size(const H5FD_t *file, H5FD_mem_t kind) {
    (void)kind;
    return (haddr_t)((const DriverFile *)file)->status.st_size;
}

static haddr_t get_allocated_size(const H5FD_t *file, H5FD_mem_t kind) {
    (void)kind;
    return ((const DriverFile *)file)->allocated_size;
}

static herr_t set_allocated_size(H5FD_t *file, H5FD_mem_t kind, haddr_t size) {
    (void)kind;
    ((DriverFile *)file)->allocated_size = size;
    return 0;
}

static herr_t read_or_note(H5FD_t *library_part, H5FD_mem_t kind, hid_t transfer, haddr_t address,
                           size_t length, void *bytes) {
    (void)transfer;
    const DriverFile *file = (const DriverFile *)library_part;
    if (address > INT64_MAX || length > INT64_MAX - address)
        return -1;
    if (noted && kind == H5FD_MEM_BTREE && noted->first_node == 0)
        noted->first_node = (int64_t)address;
    if (noted && bytes == noted->buffer) {
        noted->reads++;
        noted->offset = (int64_t)address;
        noted->length = (int64_t)length;
        return 0;
    }
    // The library reads headers by guessing their length, and expects zeros past the end.
    int64_t present = clamp(file->status.st_size - (int64_t)address, 0, (int64_t)length);
    memset((char *)bytes + present, 0, length - (size_t)present);
    if (system_read_at(file->descriptor, bytes, present, (int64_t)address))
        return 0;
    note_failure();
    return -1;
}

static herr_t refuse_write(H5FD_t *file, H5FD_mem_t kind, hid_t transfer, haddr_t address,
                           size_t length, const void *bytes) {
    (void)file;
    (void)kind;
    (void)transfer;
    (void)address;
    (void)length;
    (void)bytes;
    return -1;
}

static const H5FD_class_t driver_class = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = H5_VFD_RESERVED, // the first that is not the library's own
#endif
    .name = "lapipe",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_WEAK,
    .open = open_file,
    .close = close_file,
    .cmp = compare_files,
    .query = get_features,
    .get_handle = get_handle,
    .get_eoa = get_allocated_size,
    .set_eoa = set_allocated_size,
    .get_eof = get_size,
    .read = read_or_note,
    .write = refuse_write,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t driver_open(Handles *handles, const char *path) {
    static hid_t driver = H5I_INVALID_HID;
    if (driver < 0)
        driver = H5FDregister(&driver_class);
    hid_t access = hdf5_keep(handles, H5Pcreate(H5P_FILE_ACCESS));
    if (driver < 0 || access < 0 || H5Pset_driver(access, driver, NULL) < 0)
        return H5I_INVALID_HID;
    return hdf5_keep(handles, H5Fopen(path, H5F_ACC_RDONLY, access));
}

int driver_take_failure(void) {
    int cause = failure;
    failure = 0;
    return cause;
}

hid_t driver_open_apart(Handles *handles, const char *path) {
    noted = &(Interception){0};
    hid_t file = driver_open(handles, path);
    noted = NULL;
    return file;
}

bool driver_measure_file(Handles *handles, hid_t file, ChunkTree *tree) {
    hid_t creation = hdf5_keep(handles, H5Fget_create_plist(file));
    size_t address_bytes = 0;
    hsize_t user_block = 0;
    hsize_t size = 0;
    if (H5Pget_userblock(creation, &user_block) < 0 || H5Fget_filesize(file, &size) < 0 ||
        H5Pget_sizes(creation, &address_bytes, NULL) < 0)
        return false;
    tree->base = (int64_t)user_block;
    tree->end = (int64_t)size;
    return address_bytes == sizeof(int64_t);
}

// The library's calls for a chunk's address walk the whole index each time, and whether the address
// includes the user block depends on its version. H5Dread_chunk has neither fault. So the driver,
// asked for the chunk's bytes, only notes where they are.
bool driver_find_chunk(hid_t dataset, int rank, const int64_t *corner, ChunkPlace *place,
                       int64_t *first_node) {
    hsize_t offsets[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        offsets[axis] = (hsize_t)corner[axis];
    char untouched = 0;
    Interception interception = {&untouched};
    noted = &interception;
#if H5_VERS_MAJOR >= 2
    herr_t asked = H5Dread_chunk2(dataset, H5P_DEFAULT, offsets, &place->skipped, &untouched,
                                  &(size_t){SIZE_MAX});
#else
    herr_t asked = H5Dread_chunk(dataset, H5P_DEFAULT, offsets, &place->skipped, &untouched);
#endif
    noted = NULL;
    place->offset = interception.offset;
    place->length = interception.length;
    *first_node = interception.first_node;
    return asked >= 0 && interception.reads == 1;
}
