"""Paddings, repetitions and reshapes, which a GPU computes within the programs that read them."""

import numpy as np
import pytest

FORMULAS = [
    "pad(X, ((1, 0), (2, 3)), constant_values=7)",
    "pad(2 * X + tril(X), 1)[::-1] - pad(X, 1, constant_values=X[0, 1])",
    "ravel(repeat(diff(pad(X, 1)), 2, axis=0) + tile(pad(X, 1)[:, 1:], (2, 1))) + X[0, 0]",
    "tile(X[:9] * 3, (4, 3)) + repeat(X[:36], 3, axis=1)",
    "repeat(X.T, 2, axis=1)",
    "roll(X * X + arange(601), (5, -2), axis=(0, 1))",
    "sum(roll(pad(X, 2), 3, axis=1) * pad(X, (4, 0)), axis=0)",
    "reshape(X - triu(X), (601, -1)) > X[1, 1]",
    "X[i] + (arange(601) - 300) // 7 * ((arange(601) - 300) % 11)",
    "cross(X[:, :3], X[:, 3:6])",
    "tile(reshape(X, (-1, 1, 601))[:20], (2, 3, 1))",
    "tile(X, (13, 1))",
    "tile(X, (11, 2))",
]


def inputs():
    rng = np.random.default_rng(0)
    return {"X": rng.integers(-99, 99, (343, 601)).astype(float), "i": rng.integers(-343, 343, 400)}


def assert_as_numpy(runner, formulas):
    arrays = inputs()
    steps = {f"r{i}": text for i, text in enumerate(formulas)}
    results = runner.compute(steps, **arrays)
    for name, text in steps.items():
        np.testing.assert_array_equal(results[name], eval(text, vars(np) | arrays), text)


@pytest.mark.parametrize("kind", ["emulator", "gpu"])
def test_results(request, kind):
    runner = request.getfixturevalue(kind)
    runner.environment["LAPIPE_EMULATE_MULTIPROCESSORS"] = "2"
    assert_as_numpy(runner, FORMULAS)


def test_kernel_for_long_rows(emulator):
    emulator.environment |= {"LAPIPE_EMULATE_MULTIPROCESSORS": "2", "LAPIPE_EMULATE_PROGRAMS": "1"}
    assert_as_numpy(emulator, ["repeat(pad(X[:170], 1), 2, axis=1) + (arange(1206) - 600) // 7"])


@pytest.mark.parametrize("formula", [FORMULAS[i] for i in (0, 2, 3, 5, 7, 9)])
def test_each_is_one_pass(emulator, formula):
    emulator.environment["LAPIPE_EMULATE_MULTIPROCESSORS"] = "2"
    plan = emulator.plan(emulator.formulas({"r": formula}, X=np.ones((1343, 601))))
    assert sum(task["kind"] == "compute" for task in plan["tasks"]) == 1
