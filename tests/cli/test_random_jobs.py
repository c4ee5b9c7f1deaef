"""Seeded random jobs against NumPy. $LAPIPE_RANDOM_JOBS sets how many.

Every value is a small whole number, so the comparison is exact whatever the order of the sums.
What is tested is the planner: fusion, views, layouts, overwriting in place and reuse of memory.
"""

import os

import numpy as np
import pytest

SIZES = [1, 2, 3, 17, 40]
STEPS = 40


class RandomJob:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.inputs = {f"x{i}": self.whole_numbers(self.shape()) for i in range(5)}
        self.values = dict(self.inputs)
        self.steps = {}
        makers = [self.elementwise] * 4 + [
            self.view,
            self.view,
            self.reduce,
            self.product,
            self.solve,
        ]
        while len(self.steps) < STEPS:
            made = self.pick(makers)(*self.operand())
            if made and made[1].size < 100_000 and made[1].ndim <= 4:
                self.add(*made)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self):
        sizes = [self.pick(SIZES), self.pick(SIZES[2:])]
        return tuple(self.pick(sizes) for _ in range(self.pick([1, 2, 2, 2, 3])))

    def whole_numbers(self, shape):
        return self.rng.integers(-3, 4, shape).astype(float)

    def add(self, text, value):
        if np.abs(value).max(initial=0) > 50:
            text, value = f"({text}) % 7", value % 7
        name = f"s{len(self.steps)}"
        self.steps[name], self.values[name] = text, np.asarray(value, float)

    def operand(self):
        names = list(self.values)
        name = self.pick(names[-4:] if self.rng.random() < 0.6 else names)
        value = self.values[name]
        if value.ndim >= 2 and self.rng.random() < 0.3:
            return f"{name}.T", np.swapaxes(value, -1, -2)
        return name, value

    def elementwise(self, a, x):
        b, y = self.operand()
        if x.ndim + y.ndim == 3 and 1 in x.shape + y.shape:
            return None  # a column against a vector is refused as ambiguous
        if any(
            m != n and 1 not in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False)
        ):
            b, y = "2", 2
        form = self.pick(
            ["{} + {}", "{} - 2 * {}", "{} * {}", "({} > {}) * 3.0", "-{0} * {0} + {1}"]
        )
        return form.format(a, b), np.asarray(eval(form.format("x", "y")))

    def view(self, a, x):
        if x.ndim == 0 or x.size == 0:
            return f"{a}[None]", x[None]
        parts = [self.pick([":", ":", "::-1", "1:", "::2", ":-1", "-1"]) for _ in x.shape]
        parts.insert(self.rng.integers(len(parts)), self.pick(["...", "...", "None"]))
        subscript = f"[{', '.join(parts)}]"
        return a + subscript, np.asarray(eval("x" + subscript))

    def reduce(self, a, x):
        if x.ndim == 0 or x.size == 0:
            return None
        function, axis = self.pick(["sum", "argmax"]), int(self.rng.integers(x.ndim))
        keep = self.pick([True, False])
        value = getattr(np, function)(x, axis=axis, keepdims=keep) * 1.0
        return f"{function}({a}, axis={axis}, keepdims={keep}) * 1.0", np.asarray(value)

    def product(self, a, x):
        if x.ndim < 2:
            return None
        b, y = self.operand()
        if y.ndim not in (1, 2) or y.shape[0] != x.shape[-1]:
            b, y = f"{a}.T", np.swapaxes(x, -1, -2)
        return f"{a} @ {b}", x @ y

    def solve(self, a, x):
        """With a unit bidiagonal matrix, whose factors and inverse are whole numbers."""
        if x.ndim != 2:
            return None
        n = x.shape[0]
        text, lower = f"(eye({n}) - eye({n}, k=-1))", np.eye(n) - np.eye(n, k=-1)
        form, matrix = self.pick(
            [
                (f"solve({text}[::-1], {a})", lower[::-1]),
                (f"solve({text}.T, {a}, assume=upper)", lower.T),
                (f"solve({text} @ {text}.T, {a}, assume=spd)", lower @ lower.T),
                (f"cho_solve(cholesky({text} @ {text}.T), {a})", lower @ lower.T),
            ]
        )
        return form, np.round(np.linalg.solve(matrix, x)) if x.size else x


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAPIPE_RANDOM_JOBS", "24"))))
def test_random_job(device, seed):
    made = RandomJob(seed)
    job = device.formulas(made.steps, **made.inputs)
    job["output"]["save"] = [name for name in made.steps if made.rng.random() < 0.25] or ["s0"]
    for name in made.inputs:
        if made.rng.random() < 0.4:
            job["inputs"][name] = {"file": "in.h5", "dataset": name, "order": "column"}
            made.inputs[name] = made.inputs[name].T
    device.data(**made.inputs)
    options = ["--repeat", 1]
    if seed % 2:
        # Just too little for the first plan, so that the one which reuses everything is tried.
        tight = ["--memory", device.plan(job)["peak_bytes"][0] - 1]
        fits = device("plan", device.job(job), "--backend", device.backend, *tight, status=None)
        options += tight if fits.status == 0 else []
    device.run(job, "--no-sync", *options)
    results = device.results()
    assert sorted(results) == sorted(job["output"]["save"])
    for name, result in results.items():
        assert result.shape == made.values[name].shape, made.steps[name]
        np.testing.assert_array_equal(result, made.values[name], err_msg=name)
