#include "io/output/labels.h"

#include "base/system.h"
#include "base/table.h"
#include "io/host_arrays.h"
#include "io/input/dataset.h"

#include <inttypes.h>

// Room for a dataset's header, and for each of its attributes and dimensions.
enum { ENTRY_BYTES = 2048 };

// An element of a dimension scale's REFERENCE_LIST.
typedef struct DimensionUse {
    hobj_ref_t dataset;
    int axis;
} DimensionUse;

typedef struct Dimension {
    const char *path;
    int64_t length;
    bool has_coordinate;
    bool is_renamed;
    LIST(DimensionUse) uses;
} Dimension;

typedef struct Variable {
    ResultDataset saved;
    const HostArray *constant; // or NULL, if its elements are in the file already
    bool is_generated;
    LIST(Dimension *) dims; // with that of the points
} Variable;

// All is worked out before the file is opened, since running out of memory would leave it open.
typedef struct Labelling {
    Arena *arena;
    const RecordSweep *sweep;
    LIST(Variable) variables;
    LIST(Dimension *) dimensions;
    Table by_path;   // the dimensions
    Table taken;     // the paths of all dimensions, datasets and groups
    Names auxiliary; // coordinates that are not dimensions
    HostArray auxiliary_text;
} Labelling;

int64_t labels_size_bound(const ResultDataset *saved) {
    int64_t bytes = ENTRY_BYTES * (int64_t)(saved->attributes.count + 2 * saved->dims.count);
    LIST_EACH(attribute, saved->attributes)
        bytes += host_array_bytes(&attribute->value);
    if (labels_is_coordinate(saved))
        bytes += shape_bytes(&saved->shape, saved->dtype);
    return bytes + (saved->text ? ENTRY_BYTES + host_array_bytes(saved->text) : 0);
}

void labels_add_groups(Arena *arena, Table *groups, const char *path) {
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
        table_add(arena, groups, arena_substring(arena, path, (size_t)(slash - path)));
}

static void take_paths(Labelling *labelling, const ResultDataset *saved) {
    Arena *arena = labelling->arena;
    table_add(arena, &labelling->taken, saved->path);
    labels_add_groups(arena, &labelling->taken, saved->path);
    LIST_EACH(dim, saved->dims)
        table_add(arena, &labelling->taken, *dim);
}

static void add_generated(Labelling *labelling, const char *path, HostArray values) {
    ResultDataset saved = {path, values.dtype, values.shape, .has_dims = true};
    LIST_PUSH(labelling->arena, saved.dims, POINT_DIMENSION);
    LIST_PUSH(labelling->arena, labelling->variables,
              ((Variable){saved, ARENA_COPY(labelling->arena, &values, 1), true}));
}

// The numbers of the points, and each swept param whose name is free.
static void add_sweep(Labelling *labelling) {
    Arena *arena = labelling->arena;
    const RecordSweep *sweep = labelling->sweep;
    int64_t *numbers = ARENA_NEW(arena, int64_t, sweep->points);
    for (int i = 0; i < sweep->points; i++)
        numbers[i] = sweep->first_point + i;
    add_generated(labelling, POINT_DIMENSION,
                  (HostArray){shape_vector(sweep->points), NULL, numbers, DTYPE_INT64});
    table_add(arena, &labelling->taken, POINT_DIMENSION);
    table_add(arena, &labelling->taken, "/lapipe");
    LIST_EACH(key, sweep->keys) {
        const char *path = arena_format(arena, "/%s", key->name);
        if (!table_add(arena, &labelling->taken, path))
            continue;
        add_generated(labelling, path, record_key_values(arena, sweep, key));
        LIST_PUSH(arena, labelling->auxiliary, key->name);
    }
}

static Dimension *dimension_at(Labelling *labelling, const char *path, int64_t length) {
    Dimension *dimension = table_get(&labelling->by_path, path);
    if (dimension)
        return dimension;
    dimension = ARENA_MAKE(labelling->arena, Dimension, path, length);
    table_put(labelling->arena, &labelling->by_path, path, dimension);
    LIST_PUSH(labelling->arena, labelling->dimensions, dimension);
    return dimension;
}

