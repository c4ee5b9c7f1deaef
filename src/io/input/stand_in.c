// An array of another format, or an attribute, is described through a stand-in: a dataset with its
// type, shape and attributes but no elements, in an HDF5 file in memory. So every rule about types,
// packing and missing values holds for all formats alike.
#include "base/nearest.h"
#include "io/host_arrays.h"
#include "io/input/formats.h"
#include "io/input/sparse_matrix.h"

enum { NAMES_LISTED = 8, CORE_INCREMENT = 4096 };

static hid_t native_type(Handles *handles, StoredType type) {
    if (type.kind == STORED_TEXT)
        return hdf5_string_type(handles);
    DType dtype = stored_type_dtype(type);
    return dtype == DTYPE_COUNT ? H5T_NATIVE_UINT64 : hdf5_element_type(handles, dtype);
}

// From the probe's type and space.
static bool create(HeaderProbe *probe) {
    Handles *handles = &probe->handles;
    hid_t access = hdf5_keep(handles, H5Pcreate(H5P_FILE_ACCESS));
    // The library first tries to open the name, and nothing can lie beneath an ordinary file.
    const char *name = arena_format(probe->arena, "%s/stand-in", probe->dataset->holder);
    // The latest version has no limit on the size of an attribute.
    if (access < 0 || H5Pset_fapl_core(access, CORE_INCREMENT, false) < 0 ||
        H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST) < 0 ||
        !hdf5_may_open_file())
        return probe_fail(probe);
    probe->file = probe->parent =
        hdf5_keep(handles, H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    probe->creation = hdf5_keep(handles, H5Pcreate(H5P_DATASET_CREATE));
    probe->object = hdf5_keep(handles, H5Dcreate2(probe->file, "array", probe->type, probe->space,
                                                  H5P_DEFAULT, probe->creation, H5P_DEFAULT));
    probe->dataset->is_foreign = true;
    return (probe->object >= 0 || probe_fail(probe)) && element_type_choose(probe) &&
           probe_read_shape(probe);
}

static bool create_as(HeaderProbe *probe, StoredType type, const Shape *shape) {
    probe->type = native_type(&probe->handles, type);
    probe->space = hdf5_dataspace(&probe->handles, shape);
    probe->is_logical = type.kind == STORED_BOOL;
    return create(probe);
}

static bool write_attribute(hid_t object, const StoredAttribute *attribute) {
    if (attribute->type.kind == STORED_TEXT)
        return hdf5_write_text_attribute(object, attribute->name, attribute->elements);
    SCOPED_HANDLES Handles handles = {0};
    return hdf5_write_array_attribute(object, attribute->name,
                                      native_type(&handles, attribute->type),
                                      shape_vector(attribute->count), attribute->elements);
}

static bool write_attributes(HeaderProbe *probe, hid_t object, StoredAttributes attributes) {
    return LIST_ALL(attribute, attributes, write_attribute(object, attribute)) || probe_fail(probe);
}

static void hint_at_names(HeaderProbe *probe, Names names, const char *typed, const char *verb) {
    Nearest nearest = {.typed = typed};
    LIST_EACH(name, names)
        nearest_offer(&nearest, *name);
    if (nearest.best)
        probe_hint(probe, "did you mean '%s'? ", nearest.best);
    bool is_cut = names.count > NAMES_LISTED;
    names.count = is_cut ? NAMES_LISTED : names.count;
    probe_hint(probe, "%s %s %s%s", nearest.best ? "It" : "it", verb,
               names.count ? names_join(probe->arena, names, ", ") : "none", is_cut ? ", ..." : "");
}

static const StoredArray *find_array(HeaderProbe *probe, const StoredFile *file) {
    const Dataset *dataset = probe->dataset;
    Names names = {0};
    LIST_EACH(array, file->arrays) {
        if (strcmp(array->name, dataset->place) == 0)
            return array;
        LIST_PUSH(probe->arena, names, array->name);
    }
    if (names.count == 1 && strcmp(names.items[0], "/") == 0)
        probe_hint(probe, "it holds one array, so name the file alone");
    else
        hint_at_names(probe, names, dataset->name, "holds");
    if (dataset->name[0])
        (void)problem_set(probe->problem, "%s has no dataset %s", dataset->file, dataset->name);
    else
        (void)problem_set(probe->problem, NEEDS_DATASET, dataset->file);
    return NULL;
}

static bool refuse_attribute(HeaderProbe *probe, Names names) {
    const char *wanted = probe->scope->request.attribute;
    hint_at_names(probe, names, wanted, "has");
    return probe_refuse(probe, "has no attribute '%s'", wanted);
}

