"""Loops: what they compute, how they end, and what their plans look like."""

import os
import pty
import re
import select
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(4)


def loop_job(runner, loop, save, steps=None, **arrays):
    """A job with the loop `it`, which saves the expressions in `save` under their own names."""
    job = runner.formulas({"it": {"loop": loop}, **(steps or {})}, **arrays)
    job["output"]["save"] = save if isinstance(save, dict) else [f"it.{name}" for name in save]
    return job


def run_loop(runner, loop, save, steps=None, **arrays):
    done = runner.run(loop_job(runner, loop, save, steps, **arrays), "--no-sync")
    assert "warning" not in done.stderr
    return {path.removeprefix("it/"): value for path, value in runner.results().items()}


def record(runner):
    with h5py.File(runner.folder / "out.h5") as file:
        return dict(file["lapipe"].attrs), file["lapipe/timing"][()]


def tasks_in_body(plan, index=0):
    body = plan["bodies"][index]
    return plan["tasks"][body["begin"] + 1 : body["end"]]


def spd(size):
    factor = RNG.normal(size=(size, size))
    return factor @ factor.T + size * np.eye(size)


CG = {
    "start": {"x": "zeros_like(b)", "r": "b", "p": "b"},
    "steps": {"Ap": "A @ p", "a": "dot(r, r) / dot(p, Ap)"},
    "next": {
        "x": "x + a * p",
        "r": "r - a * Ap",
        "p": "next.r + dot(next.r, next.r) / dot(r, r) * p",
    },
    "until": "norm(r) <= 1e-10 * norm(b)",
    "count": 200,
    "index": "k",
    "collect": {"residual": "norm(next.r)", "number": "k + 1"},
}


def test_conjugate_gradients(device):
    matrix, right = spd(40), RNG.normal(size=40)
    names = ["x", "residual", "number", "iterations", "converged"]
    found = run_loop(device, CG, names, A=matrix, b=right)
    passes = found["iterations"]
    assert_allclose(found["x"], np.linalg.solve(matrix, right), rtol=0, atol=1e-10)
    assert found["converged"]
    limit = 1e-10 * np.linalg.norm(right)
    assert found["residual"][passes - 1] <= limit < found["residual"][passes - 2]
    assert_array_equal(found["number"], np.r_[1 : passes + 1, np.zeros(200 - passes)])


def test_a_kalman_filter(device):
    move, see, seen = RNG.normal(size=(4, 4)) / 3, RNG.normal(size=(2, 4)), RNG.normal(size=(50, 2))
    loop = {
        "count": "Z.shape[0]",
        "index": "k",
        "start": {"x": "zeros(4)", "P": "eye(4)"},
        "steps": {
            "Pp": "F @ P @ F.T + 0.01 * eye(4)",
            "K": "solve(H @ Pp @ H.T + 0.1 * eye(2), H @ Pp, assume=spd).T",
        },
        "next": {"x": "F @ x + K @ (Z[k] - H @ F @ x)", "P": "Pp - K @ H @ Pp"},
        "collect": {"track": "next.x"},
    }
    found = run_loop(device, loop, ["track", "P"], F=move, H=see, Z=seen)
    state, spread, track = np.zeros(4), np.eye(4), []
    for row in seen:
        ahead = move @ spread @ move.T + 0.01 * np.eye(4)
        gain = np.linalg.solve(see @ ahead @ see.T + 0.1 * np.eye(2), see @ ahead).T
        state = move @ state + gain @ (row - see @ move @ state)
        spread = ahead - gain @ see @ ahead
        track.append(state)
    assert_allclose(found["track"], track, rtol=0, atol=1e-12)
    assert_allclose(found["P"], spread, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("count", "limit", "passes", "converged"),
    [(9, 0, 0, True), (9, 3, 3, True), (3, 3, 3, True), (2, 3, 2, False), (0, 3, 0, False)],
)
def test_until_is_tested_before_each_pass_and_after_the_last(
    device, count, limit, passes, converged
):
    loop = {
        "count": count,
        "start": {"x": "n * 0"},
        "steps": {"twice": "2 * x"},
        "next": {"x": "twice // 2 + 1"},
        "until": "twice >= 2 * n",
        "must_converge": False,
        "collect": {"seen": "twice + 1"},
    }
    found = run_loop(device, loop, ["x", "iterations", "converged", "seen"], n=limit)
    assert (found["x"], found["iterations"], found["converged"]) == (passes, passes, converged)
    assert_array_equal(found["seen"], [2 * k + 1 if k < passes else 0 for k in range(count)])


