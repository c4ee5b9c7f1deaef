#include "io/input/metadata.h"

#include "io/host_arrays.h"
#include "io/input/formats.h"
#include "io/input/parts.h"

static const char *const storage_names[] = {
    // Packing and missing values.
    "scale_factor", "scale_factor_err", "add_offset", "add_offset_err", "calibrated_nt",
    "Slope_and_Offset_Usage", "_Unsigned", "_FillValue", "missing_value", "MissingValue",
    "missing-value-placeholder", "valid_range", "valid_min", "valid_max",
    // Types that the file lacks.
    "dtype", "_Encoding", "storage.mode", RHDF5_MARK,
    // Dimension scales.
    "CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", NULL};

static const char *const storage_prefixes[] = {"lapipe_", "_Netcdf4", "_nc3_",  "MATLAB_",
                                               "OCTAVE_", "SCILAB_",  "Python."};

bool metadata_is_of_storage(const char *name) {
    for (size_t i = 0; i < COUNT_OF(storage_prefixes); i++)
        if (starts_with(name, storage_prefixes[i]))
            return true;
    return word_index(storage_names, name) >= 0;
}

// It stays open until `scratch` is released.
static hid_t open_object(Arena *scratch, const Dataset *dataset) {
    hdf5_start();
    Handles *handles = hdf5_handles_in(scratch);
    hid_t file = hdf5_open_to_read(handles, dataset->holder);
    return file < 0 ? file : hdf5_open_object(handles, file, dataset->place);
}

static void copy_stored(Arena *arena, const StoredAttribute *stored, Attributes *attributes) {
    HostArray value = {shape_vector(stored->count), .dtype = stored_type_dtype(stored->type)};
    if (stored->type.kind == STORED_TEXT)
        value = host_array_chars(arena, arena_format(arena, "%s", (const char *)stored->elements));
    else
        value.elements =
            arena_copy(arena, stored->elements, (size_t)stored->count, (size_t)stored->type.size);
    if (value.dtype != DTYPE_COUNT && !metadata_is_of_storage(stored->name) &&
        host_array_header_bytes(&value) <= ATTRIBUTE_MAX_BYTES)
        LIST_PUSH(arena, *attributes,
                  ((Attribute){arena_format(arena, "%s", stored->name), value}));
}

// Of the formats besides HDF5, only classic netCDF has attributes or text. `*found` is NULL for
// another, and if there is no such variable. The probe has tried to open the file as HDF5.
static bool find_variable(HeaderProbe *probe, const StoredArray **found) {
    const char *name = probe->dataset->name;
    StoredFile file = {0};
    *found = NULL;
    if (!probe->format || (probe->format->is_netcdf && !formats_scan(probe, name, &file)))
        return false;
    LIST_EACH(array, file.arrays)
        if (strcmp(array->name, name) == 0)
            *found = array;
    return true;
}

static Status read_foreign(Arena *arena, Arena *scratch, const Dataset *dataset,
                           Attributes *attributes, Error *error) {
    hdf5_start();
    Problem problem = {.error = {"it has changed"}};
    HeaderProbe probe = {scratch, &(ProbeScope){.depth = 0},
                         &(Dataset){.file = dataset->file, .name = dataset->name}, &problem};
    bool is_hdf5 = links_open_file(&probe, dataset->file);
    hdf5_close_all(&probe.handles);
    const StoredArray *variable = NULL;
    if (is_hdf5 || !find_variable(&probe, &variable))
        return error_set(error, STATUS_INVALID, "cannot read the attributes of %s: %s",
                         dataset_title(dataset).message, problem.error.message);
    if (variable)
        LIST_EACH(stored, variable->attributes)
            copy_stored(arena, stored, attributes);
    return STATUS_OK;
}

