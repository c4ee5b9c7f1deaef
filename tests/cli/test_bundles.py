"""Bundles: how the tasks of loops are grouped into kernels, and what those kernels compute."""

import h5py
import numpy as np
import pytest
import scipy.linalg
from numerics import INEXACT, adjoint, assert_product, conditioned, random_array
from numpy.testing import assert_allclose, assert_array_equal

CG = {
    "start": {"x": "zeros_like(b)", "r": "b", "p": "b", "rr": "dot(b, b)"},
    "steps": {"Ap": "A @ p", "a": "rr / dot(p, Ap)"},
    "next": {
        "x": "x + a * p",
        "r": "r - a * Ap",
        "rr": "dot(next.r, next.r)",
        "p": "next.r + next.rr / rr * p",
    },
    "until": "rr <= 1e-24 * dot(b, b)",
    "count": 500,
}


def plan_of(runner, loop, **shapes):
    inputs = {name: {"file": "none.h5", "dataset": name, "shape": shapes[name]} for name in shapes}
    output = {"file": "out.h5", "save": ["it.x"]}
    return runner.plan({"inputs": inputs, "steps": {"it": {"loop": loop}}, "output": output})


def launches(plan):
    return [body["launches_per_pass"] for body in plan["bodies"]]


def in_a_loop(runner, formulas, steps=None, **arrays):
    """The formulas' values in the second pass of a loop, which takes each array from a stack."""
    loop = {
        "count": 2,
        "index": "k",
        "steps": {name: f"all_{name}[k]" for name in arrays} | (steps or {}),
        "collect": {f"y{i}": formula for i, formula in enumerate(formulas)},
    }
    stacks = {f"all_{name}": np.stack([2 * array, array]) for name, array in arrays.items()}
    job = runner.formulas({"it": {"loop": loop}}, **stacks)
    job["output"]["save"] = [f"it.{name}" for name in loop["collect"]]
    plan = runner.plan(job)
    assert all("bundle" in task for task in plan["tasks"] if task["op"] == "repeat")
    runner.run(job, "--no-sync")
    found = runner.results()
    return [found[f"it/{name}"][1] for name in loop["collect"]]


@pytest.mark.parametrize(("size", "is_spread"), [(40, False), (1000, True)])
def test_a_small_loop_is_one_kernel(device, size, is_spread):
    plan = plan_of(device, CG, A=[size, size], b=[size])
    (body,), (bundle,) = plan["bodies"], plan["bundles"]
    assert (bundle["first"], bundle["last"]) == (body["begin"], body["end"])
    assert launches(plan) == [0]
    assert (bundle["blocks"] > 1, bundle["grid_barriers"] > 0) == (is_spread, is_spread)
    assert bundle["grid_barriers"] <= 3


def test_the_work_between_library_calls_is_one_launch(device):
    plan = plan_of(device, CG, A=[20000, 20000], b=[20000])
    assert launches(plan) == [2]
    alone = [task["op"] for task in plan["tasks"] if "body" in task and "bundle" not in task]
    assert alone == ["loop", "gemm"]


def test_an_inner_loop_is_one_launch_of_the_outer(device):
    inner = {"count": 5, "start": {"y": "sort(x)"}, "next": {"y": "y / 2 if y[0] > 1 else y + 1"}}
    loop = {"count": 3, "start": {"x": "b"}, "steps": {"more": {"loop": inner}}}
    plan = plan_of(device, {**loop, "next": {"x": "more.y"}}, b=[10])
    assert launches(plan)[0] <= 3
    assert set(launches(plan)[1:]) == {0}


def test_the_kernels_of_a_long_body_are_bounded(lapipe):
    steps = {f"s{i + 1}": f"s{i} / sum(s{i}) + {i}" for i in range(3000)}
    loop = {"count": 2, "start": {"x": "b"}, "steps": {"s0": "x", **steps}, "next": {"x": "s3000"}}
    bundles = plan_of(lapipe, loop, b=[10])["bundles"]
    assert 1 < len(bundles) < 40
    assert max(bundle["last"] - bundle["first"] for bundle in bundles) < 200


