"""`compress: gzip` and `order: column` on output: the result reads back as it was saved."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def job_of(save, order, inputs, file="out.h5", **sections):
    output = {"file": file, "save": save, "order": order, "compress": "gzip"}
    return {"inputs": inputs, "output": output, **sections}


def assert_saved(runner, expected, order):
    """As h5py reads the result, and as lapipe does."""
    with h5py.File(runner.folder / "out.h5") as file:
        for name, array in expected.items():
            dataset = file[name]
            assert_array_equal(dataset[()], array.T if order == "column" else array, strict=True)
            assert dataset.compression == ("gzip" if array.ndim and array.size else None)
    inputs = {f"x{i}": f"out.h5:/{name}" for i, name in enumerate(expected)}
    runner.run({"inputs": inputs, "output": {"file": "back.h5", "save": list(inputs)}}, "--no-sync")
    back = runner.results("back.h5")
    for name, array in zip(inputs, expected.values(), strict=True):
        assert_array_equal(back[name], array, strict=True)


@pytest.mark.parametrize("order", ["row", "column"])
def test_every_type_and_every_way_of_cutting_chunks(device, order):
    rng = np.random.default_rng(0)
    shapes = {"f8": (701, 403), "f4": (2, 3, 270_001), "c16": (3, 101, 701), "c8": (5, 1, 2)}
    shapes |= {"i8": (1_200_001,), "i4": (7,), "bool": (1500, 801)}
    arrays = {code: rng.integers(0, 3, shape).astype(code) for code, shape in shapes.items()}
    arrays["c16"] *= 1 + 2j
    arrays |= {"noise": rng.integers(-(2**63), 2**63, (300, 500))}
    arrays |= {"scalar": np.array(2 + 1j), "empty": np.zeros((0, 3))}
    device.data(**arrays)
    inputs = {name: f"in.h5:/{name}" for name in arrays}
    save = {f"group/{name}": name for name in arrays}
    assert "scalar = 2+1j" in device.run(job_of(save, order, inputs), "--no-sync").stdout
    assert_saved(device, {path: arrays[name] for path, name in save.items()}, order)
    result = device.folder / "out.h5"
    assert result.stat().st_size < (device.folder / "in.h5").stat().st_size / 4
    assert result.read_bytes()[8] == 0  # the version of the superblock
    assert sorted(path.name for path in device.folder.iterdir() if "out" in path.name) == ["out.h5"]


@pytest.mark.parametrize("order", ["row", "column"])
def test_a_sweep_that_is_written_in_blocks_and_read_back(device, order):
    X = np.random.default_rng(1).integers(-9, 9, (420, 30)).astype(float)
    device.data(X=X)
    save = {"G": "k * X @ X.T", "total": "k * sum(X)"}
    job = job_of(save, order, {"X": "in.h5:/X"}, sweep={"k": [1, 2, 3]})
    streamed = ("--devices", "0,0", "--memory", "1MiB")
    assert sum(task["kind"] == "write" for task in device.plan(job, *streamed)["tasks"]) > 2
    k = np.array([1, 2, 3])
    # The second run also replaces a compressed result.
    for options in [streamed, ("--repeat", 1, "--verify")]:
        device.run(job, *options, "--no-sync")
        assert_saved(device, {"G": k[:, None, None] * (X @ X.T), "total": k * X.sum()}, order)


def test_the_results_of_a_failed_assertion_are_compressed_too(lapipe):
    lapipe.run(job_of({"x": "ones((9, 9))"}, "row", {}) | {"assert": ["1 < 0"]}, status=4)
    with h5py.File(lapipe.folder / "out.h5.failed") as file:
        assert file["x"].compression == "gzip" and file["x"][()].sum() == 81
