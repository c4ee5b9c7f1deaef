"""The GPU's kernels for qr and lstsq of small matrices, on the emulator and on a card.

With $LAPIPE_HARD_SIZES, such as "5 60 300", a card also runs every shape with those sides.
"""

import itertools
import os

import numpy as np
import pytest
from hard_matrices import hard_matrices
from numerics import INEXACT, THRESHOLD, adjoint, conditioned, random_array, widen
from test_hard_matrices import judge_qr, ratio
from together import run_together


def check_factors(rows, columns, dtype, every=1):
    rng = np.random.default_rng(rows)
    made = hard_matrices(rng, max(rows, columns), min(rows, columns), dtype, False)
    made = dict(list(made.items())[::every])
    # A wide matrix is stored as its adjoint, and its last columns may be too large for R.
    made = {name: a for name, a in made.items() if rows >= columns or name != "near overflow"}
    stored = np.stack(list(made.values()))
    found = yield {"Q, R": "qr(A)" if rows >= columns else "qr(A.H)"}, {"A": stored}, "geqr:"
    matrices = stored if rows >= columns else adjoint(stored)
    for name, a, q, r in zip(made, matrices, found["Q"], found["R"], strict=True):
        assert np.array_equal(r, np.triu(r)), name
        assert ratio(judge_qr, a, [r, q]) < THRESHOLD, name
    # The signs are LAPACK's.
    expected = np.linalg.qr(widen(matrices[0]))[0]
    np.testing.assert_allclose(found["Q"][0], expected, atol=np.sqrt(np.finfo(dtype).eps))


def check_fits(rows, columns, sides, dtype):
    """Members at all scales, an ill-conditioned one, and two of short rank."""
    rng = np.random.default_rng(columns)
    info, size = np.finfo(dtype), min(rows, columns)
    a, b = (random_array(rng, (7, rows, width), dtype) for width in (columns, sides))
    tall = conditioned(rng, (size, size), dtype, 100)
    a[1] = a[1] @ tall if rows >= columns else tall @ a[1]
    a[2] = a[2, :, :1] * a[2, :1]
    a[3] = 0
    expected = np.linalg.pinv(widen(a), 100 * info.eps) @ widen(b)
    scales = np.ones((7, 1, 1), info.dtype)
    scales[4:6, 0, 0] = 2.0 ** (info.maxexp - 12), info.tiny / info.eps
    found = yield {"x": "lstsq(A, B)"}, {"A": a * scales, "B": b * scales}, "(gels|geqr):"
    for k, (x, wanted) in enumerate(zip(found["x"], expected, strict=True)):
        condition = 1 if k in (2, 3) else np.linalg.cond(widen(a[k]))
        bound = THRESHOLD * info.eps * condition * np.sqrt(rows) * abs(wanted).max()
        assert abs(x - wanted).max() <= bound, k


def test_on_the_emulator(emulator):
    emulator.environment["LAPIPE_ALGORITHM"] = "qr.small"
    checks = [check_factors(19, 5, np.float32), check_factors(520, 17, np.complex128, every=12)]
    printed = run_together(emulator, [*checks, check_fits(21, 6, 2, np.float64)])
    assert "batch member [2] has rank 1 of 6" in printed


SAMPLES = [
    [(check_factors, 3, 3, np.float64), (check_factors, 40, 150, np.float32)],
    [(check_factors, 300, 70, np.complex64), (check_factors, 5003, 4, np.complex128)],
    [(check_fits, 50, 5, 1, np.float32), (check_fits, 700, 5, 3, np.float32)],
]
SIZES = [int(size) for size in os.environ.get("LAPIPE_HARD_SIZES", "").split()]
for i, shape in enumerate(itertools.product(SIZES, SIZES)):
    SAMPLES.append(
        [(check_factors, *shape, INEXACT[i % 4]), (check_fits, *shape, 2, INEXACT[i % 3])]
    )


@pytest.mark.parametrize("index", range(len(SAMPLES)))
def test_on_cuda(gpu, index):
    run_together(gpu, [check(*arguments) for check, *arguments in SAMPLES[index]])


def test_only_the_members_that_are_not_finite_fail(emulator):
    a = random_array(np.random.default_rng(0), (25, 19, 5), np.float32)
    a[7, 18, 4], a[24, 0, 0] = np.inf, np.nan
    job = emulator.formulas({"Q, R": "qr(A, on_fail=nan)"}, A=a)
    job["output"]["save"] = ["Q"]
    emulator.run(job, "--no-sync")
    assert list(np.flatnonzero(np.isnan(emulator.results()["Q"]).any(axis=(1, 2)))) == [7, 24]
