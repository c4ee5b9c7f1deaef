"""The CPU's quicker ways for particular data give what the general ones do."""

import numpy as np
import pytest
from numerics import assert_close, random_array
from scipy import linalg, spatial


def assert_as_expected(lapipe, expected, **arrays):
    results = lapipe.compute({f"r{n}": text for n, text in enumerate(expected)}, **arrays)
    for n, (text, value) in enumerate(expected.items()):
        assert_close(results[f"r{n}"], value, text)
    return [results[f"r{n}"] for n in range(len(expected))]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extremes_of_rows_with_zeros_and_nan_of_either_sign(lapipe, dtype):
    X = random_array(np.random.default_rng(0), (8, 1500), dtype)
    X[0, 1200], X[1, 7], X[2, 9], X[3] = np.nan, -np.nan, -np.inf, np.inf
    X[4], X[5] = -abs(X[4]), abs(X[5])
    X[4, [3, 5]], X[5, [3, 5]] = (-0.0, 0.0), (0.0, -0.0)
    names = "min", "max", "argmin", "argmax"
    expected = {f"{name}(X, axis=1)": getattr(np, name)(X, axis=1) for name in names}
    least, most, *_ = assert_as_expected(lapipe, expected, X=X)
    assert np.signbit([most[4], least[5]]).tolist() == [True, False]


def test_narrow_keys_moderate_factors_and_all_pairs(lapipe):
    rng = np.random.default_rng(1)
    keys = rng.integers(-(2**18), 2**18, (3, 5000))
    factors = 1 + rng.random((40, 30))
    factors[:4, 0] = 1e300, 1e300, 1e-300, 1e-300
    P, Q = rng.random((700, 3)), rng.random((400, 3))
    expected = {
        "sort(keys)": np.sort(keys),
        "argsort(keys // 999)": np.argsort(keys // 999, kind="stable"),
        "prod(factors, axis=0)": np.prod(factors.astype(np.longdouble), axis=0).astype(float),
        "cdist(P, Q)": spatial.distance.cdist(P, Q),
        "max(Q[:, None] * P, axis=2)": np.max(Q[:, None] * P, axis=2),
    }
    assert_as_expected(lapipe, expected, keys=keys, factors=factors, P=P, Q=Q)


def test_sorts_of_32_bit_values(lapipe):
    x = random_array(np.random.default_rng(3), 150_001, np.float32)
    x[:4] = np.inf, -np.inf, 0, 1e-44
    i = (x[4:] * 3).astype(np.int32)
    i[::1000], i[1::1000] = -(2**31), 2**31 - 1
    expected = {"sort(x)": np.sort(x), "sort(sort(i), descending=true)": np.sort(i)[::-1]}
    for length in [20, 64, 65, 256, 257, 1000]:
        rows = x[: 9 * length].reshape(9, -1)
        expected[f"sort(x[:{rows.size}].reshape(9, -1), descending=true)"] = -np.sort(-rows)
    for found, wanted in zip(
        assert_as_expected(lapipe, expected, x=x, i=i), expected.values(), strict=True
    ):
        assert np.array_equal(found, wanted)


@pytest.mark.parametrize("bins", [50, 3_000_000])
def test_a_scatter_counts_its_targets_that_are_out_of_range(lapipe, bins):
    targets = np.arange(300_000, dtype=np.int32) % 100 - 50
    steps = {"r": f"zeros({bins}, dtype=float32).at[i].add(x)[[0, -1]]"}
    x = np.ones(len(targets), np.float32)
    assert lapipe.compute(steps, i=targets, x=x)["r"].tolist() == [6000 if bins == 50 else 3000] * 2
    targets[[5, 200_000]] = bins, -bins - 1
    job = lapipe.formulas(steps, i=targets, x=x)
    assert "(2 elements)" in lapipe.run(job, "--force", status=4).stderr


def test_a_long_bincount_refuses_a_negative_value(lapipe):
    values = np.arange(300_000) % 50
    values[1234] = -1
    job = lapipe.formulas({"r": "bincount(i, minlength=50)"}, i=values)
    assert "out of the range 0 to 49" in lapipe.run(job, status=4).stderr


def test_a_triangle_with_many_sides_is_checked_as_it_is_solved(lapipe):
    rng = np.random.default_rng(2)
    A = random_array(rng, (300, 300), np.complex128) / 30 + 2 * np.eye(300)
    B = random_array(rng, (300, 20), np.complex128)
    results = lapipe.compute({"x": "trsm(A, B)", "y": "trsm(A, B, trans=C, uplo=upper)"}, A=A, B=B)
    assert_close(results["x"], linalg.solve_triangular(A, B, lower=True), "x", 1)
    assert_close(results["y"], linalg.solve_triangular(A, B, trans="C"), "y", 1)
    A[290, 3] = np.nan
    job = lapipe.formulas({"x": "trsm(A, B)"}, A=A, B=B)
    assert "NaN" in lapipe.run(job, "--force", status=4).stderr
