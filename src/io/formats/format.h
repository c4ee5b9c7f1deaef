// What the reader of a file format other than HDF5 provides. It says only what is stored: types,
// packing and missing values are settled by the same code as for HDF5, in io/input/formats.c.
#pragma once

#include "base/arena.h"
#include "base/box.h"
#include "io/formats/sparse_entries.h"

// By NumPy's letters.
typedef enum StoredKind {
    STORED_BOOL = 'b',
    STORED_SIGNED = 'i',
    STORED_UNSIGNED = 'u',
    STORED_REAL = 'f',
    STORED_COMPLEX = 'c',
    STORED_TEXT = 'S', // of an attribute
} StoredKind;

typedef struct StoredType {
    StoredKind kind;
    int size;
    bool swapped;
} StoredType;

typedef struct StoredAttribute {
    const char *name;
    StoredType type;
    int64_t count;
    const void *elements; // text ends with a NUL
} StoredAttribute;

typedef LIST(StoredAttribute) StoredAttributes;

typedef struct StoredArray {
    const char *name;           // from "/", which is the name of a file's only array
    const char *refusal, *hint; // why it cannot be read, as in "holds text", and what to do
    StoredType type;
    Shape shape; // in the stored order; it is countable, and the file can hold it
    bool is_by_columns;
    int64_t raw_offset;  // if not 0, the elements lie there one after another
    const char *storage; // in words
    StoredAttributes attributes;
    // Of a sparse matrix, whose shape the file need not hold. If the reader has no `read_entries`,
    // only the layout counts, and the file has the arrays that SciPy saves for that.
    SparseLayout layout;
    int64_t listed_entries, most_entries; // the latter with those that a symmetry implies
} StoredArray;

typedef struct StoredFile {
    const char *path;
    int64_t bytes;
    Arena *scratch; // is released as soon as the scan has ended
    LIST(StoredArray) arrays;
    StoredAttributes attributes;
} StoredFile;

// Elements of an array that `scan` has described. The file may have changed since, so a reader
// must check that they still have this size.
typedef struct StoredRead {
    const char *path, *name;
    Box box; // with one axis at least; all of the array unless the reader `reads_boxes`
    int64_t element_bytes;
    void *elements;
} StoredRead;

// An error is a bare cause, to which the caller adds the file.
typedef struct FormatReader {
    const char *version;
    // Adds every array to `file`. Only the one that is `wanted` needs more than its name.
    Status (*scan)(Arena *arena, StoredFile *file, const char *wanted, Error *error);
    Status (*read)(const StoredRead *read, Error *error); // NULL if every array is raw
    bool reads_boxes, is_thread_safe;
    // Fills in the count and the arrays, by axis 0. The caller checks starts and their indices,
    // and frees the arrays whatever happens.
    Status (*read_entries)(const StoredRead *read, SparseEntries *entries, Error *error);
} FormatReader;

extern const FormatReader npy_reader, matrix_market_reader;

// What each of the modules exports.
extern __attribute__((visibility("default"))) const FormatReader lapipe_format_reader;

// No deflated stream grows by more.
enum { DEFLATE_MAX_RATIO = 1032 };

// Bools and text count as unsigned bytes. DTYPE_COUNT stands for uint64, which has no DType.
static inline DType stored_type_dtype(StoredType type) {
    static const DType by_size[][5] = {{DTYPE_UINT8, DTYPE_UINT16, DTYPE_UINT32, DTYPE_COUNT},
                                       {DTYPE_INT8, DTYPE_INT16, DTYPE_INT32, DTYPE_INT64},
                                       {[1] = DTYPE_FLOAT16, DTYPE_FLOAT32, DTYPE_FLOAT64},
                                       {[3] = DTYPE_COMPLEX64, DTYPE_COMPLEX128}};
    int row = type.kind == STORED_COMPLEX ? 3
              : type.kind == STORED_REAL  ? 2
                                          : type.kind == STORED_SIGNED;
    return by_size[row][__builtin_ctz((unsigned)type.size)];
}

static inline int64_t stored_read_bytes(const StoredRead *read) {
    return shape_count(&read->box.shape) * read->element_bytes;
}

static inline Status format_changed(Error *error) {
    return error_set(error, STATUS_INVALID, "it changed during the run");
}

static inline Status format_damaged(Error *error, const char *sign) {
    return error_set(error, STATUS_INVALID, "it is truncated or damaged (%s)", sign);
}

// Adds a slower axis to a shape in column order, or a faster one in row order.
static inline void stored_array_add_axis(StoredArray *array, uint64_t size) {
    Shape *shape = &array->shape;
    if (shape->rank == SHAPE_MAX_USER_RANK) {
        array->refusal = "has more axes than an array can have";
        return;
    }
    int axis = shape->rank++;
    for (; array->is_by_columns && axis > 0; axis--)
        shape->sizes[axis] = shape->sizes[axis - 1];
    shape->sizes[axis] = size > SHAPE_MAX_ELEMENTS ? SHAPE_MAX_ELEMENTS + 1 : (int64_t)size;
    if (!shape_is_countable(shape))
        array->refusal = "is too large";
}