def test_not_converging_is_a_failed_assertion(device):
    loop = {"count": 5, "start": {"x": 0}, "next": {"x": "x + 1"}, "until": "x > 9"}
    done = device.run(loop_job(device, loop, ["x"]), status=4)
    assert "step 'it': the loop did not converge in 5 iterations" in done.stderr
    assert not (device.folder / "out.h5").exists()
    assert device.results("out.h5.failed")["it/x"] == 5


@pytest.mark.parametrize(
    "until",
    [
        "gap < 0",
        "~(gap >= 0)",
        "small",
        "all(gap * ones(3) < 0)",
        "below(gap, 0)",
        "mean(gap * ones(3) >= 0) < 0.1",
        "~any(stack([gap >= 0, gap > 1]))",
    ],
)
def test_nan_in_until_fails_and_names_the_pass(device, until):
    loop = {
        "count": 1000,
        "start": {"x": 2.5},
        "steps": {"gap": "sqrt(x)", "small": "gap < 0"},
        "next": {"x": "x - 1"},
        "until": until,
    }
    job = {**loop_job(device, loop, ["x"]), "functions": {"below(a, b)": "a < b"}}
    done = device.run(job, status=4)
    assert "'until' compares NaN" in done.stderr
    assert "in iteration 3 (from 0) of 'it'" in done.stderr
    assert not list(device.folder.glob("out.h5*"))


@pytest.mark.parametrize("until", ["true if k >= 4 else large", "done"])
def test_a_step_on_the_side_that_until_does_not_take_is_not_computed(device, until):
    loop = {
        "count": 10,
        "index": "k",
        "start": {"x": 0},
        "steps": {"e": "v[k]", "large": "e > n"},
        "next": {"x": "x + e"},
        "until": until,
    }
    if until == "done":
        loop["steps"]["done"] = "true if k >= 4 else large"
    for limit, total in [(100, 10), (2.5, 3), (0, 0)]:
        assert run_loop(device, loop, ["x"], v=[1.0, 2, 3, 4], n=limit)["x"] == total


def test_nan_that_until_does_not_compare_is_ordinary(device):
    loop = {
        "count": 20,
        "index": "k",
        "start": {"accepted": 0},
        "next": {"accepted": "accepted + (sqrt(k - 3.0) >= 0)"},
        "until": "accepted >= n",
    }
    found = run_loop(device, loop, ["iterations"], {"n": "sum(y > 0)"}, y=[1, np.nan, 1])
    assert found["iterations"] == 5


def test_a_failed_factorisation_stops_the_loop_and_names_the_pass(device):
    loop = {
        "count": 10**12,
        "index": "k",
        "start": {"x": "b"},
        "steps": {"y": "solve(A * (4000 - k), x, assume=spd)"},
        "next": {"x": "y / norm(y)"},
    }
    done = device.run(loop_job(device, loop, ["x"], A=spd(3), b=np.ones(3)), status=4)
    assert "step 'it.y': solve failed: the matrix is not positive definite" in done.stderr
    assert "in iteration 4000 (from 0) of 'it'" in done.stderr


def test_an_index_out_of_range_names_the_passes_of_both_loops(device):
    inner = {"count": 3, "index": "j", "start": {"t": "s"}, "next": {"t": "t + v[3 * k + j]"}}
    loop = {
        "count": 9,
        "index": "k",
        "start": {"s": 0},
        "steps": {"row": {"loop": inner}},
        "next": {"s": "row.t"},
    }
    done = device.run(loop_job(device, loop, ["s"], v=np.ones(7)), status=4)
    assert "out of range" in done.stderr
    assert "in iteration 1 (from 0) of 'it.row', in iteration 2 of 'it'" in done.stderr


