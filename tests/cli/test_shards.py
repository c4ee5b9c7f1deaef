"""--shard and `lapipe merge`, against one run of the whole sweep."""

import functools
import resource
import shutil

import h5py
import numpy as np
import pytest

SAVED = {
    "B": "A * scale + k",
    "group/total": "sum(A) / k",
    "turned": "A[:, :2, None] * 1j * k",
    "flags": "A[0] > k",
    "single": "astype(A[1], float32) + k",
    "empty": "A[:0] * k",
    "deep": "ones((2, 1, 1, 1, 1, 1, 1, 3)) * k",
}


def sweep(runner, **output):
    for number, name in enumerate("ab"):
        runner.data(f"{name}.h5", A=np.arange(12.0).reshape(3, 4) + number)
    return {
        "params": {"scale": 2},
        "sweep": {"name": 'glob("*.h5")', "k": "arange(5)"},
        "inputs": {"A": "${name}:/A"},
        "output": {"file": "part${shard}.h5", "save": SAVED, **output},
    }


def run_shards(runner, job, count, *options, status=0):
    for shard in range(count):
        runner.run(job, "--no-sync", "--shard", f"{shard}/{count}", *options, status=status)
    return [f"part{shard}.h5" for shard in range(count)]


def describe(path):
    """All but the times, and the command."""
    found = {}

    def visit(name, item):
        found[name] = sorted(item.attrs)
        if isinstance(item, h5py.Dataset) and name != "lapipe/timing":
            found[name] += [item.dtype, item.shape, item.compression, repr(item[()])]

    with h5py.File(path) as file, np.printoptions(threshold=10**9, precision=17):
        file.visititems(visit)
        record = file["lapipe"].attrs
        return found, [record[key] for key in ("format", "status", "params", "inputs", "backend")]


@pytest.mark.parametrize(
    ("count", "output"),
    [
        (1, {}),
        (3, {}),
        (10, {}),
        (3, {"order": "column"}),
        (7, {"order": "column", "compress": "gzip"}),
        (2, {"compress": "gzip"}),
    ],
)
def test_the_merged_shards_are_the_whole_run(device, count, output):
    job = sweep(device, **output)
    whole = device.run(job, "--no-sync", "--output", "all/whole.h5")
    assert "group/total holds NaN or Inf" in whole.stderr
    parts = run_shards(device, job, count)
    done = device("merge", "all/merged.h5", *reversed(parts))
    assert f"10 points from {count} shard" in done.stderr
    assert describe(device.folder / "all/merged.h5") == describe(device.folder / "all/whole.h5")
    device.run(job, "--no-sync", "--output", "all/merged.h5", "--set", "name=a.h5")


def test_a_shard_has_its_own_points(lapipe):
    job = sweep(lapipe)
    done = lapipe.run(job, "--shard", "1/3", "--devices", "0,0", "--verify")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["point", "3", "4", "5"]
    with h5py.File(lapipe.folder / "part1.h5") as file:
        assert list(file["lapipe/sweep/k"]) == [3, 4, 0]
        assert list(file["lapipe/sweep/name"].asstr()) == ["a.h5", "a.h5", "b.h5"]
        assert list(file["B"][:, 0, 0]) == [3, 4, 2]
        assert (file["lapipe"].attrs["shard"], file["lapipe"].attrs["shards"]) == (1, 3)
    plan = lapipe("plan", "job.yaml", "--backend", "cpu", "--shard", "1/3").stdout
    assert "shard 1 of 3 runs 3 of them, from point 3" in plan


def test_a_failed_assertion_goes_through_the_merge(lapipe):
    job = {**sweep(lapipe), "assert": ["A[0, 0] + k < 5"]}
    lapipe.run(job, "--output", "all/whole.h5", status=4)
    run_shards(lapipe, job, 2, status=None)
    done = lapipe("merge", "all/merged.h5", "part0.h5", "part1.h5.failed", status=4)
    assert "at 1 of 10 points, so the results are in all/merged.h5.failed" in done.stderr
    assert not (lapipe.folder / "all/merged.h5").exists()
    whole = describe(lapipe.folder / "all/whole.h5.failed")
    assert describe(lapipe.folder / "all/merged.h5.failed") == whole


def test_more_parts_than_files_may_be_open_are_merged(lapipe):
    job = {"sweep": {"k": "arange(40)"}, "output": {"file": "part${shard}.h5", "save": {"x": "k"}}}
    parts = run_shards(lapipe, job, 40)
    few_files = functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (20, 20))
    lapipe("merge", "out.h5", *parts, preexec_fn=few_files)
    assert lapipe.results()["x"].tolist() == list(range(40))
    missing = ",".join(map(str, range(1, 40, 2)))
    assert f"missing: {missing}\n" in lapipe("merge", "out.h5", *parts[::2], status=1).stderr


