"""A solve without a correct digit fails, and one that is merely badly scaled does not."""

import re

import numpy as np
import pytest
import scipy.linalg
from hard_matrices import singular_matrices
from numerics import INEXACT, adjoint, conditioned, random_array, widen

# So many small matrices that they are solved in one pass.
MANY = 130


def in_each_way(formula, members):
    """Steps that apply a formula of a and b to A and B: whole, in one pass, and in a loop."""

    def of(a, b):
        return re.sub(r"\bb\b", b, re.sub(r"\ba\b", a, formula))

    repeated = f"[arange({MANY}) % {members}]"
    loop = {"count": members, "index": "k", "collect": {"x": of("A[k]", "B[k]")}}
    return {
        "batch": of("A", "B"),
        "many": f"({of('A' + repeated, 'B' + repeated)})[:{members}]",
        "each": {"loop": loop},
        "looped": "each.x",
    }


def solve_in_each_way(device, formula, a, b):
    job = device.formulas(in_each_way(formula, len(a)), A=a, B=b)
    job["output"]["save"] = ["batch", "many", "looped"]
    done = device.run(job, "--no-sync")
    return done, device.results()


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("assume", ["general", "spd"])
@pytest.mark.parametrize("n", [3, 20, 110])
def test_singular_matrices_give_no_numbers(device, n, assume, dtype):
    rng = np.random.default_rng(n)
    named = [
        item for _ in range(4) for item in singular_matrices(rng, n, dtype, assume == "spd").items()
    ]
    a = np.stack([matrix for _, matrix in named])
    b = random_array(rng, (len(a), n, 1), dtype)
    # Half of the systems have solutions, though no one of them is the answer.
    b[::2] = a[::2] @ b[::2]
    _, found = solve_in_each_way(device, f"solve(a, b, assume={assume}, on_fail=nan)", a, b)

    def is_right(k, x):
        """Rounding may have made a Gram matrix regular, and a wider type then has its solution."""
        if named[k][0] != "normal equations" or np.finfo(dtype).bits == 64:
            return False
        right = np.linalg.solve(widen(a[k]), b[k])
        return np.linalg.norm(x - right) < 0.04 * np.linalg.norm(right)

    missed = {
        (way, named[k][0])
        for way, solutions in found.items()
        for k, x in enumerate(solutions)
        if not np.isnan(x).all() and not is_right(k, x)
    }
    assert not missed


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("assume", ["general", "spd"])
def test_bad_scaling_and_a_few_digits_pass_in_silence(device, assume, dtype):
    n, rng, info = 20, np.random.default_rng(3), np.finfo(dtype)
    definite = assume == "spd"
    plain = conditioned(rng, (n, n), dtype, 10, definite) + 2 * np.eye(n)
    band = 4 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    wild = 2.0 ** rng.integers(-30, 31, n)
    same = np.ones(n)
    cases = [
        (np.eye(n), wild, wild),
        (plain, wild, wild),
        (band, wild, wild),
        (plain, same * np.sqrt(info.tiny) * 2**10, same * np.sqrt(info.tiny) * 2**10),
        (plain, same * np.sqrt(info.max) / 2**10, same * np.sqrt(info.max) / 2**10),
        (conditioned(rng, (n, n), dtype, 0.01 / info.eps, definite), same, same),
    ]
    if not definite:
        cases += [(each, wild, same) for each in (band, np.triu(plain))]
        cases += [(each, same, wild) for each in (band, plain)]
    a = np.stack([rows[:, None] * middle * columns for middle, rows, columns in cases]).astype(
        dtype
    )
    y = random_array(rng, (len(a), n, 1), dtype)
    b = np.stack([rows[:, None] * (middle @ y[k]) for k, (middle, rows, _) in enumerate(cases)])
    done, found = solve_in_each_way(device, f"solve(a, b, assume={assume})", a, b.astype(dtype))
    assert "warning" not in done.stderr
    for solutions in found.values():
        for x, right, (_, _, columns) in zip(solutions, y, cases, strict=True):
            assert abs(x * columns[:, None] - right).max() < 0.1 * abs(right).max()


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("shape", [(70, 70), (3, 70, 70)])
def test_a_matrix_whose_squares_leave_the_range(device, shape, dtype):
    info = np.finfo(dtype)
    a = conditioned(np.random.default_rng(4), shape, dtype, 10, definite=True)
    a = (a + adjoint(a)) / 2
    formulas = ["inv({})", "solve({}, eye(70)[None], assume=spd)", "lstsq({}, eye(70)[None])"]
    formulas += ["solve({}, eye(70, 2)[None])", "solve(tril({}), eye(70)[None], assume=lower)"]
    scales = {"small": float(info.tiny) ** 0.75, "large": float(info.max) ** 0.75, "plain": 1.0}
    found = device.compute(
        {
            f"{name}{index}": f"{formula.format(name)} * {scale}"
            for name, scale in scales.items()
            for index, formula in enumerate(formulas)
        },
        **{name: a * scale for name, scale in scales.items()},
    )
    wrong = [
        name
        for name, x in found.items()
        if not abs(x - found[f"plain{name[-1]}"]).max() < 1000 * info.eps
    ]
    assert not wrong


