"""Whichever call fails, and whatever happens between two calls, no file is lost or half written."""

import functools
import os
import re
import signal

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from striking import striker

RANDOM = np.random.default_rng(5)
A, B = RANDOM.standard_normal((2, 48, 48))
S = np.where(B > 0.5, A, 0)


def plain(runner):
    """The input is marked as column order, which a failed read must not hide."""
    with h5py.File(runner.folder / "in.h5", "w") as file:
        file["A"] = A.T
        file["A"].attrs["lapipe_order"] = "column"
    job = {"inputs": {"A": "in.h5:/A"}, "steps": {"x": "solve(A, A[0])"}, "assert": ["A[0, 0] < 9"]}
    return job, (), np.linalg.solve(A, A[0])


def gzip(runner):
    """B has a chunk that was never written, which sends it through the HDF5 library."""
    with h5py.File(runner.folder / "in.h5", "w") as file:
        layout = {"chunks": (24, 48), "compression": "gzip", "shuffle": True, "fletcher32": True}
        file.create_dataset("A", data=A, **layout)
        file.create_dataset("B", B.shape, B.dtype, fillvalue=2, **layout)[:24] = B[:24]
    job = {"inputs": {"A": "in.h5:/A", "B": "in.h5:/B"}, "steps": {"x": "A + B"}}
    return job, ("--no-sync",), A + np.vstack([B[:24], np.full((24, 48), 2)])


def loop(runner):
    runner.data(A=A)
    passes = {"start": {"v": "A[0]"}, "next": {"v": "tanh(A @ v / 9)"}, "count": 2}
    job = {"inputs": {"A": "in.h5:/A"}, "steps": {"walk": {"loop": passes}, "x": "walk.v"}}
    return job, ("--no-sync", "--repeat", "1"), np.tanh(A @ np.tanh(A @ A[0] / 9) / 9)


def sweep(runner, *options):
    """The files differ in shape, so the plan changes on the way."""
    parts = {"in": A, "in2": B, "in3": A[:7], "in4": B[:7]}
    for name, part in parts.items():
        runner.data(f"{name}.h5", A=part)
    job = {
        "sweep": {"name": list(parts)},
        "inputs": {"A": "${name}.h5:/A"},
        "steps": {"x": "sum(A, axis=0)"},
    }
    return job, ("--no-sync", *options), [part.sum(0) for part in parts.values()]


def streamed(runner):
    runner.data(A=A, B=B)
    job = {"inputs": {"A": "in.h5:/A", "B": "in.h5:/B"}, "steps": {"x": "A @ B - sum(A @ B)"}}
    options = ("--no-sync", "--devices", "0,0", "--memory", "48KiB", "--host-memory", "0")
    return job, options, A @ B - (A @ B).sum()


def virtual(runner):
    """The library takes a source that fails to open for fill values. The result is compressed."""
    layout = h5py.VirtualLayout((2, 48, 48), "f8")
    for i, part in enumerate([A, B]):
        runner.data(f"{i}.h5", part=part)
        layout[i] = h5py.VirtualSource(f"{i}.h5", "part", part.shape)
    with h5py.File(runner.folder / "in.h5", "w") as file:
        file.create_virtual_dataset("A", layout).attrs["scale_factor"] = 2.0
    job = {"inputs": {"x": "in.h5:/A"}, "output": {"compress": "gzip"}}
    return job, ("--no-sync",), 2 * np.stack([A, B])


def add_sparse_group(path, matrix, **storage):
    with h5py.File(path, "w") as file:
        group = file.create_group("S")
        group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
        for name in ("data", "indices", "indptr"):
            group.create_dataset(name, data=getattr(matrix, name), **storage)


