"""Kernels that a GPU uses only for large arrays."""

import json
import math

import numpy as np
import pytest
from scipy import special


def check_exactly(gpu, expected, **arrays):
    results = gpu.compute({f"r{i}": text for i, text in enumerate(expected)}, **arrays)
    for i, (text, array) in enumerate(expected.items()):
        np.testing.assert_array_equal(results[f"r{i}"], array, text)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_maps(gpu, dtype):
    rng = np.random.default_rng(0)
    square, oblong = (rng.integers(-9, 9, n).astype(dtype) for n in ((1801, 1801), (3, 1111, 999)))
    x, mask = square.ravel()[:300_007], rng.random(300_007) < 0.5
    expected = {
        "square + 2 * square.T": square + 2 * square.T,
        "transpose(oblong, (0, 2, 1)) - 1": oblong.transpose(0, 2, 1) - 1,
        "transpose(oblong, (2, 0, 1)) - 1": oblong.transpose(2, 0, 1) - 1,
        "where(mask, x, arange(300007))": np.where(mask, x, np.arange(len(x))),
        "x[1:] - x[:-1]": x[1:] - x[:-1],
        "x[::-1] == x": x[::-1] == x,
    }
    check_exactly(gpu, expected, square=square, oblong=oblong, x=x, mask=mask)


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.complex128])
def test_scans_down_many_columns(gpu, dtype):
    x = np.random.default_rng(1).choice([1, -1], (5, 1101, 355)).astype(dtype)
    expected = {
        "cumsum(x, axis=1)": np.cumsum(x, 1),
        "cumprod(x, axis=1)": np.cumprod(x, 1),
        "cumsum(x, axis=1, exclusive=true)": np.cumsum(x, 1) - x,
        "cumsum(x[0, :70], axis=0)": np.cumsum(x[0, :70], 0),
    }
    check_exactly(gpu, expected, x=x)


def test_sorts_of_small_signed_integers(gpu):
    rng = np.random.default_rng(2)
    x = rng.integers(-70_000, 70_000, (2, 30_000))
    # The digits between the sign and these bits do not only repeat the sign.
    y = x * np.array([[1], [1 << 24]])
    expected = {"sort(x)": np.sort(x), "sort(astype(x, int32))": np.sort(x), "sort(y)": np.sort(y)}
    check_exactly(gpu, expected | {"argsort(x)": np.argsort(x, kind="stable")}, x=x, y=y)


def test_lgamma_of_singles_is_within_one_unit(gpu):
    near = np.arange(-99, 100) * 2.0**-23
    wide = np.geomspace(1e-44, 1e36, 5000)
    x = np.concatenate([np.linspace(1e-4, 12, 120_000), 1 + near, 2 + near, wide]).astype("f4")
    result = gpu.compute({"r": "lgamma(x)"}, x=x)["r"]
    np.testing.assert_array_max_ulp(result, special.gammaln(x.astype("f8")).astype("f4"), 1)
    assert not np.signbit(result[result == 0]).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scatters_into_many_bins_are_accurate_in_each(gpu, dtype):
    rng = np.random.default_rng(3)
    bins, count, limits = 9001, 120_000, np.finfo(dtype)
    i = np.where(rng.random(count) < 0.3, 5, rng.integers(0, bins, count))
    normal = rng.standard_normal(count)
    scales = 2.0 ** rng.integers(limits.minexp - 9, limits.maxexp - 19, bins)
    arrays = {
        "plain": normal,
        "rising": 4 + rng.random(count),
        "falling": -4 - rng.random(count),
        "graded": normal * scales[i],
        "subnormal": normal * 99 * limits.smallest_subnormal,
        "huge": normal * (limits.max / 9999),
    }
    arrays = {name: x.astype(dtype) for name, x in arrays.items()}
    steps = {f"r_{name}": f"z.at[i].add({name})" for name in arrays}
    results = gpu.compute(steps, z=np.zeros(bins, dtype), i=i, **arrays)
    order = np.argsort(i)
    starts = np.searchsorted(i[order], np.arange(1, bins))
    for name, x in arrays.items():
        exact = np.array([math.fsum(terms) for terms in np.split(x[order], starts)], dtype)
        np.testing.assert_array_max_ulp(results[f"r_{name}"], exact, 1)


SCATTERS = [(40, 1), (40, 3), (40, 37), (70_001, 1), (9001, 3)]  # bins and columns


def scatter_with_strays(runner, bins, columns):
    i = np.arange(300_001) % (2 * bins) - bins
    i[[0, 5000, -1]] = bins, -bins - 1, 2**62
    x = np.ones((len(i), columns), np.float32)
    return runner.formulas({"r": "z.at[i].add(x)"}, z=x[:bins], i=i, x=x)


def test_a_large_scatter_needs_no_other_task_for_its_check(lapipe):
    job = lapipe.job(scatter_with_strays(lapipe, *SCATTERS[0]))
    plan = json.loads(lapipe("plan", job, "--machine", "h100x1", "--format", "json").stdout)
    assert [task["op"] for task in plan["tasks"] if task["kind"] == "compute"] == ["scatter"]


@pytest.mark.parametrize(("bins", "columns"), SCATTERS)
def test_a_large_scatter_counts_its_indices_out_of_range(gpu, bins, columns):
    assert "(3 elements)" in gpu.run(scatter_with_strays(gpu, bins, columns), status=4).stderr
