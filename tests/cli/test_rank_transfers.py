"""--mpi: transfers by MPI and by NCCL, and the blocks of the result that each rank writes."""

import os
import re
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from ranks import Ranks, hidden_files, needs_mpi, with_a_gpu_each
from test_ranks import WRITTEN, counts_reads, metered, read_meters

pytestmark = needs_mpi


def sent(done):
    """The blocks that went straight between ranks, by what, and how many of them in broadcasts."""
    found = re.search(r"sent +(\d+) blocks? between ranks by (\w+), (\d+) of them", done.stderr)
    assert found, done.stderr
    return int(found[1]), found[2], int(found[3])


def broadcast_and_gather(runner, count, rows):
    """Each iteration sends one rank's vector to all the others, and collects theirs."""
    steps = {"y": {"expr": "cumsum(x) % 1009", "device": 0}}
    steps |= {f"z{r}": {"expr": f"cumsum(y + {r}) % 1009", "device": r} for r in range(1, count)}
    steps["total"] = {"expr": " + ".join(f"z{r}" for r in range(1, count)), "device": 0}
    loop = {"start": {"x": "v"}, "steps": steps, "next": {"x": "total"}, "count": 3}
    x = np.random.default_rng(1).integers(0, 9, rows)
    job = runner.formulas({"it": {"loop": loop}}, v=x)
    job["output"]["save"] = {"x": "it.x"}
    for _ in range(3):
        y = x.cumsum() % 1009
        x = sum((y + r).cumsum() % 1009 for r in range(1, count))
    return job, x


@pytest.mark.parametrize("count", [2, 4])
def test_devices_of_different_ranks_copy_directly(device, count):
    job, expected = broadcast_and_gather(device, count, 100_000)
    done = with_a_gpu_each(device, count).run(job, "--devices", 0, "--no-sync", "--no-rewrite")
    np.testing.assert_array_equal(device.results()["x"], expected)
    blocks, library, broadcast = sent(done)
    assert library == {"cpu": "MPI", "cuda": "NCCL"}[device.backend]
    assert blocks >= 3 * 2 * (count - 1)
    assert (broadcast >= 3 * (count - 1)) if count > 2 else broadcast == 0
    with h5py.File(device.folder / "out.h5") as file:
        assert ("NCCL 2." in file["lapipe"].attrs["libraries"]) == (library == "NCCL")


def test_a_failure_ends_ranks_that_are_copying(device):
    steps = {"y": {"expr": "sin(x)", "device": 1}, "z": {"expr": "cos(y)", "device": 0}}
    loop = {"start": {"x": "ones(50000)"}, "steps": steps, "next": {"x": "z"}}
    steps = {
        "endless": {"loop": {**loop, "count": 10**15}},
        "short": {"loop": {**loop, "start": {"x": "zeros(50000)"}, "count": 5}},
        "bad": {"expr": "inv(eye(2) * (short.x[0] > 9))", "device": 1},
    }
    job = {"steps": steps, "output": {"file": "out.h5", "save": ["endless.x", "bad"]}}
    done = with_a_gpu_each(device, 2).run(job, "--devices", 0, "--quiet", status=4)
    assert done.stderr.count("error") == 1
    assert "singular" in done.stderr
    assert not hidden_files(device.folder)


def test_ranks_that_share_a_gpu_copy_through_the_host(gpu):
    job, expected = broadcast_and_gather(gpu, 2, 1000)
    assert "between ranks by" not in Ranks(gpu, 2).run(job, "--devices", 0).stderr
    np.testing.assert_array_equal(gpu.results()["x"], expected)


def on_rank_1(**output):
    """Saves 2.4 MB from there, with an odd size and a NaN."""
    x = {"expr": "cumsum(ones(300001)) * k + sqrt(arange(300001) - 1.0) * 0", "device": 1}
    output = {"file": "out.h5", "save": ["small", "x"], **output}
    return {"sweep": {"k": [2, 3]}, "steps": {"small": "ones(3) * k", "x": x}, "output": output}


def assert_saved(runner, done, order="row"):
    expected = np.outer([2, 3], np.arange(1.0, 300002))
    expected[:, 0] = np.nan
    saved = runner.results()["x"]
    np.testing.assert_array_equal(saved if order == "row" else saved.T, expected)
    assert "x holds NaN or Inf (1 of 300001 elements)" in done.stderr


@counts_reads
@pytest.mark.parametrize("output", [{}, {"order": "column", "compress": "gzip"}], ids=str)
def test_a_rank_writes_its_own_blocks(lapipe, output):
    job = on_rank_1(**output)
    done = metered(lapipe, 2).run(job, "--devices", 0, "--repeat", 1, "--verify")
    assert_saved(lapipe, done, output.get("order", "row"))
    assert read_meters(lapipe, 2)[1, WRITTEN] == pytest.approx(2 * 8 * 300001, rel=0.02)
    # A result whose checksum is wrong counts as edited, and would not be replaced.
    lapipe.run(job, "--devices", "0,0", "--no-sync")


@counts_reads
def test_a_rank_that_cannot_see_the_file_sends_its_blocks(lapipe):
    (lapipe.folder / "results").mkdir()
    hidden = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    hidden += ['mount -t tmpfs none results && exec "$@"', "sh"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*hidden, "true"], cwd=lapipe.folder, check=False).returncode != 0
    ):
        pytest.skip("no private mounts")
    ranks = metered(lapipe, 2)
    ranks.before[1] += hidden
    done = ranks.run(on_rank_1(file="results/out.h5"), "--devices", 0)
    assert read_meters(lapipe, 2)[1, WRITTEN] < 100_000
    os.rename(lapipe.folder / "results/out.h5", lapipe.folder / "out.h5")
    assert_saved(lapipe, done)
