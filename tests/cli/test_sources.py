"""Datasets whose elements lie in other files: virtual ones, and those with external storage."""

import os
import resource
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reading import MATRIX, assert_reads, assert_refused, create, job, read_all

ENDLESS = h5py.h5s.UNLIMITED


def make_virtual(runner, sources, name="in.h5", dtype="f8", shape=(4,), **attributes):
    """Stacks the dataset x of each source."""
    layout = h5py.VirtualLayout((len(sources), *shape), dtype)
    for row, source in enumerate(sources):
        layout[row] = h5py.VirtualSource(source, "x", shape)
    with create(runner, name) as file:
        file.create_virtual_dataset("x", layout, fillvalue=None).attrs.update(attributes)


def make_rows(runner, folder="."):
    (runner.folder / folder).mkdir(exist_ok=True)
    for row, values in enumerate(MATRIX):
        runner.data(f"{folder}/{row}.h5", x=values)
    return [f"{row}.h5" for row in range(3)]


def make_endless(runner, mappings, name="x"):
    """Each mapping is a file, a first row, a stride, and whether each row has a file of its own."""
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for source, start, stride, is_series in mappings:
        place, taken = (h5py.h5s.create_simple((0, 4), (ENDLESS, 4)) for _ in range(2))
        place.select_hyperslab((start, 0), (ENDLESS, 1), (stride, 1), (1, 4))
        taken.select_hyperslab((0, 0), (1, 1), None, (ENDLESS, 4))
        taken = h5py.h5s.create_simple((4,)) if is_series else taken
        creation.set_virtual(place, source.encode(), name.encode(), taken)
    with create(runner) as file:
        space = h5py.h5s.create_simple((0, 4), (ENDLESS, 4))
        h5py.h5d.create(file.id, b"x", h5py.h5t.IEEE_F64LE, space, creation)


def test_sources_are_found_where_the_library_finds_them(lapipe):
    rows = make_rows(lapipe, "data")
    lapipe.data("0.h5", x=np.zeros(4))  # the working directory comes after the file's own folder
    make_virtual(lapipe, [rows[0], f"/moved/away/{rows[1]}", f"data/{rows[2]}"], "data/in.h5")
    assert_reads(lapipe, MATRIX, file="data/in.h5")
    make_virtual(lapipe, rows[1:], "data/in.h5")
    (lapipe.folder / "symbolic.h5").symlink_to("data/in.h5")
    assert_reads(lapipe, MATRIX[1:], file="symbolic.h5")
    make_virtual(lapipe, rows)
    assert_refused(lapipe, "source 1.h5:/x is missing")
    for prefix in ("/nowhere:data", "${ORIGIN}/data"):
        (lapipe.folder / "0.h5").unlink(missing_ok=True)
        lapipe.run(job(), env={"HDF5_VDS_PREFIX": prefix})
        assert_array_equal(lapipe.results()["x"], MATRIX)


def test_parts_of_sources_in_the_same_file_and_a_gap_that_nothing_maps(lapipe):
    layout = h5py.VirtualLayout((3, 4), "f8")
    layout[:2, ::2] = h5py.VirtualSource(".", "100%%", (3, 4))[1:, :2]
    layout[2, [0, 1, 3]] = h5py.VirtualSource(".", "100%%", (3, 4))[0, [0, 2, 3]]
    with create(lapipe) as file:
        file["100%"] = np.int16(MATRIX)
        file.create_virtual_dataset("x", layout, fillvalue=-1)
    filled = np.float64([[5, -1, 6, -1], [9, -1, 10, -1], [1, 3, -1, 4]])
    assert_refused(lapipe, "has 5 missing values (of 12), mapped to no source")
    assert_reads(lapipe, filled, missing="keep")
    assert_reads(lapipe, np.where(filled < 0, np.nan, filled), missing="nan")
    assert_array_equal(read_all(lapipe, ["x"], 0, "{}[1:, 1::2]")["x"], [[0, 0], [3, 4]])


