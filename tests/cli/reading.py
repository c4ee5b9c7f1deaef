"""What the tests of input files share."""

import h5py
import numpy as np
import pytest
from conftest import BINARY
from numpy.testing import assert_array_equal

MATRIX = np.arange(1.0, 13.0).reshape(3, 4)


def needs(module):
    is_absent = not (BINARY.parent / f"lapipe-{module}.so").exists()
    return pytest.mark.skipif(is_absent, reason=f"no module for {module}")


def job(dataset="x", file="in.h5", **options):
    source = {"file": file, "dataset": dataset, **options}
    return {"inputs": {"x": source}, "output": {"file": "out.h5", "save": ["x"]}}


def create(runner, name="in.h5", **options):
    return h5py.File(runner.folder / name, "w", **options)


def assert_reads(runner, expected, **options):
    runner.run(job(**options), "--no-sync")
    assert_array_equal(runner.results()["x"], expected, strict=True)


def assert_refused(runner, phrase, **options):
    (runner.folder / "out.h5").unlink(missing_ok=True)
    stderr = runner.run(job(**options), status=1).stderr
    assert phrase in stderr, stderr
    assert not [path for path in runner.folder.iterdir() if "out.h5" in path.name]


def assert_all_read(runner, expected):
    """Reads several datasets of in.h5 in one run."""
    inputs = {name: f"in.h5:/{name}" for name in expected}
    runner.run({"inputs": inputs, "output": {"file": "out.h5", "save": list(inputs)}}, "--no-sync")
    for name, found in runner.results().items():
        assert_array_equal(found, expected.pop(name), name, strict=True)
    assert not expected


def read_all(runner, names, missing, formula="{}", *arguments):
    """Gives a formula of each of these datasets of in.h5, from one run."""
    inputs = {f"x{i}": job(name, missing=missing)["inputs"]["x"] for i, name in enumerate(names)}
    save = {f"y{name}": formula.format(name) for name in inputs}
    output = {"file": "out.h5", "save": save}
    runner.run({"inputs": inputs, "output": output}, "--no-sync", *arguments)
    results = runner.results()
    return {name: results[saved] for name, saved in zip(names, save, strict=True)}


def write_user_block(path, text):
    with open(path, "r+b") as file:
        file.write(text)


def assert_inputs_read(runner, cases, *arguments):
    """`cases` has, by name, an input as the job gives it and the array that it must be."""
    inputs = {f"x_{name}": source for name, (source, _) in cases.items()}
    output = {"file": "out.h5", "save": list(inputs)}
    done = runner.run({"inputs": inputs, "output": output}, "--no-sync", *arguments)
    results = runner.results()
    for name, (_, expected) in cases.items():
        assert_array_equal(results[f"x_{name}"], expected, name, strict=True)
    return done


def assert_input_refused(runner, source, phrase):
    job = {"inputs": {"x": source}, "output": {"file": "out.h5", "save": ["x"]}}
    stderr = runner.run(job, status=1).stderr
    assert phrase in stderr, stderr