def sparse(runner):
    """Its entries stay in the file, and are read as they are, merged, transposed and as dense."""
    add_sparse_group(runner.folder / "in.h5", scipy.sparse.csr_array(S))
    steps = {"v": "S @ S[0]", "x": "v @ S + (S[::-1] - mean(S, axis=0)) @ v"}
    v = S @ S[0]
    options = ("--no-sync", "--memory", "16KiB")
    return {"inputs": {"S": "in.h5:/S"}, "steps": steps}, options, v @ S + (S[::-1] - S.mean(0)) @ v


def sparse_parts(runner):
    """Entries that are parsed, sorted, decompressed, transposed and joined."""
    rows, columns = np.nonzero(S)
    backwards = scipy.sparse.coo_matrix((S[S != 0][::-1], (rows[::-1], columns[::-1])), S.shape)
    scipy.io.mmwrite(runner.folder / "in.mtx", backwards)
    add_sparse_group(runner.folder / "in.h5", scipy.sparse.csc_array(S), compression="gzip")
    add_sparse_group(runner.folder / "in2.h5", scipy.sparse.csr_array(S.T))
    joined = {"files": ["in.h5", "in2.h5"], "dataset": "S", "concatenate": 0}
    job = {"inputs": {"S": "in.mtx", "J": joined}, "steps": {"x": "J @ sum(S, axis=0)"}}
    return job, ("--no-sync",), np.vstack([S, S.T]) @ S.sum(0)


JOBS = {
    "plain": plain,
    "gzip": gzip,
    "virtual": virtual,
    "loop": loop,
    "sweep": sweep,
    "partitioned": lambda runner: sweep(runner, "--devices", "0,0"),
    "streamed": streamed,
    "sparse": sparse,
    "sparse_parts": sparse_parts,
}


class Scene:
    """A folder with a job, its inputs and an earlier result."""

    def __init__(self, runner, name):
        self.runner = runner
        self.out = runner.folder / "out.h5"
        job, self.options, self.expected = JOBS[name](runner)
        runner.run("output: {file: out.h5, save: {earlier: 1}}", "--no-sync")
        self.earlier = self.out.read_bytes()
        runner.job({**job, "output": {"file": "out.h5", "save": ["x"], **job.get("output", {})}})
        self.names = set(os.listdir(runner.folder))

    def striker(self, **options):
        return striker(self.runner, "--quiet", *self.options, **options)

    def reset(self):
        self.out.unlink(missing_ok=True)
        self.out.write_bytes(self.earlier)

    def strays(self):
        return set(os.listdir(self.runner.folder)) - self.names

    def is_replaced(self):
        """Asserts that the output is the earlier result or the whole new one."""
        if self.out.read_bytes() == self.earlier:
            return False
        with h5py.File(self.out) as file:
            assert file["lapipe"].attrs["status"] == "ok"
            assert len(file["lapipe/timing"][()]) > 0
            np.testing.assert_allclose(file["x"], self.expected, rtol=1e-9, atol=1e-11)
        return True


@pytest.mark.threads
def test_the_jobs_take_the_paths_that_they_are_named_for(lapipe):
    def summary(name):
        options = Scene(lapipe, name).options
        return lapipe("run", "job.yaml", "--backend", "cpu", *options).stderr

    assert "4 points in 2 plans" in summary("sweep")
    assert "2 partitions" in summary("partitioned")
    text = summary("streamed")
    assert "on device 1" in text and "in a scratch file" in text


# After these, the file on the disk cannot be trusted.
VITAL = {"pwrite", "fsync", "ftruncate", "fallocate"}


