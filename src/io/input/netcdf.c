// Reads the attributes by which netCDF packs numbers and marks those that are missing. They count
// in any file, since its writer can have meant nothing else by them.
#include "base/system.h"
#include "io/input/inquiry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// What an unwritten float or double holds.
#define UNWRITTEN_REAL 0x1.ep122

// The elements of an attribute.
typedef struct Numbers {
    int count; // 0 if it is absent
    bool are_integers, are_single;
    double reals[PACKING_MAX_MARKS];
    int64_t integers[PACKING_MAX_MARKS]; // if they are; past int64 they are negative
} Numbers;

static bool load_numbers(Handles *handles, hid_t attribute, int most, Numbers *numbers) {
    hid_t type = hdf5_keep(handles, H5Aget_type(attribute));
    hssize_t count = H5Sget_simple_extent_npoints(hdf5_keep(handles, H5Aget_space(attribute)));
    H5T_class_t class = H5Tget_class(type);
    if (count < 1 || count > most || (class != H5T_INTEGER && class != H5T_FLOAT))
        return false;
    *numbers =
        (Numbers){(int)count, class == H5T_INTEGER, class == H5T_FLOAT && H5Tget_size(type) <= 4};
    return H5Aread(attribute, H5T_NATIVE_DOUBLE, numbers->reals) >= 0 &&
           (class != H5T_INTEGER ||
            H5Aread(attribute,
                    H5Tget_sign(type) == H5T_SGN_NONE ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64,
                    numbers->integers) >= 0);
}

static bool read_numbers(Inquiry *inquiry, const char *name, int most, Numbers *numbers) {
    *numbers = (Numbers){0};
    htri_t exists = H5Aexists(inquiry->object, name);
    if (exists <= 0)
        return exists == 0 || inquiry_fail(inquiry);
    if (inquiry->dataset->widened == DTYPE_BOOL || dtype_is_complex(inquiry->dataset->widened))
        return inquiry_refuse(inquiry, "is %s, so its attribute %s cannot be applied",
                              dtype_names[inquiry->dataset->widened], name);
    Handles handles = {0};
    hid_t attribute = hdf5_keep(&handles, H5Aopen(inquiry->object, name, H5P_DEFAULT));
    bool loaded = attribute >= 0 && load_numbers(&handles, attribute, most, numbers);
    hdf5_close_all(&handles);
    return loaded || inquiry_refuse(inquiry, "has an attribute %s that is not %s", name,
                                    most == 1 ? "one number" : "a few numbers");
}

static Packing plain_packing(const Inquiry *inquiry) {
    Packing packing = {.scale = 1};
    if (dtype_kind(inquiry->dataset->widened) == KIND_INTEGER) {
        size_t bits = H5Tget_precision(inquiry->type);
        packing.bits = bits > 0 && bits < 64 ? (int)bits : 64;
        // What is wider has been refused unless it fits in int64.
        packing.is_unsigned = H5Tget_sign(inquiry->type) != H5T_SGN_2;
    }
    return packing;
}

static Packing *packing_of(Inquiry *inquiry) {
    if (!inquiry->dataset->packing) {
        inquiry->dataset->packing = ARENA_NEW(inquiry->arena, Packing, 1);
        *inquiry->dataset->packing = plain_packing(inquiry);
    }
    return inquiry->dataset->packing;
}

static bool read_sign(Inquiry *inquiry) {
    if (dtype_kind(inquiry->dataset->widened) != KIND_INTEGER ||
        !hdf5_has_attribute(inquiry->object, "_Unsigned"))
        return true;
    Label word = hdf5_text_attribute(inquiry->object, "_Unsigned");
    packing_of(inquiry)->is_unsigned = strcasecmp(word.chars, "true") == 0;
    return packing_of(inquiry)->is_unsigned || strcasecmp(word.chars, "false") == 0 ||
           inquiry_refuse(inquiry, "has an attribute _Unsigned that is neither true nor false");
}

static bool read_scale(Inquiry *inquiry) {
    Numbers scale;
    Numbers offset;
    if (!read_numbers(inquiry, "scale_factor", 1, &scale) ||
        !read_numbers(inquiry, "add_offset", 1, &offset))
        return false;
    if (scale.count + offset.count == 0)
        return true;
    Packing *packing = packing_of(inquiry);
    packing->is_scaled = true;
    packing->scale = scale.count ? scale.reals[0] : 1;
    packing->offset = offset.reals[0];
    inquiry->has_single_scale =
        (scale.are_single || !scale.count) && (offset.are_single || !offset.count);
    return (isfinite(packing->scale) && isfinite(packing->offset)) ||
           inquiry_refuse(inquiry, "has a scale_factor or add_offset that is not finite");
}

