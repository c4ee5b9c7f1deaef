"""Each row of the table of algorithms is forced, and passes its primitive's residual test.

The CPU backend runs all the leaves of a primitive alike, so it takes a GPU to test those apart.
"""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.linalg
from numerics import THRESHOLD, adjoint, conditioned, random_array, widen

TABLE = Path(__file__).parents[2] / "src/planner/algorithms/table.h"
ROWS = [
    row.replace("_", ".", 1)
    for row in re.findall(r"^ALGORITHM\((\w+)\)", TABLE.read_text(), re.M)
    if not row.endswith("_distributed")  # test_distributed.py has them
    and not row.startswith(("spmm_", "spreduce_"))  # and test_sparse_products.py these
]


def general(rng, batch, n, dtype):
    return conditioned(rng, (*batch, n, n), dtype, 10)


def definite(rng, batch, n, dtype):
    a = conditioned(rng, (*batch, n, n), dtype, 10, definite=True)
    return (a + adjoint(a)) / 2


def triangular(rng, batch, n, dtype):
    return np.linalg.cholesky(definite(rng, batch, n, dtype)).astype(dtype)


def tall(rng, batch, n, dtype):
    return random_array(rng, (*batch, 9 * n + 2, n), dtype)


def very_tall(rng, batch, n, dtype):
    return random_array(rng, (*batch, 200 * n, n), dtype)


def wide(rng, batch, n, dtype):
    return random_array(rng, (*batch, n, 200 * n), dtype)


def dependent(rng, batch, n, dtype):
    return tall(rng, batch, n, dtype)[..., [0, *range(n - 1)]]


def product(a, b, x):
    return [(x, a @ b)]


def solution(a, b, x):
    return [(a @ x, b)]


def least_squares(a, b, x):
    return [(x, np.linalg.pinv(a, 1e-4) @ b)]


def orthonormal(q):
    return adjoint(q) @ q, np.eye(q.shape[-1])


def qr(a, _, q, r):
    return [(q @ np.triu(r), a), orthonormal(q)]


def svds(a, _, u, s, vh):
    largest = np.linalg.svd(a, compute_uv=False)[:2]
    return [(a @ adjoint(vh), u * s), (s, largest), orthonormal(u), orthonormal(adjoint(vh))]


def svd(a, _, u, s, vh):
    return [((u * s[..., None, :]) @ vh, a), orthonormal(u), orthonormal(adjoint(vh))]


def eig(a, _, w, v):
    return [(a @ v, v * w[..., None, :]), (np.linalg.norm(v, axis=-2), 1)]


def eigh(a, b, w, v):
    return [*eig(a, b, w, v), orthonormal(v)]


def eigsh(a, b, w, v):
    return [*eigh(a, b, w, v), (w, np.linalg.eigvalsh(a)[-2:])]


