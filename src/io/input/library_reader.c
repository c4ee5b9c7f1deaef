// Reading any dataset through its library, and the errors for values that are missing or do
// not fit, which every way of reading shares.
#include "base/numbers.h"
#include "base/system.h"
#include "io/input/chunk_lengths.h"
#include "io/input/coverage.h"
#include "io/input/driver.h"
#include "io/input/formats.h"
#include "io/input/parts.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TILE_BYTES (32 * MIB)

// Limits the counting of missing values, so that their error does not take minutes.
#define MOST_COUNTED_ELEMENTS (INT64_C(1) << 28)

typedef struct LibraryReader {
    const Dataset *dataset;
    hid_t object, type, space, transfer;
    Tile band;     // what is read with one opening of the dataset
    Tiling tiling; // of the band
    hid_t mask;    // if the dataset has one
    char *elements;
    uint8_t *masked; // a flag for each of those, if the dataset has a mask or gaps, or is short
    bool is_bytes, unsigned64, out_of_range;
    int64_t done, missing; // elements
    RegionSink sink;       // NULL to count the missing ones
    void *context;
} LibraryReader;

static Status refuse_value(const Dataset *dataset, Error *error) {
    return error_set(error, STATUS_INVALID, "%s holds a value that does not fit in %s",
                     dataset_title(dataset).message, dtype_names[dataset->dtype]);
}

// Between native types, the library takes an infinity to be out of range.
static bool is_infinite(hid_t type, const void *element) {
    double real = 0;
    long double extended = 0;
    if (H5Tequal(type, H5T_NATIVE_DOUBLE) > 0)
        memcpy(&real, element, sizeof real);
    else if (H5Tequal(type, H5T_NATIVE_LDOUBLE) > 0)
        memcpy(&extended, element, sizeof extended);
    return isinf(real) || isinf(extended);
}

// Left alone, the library clamps what does not fit.
static H5T_conv_ret_t refuse_out_of_range(H5T_conv_except_t exception, hid_t from, hid_t to,
                                          void *source, void *target, void *context) {
    (void)to;
    (void)target;
    if ((exception != H5T_CONV_EXCEPT_RANGE_HI && exception != H5T_CONV_EXCEPT_RANGE_LOW) ||
        is_infinite(from, source))
        return H5T_CONV_UNHANDLED;
    ((LibraryReader *)context)->out_of_range = true;
    return H5T_CONV_ABORT;
}

// The library gives fill values for a source that it fails to open, for whatever reason.
static Status check_driver(const Dataset *dataset, Error *error) {
    int cause = driver_take_failure();
    if (cause == 0)
        return STATUS_OK;
    // A file that shrinks while it is open fails a read too.
    TRY(dataset_check_unchanged(dataset, error));
    errno = cause;
    return error_from_errno(error, STATUS_MACHINE, "cannot read the files of %s:%s", dataset->file,
                            dataset->name);
}

static Status explain_failure(const Dataset *dataset, Error *error) {
    if (dataset->absent_filter)
        return hdf5_error(error, STATUS_INVALID,
                          "cannot read %s:%s, which needs the HDF5 filter %s; " STORAGE_PLUGIN_HINT,
                          dataset->file, dataset->name,
                          storage_filter_text(dataset->absent_filter).chars);
    return hdf5_error(error, STATUS_INVALID, "cannot read %s:%s", dataset->file, dataset->name);
}

// Does what the library's conversion has left. False if a value does not fit.
static bool finish_elements(LibraryReader *reader, int64_t count) {
    const Dataset *dataset = reader->dataset;
    if (reader->is_bytes || dataset->widened == DTYPE_BOOL)
        encoding_decode(encoding_of_bytes(dataset->widened), dataset->widened, reader->elements,
                        count);
    Wide fill =
        dataset->widened == DTYPE_BOOL ? scalar_bool(dataset->fill.integer).value : dataset->fill;
    for (int64_t i = 0; dataset->keeps_fill && i < count; i++)
        if (reader->masked[i])
            wide_store(&fill, 1, reader->elements + i * dtype_size(dataset->widened),
                       dataset->widened);
    if (dataset->packing)
        return packing_undo(dataset->packing, dataset->widened, dataset->dtype, reader->elements,
                            count, dataset->keeps_fill ? NULL : reader->masked, &reader->missing);
    return !reader->unsigned64 || encoding_decode((Encoding){8, false, WIDEN_UINT64}, DTYPE_INT64,
                                                  reader->elements, count);
}

