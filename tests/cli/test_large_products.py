"""The float64 kernel that needs no alignment, and the level-3 calls that go through a copy."""

import json

import numpy as np
import pytest
from numerics import adjoint, random_array


def integers(rng, shape, dtype=np.float64):
    """Their products are exact in any order."""
    return np.round(3 * random_array(rng, shape, dtype))


def assert_exact(runner, algorithm, cases, **arrays):
    job = runner.formulas({name: formula for name, (formula, _) in cases.items()}, **arrays)
    runner.environment["LAPIPE_ALGORITHM"] = algorithm
    runner.run(job, "--no-sync")
    found = runner.results()
    for name, (_, expected) in cases.items():
        np.testing.assert_array_equal(found[name], expected, err_msg=name)
    name = algorithm.split(".")[1]
    assert any(name in task.get("algorithm", "") for task in runner.plan(job)["tasks"])


def test_gemm_in_every_layout(gpu):
    rng = np.random.default_rng(1)
    a, b, c = (integers(rng, shape) for shape in [(1601, 333), (333, 1475), (1601, 1475)])
    with_nan = a[:200].copy()
    with_nan[5, -1] = np.nan
    cases = {
        "plain": ("A @ B", a @ b),
        "left": ("A[:, 1:].T @ C", a[:, 1:].T @ c),
        "right": ("C @ B.T", c @ b.T),
        "both": ("B.T[3:] @ A.T[:, :-2]", b.T[3:] @ a.T[:, :-2]),
        "constant": ("gemm(A, B, C, 2, -3)", 2 * a @ b - 3 * c),
        "computed": ("gemm(A, B, C, C[0, 0], C[0, 1])", c[0, 0] * a @ b + c[0, 1] * c),
        "short": ("A[:40, :3] @ B[:3, :50]", a[:40, :3] @ b[:3, :50]),
        "spread": ("N @ B", with_nan @ b),
        "hidden": ("gemm(N, B, C[:200], 0 * C[0, 0], 2)", 2 * c[:200]),
    }
    assert_exact(gpu, "gemm.stream_k", cases, A=a, B=b, C=c, N=with_nan)


def test_a_symmetric_product_fills_both_triangles(gpu):
    rng = np.random.default_rng(4)
    x, s, c = (integers(rng, shape) for shape in [(901, 2201), (901, 901), (2201, 2201)])
    s += s.T
    cases = {
        "weighted": ("X.T @ diag(X[:, 0]) @ X", x.T * x[:, 0] @ x),
        "added": ("C - 2 * X.T @ S @ X", c - 2 * x.T @ s @ x),
    }
    job = gpu.formulas({name: formula for name, (formula, _) in cases.items()}, X=x, S=s, C=c)
    job["inputs"]["S"] = {"file": "in.h5", "dataset": "S", "is": "symmetric"}
    gpu.run(job, "--no-sync")
    found = gpu.results()
    for name, (_, expected) in cases.items():
        np.testing.assert_array_equal(found[name], expected, err_msg=name)


@pytest.mark.parametrize(("structure", "triangles", "products"), [("spd", 3, 6), (None, 0, 8)])
def test_the_products_of_a_riccati_step(lapipe, structure, triangles, products):
    shapes = {"A": (4001, 4001), "B": (4001, 2001), "P": (4001, 4001)}
    inputs = {
        name: {"file": "absent.h5", "dataset": name, "shape": shape, "dtype": "float64"}
        for name, shape in shapes.items()
    }
    inputs["P"] |= {"is": structure} if structure else {}
    steps = {"S": "B.T @ P @ B", "T": "A.T @ P @ A", "x": "A.T @ P @ B @ inv(S) @ B.T @ P @ A"}
    job = {"inputs": inputs, "steps": steps, "output": {"file": "out.h5", "save": ["T", "x"]}}
    plan = json.loads(
        lapipe("plan", lapipe.job(job), "--machine", "h100x1", "--format", "json").stdout
    )
    assert sum("one triangle" in str(rewrite) for rewrite in plan["rewrites"]) == triangles
    assert sum(task["op"] == "gemm" for task in plan["tasks"]) <= products


