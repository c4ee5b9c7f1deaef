"""A large solve without pivoting, and the pivoted solve to which it falls back."""

import re

import numpy as np
import pytest
from hard_matrices import hard_matrices, singular_matrices, with_values
from numerics import INEXACT, THRESHOLD, random_array, widen

N = 103  # leaves rows over that no butterfly mixes
GPU = ("--machine", "h100x1")


def forced(name):
    return {"LAPIPE_ALGORITHM": f"getrs.{name}"}


def solve_each(device, algorithm, a, b):
    """The solutions, with NaN for those that failed."""
    loop = {"count": len(a), "index": "k", "steps": {"x": "solve(A[k], B[k], on_fail=nan)"}}
    job = device.formulas({"each": {"loop": {**loop, "collect": {"X": "x"}}}}, A=a, B=b)
    job["output"]["save"] = {"X": "each.X"}
    device.run(job, "--force", "--no-sync", env=forced(algorithm))
    return device.results()["X"]


def regular_matrices(rng, dtype):
    normal = random_array(rng, (N, N), dtype)
    scales = np.logspace(-4, 4, N)
    made = {
        "random": normal,
        "positive": abs(normal),
        "zero diagonal": normal * (1 - np.eye(N)),
        "scaled rows": normal * rng.permutation(scales)[:, None],
        "scaled columns": normal * scales,
        "permutation": rng.permutation(np.eye(N)),
        "diagonal": np.diag(np.logspace(-9, 9, N)),
    }
    return {name: a.astype(dtype) for name, a in made.items()}


@pytest.mark.parametrize("dtype", INEXACT)
def test_the_same_systems_fail_and_the_others_keep_their_ratios(device, dtype):
    if device.backend == "cuda" and dtype != np.float64:
        pytest.skip("its kernels take long to compile, and test_algorithms.py has another type")
    rng = np.random.default_rng(5)
    regular = regular_matrices(rng, dtype)
    singular = singular_matrices(rng, N, dtype, False)
    matrices = {**hard_matrices(rng, N, N, dtype, False), **singular, **regular}
    # These need one step of refinement, two, and more than there are.
    for power in (0.6, 0.7, 0.8, 0.85, 0.9):
        values = float(np.finfo(dtype).eps) ** np.linspace(0, power, N)
        matrices[power] = with_values(rng, values, N, dtype, False).astype(dtype)
    a = np.stack(list(matrices.values()))
    b = random_array(rng, (len(a), N, 2), dtype)
    # A singular system may have solutions, and a tiny column leaves its unknown undetermined.
    names = list(matrices)
    for name in [*singular, "graded"]:
        b[names.index(name)] = matrices[name] @ b[names.index(name)]
    fast, safe = (solve_each(device, name, a, b) for name in ("butterflies", "triangles"))
    own = {n for n, x, y in zip(names, fast, safe, strict=True) if not np.array_equal(x, y, True)}
    assert set(regular) - own <= {"permutation", "diagonal"} and not own & set(singular)
    for index in map(names.index, own):
        matrix, right, x = widen(a[index]), widen(b[index]), widen(fast[index])
        assert np.isfinite(safe[index]).all(), names[index]
        bound = abs(matrix) @ abs(x) + abs(right)
        assert (abs(right - matrix @ x) <= THRESHOLD * np.finfo(dtype).eps * bound).all()
    assert all(np.isfinite(fast[names.index(name)]).all() for name in regular)


@pytest.mark.parametrize(
    ("change", "option", "status"),
    [
        ("A.at[7].set(0)", "", 4),
        ("A.at[7].set(A[8] + A[9])", "", 4),
        ("A.at[7, 8].set(nan)", "", 4),
        ("A.at[7, 8].set(inf)", ", on_fail=ignore", 4),
        ("A.at[7].set(A[8] + A[9])", ", on_fail=ignore", 0),
        ("A.at[7].set(0)", ", on_fail=nan", 0),
    ],
)
def test_faults_get_the_messages_of_the_pivoted_solve(lapipe, change, option, status):
    a = random_array(np.random.default_rng(1), (N, N), np.float64)
    job = lapipe.formulas({"x": f"solve({change}, A[0]{option})"}, A=a)
    fast, safe = (
        re.findall(
            r".*(?:error|warning|hint).*",
            lapipe.run(job, "--force", "--no-sync", status=status, env=forced(name)).stderr,
        )
        for name in ("butterflies", "triangles")
    )
    assert fast == safe and (fast or "ignore" in option)


def test_a_failure_in_a_loop_names_its_iteration(lapipe):
    a = random_array(np.random.default_rng(1), (4, N, N), np.float64)
    a[2, 7] = a[2, 8] + a[2, 9]
    loop = {"count": 4, "index": "k", "steps": {"x": "solve(A[k].T, A[0, 0])"}}
    job = lapipe.formulas({"each": {"loop": {**loop, "collect": {"X": "x"}}}}, A=a)
    job["output"]["save"] = {"X": "each.X"}
    said = lapipe.run(job, status=4, env=forced("butterflies")).stderr
    assert "no correct digit" in said and "iteration 2" in said


@pytest.mark.parametrize(
    ("steps", "options", "chosen"),
    [
        ({"x": "solve(A, b)"}, (), True),
        ({"x": "inv(A) @ b"}, (), True),
        ({"x": "solve(A, b)"}, ("--no-rewrite",), False),
        ({"x": "solve(A, b)"}, ("--memory", "300MiB"), False),
        ({"x": "inv(A)"}, (), False),
        ({"x": "solve(A, solve(A, b))"}, (), False),
        ({"x": "solve(A @ A.T, b)"}, (), False),
        ({"F, p": "lu_factor(A)", "x": "lu_solve(F, p, b) + p"}, (), False),
    ],
)
def test_where_a_gpu_chooses_it(lapipe, steps, options, chosen):
    absent = {"file": "absent.h5", "dataset": "A", "dtype": "float64"}
    inputs = {"A": {**absent, "shape": [4001, 4001]}, "b": {**absent, "shape": [4001]}}
    job = {"inputs": inputs, "steps": steps, "output": {"file": "out.h5", "save": ["x"]}}
    assert ("without pivoting" in lapipe("plan", lapipe.job(job), *GPU, *options).stdout) == chosen
