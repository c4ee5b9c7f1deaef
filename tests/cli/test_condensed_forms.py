"""eigh, eigvalsh and svdvals by lapipe's own reductions to tridiagonal and bidiagonal form."""

import h5py
import numpy as np
import pytest
from hard_matrices import hard_matrices
from numerics import INEXACT, THRESHOLD
from test_hard_matrices import FUNCTIONS, ratio

ROWS = [
    ("eigh", "syevd.tridiagonal"),
    ("eigvalsh", "syevd.tridiagonal"),
    ("eigvalsh", "syevd.band"),
    ("svdvals", "gesvd.bidiagonal"),
]


def first_attempt(gpu, function, row, *arrays):
    """The results for each array, none of which may have needed the library."""
    parts = FUNCTIONS[function][0]
    steps = {
        ", ".join(f"{part}{k}" for part in parts): f"{function}(A{k})" for k in range(len(arrays))
    }
    job = gpu.formulas(steps, **{f"A{k}": a for k, a in enumerate(arrays)})
    job["output"]["save"] = [name for names in steps for name in names.split(", ")]
    gpu.run(job, "--force", "--no-sync", env={"LAPIPE_ALGORITHM": row})
    primitive, name = row.split(".")
    with h5py.File(gpu.folder / "out.h5") as file:
        rows = file["lapipe/timing"][()]
    ran = {task["algorithm"].decode() for task in rows if task["op"].decode() == primitive}
    assert ran == {f"verified/{name}"}
    found = gpu.results()
    return [[found[f"{part}{k}"] for part in parts] for k in range(len(arrays))]


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize(("function", "row"), ROWS)
def test_hard_matrices(gpu, function, row, dtype):
    rng = np.random.default_rng(20)
    hermitian = function != "svdvals"
    matrices = hard_matrices(rng, 267 if hermitian else 301, 267, dtype, hermitian)
    (results,) = first_attempt(gpu, function, row, np.stack(list(matrices.values())))
    ratios = {
        name: ratio(FUNCTIONS[function][2], a, [part[k] for part in results])
        for k, (name, a) in enumerate(matrices.items())
    }
    assert not {name: value for name, value in ratios.items() if not value < THRESHOLD}


@pytest.mark.parametrize(("function", "row"), ROWS)
def test_orders_at_the_edges_of_panels_and_blocks(gpu, function, row):
    rng = np.random.default_rng(21)
    matrices = [
        hard_matrices(rng, n, n, np.complex128, True)["random"] for n in (2, 32, 33, 257, 258)
    ]
    for a, results in zip(matrices, first_attempt(gpu, function, row, *matrices), strict=True):
        assert ratio(FUNCTIONS[function][2], a, results) < THRESHOLD, len(a)


@pytest.mark.parametrize(("function", "row"), ROWS)
def test_the_small_values_of_a_diagonal_keep_their_digits(gpu, function, row):
    values = np.array([0, 1e-200, 1e-40, 1, 3])
    ((found, *_),) = first_attempt(gpu, function, row, np.diag(values))
    np.testing.assert_allclose(np.sort(found), values, rtol=1e-15)


def test_more_tiles_than_blocks_and_the_same_bits_twice(gpu):
    """The matrix is a reflection of a diagonal one, so its spectrum is known."""
    steps = {
        "d": "linspace(-1, 2, 5900)",
        "u": "randn((5900, 1), seed=1) + 1j * randn((5900, 1), seed=2)",
        "Q": "eye(5900) - 2 * (u @ u.H) / sum(abs(u) ** 2)",
        "A": "(Q * d) @ Q",
        "w, V": "eigh(A, uplo=lower)",
        "s": "svdvals(A)",
        "e": "eigvalsh(-A, uplo=lower)",
        "residual": "max(abs(A @ V - V * w))",
    }
    job = {"steps": steps, "output": {"file": "out.h5", "save": ["d", "w", "s", "e", "residual"]}}
    runs = []
    for _ in range(2):
        gpu.run(job, "--force", "--no-sync")
        runs.append(gpu.results())
    found = runs[0]
    assert all(np.array_equal(found[name], runs[1][name]) for name in found)
    errors = [found["w"] - found["d"], found["s"][::-1] - np.sort(abs(found["d"]))]
    errors.append(found["e"][::-1] + found["d"])
    assert max(abs(np.array(errors)).max(), found["residual"]) < 5900 * np.finfo(float).eps


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_single_precision_svd_through_the_gram_matrix(device, dtype):
    # On a GPU the fallback of a smaller matrix needs no host, and its timing shows even if skipped.
    n = 40 if device.backend == "cpu" else 300
    matrices = hard_matrices(np.random.default_rng(22), n + 9, n, dtype, False)
    inner = {"u, s, v": "svd(A[k])" if dtype == np.float32 else "svd(A[k].T)"}
    collect = {f"all_{part}": part for part in "suv"}
    loop = {"count": len(matrices), "index": "k", "steps": inner, "collect": collect}
    job = device.formulas({"each": {"loop": loop}}, A=np.stack(list(matrices.values())))
    job["output"]["save"] = {part: f"each.all_{part}" for part in "suv"}
    device.run(job, "--no-sync", env={"LAPIPE_ALGORITHM": "svd.gram"})
    with h5py.File(device.folder / "out.h5") as file:
        ran = {row["algorithm"].decode() for row in file["lapipe/timing"][()]}
    assert any(name.startswith("gram/verified") for name in ran)
    assert not any(name.startswith("gram/perturbed") for name in ran)
    found = device.results()
    for k, (name, a) in enumerate(matrices.items()):
        results = [found[part][k] for part in "suv"]
        given = a if dtype == np.float32 else a.T
        assert ratio(FUNCTIONS["svd"][2], given, results) < THRESHOLD, name


@pytest.mark.parametrize(
    ("formula", "shape", "options", "expected"),
    [
        ("w, V: eigh(A)", [4000, 4000], [], "verified/tridiagonal"),
        ("w: eigvalsh(A)", [400, 400], [], "verified/tridiagonal"),
        ("w: eigvalsh(A)", [8000, 8000], [], "verified/band"),
        ("w: eigvalsh(A)", [4000, 4000], ["--no-rewrite"], "verified/library"),
        ("w: eigvalsh(A)", [40, 40], [], "small"),
        ("w: svdvals(A)", [2000, 2100], [], "verified/bidiagonal"),
        ("w: svdvals(A)", [9000, 3000], [], "qr/verified/bidiagonal"),
        ("U, w, Vh: svd(A)", [2000, 2000], [], "verified/polar"),
    ],
)
def test_the_choice(lapipe, formula, shape, options, expected):
    job = f"""
        inputs:
          A: {{file: absent.h5, dataset: A, shape: {shape}, dtype: float64}}
        steps:
          {formula}
        output: {{file: out.h5, save: [{formula.split(":")[0]}]}}
    """
    tasks = lapipe.plan(job, "--machine", "h100x1", *options)["tasks"]
    assert next(t["algorithm"] for t in tasks if t.get("op") in ("syevd", "gesvd")).startswith(
        expected
    )
