"""Scans, sorts and searches, against NumPy."""

import numpy as np
import pytest
from numerics import INEXACT, assert_close, random_array, widen

TYPES = [np.bool_, np.int32, np.int64, *INEXACT]

# Either side of each length at which the GPU changes its method.
SHAPES = [(0,), (1,), (3, 0), (0, 3), (5, 1), (300, 7), (30, 17), (3, 65), (2, 4096), (5, 513)]
SHAPES += [(2, 4608), (3, 4609), (20011,), (2, 3, 4)]


def assert_same(actual, expected, label):
    """Bit for bit, so that -0 is not 0."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), label
    assert actual.tobytes() == expected.tobytes(), label


def argsort(x, axis, descending):
    if descending:
        x = -x if x.dtype.kind in "fc" else ~x
    return np.argsort(x, axis=axis, kind="stable")


def awkward_keys(rng, shape, dtype):
    """With many ties, and the ends of the type's range."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return random_array(rng, shape, dtype)
    if kind == "i":
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1]
    else:
        tiny = np.finfo(dtype).smallest_subnormal
        special = [np.nan, -np.nan, np.inf, -np.inf, -0.0, tiny, -tiny, 1 + np.finfo(dtype).eps]
    pool = np.array([*special, *range(-5, 6)], np.zeros(0, dtype).real.dtype)
    keys = rng.choice(pool, shape).astype(dtype)
    if kind == "c":
        keys.imag = rng.choice(pool, shape)
    return keys


@pytest.mark.parametrize("dtype", TYPES)
def test_sorts(device, dtype):
    rng = np.random.default_rng(1)
    shapes = SHAPES if np.dtype(dtype).kind != "c" else [(0,), (5, 1), (3, 1025), (2, 3, 4)]
    arrays = {f"x{i}": awkward_keys(rng, shape, dtype) for i, shape in enumerate(shapes)}
    cases = [(name, -1, descending) for name in arrays for descending in (False, True)]
    cases += [(f"x{len(shapes) - 1}", axis, False) for axis in (0, 1)]
    steps = {}
    for i, (name, axis, descending) in enumerate(cases):
        options = f"{name}, axis={axis}, descending={str(descending).lower()}"
        steps[f"order{i}"] = f"argsort({options})"
        if arrays[name].ndim != 2:
            steps[f"sorted{i}"] = f"sort({options})"
    results = device.compute(steps, **arrays)
    for i, (name, axis, descending) in enumerate(cases):
        order = argsort(arrays[name], axis, descending)
        assert_same(results[f"order{i}"], order, steps[f"order{i}"])
        if f"sorted{i}" in steps:
            expected = np.take_along_axis(arrays[name], order, axis)
            assert_same(results[f"sorted{i}"], expected, steps[f"sorted{i}"])


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
def test_long_sorts_whose_leading_digits_mislead(device, dtype):
    """The GPU sorts by the digits that seem to tell the keys apart. They may not."""
    rng = np.random.default_rng(5)
    shape = (2, 30_000)
    spread = (rng.uniform(-2e9, 2e9, shape) * (4e9 if dtype == np.int64 else 1)).astype(dtype)
    close = 1 + 1e-12 * rng.random(shape) if dtype == np.float64 else rng.integers(0, 200, shape)
    few = np.arange(shape[1]) % 400 == 0  # too few to show in the counts of the digits
    arrays = {
        "spread": spread,
        "cluster": np.where(few, close.astype(dtype), spread),
        "large_cluster": np.where(np.arange(shape[1]) % 9, spread, close.astype(dtype)),
        "ties": np.where(few, spread[0, 0], spread),
        "equal": np.full(shape, 3, dtype),
    }
    steps = {f"{way}_{name}": f"{way}({name})" for name in arrays for way in ("sort", "argsort")}
    results = device.compute(steps, **arrays)
    for name, x in arrays.items():
        assert_same(results[f"sort_{name}"], np.sort(x), name)
        assert_same(results[f"argsort_{name}"], np.argsort(x, kind="stable"), name)