def test_a_warning_names_its_first_pass_and_the_loop_goes_on(device):
    loop = {
        "count": 6,
        "index": "k",
        "collect": {"x": "solve(eye(2) * ((k - 2) * (k - 4)), ones(2), on_fail=nan)[0]"},
    }
    done = device.run(loop_job(device, loop, ["x"]))
    assert "gave NaN, first in iteration 2 (from 0) of 'it'" in done.stderr
    assert_allclose(device.results()["it/x"], [1 / 8, 1 / 3, np.nan, -1, np.nan, 1 / 3])


@pytest.mark.parametrize(("first", "status"), [(5, 0), (0, 4)])
def test_invariant_work_is_hoisted_and_fails_only_if_a_pass_runs(device, first, status):
    loop = {
        "count": 10**12,
        "start": {"x": "b"},
        "next": {"x": "solve(A @ A, x)"},
        "until": "x[0] > 4",
    }
    job = loop_job(device, loop, ["x"], A=np.zeros((3, 3)), b=np.full(3, float(first)))
    inside = [task["op"] for task in tasks_in_body(device.plan(job, "--no-rewrite"))]
    assert "getrf" not in inside
    assert "gemm" not in inside
    done = device.run(job, status=status)
    assert ("is singular" in done.stderr) == (status == 4)


def test_nested_loops_with_hidden_names_and_functions(device):
    inner = {
        "count": 10,
        "index": "j",
        "start": {"x": "x", "n": 0},
        "next": {"x": "shifted(x) + k", "n": "n + 1"},
        "until": "j > k",
        "collect": {"js": "j + next.y"},
    }
    loop = {
        "count": 4,
        "index": "k",
        "start": {"x": "v", "y": 0},
        "steps": {"inner": {"loop": inner}, "c": 100},
        "next": {"x": "inner.x + c", "y": "y + 1"},
        "collect": {"n": "inner.iterations + inner.n", "js": "inner.js"},
    }
    job = loop_job(device, loop, ["x", "n", "js"], {"c": "0.5"}, v=np.arange(3.0))
    device.run({**job, "functions": {"shifted(a)": "a + c"}})
    found = device.results()
    total = sum((k + 1) * (0.5 + k) + 100 for k in range(4))
    assert_array_equal(found["it/x"], np.arange(3.0) + total)
    assert_array_equal(found["it/n"], [2, 4, 6, 8])
    assert_array_equal(
        found["it/js"], [[(j + k + 1) * (j <= k) for j in range(10)] for k in range(4)]
    )


def test_all_of_the_state_changes_at_once(device):
    first, second = RNG.normal(size=(2, 5, 5))
    loop = {
        "count": 3,
        "start": {"a": "A", "b": "B", "c": "A", "d": "B", "e": "A", "stays": "B"},
        "next": {"a": "b", "b": "a", "c": "c.T", "d": "d[::-1] + c", "e": "next.d"},
    }
    found = run_loop(device, loop, list(loop["start"]), A=first, B=second)
    a, b, c, d = first, second, first, second
    for _ in range(3):
        a, b, c, d = b, a, c.T, d[::-1] + c
    for name, expected in {"a": a, "b": b, "c": c, "d": d, "e": d, "stays": second}.items():
        assert_array_equal(found[name], expected, name)


@pytest.mark.parametrize(
    ("start", "change", "dtype"),
    [
        ("zeros(3)", "x + v", np.float32),
        ("zeros(3)", "x + v * 1j", np.complex64),
        ("0", "x + 0.5", np.float64),
        ("0", "x + sum(v)", np.float32),
        ("zeros(3)", "argsort(v + x)", np.int64),
        ("full(3, 0.5)", "argsort(v + x)", np.float64),
        ("zeros(3)", "x + y", np.float32),
        ("astype(v, float64)", "v", np.float64),
    ],
)
def test_a_weak_start_takes_the_type_that_next_gives_it(lapipe, start, change, dtype):
    loop = {"count": 2, "start": {"x": start, "y": "zeros(3)"}, "next": {"x": change, "y": "v"}}
    assert run_loop(lapipe, loop, ["x"], v=np.ones(3, np.float32))["x"].dtype == dtype


