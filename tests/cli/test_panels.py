"""The GPU's own kernels for one large triangular solve, Cholesky factorisation or LU."""

import numpy as np
import pytest
import scipy.linalg
from numerics import THRESHOLD, adjoint, random_array, widen

TYPES = [np.float32, np.float64, np.complex64, np.complex128]


def leaves(runner, job, *options):
    tasks = runner.plan(job, *options)["tasks"]
    return {task["op"]: task.get("algorithm", "").split("/")[-1] for task in tasks}


def assert_equations_hold(left, right, product, dtype):
    """Each to the roundings of its own terms."""
    left, right = widen(left), widen(right)
    bound = THRESHOLD * np.sqrt(left.shape[-1] / 16) * np.finfo(dtype).eps
    assert np.all(abs(left @ right - product) <= bound * (abs(left) @ abs(right)))


def dominant(rng, shape, dtype):
    n = shape[-1]
    return (random_array(rng, shape, dtype) / n + np.eye(n)).astype(dtype)


def test_they_are_chosen_unless_the_job_asks_for_the_library(lapipe):
    steps = {"L": "cholesky(A)", "F, p": "lu_factor(B)", "X": "trsm(A, B)"}
    job = lapipe.formulas(steps, A=np.eye(300), B=np.eye(300))
    job["output"]["save"] = ["L", "F", "p", "X"]
    for options, expected in [((), True), (("--no-rewrite",), False)]:
        found = leaves(lapipe, job, "--machine", "h100x1", *options)
        assert [found[op] == "panels" for op in ("potrf", "getrf", "trsm")] == [expected] * 3


@pytest.mark.parametrize("dtype", TYPES)
def test_solves_in_every_orientation(gpu, dtype):
    rng = np.random.default_rng(1)
    a, b = dominant(rng, (1100, 1100), dtype), random_array(rng, (1100, 300), dtype)
    triangles = {
        "A, {}, assume=lower": np.tril(a),
        "A, {}, assume=upper": np.triu(a),
        "A.H, {}, assume=lower": np.tril(adjoint(a)),
        "A.T, {}, assume=upper": np.triu(a.T),
    }
    cases = [(text, sides) for text in triangles for sides in (1, 5, 16, 70, 300)]
    steps = {
        f"x{i}": f"solve({text.format(f'B[:, :{sides}]')})" for i, (text, sides) in enumerate(cases)
    }
    found = gpu.compute(steps, A=a, B=b)
    for i, (text, sides) in enumerate(cases):
        assert_equations_hold(triangles[text], found[f"x{i}"], b[:, :sides], dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_tiles_that_their_inverses_would_solve_badly(gpu, dtype):
    """The solution is small although the inverse is huge, and a diagonal may be near underflow."""
    rng = np.random.default_rng(2)
    n, single = 200, np.finfo(dtype).bits == 32
    a = np.tril(random_array(rng, (n, n), dtype), -1) * (0.3 if single else 1) + np.eye(n)
    tiny = np.tril(dominant(rng, (n, n), dtype)) * np.finfo(dtype).tiny * 2**20
    arrays = {"A": a.astype(dtype), "T": tiny.astype(dtype)}
    x = random_array(rng, (n, 40), dtype)
    arrays |= {f"B{name}": matrix @ x for name, matrix in arrays.items()}
    steps = {
        f"{name}{sides}": f"trsm({name}, B{name}[:, :{sides}], on_fail=ignore)"
        for name in "AT"
        for sides in (1, 7, 40)
    }
    found = gpu.compute(steps, **arrays)
    for step in steps:
        right = arrays[f"B{step[0]}"][:, : int(step[1:])]
        assert_equations_hold(arrays[step[0]], found[step], right, dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_factors_are_those_of_lapack(gpu, dtype):
    rng = np.random.default_rng(3)
    a = random_array(rng, (2, 601, 601), dtype)
    s = dominant(rng, a.shape, dtype)
    s = s + adjoint(s)
    job = gpu.formulas({"L": "cholesky(S)", "F, p": "lu_factor(A)"}, A=a, S=s)
    job["output"]["save"] = ["L", "F", "p"]
    gpu.run(job)
    found = gpu.results()
    assert_equations_hold(found["L"], adjoint(found["L"]), s, dtype)
    for matrix, factors, pivots in zip(a, found["F"], found["p"], strict=True):
        rows = np.arange(len(matrix))
        for i, pivot in enumerate(pivots):
            rows[[i, pivot]] = rows[[pivot, i]]
        lower = np.tril(factors, -1) + np.eye(len(matrix))
        assert_equations_hold(lower, np.triu(factors), matrix[rows], dtype)
        assert abs(lower).max() <= (1.4143 if np.iscomplexobj(a) else 1)
        if np.finfo(dtype).bits == 64:
            np.testing.assert_array_equal(pivots, scipy.linalg.lu_factor(matrix)[1])


def test_the_first_of_equal_pivots_is_taken(gpu):
    a = scipy.linalg.hadamard(1024).astype(float)[np.random.default_rng(4).permutation(1024)]
    a[:, 40:] = np.random.default_rng(5).normal(size=(1024, 984))
    job = gpu.formulas({"F, p": "lu_factor(A)"}, A=a)
    job["output"]["save"] = ["p"]
    gpu.run(job)
    np.testing.assert_array_equal(gpu.results()["p"], scipy.linalg.lu_factor(a)[1])


@pytest.mark.parametrize("formula", ["cholesky(A)", "inv(A)"])
def test_the_first_bad_pivot_is_reported_as_on_the_cpu(gpu, lapipe, formula):
    a = np.eye(700)
    a[333, 333] = a[500, 500] = 0
    reports = [run.run(run.formulas({"x": formula}, A=a), status=4).stderr for run in (gpu, lapipe)]
    assert reports[0] == reports[1]
