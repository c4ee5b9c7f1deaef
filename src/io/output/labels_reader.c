#include "io/output/labels.h"

#include "base/table.h"
#include "io/host_arrays.h"
#include "io/input/metadata.h"

typedef struct LabelReader {
    Arena *arena, *scratch;
    hid_t file;
    bool is_sweep;
    Table dimensions; // by a scale's reference: the path that labels_write was given for it
} LabelReader;

static herr_t note_link(hid_t root, const char *name, const H5L_info_t *info, void *paths) {
    (void)root;
    if (info->type == H5L_TYPE_HARD && !starts_with(name, "lapipe/"))
        text_append(paths, "/%s%c", name, '\0');
    return 0;
}

static Label reference_key(hobj_ref_t reference) {
    return label_format("%llu", (unsigned long long)reference);
}

static bool note_scale(LabelReader *reader, const char *path) {
    Arena *arena = reader->arena;
    hid_t object = hdf5_open_object(hdf5_handles_in(reader->scratch), reader->file, path);
    if (object < 0 || !hdf5_attribute_starts(object, "CLASS", "DIMENSION_SCALE"))
        return object >= 0;
    hobj_ref_t reference = 0;
    bool is_renamed = hdf5_attribute_starts(object, GENERATED_ATTRIBUTE, "index");
    size_t length = strlen(path);
    while (is_renamed && path[length - 1] == '_')
        length--;
    length -= is_renamed && length > strlen(RENAMED_SUFFIX) ? strlen(RENAMED_SUFFIX) : 0;
    bool noted = H5Rcreate(&reference, object, ".", H5R_OBJECT, H5I_INVALID_HID) >= 0;
    table_put(arena, &reader->dimensions, arena_format(arena, "%s", reference_key(reference).chars),
              arena_substring(arena, path, length));
    return noted;
}

static bool read_dims(LabelReader *reader, Handles *handles, hid_t dataset, ResultDataset *saved) {
    if (hdf5_attribute_starts(dataset, "CLASS", "DIMENSION_SCALE"))
        LIST_PUSH(reader->arena, saved->dims, saved->path);
    if (!hdf5_has_attribute(dataset, "DIMENSION_LIST"))
        return true;
    Hdf5Attribute list = hdf5_open_attribute(handles, dataset, "DIMENSION_LIST");
    hid_t type = hdf5_keep(handles, H5Tvlen_create(H5T_STD_REF_OBJ));
    hvl_t scales[SHAPE_MAX_RANK];
    hobj_ref_t references[SHAPE_MAX_RANK] = {0};
    if (list.count < 0 || list.count > SHAPE_MAX_RANK ||
        !hdf5_read_whole(list.id, type, list.count, scales))
        return false;
    for (int axis = 0; axis < list.count; axis++) {
        references[axis] = scales[axis].len > 0 ? *(const hobj_ref_t *)scales[axis].p : 0;
        H5free_memory(scales[axis].p);
    }
    for (int axis = 0; axis < list.count; axis++) {
        const char *path = table_get(&reader->dimensions, reference_key(references[axis]).chars);
        if (path && !(reader->is_sweep && strcmp(path, POINT_DIMENSION) == 0))
            LIST_PUSH(reader->arena, saved->dims, path);
    }
    return true;
}

static bool read_saved(LabelReader *reader, const char *path, ResultDatasets *datasets) {
    Arena *arena = reader->arena;
    Handles *handles = hdf5_handles_in(reader->scratch);
    hid_t dataset = hdf5_open_object(handles, reader->file, path);
    if (dataset < 0 || H5Iget_type(dataset) != H5I_DATASET ||
        hdf5_has_attribute(dataset, GENERATED_ATTRIBUTE))
        return dataset >= 0;
    ResultDataset saved = {
        arena_format(arena, "%s", path), .has_dims = reader->dimensions.count > 0,
        .order = hdf5_has_attribute(dataset, DATASET_ORDER_ATTRIBUTE) ? ORDER_COLUMN : ORDER_ROW};
    if (H5Tget_class(hdf5_keep(handles, H5Dget_type(dataset))) == H5T_STRING) {
        HostArray *text = ARENA_NEW(arena, HostArray, 1);
        saved.text = text;
        saved.shape = shape_vector(0);
        if (!host_array_read_text(arena, dataset, text))
            return false;
    }
    if (!host_array_read_attributes(arena, dataset, metadata_is_of_storage, &saved.attributes) ||
        !read_dims(reader, handles, dataset, &saved))
        return false;
    LIST_PUSH(arena, *datasets, saved);
    return true;
}

Status labels_read(Arena *arena, const char *path, bool is_sweep, ResultDatasets *datasets,
                   Error *error) {
    hdf5_start();
    Arena *open = arena_nested(arena);
    LabelReader reader = {arena, arena_nested(arena),
                          hdf5_open_to_read(hdf5_handles_in(open), path), is_sweep};
    Text *paths = text_in_arena(open);
    bool read = reader.file >= 0 &&
                H5Lvisit(reader.file, H5_INDEX_NAME, H5_ITER_INC, note_link, paths) >= 0;
    Names names = text_entries(open, paths);
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; read && i < names.count; i++) {
            read = pass == 0 ? note_scale(&reader, names.items[i])
                             : read_saved(&reader, names.items[i], datasets);
            arena_reset(reader.scratch);
        }
    Status status = read && !hdf5_failures.missed_attribute
                        ? STATUS_OK
                        : hdf5_error(error, STATUS_INVALID, "cannot read %s", path);
    arena_release(reader.scratch);
    arena_release(open);
    return status;
}
