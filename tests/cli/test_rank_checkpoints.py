"""--mpi with --checkpoint: a run whose ranks are stopped or killed resumes to the same bits.
$LAPIPE_RANDOM_JOBS sets how many random jobs are tried."""

import contextlib
import os
import random
import signal
import subprocess
import time

import pytest
from ranks import Ranks, needs_mpi, note_process_ids, with_a_gpu_each
from test_random_jobs import RandomJob
from test_random_loops import random_loops
from test_random_machines import pin_some
from test_resuming import ALWAYS, STOPPED, findings, outcome, sweep

pytestmark = needs_mpi

JOBS = int(os.environ.get("LAPIPE_RANDOM_JOBS", "1"))


# The name under which a checkpoint holds the number of a loop's iterations.
IN_A_LOOP = b"pass"


def index_of(runner, holding=b""):
    try:
        index = (runner.folder / "ck/lapipe-checkpoint").read_bytes()
    except FileNotFoundError:
        return None
    return index if holding in index else None


def strike(ranks, options, saves, victim, number, holding=b""):
    """Signals one rank once the run has saved such an index so often. Gives mpirun's status."""
    command = ranks.command(["run", "job.yaml", "--backend", ranks.backend, *options])
    process = subprocess.Popen(
        command, cwd=ranks.folder, env=ranks.environment, stderr=subprocess.PIPE, text=True
    )
    try:
        seen = {None, index_of(ranks)}
        wanted = len(seen) + saves
        while len(seen) < wanted and process.poll() is None:
            seen.add(index_of(ranks, holding))
            time.sleep(0.001)
        with contextlib.suppress(ProcessLookupError):
            os.kill(int((ranks.folder / f"{victim}.pid").read_text()), number)
        stderr = process.communicate(timeout=200)[1]
    finally:
        process.terminate()
    assert number == signal.SIGKILL or "lapipe: error" not in stderr
    return process.returncode


def compare_with_an_unbroken_run(ranks, job, blows, *options):
    """Gives the last run, and the statuses of those that were struck."""
    options = ["--no-sync", *ALWAYS, *options]
    unbroken = ranks.run(job, *options, "--checkpoint-every", "1h", status=None)
    expected = outcome(ranks)
    note_process_ids(ranks)
    statuses = []
    for blow in blows:
        statuses.append(strike(ranks, options, *blow))
        if list(ranks.folder.glob("out.h5*")):
            assert outcome(ranks) == expected
    last = ranks.run(job, *options, "--checkpoint-every", "1h", status=unbroken.status)
    assert "another plan" not in last.stderr
    assert findings(last.stderr) == findings(unbroken.stderr)
    assert outcome(ranks) == expected
    assert os.listdir(ranks.folder / "ck") == []
    return last, statuses


def loops_on_two_ranks(iterations):
    """A step that is worth saving, a loop that spans the ranks, and one within the second."""
    steps = {"y": {"expr": "sin(K @ x)", "device": 1}, "z": {"expr": "cos(y) + x / 2", "device": 0}}
    across = {"start": {"x": "K[0]"}, "steps": steps, "next": {"x": "z"}, "count": iterations}
    across["collect"] = {"size": "norm(y)"}
    steps = {"w": {"expr": "sin(v) + v / 3", "device": 1}}
    within = {"start": {"v": "K[1]"}, "steps": steps, "next": {"v": "w"}, "count": 20 * iterations}
    steps = {
        "K": {"expr": "inv(randn((200, 200), seed=1))", "device": 1},
        "across": {"loop": across},
        "within": {"loop": within},
    }
    save = ["K", "across.x", "across.size", "within.v"]
    return {"steps": steps, "output": {"file": "out.h5", "save": save}}


def test_a_killed_or_stopped_run_resumes_to_the_same_bits(device):
    blows = [(2, 1, signal.SIGKILL, IN_A_LOOP), (1, 1, signal.SIGUSR1, IN_A_LOOP)]
    # Ranks take turns on one card, which makes each iteration slow.
    job = loops_on_two_ranks(300 if device.backend == "cpu" else 100)
    last, statuses = compare_with_an_unbroken_run(
        with_a_gpu_each(device, 2), job, blows, "--devices", 0
    )
    assert statuses == [128 + signal.SIGKILL, STOPPED]
    assert "after 2 runs" in last.stderr
    assert "skipping the first" in last.stderr


def test_one_process_resumes_what_ranks_have_saved(lapipe):
    job = loops_on_two_ranks(300)
    lapipe.run(job, "--devices", "0,0", "--no-sync")
    expected = outcome(lapipe)
    ranks = note_process_ids(Ranks(lapipe, 2))
    assert strike(ranks, ["--no-sync", *ALWAYS], 1, 0, signal.SIGTERM, IN_A_LOOP) == STOPPED
    done = lapipe.run(job, "--devices", "0,0", "--checkpoint", "ck", "--no-sync")
    assert "skipping the first" in done.stderr
    assert outcome(lapipe) == expected


@pytest.mark.parametrize("seed", range(JOBS))
def test_a_random_job_or_a_sweep(lapipe, seed):
    chance = random.Random(seed)
    count = 2 + seed % 2
    if seed % 3 == 0:
        job = sweep(lapipe)
        # Without a pinned step the sweep is partitioned.
        job["steps"]["G"] = {"expr": "X.T @ X", **({"device": 1} if seed % 9 else {})}
    elif seed % 3 == 1:
        job, _, _ = random_loops(lapipe, seed, size=24)
    else:
        made = RandomJob(seed)
        job = lapipe.formulas(made.steps, **made.inputs)
    if seed % 3 > 0:
        pin_some(job["steps"], count, chance)
    # This fills the memory with poison, so nothing can be left from the run before.
    shuffled = {r: ["env", f"LAPIPE_SHUFFLE={seed}.{r}"] for r in range(count) if seed % 4 != r}
    blows = [(chance.randint(1, 4), chance.randrange(count), signal.SIGKILL)]
    compare_with_an_unbroken_run(Ranks(lapipe, count, shuffled), job, blows)
