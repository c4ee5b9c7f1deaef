"""HDF5 files as other programs write them: the right numbers, or a refusal with its cause."""

import os
import shutil
import zipfile

import h5py
import numpy as np
import pytest
from conftest import BINARY
from numpy.testing import assert_array_equal
from reading import MATRIX, assert_all_read, assert_reads, assert_refused, create, job


@pytest.mark.parametrize("byte_order", "<>")
def test_stored_types_widen_and_keep_their_extremes(lapipe, byte_order):
    widened = {"i1": "i4", "u1": "i4", "i2": "i4", "u2": "i4", "i4": "i4", "u4": "i8", "i8": "i8"}
    widened |= {"u8": "i8", "f2": "f4", "f4": "f4", "f8": "f8", "c8": "c8", "c16": "c16"}
    stored = {}
    for code in widened:
        if code[0] in "iu":
            values = [np.iinfo(code).min, 1, min(np.iinfo(code).max, 2**63 - 1)]
        else:
            limits = np.finfo(code)
            values = [limits.min, limits.smallest_subnormal, 0.1, limits.max]
            values += [1 + 2j] if code[0] == "c" else []
        stored[code] = np.array(values, byte_order + code)
    lapipe.data(**stored)
    assert_all_read(lapipe, {code: stored[code].astype(widened[code]) for code in stored})


@pytest.mark.parametrize(
    "array",
    [
        np.array([[True, False], [False, False]]),
        np.array(2.5),
        np.array(-7, np.int32),
        np.zeros((0, 3)),
        np.arange(256.0).reshape((2,) * 8),
    ],
    ids=["bool", "scalar", "integer scalar", "empty", "eight axes"],
)
def test_an_array_comes_through_unchanged(lapipe, array):
    lapipe.data(x=array)
    assert_reads(lapipe, array)


def test_extended_precision_is_rounded_with_a_warning(lapipe):
    if np.dtype(np.longdouble).itemsize == 8:
        pytest.skip("no extended precision here")
    lapipe.data(x=MATRIX.astype(np.longdouble))
    assert "is rounded to float64" in lapipe.run(job()).stderr
    assert_array_equal(lapipe.results()["x"], MATRIX, strict=True)
    lapipe.data(x=np.longdouble([np.inf, -np.inf]))
    assert_reads(lapipe, np.array([np.inf, -np.inf]))
    lapipe.data(x=np.longdouble(["1e400"]))
    assert_refused(lapipe, "float64")


@pytest.mark.parametrize(
    ("real", "imaginary"), [("r", "i"), ("re", "im"), ("real", "imag"), ("Real", "Imaginary")]
)
@pytest.mark.parametrize("swapped", [False, True])
def test_complex_parts_are_found_by_name(lapipe, real, imaginary, swapped):
    members = [(real, "f8"), (imaginary, "f8")]
    stored = np.zeros(MATRIX.shape, members[::-1] if swapped else members)
    stored[real], stored[imaginary] = MATRIX, -10 * MATRIX
    lapipe.data(x=stored)
    assert_reads(lapipe, MATRIX - 10j * MATRIX)


@pytest.mark.parametrize("code", ["<u8", ">u8"])
def test_an_unsigned_value_beyond_int64_is_not_clamped(lapipe, code):
    lapipe.data(x=np.array([1, 2**63], code))
    assert_refused(lapipe, "does not fit in int64")


