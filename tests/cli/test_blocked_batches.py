"""The GPU's kernels that factor and check each member in one pass, on the emulator and on a card.

With $LAPIPE_HARD_SIZES, such as "13 64 301", a card also runs every check at those orders.
"""

import os
import re

import numpy as np
import pytest
import scipy.linalg
from hard_matrices import singular_matrices
from numerics import INEXACT, THRESHOLD, adjoint, assert_product, conditioned, random_array, widen
from test_small_batches import diagnostics
from together import run_together


def general_matrices(rng, n, dtype):
    """Random, ill-conditioned, with ties, a permutation, and near underflow and overflow."""
    info = np.finfo(dtype)
    a = random_array(rng, (6, n, n), dtype)
    a[1] = conditioned(rng, (n, n), dtype, 1e-4 / info.eps)
    a[2, :, 0] = rng.choice([-1, 1], n)
    a[3] = np.roll(np.eye(n), 1, axis=0)
    return a, np.array([1, 1, 1, 1, 2.0 ** (info.minexp + 40), 2.0 ** (info.maxexp - 30)])


def definite_matrices(rng, n, dtype):
    """The matrices, and the same with only one triangle of some filled."""
    full = conditioned(rng, (3, n, n), dtype, 1e-4 / np.finfo(dtype).eps, True)
    full = (full + adjoint(full)) / 2
    given = full.copy()
    given[1], given[2] = np.where(np.tri(n), full[1], np.nan), np.triu(full[2])
    return full, given


def check_solve(rng, n, dtype):
    a, scales = general_matrices(rng, n, dtype)
    b, scales = random_array(rng, (len(a), n, 2), dtype), scales[:, None, None]
    scaled = {"A": (a * scales).astype(dtype), "B": (b * scales).astype(dtype)}
    found = yield {"x": "solve(A, B)"}, scaled, "gesv"
    assert_product(a, found["x"], b, dtype, "solve")


def check_inverse(rng, n, dtype):
    a = general_matrices(rng, n, dtype)[0][:4]
    found = yield {"x": "inv(A.H)"}, {"A": a}, "gesv"
    assert_product(adjoint(a), found["x"], np.eye(n), dtype, "inv")


def check_lu(rng, n, dtype):
    a = general_matrices(rng, n, dtype)[0][:4]
    found = yield {"LU, piv": "lu_factor(A)"}, {"A": a}, "factor"
    assert [scipy.linalg.lu_factor(member)[1][0] for member in a] == list(found["piv"][:, 0])
    for member, pivots in zip(a, found["piv"], strict=True):
        for row, other in enumerate(pivots):
            member[[row, other]] = member[[other, row]]
    unit = np.tril(found["LU"], -1) + np.eye(n)
    assert_product(unit, np.triu(found["LU"]), a, dtype, "LU")
    assert np.all(np.abs(unit) <= (np.sqrt(2) if np.iscomplexobj(a) else 1))


def check_determinant(rng, n, dtype):
    a, scales = general_matrices(rng, n, dtype)
    # The last two send their batch to the fallback.
    steps = {"s, l": "slogdet(A[:4])", "t, m": "slogdet(A)"}
    found = yield steps, {"A": (a * scales[:, None, None]).astype(dtype)}, "gedet"
    signs, logs = np.linalg.slogdet(widen(a))
    logs += n * np.log(scales)
    bounds = THRESHOLD * np.finfo(dtype).eps * (np.linalg.cond(widen(a)) + n + abs(logs))
    for name, expected in zip("sltm", [signs, logs] * 2, strict=True):
        count = len(found[name])
        assert np.all(abs(found[name] - expected[:count]) <= bounds[:count]), name


def check_cholesky(rng, n, dtype):
    full, given = definite_matrices(rng, n, dtype)
    lower = (yield {"L": "cholesky(A)"}, {"A": given}, "factor")["L"]
    assert np.array_equal(lower, np.tril(lower))
    assert_product(lower, adjoint(lower), full, dtype, "cholesky")


def check_definite_solve(rng, n, dtype):
    full, given = definite_matrices(rng, n, dtype)
    b = random_array(rng, (3, n, 19), dtype)
    found = yield {"x": "solve(A, B, assume=spd)"}, {"A": given, "B": b}, "gesv"
    assert_product(full, found["x"], b, dtype, "definite")


def check_triangles(rng, n, dtype):
    lower = np.linalg.cholesky(definite_matrices(rng, n, dtype)[0]).astype(dtype)
    b = random_array(rng, (3, n, 3), dtype)
    steps = {"x": "solve(A, B, assume=lower)", "y": "trsm(D, B.H, side=right, trans=C)"}
    given = np.where(np.tri(n), lower, np.nan).astype(dtype)
    found = yield steps, {"A": given, "B": b, "D": given}, "gesv"
    assert_product(lower, found["x"], b, dtype, "lower")
    assert_product(found["y"], adjoint(lower), adjoint(b), dtype, "on the right")


