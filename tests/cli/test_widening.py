"""Large inputs of narrow types reach the device as they are stored, and widen there. Each job must
give the bits that it gives for the same numbers stored wide."""

import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

WIDE = {"i1": "i4", "u1": "i4", "i2": "i4", "u2": "i4", "u4": "i8", "f2": "f4"}
SHAPE = (521, 509)
MACHINES = {
    "whole": [],
    "streamed": ["--memory", "3MiB"],
    "streamed on three": ["--memory", "3MiB", "--devices", "0,0,0"],
}
LOADING = {
    "scaled": "X / 255",
    "turned": "X.T[::-1] + 1",
    "masked": "triu(X)",
    "summed": "sum(X, axis=0) + argmax(X, axis=0)",
    "gathered": "X[arange(7) * 70]",
    "diagonal": "diag(X) * 2",
}
OTHERS = {
    "reshaped": "reshape(X, (-1,))",
    "joined": "concatenate([X, X[:3]])",
    "sorted": "sort(X)",
    "product": "X @ X[:5].T",
}


def small_numbers(code, shape=SHAPE):
    """Sums of their products are exact in every type."""
    least = 0 if code[0] == "u" else -9
    return np.random.default_rng(0).integers(least, 10, shape).astype(code)


def extreme_numbers(code):
    """Every pattern of 16 bits, in each half of a wider type."""
    halves = np.arange(np.prod(SHAPE) * 2).astype("u2")
    np.random.default_rng(0).shuffle(halves[2**16 :])
    return halves.view(code)[: np.prod(SHAPE)].reshape(SHAPE)


def job_of(steps, save=None, **more):
    output = {"file": "out.h5", "save": save or list(steps)}
    return {"inputs": {"X": "in.h5:/X"}, "steps": steps, "output": output, **more}


def bytes_read(runner, job, *options):
    return sum(t["bytes"] for t in runner.plan(job, *options)["tasks"] if t["kind"] == "read")


def assert_same_as_wide(runner, job, array, *options):
    found = []
    for stored in (array.astype(WIDE[array.dtype.str[1:]]), array):
        runner.data(X=stored)
        runner.run(job, "--no-sync", *options)
        found.append(runner.results())
    for name, expected in found[0].items():
        assert_array_equal(found[1][name], expected, name, strict=True)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", WIDE)
def test_every_value_in_every_storage(device, code, order):
    array = extreme_numbers(order + code)
    storages = {
        "plain": {},
        "chunked": {"chunks": (50, 77), "compression": "gzip", "shuffle": True},
        "by_library": {"chunks": (50, 77), "scaleoffset": None if code == "f2" else 0},
    }
    with h5py.File(device.folder / "in.h5", "w") as file:
        for name, options in storages.items():
            file.create_dataset(name, data=array, **options)
        file.create_dataset("gappy", SHAPE, array.dtype, chunks=(50, 77), fillvalue=7)
        file["gappy"][:300] = array[:300]
        expected = {name: -file[name][()].astype(WIDE[code]) for name in file}
    job = {
        "inputs": {name: f"in.h5:/{name}" for name in expected},
        "output": {"file": "out.h5", "save": {name: f"-{name}" for name in expected}},
    }
    assert bytes_read(device, job) == len(expected) * array.nbytes
    device.run(job, "--no-sync")
    for name, found in device.results().items():
        assert_array_equal(found, expected[name], name, strict=True)
        assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[name][found == 0]))


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("code", ["u1", "i2", "f2"])
def test_programs_load_it_without_a_copy(device, code, machine):
    job = job_of(LOADING)
    assert_same_as_wide(device, job, small_numbers(code), *MACHINES[machine])
    assert all(task["op"] != "widen" for task in device.plan(job, *MACHINES[machine])["tasks"])


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("code", ["i1", "u4", "f2"])
def test_other_users_get_it_wide(device, code, machine):
    assert_same_as_wide(device, job_of(LOADING | OTHERS), small_numbers(code), *MACHINES[machine])


def test_other_users_share_one_copy(lapipe):
    array = small_numbers("f2")
    lapipe.data(X=array)
    job = job_of(OTHERS)
    assert bytes_read(lapipe, job) == array.nbytes
    assert [task["op"] for task in lapipe.plan(job)["tasks"]].count("widen") == 1


