"""Indexing by arrays and computed values, and `.at`, against NumPy."""

import numpy as np
import pytest
from numerics import INEXACT, assert_close, random_array

INDICES = {
    "rows": np.array([3, -1, 0, 3, 3, -5], np.int32),
    "grid": np.array([[1, 0, -2], [1, 4, 2]]),
    "k": np.int64(1),
    "j": np.int32(-3),
}

SUBSCRIPTS = [
    *("1:4, 1:5", "::-2, 3", "2, 3, -1", "...", "::-1", "None, 1, ..., None", "2:2"),
    *("rows", ":, rows", "..., grid", "rows[:0]", "rows[:1]", "grid, 1:3", "None, grid, None"),
    *("1, rows", "1, :, grid", ":, 2, rows", ":, 2, None, grid", ":, rows, ..., 2", "k, :, rows"),
    *("k", "j", ":, k", "k, j, k + 1", "k, None, ::2, j", "grid[0, 1]", "rows, k"),
    *("k*2:k*2+2", "k*2:(k+1)*2", ":, k:k+5:2", "j:j+2", "k+3:k:-1", "k:k", "k+2:k", "k:k+1"),
    *("k:k+2, j:2+j", "grid, k:k+2, j", "k:k+2, rows", "-k+2:5-k", "(k//2)*3:(k//2+1)*3"),
    *("grid[0, 0]:grid[0, 0]+2", "argmax(rows):argmax(rows)+2"),
]


def key(subscript):
    return eval(f"s[{subscript}]", {"s": np.s_, "argmax": np.argmax, **INDICES})


def updated(base, subscript, method, values):
    result = base.astype(np.result_type(base, values), order="C")
    if method == "set":
        result[key(subscript)] = values
    else:
        places = np.arange(base.size).reshape(base.shape)[key(subscript)]
        values = np.broadcast_to(values, np.shape(places)).astype(result.dtype)
        np.add.at(result.reshape(-1), np.ravel(places), values.ravel())
    return result


def check_all(device, cases, **arrays):
    steps = {f"r{number}": text for number, text in enumerate(cases)}
    results = device.compute(steps, **INDICES, **arrays)
    for name, text in steps.items():
        assert_close(results[name], cases[text], text)


def test_reading(device):
    A = random_array(np.random.default_rng(1), (5, 6, 7), np.complex128)
    cases = {f"A[{subscript}]": A[key(subscript)] for subscript in SUBSCRIPTS}
    cases["A[0].H[rows]"] = A[0].conj().T[key("rows")]
    cases["arange(9)[rows] * rows"] = np.arange(9)[key("rows")] * key("rows")
    check_all(device, cases, A=A)


@pytest.mark.parametrize("method", ["set", "add"])
def test_writing(device, method):
    rng = np.random.default_rng(2)
    A = rng.integers(0, 1000, (5, 6, 7)).astype(float)
    cases, arrays = {"A": A}, {"A": A}
    for number, subscript in enumerate(SUBSCRIPTS):
        values = arrays[f"B{number}"] = rng.integers(0, 1000, A[key(subscript)].shape) / 4
        cases[f"A.at[{subscript}].{method}(B{number})"] = updated(A, subscript, method, values)
    check_all(device, cases, **arrays)


def test_writing_in_every_type(device):
    rng = np.random.default_rng(3)
    cases, arrays = {}, {}
    for number, dtype in enumerate([np.bool_, np.int32, np.int64, *INEXACT]):
        base, values = (random_array(rng, (size, 3), dtype) for size in (5, 6))
        if dtype in INEXACT:
            base, values = np.round(8 * base), np.round(8 * values)
        arrays |= {f"A{number}": base, f"B{number}": values}
        for method in ("set", "add"):
            text = f"A{number}.at[rows].{method}(B{number})"
            cases[text] = updated(base, "rows", method, values)
    check_all(device, cases, **arrays)


def test_promotion_broadcasting_and_chains(device):
    rng = np.random.default_rng(4)
    A = np.arange(30, dtype=np.float32).reshape(5, 6)
    N = A.astype(np.int32)
    bins = rng.integers(0, 7, 50_000)
    twice = updated(updated(2 * A, "rows", "add", A[0]), ":, k", "set", A[:, 0])
    cases = {
        "A.at[rows].set(0.5)": updated(A, "rows", "set", np.float32(0.5)),
        "N.at[0].set(0.5)": updated(N.astype(float), "0", "set", 0.5),
        "A.at[k].add(1j)": updated(A.astype(np.complex64), "k", "add", np.complex64(1j)),
        "N.at[rows].add(A[:1])": updated(N, "rows", "add", A[:1]),
        "A.at[0].set(A[None, 1])": updated(A, "0", "set", A[1]),
        "A.at[1:].set(A[:-1])": updated(A, "1:", "set", A[:-1]),
        "(2 * A).T.at[rows].set(1)": updated(2 * A.T, "rows", "set", np.float32(1)),
        "(2 * A).at[rows].add(A[0]).at[:, k].set(A[:, 0])": twice,
        "zeros((6,)).at[k].set(2) * A": A * np.array([0.0, 2, 0, 0, 0, 0]),
        "zeros((9,)).at[bins].add(1)": np.bincount(bins, minlength=9).astype(float),
        "k.at[...].add(2)": np.int64(3),
    }
    check_all(device, cases, A=A, N=N, bins=bins)