def check_singular(rng, n, dtype, assume="general"):
    singular = singular_matrices(rng, n, dtype, assume == "spd")
    regular = [
        np.diag(np.logspace(-9, 9, n)),
        conditioned(rng, (n, n), dtype, 1000, assume == "spd"),
    ]
    a = np.stack([*singular.values(), *regular]).astype(dtype)
    arrays = {"A": a, "b": random_array(rng, (len(a), n, 1), dtype)}
    x = (yield {"x": f"solve(A, b, assume={assume}, on_fail=nan)"}, arrays, "gesv")["x"]
    failed = dict(zip([*singular, "scaled", "plain"], np.isnan(x).any(axis=(1, 2)), strict=True))
    assert [name for name in failed if not failed[name]] == ["scaled", "plain"]


def check_semidefinite(rng, n, dtype):
    return check_singular(rng, n, dtype, "spd")


def check_ignored(rng, n, dtype):
    a, s = general_matrices(rng, n, dtype)[0][:3], definite_matrices(rng, n, dtype)[0]
    lower, b = np.linalg.cholesky(s).astype(dtype), random_array(rng, (3, n, 1), dtype)
    steps = {
        "x": "solve(A, B, on_fail=ignore)",
        "y": "solve(S, B, assume=spd, on_fail=ignore)",
        "z": "solve(L, B, assume=lower, on_fail=ignore)",
        "i": "inv(C, on_fail=ignore)",
    }
    found = yield steps, {"A": a, "C": a, "S": s, "L": lower, "B": b}, "gesv"
    for name, matrix, right in zip("xyzi", [a, s, lower, a], [b, b, b, np.eye(n)], strict=True):
        assert_product(matrix, found[name], right, dtype, name)


def check_stored_factors(rng, n, dtype):
    a, b = random_array(rng, (64, n, n), dtype), random_array(rng, (64, n, n - 9), dtype)
    steps = {"LU, piv": "lu_factor(A)", "x": "lu_solve(LU, piv, B, trans=C)"}
    found = yield steps, {"A": a, "B": b}, "trsm: .*blocked"
    assert_product(adjoint(a), found["x"], b, dtype, "lu_solve")


def check_product(rng, n, dtype):
    a, b = random_array(rng, (129, n + 2, n), dtype), random_array(rng, (129, n + 2, 21), dtype)
    c = random_array(rng, (129, n, 21), dtype)
    found = yield {"x": "gemm(A.H, B, D, 3, -2)"}, {"A": a, "B": b, "D": c}, "gemm: blocked"
    assert_product(3 * adjoint(widen(a)), b, found["x"] + 2 * widen(c), dtype, "gemm")


CHECKS = [check_solve, check_inverse, check_lu, check_determinant, check_cholesky]
CHECKS += [check_definite_solve, check_triangles, check_singular, check_semidefinite]


def test_on_the_emulator(emulator):
    rng = np.random.default_rng(0)
    run_together(
        emulator, [check_singular(rng, 35, np.float64), check_cholesky(rng, 37, np.complex64)]
    )


# Each check has a kernel to compile. These cover both memories, and one warp or several to a panel.
SAMPLES = [
    [
        (check_solve, 301, np.float64),
        (check_lu, 70, np.complex128),
        (check_triangles, 9, np.float32),
    ],
    [(check_inverse, 41, np.complex64), (check_singular, 99, np.float32)],
    [(check_cholesky, 250, np.float64), (check_definite_solve, 64, np.float32)],
    [(check_determinant, 50, np.float64), (check_cholesky, 13, np.complex64)],
    [(check_stored_factors, 35, np.float64), (check_product, 37, np.complex64)],
    [(check_ignored, 5, np.float32), (check_ignored, 83, np.float64)],
]
for order in map(int, os.environ.get("LAPIPE_HARD_SIZES", "").split()):
    SAMPLES.append([(check, order, INEXACT[i % 4]) for i, check in enumerate(CHECKS, order)])


@pytest.mark.parametrize("index", range(len(SAMPLES)))
def test_on_cuda(gpu, index):
    rng = np.random.default_rng(index)
    run_together(gpu, [check(rng, n, dtype) for check, n, dtype in SAMPLES[index]])


FAULTS = {
    "not finite": {(4, 1): np.inf},
    "zero": {(2, 2): 0, (4, 4): 0},
    "not symmetric": {(1, 3): 0.5, (3, 1): 0.25},
    "overflow": {(3, 3): 1e308, (4, 3): 1e308, (3, 4): 1e308, (4, 4): -1e308},
}


@pytest.mark.parametrize(("formula", "n"), [("cholesky(A)", 40), ("trsm(A, b)", 5)])
def test_faults_read_as_on_the_cpu(emulator, lapipe, formula, n):
    for entries in FAULTS.values():
        a = np.tile(np.eye(n), (2, 2, 1, 1))
        for place, entry in entries.items():
            a[(1, 0, *np.add(place, n - 5))] = entry
        job = lapipe.formulas({"x": formula}, A=a, b=np.ones((2, 2, n, 1)))
        plain = lapipe.run(job, "--no-sync", "--force", status=None)
        assert diagnostics(emulator.run(job, "--no-sync", "--force", status=None)) == diagnostics(
            plain
        )


def test_triangles_of_a_widened_batch_are_compared(lapipe):
    a = np.tile(np.array([[2, 1], [0.5, 2]], np.float32), (200, 1, 1))
    job = lapipe.formulas({"x": "solve(A, b, assume=spd)"}, A=a, b=np.ones((200, 2, 1)))
    assert re.search("symmetric|Hermitian", lapipe.run(job, status=4).stderr)