@pytest.mark.parametrize("user_block", [0, 512, 4096])
@pytest.mark.parametrize("version", ["earliest", "v110"])
def test_every_layout_behind_any_user_block(lapipe, user_block, version):
    partly = np.full((6, 4), 7.0)
    partly[:3] = MATRIX
    with create(lapipe, userblock_size=user_block, libver=(version, "v110")) as file:
        file["contiguous"] = MATRIX
        file.create_dataset("chunked", data=MATRIX, chunks=(2, 3))
        file.create_dataset("growing", data=MATRIX, chunks=(8, 8), maxshape=(None, None))
        file.create_dataset("gzip", data=MATRIX, compression="gzip", shuffle=True, fletcher32=True)
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        file.create_dataset("compact", data=MATRIX, dcpl=compact)
        file.create_dataset("unallocated", (3, 4), "f8")
        file.create_dataset("filled", (3, 4), "f8", fillvalue=7)
        file.create_dataset("partly", (6, 4), "f8", chunks=(2, 2), fillvalue=7)[:3] = MATRIX
    expected = dict.fromkeys(["contiguous", "chunked", "growing", "gzip", "compact"], MATRIX)
    expected |= {"unallocated": 0 * MATRIX, "filled": 0 * MATRIX + 7, "partly": partly}
    assert_all_read(lapipe, expected)


# Each is over 32 MiB, which is more than lapipe reads at once.
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((2903, 3001), None),
        ((2903, 3001), (2903, 7)),
        ((5, 1301, 1409), (5, 1301, 100)),
        ((3, 1501, 2003), (3, 700, 300)),
    ],
    ids=["contiguous", "columns", "slabs", "bricks"],
)
def test_a_large_dataset_arrives_in_order(device, shape, chunks):
    array = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    with create(device) as file:
        file.create_dataset("x", data=array, chunks=chunks)
    assert_all_read(device, {"x": array})
    for name in ("in.h5", "out.h5"):
        (device.folder / name).unlink()


def test_links_are_followed_from_the_file_that_holds_them(lapipe):
    (lapipe.folder / "data").mkdir()
    lapipe.data("data/far.h5", padding=np.zeros(100), **{"group/x": MATRIX})
    lapipe.data(
        "data/in.h5",
        decoy=np.full(1000, -1.0),
        external=h5py.ExternalLink("far.h5", "/group/x"),
        mounted=h5py.ExternalLink("far.h5", "/group"),
        soft=h5py.SoftLink("/external"),
    )
    for dataset in ("external", "mounted/x", "soft"):
        assert_reads(lapipe, MATRIX, file="data/in.h5", dataset=dataset)


@pytest.mark.parametrize("array", [MATRIX, MATRIX[0], np.arange(24.0).reshape(2, 3, 4)])
def test_column_order_reverses_all_axes(lapipe, array):
    lapipe.data(x=array)
    assert_reads(lapipe, array.T, order="column", shape=array.T.shape)
    assert_reads(lapipe, array, order="row", shape=array.shape)


def test_a_wrong_shape_is_refused_and_the_other_order_mentioned_only_if_it_fits(lapipe):
    lapipe.data(x=MATRIX)
    stderr = lapipe.run(job(shape=[4, 3]), status=1).stderr
    assert "has shape (3, 4), not (4, 3)" in stderr and "the other 'order'" in stderr
    stderr = lapipe.run(job(shape=[12]), status=1).stderr
    assert "has shape (3, 4), not (12,)" in stderr and "order" not in stderr


@pytest.mark.parametrize(
    ("stored", "dtype"),
    [
        (MATRIX / 7, "float32"),
        (np.float32(MATRIX / 7), "float64"),
        (np.uint8([0, 255]), "float32"),
        (np.array([-(2.0**31), 2.0**31 - 1]), "int32"),
        (np.array([0, 2]), "bool"),
        (np.array([True, False]), "float64"),
        (MATRIX, "complex64"),
    ],
)
def test_dtype_converts(lapipe, stored, dtype):
    lapipe.data(x=stored)
    assert_reads(lapipe, stored.astype(dtype), dtype=dtype)


@pytest.mark.parametrize(
    ("value", "dtype", "phrase"),
    [
        (1e300, "float32", "do not fit in float32"),
        (2**31, "int32", "do not fit in int32"),
        (np.nan, "int64", "do not fit in int64"),
        (1j, "float64", "would drop its imaginary part"),
    ],
)
def test_dtype_does_not_lose_a_value(lapipe, value, dtype, phrase):
    lapipe.data(x=[1, value])
    assert_refused(lapipe, phrase, dtype=dtype)


