"""QR, singular values and eigenvalues, judged by scaled residuals."""

import numpy as np
import pytest
import scipy.linalg
from numerics import INEXACT, adjoint, assert_close, assert_product, conditioned, random_array
from test_solvers import run_steps

SQUARE = [(67, 67), (2, 3, 5, 5), (1, 1), (3, 1, 1), (0, 0), (0, 4, 4)]


def assert_orthonormal(columns, dtype, label):
    identity = np.eye(columns.shape[-1])
    identity = np.broadcast_to(identity, (*columns.shape[:-2], *identity.shape))
    assert_product(adjoint(columns), columns, identity, dtype, label)


def spoil_upper(matrix):
    """NaN above the diagonal, and on it an imaginary part, neither of which may be read."""
    size = matrix.shape[-1]
    extra = 1j * np.eye(size) if np.iscomplexobj(matrix) else 0
    return np.where(np.tri(size, dtype=bool), matrix + extra, np.nan).astype(matrix.dtype)


@pytest.mark.parametrize("dtype", INEXACT)
def test_qr_and_singular_values(device, dtype):
    rng = np.random.default_rng(1)
    shapes = [(173, 41), (41, 173), (30, 30), (2, 3, 4, 6), (5, 1), (1, 5), (4, 0), (0, 3, 2)]
    arrays = {f"A{i}": random_array(rng, shape, dtype) for i, shape in enumerate(shapes)}
    arrays["A2"] = conditioned(rng, shapes[2], dtype, 1e12)
    steps = {f"n{i}": f"norm(A3, {o}, axis=(-2, -1))" for i, o in enumerate([2, -2, "nuc"])}
    for i in range(len(shapes)):
        steps |= {f"Q{i}, R{i}": f"qr(A{i})", f"U{i}, s{i}, Vh{i}": f"svd(A{i})"}
        steps[f"only{i}"] = f"svdvals(A{i})"
    results, _ = run_steps(device, steps, **arrays)
    for i, (*batch, m, n) in enumerate(shapes):
        a, k = arrays[f"A{i}"], min(m, n)
        q, r, u, s, vh = (results[f"{name}{i}"] for name in ["Q", "R", "U", "s", "Vh"])
        assert (q.shape, r.shape) == (u.shape, vh.shape) == ((*batch, m, k), (*batch, k, n))
        assert q.dtype == r.dtype == u.dtype == vh.dtype == dtype
        np.testing.assert_array_equal(r, np.triu(r))
        assert_product(q, r, a, dtype, i)
        assert_product(u * s[..., None, :], vh, a, dtype, i)
        for columns in (q, u, adjoint(vh)):
            assert_orthonormal(columns, dtype, i)
        expected = (
            np.linalg.svd(a, compute_uv=False) if a.size else np.zeros((*batch, k), a.real.dtype)
        )
        for values in (s, results[f"only{i}"]):
            assert_close(values, expected, str(i), scale=expected.max(initial=0))
    for i, order in enumerate([2, -2, "nuc"]):
        expected = np.linalg.norm(arrays["A3"], order, axis=(-2, -1))
        assert_close(results[f"n{i}"], expected, str(order), scale=expected.max())


@pytest.mark.parametrize("dtype", INEXACT)
def test_hermitian_eigenproblems(device, dtype):
    rng = np.random.default_rng(2)
    whole = [random_array(rng, shape, dtype) for shape in SQUARE]
    whole = [a + adjoint(a) for a in whole]
    b = conditioned(rng, (3, 5, 5), dtype, 4, definite=True)
    arrays = {f"A{i}": spoil_upper(a) for i, a in enumerate(whole)} | {"B": spoil_upper(b)}
    steps = {"w, V": "eigh(A1, B)", "only": "eigvalsh(A1, B)"}
    for i in range(len(SQUARE)):
        steps |= {f"w{i}, V{i}": f"eigh(A{i})", f"only{i}": f"eigvalsh(A{i})"}
    results, _ = run_steps(device, steps, **arrays)
    for i, a in enumerate(whole):
        w, v, expected = results[f"w{i}"], results[f"V{i}"], np.linalg.eigvalsh(a)
        assert (v.shape, v.dtype) == (a.shape, dtype)
        assert_product(a, v, v * w[..., None, :], dtype, i)
        assert_orthonormal(v, dtype, i)
        for values in (w, results[f"only{i}"]):
            assert_close(values, expected, str(i), scale=np.abs(expected).max(initial=0))
    for index in np.ndindex(2, 3):
        a, metric, w, v = whole[1][index], b[index[1]], results["w"][index], results["V"][index]
        expected = scipy.linalg.eigvalsh(a, metric)
        for values in (w, results["only"][index]):
            assert_close(values, expected, "pencil", scale=np.abs(expected).max())
        assert_product(a, v, metric @ v * w, dtype, "pencil")
        assert_product(adjoint(v), metric @ v, np.eye(5), dtype, "pencil")