static void rename_dimension(Labelling *labelling, Dimension *dimension) {
    Arena *arena = labelling->arena;
    const char *path = dimension->path;
    dimension->is_renamed = true;
    if (path_name(path) == path + 1)
        LIST_PUSH(arena, labelling->auxiliary, path + 1);
    dimension->path = arena_format(arena, "%s" RENAMED_SUFFIX, path);
    while (!table_add(arena, &labelling->taken, dimension->path))
        dimension->path = arena_format(arena, "%s_", dimension->path);
}

static void find_dimensions(Labelling *labelling, Variable *variable) {
    Arena *arena = labelling->arena;
    const ResultDataset *saved = &variable->saved;
    int points = variable->constant ? 0 : labelling->sweep->points;
    if (points > 0 && saved->order == ORDER_ROW)
        LIST_PUSH(arena, variable->dims, dimension_at(labelling, POINT_DIMENSION, points));
    for (int axis = 0; axis < saved->dims.count; axis++)
        LIST_PUSH(
            arena, variable->dims,
            dimension_at(labelling, saved->dims.items[axis], labels_shape(saved)->sizes[axis]));
    if (points > 0 && saved->order == ORDER_COLUMN)
        LIST_PUSH(arena, variable->dims, dimension_at(labelling, POINT_DIMENSION, points));
    if (labels_is_coordinate(saved)) {
        Dimension *own = table_get(&labelling->by_path, saved->path);
        own->has_coordinate = points == 0;
        if (own->has_coordinate)
            variable->dims.count = 0; // a scale is not attached to itself
        else
            rename_dimension(labelling, own);
    }
    LIST_EACH(dimension, variable->dims)
        LIST_PUSH(arena, (*dimension)->uses, (DimensionUse){0});
}

static bool attach_scales(hid_t file, hid_t dataset, const Variable *variable) {
    hobj_ref_t scales[SHAPE_MAX_RANK];
    hvl_t lists[SHAPE_MAX_RANK];
    hobj_ref_t own = 0;
    bool attached = H5Rcreate(&own, dataset, ".", H5R_OBJECT, H5I_INVALID_HID) >= 0;
    for (int axis = 0; attached && axis < variable->dims.count; axis++) {
        Dimension *dimension = variable->dims.items[axis];
        attached =
            H5Rcreate(&scales[axis], file, dimension->path, H5R_OBJECT, H5I_INVALID_HID) >= 0;
        lists[axis] = (hvl_t){1, &scales[axis]};
        DimensionUse *use = &dimension->uses.items[dimension->uses.count++];
        use->dataset = own;
        use->axis = axis;
    }
    Handles handles = {0};
    attached =
        attached && hdf5_write_array_attribute(dataset, "DIMENSION_LIST",
                                               hdf5_keep(&handles, H5Tvlen_create(H5T_STD_REF_OBJ)),
                                               shape_vector(variable->dims.count), lists);
    return hdf5_close_all(&handles) && attached;
}

static bool write_constant(hid_t file, const Variable *variable) {
    const ResultDataset *saved = &variable->saved;
    if (!variable->is_generated && H5Ldelete(file, saved->path, H5P_DEFAULT) < 0)
        return false;
    Handles handles = {0};
    hid_t dataset = host_array_write_dataset(&handles, file, saved->path, variable->constant);
    bool written = dataset >= 0 &&
                   (!variable->is_generated ||
                    hdf5_write_text_attribute(dataset, GENERATED_ATTRIBUTE, "sweep")) &&
                   (saved->order == ORDER_ROW ||
                    hdf5_write_text_attribute(dataset, DATASET_ORDER_ATTRIBUTE, "column"));
    return hdf5_close_all(&handles) && written;
}

static bool write_bare_dimension(hid_t file, const Dimension *dimension) {
    Handles handles = {0};
    Shape shape = shape_vector(dimension->length);
    hid_t dataset =
        hdf5_write_dataset(&handles, file, dimension->path, H5T_IEEE_F32BE, shape, NULL);
    bool written =
        dataset >= 0 && hdf5_write_text_attribute(dataset, GENERATED_ATTRIBUTE,
                                                  dimension->is_renamed ? "index" : "dimension");
    return hdf5_close_all(&handles) && written;
}

