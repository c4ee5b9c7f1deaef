"""One array from many files."""

import json
import os
import resource

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reading import MATRIX, assert_input_refused, assert_inputs_read, create
from striking import striker
from test_changed_inputs import rewrite
from test_checkpoints import stop_halfway

LAYOUTS = [{}, {"chunks": True, "compression": "gzip"}, {"scaleoffset": 0}]


def write_series(runner, name, arrays):
    """In each way of reading in turn, with numbers that are out of order as text."""
    for index, array in enumerate(arrays):
        layout = LAYOUTS[index % len(LAYOUTS)] if array.size and array.ndim else {}
        with create(runner, f"{name}_{7 * index}.h5") as file:
            file.create_dataset("u", data=array, **layout)
    return {"files": f"{name}_*.h5", "dataset": "u"}


def integers(*shape):
    return np.random.default_rng(shape).integers(999, size=shape)


def test_every_axis_and_order(device):
    cases = {}
    for axis in range(3):
        arrays = [integers(*np.roll([n, 4, 5], axis)) for n in (3, 1, 6, 0, 2)]
        source = write_series(device, f"c{axis}", arrays)
        joined = np.concatenate(arrays, axis)
        cases[f"c{axis}"] = (source | {"concatenate": axis}, joined)
        cases[f"t{axis}"] = (source | {"concatenate": -1 - axis, "order": "column"}, joined.T)
    for rank in range(3):
        arrays = [integers(*(3, 4)[:rank]) + n for n in range(4)]
        source = write_series(device, f"s{rank}", [np.asarray(array) for array in arrays])
        for axis in range(-1, rank + 1):
            cases[f"s{rank}_{axis + 1}"] = (source | {"stack": axis}, np.stack(arrays, axis))
    for name, scale in {"b": 1, "a": 2}.items():
        np.save(device.folder / f"{name}.npy", np.asfortranarray(scale * MATRIX))
    listed = {"files": ["b.npy", "a.npy", "b.npy"], "concatenate": 0}
    cases["listed"] = (listed, np.concatenate([MATRIX, 2 * MATRIX, MATRIX]))
    # NumPy saves a single column in row order.
    for first, end in ((0, 1), (1, 3), (3, 4)):
        np.save(device.folder / f"f{first:02}.npy", np.asfortranarray(MATRIX[:, first:end]))
    cases["columns"] = ({"files": "f*.npy", "concatenate": 1}, MATRIX)
    stderr = assert_inputs_read(device, cases).stderr
    assert "5 files, from c0_0.h5 to c0_28.h5" in stderr
    with h5py.File(device.folder / "out.h5") as file:
        record = json.loads(file["lapipe"].attrs["inputs"])["x_c0"]
    assert (record["files"], os.path.basename(record["last_file"])) == (5, "c0_28.h5")


@pytest.mark.parametrize("options", [[], ["--memory", "160KiB"], ["--devices", "0,0,0"]])
@pytest.mark.parametrize("axis", [0, 1])
def test_slices_streaming_and_loops(device, axis, options):
    arrays = [integers(*np.roll([n, 150], axis)) for n in (91, 90, 1, 77, 60)]
    source = write_series(device, "p", arrays) | {"concatenate": axis}
    x = np.concatenate(arrays, axis)
    loop = {"start": {"s": "sum(x[0]) * 0"}, "next": {"s": "s + sum((x + s) % 7)"}, "count": 2}
    save = {"rows": "sum(x, axis=1)", "part": "y[3::37, 2::41]", "s": "again.s"}
    job = {"inputs": {"x": source, "y": source}, "steps": {"again": {"loop": loop}}}
    device.run(job | {"output": {"file": "out.h5", "save": save}}, "--no-sync", *options)
    found = device.results()
    assert_array_equal(found["rows"], x.sum(axis=1))
    assert_array_equal(found["part"], x[3::37, 2::41])
    first = (x % 7).sum()
    assert found["s"] == first + ((x + first) % 7).sum()


def test_each_file_has_its_own_packing_type_and_attributes(lapipe):
    files = [
        (np.int16([1, -9]), {"scale_factor": np.float32(0.5), "_FillValue": np.int16(-9)}),
        (np.int16([1, -9]), {"add_offset": 0.1}),
        (np.float32([1.5, 2]), {"missing_value": np.float32(2)}),
        (np.uint8([200, 3]), {}),
    ]
    for year, (values, attributes) in enumerate(files):
        with create(lapipe, f"y{year}.nc") as file:
            file["u"] = values
            file["u"].attrs.update(attributes, units="K", year=year)
    source = {"files": "y?.nc", "dataset": "u", "stack": 0}
    expected = np.array([[0.5, np.nan], [1.1, -8.9], [1.5, np.nan], [200, 3]])
    years = (source | {"attribute": "year"}, np.arange(4))
    assert_inputs_read(lapipe, {"u": (source | {"missing": "nan"}, expected), "years": years})
    assert_input_refused(lapipe, source | {"files": "y[123].nc"}, "y2.nc:/u has 1 missing value")


def test_more_files_than_may_be_open(lapipe):
    count = 200
    source = write_series(lapipe, "p", [np.full((2, 3), n) for n in range(count)])
    job = {"inputs": {"x": source | {"stack": 0}}, "output": {"file": "out.h5", "save": ["x"]}}
    limit = (100, 100)
    lapipe.run(job, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limit))
    assert_array_equal(lapipe.results()["x"][:, 1, 2], np.arange(count))


