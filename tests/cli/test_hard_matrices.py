"""Decompositions of hard matrices keep LAPACK's test ratios, alone and in batches.

$LAPIPE_HARD_SIZES, such as "100 700", takes the place of the sizes.
"""

import os

import numpy as np
import pytest
import scipy.linalg
from hard_matrices import hard_matrices
from numerics import INEXACT, THRESHOLD, adjoint, widen

SIZES = [int(size) for size in os.environ.get("LAPIPE_HARD_SIZES", "3 12 48").split()]


def norm(matrix):
    return abs(matrix).sum(axis=0).max()


def orthogonality(q):
    return norm(adjoint(q) @ q - np.eye(q.shape[1]))


def relative(error, a):
    return error / norm(a) if error else 0


def judge_eigh(a, w, v):
    assert np.all(np.diff(w) >= 0)
    return max(relative(norm(a - (v * w) @ adjoint(v)), a), orthogonality(v))


def judge_svd(a, s, u, vh):
    assert np.all(np.diff(s) <= 0) and s[-1] >= 0
    return max(relative(norm(a - (u * s) @ vh), a), orthogonality(u), orthogonality(adjoint(vh)))


def judge_eig(a, w, v):
    return max(relative(norm(a @ v - v * w), a) / norm(v), max(abs(np.linalg.norm(v, axis=0) - 1)))


