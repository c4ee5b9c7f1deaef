"""Params, paths, steps, assertions and the command line."""

import json
import re

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

SCALED = """
    params:
      factor: 2
    inputs:
      v: {values: [1, 2, 3]}
    steps:
      x: factor * v
      total: sum(x)
    assert:
      - total < 100
    output:
      file: out.h5
      save: [x, total]
"""


def copying(source, **params):
    job = {"inputs": {"x": source}, "output": {"file": "out.h5", "save": ["x"]}}
    return {"params": params, **job}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("3", np.int64(3)),
        ('"3"', np.int64(3)),
        ("010", np.int64(10)),
        ("-9007199254740993", np.int64(-9007199254740993)),
        ("1e-6", np.float64(1e-6)),
        ("1.0d-6", np.float64(1e-6)),
        ("+.5", np.float64(0.5)),
        ("true", np.True_),
        ("false", np.False_),
    ],
)
def test_a_param_is_typed_by_its_text(lapipe, typed, expected):
    lapipe.run(f"params: {{p: {typed}}}\noutput: {{file: out.h5, save: [p]}}\n")
    found = lapipe.results()["p"]
    assert (found, found.dtype) == (expected, expected.dtype)


def test_words_that_yaml_takes_for_bools_are_names(lapipe):
    done = lapipe.run("""
        params: {N: 1, no: 2, on: 3}
        steps: {y: N + no + on, norm: norm(y * eye(1))}
        output: {file: out.h5, save: [y, norm]}
    """)
    assert lapipe.results() == {"y": 6, "norm": 6.0}
    assert done.stdout.splitlines()[0] == "y = 6"


@pytest.mark.parametrize(
    ("arguments", "factor"),
    [
        ([], 2),
        (["--set", "factor=0.5"], 0.5),
        (["--set=factor=-3"], -3),
        (["--set", "factor=4", "--set", "factor=5"], 5),
    ],
)
def test_set_overrides_a_param(lapipe, arguments, factor):
    lapipe.run(SCALED, *arguments)
    assert_array_equal(lapipe.results()["x"], factor * np.array([1, 2, 3]))


def test_a_text_param_stands_for_a_word(lapipe):
    job = """
        params: {part: lower}
        inputs:
          A: {values: [[1, 1], [1, 1]]}
          b: {values: [1, 3]}
        output:
          file: out.h5
          save:
            x: solve(A, b, assume=part)
    """
    lapipe.run(job)
    assert_array_equal(lapipe.results()["x"], [1, 2])
    lapipe.run(job, "--set", "part=upper")
    assert_array_equal(lapipe.results()["x"], [-2, 3])


def test_a_path_takes_a_param_as_typed_and_else_the_environment(lapipe):
    lapipe.data("run007.h5", a=1.0, b=2.0)
    lapipe.data("run1e3.h5", a=3.0)
    job = """
        params: {run: 007}
        inputs:
          x: run${run}.h5:/${WHICH}
        output:
          file: out${run}.h5
          save: [x]
    """
    lapipe.run(job, env={"WHICH": "b", "run": "ignored"})
    assert lapipe.results("out007.h5") == {"x": 2}
    lapipe.run(job, "--set", "run=1e3", env={"WHICH": "a"})
    assert lapipe.results("out1e3.h5") == {"x": 3}
    stderr = lapipe.run(job, status=1).stderr
    assert "${WHICH} is neither a param nor an environment variable" in stderr


def test_a_leading_tilde_is_the_home_folder(lapipe):
    home = lapipe.folder / "home"
    home.mkdir()
    lapipe.data("home/in.h5", x=5.0)
    job = {"inputs": {"x": "~/in.h5:/x"}, "output": {"file": "~/out.h5", "save": ["x"]}}
    lapipe.run(job, env={"HOME": str(home)})
    assert lapipe.results("home/out.h5") == {"x": 5}


def test_paths_start_from_the_job_and_those_of_options_from_the_working_directory(lapipe):
    job = lapipe.job(copying("in.h5:/x"), "jobs/job.yaml")
    lapipe.data("jobs/in.h5", x=1.0)
    lapipe.data("in.h5", x=2.0)
    lapipe("run", job, "--backend", "cpu")
    lapipe("run", job, "--backend", "cpu", "--input", "x=in.h5:/x", "--output", "out.h5")
    assert lapipe.results("jobs/out.h5") == {"x": 1}
    assert lapipe.results("out.h5") == {"x": 2}