def test_long_merges(device):
    rng = np.random.default_rng(6)
    arrays = {}
    for dtype in ("i4", "i8", "f4", "f8"):
        for name, length in (("a", 7001), ("b", 4000)):
            arrays[name + dtype] = np.sort(awkward_keys(rng, length, dtype))
    steps = {dtype: f"merge(a{dtype}, b{dtype})" for dtype in ("i4", "i8", "f4", "f8")}
    for dtype, merged in device.compute(steps, **arrays).items():
        both = np.concatenate([arrays[f"a{dtype}"], arrays[f"b{dtype}"]])
        assert_same(merged, np.sort(both, kind="stable"), dtype)


def test_scans_along_each_axis(device):
    rng = np.random.default_rng(7)
    x = rng.integers(-9, 10, (2, 4200, 5)).astype(np.float32)
    cases = {
        f"cumsum({text}, axis={axis})": np.cumsum(array, axis)
        for text, array in (("x", x), ("transpose(x, (2, 0, 1))", x.transpose(2, 0, 1)))
        for axis in range(3)
    }
    cases["cumsum(x[:, ::2], axis=1, exclusive=true)"] = np.cumsum(x[:, ::2], 1) - x[:, ::2]
    results = device.compute({f"r{i}": text for i, text in enumerate(cases)}, x=x)
    for i, (text, expected) in enumerate(cases.items()):
        np.testing.assert_array_equal(results[f"r{i}"], expected, text)


def scan(function, x, axis, exclusive):
    inexact = x.dtype.kind in "fc"
    wide = np.result_type(x, np.longdouble) if inexact else np.int64
    totals = getattr(np, function)(x, axis=axis, dtype=wide)
    if exclusive and totals.size:
        totals = np.roll(totals, 1, axis or 0)
        np.moveaxis(totals, axis or 0, 0)[0] = function == "cumprod"
    return totals.astype(x.dtype if inexact else np.int64)


@pytest.mark.parametrize("dtype", TYPES)
def test_scans(device, dtype):
    """The terms are such that no order of the operations rounds."""
    rng = np.random.default_rng(2)
    pools = {"b": [True] * 30 + [False], "i": [1, -1, 3], "f": [1, -1], "c": [1, -1, 1j, -1j]}
    pool = np.array(pools[np.dtype(dtype).kind], dtype)
    arrays = {f"x{i}": rng.choice(pool, shape) for i, shape in enumerate(SHAPES)}
    places = [(name, -1) for name in arrays] + [("x13", 0), ("x13", 1), ("x13", None), ("x5", 0)]
    cases = [
        (function, name, axis, exclusive)
        for function in ("cumsum", "cumprod")
        for name, axis in places
        for exclusive in (False, True)
    ]
    steps = {
        f"r{i}": f"{function}({name}, axis={axis}, exclusive={str(exclusive).lower()})"
        for i, (function, name, axis, exclusive) in enumerate(cases)
    }
    results = device.compute(steps, **arrays)
    for i, (function, name, axis, exclusive) in enumerate(cases):
        expected = scan(function, arrays[name], axis, exclusive)
        assert_close(results[f"r{i}"], expected, steps[f"r{i}"])


def test_long_scans_are_accurate_and_stay_in_range(device):
    rng = np.random.default_rng(3)
    x = rng.random(1_100_000).astype(np.float32)
    near = (1 + 1e-3 * random_array(rng, 3000, np.complex128)).astype(np.complex64)
    steep = np.array([1e-300, *[1] * 70, 1e200, 1e200, *[1] * 50])
    steps = {"sums": "cumsum(x)", "turns": "cumprod(near)", "ranged": "cumprod(steep)"}
    steps |= {"zeros": "cumprod(1.0 * arange(3000))", "one": "cumsum(2.5)"}
    results = device.compute(steps, x=x, near=near, steep=steep)
    assert_close(results["sums"], np.cumsum(widen(x)).astype(np.float32), "sums")
    assert_close(results["turns"], np.cumprod(widen(near)).astype(np.complex64), "turns")
    assert_close(results["ranged"], np.cumprod(steep), "ranged")
    assert_close(results["zeros"], np.zeros(3000), "zeros")
    assert_close(results["one"], np.array([2.5]), "one")


