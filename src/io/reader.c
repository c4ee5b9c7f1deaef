// Reading a dataset's elements.
#include "base/numbers.h"
#include "base/system.h"
#include "io/conventions.h"
#include "io/file_box.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define TILE_BYTES (32 * MIB)

Status dataset_check_unchanged(const Dataset *dataset, Error *error) {
    if (system_path_changed(dataset->file, &dataset->named))
        return error_set(error, STATUS_INVALID, "%s changed during the run", dataset->file);
    return STATUS_OK;
}

Status dataset_open_raw(const Dataset *dataset, int *descriptor, Error *error) {
    *descriptor = open(dataset->file, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0)
        return error_from_errno(error, STATUS_INVALID, "cannot open %s", dataset->file);
    return STATUS_OK;
}

Status dataset_read_failure(const Dataset *dataset, Error *error) {
    if (errno == ENODATA)
        return error_set(error, STATUS_INVALID, "%s ends within %s: it is truncated", dataset->file,
                         dataset->name);
    return error_from_errno(error, STATUS_MACHINE, "cannot read %s:%s", dataset->file,
                            dataset->name);
}

static Status refuse_value(const Dataset *dataset, Error *error) {
    return error_set(error, STATUS_INVALID, "%s:%s holds a value that does not fit in %s",
                     dataset->file, dataset->name, dtype_names[dataset->dtype]);
}

Status dataset_decode(const Dataset *dataset, void *elements, int64_t count, Error *error) {
    return encoding_decode(dataset->encoding, dataset->dtype, elements, count)
               ? STATUS_OK
               : refuse_value(dataset, error);
}

Status dataset_read_raw(const Dataset *dataset, int descriptor, const Box *box, int64_t offset,
                        int64_t length, void *bytes, Error *error) {
    int64_t size = dtype_size(dataset->dtype);
    int64_t stored = dataset->encoding.size;
    FileBox source = {descriptor, dataset->raw_offset, runs_of_box(box, stored)};
    if (!file_box_read(&source, offset / size * stored, length / size * stored, bytes))
        return dataset_read_failure(dataset, error);
    return dataset_decode(dataset, bytes, length / size, error);
}

Status dataset_deliver(const Dataset *dataset, const Tile *tile, const void *elements,
                       RegionSink sink, void *context, Error *error) {
    int64_t size = dtype_size(dataset->dtype);
    Runs runs = runs_of_box(&tile->in_box, size);
    for (int64_t done = 0, bytes = shape_count(&tile->in_box.shape) * size; done < bytes;) {
        Region region = runs_region(&runs, done, bytes - done);
        TRY(sink(context, (const char *)elements + done, region, error));
        done += region_bytes(region);
    }
    return STATUS_OK;
}

typedef struct Reader {
    const Dataset *dataset;
    hid_t object, type, space, transfer;
    Tiling tiling;
    char *elements;
    bool unsigned64, out_of_range;
    RegionSink sink;
    void *context;
} Reader;

// Left alone, the library clamps what does not fit.
static H5T_conv_ret_t refuse_out_of_range(H5T_conv_except_t exception, hid_t from, hid_t to,
                                          void *source, void *target, void *context) {
    (void)from;
    (void)to;
    (void)source;
    (void)target;
    if (exception != H5T_CONV_EXCEPT_RANGE_HI && exception != H5T_CONV_EXCEPT_RANGE_LOW)
        return H5T_CONV_UNHANDLED;
    ((Reader *)context)->out_of_range = true;
    return H5T_CONV_ABORT;
}