@pytest.mark.parametrize("blow", ["once", "always"])
@pytest.mark.parametrize(
    "kind", ["allocation", "file", pytest.param("backend", marks=pytest.mark.threads)]
)
@pytest.mark.parametrize("name", JOBS)
def test_a_call_that_fails_gives_an_error_or_the_right_result(lapipe, name, kind, blow):
    """lapipe gets over some: a failed close of an input, or a read ahead that it does again."""
    scene = Scene(lapipe, name)
    errors = 0
    with scene.striker(bare_disk=name == "streamed") as faulty:
        most = 6 if blow == "always" else 60 if name == "plain" else 24
        for call in faulty.calls(kind, most):
            scene.reset()
            strike = faulty.run(kind, call, blow)
            assert (strike.leaks, scene.strays()) == ([], set()), strike
            if strike.status == 0:
                assert scene.is_replaced() and strike.name not in VITAL, strike
                assert kind != "backend" or not strike.name or name in ("sweep", "partitioned"), (
                    strike
                )
                continue
            errors += 1
            assert strike.status in ((1, 3) if kind == "file" else (3,)), strike
            assert "error: " in strike.output, strike
            assert scene.is_replaced() == ("its folder cannot be synced" in strike.output), strike
    assert errors > 0


@pytest.mark.parametrize(("name", "bare_disk"), [("plain", False), ("partitioned", True)])
def test_a_kill_leaves_one_result_whole_and_the_next_run_clears_up(lapipe, name, bare_disk):
    scene = Scene(lapipe, name)
    seen = set()
    with scene.striker(bare_disk=bare_disk) as faulty:
        calls = faulty.calls("file", 40)
        for call in [*calls, calls.stop - 1]:
            scene.reset()
            strike = faulty.run("file", call, signal.SIGKILL)
            assert strike.status == (-signal.SIGKILL if strike.name else 0), strike
            seen.add((scene.is_replaced(), bool(scene.strays())))
            if scene.strays():
                faulty.count("file")
                assert scene.is_replaced() and not scene.strays(), strike
    assert seen >= {(False, False), (False, True)}
    assert name != "plain" or (True, False) in seen


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_a_signal_at_any_moment_leaves_no_temporary_file(lapipe, number):
    scene = Scene(lapipe, "plain")
    with scene.striker() as faulty:
        for call in faulty.calls("file", 40):
            scene.reset()
            strike = faulty.run("file", call, number)
            assert strike.status == (-number if strike.name else 0), strike
            scene.is_replaced()
            assert not scene.strays(), strike


def test_a_second_run_at_any_moment_spoils_nothing(lapipe):
    scene = Scene(lapipe, "plain")
    with scene.striker(bare_disk=True) as first, scene.striker() as second:
        for index, call in enumerate(first.calls("file", 30)):
            scene.reset()
            if index % 2:
                scene.out.unlink()
            strike = first.run("file", call, functools.partial(second.count, "file"))
            assert strike.status == 0, strike
            assert scene.is_replaced() and not scene.strays(), strike


