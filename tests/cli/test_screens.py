"""Solves whose error is estimated only if a cheaper test fails: in loops, and with a triangle."""

import numpy as np
import pytest
from numerics import INEXACT, adjoint, assert_product, random_array

ORDER = 661  # several panels and tiles, and a short last leaf


def regular_lower(rng, dtype, n=ORDER):
    return (np.tril(random_array(rng, (n, n), dtype), -1) / n + np.eye(n)).astype(dtype)


@pytest.mark.parametrize("dtype", INEXACT)
def test_one_pass_over_a_triangle_in_each_layout(device, dtype):
    rng = np.random.default_rng(0)
    lower = regular_lower(rng, dtype)
    given = np.where(np.tri(ORDER), lower, np.nan).astype(dtype)
    b = random_array(rng, (ORDER, 3), dtype)
    cases = {
        "trsm(L, B)": lower,
        "trsm(L, B, trans=T)": lower.T,
        "trsm(L, B, trans=C, on_fail=ignore)": adjoint(lower),
        "solve(U, B, assume=upper, on_fail=nan)": lower.T,
        "trsm(U, B, uplo=upper, trans=C)": lower.conj(),
        "trsm(U, B.T, uplo=upper, side=right).T": lower,
    }
    # With copies of their own, the solves share no check.
    steps = {
        f"x{i}": case.replace("(L", f"(L{i}").replace("(U", f"(U{i}")
        for i, case in enumerate(cases)
    }
    arrays = {
        step[step.index("(") + 1 :][:2]: given if "(L" in step else given.T
        for step in steps.values()
    }
    job = device.formulas(steps, B=b, **arrays)
    assert [task["op"] for task in device.plan(job)["tasks"]].count("gesv") == len(cases)
    assert "fallback" not in device.run(job, "--no-sync").stderr
    for (case, matrix), x in zip(cases.items(), device.results().values(), strict=True):
        assert_product(matrix, x, b, dtype, case)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ((600, 3), np.nan, "holds NaN or Inf"),
        ((5, 4), np.inf, "holds NaN or Inf"),
        ((200, 200), 0, "pivot 200 (from 0) is zero"),
        ((200, 200), 1e-20, "fallback"),
        (np.diag_indices(ORDER), np.logspace(0, 20, ORDER), "fallback"),
    ],
)
def test_a_triangle_has_the_outcome_of_the_full_check(device, dtype, place, value, message):
    rng = np.random.default_rng(1)
    lower = regular_lower(rng, dtype)
    lower[place] = value
    steps = {"x": "trsm(L, b)"}
    job = device.formulas(steps, L=lower, b=random_array(rng, (ORDER, 1), dtype))
    assert message in device.run(job, "--no-sync", status=0 if message == "fallback" else 4).stderr


def test_an_upper_triangle_names_its_first_zero_pivot(device):
    upper = regular_lower(np.random.default_rng(3), "float64").T
    upper[[70, 600], [70, 600]] = 0
    job = device.formulas({"x": "solve(U, U[:, :3], assume=upper)"}, U=upper)
    assert "pivot 70 (from 0) is zero" in device.run(job, "--no-sync", status=4).stderr


@pytest.mark.parametrize("dtype", INEXACT)
def test_a_triangle_whose_solution_cancels(device, dtype):
    """Its diagonal is all ones, and its inverse doubles from row to row."""
    lower = (np.eye(110) - np.tri(110, k=-1)).astype(dtype)
    b = lower @ random_array(np.random.default_rng(2), (110, 1), dtype)
    job = device.formulas({"x": "trsm(L, b)"}, L=lower, b=b)
    assert "no correct digit" in device.run(job, "--no-sync", status=4).stderr


@pytest.mark.parametrize("n", [2, 4, 9])
def test_a_loop_keeps_its_first_failure(device, n):
    """Iteration 1 fails only the screen, and 3 and 5 the estimate too."""
    rng = np.random.default_rng(n)
    a = rng.normal(size=(7, n, n))
    a[1] = np.diag(np.logspace(-9, 9, n))
    for k in (3, 5):
        a[k, -1] = a[k, 0] * (1 + np.eye(n)[0] * 2.0**-50)
    # The second solve with the factors keeps them from becoming part of one task.
    steps = {"F, p": "lu_factor(A[k])", "y": "lu_solve(F, p, b)", "z": "lu_solve(F, p, b, trans=T)"}
    loop = {"count": len(a), "index": "k", "steps": steps, "collect": {"x": "y + z"}}
    job = device.formulas({"each": {"loop": loop}}, A=a, b=rng.normal(size=(n, 1)))
    job["output"]["save"] = ["each.x"]
    printed = device.run(job, "--no-sync", status=4).stderr
    assert printed.count("first in iteration 3 (from 0) of 'each'") == 2