// False for a number that no element can equal.
static bool as_stored(Inquiry *inquiry, const Numbers *numbers, int index, Wide *mark) {
    const Packing *packing = packing_of(inquiry);
    double real = numbers->reals[index];
    if (packing->bits == 0) {
        *mark = scalar_convert(scalar_real(real), inquiry->dataset->widened).value;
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
    bool is_stored_signed = H5Tget_sign(inquiry->type) == H5T_SGN_2;
    return (real < 0) == (mark->integer < 0 && !packing->is_unsigned) ||
           (real < 0) == is_stored_signed;
}

static bool add_marks(Inquiry *inquiry, const Numbers *numbers) {
    for (int i = 0; i < numbers->count; i++) {
        Wide mark = {0};
        if (as_stored(inquiry, numbers, i, &mark) && !packing_add_mark(packing_of(inquiry), mark))
            return inquiry_refuse(inquiry, "has over %d numbers for what is missing",
                                  PACKING_MAX_MARKS);
    }
    return true;
}

// Half precision is widened, so a mark that is given more exactly would match nothing.
static bool round_to_stored(Inquiry *inquiry, Numbers *numbers) {
    size_t count = (size_t)numbers->count;
    if (count == 0 || H5Tget_class(inquiry->type) != H5T_FLOAT ||
        H5Tget_size(inquiry->type) >= sizeof(float))
        return true;
    Numbers given = *numbers;
    if (H5Tconvert(H5T_NATIVE_DOUBLE, inquiry->type, count, numbers->reals, NULL, H5P_DEFAULT) <
            0 ||
        H5Tconvert(inquiry->type, H5T_NATIVE_DOUBLE, count, numbers->reals, NULL, H5P_DEFAULT) < 0)
        return inquiry_fail(inquiry);
    for (size_t i = 0; i < count; i++)
        numbers->reals[i] = isinf(numbers->reals[i]) ? given.reals[i] : numbers->reals[i];
    return true;
}

// A float32 attribute beside doubles. What was typed as 1e20 may be stored either as that float or
// as the double 1e20, so both are marks.
static bool add_typed_marks(Inquiry *inquiry, Numbers numbers) {
    bool is_narrower = numbers.are_single && inquiry->dataset->widened == DTYPE_FLOAT64;
    if (!round_to_stored(inquiry, &numbers) || !add_marks(inquiry, &numbers))
        return false;
    for (int i = 0; is_narrower && i < numbers.count; i++)
        numbers.reals[i] =
            strtod(scalar_text((Scalar){DTYPE_FLOAT32, {.real = numbers.reals[i]}}).chars, NULL);
    return add_marks(inquiry, &numbers);
}

static bool is_netcdf(const Inquiry *inquiry) {
    return hdf5_has_attribute(inquiry->object, "_Netcdf4Dimid") ||
           hdf5_has_attribute(inquiry->object, "_Netcdf4Coordinates") ||
           hdf5_has_attribute(inquiry->file, "_NCProperties") ||
           hdf5_has_attribute(inquiry->file, "_nc3_strict");
}

// netCDF's fill value for a type of over 8 bits.
static int64_t unwritten_integer(const Packing *stored) {
    uint64_t top = UINT64_C(1) << (stored->bits - 1);
    return (int64_t)((stored->is_unsigned ? top | (top - 1) : -top + 1) + (stored->bits < 64 ? 0
                                                                           : stored->is_unsigned
                                                                               ? UINT64_MAX
                                                                               : 1));
}

// Without a _FillValue, what was never written holds a number that netCDF has for each type. Old
// files show by nothing else that they are netCDF. Any byte may be data, unless none was written.
static bool mark_unwritten(Inquiry *inquiry, bool has_own_fill) {
    Packing stored = plain_packing(inquiry);
    Kind kind = dtype_kind(inquiry->dataset->widened);
    bool netcdf = is_netcdf(inquiry);
    if ((kind != KIND_REAL && (kind != KIND_INTEGER || !netcdf)) ||
        H5Tget_class(inquiry->type) == H5T_BITFIELD)
        return true;
    Numbers fill = {1, kind == KIND_INTEGER};
    H5D_fill_value_t defined = H5D_FILL_VALUE_UNDEFINED;
    H5D_space_status_t allocation = H5D_SPACE_STATUS_ALLOCATED;
    hid_t integer = stored.is_unsigned ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64;
    if (H5Pfill_value_defined(inquiry->creation, &defined) < 0 ||
        (netcdf && !inquiry->dataset->is_virtual && shape_count(&inquiry->dataset->shape) > 0 &&
         H5Dget_space_status(inquiry->object, &allocation) < 0) ||
        (defined == H5D_FILL_VALUE_USER_DEFINED &&
         (H5Pget_fill_value(inquiry->creation, H5T_NATIVE_DOUBLE, fill.reals) < 0 ||
          (fill.are_integers && H5Pget_fill_value(inquiry->creation, integer, fill.integers) < 0))))
        return inquiry_fail(inquiry);
    if (allocation != H5D_SPACE_STATUS_NOT_ALLOCATED) {
        if (has_own_fill)
            return true;
        if (kind == KIND_INTEGER
                ? stored.bits <= 8 || fill.integers[0] != unwritten_integer(&stored)
                : !netcdf && fill.reals[0] != UNWRITTEN_REAL)
            return true;
        fill.reals[0] = kind == KIND_REAL ? UNWRITTEN_REAL : fill.reals[0];
    }
    packing_of(inquiry)->marks_unwritten = true;
    packing_of(inquiry)->is_unwritten = allocation == H5D_SPACE_STATUS_NOT_ALLOCATED;
    return add_marks(inquiry, &fill);
}

static bool refuse_dimension(Inquiry *inquiry) {
    const char *place = inquiry->dataset->place;
    const char *name = path_name(place);
    const char *variable =
        arena_format(inquiry->arena, "%.*s_nc4_non_coord_%s", (int)(name - place), place, name);
    if (H5Lexists(inquiry->file, variable, H5P_DEFAULT) > 0)
        inquiry_hint(inquiry, "the variable of that name is stored as %s", variable);
    return inquiry_refuse(inquiry, "is a netCDF dimension, not a variable: it has no values");
}

bool netcdf_describe(Inquiry *inquiry) {
    if (strstr(hdf5_text_attribute(inquiry->object, "NAME").chars,
               "netCDF dimension but not a netCDF variable"))
        return refuse_dimension(inquiry);
    Numbers fill;
    Numbers missing;
    return read_sign(inquiry) && read_scale(inquiry) &&
           read_numbers(inquiry, "_FillValue", 1, &fill) &&
           read_numbers(inquiry, "missing_value", PACKING_MAX_MARKS, &missing) &&
           add_typed_marks(inquiry, fill) && add_typed_marks(inquiry, missing) &&
           mark_unwritten(inquiry, fill.count > 0);
}

const char *netcdf_adopt(Inquiry *inquiry, const Dataset *source) {
    const Packing *theirs = source->packing;
    if (!theirs)
        return NULL;
    if (source->widened != inquiry->dataset->widened)
        return "has netCDF's attributes, and another type";
    Packing *ours = packing_of(inquiry);
    if (theirs->bits != ours->bits || theirs->is_unsigned != ours->is_unsigned ||
        theirs->scale != ours->scale || theirs->offset != ours->offset)
        return "is packed with another scale_factor, add_offset, _Unsigned or type";
    ours->marks_unwritten |= theirs->marks_unwritten;
    for (int i = 0; i < theirs->mark_count; i++)
        if (!packing_add_mark(ours, theirs->marks[i]))
            return "has yet other numbers for what is missing";
    return NULL;
}

static bool holds(DType dtype, Scalar number) {
    double real = scalar_convert(number, DTYPE_FLOAT64).value.real;
    Scalar converted = scalar_convert(number, dtype);
    return dtype_is_inexact(dtype) ? isinf(converted.value.real) == isinf(real)
                                   : scalar_is(converted, real);
}

void netcdf_finish(Inquiry *inquiry, const Scalar *stand_in) {
    Dataset *dataset = inquiry->dataset;
    const Packing *packing = dataset->packing;
    if (dataset->widened == DTYPE_BOOL || dtype_is_complex(dataset->widened))
        return;
    if (packing && packing->is_scaled) {
        // The attributes' type, unless that would lose digits of the stored numbers.
        bool is_narrow = packing->bits ? packing->bits <= 16 : dataset->widened == DTYPE_FLOAT32;
        dataset->dtype = inquiry->has_single_scale && is_narrow ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
    } else if (packing && packing->is_unsigned && packing->bits == 32) {
        dataset->dtype = DTYPE_INT64;
    }
    // Even if nothing is marked, so that the files of a sweep agree on the type.
    if (stand_in && !holds(dataset->dtype, *stand_in))
        dataset->dtype = DTYPE_FLOAT64;
    if (stand_in && (packing || dataset->dtype != dataset->widened)) {
        packing_of(inquiry)->has_stand_in = true;
        packing_of(inquiry)->stand_in = scalar_convert(*stand_in, dataset->dtype).value;
    }
}
