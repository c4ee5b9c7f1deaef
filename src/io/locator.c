#include "io/locator.h"

#include "base/numbers.h"
#include "base/system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct DriverFile {
    H5FD_t library_part;
    int descriptor;
    haddr_t size, allocated_size;
} DriverFile;

// A read into `room` is noted and not done.
static struct {
    const void *room;
    int reads;
    int64_t offset, length;
} noted;

static H5FD_t *open_file(const char *path, unsigned flags, hid_t access, haddr_t largest_address) {
    (void)flags;
    (void)access;
    (void)largest_address;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    struct stat status;
    DriverFile *file = fstat(descriptor, &status) == 0 ? malloc(sizeof *file) : NULL;
    if (!file) {
        close(descriptor);
        return NULL;
    }
    *file = (DriverFile){.descriptor = descriptor, .size = (haddr_t)status.st_size};
    return &file->library_part;
}

static herr_t close_file(H5FD_t *file) {
    int closed = close(((DriverFile *)file)->descriptor);
    free(file);
    return closed;
}

static haddr_t get_size(const H5FD_t *file, H5FD_mem_t kind) {
    (void)kind;
    return ((const DriverFile *)file)->size;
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
    (void)kind;
    (void)transfer;
    const DriverFile *file = (const DriverFile *)library_part;
    if (address > INT64_MAX || length > INT64_MAX - address)
        return -1;
    if (bytes == noted.room) {
        noted.reads++;
        noted.offset = (int64_t)address;
        noted.length = (int64_t)length;
        return 0;
    }
    // The library reads headers by guessing their length, and expects zeros past the end.
    int64_t present = clamp((int64_t)file->size - (int64_t)address, 0, (int64_t)length);
    memset((char *)bytes + present, 0, length - (size_t)present);
    return system_read_at(file->descriptor, bytes, present, (int64_t)address) ? 0 : -1;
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
    .get_eoa = get_allocated_size,
    .set_eoa = set_allocated_size,
    .get_eof = get_size,
    .read = read_or_note,
    .write = refuse_write,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t locator_open(Handles *handles, const char *file, const char *name) {
    static hid_t driver = H5I_INVALID_HID;
    if (driver < 0)
        driver = H5FDregister(&driver_class);
    hid_t access = hdf5_keep(handles, H5Pcreate(H5P_FILE_ACCESS));
    if (driver < 0 || access < 0 || H5Pset_driver(access, driver, NULL) < 0)
        return H5I_INVALID_HID;
    hid_t opened = hdf5_keep(handles, H5Fopen(file, H5F_ACC_RDONLY, access));
    return opened < 0 ? opened : hdf5_keep(handles, H5Dopen2(opened, name, H5P_DEFAULT));
}

bool locator_find(hid_t object, const hsize_t *corner, void *room, int64_t capacity,
                  ChunkPlace *place) {
    hsize_t length = 0;
    if (H5Dget_chunk_storage_size(object, corner, &length) < 0 || length == 0 ||
        length > (hsize_t)capacity)
        return false;
    noted.room = room;
    noted.reads = 0;
#if H5_VERS_MAJOR >= 2
    herr_t asked =
        H5Dread_chunk2(object, H5P_DEFAULT, corner, &place->skipped, room, &(size_t){length});
#else
    herr_t asked = H5Dread_chunk(object, H5P_DEFAULT, corner, &place->skipped, room);
#endif
    noted.room = NULL;
    place->offset = noted.offset;
    place->length = noted.length;
    return asked >= 0 && noted.reads == 1 && noted.length == (int64_t)length;
}