// From here on, messages and records name the attribute too.
static void name_attribute(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    dataset->name = arena_format(probe->arena, "%s@%s", dataset->name[0] ? dataset->name : "/",
                                 probe->scope->request.attribute);
}

static bool take_attribute(HeaderProbe *probe, StoredAttributes attributes) {
    Names names = {0};
    LIST_EACH(attribute, attributes) {
        if (strcmp(attribute->name, probe->scope->request.attribute) == 0) {
            name_attribute(probe);
            probe->dataset->elements = attribute->elements;
            Shape shape = attribute->count == 1 ? (Shape){0} : shape_vector(attribute->count);
            return create_as(probe, attribute->type, &shape);
        }
        LIST_PUSH(probe->arena, names, attribute->name);
    }
    return refuse_attribute(probe, names);
}

static bool describe_variable(HeaderProbe *probe, const StoredFile *file,
                              const StoredArray *array) {
    probe->is_netcdf = probe->has_fill = true;
    probe->fill = netcdf_default_fill(probe);
    return write_attributes(probe, probe->file, file->attributes) &&
           write_attributes(probe, probe->object, array->attributes) && unpacking_describe(probe) &&
           missing_describe(probe);
}

bool stand_in_for_array(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    StoredFile file;
    dataset->place = dataset->name[0] ? dataset->name : "/";
    if (!formats_scan(probe, dataset->place, &file))
        return false;
    probe->problem->fault = FAULT_IN_DATASET;
    bool is_attribute = probe->scope->request.attribute != NULL;
    if (is_attribute && strcmp(dataset->place, "/") == 0)
        return take_attribute(probe, file.attributes);
    const StoredArray *array = find_array(probe, &file);
    if (!array)
        return false;
    if (is_attribute)
        return take_attribute(probe, array->attributes);
    if (array->refusal) {
        probe_hint(probe, "%s", array->hint ? array->hint : "");
        return probe_refuse(probe, "%s", array->refusal);
    }
    probe->array = array;
    if (array->layout && !dataset->reader->read_entries)
        return sparse_describe_array(probe);
    dataset->marker = array->is_by_columns ? probe->format->marker : MARKER_NONE;
    return create_as(probe, array->type, &array->shape) &&
           (!probe->format->is_netcdf || describe_variable(probe, &file, array));
}

bool stand_in_for_attribute(HeaderProbe *probe) {
    const char *name = probe->scope->request.attribute;
    Dataset *dataset = probe->dataset;
    if (!hdf5_has_attribute(probe->object, name)) {
        // The listing is only a hint, so a failure just shortens it.
        Names names;
        (void)host_array_list_attributes(probe->arena, probe->object, &names);
        return refuse_attribute(probe, names);
    }
    name_attribute(probe);
    Hdf5Attribute found = hdf5_open_attribute(&probe->handles, probe->object, name);
    probe->type = hdf5_keep(&probe->handles, H5Tcopy(found.type));
    // netCDF has no other way to store a scalar.
    bool is_scalar = found.count == 1 && hdf5_has_attribute(probe->file, "_NCProperties");
    probe->space = is_scalar ? hdf5_dataspace(&probe->handles, &(Shape){0})
                             : hdf5_keep(&probe->handles, H5Aget_space(found.id));
    if (found.count < 0 || probe->type < 0 || probe->space < 0)
        return probe_fail(probe);
    if (!create(probe))
        return false;
    size_t size = H5Tget_size(probe->type);
    if ((hsize_t)found.count * size > H5Aget_storage_size(found.id))
        return probe_refuse(probe, "is damaged: the file does not hold its shape");
    dataset->marker = probe->file_marker;
    void *elements = arena_allocate(probe->arena, (size_t)found.count + 1, size);
    dataset->elements = elements;
    return hdf5_read_whole(found.id, found.type, found.count, elements) || probe_fail(probe);
}

bool stand_in_finish(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    dataset->raw_offset = probe->array ? probe->array->raw_offset : 0;
    if (probe->array)
        dataset->encoding.swapped = probe->array->type.swapped && probe->array->type.size > 1;
    bool is_raw = dataset->raw_offset > 0 && dataset_decodes_in_place(dataset);
    dataset->access = is_raw ? ACCESS_RAW : ACCESS_LIBRARY;
    return dataset->encoding.size > 0 ||
           probe_refuse(probe, "has a type that lapipe reads only in a dataset");
}
