"""What `lapipe check` says about a job, and where it points."""

import json
import re

import numpy as np
import pytest

INPUTS = """\
inputs:
  A: in.h5:/A
  S: in.h5:/S
  v: in.h5:/v
  column: in.h5:/column
  batch: in.h5:/batch
"""
OUTPUT = "output: {file: out.h5, save: [x]}\n"
DIAGNOSTIC = re.compile(
    r"^job\.yaml:(?P<line>\d+):(?P<column>\d+): (?P<severity>error|warning): (?P<message>.*)\n"
    r" *(?P=line) \| (?P<excerpt>.*)\n"
    r" +\| (?P<indent> *)\^~*\n"
    r"(?: +hint: (?P<hint>.*)\n)?",
    re.MULTILINE,
)


@pytest.fixture(autouse=True)
def arrays(lapipe):
    lapipe.data(
        A=np.ones((3, 4)),
        S=np.eye(3),
        v=np.ones(3),
        column=np.ones((3, 1)),
        batch=np.ones((2, 3, 3)),
        **{"model/weights": np.ones(2)},
    )


def diagnose(lapipe, marked, status=1, encoding="utf-8"):
    """Asserts one diagnostic at each § of the job and no other, and gives their texts."""
    text = marked.replace("§", "")
    (lapipe.folder / "job.yaml").write_bytes(text.encode(encoding))
    stderr = lapipe("check", "job.yaml", status=status).stderr
    places = [
        (number, len(line[: mark.start()].replace("§", "")) + 1)
        for number, line in enumerate(marked.split("\n"), 1)
        for mark in re.finditer("§", line)
    ]
    found = list(DIAGNOSTIC.finditer(stderr))
    assert [(int(each["line"]), int(each["column"])) for each in found] == places, stderr
    for each in found:
        line = text.split("\n")[int(each["line"]) - 1].rstrip("\r")
        if line.isprintable() and encoding != "latin-1":
            assert each["excerpt"] == line
            assert len(each["indent"]) + 1 == int(each["column"])
    return [f"{each['severity']}: {each['message']}; {each['hint']}" for each in found]


def assert_says(lapipe, marked, *phrases):
    said = "\n".join(diagnose(lapipe, marked))
    for phrase in phrases:
        assert phrase in said


def step(expression):
    return f"{INPUTS}steps:\n  x: {expression}\n{OUTPUT}"


def test_a_valid_job_is_neither_run_nor_complained_of(lapipe):
    done = lapipe.check(step("solve(S, v)"))
    assert (done.stdout, done.stderr) == ("", "lapipe: job.yaml is valid\n")
    assert not (lapipe.folder / "out.h5").exists()


def test_the_layout_of_a_diagnostic(lapipe):
    assert lapipe.check(step("2 * colum"), status=1).stderr == (
        "job.yaml:8:10: error: unknown name 'colum'\n"
        "    8 |   x: 2 * colum\n"
        "      |          ^~~~~\n"
        "      hint: did you mean 'column'?\n"
        "lapipe: job.yaml has 1 error\n"
    )


def test_all_errors_come_in_one_go_and_in_order(lapipe):
    job = """\
§parms: {}
inputs:
  A: in.h5:/A
  B: §absent.h5:/B
  C: in.h5:§/absent
steps:
  product: A §@ A
  called: §slove(A, A)
  cut: (A + 1§
  first: second
  second: §first
  follows: product + called + cut + B + C
output:
  file: out.h5
  save: [follows, first, §folows]
"""
    causes = ["parms", "absent.h5", "/absent", "(3, 4)", "slove", "')'", "cycle", "folows"]
    for said, cause in zip(diagnose(lapipe, job), causes, strict=True):
        assert said.startswith("error") and cause in said
    assert "job.yaml has 8 errors" in lapipe("check", "job.yaml", status=1).stderr


