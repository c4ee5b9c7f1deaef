"""Batches of small matrices, which have a primitive and GPU kernels of their own."""

import json
import re

import h5py
import numpy as np
import pytest
import scipy.linalg
from numerics import INEXACT, THRESHOLD, adjoint, assert_product, conditioned, random_array

MEMBERS = 131


def operations(runner, job):
    done = runner("plan", runner.job(job), "--machine", "h100x1", "--format", "json")
    return [task["op"] for task in json.loads(done.stdout)["tasks"]]


def hard_matrices(rng, size, dtype):
    """Random ones, ill-conditioned ones, and some with ties or a zero diagonal."""
    shape = (MEMBERS, size, size)
    matrices = random_array(rng, shape, dtype)
    matrices[:40] = conditioned(rng, (40, size, size), dtype, 0.001 / np.finfo(dtype).eps)
    matrices[40:60, :, 0] = rng.choice([-1, 1], (20, size))
    matrices[60:80] *= 1 - np.eye(size, dtype=dtype) * (size > 1)
    matrices[80] = np.roll(np.eye(size), 1, axis=0)
    return matrices


def definite_matrices(rng, size, dtype):
    """The matrices, and the same with NaN where they must not be read."""
    full = conditioned(rng, (MEMBERS, size, size), dtype, 0.001 / np.finfo(dtype).eps, True)
    full = (full + adjoint(full)) / 2
    return full, np.where(np.tri(size, dtype=bool), full, np.nan).astype(dtype)


def assert_solves(runner, size, dtype):
    rng = np.random.default_rng(size)
    a = hard_matrices(rng, size, dtype)
    s, lower = definite_matrices(rng, size, dtype)
    b, c = (random_array(rng, (MEMBERS, size, columns), dtype) for columns in (1, 35))
    steps = {"x": "solve(A, b)", "y": "solve(B.H, c)", "z": "solve(S, b, assume=spd)"}
    job = runner.formulas({**steps, "i": "inv(C)"}, A=a, B=a, C=a, S=lower, b=b, c=c)
    assert operations(runner, job).count("gesv") == 4
    runner.run(job, "--no-sync")
    found = runner.results()
    assert_product(a, found["x"], b, dtype, "one column")
    assert_product(adjoint(a), found["y"], c, dtype, "many columns")
    assert_product(s, found["z"], b, dtype, "definite")
    assert_product(a, found["i"], np.eye(size), dtype, "inverse")


def assert_routines(runner, size, dtype):
    rng = np.random.default_rng(size)
    a = hard_matrices(rng, size, dtype)
    s, lower = definite_matrices(rng, size, dtype)
    b = random_array(rng, (MEMBERS, size, 3), dtype)
    steps = {"LU, piv": "lu_factor(A)", "x": "lu_solve(LU, piv, b)", "L": "cholesky(S)"}
    steps |= {"y": "cho_solve(L, b)", "p": "A.H @ LU", "q": "gemm(A, b, b, b[0, 0, 0], 2)"}
    job = runner.formulas(steps, A=a, S=lower, b=b)
    job["output"]["save"] = ["LU", "piv", "x", "L", "y", "p", "q"]
    runner.run(job, "--no-sync")
    found = runner.results()
    swapped = a.copy()
    for member, pivots in zip(swapped, found["piv"], strict=True):
        for row, other in enumerate(pivots):
            member[[row, other]] = member[[other, row]]
    unit = np.tril(found["LU"], -1) + np.eye(size)
    assert_product(unit, np.triu(found["LU"]), swapped, dtype, "LU")
    assert np.all(np.abs(unit) <= (np.sqrt(2) if np.iscomplexobj(a) else 1))
    assert [scipy.linalg.lu_factor(member)[1][0] for member in a] == list(found["piv"][:, 0])
    assert_product(a, found["x"], b, dtype, "lu_solve")
    assert_product(found["L"], adjoint(found["L"]), s, dtype, "cholesky")
    assert_product(s, found["y"], b, dtype, "cho_solve")
    assert_product(adjoint(a), found["LU"], found["p"], dtype, "product")
    joined = np.concatenate([a * b[0, 0, 0], np.broadcast_to(2 * np.eye(size), a.shape)], -1)
    assert_product(joined, np.concatenate([b, b], -2), found["q"], dtype, "gemm")


@pytest.mark.parametrize(
    ("size", "dtype"), list(zip([1, 16, 7, 32, 23, 3, 12, 4], INEXACT * 2, strict=True))
)
def test_residuals(device, size, dtype):
    assert_solves(device, size, dtype)
    assert_routines(device, size, dtype)


