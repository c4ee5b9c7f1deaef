"""Results with dimensions and attributes, as netCDF's own readers see them."""

import shutil
import signal
import subprocess

import h5py
import numpy as np
import pytest
from test_checkpoints import interrupt
from test_resuming import ALWAYS, STOPPED

LAT = np.array([-30.0, 0.0, 30.0], "f4")
DAYS = np.array([0, 31, 60, 91], "i4")
SST = np.arange(24.0).reshape(4, 3, 2)
DATES = np.array(["2000-01-01", "2000-02-01", "2000-03-01", "2000-04-01"], "M8[ns]")
INPUTS = {name: f"in.nc:/{name}" for name in ("time", "lat", "site", "sst")}
SAVE = {
    "time": "time",
    "lat": "lat",
    "site": "site",
    "field": {
        "expr": "a * sst",
        "dims": ["time", "lat", "site"],
        "attrs": {"long_name": "Température", "units": "K", "levels": [1, 2.5], "n": 3},
    },
    "spectrum": {"expr": "a * arange(5)", "dims": ["mode"]},
    "total": "a * sum(sst)",
    "plain": "a * lat",
}


def write_input(path, days=DAYS, units="days since 2000-01-01", kind="NETCDF4"):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(path, "w", format=kind) as file:
        for name, size in {"time": None, "lat": 3, "site": 2, "length": 6}.items():
            file.createDimension(name, size)
        file.createVariable("time", "i4", ["time"])[:] = days
        file["time"].setncatts({"units": units, "calendar": "standard"})
        file.createVariable("lat", "f4", ["lat"])[:] = LAT
        file["lat"].setncatts({"units": "degrees_north", "actual_range": LAT[::2], "comment": ""})
        file["time"].first = days[0]
        if kind == "NETCDF4":
            file.createVariable("site", str, ["site"])[:] = np.array(["Århus", "Oslo"], object)
            file["site"].long_name = "station"
        codes = file.createVariable("code", "S1", ["site", "length"])
        codes[:] = netcdf.stringtochar(np.array(["AAR", "OSLO12"], "S6"))
        sst = file.createVariable("sst", "i2", ["time", "lat", "site"], fill_value=-999)
        sst.setncatts({"scale_factor": 0.5, "add_offset": 1.0, "units": "degC"})
        sst.valid_range = np.array([-100, 100], "i2")
        sst[:] = SST


@pytest.fixture
def ocean(lapipe):
    write_input(lapipe.folder / "in.nc")
    return lapipe


def job(save=SAVE, sweep=None, name="out.nc", inputs=INPUTS, **output):
    values = {"sweep": {"a": sweep}} if sweep else {"params": {"a": 2}}
    return {**values, "inputs": inputs, "output": {"file": name, "save": save, **output}}


def load(lapipe, name="out.nc", **options):
    return pytest.importorskip("xarray").load_dataset(lapipe.folder / name, **options)


def ncdump(lapipe, *arguments):
    if not shutil.which("ncdump"):
        pytest.skip("no ncdump")
    return subprocess.check_output(["ncdump", *arguments], cwd=lapipe.folder, text=True)