@pytest.mark.parametrize(
    "update",
    [
        "V.at[j].set(w)",
        "V.at[:, j].set(w)",
        "V.at[j].add(w)",
        "V.at[j, :5].set(w[:5]).at[:, j + 1].set(w)",
        "V.at[j, j + 1].set(w[0])",
        "V.at[2 * j : 2 * j + 2].set(w)",
        "V.at[j].set(w) if j % 2 == 0 else V",
        "V.at[j].set(w) if j % 2 == 0 else V.at[j].add(-w)",
    ],
)
def test_a_part_of_the_state_is_updated_in_place(device, update):
    start = RNG.normal(size=(300, 300))
    loop = {
        "count": 4,
        "index": "j",
        "start": {"V": "A", "s": 0},
        "steps": {"w": "V[j + 1] * 2"},
        "next": {"V": update, "s": "s + sum(V[j] - next.V[j + 2] * 0)"},
    }
    job = loop_job(device, loop, ["V", "s"], A=start)
    plan = device.plan(job)
    assert sum(task["bytes"] for task in tasks_in_body(plan)) < start.nbytes / 10
    assert plan["peak_bytes"][0] < 1.2 * start.nbytes or ":, j" in update
    device.run(job)

    class Array(np.ndarray):
        at = property(lambda self: Place(self, None))

    class Place:
        def __init__(self, array, index):
            self.array, self.index = array, index

        def __getitem__(self, index):
            return Place(self.array, index)

        def set(self, values):
            changed = self.array.copy()
            changed[self.index] = values
            return changed

        def add(self, values):
            return self.set(self.array[self.index] + values)

    state, total = start.view(Array), 0
    for j in range(4):
        total += float(state[j].sum())
        state = eval(update, {"V": state, "j": j, "w": state[j + 1] * 2})
    assert_array_equal(device.results()["it/V"], state)
    assert_allclose(device.results()["it/s"], total, rtol=1e-12)


def test_nothing_grows_with_the_count(device):
    sizes = []
    for count in (3, 3000):
        loop = {"count": count, "start": {"x": "b"}, "next": {"x": "A @ x / norm(x)"}}
        job = loop_job(device, loop, ["x"], A=spd(8), b=np.ones(8))
        plan = device.plan(job)
        device.run(job)
        attributes, timing = record(device)
        assert timing["flops"].sum() == plan["flops"]
        sizes.append(
            (len(plan["tasks"]), plan["peak_bytes"], len(timing), attributes["graph_launches"])
        )
    assert sizes[0] == sizes[1]


IN_A_BODY = {
    "solve(M, A)": True,
    "cholesky(M)": True,
    "lstsq(M, A)": False,
    "inv(stack([M, A]))[0]": True,
    "cho_solve(cholesky(stack([M, A])), stack([A, M]))[0]": True,
    "expm(M / 100)": True,
    "sort(M) + cumsum(M, axis=0)": True,
    "M.at[argsort(M[0])].add(A)": True,
    "syrk(M) + symm(M, A) + trmm(M, A)": True,
    "pinv(M)": False,
    "M + eigvalsh(M)": False,
}


@pytest.mark.parametrize("size", [6, 600])
@pytest.mark.parametrize(("formula", "captured"), IN_A_BODY.items())
def test_each_kind_of_call_gives_in_a_body_what_it_gives_outside(device, formula, captured, size):
    if size > 100 and device.backend == "cpu":
        pytest.skip("the sizes differ only in the GPU libraries' choice of routine")
    loop = {
        "count": 3,
        "index": "k",
        "steps": {"M": "A + k * eye(A.shape[0])"},
        "collect": {"y": formula},
    }
    save = {"inside": "it.y[2]", "outside": formula}
    job = loop_job(device, loop, save, {"M": "A + 2 * eye(A.shape[0])"}, A=spd(size) / size)
    # A GPU decomposes small matrices with kernels that need no host.
    captured |= device.backend == "cuda" and size < 100
    assert device.plan(job)["bodies"][0]["captured"] == captured
    assert "warning" not in device.run(job).stderr
    found = device.results()
    scale = abs(found["outside"]).max()
    assert_allclose(found["inside"], found["outside"], rtol=0, atol=1e-13 * scale)