@pytest.mark.parametrize(
    ("file", "dataset", "typed"),
    [
        ("in.h5", "X", "in.h5:X"),
        ("in.h5", "a/b", "in.h5:a/b"),
        ("in.h5", "a:/b", "in.h5:/a:/b"),
        ("12:30.h5", "X", "12:30.h5:/X"),
        ("mesures d'été.h5", "série 1", "mesures d'été.h5:/série 1"),
    ],
)
def test_a_location_is_split_into_file_and_dataset(lapipe, file, dataset, typed):
    lapipe.data(file, **{dataset: 7.0})
    lapipe.run(f"inputs:\n  x: {typed}\noutput: {{file: out.h5, save: [x]}}\n")
    assert lapipe.results() == {"x": 7}


def test_input_keeps_the_options_of_the_input_it_replaces(lapipe):
    lapipe.data(other=[[1.0, 2.0]])
    job = copying({"file": "absent.h5", "dataset": "x", "order": "column", "dtype": "int32"})
    lapipe.run(job, "--input", "x=in.h5:/other")
    found = lapipe.results()["x"]
    assert (found.tolist(), found.dtype) == ([[1], [2]], np.int32)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("{values: 3}", np.array(3.0)),
        ("{values: [[1, 2], [3, 4]]}", np.array([[1.0, 2.0], [3.0, 4.0]])),
        ("{values: [1e-3, -.inf, nan]}", np.array([1e-3, -np.inf, np.nan])),
        ("{values: [[], []]}", np.zeros((2, 0))),
        ("{values: [0.1], dtype: float32}", np.array([0.1], np.float32)),
        ("{values: [9007199254740993], dtype: int64}", np.array([9007199254740993])),
        ("{values: [true, false], dtype: bool}", np.array([True, False])),
        ("{values: [1+2j, 3], dtype: complex128}", np.array([1 + 2j, 3])),
    ],
)
def test_inline_values(lapipe, typed, expected):
    lapipe.run(f"inputs:\n  x: {typed}\noutput: {{file: out.h5, save: [x]}}\n")
    assert_array_equal(lapipe.results()["x"], expected, strict=True)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_anchors_merges_and_folding_in_any_encoding(lapipe, encoding, newline):
    lapipe.data(a=[1.0, 2.0], b=[10.0, 20.0])
    lines = [
        "--- # déjà vu",
        "format: 1",
        "x-common: &common {file: in.h5, dataset: a, dtype: float32}",
        "output: {file: out.h5, save: [x]}",
        "steps:",
        "  x: >",
        "    later +",
        "    b",
        "  later: 2 * a",
        "inputs:",
        "  a: *common",
        "  b: {<<: *common, dataset: b}",
    ]
    (lapipe.folder / "job.yaml").write_bytes(newline.join(lines).encode(encoding))
    lapipe("run", "job.yaml", "--backend", "cpu")
    assert_array_equal(lapipe.results()["x"], np.float32([12, 24]), strict=True)


def ancestors(tasks, task):
    return set(task["after"]).union(*(ancestors(tasks, tasks[each]) for each in task["after"]))


@pytest.mark.parametrize("ordered", [False, True])
def test_after_orders_steps_that_share_no_value(lapipe, ordered):
    second = {"expr": "B @ B", "after": ["first"]} if ordered else "B @ B"
    job = lapipe.formulas({"second": second, "first": "A @ A"}, A=2 * np.eye(3), B=3 * np.eye(3))
    tasks = lapipe.plan(job)["tasks"]
    products = {task["step"]: task for task in tasks if task["kind"] == "compute"}
    if ordered:
        assert products["first"]["id"] in ancestors(tasks, products["second"])
    else:
        assert products["first"]["id"] not in ancestors(tasks, products["second"])
    lapipe.run(job)
    assert_array_equal(lapipe.results()["second"], 9 * np.eye(3))