def assert_labelled(lapipe, factors=None, name="out.nc", order="row"):
    data = load(lapipe, name)
    step = 1 if order == "row" else -1
    point = ("point",) if factors else ()
    assert data.field.dims == (*point, "time", "lat", "site")[::step]
    assert data.spectrum.dims == (*point, "mode")[::step]
    assert data.plain.dims == (*point, "plain_axis0")[::step]
    assert data.total.dims == point
    assert set(data.coords) == {"time", "lat", "site", *point, *(["a"] if factors else [])}
    np.testing.assert_array_equal(data.time, DATES)
    np.testing.assert_array_equal(data.lat, LAT)
    assert list(data.site.values) == ["Århus", "Oslo"]
    assert data.site.long_name == "station"
    assert (data.lat.units, data.lat.comment) == ("degrees_north", "")
    assert data.lat.actual_range.dtype == "f4"
    assert (data.field.long_name, data.field.units, data.field.n) == ("Température", "K", 3)
    assert list(data.field.levels) == [1, 2.5]
    expected = np.multiply.outer(factors or 2, SST)
    np.testing.assert_array_equal(data.field.transpose(*point, "time", "lat", "site"), expected)
    if factors:
        assert list(data.a.values) == factors
    text = ncdump(lapipe, "-t", name)
    assert 'time = "2000-01-01", "2000-02-01"' in text
    assert '\tfield:units = "K"' in text
    with h5py.File(lapipe.folder / name) as file:
        lat = file["field"].dims[data.field.dims.index("lat")][0]
        assert lat.name == "/lat"
        assert h5py.h5ds.is_attached(file["field"].id, lat.id, data.field.dims.index("lat"))
    again = {"inputs": {"x": f"{name}:/field"}, "output": {"file": "again.h5", "save": ["x"]}}
    lapipe.run(again, "--no-sync")
    np.testing.assert_array_equal(lapipe.results("again.h5")["x"], expected)
    return data


STORAGE = pytest.mark.parametrize(
    ("order", "compress"), [("row", "none"), ("column", "none"), ("column", "gzip")]
)


@STORAGE
@pytest.mark.parametrize("sweep", [None, [1, 3, 5]])
def test_a_result_opens_with_its_coordinates(ocean, order, compress, sweep):
    for _ in range(2):  # the second run finds the first one's result unchanged
        ocean.run(job(sweep=sweep, order=order, compress=compress), "--no-sync", "--verify")
    assert_labelled(ocean, sweep, order=order)


@STORAGE
def test_shards_and_their_merge_have_labels(ocean, order, compress):
    parts = job(sweep=[1, 3, 5], name="part${shard}.nc", order=order, compress=compress)
    for shard in range(2):
        ocean.run(parts, "--shard", f"{shard}/2", "--no-sync")
    assert load(ocean, "part1.nc").point[-1] == 2
    ocean("merge", "out.nc", "part0.nc", "part1.nc", "--no-sync")
    assert list(assert_labelled(ocean, [1, 3, 5], order=order).point) == [0, 1, 2]


def test_a_failed_run_has_labels(ocean):
    ocean.run(job(sweep=[1, 3, 5]) | {"assert": ["a > 1"]}, status=4)
    assert_labelled(ocean, [1, 3, 5], "out.nc.failed")


def test_a_point_without_values_leaves_the_coordinates_alone(ocean):
    save = {"lat": "lat", "x": {"expr": "solve(a * eye(3), lat)", "dims": "lat"}}
    ocean.run(job(save, [0, 2], inputs={"lat": "in.nc:/lat"}), status=4)
    data = load(ocean, "out.nc.failed")
    np.testing.assert_array_equal(data.x[1], data.lat / 2)
    assert data.x.dims == ("point", "lat")


def test_a_resumed_run_has_labels(ocean):
    factors = list(range(1, 200))
    ocean.job(job(sweep=factors))
    status, said = interrupt(ocean, signal.SIGUSR1, 2, *ALWAYS, "--no-sync")
    # A machine that is busy enough may deliver the signal only after the last point.
    assert status == STOPPED or (ocean.folder / "out.nc").exists(), said
    ocean.run(job(sweep=factors), "--checkpoint", "ck", "--no-sync")
    assert_labelled(ocean, factors)


def test_a_long_coordinate_is_streamed_and_leaves_the_checksum_true(lapipe):
    save = {"t": "arange(300000.0)", "x": {"expr": "a * arange(300000.0)", "dims": "t"}}
    for _ in range(2):
        lapipe.run(job(save, [1, 2], inputs={}), "--memory", "1MiB", "--no-sync")
    data = load(lapipe)
    np.testing.assert_array_equal(data.t, np.arange(300000))
    np.testing.assert_array_equal(data.x[1], 2 * data.t)


