"""qr and lstsq of large matrices by panels that are factored by CholeskyQR2, and the fallback."""

import numpy as np
import pytest
from hard_matrices import hard_matrices, with_values
from numerics import INEXACT, THRESHOLD, random_array, widen
from test_hard_matrices import judge_qr, ratio

FORCED = {"LAPIPE_ALGORITHM": "qr.reconstructed"}


def factor_each(gpu, matrices):
    """Q and R of each matrix of a stack, and what the run printed."""
    loop = {"count": len(matrices), "index": "k", "steps": {"q, r": "qr(A[k])"}}
    job = gpu.formulas({"each": {"loop": {**loop, "collect": {"Q": "q", "R": "r"}}}}, A=matrices)
    job["output"]["save"] = {"Q": "each.Q", "R": "each.R"}
    done = gpu.run(job, "--no-sync", env=FORCED)
    found = gpu.results()
    return zip(found["Q"], found["R"], strict=True), done.stderr


@pytest.mark.parametrize("dtype", INEXACT)
def test_every_shape_has_lapacks_results(gpu, dtype):
    rng = np.random.default_rng(4)
    shapes = [(801, 801), (600, 600), (1001, 333), (301, 520), (40, 1), (2, 2), (1, 5)]
    arrays = {f"A{i}": random_array(rng, shape, dtype) for i, shape in enumerate(shapes)}
    arrays["B"] = random_array(rng, (1001, 3), dtype)
    steps = {f"q{i}, r{i}": f"qr(A{i})" for i in range(len(shapes))}
    job = gpu.formulas({**steps, "x": "lstsq(A2 * 2, B)"}, **arrays)
    job["output"]["save"] = [name for key in job["steps"] for name in key.split(", ")]
    done = gpu.run(job, "--no-sync", env=FORCED)
    found = gpu.results()
    for i, shape in enumerate(shapes):
        a, q, r = arrays[f"A{i}"], found[f"q{i}"], found[f"r{i}"]
        print(shape, ratio(judge_qr, a, [r, q]))
        assert ratio(judge_qr, a, [r, q]) < THRESHOLD, shape
        assert np.allclose(np.diag(r) / np.diag(np.linalg.qr(a)[1]), 1, atol=0.01), shape
    expected = np.linalg.lstsq(2 * widen(arrays["A2"]), arrays["B"], rcond=None)[0]
    assert abs(found["x"] - expected).max() < THRESHOLD * np.finfo(dtype).eps
    assert "fallback" not in done.stderr


@pytest.mark.parametrize("dtype", INEXACT)
def test_hard_matrices_keep_their_ratios_and_signs(gpu, dtype):
    rng = np.random.default_rng(7)
    rows, columns = 151, 150
    matrices = hard_matrices(rng, rows, columns, dtype, False)
    for power in (0.2, 0.4, 0.5, 0.6, 0.8, 1):
        values = float(np.finfo(dtype).eps) ** np.linspace(0, power, columns)
        matrices[power] = with_values(rng, values, rows, dtype, False).astype(dtype)
    matrices["upper"] = np.triu(random_array(rng, (rows, columns), dtype)) + 9 * np.eye(
        rows, columns, dtype=dtype
    )
    factors, printed = factor_each(gpu, np.stack(list(matrices.values())))
    for (name, a), (q, r) in zip(matrices.items(), factors, strict=True):
        print(name, ratio(judge_qr, a, [r, q]))
        assert ratio(judge_qr, a, [r, q]) < THRESHOLD, name
        if name in ("random", "graded", "upper", 0.2, 0.4):
            assert np.allclose(np.diag(r) / np.diag(np.linalg.qr(a)[1]), 1, atol=0.01), name
    assert "fallback" in printed


def test_a_loop_with_a_large_factorisation_keeps_its_graphs(gpu):
    matrices = random_array(np.random.default_rng(8), (3, 700, 600), np.float64)
    matrices[1, :, 5] = 0
    factors, printed = factor_each(gpu, matrices)
    assert "could not be captured" not in printed
    assert " 1 time," in printed
    for a, (q, r) in zip(matrices, factors, strict=True):
        assert ratio(judge_qr, a, [r, q]) < THRESHOLD
