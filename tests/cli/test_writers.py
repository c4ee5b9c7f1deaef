"""Files of MATLAB, Octave and Julia, whose axes are reversed, and of writers that leave no mark."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import (
    MATRIX,
    assert_all_read,
    assert_reads,
    assert_refused,
    create,
    job,
    write_user_block,
)

SQUARE = np.array([[1.0, 3.0], [4.0, 2.0]])
PAGES = np.arange(24.0).reshape(2, 3, 4)


def as_parts(array, names=("real", "imag")):
    if array.dtype.kind != "c":
        return array.astype("u1") if array.dtype == bool else array
    return np.ascontiguousarray(array).view([(name, array.real.dtype) for name in names])


def save_matlab(runner, name="in.h5", /, storage=None, **arrays):
    classes = {"float64": "double", "float32": "single", "bool": "logical"}
    with create(runner, name, userblock_size=512) as file:
        for key, array in arrays.items():
            array = np.atleast_2d(array)
            dataset = file.create_dataset(key, data=as_parts(array.T), **(storage or {}))
            element = array.real.dtype.name
            dataset.attrs["MATLAB_class"] = np.bytes_(classes.get(element, element))
    write_user_block(runner.folder / name, b"MATLAB 7.3 MAT-file, Platform: GLNXA64")


def add_octave(parent, name, kind, value=None):
    group = parent.create_group(name)
    group.attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)
    group["type"] = np.bytes_(kind + "\0")
    if value is None:
        return group.create_group("value")
    group["value"] = as_parts(np.asarray(value).T)
    return group


@pytest.mark.parametrize("storage", [None, {"compression": 3}])
def test_matlab_arrays_are_read_as_matlab_shows_them(lapipe, storage):
    arrays = {
        "square": SQUARE,
        "row": MATRIX[:1],
        "pages": PAGES,
        "one": np.array([[2.5]]),
        "single": np.float32(MATRIX),
        "pairs": MATRIX - 2j * MATRIX[::-1],
        "mask": MATRIX % 3 == 1,
        "long": np.int64(MATRIX),
    }
    save_matlab(lapipe, storage=storage, **arrays)
    assert_all_read(lapipe, arrays)


def test_the_job_may_overrule_a_mark_and_the_summary_names_it(lapipe):
    save_matlab(lapipe, x=MATRIX)
    assert "x (3, 4) float64, column order (MATLAB)" in lapipe.run(job()).stderr
    assert_reads(lapipe, MATRIX, order="column")
    assert_reads(lapipe, MATRIX.T, order="row")


@pytest.mark.parametrize(
    ("attributes", "phrase"),
    [
        ({"MATLAB_class": "char"}, "holds MATLAB text"),
        ({"MATLAB_class": "cell"}, "is a cell array"),
        ({"MATLAB_class": "double", "MATLAB_empty": 1}, "is an empty matrix"),
        ({"MATLAB_class": "datetime"}, "MATLAB class 'datetime'"),
        ({"MATLAB_class": "struct"}, "is a MATLAB struct"),
    ],
)
def test_what_matlab_keeps_in_numbers_that_are_no_matrix_is_refused(lapipe, attributes, phrase):
    with create(lapipe) as file:
        file["x/data" if "struct" in phrase else "x"] = np.uint64([0, 3])
        file["x"].attrs.update(attributes)
    assert_refused(lapipe, phrase)


def test_an_unmarked_matrix_in_a_matlab_file_needs_its_order(lapipe):
    save_matlab(lapipe)
    with h5py.File(lapipe.folder / "in.h5", "a") as file:
        file["x"] = SQUARE
    assert_refused(lapipe, "give the input 'order: row' or 'order: column'")
    assert_reads(lapipe, SQUARE, order="row")


@pytest.mark.parametrize("order", ["F", "Column", 1])
def test_an_order_attribute_that_is_not_lapipes_leaves_the_order_open(lapipe, order):
    with create(lapipe) as file:
        file.create_dataset("x", data=SQUARE).attrs["lapipe_order"] = order
    assert_refused(lapipe, "has an attribute lapipe_order that is neither row nor column")
    assert_reads(lapipe, SQUARE.T, order="column")


def test_one_by_one_serves_wherever_a_scalar_is_wanted(device):
    save_matlab(device, A=SQUARE, s=2.0, k=np.int64(1), tiny=1e-9, yes=True)
    done = device.run("""
        inputs:
          A: in.h5:/A
          s: in.h5:/s
          k: in.h5:/k
          tiny: in.h5:/tiny
          index: {file: in.h5, dataset: k, shape: []}
          flag: in.h5:/yes
          bare: {file: in.h5, dataset: s, shape: []}
        steps:
          halving:
            loop:
              start: {x: s}
              next: {x: x / 2}
              until: x < s / 5
              count: 9
        assert:
          - s > 1
          - flag
        output:
          file: out.h5
          save:
            scaled: gemm(A, A, A, alpha=s, beta=s)
            chosen: A if flag else -A
            spaced: linspace(tiny, s, 3)
            repeated: full((3,), s)
            inverse: pinv(A, tiny)
            rolled: roll(A, k, axis=0)
            row: A[index:index+1]
            same: max(abs(rand((4,), seed=k) - rand((4,), seed=1)))
            passes: halving.iterations
            bare: bare
        """)
    expected = {
        "scaled": 2 * SQUARE @ SQUARE + 2 * SQUARE,
        "chosen": SQUARE,
        "spaced": np.linspace(1e-9, 2, 3),
        "repeated": np.full(3, 2.0),
        "inverse": np.linalg.inv(SQUARE),
        "rolled": SQUARE[::-1],
        "row": SQUARE[1:],
        "same": 0,
        "passes": 3,
        "bare": 2,
    }
    for name, found in device.results().items():
        assert found.shape == np.shape(expected[name]), name
        assert_allclose(found, expected[name], rtol=1e-13, err_msg=name)
    assert "bare = 2" in done.stdout


def test_a_marked_matrix_in_parts_in_blocks_and_in_a_sweep(device):
    tall = np.random.default_rng(0).integers(-9, 9, (2, 1500, 100)).astype(float)
    save_matlab(device, "0.h5", storage={"chunks": (30, 700), "compression": 1}, X=np.tril(tall[0]))
    device.data("1.h5", X=np.tril(tall[1]))
    sweep = {
        "params": {"run": 0},
        "sweep": {"run": [0, 1]},
        "inputs": {
            "X": {"file": "${run}.h5", "dataset": "X", "is": "lower", "dtype": "float32"},
            "part": "${run}.h5:/X",
        },
        "output": {"file": "out.h5", "save": {"G": "X.T @ X", "P": "part[5:900:7, 3:20]"}},
    }
    for options in [(), ("--devices", "0", "--memory", "1MiB")]:
        stderr = device.run(sweep, *options, "--no-sync").stderr
        assert_array_equal(device.results()["G"], [X.T @ X for X in np.tril(tall)])
        assert_array_equal(device.results()["P"], np.tril(tall)[:, 5:900:7, 3:20])
    assert "part (1500, 100) float64, column order (MATLAB)" in stderr
    assert "part (1500, 100) float64, row order" in stderr


def test_a_hard_link_to_the_elements_of_an_octave_variable_needs_an_order(lapipe):
    with create(lapipe) as file:
        file.id.set_comment(b"/", b"# Created by Octave 10.3.0")
        file["x"] = add_octave(file, "A", "matrix", SQUARE)["value"]
        file["plain"] = SQUARE
    assert_refused(lapipe, "may be a variable under another name")
    assert_reads(lapipe, SQUARE, order="column")
    assert_all_read(lapipe, {"A": SQUARE, "plain": SQUARE})


def test_an_octave_variable_by_any_name(lapipe):
    with create(lapipe, "far.h5") as file:
        add_octave(file, "A", "matrix", SQUARE)
    with create(lapipe) as file:
        add_octave(file, "A", "matrix", SQUARE)
        add_octave(file, "Z", "float complex matrix", np.complex64(MATRIX * (1 + 2j)))
        add_octave(file, "L", "bool matrix", MATRIX > 2)
        add_octave(file, "N", "int16 matrix", np.int16(PAGES))
        add_octave(file, "s", "scalar", 3.5)
        add_octave(add_octave(file, "S", "scalar struct"), "field", "matrix", SQUARE)
        file["value"] = h5py.SoftLink("A/value")
        file["far"] = h5py.ExternalLink("far.h5", "/A/value")
        file["twice"] = h5py.SoftLink("/far")
    expected = {"Z": np.complex64(MATRIX * (1 + 2j)), "L": MATRIX > 2, "N": np.int32(PAGES)}
    expected |= {"s": np.float64(3.5)} | dict.fromkeys(["A", "value", "far", "twice"], SQUARE)
    assert_all_read(lapipe, expected)
    assert_reads(lapipe, SQUARE, dataset="A/value")
    assert_reads(lapipe, SQUARE, dataset="S/value/field")
    assert_refused(lapipe, "is an Octave struct", dataset="S")


@pytest.mark.parametrize(
    ("kind", "value", "phrase"),
    [
        ("matrix", np.int64([0, 3]), "is an empty matrix"),
        ("double_range", np.zeros((), [("base", "f8"), ("limit", "f8")]), "is an Octave range"),
        ("sq_string", np.int8([[104, 105]]), "holds Octave text"),
        ("cell", None, "is a cell array"),
        ("permutation matrix", np.int64([1, 0]), "Octave type 'permutation matrix'"),
    ],
)
def test_what_octave_keeps_otherwise_is_refused(lapipe, kind, value, phrase):
    with create(lapipe) as file:
        variable = add_octave(file, "x", kind, value)
        if "empty" in phrase:
            variable.attrs["OCTAVE_EMPTY_MATRIX"] = np.uint8(1)
    for name in ("x", "x/value"):
        assert_refused(lapipe, phrase, dataset=name)


@pytest.mark.parametrize(
    "header", [b"HDF5-based Julia Data Format, version 0.1.1", b"Julia data file (HDF5), version"]
)
def test_the_mark_of_a_julia_file_is_that_of_the_file_which_holds_the_data(lapipe, header):
    lapipe.data("plain.h5", x=SQUARE)
    with create(lapipe, userblock_size=512, libver="v110") as file:
        file["x"] = SQUARE.T
        file["pair"] = np.dtype([("re", "f8"), ("im", "f8")])
        file.create_dataset("z", data=as_parts(1j * PAGES.T, ("re", "im")), dtype=file["pair"])
        bits = file.create_dataset("bits", (2, 2), h5py.Datatype(h5py.h5t.STD_B8LE))
        bits.id.write(h5py.h5s.ALL, h5py.h5s.ALL, np.uint8([[0, 1], [0, 0]]), h5py.h5t.STD_B8LE)
        file["plain"] = h5py.ExternalLink("plain.h5", "/x")
    write_user_block(lapipe.folder / "in.h5", header)
    assert_all_read(lapipe, {"x": SQUARE, "z": 1j * PAGES, "bits": SQUARE == 4, "plain": SQUARE})
    lapipe.data("link.h5", x=h5py.ExternalLink("in.h5", "/x"))
    assert_reads(lapipe, SQUARE, file="link.h5")


def hint_for(runner, formula, **inputs):
    steps = {"inputs": inputs, "output": {"file": "out.h5", "save": {"y": formula}}}
    stderr = runner.check(steps, status=1).stderr
    return stderr.partition("it would fit in the other order, with ")[2].partition(";")[0]


def test_a_shape_error_names_the_inputs_whose_other_order_would_fit(lapipe):
    lapipe.data(A=MATRIX.T, B=np.ones((5, 4)), v=np.ones(4), w=np.ones(7))
    lapipe.data("other.h5", C=np.ones((5, 2)), D=np.ones((2, 5)))
    save_matlab(lapipe, "marked.h5", M=MATRIX.T)
    A, B, v, w = (f"in.h5:/{name}" for name in "ABvw")
    assert hint_for(lapipe, "A @ v", A=A, v=v) == "'order: column' for A"
    both = "'order: column' for A and 'order: column' for B"
    assert hint_for(lapipe, "A @ B @ C", A=A, B=B, C="other.h5:/C") == both
    assert hint_for(lapipe, "A @ B @ D", A=A, B=B, D="other.h5:/D").startswith(both + " and")
    turned = {"file": "in.h5", "dataset": "B", "order": "column"}
    assert hint_for(lapipe, "B @ v", B=turned, v=v) == "'order: row' for B"
    assert hint_for(lapipe, "A @ w", A=A, w=w) == ""
    assert hint_for(lapipe, "M @ v", M="marked.h5:/M", v=v) == ""