@pytest.mark.parametrize("shards", [0, 2])
def test_a_coordinate_that_differs_between_points_keeps_their_axis(lapipe, shards):
    for year in range(2):
        write_input(lapipe.folder / f"in{year}.nc", DAYS + 366 * year)
    inputs = {name: f"in${{a}}.nc:/{name}" for name in ("time", "lat", "sst")}
    save = {"time": "time", "lat": "lat", "x": {"expr": "sst[..., 0]", "dims": ["time", "lat"]}}
    swept = job(save, [0, 1], "part${shard}.nc" if shards else "out.nc", inputs)
    for shard in range(shards):
        lapipe.run(swept, "--shard", f"{shard}/2")
    done = lapipe("merge", "out.nc", "part0.nc", "part1.nc") if shards else lapipe.run(swept)
    assert "/time differs from point to point" in done.stderr
    data = load(lapipe)
    assert data.x.dims == ("point", "time_index", "lat")
    assert data.x.time[1, 0] == np.datetime64("2001-01-01")
    np.testing.assert_array_equal(data.lat, LAT)


def test_a_merge_names_a_dimension_again_that_its_shards_renamed(lapipe):
    save = {"t": "a * arange(2)", "x": {"expr": "ones(2)", "dims": "t"}}
    for shard in range(2):
        lapipe.run(job(save, [1, 2, 3], "part${shard}.nc", {}), "--shard", f"{shard}/2")
    lapipe("merge", "out.nc", "part0.nc", "part1.nc")
    assert load(lapipe).x.t.values.tolist() == [[0, 1], [0, 2], [0, 3]]


def test_units_that_differ_between_the_files_of_a_sweep_are_not_kept(lapipe):
    for year in range(2):
        write_input(lapipe.folder / f"in{year}.nc", units=f"days since 200{year}-01-01")
    done = lapipe.run(job(["time"], [0, 1], inputs={"time": "in${a}.nc:/time"}))
    assert "in1.nc has other units" in done.stderr
    with h5py.File(lapipe.folder / "out.nc") as file:
        assert list(file["time"].attrs) == ["calendar", "first"]


def test_an_input_keeps_its_attributes_but_not_its_packing(ocean):
    save = {"sst": "sst", "twice": "2 * sst", "named": {"expr": "sst", "attrs": {"units": "C"}}}
    ocean.run(job(save, inputs={"sst": "in.nc:/sst"}))
    with h5py.File(ocean.folder / "out.nc") as file:
        assert set(file) == {"lapipe", "sst", "twice", "named"}
        assert dict(file["sst"].attrs) == {"units": b"degC"}
        assert dict(file["named"].attrs) == {"units": b"C"}
        assert not file["twice"].attrs
    np.testing.assert_array_equal(load(ocean).sst, SST)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_joined_files_give_the_attributes_on_which_they_agree(lapipe, kind):
    for year in range(2):
        write_input(lapipe.folder / f"in{year}.nc", DAYS + 366 * year, kind=kind)
    np.save(lapipe.folder / "w.npy", np.ones(2))
    inputs = {
        "time": {"files": "in?.nc", "dataset": "time", "concatenate": 0},
        "lat": "in0.nc:/lat",
        "code": "in0.nc:/code",
        "first": {"file": "in1.nc", "dataset": "time", "attribute": "first"},
        "w": "w.npy",
    }
    save = {name: name for name in inputs} | {
        "x": {"expr": "ones((8, 2))", "dims": ["time", "code"]}
    }
    lapipe.run(job(save, inputs=inputs))
    data = load(lapipe)
    assert data.x.time[4] == np.datetime64("2001-01-01")
    assert not data.time.attrs
    assert not data["first"].attrs
    assert list(data.x.code.values) == ["AAR", "OSLO12"]
    np.testing.assert_array_equal(data.lat.actual_range, LAT[::2], strict=True)