def test_files_that_differ_are_refused_by_name(lapipe):
    source = {"files": "?.h5", "dataset": "u", "concatenate": 0}
    lapipe.data("a.h5", u=MATRIX)
    others = [
        ("b.h5:/u has shape (4, 3), but a.h5 has (3, 4)", MATRIX.T, {}),
        ("b.h5:/u has shape (4,)", MATRIX[0], {}),
        ("b.h5:/u has units 'K', but a.h5 has ''", MATRIX, {"units": "K"}),
        ("b.h5:/u has type complex128", MATRIX * 1j, {}),
        ("b.h5:/u has its elements stored by columns", MATRIX, {"lapipe_order": "column"}),
    ]
    for phrase, values, attributes in others:
        with create(lapipe, "b.h5") as file:
            file["u"] = values
            file["u"].attrs.update(attributes)
        assert_input_refused(lapipe, source, phrase)
    assert_input_refused(lapipe, source | {"concatenate": 2}, "concatenated along axis 2")
    assert_input_refused(lapipe, source | {"files": "*.nc"}, "no input file matches *.nc")
    assert_input_refused(lapipe, source | {"files": ["a.h5", "c.h5"]}, "cannot open c.h5")
    assert_input_refused(lapipe, source | {"stack": 0}, "needs one of 'concatenate' and 'stack'")


def test_the_output_is_never_one_of_them(lapipe):
    source = write_series(lapipe, "p", [MATRIX, MATRIX]) | {"files": "*.h5", "stack": 0}
    for _ in range(2):
        assert_inputs_read(lapipe, {"u": (source, np.stack([MATRIX, MATRIX]))})
    listed = source | {"files": ["p_0.h5", "p_7.h5"]}
    job = {"inputs": {"x": listed}, "output": {"file": "p_7.h5", "save": ["x"]}}
    assert "p_7.h5" in lapipe.run(job, status=1).stderr
    job["inputs"]["x"]["files"] = "p_*.h5"
    assert "is one of the files" in lapipe.run(job, "--force", status=1).stderr
    job["sweep"] = {"series": ["p"]}
    job["inputs"]["x"]["files"] = "${series}_*.h5"
    assert "is one of the files" in lapipe.run(job, "--force", status=1).stderr
    job |= {"sweep": {"f": "glob('p_*.h5')"}, "inputs": {"x": "${f}:/x"}}
    assert "is one of the files" in lapipe.run(job, "--force", status=1).stderr
    assert_array_equal(lapipe.results("p_7.h5")["u"], MATRIX)


def test_a_sweep_and_the_command_line_choose_other_files(lapipe):
    write_series(lapipe, "a", [MATRIX])
    write_series(lapipe, "b", [MATRIX] * 3)
    job = {
        "sweep": {"run": ["a", "b"]},
        "inputs": {"x": {"files": "${run}_*.h5", "dataset": "u", "concatenate": 0}},
        "output": {"file": "a_out.h5", "save": {"total": "sum(x)"}},
    }
    for options, counts in (([], [1, 3]), (["--input", "x=b_?.h5:/u"], [2, 2])):
        assert f"{counts[1]} files, from b_0.h5" in lapipe.run(job, "--no-sync", *options).stderr
        assert_array_equal(lapipe.results("a_out.h5")["total"], MATRIX.sum() * np.array(counts))


def test_a_change_in_any_file_is_seen(lapipe):
    for name in "abc":
        lapipe.data(f"{name}.h5", A=np.ones(60000))
    job = {
        "sweep": {"s": [1, 2, 3]},
        "inputs": {"A": {"files": "?.h5", "dataset": "A", "stack": 0}},
        "output": {"file": "out.h5", "save": {"x": "sum(A) * s"}},
    }
    stop_halfway(lapipe, job)
    lapipe.data("d.h5", A=np.ones(60000))
    assert "input 'A'" in lapipe.run(job, "--checkpoint", "ck", status=1).stderr
    (lapipe.folder / "d.h5").unlink()
    rewrite(lapipe.folder / "c.h5")
    assert "the checksum of input 'A'" in lapipe.run(job, "--checkpoint", "ck", status=1).stderr
    with striker(lapipe, "--no-sync") as faulty:
        strike = faulty.run("backend", 1, lambda: rewrite(lapipe.folder / "b.h5"))
        assert strike.status == 1 and "b.h5 changed during the run" in strike.output, strike


@pytest.mark.parametrize(
    ("numbers", "is_clear"),
    [
        ("0.25 0.50 2.00 10.00", True),
        ("-1 -2 -10", True),
        ("2020.09 2020.10 2021.01", True),
        ("0.25 0.5", False),
        ("1 1.5 2", False),
        ("1e-05 0.001", False),
        ("_-2 _-1", False),
        ("-2 -1 0", False),
    ],
)
def test_numbers_in_names_are_in_order_or_refused(lapipe, numbers, is_clear):
    for index, number in enumerate(numbers.split()):
        np.save(lapipe.folder / f"t{number}.npy", index)
    job = {"inputs": {"x": {"files": "t*.npy", "stack": 0}}}
    done = lapipe.run(job | {"output": {"file": "out.h5", "save": ["x"]}}, status=int(not is_clear))
    if is_clear:
        assert_array_equal(lapipe.results()["x"], np.arange(len(numbers.split())))
    else:
        assert "list the files" in done.stderr
