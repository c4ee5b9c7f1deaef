// An input dataset: what its header says, and the ways to read its elements.
#pragma once

#include "base/runs.h"
#include "base/view.h"
#include "io/encoding.h"
#include "io/filters.h"
#include "io/tiling.h"

#include <sys/stat.h>

// The attribute with which lapipe marks a dataset that it saved with `order: column`.
#define DATASET_ORDER_ATTRIBUTE "lapipe_order"

// The fastest way to read a dataset.
typedef enum Access {
    ACCESS_LIBRARY, // on one thread; it serves any dataset
    ACCESS_RAW,     // the elements lie in `file` one after another
    ACCESS_CHUNKS,  // see chunks.h
} Access;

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
    Access access;
    Encoding encoding;
    int64_t raw_offset; // for ACCESS_RAW: where the elements start
    Shape chunk;        // one element if it has no chunks; with one axis at least
    Pipeline pipeline;  // for ACCESS_CHUNKS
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
// `offset` and `length` are whole elements of `dtype`, in the bytes of the box (NULL for all).
Status dataset_open_raw(const Dataset *dataset, int *descriptor, Error *error);
Status dataset_read_raw(const Dataset *dataset, int descriptor, const Box *box, int64_t offset,
                        int64_t length, void *bytes, Error *error);

// The error for a read of the file that failed with errno.
Status dataset_read_failure(const Dataset *dataset, Error *error);

// As encoding_decode.
Status dataset_decode(const Dataset *dataset, void *elements, int64_t count, Error *error);

// Receives consecutive bytes, and where they belong in the box's row-major elements.
typedef Status (*RegionSink)(void *context, const void *bytes, Region region, Error *error);

// Hands over a tile's row-major elements.
Status dataset_deliver(const Dataset *dataset, const Tile *tile, const void *elements,
                       RegionSink sink, void *context, Error *error);

// Reads a box of any dataset, or all of it for NULL, through the HDF5 library: from the chunks that
// it touches, a few at a time, in bounded memory.
Status dataset_read_regions(const Dataset *dataset, const Box *box, RegionSink sink, void *context,
                            Error *error);

// After widening.
static inline int64_t dataset_chunk_bytes(const Dataset *dataset) {
    return shape_count(&dataset->chunk) * dtype_size(dataset->dtype);
}

static inline FileId file_id(const struct stat *file) {
    return (FileId){file->st_dev, file->st_ino};
}

static inline bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