static bool select_box(hid_t space, const Box *box) {
    hsize_t start[SHAPE_MAX_RANK];
    hsize_t stride[SHAPE_MAX_RANK];
    hsize_t count[SHAPE_MAX_RANK];
    for (int axis = 0; axis < box->shape.rank; axis++) {
        start[axis] = (hsize_t)box->corner[axis];
        stride[axis] = (hsize_t)box->step[axis];
        count[axis] = (hsize_t)box->shape.sizes[axis];
    }
    return H5Sselect_hyperslab(space, H5S_SELECT_SET, start, stride, count, NULL) >= 0;
}

// Flags the elements that `memory` selects as the mask does, or else as present.
static bool read_mask(const LibraryReader *reader, const Box *box, hid_t memory) {
    SCOPED_HANDLES Handles handles = {0};
    if (!reader->dataset->mask && reader->dataset->may_have_gaps)
        return coverage_clear_mapped(hdf5_keep(&handles, H5Dget_create_plist(reader->object)), box,
                                     reader->masked);
    if (!reader->dataset->mask)
        return H5Dfill(NULL, H5T_NATIVE_UINT8, reader->masked, H5T_NATIVE_UINT8, memory) >= 0;
    hid_t stored = hdf5_keep(&handles, H5Dget_type(reader->mask));
    return H5Dread(reader->mask, element_type_of_byte(stored), memory, reader->space, H5P_DEFAULT,
                   reader->masked) >= 0;
}

static bool read_elements(LibraryReader *reader, const Box *box) {
    const Dataset *dataset = reader->dataset;
    // Where a dataset has no fill value, the library leaves unwritten parts as they were.
    int64_t count = shape_count(&box->shape);
    memset(reader->elements, 0, (size_t)(count * dataset_decoding_bytes(dataset)));
    if (reader->masked)
        memset(reader->masked, dataset_is_short(dataset) || dataset->may_have_gaps, (size_t)count);
    Box written = dataset_written_part(dataset, box);
    if (shape_count(&written.shape) == 0)
        return true;
    Box in_memory = box_whole(&written.shape);
    SCOPED_HANDLES Handles handles = {0};
    hid_t memory = hdf5_dataspace(&handles, &box->shape);
    return memory >= 0 && (dataset->shape.rank == 0 || select_box(reader->space, &written)) &&
           (shape_equal(&written.shape, &box->shape) || select_box(memory, &in_memory)) &&
           H5Dread(reader->object, reader->type, memory, reader->space, reader->transfer,
                   reader->elements) >= 0 &&
           (!reader->masked || read_mask(reader, box, memory));
}

static Status read_widened(LibraryReader *reader, const Box *box, Error *error) {
    const Dataset *dataset = reader->dataset;
    if (dataset->is_foreign) {
        TRY(format_read(dataset, box, reader->elements, error));
        reader->out_of_range = !encoding_decode(dataset->encoding, dataset->widened,
                                                reader->elements, shape_count(&box->shape));
        return STATUS_OK;
    }
    bool read = read_elements(reader, box);
    TRY(check_driver(dataset, error));
    return read || reader->out_of_range ? STATUS_OK : explain_failure(dataset, error);
}

static Status read_tile(LibraryReader *reader, const Tile *tile, Error *error) {
    const Dataset *dataset = reader->dataset;
    int64_t elements = shape_count(&tile->in_dataset.shape);
    TRY(read_widened(reader, &tile->in_dataset, error));
    if (reader->out_of_range || !finish_elements(reader, elements))
        return refuse_value(dataset, error);
    reader->done += elements;
    if (!reader->sink || reader->missing > 0)
        return STATUS_OK;
    return dataset_deliver(dataset, tile, reader->elements, reader->sink, reader->context, error);
}

static bool has_read_enough(const LibraryReader *reader) {
    return reader->sink ? reader->missing > 0 : reader->done >= MOST_COUNTED_ELEMENTS;
}

