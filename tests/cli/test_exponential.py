"""expm of hard matrices, element by element against a hundred decimal digits."""

import decimal

import numpy as np
import pytest
import scipy.linalg
from numerics import INEXACT, THRESHOLD, random_array, widen


def exact_exponential(matrix):
    """A Taylor series and squarings; a complex matrix as a real one of twice the size."""
    size = len(matrix)
    if np.iscomplexobj(matrix):
        both = exact_exponential(
            np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
        )
        return both[:size, :size] + 1j * both[size:, :size]
    with decimal.localcontext(decimal.Context(prec=100)):
        exact = np.vectorize(decimal.Decimal)
        squarings = 20 + int(np.log2(1 + float(abs(matrix).max())))
        scaled = exact(matrix.astype(float)) / 2**squarings
        total = term = exact(np.eye(size))
        for power in range(1, 14):
            term = term @ scaled / power
            total = total + term
        for _ in range(squarings):
            total = total @ total
        return total.astype(float)


def hard_matrices(dtype):
    """With no cancellation in any element of the exponential."""
    limit = np.log(float(np.finfo(dtype).max))
    chain = np.array([[-1e6, 0, 0], [1e6, -0.01, 0], [0, 0.01, 0]])
    mixing = np.array([[0.1, 0.3, 0.2], [0.5, -0.2, 0.1], [0.3, 0.4, 0]])
    order = [1, 0, 2]
    return {
        "chain": chain,
        "upper": chain.T,
        "permuted": chain[order][:, order],
        "reversible": chain + np.outer([1e-3, -1e-3, 0], [0, 1, 0]),
        "decayed": np.array([[-1e5, 1, 2], [0, -0.8 * limit, 3], [0, 0, 1e-3]]),
        "lopsided": np.array([[1, 1e17, 0], [0, -1, 1], [0, 0, 1]]),
        "falling": mixing - 0.9 * limit * np.eye(3),
        "rising": mixing + 0.98 * limit * np.eye(3),
        "rescued": np.array(
            [[-1.2 * limit, 1e15, 0], [0, -1.2 * limit, 1e15], [0, 0, -1.2 * limit]]
        ),
        "small": mixing * 1e-12,
        "zero": mixing * 0,
    }


@pytest.mark.parametrize("dtype", INEXACT)
def test_each_element_is_accurate(device, dtype):
    info = np.finfo(dtype)
    turn = 0.5j * np.eye(3) if np.dtype(dtype).kind == "c" else 0
    arrays = {name: (value + turn).astype(dtype) for name, value in hard_matrices(dtype).items()}
    steps = {f"E_{name}": f"expm({name}, max_squarings=30)" for name in arrays}
    steps["batch"] = f"expm(stack([{', '.join(arrays)}]), max_squarings=30)"
    results = device.compute(steps, **arrays)
    for member, (name, matrix) in zip(results["batch"], arrays.items(), strict=True):
        expected = exact_exponential(matrix)
        bound = THRESHOLD * info.eps * np.maximum(abs(expected), info.tiny)
        for result in (member, results[f"E_{name}"]):
            assert result.dtype == dtype
            assert np.all(abs(result - expected) <= bound), name


@pytest.mark.parametrize("options", [("--devices", "0,0,0"), ("--memory", "600K")], ids=str)
def test_in_blocks(device, options):
    rng = np.random.default_rng(0)
    steps = {"single": "expm(A)", "batch": "expm(T)"}
    job = device.formulas(steps, A=random_array(rng, (150, 150)), T=random_array(rng, (900, 5, 5)))
    device.run(job, "--no-sync")
    whole = device.results()
    device.run(job, "--no-sync", *options)
    for name, result in device.results().items():
        assert abs(result - whole[name]).max() <= 1e-13 * abs(whole[name]).max()


def test_in_any_place(device):
    until = "expm(x * A)[0, 0] > 5"
    steps = {
        "constant": "expm(zeros((2, 2))) + expm(eye(2)) * ones(2, dtype=float32)",
        "pinned": {"expr": "expm(3 * A)", "device": 0},
        "side": "expm(3 * A) if A[0, 0] > 0 else A",
        "p": {"loop": {"count": 9, "start": {"x": 0.0}, "next": {"x": "x + 1"}, "until": until}},
        "stopped": "p.x",
    }
    job = device.formulas(steps, A=np.eye(2))
    job["output"]["save"].remove("p")
    device.run(job, "--no-sync")
    results = device.results()
    assert (results["stopped"], results["constant"].dtype) == (2, np.float32)
    np.testing.assert_allclose(results["constant"], (1 + np.e) * np.eye(2), rtol=3e-7)
    for name in ("pinned", "side"):
        np.testing.assert_allclose(results[name], np.exp(3) * np.eye(2), rtol=1e-15)


def test_an_overflow_that_spoils_other_elements_fails(device):
    job = device.formulas({"E": "expm(A)"}, A=np.diag([3000.0, 0]))
    assert "expm failed" in device.run(job, status=4).stderr


@pytest.mark.parametrize("dtype", INEXACT)
def test_signs_that_cancel_spare_squarings_and_no_digits(device, dtype):
    """Members of several norms, a triangle and a rotation."""
    rng = np.random.default_rng(1)
    plain = random_array(rng, (64, 64), dtype) / 8
    members = np.stack([plain / 100, plain, 6 * plain, np.triu(4 * plain), 5 * (plain - plain.T)])
    results = device.compute({"batch": "expm(T)", "single": "expm(T[2])"}, T=members)
    expected = [scipy.linalg.expm(widen(member)) for member in members]
    pairs = [*zip(results["batch"], expected, strict=True), (results["single"], expected[2])]
    for result, exact in pairs:
        assert abs(result - exact).max() <= 2 * THRESHOLD * np.finfo(dtype).eps * abs(exact).max()
