"""Each kind of loop that a GPU puts around a scalar program, on the emulator and on a card."""

import numpy as np
import pytest


@pytest.mark.parametrize("kind", ["emulator", "gpu"])
def test_each_kind_of_loop(request, kind):
    runner = request.getfixturevalue(kind)
    runner.environment["LAPIPE_EMULATE_PROGRAMS"] = "1"
    rng = np.random.default_rng(0)
    x = rng.integers(-99, 99, 201_003).astype(np.float32)
    square, tall = rng.integers(-9, 9, (2, 75, 75)), rng.integers(-999, 999, (3001, 19)) / 2
    expected = {
        "3 * x": 3 * x,
        "square - 2 * square.T": square - 2 * square.swapaxes(1, 2),
        "argmax(tall, axis=0)": tall.argmax(0),
        "sum(tall, axis=1)": tall.sum(1),
    }
    steps = {f"r{i}": text for i, text in enumerate(expected)}
    results = runner.compute(steps, x=x, square=square, tall=tall)
    for name, text in steps.items():
        np.testing.assert_array_equal(results[name], expected[text], text)
