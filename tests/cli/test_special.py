"""The special and inverse functions against mpmath, far into their tails, and at their edges."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
from numerics import INEXACT, assert_close, random_array, widen
from scipy import special

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = np.inf, np.nan
ELEMENTARY = ["arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh", "arctanh", "log2"]
SHAPES = [1e-9, 0.03, 0.5, 2.7, 11, 150.5, 230, 4000.25]
SIGMAS = [-36, -7, -1, 0.01, 0.9, 5, 36]


def lower_gamma(a, x):
    return x**a * mp.exp(-x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def upper_gamma(a, x):
    with mp.workdps(340 if x > a + 6 * a**0.5 + 9 else 40):
        return 1 - lower_gamma(a, x)


def beta_by_quadrature(a, b, x):
    """For a large a and b, whose density falls away from x towards the nearer end."""
    scale = mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)
    width = min(mp.sqrt(a * b / (a + b) ** 3) / 4, x * (1 - x) / abs(a - (a + b) * x + 1))

    def density(t):
        return (a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t)

    peak = density(x)
    nodes, weights = np.polynomial.legendre.leggauss(40)
    shape = 20 * sum(
        w * mp.exp(density(x - 20 * (1 + s) * width) - peak)
        for s, w in zip(nodes, weights, strict=True)
    )
    return shape * width * mp.exp(scale + peak)


def beta(a, b, x):
    if x > (a + 1) / (a + b + 2):
        return 1 - beta(b, a, 1 - x)
    if min(a, b) > 1e4:
        return beta_by_quadrature(a, b, x)
    series = mp.hyp2f1(1 - b, a, a + 1, x, maxprec=20000)
    return x**a / (a * mp.beta(a, b)) * series


def student(df, t):
    if df < 1000:
        tail = beta(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
    else:
        with mp.workdps(360):
            square = t * t / (df + t * t)
            rest = mp.hyp2f1(0.5, 1 - df / 2, 1.5, square, maxprec=20000)
            tail = 0.5 - mp.sqrt(square) * rest / mp.beta(0.5, df / 2)
    return tail if t < 0 else 1 - tail


def bessel_k(v, x):
    if v < 100:
        return mp.besselk(v, x)
    # There mpmath's own cancels. This is the trapezoidal rule about the integrand's narrow peak.
    peak, step = mp.asinh(v / x), mp.hypot(v, x) ** -0.5 / 2
    places = (peak + k * step for k in range(-30, 31))
    return step / 2 * sum(mp.exp(v * t - x * mp.cosh(t)) for t in places)


def quantile(p):
    x = mp.mpf(special.ndtri(float(p)))
    return x - (mp.ncdf(x) - p) / mp.npdf(x)


def gamma_points():
    near = [(a, a + z * a**0.5) for a in [*SHAPES, 1e5 + 0.5] for z in SIGMAS]
    far = itertools.product(SHAPES[:-1], [1e-200, 1e-4, 0.7, 1.99, 2.6, 30, 690])
    return [(a, x) for a, x in [*near, *far] if x > 0]


def beta_points():
    for a, b in itertools.product([1e-7, 0.12, 7.3, 41, 900.5], repeat=2):
        mean = (a + 1) / (a + b + 2)
        spread = (mean * (1 - mean) / (a + b + 3)) ** 0.5
        for x in [1e-30, *(mean + z * spread for z in (-30, -1.5, -0.05, 0.05, 4))]:
            if 0 < x < 1:
                yield a, b, x
    for a, b in [(6e4, 9e9), (1e12, 1e12), (3e20, 1e17)]:
        for z in (-30, -3.9, 0.1):
            yield a, b, a / (a + b) + z * (a * b / (a + b) ** 3) ** 0.5


def singles(*parts):
    return [(x,) for part in parts for x in part]


WAVES = singles(np.geomspace(1e-8, 300, 25), np.linspace(0.8, 23, 30), [1e3, 1e6, 1e11, 1e20])
GROWTH = singles([-712, -3, 1e-200, 19.9, 20.1], np.geomspace(1e-3, 712, 12))
NORMAL = singles(np.linspace(-37, 37, 31), [-30.1, -29.9, -1e-9, 0.4])
CASES = {
    "gamma": (mp.gamma, singles(np.linspace(-168.3, 171.3, 21), [1e-300, -1e-9, -3 + 1e-12])),
    "gammainc": (lower_gamma, gamma_points()),
    "gammaincc": (upper_gamma, gamma_points()),
    "chdtrc": (lambda v, x: upper_gamma(v / 2, x / 2), [(1, 1400), (3, 0.2), (40, 77)]),
    "betainc": (beta, list(beta_points())),
    "ndtr": (mp.ncdf, NORMAL),
    "log_ndtr": (
        lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        [*NORMAL, (-1e3,), (-1e100,)],
    ),
    "ndtri": (quantile, singles(np.geomspace(1e-305, 0.07, 30), [1e-5, 0.08, 0.49, 1 - 1e-15])),
    "stdtr": (
        student,
        [
            *itertools.product([0.01, 1, 4, 29.5, 300, 1e6, 1e12], [-36, -5, -1.8, -1e-9, 0.7]),
            *[(1, -1e250), (2.5, -1e90), (30, -1e9)],
        ],
    ),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), singles([-700, -30, 1e-9, 40])),
    "j0": (functools.partial(mp.besselj, 0), [*WAVES, (-300,)]),
    "j1": (functools.partial(mp.besselj, 1), [*WAVES, (-300,)]),
    "y0": (functools.partial(mp.bessely, 0), WAVES[::3]),
    "y1": (functools.partial(mp.bessely, 1), WAVES[1::3]),
    "i0": (functools.partial(mp.besseli, 0), GROWTH),
    "i1": (functools.partial(mp.besseli, 1), GROWTH),
    "kv": (
        bessel_k,
        [
            *itertools.product([1e-9, 0.3, 0.5, -1.7, 5.5, 20.2], [1e-9, 0.4, 2, 2.01, 9, 690]),
            *[
                (0, 1),
                (0, 2.1),
                (1, 1.9),
                (1, 3),
                (4, 0.1),
                (3, 600),
                (0.1, 1e-300),
                (700.3, 800),
                (1900.5, 1500),
                (2100.5, 1500),
            ],
            *[(v, 0.6627434193491816 * v + gap) for v in (1e5, 1e16) for gap in (-300, 0, 300)],
        ],
    ),
}


@functools.cache
def exact(name):
    function, points = CASES[name]
    with mp.workdps(40):
        return np.array([float(function(*map(mp.mpf, point))) for point in points])


def evaluate(device, points, dtype=np.float64):
    """Each function at its points, in one job."""
    steps, arrays = {}, {}
    for name, rows in points.items():
        columns = {f"{name}_{i}": column for i, column in enumerate(np.array(rows, dtype).T)}
        steps[f"of_{name}"] = f"{name}({', '.join(columns)})"
        arrays |= columns
    results = device.compute(steps, **arrays)
    return {name: results[f"of_{name}"] for name in points}


def test_twelve_digits_in_the_tails(device):
    wrong = []
    for name, found in evaluate(device, {name: case[1] for name, case in CASES.items()}).items():
        points = np.array(CASES[name][1])
        size = np.maximum(abs(exact(name)), np.finfo(float).tiny)
        if name[0] in "jy":  # near a zero, the error is relative to the wave's height
            size = np.maximum(
                size, np.where(abs(points[:, 0]) > 1, abs(points[:, 0]) ** -0.5, 0) / 10
            )
        errors = abs(found - exact(name)) / size
        wrong += [(name, *points[i], errors[i]) for i in np.flatnonzero(~(errors < 1e-12))]
    assert not wrong, wrong


def test_single_precision(device):
    x = np.linspace(0.05, 0.95, 19, dtype=np.float32)
    points = {name: np.c_[(*[5 * x[::-1]] * (len(CASES[name][1][0]) - 1), x)] for name in CASES}
    for name, found in evaluate(device, points, np.float32).items():
        expected = getattr(special, name)(*widen(points[name]).T)
        assert_close(found, expected.astype(np.float32), name, 0.1)


def test_edges(device):
    edges = {
        "gamma": [(0, INF), (-0.0, -INF), (-2, NAN), (172, INF), (5, 24)],
        "gammainc": [(1, 0, 0), (0, 1, 1), (0, 0, NAN), (2, INF, 1), (INF, 2, 0), (-1, 1, NAN)],
        "gammaincc": [(1, 0, 1), (2, 1e308, 0), (1e308, 1e308, 0.5), (1e308, 1, 1), (1, -1, NAN)],
        "betainc": [(2, 3, 0, 0), (2, 3, 1, 1), (2, 3, 1.5, NAN), (-1, 3, 0.5, NAN)],
        "ndtr": [(-INF, 0), (INF, 1), (0, 0.5)],
        "ndtri": [(0, -INF), (1, INF), (0.5, 0), (-0.1, NAN), (1.1, NAN)],
        "log_ndtr": [(-INF, -INF), (INF, 0), (-1e200, -INF)],
        "stdtr": [(3, -INF, 0), (3, INF, 1), (3, 0, 0.5), (INF, 0, 0.5), (0, 1, NAN)],
        "expit": [(-INF, 0), (INF, 1), (-800, 0)],
        "j0": [(0, 1), (INF, 0)],
        "y0": [(0, -INF), (-1, NAN)],
        "i0": [(0, 1), (800, INF), (-INF, INF)],
        "i1": [(0, 0), (-800, -INF)],
        "kv": [(1, 0, INF), (1, INF, 0), (1, -1, NAN), (300, 1e-3, INF), (2, 1e300, 0)],
    }
    for rows in edges.values():
        good = rows[0][:-1]
        rows += [(*good[:i], NAN, *good[i + 1 :], NAN) for i in range(len(good))]
    points = {name: [row[:-1] for row in rows] for name, rows in edges.items()}
    for name, found in evaluate(device, points).items():
        assert_close(found, np.array([row[-1] for row in edges[name]], float), name)


@pytest.mark.parametrize("dtype", INEXACT)
def test_elementary_functions(device, dtype):
    rng = np.random.default_rng(2)
    x = random_array(rng, 300, dtype) * (10.0 ** rng.integers(-4, 3, 300)).astype(dtype)
    largest = np.finfo(dtype).max
    x[:9] = [0, 1, -1, 3, -3, 1 - 1e-7, 1e-30, 89, largest / 2]
    y = rng.permutation(x)
    real = x.dtype.kind == "f"
    y[:3] = [INF, -INF, NAN]
    if real:
        x[9:15] = [INF, -INF, NAN, 710, -710, -0.0]
        y[9:11] = x[9:11]
    expected = {f"{name}(x)": getattr(np, name)(widen(x)).astype(dtype) for name in ELEMENTARY}
    expected |= {
        "isinf(y)": np.isinf(y),
        "nan_to_num(y)": np.nan_to_num(y),
        "nan_to_num(y, nan=2, neginf=-5)": np.nan_to_num(y, nan=2, neginf=-5),
    }
    if real:
        expected |= {
            "hypot(x, y)": np.hypot(x, y),
            "logaddexp(abs(x), y)": np.logaddexp(abs(x), y),
            "logaddexp(y, y - 9)": np.logaddexp(y, y - 9),
            "deg2rad(x)": np.deg2rad(x),
            "rad2deg(x)": np.rad2deg(x),
        }
    results = device.compute({f"r{i}": text for i, text in enumerate(expected)}, x=x, y=y)
    for i, (text, value) in enumerate(expected.items()):
        assert_close(results[f"r{i}"], value, text)


def test_series_that_end_at_single_precision(device):
    rng = np.random.default_rng(5)
    a = 10 ** rng.uniform(-3, 4.5, 2000)
    pairs = np.c_[a, abs(a + 4 * (1 + a**0.5) * rng.standard_normal(a.size))].astype(np.float32)
    orders = np.c_[np.arange(2000) % 2, np.geomspace(0.5, 110, 2000)]
    orders[::3, 1] = np.geomspace(1e-30, 4, 667)
    points = {"gammainc": pairs, "gammaincc": pairs, "kv": orders.astype(np.float32)}
    for name, found in evaluate(device, points, np.float32).items():
        expected = getattr(special, name)(*widen(points[name]).T).astype(np.float32)
        np.testing.assert_array_max_ulp(found, expected, 5 if name == "kv" else 1)