def test_plan_shows_the_bundles(lapipe):
    job = lapipe.formulas({"it": {"loop": CG}}, A=np.eye(4), b=np.ones(4))
    job["output"]["save"] = ["it.x"]
    text = lapipe("plan", lapipe.job(job), "--backend", "cpu").stdout
    assert "on a GPU it runs within one kernel" in text
    assert "is one kernel on a GPU: 1 block, " in text


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize(
    "sizes",
    [(3, 5, 2), (5, 3, 6), (32, 16, 32), (33, 47, 21), (90, 130, 70), (300, 9, 260), (3, 9000, 5)],
)
def test_products(device, dtype, sizes):
    rng = np.random.default_rng(1)
    rows, inner, columns = sizes
    a, b = random_array(rng, (rows, inner), dtype), random_array(rng, (inner, columns), dtype)
    c = random_array(rng, (rows, columns), dtype)
    formulas = {
        "A @ B": (a, b),
        "A @ D.H": (a, b),
        "D @ A.T": (adjoint(b), a.T),
        "A @ B[:, 0][:, None]": (a, b[:, :1]),
        "C[:, 0][None, :] @ A": (c[:, :1].T, a),
        "gemm(A, B, C, k + 1, -1)": (np.hstack([2 * a, -c]), np.vstack([b, np.eye(columns)])),
        "syrk(A)": (a, a.T),
        "herk(A)": (a, adjoint(a)),
    }
    found = in_a_loop(device, formulas, A=a, B=b, C=c, D=adjoint(b))
    for (formula, factors), product in zip(formulas.items(), found, strict=True):
        assert_product(*factors, product, dtype, formula)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("shape", [(3, 4, 7), (20, 9, 6), (6, 16, 16)])
def test_batches_of_products(device, dtype, shape):
    rng = np.random.default_rng(6)
    a, b = random_array(rng, shape, dtype), random_array(rng, shape, dtype)
    paired, shared = in_a_loop(device, ["A @ B.H", "A[0].T @ B"], A=a, B=b)
    assert_product(a, adjoint(b), paired, dtype, "member by member")
    assert_product(a[0].T, b, shared, dtype, "with one factor for all")


def test_an_infinity_stays_in_its_row_and_column_of_a_product(device):
    a, b = np.ones((13, 6)), np.ones((6, 11))
    a[-1, -1] = b[-1, -1] = np.inf
    expected = np.full((13, 11), 6.0)
    expected[-1] = expected[:, -1] = np.inf
    assert_array_equal(in_a_loop(device, ["A @ B"], A=a, B=b)[0], expected)


# Shared memory has gaps between these rows, unless a view runs across them.
@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize(
    "views",
    [
        {
            "A.T[::-1] + 1": lambda a: a.T[::-1] + 1,
            "A[3:, ::-5] + 1": lambda a: a[3:, ::-5] + 1,
            "diagonal(A[:, ::-1]) + 1": lambda a: np.diagonal(a[:, ::-1]) + 1,
            "A[k] + A[:16, k + 2][3]": lambda a: a[1] + a[3, 3],
            "(2 * A).at[k].set(A[0])": lambda a: np.vstack([2 * a[0], a[0], 2 * a[2:]]),
            "sum(real(A), axis=0)": lambda a: a.real.sum(axis=0),
        },
        {"A.T + 1": lambda a: a.T + 1, "reshape(A, (12, 32)) + 1": lambda a: a.reshape(12, 32) + 1},
        {"A.T + 1": lambda a: a.T + 1, "A[:, ::23] + 1": lambda a: a[:, ::23] + 1},
    ],
    ids=["within rows", "across rows", "ends of rows"],
)
def test_views_of_a_small_matrix(device, dtype, views):
    a = (64 * random_array(np.random.default_rng(7), (16, 24), dtype)).round()
    for (formula, view), value in zip(views.items(), in_a_loop(device, views, A=a), strict=True):
        assert_array_equal(value, view(a), formula)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize(
    "shape", [(1, 1), (7, 7), (16, 16), (32, 32), (70, 70), (96, 96), (40, 5, 5), (3, 40, 40)]
)
def test_factorisations_and_solves(device, dtype, shape):
    rng = np.random.default_rng(2)
    a, s = conditioned(rng, shape, dtype, 10), conditioned(rng, shape, dtype, 10, definite=True)
    b = random_array(rng, (*shape[:-1], 11), dtype)
    lower = np.tril(s) + np.triu(np.full_like(s, np.nan), 1)
    formulas = ["solve(A, B)", "solve(S, B, assume=spd)", "cholesky(S)"]
    formulas.append("trsm(S, B.H, 2, side=right, trans=C)")
    general, definite, factor, right = in_a_loop(device, formulas, A=a, S=lower, B=b)
    assert_product(a, general, b, dtype, "LU")
    assert_product(s, definite, b, dtype, "Cholesky")
    assert_product(factor, adjoint(factor), s, dtype, "the factor")
    assert_product(right, adjoint(np.tril(s)), 2 * adjoint(b), dtype, "from the right")