@pytest.mark.parametrize("dtype", INEXACT)
def test_general_eigenproblems(device, dtype):
    rng = np.random.default_rng(3)
    arrays = {f"A{i}": random_array(rng, shape, dtype) for i, shape in enumerate(SQUARE)}
    steps = {}
    for i in range(len(SQUARE)):
        steps |= {f"w{i}, V{i}": f"eig(A{i})", f"only{i}": f"eigvals(A{i})"}
    results, _ = run_steps(device, steps, **arrays)
    for i, a in enumerate(arrays.values()):
        w, v = results[f"w{i}"], results[f"V{i}"]
        assert (w.shape, v.shape) == (a.shape[:-1], a.shape)
        assert w.dtype == v.dtype == np.result_type(dtype, np.complex64)
        np.testing.assert_array_equal(w, np.sort(w))
        assert_product(a, v, v * w[..., None, :], dtype, i)
        assert_close(np.linalg.norm(v, axis=-2), np.ones_like(w.real), "lengths")
        for values in (w, results[f"only{i}"]):
            expected = np.sort(np.linalg.eigvals(a)).astype(w.dtype)
            assert_close(values, expected, str(i), scale=np.linalg.norm(a))
    if np.isrealobj(arrays["A0"]):
        w, v = results["w0"], results["V0"]
        np.testing.assert_array_equal(w[w.imag < 0], w[w.imag > 0].conj())
        np.testing.assert_array_equal(v[:, w.imag < 0], v[:, w.imag > 0].conj())
        assert not v[:, w.imag == 0].imag.any()