def test_parts_that_are_missing_repeated_or_mismatched_are_refused(lapipe):
    job = {**sweep(lapipe), "sweep": {"name": ["a.h5", "b.h5"], "k": "arange(5)"}}
    parts = run_shards(lapipe, job, 4)

    def refused(*paths):
        said = lapipe("merge", "all.h5", *paths, status=1).stderr
        assert not (lapipe.folder / "all.h5").exists()
        return said

    def with_other_last(job, *options, shard="3/4"):
        lapipe.run(job, "--no-sync", "--shard", shard, "--output", "other${shard}.h5", *options)
        return refused(*parts[:3], "other3.h5")

    assert "2 of 4 shards are missing: 0,2" in refused(parts[1], parts[3])
    assert "3 of 4 shards are missing: 0,2-3\n" in refused(parts[1])
    assert "1 of 4 shards is missing: 3" in refused(*parts[:3])
    shutil.copy(lapipe.folder / parts[1], lapipe.folder / "copy.h5")
    assert "shard 1 is there twice: copy.h5 and part1.h5" in refused(*parts, "copy.h5")
    assert "one of 4 shards, and other3.h5 one of 5" in with_other_last(job, shard="3/5")
    assert "param 'scale' is 2 in the first and 3 in" in with_other_last(job, "--set", "scale=3")
    assert "the job's text differs" in with_other_last({**job, "name": "other"})
    lapipe.data("a.h5", A=np.ones((3, 4)))
    assert "value 0 of input 'A' is " in with_other_last(job)
    assert "a.h5 is not a lapipe result" in refused("a.h5")
    assert "job.yaml is not an HDF5 file" in refused("job.yaml")
    assert "cannot read absent.h5: No such file" in refused(*parts, "absent.h5")
    lapipe.run(job, "--output", "whole.h5")
    assert "whole.h5 is not the result of a run with --shard" in refused("whole.h5")
    with h5py.File(lapipe.folder / "copy.h5", "r+") as file:
        file["notes"] = 1
    assert "copy.h5 has been changed" in refused(parts[0], "copy.h5", *parts[2:])


def test_a_merge_replaces_no_part_and_no_other_file(lapipe):
    job = sweep(lapipe)
    (lapipe.folder / "b.h5").rename(lapipe.folder / "behind.dat")
    lapipe.data("b.h5", A=h5py.ExternalLink("behind.dat", "/A"))
    parts = run_shards(lapipe, job, 2)
    lapipe.data("mine.h5", A=1)
    before = {path: path.read_bytes() for path in lapipe.folder.iterdir()}
    assert "name the output first" in lapipe("merge", "--force", *parts, status=1).stderr
    assert "not a lapipe result; --force" in lapipe("merge", "mine.h5", *parts, status=1).stderr
    for read in ("a.h5", "b.h5", "behind.dat", "job.yaml"):
        assert "that the job reads" in lapipe("merge", read, *parts, "--force", status=1).stderr
    assert {path: path.read_bytes() for path in lapipe.folder.iterdir()} == before
    lapipe("merge", "mine.h5", *parts, "--force")
    assert "needs the output and then the parts" in lapipe("merge", "all.h5", status=2).stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--shard", "3/3"], 2, "the last of 3 is 2/3"),
        (["--shard", "1"], 2, "expected I/N"),
        (["--shard", "/4"], 2, "expected I/N"),
        (["--shard", "0/0"], 2, "expected I/N"),
        (["--shard", "0/11"], 2, "10 points, too few for 11 shards"),
        (["--shard", "0/2", "--output", "one.h5"], 2, "must hold ${shard}"),
        ([], 1, "--shard I/N sets it"),
    ],
)
def test_wrong_shards(lapipe, options, status, message):
    assert message in lapipe.run(sweep(lapipe), *options, status=status).stderr


def test_a_job_without_a_sweep_has_no_shards(lapipe):
    job = 'output: {file: "${shard}.h5", save: {x: 1}}'
    assert "the job has no sweep" in lapipe.run(job, "--shard", "0/1", status=2).stderr


def test_the_tasks_of_one_srun_may_each_run_a_shard(lapipe):
    lapipe.run(sweep(lapipe), "--shard", "0/2", env={"SLURM_STEP_NUM_TASKS": "2"})
    assert lapipe.results("part0.h5")["B"].shape == (5, 3, 4)
