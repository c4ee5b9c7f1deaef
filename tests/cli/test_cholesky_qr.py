"""qr, lstsq and svd of tall matrices by CholeskyQR2, and its fallback."""

import numpy as np
import pytest
from hard_matrices import hard_matrices, with_values
from numerics import INEXACT, THRESHOLD, random_array
from test_hard_matrices import judge_qr, judge_svd, ratio

ROWS, COLUMNS = 301, 12


def forced(name):
    return {"LAPIPE_ALGORITHM": f"qr.{name}"}


@pytest.mark.parametrize("dtype", INEXACT)
def test_hard_matrices_keep_their_ratios_and_signs(device, dtype):
    if device.backend == "cuda" and dtype != np.float64:
        pytest.skip("its kernels take long to compile, and test_algorithms.py has another type")
    rng = np.random.default_rng(7)
    matrices = hard_matrices(rng, ROWS, COLUMNS, dtype, False)
    # On both sides of where the first Cholesky factorisation breaks down.
    for power in (0.2, 0.4, 0.45, 0.5, 0.55, 0.6):
        values = float(np.finfo(dtype).eps) ** np.linspace(0, power, COLUMNS)
        matrices[power] = with_values(rng, values, ROWS, dtype, False).astype(dtype)
    loop = {"count": len(matrices), "index": "k", "steps": {"q, r": "qr(A[k])"}}
    job = device.formulas(
        {"each": {"loop": {**loop, "collect": {"Q": "q", "R": "r"}}}},
        A=np.stack(list(matrices.values())),
    )
    job["output"]["save"] = {"Q": "each.Q", "R": "each.R"}
    device.run(job, "--no-sync", env=forced("cholesky"))
    found = device.results()
    for (name, a), q, r in zip(matrices.items(), found["Q"], found["R"], strict=True):
        assert ratio(judge_qr, a, [r, q]) * ROWS / COLUMNS < THRESHOLD, name
        assert not np.tril(r, -1).any()
        if name in ("random", "graded", 0.2, 0.4):
            assert np.allclose(np.diag(r) / np.diag(np.linalg.qr(a)[1]), 1, atol=0.01), name


def test_least_squares_and_the_warning_of_the_rank(lapipe):
    rng = np.random.default_rng(2)
    a, b = random_array(rng, (ROWS, COLUMNS), np.complex128), rng.standard_normal((ROWS, 2))
    short = a[:, [0, *range(COLUMNS - 1)]]
    steps = {"x": "lstsq(A, B)", "y": "lstsq(S, B)", "z": "lstsq(A.T, B[:12])"}
    done = lapipe.run(lapipe.formulas(steps, A=a, B=b, S=short), env=forced("cholesky"))
    assert done.stderr.count("shortest of many") == 1
    found = lapipe.results()
    for name, system in {"x": (a, b), "y": (short, b), "z": (a.T, b[:12])}.items():
        assert np.allclose(found[name], np.linalg.lstsq(*system, rcond=None)[0], 0, 1e-14), name


def test_the_svd_is_that_of_r(lapipe):
    a = random_array(np.random.default_rng(3), (ROWS, COLUMNS), np.float64)
    job = lapipe.formulas({"u, s, vh": "svd(A)"}, A=a)
    job["output"]["save"] = ["u", "s", "vh"]
    lapipe.environment.update(forced("cholesky"))
    assert any("qr/cholesky" in task.get("algorithm", "") for task in lapipe.plan(job)["tasks"])
    lapipe.run(job, "--no-sync")
    found = lapipe.results()
    assert ratio(judge_svd, a, [found["s"], found["u"], found["vh"]]) * ROWS / COLUMNS < THRESHOLD


@pytest.mark.parametrize(
    ("row", "value", "message"),
    [(3, np.nan, "holds NaN or Inf"), (40, np.inf, "holds NaN or Inf"), (..., 1e308, "overflow")],
)
def test_faults_are_found_by_the_fallback(lapipe, row, value, message):
    a = np.random.default_rng(1).standard_normal((41, 3))
    a[row, 1] = value
    job = lapipe.formulas({"q, r": "qr(A)"}, A=a)
    job["output"]["save"] = ["q"]
    assert message in lapipe.run(job, status=4, env=forced("cholesky")).stderr