def test_a_diagonal_whose_reciprocal_overflows(gpu):
    lower = np.tril(np.ones((5, 5))) * 2.0**-1060
    x = np.arange(10.0).reshape(5, 2)
    (found,) = in_a_loop(gpu, ["trsm(L, B)"], L=lower, B=lower @ x)
    assert_array_equal(found, x)


@pytest.mark.parametrize("scale", [2.0**-520, 2.0**-49, 2.0**49, 2.0**505])
def test_a_cholesky_factor_at_any_scale(device, scale):
    lower = np.tril(np.arange(1.0, 37).reshape(6, 6) % 5, -1) + 4 * np.eye(6)
    (found,) = in_a_loop(device, ["cholesky(S)"], S=lower @ lower.T * scale * scale)
    assert_array_equal(found, lower * scale)


def test_a_tiny_entry_below_a_large_pivot(device):
    a = np.array([[2.0**96, 0], [2.0**-60, 1]], np.float32)
    assert_array_equal(in_a_loop(device, ["cholesky(S)"], S=a)[0], [[2.0**48, 0], [2.0**-108, 1]])


def test_equal_rows_are_not_positive_definite(gpu):
    stack = np.arange(1.0, 101)[:, None, None] * np.ones((2, 2))
    (found,) = in_a_loop(gpu, ["cholesky(S, on_fail=nan)"], S=stack)
    assert np.isnan(found).all()


@pytest.mark.parametrize("size", [6, 32, 50])
def test_the_pivots_are_those_of_lapack(device, size):
    a = random_array(np.random.default_rng(3), (size, size))
    a[:, 0] = np.resize([1, -3, 3], size)
    factors, pivots = in_a_loop(device, ["LU", "piv"], {"LU, piv": "lu_factor(A)"}, A=a)
    expected = scipy.linalg.lu_factor(a)
    assert_array_equal(pivots, expected[1])
    assert_allclose(factors, expected[0], rtol=0, atol=1e-11)


def test_a_factor_of_zero_hides_nan_and_failed_members_give_it(device):
    a = np.arange(9.0).reshape(3, 3)
    stack = np.stack([np.eye(3), np.diag([1.0, 0, 1]), np.diag([4.0, 1, 1])])
    formulas = ["gemm(A, A, N, 1, 0 * k)", "gemm(N, A, A, 0 * k, 1)"]
    formulas += ["cholesky(S, on_fail=nan)", "inv(S, on_fail=nan)"]
    found = in_a_loop(device, formulas, A=a, N=np.full((3, 3), np.nan), S=stack)
    assert_array_equal(found[0], a @ a)
    assert_array_equal(found[1], a)
    failed = np.full((3, 3), np.nan)
    assert_array_equal(found[2], [np.eye(3), failed, np.diag([2, 1, 1])])
    assert_array_equal(found[3], [np.eye(3), failed, np.diag([0.25, 1, 1])])


