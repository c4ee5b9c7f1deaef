#include "cli/arrays/subarray.h"

#include "io/input/memory_sink.h"
#include "parser/number.h"

#include <inttypes.h>

static int stored_axis(const Subarray *subarray, int axis) {
    return dataset_order(subarray->dataset) == ORDER_ROW ? axis : subarray->rank - 1 - axis;
}

Subarray subarray_whole(const Dataset *dataset) {
    Subarray subarray = {dataset, .rank = dataset->shape.rank};
    for (int axis = 0; axis < subarray.rank; axis++)
        subarray.ranges[axis] =
            (AxisRange){0, 1, dataset->shape.sizes[stored_axis(&subarray, axis)]};
    return subarray;
}

// The pieces between separators, without the spaces around them.
static Names split(Arena *arena, const char *text, const char *separator) {
    Names pieces = {0};
    for (;; text++) {
        text += strspn(text, " ");
        size_t length = strcspn(text, separator);
        size_t kept = length;
        while (kept > 0 && text[kept - 1] == ' ')
            kept--;
        LIST_PUSH(arena, pieces, arena_substring(arena, text, kept));
        text += length;
        if (!*text)
            return pieces;
    }
}

// Leaves the number as it is if the text is empty.
static bool read_integer(const char *text, int64_t *integer) {
    Scalar number = scalar_integer(*integer);
    bool is_integer = !*text || (number_from_text(text, &number) && number.dtype == DTYPE_INT64);
    *integer =
        larger(smaller(number.value.integer, 2 * SHAPE_MAX_ELEMENTS), -2 * SHAPE_MAX_ELEMENTS);
    return is_integer;
}

static bool read_slice(Names parts, AxisRange *range) {
    int64_t size = range->count;
    if (parts.count > 3 || (parts.count == 3 && !read_integer(parts.items[2], &range->step)) ||
        range->step == 0)
        return false;
    bool descends = range->step < 0;
    int64_t ends[] = {descends ? size : 0, descends ? -size - 1 : size};
    for (int i = 0; i < 2; i++) {
        if (!read_integer(parts.items[i], &ends[i]))
            return false;
        ends[i] = larger(smaller(ends[i] + (ends[i] < 0 ? size : 0), size - descends), -descends);
    }
    range->start = ends[0];
    range->count =
        divide_up(larger(descends ? ends[0] - ends[1] : ends[1] - ends[0], 0), llabs(range->step));
    return true;
}

static Status read_range(Arena *arena, const char *text, int axis, AxisRange *range, Error *error) {
    Names parts = split(arena, text, ":");
    int64_t at = 0;
    if (parts.count > 1 ? !read_slice(parts, range) : !*text || !read_integer(text, &at))
        return error_set(error, STATUS_USAGE,
                         "expected an integer or a slice such as 2:10:2 in the index, not '%s'",
                         text);
    if (parts.count > 1)
        return STATUS_OK;
    if (at < -range->count || at >= range->count)
        return error_set(error, STATUS_INVALID,
                         "index %s is out of bounds for axis %d, of length %" PRId64, text, axis,
                         range->count);
    *range = (AxisRange){at < 0 ? at + range->count : at, 1, 1, true};
    return STATUS_OK;
}

Status subarray_apply(Arena *arena, Subarray *subarray, const char *index, Error *error) {
    Names items = split(arena, index, ",");
    items.count -= items.count > 1 && !*items.items[items.count - 1];
    int ellipsis = 0;
    while (ellipsis < items.count && strcmp(items.items[ellipsis], "...") != 0)
        ellipsis++;
    int count = items.count - (ellipsis < items.count);
    if (count > subarray->rank)
        return error_set(error, STATUS_INVALID, "the index [%s] has more axes than the shape %s",
                         index, shape_text((Shape[]){subarray_shape(subarray)}).chars);
    for (int i = 0; i < items.count; i++) {
        int axis = i < ellipsis ? i : subarray->rank - (items.count - i);
        if (i != ellipsis)
            TRY(read_range(arena, items.items[i], axis, &subarray->ranges[axis], error));
    }
    return STATUS_OK;
}

Label subarray_text(const Subarray *subarray) {
    Label label = {0};
    bool is_whole = true;
    for (int axis = 0; axis < subarray->rank; axis++) {
        const AxisRange *range = &subarray->ranges[axis];
        label_append(&label, axis == 0 ? "[" : ", ");
        if (range->is_dropped)
            label_append(&label, "%" PRId64, range->start);
        else if (range->step > 1)
            label_append(&label, "::%" PRId64, range->step);
        else
            label_append(&label, ":");
        is_whole &= !range->is_dropped && range->step == 1;
    }
    label_append(&label, "]");
    return is_whole ? (Label){0} : label;
}

Shape subarray_shape(const Subarray *subarray) {
    Shape shape = {0};
    for (int axis = 0; axis < subarray->rank; axis++)
        if (!subarray->ranges[axis].is_dropped)
            shape.sizes[shape.rank++] = subarray->ranges[axis].count;
    return shape;
}

int64_t subarray_element_bytes(const Subarray *subarray) {
    return subarray->texts ? (int64_t)sizeof(char *) : dtype_size(subarray->dataset->dtype);
}

Box subarray_box(const Subarray *subarray) {
    Box box = box_whole(&subarray->dataset->shape);
    for (int axis = 0; axis < subarray->rank; axis++) {
        const AxisRange *range = &subarray->ranges[axis];
        int stored = stored_axis(subarray, axis);
        box.shape.sizes[stored] = range->count;
        box.corner[stored] = range->start + smaller(range->step, 0) * (range->count - 1);
        box.step[stored] = range->count > 1 ? llabs(range->step) : 1;
    }
    return box;
}

Status subarray_stream(Arena *arena, const Subarray *subarray, RegionSink sink, void *context,
                       Error *error) {
    Box box = subarray_box(subarray);
    int64_t size = subarray_element_bytes(subarray);
    int64_t bytes = shape_count(&box.shape) * size;
    if (bytes == 0)
        return STATUS_OK;
    if (!subarray->texts)
        return dataset_read_regions(subarray->dataset, &box, sink, context, error);
    Runs runs = runs_of_box(&box, size);
    void *picked = arena_allocate(arena, (size_t)bytes, 1);
    runs_gather(&runs, 0, bytes, (const void *)subarray->texts, picked);
    return sink(context, picked, region_contiguous(0, bytes), error);
}

Status subarray_read(Arena *arena, const Subarray *subarray, const char **elements, Error *error) {
    Shape shape = subarray_shape(subarray);
    char *room = arena_allocate(arena, (size_t)shape_count(&shape),
                                (size_t)subarray_element_bytes(subarray));
    *elements = room;
    return subarray_stream(arena, subarray, memory_sink, room, error);
}

int64_t subarray_position(const Subarray *subarray, const int64_t *index) {
    int64_t at[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < subarray->rank; axis++) {
        const AxisRange *range = &subarray->ranges[axis];
        if (!range->is_dropped)
            at[axis] = range->step < 0 ? range->count - 1 - *index++ : *index++;
    }
    int64_t position = 0;
    for (int stored = 0; stored < subarray->rank; stored++) {
        int axis = stored_axis(subarray, stored);
        position = position * subarray->ranges[axis].count + at[axis];
    }
    return position;
}