def test_take_merge_and_find(device):
    rng = np.random.default_rng(4)
    x = random_array(rng, (3, 4, 5), np.float32)
    i = np.array([[2, -1], [0, -3]], np.int32)
    j = rng.integers(-4, 4, (3, 6, 1))
    a = np.array([-1, 0.0, -0.0, 2, np.inf, np.nan])
    b = np.array([-0.0, 1, 2, np.nan, np.nan], np.float32)
    z = np.sort(random_array(rng, 6, np.complex128))
    cases = {
        "take(x, i)": np.take(x, i),
        "take(x, i, axis=1)": np.take(x, i, 1),
        "take(x, -2, axis=-1)": x[..., -2],
        "take(x, i[:0], axis=0)": np.take(x, i[:0], 0),
        "take_along_axis(x, j, axis=1)": np.take_along_axis(x, j, 1),
        "take_along_axis(x, argsort(x))": np.sort(x),
        "take_along_axis(x[0], i[:1])": x[0][:, i[0]],
        "merge(a, b)": np.sort(np.concatenate([a, b]), kind="stable"),
        "take_along_axis(x, argsort(x, axis=None), axis=None)": np.sort(x, None),
        "sort(x, axis=None)": np.sort(x, None),
        "concatenate([x, b], axis=None)": np.concatenate([x, b], None),
        "x[stack([0, 2])]": x[[0, 2]],
        "merge(b[:0], b)": b,
        "merge(b[:0], b[:0])": b[:0],
        "merge(z[::2], z[1::2])": z,
        "merge(arange(3), i[0, :1])": np.array([0, 1, 2, 2], np.int64),
        "find(a > 0)": np.int64(3),
        "find(a < -1)": np.int64(6),
        "find(a[:1] < 0)": np.int64(0),
        "find(a[:0] < 0)": np.int64(0),
        "sort(-arange(5.0)) * x[0, 0]": np.arange(-4, 1, dtype=np.float32) * x[0, 0],
    }
    steps = {f"r{number}": text for number, text in enumerate(cases)}
    results = device.compute(steps, x=x, i=i, j=j, a=a, b=b, z=z)
    for name, text in steps.items():
        assert_close(results[name], cases[text], text)
    assert_same(results["r7"], cases["merge(a, b)"], "equal elements of a come first")


ARRAYS = {"x": np.array([3.0, 1, 2]), "A": np.ones((2, 3)), "i": np.array([0, 3, -4])}


@pytest.mark.parametrize(
    ("formula", "status", "message"),
    [
        ("cumsum(A, axis=2)", 1, "there is no axis 2 in shape (2, 3)"),
        ("sort(1)", 1, "there is no axis -1 in shape ()"),
        ("take(x, x)", 1, "an index must be an integer, not float64"),
        ("take(x, 3)", 1, "index 3 is out of range for axis 0 of shape (3,)"),
        ("take(x[:0], i)", 1, "every index is out of range"),
        ("take_along_axis(A, i, axis=1)", 1, "shapes (2, 3) and (3,) do not fit"),
        ("merge(x, A)", 1, "merge needs a vector here, not shape (2, 3)"),
        ("find(x)", 1, "find needs bools, not float64"),
        ("find(A > 0)", 1, "find needs a vector here"),
        ("take(x, i)", 4, "step 'r': an index is out of range for axis 0 of shape (3,) (2 el"),
        ("take_along_axis(x, i)", 4, "step 'r': an index is out of range"),
        ("merge(x, x[1:])", 4, "step 'r': the first vector of merge is not sorted"),
        ("searchsorted(x, 1.5)", 4, "the vector of searchsorted is not sorted"),
        ("merge(x[1:], (x[1:] - 2) ** 0.5)", 4, "the second vector of merge is not sorted"),
    ],
)
def test_errors(lapipe, formula, status, message):
    assert message in lapipe.run(lapipe.formulas({"r": formula}, **ARRAYS), status=status).stderr
