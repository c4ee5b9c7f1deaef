#include "io/conventions.h"

#include "base/system.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define CONVERT_HINT "save the array with h5py, or with your program's plain HDF5 writer"

static const struct {
    const char *start, *kind, *hint;
    bool is_hdf5;
} signatures[] = {
    {"MATLAB", "a MATLAB file, which is not supported yet",
     "write it with h5create and h5write, and say 'order: column'", true},
    {"HDF5-based Julia", "a JLD2 file, which is not supported yet",
     "write it with HDF5.jl, and say 'order: column'", true},
    {"Julia data file", "a JLD file, which is not supported yet",
     "write it with HDF5.jl, and say 'order: column'", true},
    {"MATLAB", "a MATLAB file older than -v7.3, not HDF5",
     "write it with h5create and h5write, and say 'order: column'", false},
    {"CDF", "a classic netCDF file, not HDF5", CONVERT_HINT, false},
    {"\x93NUMPY", "a NumPy .npy file, not HDF5", CONVERT_HINT, false},
    {"PK\x03\x04", "a zip archive (such as .npz or .keras), not HDF5",
     "unpack it, or " CONVERT_HINT, false},
};

bool conventions_check_file(const char *path, bool is_hdf5, Problem *problem) {
    char start[32] = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, start, sizeof start - 1);
    if (length < 0)
        error_format_errno(&problem->error, "cannot read %s", path);
    if (file >= 0)
        close(file);
    if (length < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (signatures[i].is_hdf5 == is_hdf5 &&
            strncmp(start, signatures[i].start, strlen(signatures[i].start)) == 0) {
            label_append(&problem->hint, "%s", signatures[i].hint);
            return problem_set(problem, "%s is %s", path, signatures[i].kind);
        }
    }
    return is_hdf5 || problem_set(problem, "%s is %s", path, length ? "not an HDF5 file" : "empty");
}

// An attribute that changes what the stored numbers mean, and where it stands.
static const struct {
    enum { ON_OBJECT, ON_PARENT, ON_ROOT } place;
    const char *attribute, *meaning;
} markers[] = {
    {ON_OBJECT, "MATLAB_class", "MATLAB data"},
    {ON_OBJECT, "OCTAVE_NEW_FORMAT", "Octave data"},
    {ON_PARENT, "OCTAVE_NEW_FORMAT", "Octave data"},
    {ON_OBJECT, "scale_factor", "packed netCDF data (scale_factor)"},
    {ON_OBJECT, "add_offset", "packed netCDF data (add_offset)"},
    {ON_OBJECT, "_Unsigned", "netCDF data (_Unsigned)"},
    {ON_OBJECT, "_FillValue", "netCDF data with missing values (_FillValue)"},
    {ON_OBJECT, "missing_value", "netCDF data with missing values (missing_value)"},
    {ON_OBJECT, "_Netcdf4Dimid", "netCDF data"},
    {ON_OBJECT, "_Netcdf4Coordinates", "netCDF data"},
    {ON_ROOT, "_NCProperties", "netCDF data"},
};

// Old netCDF files carry no marker but their default fill value, or a placeholder's name.
static bool looks_like_netcdf(hid_t object) {
    if (strstr(hdf5_text_attribute(object, "NAME").chars, "netCDF dimension"))
        return true;
    if (H5Iget_type(object) != H5I_DATASET)
        return false;
    Handles handles = {0};
    hid_t creation = hdf5_keep(&handles, H5Dget_create_plist(object));
    H5D_fill_value_t defined = H5D_FILL_VALUE_UNDEFINED;
    double fill = 0;
    bool filled = creation >= 0 && H5Pfill_value_defined(creation, &defined) >= 0 &&
                  defined == H5D_FILL_VALUE_USER_DEFINED &&
                  H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill) >= 0;
    hdf5_close_all(&handles);
    return filled && fill == 9.969209968386869e36;
}

// Turns an object's path into that of the group it lies in, which a soft link does not tell.
static void go_to_parent(hid_t object, char *path, size_t size) {
    for (int links = 0; links < DATASET_MAX_LINKS; links++) {
        H5L_info_t link;
        char target[PATH_MAX] = "";
        bool soft = H5Lget_info(object, path, &link, H5P_DEFAULT) >= 0 &&
                    link.type == H5L_TYPE_SOFT &&
                    H5Lget_val(object, path, target, sizeof target - 1, H5P_DEFAULT) >= 0;
        size_t kept = target[0] == '/' ? 0 : (size_t)(path_name(path) - path);
        snprintf(path + kept, size - kept, "%s", target);
        if (!soft)
            return;
    }
}

