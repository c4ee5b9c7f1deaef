// Datasets whose elements lie in files of raw bytes. The library reads zeros past the end of one.
#include "base/system.h"
#include "io/input/inquiry.h"

#include <inttypes.h>
#include <limits.h>

typedef struct Segment {
    char name[PATH_MAX];
    off_t offset;
    hsize_t bytes;
} Segment;

static bool read_segment(const Inquiry *inquiry, int index, Segment *segment) {
    *segment = (Segment){0};
    return H5Pget_external(inquiry->creation, (unsigned)index, sizeof segment->name - 1,
                           segment->name, &segment->offset, &segment->bytes) >= 0;
}

// The library looks for a relative name in the working directory, but a job may be run from
// anywhere, so the dataset's own folder counts too. Gives the folder, or NULL on failure.
static const char *choose_folder(Inquiry *inquiry, const char *name) {
    char *folder = arena_allocate(inquiry->arena, PATH_MAX, 1);
    hid_t access = hdf5_keep(&inquiry->handles, H5Dget_access_plist(inquiry->object));
    if (H5Pget_efile_prefix(access, folder, PATH_MAX) < 0) {
        inquiry_fail(inquiry);
        return NULL;
    }
    // HDF5_EXTFILE_PREFIX has the last word, and the library opens a virtual dataset's sources.
    if (folder[0] || inquiry->trail->depth > 0)
        return folder;
    path_folder(inquiry->dataset->holder, folder);
    struct stat here;
    struct stat beside;
    bool is_here = stat(name, &here) == 0;
    bool is_beside = stat(arena_format(inquiry->arena, "%s/%s", folder, name), &beside) == 0;
    if (is_here && is_beside && !same_file(&here, &beside)) {
        inquiry_hint(inquiry, "set HDF5_EXTFILE_PREFIX to the folder of the right one");
        (void)inquiry_refuse(inquiry,
                             "is stored in %s, and both %s and the working directory have one",
                             name, folder);
        return NULL;
    }
    inquiry->dataset->storage_is_beside = !is_here;
    return is_here ? "" : folder;
}

static bool check_file(Inquiry *inquiry, const char *path, hsize_t needed) {
    const Dataset *dataset = inquiry->dataset;
    struct stat status;
    if (!links_note_file(inquiry, path, &status)) {
        error_add_context(&inquiry->problem->error, "%s:%s is stored in an external file",
                          dataset->file, dataset->name);
        return false;
    }
    return (hsize_t)status.st_size >= needed ||
           inquiry_refuse(inquiry,
                          "is stored in %s, which is truncated: it has %" PRId64 " bytes of %llu",
                          path, (int64_t)status.st_size, (unsigned long long)needed);
}

bool external_check_files(Inquiry *inquiry) {
    int count = H5Pget_external_count(inquiry->creation);
    hsize_t left = (hsize_t)shape_count(&inquiry->dataset->shape) * H5Tget_size(inquiry->type);
    const char *folder = NULL;
    for (int i = 0; i < count && left > 0; i++) {
        Segment segment;
        if (!read_segment(inquiry, i, &segment))
            return inquiry_fail(inquiry);
        bool is_relative = segment.name[0] != '/';
        if (is_relative && !folder)
            folder = choose_folder(inquiry, segment.name);
        if (is_relative && !folder)
            return false;
        const char *path = is_relative && folder[0]
                               ? arena_format(inquiry->arena, "%s/%s", folder, segment.name)
                               : arena_format(inquiry->arena, "%s", segment.name);
        hsize_t used = segment.bytes < left ? segment.bytes : left;
        if (!check_file(inquiry, path, (hsize_t)segment.offset + used))
            return false;
        left -= used;
    }
    return count >= 0 || inquiry_fail(inquiry);
}
