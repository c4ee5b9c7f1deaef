// What lies behind a sparse input. For src/io alone.
#pragma once

#include "base/rlimits.h"
#include "base/system.h"
#include "io/formats/sparse_entries.h"
#include "io/input/probe.h"

#include <pthread.h>

// What the headers say. The entries come from the parts of a joined dataset, from the arrays that
// are its members, or else from the reader of its format.
typedef struct SparseSource {
    SparseLayout layout;
    int64_t listed, most_entries;
    const Dataset *lines;   // the starts, or for COO the rows, or for DIA the offsets
    const Dataset *indices; // not for DIA
    const Dataset *values;  // without members, it only says how to decode them
} SparseSource;

typedef struct SparseMatrix {
    Dataset whole;
    SparseSource source;
    const void *series; // NULL for the parts of joined ones
    // The rest is learnt by reading, under this lock.
    pthread_mutex_t lock;
    bool is_read;
    int64_t count;
    bool is_canonical; // its members are, so they can be read from the file as they are needed
    // By axis. A form that is not there has no starts; an array that it lacks is in the file.
    SparseEntries forms[2];
    // Under the lock of the list of all matrices.
    struct SparseMatrix *newer, *older;
    int users;
} SparseMatrix;

// The axis along which the source's entries are grouped.
static inline int sparse_source_axis(const SparseSource *source) {
    return source->layout == LAYOUT_CSC;
}

static inline int64_t sparse_host_bytes(void) {
    return smaller(system_memory_bytes(), rlimits_bytes());
}

// Whether that many elements of a member are few enough to be decoded just once, and kept.
static inline bool sparse_may_keep(int64_t count, DType dtype) {
    enum { KEPT_DIVISOR = 8 };
    return count * dtype_size(dtype) <= sparse_host_bytes() / KEPT_DIVISOR;
}

// sparse_cache.c

// Makes the dataset, which is otherwise complete, a sparse one.
void sparse_attach(Arena *arena, Dataset *dataset, SparseSource source);

// Gives the entries along an axis, which last until sparse_release. The matrix must be held.
Status sparse_form(SparseMatrix *matrix, int axis, const SparseEntries **form, Error *error);

// The values of such a form, for reads of a few at a time. They are NULL if they stay in the file.
Status sparse_form_values(SparseMatrix *matrix, int axis, const void **values, Error *error);

// sparse_sources.c

// Reads and checks the entries, and makes them canonical along the source's axis. If its members
// are so already, it sets the flag, and may leave the indices and values in the file.
Status sparse_read_source(const SparseMatrix *matrix, SparseEntries *entries, bool *is_canonical,
                          Error *error);

// Reads whichever of the indices and values the entries lack. On failure they may hold anything.
Status sparse_read_members(const SparseSource *source, SparseEntries *entries, Error *error);

// sparse_header.c

// Whether the probe's object is a group that holds a sparse matrix.
bool sparse_is_group(const HeaderProbe *probe);

// These complete the probe's dataset: from such a group, or from its array of another format. If
// the format's reader gives the entries, the dataset must describe their values.
bool sparse_describe_group(HeaderProbe *probe);
bool sparse_describe_array(HeaderProbe *probe);

// If all the parts of a joined matrix are sparse, so is that. False if it is too large.
bool sparse_describe_joined(Arena *arena, Dataset *joined, int axis, Problem *problem);

// sparse.c

// As format_read: a box of the dense matrix, or of one of its arrays.
Status sparse_read_box(const Dataset *dataset, const Box *box, void *elements, Error *error);
