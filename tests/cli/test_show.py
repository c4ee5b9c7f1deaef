"""Looking at arrays with `show` and in the report, and jobs from standard input."""

import csv
import io
import re
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest

CUBE = np.arange(4 * 5 * 6, dtype="i4").reshape(4, 5, 6)
INDICES = ["1", "-1, ::-2", ":3, 0", "..., 2", "3:0:-2, ..., 4", "0, 9:-9:-1, 1:99:3", "1, 2, 3,"]


def table(lapipe, argument, dtype=int):
    text = lapipe("show", argument, "--format", "csv").stdout
    return np.array(list(csv.reader(io.StringIO(text))), dtype)


def test_a_small_array_is_printed_whole(lapipe):
    lapipe.data(x=np.array([[1.5, np.nan], [-20, 0.5]], "f4"))
    assert lapipe("show", "in.h5:/x").stdout.splitlines() == [
        "in.h5:/x: (2, 2) float32",
        "[[1.5 nan]",
        " [-20 0.5]]",
        "least -20, greatest 1.5, mean -6, 1 NaN",
    ]


def test_a_large_array_shows_its_corners_and_the_figures_of_all(lapipe):
    x = np.arange(30 * 7 * 400).reshape(30, 7, 400)
    x[15, 3, 200] = -(2**62) - 1
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(7, 2, 90), compression="gzip")
    _, *body, figures = lapipe("show", "in.h5:/x").stdout.splitlines()
    assert (
        "".join(body).replace("[", "[ ").split()
        == "".join(str(x).splitlines()).replace("[", "[ ").split()
    )
    assert figures.startswith(f"least {x.min()}, greatest {x.max()}, mean ")
    assert float(figures.split()[5].rstrip(",")) == pytest.approx(x.mean(), rel=1e-14)


@pytest.mark.parametrize("source", ["row", "column", "npy", "fortran"])
def test_an_index_means_what_it_does_in_numpy(lapipe, source):
    lapipe.data(row=CUBE, column=CUBE.T.copy())
    with h5py.File(lapipe.folder / "in.h5", "a") as file:
        file["column"].attrs["lapipe_order"] = "column"
    np.save(lapipe.folder / "x.npy", np.asfortranarray(CUBE) if source == "fortran" else CUBE)
    name = f"in.h5:/{source}" if source in ("row", "column") else "x.npy"
    for index in INDICES:
        expected = eval(f"CUBE[{index}]")
        assert table(lapipe, f"{name}[{index}]").squeeze().tolist() == expected.squeeze().tolist()
        heading, *body = lapipe("show", f"{name}[{index}]").stdout.splitlines()
        assert heading.endswith(f": {expected.shape} int32")
        printed = re.findall(r"\d+", " ".join(body).split("least")[0])
        assert list(map(int, printed)) == expected.ravel().tolist()


@pytest.mark.parametrize(
    ("array", "lines"),
    [
        (np.float64(0.1), ["() float64", "0.1"]),
        (np.zeros((0, 3)), ["(0, 3) float64", "[]"]),
        (np.full(2, np.nan), ["(2,) float64", "[nan nan]", "2 NaN"]),
        (np.full(2, 1.5e308), ["least 1.5e+308, greatest 1.5e+308, mean 1.5e+308, 0 NaN"]),
        (np.array([True, False]), ["[ true false]", "least false, greatest true, mean 0.5, 0 NaN"]),
        (np.array([3 + 4j, 1]), ["least magnitude 1, greatest magnitude 5, mean 2+2j"]),
        (np.array([b"a", b"bc"]), ["(2,) text", "[ 'a' 'bc']"]),
    ],
)
def test_every_kind_of_array_is_shown(lapipe, array, lines):
    lapipe.data(x=array)
    text = lapipe("show", "in.h5:/x").stdout
    assert all(line in text for line in lines), text


def test_a_table_reads_back_exactly(lapipe):
    x = np.random.default_rng(1).standard_normal((50, 30))
    names = np.array(['say "a, b"', "two\nlines"], h5py.string_dtype())
    lapipe.data(**{"x": x, "names": names, "speed [m]": [1, 2]})
    np.testing.assert_array_equal(table(lapipe, "in.h5:/x", float), x)
    assert table(lapipe, "in.h5:/names[::-1]", str).tolist() == [[name] for name in names[::-1]]
    assert table(lapipe, "in.h5:/speed [m]").tolist() == [[1], [2]]
    assert table(lapipe, "in.h5:/speed [m][1]").tolist() == [[2]]
    assert lapipe("show", "in.h5:/x[5:2]", "--format", "csv").stdout == ""