@pytest.mark.parametrize(
    ("algorithm", "dtype"),
    [("stream_k", np.float64), ("modular", np.float32), ("modular", np.complex64)],
)
def test_syrk_writes_one_triangle(gpu, algorithm, dtype):
    rng = np.random.default_rng(2)
    x, c = integers(rng, (2201, 700), dtype), integers(rng, (2201, 2201), dtype)
    lower, square = np.tri(len(c), dtype=bool), x @ adjoint(x)
    settled = np.where(np.eye(len(c)), c.real, c)
    cases = {
        "lower": ("herk(X, C, 2, 3)", np.where(lower, 2 * square + 3 * settled, c)),
        "upper": (
            "syrk(X, C, C[0, 0], -1, uplo=upper)",
            np.where(lower.T, c[0, 0] * x @ x.T - c, c),
        ),
        "turned": ("herk(X.H, C, uplo=upper, trans=C)", np.where(lower.T, square + settled, c)),
    }
    for n in (5, 64, 85, 113, 300):
        cases[f"gram{n}"] = (f"X[:, :{n}].H @ X[:, :{n}]", adjoint(x[:, :n]) @ x[:, :n])
    assert_exact(gpu, f"syrk.{algorithm}", cases, X=x, C=c)


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
@pytest.mark.parametrize("algorithm", ["symm.gemm", "syr2k.gemm", "trmm.copied"])
def test_the_results_are_those_of_the_plain_calls(device, algorithm, dtype):
    rng = np.random.default_rng(3)
    arrays = {name: integers(rng, (67, 67), dtype) for name in "ABC"}
    arrays["N"] = np.where(np.tri(67), arrays["A"], np.nan).astype(dtype)
    formulas = {
        "symm.gemm": [
            "symm(N, B[:, 3:])",
            "hemm(N.T, B, C, 2, 3, side=right, uplo=upper)",
            "hemm(N, B, N, C[0, 0], 0 * C[0, 0])",
            "symm(N, B, alpha=C[0, 1])",
        ],
        "syr2k.gemm": [
            "syr2k(A, B)",
            "her2k(A, B, alpha=C[0, 1])",
            "her2k(A[3:], B[3:], N, 2, 3, trans=C)",
            "her2k(A, B, C, C[0, 1], real(C[0, 0]), uplo=upper)",
            "syr2k(A, B, N.T, 1, 0)",
        ],
        "trmm.copied": ["trmm(N, B[:, 3:])", "trmm(N, B, 2, side=right, trans=C, diag=unit)"],
    }[algorithm]
    if algorithm == "trmm.copied" and device.backend == "cpu":
        pytest.skip("only a GPU has it")
    steps = {f"x{i}": formula for i, formula in enumerate(formulas)}
    device.run(
        device.formulas(steps, **arrays), "--no-sync", "--no-rewrite", "--output", "plain.h5"
    )
    plain = device.results("plain.h5")
    assert_exact(device, algorithm, {name: (steps[name], plain[name]) for name in steps}, **arrays)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_only_a_true_transpose_of_a_subchain_is_reused(lapipe, dtype):
    rng = np.random.default_rng(5)
    a, b, p, s = (
        random_array(rng, shape, dtype) for shape in [(60, 60), (60, 20), (60, 60), (20, 20)]
    )
    inverse = np.linalg.inv(s)
    cases = {
        "same": ("A.T @ P @ B @ inv(S) @ B.T @ P.T @ A", b.T @ p.T @ a),
        "other": ("A.T @ P @ B @ inv(S) @ B.T @ P @ A", b.T @ p @ a),
        "conjugated": ("A.T @ P @ B @ inv(S) @ B.H @ P.H @ conj(A)", (b.T @ p.T @ a).conj()),
        "scaled": ("A.T @ P @ B @ inv(S) @ B.T @ (P[0, 0] * P.T) @ A", p[0, 0] * b.T @ p.T @ a),
    }
    for name, (formula, tail) in cases.items():
        found = lapipe.compute({"x": formula}, A=a, B=b, P=p, S=s)["x"]
        assert np.allclose(found, a.T @ p @ b @ inverse @ tail, rtol=1e-9, atol=1e-7), name