static Status read_tile(Reader *reader, const Tile *tile, Error *error) {
    const Dataset *dataset = reader->dataset;
    const Box *box = &tile->in_dataset;
    hsize_t start[SHAPE_MAX_RANK];
    hsize_t stride[SHAPE_MAX_RANK];
    hsize_t count[SHAPE_MAX_RANK];
    for (int axis = 0; axis < box->shape.rank; axis++) {
        start[axis] = (hsize_t)box->corner[axis];
        stride[axis] = (hsize_t)box->step[axis];
        count[axis] = (hsize_t)box->shape.sizes[axis];
    }
    // Where a dataset has no fill value, the library leaves unwritten parts as they were.
    int64_t elements = shape_count(&box->shape);
    memset(reader->elements, 0, (size_t)(elements * dtype_size(dataset->dtype)));
    Handles handles = {0};
    hid_t memory = hdf5_dataspace(&handles, &box->shape);
    bool read =
        memory >= 0 &&
        (dataset->shape.rank == 0 ||
         H5Sselect_hyperslab(reader->space, H5S_SELECT_SET, start, stride, count, NULL) >= 0) &&
        H5Dread(reader->object, reader->type, memory, reader->space, reader->transfer,
                reader->elements) >= 0;
    hdf5_close_all(&handles);
    for (int64_t i = 0; reader->unsigned64 && i < elements; i++)
        reader->out_of_range |= ((const int64_t *)(void *)reader->elements)[i] < 0;
    if (reader->out_of_range)
        return refuse_value(dataset, error);
    if (!read)
        return hdf5_error(error, STATUS_INVALID, "cannot read %s:%s", dataset->file, dataset->name);
    for (int64_t i = 0; dataset->dtype == DTYPE_BOOL && i < elements; i++)
        reader->elements[i] = (char)(reader->elements[i] != 0);
    return dataset_deliver(dataset, tile, reader->elements, reader->sink, reader->context, error);
}

static Status read_tiles(Reader *reader, Error *error) {
    for (int64_t index = 0; index < reader->tiling.count; index++) {
        Tile tile = tiling_tile(&reader->tiling, index);
        TRY(read_tile(reader, &tile, error));
    }
    return STATUS_OK;
}

static Status open_and_read(Handles *handles, Reader *reader, Error *error) {
    const Dataset *dataset = reader->dataset;
    TRY(dataset_check_unchanged(dataset, error));
    hid_t file = hdf5_open_to_read(handles, dataset->file);
    reader->object =
        file < 0 ? file : hdf5_keep(handles, H5Dopen2(file, dataset->name, H5P_DEFAULT));
    if (reader->object < 0)
        return hdf5_error(error, STATUS_INVALID, "cannot open %s:%s", dataset->file, dataset->name);
    hid_t stored = hdf5_keep(handles, H5Dget_type(reader->object));
    // Between integers of one size and two byte orders, the library may overlook the sign.
    reader->unsigned64 = dataset->dtype == DTYPE_INT64 && H5Tget_sign(stored) == H5T_SGN_NONE;
    reader->type = reader->unsigned64 ? H5T_NATIVE_UINT64
                                      : conventions_memory_type(handles, stored, dataset->dtype);
    reader->space = hdf5_keep(handles, H5Dget_space(reader->object));
    reader->transfer = hdf5_keep(handles, H5Pcreate(H5P_DATASET_XFER));
    if (reader->type < 0 || reader->space < 0 ||
        H5Pset_type_conv_cb(reader->transfer, refuse_out_of_range, reader) < 0)
        return hdf5_error(error, STATUS_INVALID, "cannot read the header of %s:%s", dataset->file,
                          dataset->name);
    reader->elements = malloc((size_t)(reader->tiling.most_elements * dtype_size(dataset->dtype)));
    return reader->elements ? read_tiles(reader, error) : error_out_of_memory(error);
}

Status dataset_read_regions(const Dataset *dataset, const Box *box, RegionSink sink, void *context,
                            Error *error) {
    hdf5_lock();
    hdf5_start();
    Shape shape = dataset->shape.rank ? dataset->shape : shape_vector(1);
    Box whole = box_whole(&shape);
    Reader reader = {.dataset = dataset,
                     .tiling = tiling_new(box && box->shape.rank ? box : &whole, &dataset->chunk,
                                          TILE_BYTES / dataset_chunk_bytes(dataset)),
                     .sink = sink,
                     .context = context};
    Handles handles = {0};
    Status status = open_and_read(&handles, &reader, error);
    free(reader.elements);
    hdf5_close_all(&handles);
    hdf5_unlock();
    return status;
}