# By primitive: the names of the results, a formula that needs it, how A is made, and pairs of
# arrays that must agree. B has three columns.
CASES = {
    "elementwise": ("x", "2 * A + 1", general, lambda a, _, x: [(x, 2 * a + 1)]),
    "gemm": ("x", "A @ B", general, product),
    "symm": (
        "x",
        "symm(A, B)",
        general,
        lambda a, b, x: product(np.tril(a) + np.tril(a, -1).T, b, x),
    ),
    "syrk": ("x", "syrk(A)", wide, lambda a, _, x: [(np.tril(x), np.tril(a @ a.T))]),
    "syr2k": ("x", "syr2k(A, A * 2)", wide, lambda a, _, x: [(np.tril(x), np.tril(4 * a @ a.T))]),
    "trmm": ("x", "trmm(A, B)", triangular, product),
    "trsm": ("x", "solve(A, B, assume=lower)", triangular, solution),
    "potrf": ("x", "cholesky(A)", definite, lambda a, _, x: [(x @ adjoint(x), a)]),
    "getrf": ("x", "solve(A, solve(A, B))", general, lambda a, b, x: solution(a, b, a @ x)),
    "getrs": ("x", "solve(A, B)", general, solution),
    "potrs": ("x", "solve(A, B, assume=spd)", definite, solution),
    "det": ("x", "det(A)", general, lambda a, _, x: [(x, np.linalg.det(a))]),
    "rows": ("x", "A - mean(A, axis=0)", tall, lambda a, _, x: [(x, a - a.mean(axis=0))]),
    "variance": ("x", "var(A, axis=0)", tall, lambda a, _, x: [(x, a.var(axis=0))]),
    "qr": ("qr", "qr(A)", tall, qr),
    "lstsq": ("x", "lstsq(A, B)", tall, least_squares),
    "svd": ("usv", "svd(A)", tall, svd),
    "eigh": ("wv", "eigh(A)", definite, eigh),
    "eig": ("wv", "eig(A)", general, eig),
    "eigsh": ("wv", "eigh(A, subset_by_index=(4, 5))", definite, eigsh),
    "svds": ("usv", "svd(A, k=2)", tall, svds),
    "expm": ("x", "expm(A)", general, lambda a, _, x: [(x, scipy.linalg.expm(a))]),
    "fft": ("x", "fft(A)", general, lambda a, _, x: [(x, np.fft.fft(a))]),
    "irfft": ("x", "irfft(A)", general, lambda a, _, x: [(x, np.fft.irfft(a))]),
    "scan": ("x", "cumsum(A, axis=-1)", general, lambda a, _, x: [(x, a.cumsum(-1))]),
    "sort": ("x", "sort(real(A))", general, lambda a, _, x: [(x, np.sort(a.real))]),
    "scatter": (
        "x",
        "A.at[arange(6) // 6].add(A)[0]",
        general,
        lambda a, _, x: [(x, a[0] + a.sum(0))],
    ),
    "merge": (
        "x",
        "merge(sort(real(A[0])), sort(real(A[1])))",
        general,
        lambda a, _, x: [(x, np.sort(a[:2].real, None))],
    ),
    # These need more than their primitive's case.
    "scatter.atomic": ("x", "A.at[5 - arange(6)].set(A)", general, lambda a, _, x: [(x, a[::-1])]),
    "getrf.cholesky": (
        "x",
        "solve(A @ A.H, B)",
        general,
        lambda a, b, x: solution(a @ adjoint(a), b, x),
    ),
    "getrs.inverse": ("x", "inv(A)", general, lambda a, _, x: [(a @ x, np.eye(len(a)))]),
    "gesv.substitution": ("x", "solve(A, B, assume=lower)", triangular, solution),
    "gesvd.bidiagonal": (
        "x",
        "svdvals(A)",
        general,
        lambda a, _, x: [(x, scipy.linalg.svdvals(a))],
    ),
    "syevd.band": ("x", "eigvalsh(A)", definite, lambda a, _, x: [(x, np.linalg.eigvalsh(a))]),
    "qr.tsqr_small": ("qr", "qr(A)", very_tall, qr),
    "qr.wide": ("qr", "qr(A)", wide, qr),
    "lstsq.svd": ("x", "lstsq(A, B)", dependent, least_squares),
    "lstsq.deflated": ("x", "lstsq(A, B)", dependent, least_squares),
}
LEAST_ORDERS = {
    "gesv.substitution": 100,
    "tiled": 300,
    "butterflies": 100,
    "pivoted": 100,
    "inverse": 200,
}
DTYPES = {"stream_k": [np.float64], "gauss": [np.complex128]}
SAME_CASE = {
    "permutation": "getrf",
    "gesv": "getrs",
    "factor": "getrf",
    "gedet": "det",
    "geqr": "qr",
    "gels": "lstsq",
    "geqrf": "qr",
    "orgqr": "qr",
    "geqrt": "qr",
    "orgqrt": "qr",
    "gesvd": "svd",
    "syevd": "eigh",
    "geev": "eig",
}
# The primitives whose own task must show the algorithm; the others are expanded.
OPS = {"elementwise", "rows", "gemm", "syrk", "trsm", "potrf", "getrf", "permutation"}
# The CPU backend has no routine for these cases. Their own tests run them on the emulator.
GPU_ONLY = (
    r"(factor|gedet|geqr|gels)\.|(qr|svd|eigh|gesvd|syevd|geev)\..*small|.*\.blocked|.*diagonal|.*band"
    r"|gesv\.substitution"
    r"|(?!getrs|potrs|potrf).*\.fused|.*\.(modular|gauss|stream_k|copied|reconstructed|strided)"
)
# These are there only if the algorithm that leads to them is chosen.
FORCED = {
    "gesv.small": "getrs.fused",
    "gesv.substitution": "",
    "geqrt.reconstructed": "qr.reconstructed",
    "orgqrt.reconstructed": "qr.reconstructed",
    "lstsq.deflated": "lstsq.large",
}


