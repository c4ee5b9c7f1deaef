// An input dataset: what its header says, and two ways to read its elements.
#pragma once

#include "base/view.h"

#include <sys/stat.h>

// The attribute with which lapipe marks a dataset that it saved with `order: column`.
#define DATASET_ORDER_ATTRIBUTE "lapipe_order"

enum { DATASET_NOT_RAW = -1 };

// As many as the HDF5 library follows.
enum { DATASET_MAX_LINKS = 16 };

// A file, by whatever path.
typedef struct FileId {
    dev_t device;
    ino_t inode;
} FileId;

typedef struct Dataset {
    const char *file, *name;
    DType dtype;   // after widening
    bool narrowed; // it is stored with more precision than 64 bits
    Shape shape;   // as stored
    Order order;
    // Where the elements start in `file`, if they lie there just as they will in memory.
    int64_t raw_offset;
    struct stat named;  // `file`
    struct stat holder; // the file that holds the data, which differs behind an external link
    FileId linking[DATASET_MAX_LINKS]; // the files whose external links lead to `holder`
    int linking_count;
} Dataset;

typedef enum Fault { FAULT_NO_FILE, FAULT_IN_FILE, FAULT_IN_DATASET } Fault;

typedef struct Problem {
    Fault fault;
    Error error;
    Label hint; // may be empty
} Problem;

// Reads the header alone. The strings are not copied.
bool dataset_describe(const char *file, const char *name, Dataset *dataset, Problem *problem);

// An error if the file is no longer the one that was described.
Status dataset_check_unchanged(const Dataset *dataset, Error *error);

// For a raw dataset. Any number of threads may read at once; the caller closes the descriptor.
Status dataset_open_raw(const Dataset *dataset, int *descriptor, Error *error);
Status dataset_read_raw(const Dataset *dataset, int descriptor, int64_t offset, int64_t length,
                        void *bytes, Error *error);

// `height` runs of `width` bytes, `pitch` apart.
typedef struct Region {
    int64_t offset, width, height, pitch;
} Region;

// Receives consecutive bytes, and where they belong in the dataset's row-major elements.
typedef Status (*RegionSink)(void *context, const void *bytes, Region region, Error *error);

// Reads any dataset through the HDF5 library, some whole chunks at a time, in bounded memory.
Status dataset_read_regions(const Dataset *dataset, RegionSink sink, void *context, Error *error);

static inline FileId file_id(const struct stat *file) {
    return (FileId){file->st_dev, file->st_ino};
}

static inline bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
