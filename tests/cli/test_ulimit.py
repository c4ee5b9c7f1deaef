"""Under `ulimit -v` and `ulimit -d` a job is planned within the limit, or ends with status 3."""

import resource

import h5py
import numpy as np
import pytest
from conftest import BINARY
from numpy.testing import assert_allclose, assert_array_equal
from ranks import Ranks, hidden_files, needs_mpi

pytestmark = pytest.mark.skipif(
    any(name in BINARY.read_bytes() for name in (b"__asan_init", b"__tsan_init")),
    reason="a sanitizer maps terabytes",
)

MIB = 1 << 20
LIMITS = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}
MOCK = BINARY.parent / "mock-cuda.so"


def run_within(runner, job, flag, mebibytes, *arguments, stack=None):
    """Whether the job ran. If it did not, the limit is named and nothing is left behind."""

    def limit():
        resource.setrlimit(LIMITS[flag], (mebibytes * MIB,) * 2)
        if stack:
            resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))

    (runner.folder / "out.h5").unlink(missing_ok=True)
    done = runner.run(job, "--no-sync", *arguments, status=None, preexec_fn=limit)
    assert done.status in (0, 3), (mebibytes, done)
    assert done.status == 0 or f"'ulimit {flag}' limits this process to" in done.stderr
    assert hidden_files(runner.folder) == []
    return done.status == 0


def tight_limit(runner):
    """Leaves a plan about 60 MiB. Later versions of OpenBLAS map one buffer more as they load."""
    if run_within(runner, {"output": {"file": "out.h5", "save": {"x": 1}}}, "-v", 400):
        return 400
    return 550


def product(runner):
    """A job of 95 MiB with little arithmetic, and its result."""
    X = np.random.default_rng(0).integers(-9, 9, (97_000, 128)).astype(float)
    return runner.formulas({"G": "X.T @ X[:, :32]"}, X=X), X.T @ X[:, :32]


@pytest.mark.parametrize("flag", LIMITS)
def test_a_job_runs_or_names_the_limit(lapipe, flag):
    job, expected = product(lapipe)
    tight = tight_limit(lapipe)
    for mebibytes in [64, 128, 200, 250, 300, 350, 400, 450, 550, 750, 1100]:
        if run_within(lapipe, job, flag, mebibytes):
            assert_array_equal(lapipe.results()["G"], expected)
        else:
            assert mebibytes < tight


def test_logical_devices_a_reference_run_and_large_stacks_fit_too(lapipe):
    job, expected = product(lapipe)
    stack = min(1024 * MIB, resource.getrlimit(resource.RLIMIT_STACK)[1] % 2**64)
    assert run_within(lapipe, job, "-v", 600, "--devices", "0,0,0,0", "--verify", stack=stack)
    assert_array_equal(lapipe.results()["G"], expected)


def test_what_cannot_be_split_is_refused(lapipe):
    job = lapipe.formulas({"d": "eigvals(rand((8000, 8000), seed=1))"})
    assert not run_within(lapipe, job, "-v", 500)


def test_the_hdf5_library_running_out_is_no_fault_of_the_file(lapipe):
    job = lapipe.formulas({"s": "sum(X[:2])"}, X=0)
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        shape = (30_000_000,)
        file.create_dataset("X", shape, "f8", chunks=shape, compression="gzip", compression_opts=1)
        file["X"][0] = 1
    assert not run_within(lapipe, job, "-v", tight_limit(lapipe))


def virtual(runner, layout):
    job = runner.formulas({"Y": "X[1::2, 1:]", "Z": "X"}, X=0)
    with h5py.File(runner.folder / "in.h5", "w") as file:
        file.create_virtual_dataset("X", layout, fillvalue=-1)
    return job


def copies(folder, count, shape, maxshape=None):
    """Makes sources, each full of its own number, faster than h5py would."""
    marker = np.full(shape, 0.123456789)
    with h5py.File(folder / "model.h5", "w") as file:
        file.create_dataset("x", data=marker, maxshape=maxshape, chunks=maxshape and shape)
    model = (folder / "model.h5").read_bytes()
    for i in range(count):
        numbered = model.replace(marker.tobytes(), np.full(shape, float(i)).tobytes())
        (folder / f"{i}.h5").write_bytes(numbered)
        yield h5py.VirtualSource(f"{i}.h5", "x", shape, maxshape=maxshape)


@pytest.mark.parametrize("per_row", [1, 25, 500])
def test_more_sources_than_can_be_open_at_once(lapipe, per_row):
    expected = np.full((3 * 500 // per_row, 2 * per_row + 1), -1.0)
    layout = h5py.VirtualLayout(expected.shape, "f8")
    for i, source in enumerate(copies(lapipe.folder, 500, (3, 2))):
        row, column = divmod(i, per_row)
        place = np.s_[3 * row : 3 * row + 3, 2 * column : 2 * column + 2]
        layout[place], expected[place] = source, i
    job = virtual(lapipe, layout)
    job["inputs"]["X"] = {"file": "in.h5", "dataset": "X", "missing": -1}
    for name, part in {"Y": expected[1::2, 1:], "Z": expected}.items():
        job["output"]["save"] = [name]
        assert run_within(lapipe, job, "-v", tight_limit(lapipe))
        assert_array_equal(lapipe.results()[name], part)


def test_sources_that_the_library_opens_all_at_once(lapipe):
    layout = h5py.VirtualLayout((3, 300), "f8", maxshape=(None, 300))
    endless = slice(h5py.h5s.UNLIMITED)
    for i, source in enumerate(copies(lapipe.folder, 300, (3, 1), (None, 1))):
        layout[endless, i : i + 1] = source[endless, :]
    job = virtual(lapipe, layout)
    assert not run_within(lapipe, job, "-v", 100)
    for mebibytes in (150, 380):
        if run_within(lapipe, job, "-v", mebibytes):
            assert_array_equal(lapipe.results()["Z"], [np.arange(300)] * 3)


@needs_mpi
def test_the_limit_of_one_rank_is_named(lapipe):
    limited = ["sh", "-c", 'ulimit -v 320000; exec "$0" "$@"']
    done = Ranks(lapipe, 2, {1: limited}).run(lapipe.formulas({"x": "1"}), status=3)
    assert "'ulimit -v' limits this process to 312 MiB" in done.stderr


@pytest.mark.skipif(not MOCK.exists(), reason="built without CUDA")
def test_the_memory_of_a_gpu_counts_as_address_space(lapipe):
    lapipe.backend = "cuda"
    lapipe.environment["LD_PRELOAD"] = str(MOCK)
    job = lapipe.formulas({"s": "sum(tanh(rand((30000, 30000), seed=1) @ rand(30000, seed=2)))"})
    assert not run_within(lapipe, job, "-v", 1000)
    assert run_within(lapipe, job, "-v", 3000)


@pytest.mark.parametrize("flag", LIMITS)
def test_a_gpu_runs_or_names_the_limit(gpu, flag):
    """The matrix has 19 GiB, which is more than most of these limits leave."""
    job = gpu.formulas({"m": "mean(rand((50000, 50000), seed=1) @ linspace(0, 1, 50000))"})
    for gibibytes in (1, 3, 5, 7, 10, 14, 20, 32, 64):
        if run_within(gpu, job, flag, 1024 * gibibytes):
            assert_allclose(gpu.results()["m"], 12500, rtol=1e-3)
        else:
            assert gibibytes < 32
