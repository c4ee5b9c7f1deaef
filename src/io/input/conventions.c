// What MATLAB, Octave, Julia and Python's libraries mean by what they write.
#include "base/system.h"
#include "io/input/formats.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const char *const marker_names[] = {[MARKER_LAPIPE] = "lapipe",
                                    [MARKER_MATLAB] = "MATLAB",
                                    [MARKER_OCTAVE] = "Octave",
                                    [MARKER_JULIA] = "Julia",
                                    [MARKER_NUMPY] = "NumPy"};

// How the user block of an HDF5 file starts.
static const struct {
    const char *start;
    OrderMarker marker;
} user_blocks[] = {
    {"MATLAB", MARKER_MATLAB},
    {"HDF5-based Julia", MARKER_JULIA},
    {"Julia data file", MARKER_JULIA},
};

bool conventions_check_file(HeaderProbe *probe, const char *path, bool is_hdf5) {
    char start[32] = {0};
    SCOPED_DESCRIPTOR int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, start, sizeof start - 1);
    if (length < 0)
        return !error_from_errno(&probe->problem->error, STATUS_INVALID, "cannot read %s", path);
    probe->file_marker = MARKER_NONE;
    for (size_t i = 0; i < COUNT_OF(user_blocks); i++)
        if (starts_with(start, user_blocks[i].start))
            probe->file_marker = user_blocks[i].marker;
    if (is_hdf5)
        return true;
    if (length == 0)
        return problem_set(probe->problem, "%s is empty", path);
    formats_identify(probe, path, start);
    return false;
}

static bool refuse_group(HeaderProbe *probe, const char *what) {
    links_hint_contents(probe, probe->object, NULL);
    return probe_refuse(probe, "is %s, not a dataset", what);
}

// What these writers store for an empty array is its sizes, or one arbitrary number.
static const struct {
    const char *attribute, *companion, *writer;
} empty_arrays[] = {
    {"MATLAB_empty", NULL, "MATLAB"},      {"OCTAVE_EMPTY_MATRIX", NULL, "Octave"},
    {"SCILAB_empty", NULL, "Scilab"},      {"Python.Empty", NULL, "hdf5storage"},
    {"zeroarray_dtype", NULL, "deepdish"}, {"value_type", "shape", "pandas"},
};

static bool check_not_empty(HeaderProbe *probe, hid_t object) {
    for (size_t i = 0; i < COUNT_OF(empty_arrays); i++)
        if (hdf5_has_attribute(object, empty_arrays[i].attribute) &&
            (!empty_arrays[i].companion || hdf5_has_attribute(object, empty_arrays[i].companion)))
            return probe_refuse(probe, "is an empty matrix of %s", empty_arrays[i].writer);
    return true;
}

// Goes from a group, whose path is given, to the member that it stands for.
static bool enter_group(HeaderProbe *probe, hid_t group, const char *path, const char *member) {
    H5L_info_t link;
    if (H5Lget_info(group, member, &link, H5P_DEFAULT) < 0 || link.type != H5L_TYPE_HARD)
        return probe_refuse(probe, "is a variable without a '%s' of its own", member);
    probe->dataset->place = arena_format(probe->arena, "%s/%s", path, member);
    probe->parent = group;
    probe->object = hdf5_open_object(&probe->handles, group, member);
    return probe->object >= 0 || probe_fail(probe);
}

static bool check_matlab(HeaderProbe *probe) {
    static const char *const numeric[] = {"double", "single", "logical", "int8",  "uint8",  "int16",
                                          "uint16", "int32",  "uint32",  "int64", "uint64", NULL};
    Label class = hdf5_text_attribute(probe->object, "MATLAB_class");
    probe->dataset->marker = MARKER_MATLAB;
    probe->is_logical = strcmp(class.chars, "logical") == 0;
    if (strcmp(class.chars, "char") == 0 || strcmp(class.chars, "string") == 0)
        return probe_refuse(probe, "holds MATLAB text, not numbers");
    if (strcmp(class.chars, "cell") == 0)
        return probe_refuse(probe, "is a cell array of MATLAB, not a matrix");
    if (strcmp(class.chars, "struct") == 0 && H5Iget_type(probe->object) == H5I_GROUP)
        return refuse_group(probe, "a MATLAB struct");
    return word_index(numeric, class.chars) >= 0 ||
           probe_refuse(probe, "is of the MATLAB class '%s', not a matrix", class.chars);
}

