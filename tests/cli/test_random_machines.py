"""Seeded random jobs on 1 to 8 logical devices, in tight memory and shuffled orders, against their
results on one device. $LAPIPE_RANDOM_JOBS sets how many."""

import os
import random

import numpy as np
import pytest
from test_random_jobs import RandomJob
from test_random_loops import random_loops

JOBS = int(os.environ.get("LAPIPE_RANDOM_JOBS", "16"))


def pin_some(steps, devices, chance):
    """Pins spread a small job over the devices, which the planner by itself would not."""
    for name, step in steps.items():
        step = step if isinstance(step, dict) else {"expr": step}
        if "loop" in step:
            pin_some(step["loop"]["steps"], devices, chance)
        if chance.random() < 0.4:
            steps[name] = {**step, "device": chance.randrange(devices)}


def tightest(runner, job, options, chance):
    """A share of what the job would like, doubled until its unsplittable steps fit."""
    limit = int(max(runner.plan(job, *options)["peak_bytes"]) * chance.uniform(0.05, 0.9)) + 1
    while True:
        tight = [*options, "--memory", limit]
        done = runner("plan", "job.yaml", "--backend", runner.backend, *tight, status=None)
        if done.status == 0:
            return tight
        assert "not enough memory" in done.stderr
        limit = limit * 3 // 2 + 256


def assert_agree(results, expected, scales):
    assert results.keys() == expected.keys()
    for name, result in results.items():
        assert result.dtype == expected[name].dtype, name
        if name in scales:
            bound = 60 * np.finfo(result.dtype).eps * scales[name]
            np.testing.assert_allclose(result, expected[name], rtol=0, atol=bound, err_msg=name)
        else:
            np.testing.assert_array_equal(result, expected[name], err_msg=name)


def compare_with_one_device(runner, job, seed, scales):
    runner.run(job, "--no-sync")
    expected = runner.results()
    chance = random.Random(seed)
    devices = 1 + seed % 8 if runner.backend == "cpu" else 4
    if chance.random() < 0.7:
        pin_some(job["steps"], devices, chance)
    options = ["--devices", ",".join("0" * devices)]
    options += ["--host-memory", chance.choice(["0", "32KiB", "1GiB"])]
    if devices == 1 or chance.random() < 0.7:
        options = tightest(runner, job, options, chance)
    # A shuffled run has one thread, so some are left to race.
    environment = {"LAPIPE_SHUFFLE": str(seed)} if seed % 3 else {}
    environment |= {"LAPIPE_NO_PEER": "1"} if seed % 2 else {}
    runner.run(job, "--no-sync", "--repeat", 1, *options, env=environment)
    assert_agree(runner.results(), expected, scales)


@pytest.mark.parametrize("seed", range(JOBS))
def test_a_random_job_on_several_devices(device, seed):
    made = RandomJob(seed)
    job = device.formulas(made.steps, **made.inputs)
    job["output"]["save"] = [
        name for name in made.steps if made.rng.random() < 0.4 or name in made.scales
    ] or ["s0"]
    compare_with_one_device(device, job, seed, made.scales)


# In job 64 a task's operands are repacked around the state of a loop.
@pytest.mark.parametrize("seed", sorted({*range(JOBS), 64}))
def test_random_loops_on_several_devices(device, seed):
    job, _, _ = random_loops(device, seed, size=48)
    compare_with_one_device(device, job, seed, {})
