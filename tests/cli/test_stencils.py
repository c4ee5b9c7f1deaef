"""Stencils, updates and concatenations of arrays so large that the planner spares their copies."""

import json

import numpy as np
import pytest


@pytest.fixture
def device(request):
    """Some of these plans are made only for a GPU."""
    return request.getfixturevalue(
        {"cpu": "lapipe", "emulated": "emulator", "cuda": "gpu"}[request.param]
    )


def at(array, index, values):
    array = array.copy()
    array[index] = values
    return array


NAMES = {
    **{
        name: getattr(np, name)
        for name in ("roll", "concatenate", "stack", "conj", "reshape", "arange")
    },
    "at": at,
    "s": np.s_,
}
AROUND = "roll(u, 1, axis=0) + roll(u, -2, axis=0) + roll(u, k, axis=1)"
UP = "roll(u, 1, axis=0)"
INSIDE = "u[2:, 1:-1] - u[:-2, 1:-1] + u[1:-1, 2:]"

# The next u and v. `at(a, s[...], b)` stands for `a.at[...].set(b)`.
LOOPS = {
    "rolls": (f"({AROUND}) % 11", "v"),
    "slices": (f"at(u, s[1:-1, 1:-1], ({INSIDE} + k) % 11)", "v"),
    "one_side": ("at(u, s[3:, :-2], (u[:-3, 2:] + v[3:, 2:]) % 11)", "v + 1"),
    "corners": (f"(roll(u, (1, -1), axis=(0, 1)) + roll({UP}, 1, axis=1) - {UP}) % 11", "v"),
    "leapfrog": (f"({AROUND} - v) % 11", "u"),
    "joined": ("concatenate([u[-1:], (u[2:] + v[:-2]) % 11, u[:1]])", "v"),
    "swapped": ("v.T", "(u + k) % 11"),
    "product": ("(u @ v) % 11", "v"),
}


def as_job(formula):
    if not formula.startswith("at("):
        return formula
    base, rest = formula[3:].split(", s[", 1)
    return f"({base}).at[" + rest.replace("], ", "].set(", 1)


def loop_job(runner, count, last, start):
    steps = {}
    for name, (u, v) in LOOPS.items():
        loop = {"count": count, "index": "k", "start": {"u": "U", "v": "V"}}
        loop |= {"next": {"u": as_job(u), "v": v}, "collect": {"row": "u[k] + v[0]"}}
        steps[name] = {"loop": loop | ({} if last == count else {"until": f"k == {last}"})}
    saved = {f"{name}_{part}": f"{name}.{part}" for name in LOOPS for part in ("u", "v", "row")}
    job = runner.formulas(steps | saved, **start)
    job["output"]["save"] = list(saved)
    return job


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(0, 11, shape).astype(float)


@pytest.mark.parametrize(
    ("device", "count", "last", "options"),
    [
        ("cpu", 4, 4, ()),
        ("cpu", 17, 4, ()),
        ("cpu", 5, 5, ("--devices", "0,0")),
        ("cpu", 5, 5, ("--memory", "4MiB")),
        ("emulated", 7, 7, ()),
        ("emulated", 17, 5, ()),
        ("cuda", 7, 7, ()),
    ],
    indirect=["device"],
    ids=str,
)
def test_loops(device, count, last, options):
    start = dict(zip("UV", whole_numbers(2, 201, 201), strict=True))
    device.run(loop_job(device, count, last, start), "--no-sync", *options)
    results = device.results()
    for name, formulas in LOOPS.items():
        u, v = start.values()
        assert not results[f"{name}_row"][last:].any()
        for k in range(last):
            np.testing.assert_array_equal(results[f"{name}_row"][k], u[k] + v[0], name)
            u, v = (eval(formula, NAMES, {"u": u, "v": v, "k": k}) for formula in formulas)
        np.testing.assert_array_equal(results[f"{name}_u"], u, name)
        np.testing.assert_array_equal(results[f"{name}_v"], v, name)


def gpu_tasks(runner, job):
    done = runner("plan", runner.job(job), "--machine", "h100x1", "--format", "json")
    return json.loads(done.stdout)["tasks"]


@pytest.mark.parametrize(
    ("name", "ending"),
    [(name, {}) for name in ("rolls", "slices", "corners", "leapfrog", "joined")]
    + [(name, {"until": "u[0, 0] < 0"}) for name in ("rolls", "slices")],
    ids=str,
)
def test_a_stencil_passes_over_its_array_once_in_a_step(lapipe, name, ending):
    u, v = LOOPS[name]
    start = {"u": "rand((900, 900), seed=1)", "v": "rand((900, 900), seed=2)"}
    loop = {"count": 20, "index": "k", "start": start, "next": {"u": as_job(u), "v": v}}
    job = {
        "steps": {"run": {"loop": loop | ending}},
        "output": {"file": "out.h5", "save": {"u": "run.u"}},
    }
    tasks = gpu_tasks(lapipe, job)
    assert len([task for task in tasks if "body" in task and task["bytes"] > 1e6]) == 2


# With the number of large tasks on a GPU.
FORMULAS = {
    "concatenate([2 * A, A[::-1] + 1])": 2,
    "concatenate([A, 2 * A[:, 1:], conj(A[:, :1])], axis=1)": 1,
    "concatenate([roll(A, 1, axis=0), A], axis=1)": 1,
    "roll(reshape(A, (100, 200, 8)), (3, -1, 2), axis=(0, 1, 2))": 1,
    "roll(A, 7, axis=0)[::-1].T[arange(8) // 3]": 1,
    "stack([A + 1, (A * A)[::-1], A], axis=2)": 2,
    "stack([A.T + 1, (2 * A).T])": 2,
    "at(A, s[1:-1, 1:], 2 * A[2:, :-1])": 1,
    "at(A + 1, s[::2], A[::2] - A[1::2])": 2,
    "at(A, s[:9000], A[1:9001] + 1)": 2,
}


@pytest.mark.parametrize(
    ("device", "dtype"),
    [("cpu", np.complex128), ("emulated", np.complex128), ("cuda", np.float32)],
    indirect=["device"],
)
def test_parts_are_computed_in_place(device, dtype):
    a = (whole_numbers(20_000, 8) * (1 + 2j if dtype == np.complex128 else 1)).astype(dtype)
    steps = {f"r{i}": as_job(formula) for i, formula in enumerate(FORMULAS)}
    # Each has an input of its own, which it may overwrite.
    steps = {name: text.replace("A", f"A{name}") for name, text in steps.items()}
    results = device.compute(steps, **{f"A{name}": a for name in steps})
    for name, formula in zip(steps, FORMULAS, strict=True):
        np.testing.assert_array_equal(results[name], eval(formula, NAMES, {"A": a}), formula)


@pytest.mark.parametrize("formula", FORMULAS)
def test_parts_are_not_copied(lapipe, formula):
    tasks = gpu_tasks(lapipe, lapipe.formulas({"r": as_job(formula)}, A=whole_numbers(20_000, 8)))
    large = [task for task in tasks if task["kind"] == "compute" and task["bytes"] > 1e5]
    assert len(large) == FORMULAS[formula]