def test_an_unneeded_step_is_not_run(lapipe):
    done = lapipe.run("""
        steps:
          x: 1 + 1
          doomed: solve(zeros((2, 2)), eye(2))
        output: {file: out.h5, save: [x]}
    """)
    assert "job.yaml:3:3: warning: step 'doomed' is not run" in done.stderr
    assert lapipe.results() == {"x": 2}


def test_save_maps_paths_to_expressions(lapipe):
    lapipe.run("""
        inputs:
          v: {values: [1, 2, 3]}
        output:
          file: out.h5
          save:
            /fit/doubled: 2 * v
            fit/deep/tail: v[1:]
            one: v
            again: v
    """)
    assert {path: array.tolist() for path, array in lapipe.results().items()} == {
        "fit/doubled": [2, 4, 6],
        "fit/deep/tail": [2, 3],
        "one": [1, 2, 3],
        "again": [1, 2, 3],
    }


def test_scalars_go_to_standard_output_and_the_summary_to_standard_error(lapipe):
    done = lapipe.run(SCALED, "--set", "factor=0.25")
    assert done.stdout == "total = 1.5\n"
    assert "wrote out.h5" in done.stderr
    done = lapipe.run(SCALED, "--set", "factor=0.25", "--quiet")
    assert (done.stdout, done.stderr) == ("total = 1.5\n", "")


def test_a_saved_nan_or_inf_gets_a_warning(lapipe):
    stderr = lapipe.run(lapipe.formulas({"x": "1 / v"}, v=[0.0, 1.0, np.nan]), "--quiet").stderr
    assert "warning: /x holds NaN or Inf (2 of 3 elements)" in stderr


def test_a_failed_assertion_diverts_the_results(lapipe):
    lapipe.run(SCALED)
    earlier = (lapipe.folder / "out.h5").read_bytes()
    assert not (lapipe.folder / "out.h5.failed").exists()
    for factor in (50, 60):
        stderr = lapipe.run(SCALED, "--set", f"factor={factor}", status=4).stderr
        assert "job.yaml:9:5: error: assertion failed: total < 100" in stderr
        assert f"the left side is {6 * factor}" in stderr
        assert "the results are in out.h5.failed" in stderr
        assert lapipe.results("out.h5.failed")["total"] == 6 * factor
    assert (lapipe.folder / "out.h5").read_bytes() == earlier
    with h5py.File(lapipe.folder / "out.h5.failed") as file:
        assert file["lapipe"].attrs["status"] == "failed"


def test_every_failed_assertion_is_reported_and_nan_fails(lapipe):
    job = lapipe.formulas({"x": "sum(v)"}, v=[np.nan])
    stderr = lapipe.run({**job, "assert": ["x < 1", "1 < 2", "x >= 1"]}, status=4).stderr
    assert re.findall(r"assertion failed: (.*) \(", stderr) == ["x < 1", "x >= 1"]
    assert not (lapipe.folder / "out.h5").exists()


@pytest.mark.parametrize("command", ["run", "plan", "check"])
def test_an_invalid_or_absent_job_gives_1(lapipe, command):
    job = lapipe.job("output: {file: out.h5, save: [nope]}")
    done = lapipe(command, job, status=1)
    assert "job.yaml:1:31: error: unknown name 'nope'" in done.stderr
    assert done.stdout == ""
    assert "cannot open absent.yaml" in lapipe(command, "absent.yaml", status=1).stderr


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("", "no command given"),
        ("rnu job.yaml", "did you mean 'run'?"),
        ("run", "needs a job file"),
        ("run job.yaml job.yaml", "unexpected argument"),
        ("run job.yaml --froce", "did you mean '--force'?"),
        ("run job.yaml --force=no", "takes no value"),
        ("run job.yaml --output", "needs a value"),
        ("run job.yaml --set factor", "expected NAME=VALUE"),
        ("run job.yaml --set fcator=1", "no param 'fcator'; did you mean 'factor'?"),
        ("run job.yaml --input w=in.h5:/w", "no input 'w'"),
        ("run job.yaml --backend gpu", "unknown backend 'gpu'"),
        ("run job.yaml --memory lots", "expected a size"),
        ("run job.yaml --memory 8XB", "expected a size"),
        ("run job.yaml --repeat -1", "expected a whole number"),
        ("run job.yaml --format json", "not an option of 'lapipe run'"),
        ("check job.yaml --format dot", "unknown format 'dot'"),
        ("ops slove", "did you mean 'solve'?"),
        ("ops nonesuch", "'lapipe ops' lists them all"),
        ("inspect", "needs an input file"),
        ("report", "'lapipe report' needs a result file"),
        ("devices job.yaml", "unexpected argument"),
        ("run job.yaml --devices 0,", "expected ordinals"),
        ("run job.yaml --machine h100x8", "only 'plan' and 'check'"),
    ],
)
def test_a_wrong_command_line_gives_2(lapipe, line, phrase):
    lapipe.job(SCALED)
    done = lapipe(*line.split(), status=2)
    assert phrase in done.stderr
    assert done.stdout == ""
    assert not (lapipe.folder / "out.h5").exists()