def test_an_overlap_does_not_hide_a_gap(lapipe):
    lapipe.data("0.h5", x=np.zeros(2))
    for second, phrase in [(1, "has 1 missing value (of 4)"), (2, None)]:
        layout = h5py.VirtualLayout((4,), "f8")
        for start in (0, second, 0):
            layout[start : start + 2] = h5py.VirtualSource("0.h5", "x", (2,))
        with create(lapipe) as file:
            file.create_virtual_dataset("x", layout)
        assert_refused(lapipe, phrase) if phrase else assert_reads(lapipe, np.zeros(4))


@pytest.mark.parametrize(
    ("spoil", "phrase"),
    [
        (lambda runner: os.remove(runner.folder / "1.h5"), "source 1.h5:/x is missing"),
        (lambda runner: runner.data("1.h5", y=MATRIX[1]), "1.h5 has no dataset /x"),
        (lambda runner: runner.data("1.h5", x=np.ones(3)), "has shape (3,), which does not fit"),
        (lambda runner: runner.data("1.h5", x=np.ones(4) * 1j), "does not convert"),
        (lambda runner: runner.data("1.h5", x=h5py.SoftLink("/y")), "is a link to 1.h5:/y"),
        (lambda runner: os.truncate(runner.folder / "1.h5", 900), "truncated"),
        (lambda runner: runner.job("text", "1.h5"), "1.h5 is not an HDF5 file"),
        (lambda runner: make_virtual(runner, ["gone.h5"], "1.h5"), "source gone.h5:/x is missing"),
        (lambda runner: make_virtual(runner, ["1.h5"], "1.h5"), "is its own source"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_source_that_would_read_as_fill_values_is_named(lapipe, spoil, phrase):
    make_virtual(lapipe, make_rows(lapipe))
    spoil(lapipe)
    assert_refused(lapipe, phrase)


def test_a_source_must_hold_all_of_the_part_that_is_mapped(lapipe):
    for part in (slice(1, 4), [0, 1, 3]):
        layout = h5py.VirtualLayout((3,), "f8")
        layout[:] = h5py.VirtualSource("short.h5", "x", (4,))[part]
        with create(lapipe) as file:
            file.create_virtual_dataset("x", layout)
        lapipe.data("short.h5", x=np.ones(3))
        assert_refused(lapipe, "has shape (3,), which does not fit")


def test_a_source_that_a_writer_holds_is_refused(lapipe):
    if "HDF5_USE_FILE_LOCKING" in os.environ:
        pytest.skip("the environment decides on locks")
    make_virtual(lapipe, make_rows(lapipe))
    with h5py.File(lapipe.folder / "2.h5", "a"):
        assert_refused(lapipe, "2.h5: another program has it open for writing")


def test_interleaved_sources_must_end_together(lapipe):
    make_endless(lapipe, [("even.h5", 0, 2, False), ("odd.h5", 1, 2, False)])
    lapipe.data("even.h5", x=MATRIX[::2])
    lapipe.data("odd.h5", x=MATRIX[1::2])
    assert_reads(lapipe, MATRIX)
    lapipe.data("even.h5", x=MATRIX)
    assert_refused(lapipe, "odd.h5:/x has shape (1, 4), which does not fit")


def test_a_series_of_files_may_have_no_gap(lapipe):
    make_endless(lapipe, [("%b.h5", 0, 1, True)])
    assert_refused(lapipe, "source 0.h5:/x is missing")
    make_rows(lapipe)
    assert_reads(lapipe, MATRIX)
    (lapipe.folder / "1.h5").unlink()
    assert_refused(lapipe, "source 1.h5:/x is missing")
    (lapipe.folder / "2.h5").rename(lapipe.folder / "500.h5")
    assert_refused(lapipe, "source 1.h5:/x is missing")


@pytest.mark.parametrize(("file", "name"), [("r%b0/a/f.h5", "x"), ("all.h5", "/g/r%b/x")])
def test_a_series_of_folders_or_datasets_may_have_no_gap_of_any_length(lapipe, file, name):
    def add(number, values):
        path = lapipe.folder / file.replace("%b", str(number))
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(path, "a") as source:
            source[name.replace("%b", str(number))] = values

    make_endless(lapipe, [(file, 0, 1, True)], name)
    for number, values in enumerate(MATRIX):
        add(number, values)
    assert_reads(lapipe, MATRIX)
    add(500, MATRIX[0])
    assert_refused(lapipe, "r3")


def test_what_the_attributes_of_a_source_mean_is_not_lost(lapipe):
    def make_source(values, **attributes):
        with create(lapipe, "0.h5") as file:
            file.create_dataset("x", data=values).attrs.update(attributes)

    make_source(np.int16([1, 2, 3, -1]), scale_factor=0.5, _FillValue=np.int16(-1))
    make_virtual(lapipe, ["0.h5"], dtype="i2")
    assert_refused(lapipe, "is packed with another scale_factor")
    make_virtual(lapipe, ["0.h5"], dtype="i2", scale_factor=0.5)
    assert_refused(lapipe, "has 1 missing value")
    assert_reads(lapipe, np.array([[0.5, 1, 1.5, 0]]), missing=0)

    make_source(MATRIX, MATLAB_class="double")
    make_virtual(lapipe, ["0.h5"], shape=(3, 4))
    assert_refused(lapipe, "give the input 'order: row' or 'order: column'")
    assert_reads(lapipe, MATRIX[None].T, order="column")

    make_source(np.ones(4, [("real", "f8"), ("imag", "f8")]))
    make_virtual(lapipe, ["0.h5"], dtype="c16")
    assert_refused(lapipe, "has a type that does not convert")


@pytest.mark.parametrize(("stored", "mapped"), [(">u4", "<i4"), (">u8", "<i8")])
def test_a_source_whose_sign_the_library_would_overlook_is_refused(lapipe, stored, mapped):
    with create(lapipe, "0.h5") as file:
        file["x"] = np.full(4, np.iinfo(stored).max, stored)
    make_virtual(lapipe, ["0.h5"], dtype=mapped)
    assert_refused(lapipe, "an unsigned source in the other byte order")


def test_an_infinity_in_a_wider_source_is_not_out_of_range(lapipe):
    values = np.array([1, np.inf, -np.inf, np.nan])
    with create(lapipe, "0.h5") as file:
        file["x"] = values
    make_virtual(lapipe, ["0.h5"], dtype="f4")
    assert_reads(lapipe, np.float32([values]))


def test_more_sources_than_may_be_open_are_no_fill_values(lapipe):
    lapipe.data("0.h5", x=MATRIX[0])
    for row in range(1, 100):
        shutil.copy(lapipe.folder / "0.h5", lapipe.folder / f"{row}.h5")
    make_virtual(lapipe, [f"{row}.h5" for row in range(100)])
    statuses = set()
    for limits in [(64, 64), *((most, most) for most in range(102, 112, 2)), (64, 256)]:
        done = lapipe.run(
            job(),
            "--no-sync",
            status=None,
            preexec_fn=lambda limits=limits: resource.setrlimit(resource.RLIMIT_NOFILE, limits),
        )
        statuses.add(done.status)
        if done.status == 0:
            assert_array_equal(lapipe.results()["x"], [MATRIX[0]] * 100)
        else:
            assert "Too many open files" in done.stderr
    assert done.status == 0 and len(statuses) > 1


def test_a_virtual_dataset_in_parts_and_in_blocks(device):
    tall = np.random.default_rng(0).integers(-9, 9, (3, 600, 100))
    layout = h5py.VirtualLayout((1800, 100), "f8")
    for part in range(3):
        with create(device, f"{part}.h5") as file:
            file.create_dataset("x", data=tall[part], dtype=">f4", compression=1)
        layout[part::3] = h5py.VirtualSource(f"{part}.h5", "x", (600, 100))
    with create(device) as file:
        file.create_virtual_dataset("x", layout)
    X = tall.transpose(1, 0, 2).reshape(1800, 100)
    save = {"G": "X.T @ X", "P": "part[7:1500:4, 90:]"}
    inputs = dict.fromkeys(["X", "part"], "in.h5:/x")
    streamed = ("--devices", "0", "--memory", "1MiB")
    device.run({"inputs": inputs, "output": {"file": "out.h5", "save": save}}, *streamed)
    assert_array_equal(device.results()["G"], X.T @ X)
    assert_array_equal(device.results()["P"], X[7:1500:4, 90:])


def make_external(runner, folder="."):
    (runner.folder / folder).mkdir(exist_ok=True)
    (runner.folder / folder / "a.raw").write_bytes(b"head" + MATRIX[:2].tobytes())
    (runner.folder / folder / "b.raw").write_bytes(MATRIX[2].tobytes())
    with create(runner, f"{folder}/in.h5") as file:
        segments = [("a.raw", 4, 64), ("b.raw", 0, h5py.h5f.UNLIMITED)]
        file.create_dataset("x", (3, 4), "f8", external=segments)


def test_external_storage_is_found_beside_its_file_and_must_be_whole(lapipe):
    make_external(lapipe, "data")
    assert_reads(lapipe, MATRIX, file="data/in.h5")
    (lapipe.folder / "a.raw").write_bytes(bytes(100))
    assert_refused(lapipe, "both data and the working directory have one", file="data/in.h5")
    lapipe.run(job(file="data/in.h5"), env={"HDF5_EXTFILE_PREFIX": "${ORIGIN}"})
    assert_array_equal(lapipe.results()["x"], MATRIX)
    make_external(lapipe)
    assert_reads(lapipe, MATRIX)
    os.truncate(lapipe.folder / "b.raw", 31)
    assert_refused(lapipe, "b.raw, which is truncated: it has 31 bytes of 32")
    (lapipe.folder / "b.raw").unlink()
    assert_refused(lapipe, "cannot open b.raw")


@pytest.mark.parametrize("output", ["middle.h5", "link.h5", "in.h5", "b.raw"])
def test_no_file_behind_a_virtual_dataset_is_replaced(lapipe, output):
    make_external(lapipe)
    lapipe.data("link.h5", x=h5py.ExternalLink("in.h5", "/x"))
    make_virtual(lapipe, ["link.h5"], "middle.h5", shape=(3, 4))
    make_virtual(lapipe, ["middle.h5"], "top.h5", shape=(1, 3, 4))
    before = (lapipe.folder / output).read_bytes()
    done = lapipe.run(job(file="top.h5"), "--output", output, "--force", status=1)
    assert "is a file that the job reads" in done.stderr
    assert (lapipe.folder / output).read_bytes() == before
    assert_reads(lapipe, MATRIX[None, None], file="top.h5")


@pytest.mark.parametrize("cause", [37, 38, 524])
def test_files_are_read_where_there_are_no_locks(lapipe, cause):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    source = f"#include <errno.h>\nint flock(int file, int how) {{ errno = {cause}; return -1; }}"
    library = lapipe.folder / "no_locks.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    make_rows(lapipe)
    make_endless(lapipe, [("%b.h5", 0, 1, True)])
    lapipe.data("link.h5", x=h5py.ExternalLink("in.h5", "/x"))
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    # The second run also looks into the result that it replaces.
    for _ in range(2):
        lapipe.run(job(file="link.h5"), env={"LD_PRELOAD": str(library), "ASAN_OPTIONS": sanitizer})
        assert_array_equal(lapipe.results()["x"], MATRIX)
