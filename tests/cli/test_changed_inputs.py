"""A run and its checkpoint outlast whatever leaves an input's bytes alone, and nothing else."""

import os
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from reading import create
from striking import striker
from test_checkpoints import stop_halfway

# The large file is mostly a hole, and too large to be summed whole at the start of every run.
SIZES = {"small": 10**5, "large": 10**7}
JOB = """
    sweep: {s: [1, 2, 3]}
    inputs: {A: "in.h5:/A"}
    output: {file: out.h5, save: {x: "sum(A[50000:50004]) * s"}}
"""


@pytest.fixture(params=SIZES)
def path(lapipe, request):
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file.create_dataset("A", (SIZES[request.param],), float)[50000:50004] = 1
    lapipe.job(JOB)
    lapipe.environment["FAULTS_REMOUNTED"] = "remounted"
    return lapipe.folder / "in.h5"


def set_times(path, accessed, modified):
    """Also moves the inode's ctime, whose clock may tick slowly."""
    before = path.stat().st_ctime_ns
    os.utime(path, ns=(accessed, modified))
    while path.stat().st_ctime_ns == before:
        os.utime(path, ns=(accessed, modified))


def rewrite(path):
    before = path.stat()
    with h5py.File(path, "r+") as file:
        file["A"][50001] += 1
    set_times(path, before.st_atime_ns, before.st_mtime_ns)
    assert path.stat().st_size == before.st_size


def regroup(path):
    os.chown(path, -1, path.stat().st_gid + (os.geteuid() == 0))


HARMLESS = [
    lambda path: set_times(path, 10**9, path.stat().st_mtime_ns),
    lambda path: subprocess.run(["touch", "-a", path], check=True),
    regroup,
    lambda path: os.chown(path, -1, path.stat().st_gid),
    lambda path: path.chmod(0o600),
    lambda path: os.link(path, path.with_name("link")),
    lambda path: path.with_name("remounted").touch(),
]


def assert_right(runner):
    np.testing.assert_array_equal(runner.results()["x"], [4, 8, 12])


def test_a_run_outlasts_what_leaves_the_bytes_alone(lapipe, path):
    with striker(lapipe, "--no-sync") as faulty:
        calls = faulty.count("backend")
        for index, change in enumerate(HARMLESS):
            strike = faulty.run("backend", calls - 3 if index % 2 else 1, lambda c=change: c(path))
            assert strike.name and strike.status == 0, strike
            assert_right(lapipe)


@pytest.mark.parametrize("also", [lambda path: None, regroup], ids=["alone", "with a new group"])
def test_a_run_sees_one_value_rewritten_with_the_time_kept(lapipe, path, also):
    with striker(lapipe, "--no-sync") as faulty:
        for call in (1, faulty.count("backend") - 3):
            strike = faulty.run("backend", call, lambda: (rewrite(path), also(path)))
            assert strike.status == 1 and "in.h5 changed during the run" in strike.output, strike


@pytest.mark.parametrize("stays_mapped", [False, True])
def test_a_run_sees_a_write_through_a_memory_map_with_the_time_kept(lapipe, path, stays_mapped):
    with h5py.File(path) as file:
        offset = file["A"].id.get_offset() + 8 * 50001
    maps = []

    def write():
        before = path.stat()
        maps.append(np.memmap(path, float, "r+", offset, (1,)))
        maps[-1][0] += 1
        maps[-1].flush()
        if not stays_mapped:
            maps.clear()
        set_times(path, before.st_atime_ns, before.st_mtime_ns)

    with striker(lapipe, "--no-sync") as faulty:
        for call in (1, faulty.count("backend") - 3):
            strike = faulty.run("backend", call, write)
            assert strike.status == 1 and "in.h5 changed during the run" in strike.output, strike
            maps.clear()


def test_a_new_group_hides_no_mapped_write_before_the_last_read(lapipe, path):
    with h5py.File(path) as file:
        offset = file["A"].id.get_offset() + 8 * 50001

    def write():
        before = path.stat()
        np.memmap(path, float, "r+", offset, (1,))[0] += 1
        set_times(path, before.st_atime_ns, before.st_mtime_ns)
        regroup(path)

    with striker(lapipe, "--no-sync") as faulty:
        strike = faulty.run("backend", 1, write)
        assert strike.status == 1 and "changed" in strike.output, strike


def test_a_checkpoint_is_resumed_on_the_same_bytes_alone(lapipe, path):
    stop_halfway(lapipe, JOB)
    copy = shutil.copy2(path, path.with_name("copy"))
    rewrite(path)
    assert "the checksum of input 'A'" in lapipe.run(JOB, "--checkpoint", "ck", status=1).stderr
    copy.rename(path)
    for change in HARMLESS:
        change(path)
    assert "resuming" in lapipe.run(JOB, "--checkpoint", "ck").stderr
    assert_right(lapipe)
    path.unlink()


def test_shards_of_a_rewritten_input_are_not_merged(lapipe, path):
    for shard in range(2):
        lapipe.run(JOB, "--shard", f"{shard}/2", "--output", "${shard}.h5")
        rewrite(lapipe.folder / "in.h5")
    assert "the checksum of input" in lapipe("merge", "out.h5", "0.h5", "1.h5", status=1).stderr


def test_a_file_that_only_later_shards_share_is_compared(lapipe):
    job = JOB.replace("{s: [1, 2, 3]}", "{f: [a, b], s: [1, 2]}").replace("in.h5", "${f}.h5")
    for name in "ab":
        lapipe.data(f"{name}.h5", A=np.ones(SIZES["small"]))
    parts = [f"{shard}.h5" for shard in range(4)]
    for shard in range(4):
        lapipe.run(job, "--shard", f"{shard}/4", "--output", "${shard}.h5", "--no-sync")
        regroup(lapipe.folder / "b.h5")
    lapipe("merge", "out.h5", *parts)
    rewrite(lapipe.folder / "b.h5")
    lapipe.run(job, "--shard", "3/4", "--output", "${shard}.h5", "--no-sync")
    assert "b.h5 differs" in lapipe("merge", "again.h5", *parts, status=1).stderr


def test_a_huge_input_of_shards_must_be_the_same_inode(lapipe):
    with create(lapipe) as file:
        file.create_dataset("A", (10**9,), float)[50000:50004] = 1
    for shard in range(2):
        lapipe.run(JOB, "--shard", f"{shard}/2", "--output", "${shard}.h5", "--no-sync")
        HARMLESS[0](lapipe.folder / "in.h5")
    assert "give --force" in lapipe("merge", "out.h5", "0.h5", "1.h5", status=1).stderr
    lapipe("merge", "out.h5", "0.h5", "1.h5", "--force")
    assert_right(lapipe)
