#include "io/input/parts.h"

// The next axis from `axis` on that is longer than 1. There is one.
static int next_long_axis(const Shape *shape, int axis) {
    while (shape->sizes[axis] == 1)
        axis++;
    return axis;
}

bool part_intersect(const DatasetPart *part, const Box *box, PartRead *read) {
    const Box *own = &part->in_whole;
    Box whole = box_whole(&own->whole);
    box = box ? box : &whole;
    Box in_box = box_whole(&box->shape);
    Box *in_source = &read->in_source;
    *in_source = part->in_source;
    for (int axis = 0, theirs = -1; axis < box->shape.rank; axis++) {
        int64_t step = box->step[axis];
        int64_t start = own->corner[axis] - box->corner[axis];
        int64_t first = divide_up(larger(start, 0), step);
        int64_t end = smaller(divide_up(larger(start + own->shape.sizes[axis], 0), step),
                              box->shape.sizes[axis]);
        if (first >= end)
            return false;
        in_box.corner[axis] = first;
        in_box.shape.sizes[axis] = end - first;
        if (own->shape.sizes[axis] == 1)
            continue;
        theirs = next_long_axis(&part->in_source.shape, theirs + 1);
        in_source->corner[theirs] += (first * step - start) * in_source->step[theirs];
        in_source->step[theirs] *= end - first > 1 ? step : 1;
        in_source->shape.sizes[theirs] = end - first;
    }
    int64_t size = dtype_size(part->source->dtype);
    read->target = runs_of_box(&in_box, size);
    read->bytes = shape_count(&in_box.shape) * size;
    return true;
}

Status part_place(const Runs *target, Region region, RegionVisitor visit, void *context,
                  Error *error) {
    if (target->rank == 0) {
        region.offset += target->start;
        return visit(context, region, 0, error);
    }
    for (int64_t done = 0; done < region_bytes(region);) {
        int64_t within = done % region.width;
        int64_t offset = region.offset + done / region.width * region.pitch + within;
        Region placed = runs_region(target, offset, region.width - within);
        TRY(visit(context, placed, done, error));
        done += region_bytes(placed);
    }
    return STATUS_OK;
}

typedef struct PartSink {
    RegionSink sink;
    void *context;
    PartRead read;
    const char *bytes;
} PartSink;

static Status pass_on(void *context, Region placed, int64_t done, Error *error) {
    const PartSink *part = context;
    return part->sink(part->context, part->bytes + done, placed, error);
}

static Status receive(void *context, const void *bytes, Region region, Error *error) {
    PartSink *part = context;
    part->bytes = bytes;
    return part_place(&part->read.target, region, pass_on, part, error);
}

Status parts_read_regions(const Dataset *dataset, const Box *box, RegionSink sink, void *context,
                          Error *error) {
    PartSink receiver = {sink, context};
    LIST_EACH(part, dataset->parts)
        if (part_intersect(part, box, &receiver.read))
            TRY(dataset_read_regions(part->source, &receiver.read.in_source, receive, &receiver,
                                     error));
    return STATUS_OK;
}