static Status read_own(Arena *arena, Arena *scratch, const Dataset *dataset, Attributes *attributes,
                       Error *error) {
    if (dataset->is_foreign)
        return dataset->elements || dataset->sparse
                   ? STATUS_OK
                   : read_foreign(arena, scratch, dataset, attributes, error);
    hid_t object = open_object(scratch, dataset);
    if (object >= 0 &&
        host_array_read_attributes(arena, object, metadata_is_of_storage, attributes))
        return STATUS_OK;
    return hdf5_error(error, STATUS_INVALID, "cannot read the attributes of %s",
                      dataset_title(dataset).message);
}

Status metadata_keep_common(Arena *scratch, const Dataset *dataset, Attributes *attributes,
                            Error *error) {
    Attributes others = {0};
    if (attributes->count > 0)
        TRY(metadata_attributes(scratch, dataset, &others, error));
    LIST_FILTER(attribute, *attributes, attributes_have(others, attribute));
    arena_reset(scratch);
    return STATUS_OK;
}

Status metadata_attributes(Arena *arena, const Dataset *dataset, Attributes *attributes,
                           Error *error) {
    Arena *scratch = arena_nested(arena);
    bool is_joined = dataset->access == ACCESS_PARTS && !dataset->is_virtual;
    TRY(read_own(arena, scratch, is_joined ? dataset->parts.items[0].source : dataset, attributes,
                 error));
    arena_reset(scratch);
    for (int i = 1; is_joined && i < dataset->parts.count; i++)
        TRY(metadata_keep_common(scratch, dataset->parts.items[i].source, attributes, error));
    arena_release(scratch);
    return STATUS_OK;
}

// The last axis of a variable of characters runs along each string. `extent` keeps it.
static bool describe_characters(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    const StoredArray *variable = NULL;
    if (!find_variable(probe, &variable) || !variable || variable->type.kind != STORED_TEXT)
        return false;
    dataset->is_foreign = true;
    dataset->holder = dataset->file;
    dataset->place = dataset->name;
    dataset->encoding.size = 1;
    dataset->extent = variable->shape.rank > 0 ? variable->shape : shape_vector(1);
    dataset->shape = shape_leading(&dataset->extent, 1);
    return dataset->extent.sizes[dataset->shape.rank] > 0;
}

static Status read_characters(Arena *arena, const Dataset *dataset, HostArray *text, Error *error) {
    int64_t count = shape_count(&dataset->shape);
    size_t width = (size_t)dataset->extent.sizes[dataset->shape.rank];
    char *chars = arena_allocate(arena, (size_t)count, width);
    Box whole = box_whole(&dataset->extent);
    if (count > 0)
        TRY(format_read(dataset, &whole, chars, error));
    *text = (HostArray){dataset->shape, ARENA_NEW(arena, const char *, count)};
    for (int64_t i = 0; i < count; i++, chars += width)
        text->texts[i] = arena_substring(arena, chars, strnlen(chars, width));
    return STATUS_OK;
}

bool metadata_describe_text(Arena *arena, const char *file, const char *name, Dataset *dataset) {
    hdf5_start();
    *dataset = (Dataset){.file = file, .name = name, .is_text = true};
    HeaderProbe probe = {arena, &(ProbeScope){.depth = 0}, dataset, &(Problem){0}};
    bool is_text = links_follow(&probe)
                       ? H5Iget_type(probe.object) == H5I_DATASET &&
                             host_array_text_shape(probe.object, &dataset->shape)
                       : probe.scope->files.count == 1 && describe_characters(&probe);
    hdf5_close_all(&probe.handles);
    if (!is_text)
        return false;
    NeededFiles files = probe.scope->files;
    dataset->named = files.items[0].status;
    dataset->others = (NeededFiles){files.items + 1, files.count - 1, files.count - 1};
    return true;
}

Status metadata_text(Arena *arena, const Dataset *dataset, HostArray *text, Error *error) {
    if (dataset->is_foreign)
        return read_characters(arena, dataset, text, error);
    Arena *scratch = arena_nested(arena);
    hid_t object = open_object(scratch, dataset);
    Status status =
        object >= 0 && host_array_read_text(arena, object, text)
            ? STATUS_OK
            : hdf5_error(error, STATUS_INVALID, "cannot read %s:%s", dataset->file, dataset->name);
    arena_release(scratch);
    return status;
}