def test_empty_slices_may_start_anywhere(lapipe):
    assert lapipe.compute({"r": "x[k:k]"}, x=np.ones(5), k=5)["r"].shape == (0,)


def test_the_indices_of_an_unneeded_step_are_not_checked(lapipe):
    job = lapipe.formulas({"far": "ones((5,))[k]", "near": "ones((9,))[k] * 2"}, k=7)
    job["output"]["save"] = ["near"]
    lapipe.run(job)
    assert lapipe.results() == {"near": 2}


@pytest.mark.parametrize("formula", ["A[far]", "A.at[far].add(1)"])
def test_indices_far_out_of_range_fail_the_job(device, formula):
    far = np.array([0, 2**62, -(2**63), 5, -6, 4])
    job = device.formulas({"r": formula}, A=np.ones((5, 6)), far=far)
    message = "step 'r': an index is out of range for axis 0 of shape (5, 6) (4 elements)"
    assert message in device.run(job, status=4).stderr
    assert not (device.folder / "out.h5").exists()


@pytest.mark.parametrize(
    ("formula", "status", "message"),
    [
        ("A[A > mean(A)]", 1, "multiply by the mask"),
        ("A[rows, rows[1:]]", 1, "shapes (6,) and (5,) do not broadcast in an index"),
        ("A[A[0]]", 1, "an index must be an integer, not float64"),
        ("A[rows:]", 1, "a slice's bound must be a scalar, not shape (6,)"),
        ("A[k:]", 1, "the length of this slice depends on a value computed"),
        ("A[k:2*k]", 1, "the length of this slice depends on a value computed"),
        ("A[k:j+2]", 1, "the length of this slice depends on a value computed"),
        ("A[grid[0, 0]:grid[0, 1]]", 1, "the length of this slice depends on a value computed"),
        ("A[k//2:k//3]", 1, "the length of this slice depends on a value computed"),
        ("A[k:k+6]", 1, "a slice this long is out of range for axis 0 of shape (5, 6)"),
        ("A[::k]", 1, "a slice's step must be known before the run"),
        ("A[grid, None, None, None, None, None, None]", 1, "this would have 9 axes"),
        ("A.at[0]", 1, "'.at' needs an index and then .set or .add"),
        ("A.at[0].mul(2)", 1, "has .set and .add, but no .mul"),
        ("A.at[0].set()", 1, ".set takes one value"),
        ("A[0].set(1)", 1, "write A.at[...].set(B)"),
        ("A.at[0].set(A)", 1, "shape (5, 6) does not broadcast to (6,)"),
        ("rows.at[0].set(2**40)", 1, "does not fit in int32"),
        ("A[k + 4]", 4, "step 'r': an index is out of range for axis 0 of shape (5, 6)"),
        ("A[0, j - 4]", 4, "step 'r': an index is out of range for axis 1"),
        ("A[k + 4, rows]", 4, "step 'r': an index is out of range for axis 0"),
        ("A.at[k + 4, 1:].set(0)", 4, "step 'r': an index is out of range"),
        ("A[k+2:k+5]", 4, "step 'r': a slice is out of range"),
        ("A[j:j+3]", 4, "step 'r': a slice is out of range"),
        ("A[k:k-2:-1]", 4, "step 'r': a slice is out of range"),
        ("A.at[j-3:j].add(1)", 4, "step 'r': a slice is out of range"),
        # Results that are constant or empty.
        ("ones((5,))[k + 4] * 2", 4, "step 'r': an index is out of range"),
        ("take(ones((5,)), rows + 2) * 2", 4, "step 'r': an index is out of range"),
        ("A[k + 4, :0]", 4, "step 'r': an index is out of range"),
        ("A.at[k + 4, :0].set(1)", 4, "step 'r': an index is out of range"),
        ("A[k:k-2]", 4, "step 'r': a slice is out of range"),
    ],
)
def test_errors(lapipe, formula, status, message):
    job = lapipe.formulas({"r": formula}, A=np.ones((5, 6)), **INDICES)
    assert message in lapipe.run(job, status=status).stderr


@pytest.mark.parametrize(
    ("indices", "is_checked"),
    [
        ("argsort(x)", False),
        ("argmin(A, axis=0)", False),
        ("i % 5", False),
        ("argmin(A, axis=1)", True),
        ("argsort(A)", True),
        ("sort(i)", True),
        ("i % 6", True),
        ("i % -5", True),
    ],
)
def test_indices_that_cannot_be_out_of_range_are_not_checked(lapipe, indices, is_checked):
    job = lapipe.formulas({"r": f"x[{indices}]"}, x=np.ones(5), A=np.ones((5, 6)), i=np.arange(9))
    assert any(task["op"] == "sum" for task in lapipe.plan(job)["tasks"]) == is_checked