// "matrix" or "scalar", after words such as "float complex" or "uint8".
static bool is_octave_array(const char *type) {
    static const char *const elements[] = {
        "",       "complex ", "float ", "float complex ", "bool ",  "int8 ",  "uint8 ",
        "int16 ", "uint16 ",  "int32 ", "uint32 ",        "int64 ", "uint64 "};
    for (size_t i = 0; i < COUNT_OF(elements); i++)
        if (starts_with(type, elements[i]) && (strcmp(type + strlen(elements[i]), "matrix") == 0 ||
                                               strcmp(type + strlen(elements[i]), "scalar") == 0))
            return true;
    return strcmp(type, "bool") == 0;
}

// A variable is a group, with the name of its type in `type` and its elements in `value`.
static bool check_octave(HeaderProbe *probe, hid_t variable, const char *path) {
    Label type = hdf5_text_dataset(variable, "type");
    probe->dataset->marker = MARKER_OCTAVE;
    probe->is_logical = starts_with(type.chars, "bool");
    if (strstr(type.chars, "string"))
        return probe_refuse(probe, "holds Octave text, not numbers");
    if (strstr(type.chars, "range")) {
        probe_hint(probe, "save it as a matrix, by writing [1:n] for 1:n, or use arange");
        return probe_refuse(probe, "is an Octave range, whose elements are not stored");
    }
    if (strcmp(type.chars, "cell") == 0)
        return probe_refuse(probe, "is a cell array of Octave, not a matrix");
    if (strstr(type.chars, "struct"))
        return refuse_group(probe, "an Octave struct");
    if (!check_not_empty(probe, variable))
        return false;
    if (!is_octave_array(type.chars))
        return probe_refuse(probe, "is of the Octave type '%s', not a matrix", type.chars);
    return enter_group(probe, variable, path, "value");
}

bool conventions_object_info(hid_t object, H5O_info_t *info) {
#if H5_VERSION_GE(1, 12, 0)
    return H5Oget_info(object, info, H5O_INFO_BASIC | H5O_INFO_TIME) >= 0;
#elif H5_VERSION_GE(1, 10, 3)
    return H5Oget_info2(object, info, H5O_INFO_BASIC | H5O_INFO_TIME) >= 0;
#else
    return H5Oget_info(object, info) >= 0;
#endif
}

// A hard link to a variable's `value` does not show whose that is.
static bool may_be_octave_value(hid_t object) {
    char comment[sizeof OCTAVE_GREETING] = "";
    if (H5Oget_comment_by_name(object, "/", comment, sizeof comment, H5P_DEFAULT) <= 0 ||
        !starts_with(comment, OCTAVE_GREETING))
        return false;
    H5O_info_t info;
    return !conventions_object_info(object, &info) || info.rc > 1;
}

static bool check_writer(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    hid_t object = probe->object;
    if (hdf5_has_attribute(object, "MATLAB_class"))
        return check_matlab(probe);
    probe->is_variable = hdf5_has_attribute(object, OCTAVE_MARK);
    if (probe->is_variable)
        return check_octave(probe, object, dataset->place);
    const char *name = path_name(dataset->place);
    if (strcmp(name, "value") == 0 && hdf5_has_attribute(probe->parent, OCTAVE_MARK)) {
        const char *path =
            arena_substring(probe->arena, dataset->place, (size_t)(name - dataset->place));
        return check_octave(probe, probe->parent, path);
    }
    Label order = hdf5_text_attribute(object, DATASET_ORDER_ATTRIBUTE);
    if (probe->file_marker == MARKER_JULIA)
        dataset->marker = MARKER_JULIA;
    else if (strcmp(order.chars, "column") == 0)
        dataset->marker = MARKER_LAPIPE;
    else if (hdf5_has_attribute(object, DATASET_ORDER_ATTRIBUTE) && strcmp(order.chars, "row") != 0)
        dataset->order_doubt =
            "has an attribute " DATASET_ORDER_ATTRIBUTE " that is neither row nor column";
    else if (probe->file_marker == MARKER_MATLAB)
        dataset->order_doubt = "lies in a MATLAB file, but is not marked as one of its variables";
    else if (may_be_octave_value(object))
        dataset->order_doubt = "lies in an Octave file, and may be a variable under another name";
    // PyTables, and so pandas, names the class of each array.
    probe->has_bool_bits = dataset->marker == MARKER_JULIA ||
                           strstr(hdf5_text_attribute(object, "CLASS").chars, "ARRAY");
    return true;
}

