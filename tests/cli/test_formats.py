"""Inputs that are not HDF5 datasets: NumPy's, MATLAB's and netCDF's files, Matrix Market, and
attributes."""

import shutil

import h5py
import numpy as np
import pytest
import scipy.io
from conftest import BINARY
from numpy.testing import assert_array_equal
from reading import MATRIX, assert_input_refused, assert_inputs_read, create, needs

CUBE = np.arange(24).reshape(2, 3, 4)
WIDENED = {
    **dict.fromkeys(["i1", "u1", "i2", "u2", "i4"], "i4"),
    **dict.fromkeys(["u4", "i8", "u8"], "i8"),
    **{"f2": "f4", "f4": "f4", "f8": "f8", "c8": "c8", "c16": "c16", "b1": "b1"},
}


def cube_of(code):
    return (CUBE * (1 + 2j) if code[0] == "c" else CUBE).astype(code)


def numpy_arrays():
    """Each name with what is stored and what is read."""
    arrays = {
        f"{code}_{order}_{name}": (
            np.array(cube_of(code), mark + code, order=order),
            cube_of(code).astype(widened),
        )
        for code, widened in WIDENED.items()
        for order in "CF"
        for name, mark in {"little": "<", "big": ">"}.items()
    }
    others = {"scalar": np.array(2.5), "empty": np.zeros((0, 3)), "long": np.arange(9000.0)}
    return arrays | {name: (array, array) for name, array in others.items()}


def test_npy_of_every_type_and_order(device):
    cases = {}
    for name, (stored, expected) in numpy_arrays().items():
        np.save(device.folder / f"{name}.npy", stored)
        cases[name] = (f"{name}.npy", expected)
    for version in (2, 3):
        with open(device.folder / f"12:0{version}.npy", "wb") as file:
            np.lib.format.write_array(file, MATRIX, (version, 0))
        cases[f"version{version}"] = (f"12:0{version}.npy", MATRIX)
    cases["mapping"] = ({"file": "scalar.npy", "dtype": "float32"}, np.float32(2.5))
    assert_inputs_read(device, cases)


@needs("npz")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(lapipe, save):
    arrays = numpy_arrays()
    save(lapipe.folder / "a.npz", **{name: stored for name, (stored, _) in arrays.items()})
    assert_inputs_read(lapipe, {name: (f"a.npz:/{name}", arrays[name][1]) for name in arrays})


@needs("mat")
@pytest.mark.parametrize("compress", [False, True])
def test_mat(lapipe, compress):
    codes = [code for code in WIDENED if code != "f2"]
    variables = {code: cube_of(code) for code in codes}
    variables |= {"text": "hello", "S": {"n": 2.0, "T": {"z": MATRIX * 1j}}, "e": np.zeros((0, 3))}
    scipy.io.savemat(lapipe.folder / "a.mat", variables, do_compression=compress)
    cases = {code: (f"a.mat:/{code}", cube_of(code).astype(WIDENED[code])) for code in codes}
    cases["field"] = ("a.mat:/S/T/z", MATRIX * 1j)
    cases["one"] = ("a.mat:/S/n", np.array([[2.0]]))
    cases["empty"] = ("a.mat:/e", np.zeros((0, 3)))
    assert_inputs_read(lapipe, cases)


def test_matrix_market(lapipe):
    square = MATRIX[:, :3] / 7
    twisted = square + 1j * square**2
    matrices = {
        "general": MATRIX / 7,
        "integer": MATRIX.astype("i8"),
        "symmetric": square + square.T,
        "skew": square - square.T,
        "hermitian": twisted + twisted.conj().T,
        "complex": twisted,
    }
    for name, matrix in matrices.items():
        scipy.io.mmwrite(lapipe.folder / name, matrix, comment="a note", precision=17)
    assert_inputs_read(lapipe, {name: (f"{name}.mtx", matrices[name]) for name in matrices})


