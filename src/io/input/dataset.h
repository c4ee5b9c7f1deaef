// An input dataset: what its header says, and the ways to read its elements.
#pragma once

#include "base/numbers.h"
#include "base/runs.h"
#include "base/sparse_array.h"
#include "base/table.h"
#include "base/view.h"
#include "io/input/encoding.h"
#include "io/input/filters.h"
#include "io/input/packing.h"
#include "io/input/tiling.h"

#include <sys/stat.h>

// The attribute with which lapipe marks a dataset that it saved with `order: column`.
#define DATASET_ORDER_ATTRIBUTE "lapipe_order"

enum { DATASET_MAX_READERS = 16 };

// The fastest way to read a dataset.
typedef enum Access {
    ACCESS_LIBRARY,    // on one thread; it serves any dataset
    ACCESS_RAW,        // the elements lie in `holder` one after another
    ACCESS_CHUNKS,     // see chunks.h
    ACCESS_PARTS,      // see parts.h
    ACCESS_COMPRESSED, // see sparse.h
} Access;

// The writer whose attributes say that a dataset is in column order.
typedef enum OrderMarker {
    MARKER_NONE,
    MARKER_LAPIPE,
    MARKER_MATLAB,
    MARKER_OCTAVE,
    MARKER_JULIA,
    MARKER_NUMPY,
} OrderMarker;

// By OrderMarker.
extern const char *const marker_names[];

// A file that a dataset needs, as it was when that was described.
typedef struct NeededFile {
    const char *path;
    struct stat status;
} NeededFile;

typedef LIST(NeededFile) NeededFiles;
typedef LIST(struct DatasetPart) DatasetParts;

// A chunked dataset from which a virtual one is read; see chunk_lengths.h.
typedef struct ChunkedSource {
    const char *holder, *place;
    bool is_checked;
} ChunkedSource;

typedef LIST(ChunkedSource) ChunkedSources;

typedef struct Dataset {
    const char *file, *name;    // as they were given; the name is empty if none was
    const char *holder, *place; // the file and the path in it at which all links end
    struct stat named;          // `file`
    NeededFiles others;         // behind links, sources of a virtual dataset, and external storage
    DType widened;              // the stored type, after widening
    DType dtype;                // and after unpacking
    bool narrowed;              // it is stored with more precision than 64 bits
    Packing *packing;           // or NULL
    const char *mask;           // the path in `holder` of what flags missing elements, or NULL
    Shape shape;                // in the stored order
    // What HDF5 holds. A netCDF variable may end before its unlimited dimensions do, and the rest
    // of `shape` is then missing, or with `keeps_fill` is `fill`, a number of the widened type.
    Shape extent;
    bool keeps_fill;
    Wide fill;
    OrderMarker marker;
    const char *order_doubt; // why it has no marker and yet may be in column order, or NULL
    bool is_text;            // see metadata.h
    bool is_chunked, is_virtual;
    ChunkedSources chunked_sources;
    bool may_have_gaps;     // elements that it maps to no source, which are missing
    Shape source_shape;     // the mean part that a source fills; no axes if all are opened at once
    bool storage_is_beside; // its external files are found from `holder`'s folder
    int absent_filter;      // one that the library lacks and the first chunks skip, or 0
    Access access;
    Encoding encoding;
    int64_t raw_offset; // for ACCESS_RAW: where the elements start
    Shape chunk;        // one element if it has no chunks; with one axis at least
    Pipeline pipeline;  // for ACCESS_CHUNKS
    DatasetParts parts; // for ACCESS_PARTS
    // It is an attribute, whose `elements` are here as they are stored, or is of another format.
    bool is_foreign;
    const void *elements;
    const struct FormatReader *reader;
    const char *library; // that the reader uses, or NULL
    // It is a sparse matrix, or with ACCESS_COMPRESSED one of the arrays of that.
    struct SparseMatrix *sparse;
    int sparse_axis;
    SparseArray sparse_array;
} Dataset;

typedef enum Fault {
    FAULT_NO_FILE,
    FAULT_IN_FILE,
    FAULT_IN_DATASET,
    FAULT_PLAIN_GROUP, // the name is that of a group which no writer has given a meaning
} Fault;

typedef struct Problem {
    Fault fault;
    Error error;
    Label hint; // may be empty
} Problem;