@pytest.mark.parametrize("step", [1, -1])
def test_attributes_agree_by_value_however_they_are_stored(lapipe, step):
    write_input(lapipe.folder / "a.nc", kind="NETCDF3_CLASSIC")
    write_input(lapipe.folder / "b.nc")
    kept = {"units": "days since 2000-01-01", "calendar": "standard", "first": DAYS[0]}
    with h5py.File(lapipe.folder / "c.h5", "w") as file:
        file["time"] = DAYS
        file["time"].attrs.update(kept)
    files = ["a.nc", "c.h5", "b.nc"][::step]
    inputs = {"time": {"files": files, "dataset": "time", "concatenate": 0}}
    lapipe.run(job({"time": {"expr": "time", "dims": ["time"]}}, inputs=inputs))
    with pytest.importorskip("netCDF4").Dataset(lapipe.folder / "out.nc") as file:
        assert file["time"].__dict__ == kept


def test_attributes_of_any_plain_type_are_copied(lapipe):
    kept = {
        "text": "π",
        "texts": np.array(["a", "bc"], h5py.string_dtype()),
        "padded": np.bytes_(b"caf\xe9"),
        "binary": np.bytes_(b"a\0b"),
        "flag": True,
        "z": 1 + 2j,
        "table": np.arange(6, dtype=">u8").reshape(2, 3),
        "empty": np.zeros(0),
    }
    with h5py.File(lapipe.folder / "in.h5", "w", libver="latest") as file:
        file["x"] = [1.0]
        file["x"].attrs.update(kept | {"link": file["x"].ref, "huge": np.zeros(10000)})
    lapipe.run(job(["x"], inputs={"x": "in.h5:/x"}))
    with h5py.File(lapipe.folder / "out.nc") as file:
        assert set(file["x"].attrs) == set(kept)
        for name, value in kept.items():
            np.testing.assert_array_equal(file["x"].attrs[name], value, strict=True)


def test_attributes_are_typed_as_they_are_written(lapipe):
    lapipe.run("""
        output:
          file: out.h5
          save:
            x: {expr: 1, attrs: {units: 1, a: 1, b: "1", c: 1e3, d: true, e: [1, b], f: ""}}
        """)
    with h5py.File(lapipe.folder / "out.h5") as file:
        found = {name: np.asarray(value).tolist() for name, value in file["x"].attrs.items()}
    expected = {"units": b"1", "a": 1, "b": b"1", "c": 1e3, "d": b"true", "e": ["1", "b"], "f": b""}
    assert found == expected


@pytest.mark.parametrize("order", ["row", "column"])
def test_text_of_every_kind_is_saved(ocean, order):
    grid = np.array([["a", "bb", ""], ["dddd", "e", "f"]], "S4")
    ocean.data(grid=grid, one="alone", none=np.zeros(0, "S3"))
    inputs = {name: f"in.h5:/{name}" for name in ("grid", "one", "none")} | {"code": "in.nc:/code"}
    done = ocean.run(job(list(inputs), inputs=inputs, order=order))
    assert "grid (2, 3) text" in done.stderr
    results = ocean.results("out.nc")
    assert results["grid"].tolist() == (grid if order == "row" else grid.T).tolist()
    assert results["code"].tolist() == [b"AAR", b"OSLO12"]
    assert (results["one"], results["none"].shape) == (b"alone", (0,))


def test_text_is_no_operand_and_its_file_is_not_replaced(ocean):
    done = ocean.check(job({"site": "site", "n": "site + 1"}), status=1)
    assert "input 'site' is text, so it can only be saved as it is" in done.stderr
    only_text = job(["site"], name="in.nc", inputs={"site": "in.nc:/site"})
    ocean.run(only_text, "--force", status=1)


