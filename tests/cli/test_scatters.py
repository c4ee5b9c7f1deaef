"""`.at[indices]` with many indices, by each of the GPU's methods."""

import json

import numpy as np
import pytest
from numerics import INEXACT, random_array

# Bins, columns and targets, and the method that the GPU adds real numbers by.
SIZES = {
    (1, 1, 3000): "privatised",
    (40, 37, 5000): "privatised",
    (90, 11, 999): "privatised",
    (120, 3, 9000): "privatised",
    (70_000, 1, 110_000): "partitioned",
    (5000, 3, 9000): "partitioned",
    (2000, 5, 9000): "sorted",
    (50_000, 1, 5000): "sorted",
}


def make_arrays(rng, dtype):
    """Whole numbers, so that no order of a sum rounds. A third of the targets are one."""
    arrays = {}
    for i, (bins, columns, count) in enumerate(SIZES):
        targets = rng.integers(-bins, bins, count, dtype=np.int32 if i % 2 else np.int64)
        targets[rng.random(count) < 1 / 3] = bins // 2
        unit = 1 + 2j if np.dtype(dtype).kind == "c" else 1
        arrays[f"i{i}"] = targets
        arrays[f"z{i}"] = (unit * rng.integers(-3, 4, (bins, columns))).astype(dtype)
        arrays[f"x{i}"] = (unit * rng.integers(0, 9, (count, columns))).astype(dtype)
    return arrays


@pytest.mark.parametrize("dtype", [np.bool_, np.int32, np.int64, *INEXACT])
def test_many_targets(device, dtype):
    arrays = make_arrays(np.random.default_rng(0), dtype)
    cases = [(i, way, row) for i in range(len(SIZES)) for way in ("add", "set") for row in (0, 1)]
    steps = {f"{way}{i}_{row}": f"z{i}.at[i{i}].{way}(x{i}{'[1]' * row})" for i, way, row in cases}
    results = device.compute(steps, **arrays)
    for (i, way, row), name in zip(cases, steps, strict=True):
        expected, values = arrays[f"z{i}"].copy(), arrays[f"x{i}"][1] if row else arrays[f"x{i}"]
        if way == "add":
            np.add.at(expected, arrays[f"i{i}"], values)
        else:
            expected[arrays[f"i{i}"]] = values
        assert results[name].dtype == dtype
        np.testing.assert_array_equal(results[name], expected, steps[name])


def sums_of_each_size(runner):
    rng = np.random.default_rng(1)
    arrays = make_arrays(rng, np.float64)
    for name in (f"x{i}" for i in range(len(SIZES))):
        arrays[name] = random_array(rng, arrays[name].shape) * 10.0 ** rng.integers(-9, 9)
    return runner.formulas(
        {f"r{i}": f"z{i}.at[i{i}].add(x{i})" for i in range(len(SIZES))}, **arrays
    )


def test_the_sizes_reach_each_method(lapipe):
    job = lapipe.job(sums_of_each_size(lapipe))
    plan = json.loads(lapipe("plan", job, "--machine", "h100x1", "--format", "json").stdout)
    methods = [task["algorithm"] for task in plan["tasks"] if task["op"] == "scatter"]
    assert methods == list(SIZES.values())


def test_sums_repeat_bit_for_bit(device):
    job = sums_of_each_size(device)
    runs = []
    for _ in range(2):
        device.run(job, "--no-sync")
        runs.append({name: result.tobytes() for name, result in device.results().items()})
    assert runs[0] == runs[1]


def test_a_bin_is_changed_only_by_its_own_values(device):
    targets = np.array([1, 2, 2, 3, 3] * 2000)
    x = np.array([1e-300, np.inf, 1, np.nan, 1] * 2000)
    steps = {f"r{bins}": f"full({bins}, -0.0).at[i].add(x)[:4]" for bins in (4, 7000, 900_000)}
    steps["counted"] = "full(4, -0.0).at[i].add(x[1])"
    results = device.compute(steps, i=targets, x=x)
    for name, result in results.items():
        expected = [0, *[np.inf] * 3] if name == "counted" else [0, 2e-297, np.inf, np.nan]
        np.testing.assert_allclose(result, expected, rtol=1e-13)
        assert np.signbit(result[0])


def test_negative_zero_stays_only_where_nothing_else_is_added(device):
    i, x = np.arange(9000), np.ones(9000)
    i[[0, 8]], x[[8, 9, 10, 11]] = (5000, 9), (-1, 1, -0.0, 0.0)
    z = np.full(9000, -0.0)
    steps = {"double": "z.at[i].add(x)", "single": "y.at[i].add(w)"}
    results = device.compute(steps, z=z, i=i, x=x, y=np.float32(z), w=np.float32(x))
    np.add.at(z, i, x)
    for result in results.values():
        np.testing.assert_array_equal(result, z)
        np.testing.assert_array_equal(np.signbit(result), np.signbit(z))


@pytest.mark.parametrize("shape", [(60_000,), (2, 30_000)])
def test_more_targets_than_fit_in_memory(device, shape):
    rng = np.random.default_rng(2)
    i = rng.integers(-50, 50, shape)
    x = rng.integers(0, 9, shape).astype(np.float32)
    # Only a sum in double precision keeps what lies between these.
    i.flat[[0, -1]], x.flat[[0, -1]] = 7, (2.0**40, -(2.0**40))
    z = (rng.integers(0, 9, (50, 2)) * (1 + 2j)).astype(np.complex64)
    steps = {
        "sums": "zeros(50).at[i].add(x)",
        "lasts": "zeros(50).at[i].set(x)",
        "counts": "zeros(50, dtype=int64).at[i].add(1)",
        "rows": "conj(z).at[i].add(conj(z[1]))",
    }
    device.run(device.formulas(steps, i=i, x=x, z=z), "--memory", "512KiB", "--no-sync")
    counts = np.bincount(i.ravel() % 50)
    lasts = np.zeros(50)
    lasts[i] = x
    expected = {
        "sums": np.bincount(i.ravel() % 50, x.ravel()),
        "lasts": lasts,
        "counts": counts,
        "rows": np.conj(z + counts[:, None] * z[1]),
    }
    for name, result in device.results().items():
        np.testing.assert_array_equal(result, expected[name], name)


def test_a_large_bincount_checks_its_own_input(lapipe):
    job = lapipe.job(lapipe.formulas({"r": "bincount(i, minlength=9)"}, i=np.ones(1 << 18, int)))
    plan = json.loads(lapipe("plan", job, "--machine", "h100x1", "--format", "json").stdout)
    large = [task for task in plan["tasks"] if task["kind"] == "compute" and task["bytes"] > 1e6]
    assert [task["op"] for task in large] == ["scatter"]


@pytest.mark.parametrize("bins", [9, 100_000])
def test_a_large_bincount_refuses_a_negative_value(gpu, bins):
    i = np.ones(1 << 18, int)
    i[5] = -1
    job = gpu.formulas({"r": f"bincount(i, minlength={bins})"}, i=i)
    assert "out of the range" in gpu.run(job, status=4).stderr
