"""Each guard in the table of algorithms fails, the summary says so, and the result is right.

Where data can defeat a guard, the job has an easy and a hard matrix, and only the second may fall
back. The other guards fail only through a fault in a kernel, so their fallbacks are forced.
"""

import dataclasses
import re
from collections.abc import Callable

import h5py
import numpy as np
import pytest
import scipy.linalg
import test_algorithms as rows
from hard_matrices import with_values
from numerics import THRESHOLD, adjoint, random_array, widen


def normal(*shape, dtype=np.float64):
    return lambda rng: random_array(rng, shape, dtype)


def hermitian(order, dtype=np.float64):
    def make(rng):
        a = random_array(rng, (order, order), dtype)
        return a + adjoint(a)

    return make


def with_spectrum(values, height=None):
    """Hermitian, unless it is given a height."""
    return lambda rng: with_values(rng, values, height or len(values), np.float64, not height)


def ill_conditioned(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (u * np.logspace(0, -12, len(s))) @ vh


def dependent(a):
    return a[..., [0, *range(a.shape[-1] - 1)]]


def with_zero_columns(a):
    return a * (np.arange(a.shape[-1]) % 3 > 0)


def extreme(a):
    """Its pivots are far from 1, and its determinant is the same."""
    return a * 2.0 ** np.resize([600, -600], a.shape[-1])


def sparse(a):
    return a * np.eye(*a.shape, dtype=a.dtype)


def wide_cluster(a):
    """More of its largest values are nearly equal than the iteration has vectors."""
    n = a.shape[1]
    values = np.where(np.arange(n) < 3 * n // 4, 1 - 1e-9 * np.arange(n), np.linspace(1, 0, n))
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return (u * values) @ (u.T if len(a) == n else vh)


def determinant(a, _, x):
    return [(x / np.linalg.det(a / abs(a).max(-2, keepdims=True)), abs(a).max(-2).prod(-1))]


def gram(a, _, x):
    return [(np.tril(x), np.tril(a @ a.T))]


def shifted_gram(a, b, x):
    # The first element of A is the shift, whose sign the planner cannot know.
    return rows.solution(a @ a.T + a[0, 0] * np.eye(len(a)), b, x)


@dataclasses.dataclass
class Case:
    task: str  # part of the algorithm of some task
    call: tuple[str, str, Callable]  # the names of the results, the formula and pairs that agree
    make: Callable
    spoil: Callable | None  # makes the hard matrix from the easy one
    forced: str | None = None
    count: int = 1
    on_cpu: bool = False


QR = ("qr", "qr(A)", rows.qr)
LSTSQ = ("x", "lstsq(A, B)", rows.least_squares)
SVD = ("usv", "svd(A)", rows.svd)
SVDVALS = ("s", "svdvals(A)", lambda a, _, s: [(s, scipy.linalg.svdvals(a))])
EIGH = ("wv", "eigh(A)", rows.eigh)
EIGVALSH = ("w", "eigvalsh(A)", lambda a, _, w: [(w, np.linalg.eigvalsh(a))])
DET = ("x", "det(A)", determinant)
FLAT = np.linspace(1, 0.01, 150)

# By row of the table, and then by what the first attempt is. CholeskyQR counts twice, since it
# first tries a solve in place of its product with an inverse. So does a forced large SVD, as both
# of gesvd's attempts then run.
CASES = {
    "gemm.modular": Case(
        "modular",
        ("x", "A @ abs(A.T)", lambda a, _, x: [(x, a @ abs(a.T))]),
        normal(300, 2000, dtype=np.float32),
        sparse,
        "gemm.modular",
    ),
    "syrk.modular": Case(
        "modular",
        ("x", "syrk(A)", gram),
        normal(300, 2000, dtype=np.float32),
        sparse,
        "syrk.modular",
    ),
    "getrf.cholesky": Case(
        "cholesky",
        ("x", "solve(A @ A.T + A[0, 0] * eye(130), B)", shifted_gram),
        lambda rng: abs(random_array(rng, (130, 130))) / 130,
        lambda a: a - 3 * np.outer(*2 * [np.arange(130) == 0]),
        on_cpu=True,
    ),
    "getrs.butterflies": Case(
        "butterflies/pivoted",
        ("x", "solve(A, B)", rows.solution),
        lambda rng: random_array(rng, (103, 103)) + 30 * np.eye(103),
        lambda a: np.eye(103)[np.argsort(a[0])],
        "getrs.butterflies",
        count=2,  # with a second step of refinement
        on_cpu=True,
    ),
    "det.lu": Case("lu/scaled_lu", DET, normal(6, 6), extreme, "det.lu", on_cpu=True),
    "det.fused": Case("fused/small", DET, normal(5, 6, 6), extreme, "det.fused"),
    "qr.cholesky": Case(
        "cholesky/householder", QR, normal(301, 12), ill_conditioned, "qr.cholesky", 2, True
    ),
    "qr.cholesky, in svd": Case(
        "qr/cholesky/householder", SVD, normal(301, 12), ill_conditioned, "qr.cholesky", 2
    ),
    "qr.reconstructed": Case(
        "reconstructed/householder", QR, normal(151, 100), ill_conditioned, "qr.reconstructed"
    ),
    "lstsq.qr": Case("qr/svd", LSTSQ, normal(56, 6), dependent, "lstsq.qr", on_cpu=True),
    "lstsq.large": Case("large/deflated", LSTSQ, normal(56, 6), dependent, "lstsq.large"),
    "lstsq.fused": Case("fused/svd", LSTSQ, normal(5, 56, 6), dependent, "lstsq.fused"),
    "svd.verified, polar": Case("verified/polar", SVD, normal(330, 260), with_zero_columns),
    "svd.verified, bidiagonal": Case(
        "verified/bidiagonal", SVDVALS, normal(300, 300), None, "svd.perturbed"
    ),
    "svd.verified, library": Case(
        "verified/perturbed", SVD, normal(12, 9), None, "svd.perturbed", on_cpu=True
    ),
    "svd.gram, double": Case(
        "gram/perturbed", SVD, normal(49, 40), ill_conditioned, "svd.gram", on_cpu=True
    ),
    "svd.gram, single": Case(
        "gram/perturbed", SVD, normal(309, 300, dtype=np.float32), None, "svd.perturbed", 2
    ),
    "eigh.verified, vectors": Case(
        "verified/tridiagonal", EIGH, hermitian(400), None, "eigh.perturbed"
    ),
    "eigh.verified, values": Case(
        "verified/tridiagonal", EIGVALSH, hermitian(400), None, "eigh.perturbed"
    ),
    "eigh.verified, small": Case(
        "verified/perturbed", EIGH, hermitian(9), None, "eigh.perturbed", on_cpu=True
    ),
    "eig.verified": Case(
        "verified/reflected",
        ("wv", "eig(A)", rows.eig),
        normal(9, 9),
        None,
        "eig.reflected",
        on_cpu=True,
    ),
    "eigsh.filtered": Case(
        "filtered/full",
        ("wv", "eigh(A, uplo=lower, subset_by_index=(148, 149))", rows.eigsh),
        with_spectrum(FLAT),
        wide_cluster,
        "eigsh.filtered",
        on_cpu=True,
    ),
    "svds.filtered": Case(
        "filtered/full",
        ("usv", "svd(A, k=2)", rows.svds),
        with_spectrum(FLAT, 170),
        wide_cluster,
        "svds.filtered",
        on_cpu=True,
    ),
}
RUNS = [
    pytest.param(backend, case, id=f"{backend}-{name}")
    for name, case in CASES.items()
    for backend in ("cpu", "cuda")[not case.on_cpu :]
]


@pytest.mark.parametrize(("device", "case"), RUNS, indirect=["device"])
def test_a_failed_guard(device, case):
    rng = np.random.default_rng(3)
    names, formula, pairs = case.call
    first = case.make(rng)
    matrices = {"easy": first, "hard": case.spoil(first)} if case.spoil else {"hard": first}
    b = random_array(rng, (*first.shape[:-1], 3), first.dtype)
    steps = {
        ", ".join(f"{kind}_{name}" for name in names): re.sub(r"\bA\b", kind, formula)
        for kind in matrices
    }
    job = device.formulas(steps, B=b, **matrices)
    job["output"]["save"] = [name for key in steps for name in key.split(", ")]
    if case.forced:
        device.environment["LAPIPE_ALGORITHM"] = case.forced
    printed = device.run(job, "--no-sync").stderr
    assert re.search(rf"fallback +{case.count} times?, first in step 'hard_", printed), printed
    with h5py.File(device.folder / "out.h5") as file:
        algorithms = b" ".join(file["lapipe/timing"]["algorithm"]).decode()
    assert case.task in algorithms, algorithms
    found = device.results()
    limit = THRESHOLD * min(first.shape[-2:]) * np.finfo(first.dtype).eps
    for kind, a in matrices.items():
        results = [widen(found[f"{kind}_{name}"]) for name in names]
        for left, right in pairs(widen(a), widen(b), *results):
            assert abs(left - right).max() <= limit * max(abs(left).max(), np.max(abs(right))), kind


def test_every_row_with_a_fallback_has_a_case():
    sources = "".join(path.read_text() for path in rows.TABLE.parent.rglob("*.c"))
    guarded = re.findall(r"const Algorithm (\w+) = (?:FILTERED|[^;]*\.fallback =)", sources)
    # These have their guard within their leaf. test_panels.py has the factorisations that use it.
    guarded += ["gemm_modular", "syrk_modular"]
    assert {row.replace("_", ".", 1) for row in guarded} == {name.split(",")[0] for name in CASES}