// What one request learns of the unlimited dimensions of netCDF files, for later ones.
typedef struct RecordCache {
    Arena *arena;
    Table files;
} RecordCache;

typedef struct DatasetRequest {
    const char *file, *name;  // not copied
    const Scalar *substitute; // for missing values: an int64 or a float64. NULL makes them an error
    Label *storage;           // if not NULL, receives how it is stored, in words
    bool is_of_sweep;         // it may have an axis over the points, besides those of an array
    bool keeps_missing;       // nothing counts as missing
    RecordCache *records;     // may be NULL
    const char *attribute;    // if not NULL, it is read in place of the dataset that has it
    Label *units;             // if not NULL, receives the attribute of that name
    DType promote_with;       // integers, reals or complex numbers are promoted with this
} DatasetRequest;

// Reads headers alone. The dataset points into the arena, in which some temporary data stay too.
bool dataset_describe(Arena *arena, DatasetRequest request, Dataset *dataset, Problem *problem);

// With all that it points to.
Dataset *dataset_copy(Arena *arena, const Dataset *dataset);

// "FILE:/NAME", or "FILE" if it was given no name.
Error dataset_title(const Dataset *dataset);

// The narrow type in which its elements can be left for a device to widen, or else `dtype`.
DType dataset_stored_type(const Dataset *dataset);

// The same dataset, read in that type, which must be narrow.
Dataset dataset_as_stored(const Dataset *dataset);

// The part of a box that lies within `extent`. It has the same corner, and may be empty.
Box dataset_written_part(const Dataset *dataset, const Box *box);

// An error if any of its files is no longer the one that was described.
Status dataset_check_unchanged(const Dataset *dataset, Error *error);

// For a raw dataset. Any number of threads may read at once; the caller closes the descriptor.
// `offset` and `length` are whole elements of `dtype`, in the bytes of the box (NULL for all).
Status dataset_open_raw(const Dataset *dataset, int *descriptor, Error *error);
Status dataset_read_raw(const Dataset *dataset, int descriptor, const Box *box, int64_t offset,
                        int64_t length, void *bytes, Error *error);

// The error for a read of the file that failed with errno.
Status dataset_read_failure(const Dataset *dataset, Error *error);

// As encoding_decode and then packing_undo. A missing value is an error that counts them all, for
// which it takes the library's lock.
Status dataset_decode(const Dataset *dataset, void *elements, int64_t count, Error *error);

// Receives consecutive bytes, and where they belong in the box's row-major elements.
typedef Status (*RegionSink)(void *context, const void *bytes, Region region, Error *error);

// Hands over a tile's row-major elements.
Status dataset_deliver(const Dataset *dataset, const Tile *tile, const void *elements,
                       RegionSink sink, void *context, Error *error);

// Reads a box of any dataset, or all of it for NULL, through its library: from the chunks that
// it touches, a few at a time, in bounded memory.
Status dataset_read_regions(const Dataset *dataset, const Box *box, RegionSink sink, void *context,
                            Error *error);

static inline Order dataset_order(const Dataset *dataset) {
    return dataset->marker == MARKER_NONE ? ORDER_ROW : ORDER_COLUMN;
}

static inline bool dataset_is_short(const Dataset *dataset) {
    return !shape_equal(&dataset->extent, &dataset->shape);
}

// The bytes that an element needs while it is decoded.
static inline int64_t dataset_decoding_bytes(const Dataset *dataset) {
    return larger(dtype_size(dataset->widened), dtype_size(dataset->dtype));
}

// As a raw read must, in the memory of its result.
static inline bool dataset_decodes_in_place(const Dataset *dataset) {
    return dataset_decoding_bytes(dataset) == dtype_size(dataset->dtype);
}

// After widening and unpacking.
static inline int64_t dataset_chunk_bytes(const Dataset *dataset) {
    return shape_count(&dataset->chunk) * dataset_decoding_bytes(dataset);
}

// The shape of its chunks if any part of one costs as much to read as all; otherwise of rank 0.
static inline Shape dataset_decoded_chunk(const Dataset *dataset) {
    return dataset->access != ACCESS_RAW && dataset->chunk.rank == dataset->shape.rank
               ? dataset->chunk
               : (Shape){0};
}

static inline bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
