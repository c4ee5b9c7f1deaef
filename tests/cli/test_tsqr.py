"""qr and lstsq of tall matrices, in blocks of rows."""

import numpy as np
import pytest
from hard_matrices import hard_matrices
from numerics import INEXACT, THRESHOLD, random_array
from test_hard_matrices import judge_qr, ratio

FORCED = {"LAPIPE_ALGORITHM": "qr.tsqr"}


def factorisations(plan):
    tasks = [task for task in plan["tasks"] if "body" not in task]
    return [task for task in tasks if task["op"] in ("geqrf", "geqr")]


def traffic(plan, op):
    return sum(task["bytes"] for task in plan["tasks"] if task["op"] == op)


@pytest.mark.parametrize("dtype", INEXACT)
def test_hard_matrices_keep_their_ratios(device, dtype):
    matrices = hard_matrices(np.random.default_rng(7), 145, 12, dtype, False)
    loop = {"count": len(matrices), "index": "k", "steps": {"q, r": "qr(A[k])"}}
    job = device.formulas(
        {"each": {"loop": {**loop, "collect": {"Q": "q", "R": "r"}}}},
        A=np.stack(list(matrices.values())),
    )
    job["output"]["save"] = {"Q": "each.Q", "R": "each.R"}
    device.run(job, env=FORCED)
    found = device.results()
    for (name, a), q, r in zip(matrices.items(), found["Q"], found["R"], strict=True):
        assert ratio(judge_qr, a, [r, q]) < THRESHOLD, name


@pytest.mark.parametrize(
    ("row", "value", "message"),
    [
        (3, np.nan, "the matrix holds NaN or Inf"),
        (40, np.inf, "the matrix holds NaN or Inf"),
        (slice(None), 1e308, "overflow"),
    ],
)
def test_faults_are_those_of_the_whole_matrix(lapipe, row, value, message):
    a = np.random.default_rng(1).standard_normal((41, 3))
    a[row, 1] = value
    job = lapipe.formulas({"x": "lstsq(A, A[:, 0])"}, A=a)
    assert message in lapipe.run(job, status=4, env=FORCED).stderr


FOUR, STREAMED = ("--devices", "0,0,0,0"), ("--memory", "48MiB")


@pytest.mark.parametrize("options", [(), FOUR, STREAMED], ids=["one", "four", "streamed"])
def test_it_is_chosen_for_several_devices_and_for_too_little_memory(device, options):
    rows, columns = 1_500_001, 32
    absent = {"file": "absent.h5", "dtype": "float64"}
    inputs = {
        "A": {**absent, "dataset": "A", "shape": [rows, columns]},
        "b": {**absent, "dataset": "b", "shape": [rows]},
    }
    output = {"file": "out.h5", "save": {"x": "lstsq(A, b)"}}
    plan = device.plan({"inputs": inputs, "output": output}, *options)
    # A single GPU gains from blocks too.
    has_blocks = bool(options) or device.backend == "cuda"
    assert all(("tsqr" in task["algorithm"]) == has_blocks for task in factorisations(plan))
    assert len({task["device"] for task in factorisations(plan)}) == len(plan["peak_bytes"])
    # A is read once, and Q is never stored.
    assert traffic(plan, "read") < 1.1 * rows * columns * 8
    assert traffic(plan, "spill") < 0.1 * rows * columns * 8


@pytest.mark.parametrize("options", [FOUR, STREAMED], ids=["four", "streamed"])
def test_it_is_right_on_several_devices_and_streamed(device, options):
    rng = np.random.default_rng(2)
    a, b = random_array(rng, (150_001, 32)), random_array(rng, 150_001)
    job = device.formulas({"x": "lstsq(A, b)"}, A=a, b=b)
    device.run(job, "--no-sync", *options, env=FORCED)
    np.testing.assert_allclose(device.results()["x"], np.linalg.solve(a.T @ a, a.T @ b), atol=1e-15)

    job["steps"], job["output"]["save"] = {"Q, R": "qr(A)"}, ["Q", "R"]
    device.run(job, "--force", "--no-sync", *options, env=FORCED)
    q, r = (device.results()[name] for name in "QR")
    assert judge_qr(a, np.triu(r), q) < THRESHOLD * 32 * np.finfo(float).eps
    np.testing.assert_allclose(r, np.linalg.qr(a, mode="r"), atol=1e-10)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_the_signs_are_lapacks(device, dtype):
    """A run may resume with another plan, and its factors must match the stored state."""
    a = random_array(np.random.default_rng(3), (500, 9), dtype)
    job = device.formulas({"Q, R": "qr(A)"}, A=a)
    job["output"]["save"] = ["Q"]
    device.run(job, env=FORCED)
    np.testing.assert_allclose(device.results()["Q"], np.linalg.qr(a)[0], atol=1e-13)
