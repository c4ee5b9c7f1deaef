"""Arrays made from nothing, random ones among them."""

import numpy as np
import pytest
from numerics import assert_close
from scipy import stats

WORD = 2**32 - 1


def philox(counter, key):
    """Philox4x32-10, on 32-bit words."""
    (a, b, c, d), (first, second) = counter, key
    for _ in range(10):
        left, right = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (right >> 32) ^ b ^ first, right & WORD, (left >> 32) ^ d ^ second, left & WORD
        first, second = (first + 0x9E3779B9) & WORD, (second + 0xBB67AE85) & WORD
    return a, b, c, d


def fractions(count, seed, stream=0):
    """The top 53 bits of each half of the output, by position."""
    rest = stream & WORD, stream >> 32 & WORD
    blocks = [philox((at, 0, *rest), (seed & WORD, seed >> 32 & WORD)) for at in range(count)]
    return np.array([[(b << 32 | a) >> 11, (d << 32 | c) >> 11] for a, b, c, d in blocks]).T


def test_the_reference_gives_the_published_answers():
    assert philox([0] * 4, [0] * 2) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox([WORD] * 4, [WORD] * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


def test_random_numbers_are_philox_of_seed_and_position(device):
    steps = {
        "matrix": "rand((7, 9), seed=0)",
        "scalar": "rand((), seed=0)",
        "empty": "randn((3, 0), seed=0)",
        "turned": "rand((7, 9), seed=0).T[::-1] + 0",
        "pair": "rand(63, seed=(-5, 2 ** 40 + 3))",
        "computed": "rand(63, seed=(k - 8, 2 ** 40 + astype(k, int64)))",
        "single": "rand(63, seed=0, dtype=float32)",
        "weak": "rand(2, seed=k) * ones(2, dtype=float32)",
        "normal": "randn(2000, seed=7)",
        "normal_single": "randn(2000, seed=7, dtype=float32)",
    }
    results = device.compute(steps, k=np.int32(3))
    bits = fractions(63, 0)[0]
    uniform = bits.reshape(7, 9) * 2.0**-53
    paired = fractions(63, -5, 2**40 + 3)[0] * 2.0**-53
    expected = {
        "matrix": uniform,
        "scalar": uniform[0, 0],
        "empty": np.zeros((3, 0)),
        "turned": uniform.T[::-1],
        "pair": paired,
        "computed": paired,
        "single": ((bits >> 29) * 2.0**-24).astype(np.float32),
        "weak": (fractions(2, 3)[0] * 2.0**-53).astype(np.float32),
        "normal_single": results["normal"].astype(np.float32),
    }
    for name, value in expected.items():
        np.testing.assert_array_equal(results[name], value, err_msg=name, strict=True)
    low, high = fractions(2000, 7)
    radius = np.sqrt(-2 * np.log((low + 1) * 2.0**-53))
    normal = radius * np.sin(np.pi * ((high | 1) * 2.0**-53 - 0.5))
    assert_close(results["normal"], normal, "normal", scale=0.01)


def test_random_numbers_have_their_distributions(lapipe):
    results = lapipe.compute({"u": "rand(200000, seed=1)", "z": "randn(200000, seed=2)"})
    assert stats.kstest(results["u"], "uniform").pvalue > 0.01
    assert stats.kstest(results["z"], "norm").pvalue > 0.01


def test_normal_numbers_have_the_same_bits_on_both_backends(lapipe, gpu):
    steps = {"z": "randn(1000000, seed=(3, 4))"}
    np.testing.assert_array_equal(gpu.compute(steps)["z"], lapipe.compute(steps)["z"])


def test_filled_and_spaced_arrays(device):
    x = np.array([[1, 2, 4]], np.float32)
    expected = {
        "ones((2, 0))": np.ones((2, 0)),
        "ones(3) * x": x,
        "ones(2, dtype=bool)": np.ones(2, bool),
        "full((2, 2), 7)": np.full((2, 2), 7),
        "full(2, sum(x))": np.full(2, 7, np.float32),
        "full((2, 3), x, dtype=int32)": np.full((2, 3), x, np.int32),
        "zeros_like(x)": np.zeros_like(x),
        "ones_like(x, dtype=complex128)": np.ones((1, 3), complex),
        "zeros_like(eye(1)) + x": x,
        "linspace(0, 1)": np.linspace(0, 1),
        "linspace(1, 2, 4, endpoint=false)": np.linspace(1, 2, 4, endpoint=False),
        "linspace(3, 4, 1)": [3.0],
        "linspace(3, 4, 0)": np.zeros(0),
        "linspace(1, 2j, 3)": np.linspace(1, 2j, 3),
        "linspace(-3, 3, 5, dtype=int32)": np.array([-3, -2, 0, 1, 3], np.int32),
        "linspace(min(x), max(x), 7)": np.linspace(1, 4, 7, dtype=np.float32),
        "linspace(0.1, 0.3, 12)[::11] == linspace(0.1, 0.3, 2)": [True, True],
        "linspace(0, 1, 50)[-1] == 1": True,
        "logspace(-3, 1, 9)": np.logspace(-3, 1, 9),
        "logspace(0, 3, 4, base=2, dtype=float32)": np.array([1, 2, 4, 8], np.float32),
    }
    results = device.compute({f"r{i}": text for i, text in enumerate(expected)}, x=x)
    for i, (text, value) in enumerate(expected.items()):
        assert_close(results[f"r{i}"], value, text)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("rand(3)", "rand needs the argument 'seed'"),
        ("rand(3, seed=1.5)", "an integer or a pair of them, not float64"),
        ("rand(3, seed=(1, 2, 3))", "an integer or a pair"),
        ("rand(3, seed=arange(2))", "of shape (2,)"),
        ("randn(3, seed=1, dtype=int32)", "makes float32 or float64"),
        ("randn(-1, seed=1)", "a size is negative"),
        ("full(3, ones((2, 3)))", "cannot broadcast shape (2, 3) to (3,)"),
        ("full(3, 1j, dtype=float32)", "imaginary part"),
        ("linspace(ones(2), 1)", "'start' must be a scalar"),
        ("linspace(0, 1, -2)", "a size is negative"),
    ],
)
def test_refusals(lapipe, formula, message):
    assert message in lapipe.check(lapipe.formulas({"x": formula}), status=1).stderr
