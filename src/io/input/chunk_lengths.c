#include "io/input/chunk_lengths.h"

#include "base/system.h"
#include "io/input/driver.h"

#include <fcntl.h>
#include <inttypes.h>

// scaleoffset's header starts with the number of bits that it has kept of each element.
enum { CHECKSUM_BYTES = 4, SCALEOFFSET_HEADER_BYTES = 21 };

typedef struct ChunkFormat {
    int descriptor;
    int64_t elements, bytes; // of a chunk before its filters
    int64_t precision;       // the bits of an element that nbit keeps
    bool skips_edges;        // chunks at the edges are not filtered, though they have no mark
    int filter_count;
    H5Z_filter_t filters[H5Z_MAX_NFILTERS];
} ChunkFormat;

static int64_t scaleoffset_bytes(const ChunkFormat *format, ChunkPlace place) {
    unsigned char bits = 0;
    if (!system_read_at(format->descriptor, &bits, 1, place.offset))
        return 1;
    return SCALEOFFSET_HEADER_BYTES + format->elements * bits / 8;
}

// Other filters give a length that only decoding can judge.
static bool has_possible_length(const void *context, ChunkPlace place) {
    const ChunkFormat *format = context;
    int64_t least = format->bytes;
    bool is_exact = true;
    for (int i = 0; i < format->filter_count; i++) {
        H5Z_filter_t filter = format->filters[i];
        if (place.skipped >> i & 1 || filter == H5Z_FILTER_SHUFFLE)
            continue;
        bool is_last = (~place.skipped & ((UINT64_C(1) << format->filter_count) - 1)) >> i == 1;
        least = filter == H5Z_FILTER_FLETCHER32         ? least + CHECKSUM_BYTES
                : filter == H5Z_FILTER_NBIT && is_exact ? format->elements * format->precision / 8
                : filter == H5Z_FILTER_SCALEOFFSET && is_last && is_exact
                    ? scaleoffset_bytes(format, place)
                    : 1;
        is_exact &= filter == H5Z_FILTER_FLETCHER32;
    }
    return (is_exact ? place.length == least : place.length >= least) ||
           (format->skips_edges && place.length == format->bytes);
}

// When scaleoffset is told to keep every bit it does nothing, so it keeps the length as shuffle
// does.
static H5Z_filter_t filter_at(hid_t creation, int index, hid_t type) {
    unsigned scale[2] = {0}; // its type and its factor
    H5Z_filter_t filter = H5Pget_filter2(creation, (unsigned)index, NULL,
                                         &(size_t){COUNT_OF(scale)}, scale, 0, NULL, NULL);
    return filter == H5Z_FILTER_SCALEOFFSET && scale[0] != H5Z_SO_FLOAT_DSCALE &&
                   scale[1] == 8 * H5Tget_size(type)
               ? H5Z_FILTER_SHUFFLE
               : filter;
}

// False unless it has chunks in such an index.
static bool describe_chunks(Handles *handles, hid_t object, ChunkFormat *format, Shape *chunk) {
    hid_t creation = hdf5_keep(handles, H5Dget_create_plist(object));
    hid_t type = hdf5_keep(handles, H5Dget_type(object));
    hsize_t sizes[H5S_MAX_RANK];
    H5D_chunk_index_t index = H5D_CHUNK_IDX_NTYPES;
    unsigned options = 0;
    if (type < 0 || H5Pget_layout(creation) != H5D_CHUNKED ||
        H5Dget_chunk_index_type(object, &index) < 0 || index != H5D_CHUNK_IDX_BTREE ||
        H5Pget_chunk_opts(creation, &options) < 0)
        return false;
    chunk->rank = H5Pget_chunk(creation, H5S_MAX_RANK, sizes);
    format->filter_count = H5Pget_nfilters(creation);
    if (chunk->rank < 1 || chunk->rank > SHAPE_MAX_RANK || format->filter_count > H5Z_MAX_NFILTERS)
        return false;
    for (int axis = 0; axis < chunk->rank; axis++)
        chunk->sizes[axis] = (int64_t)sizes[axis];
    for (int i = 0; i < format->filter_count; i++)
        format->filters[i] = filter_at(creation, i, type);
    format->elements = shape_count(chunk);
    format->bytes = format->elements * (int64_t)H5Tget_size(type);
    format->precision = H5Tget_class(type) == H5T_COMPOUND ? 1 : (int64_t)H5Tget_precision(type);
    format->skips_edges = options != 0;
    return true;
}

// Whatever cannot be opened or understood is left for the read to report. `box` may be NULL.
static Status check_index(const char *holder, const char *place, const Box *box, Error *error) {
    SCOPED_HANDLES Handles handles = {0};
    SCOPED_DESCRIPTOR int descriptor = open(holder, O_RDONLY | O_CLOEXEC);
    ChunkFormat format = {descriptor};
    Shape chunk = {0};
    hid_t file = driver_open_apart(&handles, holder);
    hid_t object = file < 0 ? file : hdf5_keep(&handles, H5Dopen2(file, place, H5P_DEFAULT));
    ChunkTree tree = {descriptor};
    if (object < 0 || !describe_chunks(&handles, object, &format, &chunk) ||
        !driver_measure_file(&handles, file, &tree))
        return STATUS_OK;
    tree.rank = chunk.rank;
    (void)driver_find_chunk(object, tree.rank, (int64_t[SHAPE_MAX_RANK]){0}, &(ChunkPlace){0},
                            &tree.root);
    int64_t first = box ? box->corner[0] / chunk.sizes[0] * chunk.sizes[0] : 0;
    int64_t last = box ? box->corner[0] + (box->shape.sizes[0] - 1) * box->step[0] : INT64_MAX;
    ChunkPlace odd;
    if (tree.root == 0 || chunk_tree_all(&tree, first, last, has_possible_length, &format, &odd))
        return STATUS_OK;
    return error_set(error, STATUS_INVALID,
                     "cannot read %s:%s: it is damaged (the chunk at byte %" PRId64
                     " has the wrong length)",
                     holder, place, odd.offset);
}

Status chunk_lengths_check(const Dataset *dataset, const Box *box, Error *error) {
    if (dataset->is_chunked)
        TRY(check_index(dataset->holder, dataset->place, box, error));
    if (dataset->mask)
        TRY(check_index(dataset->holder, dataset->mask, box, error));
    LIST_EACH(source, dataset->chunked_sources) {
        if (!source->is_checked)
            TRY(check_index(source->holder, source->place, NULL, error));
        source->is_checked = true;
    }
    return STATUS_OK;
}