@pytest.mark.parametrize(
    ("structure", "right", "wrong", "phrase"),
    [
        ("symmetric", [[1, 2], [2 + 4e-16, 1]], [[1, 2], [2.000001, 1]], "is not symmetric"),
        ("symmetric", [[1, 2j], [-2j, 1]], [[1, 2j], [2j, 1]], "is not symmetric"),
        ("spd", [[2.0, 1], [1, 2]], [[2.0, 1], [0, 2]], "is not symmetric"),
        ("lower", [[1.0, 0], [2, 3]], [[1, 1e-300], [2, 3]], "is not zero elsewhere"),
        ("upper", [[1.0, 2], [0, 3]], [[1, 2], [np.nan, 3]], "is not zero elsewhere"),
        ("diagonal", [[1.0, 0], [0, 3]], [[1.0, 0], [2, 3]], "is not zero elsewhere"),
        ("symmetric", [[1.0]], MATRIX, "cannot be symmetric"),
    ],
)
def test_a_declared_structure_is_verified(lapipe, structure, right, wrong, phrase):
    lapipe.data(right=right, wrong=wrong)
    assert_refused(lapipe, phrase, dataset="wrong", **{"is": structure})
    assert_reads(lapipe, np.array(right), dataset="right", **{"is": structure})


@pytest.mark.parametrize(("dtype", "large"), [("float32", 1e6), ("complex128", 1e18)])
def test_a_large_element_does_not_excuse_small_rows(lapipe, dtype, large):
    lapipe.data(x=np.array([[large, 0, 0], [0, 2, 1], [0, -1, 2]], dtype))
    assert_refused(lapipe, "is not symmetric", **{"is": "symmetric"})


@pytest.mark.parametrize(("dtype", "noise"), [("float32", 1e-2), ("float64", 1e-6)])
def test_a_matrix_that_is_symmetric_to_rounding_is_accepted(lapipe, dtype, noise):
    rng = np.random.default_rng(0)
    q = np.linalg.qr(rng.normal(size=(40, 40)))[0].astype(dtype)
    graded = np.logspace(-8, 8, 40, dtype=dtype)[:, None] * q
    weights = rng.uniform(1, 2, 40).astype(dtype)
    prior = q * weights @ q.T
    # The first rows of a covariance all but cancel once they are measured.
    gain = prior[:, :5] @ np.linalg.inv(prior[:5, :5] + noise * np.eye(5, dtype=dtype))
    indefinite = q * (weights - 1.5) @ q.T
    matrices = np.stack([indefinite, graded * weights @ graded.T, prior - gain @ prior[:5]])
    assert all((matrix != matrix.T).any() for matrix in matrices)
    lapipe.data(x=matrices)
    assert_reads(lapipe, matrices, **{"is": "symmetric"})


def test_a_structure_is_that_of_the_matrix_in_its_declared_order(lapipe):
    lapipe.data(x=np.triu(MATRIX))
    assert_refused(lapipe, "is declared upper", order="column", **{"is": "upper"})
    assert_reads(lapipe, np.triu(MATRIX).T, order="column", **{"is": "lower"})


