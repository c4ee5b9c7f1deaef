"""What R, xarray, pandas and anndata mean by the integers that they store."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reading import (
    assert_all_read,
    assert_reads,
    assert_refused,
    create,
    read_all,
    write_user_block,
)

NAT = np.int64([1, -(2**63), 0])
CODES = np.int8([1, -1, 0])
FROM_R = {"rhdf5-NA.OK": np.int32([1])}
LOGICAL = {"storage.mode": np.bytes_(["logical"])}
HDF5R = h5py.enum_dtype({"FALSE": 0, "TRUE": 1, "NA": 2}, "u1")
# Each is 1, a missing value, and 0.
MARKED = {
    "integer": (np.int32([1, -(2**31), 0]), FROM_R),
    "integer64": (NAT, FROM_R),
    "logical": (np.int8([1, -128, 0]), FROM_R | LOGICAL),
    "old_logical": (np.int32([1, -(2**31), 0]), LOGICAL),
    "hdf5r": (np.array([1, 2, 0], HDF5R), {}),
    "filled_bool": (CODES, {"dtype": "bool", "_FillValue": CODES[1]}),
    "date": (NAT, {"units": "days since 2000-01-01"}),
    "capitals": (NAT, {"units": "Days Since 2000-01-01"}),
    "calendar": (NAT, {"calendar": "standard"}),
    "duration": (NAT, {"units": "hours"}),
    "typed": (NAT, {"dtype": "timedelta64[ns]"}),
    "block": (NAT, {"value_type": np.bytes_("datetime64[us]")}),
    "index": (NAT, {"kind": np.bytes_("timedelta64")}),
    "period": (NAT, {"kind": np.bytes_("integer"), "index_class": np.bytes_("period")}),
    "frame/axis1_label0": (CODES, {}),
    "category/codes": (CODES, {}),
    "old_category": (CODES, {}),
    "nullable/values": (np.int64([1, 1, 0]), {}),
    "nullable_bool/values": (np.bool_([1, 1, 0]), {}),
    "hickle/data": (np.float32([1, 1, 0]), {}),
    "old_hickle": (np.float32([1, 1, 0]), {"base_type": np.bytes_("ndarray_masked_data")}),
}
BOOLS = ["logical", "old_logical", "hdf5r", "filled_bool", "nullable_bool/values"]
COPIES = 300


@pytest.mark.parametrize(
    "storage",
    [{}, {"compression": 1}, {"compression": "szip"}],
    ids=["raw", "chunks", "library"],
)
def test_each_writers_missing_values(lapipe, storage):
    with create(lapipe) as file:
        for name, (values, attributes) in MARKED.items():
            data = np.tile(values, COPIES)
            file.create_dataset(name, data=data, dtype=values.dtype, **storage)
            file[name].attrs.update(attributes)
        for name in ("nullable/mask", "nullable_bool/mask", "hickle/mask", "old_hickle_mask"):
            file.create_dataset(name, data=np.tile(CODES < 0, COPIES), compression="lzf")
        file["frame"].attrs["pandas_type"] = np.bytes_("frame")
        file["category"].attrs["encoding-type"] = "categorical"
        file["old_category"].attrs["categories"] = file["index"].ref
        file["nullable"].attrs["encoding-type"] = "nullable-integer"
        file["nullable_bool"].attrs["encoding-type"] = "nullable-boolean"
        file["hickle"].attrs["base_type"] = np.bytes_("ndarray_masked")
    for name, found in read_all(lapipe, [*MARKED, "nullable", "hickle"], "nan").items():
        assert_array_equal(found, [1, np.nan, 0] * COPIES, name)
    for name, found in read_all(lapipe, BOOLS, 1, "~{}[2:]").items():
        assert_array_equal(found, np.bool_([0, 0, 1] * COPIES)[2:], name, strict=True)
    for name, found in read_all(
        lapipe, [name for name in MARKED if name != "filled_bool"], "keep"
    ).items():
        assert_array_equal(found, np.tile(MARKED[name][0], COPIES), name)
    assert_refused(lapipe, "300 missing values (of 900), marked as -128", dataset="logical")
    assert_refused(lapipe, "(of 900), flagged in /nullable/mask", dataset="nullable")


def test_the_same_numbers_are_data_without_those_marks(lapipe):
    expected = {"least": np.int32([-(2**31)]), "length": NAT, "codes": np.int32(CODES)}
    lapipe.data(**expected)
    with h5py.File(lapipe.folder / "in.h5", "a") as file:
        file["length"].attrs["units"] = "m"
        file["codes"].attrs["categories"] = "three"
    assert_all_read(lapipe, expected)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_hdf5r_is_known_by_its_layout(lapipe, dtype):
    values = np.array([[1, np.iinfo(dtype).min]], dtype)
    with create(lapipe) as file:
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_chunk((8, 8))
        creation.set_deflate(4)
        for name, limit in [(b"x", h5py.h5s.UNLIMITED), (b"bounded", 8)]:
            space = h5py.h5s.create_simple(values.shape, (h5py.h5s.UNLIMITED, limit))
            h5py.h5d.create(file.id, name, h5py.h5t.py_create(dtype), space, creation)
            file[name][...] = values
    assert_refused(lapipe, f"1 missing value (of 2), marked as {values.min()}")
    assert_reads(lapipe, np.array([[1, np.nan]]), missing="nan")
    assert_reads(lapipe, values, missing="keep")
    assert_reads(lapipe, np.array([[1, np.nan]]), dataset="bounded", missing="nan")
    with h5py.File(lapipe.folder / "in.h5", "a") as file:
        file["x"].resize((2, 2))
    assert_refused(lapipe, "give the input 'order: row' or 'order: column'")


def test_a_real_na_is_nan_unless_a_number_stands_for_it(lapipe):
    values = np.uint64([0, 0x7FF00000000007A2]).view("f8")
    with create(lapipe) as file:
        file.create_dataset("x", data=values).attrs.update(FROM_R)
    assert_reads(lapipe, np.array([0, np.nan]))
    assert_reads(lapipe, np.array([0, 5.0]), missing=5)


def test_a_square_matrix_from_r_needs_its_order(lapipe):
    square = np.array([[1.0, 3], [2, 4]])
    with create(lapipe) as file:
        file.create_dataset("x", data=square.T).attrs.update(FROM_R)
    assert_refused(lapipe, "give the input 'order: row' or 'order: column'")
    assert_reads(lapipe, square, order="column")


def test_bools_that_are_stored_as_integers(lapipe):
    flags = np.array([True, False, True])
    with create(lapipe) as file:
        file.create_dataset("xarray", data=np.int8(flags)).attrs["dtype"] = "bool"
        file.create_dataset("wide", data=np.int64(flags)).attrs["dtype"] = "bool"
        file.create_dataset("r", data=np.int8(flags)).attrs.update(LOGICAL)
        file["hdf5r"] = np.array(flags, HDF5R)
        for name, source in [("virtual", "xarray"), ("virtual_r", "r")]:
            layout = h5py.VirtualLayout((3,), "i1")
            layout[:] = h5py.VirtualSource(file[source])
            file.create_virtual_dataset(name, layout)
        names = list(file)
    assert_all_read(lapipe, dict.fromkeys(names, flags))


def test_a_mask_that_cannot_be_applied_is_refused(lapipe):
    with create(lapipe) as file:
        for name, mask in [("absent", None), ("short", [True]), ("good", [True, False])]:
            file[f"{name}/values"] = [1, 2]
            file[name].attrs["encoding-type"] = "nullable-integer"
            if mask:
                file[f"{name}/mask"] = mask
        layout = h5py.VirtualLayout((2,), "i8")
        layout[:] = h5py.VirtualSource(file["good/values"])
        file.create_virtual_dataset("x", layout)
    assert_refused(lapipe, "has a mask that cannot be read", dataset="absent")
    assert_refused(lapipe, "that is not bools of its shape", dataset="short/values")
    assert_refused(lapipe, "has a mask, which a virtual dataset does not map")


@pytest.mark.parametrize(
    ("attributes", "writer"),
    [
        ({"value_type": np.bytes_("float64"), "shape": np.bytes_("(I0\ntp0\n.")}, "pandas"),
        ({"Python.Empty": 1}, "hdf5storage"),
        ({"zeroarray_dtype": "<f8"}, "deepdish"),
        ({"SCILAB_empty": "true"}, "Scilab"),
        ({"MATLAB_empty": 1}, "MATLAB"),
        ({"OCTAVE_EMPTY_MATRIX": 1}, "Octave"),
    ],
)
def test_the_placeholder_of_an_empty_array_is_no_data(lapipe, attributes, writer):
    with create(lapipe) as file:
        file.create_dataset("x", data=[0.0]).attrs.update(attributes)
    assert_refused(lapipe, f"is an empty matrix of {writer}")


def test_tables_and_arrays_of_objects_are_refused_with_what_to_save(lapipe):
    lapipe.data("table.h5", x=np.zeros(2, [("a", "i8"), ("a.mask", "?")]))
    assert_refused(lapipe, "save the columns of a table as datasets", file="table.h5")
    with create(lapipe, userblock_size=512) as file:
        file.create_dataset("x", (2, 2), h5py.ref_dtype)
    write_user_block(lapipe.folder / "in.h5", b"HDF5-based Julia Data Format")
    assert_refused(lapipe, "Float64.(coalesce.(A, NaN))")


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_least_integer_is_missing_unless_r_cannot_have_written_it(lapipe, dtype):
    values = np.array([1, np.iinfo(dtype).min], dtype)
    with create(lapipe) as file:
        file.create_dataset("x", data=values, track_times=True)
        file.create_dataset("from_h5py", data=values, track_times=False)
    assert_refused(lapipe, "which is NA in R")
    assert_reads(lapipe, np.array([1, np.nan]), missing="nan")
    assert_reads(lapipe, values, missing="keep")
    assert_reads(lapipe, values, dataset="from_h5py")
