"""LU in panels, streamed and on several devices, against LAPACK's on the whole matrix."""

import numpy as np
import pytest
import scipy.linalg
from numerics import INEXACT, random_array
from numpy.testing import assert_allclose, assert_array_equal

N = 131


def machine(devices, dtype=np.float64):
    memory = 28 * np.dtype(dtype).itemsize
    return ["--memory", f"{memory}KiB", "--devices", ",".join("0" * devices)]


def run_in_panels(runner, job, options, status=0):
    panels = [t for t in runner.plan(job, *options)["tasks"] if t["op"] == "getrf"]
    assert len(panels) > 2
    return runner.run(job, "--no-sync", *options, status=status)


@pytest.mark.parametrize(("dtype", "devices"), list(zip(INEXACT, [2, 1, 8, 3], strict=True)))
def test_factors_and_solutions(device, dtype, devices):
    rng = np.random.default_rng(1)
    a, b = random_array(rng, (N, N), dtype), random_array(rng, (N, 3), dtype)
    steps = {"F, p": "lu_factor(A)", "x": "lu_solve(F, p, B)", "y": "lu_solve(F, p, B, trans=C)"}
    steps |= {"z": "solve(A.H, B)", "sign, size": "slogdet(A)"}
    job = device.formulas(steps, A=a, B=b)
    job["output"]["save"] = ["F", "p", "x", "y", "z", "sign", "size"]
    run_in_panels(device, job, machine(devices, dtype))
    found = device.results()
    epsilon = np.finfo(dtype).eps
    lower, upper = np.tril(found["F"], -1) + np.eye(N), np.triu(found["F"])
    swapped = a.copy()
    for row, other in enumerate(found["p"]):
        swapped[[row, other]] = swapped[[other, row]]
    assert np.linalg.norm(lower @ upper - swapped, 1) < N * epsilon * np.linalg.norm(a, 1)
    assert_array_equal(found["p"], scipy.linalg.lu_factor(a)[1])
    for name, matrix in [("x", a), ("y", a.conj().T), ("z", a.conj().T)]:
        scale = np.linalg.norm(a, 1) * np.linalg.norm(found[name], 1)
        assert np.linalg.norm(matrix @ found[name] - b, 1) < 30 * epsilon * scale
    sign, size = np.linalg.slogdet(a.astype(np.complex128))
    assert_allclose([found["sign"], found["size"]], [sign, size], rtol=100 * N * epsilon)


def test_a_permutation_needs_pivots_from_other_panels(device):
    rng = np.random.default_rng(2)
    a, b = np.eye(N)[rng.permutation(N)], rng.standard_normal(N)
    run_in_panels(
        device, device.formulas({"x": "solve(A, b)", "d": "det(A)"}, A=a, b=b), machine(2)
    )
    assert_array_equal(device.results()["x"], a.T @ b)
    assert device.results()["d"] == np.linalg.det(a)


def test_a_batch_in_a_loop(lapipe):
    rng = np.random.default_rng(3)
    a, b = rng.standard_normal((2, 80, 80)), rng.standard_normal((2, 80, 1))
    loop = {"count": 2, "index": "k", "start": {"x": "B"}, "next": {"x": "solve(A + k, x)"}}
    job = lapipe.formulas({"L": {"loop": loop}, "r": "L.x"}, A=a, B=b)
    job["output"]["save"] = ["r"]
    run_in_panels(lapipe, job, machine(3))
    assert_allclose(lapipe.results()["r"], np.linalg.solve(a + 1, np.linalg.solve(a, b)), rtol=1e-8)


@pytest.mark.parametrize("fault", ["zero", "nan", "dependent"])
def test_failures_are_those_of_the_whole_matrix(lapipe, fault):
    a = np.random.default_rng(4).standard_normal((N, N))
    a[:, 100] = {"zero": 0, "nan": np.nan, "dependent": a[:, :100].sum(axis=1) / 3}[fault]
    job = lapipe.formulas({"x": f"solve(A, arange({N}))"}, A=a)
    whole = lapipe.run(job, status=4).stderr.splitlines()[0]
    split = run_in_panels(lapipe, job, machine(2), status=4).stderr.splitlines()[0]
    assert split == whole or (fault == "dependent" and "no correct digit" in split)
