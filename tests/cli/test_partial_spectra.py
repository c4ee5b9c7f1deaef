"""Part of a spectrum: subset_by_index, k, slices of full results, and the iteration behind them.

The SVDs by the polar decomposition and by QR are judged on the same matrices.
"""

import h5py
import numpy as np
import pytest
import scipy.linalg
from numerics import INEXACT, THRESHOLD, adjoint, random_array, widen

ORDER, WANTED = 150, 6


def spectra(n):
    """Descending values by name, for which the iteration must need no fallback."""
    steps, flat = np.arange(n), np.linspace(1, 0.01, n)
    return {
        "flat": flat,
        "outlier": np.where(steps == 0, 1e4, flat),
        "graded": 0.1**steps,
        "shifted": 0.3**steps + 1e-3,
        "repeated": np.where((steps >= 3) & (steps < 9), flat[3], flat),
        "cluster": np.where((steps >= 4) & (steps < 9), flat[4] - 1e-6 * steps, flat),
        "plateau": np.where(steps < n // 2, 1, flat),
        "low_rank": np.where(steps < 3, flat, 0),
        "zero": 0 * flat,
    }


def unitary(rng, rows, columns, dtype):
    return np.linalg.qr(widen(random_array(rng, (rows, columns), dtype)))[0]


def hermitian(rng, values, dtype):
    q = unitary(rng, len(values), len(values), dtype)
    a = (q * values) @ adjoint(q)
    return ((a + adjoint(a)) / 2).astype(dtype)


def hard_matrices(make, dtype, n=ORDER):
    limits = np.finfo(dtype)
    matrices = {name: make(values) for name, values in spectra(n).items()}
    matrices["huge"] = matrices["flat"] * (limits.max / 4)
    matrices["tiny"] = matrices["flat"] * (limits.tiny / limits.eps)
    matrices["identity"] = np.eye(*matrices["flat"].shape)
    return {name: matrix.astype(dtype) for name, matrix in matrices.items()}


def run(device, algorithm, steps, *options, **arrays):
    """Gives the results, and the steps whose fallback ran."""
    job = device.formulas(steps, **arrays)
    job["output"]["save"] = [name for names in steps for name in names.split(", ")]
    done = device.run(job, "--force", "--no-sync", *options, env={"LAPIPE_ALGORITHM": algorithm})
    with h5py.File(device.folder / "out.h5") as file:
        rows = file["lapipe/timing"][()]
    assert any(b"filtered" in row["algorithm"] for row in rows)
    fell_back = {row["step"].decode() for row in rows if b"filtered/full" in row["algorithm"]}
    # The small decomposition of an iteration has a guard too, which the summary counts. On a GPU a
    # row may also name tasks that share its time and did not run.
    retried = {row["step"].decode() for row in rows if b"perturbed" in row["algorithm"]}
    if device.backend == "cpu" or fell_back or not retried:
        assert ("fallback" in done.stderr) == bool(fell_back | retried), done.stderr
    return device.results(), fell_back


def errors_of(a, expected, values, left, right):
    """In epsilons of the norm: of the values, of both residuals, and of orthogonality."""
    epsilon = np.finfo(a.dtype).eps
    scale = np.linalg.norm(widen(a), 2) or 1
    a, expected, values = widen(a) / scale, expected / scale, widen(values) / scale
    left, right = widen(left), widen(right)
    errors = [values - expected, a @ right - left * values, adjoint(a) @ left - right * values]
    errors += [adjoint(q) @ q - np.eye(len(values)) for q in (left, right)]
    return [np.linalg.norm(np.atleast_2d(error), axis=0).max() / epsilon for error in errors]


def assert_pairs(a, expected, values, left, right, label):
    # LAPACK's tests allow a further factor of the order's square root.
    limit = THRESHOLD * np.sqrt(max(a.shape))
    assert all(error < limit for error in errors_of(a, expected, values, left, right)), label


def in_types(first, second):
    """A GPU gets only the first, since each type has many kernels to compile."""
    cases = [("cpu", first), ("cpu", second), ("cuda", first)]
    return pytest.mark.parametrize(("device", "dtype"), cases, indirect=["device"])


@in_types(np.float64, np.complex64)
def test_hard_eigenproblems(device, dtype):
    rng = np.random.default_rng(1)
    is_lowest = dtype == np.complex64
    matrices = hard_matrices(lambda w: hermitian(rng, -w if is_lowest else w, dtype), dtype)
    lo, hi = (0, WANTED - 1) if is_lowest else (ORDER - WANTED, ORDER - 1)
    steps = {f"w_{m}, V_{m}": f"eigh({m}, subset_by_index=({lo}, {hi}))" for m in matrices}
    found, fell_back = run(device, "eigsh.filtered", steps, **matrices)
    assert not fell_back
    for name, a in matrices.items():
        v = found[f"V_{name}"]
        assert_pairs(a, np.linalg.eigvalsh(widen(a))[lo : hi + 1], found[f"w_{name}"], v, v, name)


@pytest.mark.parametrize("function", ["eigh", "svd"])
def test_filters_on_the_squares_of_the_operator(device, function):
    """A flat spectrum keeps them, an outlier gets none, and a shoulder gives them up."""
    n, rng = (520 if device.backend == "cpu" else 1100), np.random.default_rng(13)
    steps, flat = np.arange(n), np.linspace(1, 0.01, n)
    values = {
        "flat": flat,
        "outlier": np.where(steps == 0, 1e4, flat),
        "shoulder": np.where(steps < 2, 1, 0.85 * flat),
    }
    q = unitary(rng, n, n, np.float64)
    matrices = {name: (q * w) @ q.T for name, w in values.items()}
    if function == "eigh":
        subset = f"uplo=lower, subset_by_index=({n - WANTED}, {n - 1})"
        row, formulas = "eigsh", {f"w_{m}, V_{m}": f"eigh({m}, {subset})" for m in matrices}
        formulas |= {f"alone_{m}": f"eigvalsh(-{m}, uplo=lower)[:{WANTED}]" for m in matrices}
    else:
        row, formulas = "svds", {f"V_{m}, w_{m}, Vh_{m}": f"svd({m}, k={WANTED})" for m in matrices}
    found, fell_back = run(device, f"{row}.filtered", formulas, **matrices)
    assert not fell_back
    for name, a in matrices.items():
        expected, v = values[name][:WANTED], found[f"V_{name}"]
        expected = expected[::-1] if function == "eigh" else expected
        assert_pairs(a, expected, found[f"w_{name}"], v, v, name)
        if function == "eigh":
            assert_pairs(a, expected, -found[f"alone_{name}"][::-1], v, v, name)


def test_eigenvalues_alone_in_a_cluster_lead_to_the_full_decomposition(lapipe):
    """Their residuals stay large, and there is no gap to make up for that."""
    values = wide_cluster(ORDER)
    a = hermitian(np.random.default_rng(3), values, np.float64)
    found, fell_back = run(lapipe, "eigsh.filtered", {"w": f"eigvalsh(A)[-{WANTED}:]"}, A=a)
    assert fell_back
    assert abs(found["w"] - values[5::-1]).max() < THRESHOLD * np.finfo(float).eps


@in_types(np.float32, np.complex128)
def test_hard_singular_values(device, dtype):
    rng = np.random.default_rng(2)
    # On a GPU the fallback of a smaller matrix needs no host, and its timing shows even if skipped.
    u, v = unitary(rng, 4 * ORDER, ORDER, dtype), unitary(rng, ORDER, ORDER, dtype)
    u, v = (v, u) if dtype == np.complex128 else (u, v)
    matrices = hard_matrices(lambda s: (u * s) @ adjoint(v), dtype)
    steps = {f"U_{m}, s_{m}, Vh_{m}": f"svd({m}, k={WANTED})" for m in matrices}
    found, fell_back = run(device, "svds.filtered", steps, **matrices)
    assert not fell_back
    for name, a in matrices.items():
        u, s, vh = (found[f"{part}_{name}"] for part in ("U", "s", "Vh"))
        assert_pairs(a, scipy.linalg.svdvals(widen(a))[:WANTED], s, u, adjoint(vh), name)


def test_the_polar_decomposition_of_hard_matrices(gpu):
    rng, dtype = np.random.default_rng(12), np.float64
    u, v = unitary(rng, 330, 260, dtype), unitary(rng, 260, 260, dtype)
    matrices = hard_matrices(lambda s: (u * s) @ adjoint(v), dtype, 260)
    noise = random_array(rng, u.shape, dtype) * np.sqrt(np.finfo(dtype).tiny) / 100
    matrices["underflows"] = (matrices["identity"] + noise).astype(dtype)
    steps = {f"U_{m}, s_{m}, Vh_{m}": f"svd({m})" for m in matrices}
    steps |= {f"t_{m}": f"svdvals({m})" for m in matrices}
    job = gpu.formulas(steps, **matrices)
    job["output"]["save"] = [name for names in steps for name in names.split(", ")]
    assert "verified/polar" in str(gpu.plan(job))
    assert "verified/polar" not in str(gpu.plan(job, "--no-rewrite"))
    gpu.run(job, "--no-sync")
    found = gpu.results()
    for name, a in matrices.items():
        u, s, vh, alone = (found[f"{part}_{name}"] for part in ("U", "s", "Vh", "t"))
        assert_pairs(a, scipy.linalg.svdvals(widen(a)), s, u, adjoint(vh), name)
        assert_pairs(a, s, alone, u, adjoint(vh), name)
    assert not found["s_zero"].any()


def wide_cluster(n):
    return np.where(np.arange(n) < 3 * n // 4, 1 - 1e-9 * np.arange(n), np.linspace(1, 0, n))


def test_a_cluster_wider_than_the_block_leads_to_the_full_decomposition(lapipe):
    values = wide_cluster(ORDER)
    a = hermitian(np.random.default_rng(3), values, np.float64)
    steps = {"w, V": "eigh(A, subset_by_index=(144, 149))"}
    found, fell_back = run(lapipe, "eigsh.filtered", steps, A=a)
    assert fell_back
    assert_pairs(a, values[5::-1], found["w"], found["V"], found["V"], "cluster")


def test_on_several_devices(lapipe):
    values = spectra(ORDER)["repeated"]
    a = hermitian(np.random.default_rng(7), values, np.float64)
    steps = {"w, V": f"eigh(A, subset_by_index=(0, {WANTED - 1}))"}
    found, fell_back = run(lapipe, "eigsh.filtered", steps, "--devices", "0,0,0", A=a)
    assert not fell_back
    assert_pairs(a, values[::-1][:WANTED], found["w"], found["V"], found["V"], "split")


def test_a_matrix_too_large_for_the_full_decomposition(lapipe):
    """Streamed, it gets the right pairs or fails."""
    rng = np.random.default_rng(8)
    values = 1 / np.arange(1, 641)
    # Reflected, since a random unitary matrix of this order takes too long.
    u = unitary(rng, 640, 1, np.float64)

    def reflected(values):
        half = np.diag(values) - 2 * u * (u.T * values)
        return half - 2 * (half @ u) * u.T

    steps = {"w": "eigvalsh(A, uplo=lower, subset_by_index=(637, 639))"}
    lapipe.run(lapipe.formulas(steps, A=reflected(values)), "--no-sync", "--memory", "28MiB")
    assert np.allclose(lapipe.results()["w"], values[2::-1], rtol=0, atol=1e-14)
    job = lapipe.formulas(steps, A=reflected(wide_cluster(640)))
    done = lapipe.run(job, "--force", "--no-sync", "--memory", "28MiB", status=4)
    assert "no method that fits in memory converged" in done.stderr
    assert "save all the values to get the full decomposition" in done.stderr


@pytest.mark.parametrize(("dtype", "is_wide"), [(np.float64, False), (np.complex64, True)])
def test_the_first_long_vectors_of_a_tall_or_wide_matrix(lapipe, dtype, is_wide):
    rng = np.random.default_rng(9)
    values = np.where(np.arange(20) < 6, 0.01 ** np.arange(20), 0)
    a = (unitary(rng, 4000, 20, dtype) * values) @ unitary(rng, 20, 20, dtype)
    a = (a.T if is_wide else a).astype(dtype)
    job = lapipe.formulas({"U, s, Vh": "svd(A)"}, A=a)
    job["output"]["save"] = {"u": "U[:, :8]", "all": "s", "vh": "Vh[:8]"}
    assert "only the 8 first singular vectors" in str(lapipe.plan(job)["rewrites"])
    lapipe.run(job, "--no-sync")
    found = lapipe.results()
    assert abs(found["all"] - values).max() < THRESHOLD * np.finfo(dtype).eps
    assert_pairs(a, values[:8], found["all"][:8], found["u"], adjoint(found["vh"]), "projected")


def test_the_svd_of_a_tall_matrix_is_streamed(lapipe):
    a = random_array(np.random.default_rng(10), (400_000, 8))
    job = lapipe.formulas({"U, s, Vh": "svd(A)"}, A=a)
    job["output"]["save"] = ["U", "s", "Vh"]
    lapipe.run(job, "--no-sync", "--memory", "64MiB")
    u, s, vh = (lapipe.results()[name] for name in job["output"]["save"])
    assert_pairs(a, scipy.linalg.svdvals(a), s, u, adjoint(vh), "streamed")


@pytest.mark.parametrize("dtype", INEXACT[1:3])
def test_slices_of_a_pencil_with_on_fail(lapipe, dtype):
    rng = np.random.default_rng(4)
    a = hermitian(rng, np.linspace(-1, 1, 80), dtype)
    b = hermitian(rng, np.linspace(1, 2, 80), dtype)
    job = lapipe.formulas({"w, V": "eigh(A, B, on_fail=nan)"}, A=a, B=b)
    job["output"]["save"] = {"x": "(2 * w)[-2:-6:-2]", "Y": "V.H[-2:-6:-2]"}
    lapipe.environment["LAPIPE_ALGORITHM"] = "eigsh.filtered"
    lapipe.run(job, "--no-sync")
    assert "only the 4 largest eigenvalues" in str(lapipe.plan(job)["rewrites"])
    w, v = lapipe.results()["x"] / 2, adjoint(lapipe.results()["Y"])
    limit = THRESHOLD * 80 * np.finfo(dtype).eps
    assert abs(w - scipy.linalg.eigvalsh(widen(a), widen(b))[-2:-6:-2]).max() < limit
    assert abs(a @ v - b @ v * w).max() < limit
    assert abs(adjoint(v) @ b @ v - np.eye(2)).max() < limit


def test_in_a_loop_and_the_same_bits_twice(lapipe):
    a = hermitian(np.random.default_rng(5), np.linspace(-1, 1, 70), np.float64)
    inner = {"w": "eigvalsh(A + i * eye(70), subset_by_index=(1, 2))"}
    loop = {"count": 2, "index": "i", "steps": inner, "collect": {"all": "w"}}
    job = lapipe.formulas({"each": {"loop": loop}, "x": "each.all"}, A=a)
    job["output"]["save"] = ["x"]
    runs = []
    for _ in range(2):
        lapipe.run(job, "--force", "--no-sync", env={"LAPIPE_ALGORITHM": "eigsh.filtered"})
        runs.append(lapipe.results()["x"])
    assert np.array_equal(*runs)
    assert np.allclose(runs[0], np.linspace(-1, 1, 70)[1:3] + np.c_[0:2], rtol=0, atol=1e-13)


def test_a_matrix_that_is_not_finite_fails_as_in_the_full_decomposition(lapipe):
    a = np.eye(40)
    a[3, 3] = np.nan
    lapipe.environment["LAPIPE_ALGORITHM"] = "svds.filtered"
    errors = [
        lapipe.run(lapipe.formulas({"s": formula}, A=a), status=4).stderr.splitlines()[0]
        for formula in ("svdvals(A, k=2)", "svdvals(A)")
    ]
    assert errors[0] == errors[1]
    lapipe.run(lapipe.formulas({"s": "svdvals(A, k=2, on_fail=nan)"}, A=a), status=None)
    assert np.isnan(lapipe.results()["s"]).all()


def test_batches_and_interior_subsets_slice_the_full_decomposition(lapipe):
    a = random_array(np.random.default_rng(6), (3, 9, 9))
    a += adjoint(a)
    steps = {"w, V": "eigh(A, subset_by_index=(3, 5))", "U, s, Vh": "svd(A[:, :7], k=2)"}
    job = lapipe.formulas(steps, A=a)
    job["output"]["save"] = ["w", "V", "U", "s", "Vh"]
    lapipe.run(job, "--no-sync")
    found = lapipe.results()
    for i, member in enumerate(a):
        w, v, u, s, vh = (found[name][i] for name in job["output"]["save"])
        assert_pairs(member, np.linalg.eigvalsh(member)[3:6], w, v, v, "eigh")
        assert_pairs(member[:7], scipy.linalg.svdvals(member[:7])[:2], s, u, adjoint(vh), "svd")


@pytest.mark.parametrize(
    ("formula", "saved", "options", "is_partial"),
    [
        ("w, V: eigh(A, subset_by_index=(0, 39))", "[w, V]", [], True),
        ("w, V: eigh(A)", "{x: 'w[-32:]', Y: 'A @ V[:, -32:]'}", [], True),
        ("U, s, Vh: svd(A)", "{x: 'U[:, :20] * s[:20] @ Vh[:20]'}", [], True),
        ("w, V: eigh(A, subset_by_index=(0, 39))", "[w, V]", ["--no-rewrite"], False),
        ("w, V: eigh(A, subset_by_index=(2900, 2939))", "[w, V]", [], False),
        ("w, V: eigh(A)", "{x: 'w[:3] / sum(w)'}", [], False),
        ("w, V: eigh(A)", "{x: 'w[:3]', Y: 'V[:3]'}", [], False),
        ("w, V: eigh(A[:200, :200])", "{x: 'w[:3]'}", [], False),
    ],
)
def test_the_choice(lapipe, formula, saved, options, is_partial):
    job = f"""
        inputs:
          A: {{file: absent.h5, dataset: A, shape: [6000, 6000], dtype: float64}}
        steps:
          {formula}
        output: {{file: out.h5, save: {saved}}}
    """
    plan = lapipe("plan", lapipe.job(job), "--machine", "h100x1", *options).stdout
    assert ("computed only the" in plan and "potrf" in plan) == is_partial


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("eigvalsh(eye(4), subset_by_index=(2, 4))", "0 <= lo <= hi < 4"),
        ("eigvalsh(eye(4), subset_by_index=(2, 1))", "0 <= lo <= hi < 4"),
        ("eigvalsh(eye(4), subset_by_index=2)", "must be (lo, hi)"),
        ("svdvals(ones((5, 3)), k=4)", "k must be from 1 to 3, not 4"),
        ("svdvals(ones((5, 3)), k=0)", "k must be from 1 to 3, not 0"),
    ],
)
def test_a_subset_out_of_range_is_refused(lapipe, formula, message):
    done = lapipe.check(lapipe.formulas({"x": formula}), status=None)
    assert done.status != 0
    assert message in done.stderr


def test_a_pair_that_the_first_block_lacks_is_not_missed(device):
    """The iteration converges to the next pairs, and only the proof can tell."""
    start = device.compute({"Z": "rand((128, 150), seed=1741214) - 0.5"})["Z"]
    hidden = scipy.linalg.null_space(start)[:, :1]
    q = np.linalg.qr(np.hstack([hidden, random_array(np.random.default_rng(11), (150, 149))]))[0]
    values = np.array([0.99, 1, 0.98, *np.linspace(0.9, 0, 147)])
    a = (q * values) @ q.T
    a = (a + a.T) / 2
    steps = {"w, V": "eigh(A, subset_by_index=(148, 149))"}
    found, fell_back = run(device, "eigsh.filtered", steps, A=a)
    assert fell_back
    assert_pairs(a, values[:2], found["w"], found["V"], found["V"], "hidden")
