"""The kernels for svd, eigh and eig of small matrices, on the emulator and on a GPU.

Their teams of threads depend on the size of a member and on the length of the batch, and the
matrices of the largest members are in the workspace instead of shared memory.
"""

import numpy as np
import pytest
from hard_matrices import hard_matrices, with_values
from numerics import THRESHOLD, adjoint
from test_hard_matrices import FUNCTIONS, ratio

LEAVES = {"svd": "gesvd", "eigh": "syevd", "eig": "geev"}
LEAVES |= {"svdvals": "gesvd", "eigvalsh": "syevd", "eigvals": "geev"}
SPARSE = ("zero", "random", "Wilkinson", "near overflow", "zero columns")


def structured_matrices(rng, rows, n, dtype, hermitian):
    """With close values, exact ties, zeros on the diagonal, and rows that balancing sets aside."""
    made = {
        "close": with_values(
            rng, 1 + rng.random(n) * np.finfo(dtype).eps ** 0.55, rows, dtype, hermitian
        ),
        "cycle": np.roll(np.eye(rows, n), 1, axis=0),
        "Jordan block": np.eye(rows, n) + np.eye(rows, n, -1),
        "signs": rng.integers(-1, 2, (rows, n)) * (rng.random((rows, n)) < 0.3),
    }
    return {name: (a + a.T if hermitian else a).astype(dtype) for name, a in made.items()}


def check_ratios(runner, function, dtype, shapes, only=None, leaf="small"):
    """Each shape is the rows, the columns, and how often the batch repeats its matrices."""
    given, judged, judge = FUNCTIONS[function]
    rng = np.random.default_rng(11)
    runner.environment["LAPIPE_ALGORITHM"] = f"{LEAVES[function]}.{leaf}"
    sets, arrays, steps = [], {}, {}
    for index, (rows, n, copies) in enumerate(shapes):
        sizes = (rng, max(rows, n), min(rows, n), dtype, LEAVES[function] == "syevd")
        matrices = hard_matrices(*sizes) | structured_matrices(*sizes)
        sets.append(
            {name: matrices[name].T if rows < n else matrices[name] for name in only or matrices}
        )
        arrays[f"A{index}"] = np.tile(np.stack(list(sets[-1].values())), (copies, 1, 1))
        steps[", ".join(f"{part}{index}" for part in given)] = f"{function}(A{index})"
    job = runner.formulas(steps, **arrays)
    job["output"]["save"] = [f"{part}{index}" for index in range(len(sets)) for part in given]
    tasks = runner.plan(job)["tasks"]
    assert all(task.get("captured", True) for task in tasks) == (leaf == "small")
    runner.run(job, "--no-sync")
    found = runner.results()
    for index, matrices in enumerate(sets):
        results = [found[f"{part}{index}"] for part in judged]
        for k, (name, a) in enumerate(matrices.items()):
            assert ratio(judge, a, [each[k] for each in results]) < THRESHOLD, (a.shape, name)
        for each in results:
            assert (each.reshape(-1, len(matrices), *each.shape[1:]) == each[: len(matrices)]).all()


@pytest.mark.parametrize(
    ("function", "dtype", "rows", "n", "only"),
    [
        ("svd", np.complex64, 8, 11, None),
        ("svd", np.float64, 70, 3, None),
        ("svdvals", np.complex128, 6000, 2, ("random",)),
        ("eigh", np.complex128, 5, 5, None),
        ("eigh", np.float32, 18, 18, SPARSE),
        ("eig", np.float64, 6, 6, None),
    ],
)
def test_hard_matrices_on_the_emulator(emulator, function, dtype, rows, n, only):
    check_ratios(emulator, function, dtype, [(rows, n, 1)], only)


@pytest.mark.parametrize(
    ("function", "dtype", "shape"),
    [
        ("svd", np.float32, (3, 3, 1200)),
        ("svd", np.float64, (9, 3000, 1)),
        ("eigh", np.complex64, (9, 9, 100)),
        ("eigh", np.float64, (130, 130, 1)),
        ("eigvalsh", np.complex128, (122, 122, 1)),
        ("eigvals", np.float32, (3, 3, 1200)),
    ],
)
def test_hard_matrices_on_a_gpu(gpu, function, dtype, shape):
    """The smallest teams and the workspace, which test_hard_matrices.py does not reach."""
    check_ratios(gpu, function, dtype, [shape])


@pytest.mark.parametrize(("function", "dtype"), [("eigh", np.float32), ("svd", np.complex128)])
def test_hard_matrices_in_the_library(gpu, function, dtype):
    check_ratios(gpu, function, dtype, [(48, 48, 1)], leaf="library")


@pytest.fixture(params=["emulator", "gpu"])
def kernels(request):
    return request.getfixturevalue(request.param)


def test_a_member_that_fails_leaves_its_neighbours_alone(kernels):
    good = np.array([[2.0, 1], [1, 2]])
    a = np.stack([good, good * np.nan, good, np.full((2, 2), 1e308), good * np.inf])
    job = kernels.formulas({"s": "svdvals(A, on_fail=nan)"}, A=a)
    assert "failed and gave NaN (3 batch members)" in kernels.run(job).stderr
    found = kernels.results()["s"]
    np.testing.assert_allclose(found[[0, 2]], [[3, 1], [3, 1]], rtol=1e-15)
    assert np.isnan(found[[1, 3, 4]]).all()
    for order, message in [([0, 2, 1, 3, 4], "[2] holds NaN"), ([0, 3, 1, 2, 4], "overflow")]:
        job = kernels.formulas({"s": "svdvals(A)"}, A=a[order])
        assert message in kernels.run(job, "--force", status=4).stderr


def test_a_loop_of_decompositions_needs_no_host(kernels):
    a = np.random.default_rng(5).standard_normal((4, 4))
    formula = "eigvalsh(M + M.T) + svdvals(M) + real(eigvals(M))"
    loop = {"count": 3, "index": "k", "steps": {"M": "A + k"}, "collect": {"y": formula}}
    job = kernels.formulas({"each": {"loop": loop}}, A=a)
    job["output"]["save"] = {"y": "each.y"}
    assert all(body["captured"] for body in kernels.plan(job)["bodies"])
    if kernels.backend == "cuda":
        kernels.run(job)
        m = a + np.arange(3)[:, None, None]
        expected = np.linalg.eigvalsh(m + adjoint(m)) + np.linalg.svd(m, compute_uv=False)
        expected += np.sort(np.linalg.eigvals(m).real)
        np.testing.assert_allclose(kernels.results()["y"], expected, atol=1e-12)
