"""Runs amid what other runs have left, with few rights, and with streams that take nothing."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from striking import striker

JOB = "output: {file: out.h5, save: {x: 1 + 2}}"
# It would take days, so whatever ends it has come before the arithmetic.
ENDLESS = """\
steps:
  walk: {loop: {start: {v: "rand((4,), seed=1)"}, next: {v: cos(v)}, count: 1000000000000}}
output: {file: out.h5, save: {x: walk.v, large: "zeros((1000000,))"}}
"""
HOST, BOOT, SPACE, PROCESS = range(-6, -2)


@pytest.fixture
def leftover(lapipe):
    """The temporary file of a run that was killed."""
    lapipe.job(JOB)
    with striker(lapipe) as faulty:
        for call in range(1, 100):
            assert faulty.run("backend", call, signal.SIGKILL).status == -signal.SIGKILL
            for path in lapipe.folder.glob(".out.h5.*"):
                return path
    raise AssertionError("nothing was left")


def disguise(path, fields, seconds_old=0, value=1):
    parts = path.name.split(".")
    for field in fields:
        parts[field] = f"{value:016x}"
    os.utime(path, (time.time() - seconds_old,) * 2)
    return path.rename(path.with_name(".".join(parts)))


def before_boot():
    return time.clock_gettime(time.CLOCK_BOOTTIME) + 7200


def test_any_run_that_writes_to_the_folder_clears_it(lapipe, leftover):
    lapipe("check", "job.yaml")
    assert leftover.exists()
    lapipe.run(JOB, "--output", "other.h5")
    assert sorted(os.listdir(lapipe.folder)) == ["job.yaml", "other.h5"]


def test_the_file_of_a_live_process_stays_however_old(lapipe, leftover):
    live = disguise(leftover, [PROCESS], before_boot(), os.getpid())
    assert "note" not in lapipe.run(JOB).stderr
    assert live.exists()


def test_a_killed_process_that_nobody_has_awaited_is_gone(lapipe, leftover):
    with subprocess.Popen(["true"]) as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        dead = disguise(leftover, [PROCESS], value=zombie.pid)
        lapipe.run(JOB)
    assert not dead.exists()


@pytest.mark.parametrize("fields", [[HOST, BOOT], [SPACE]], ids=["host", "container"])
def test_a_file_from_elsewhere_stays_and_is_mentioned_once_it_is_old(lapipe, leftover, fields):
    foreign = disguise(leftover, fields)
    assert "note" not in lapipe.run(JOB).stderr
    disguise(foreign, [], before_boot())
    assert f"{foreign.name} (" in lapipe.run(JOB).stderr
    assert "note" not in lapipe.run(JOB, "--output", "other.h5").stderr
    assert foreign.exists()


def test_a_file_from_before_this_host_booted_is_cleared(lapipe, leftover):
    if int(leftover.name.split(".")[HOST], 16) == 0:
        pytest.skip("this host has no machine-id")
    of_a_clone = disguise(leftover, [BOOT])
    lapipe.run(JOB)
    disguise(of_a_clone, [], before_boot())
    lapipe.run(JOB)
    assert not of_a_clone.exists()


def test_look_alikes_and_files_that_the_job_reads_stay(lapipe, leftover):
    names = [".out.h5.0123456789abcdef.lapipe-tmp", leftover.name[1:], leftover.name + "~"]
    for name in names:
        (lapipe.folder / name).touch()
    lapipe.data(leftover.name, A=[1.0])
    lapipe.run(f"inputs: {{A: '{leftover.name}:/A'}}\n{JOB}")
    assert set(os.listdir(lapipe.folder)) == {*names, leftover.name, "job.yaml", "out.h5"}


def test_the_longest_name_can_be_written(lapipe):
    lapipe.run(JOB, "--output", "n" * 255)
    assert lapipe.results("n" * 255) == {"x": 3}


@pytest.mark.parametrize(
    ("output", "phrase"),
    [("n" * 256, "name too long"), ("new/" + "n" * 256, "name too long"), ("new/", "a folder")],
    ids=["long", "long in a new folder", "slash"],
)
def test_a_name_that_cannot_be_had_is_found_before_the_arithmetic(lapipe, output, phrase):
    done = lapipe.run(ENDLESS, "--output", output, status=None)
    assert done.status in (1, 3) and phrase in done.stderr


def test_a_full_disk_that_cannot_reserve_space_is_found_before_the_arithmetic(lapipe):
    free = shutil.disk_usage(lapipe.folder).total
    lapipe.job(ENDLESS.replace("1000000,", f"{free // 4},"))
    with striker(lapipe, bare_disk=True) as faulty:
        strike = faulty.run("file", 0, "once")
    assert strike.status == 3 and "No space left on device" in strike.output
    assert os.listdir(lapipe.folder) == ["job.yaml"]


@pytest.fixture
def guest(lapipe):
    """Runs the endless job as an ordinary user, and gives a folder that this user can reach."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        for part in ("lapipe", "lapipe-cpu.so"):
            shutil.copy(lapipe.binary.with_name(part), folder)
        (folder / "job.yaml").write_text(ENDLESS)

        def run(*arguments):
            return subprocess.run(
                ["./lapipe", "run", "job.yaml", "--backend", "cpu", *arguments],
                cwd=folder,
                user=65534 if os.geteuid() == 0 else None,
                capture_output=True,
                text=True,
                timeout=120,
                check=False,
            )

        yield folder, run


def test_missing_rights_are_found_before_the_arithmetic(guest):
    folder, run = guest
    (folder / "shut").mkdir(0o555)
    (folder / "hidden.h5").touch(0)
    phrases = {
        "shut/out.h5": "cannot write shut/out.h5: Permission denied",
        "shut/new/out.h5": "cannot make the folder shut/new: Permission denied",
        "hidden.h5": "cannot read hidden.h5 to see whether it may be replaced: Permission denied",
    }
    if os.geteuid() == 0:
        (folder / "common").mkdir()
        (folder / "common").chmod(0o1777)
        (folder / "common/out.h5").touch()
        phrases["common/out.h5"] = "only its owner may replace it"
    for output, phrase in phrases.items():
        done = run("--output", output, *(["--force"] if output.startswith("common") else []))
        assert done.returncode == 3 and phrase in done.stderr, done.stderr


def close_stream(number):
    return lambda: os.close(number)


def fill_stream(number):
    return lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), number)


def break_stream(number):
    def redirect():
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, number)

    return redirect


SPOILERS = {
    "Bad file descriptor": close_stream,
    "No space left on device": fill_stream,
    "Broken pipe": break_stream,
}


@pytest.mark.parametrize("cause", SPOILERS)
def test_output_that_cannot_be_printed_gives_3_and_the_result_is_kept(lapipe, cause):
    done = lapipe.run(JOB, status=3, preexec_fn=SPOILERS[cause](1))
    assert f"cannot write to standard output: {cause}" in done.stderr
    assert lapipe.results() == {"x": 3}


@pytest.mark.parametrize("cause", SPOILERS)
def test_messages_that_cannot_be_printed_do_no_harm(lapipe, cause):
    job = JOB.replace("1 + 2", "1 + 2, warned: inf")
    assert "x = 3" in lapipe.run(job, preexec_fn=SPOILERS[cause](2)).stdout
    assert lapipe.results() == {"x": 3, "warned": float("inf")}