def overwrite(path):
    """Other numbers in place, with the size and the time of modification as they were."""
    before = path.stat()
    data = path.read_bytes()
    with path.open("r+b") as file:
        file.write(data[: len(data) // 4] + data[len(data) // 4 :].replace(b"\x3f", b"\x40"))
    # The clock of a file system ticks slowly.
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        os.utime(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def exchange(path):
    with h5py.File(path.with_name("new"), "w") as file:
        file["A"] = file["B"] = np.ones_like(A)
    path.with_name("new").rename(path)


@pytest.mark.parametrize("change", [overwrite, truncate, exchange, os.unlink])
@pytest.mark.parametrize("name", ["gzip", "sweep", "streamed", "sparse"])
def test_an_input_that_changes_is_named_and_never_mixed(lapipe, name, change):
    scene = Scene(lapipe, name)
    path = lapipe.folder / ("in2.h5" if name == "sweep" else "in.h5")
    original = path.read_bytes()
    errors = 0
    with scene.striker() as faulty:
        for call in faulty.calls("backend", 12):
            scene.reset()
            path.write_bytes(original)
            strike = faulty.run("backend", call, functools.partial(change, path))
            if strike.name:
                errors += 1
                assert strike.status == 1 and path.name in strike.output, strike
                assert not scene.is_replaced() and not scene.strays(), strike
    assert errors > 0


@pytest.mark.parametrize("name", ["plain", "gzip"])
def test_a_crash_within_hdf5_names_the_file_that_it_was_reading(lapipe, name):
    """Which damage makes it crash depends on its version, so the signal stands in for that."""
    scene = Scene(lapipe, name)
    lapipe.environment["ASAN_OPTIONS"] = "handle_sigfpe=0"
    blamed = set()
    with scene.striker() as faulty:
        for call in faulty.calls("file", 60):
            scene.reset()
            strike = faulty.run("file", call, signal.SIGFPE)
            assert not scene.strays(), strike
            if strike.status == 1:
                blamed.add(re.search(r"reading (\S+) with the HDF5 library", strike.output)[1])
            assert strike.name != "pwrite" or strike.status == -signal.SIGFPE, strike
    assert blamed == {"in.h5", "out.h5"}


def test_a_heap_in_which_hdf5_goes_round_in_circles_is_an_error(lapipe):
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file["A"] = np.ones((2, 2))
        file["A"].attrs["lapipe_order"] = "column"
    data = bytearray((lapipe.folder / "in.h5").read_bytes())
    # The heap's first object becomes free space of size 0, past which the walk never gets.
    first = data.index(b"GCOL") + 16
    data[first : first + 16] = bytes(16)
    (lapipe.folder / "in.h5").write_bytes(data)
    lapipe.job({"inputs": {"A": "in.h5:/A"}, "output": {"file": "out.h5", "save": ["A"]}})
    # Nothing is struck, but the deadlines of lapipe-faulty are shorter.
    with striker(lapipe) as faulty:
        strike = faulty.run("file", 0, "once")
    assert strike.status == 1 and "in.h5" in strike.output, strike


def test_a_shape_beyond_its_own_limit_is_damage(lapipe):
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file.create_dataset("A", data=np.ones(77), chunks=(7,))
    size = (77).to_bytes(8, "little")
    data = (lapipe.folder / "in.h5").read_bytes()
    (lapipe.folder / "in.h5").write_bytes(data.replace(2 * size, (99).to_bytes(8, "little") + size))
    job = {"inputs": {"A": "in.h5:/A"}, "output": {"file": "out.h5", "save": ["A"]}}
    assert "in.h5:/A" in lapipe.run(job, status=1).stderr


def add_to(out):
    with h5py.File(out, "r+", locking=False) as file:
        file["mine"] = 1


def put_notes(out):
    out.unlink(missing_ok=True)
    out.write_text("notes")


def link_to_input(out):
    out.unlink()
    out.symlink_to("in.h5")


@pytest.mark.parametrize(
    ("change", "exists"),
    [(add_to, True), (put_notes, True), (put_notes, False), (link_to_input, True)],
)
def test_what_appears_at_the_output_during_the_run_is_kept(lapipe, change, exists):
    """No system call replaces a file only if it is unchanged, so the rename itself is exempt."""
    scene = Scene(lapipe, "plain")
    kept, saved, beside = [], 0, lapipe.folder / "out.h5.new"

    def meddle():
        change(scene.out)
        kept.append(scene.out.read_bytes())

    with scene.striker() as faulty:
        if not exists:
            scene.out.unlink()
        calls = faulty.calls("file", 20)
        for call in sorted({*calls, *range(calls.stop - 12, calls.stop)}):
            scene.reset()
            if not exists:
                scene.out.unlink()
            strike = faulty.run("file", call, meddle)
            if strike.name not in ("", "rename"):
                assert scene.out.read_bytes() == kept[-1], strike
                assert strike.status in (0, 1, 3), strike
                assert scene.strays() == ({beside.name} if beside.name in strike.output else set())
            if beside.exists():
                np.testing.assert_allclose(lapipe.results(beside.name)["x"], scene.expected)
                beside.unlink()
                saved += 1
    assert kept and saved
