// The stored numbers that mean "missing": those that attributes name, netCDF's fill values, R's NA,
// NumPy's NaT, and the code for no category.
#include "base/system.h"
#include "io/input/attributes.h"

#include <math.h>
#include <string.h>

// False for a number that no element can equal.
static bool as_stored(HeaderProbe *probe, const Numbers *numbers, int index, Wide *mark) {
    const Packing *packing = unpacking_edit(probe);
    double real = numbers->reals[index];
    if (packing->bits == 0) {
        *mark = scalar_convert(scalar_real(real), probe->dataset->widened).value;
        return isinf(mark->real) == isinf(real);
    }
    // It may be written with either sign.
    bool in_range =
        real >= -ldexp(1, packing->bits - 1) &&
        (real < ldexp(1, packing->bits) || (numbers->are_integers && packing->bits == 64));
    if (!in_range || real != floor(real))
        return false;
    int64_t integer = numbers->are_integers ? numbers->integers[index]
                      : real < 0            ? (int64_t)real
                                            : (int64_t)(uint64_t)real;
    mark->integer = packing_integer(packing, integer);
    bool is_stored_signed = H5Tget_sign(probe->type) == H5T_SGN_2;
    return (real < 0) == (mark->integer < 0 && !packing->is_unsigned) ||
           (real < 0) == is_stored_signed;
}

static bool add_mark(HeaderProbe *probe, Wide mark) {
    Packing *packing = unpacking_edit(probe);
    if (packing->bits > 0)
        mark.integer = packing_integer(packing, mark.integer);
    return packing_add_mark(packing, mark) ||
           probe_refuse(probe, "has over %d numbers for what is missing", PACKING_MAX_MARKS);
}

static bool add_marks(HeaderProbe *probe, Numbers numbers) {
    for (int i = 0; i < numbers.count; i++) {
        Wide mark = {0};
        if (as_stored(probe, &numbers, i, &mark) && !add_mark(probe, mark))
            return false;
    }
    return true;
}

static bool mark_attributes(HeaderProbe *probe) {
    // netCDF's two, HDF-EOS5's, and that of Bioconductor's alabaster.
    static const char *const names[] = {"_FillValue", "missing_value", "MissingValue",
                                        "missing-value-placeholder"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Numbers numbers;
        if (!attribute_limits(probe, names[i], i == 0 ? 1 : PACKING_MAX_MARKS, &numbers) ||
            !numbers_round_to_stored(probe, &numbers) || !add_marks(probe, numbers) ||
            !add_marks(probe, numbers_as_typed(probe, numbers)))
            return false;
    }
    return true;
}

static bool mark_unwritten(HeaderProbe *probe) {
    const Dataset *dataset = probe->dataset;
    H5T_class_t class = H5Tget_class(probe->type);
    if (!probe->is_netcdf || (class != H5T_INTEGER && class != H5T_FLOAT))
        return true;
    H5D_space_status_t allocation = H5D_SPACE_STATUS_ALLOCATED;
    if (!dataset->is_virtual && !dataset->is_foreign && shape_count(&dataset->shape) > 0 &&
        H5Dget_space_status(probe->object, &allocation) < 0)
        return probe_fail(probe);
    bool is_unwritten = allocation == H5D_SPACE_STATUS_NOT_ALLOCATED;
    if (!is_unwritten && !netcdf_default_fill_is_missing(probe))
        return true;
    unpacking_edit(probe)->marks_unwritten = true;
    unpacking_edit(probe)->is_unwritten = is_unwritten;
    return add_mark(probe, is_unwritten ? probe->fill : netcdf_default_fill(probe));
}

static bool is_time(hid_t object) {
    // Where xarray, pandas's blocks and pandas's indexes name NumPy's type.
    static const char *const names[] = {"dtype", "value_type", "kind"};
    static const char *const durations[] = {
        "days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds", NULL};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (hdf5_attribute_starts(object, names[i], "datetime64") ||
            hdf5_attribute_starts(object, names[i], "timedelta64"))
            return true;
    Label units = hdf5_text_attribute(object, "units");
    return strcasestr(units.chars, " since ") || hdf5_has_attribute(object, "calendar") ||
           word_index(durations, units.chars) >= 0 ||
           hdf5_attribute_starts(object, "index_class", "period");
}

static bool is_reference(hid_t object, const char *name) {
    SCOPED_HANDLES Handles handles = {0};
    return hdf5_has_attribute(object, name) &&
           H5Tget_class(hdf5_open_attribute(&handles, object, name).type) == H5T_REFERENCE;
}

// anndata's, in its present and its earlier layout, and those of a MultiIndex of pandas.
static bool are_category_codes(const HeaderProbe *probe) {
    const char *name = path_name(probe->dataset->place);
    return (strcmp(name, "codes") == 0 &&
            hdf5_attribute_starts(probe->parent, "encoding-type", "categorical")) ||
           is_reference(probe->object, "categories") ||
           (strstr(name, "_label") && hdf5_has_attribute(probe->parent, "pandas_type"));
}

// R's hdf5r leaves no mark, and its users choose any layout. But it lets HDF5 record the time of
// each dataset, which h5py does not; so only a dataset without a time, or with the mark of another
// writer, is known not to be from R.
static bool may_be_from_r(const HeaderProbe *probe) {
    if (probe->is_netcdf || probe->dataset->marker != MARKER_NONE || probe->scope->depth > 0 ||
        H5Lexists(probe->file, "lapipe", H5P_DEFAULT) > 0)
        return false;
    H5O_info_t info;
    return !conventions_object_info(probe->object, &info) || info.ctime != 0 || info.mtime != 0;
}

// R's NA and NumPy's NaT are the least integer of their type.
static bool mark_sentinels(HeaderProbe *probe) {
    hid_t object = probe->object;
    Packing stored = unpacking_plain(probe);
    bool is_from_r = hdf5_has_attribute(object, RHDF5_MARK) ||
                     hdf5_has_attribute(object, "storage.mode") ||
                     conventions_has_hdf5r_layout(probe);
    H5T_class_t class = H5Tget_class(probe->type);
    // A real NA is a NaN already, so it matters only where a number is to stand for it.
    if (class == H5T_FLOAT && is_from_r && probe->scope->request.substitute)
        return add_mark(probe, (Wide){.real = NAN});
    if (probe->has_na_member)
        return add_mark(probe, (Wide){.integer = HDF5R_NA});
    if (class != H5T_INTEGER || stored.is_unsigned)
        return true;
    bool has_times = stored.bits == 64 && is_time(object);
    bool has_na =
        stored.bits >= 32 ? is_from_r || may_be_from_r(probe) : is_from_r && probe->is_logical;
    if (has_na && !has_times)
        unpacking_edit(probe)->marks_r_na = true;
    if (are_category_codes(probe) && !add_mark(probe, (Wide){.integer = -1}))
        return false;
    if (has_na || has_times)
        return add_mark(probe, (Wide){.integer = INT64_MIN >> (64 - stored.bits)});
    return true;
}

bool missing_describe(HeaderProbe *probe) {
    if (probe->scope->request.keeps_missing || probe->is_mask)
        return true;
    if (mark_attributes(probe) && mark_unwritten(probe) && mark_sentinels(probe) &&
        valid_range_describe(probe) && masks_describe(probe))
        return true;
    probe_hint(probe, "'missing: keep' reads the numbers as they are stored");
    return false;
}
