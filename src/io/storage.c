#include "io/storage.h"

#include "base/numbers.h"
#include "io/conventions.h"

// Every reader holds up to three chunks.
#define LARGEST_CHUNK_BYTES (32 * MIB)

static hid_t float16_type(Handles *handles) {
    hid_t type = hdf5_keep(handles, H5Tcopy(H5T_NATIVE_FLOAT));
    bool made = type >= 0 && H5Tset_fields(type, 15, 10, 5, 0, 10) >= 0 &&
                H5Tset_size(type, 2) >= 0 && H5Tset_ebias(type, 15) >= 0;
    return made ? type : H5I_INVALID_HID;
}

// Types are compared whole, so one with padding or an odd precision is never taken for a plain one.
static Encoding find_encoding(Handles *handles, hid_t type, DType dtype) {
    hid_t memory = conventions_memory_type(handles, type, dtype);
    int64_t size = (int64_t)H5Tget_size(type);
    if (H5Tequal(type, memory) > 0)
        return (Encoding){size, false, dtype == DTYPE_BOOL ? WIDEN_BOOL : WIDEN_NOTHING};
    H5T_order_t order = H5Tget_order(type);
    H5T_order_t native = H5Tget_order(H5T_NATIVE_INT);
    hid_t reordered = hdf5_keep(handles, H5Tcopy(type));
    if (dtype == DTYPE_BOOL || (order != H5T_ORDER_LE && order != H5T_ORDER_BE) || reordered < 0 ||
        H5Tset_order(reordered, native) < 0)
        return (Encoding){0};
    const struct {
        hid_t type;
        Widening widening;
    } known[] = {
        {memory, WIDEN_NOTHING},           {H5T_NATIVE_INT8, WIDEN_INT8},
        {H5T_NATIVE_UINT8, WIDEN_UINT8},   {H5T_NATIVE_INT16, WIDEN_INT16},
        {H5T_NATIVE_UINT16, WIDEN_UINT16}, {H5T_NATIVE_UINT32, WIDEN_UINT32},
        {H5T_NATIVE_UINT64, WIDEN_UINT64}, {float16_type(handles), WIDEN_FLOAT16},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (H5Tequal(reordered, known[i].type) > 0)
            return (Encoding){size, order != native, known[i].widening};
    return (Encoding){0};
}

static bool find_raw_offset(hid_t object, Dataset *dataset) {
    H5D_space_status_t allocation = H5D_SPACE_STATUS_ERROR;
    hsize_t bytes = (hsize_t)shape_count(&dataset->shape) * (hsize_t)dataset->encoding.size;
    // Behind a user block, storage that is not allocated has a plausible but wrong offset.
    if (H5Dget_space_status(object, &allocation) < 0 || allocation != H5D_SPACE_STATUS_ALLOCATED ||
        H5Dget_storage_size(object) != bytes)
        return false;
    haddr_t offset = H5Dget_offset(object);
    dataset->raw_offset = (int64_t)offset;
    return offset != HADDR_UNDEF;
}

// FILTER_KINDS for one that is left to the library.
static Filter find_filter(hid_t creation, int index, int64_t element_bytes) {
    unsigned value = 0;
    size_t count = 1;
    switch (H5Pget_filter2(creation, (unsigned)index, NULL, &count, &value, 0, NULL, NULL)) {
    case H5Z_FILTER_SHUFFLE:
        return count == 1 && value == element_bytes ? FILTER_SHUFFLE : FILTER_KINDS;
    case H5Z_FILTER_DEFLATE:
        return FILTER_GZIP;
    case H5Z_FILTER_FLETCHER32:
        return FILTER_FLETCHER32;
    default:
        return FILTER_KINDS;
    }
}

static bool find_pipeline(hid_t creation, Dataset *dataset) {
    // The one option leaves chunks at the edges unfiltered, with no mark on them.
    unsigned options = 0;
    int count = H5Pget_nfilters(creation);
    if (count < 0 || H5Pget_chunk_opts(creation, &options) < 0 || options != 0)
        return false;
    bool seen[FILTER_KINDS] = {0};
    for (int i = 0; i < count; i++) {
        Filter filter = find_filter(creation, i, dataset->encoding.size);
        if (filter == FILTER_KINDS || seen[filter])
            return false;
        seen[filter] = true;
        dataset->pipeline.filters[dataset->pipeline.count++] = filter;
    }
    return true;
}

static bool find_chunk(hid_t creation, H5D_layout_t layout, Dataset *dataset) {
    hsize_t sizes[H5S_MAX_RANK];
    int rank = dataset->shape.rank;
    bool chunked = layout == H5D_CHUNKED;
    if (chunked && (rank == 0 || H5Pget_chunk(creation, H5S_MAX_RANK, sizes) != rank))
        return false;
    dataset->chunk = shape_vector(1);
    dataset->chunk.rank = rank ? rank : 1;
    for (int axis = 0; axis < rank; axis++)
        dataset->chunk.sizes[axis] = chunked ? (int64_t)sizes[axis] : 1;
    return shape_is_countable(&dataset->chunk) && shape_count(&dataset->chunk) > 0;
}

bool storage_describe(hid_t object, hid_t creation, hid_t type, Dataset *dataset) {
    H5D_layout_t layout = H5Pget_layout(creation);
    if (layout == H5D_LAYOUT_ERROR || !find_chunk(creation, layout, dataset))
        return false;
    Handles handles = {0};
    dataset->encoding = find_encoding(&handles, type, dataset->dtype);
    hdf5_close_all(&handles);
    dataset->access = ACCESS_LIBRARY;
    if (dataset->encoding.size == 0 || !same_file(&dataset->named, &dataset->holder))
        return true;
    if (layout == H5D_CONTIGUOUS && find_raw_offset(object, dataset))
        dataset->access = ACCESS_RAW;
    if (layout == H5D_CHUNKED && dataset_chunk_bytes(dataset) <= LARGEST_CHUNK_BYTES &&
        find_pipeline(creation, dataset))
        dataset->access = ACCESS_CHUNKS;
    return true;
}
