"""The GPU's own kernels for one large triangular solve, Cholesky factorisation or LU."""

import re

import numpy as np
import pytest
import scipy.linalg
from numerics import THRESHOLD, adjoint, assert_close, random_array, widen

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


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_matrices_that_take_several_panels(gpu, dtype):
    """They are made on the GPU, and judged by what they do to a vector."""
    n, rng = 10_301, np.random.default_rng(6)
    steps = {
        "A": "sin(real(u)[:, None] * real(v) * 1000) * sign(u)",
        "F, p": "lu_factor(A)",
        "x": "lu_solve(F, p, v, on_fail=ignore)",
        "by_lu": "norm(A @ x - v) / (norm(A) * norm(x))",
        "S": "A + A.H + 1000 * eye(u.shape[0])",
        "L": "cholesky(S)",
        "by_cholesky": "norm(L @ (L.H @ v) - S @ v) / norm(S @ v)",
        "X": "cho_solve(L, A[:, :600])",
        "by_solves": "norm(S @ (X @ v[:600]) - A[:, :600] @ v[:600]) / norm(A[:, :600] @ v[:600])",
    }
    job = gpu.formulas(steps, u=random_array(rng, (n,), dtype), v=random_array(rng, (n,), dtype))
    job["output"]["save"] = ["by_lu", "by_cholesky", "by_solves"]
    gpu.run(job)
    found = gpu.results()
    worst = max(found["by_lu"], found["by_cholesky"], found["by_solves"])
    assert worst <= THRESHOLD * np.sqrt(n) * np.finfo(dtype).eps


@pytest.mark.parametrize(
    ("op", "dtype", "matrix", "option"),
    [
        ("getrf", np.complex64, "N * grades**least", ""),
        ("getrf", np.float32, "A + 400 * eye(n)", ""),
        ("potrf", np.complex64, "A + A.H + 400 * eye(n)", "assume=spd, "),
        ("trsm", np.float32, "triu(A) + 400 * eye(n)", "assume=upper, "),
    ],
)
def test_single_precision_updates_in_integers_unless_their_guard_fails(
    gpu, op, dtype, matrix, option
):
    """It fails where most of the elements are zero, or the terms have many scales.

    In float32 the growth of the first rows of U is enough for that, so that matrix has none.
    """
    n, rng = 3301, np.random.default_rng(8)
    steps = {
        "A": "where(abs(N) > least, N, 0)",
        "B": "N[:, :1100]",
        "M": matrix,
        "X": f"solve(M, B, {option}on_fail=ignore)",
        "error": "norm(M @ (X @ N[0, :1100]) - B @ N[0, :1100]) / (norm(M) * norm(X))",
    }
    job = gpu.formulas(
        steps,
        N=random_array(rng, (n, n), dtype),
        grades=np.logspace(0, -6, n, dtype=np.float32)[:, None],
    )
    job["output"]["save"] = ["error"]
    gpu.environment["LAPIPE_ALGORITHM"] = f"{op}.modular"
    for least in (0.0, 2.5):
        job["params"] = {"n": n, "least": least}
        printed = gpu.run(job, "--no-sync", "--force").stderr
        if leaves(gpu, job)[op] != "modular":
            pytest.skip("the card has no fast integers")
        assert ("fallback" in printed) == (least > 0), (least, printed)
        assert gpu.results()["error"] <= THRESHOLD * np.finfo(dtype).eps


@pytest.mark.parametrize(("dtype", "sides"), [(np.float64, 64), (np.complex64, 1)])
def test_butterflies_give_way_to_pivoting(gpu, dtype, sides):
    """The second matrix is a permutation, which they leave with a zero pivot."""
    n, rng = 1501, np.random.default_rng(9)
    a = np.stack([random_array(rng, (n, n), dtype) / n, np.zeros((n, n), dtype)])
    a += np.roll(np.eye(n, dtype=dtype), 7, axis=0)
    a[0] += 3 * np.eye(n)
    b = random_array(rng, (n, sides), dtype)
    for matrix, fails in zip(a, [False, True], strict=True):
        job = gpu.formulas({"x": "solve(A, B)"}, A=matrix, B=b)
        printed = gpu.run(
            job, "--no-sync", "--force", env={"LAPIPE_ALGORITHM": "getrs.butterflies"}
        )
        # The last step of refinement is the other fallback.
        assert bool(re.search("fallback +2 times", printed.stderr)) == fails
        assert_equations_hold(matrix, gpu.results()["x"], b, dtype)


def test_the_probes_of_a_definite_solve_share_its_passes(gpu):
    rng = np.random.default_rng(11)
    x, b = random_array(rng, (1100, 1099)), random_array(rng, (1100, 2))
    regular = x @ x.T + 1000 * np.eye(1100)
    job = gpu.formulas({"x": "cho_solve(cholesky(A), B)"}, A=regular, B=b)
    assert "probe" not in leaves(gpu, job)
    gpu.run(job, "--no-sync")
    assert_equations_hold(regular, gpu.results()["x"], b, np.float64)
    singular = np.eye(1100)
    singular[7, 900] = singular[900, 7] = 1 - 2.0**-52
    gpu.data(A=singular, B=b)
    assert "no correct digit" in gpu.run(job, "--no-sync", "--force", status=4).stderr


@pytest.mark.parametrize(
    ("use", "is_masked"),
    [
        ("cho_solve(L, b) + sum(log(diag(L)))", False),
        ("trsm(L, b, trans=C) + solve(L.H, b, assume=upper)", False),
        ("trsm(L, b, uplo=upper)", True),
        ("cho_solve(L, b) + L[:, -1:]", True),
        ("cho_solve(L, b) + sum(diag(L, 1))", True),
    ],
)
def test_a_cholesky_factor_gets_its_zeros_only_if_they_are_read(lapipe, use, is_masked):
    n, rng = 150, np.random.default_rng(10)
    a = dominant(rng, (n, n), np.complex128)
    steps = {"L": "cholesky(A, uplo=lower)", "x": use}
    job = lapipe.formulas(steps, A=a + adjoint(a), b=random_array(rng, (n, 1), np.complex128))
    job["output"]["save"] = ["x"]
    tasks = lapipe.plan(job)["tasks"]
    masks = [task for task in tasks if task["op"] == "elementwise" and task["flops"] >= n * n]
    assert bool(masks) == is_masked
    found = []
    for options in [(), ("--no-rewrite",)]:
        lapipe.run(job, "--no-sync", "--force", *options)
        found.append(lapipe.results()["x"])
    assert_close(*found, "x", abs(found[1]).max())


def test_independent_solves_share_the_card_in_a_loop_and_repeat_their_bits(gpu):
    rng = np.random.default_rng(7)
    a, b = dominant(rng, (3, 900, 900), np.float64), random_array(rng, (900, 200))
    inner = {
        "M": "A[k] + A[k].T",
        "x": "solve(M, B, assume=spd) + solve(A[k], B) + trsm(A[k], B[:, :1])",
    }
    loop = {"count": 3, "index": "k", "steps": inner, "collect": {"X": "x"}}
    job = gpu.formulas({"each": {"loop": loop}}, A=a, B=b)
    job["output"]["save"] = {"X": "each.X"}
    runs = []
    for _ in range(2):
        gpu.run(job, "--force", "--no-sync")
        runs.append(gpu.results()["X"])
    np.testing.assert_array_equal(*runs)
    solve = np.linalg.solve
    expected = solve(a + adjoint(a), b[None]) + solve(a, b[None])
    expected += solve(np.tril(a), b[None, :, :1])
    assert_close(runs[0], expected, "X", np.sqrt(len(b)) * abs(expected).max())
