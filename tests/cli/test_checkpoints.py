"""--checkpoint as a user meets it. test_resuming.py interrupts runs at every kind of moment."""

import fcntl
import os
import random
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from striking import striker
from test_resuming import ALWAYS, STOPPED, outcome


def contents(folder):
    return {
        str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


def interrupt(runner, number, saves, *options):
    """Starts job.yaml, and sends the signal once it has saved so many more times."""
    index = runner.folder / "ck" / "lapipe-checkpoint"

    def version():
        try:
            return index.read_bytes()
        except FileNotFoundError:
            return None

    command = [runner.binary, "run", "job.yaml", "--backend", runner.backend, *options]
    seen = version()
    with subprocess.Popen(
        command, cwd=runner.folder, env=runner.environment, stderr=subprocess.PIPE, text=True
    ) as process:
        while saves > 0 and process.poll() is None:
            time.sleep(0.002)
            saves, seen = (saves - 1, now) if (now := version()) != seen else (saves, seen)
        process.send_signal(number)
        said = process.communicate(timeout=300)[1]
    return process.returncode, said


# A GPU runs the first loop as one kernel, the second as a graph, and the third from the host.
LOOPS = {
    "small": (24, "tanh(solve(A, x) + sin(k))", []),
    "large": (700, "tanh(A @ (A.T @ x) / 1e3 + sin(k))", []),
    "spread": (96, "tanh(A @ x / 9 + sin(k))", ["--devices", "0,0", "--memory", "96KiB"]),
}


@pytest.mark.parametrize("name", LOOPS)
def test_signals_and_kills_in_a_loop(device, name):
    size, formula, options = LOOPS[name]
    loop_keys = {"start": {"x": "A[:, :8]"}, "next": {"x": formula}, "index": "k", "count": 250}
    loop_keys["collect"] = {"size": "norm(x)"}
    job = {
        "steps": {
            "A": f"randn(({size}, {size}), seed=1) + 9 * eye({size})",
            "it": {"loop": loop_keys},
        },
        "output": {"file": "out.h5", "save": ["it.x", "it.size", "it.iterations"]},
    }
    device.run(job, "--checkpoint", "ck", *options)
    expected = outcome(device)
    chance = random.Random(name)
    for number in [signal.SIGUSR1, signal.SIGKILL, signal.SIGUSR2, signal.SIGKILL, signal.SIGTERM]:
        status, said = interrupt(device, number, chance.randint(4, 9), *ALWAYS, *options)
        if status == 0:
            break
        assert status == (-number if number == signal.SIGKILL else STOPPED), said
        assert number == signal.SIGKILL or "goes on from the checkpoint in ck" in said
        assert sorted(os.listdir(device.folder)) == ["ck", "job.yaml"] or number == signal.SIGKILL
    else:
        done = device.run(job, "--checkpoint", "ck", *options)
        assert "resuming from the checkpoint in ck" in done.stderr
        with h5py.File(device.folder / "out.h5") as file:
            assert file["lapipe"].attrs["earlier_runs"] == 5
    assert outcome(device) == expected
    assert os.listdir(device.folder / "ck") == []


def test_a_pausable_plan_gives_the_same_loop(device):
    loop_keys = {"start": {"x": "A[0]"}, "next": {"x": "A @ x % 7"}, "index": "k", "count": 5000}
    job = device.formulas({}, A=np.arange(81.0).reshape(9, 9) % 5)
    job["steps"] = {"it": {"loop": {**loop_keys, "until": "k == 4321"}}}
    job["output"]["save"] = ["it.x", "it.iterations", "it.converged"]
    device.run(job)
    expected = outcome(device)
    device.run(job, "--checkpoint", "ck", "--checkpoint-every", "1ms", "--no-sync")
    assert outcome(device) == expected


JOB = """
    params: {scale: 2}
    sweep: {shift: [1, 2, 3]}
    inputs: {A: "in.h5:/A"}
    steps:
      B: A @ A * scale + shift
    output: {file: out.h5, save: [B]}
"""


def stop_halfway(runner, job=JOB, *options, share=0.6):
    runner.job(job)
    with striker(runner, "--no-sync", "--checkpoint", "ck", *options) as faulty:
        call = int(faulty.count("backend") * share)
        for result in runner.folder.glob("out*.h5"):
            result.unlink()
        assert faulty.run("backend", call, signal.SIGUSR1).status == STOPPED


@pytest.fixture
def stopped(lapipe):
    lapipe.data(A=np.arange(36.0).reshape(6, 6))
    stop_halfway(lapipe)
    return lapipe


def test_a_checkpoint_of_something_else_is_refused_and_left_alone(stopped):
    before = contents(stopped.folder / "ck")
    shutil.copy2(stopped.folder / "in.h5", stopped.folder / "twin.h5")

    def refused(job, *options):
        said = stopped.run(job, "--checkpoint", "ck", *options, status=1).stderr
        assert "the checkpoint in ck is of another run" in said
        assert contents(stopped.folder / "ck") == before
        assert not (stopped.folder / "out.h5").exists()
        return said

    assert "the job's text differs in line 5" in refused(JOB.replace("+ shift", "- shift"))
    assert "param 'scale' is 2 there and 3 here" in refused(JOB, "--set", "scale=3")
    assert "'shift' is swept over 3 values there and " in refused(JOB, "--set", "shift=1")
    assert "twin.h5:/A" in refused(JOB, "--input", "A=twin.h5:/A")
    with h5py.File(stopped.folder / "in.h5", "r+") as file:
        file["A"][0, 0] = 1
    assert "input 'A' is " in refused(JOB)


def test_a_change_behind_a_virtual_dataset_is_seen(lapipe):
    lapipe.data("source.h5", A=np.ones((6, 6)))
    layout = h5py.VirtualLayout((6, 6), float)
    layout[:] = h5py.VirtualSource("source.h5", "A", (6, 6))
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file.create_virtual_dataset("A", layout)
    stop_halfway(lapipe)
    lapipe.data("source.h5", A=np.zeros((6, 6)))
    assert "input 'A' is " in lapipe.run(JOB, "--checkpoint", "ck", status=1).stderr


def test_a_checkpoint_holds_its_own_data_and_touches_nothing_else(stopped):
    (stopped.folder / "ck").rename(stopped.folder / "moved")
    (stopped.folder / "moved" / "lapipe-checkpoint.notes").write_text("mine")
    done = stopped.run(JOB, "--checkpoint", "moved", "--output", "elsewhere/out.h5")
    assert "of 3 points, which are finished" in done.stderr
    matrix = np.arange(36.0).reshape(6, 6)
    expected = [matrix @ matrix * 2 + shift for shift in (1, 2, 3)]
    np.testing.assert_array_equal(stopped.results("elsewhere/out.h5")["B"], expected)
    assert os.listdir(stopped.folder / "moved") == ["lapipe-checkpoint.notes"]


def test_damage_to_any_file_is_found(stopped):
    files = [path for path in (stopped.folder / "ck").iterdir() if path.stat().st_size > 0]
    assert len(files) >= 2
    for path in files:
        whole = path.read_bytes()
        flipped = whole[:40] + bytes([whole[40] ^ 1]) + whole[41:]
        for damaged in [flipped, whole[:-1], whole[:20], b"", whole + b"\0"]:
            path.write_bytes(damaged)
            said = stopped.run(JOB, "--checkpoint", "ck", status=1).stderr
            assert "the checkpoint in ck is damaged" in said and path.name in said
        path.write_bytes(whole)
    stopped.run(JOB, "--checkpoint", "ck")


def test_a_later_format_is_named(stopped):
    index = stopped.folder / "ck" / "lapipe-checkpoint"
    index.write_bytes(index.read_bytes().replace(b"checkpoint\n\x01", b"checkpoint\n\x09", 1))
    assert "has format 9" in stopped.run(JOB, "--checkpoint", "ck", status=1).stderr


def test_a_checkpoint_of_format_1_is_resumed(lapipe):
    """It was stopped in the loop of the second point."""
    shutil.copytree(lapipe.root / "tests/released/checkpoint-1", lapipe.folder, dirs_exist_ok=True)
    job = (lapipe.folder / "job.yaml").read_text()
    unbroken = lapipe.run(job, status=4)
    expected = outcome(lapipe)
    done = lapipe.run(job, "--checkpoint", "ck", status=4)
    assert "skipping 1 of 3 points" in done.stderr and "iterations of 'it'" in done.stderr
    assert outcome(lapipe) == expected
    assert done.stderr.count("job.yaml:") == unbroken.stderr.count("job.yaml:") > 0


def test_two_runs_do_not_share_a_checkpoint(stopped):
    with (stopped.folder / "ck" / "lapipe-checkpoint.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        said = stopped.run(JOB, "--checkpoint", "ck", status=3).stderr
    assert "another run is using the checkpoint in ck" in said


def test_shards_keep_apart(lapipe):
    lapipe.data(A=np.eye(6))
    job = JOB.replace("[1, 2, 3]", "arange(8)").replace("out.h5", '"out${shard}.h5"')
    for shard in range(2):
        stop_halfway(lapipe, job, "--shard", f"{shard}/2")
    assert sorted(os.listdir(lapipe.folder / "ck")) == ["shard-0-of-2", "shard-1-of-2"]
    for shard in range(2):
        done = lapipe.run(job, "--checkpoint", "ck", "--shard", f"{shard}/2")
        assert "of 4 points, which are finished" in done.stderr
    lapipe("merge", "all.h5", "out0.h5", "out1.h5")
    expected = [2 * np.eye(6) + shift for shift in range(8)]
    np.testing.assert_array_equal(lapipe.results("all.h5")["B"], expected)


def test_only_what_costs_more_to_redo_is_stored(lapipe):
    """The loop needs an input of 2 MB, a cheap value of that size, and a dear one."""
    lapipe.environment["SLURM_CPUS_ON_NODE"] = "2"  # what is dear depends on the cores
    lapipe.data(A=np.random.default_rng(1).random((500, 500)) / 250)
    loop_keys = {"start": {"x": "A[0]"}, "next": {"x": "tanh(A @ x + cheap @ x + dear @ x)"}}
    steps = {"cheap": "outer(A[0], A[1])[::-1] + A.T", "dear": "A @ A @ A"}
    job = {
        "inputs": {"A": "in.h5:/A"},
        "steps": {**steps, "it": {"loop": {**loop_keys, "count": 20}}},
        "output": {"file": "out.h5", "save": ["it.x"]},
    }
    stop_halfway(lapipe, job, "--checkpoint-every", "0s", "--no-rewrite")
    stored = sum(len(data) for data, _ in contents(lapipe.folder / "ck").values())
    assert 2e6 < stored < 4.1e6
    said = lapipe.run(job, "--checkpoint", "ck", "--no-rewrite").stderr
    assert "'dear'" in said and "iterations of 'it'" in said and "another plan" not in said


def test_a_failure_keeps_the_checkpoint(lapipe):
    for s in range(3):
        lapipe.data(f"{s}.h5", A=np.eye(2) + (s == 2))
    job = {
        "sweep": {"s": [0, 1, 2]},
        "inputs": {"A": {"file": "${s}.h5", "dataset": "A", "is": "lower"}},
        "output": {"file": "out.h5", "save": {"x": "A @ A"}},
    }
    lapipe.run(job, *ALWAYS, status=1)
    said = lapipe.run(job, *ALWAYS, status=1).stderr
    assert "skipping 2 of 3 points" in said and "at point 2" in said


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--checkpoint-every", "5m"], 2, "needs --checkpoint DIR"),
        (["--checkpoint", "ck", "--checkpoint-every", "5"], 2, "such as 90s, 10m or 1h"),
        (["--checkpoint", ""], 2, "the path is empty"),
        (["--checkpoint", "job.yaml"], 3, "cannot write the checkpoint in job.yaml"),
    ],
)
def test_wrong_options(lapipe, options, status, message):
    job = "output: {file: out.h5, save: {x: 1}}"
    assert message in lapipe.run(job, *options, status=status).stderr


def test_all_points_are_saved_before_the_output_is_compressed(lapipe):
    output = {"file": "out.h5", "compress": "gzip", "save": {"x": "sum(arange(9) * k)"}}
    job = {"sweep": {"k": [1, 2, 3]}, "output": output}
    lapipe.job(job)
    result = lapipe.folder / "out.h5"
    with striker(lapipe, "--checkpoint", "ck") as faulty:
        # Finds the last moment without a result.
        for call in range(faulty.count("file"), 0, -1):
            result.unlink()
            shutil.rmtree(lapipe.folder / "ck")
            faulty.run("file", call, signal.SIGKILL)
            if not result.exists():
                break
    assert "skipping 3 of 3 points" in lapipe.run(job, "--checkpoint", "ck").stderr
    assert lapipe.results()["x"].tolist() == [36, 72, 108]