bool conventions_check_object(hid_t object, const Dataset *dataset, Problem *problem) {
    // The object's own name, since a link may have led into another file.
    char parent[4096] = "";
    if (H5Iget_name(object, parent, sizeof parent) < 0)
        return problem_set(problem, "cannot get the name of %s:%s", dataset->file, dataset->name);
    go_to_parent(object, parent, sizeof parent);
    const char *places[] = {
        [ON_OBJECT] = ".", [ON_PARENT] = parent[0] ? parent : "/", [ON_ROOT] = "/"};
    const char *meaning = NULL;
    for (size_t i = 0; i < COUNT_OF(markers) && !meaning; i++)
        if (H5Aexists_by_name(object, places[markers[i].place], markers[i].attribute, H5P_DEFAULT) >
            0)
            meaning = markers[i].meaning;
    if (!meaning && looks_like_netcdf(object))
        meaning = "netCDF data";
    if (!meaning)
        return true;
    label_append(&problem->hint, CONVERT_HINT);
    return problem_set(problem, "%s:%s is %s, which is not supported yet", dataset->file,
                       dataset->name, meaning);
}

static Label member_name(hid_t type, unsigned member) {
    Label label = {0};
    char *name = H5Tget_member_name(type, member);
    label_append(&label, "%s", name ? name : "");
    H5free_memory(name);
    return label;
}

// The member of a compound that is the real part, or -1 if it is no complex number.
static int real_member(hid_t type) {
    static const char *const pairs[][2] = {
        {"r", "i"}, {"re", "im"}, {"real", "imag"}, {"real", "imaginary"}};
    if (H5Tget_nmembers(type) != 2 || H5Tget_member_class(type, 0) != H5T_FLOAT ||
        H5Tget_member_class(type, 1) != H5T_FLOAT)
        return -1;
    for (unsigned real = 0; real < 2; real++)
        for (size_t i = 0; i < COUNT_OF(pairs); i++)
            if (strcasecmp(member_name(type, real).chars, pairs[i][0]) == 0 &&
                strcasecmp(member_name(type, 1 - real).chars, pairs[i][1]) == 0)
                return (int)real;
    return -1;
}

static size_t widest_member(hid_t type) {
    Handles handles = {0};
    size_t first = H5Tget_size(hdf5_keep(&handles, H5Tget_member_type(type, 0)));
    size_t second = H5Tget_size(hdf5_keep(&handles, H5Tget_member_type(type, 1)));
    hdf5_close_all(&handles);
    return first > second ? first : second;
}

static bool is_bool_enum(hid_t type) {
    return H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, "FALSE") >= 0 &&
           H5Tget_member_index(type, "TRUE") >= 0;
}

static const char *unusable_type_name(H5T_class_t class) {
    switch (class) {
    case H5T_STRING:
        return "text";
    case H5T_COMPOUND:
        return "records (a compound type that is no complex number)";
    case H5T_REFERENCE:
        return "references";
    case H5T_ENUM:
        return "an enumeration";
    case H5T_ARRAY:
        return "elements of an array type";
    case H5T_VLEN:
        return "lists of varying length";
    case H5T_BITFIELD:
        return "bit fields";
    default:
        return "a type that lapipe does not know";
    }
}

bool conventions_choose_dtype(hid_t stored_type, Dataset *dataset, Problem *problem) {
    H5T_class_t class = H5Tget_class(stored_type);
    size_t size = H5Tget_size(stored_type);
    if (class == H5T_INTEGER) {
        bool fits = size < 4 || (size == 4 && H5Tget_sign(stored_type) == H5T_SGN_2);
        dataset->dtype = fits ? DTYPE_INT32 : DTYPE_INT64;
    } else if (class == H5T_FLOAT) {
        dataset->dtype = size <= 4 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
        dataset->narrowed = size > 8;
    } else if (class == H5T_COMPOUND && real_member(stored_type) >= 0) {
        dataset->dtype = widest_member(stored_type) <= 4 ? DTYPE_COMPLEX64 : DTYPE_COMPLEX128;
        dataset->narrowed = widest_member(stored_type) > 8;
    } else if (class == H5T_ENUM && is_bool_enum(stored_type)) {
        dataset->dtype = DTYPE_BOOL;
    } else {
        return problem_set(problem, "%s:%s holds %s, not numbers", dataset->file, dataset->name,
                           unusable_type_name(class));
    }
    return true;
}

hid_t conventions_memory_type(Handles *handles, hid_t stored_type, DType dtype) {
    if (!dtype_is_complex(dtype))
        return hdf5_element_type(handles, dtype);
    unsigned real = (unsigned)real_member(stored_type);
    return hdf5_complex_type(handles, dtype, member_name(stored_type, real).chars,
                             member_name(stored_type, 1 - real).chars);
}
