"""Single-precision products on the int8 tensor cores, and their guard."""

import numpy as np
import pytest
from numerics import random_array, widen

FORCED = {"LAPIPE_ALGORITHM": "gemm.modular"}
SINGLE = [np.float32, np.complex64]


def both_ways(gpu, steps, **arrays):
    """The results by the algorithm and by cuBLAS, and what the first run printed."""
    job = gpu.formulas(steps, **arrays)
    done = gpu.run(job, "--no-sync", "--force", env=FORCED)
    found = gpu.results()
    gpu.run(job, "--no-sync", "--force", "--no-rewrite")
    return found, gpu.results(), done.stderr


def factors(dtype, rows=701, inner=2501, columns=650):
    rng = np.random.default_rng(5)
    return rng, random_array(rng, (rows, inner), dtype), random_array(rng, (inner, columns), dtype)


def spread(rng, shape, decades):
    return (10 ** rng.uniform(-decades, decades, shape)).astype(np.float32)


def products_of(gpu, pairs):
    arrays = {
        f"{side}_{name}": pair[i] for name, pair in pairs.items() for i, side in enumerate("AB")
    }
    return both_ways(gpu, {name: f"A_{name} @ B_{name}" for name in pairs}, **arrays)


@pytest.mark.parametrize("dtype", SINGLE)
def test_the_error_is_no_larger_than_the_librarys(gpu, dtype):
    rng, a, b = factors(dtype, 1501, 2501, 1450)
    with_zeros = a.copy()
    with_zeros[::7] = 0
    pairs = {
        "normal": (a, b),
        "positive": (abs(a).astype(dtype), abs(b).astype(dtype)),
        "scaled": (a * spread(rng, (len(a), 1), 15), b * spread(rng, b.shape[1], 15)),
        "subnormal": (a * np.float32(1e-41), b * np.float32(1e37)),
        "with_zeros": (with_zeros, b),
    }
    found, library, printed = products_of(gpu, pairs)
    assert "fallback" not in printed
    for name, (left, right) in pairs.items():
        exact = widen(left) @ widen(right)
        sizes = abs(widen(left)) @ abs(widen(right)) + 1e-300
        own, theirs = (abs(each[name] - exact) / sizes for each in (found, library))
        print(name, own.mean(), theirs.mean(), own.max(), theirs.max())
        assert own.mean() <= theirs.mean(), name
        assert own.max() <= theirs.max(), name
        assert not np.array_equal(found[name], library[name]), name


@pytest.mark.parametrize("dtype", SINGLE)
def test_the_guard_leaves_other_data_to_the_library(gpu, dtype):
    rng, a, b = factors(dtype)
    scales = spread(rng, len(b), 6)
    with_nan, with_infinity = a.copy(), b.copy()
    with_nan[-1, -1], with_infinity[0, 3] = np.nan, np.inf
    pairs = {
        "inner_scales": (a * scales, b / scales[:, None]),
        "wide_range": (a * spread(rng, a.shape, 4), b * spread(rng, b.shape, 4)),
        "selection": (np.eye(*a.shape, dtype=dtype), b),
        "with_nan": (with_nan, b),
        "with_infinity": (a, with_infinity),
    }
    found, library, printed = products_of(gpu, pairs)
    for name, (left, right) in pairs.items():
        is_finite = np.isfinite(library[name])
        assert np.array_equal(np.isfinite(found[name]), is_finite), name
        with np.errstate(invalid="ignore"):
            bound = 30 * np.finfo(dtype).eps * (abs(left) @ abs(right))
            assert np.all((abs(found[name] - library[name]) <= bound)[is_finite]), name
    assert f"{len(pairs)} times" in printed


@pytest.mark.parametrize("dtype", SINGLE)
def test_integers_are_exact_in_every_layout_and_tile(gpu, dtype):
    rng = np.random.default_rng(1)

    def integers(*shape):
        return np.round(4 * random_array(rng, shape, dtype))

    a, b, c = integers(301, 1030), integers(1030, 259), integers(301, 259)
    long, deep = integers(12_400, 600), integers(130, 17_000)
    alpha = 2 - 1j if dtype == np.complex64 else 2
    cases = {
        "transposed": ("S.T @ T.H", a @ b),
        "conjugated": ("S.H @ B", a.conj() @ b),
        "sliced": ("A[3:, 1:] @ B[1:, :-2]", a[3:, 1:] @ b[1:, :-2]),
        "constant": (f"gemm(A, B, C, {alpha}, -3)", alpha * (a @ b) - 3 * c),
        "computed": ("gemm(A, B, C, C[0, 0], C[0, 1])", c[0, 0] * (a @ b) + c[0, 1] * c),
        "batch": (
            "reshape(A[:300], (3, 100, 1030)) @ reshape(T[:258], (3, 86, 1030)).T",
            a[:300].reshape(3, 100, -1) @ b.T.conj()[:258].reshape(3, 86, -1).swapaxes(1, 2),
        ),
        "tall": ("L @ B[:600]", long @ b[:600]),
        "wide": ("A[:, :600] @ L.T", a[:, :600] @ long.T),
        "deep": (
            "gemm(D, D[2:].T, C[:130, :128], 2, 3)",
            2 * deep @ deep[2:].T + 3 * c[:130, :128],
        ),
    }
    steps = {name: formula for name, (formula, _) in cases.items()}
    job = gpu.formulas(steps, A=a, B=b, C=c, S=a.T.copy(), T=b.T.conj(), L=long, D=deep)
    gpu.run(job, "--no-sync", env=FORCED)
    found = gpu.results()
    for name, (_, expected) in cases.items():
        assert np.array_equal(found[name], expected), name


@pytest.mark.parametrize("environment", [{}, {"LAPIPE_NO_GRAPHS": "1"}])
def test_each_iteration_and_point_takes_its_own_way(gpu, environment):
    rng = np.random.default_rng(2)
    a = np.round(4 * random_array(rng, (2, 300, 2000), np.float32))
    a[1] = np.eye(300, 2000)
    b = np.round(4 * random_array(rng, (2000, 200), np.float32))
    loop = {
        "count": 4,
        "index": "k",
        "steps": {"p": "abs(s * A[k % 2]) @ B"},
        "collect": {"P": "p"},
    }
    job = gpu.formulas({"each": {"loop": loop}}, A=a, B=b)
    job["output"]["save"] = {"P": "each.P"}
    job |= {"params": {"s": 1}, "sweep": {"s": [1, 2]}}
    done = gpu.run(job, "--no-sync", env=FORCED | environment)
    assert np.array_equal(gpu.results()["P"], [abs(s * a[[0, 1, 0, 1]]) @ b for s in (1, 2)])
    assert "4 times" in done.stderr
    assert "could not be captured" not in done.stderr
