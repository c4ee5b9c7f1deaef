"""Seeded random jobs on 2 and 3 ranks, in tight memory and shuffled orders, against their results
in one process. $LAPIPE_RANDOM_JOBS sets how many."""

import os
import random

import pytest
from ranks import Ranks, needs_mpi
from test_random_jobs import RandomJob
from test_random_loops import random_loops
from test_random_machines import assert_agree, pin_some, tightest

pytestmark = needs_mpi

JOBS = int(os.environ.get("LAPIPE_RANDOM_JOBS", "6"))


def compare_with_one_process(runner, job, seed, scales):
    runner.run(job, "--no-sync")
    expected = runner.results()
    (runner.folder / "out.h5").unlink()
    chance = random.Random(seed)
    count = 2 + seed % 2
    devices = count + chance.choice([0, 0, 1, count])
    pin_some(job["steps"], devices, chance)
    options = ["--devices", ",".join("0" * devices)]
    options += ["--host-memory", chance.choice(["0", "32KiB", "1GiB"])]
    if chance.random() < 0.6:
        options = tightest(runner, job, options, chance)
    # Each rank has an order of its own, and the others race.
    shuffled = [rank for rank in range(count) if chance.random() < 0.5]
    ranks = Ranks(runner, count, {r: ["env", f"LAPIPE_SHUFFLE={seed}.{r}"] for r in shuffled})
    # The plan for ranks is not quite that for one process, and may need more.
    while (done := ranks.run(job, "--no-sync", "--repeat", 1, *options, status=None)).status != 0:
        assert "not enough memory" in done.stderr, done.stderr
        options[-1] *= 2
    assert_agree(runner.results(), expected, scales)


@pytest.mark.parametrize("seed", range(JOBS))
def test_a_random_job_on_several_ranks(device, seed):
    made = RandomJob(seed)
    job = device.formulas(made.steps, **made.inputs)
    compare_with_one_process(device, job, seed, made.scales)


@pytest.mark.parametrize("seed", range(JOBS))
def test_random_loops_on_several_ranks(device, seed):
    job, _, _ = random_loops(device, seed, size=48)
    compare_with_one_process(device, job, seed, {})