FORMULAS = [
    "solve(H, b)",
    "solve(H, b, assume=spd)",
    "inv(H)",
    "inv(H) @ b",
    "b @ inv(H)",
    "cho_solve(L, b)",
    "cho_solve(cholesky(H), b)",
    "solve(cholesky(H), b, assume=lower)",
    "lu_solve(LU, piv, b)",
    "lu_solve(LU, piv, b, trans=T)",
]


@pytest.mark.parametrize("rewrites", [[], ["--no-rewrite"]])
def test_every_solver_fails_as_an_assertion_does(device, rewrites):
    """Cholesky is exact for this matrix, so it always gets to the end."""
    lower = np.eye(40) - np.tril(np.ones((40, 40)), -1)
    h = lower @ lower.T
    steps = {f"x{index}": formula for index, formula in enumerate(FORMULAS)}
    job = device.formulas(steps, H=h, L=lower, b=np.arange(40) / 7)
    job["steps"] = {"LU, piv": "lu_factor(H)", **steps}
    # Equal formulas would share one check.
    for name in steps:
        job["output"]["save"] = [name]
        done = device.run(job, "--no-sync", *rewrites, status=4)
        assert re.search(
            rf"step '{name}': the result of \w+ has no correct digit: the matrix is numerically "
            r"singular, with an estimated condition (of|over) \d.\de\+[12]\d",
            done.stderr,
        ), done.stderr
        assert "on_fail=nan" in done.stderr and "on_fail=ignore" in done.stderr
        assert name in device.results("out.h5.failed")
        assert not (device.folder / "out.h5").exists()


def test_a_pencil_whose_second_matrix_is_singular(device):
    b = np.array([[1, 1], [1, 1 + 2.0**-52]])
    done = device.run(device.formulas({"w": "eigvalsh(eye(2), B)"}, B=b), status=4)
    assert "the result of eigvalsh has no correct digit" in done.stderr


def test_the_hilbert_matrices(device):
    def job(n):
        h = scipy.linalg.hilbert(n)
        return device.formulas({"x": "solve(H, b)"}, H=h, b=h.sum(axis=1))

    assert "warning" not in device.run(job(10)).stderr
    np.testing.assert_allclose(device.results()["x"], 1, atol=0.01)
    for n in (13, 20):
        assert "no correct digit" in device.run(job(n), status=4).stderr