def judge_eigvals(a, w):
    """Each is an eigenvalue of a matrix near a, and together they have its trace."""
    shifted = a - w[:: 1 + len(w) // 4, None, None] * np.eye(len(w))
    distance = np.linalg.svd(shifted, compute_uv=False)[:, -1].max()
    return relative(max(distance, abs(w.sum() - np.trace(a))), a)


def judge_qr(a, r, q):
    return max(relative(norm(a - q @ r), a), orthogonality(q))


def judge_eigvalsh(a, w):
    return relative(max(abs(w - np.linalg.eigvalsh(a))), a)


def judge_svdvals(a, s):
    return relative(max(abs(s - np.linalg.svd(a, compute_uv=False))), a)


# The results as the function gives them, and then with the one that scales with the matrix first.
FUNCTIONS = {
    "eigh": ("wv", "wv", judge_eigh),
    "eigvalsh": ("w", "w", judge_eigvalsh),
    "svd": ("usv", "suv", judge_svd),
    "svdvals": ("s", "s", judge_svdvals),
    "eig": ("wv", "wv", judge_eig),
    "eigvals": ("w", "w", judge_eigvals),
    "qr": ("qr", "rq", judge_qr),
}


def ratio(judge, a, results):
    """The judge's error over n epsilons, at a scale where its own arithmetic is safe."""
    info = np.finfo(a.dtype)
    largest = float(max(abs(a.real).max(), abs(a.imag).max())) or 1
    root = 2.0 ** -(np.frexp(largest)[1] // 2)
    scaled, *others = map(widen, results)
    error = judge(widen(a) * root * root, scaled * root * root, *others)
    # Results in the subnormal range are rounded to its spacing.
    return error / (len(a) * max(float(info.eps), float(info.smallest_subnormal) / largest))


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_ratios(device, function, dtype):
    given, judged, judge = FUNCTIONS[function]
    rng = np.random.default_rng(7)
    shapes = [(n, n) for n in SIZES]
    if function in ("svd", "svdvals", "qr"):
        shapes.append((3 * SIZES[-1] + 1, SIZES[-1] // 2 + 1))
    sets = [hard_matrices(rng, *shape, dtype, function in ("eigh", "eigvalsh")) for shape in shapes]
    steps, saved = {}, {}
    for index, matrices in enumerate(sets):
        # Each batch is also gone through by a loop, which makes a call for one matrix.
        steps[", ".join(f"{part}{index}" for part in given)] = f"{function}(A{index})"
        steps[f"each{index}"] = {
            "loop": {
                "count": len(matrices),
                "index": "k",
                "steps": {", ".join(given): f"{function}(A{index}[k])"},
                "collect": {f"all_{part}": part for part in given},
            }
        }
        for part in given:
            saved[f"batch/{index}/{part}"] = f"{part}{index}"
            saved[f"single/{index}/{part}"] = f"each{index}.all_{part}"
    job = device.formulas(
        steps, **{f"A{index}": np.stack(list(each.values())) for index, each in enumerate(sets)}
    )
    job["output"]["save"] = saved
    assert "warning: step" not in device.run(job, "--no-sync").stderr
    found = device.results()
    ratios = {
        (way, a.shape, name): ratio(
            judge, a, [found[f"{way}/{index}/{part}"][k] for part in judged]
        )
        for way in ("batch", "single")
        for index, matrices in enumerate(sets)
        for k, (name, a) in enumerate(matrices.items())
    }
    assert not {case: value for case, value in ratios.items() if not value < THRESHOLD}


def test_a_member_that_fails_its_check_is_done_again(device):
    """Balancing leaves the eigenvectors of this matrix with a large residual (Watkins, 2006)."""
    a = np.array([[1, 1, 0, 0], [0, 2, 1, 0], [0, 0, 3, 1], [1e-32, 0, 0, 4]])
    plain = np.random.default_rng(1).standard_normal((4, 4))
    job = device.formulas({"w, v": "eig(A)", "z, u": "eig(A[1])"}, A=np.stack([a, plain]))
    job["output"]["save"] = list("wvzu")
    device.run(job)
    found = device.results()
    assert ratio(judge_eig, a, [found["w"][0], found["v"][0]]) < THRESHOLD
    np.testing.assert_array_equal(found["v"][1], found["u"])


@pytest.mark.parametrize("dtype", INEXACT)
def test_the_small_roots_of_a_companion_matrix_keep_their_digits(device, dtype):
    """Balancing is needed for the values, and spoils the vectors."""
    rng = np.random.default_rng(2)
    roots = np.logspace(-4, 0, 5) * rng.uniform(1, 2, (20, 5)) * rng.choice([-1, 1], (20, 5))
    roots = np.hstack([roots, 1e-3j * roots[:, -1:], -1e-3j * roots[:, -1:]])
    a = np.stack([scipy.linalg.companion(np.poly(each)) for each in roots]).astype(dtype)
    job = device.formulas({"w, v": "eig(A)", "z": "eigvals(A)"}, A=a)
    job["output"]["save"] = list("wvz")
    device.run(job)
    found = device.results()
    for matrix, w, v, z in zip(a, found["w"], found["v"], found["z"], strict=True):
        assert max(abs(w[:, None] / z - 1).min(axis=0)) < np.sqrt(np.finfo(dtype).eps)
        assert ratio(judge_eig, matrix, [w, v]) < THRESHOLD


def test_the_small_roots_keep_their_digits_in_a_large_matrix(lapipe):
    roots = np.logspace(-9, 0, 7) * np.random.default_rng(2).uniform(1, 2, 7)
    a = scipy.linalg.block_diag(scipy.linalg.companion(np.poly(roots)), np.diag(np.arange(3, 263)))
    job = lapipe.formulas({"w, v": "eig(A)"}, A=a)
    job["output"]["save"] = list("wv")
    lapipe.run(job, env={"LAPIPE_ALGORITHM": "eig.reflected"})
    found = lapipe.results()
    np.testing.assert_allclose(found["w"][:7], roots, rtol=1e-8)
    assert ratio(judge_eig, a, [found["w"], found["v"]]) < THRESHOLD


@pytest.mark.parametrize("formula", ["eigvalsh(A)", "svdvals(A)", "lstsq(A, b)", "det(A) * b"])
def test_a_second_attempt_in_a_step_that_two_conditionals_need(device, formula):
    steps = {"y": formula, "x": "(y if b[0] > 0 else b) + (2 * y if b[1] > 9 else b)"}
    a, b = np.array([[2.0, 1], [1, 3]]), np.array([1.0, 2])
    y = device.compute({"y": formula}, A=a, b=b)["y"]
    job = device.formulas(steps, A=a, b=b)
    job["output"]["save"] = ["x"]
    device.run(job)
    np.testing.assert_allclose(device.results()["x"], y + b, rtol=1e-14)


def test_the_small_values_of_a_diagonal_keep_their_digits(device):
    values = np.array([1e-200, 1e-40, 1])
    found = device.compute(
        {"w": "eigvalsh(A)", "s": "svdvals(A)[::-1]", "z": "real(eigvals(A))"}, A=np.diag(values)
    )
    for name in "wsz":
        np.testing.assert_allclose(found[name], values, rtol=1e-15)


def test_a_workspace_too_long_for_a_float_to_count(lapipe):
    """LAPACK gives its length, 1 + 6 n + 2 n^2, in a float32, which here rounds it down."""
    steps = {"w, V": "eigh(diag(arange(3000, dtype=float32)))", "top": "abs(V[-1, -1]) * w[-1]"}
    lapipe.run({"steps": steps, "output": {"file": "out.h5", "save": ["top"]}})
    assert lapipe.results()["top"] == 2999


@pytest.mark.parametrize(("dtype", "large"), [(np.float32, 1e22), (np.float64, 1e170)])
def test_elements_that_only_balancing_brings_together(device, dtype, large):
    a = np.array([[2, large], [1 / large, 1]], dtype)
    found = device.compute({"w": "eigvals(A)"}, A=a)["w"]
    np.testing.assert_allclose(found, [(3 - 5**0.5) / 2, (3 + 5**0.5) / 2], rtol=1e-5)
