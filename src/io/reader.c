// Reading a dataset's elements.
#include "base/numbers.h"
#include "io/conventions.h"
#include "io/file_box.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define TILE_BYTES (32 * MIB)

Status dataset_check_unchanged(const Dataset *dataset, Error *error) {
    const struct stat *then = &dataset->named;
    struct stat now;
    if (stat(dataset->file, &now) != 0 || !same_file(&now, then) || now.st_size != then->st_size ||
        now.st_mtim.tv_sec != then->st_mtim.tv_sec || now.st_mtim.tv_nsec != then->st_mtim.tv_nsec)
        return error_set(error, STATUS_INVALID, "%s changed during the run", dataset->file);
    return STATUS_OK;
}

Status dataset_open_raw(const Dataset *dataset, int *descriptor, Error *error) {
    *descriptor = open(dataset->file, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0)
        return error_from_errno(error, STATUS_INVALID, "cannot open %s", dataset->file);
    return STATUS_OK;
}

Status dataset_read_raw(const Dataset *dataset, int descriptor, const Runs *runs, int64_t offset,
                        int64_t length, void *bytes, Error *error) {
    if (file_box_read(&(FileBox){descriptor, dataset->raw_offset, *runs}, offset, length, bytes))
        return STATUS_OK;
    if (errno == ENODATA)
        return error_set(error, STATUS_INVALID, "%s ends within %s: it is truncated", dataset->file,
                         dataset->name);
    return error_from_errno(error, STATUS_MACHINE, "cannot read %s:%s", dataset->file,
                            dataset->name);
}

typedef struct Reader {
    const Dataset *dataset;
    hid_t object, type, space, transfer;
    Box box; // with one axis at least
    // The dataset is cut into tiles of these sizes, from that origin, and the box is read by those.
    int64_t tile[SHAPE_MAX_RANK], origin[SHAPE_MAX_RANK];
    char *elements;
    bool unsigned64, out_of_range;
    RegionSink sink;
    void *context;
} Reader;

// The most elements of the box that a tile holds.
static int64_t tile_elements(const Reader *reader) {
    const Box *box = &reader->box;
    int64_t elements = 1;
    for (int axis = 0; axis < box->shape.rank; axis++)
        elements *= smaller(divide_up(reader->tile[axis], box->step[axis]), box->shape.sizes[axis]);
    return elements;
}

// Whole chunks, since cutting one means decoding it again, and whole rows as far as they fit.
static bool choose_tile(Reader *reader, hid_t creation) {
    const Box *box = &reader->box;
    hsize_t chunk[H5S_MAX_RANK];
    bool chunked = H5Pget_layout(creation) == H5D_CHUNKED;
    if (chunked && H5Pget_chunk(creation, H5S_MAX_RANK, chunk) != box->shape.rank)
        return false;
    for (int axis = 0; axis < box->shape.rank; axis++) {
        int64_t unit = chunked ? (int64_t)chunk[axis] : 1;
        reader->tile[axis] = round_up(box->step[axis], unit);
        reader->origin[axis] = box->corner[axis] / unit * unit;
    }
    for (int axis = box->shape.rank - 1; axis >= 0; axis--) {
        int64_t times = TILE_BYTES / (tile_elements(reader) * dtype_size(reader->dataset->dtype));
        reader->tile[axis] *=
            clamp(times, 1, divide_up(box->whole.sizes[axis], reader->tile[axis]));
    }
    return true;
}

// How many of the box's indices on an axis, from this one on, are in one tile.
static int64_t tile_reach(const Reader *reader, int axis, int64_t index) {
    const Box *box = &reader->box;
    int64_t within =
        (box->corner[axis] + index * box->step[axis] - reader->origin[axis]) % reader->tile[axis];
    return smaller(divide_up(reader->tile[axis] - within, box->step[axis]),
                   box->shape.sizes[axis] - index);
}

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

// Hands over a part of the box.
static Status deliver(Reader *reader, const Box *part, Error *error) {
    int64_t size = dtype_size(reader->dataset->dtype);
    Runs runs = runs_of_box(part, size);
    for (int64_t done = 0, bytes = shape_count(&part->shape) * size; done < bytes;) {
        Region region = runs_region(&runs, done, bytes - done);
        TRY(reader->sink(reader->context, reader->elements + done, region, error));
        done += region_bytes(region);
    }
    return STATUS_OK;
}

static Status read_tile(Reader *reader, const int64_t *corner, Error *error) {
    const Dataset *dataset = reader->dataset;
    const Box *box = &reader->box;
    Box part = box_whole(&box->shape);
    hsize_t start[SHAPE_MAX_RANK];
    hsize_t stride[SHAPE_MAX_RANK];
    hsize_t count[SHAPE_MAX_RANK];
    for (int axis = 0; axis < box->shape.rank; axis++) {
        part.corner[axis] = corner[axis];
        part.shape.sizes[axis] = tile_reach(reader, axis, corner[axis]);
        start[axis] = (hsize_t)box->corner[axis] + (hsize_t)corner[axis] * (hsize_t)box->step[axis];
        stride[axis] = (hsize_t)box->step[axis];
        count[axis] = (hsize_t)part.shape.sizes[axis];
    }
    // Where a dataset has no fill value, the library leaves unwritten parts as they were.
    int64_t elements = shape_count(&part.shape);
    memset(reader->elements, 0, (size_t)(elements * dtype_size(dataset->dtype)));
    Handles handles = {0};
    hid_t memory = hdf5_dataspace(&handles, &part.shape);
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
        return error_set(error, STATUS_INVALID, "%s:%s holds a value that does not fit in %s",
                         dataset->file, dataset->name, dtype_names[dataset->dtype]);
    if (!read)
        return hdf5_error(error, STATUS_INVALID, "cannot read %s:%s", dataset->file, dataset->name);
    for (int64_t i = 0; dataset->dtype == DTYPE_BOOL && i < elements; i++)
        reader->elements[i] = (char)(reader->elements[i] != 0);
    return deliver(reader, &part, error);
}

static Status read_tiles(Reader *reader, Error *error) {
    const Shape *shape = &reader->box.shape;
    int64_t corner[SHAPE_MAX_RANK] = {0};
    while (corner[0] < shape->sizes[0]) {
        TRY(read_tile(reader, corner, error));
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            corner[axis] += tile_reach(reader, axis, corner[axis]);
            if (corner[axis] < shape->sizes[axis] || axis == 0)
                break;
            corner[axis] = 0;
        }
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
        H5Pset_type_conv_cb(reader->transfer, refuse_out_of_range, reader) < 0 ||
        !choose_tile(reader, hdf5_keep(handles, H5Dget_create_plist(reader->object))))
        return hdf5_error(error, STATUS_INVALID, "cannot read the header of %s:%s", dataset->file,
                          dataset->name);
    reader->elements = malloc((size_t)(tile_elements(reader) * dtype_size(dataset->dtype)));
    return reader->elements ? read_tiles(reader, error) : error_out_of_memory(error);
}

Status dataset_read_regions(const Dataset *dataset, const Box *box, RegionSink sink, void *context,
                            Error *error) {
    hdf5_lock();
    hdf5_start();
    Shape whole = dataset->shape.rank ? dataset->shape : shape_vector(1);
    Reader reader = {.dataset = dataset,
                     .box = box && box->shape.rank ? *box : box_whole(&whole),
                     .sink = sink,
                     .context = context};
    Handles handles = {0};
    Status status = open_and_read(&handles, &reader, error);
    free(reader.elements);
    hdf5_close_all(&handles);
    hdf5_unlock();
    return status;
}