def write_classic(path, version=1):
    with scipy.io.netcdf_file(path, "w", version=version) as file:
        file.dt = np.float64(0.25)
        file.createDimension("time", None)
        file.createDimension("x", 4)

        def add(name, code, values, dimensions=("x",), **attributes):
            variable = file.createVariable(name, code, dimensions)
            variable[:] = values
            for key, value in attributes.items():
                setattr(variable, key, value)

        packing = {"scale_factor": np.float32(0.5), "add_offset": np.float32(1)}
        add("packed", "h", [0, 2, -9, 4], _FillValue=np.int16(-9), **packing)
        add("unwritten", "f", [1, 9.969209968386869e36, 3, 4])
        add("bounded", "i", [1, 2, 3, 4], valid_range=np.int32([2, 3]))
        add("unsigned", "b", [1, -1, -127, 0], _Unsigned="true")
        add("text", "c", list("abcd"))
        add("u", "d", MATRIX, ("time", "x"))
        add("v", "d", -MATRIX, ("time", "x"))


@needs("netcdf")
@pytest.mark.parametrize("version", [1, 2])
def test_classic_netcdf(lapipe, version):
    write_classic(lapipe.folder / "a.nc", version)
    masked = {
        "packed": np.float32([1, 2, np.nan, 3]),
        "unwritten": np.float32([1, np.nan, 3, 4]),
        "bounded": np.array([np.nan, 2, 3, np.nan]),
    }
    cases = {
        name: ({"file": "a.nc", "dataset": name, "missing": "nan"}, masked[name]) for name in masked
    }
    cases["unsigned"] = ("a.nc:/unsigned", np.int32([1, 255, 129, 0]))
    cases["v"] = ("a.nc:/v", -MATRIX)
    cases["dt"] = ({"file": "a.nc", "dataset": "/", "attribute": "dt"}, np.float64(0.25))
    cases["range"] = (
        {"file": "a.nc", "dataset": "bounded", "attribute": "valid_range"},
        np.int32([2, 3]),
    )
    assert_inputs_read(lapipe, cases)
    assert_input_refused(lapipe, "a.nc:/packed", "a.nc:/packed has 1 missing value (of 4)")
    assert "unpacked as x * 0.5 + 1" in lapipe("inspect", "a.nc").stdout


def test_attributes(lapipe):
    values = {"dt": np.float64(0.1), "n": np.array(CUBE, ">i2"), "z": np.complex64(1j)}
    with create(lapipe) as file:
        file.attrs.update(values, title="text")
        file["x"] = MATRIX
        file["x"].attrs.update(flag=True, scale_factor=2.0)
    cases = {name: ({"file": "in.h5", "attribute": name}, values[name]) for name in values}
    cases["n"] = (cases["n"][0], CUBE.astype("i4"))
    cases["flag"] = ({"file": "in.h5", "dataset": "x", "attribute": "flag"}, np.True_)
    cases["x"] = ("in.h5:/x", 2 * MATRIX)
    assert_inputs_read(lapipe, cases)
    assert_input_refused(lapipe, {"file": "in.h5", "attribute": "title"}, "/@title holds text")
    assert_input_refused(lapipe, {"file": "in.h5", "attribute": "titel"}, "did you mean 'title'?")


def write_netcdf(path, array):
    with scipy.io.netcdf_file(path, "w") as file:
        file.createDimension("time", None)
        file.createDimension("column", array.shape[1])
        file.createVariable("x", "d", ("time", "column"))[:] = array


def write_mat(path, array):
    scipy.io.savemat(path, {"x": array}, do_compression=True)


EACH_FORMAT = pytest.mark.parametrize(
    ("source", "write"),
    [
        ("a.npy", np.save),
        ("a.mtx", scipy.io.mmwrite),
        pytest.param("a.npz:/x", lambda path, x: np.savez(path, x=x), marks=needs("npz")),
        pytest.param("a.nc:/x", write_netcdf, marks=needs("netcdf")),
        pytest.param("a.mat:/x", write_mat, marks=needs("mat")),
    ],
    ids=["npy", "mtx", "npz", "netcdf", "mat"],
)