def test_values_are_unpacked_and_missing_ones_are_nan(lapipe):
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file["x"] = np.array([2, -9, 4], "i2")
        file["x"].attrs.update({"scale_factor": 0.5, "_FillValue": np.int16(-9)})
    done = lapipe("show", "in.h5:/x")
    assert "[  1 nan   2]" in done.stdout
    assert "missing values are shown as NaN" in done.stderr
    np.testing.assert_array_equal(table(lapipe, "in.h5:/x", float).ravel(), [1, np.nan, 2])
    assert not lapipe("show", "in.h5:/x[::2]").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["in.h5:/x[4]"], 1, "index 4 is out of bounds for axis 0, of length 4"),
        (["in.h5:/x[0, 0, 0, 0]"], 1, "has more axes than the shape (4, 5, 6)"),
        (["in.h5:/x[::0]"], 2, "expected an integer or a slice"),
        (["in.h5:/x[a]"], 2, "expected an integer or a slice"),
        (["in.h5:/x[..., ...]"], 2, "expected an integer or a slice"),
        (["in.h5:/x[]"], 2, "expected an integer or a slice"),
        (["in.h5:/y[0]"], 1, "has no dataset /y"),
        (["in.h5"], 1, "x"),
        (["gone.h5:/x"], 1, "gone.h5"),
        (["in.h5:/x", "--format", "csv"], 1, "a table has one or two axes"),
    ],
)
def test_what_cannot_be_shown_is_refused(lapipe, arguments, status, message):
    lapipe.data(x=CUBE)
    done = lapipe("show", *arguments, status=status)
    assert message in done.stderr
    assert not done.stdout


JOB = "inputs: {x: in.h5:/x}\noutput: {file: out.h5, save: {y: sum(x)}}\n"


def test_a_job_comes_from_standard_input(lapipe):
    lapipe.data(x=CUBE)
    (lapipe.folder / "-").write_text("not the job")
    assert "<stdin> is valid" in lapipe("check", "-", input=JOB).stderr
    assert "read" in lapipe("plan", "--backend", "cpu", "-", input=JOB).stdout
    for _ in range(2):
        assert lapipe("run", "-", "--backend", "cpu", input=JOB).stdout == f"y = {CUBE.sum()}\n"
    assert "<stdin>:2:" in lapipe("check", "-", input=JOB.replace("(x)", "(z)"), status=1).stderr


def test_a_job_file_on_standard_input_is_never_replaced(lapipe):
    lapipe.data(x=CUBE)
    with (lapipe.folder / lapipe.job(JOB)).open() as file:
        done = lapipe("run", "-", "--output", "job.yaml", "--force", stdin=file, status=1)
    assert "is a file that the job reads" in done.stderr


def previews(lapipe, save, **output):
    lapipe.run({"output": {"file": "out.h5", "save": save, **output}}, "--no-sync")
    page = lapipe("report", "out.h5", "--format", "html").stdout
    figures = re.findall(r"<figure>.*?</figure>", page.replace("<br>", " "), re.DOTALL)
    parsed = map(ElementTree.fromstring, figures)
    return {figure.findtext("figcaption/b"): figure for figure in parsed}


def colours(figure):
    """A heat map's cells."""
    cells = {}
    for path in figure.iter("path"):
        for run in re.findall(r"M(\d+) (\d+)h(\d+)", path.get("d")):
            start, row, length = map(int, run)
            cells |= {(row, start + i): path.get("stroke") for i in range(length)}
    return cells


@pytest.mark.parametrize("order", ["row", "column"])
def test_the_report_draws_each_saved_array(lapipe, order):
    save = {
        "a<b": "where(arange(4) == 2, nan, arange(4.0))",
        "signs": "stack([arange(3.0) - 1, full(3, nan)])",
        "big": {"expr": "ones((2, 1, 200, 90))", "dims": ["a", "b", "c", "d"]},
        "one": "1",
        "none": "zeros(0)",
    }
    found = previews(lapipe, save, order=order)
    assert set(found) == {"a<b", "signs", "big[0, 0, ::3, ::2]"}
    assert found["a<b"].find("svg/path").get("d") == "M0.0 130.0L86.7 86.7M260.0 0.0"
    assert colours(found["signs"]) == {(0, 0): "#1854a8", (0, 1): "#f6f6f6", (0, 2): "#b81c28"}
    assert "(2, 3) float64 from -1 to 1" in "".join(found["signs"].itertext())
    assert len(colours(found["big[0, 0, ::3, ::2]"])) == 67 * 45