static bool explain_group(HeaderProbe *probe) {
    hid_t group = probe->object;
    Label pandas = hdf5_text_attribute(group, "pandas_type");
    Label anndata = hdf5_text_attribute(group, "encoding-type");
    if (pandas.chars[0] || anndata.chars[0])
        return refuse_group(probe, arena_format(probe->arena, "a group of %s (%s)",
                                                pandas.chars[0] ? "pandas" : "anndata",
                                                (pandas.chars[0] ? pandas : anndata).chars));
    probe->problem->fault = FAULT_PLAIN_GROUP;
    return refuse_group(probe, "a group");
}

bool conventions_check_object(HeaderProbe *probe) {
    if (!check_writer(probe))
        return false;
    const char *values =
        H5Iget_type(probe->object) == H5I_GROUP ? masks_values_name(probe->object) : NULL;
    probe->is_variable |= values != NULL;
    if ((values && !enter_group(probe, probe->object, probe->dataset->place, values)) ||
        !check_not_empty(probe, probe->object))
        return false;
    H5I_type_t kind = H5Iget_type(probe->object);
    if (kind == H5I_GROUP)
        return explain_group(probe);
    return kind == H5I_DATASET || probe_refuse(probe, "is a named type, not a dataset");
}

// hdf5r leaves no attribute. Unless told otherwise it makes every axis unlimited and uses gzip
// alone, with HDF5's own time of filling, which h5py overrides.
bool conventions_has_hdf5r_layout(const HeaderProbe *probe) {
    hsize_t limits[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(probe->space, NULL, limits);
    for (int axis = 0; axis < rank; axis++)
        if (limits[axis] != H5S_UNLIMITED)
            return false;
    H5D_fill_time_t filling = H5D_FILL_TIME_ERROR;
    return rank > 0 && !probe->is_netcdf && H5Pget_nfilters(probe->creation) == 1 &&
           H5Pget_filter2(probe->creation, 0, NULL, NULL, NULL, 0, NULL, NULL) ==
               H5Z_FILTER_DEFLATE &&
           H5Pget_fill_time(probe->creation, &filling) >= 0 && filling == H5D_FILL_TIME_IFSET;
}

// rhdf5 reverses the axes unless it was given native=TRUE, and leaves the same mark either way.
// hdf5r always does, but another writer may have its layout.
void conventions_doubt_order(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    Shape reversed = shape_reversed(&dataset->shape);
    bool is_rhdf5 = hdf5_has_attribute(probe->object, RHDF5_MARK);
    if (dataset->marker == MARKER_NONE && shape_count(&reversed) > 1 &&
        shape_equal(&reversed, &dataset->shape) && !probe->is_netcdf &&
        (is_rhdf5 || conventions_has_hdf5r_layout(probe)) &&
        !hdf5_has_attribute(probe->object, "encoding-type") &&
        !hdf5_has_attribute(probe->object, DATASET_ORDER_ATTRIBUTE))
        dataset->order_doubt =
            is_rhdf5 ? "is from R's rhdf5, which writes in column order unless it is told "
                       "otherwise, and has the same shape in either order"
                     : "is stored as by R's hdf5r, which writes in column order, and has the same "
                       "shape in either order";
}

bool conventions_is_internal(hid_t group, const char *path) {
    if (starts_with(path, "#refs#") || starts_with(path, "#subsystem#") ||
        strcmp(path, "_types") == 0 || starts_with(path, "_types/") ||
        strcmp(path, "lapipe_bool") == 0 || starts_with(path, "lapipe_complex"))
        return true;
    // The variable stands for these two.
    const char *name = path_name(path);
    if (strcmp(name, "type") != 0 && strcmp(name, "value") != 0)
        return false;
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s.", (int)(name - path), path);
    return H5Aexists_by_name(group, parent, OCTAVE_MARK, H5P_DEFAULT) > 0;
}