@EACH_FORMAT
def test_each_is_listed_sliced_and_streamed(lapipe, source, write):
    x = np.random.default_rng(0).integers(99, size=(600, 70)).astype(float)
    name = source.split(":")[0]
    write(lapipe.folder / name, x)
    assert "(600, 70)  float64" in lapipe("inspect", name).stdout
    save = {"part": "x[5:500:7, 3::2]", "sums": "sum(y, axis=1)"}
    job = {"inputs": {"x": source, "y": source}, "output": {"file": "out.h5", "save": save}}
    lapipe.run(job, "--no-sync", "--memory", "128KiB")
    assert_array_equal(lapipe.results()["part"], x[5:500:7, 3::2])
    assert_array_equal(lapipe.results()["sums"], x.sum(axis=1))


@EACH_FORMAT
def test_a_truncated_file_is_refused(lapipe, source, write):
    path = lapipe.folder / source.split(":")[0]
    write(path, MATRIX)
    whole = path.read_bytes()
    for length in (20, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert_input_refused(lapipe, source, path.name)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        pytest.param("a.npz", lambda path, x: np.savez(path, x=x), marks=needs("npz")),
        pytest.param("a.mat", write_mat, marks=needs("mat")),
    ],
)
def test_checksums_are_verified(lapipe, name, write):
    write(lapipe.folder / name, np.random.default_rng(0).integers(256, size=(300, 300), dtype="u1"))
    damaged = bytearray((lapipe.folder / name).read_bytes())
    damaged[50000] ^= 1
    (lapipe.folder / name).write_bytes(damaged)
    assert_input_refused(lapipe, f"{name}:/x", f"cannot read {name}:/x: it is truncated or damaged")


def test_a_shape_is_checked_against_the_file(lapipe):
    with open(lapipe.folder / "a.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    (lapipe.folder / "a.mtx").write_text("%%MatrixMarket matrix array real general\n999999 99999\n")
    for name in ("a.npy", "a.mtx"):
        assert_input_refused(lapipe, name, "too short for its shape")


@needs("mat")
@pytest.mark.parametrize("name", ["x", "s/x"])
def test_a_shape_is_checked_against_a_mat_file(lapipe, name):
    path = lapipe.folder / "a.mat"
    variables = {"x": MATRIX, "y": np.ones(99)}
    scipy.io.savemat(path, variables if name == "x" else {"s": variables})
    whole = path.read_bytes()
    for shape in ([2, 4], [3, 5], [2**30, 4]):
        path.write_bytes(whole.replace(np.int32([3, 4]).tobytes(), np.int32(shape).tobytes()))
        assert_input_refused(lapipe, f"a.mat:/{name}", "a.mat: it is truncated or damaged")


@needs("npz")
@needs("mat")
def test_what_cannot_be_read_is_refused_by_cause(lapipe):
    np.savez(lapipe.folder / "a.npz", s=["a"], o=[None], r=np.zeros(1, "f4,f4"), big=[2**63])
    scipy.io.savemat(lapipe.folder / "a.mat", {"s": {"f": 1}, "t": "text"})
    np.save(lapipe.folder / "a.npy", MATRIX)
    np.savetxt(lapipe.folder / "a.csv", MATRIX, delimiter=",")
    h5py.File(lapipe.folder / "a.h5", "w").close()
    causes = {
        "a.npz:/s": "a.npz:/s holds text",
        "a.npz:/o": "pickled Python objects",
        "a.npz:/r": "holds records",
        "a.npz:/big": "does not fit in int64",
        "a.npz:/y": "it holds /s, /o, /r, /big",
        "a.npz": "a.npz may hold several arrays",
        "a.h5": "a.h5 may hold several arrays",
        "a.npy:/x": "name the file alone",
        "a.mat:/s": "name a field, such as /s/f",
        "a.mat:/t": "MATLAB text",
        "a.csv": "numpy.loadtxt",
    }
    for source, cause in causes.items():
        assert_input_refused(lapipe, source, cause)


def test_a_build_without_the_library_says_how_to_convert(lapipe):
    write_netcdf(lapipe.folder / "a.nc", MATRIX)
    lapipe.binary = lapipe.folder / "lapipe"
    shutil.copy(BINARY, lapipe.binary)
    stderr = lapipe("inspect", "a.nc", status=1).stderr
    assert "must be built with netCDF" in stderr
    assert "nccopy" in stderr