def symmetric_exponential(matrix):
    """Accurate to a few roundings, which SciPy 1.18's expm of [[2, 1], [1, 3]] is not."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.exp(values) @ vectors.T


def test_weak_integer_and_many_axes(lapipe):
    a = np.array([[2, 1], [1, 3]])
    many = np.broadcast_to(a, (2, 1, 1, 1, 1, 2, 2, 2))
    formulas = {
        "inv({})": np.linalg.inv,
        "pinv({})": np.linalg.inv,
        "lstsq({0}, {0} @ {0})": lambda m: 1.0 * m,
        "expm({})": symmetric_exponential,
        "det({})": np.linalg.det,
        "svdvals({})": lambda m: np.linalg.svd(m)[1],
        "eigvalsh({})": np.linalg.eigvalsh,
        "abs(eigvals({}))": np.linalg.eigvalsh,
    }
    steps = {}
    for i, text in enumerate(formulas):
        steps |= {f"many{i}": text.format("A"), f"weak{i}": f"one * {text.format('(2 * eye(2))')}"}
    results = lapipe.compute(steps, A=many, one=np.float32(1))
    for i, (text, function) in enumerate(formulas.items()):
        expected = np.broadcast_to(function(a), many.shape[:-2] + function(a).shape)
        assert_close(results[f"many{i}"], expected, text, scale=1)
        assert_close(results[f"weak{i}"], np.float32(function(2 * np.eye(2))), text, scale=1)


def test_batches_larger_than_one_call(device):
    a = random_array(np.random.default_rng(4), (1201, 3, 3))
    w = device.compute({"w": "eigvalsh(A, uplo=lower)"}, A=a)["w"]
    assert_close(w, np.linalg.eigvalsh(a), "w", scale=np.abs(w).max())


def test_very_large_and_very_small_elements(device):
    a = conditioned(np.random.default_rng(5), (40, 40), np.float64, 10, definite=True)
    scales = np.array([1e200, 1e-200])[:, None]
    steps = {"s": "svdvals(A)[:, ::-1]", "w": "eigvalsh(A)", "e": "abs(eigvals(A))"}
    steps |= {"first": "eigvalsh(A[0])", "Q, R": "qr(A)"}
    results, _ = run_steps(device, steps, A=a * scales[..., None])
    expected = np.linalg.eigvalsh(a)
    for name in "swe":
        assert_close(results[name] / scales, [expected, expected], name, scale=1)
    assert_close(results["first"] / scales[0], expected, "first", scale=1)
    assert_product(results["Q"], results["R"] / scales[..., None], a, np.float64, "qr")


def test_failed_members_become_nan(device):
    a = np.stack([np.diag([1.0, 2.0]), np.diag([np.inf, np.nan])])
    steps = {"Q, R": "qr", "U, s, Vh": "svd", "w, V": "eigh", "e, X": "eig"}
    steps = {names: f"{function}(A, on_fail=nan)" for names, function in steps.items()}
    steps["g, G"] = "eigh(A[0], B, on_fail=nan)"
    results, messages = run_steps(device, steps, A=a, B=np.stack([np.eye(2), -np.eye(2)]))
    for name, value in results.items():
        assert np.isfinite(value[0]).all(), name
        assert np.isnan(value[1]).all(), name
    for name in "weg":
        assert_close(results[name][0].real, [1.0, 2.0], name)
    assert messages.count("failed and gave NaN (1 batch member)") == len(steps)


def test_calls_that_cannot_be_captured_run_between_graphs(device):
    device.environment["LAPIPE_ALGORITHM"] = "syevd.library"
    a = np.diag([3.0, 1.0, 2.0])
    job = device.formulas({"w": "2 * eigvalsh(A @ A)"}, A=a)
    tasks = [task for task in device.plan(job)["tasks"] if task["kind"] == "compute"]
    # The second is the fallback's.
    assert [task["op"] for task in tasks if not task["captured"]] == ["syevd", "syevd"]
    assert [task["op"] for task in tasks if task["segment"] == 1] == ["syevd"]
    for form in ("text", "dot"):
        assert "cannot be captured" in device("plan", device.job(job), "--format", form).stdout
    assert "could not be captured" not in device.run(job, "--repeat", "2").stderr
    assert_close(device.results()["w"], [2.0, 8.0, 18.0], "w")


@pytest.mark.parametrize(
    ("names", "formula", "status", "message"),
    [
        (
            "x",
            "svdvals(N)",
            4,
            "step 'x': svdvals failed: the matrix of batch member [1] holds NaN",
        ),
        ("x", "eigvalsh(N)", 4, "batch member [1] holds NaN"),
        ("x", "eigvals(N)", 4, "batch member [1] holds NaN"),
        ("x, y", "qr(N)", 4, "batch member [1] holds NaN"),
        ("x", "pinv(N)", 4, "batch member [1] holds NaN"),
        ("x", "norm(N[1], 2)", 4, "norm failed: the matrix holds NaN"),
        ("x", "svdvals(A * 0 + 1e308)", 4, "cannot be factored without overflow"),
        ("x, y", "eigh(A, -A)", 4, "is not positive definite"),
        ("x, y", "eigh(A, A[:2, :2])", 1, "shapes (3, 3) and (2, 2) do not fit in eigh"),
        ("x, y", "eig(A[:2])", 1, "needs a square matrix"),
        ("x, y", "qr(A[0])", 1, "needs a matrix"),
    ],
)
def test_failures(lapipe, names, formula, status, message):
    arrays = {"A": np.eye(3), "N": np.stack([np.eye(3), np.full((3, 3), np.nan)])}
    assert message in run_steps(lapipe, {names: formula}, status, **arrays)[1]
