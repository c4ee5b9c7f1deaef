"""Only the part of an input that the job uses is read."""

import h5py
import numpy as np
import pytest

X = np.random.default_rng(1).standard_normal((600, 70))
BATCH = np.random.default_rng(2).standard_normal((9, 40, 30))

LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": True},
    "gzip": {"compression": "gzip"},
    "big-endian": {"dtype": ">f8"},
    "column": {},
}

# The expressions that use X, and the elements of each read.
USES = [
    (["X[:100]"], [7000]),
    (["X[:, 3]"], [600]),
    (["X[::10]"], [4200]),
    (["X[500:20:-7, 60:3:-4]"], [69 * 15]),
    (["X[:10]", "X[-10:]"], [700, 700]),
    (["X[:100]", "X[50:150]", "X[20, 5]"], [10500]),
    (["X[:, 2]", "X[:, 40]"], [1200]),
    (["X[5]", "X[:, 7]"], [70, 600]),
    (["(2 * X + 1)[:30] @ X[:5].T"], [2100]),
    (["X[:, 1:]", "X[:, 0]"], [42000]),
]


def store(runner, array, layout):
    options = dict(LAYOUTS[layout])
    if layout == "gzip":
        options["chunks"] = (2, 7, 9)[-array.ndim :]
    with h5py.File(runner.folder / "in.h5", "w") as file:
        file.create_dataset("X", data=array.T if layout == "column" else array, **options)
    return {"file": "in.h5", "dataset": "/X", "order": "column" if layout == "column" else "row"}


def job_of(source, expressions):
    save = {f"y{i}": expression for i, expression in enumerate(expressions)}
    return {"inputs": {"X": source}, "output": {"file": "out.h5", "save": save}}


def reads_of(plan):
    return sorted(task["bytes"] for task in plan["tasks"] if task["kind"] == "read")


