"""`lapipe inspect`."""

import re

import h5py
import numpy as np
from reading import MATRIX, create


def rows_of(runner, name="in.h5"):
    heading, *lines = runner("inspect", name).stdout.splitlines()
    assert heading.split() == ["dataset", "shape", "type", "order", "storage"]
    return [tuple(re.split("  +", line)) for line in lines]


def test_datasets_are_listed_as_they_would_be_read(lapipe):
    lapipe.data("far.h5", x=MATRIX)
    with create(lapipe) as file:
        file["a/plain"] = np.uint8(MATRIX)
        file["far"] = h5py.ExternalLink("far.h5", "/x")
        file.create_dataset("matlab", data=MATRIX, chunks=(2, 2), compression=1, shuffle=True)
        file["matlab"].attrs["MATLAB_class"] = "double"
        file["#refs#/a"] = [0]
        file["octave/type"], file["octave/value"] = np.bytes_("matrix"), MATRIX
        file["octave"].attrs["OCTAVE_NEW_FORMAT"] = 1
        file["packed"] = np.int16([1])
        file["packed"].attrs.update(scale_factor=0.5, _FillValue=-9)
        file["text"] = "words"
    packed = "contiguous; unpacked as x * 0.5 + 0; -9 means missing"
    assert rows_of(lapipe) == [
        ("/a/plain", "(3, 4)", "int32", "row (no mark)", "contiguous"),
        ("/far", "(3, 4)", "float64", "row (no mark)", "contiguous, in far.h5"),
        ("/matlab", "(4, 3)", "float64", "column (MATLAB)", "chunks of (2, 2), shuffle, gzip"),
        ("/octave", "(4, 3)", "float64", "column (Octave)", "contiguous"),
        ("/packed", "(1,)", "float64", "row (no mark)", packed),
        ("/text", "refused: it holds text, not numbers"),
    ]


def test_links_in_circles_are_listed_once(lapipe):
    with create(lapipe) as file:
        file["group/x"] = MATRIX
        file["group/hard"] = file["/"]
        file["group/soft"] = h5py.SoftLink("/group")
        file["group/outer"] = h5py.ExternalLink("in.h5", "/")
        file["self"] = h5py.SoftLink("/self")
    rows = {name: rest[0] for name, *rest in rows_of(lapipe)}
    assert list(rows) == ["/group/outer", "/group/soft", "/group/x", "/self"]
    assert "is a group" in rows["/group/soft"] and "in a circle" in rows["/self"]


def test_names_cannot_drive_the_terminal(lapipe):
    with create(lapipe) as file:
        file["a\x1b[2J\nb%s"] = MATRIX
        file[b"c\xff\x9b"] = h5py.SoftLink("/\x1b]0;title\x07")
    rows = rows_of(lapipe)
    assert [row[0] for row in rows] == ["/a?[2J b%s", "/c??"]
    assert all(cell.isprintable() for row in rows for cell in row)


def test_a_file_that_cannot_be_listed_gives_1(lapipe):
    np.savetxt(lapipe.folder / "x.csv", MATRIX)
    assert "numpy.loadtxt" in lapipe("inspect", "x.csv", status=1).stderr
    assert "No such file" in lapipe("inspect", "gone.h5", status=1).stderr
    lapipe.data()
    assert "holds no datasets" in lapipe("inspect", "in.h5").stderr
