"""--mpi: whatever goes wrong on one rank ends them all, is said once, and leaves no file."""

import os
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from ranks import Ranks, hidden_files, needs_mpi, note_process_ids
from test_partitions import scaled

pytestmark = needs_mpi

EACH = ("--devices", "0")


def endless(device):
    steps = {"z": {"expr": f"sin(y) + {device}", "device": device}}
    loop = {"count": 10**15, "start": {"y": "ones(2)"}, "steps": steps, "next": {"y": "z"}}
    return {"loop": loop}


def saving(steps, save, **more):
    return {"steps": steps, "output": {"file": "out.h5", "save": save}, **more}


def assert_nothing_is_left(runner):
    assert not hidden_files(runner.folder)
    assert not list(runner.folder.rglob("out.h5*"))


def test_a_failed_factorisation_stops_the_other_ranks_loops(device):
    steps = {"a": endless(0), "b": endless(1), "x": {"expr": "inv(0 * eye(2))", "device": 2}}
    done = Ranks(device, 3).run(saving(steps, ["a.y", "b.y", "x"]), *EACH, "--quiet", status=4)
    assert done.stderr.count("error") == 1
    assert "job.yaml:" in done.stderr
    assert "singular" in done.stderr
    assert_nothing_is_left(device)


@pytest.mark.parametrize(
    ("steps", "assertions"),
    [
        ({"x": "inv(diag(arange(2.0) * 4 + 5 - s))"}, []),
        ({"x": "log(s - 6.0) + zeros((3,))"}, ["s % 2 > 0"]),
    ],
    ids=["singular", "assertions and NaN"],
)
def test_a_partitioned_sweeps_messages_are_those_of_one_device(device, steps, assertions):
    job = scaled("arange(12)", steps, **({"assert": assertions} if assertions else {}))
    alone = device.run(job, *EACH, "--quiet", "--output", "alone/out.h5", status=4)
    shutil.rmtree(device.folder / "alone")
    done = Ranks(device, 3).run(job, *EACH, "--quiet", "--output", "alone/out.h5", status=4)
    assert "at point" in done.stderr
    assert done.stderr == alone.stderr
    assert not hidden_files(device.folder)
    if assertions:
        with h5py.File(device.folder / "alone/out.h5.failed") as file:
            assert list(file["lapipe/failed_points"]) == [0, 2, 4, 6, 8, 10]
            assert set(file["lapipe/timing"]["device"]) == {0, 1, 2}


def test_an_assertion_on_another_rank_keeps_the_results(device):
    steps = {"x": {"expr": "sum(rand((9,), seed=1))", "device": 1}}
    job = saving(steps, ["x"], **{"assert": ["x < 0"]})
    alone = device.run(job, "--devices", "0,0", "--quiet", status=4)
    (device.folder / "out.h5.failed").unlink()
    assert Ranks(device, 2).run(job, *EACH, "--quiet", status=4) == alone
    assert device.results("out.h5.failed")["x"] > 0


def test_a_rank_without_its_scratch_file_ends_the_job(lapipe):
    steps = {"x": {"expr": "cumsum(cumsum(rand((300, 300), seed=1), axis=0), axis=1)", "device": 1}}
    ranks = Ranks(lapipe, 2, after={1: ["--scratch", "job.yaml/scratch"]})
    done = ranks.run(saving(steps, ["x"]), "--memory", "512KiB", "--host-memory", 0, status=3)
    assert done.stderr.count("error") == 1
    assert "error: rank 1 on " in done.stderr
    assert "cannot make a scratch file" in done.stderr
    assert_nothing_is_left(lapipe)


@pytest.mark.parametrize(
    ("first", "second", "status", "phrase"),
    [
        ("--set q=1", "--set q=1", 2, "'q'"),
        ("--frobnicate", "--frobnicate", 2, "unknown option"),
        ("--output in.h5/out.h5", "", 3, "cannot write in.h5/out.h5"),
        ("", "--input A=absent.h5:/A", 1, "absent.h5"),
        ("", "--input A=other.h5:/A", 1, "and rank 0 see different data for input 'A'"),
        ("", "--set p=2", 1, "and rank 0 have different params"),
        ("", "--repeat 1", 2, "and rank 0 differ in their command"),
    ],
)
def test_what_is_wrong_before_the_run_is_said_once(lapipe, first, second, status, phrase):
    job = {"params": {"p": 1}, **lapipe.formulas({"x": "p * A"}, A=np.ones(3))}
    lapipe.data("other.h5", A=np.zeros(3))
    shutil.copystat(lapipe.folder / "in.h5", lapipe.folder / "other.h5")
    done = Ranks(lapipe, 2, after={0: first.split(), 1: second.split()}).run(job, status=status)
    assert done.stderr.count("error") == 1
    assert phrase in done.stderr
    assert ("rank 1 on" in done.stderr) == (first == "")
    assert_nothing_is_left(lapipe)


def test_a_rank_may_have_copies_of_the_job_and_its_inputs(lapipe):
    job = lapipe.formulas({"x": {"expr": "2 * A", "device": 1}}, A=np.ones(3))
    lapipe.job(job, "node/job.yaml")
    shutil.copy2(lapipe.folder / "in.h5", lapipe.folder / "node")
    ranks = Ranks(lapipe, 2, {1: ["env", "--chdir", "node"]})
    ranks.run(job)
    np.testing.assert_array_equal(lapipe.results()["x"], [2, 2, 2])
    assert not (lapipe.folder / "node/out.h5").exists()
    job["steps"]["x"]["expr"] = "3 * A"
    assert "and rank 0 have different job files" in ranks.run(job, status=1).stderr


@pytest.mark.parametrize(
    ("victim", "number"), [(0, signal.SIGINT), (1, signal.SIGTERM), (1, signal.SIGKILL)]
)
def test_a_signal_to_one_rank_ends_them_all(device, victim, number):
    job = device.job(saving({"a": endless(0), "b": endless(1)}, ["a.y", "b.y"]))
    ranks = note_process_ids(Ranks(device, 2))
    process = subprocess.Popen(
        ranks.command(["run", job, "--backend", device.backend, *EACH]),
        cwd=device.folder,
        # The time between mpirun's SIGTERM and its SIGKILL.
        env=ranks.environment | {"OMPI_MCA_odls_base_sigkill_timeout": "2"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        deadline = time.monotonic() + 200
        while not hidden_files(device.folder):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)
        os.kill(int((device.folder / f"{victim}.pid").read_text()), number)
        stderr = process.communicate(timeout=200)[1]
    finally:
        process.terminate()
    assert process.returncode == 128 + number
    assert stderr.count("lapipe: error") == 1
    if number != signal.SIGKILL:
        assert f"error: rank {victim} on " in stderr
        assert f"got signal {number:d} " in stderr
    assert_nothing_is_left(device)


def test_copies_of_an_input_are_compared_by_all_their_bytes(lapipe):
    lapipe.data(A=np.ones(10**5))
    original = lapipe.folder / "in.h5"
    copy = shutil.copy2(original, lapipe.folder / "copy.h5")
    job = {"inputs": {"A": "in.h5:/A"}, "output": {"file": "out.h5", "save": {"x": "sum(A)"}}}
    ranks = Ranks(lapipe, 2, after={1: ["--input", "A=copy.h5:/A"]})
    ranks.run(job, "--no-sync")
    with h5py.File(copy, "r+") as file:
        file["A"][50001] = 2
    shutil.copystat(original, copy)
    assert "see different data for input 'A'" in ranks.run(job, status=1).stderr