static Status read_tiles(LibraryReader *reader, Error *error) {
    const Box *band = &reader->band.in_box;
    for (int64_t index = 0; index < reader->tiling.count && !has_read_enough(reader); index++) {
        Tile tile = tiling_tile(&reader->tiling, index);
        tile.in_box.whole = band->whole;
        for (int axis = 0; axis < band->shape.rank; axis++)
            tile.in_box.corner[axis] += band->corner[axis];
        TRY(read_tile(reader, &tile, error));
    }
    return STATUS_OK;
}

static bool open_datasets(Handles *handles, LibraryReader *reader) {
    const Dataset *dataset = reader->dataset;
    hid_t file = (dataset->is_virtual ? driver_open : hdf5_open_to_read)(handles, dataset->holder);
    if (file < 0)
        return false;
    hid_t access = hdf5_keep(handles, H5Pcreate(H5P_DATASET_ACCESS));
    if (access < 0 || (dataset->storage_is_beside && H5Pset_efile_prefix(access, "${ORIGIN}") < 0))
        return false;
    reader->object = hdf5_keep(handles, H5Dopen2(file, dataset->place, access));
    if (reader->object >= 0 && dataset->mask)
        reader->mask = hdf5_keep(handles, H5Dopen2(file, dataset->mask, access));
    return reader->object >= 0 && reader->mask >= 0;
}

static Status open_hdf5(Handles *handles, LibraryReader *reader, Error *error) {
    const Dataset *dataset = reader->dataset;
    bool opened = open_datasets(handles, reader);
    TRY(check_driver(dataset, error));
    if (!opened)
        return hdf5_error(error, STATUS_INVALID, "cannot open %s:%s", dataset->file, dataset->name);
    hid_t stored = hdf5_keep(handles, H5Dget_type(reader->object));
    // Between integers of one size and two byte orders, the library may overlook the sign.
    reader->unsigned64 = dataset->widened == DTYPE_INT64 && H5Tget_sign(stored) == H5T_SGN_NONE;
    reader->is_bytes = element_type_is_byte(stored, dataset->widened);
    reader->type = reader->unsigned64 ? H5T_NATIVE_UINT64
                                      : element_type_in_memory(handles, stored, dataset->widened);
    reader->space = hdf5_keep(handles, H5Dget_space(reader->object));
    reader->transfer = hdf5_keep(handles, H5Pcreate(H5P_DATASET_XFER));
    if (reader->type < 0 || reader->space < 0 ||
        H5Pset_type_conv_cb(reader->transfer, refuse_out_of_range, reader) < 0)
        return hdf5_error(error, STATUS_INVALID, "cannot read the header of %s:%s", dataset->file,
                          dataset->name);
    return STATUS_OK;
}

static Status open_and_read(Handles *handles, LibraryReader *reader, Error *error) {
    const Dataset *dataset = reader->dataset;
    if (!dataset->is_foreign)
        TRY(open_hdf5(handles, reader, error));
    int64_t most = reader->tiling.most_elements;
    int64_t bytes = most * dataset_decoding_bytes(dataset);
    bool has_flags = dataset->mask || dataset->may_have_gaps || dataset_is_short(dataset);
    reader->elements = malloc((size_t)(bytes + (has_flags ? most : 0)));
    if (!reader->elements)
        return error_out_of_memory(error);
    reader->masked = has_flags ? (uint8_t *)reader->elements + bytes : NULL;
    return read_tiles(reader, error);
}

static Status read_band(LibraryReader *reader, Tile band, Error *error) {
    const Dataset *dataset = reader->dataset;
    reader->band = band;
    reader->tiling =
        tiling_new(&band.in_dataset, &dataset->chunk, TILE_BYTES / dataset_chunk_bytes(dataset));
    SCOPED_HANDLES Handles handles = {0};
    Status status = open_and_read(&handles, reader, error);
    free(reader->elements);
    reader->elements = NULL;
    return status;
}