@pytest.mark.parametrize(
    "steps",
    [
        "steps:\n  x: A + §nope",
        "steps:\n  x:     A   +   §nope   # nope",
        'steps:\n  x: "A + §nope"',
        "steps:\n  x: 'A + §nope'",
        "steps:\n  x: 'solve(S, v, assume=''spd'') + §nope'",
        r'steps: {x: "solve(S, v, assume=\"spd\") + §nope"}',
        r'steps: {x: "A +\n §nope"}',
        r'steps: {x: "A + \x41 + \u0041 + §nope"}',
        'steps:\n  x: "A + \\\n    §nope"',
        "steps:\n  x: A +\n    A +\n    §nope",
        "steps:\n  x: >\n    A +\n    §nope",
        "steps:\n  x: >- # A + nope\n    A +\n\n      §nope",
        "steps:\n  x: |\n    A +\n    §nope",
        "steps:\n  x: &nope A + §nope",
        "steps:\n  x:\n    expr: A + §nope",
        "steps: {y: A, x: y + §nope}",
        "steps: {x: {expr: A, after: [§nope]}}",
        "steps: {x: {x-é: ü, expr: §nope}}",
        "steps:\r\n  x: A +\r\n    §nope\r",
        'description: "a\u2028b\u0085c"\nsteps:\n  x: §nope',
        "steps: {x: 1}\nassert:\n  - x < §nope",
    ],
)
def test_the_caret_finds_a_name_in_any_style_of_scalar(lapipe, steps):
    assert_says(lapipe, f"{INPUTS}{steps}\n{OUTPUT}", "unknown name 'nope'")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_places_do_not_depend_on_the_encoding(lapipe, encoding):
    diagnose(lapipe, "{name: é, output: {file: out.h5, save: [§nope]}}\n", encoding=encoding)