@pytest.mark.parametrize("shape", [(3, 5), (37, 100), (3, 70001), (50021, 6), (700, 600)])
def test_reductions(device, shape):
    a = np.random.default_rng(4).integers(-999, 999, shape).astype(float)
    formulas = {
        "sum(A)": a.sum(),
        "sum(A * A, axis=0)": (a * a).sum(axis=0),
        "max(A.T, axis=0)": a.max(axis=1),
        "argmin(A)": a.argmin(),
        "argmax(A, axis=0)": a.argmax(axis=0),
        "round(norm(A) ** 2)": (a * a).sum(),
        "A[::-1].T - min(A)": a[::-1].T - a.min(),
    }
    found = in_a_loop(device, formulas, A=a)
    for (formula, expected), value in zip(formulas.items(), found, strict=True):
        assert_array_equal(value, expected, formula)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_extremes_of_integers(device, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    a = np.array([[least] * 40, [most] * 40, range(-20, 20)], dtype)
    formulas = ["min(A, axis=1)", "max(A, axis=1)", "min(A > 0, axis=1)", "max(A > 0, axis=1)"]
    expected = [a.min(axis=1), a.max(axis=1), [False, True, False], [False, True, True]]
    alone = device.compute({f"y{i}": formula for i, formula in enumerate(formulas)}, A=a)
    for found in in_a_loop(device, formulas, A=a), alone.values():
        for value, wanted in zip(found, expected, strict=True):
            assert_array_equal(value, wanted)


@pytest.mark.parametrize("size", [50, 700])
def test_every_run_gives_the_same_bits_and_loads_no_library(gpu, size):
    rng = np.random.default_rng(5)
    a, b = conditioned(rng, (size, size), np.float64, 100, definite=True), np.ones(size)
    job = gpu.formulas({"it": {"loop": CG}}, A=a, b=b)
    job["output"]["save"] = ["it.x", "it.iterations"]
    gpu.run(job, "--repeat", 3)
    first = gpu.results()
    assert_allclose(a @ first["it/x"], b, rtol=0, atol=1e-9)
    with h5py.File(gpu.folder / "out.h5") as file:
        assert "cuBLAS" not in str(dict(file["lapipe"].attrs))
    gpu.run(job, env={"LAPIPE_NO_GRAPHS": "1"})
    assert_array_equal(gpu.results()["it/x"], first["it/x"])


@pytest.mark.parametrize("size", [1000, 30000])
def test_bundles_around_a_library_call(device, size):
    loop = {
        "start": {"x": "v"},
        "steps": {"y": "sort((x * 3 + sum(x)) % 101)", "top": "max(y * y % 11)"},
        "next": {"x": "(y + v + top + sum(y)) % 13"},
        "count": 20,
    }
    x = v = np.arange(size) % 7.0
    job = device.formulas({"it": {"loop": loop}}, v=v)
    job["output"]["save"] = ["it.x"]
    assert launches(device.plan(job)) == [3]
    for _ in range(20):
        y = np.sort((x * 3 + x.sum()) % 101)
        x = (y + v + (y * y % 11).max() + y.sum()) % 13
    for env in ({}, {"LAPIPE_NO_GRAPHS": "1"}):
        assert "warning" not in device.run(job, "--no-sync", env=env).stderr
        assert_array_equal(device.results()["it/x"], x)


def test_a_failure_elsewhere_stops_every_block(gpu):
    loop = {"count": 10**15, "start": {"x": "ones(100000)"}, "next": {"x": "cos(x) / max(x)"}}
    job = gpu.formulas({"it": {"loop": loop}, "y": "B + it.x[0]"})
    job["output"]["save"] = ["y"]
    gpu.data(B=np.r_[np.ones(20 << 20, np.uint64), np.uint64(2**63)])
    job["inputs"] = {"B": "in.h5:/B"}
    assert gpu.plan(job)["bundles"][0]["grid_barriers"] > 0
    assert "does not fit in int64" in gpu.run(job, status=1).stderr
