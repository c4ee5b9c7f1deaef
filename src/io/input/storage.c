// How a dataset's elements are stored, and so which way they can be read.
#include "base/numbers.h"
#include "base/system.h"
#include "io/input/codecs.h"
#include "io/input/probe.h"

// The readers take any chunk of the first size, and filtered ones up to the second if memory
// allows.
#define ORDINARY_CHUNK_BYTES (32 * MIB)
#define LARGEST_CHUNK_BYTES (512 * MIB)

// The library walks the whole index for each, so the rest are left to the read.
enum { CHUNKS_PROBED = 256 };

static const struct {
    int number;
    const char *name;
} filter_names[] = {
    {H5Z_FILTER_DEFLATE, "gzip"},
    {H5Z_FILTER_SHUFFLE, "shuffle"},
    {H5Z_FILTER_FLETCHER32, "fletcher32"},
    {H5Z_FILTER_SZIP, "szip"},
    {H5Z_FILTER_NBIT, "nbit"},
    {H5Z_FILTER_SCALEOFFSET, "scaleoffset"},
    {305, "lzo"},
    {307, "bzip2"},
    {LZF_FILTER_NUMBER, "lzf"},
    {BLOSC_FILTER_NUMBER, "blosc"},
    {LZ4_FILTER_NUMBER, "lz4"},
    {32008, "bitshuffle"},
    {32013, "zfp"},
    {ZSTD_FILTER_NUMBER, "zstd"},
    {32026, "blosc2"},
};

// NULL if it is none of those.
static const char *filter_name(int filter) {
    for (size_t i = 0; i < COUNT_OF(filter_names); i++)
        if (filter_names[i].number == filter)
            return filter_names[i].name;
    return NULL;
}

Label storage_filter_text(int filter) {
    Label label = label_format("%d", filter);
    if (filter_name(filter))
        label_append(&label, " (%s)", filter_name(filter));
    return label;
}

static H5Z_filter_t filter_at(hid_t creation, int index) {
    return H5Pget_filter2(creation, (unsigned)index, NULL, NULL, NULL, 0, NULL, NULL);
}

// A chunk that a filter could not shrink is stored without it, and can be read without it.
static bool check_filter(HeaderProbe *probe, int index) {
    H5Z_filter_t filter = filter_at(probe->creation, index);
    if (filter < 0 || !codec_load(filter))
        return probe_fail(probe);
    if (H5Zfilter_avail(filter) > 0)
        return true;
    probe->dataset->absent_filter = filter;
    hsize_t chunks = 0;
    bool is_skipped = H5Dget_num_chunks(probe->object, probe->space, &chunks) >= 0;
    for (hsize_t i = 0; is_skipped && i < chunks && i < CHUNKS_PROBED; i++) {
        hsize_t corner[H5S_MAX_RANK];
        unsigned skipped = 0;
        is_skipped = H5Dget_chunk_info(probe->object, probe->space, i, corner, &skipped,
                                       &(haddr_t){0}, &(hsize_t){0}) >= 0 &&
                     (skipped >> index & 1);
    }
    if (is_skipped)
        return true;
    probe_hint(probe, STORAGE_PLUGIN_HINT);
    return probe_refuse(probe, "needs the HDF5 filter %s, which is missing",
                        storage_filter_text(filter).chars);
}

bool storage_check_filters(HeaderProbe *probe) {
    int count = H5Pget_nfilters(probe->creation);
    bool may_shrink = false;
    for (int i = 0; i < count; i++) {
        if (!check_filter(probe, i))
            return false;
        H5Z_filter_t filter = filter_at(probe->creation, i);
        if (may_shrink && filter == LZF_FILTER_NUMBER)
            codec_allow_short_chunks();
        may_shrink |= filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32;
    }
    return count >= 0 || probe_fail(probe);
}