def assert_results(runner, expressions, array):
    results = runner.results()
    for i, expression in enumerate(expressions):
        expected = eval(expression, {"X": array})
        np.testing.assert_allclose(results[f"y{i}"], expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(("expressions", "elements"), USES, ids=[uses[0] for uses, _ in USES])
def test_slices_are_read_alone_from_every_layout(lapipe, expressions, elements):
    for layout in LAYOUTS:
        job = job_of(store(lapipe, X, layout), expressions)
        assert reads_of(lapipe.plan(job)) == [8 * count for count in elements], layout
        lapipe.run(job, "--no-sync")
        assert_results(lapipe, expressions, X)


@pytest.mark.parametrize("layout", ["contiguous", "gzip"])
def test_parts_of_a_batch(device, layout):
    expressions = ["X[2]", "X[5:, ::3, 4:9]"]
    job = job_of(store(device, BATCH, layout), expressions)
    assert reads_of(device.plan(job)) == [8 * 4 * 14 * 5, 8 * 1200]
    device.run(job, "--no-sync", "--repeat", 1)
    assert_results(device, expressions, BATCH)


@pytest.mark.parametrize("options", [[], ["--no-rewrite"]])
def test_the_plan_lists_the_saving_and_needs_only_that_memory(lapipe, options):
    source = {"file": "absent.h5", "dataset": "/X", "shape": [1 << 30, 512]}
    plan = lapipe.plan(job_of(source, ["sum(X[:100])"]), *options)
    assert plan["peak_bytes"][0] < 2 * 8 * 100 * 512
    (rewrite,) = (entry for entry in plan["rewrites"] if entry["rule"] == "partial-read")
    assert (rewrite["step"], rewrite["bytes_saved"]) == ("X", 8 * 512 * ((1 << 30) - 100))


def test_many_scattered_uses_are_a_few_reads(lapipe):
    expressions = [f"X[{row * row}]" for row in range(24)]
    job = job_of(store(lapipe, X, "contiguous"), expressions)
    assert 1 < len(reads_of(lapipe.plan(job))) <= 8
    lapipe.run(job, "--no-sync")
    assert_results(lapipe, expressions, X)


def test_a_column_of_a_matrix_that_takes_several_threads(device):
    tall = np.arange(150_000 * 6, dtype=float).reshape(-1, 6)
    for layout in ["contiguous", "big-endian"]:
        device.run(job_of(store(device, tall, layout), ["X[1:, 4]"]), "--no-sync")
        assert_results(device, ["X[1:, 4]"], tall)


def test_a_box_that_takes_several_tiles(lapipe):
    wide = np.arange(2300 * 4200, dtype=np.int32).reshape(2300, 4200)
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file.create_dataset("X", data=wide, chunks=(2300, 1000))
    lapipe.run(job_of("in.h5:/X", ["X[3::2, 150:]"]), "--no-sync")
    np.testing.assert_array_equal(lapipe.results()["y0"], wide[3::2, 150:])
    lapipe.run(job_of("in.h5:/X", ["X[:, 650:]"]), "--no-sync")
    np.testing.assert_array_equal(lapipe.results()["y0"], wide[:, 650:])


def test_chunks_outside_the_box_are_not_touched(lapipe):
    source = store(lapipe, X, "gzip")
    with h5py.File(lapipe.folder / "in.h5", "r+") as file:
        file["X"].id.write_direct_chunk((301, 0), b"not gzip")
    lapipe.run(job_of(source, ["X[::100]"]), "--no-sync")
    assert_results(lapipe, ["X[::100]"], X)
    assert "cannot read" in lapipe.run(job_of(source, ["X[1::100]"]), status=1).stderr


def test_inline_values(lapipe):
    job = job_of({"values": X[:40].tolist()}, ["X[3:30:4, ::2]"])
    assert reads_of(lapipe.plan(job)) == [8 * 7 * 35]
    lapipe.run(job, "--no-sync")
    assert_results(lapipe, ["X[3:30:4, ::2]"], X)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_conversion_checks_only_what_is_read(lapipe, dtype):
    data = X.copy()
    data[300, 0] = 1e300
    source = {**store(lapipe, data, "contiguous"), "dtype": dtype}
    job = job_of(source, ["X[:10]", "X[-10:]"])
    assert reads_of(lapipe.plan(job)) == [5600, 5600]
    lapipe.run(job, "--no-sync")
    assert_results(lapipe, ["X[:10]", "X[-10:]"], X.astype(dtype))
    for uses in [["X[:10]", "X[295:305]"], ["X[295:305]", "X[-10:]"]]:
        assert f"do not fit in {dtype}" in lapipe.run(job_of(source, uses), status=1).stderr


def test_a_declared_structure_is_checked_whole(lapipe):
    lower = np.tril(X[:70])
    lower[60, 69] = 1
    job = job_of({**store(lapipe, lower, "contiguous"), "is": "lower"}, ["X[:3]"])
    assert "is not zero elsewhere" in lapipe.run(job, status=1).stderr


def test_swept_files_are_loaded_ahead_in_part(device):
    arrays = [X, X[:500] + 1, X + 2, X + 3]
    for run, array in enumerate(arrays):
        device.data(f"{run}.h5", X=array)
    job = job_of("${run}.h5:/X", ["X[:10] * scale", "X[-10:]"])
    job |= {"params": {"run": 0, "scale": 1}, "sweep": {"run": [0, 1, 2, 3], "scale": [2, 3]}}
    sweep = device.plan(job)["sweep"]
    assert sweep["loads_ahead"]
    assert 2 * 5600 <= sweep["landing_bytes"] < 3 * 5600
    device.run(job, "--no-sync", "--repeat", 1)
    results = device.results()
    np.testing.assert_array_equal(results["y0"], [a[:10] * s for a in arrays for s in (2, 3)])
    np.testing.assert_array_equal(results["y1"], [a[-10:] for a in arrays for _ in (2, 3)])
