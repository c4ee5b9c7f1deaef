// Settles how stored numbers become values: their sign, their scale, and the type of the result.
// The attributes count in any file, since its writer can have meant nothing else by them.
#include "io/input/attributes.h"

#include <math.h>
#include <strings.h>

Packing unpacking_plain(const HeaderProbe *probe) {
    Packing packing = {.scale = 1};
    if (dtype_kind(probe->dataset->widened) == KIND_INTEGER) {
        size_t bits = H5Tget_precision(probe->type);
        packing.bits = bits > 0 && bits < 64 ? (int)bits : 64;
        // What is wider has been refused unless it fits in int64.
        packing.is_unsigned = H5Tget_sign(probe->type) != H5T_SGN_2;
    }
    return packing;
}

Packing *unpacking_edit(HeaderProbe *probe) {
    if (!probe->dataset->packing) {
        probe->dataset->packing = ARENA_NEW(probe->arena, Packing, 1);
        *probe->dataset->packing = unpacking_plain(probe);
    }
    return probe->dataset->packing;
}

static bool read_sign(HeaderProbe *probe) {
    if (dtype_kind(probe->dataset->widened) != KIND_INTEGER)
        return true;
    if (!hdf5_has_attribute(probe->object, "_Unsigned")) {
        if (valid_range_implies_unsigned(probe))
            unpacking_edit(probe)->is_unsigned = true;
        return true;
    }
    Label word = hdf5_text_attribute(probe->object, "_Unsigned");
    unpacking_edit(probe)->is_unsigned = strcasecmp(word.chars, "true") == 0;
    return unpacking_edit(probe)->is_unsigned || strcasecmp(word.chars, "false") == 0 ||
           probe_refuse(probe, "has an attribute _Unsigned that is neither true nor false");
}

// HDF4 uses netCDF's two names for scale * (x - offset). Its SDsetcal writes the first three of
// these beside them, and MODIS's atmosphere products state the formula in the last.
static bool has_hdf4_calibration(const HeaderProbe *probe) {
    return hdf5_has_attribute(probe->object, "calibrated_nt") ||
           hdf5_has_attribute(probe->object, "scale_factor_err") ||
           hdf5_has_attribute(probe->object, "add_offset_err") ||
           hdf5_has_attribute(probe->file, "Slope_and_Offset_Usage");
}

static bool read_scale(HeaderProbe *probe) {
    Numbers scale;
    Numbers offset;
    if (!attribute_number(probe, "scale_factor", &scale) ||
        !attribute_number(probe, "add_offset", &offset))
        return false;
    if (scale.count + offset.count == 0)
        return true;
    if (probe->is_logical)
        return probe_refuse(probe, "is bool, so its attribute %s cannot be applied",
                            scale.count ? "scale_factor" : "add_offset");
    Packing *packing = unpacking_edit(probe);
    packing->is_scaled = true;
    packing->scale = scale.count ? scale.reals[0] : 1;
    *(has_hdf4_calibration(probe) ? &packing->origin : &packing->offset) = offset.reals[0];
    probe->has_single_scale =
        (scale.are_single || !scale.count) && (offset.are_single || !offset.count);
    return (isfinite(packing->scale) && isfinite(offset.reals[0])) ||
           probe_refuse(probe, "has a scale_factor or add_offset that is not finite");
}

bool unpacking_describe(HeaderProbe *probe) {
    return read_sign(probe) && read_scale(probe);
}

const char *unpacking_adopt(HeaderProbe *probe, const Dataset *source) {
    const Packing *theirs = source->packing;
    if (source->mask)
        return "has a mask, which a virtual dataset does not map";
    if (source->may_have_gaps)
        return "does not map each of its own elements to one source; give the input 'missing: "
               "keep' "
               "to read its fill value";
    if (!valid_range_adopt(probe, theirs))
        return "has another valid range than the sources before it";
    if (!theirs)
        return NULL;
    if (source->widened != probe->dataset->widened)
        return "is packed or marks missing values, and has another type";
    Packing *ours = unpacking_edit(probe);
    if (theirs->bits != ours->bits || theirs->is_unsigned != ours->is_unsigned ||
        theirs->scale != ours->scale || theirs->offset != ours->offset ||
        theirs->origin != ours->origin)
        return "is packed with another scale_factor, add_offset, calibrated_nt, _Unsigned or type";
    if (theirs->has_range)
        packing_narrow_range(ours, theirs->least, theirs->greatest);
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

// Bytes and enumerations are read as bools straight away, unless some may be missing.
static void make_bool(HeaderProbe *probe) {
    Dataset *dataset = probe->dataset;
    dataset->dtype = DTYPE_BOOL;
    if (dataset->packing)
        return;
    if (H5Tget_size(probe->type) == 1 || H5Tget_class(probe->type) == H5T_ENUM)
        dataset->widened = DTYPE_BOOL;
    else
        unpacking_edit(probe);
}

void unpacking_finish(HeaderProbe *probe, const Scalar *substitute) {
    Dataset *dataset = probe->dataset;
    const Packing *packing = dataset->packing;
    if (packing && packing->is_scaled) {
        // The attributes' type, unless that would lose digits of the stored numbers.
        bool is_narrow = packing->bits ? packing->bits <= 16 : dataset->widened == DTYPE_FLOAT32;
        dataset->dtype = probe->has_single_scale && is_narrow ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
    } else if (probe->is_logical) {
        make_bool(probe);
    } else if (packing && packing->is_unsigned && packing->bits == 32) {
        dataset->dtype = DTYPE_INT64;
    }
    DType promoted = dtype_promote(dataset->dtype, probe->scope->request.promote_with);
    if (promoted != dataset->dtype) {
        packing = unpacking_edit(probe);
        dataset->dtype = promoted;
    }
    bool is_complex = dtype_is_complex(dataset->dtype);
    if (!substitute || (!packing && (is_complex || dataset->dtype == DTYPE_BOOL)))
        return;
    // Even if nothing is marked, so that the files of a sweep agree on the type.
    if (!holds(dataset->dtype, *substitute))
        dataset->dtype = is_complex ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
    if (packing || dataset->dtype != dataset->widened) {
        unpacking_edit(probe)->has_substitute = true;
        unpacking_edit(probe)->substitute = scalar_convert(*substitute, dataset->dtype).value;
    }
}