def test_without_a_gpu_auto_takes_the_cpu_and_cuda_gives_3(lapipe):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    job = lapipe.job(SCALED)
    assert "error" in lapipe("run", job, "--backend", "cuda", env=hidden, status=3).stderr
    assert "the CPU backend is used" in lapipe("run", job, env=hidden).stderr
    assert lapipe.results()["total"] == 12


def test_help_and_version(lapipe):
    assert "lapipe run JOB" in lapipe("--help").stdout
    assert lapipe("run", "--help").stdout == lapipe("--help").stdout
    assert re.fullmatch(r"lapipe \d+\.\d+\.\d+\n", lapipe("--version").stdout)


def test_ops_lists_the_functions_and_describes_each(lapipe):
    listing = lapipe("ops").stdout
    names = re.findall(r"^  (\w+)\(", listing, re.MULTILINE)
    assert {"solve", "cholesky", "cho_solve", "norm", "sum", "mean", "argmax"} <= set(names)
    assert {"eye", "zeros", "arange"} <= set(names)
    for name in names:
        entry = lapipe("ops", name).stdout
        assert entry.lstrip().startswith(f"{name}(") and entry in listing


@pytest.fixture
def product(lapipe):
    return lapipe.formulas({"C": "A @ B"}, A=np.ones((30, 40)), B=np.ones((40, 50)))


def test_plan_as_json(lapipe, product):
    plan = lapipe.plan(product)
    tasks = plan["tasks"]
    assert [task["id"] for task in tasks] == [0, 1, 2, 3]
    assert [(t["step"], t["kind"], t["device"], t["after"], t["flops"]) for t in tasks] == [
        ("A", "read", 0, [], 0),
        ("B", "read", 0, [], 0),
        ("C", "compute", 0, [0, 1], 2 * 30 * 40 * 50),
        ("C", "write", 0, [2], 0),
    ]
    assert [task["bytes"] for task in tasks] == [9600, 16000, 37600, 12000]
    assert tasks[2]["op"] == "gemm"
    assert (plan["flops"], plan["transfer_bytes"], plan["rewrites"]) == (120000, 0, [])
    (peak,) = plan["peak_bytes"]
    assert peak >= 37600
    assert 0 < plan["predicted_compute_seconds"] <= plan["predicted_seconds"]
    assert not (lapipe.folder / "out.h5").exists()


def test_plan_as_text(lapipe, product):
    text = lapipe("plan", lapipe.job(product), "--backend", "cpu").stdout
    assert re.search(r"gemm +120 kflop .* C +after 0, 1\n", text, re.IGNORECASE)
    for phrase in ("peak memory", "transfers", "rewrites", "predicted time"):
        assert phrase in text


def test_plan_as_dot_has_the_edges_and_quotes_its_labels(lapipe, product):
    product["steps"], product["output"]["save"] = {}, {'a "b"': "A @ B"}
    dot = lapipe("plan", lapipe.job(product), "--backend", "cpu", "--format", "dot").stdout
    assert dot.startswith("digraph") and dot.count("{") == dot.count("}")
    assert re.findall(r"t(\d) -> t(\d)", dot) == [("0", "2"), ("1", "2"), ("2", "3")]
    assert json.dumps('a "b"')[1:] in dot
