// Reading a dataset's elements.
#include "base/numbers.h"
#include "base/system.h"
#include "io/conventions.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define BOX_BYTES (32 * MIB)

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

Status dataset_read_raw(const Dataset *dataset, int descriptor, int64_t offset, int64_t length,
                        void *bytes, Error *error) {
    if (system_read_at(descriptor, bytes, length, dataset->raw_offset + offset))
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
    Shape shape; // with one axis at least
    Shape box;
    char *elements;
    bool unsigned64, out_of_range;
    RegionSink sink;
    void *context;
} Reader;

// Whole chunks, since cutting one means decoding it again, and whole rows as far as they fit.
static bool choose_box(Reader *reader, hid_t creation) {
    hsize_t chunk[H5S_MAX_RANK];
    bool chunked = H5Pget_layout(creation) == H5D_CHUNKED;
    if (chunked && H5Pget_chunk(creation, H5S_MAX_RANK, chunk) != reader->shape.rank)
        return false;
    Shape *box = &reader->box;
    *box = reader->shape;
    for (int axis = 0; axis < box->rank; axis++)
        box->sizes[axis] = chunked ? smaller((int64_t)chunk[axis], box->sizes[axis]) : 1;
    for (int axis = box->rank - 1; axis >= 0; axis--) {
        int64_t times = BOX_BYTES / (shape_count(box) * dtype_size(reader->dataset->dtype));
        box->sizes[axis] = smaller(box->sizes[axis] * larger(times, 1), reader->shape.sizes[axis]);
    }
    return true;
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

// Hands over a box as planes, each of which is one region.
static Status deliver(Reader *reader, const int64_t *corner, const Shape *box, Error *error) {
    View whole = view_dense(reader->dataset->dtype, &reader->shape, ORDER_ROW);
    int64_t size = dtype_size(whole.dtype);
    int run_axis = box->rank - 1;
    while (run_axis > 0 && box->sizes[run_axis] == whole.shape.sizes[run_axis])
        run_axis--;
    Region region = {.width = box->sizes[run_axis] * whole.strides[run_axis] * size,
                     .height = run_axis > 0 ? box->sizes[run_axis - 1] : 1};
    region.pitch = run_axis > 0 ? whole.strides[run_axis - 1] * size : region.width;
    int64_t planes = shape_count(box) * size / (region.width * region.height);
    for (int64_t plane = 0; plane < planes; plane++) {
        region.offset = 0;
        for (int64_t axis = box->rank - 1, rest = plane; axis >= 0; axis--) {
            int64_t extent = axis < run_axis - 1 ? box->sizes[axis] : 1;
            region.offset += (corner[axis] + rest % extent) * whole.strides[axis] * size;
            rest /= extent;
        }
        TRY(reader->sink(reader->context, reader->elements + plane * region.width * region.height,
                         region, error));
    }
    return STATUS_OK;
}

static Status read_box(Reader *reader, const int64_t *corner, Error *error) {
    const Dataset *dataset = reader->dataset;
    Shape box = reader->box;
    hsize_t start[SHAPE_MAX_RANK];
    hsize_t count[SHAPE_MAX_RANK];
    for (int axis = 0; axis < box.rank; axis++) {
        box.sizes[axis] = smaller(box.sizes[axis], reader->shape.sizes[axis] - corner[axis]);
        start[axis] = (hsize_t)corner[axis];
        count[axis] = (hsize_t)box.sizes[axis];
    }
    // Where a dataset has no fill value, the library leaves unwritten parts as they were.
    int64_t elements = shape_count(&box);
    memset(reader->elements, 0, (size_t)(elements * dtype_size(dataset->dtype)));
    Handles handles = {0};
    hid_t memory = hdf5_dataspace(&handles, &box);
    bool read = memory >= 0 &&
                (dataset->shape.rank == 0 || H5Sselect_hyperslab(reader->space, H5S_SELECT_SET,
                                                                 start, NULL, count, NULL) >= 0) &&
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
    return deliver(reader, corner, &box, error);
}

static Status read_boxes(Reader *reader, Error *error) {
    int64_t corner[SHAPE_MAX_RANK] = {0};
    while (corner[0] < reader->shape.sizes[0]) {
        TRY(read_box(reader, corner, error));
        int axis = reader->shape.rank - 1;
        for (; (corner[axis] += reader->box.sizes[axis]) >= reader->shape.sizes[axis] && axis > 0;
             axis--)
            corner[axis] = 0;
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
        !choose_box(reader, hdf5_keep(handles, H5Dget_create_plist(reader->object))))
        return hdf5_error(error, STATUS_INVALID, "cannot read the header of %s:%s", dataset->file,
                          dataset->name);
    reader->elements = malloc((size_t)(shape_count(&reader->box) * dtype_size(dataset->dtype)));
    return reader->elements ? read_boxes(reader, error) : error_out_of_memory(error);
}

Status dataset_read_regions(const Dataset *dataset, RegionSink sink, void *context, Error *error) {
    hdf5_start();
    Reader reader = {.dataset = dataset,
                     .shape = dataset->shape.rank ? dataset->shape : shape_vector(1),
                     .sink = sink,
                     .context = context};
    Handles handles = {0};
    Status status = open_and_read(&handles, &reader, error);
    free(reader.elements);
    hdf5_close_all(&handles);
    return status;
}
