"""sum, mean, argmax and norm against NumPy."""

import numpy as np
import pytest
from numerics import FLOATS, INEXACT, assert_close, random_array, widen

# Between them: one part and many, along memory and across it, and teams of every width.
SHAPES = [(1,), (70001,), (173, 241), (3, 20011), (20011, 3), (13, 1, 17, 29)]


def calls_for(rank):
    options = [{}, {"keepdims": True}, *({"axis": axis} for axis in range(-1, rank - 1))]
    return options + ([{"axis": (0, 2), "keepdims": True}] if rank > 2 else [])


def spell(function, operand, options):
    return f"{function}({', '.join([operand, *(f'{k}={v}' for k, v in options.items())])})"


@pytest.mark.parametrize("dtype", [*INEXACT, np.int32, bool])
def test_sum_mean_and_argmax(device, dtype):
    rng = np.random.default_rng(1)
    arrays = {f"x{i}": random_array(rng, shape, dtype) for i, shape in enumerate(SHAPES)}
    operands = {**arrays, "x2.T": arrays["x2"].T, "x2[::-2, 5:]": arrays["x2"][::-2, 5:]}
    cases = [
        (function, text, options)
        for text, x in operands.items()
        for options in calls_for(x.ndim)
        for function in ("sum", "mean", "argmax")
        if function != "argmax" or not isinstance(options.get("axis"), tuple)
    ]
    results = device.compute({f"r{i}": spell(*case) for i, case in enumerate(cases)}, **arrays)
    for i, (function, text, options) in enumerate(cases):
        x, reduce = operands[text], getattr(np, function)
        expected = reduce(widen(x), **options).astype(reduce(x, **options).dtype)
        # The error of a sum grows as the root of the sum of its terms' squares.
        count = x.size / expected.size
        scale = np.sqrt(count) / (count if function == "mean" else 1)
        assert_close(results[f"r{i}"], expected, spell(function, text, options), scale)


def test_argmax_takes_the_first_of_equals_and_the_first_nan(device):
    ties = np.zeros((300, 400))
    ties[[7, 250, 299], [399, 3, 0]] = 1
    holes = ties.copy()
    holes[[200, 100], [1, 5]] = np.nan
    steps = {"a": "argmax(T)", "b": "argmax(T.T)", "c": "argmax(H)", "d": "argmax(H, axis=0)"}
    results = device.compute({**steps, "e": "argmax(T - inf)"}, T=ties, H=holes)
    assert (results["a"], results["b"]) == (np.argmax(ties), np.argmax(ties.T))
    assert (results["c"], results["e"]) == (100 * 400 + 5, 0)
    np.testing.assert_array_equal(results["d"], np.argmax(holes, axis=0))


def test_a_long_float32_sum_keeps_its_digits(device):
    x = np.full(3_000_000, 0.1, np.float32)
    assert device.compute({"s": "sum(x)"}, x=x)["s"] == np.float32(widen(x).sum())


def test_reductions_of_nothing(device):
    steps = {"s": "sum(E)", "rows": "sum(E, axis=0)", "none": "mean(E, axis=1)", "n": "norm(E)"}
    results = device.compute({**steps, "m": "mean(E)"}, E=np.ones((0, 3)))
    assert (results["s"], results["n"], results["rows"].tolist()) == (0, 0, [0, 0, 0])
    assert results["none"].shape == (0,)
    assert np.isnan(results["m"])
    refused = device.run(device.formulas({"a": "argmax(E)"}, E=np.ones((0, 3))), status=1)
    assert "argmax has no elements" in refused.stderr


@pytest.mark.parametrize("dtype", INEXACT)
def test_norms(device, dtype):
    rng = np.random.default_rng(2)
    arrays = {
        name: random_array(rng, shape, dtype)
        for name, shape in {"v": (30011,), "A": (37, 53), "B": (4, 5, 6)}.items()
    }
    texts = ["norm(v)", *(f"norm(v, {order})" for order in ("1", "2", "inf", "-inf", "0", "3"))]
    texts += ["norm(A)", *(f"norm(A, {order})" for order in ("'fro'", "1", "-1", "inf", "-inf"))]
    texts += ["norm(A, axis=0)", "norm(A, 1, axis=1, keepdims=True)", "norm(B, axis=(-2, -1))"]
    texts += ["norm(B, 1, axis=(2, 0))", "norm(B, inf, axis=(0, 1), keepdims=True)"]
    results = device.compute({f"r{i}": text for i, text in enumerate(texts)}, **arrays)
    names = {"norm": np.linalg.norm, "inf": np.inf, **{k: widen(x) for k, x in arrays.items()}}
    for i, text in enumerate(texts):
        assert_close(results[f"r{i}"], eval(text, names).astype(np.finfo(dtype).dtype), text)


@pytest.mark.parametrize("dtype", FLOATS)
def test_norm_neither_overflows_nor_underflows(device, dtype):
    limits = np.finfo(dtype)
    sizes = np.array([limits.max / 8, limits.tiny * 8, 1, np.inf, np.nan], dtype)
    x = sizes[:, None] * np.array([3, -4], dtype)
    assert_close(device.compute({"n": "norm(x, axis=1)"}, x=x)["n"], sizes * dtype(5), "norm")