// Types are compared whole, so one with padding or an odd precision is never taken for a plain one.
static Encoding find_encoding(hid_t type, DType dtype) {
    SCOPED_HANDLES Handles handles = {0};
    hid_t memory = element_type_in_memory(&handles, type, dtype);
    if (H5Tget_class(type) == H5T_ENUM && H5Tget_size(type) == 1 && dtype != DTYPE_BOOL)
        type = hdf5_keep(&handles, H5Tget_super(type));
    int64_t size = (int64_t)H5Tget_size(type);
    if (element_type_is_byte(type, dtype))
        return H5Tget_precision(type) == 8 ? encoding_of_bytes(dtype) : (Encoding){0};
    if (H5Tequal(type, memory) > 0)
        return (Encoding){size, false, dtype == DTYPE_BOOL ? WIDEN_BOOL : WIDEN_NOTHING};
    H5T_order_t order = H5Tget_order(type);
    H5T_order_t native = H5Tget_order(H5T_NATIVE_INT);
    hid_t reordered = hdf5_keep(&handles, H5Tcopy(type));
    if (dtype == DTYPE_BOOL || (order != H5T_ORDER_LE && order != H5T_ORDER_BE) || reordered < 0 ||
        H5Tset_order(reordered, native) < 0)
        return (Encoding){0};
    const struct {
        hid_t type;
        Widening widening;
    } known[] = {
        {memory, WIDEN_NOTHING},
        {H5T_NATIVE_INT8, WIDEN_INT8},
        {H5T_NATIVE_UINT8, WIDEN_UINT8},
        {H5T_NATIVE_INT16, WIDEN_INT16},
        {H5T_NATIVE_UINT16, WIDEN_UINT16},
        {H5T_NATIVE_UINT32, WIDEN_UINT32},
        {H5T_NATIVE_UINT64, WIDEN_UINT64},
        {hdf5_element_type(&handles, DTYPE_FLOAT16), WIDEN_FLOAT16},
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

static bool find_pipeline(hid_t creation, Dataset *dataset) {
    // The one option leaves chunks at the edges unfiltered, with no mark on them.
    unsigned options = 0;
    int count = H5Pget_nfilters(creation);
    if (count < 0 || count > PIPELINE_MAX_FILTERS || H5Pget_chunk_opts(creation, &options) < 0 ||
        options != 0)
        return false;
    for (int i = 0; i < count; i++) {
        unsigned shuffled_bytes = 0;
        size_t parameters = 1;
        int filter = H5Pget_filter2(creation, (unsigned)i, NULL, &parameters, &shuffled_bytes, 0,
                                    NULL, NULL);
        bool can_undo = filter == H5Z_FILTER_DEFLATE || codec_of(filter) ||
                        filter == H5Z_FILTER_FLETCHER32 ||
                        (filter == H5Z_FILTER_SHUFFLE && parameters == 1 &&
                         shuffled_bytes == dataset->encoding.size);
        if (!can_undo)
            return false;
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

// Each reader holds up to three chunks. The library reads a part of an unfiltered one by itself.
static bool suits_readers(const Dataset *dataset) {
    int64_t bytes = dataset_chunk_bytes(dataset);
    return bytes <= ORDINARY_CHUNK_BYTES ||
           (dataset->pipeline.count > 0 && bytes <= LARGEST_CHUNK_BYTES &&
            3 * bytes * smaller(system_core_count(), DATASET_MAX_READERS) <= system_cache_bytes());
}

bool storage_describe(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    hid_t creation = probe->creation;
    H5D_layout_t layout = H5Pget_layout(creation);
    int external_count = H5Pget_external_count(creation);
    if (layout == H5D_LAYOUT_ERROR || external_count < 0 || !find_chunk(creation, layout, dataset))
        return problem_set(probe->problem, "cannot read the layout of %s:%s", dataset->file,
                           dataset->name);
    dataset->encoding = find_encoding(probe->type, dataset->widened);
    // The packing looks at the sign itself, since a number past int64 may mean "missing".
    if (dataset->packing && dataset->encoding.widening == WIDEN_UINT64)
        dataset->encoding.widening = WIDEN_NOTHING;
    dataset->access = ACCESS_LIBRARY;
    if (dataset->encoding.size == 0 || external_count > 0 || dataset->mask)
        return true;
    if (layout == H5D_CONTIGUOUS && dataset_decodes_in_place(dataset) &&
        !dataset_is_short(dataset) && find_raw_offset(probe->object, dataset))
        dataset->access = ACCESS_RAW;
    if (layout == H5D_CHUNKED && find_pipeline(creation, dataset) && suits_readers(dataset))
        dataset->access = ACCESS_CHUNKS;
    return true;
}

Label storage_text(const HeaderProbe *probe) {
    hid_t creation = probe->creation;
    H5D_layout_t layout = H5Pget_layout(creation);
    Label label = {0};
    if (layout == H5D_CHUNKED)
        label_append(&label, "chunks of %s", shape_text(&probe->dataset->chunk).chars);
    else
        label_append(&label, "%s",
                     layout == H5D_VIRTUAL                 ? "virtual"
                     : layout == H5D_COMPACT               ? "compact"
                     : H5Pget_external_count(creation) > 0 ? "external"
                                                           : "contiguous");
    for (int i = 0; layout == H5D_CHUNKED && i < H5Pget_nfilters(creation); i++) {
        H5Z_filter_t filter = filter_at(creation, i);
        if (filter_name(filter))
            label_append(&label, ", %s", filter_name(filter));
        else
            label_append(&label, ", filter %d", filter);
    }
    return label;
}