def steps_of(name, names, formula):
    steps = {", ".join(names): formula}
    if name != "bundled":
        return steps
    # Only the tasks of a loop are bundled, and it must not be able to leave them out.
    inner = {", ".join(names): re.sub(r"\bA\b", "(A * (k < 2))", formula)}
    loop = {"count": 2, "index": "k", "steps": inner, "collect": {"all": "x"}}
    return {"each": {"loop": loop}, "x": "each.all[1]"}


@pytest.mark.parametrize("row", ROWS)
def test_each_algorithm(device, row):
    row = row.replace("program.", "elementwise.")
    primitive, name = row.split(".")
    if primitive == "scatter" and name != "sorted" and device.backend == "cpu":
        pytest.skip("the CPU needs the workspace of the general method")
    if device.backend == "cpu" and re.match(GPU_ONLY, row):
        pytest.skip("only a GPU has it")
    names, formula, make, pairs = CASES.get(row) or CASES[SAME_CASE.get(primitive, primitive)]
    is_batch = name in ("small", "batched", "fused", "blocked")
    batch, n = (5,) if is_batch else (), LEAST_ORDERS.get(row) or LEAST_ORDERS.get(name, 6)
    device.environment["LAPIPE_ALGORITHM"] = FORCED.get(row, row)
    options = ["--memory", "1MiB"] if name == "tiled" else []
    rng = np.random.default_rng(3)
    for dtype in DTYPES.get(name, (np.float64, np.complex64)):
        a = make(rng, batch, n, dtype)
        b = random_array(rng, (*a.shape[:-1], 3), dtype)
        job = device.formulas(steps_of(name, names, formula), A=a, B=b)
        job["output"]["save"] = list(names)
        device.run(job, "--force", "--no-sync", *options)
        found = device.results()
        for left, right in pairs(widen(a), widen(b), *(widen(found[part]) for part in names)):
            scale = max(abs(left).max(), np.max(abs(right)))
            assert abs(left - right).max() <= THRESHOLD * n * np.finfo(dtype).eps * scale, dtype
    tasks = [task for task in device.plan(job, *options)["tasks"] if "algorithm" in task]
    # Scalar programs do not record the algorithm that they came from.
    assert primitive == "variance" or any(
        name in task["algorithm"].split("/")
        and (task["op"] == primitive or primitive not in OPS or name == "fused")
        for task in tasks
    )


def test_the_plan_and_the_timing_table_name_the_algorithm(lapipe):
    job = lapipe.formulas({"x": "solve(A, B, assume=lower)"}, A=np.eye(4), B=np.ones((4, 2)))
    lapipe.run(job)
    with h5py.File(lapipe.folder / "out.h5") as file:
        assert any(b"substitution" in row["algorithm"] for row in file["lapipe/timing"][()])
    assert re.search(r"trsm +substitution", lapipe("plan", "job.yaml", "--backend", "cpu").stdout)


def test_an_unknown_algorithm_is_refused(lapipe):
    job = lapipe.formulas({"x": "1 + 1"})
    done = lapipe.run(job, status=2, env={"LAPIPE_ALGORITHM": "qr.givens"})
    assert "LAPIPE_ALGORITHM names no algorithm: 'qr.givens'" in done.stderr
