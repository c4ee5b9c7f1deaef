"""Seeded random loops and conditionals against an interpreter in NumPy.

The numbers are small integers held in float64 and reduced modulo a prime, so the results are exact
in any order of evaluation, and a value that is overwritten too early cannot go unseen.
"""

import os
import random
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

JOBS = int(os.environ.get("LAPIPE_RANDOM_JOBS", "40"))

FORMULAS = {
    "M": [
        "{M}", "{M}.T", "{M}[::-1]", "({M} + {M}) % 7", "({M} @ {M}) % 7", "({M} * {i} + {v}) % 7",
        "put({M}, {i}, {v})", "put({M}.T, {i}, {v}).T", "reshape(reshape({M}, (2, -1)), A.shape)",
        "({M} if {c} else {M})", "concatenate([{M}[:2], {M}[2:]])", "(gemm({M}, {M}, {M}) % 7)",
        "full(A.shape, 2.0)", "eye(A.shape[0])",
    ],
    "v": [
        "{v}", "{M}[{i}]", "{M}[:, 1]", "({M} @ {v}) % 7", "({v} + {v}) % 7", "diagonal({M})",
        "sort({v})", "({v} if {c} else {v})", "sum({M}, axis=0) % 7", "put({v}, {i}, {i})",
        "round(eigvalsh(diag({v})))", "round(solve(diag({v} + 1), {v} * 0 + 840)) % 7",
    ],
    "i": [
        "{i}", "({i} + 1) % 4", "argmax({v}) % 4", "({i} if {c} else {i})",
        "astype(sum({v}), int64) % 4",
    ],
    "c": ["({i} < 2)", "(sum({v}) > 2.5 * A.shape[0])", "({i} == {i})"],
}  # fmt: skip


def put(array, index, values):
    changed = np.array(array)
    changed[index] = values
    return changed


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("reshape", "concatenate", "full", "eye", "diagonal")},
    **{name: getattr(np, name) for name in ("sort", "sum", "round", "diag", "argmax", "int64")},
    "solve": np.linalg.solve,
    "eigvalsh": np.linalg.eigvalsh,
    "astype": lambda value, dtype: dtype(value),
    "gemm": lambda a, b, c: a @ b + c,
    "put": put,
}


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.made = 0

    def expression(self, kind, names, depth=2):
        known = [name for name, its in names if its == kind]
        if kind != "c" and (depth <= 0 or self.random.random() < 0.25):
            return self.random.choice(known[-4:] if self.random.random() < 0.8 else known)
        parts = self.random.choice(FORMULAS[kind]).replace("}", "{").split("{")
        parts[1::2] = [f"({self.expression(part, names, depth - 1)})" for part in parts[1::2]]
        return "".join(parts)

    def fresh(self, count):
        self.made += count
        return [(f"n{self.made - i}", self.random.choice("MMvvi")) for i in range(count)]

    def steps(self, names, nesting):
        steps = {}
        for name, kind in self.fresh(self.random.randint(1, 3)):
            if nesting > 0 and self.random.random() < 0.3 * nesting:
                loop, members = self.loop(list(names), nesting - 1)
                steps[name] = {"loop": loop}
                names += [(f"{name}.{member}", its) for member, its in members]
            else:
                steps[name] = self.expression(kind, names)
                names.append((name, kind))
        return steps

    def loop(self, names, nesting):
        state = self.fresh(self.random.randint(1, 4))
        index = f"k{self.made}"
        loop = {"count": self.random.choice([0, 1, 2, 3, 3]), "index": index, "next": {}}
        loop["start"] = {name: self.expression(kind, names, 1) for name, kind in state}
        names += [(index, "i"), *state]
        loop["steps"] = self.steps(names, nesting)
        if self.random.random() < 0.5:
            loop |= {"until": self.expression("c", names), "must_converge": False}
        for name, kind in self.random.sample(state, len(state)):
            loop["next"][name] = self.expression(kind, names)
            if self.random.random() < 0.3:
                names.append((f"next.{name}", kind))
        loop["collect"] = {"rows": self.expression("v", names)}
        return loop, [*state, ("iterations", "i"), ("rows", "table")]


def run_steps(steps, values):
    for name, step in steps.items():
        is_loop = isinstance(step, dict)
        values[name] = run_loop(step["loop"], values) if is_loop else eval(step, values)


def run_loop(loop, outer):
    state = {name: eval(text, outer) for name, text in loop["start"].items()}
    rows = np.zeros((loop["count"], len(outer["u"])))
    for number in range(loop["count"] + 1):
        values = {**outer, **state, loop["index"]: number}
        values["next"] = types.SimpleNamespace(**vars(outer.get("next", types.SimpleNamespace())))
        run_steps(loop["steps"], values)
        if number == loop["count"] or eval(loop.get("until", "False"), values):
            break
        for name, text in loop["next"].items():
            setattr(values["next"], name, eval(text, values))
        rows[number] = eval(loop["collect"]["rows"], values)
        state = {name: getattr(values["next"], name) for name in state}
    return types.SimpleNamespace(**state, iterations=number, rows=rows)


def random_loops(runner, seed, size=4):
    """The job, its inputs and the names that it saves."""
    numbers = np.random.default_rng(seed)
    arrays = {
        "A": numbers.integers(7, size=(size, size)).astype(float),
        "u": numbers.integers(7, size=size).astype(float),
        "m": numbers.integers(4),
    }
    writer = Writer(seed)
    names = [("A", "M"), ("u", "v"), ("m", "i")]
    steps = {**writer.steps(names, 3), **writer.steps(names, 2)}
    saved = [name for name, _ in writer.random.sample(names[3:], (len(names) - 2) // 2)]
    job = {**runner.formulas(steps, **arrays), "functions": {"put(a, i, b)": "a.at[i].set(b)"}}
    job["output"]["save"] = saved
    return job, arrays, saved


# In job 641 a check alone ties an inner loop to the outer one.
@pytest.mark.parametrize("seed", sorted({*range(JOBS), 641}))
def test_a_random_job_with_loops(device, seed):
    job, arrays, saved = random_loops(device, seed)
    device.run(job, "--no-sync", "--repeat", 1)
    values = {**FUNCTIONS, **arrays}
    run_steps(job["steps"], values)
    found = device.results()
    for name in saved:
        assert_array_equal(found[name.replace(".", "/")], eval(name, values), name)