def test_netcdf_sees_every_type_and_group(lapipe):
    save = {
        "Flag": {"expr": "arange(3) > 0", "dims": "n"},
        "Z": {"expr": "arange(3) * 1j", "dims": "n"},
        "none": {"expr": "zeros((0, 3))", "dims": ["empty", "n"]},
        "fit/k": "arange(2)",
        "fit/c": {"expr": "ones((2, 3))", "dims": ["k", "n"]},
    }
    lapipe.run(job(save, inputs={}))
    data = load(lapipe)
    assert data.Flag.dtype == bool
    assert list(data.Flag.values) == [False, True, True]
    assert list(data.Z.values["i"]) == [0, 1, 2]
    assert data.none.shape == (0, 3)
    fit = load(lapipe, group="fit")
    assert (fit.c.dims, list(fit.coords)) == (("k", "n"), ["k"])
    assert "Z(n)" in ncdump(lapipe, "out.nc")
    listed = [line.split()[0] for line in lapipe("inspect", "out.nc").stdout.splitlines()]
    assert not [name for name in listed if name.startswith("/lapipe_")]


def test_the_eofs_of_the_example_are_numpys(lapipe):
    lapipe("run", lapipe.root / "examples/pipelines/eofs.yaml", "--output", "out.nc")
    result = load(lapipe)
    years = [load(lapipe, path) for path in sorted(lapipe.root.glob("examples/data/sst/*.nc"))]
    sst = pytest.importorskip("xarray").concat(years, "time").sst.astype(float)
    by_month = sst.groupby("time.month")
    weight = np.sqrt(np.cos(np.deg2rad(sst.lat)))
    X = ((by_month - by_month.mean()) * weight).fillna(0).values.reshape(len(sst), -1)
    U, s, Vh = np.linalg.svd(X, full_matrices=False)
    found = (result.pcs * result.eofs * weight).sum("mode").values.reshape(X.shape)
    np.testing.assert_allclose(found, U[:, :2] * s[:2] @ Vh[:2], atol=1e-5)
    assert result.time.equals(sst.time)
    assert result.ocean.equals(sst.notnull().all("time"))


@pytest.mark.parametrize(
    ("save", "message"),
    [
        ("x: {expr: 'ones((2, 3))', dims: [n]}", "'dims' has 1 name, but /x has shape (2, 3)"),
        ("x: {expr: ones(2), dims: n}, n: ones(3)", "'n' has length 3 in /n, but 2 in /x"),
        ("x: {expr: ones(2), dims: n}, n: eye(2)", "/n has the name of a dimension"),
        ("x: {expr: ones(2), dims: n}, n: {expr: ones(2), dims: m}", "/n has the name of a dim"),
        ("x: {expr: ones(2), dims: g}, g/y: 1", "dimension 'g' has the name of a group"),
        ("x: {expr: ones(2), dims: a/b}", "'a/b' cannot be the name of a dimension"),
        ("x: {expr: ones(2), dims: point}", "'point' is the dimension of the sweep"),
        ("x: {expr: ones(2), dims: n}, point: 1", "nothing can be saved as /point"),
        ("x: {expr: 1, attrs: {scale_factor: 2}}", "the attribute 'scale_factor' cannot be set"),
        ("x: {expr: 1, attrs: {b: {c: 1}}}", "an attribute's value must be a single value"),
        ("x: {expr: 1, attrs: {b: " + "x" * 70000 + "}}", "an attribute holds at most"),
        ("x: {expr: 1, dim: []}", "did you mean 'dims'?"),
        ("x: {dims: []}", "a saved value needs 'expr'"),
    ],
    ids=lambda text: text[:40],
)
def test_wrong_labels_are_found_before_the_run(lapipe, save, message):
    text = f"sweep: {{a: [1, 2]}}\noutput: {{file: out.nc, save: {{{save}}}}}"
    assert message in lapipe.check(text, status=1).stderr


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.mtx", "x.CSV"])
def test_an_output_is_not_named_for_another_format(lapipe, name):
    for done in (
        lapipe.run(job({"x": 1}, name=name, inputs={}), status=1),
        lapipe.run(job({"x": 1}, inputs={}), "--output", name, status=1),
        lapipe("merge", name, "part0.h5", status=1),
    ):
        assert "results are HDF5 files" in done.stderr
    assert not (lapipe.folder / name).exists()
