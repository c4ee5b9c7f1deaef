// netCDF's unlimited dimensions. Each is as long as the longest variable along it, but HDF5 stores
// a variable only up to the last record that was written to it. The rest is missing.
#include "io/input/probe.h"

#include <string.h>

// An unlimited axis of a dataset. Writers name its dimension in either way, or in both.
typedef struct RecordAxis {
    hobj_ref_t scale; // the dataset that stands for the dimension, or 0
    int id;           // or -1
    int axis;
    hsize_t length;
} RecordAxis;

typedef LIST(RecordAxis) RecordAxes;

// Leaves `values` alone if the attribute is absent, or has another number of elements.
static bool read_array(hid_t object, const char *name, hid_t type, int count, void *values) {
    if (!hdf5_has_attribute(object, name))
        return true;
    SCOPED_HANDLES Handles handles = {0};
    Hdf5Attribute found = hdf5_open_attribute(&handles, object, name);
    return found.count >= 0 &&
           (found.count != count || hdf5_read_whole(found.id, type, count, values));
}

static bool read_dimensions(hid_t object, int rank, hobj_ref_t *scales, int *ids) {
    hvl_t lists[H5S_MAX_RANK] = {0};
    SCOPED_HANDLES Handles handles = {0};
    hid_t type = hdf5_keep(&handles, H5Tvlen_create(H5T_STD_REF_OBJ));
    bool read = type >= 0 && read_array(object, "DIMENSION_LIST", type, rank, lists);
    for (int axis = 0; axis < rank; axis++) {
        scales[axis] = lists[axis].len > 0 ? *(hobj_ref_t *)lists[axis].p : 0;
        ids[axis] = -1;
        H5free_memory(lists[axis].p);
    }
    if (!read || !read_array(object, "_Netcdf4Coordinates", H5T_NATIVE_INT, rank, ids))
        return false;
    // A coordinate variable stands for its own first dimension.
    return !hdf5_attribute_starts(object, "CLASS", "DIMENSION_SCALE") ||
           (H5Rcreate(scales, object, ".", H5R_OBJECT, -1) >= 0 &&
            read_array(object, "_Netcdf4Dimid", H5T_NATIVE_INT, 1, ids));
}

// Gives how many there are, or -1.
static int read_record_axes(hid_t object, RecordAxis *found) {
    hsize_t sizes[H5S_MAX_RANK];
    hsize_t limits[H5S_MAX_RANK];
    hobj_ref_t scales[H5S_MAX_RANK] = {0};
    int ids[H5S_MAX_RANK] = {0};
    SCOPED_HANDLES Handles handles = {0};
    int rank = H5Sget_simple_extent_dims(hdf5_keep(&handles, H5Dget_space(object)), sizes, limits);
    int count = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (limits[axis] != H5S_UNLIMITED)
            continue;
        if (count == 0 && !read_dimensions(object, rank, scales, ids))
            return -1;
        found[count++] = (RecordAxis){scales[axis], ids[axis], axis, sizes[axis]};
    }
    return rank < 0 ? -1 : count;
}

static bool add_axes(const HeaderProbe *probe, const char *name, Arena *arena, RecordAxes *axes) {
    RecordAxis found[H5S_MAX_RANK];
    Handles handles = {0};
    hid_t object = hdf5_open_object(&handles, probe->file, name);
    int count = object < 0                           ? -1
                : H5Iget_type(object) == H5I_DATASET ? read_record_axes(object, found)
                                                     : 0;
    hdf5_close_all(&handles);
    for (int i = 0; i < count; i++)
        LIST_PUSH(arena, *axes, found[i]);
    return count >= 0 ||
           !hdf5_error(&probe->problem->error, STATUS_INVALID,
                       "cannot tell how many records %s:%s has, since %s cannot be read",
                       probe->dataset->file, probe->dataset->name, name);
}

// Those of all the file's datasets, or NULL.
static const RecordAxes *axes_of_file(HeaderProbe *probe) {
    RecordCache own = {probe->arena};
    RecordCache *cache = probe->scope->request.records ? probe->scope->request.records : &own;
    RecordAxes *axes = table_get(&cache->files, probe->dataset->holder);
    if (axes)
        return axes;
    Names links;
    if (!links_list(probe, &links))
        return NULL;
    axes = ARENA_NEW(cache->arena, RecordAxes, 1);
    LIST_EACH(link, links)
        if (**link == LINK_HARD && !add_axes(probe, *link + 1, cache->arena, axes))
            return NULL;
    table_put(cache->arena, &cache->files, arena_format(cache->arena, "%s", probe->dataset->holder),
              axes);
    return axes;
}

static bool same_dimension(const RecordAxis *a, const RecordAxis *b) {
    return a->scale && b->scale ? a->scale == b->scale : a->id >= 0 && a->id == b->id;
}

static hsize_t dimension_length(const RecordAxes *axes, RecordAxis own) {
    LIST_EACH(other, *axes) {
        if (same_dimension(&own, other)) {
            own.scale = own.scale ? own.scale : other->scale;
            own.id = own.id >= 0 ? own.id : other->id;
        }
    }
    LIST_EACH(other, *axes)
        if (same_dimension(&own, other) && other->length > own.length)
            own.length = other->length;
    return own.length;
}

bool records_extend(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    dataset->extent = dataset->shape;
    RecordAxis own[H5S_MAX_RANK];
    int count = probe->is_netcdf ? read_record_axes(probe->object, own) : 0;
    if (count <= 0)
        return count == 0 || probe_fail(probe);
    const RecordAxes *axes = axes_of_file(probe);
    if (!axes)
        return false;
    for (int i = 0; i < count; i++) {
        hsize_t length = dimension_length(axes, own[i]);
        if (length > SHAPE_MAX_ELEMENTS)
            return probe_refuse(probe, "is too large");
        dataset->shape.sizes[own[i].axis] = (int64_t)length;
    }
    if (!dataset_is_short(dataset))
        return true;
    dataset->keeps_fill = probe->scope->request.keeps_missing;
    dataset->fill = probe->has_fill ? probe->fill : netcdf_default_fill(probe);
    if (!dataset->keeps_fill)
        unpacking_edit(probe);
    return shape_is_countable(&dataset->shape) || probe_refuse(probe, "is too large");
}
