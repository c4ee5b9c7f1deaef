"""--mpi: how the work is shared out, and what is printed and recorded."""

import json
import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from ranks import SETTINGS, Ranks, needs_mpi
from test_partitions import partitions, ridge, scaled

MIB = 2**20
SMALL = {"steps": {"x": "ones(3)"}, "output": {"file": "out.h5", "save": ["x"]}}

# Runs a command, and leaves the most memory that it held and the bytes that it read and wrote.
METER = """
import json, os, resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
held = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
read, written = (int(line.split()[1]) for line in open("/proc/self/io").readlines()[:2])
json.dump([held, read, written], open(sys.argv[1], "w"))
sys.exit(status)
"""
WRITTEN = 2


def metered(runner, count):
    meters = {rank: [sys.executable, "-S", "-c", METER, f"{rank}.json"] for rank in range(count)}
    return Ranks(runner, count, meters)


def read_meters(runner, count):
    return np.array([json.loads((runner.folder / f"{r}.json").read_text()) for r in range(count)])


INPUT_BYTES = 96 * MIB
counts_reads = pytest.mark.skipif(
    not os.path.exists("/proc/self/io"), reason="the kernel counts no reads"
)


def held_and_read(runner, count, *options):
    """By rank, the bytes that a large input adds to its peak host memory and to its reads."""

    def measure(rows):
        X = np.random.default_rng(rows).integers(-3, 4, (rows, 16)).astype(float)
        job = runner.formulas({"G": "X.T @ X", "total": "sum(X * X)"}, X=X)
        done = metered(runner, count).run(job, "--no-sync", *options)
        np.testing.assert_array_equal(runner.results()["G"], X.T @ X)
        assert done.stdout == f"total = {(X * X).sum():.0f}\n"
        return read_meters(runner, count)[:, :WRITTEN]

    return measure(INPUT_BYTES // 128) - measure(16)


@needs_mpi
@counts_reads
@pytest.mark.parametrize("count", [2, 3])
def test_each_rank_reads_and_holds_only_its_share(lapipe, count):
    # AddressSanitizer keeps a byte of its own for every eight of the program's.
    own_part = 8 / 9 if b"__asan_init" in lapipe.binary.read_bytes() else 1
    for held, read in held_and_read(lapipe, count):
        assert read == pytest.approx(INPUT_BYTES / count, rel=0.1)
        assert held * own_part < 0.9 * INPUT_BYTES / (count - 1)


@needs_mpi
@counts_reads
def test_ranks_share_an_input_that_one_gpu_cannot_hold(gpu):
    for _, read in held_and_read(gpu, 2, "--memory", "80MiB"):
        assert read == pytest.approx(INPUT_BYTES / 2, rel=0.1)


@needs_mpi
def test_a_loop_and_a_conditional_span_the_ranks(device):
    A = np.diag(np.arange(1.0, 9)) + 0.5
    loop = {
        "start": {"x": "ones(8)"},
        "steps": {"y": {"expr": "A @ x", "device": 1}, "z": {"expr": "y / norm(y)", "device": 2}},
        "next": {"x": "z"},
        "until": "norm(z - x) < 1e-9",
        "count": 1000,
    }
    device.data(A=A)
    job = {
        "inputs": {"A": "in.h5:/A"},
        "steps": {
            "it": {"loop": loop},
            "B": {"expr": "inv(A) if it.iterations > 5 else A", "device": 2},
        },
        "output": {"file": "out.h5", "save": ["it.x", "it.iterations", "B"]},
    }
    alone = device.run(job, "--devices", "0,0,0")
    expected = device.results()
    done = Ranks(device, 3).run(job, "--devices", "0", "--repeat", 2, "--verify")
    assert done.stdout == alone.stdout
    for name, values in device.results().items():
        np.testing.assert_array_equal(values, expected[name])
    assert done.stderr.count("lapipe: wrote out.h5") == 1
    assert done.stderr.count("relative difference from the CPU") == 3
    assert "on device 2 (ordinal 0 of rank 2 on " in done.stderr
    assert "warning" not in done.stderr
    with h5py.File(device.folder / "out.h5") as file:
        record, timing = dict(file["lapipe"].attrs), file["lapipe/timing"][()]
    assert "with 3 ranks" in record["libraries"]
    assert {1, 2} <= set(timing["device"][timing["kind"] == b"compute"])
    assert b"transfer" in timing["kind"]
    assert (timing["start"] > 0).all()
    assert (timing["start"] < record["total_seconds"]).all()


@needs_mpi
def test_large_values_cross_and_spill_between_ranks(device):
    A = np.random.default_rng(1).integers(-3, 4, (1100, 1000)).astype(float)
    steps = {
        "B": {"expr": "cumsum(A, axis=1)", "device": 1},
        "C": {"expr": "cumsum(B, axis=0)", "device": 0},
        "D": {"expr": "cumsum(C - B, axis=1)", "device": 1},
    }
    job = device.formulas(steps, A=A)
    limits = ("--devices", "0", "--memory", "8MiB", "--host-memory", "3MiB")
    # Over sockets, as between nodes.
    done = Ranks(device, 2).run(job, *limits, env={"OMPI_MCA_btl": "self,tcp"})
    assert "on the host" in done.stderr
    assert "in a scratch file" in done.stderr
    B = A.cumsum(1)
    np.testing.assert_array_equal(device.results()["D"], (B.cumsum(0) - B).cumsum(1))


@needs_mpi
@pytest.mark.parametrize("pinned", [False, True], ids=["partitioned", "spread"])
def test_a_sweep_gives_the_results_of_one_device(device, pinned):
    job = ridge(device, {})
    alone = device.run(job, "--devices", "0")
    expected = device.results()
    if pinned:
        job["steps"]["W"] = {"expr": job["steps"]["W"], "device": 3}
        job["steps"]["size"] = {"expr": "norm(W)", "device": 1}
    done = Ranks(device, 2).run(job, "--devices", "0,0,0,0", "--repeat", 1)
    assert done.stdout == alone.stdout
    assert ("4 partitions" in done.stderr) != pinned
    assert "on device 3 (ordinal 0 of rank 1 on " in done.stderr
    for name, values in device.results().items():
        np.testing.assert_array_equal(values, expected[name])


@needs_mpi
def test_ranks_share_out_the_devices_the_memory_and_the_cores(lapipe):
    whole = lapipe.plan(SMALL)["memory_bytes"]
    job = scaled("arange(1, 11)", {"x": "norm(inv(s + rand((50, 50), seed=1)))"})
    plan = Ranks(lapipe, 2).plan(job, "--devices", "0,0,0,0,0")
    assert partitions(plan) == [(first, 2) for first in range(0, 10, 2)]
    second_process = 128 * 2**20
    assert plan["memory_bytes"] == (whole - second_process) // 5
    assert plan["machine"].startswith(f"CPU, {max(len(os.sched_getaffinity(0)) // 2, 1)} core")


@needs_mpi
def test_one_process_is_one_rank(lapipe):
    lapipe.run(SMALL, "--mpi", env=SETTINGS)
    np.testing.assert_array_equal(lapipe.results()["x"], np.ones(3))


@needs_mpi
def test_ranks_that_do_not_find_each_other_are_refused(lapipe):
    done = lapipe.run(SMALL, "--mpi", env=SETTINGS | {"PMI_SIZE": "2"}, status=3)
    assert "finds no other rank" in done.stderr


@needs_mpi
def test_several_ranks_without_the_option_are_refused(lapipe):
    done = Ranks(lapipe, 2, flag=()).run(SMALL, status=2)
    assert "one of 2 ranks, each of which would run the whole job; --mpi" in done.stderr
    assert not (lapipe.folder / "out.h5").exists()


@pytest.mark.parametrize(
    ("variables", "status"),
    [
        ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, 0),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "1"}, 0),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "4"}, 2),
        ({"SLURM_STEP_NUM_TASKS": "4", "OMPI_COMM_WORLD_SIZE": "1"}, 0),
        ({"PMI_SIZE": "2"}, 2),
    ],
    ids=["batch script", "one task", "srun", "one rank in a step", "hydra"],
)
def test_only_a_launcher_makes_a_process_one_of_several(lapipe, variables, status):
    lapipe.run(SMALL, env=variables, status=status)
    lapipe.check(SMALL, env=variables)


def test_mpi_is_loaded_only_on_demand(lapipe):
    assert "mpi.so" not in lapipe.run(SMALL, env={"LD_DEBUG": "files"}).stderr


def test_a_build_without_mpi_says_so(lapipe):
    bare = shutil.copy(lapipe.binary, lapipe.folder)
    command = [bare, "run", lapipe.job(SMALL), "--mpi"]
    done = subprocess.run(command, cwd=lapipe.folder, capture_output=True, text=True, check=False)
    assert done.returncode == 3
    assert "--mpi: this lapipe was built without MPI" in done.stderr
