"""lstsq of matrices that are rank deficient, or only look so."""

import numpy as np
import pytest
from numerics import INEXACT, random_array, widen

LARGE = {"LAPIPE_ALGORITHM": "lstsq.large"}


def kahan(n):
    return (np.eye(n) - 0.4 * np.triu(np.ones((n, n)), 1)) * np.sqrt(0.84) ** np.arange(n)[:, None]


def shortest(a, b, rank):
    u, s, vh = np.linalg.svd(widen(a), full_matrices=False)
    return (vh[:rank].conj().T / s[:rank]) @ (u[:, :rank].conj().T @ b)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize(("rows", "columns"), [(60, 12), (12, 12), (12, 30)])
def test_the_shortest_solution(device, rows, columns, dtype):
    rng = np.random.default_rng(8)

    def of_rank(rank):
        wide = np.result_type(dtype, np.float64)
        return random_array(rng, (rows, rank), wide) @ random_array(rng, (rank, columns), wide)

    full = random_array(rng, (rows, columns), dtype)
    holed = full * np.outer(np.arange(rows) != 3, np.arange(columns) != 3)
    members = [
        (full, 12),
        (of_rank(7), 7),
        (of_rank(1), 1),
        (of_rank(5) * np.logspace(0, 2, columns), 5),
        (holed, 11),
        (np.ones((rows, columns)), 1),
        (np.zeros((rows, columns)), 0),
    ]
    a = np.stack([matrix for matrix, _ in members]).astype(dtype)
    b = random_array(rng, (len(a), rows, 2), dtype)
    done = device.run(device.formulas({"x": "lstsq(A, B)"}, A=a, B=b))
    assert "batch member [1] has rank 7 of 12" in done.stderr
    for k, (x, (_, rank)) in enumerate(zip(device.results()["x"], members, strict=True)):
        expected = shortest(a[k], b[k], rank)
        np.testing.assert_allclose(
            x, expected, atol=2000 * np.finfo(dtype).eps * abs(expected).max(), err_msg=str(k)
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_intercept_beside_all_the_levels_of_a_factor(device, dtype):
    rng = np.random.default_rng(9)
    levels = rng.integers(0, 4, 20000)[:, None] == np.arange(4)
    a = np.column_stack([np.ones(20000), levels, rng.standard_normal(20000)]).astype(dtype)
    b = (a @ np.arange(6) + rng.standard_normal(20000)).astype(dtype)
    done = device.run(device.formulas({"x": "lstsq(A, b)"}, A=a, b=b))
    assert "warning" in done.stderr and "has rank 5 of 6" in done.stderr
    expected = shortest(a, b, 5)
    np.testing.assert_allclose(device.results()["x"], expected, atol=5000 * np.finfo(dtype).eps)


def test_dependent_columns_that_were_centred(device):
    """Centring leaves rounding errors of the size of the means, which NumPy's cutoff allows."""
    rng = np.random.default_rng(11)
    a = rng.standard_normal((5000, 3)) + 100
    a[:, 2] = a[:, 0] + a[:, 1]
    a -= a.mean(axis=0)
    b = rng.standard_normal(5000)
    assert "rank 2 of 3" in device.run(device.formulas({"x": "lstsq(A, b)"}, A=a, b=b)).stderr
    np.testing.assert_allclose(device.results()["x"], shortest(a, b, 2), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_many_repeated_rows(device, dtype):
    rng = np.random.default_rng(12)
    a = np.eye(121)[rng.integers(0, 120, (20, 120))]
    a[..., 0] = 1
    a[..., -1] = 1 - a[..., 1:].sum(axis=-1)
    b = rng.standard_normal(120)
    found = device.compute({"x": "lstsq(A, b)"}, A=a.astype(dtype), b=b.astype(dtype))
    np.testing.assert_allclose(found["x"], np.linalg.pinv(a, 1e-10) @ b, atol=1e-3)


def test_the_units_of_a_column_do_not_count(device):
    u, v = np.random.default_rng(10).standard_normal((2, 50))
    b = 2 * u + 3 * v
    for columns, expected, rank in [
        ([1e20 * u, 1e-20 * v], [2e-20, 3e20], None),
        ([u, u, 1e-20 * v], [1, 1, 3e20], 2),
        ([u, u, 1e20 * v], [1, 1, 3e-20], 2),
        ([u, 1e-6 * u, v], [2, 2e-6, 3], 2),
    ]:
        done = device.run(device.formulas({"x": "lstsq(A, b)"}, A=np.column_stack(columns), b=b))
        assert f"has rank {rank}" in done.stderr if rank else "warning" not in done.stderr
        np.testing.assert_allclose(device.results()["x"], expected, rtol=1e-8)


def test_a_polynomial_of_degree_ten_keeps_its_digits(device):
    """The design of NIST's Filip problem, whose condition is 2e15 before scaling and 5e9 after."""
    a = np.vander(np.linspace(-8.78, -3.13, 82), 11, increasing=True)
    x = 1 / np.linalg.norm(a, axis=0)
    assert "warning" not in device.run(device.formulas({"x": "lstsq(A, b)"}, A=a, b=a @ x)).stderr
    np.testing.assert_allclose(device.results()["x"], x, rtol=1e-5)


def test_a_short_rank_without_a_small_pivot(device):
    n = 120
    a = kahan(n)
    done = device.run(device.formulas({"x": "lstsq(A, ones(120))"}, A=a))
    assert "has rank 119 of 120" in done.stderr
    expected = shortest(a, np.ones(n), 119)
    np.testing.assert_allclose(device.results()["x"], expected, atol=1e-8 * abs(expected).max())


@pytest.mark.parametrize("dtype", INEXACT[1:3])
@pytest.mark.parametrize("is_wide", [False, True])
def test_dependent_columns_where_the_svd_would_not_fit(lapipe, is_wide, dtype):
    rng = np.random.default_rng(13)
    a = random_array(rng, (4, 60, 12), dtype)
    a[1, :, 3], a[1, :, 7] = 0, 30 * a[1, :, 1] - a[1, :, 2]
    a[2] = a[2, :, :5] @ random_array(rng, (5, 12), dtype)
    a[3] = 0
    a = a.swapaxes(1, 2) if is_wide else a
    b = random_array(rng, (*a.shape[:2], 2), dtype)
    done = lapipe.run(lapipe.formulas({"x": "lstsq(A, B)"}, A=a, B=b), env=LARGE)
    assert "batch member [1] has rank 10 of 12" in done.stderr
    for k, (x, rank) in enumerate(zip(lapipe.results()["x"], (12, 10, 5, 0), strict=True)):
        expected = shortest(a[k], b[k], rank)
        assert abs(x - expected).max() <= 2000 * np.finfo(dtype).eps * abs(expected).max(), k


def test_without_the_svd_a_short_rank_needs_a_small_pivot(lapipe):
    job = lapipe.formulas({"x": "lstsq(A, ones(120))"}, A=kahan(120))
    message = lapipe.run(job, status=4, env=LARGE).stderr
    assert "no method that fits in memory" in message
    assert "up to 512 columns that depend" in message
    assert "spectrum" not in message


def test_the_summary_counts_fallbacks(lapipe):
    columns = np.random.default_rng(3).standard_normal((20, 2))
    steps = {"x": "lstsq(stack([A[:, 0], A[:, 0] + t * A[:, 1]], axis=1), A[:, 1])"}
    job = lapipe.formulas(steps, A=columns)
    assert "fallback" not in lapipe.run({**job, "params": {"t": 1}}).stderr
    done = lapipe.run({**job, "sweep": {"t": [1.0, 0.0, 2.0, 1e-30]}})
    assert "  fallback          2 times, first in step 'x'\n" in done.stderr
