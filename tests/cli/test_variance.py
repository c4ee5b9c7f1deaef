"""The variance and the standard deviation in one pass, against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

RNG = np.random.default_rng(7)
COUNT = 320


def hard_columns(dtype):
    noise = RNG.standard_normal(COUNT)
    limits = np.finfo(dtype)
    # The shift comes from the middle sixteenth, so this is the worst that it can be.
    in_sample = np.abs(np.arange(COUNT) - (COUNT - 1) / 2) < COUNT / 32
    columns = [
        noise,
        noise + 0.01 / math.sqrt(limits.eps),
        np.arange(COUNT) / 7,
        np.where(np.arange(COUNT) == 0, 1e6, noise),
        in_sample + noise / 1000,
        np.where(in_sample, 0, 3 * math.sqrt(limits.max)),
        noise * math.sqrt(limits.max) / 2,
        noise * math.sqrt(limits.tiny) * 8,
        np.sign(noise) * limits.max * 0.9,
        noise * limits.tiny * 1024,
        np.full(COUNT, 3.0),
    ]
    return np.stack(columns, axis=1).astype(dtype)


def exact_variance(column, ddof):
    values = [Fraction(float(value)) for value in column]
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - ddof)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("algorithm", ["two_pass", "shifted"])
def test_accuracy_and_range(device, algorithm, dtype):
    device.environment["LAPIPE_ALGORITHM"] = f"variance.{algorithm}"
    x = hard_columns(dtype)
    found = device.compute({"v": "var(X, axis=0)", "s": "std(X.T, axis=1, ddof=1)"}, X=x)
    limits = np.finfo(dtype)
    tolerance = 30 * Fraction(float(limits.eps))
    for column, variance, deviation in zip(x.T, found["v"], found["s"], strict=True):
        exact = exact_variance(column, 1)
        assert abs(Fraction(float(deviation)) ** 2 - exact) <= 2 * tolerance * exact
        exact = exact_variance(column, 0)
        if exact > float(limits.max):
            assert variance == np.inf
        else:
            error = abs(Fraction(float(variance)) - exact)
            assert error <= tolerance * max(exact, Fraction(float(limits.tiny)))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_values_that_are_not_finite_give_nan(device, dtype):
    device.environment["LAPIPE_ALGORITHM"] = "variance.shifted"
    x = np.ones((4, 64), dtype)
    x[0, 0], x[1, 31], x[2, 0], x[3, 31] = np.nan, np.nan, np.inf, -np.inf
    for found in device.compute({"v": "var(X, axis=1)", "s": "std(X, axis=1)"}, X=x).values():
        assert np.isnan(found).all()
