// Reading a dataset's elements.
#include "io/file_box.h"
#include "io/input/changes.h"

#include <errno.h>
#include <fcntl.h>

Status dataset_check_unchanged(const Dataset *dataset, Error *error) {
    LIST_EACH(other, dataset->others)
        TRY(changes_check(*other, error));
    return changes_check((NeededFile){dataset->file, dataset->named}, error);
}

// The sources of a virtual dataset have types of their own.
DType dataset_stored_type(const Dataset *dataset) {
    return dataset->packing || dataset->is_virtual
               ? dataset->dtype
               : encoding_stored_type(dataset->encoding, dataset->dtype);
}

Dataset dataset_as_stored(const Dataset *dataset) {
    Dataset stored = *dataset;
    stored.dtype = stored.widened = dataset_stored_type(dataset);
    stored.encoding.widening = WIDEN_NOTHING;
    return stored;
}

Box dataset_written_part(const Dataset *dataset, const Box *box) {
    Box part = *box;
    for (int axis = 0; axis < dataset->extent.rank; axis++) {
        int64_t reach = larger(dataset->extent.sizes[axis] - box->corner[axis], 0);
        part.shape.sizes[axis] = smaller(divide_up(reach, box->step[axis]), box->shape.sizes[axis]);
    }
    return part;
}

Status dataset_open_raw(const Dataset *dataset, int *descriptor, Error *error) {
    *descriptor = open(dataset->holder, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0)
        return error_from_errno(error, STATUS_INVALID, "cannot open %s", dataset->holder);
    return STATUS_OK;
}

Status dataset_read_failure(const Dataset *dataset, Error *error) {
    if (errno == ENODATA)
        return error_set(error, STATUS_INVALID, "%s ends within %s: it is truncated",
                         dataset->holder, dataset->name[0] ? dataset->place : "its array");
    return error_from_errno(error, STATUS_MACHINE, "cannot read %s:%s", dataset->file,
                            dataset->name);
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