def test_the_answer_is_judged_and_not_the_condition(device):
    """Growth and the choice of pivots spoil well-conditioned systems. A triangle may not."""
    n = 80
    triangle = np.eye(n) - np.tril(np.ones((n, n)), -1) * 0.9
    growing = np.concatenate([triangle[:, :-1], np.ones((n, 1))], axis=1)
    x = np.random.default_rng(0).standard_normal(n)
    for formula, a, b, status in [
        ("solve(A, b)", growing, growing @ x, 4),
        ("solve(A, b)", np.array([[1, 1e20], [1, 1]]), np.array([1e20, 2]), 4),
        ("solve(A, b, assume=lower)", triangle, triangle @ x, 4),
        ("trsm(A, b[None], side=right, trans=T)", triangle, triangle @ x, 4),
        ("solve(A, b, assume=lower)", triangle, np.ones(n), 0),
        ("solve(A, 0 * b)", growing, x, 0),
    ]:
        done = device.run(device.formulas({"x": formula}, A=a, b=b), "--force", status=status)
        assert ("no correct digit" in done.stderr) == (status == 4)


def test_the_message_names_the_member_and_the_iteration(device):
    a = np.tile(np.eye(13), (MANY, 1, 1))
    a[77] = scipy.linalg.hilbert(13)
    a[77, -1, -1] += 1e-17
    job = device.formulas({"x": "solve(A, ones((13, 1))[None])"}, A=a)
    assert "batch member [77] is numerically singular" in device.run(job, status=4).stderr
    loop = {"count": 5, "index": "k", "collect": {"x": "inverse @ (ones(13) * (k >= 3))"}}
    job["steps"] = {"inverse": "inv(A[77])", "each": {"loop": loop}, "x": "each.x"}
    done = device.run(job, status=4)
    assert "step 'inverse'" in done.stderr
    assert device.results("out.h5.failed")["x"].shape == (5, 13)


def test_only_a_solve_that_runs_can_fail(device):
    steps = {"y": "solve(H, b)", "x": "y if sum(b) < 0 else b"}
    job = device.formulas(steps, H=scipy.linalg.hilbert(20), b=np.ones(20))
    job["output"]["save"] = ["x"]
    device.run(job)


@pytest.mark.parametrize("dtype", INEXACT)
def test_inverse_iteration(device, dtype):
    a = conditioned(np.random.default_rng(5), (30, 30), dtype, 100, definite=True)
    a = (a + adjoint(a)) / 2
    w, v = np.linalg.eigh(a.astype(np.complex128))
    shifted = (a - w[11] * np.eye(30)).astype(dtype)
    steps = {"y": "solve(A, ones(30), on_fail=ignore)", "x": "y / norm(y)"}
    assert "warning" not in device.run(device.formulas(steps, A=shifted)).stderr
    assert abs(np.vdot(v[:, 11], device.results()["x"])) > 0.999
    job = device.formulas({"x": "solve(A / 0, ones(30), on_fail=ignore)"}, A=shifted)
    assert "holds NaN or Inf" in device.run(job, status=4).stderr


def test_a_large_random_system_in_single_precision(gpu):
    steps = {
        "A": "randn((10000, 10000), seed=1, dtype=float32)",
        "x": "solve(A, A @ ones(10000))",
        "error": "norm(x - 1) / 100",
    }
    done = gpu.run({"steps": steps, "output": {"file": "out.h5", "save": ["error"]}})
    assert "warning" not in done.stderr
    assert gpu.results()["error"] < 0.5


@pytest.mark.parametrize(("n", "dtype"), [(8, "float32"), (40, "complex64"), (110, "float64")])
def test_a_solution_that_overflows_from_rounding_errors(device, n, dtype):
    """The second system only has a NaN on its right, and the third a solution out of range."""
    rng = np.random.default_rng(n)
    growth = float(np.finfo(dtype).max) ** (2 / n)
    a = np.stack([np.eye(n) - growth * np.eye(n, k=1), np.eye(n), np.eye(n) / 2**40]).astype(dtype)
    b = a @ random_array(rng, (3, n, 1), dtype)
    b[1, 0] = np.nan
    b[2] = np.finfo(dtype).max / 2
    done, _ = solve_in_each_way(device, "solve(a, b, on_fail=nan)", a, b)
    for failed in [
        "(1 batch member)",
        f"({len(range(0, MANY, 3))} batch",
        ", first in iteration 0",
    ]:
        assert re.search("no correct digit and gave NaN ?" + re.escape(failed), done.stderr)