def test_the_scheduler_replays_a_body_that_needs_the_host(device):
    device.environment["LAPIPE_ALGORITHM"] = "gesvd.library"
    inner = {"count": 2, "start": {"y": "x"}, "next": {"y": "y + 1"}}
    loop = {
        "count": 50,
        "index": "k",
        "start": {"x": "A"},
        "steps": {"more": {"loop": inner}, "top": "svdvals(x)[0] if k % 2 == 0 else 0.0"},
        "next": {"x": "more.y"},
        "until": "top > 20",
        "collect": {"tops": "top"},
    }
    job = loop_job(device, loop, ["tops", "iterations"], A=np.zeros((2, 2)))
    text = device("plan", device.job(job), "--backend", device.backend).stdout
    assert "is replayed by the scheduler: gesvd in step 'it.top' cannot be captured" in text
    device.run(job, "--repeat", 2)
    assert device.results()["it/iterations"] == 6
    assert_allclose(device.results()["it/tops"][:7], [0, 0, 8, 0, 16, 0, 0])
    assert len(record(device)[1]) < 20


def test_loops_run_call_by_call_without_graphs(gpu):
    job = loop_job(gpu, CG, ["x", "residual"], A=spd(40), b=np.ones(40))
    gpu.run(job)
    captured = gpu.results()
    gpu.run(job, env={"LAPIPE_NO_GRAPHS": "1"})
    assert record(gpu)[0]["graph_launches"] == 0
    assert_allclose(gpu.results()["it/x"], captured["it/x"], rtol=0, atol=1e-12)


def test_a_repeat_starts_from_the_same_state(device):
    loop = {"count": 7, "start": {"x": "v"}, "next": {"x": "2 * x + 1"}}
    device.run(loop_job(device, loop, ["x"], v=np.arange(4.0)), "--repeat", 3, "--verify")
    assert_array_equal(device.results()["it/x"], 128 * np.arange(4.0) + 127)


@pytest.mark.parametrize(("seed", "warned"), [("1", True), ("(1, k)", False)])
def test_a_seed_that_never_changes_gets_a_warning(lapipe, seed, warned):
    loop = {"count": 3, "index": "k", "collect": {"u": f"rand(2, seed={seed})"}}
    done = lapipe.run(loop_job(lapipe, loop, ["u"]))
    assert done.stderr.count("the same in every iteration") == warned
    rows = lapipe.results()["it/u"]
    assert (rows[0] == rows[2]).all() == warned


def test_a_seed_must_change_with_the_outer_loop_too(lapipe):
    inner = {"count": 2, "index": "j", "collect": {"u": "rand(2, seed=(1, j))"}}
    loop = {"count": 3, "steps": {"inner": {"loop": inner}}, "collect": {"u": "inner.u"}}
    assert (
        "the same in every iteration of 'it'," in lapipe.check(loop_job(lapipe, loop, ["u"])).stderr
    )


ENDLESS = {"count": 10**15, "start": {"x": 0.5}, "next": {"x": "cos(x)"}}