@pytest.mark.parametrize(
    ("job", "nearest"),
    [
        (step("§btach"), "batch"),
        (step("§Column"), "column"),
        (step("§cholesy(S)"), "cholesky"),
        (step("solve(S, v, §asume=spd)"), "assume"),
        (step("solve(S, v, assume=§sdp)"), "spd"),
        (step("{§exp: A}"), "expr"),
        ("§ouput: {file: out.h5, save: {x: 1}}\n", "output"),
        ("output: {file: out.h5, §saev: {x: 1}}\n", "save"),
        ("output: {file: out.h5, save: {x: 1}, order: §colum}\n", "column"),
        ("inputs:\n  x: {values: 1, §dtpye: int32}\n" + OUTPUT, "dtype"),
        ("inputs:\n  x: {values: 1, dtype: §flaot32}\n" + OUTPUT, "float32"),
        ("inputs:\n  x: in.h5:§/model/weigths\n" + OUTPUT, "/model/weights"),
        ("params: {stem: in}\ninputs:\n  x: §${stme}.h5:/A\n" + OUTPUT, "stem"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_the_nearest_valid_word_is_offered(lapipe, job, nearest):
    assert_says(lapipe, job, f"did you mean '{nearest}'?")


SHAPES = [
    ("A §@ S", ["(3, 4) and (3, 3)", "'@'"]),
    ("S + S §* A", ["(3, 3) and (3, 4)", "'*'"]),
    ("A §< v", ["(3, 4) and (3,)"]),
    ("§solve(S, A.T)", ["(3, 3) and (4, 3)"]),
    ("solve(§A, v)", ["square", "(3, 4)"]),
    ("A[§3]", ["index 3 is out of range", "(3, 4)"]),
    ("sum(A, axis=§2)", ["no axis 2", "(3, 4)"]),
]
AMBIGUOUS = [
    ("column §- v", ["(3, 1) and (3,) are ambiguous", "y[:, 0]"]),
    ("§solve(batch, S)", ["ambiguous", "b[..., None]", "B[None]"]),
    ("§norm(batch)", ["ambiguous", "axis="]),
    ("0 §< v < 1", ["needs brackets"]),
    ("v > 0 §& (v < 1)", ["needs brackets"]),
    ("sum(A, §0)", ["axis="]),
]
HABITS = [
    ("A§' * v", ["A.T"]),
    ("S §\\ v", ["solve(A, b)"]),
    ("A §.* A", ["A * B"]),
    ("A§./A", ["A / B"]),
    ("A§^2", ["A ** 2"]),
    ("§A(1, 2)", ["A[0, 1]"]),
    ("A(§:, 1)", ["A[:, 0]"]),
    ("v §~= 1", ["!="]),
    ("(v > 0) §&& (v < 1)", ["(a) & (b)"]),
    ("§2v", ["2 * x"]),
    ("§np.linalg.solve(S, v)", ["write just solve"]),
    ("A.§sort()", ["sort(x, ...)"]),
    ("v > 0 §and v < 1", ["&, | and ~"]),
    ("zeros(3, §4)", ["zeros((m, n))"]),
    ("§[1, 2]", ["values: [1, 2]"]),
]
YAML_TRAPS = [
    ("§! (v > 1)", ["as a tag", "~(x > 1)"]),
    ("A[1§: 3]", ["leave out the space", "quotes"]),
    ("§- A", ["leave out the space"]),
    ("0§,5 * A", ["decimal comma"]),
    ("A§\u00a0+ A", ["no-break space"]),
    ("A §\u2212 A", ["typographic minus"]),
    ("A * §${v}", ["bare name"]),
]


@pytest.mark.parametrize(("expression", "phrases"), SHAPES + AMBIGUOUS + HABITS + YAML_TRAPS)
def test_a_wrong_expression_is_explained(lapipe, expression, phrases):
    assert_says(lapipe, step(expression), *phrases)


@pytest.mark.parametrize(
    "expression",
    ["column[:, 0] - v", "solve(batch, S[None])", "norm(batch, axis=-1)", "(0 < v) & (v < 1)"],
)
def test_the_spelling_that_a_hint_offers_is_valid(lapipe, expression):
    assert diagnose(lapipe, step(expression), status=0) == []


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("steps:\n  x: §x + 1", "cycle: x -> x"),
        ("steps:\n  x: a\n  a: 2 * b\n  b: 1 + §x", "cycle: x -> a -> b -> x"),
        ("steps:\n  x: a\n  a: b\n  b: §a", "cycle: a -> b -> a"),
        ("steps:\n  x: {expr: 1, after: [a]}\n  a: §x", "cycle: x -> a -> x"),
        ("params: {x: 1}\nsteps: {§x: 2}", "'x' is already a param, on line 1"),
        ("steps: {x: 1, §pi: 3}", "'pi' has a meaning of its own"),
        ("steps: {x: 1}\nassert: [§x]", "must be one bool"),
        ("steps: {x: 1, unneeded: §nope}", "unknown name 'nope'"),
        ("inputs:\n  x: §absent.h5:/A", "cannot open absent.h5: No such file"),
        ("inputs:\n  x: {file: §absent.h5, dataset: A}", "cannot open absent.h5"),
        ("inputs:\n  x: in.h5:§/zzz", "no dataset /zzz; it holds A, S, batch, column, model"),
        ("inputs:\n  x: {file: in.h5, dataset: §zzz}", "no dataset /zzz"),
        ("inputs:\n  x: §3", "must be FILE:/DATASET"),
        ("inputs:\n  §x: {dataset: x}", "needs 'file' or 'files'"),
        ("inputs:\n  §x: {file: in.h5, values: 1}", "both 'values' and a file"),
        ("inputs:\n  x: {values: [[1, 2], §[3]]}", "does not fit the shape (2, 2)"),
        ("inputs:\n  x: {values: [1, §two]}", "'two' is not a number"),
        ("inputs:\n  x: {values: [§1.5], dtype: int32}", "does not fit in int32"),
        ("inputs:\n  x:\n    values: [[1]]\n    shape: §(1, 1)", "a list, such as [3, 4]"),
        # In the format, but not built.
        ("format: §2\nsteps: {x: 1}", "reads format 1"),
        ("inputs:\n  x: {file: in.h5, dataset: A, missing: §skip}", "is nan or a real number"),
        # YAML.
        ("steps:\n  x: 1\n  §x: 2", "'x' is repeated; it is on line 2 too"),
        ("steps:\n  x:§", "step 'x' is empty"),
        ("steps:\n§\tx: 1", "this is a tab"),
        ("steps:\n§\u00a0\u00a0x: 1", "no-break space"),
        ("steps:\n  x:§\u00a01", "no-break space"),
        ("steps:\n  x:§\u00a01\n  y: 2", "no-break space"),
        ("steps:\n  y: 2\n  x:§\u00a01", "no-break space"),
        ("steps:\n  x: 1\n   y§: 2", "check the indentation"),
        ("steps: {x: 1}\nassert:\n  - x < 3\n    §- x < 2", "indented further"),
        ("steps: {x: eye(2§, §3)}", "put the whole expression in quotes"),
        ("steps: {x: 1, §y:1}", "needs a space after the ':'"),
        ("params:\n  §a:1\nsteps: {x: 1}", "with a space after the ':'"),
        ("params:\n  §a = 1\nsteps: {x: 1}", "write NAME: VALUE"),
        ("params:\n  a: 0,5\nsteps: {x: §a}", "decimal comma"),
        ("inputs:\n  x: {file: $§{DIR}/in.h5, dataset: A}", "quote a value"),
    ],
)
def test_a_wrong_job_is_explained(lapipe, text, phrase):
    assert_says(lapipe, f"{text}\n{OUTPUT}", phrase)


@pytest.mark.parametrize(
    ("job", "phrase"),
    [
        ("§steps: {}\n", "the job needs 'output'"),
        ("output: §{file: out.h5}\n", "'output' needs 'save'"),
        ("output: §{save: {x: 1}}\n", "'output' needs 'file'"),
        ("output: {file: §results/, save: {x: 1}}\n", "is a folder"),
        ("output: {file: out.h5, save: [§1 + 1]}\n", "use a mapping"),
        ("output: {file: out.h5, save: {x: 1, §/x: 2}}\n", "/x is saved twice"),
        ("output: {file: out.h5, save: {x: 1, §x/y: 2}}\n", "inside another saved value"),
        ("output: {file: out.h5, save: {§lapipe/x: 1}}\n", "where lapipe records the run"),
        ("output: {file: out.h5, save: {x: 1}, compress: §zstd}\n", "expected none or gzip"),
        ("output: {file: out.h5, save: {x: 1}}\n§---\nname: b\n", "a second YAML document"),
        ("§```yaml\nname: a\n```\n", "Markdown fence"),
        ("§# nothing\n", "the file is empty"),
    ],
)
def test_a_wrong_output_or_document_is_explained(lapipe, job, phrase):
    assert_says(lapipe, job, phrase)


def test_a_latin_1_byte_is_pointed_at(lapipe):
    (said,) = diagnose(lapipe, "name: caf§é noir\n" + step("1"), encoding="latin-1")
    assert "not UTF-8" in said and "Latin-1" in said


def test_a_no_break_space_is_welcome_in_prose(lapipe):
    job = "# a:\u00a0b\ndescription: 10\u00a0km\nname: 'a:\u00a0b'\n" + step("1")
    assert diagnose(lapipe, job, status=0) == []


def test_a_path_cut_by_a_comment_gets_a_warning(lapipe):
    (said,) = diagnose(lapipe, "output:\n  file: run §#3.h5\n  save: {x: 1}\n", status=0)
    assert said.startswith("warning") and "the path is 'run'" in said


def test_json_has_what_the_text_has(lapipe):
    done = lapipe.check(step("colum + A \\ v") + 'a"b: 1\n', "--format", "json", status=1)
    (report,) = json.loads(done.stdout)
    assert (report["file"], report["ok"], done.stderr) == ("job.yaml", False, "")
    assert report["diagnostics"][0] == {
        "severity": "error",
        "line": 8,
        "column": 16,
        "message": "unexpected '\\'",
        "hint": "write solve(A, b)",
    }
    assert report["diagnostics"][1]["message"] == "unknown key 'a\"b' in the job"


def test_several_jobs_are_all_checked(lapipe):
    jobs = [lapipe.job(step("nope"), "bad.yaml"), "absent.yaml", lapipe.job(step("A"), "good.yaml")]
    stderr = lapipe("check", *jobs, status=1).stderr
    assert "bad.yaml:8:6: error: unknown name" in stderr
    assert "cannot open absent.yaml" in stderr
    assert "good.yaml is valid" in stderr
    reports = json.loads(lapipe("check", *jobs, "--format", "json", status=1).stdout)
    assert [(each["file"], each["ok"]) for each in reports] == list(
        zip(jobs, [False, False, True], strict=True)
    )
    lapipe("check", "good.yaml", "good.yaml")


def test_json_is_whole_when_an_option_suits_only_the_first_job(lapipe):
    output = {"file": "out.h5", "save": {"x": "1"}}
    jobs = [lapipe.job({"params": {name: 1}, "output": output}, f"{name}.yaml") for name in "pq"]
    done = lapipe("check", *jobs, "--set", "p=2", "--format", "json", status=2)
    assert [report["file"] for report in json.loads(done.stdout)] == ["p.yaml"]


def test_data_given_in_place_of_the_job_is_named(lapipe):
    assert "in.h5 is an HDF5 file, not a YAML job" in lapipe("check", "in.h5", status=1).stderr


AWAITED = """\
inputs:
  X: {file: §later.h5, dataset: X, shape: [100, 7], dtype: float32}
steps:
  x: %s
output: {file: out.h5, save: [x]}
"""


def test_a_declared_shape_stands_in_for_a_file_to_come(lapipe):
    (said,) = diagnose(lapipe, AWAITED % "X.T @ X", status=0)
    assert said.startswith("warning") and "declared shape" in said
    job = (AWAITED % "X.T @ X").replace("§", "")
    moved = {task["kind"]: task["bytes"] for task in lapipe.plan(job)["tasks"]}
    assert (moved["read"], moved["write"]) == (100 * 7 * 4, 7 * 7 * 4)
    assert "error: input 'X': cannot open later.h5" in lapipe.run(job, status=1).stderr


def test_a_declared_shape_is_enough_to_find_a_mismatch(lapipe):
    assert_says(lapipe, AWAITED % "X §@ X", "(100, 7) and (100, 7)")


def test_check_loads_no_numerical_library(lapipe):
    def loaded(command):
        done = command(step("solve(S, v)"), env={"LD_DEBUG": "files"})
        return " ".join(re.findall(r"file=(?:\S*/)?(\S+)", done.stderr))

    numerical = r"cuda|cublas|cusolver|nvrtc|blas|lapack"
    assert "hdf5" in loaded(lapipe.check)
    assert not re.search(numerical, loaded(lapipe.check))
    assert re.search(numerical, loaded(lapipe.run))
