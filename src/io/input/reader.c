// Reading a dataset's elements.
#include "io/file_box.h"
#include "io/input/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

// A sink costs a copy to a device, however small the region. Smaller ones than this are gathered.
#define GATHERED_BYTES (512 * KIB)

Status dataset_check_unchanged(const Dataset *dataset, Error *error) {
    LIST_EACH(other, dataset->others)
        TRY(changes_check(*other, true, error));
    return changes_check((NeededFile){dataset->file, dataset->named}, true, error);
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

// Each region runs along the given axis of the runs, so its rows lie apart in the tile too.
static Status deliver_along(const Runs *runs, int axis, const void *elements, int64_t bytes,
                            RegionSink sink, void *context, Error *error) {
    RunAxis along = runs->axes[axis];
    int64_t pitch = runs->width; // of that axis in the tile
    for (int faster = 0; faster < axis; faster++)
        pitch *= runs->axes[faster].count;
    int64_t most_rows = GATHERED_BYTES / runs->width;
    void *gathered = malloc(GATHERED_BYTES);
    Status status = gathered ? STATUS_OK : error_out_of_memory(error);
    for (int64_t start = 0; status == STATUS_OK && start < bytes; start += along.count * pitch)
        for (int64_t row = 0; status == STATUS_OK && row < along.count; row += most_rows)
            for (int64_t within = 0; status == STATUS_OK && within < pitch; within += runs->width) {
                Region from = {start + row * pitch + within, runs->width,
                               smaller(most_rows, along.count - row), pitch};
                region_gather(from, elements, gathered);
                Region to = {runs_position(runs, from.offset), from.width, from.height,
                             along.pitch};
                status = sink(context, gathered, to, error);
            }
    free(gathered);
    return status;
}

Status dataset_deliver(const Dataset *dataset, const Tile *tile, const void *elements,
                       RegionSink sink, void *context, Error *error) {
    int64_t size = dtype_size(dataset->dtype);
    Runs runs = runs_of_box(&tile->in_box, size);
    int64_t bytes = shape_count(&tile->in_box.shape) * size;
    int longest = 0;
    for (int axis = 1; axis < runs.rank; axis++)
        longest = runs.axes[axis].count > runs.axes[longest].count ? axis : longest;
    if (longest > 0 && runs.axes[0].count * runs.width < GATHERED_BYTES / 4)
        return deliver_along(&runs, longest, elements, bytes, sink, context, error);
    for (int64_t done = 0; done < bytes;) {
        Region region = runs_region(&runs, done, bytes - done);
        TRY(sink(context, (const char *)elements + done, region, error));
        done += region_bytes(region);
    }
    return STATUS_OK;
}