def make_filtered(file):
    options = {"chunks": (4,), "compression": 499, "allow_unknown_filter": True}
    file.create_dataset("x", (4,), "f8", **options).id.write_direct_chunk((0,), b"packed")


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("some text", "holds text, not numbers"),
        (np.array([b"1.5", b"2.5"]), "holds text, not numbers"),
        (np.zeros(2, [("x", "f8"), ("y", "f8")]), "holds records"),
        (np.zeros(2, [("r", "i4"), ("i", "i4")]), "holds records"),
        (np.zeros(2, h5py.enum_dtype({"red": 0, "green": 1}, "i1")), "holds an enumeration"),
        (h5py.Empty("f8"), "holds no data"),
        (np.zeros((1,) * 9), "has 9 axes"),
        (np.dtype("f8"), "is a named type, not a dataset"),
        (h5py.SoftLink("/gone"), "is a link to in.h5:/gone, which is not found"),
        (h5py.ExternalLink("gone.h5", "/y"), "is a link to gone.h5:/y, which is not found"),
        (lambda file: file.create_dataset("x", (2,), h5py.ref_dtype), "holds references"),
        (lambda file: file.create_dataset("x", (2,), h5py.vlen_dtype("f8")), "varying length"),
        (lambda file: file.create_dataset("x", (2,), np.dtype("(2,2)f8")), "an array type"),
        (h5py.SoftLink("/x"), "leads in a circle"),
        (h5py.ExternalLink("in.h5", "/x"), "leads in a circle"),
        (h5py.ExternalLink("job.yaml", "/y"), "job.yaml is not an HDF5 file"),
        (np.zeros(2, "V4"), "holds opaque bytes"),
        (make_filtered, "needs the HDF5 filter 499"),
        (make_filtered, "HDF5_PLUGIN_PATH"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_array_of_numbers_is_refused_by_name(lapipe, content, phrase):
    with create(lapipe) as file:
        if callable(content) and not isinstance(content, h5py.Empty):
            content(file)
        else:
            file["x"] = content
    # Without a dtype, text could be saved as it is.
    assert_refused(lapipe, phrase, dtype="float64")


@pytest.mark.parametrize(
    ("attributes", "members", "phrase"),
    [
        ({}, "a b", "is a group, not a dataset"),
        ({"encoding-type": "dataframe"}, "_index age", "a group of anndata (dataframe)"),
        ({"pandas_type": np.bytes_("frame")}, "axis0 block0_values", "a group of pandas (frame)"),
    ],
)
def test_a_group_is_refused_with_what_it_is_and_holds(lapipe, attributes, members, phrase):
    with create(lapipe) as file:
        for member in members.split():
            file[f"x/{member}"] = [1.0]
        file["x"].attrs.update(attributes)
    assert_refused(lapipe, phrase)
    assert_refused(lapipe, f"it holds {', '.join(members.split())}\n")


@pytest.mark.parametrize("typed", ["runs/wieghts", "runs/weights/0"])
def test_a_wrong_name_gets_the_nearest_and_a_list(lapipe, typed):
    lapipe.data(bias=[1.0], **{"runs/weights": MATRIX})
    assert_refused(lapipe, f"in.h5 has no dataset /{typed}", dataset=typed)
    assert_refused(lapipe, "mean '/runs/weights'? It holds bias, runs, runs/weights", dataset=typed)


@pytest.mark.parametrize("chunks", [None, (3,)])
@pytest.mark.parametrize("stored", [h5py.h5t.STD_B8LE, h5py.h5t.STD_B8BE])
def test_bit_fields_are_bytes_unless_their_writer_means_bools(lapipe, stored, chunks):
    values = np.array([0, 1, 2, 255], np.uint8)
    with create(lapipe) as file:
        for name in ("bytes", "pytables", "partly"):
            dataset = file.create_dataset(name, (4,), h5py.Datatype(stored), chunks=chunks)
            count = 3 if name == "partly" else 4
            space = h5py.h5s.create_simple((4,))
            space.select_hyperslab((0,), (count,))
            dataset.id.write(space, space, values, mtype=stored)
        file["pytables"].attrs["CLASS"] = np.bytes_("CARRAY")
    expected = {"bytes": np.int32(values), "pytables": values > 0, "partly": np.int32([0, 1, 2, 0])}
    assert_all_read(lapipe, expected)


@pytest.mark.parametrize("raw_chunks", [3, 300])
def test_a_missing_filter_matters_only_to_the_chunks_that_passed_it(lapipe, raw_chunks):
    values = np.arange(raw_chunks + 1.0)
    options = {"chunks": (1,), "compression": 499, "allow_unknown_filter": True}
    with create(lapipe) as file:
        for name in ("raw", "x"):
            dataset = file.create_dataset(name, values.shape, "f8", **options)
            for i, value in enumerate(values):
                skips = name == "raw" or i < raw_chunks
                dataset.id.write_direct_chunk((i,), value.tobytes(), filter_mask=int(skips))
    assert_refused(lapipe, "needs the HDF5 filter 499")
    assert_refused(lapipe, "HDF5_PLUGIN_PATH")
    assert_reads(lapipe, values, dataset="raw")


def make_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.txt", "")


MATLAB_5_REASON = (
    "in.h5: it is truncated or damaged"
    if (BINARY.parent / "lapipe-mat.so").exists()
    else "a MATLAB file older than -v7.3"
)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"MATLAB 5.0 MAT-file".ljust(200), MATLAB_5_REASON),
        (b"GRIB".ljust(200), "a GRIB file"),
        (b"\x93NUMPY\x01\x00".ljust(200), "in.h5: it is truncated or damaged"),
        (b"1,2\n3,4\n", "in.h5 is not an HDF5 file"),
        (b"", "in.h5 is empty"),
        (make_zip, "a zip archive"),
        (os.mkdir, "in.h5 is a folder"),
        (os.mkfifo, "in.h5 is not an ordinary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_hdf5_file_is_refused_by_name(lapipe, content, phrase):
    path = lapipe.folder / "in.h5"
    if callable(content):
        content(path)
    else:
        path.write_bytes(content)
    assert_refused(lapipe, phrase)


def test_a_matlab_file_without_a_mark_gets_a_hint(lapipe):
    (lapipe.folder / "old.mat").write_text("1 2\n3 4\n")
    assert_refused(lapipe, "save it with -v7", file="old.mat")


def test_a_truncated_file_is_refused(lapipe):
    lapipe.data(x=np.ones(10000))
    os.truncate(lapipe.folder / "in.h5", 40000)
    assert_refused(lapipe, "truncated")


def test_a_damaged_chunk_is_refused(lapipe):
    with create(lapipe) as file:
        file.create_dataset("x", data=MATRIX, fletcher32=True)
    path = lapipe.folder / "in.h5"
    path.write_bytes(path.read_bytes().replace(MATRIX.tobytes(), (MATRIX + 1).tobytes()))
    assert_refused(lapipe, "cannot read in.h5:/x")


def test_a_file_that_a_writer_holds_is_refused(lapipe):
    if "HDF5_USE_FILE_LOCKING" in os.environ:
        pytest.skip("the environment decides on locks")
    with create(lapipe) as file:
        file["x"] = MATRIX
        file.flush()
        assert_refused(lapipe, "another program has it open for writing")


def test_a_file_that_its_writer_left_open_is_refused(lapipe):
    with create(lapipe, "live.h5", libver="v110") as file:
        file["x"] = MATRIX
        file.flush()
        shutil.copy(lapipe.folder / "live.h5", lapipe.folder / "in.h5")
    assert_refused(lapipe, "in.h5 is being written, or was not closed")
    assert_refused(lapipe, "h5clear")


def test_the_summary_shows_how_each_input_was_read(lapipe):
    lapipe.data(x=MATRIX.astype("i2"))
    inputs = {
        "plain": "in.h5:/x",
        "turned": {"file": "in.h5", "dataset": "x", "order": "column", "dtype": "float32"},
        "given": {"values": [1, 2]},
    }
    done = lapipe.run({"inputs": inputs, "output": {"file": "out.h5", "save": list(inputs)}})
    assert "plain (3, 4) int32, row order\n" in done.stderr
    assert "turned (4, 3) int32 as float32, column order\n" in done.stderr
    assert "given (2,) float64, row order\n" in done.stderr
