"""A run that is stopped, killed or let down by the disk at any call resumes to the same bits.
$LAPIPE_RANDOM_JOBS sets how many random jobs are tried."""

import os
import random
import shutil
import signal

import h5py
import numpy as np
import pytest
from striking import EVERY_CALL, striker
from test_random_jobs import RandomJob
from test_random_loops import random_loops
from test_random_machines import pin_some, tightest

JOBS = int(os.environ.get("LAPIPE_RANDOM_JOBS", "12" if EVERY_CALL else "6"))
ALWAYS = ["--checkpoint", "ck", "--checkpoint-every", "0s"]
STOPPED = 75


def outcome(runner):
    """All that two runs of one job must agree in."""
    name = "out.h5" if (runner.folder / "out.h5").exists() else "out.h5.failed"
    with h5py.File(runner.folder / name) as file:
        failed = list(file["lapipe"].get("failed_points", []))
    found = {path: (a.dtype, a.shape, a.tobytes()) for path, a in runner.results(name).items()}
    (runner.folder / name).unlink()
    return name, failed, found


def findings(output):
    return sorted(line for line in output.splitlines() if line.startswith("job.yaml:"))


def run_in_fits(faulty, runner, chance, blows):
    """Strikes each run at random until one ends by itself. Gives that, and the runs before it."""
    calls = faulty.run("backend", 0, "once").calls
    outcome(runner)
    reach = max(calls // 3, 4)
    for earlier in range(100):
        strike = faulty.run("backend", chance.randint(1, reach), chance.choice(blows))
        if strike.status not in (STOPPED, -signal.SIGKILL):
            return strike, earlier
        assert strike.leaks == []
        assert not (runner.folder / "out.h5").exists()
        reach += reach // 8 + 1
    raise AssertionError("the job does not advance")


def compare_with_an_unbroken_run(runner, job, seed, options):
    chance = random.Random(seed)
    # This fills the memory with poison, so nothing can be left from the run before.
    runner.environment["LAPIPE_SHUFFLE"] = str(seed + 1) if seed % 2 else ""
    runner.environment["OPENBLAS_NUM_THREADS"] = "1"
    options = ["--no-sync", *ALWAYS, *map(str, options)]
    unbroken = runner.run(job, *options, "--checkpoint-every", "1h", status=None)
    expected = outcome(runner)
    with striker(runner, *options) as faulty:
        last, earlier = run_in_fits(faulty, runner, chance, [signal.SIGUSR1, signal.SIGKILL])
    assert (last.status, last.leaks) == (unbroken.status, []), last
    assert "another plan" not in last.output
    assert findings(last.output) == findings(unbroken.stderr)
    assert outcome(runner) == expected
    assert os.listdir(runner.folder / "ck") == []
    return earlier


def random_machine(runner, job, seed):
    chance = random.Random(seed)
    devices = 1 + seed % 3
    if chance.random() < 0.7:
        pin_some(job["steps"], devices, chance)
    options = ["--devices", ",".join("0" * devices), "--checkpoint", "ck"]
    options += ["--host-memory", chance.choice(["0", "32KiB", "1GiB"])]
    return tightest(runner, job, options, chance) if chance.random() < 0.6 else options


@pytest.mark.parametrize("seed", range(JOBS))
def test_a_random_job(lapipe, seed):
    made = RandomJob(seed)
    job = lapipe.formulas(made.steps, **made.inputs)
    job["output"]["save"] = [name for name in made.steps if made.rng.random() < 0.4] or ["s0"]
    compare_with_an_unbroken_run(lapipe, job, seed, random_machine(lapipe, job, seed))


@pytest.mark.parametrize("seed", range(JOBS))
def test_random_loops(lapipe, seed):
    job, _, _ = random_loops(lapipe, seed, size=24)
    compare_with_an_unbroken_run(lapipe, job, seed, random_machine(lapipe, job, seed))


def sweep(runner):
    """With a level that runs once, swept files of two shapes, a loop, warnings and failures."""
    rng = np.random.default_rng(3)
    for name, rows in {"a": 30, "b": 30, "c": 21}.items():
        runner.data(f"{name}.h5", X=rng.standard_normal((rows, 40)))
    loop_keys = {
        "start": {"x": "G[0]"},
        "next": {"x": "tanh(solve(W + s * eye(40), x) + G @ x / 99)"},
        "collect": {"size": "norm(next.x)"},
        "count": 3,
    }
    return {
        "sweep": {"name": ["a", "b", "c"], "s": [1, 0, 2.5]},
        "inputs": {"X": "${name}.h5:/X"},
        "steps": {
            "R": "randn((40, 40), seed=1)",
            "W": "R @ R.T",
            "G": "X.T @ X",
            "walk": {"loop": loop_keys},
            "ratio": "sum(walk.x) / s",
        },
        "assert": ["s < 2"],
        "output": {"file": "out.h5", "save": ["W", "walk.x", "walk.size", "ratio"]},
    }


@pytest.mark.parametrize("seed", range(max(JOBS // 2, 6)))
def test_a_sweep(lapipe, seed):
    job = sweep(lapipe)
    job["output"]["order"] = "column" if seed % 4 == 3 else "row"
    options = [[], ["--devices", "0,0,0"], ["--memory", "96KiB", "--host-memory", "0"]][seed % 3]
    assert compare_with_an_unbroken_run(lapipe, job, seed, options) > 0


@pytest.mark.parametrize("blow", [signal.SIGKILL, "once", "always"])
def test_a_kill_or_a_failure_while_saving_leaves_a_whole_checkpoint(lapipe, blow):
    """The run that is struck has resumed, so it replaces and removes data files too."""
    job = {**sweep(lapipe), "sweep": {"name": ["a"], "s": [1, 0]}}
    lapipe.environment["OPENBLAS_NUM_THREADS"] = "1"
    lapipe.run(job, "--no-sync", *ALWAYS)
    expected = outcome(lapipe)
    folder, kept = lapipe.folder / "ck", lapipe.folder / "kept"
    struck = set()
    with striker(lapipe, "--no-sync", *ALWAYS) as faulty:
        half = faulty.count("backend") // 2
        assert faulty.run("backend", half, signal.SIGTERM).status == STOPPED
        shutil.copytree(folder, kept)
        for call in faulty.calls("file", 45):
            shutil.rmtree(folder)
            shutil.copytree(kept, folder)
            (lapipe.folder / "out.h5").unlink(missing_ok=True)
            strike = faulty.run("file", call, blow)
            struck.add(strike.name)
            assert strike.leaks == [] and strike.status in (0, 1, 3, -signal.SIGKILL), strike
            if strike.status != 0:
                again = faulty.run("file", 0, "once")
                assert again.status == 0, (strike, again)
                assert "resuming" in again.output or strike.status < 0, (strike, again)
            assert outcome(lapipe) == expected, strike
    assert {"pwrite", "openat"} <= struck


def test_an_allocation_that_fails_leaves_a_whole_checkpoint(lapipe):
    job = {**sweep(lapipe), "sweep": {"name": ["a"], "s": [1, 0]}}
    lapipe.environment["OPENBLAS_NUM_THREADS"] = "1"
    lapipe.run(job, "--no-sync", *ALWAYS)
    expected = outcome(lapipe)
    with striker(lapipe, "--no-sync", *ALWAYS) as faulty:
        for call in faulty.calls("allocation", 30):
            strike = faulty.run("allocation", call, "once")
            assert strike.leaks == [] and strike.status in (0, 3), strike
            assert strike.status == 0 or faulty.run("allocation", 0, "once").status == 0
            assert outcome(lapipe) == expected, strike


def iteration(runner):
    """Whole numbers, so that any plan gives the same bits."""
    rng = np.random.default_rng(4)
    runner.data(A=rng.integers(0, 3, (90, 90)).astype(float))
    loop_keys = {
        "start": {"P": "A.T", "Z": "A[:7, :50] * 1j", "flags": "A[0] > 0"},
        "steps": {"total": "sum(P)"},
        "next": {"P": "(A @ P + k) % 5", "Z": "Z.at[k % 7].add(P[k, :50])", "flags": "~flags"},
        "collect": {"row": "P[k]"},
        "until": "total < 0",
        "must_converge": False,
        "index": "k",
        "count": 12,
    }
    saved = ["it.P", "it.Z", "it.flags", "it.row", "it.iterations"]
    job = {"inputs": {"A": "in.h5:/A"}, "steps": {"it": {"loop": loop_keys}}}
    return {**job, "output": {"file": "out.h5", "save": saved}}


PLANS = {
    "whole": [],
    "streamed": ["--memory", "96KiB", "--host-memory", "0"],
    "spread": ["--memory", "128KiB", "--devices", "0,0,0"],
}


@pytest.mark.parametrize("first", PLANS)
def test_another_plan_takes_up_the_state_of_a_loop(lapipe, first):
    job = iteration(lapipe)
    lapipe.run(job, "--no-sync")
    expected = outcome(lapipe)
    # A loop that fits in memory would otherwise run too many iterations at a time to be struck.
    saving = ALWAYS if first == "whole" else ["--checkpoint", "ck"]
    with striker(lapipe, "--no-sync", *saving, *PLANS[first]) as faulty:
        most = faulty.count("backend") // 3
        assert faulty.run("backend", most, signal.SIGUSR2).status == STOPPED
    for second in sorted(PLANS.keys() - {first}):
        shutil.copytree(lapipe.folder / "ck", lapipe.folder / second)
        done = lapipe.run(job, "--no-sync", "--checkpoint", second, *PLANS[second])
        assert "the checkpoint is of another plan" in done.stderr, second
        assert "skipping the first" in done.stderr, second
        assert outcome(lapipe) == expected, second


def test_another_plan_restarts_a_loop_on_eigenvectors(lapipe):
    """Their signs may change with the plan, and would then not match the state."""
    loop = {"start": {"c": "V[0]"}, "next": {"c": "c / 2 + V[0]"}, "count": 20}
    steps = {"A": "rand((30, 30), seed=1)", "w, V": "eigh(A @ A @ A.T @ A.T)", "it": {"loop": loop}}
    job = {"steps": steps, "output": {"file": "out.h5", "save": {"x": "V @ it.c"}}}
    lapipe.job(job)
    for options, said in [(["--no-rewrite"], "skipping the first"), ([], "loop 'it' starts again")]:
        with striker(lapipe, "--no-sync", "--force", *ALWAYS, "--no-rewrite") as faulty:
            most = faulty.count("backend") * 2 // 3
            assert faulty.run("backend", most, signal.SIGUSR2).status == STOPPED
        assert said in lapipe.run(job, "--force", "--checkpoint", "ck", *options).stderr
        np.testing.assert_allclose(lapipe.results()["x"], (2 - 2**-20) * np.eye(30)[0], atol=1e-13)


def test_a_repeat_may_differ_from_what_another_plan_computed(lapipe):
    steps = {"A": "rand((400, 400), seed=k)", "y": "A @ A @ A @ A[0]"}
    output = {"file": "out.h5", "save": ["y"]}
    lapipe.job({"sweep": {"k": "arange(9)"}, "steps": steps, "output": output})
    with striker(lapipe, "--no-sync", *ALWAYS, "--no-rewrite") as faulty:
        most = faulty.count("backend") * 2 // 3
        assert faulty.run("backend", most, signal.SIGUSR2).status == STOPPED
    options = ("--backend", "cpu", "--no-sync", "--checkpoint", "ck", "--repeat", "2")
    assert lapipe("run", "job.yaml", *options).stderr.count("did not reproduce /y") == 1


@pytest.mark.parametrize("option", [["--repeat", "2"], ["--verify"]])
def test_a_signal_after_the_first_run_keeps_all_its_points(lapipe, option):
    job = {**sweep(lapipe), "assert": []}
    lapipe.environment["OPENBLAS_NUM_THREADS"] = "1"
    lapipe.run(job, "--no-sync", "--checkpoint", "ck")
    expected = outcome(lapipe)
    with striker(lapipe, "--no-sync", "--checkpoint", "ck", *option) as faulty:
        most = faulty.count("backend") * 3 // 4
        assert faulty.run("backend", most, signal.SIGTERM).status == STOPPED
        last = faulty.run("backend", 0, "once")
    assert last.status == 0 and "skipping 9 of 9 points" in last.output
    assert outcome(lapipe) == expected