static bool label_variable(hid_t file, const Variable *variable) {
    const ResultDataset *saved = &variable->saved;
    if (saved->attributes.count == 0 && !saved->has_dims)
        return true;
    Handles handles = {0};
    hid_t dataset = hdf5_open_object(&handles, file, saved->path);
    bool written =
        dataset >= 0 && (variable->dims.count == 0 || attach_scales(file, dataset, variable));
    LIST_EACH(attribute, saved->attributes)
        written =
            written && host_array_write_attribute(dataset, attribute->name, &attribute->value);
    // netCDF has no bools, and this is how xarray knows them.
    if (saved->has_dims && saved->dtype == DTYPE_BOOL &&
        !(variable->constant && variable->constant->texts))
        written = written && hdf5_write_text_attribute(dataset, "dtype", "bool");
    return hdf5_close_all(&handles) && written;
}

// The attributes of a dimension scale must end with a NUL.
static bool write_terminated(Handles *handles, hid_t object, const char *name, const char *text) {
    hid_t type = hdf5_keep(handles, H5Tcopy(H5T_C_S1));
    return H5Tset_size(type, strlen(text) + 1) >= 0 &&
           hdf5_write_attribute(object, name, type, text);
}

static bool write_uses(Handles *handles, hid_t scale, const Dimension *dimension) {
    // netCDF does without the list, so one that does not fit in an attribute is left out.
    if (dimension->uses.count == 0 ||
        dimension->uses.count > ATTRIBUTE_MAX_BYTES / (int)sizeof(DimensionUse))
        return true;
    hid_t type = hdf5_keep(handles, H5Tcreate(H5T_COMPOUND, sizeof(DimensionUse)));
    return H5Tinsert(type, "dataset", offsetof(DimensionUse, dataset), H5T_STD_REF_OBJ) >= 0 &&
           H5Tinsert(type, "dimension", offsetof(DimensionUse, axis), H5T_NATIVE_INT) >= 0 &&
           hdf5_write_array_attribute(scale, "REFERENCE_LIST", type,
                                      shape_vector(dimension->uses.count), dimension->uses.items);
}

static bool mark_scale(hid_t file, const Dimension *dimension) {
    Label bare = label_format("This is a netCDF dimension but not a netCDF variable.%10" PRId64,
                              dimension->length);
    Handles handles = {0};
    hid_t scale = hdf5_open_object(&handles, file, dimension->path);
    bool marked =
        scale >= 0 && write_terminated(&handles, scale, "CLASS", "DIMENSION_SCALE") &&
        write_terminated(&handles, scale, "NAME",
                         dimension->has_coordinate ? path_name(dimension->path) : bare.chars) &&
        write_uses(&handles, scale, dimension);
    return hdf5_close_all(&handles) && marked;
}

static bool write_all(hid_t file, Labelling *labelling) {
    LIST_EACH(dimension, labelling->dimensions)
        (*dimension)->uses.count = 0; // attach_scales fills the room again
    return file >= 0 &&
           LIST_ALL(variable, labelling->variables,
                    !variable->constant || write_constant(file, variable)) &&
           LIST_ALL(dimension, labelling->dimensions,
                    (*dimension)->has_coordinate || write_bare_dimension(file, *dimension)) &&
           LIST_ALL(variable, labelling->variables, label_variable(file, variable)) &&
           LIST_ALL(dimension, labelling->dimensions, mark_scale(file, *dimension)) &&
           (labelling->auxiliary.count == 0 ||
            host_array_write_attribute(file, "coordinates", &labelling->auxiliary_text));
}

Status labels_write(Arena *arena, const char *path, ResultDatasets datasets,
                    const HostArray *const *constants, const RecordSweep *sweep, Error *error) {
    if (!LIST_ANY(saved, datasets, saved->has_dims || saved->text || saved->attributes.count > 0))
        return STATUS_OK;
    Labelling labelling = {arena, sweep};
    for (int i = 0; i < datasets.count; i++) {
        take_paths(&labelling, &datasets.items[i]);
        LIST_PUSH(arena, labelling.variables, ((Variable){datasets.items[i], constants[i]}));
    }
    if (datasets.items[0].has_dims && sweep->points > 0)
        add_sweep(&labelling);
    LIST_EACH(variable, labelling.variables)
        if (variable->saved.has_dims)
            find_dimensions(&labelling, variable);
    labelling.auxiliary_text = host_array_chars(arena, names_join(arena, labelling.auxiliary, " "));
    hdf5_start();
    Handles handles = {0};
    bool written = write_all(hdf5_open_to_write(&handles, path), &labelling);
    if (hdf5_close_all(&handles) && written)
        return STATUS_OK;
    return hdf5_error(error, STATUS_MACHINE, "labelling the results");
}