@pytest.mark.parametrize("size", range(1, 33))
def test_every_size_on_cuda(gpu, size):
    dtype = INEXACT[(size + size // 4) % 4]
    assert_solves(gpu, size, dtype)
    assert_routines(gpu, size, dtype)


def test_a_batch_past_32_bits_on_cuda_needs_no_library(gpu):
    job = """
        steps:
          A: randn((8500000, 16, 16), seed=1, dtype=float32) + 20 * eye(16)[::-1]
          b: randn((8500000, 16, 1), seed=2, dtype=float32)
          x: solve(A, b)
          gap: max(abs(sum(A * x.T, axis=-1, keepdims=true) - b))
          product: max(abs(A @ x - b))
          scale: max(abs(A)) * max(abs(x))
        output: {file: out.h5, save: [gap, product, scale]}
        """
    gpu.run(job, "--no-sync")
    found = gpu.results()
    bound = THRESHOLD * np.finfo(np.float32).eps * found["scale"]
    assert found["gap"] < bound
    assert found["product"] < bound
    with h5py.File(gpu.folder / "out.h5") as file:
        assert "cuBLAS" not in str(file["lapipe"].attrs["libraries"])


def diagnostics(done):
    """Only the size of an estimated condition counts, since one of the estimates is random."""
    text = re.sub(r"condition of \d\.\de\+1[56]", "condition near 1 / epsilon", done.stderr)
    return done.status, [line for line in text.splitlines() if "step 'x'" in line]


FAULTS = {
    "not finite": ({(3, 1): np.inf}, "holds NaN or Inf", "holds NaN or Inf"),
    "zero": ({(2, 2): 0, (4, 4): 0}, "pivot 2 (from 0) is zero", "pivot 2 (from 0) is not above"),
    "overflow": (
        {(3, 3): 1e308, (4, 3): 1e308, (3, 4): 1e308, (4, 4): -1e308},
        "pivot 4 (from 0) overflowed",
        "pivot 4 (from 0) is not above",
    ),
    "no digit": (
        {(1, 2): 1, (2, 1): 1, (2, 2): 1 + 2**-52},
        "no correct digit",
        "no correct digit",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("assume", ["general", "spd"])
def test_faults_read_as_without_the_rewrite(device, fault, assume):
    entries, general, definite = FAULTS[fault]
    a = np.tile(np.eye(5), (2, 70, 1, 1))
    for member in [(1, 3), (1, 69)]:
        for place, entry in entries.items():
            a[(*member, *place)] = entry
    b = random_array(np.random.default_rng(0), (2, 70, 5, 1))
    for on_fail in ["error", "nan"]:
        steps = {"x": f"solve(A, b, assume={assume}, on_fail={on_fail})"}
        job = device.formulas(steps, A=a, b=b)
        assert "gesv" in operations(device, job)
        written = device.run(job, "--no-sync", "--force", "--no-rewrite", status=None)
        joined = device.run(job, "--no-sync", "--force", status=None)
        assert diagnostics(joined) == diagnostics(written)
        if on_fail == "error":
            assert (definite if assume == "spd" else general) in joined.stderr
    blank = np.argwhere(np.isnan(device.results()["x"]).any(axis=(2, 3))).tolist()
    assert blank == [[1, 3], [1, 69]]


@pytest.mark.parametrize(
    ("steps", "joined"),
    [
        ({"x": "inv(A) @ b"}, True),
        ({"x": "solve(A, ones((131, 4, 2)))"}, True),
        ({"x": "solve(A, solve(2 * A, b))"}, True),
        ({"x": "solve(A, b) if b[0, 0, 0] > 0 else b"}, True),
        ({"x": "solve(A, solve(A, b))"}, False),
        ({"x": "solve(A, b)", "y": "solve(A.T, b)"}, False),
        ({"x": "solve(A[0], b)"}, False),
        ({"x": "solve(A[:100], b[:100])"}, True),
    ],
)
def test_factors_are_kept_if_more_needs_them(device, steps, joined):
    rng = np.random.default_rng(1)
    a = random_array(rng, (MEMBERS, 4, 4)) + 9 * np.eye(4)
    job = device.formulas(steps, A=a, b=np.abs(random_array(rng, (MEMBERS, 4, 1))))
    found = operations(device, job)
    assert ("gesv" in found, "getrf" in found or "factor" in found) == (joined, not joined)
    device.run(job, "--no-sync", "--no-rewrite")
    expected = device.results()["x"]
    device.run(job, "--no-sync", "--force")
    np.testing.assert_allclose(device.results()["x"], expected, rtol=0, atol=1e-14)


def test_a_failure_in_a_loop_names_its_pass(device):
    device.data(A=np.tile(3 * np.eye(2), (MEMBERS, 1, 1)))
    job = """
        inputs: {A: in.h5:/A}
        steps:
          it:
            loop:
              count: 9
              index: k
              start: {x: A}
              next: {x: "solve(A - k * eye(2), x)"}
        output: {file: out.h5, save: [it.x]}
        """
    assert "gesv" in operations(device, job)
    done = device.run(job, status=None)
    assert done.status != 0
    assert "is singular: pivot 0 (from 0) is zero, in iteration 3 (from 0)" in done.stderr


@pytest.mark.parametrize("options", [("--devices", "0,0"), ("--memory", "4MiB")])
def test_it_splits_along_the_batch(lapipe, options):
    rng = np.random.default_rng(2)
    a, b = random_array(rng, (3, 4001, 8, 8)), random_array(rng, (3, 4001, 8, 2))
    job = lapipe.formulas({"x": "solve(A, b)"}, A=a, b=b)
    assert [task["op"] for task in lapipe.plan(job, *options)["tasks"]].count("gesv") > 1
    lapipe.run(job, "--no-sync", *options)
    assert_product(a, lapipe.results()["x"], b, np.float64, "split")
    a[2, 3999, :, 5] = 0
    lapipe.data(A=a, b=b)
    assert "member [2, 3999] is singular: pivot 5" in lapipe.run(job, *options, status=4).stderr