def test_an_input_that_is_saved_is_written_before_the_arithmetic(lapipe):
    lapipe.data(X=small_numbers("f2", (1500, 1500)))
    tasks = lapipe.plan(job_of({"Y": "inv(X * 2)"}, ["X", "Y"]))["tasks"]
    assert [task["kind"] for task in tasks[:2]] == ["read", "write"]


@pytest.mark.parametrize(("memory", "width"), [("78GiB", 2), ("17GiB", 4)])
def test_a_saved_product_is_still_made_in_bands(lapipe, memory, width):
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file.create_dataset("X", (4_000_000, 512), "f2")
    job = lapipe.job(job_of({"Y": "X @ eye(512)[::-1]"}))
    printed = lapipe("plan", job, "--machine", "h100x1", "--memory", memory, "--format", "json")
    reads = [t["bytes"] for t in json.loads(printed.stdout)["tasks"] if t["kind"] == "read"]
    assert len(reads) == 8
    assert sum(reads) == 4_000_000 * 512 * width


def test_a_stream_is_narrow_unless_that_takes_a_copy(lapipe):
    array = small_numbers("f2", (20_000, 100))
    lapipe.data(X=array)
    tight = MACHINES["streamed"]
    assert bytes_read(lapipe, job_of({"s": "sum(X * X)"}), *tight) == array.nbytes
    assert bytes_read(lapipe, job_of({"G": "X.T @ X"}), *tight) == 2 * array.nbytes


def test_a_job_that_has_room_only_for_the_wide_input_still_runs_whole(device):
    array = small_numbers("f2", (600, 600))
    job = job_of({"Y": "X * 2"})
    device.data(X=array.astype("f4"))
    wide = device.plan(job)
    device.data(X=array)
    tight = device.plan(job, "--memory", wide["peak_bytes"][0])
    assert tight["tasks"] == wide["tasks"]


def test_in_a_loop_and_as_its_state(device):
    loop = {"count": 3, "index": "k", "start": {"Y": "X", "Z": "X * 0"}}
    loop["next"] = {"Y": "Y + X[k] if k > 0 else X", "Z": "X"}
    job = job_of({"it": {"loop": loop}}, ["it.Y", "it.Z"])
    assert_same_as_wide(device, job, small_numbers("u1"))


def test_an_empty_part_is_saved_in_the_wide_type(device):
    assert_same_as_wide(device, job_of({"none": "X[:0]", "s": "sum(X)"}), small_numbers("i2"))


def test_a_sweep_over_files_of_different_widths(device):
    codes = ["u1", "u1", "i1", "i4", "i2", "u2", "u2"]
    arrays = [extreme_numbers(code) for code in codes]
    for number, array in enumerate(arrays):
        device.data(f"in{number}.h5", X=array)
    job = job_of({"s": "sum(X, axis=0)"}, sweep={"n": list(range(len(codes)))})
    job["inputs"] = {"X": "in${n}.h5:/X"}
    assert device.plan(job)["sweep"]["loads_ahead"]
    device.run(job, "--no-sync")
    assert_array_equal(device.results()["s"], [array.sum(axis=0, dtype="i8") for array in arrays])


def test_bit_fields(device):
    array = extreme_numbers("u1")
    with h5py.File(device.folder / "in.h5", "w") as file:
        dataset = file.create_dataset("X", SHAPE, h5py.Datatype(h5py.h5t.STD_B8LE), chunks=(50, 77))
        dataset[:300] = array[:300]
    job = job_of({"Y": "abs(X)"})
    assert bytes_read(device, job) == array.nbytes
    device.run(job, "--no-sync")
    assert_array_equal(
        device.results()["Y"], np.where(np.arange(SHAPE[0])[:, None] < 300, array, 0)
    )


def test_packed_values_are_unpacked_by_the_readers(device):
    array = small_numbers("i2")
    with h5py.File(device.folder / "in.h5", "w") as file:
        file["X"] = array
        file["X"].attrs["scale_factor"] = 0.5
    device.run(job_of({"Y": "X + 1"}), "--no-sync")
    assert_array_equal(device.results()["Y"], array * 0.5 + 1)
