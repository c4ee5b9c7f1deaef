"""Names and paths from a job stay text wherever they are written."""

import json
import os
import re
import shutil
import subprocess

import h5py
import pytest

NAMES = {
    "escapes": "a\x1b]0;title\x07\x1b[2Jb\x9b31m",
    "line ends": "a\nb\rc\u2028d\x85e",
    "quotes": "a\"b'c\\",
    "formats": "%s%n%999999d\\N",
    "code": '"];*\\#define <b>&amp;',
    "reordering": "a\u202eb\u2066",
    "long": "\u00e9" * 50 + "\u20ac" * 28,
}
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
NOT_UTF8 = [b"\xff", b"\xc3", b"\xe0\x80\x9b", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]


def printed(lapipe, *arguments, status=0):
    """Standard output and standard error, which must be UTF-8 without control characters."""
    done = subprocess.run(
        [lapipe.binary, *arguments],
        cwd=lapipe.folder,
        capture_output=True,
        timeout=300,
        check=False,
    )
    texts = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, texts
    assert not CONTROL.search("".join(texts)), texts
    return texts


def named_job(lapipe, name):
    lapipe.data(f"{name}.h5", **{name: [1.0, 2.0]})
    return {
        "name": name,
        "inputs": {"v": {"file": f"{name}.h5", "dataset": name}},
        "output": {"file": f"{name}.out", "save": {name: "sum(v)", f"g/{name}{name}": "2 * v"}},
    }


@pytest.fixture(params=NAMES.values(), ids=NAMES)
def name(request):
    return request.param


def test_a_run_prints_names_as_text_and_saves_them_exactly(lapipe, name):
    job = lapipe.job(named_job(lapipe, name), f"{name}.yaml")
    stdout, _ = printed(lapipe, "run", job, "--backend", "cpu")
    assert stdout.endswith(" = 3\n") and stdout.count("\n") == 1
    assert lapipe.results(f"{name}.out")[name] == 3
    with h5py.File(lapipe.folder / f"{name}.out") as file:
        inputs = json.loads(file["lapipe"].attrs["inputs"])
    assert inputs["v"]["file"].endswith(f"/{name}.h5")


def test_a_sweep_has_one_line_for_each_point(lapipe, name):
    job = {**named_job(lapipe, name), "sweep": {"p": [name, "plain"]}, "assert": ["v[0] > 1"]}
    stdout, stderr = printed(lapipe, "run", lapipe.job(job), "--backend", "cpu", status=4)
    assert "assertion failed" in stderr
    assert len(stdout.splitlines()) == 3


def test_a_plan_holds_names_as_text(lapipe, name):
    job = lapipe.job({**named_job(lapipe, name), "sweep": {"p": [name, "plain"]}})
    plan = ("plan", job, "--machine", "h100x1")
    printed(lapipe, *plan, "--dump", "fuse")
    printed(lapipe, *plan, "--dump", "memory")
    tasks = json.loads(printed(lapipe, *plan, "--format", "json")[0])["tasks"]
    assert f"/{name}" in {task["step"] for task in tasks}
    dot, _ = printed(lapipe, *plan, "--format", "dot")
    bare = re.sub(r'"(?:[^"\\\n]|\\.)*"', "", dot)
    assert '"' not in bare and bare.count("[label=") == len(tasks)
    assert bare.count("[") == bare.count("]") and bare.count("{") == bare.count("}")


def test_diagnostics_hold_names_as_text(lapipe, name):
    job = {name: 1, "inputs": {"v": f"{name}:/x"}, "steps": {name: name}, "params": {"p": name}}
    path = lapipe.job({**job, "output": {"file": "out.h5", "save": ["p"]}}, f"{name}.yaml")
    _, stderr = printed(lapipe, "check", path, status=1)
    assert len(re.findall(r"\.yaml:\d+:\d+: error", stderr)) == 4
    (report,) = json.loads(printed(lapipe, "check", path, "--format", "json", status=1)[0])
    assert report["file"] == path
    assert report["diagnostics"][0]["message"] == f"unknown key '{name}' in the job"


@pytest.mark.parametrize("stray", NOT_UTF8)
def test_bytes_that_are_no_utf8_are_not_passed_on(lapipe, stray):
    name = os.fsdecode(b"a" + stray)
    lapipe.data(x=1.0)
    shutil.copy(lapipe.folder / "in.h5", lapipe.folder / f"{name}.h5")
    job = {"sweep": {"p": 'glob("a*.h5")'}, "inputs": {"x": "${p}:/x"}}
    path = lapipe.job({**job, "output": {"file": "out.h5", "save": ["x"]}}, f"{name}.yaml")
    printed(lapipe, "run", path, "--backend", "cpu")
    assert lapipe.results()["x"] == [1]
    json.loads(printed(lapipe, "check", path, "--format", "json")[0])
    printed(lapipe, "run", path, f"--{name}", status=2)
    (lapipe.folder / "bad.yaml").write_bytes(b"name: a" + stray + b" b\n")
    assert "not UTF-8" in printed(lapipe, "check", "bad.yaml", status=1)[1]
