"""The kernels that loops get on a GPU. tests/unit/test_bundles.c runs bundles on the host."""

import numpy as np
import pytest
from numerics import INEXACT, THRESHOLD, adjoint, assert_product, random_array, widen


def run_loop(runner, loop, **arrays):
    """Gives the final state and the plan."""
    job = runner.formulas({"it": {"loop": loop}}, **arrays)
    job["output"]["save"] = {name: f"it.{name}" for name in loop["start"]}
    runner.run(job, "--no-sync", "--force")
    return runner.results(), runner.plan(job)


def assert_close(found, expected, dtype):
    assert abs(found - expected).max() <= THRESHOLD * np.finfo(dtype).eps * abs(expected).max()


def check_thin_products(runner, dtype, m, n, k):
    rng = np.random.default_rng(m)
    a, x = random_array(rng, (m, n), dtype), random_array(rng, (n, k), dtype)
    c = random_array(rng, (m, k), dtype)
    runner.environment["LAPIPE_ALGORITHM"] = "gemm.blocked"
    job = runner.formulas({"y": "gemm(A, X, C, 3, -2)", "z": "y.H @ A"}, A=a, X=x, C=c)
    runner.run(job, "--no-sync")
    found, tasks = runner.results(), runner.plan(job)["tasks"]
    assert [task["algorithm"] for task in tasks if task["op"] == "gemm"] == ["blocked"] * 2
    assert_product(3 * widen(a), x, found["y"] + 2 * widen(c), dtype, "along rows")
    assert_product(adjoint(found["y"]), a, found["z"], dtype, "along columns")


def test_thin_products_on_the_emulator(emulator):
    emulator.environment["LAPIPE_EMULATE_MULTIPROCESSORS"] = "2"
    check_thin_products(emulator, np.complex64, 301, 141, 5)


@pytest.mark.parametrize("dtype", INEXACT)
def test_thin_products(gpu, dtype):
    check_thin_products(gpu, dtype, 3001, 1777, 5 + 7 * INEXACT.index(dtype))


@pytest.mark.parametrize("dtype", INEXACT)
def test_a_large_matrix_times_a_vector(gpu, dtype):
    rng = np.random.default_rng(1)
    n = 2503
    a, x = random_array(rng, (n, n), dtype) / 50, random_array(rng, (n,), dtype)
    loop = {"count": 3, "start": {"x": "v"}, "next": {"x": "conj(A) @ x - x"}}
    found, plan = run_loop(gpu, loop, A=a, v=x)
    assert len(plan["bundles"]) == 1
    for _ in range(3):
        x = widen(a).conj() @ x - x
    assert_close(found["x"], x, dtype)


@pytest.mark.parametrize("shape", [(33,), (301, 1777)])
def test_points_that_need_no_other(gpu, shape):
    q = start = np.random.default_rng(2).random(shape, np.float32)
    following = {"p": "p - q / 64 + Q[::-1] / 99", "q": "q + next.p / 64", "s": "s + i"}
    loop = {"count": 300, "index": "i", "start": {"q": "Q", "p": "Q", "s": 0}, "next": following}
    found, plan = run_loop(gpu, loop, Q=start)
    assert plan["bundles"][0]["shared_bytes"] == 0
    p = q
    for _ in range(300):
        p = p - q / 64 + start[::-1] / 99
        q = q + p / 64
    assert np.array_equal(found["q"], q) and np.array_equal(found["p"], p)
    assert found["s"] == sum(range(300))


@pytest.mark.parametrize(("bins", "row"), [(7, ()), (300, (2, 35))])
def test_scatters_that_add(gpu, bins, row):
    rng = np.random.default_rng(3)
    values = random_array(rng, (2001, *row), np.complex64)
    targets = rng.integers(-bins, bins, 2001)
    loop = {"count": 2, "start": {"x": f"V[:{bins}]"}, "next": {"x": "x.at[t].add(V)"}}
    found, plan = run_loop(gpu, loop, V=values, t=targets)
    assert any(task["op"] == "scatter" and "bundle" in task for task in plan["tasks"])
    expected = widen(values[:bins])
    np.add.at(expected, targets, 2 * widen(values))
    assert_close(found["x"], expected, np.complex64)