def test_a_long_loop_shows_its_iteration_and_an_interrupt_ends_it(device):
    name = device.job(loop_job(device, ENDLESS, ["x"]))
    screen, terminal = pty.openpty()
    command = [device.binary, "run", name, "--backend", device.backend]
    with subprocess.Popen(
        command,
        cwd=device.folder,
        env={**device.environment, "TERM": "xterm"},
        stderr=terminal,
        # A shell's background job inherits the signal as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        shown, deadline = b"", time.monotonic() + 100
        while shown.count(b"of 1000000000000000 in 'it'") < 2 and time.monotonic() < deadline:
            shown += os.read(screen, 4096) if select.select([screen], [], [], 1)[0] else b""
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(timeout=60) == -signal.SIGINT
        finally:
            process.kill()
    os.close(screen)
    os.close(terminal)
    assert re.search(rb"\[\.{20}\] 0% after \d+ s, about [\d.]+ h left, iteration ", shown)
    assert int(shown.rsplit(b"iteration ", 1)[1].split()[0]) > 0
    assert [path.name for path in device.folder.iterdir() if "out" in path.name] == []


def test_a_failure_elsewhere_stops_a_running_loop(device):
    job = loop_job(device, ENDLESS, {"x": "it.x", "y": "B + it.x"})
    with h5py.File(device.folder / "in.h5", "w") as file:
        file.create_dataset("B", data=np.r_[np.ones(20 << 20, np.uint64), np.uint64(2**63)])
    done = device.run({"inputs": {"B": "in.h5:/B"}, **job}, status=1)
    assert "does not fit in int64" in done.stderr


BASE = {"count": 3, "start": {"x": "v"}, "next": {"x": "x + 1"}}


@pytest.mark.parametrize(
    ("change", "save", "phrase"),
    [
        ({"count": None}, "it.x", "a loop needs 'count'"),
        ({"count": -1}, "it.x", "'count' must be 0 or more"),
        ({"count": 2.5}, "it.x", "'count' must be an integer"),
        ({"count": "argmax(v)"}, "it.x", "'count' must be known before the run"),
        ({"untill": "true"}, "it.x", "did you mean 'until'?"),
        ({"next": {"y": "x"}}, "it.x", "'y' is in 'next' but not in 'start'"),
        (
            {"next": {"x": "x[1:]"}},
            "it.x",
            "starts with shape (3,), and 'next' gives it shape (2,)",
        ),
        ({"next": {"x": "x * 1j"}}, "it.x", "starts as float64, and 'next' makes it complex128"),
        ({"next": {"x": "next.x"}}, "it.x", "cycle: next.x -> next.x"),
        ({"next": {"x": "next.y"}}, "it.x", "there is no next.y"),
        ({"next": {"x": "it.x"}}, "it.x", "cycle: it -> it"),
        ({"start": {"x": "v", "y": "x"}}, "it.x", "unknown name 'x'"),
        ({"start": {"x": "v", "iterations": 0}}, "it.x", "'iterations' is already a result"),
        ({"collect": {"x": "x"}}, "it.x", "'x' is already a result of the loop"),
        ({"steps": {"x": "v"}}, "it.x", "'x' is already in the loop's 'start'"),
        ({"index": "x"}, "it.x", "'x' is already in the loop's 'start'"),
        ({"until": "x > 1"}, "it.x", "'until' must be one bool"),
        ({"until": "x[0]"}, "it.x", "'until' must be one bool"),
        ({"until": "s > 1", "steps": {"s": "next.x[0]"}}, "it.x", "cannot depend on next.x"),
        ({"must_converge": 2}, "it.x", "must be true or false"),
        ({"count": 2**60, "collect": {"y": "x"}}, "it.x", "is too large"),
        ({}, "it", "'it' is a loop, not a value"),
        ({}, "it.iteration", "did you mean 'iterations'?"),
        ({}, "x", "after the loop it is it.x"),
    ],
)
def test_a_wrong_loop_gets_one_clear_error(lapipe, change, save, phrase):
    loop = {key: value for key, value in {**BASE, **change}.items() if value is not None}
    done = lapipe.check(loop_job(lapipe, loop, {"y": save}, v=np.ones(3)), status=1)
    assert phrase in done.stderr
    assert "has 1 error" in done.stderr


def test_loops_nest_eight_deep_and_no_deeper(lapipe):
    def nested(depth):
        if depth == 1:
            return {"count": 2, "start": {"x": "x"}, "next": {"x": "x + 1.0"}}
        steps = {"inner": {"loop": nested(depth - 1)}}
        return {"count": 2, "start": {"x": "x"}, "steps": steps, "next": {"x": "inner.x"}}

    assert run_loop(lapipe, nested(8), ["x"], {"x": "0"})["x"] == 256
    done = lapipe.check(loop_job(lapipe, nested(9), ["x"], {"x": "0"}), status=1)
    assert "loops nest more than 8 deep" in done.stderr