// The library keeps every source that it has read open until the virtual dataset is closed. So one
// that has more sources than memory allows is read in bands.
static Status read_box(LibraryReader *reader, const Box *box, Error *error) {
    const Dataset *dataset = reader->dataset;
    TRY(dataset_check_unchanged(dataset, error));
    Shape shape = dataset->shape.rank ? dataset->shape : shape_vector(1);
    Box whole = box_whole(&shape);
    box = box && box->shape.rank ? box : &whole;
    if (!dataset->is_foreign) {
        hdf5_start();
        driver_take_failure();
        TRY(chunk_lengths_check(dataset, box, error));
        TRY(check_driver(dataset, error));
    }
    int64_t most_sources = system_cache_bytes() / HDF5_FILE_BYTES;
    if (dataset->source_shape.rank == 0 || dataset->others.count <= most_sources)
        return read_band(reader, (Tile){box_whole(&box->shape), *box}, error);
    // Where the sources leave gaps, not every part of that shape is one.
    int64_t parts = shape_count(&shape) / shape_count(&dataset->source_shape);
    Tiling bands = tiling_new(box, &dataset->source_shape,
                              most_sources * larger(parts / dataset->others.count, 1));
    for (int64_t index = 0; index < bands.count && !has_read_enough(reader); index++)
        TRY(read_band(reader, tiling_tile(&bands, index), error));
    return STATUS_OK;
}

// Each way in which the dataset marks them, with ", " or ", or " before it.
static Label causes_text(const Dataset *dataset) {
    const Packing *packing = dataset->packing;
    Label label = {0};
    if (packing->mark_count > 0)
        label_append(&label, ", marked as %s%s",
                     packing_marks_text(packing, dataset->widened).chars,
                     packing->marks_unwritten ? ", which stands where a value was never written"
                     : packing->marks_r_na    ? ", which is NA in R"
                                              : "");
    if (packing->has_range)
        label_append(&label, ", %sstored outside the valid range of %s",
                     label.chars[0] ? "or " : "",
                     packing_range_text(packing, dataset->widened).chars);
    if (dataset->mask)
        label_append(&label, ", %sflagged in %s", label.chars[0] ? "or " : "", dataset->mask);
    if (dataset->may_have_gaps)
        label_append(&label, ", %smapped to no source", label.chars[0] ? "or " : "");
    if (dataset_is_short(dataset))
        label_append(&label, ", %sin records past the %s that were written",
                     label.chars[0] ? "or " : "", shape_text(&dataset->extent).chars);
    return label;
}

// Counts those of the whole dataset, so that the message does not depend on which thread met one
// first. It takes the library's lock for that.
static Status refuse_missing(const Dataset *dataset, Error *error) {
    Packing *packing = dataset->packing;
    Status status = STATUS_OK;
    hdf5_lock();
    if (packing->counted_among == 0) {
        LibraryReader reader = {.dataset = dataset};
        status = read_box(&reader, NULL, error);
        packing->counted = larger(reader.missing, 1);
        packing->counted_among = status == STATUS_OK ? reader.done : 0;
    }
    int64_t missing = packing->counted;
    int64_t among = packing->counted_among;
    hdf5_unlock();
    TRY(status);
    int64_t all = shape_count(&dataset->shape);
    return error_set(error, STATUS_INVALID,
                     "%s:%s has %s%" PRId64 " missing value%s (of %" PRId64
                     ")%s; give the input 'missing: nan', or a number to stand for them, or "
                     "'missing: keep' to use the stored numbers",
                     dataset->file, dataset->name, among < all ? "at least " : "", missing,
                     plural(missing), all, causes_text(dataset).chars);
}

Status dataset_read_regions(const Dataset *dataset, const Box *box, RegionSink sink, void *context,
                            Error *error) {
    LibraryReader reader = {.dataset = dataset, .sink = sink, .context = context};
    if (dataset->access == ACCESS_PARTS)
        return parts_read_regions(dataset, box, sink, context, error);
    if (!dataset->is_foreign)
        hdf5_lock();
    Status status = read_box(&reader, box, error);
    if (!dataset->is_foreign)
        hdf5_unlock();
    return status == STATUS_OK && reader.missing > 0 ? refuse_missing(dataset, error) : status;
}

Status dataset_decode(const Dataset *dataset, void *elements, int64_t count, Error *error) {
    int64_t missing = 0;
    if (!encoding_decode(dataset->encoding, dataset->widened, elements, count) ||
        (dataset->packing && !packing_undo(dataset->packing, dataset->widened, dataset->dtype,
                                           elements, count, NULL, &missing)))
        return refuse_value(dataset, error);
    return missing > 0 ? refuse_missing(dataset, error) : STATUS_OK;
}
