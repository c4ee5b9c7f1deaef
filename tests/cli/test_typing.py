"""Jobs as people save and type them give the same result, or a message that names the cause."""

import re

import numpy as np
import pytest
from numpy.testing import assert_equal
from test_check import OUTPUT, arrays, assert_says, diagnose, step  # noqa: F401

EXAMPLES = ["cholesky", "longley", "ridge_sweep"]


def each_line(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text, flags=re.MULTILINE)


def encoded(encoding, mark=""):
    return lambda text: (mark + "# Größe, données\n" + text).encode(encoding)


HARMLESS = {
    "crlf": each_line("\n", "\r\n"),
    "cr": each_line("\n", "\r"),
    "no last line end": str.rstrip,
    "utf-8 with a mark": encoded("utf-8-sig"),
    "utf-16-le": encoded("utf-16-le", "\ufeff"),
    "utf-16-be": encoded("utf-16-be", "\ufeff"),
    "deeper indents": each_line("^ +", r"\g<0>\g<0>"),
    "all indented": each_line("^", " "),
    "trailing blanks": each_line(r"(?<=\S)$", " \t"),
    "blank lines": each_line("\n", "\n  \n"),
    "space before colons": each_line(r"^( *\w+):", r"\1 :"),
    "tab after colons": each_line(r"^( *\w+): ", "\\1:\t"),
    "no space after commas": each_line(", ", ","),
    "document markers": lambda text: f"%YAML 1.2\n---\n{text}...\n",
    "quoted values": each_line(r"^(  \w+: )([^[#\n]+?)( +#.*)?$", r'\1"\2"'),
    "folded values": each_line(r"^(  \w+: )([^[#\n][^#\n]*?)( +#.*)?$", r"\1>\n    \2"),
    "capital exponents": each_line(r"\b1e-", "1.0E-0"),
    "fortran exponents": each_line(r"\b1e-", "1.d-"),
    "bare points": each_line(r"\b0\.(?=\d)", "."),
}

HARMFUL = {
    "latin-1": (encoded("latin-1"), "it may be Latin-1"),
    "utf-16 without a mark": (lambda text: text.encode("utf-16-le"), "without a byte-order mark"),
    "utf-16 cut short": (lambda text: text.encode("utf-16")[:-1], "cut short"),
    "utf-32": (encoded("utf-32"), "UTF-32"),
    "tabs": (each_line("^  ", "\t"), "this is a tab"),
    "no-break indents": (each_line("^  ", "\u00a0\u00a0"), "no-break space"),
    "wide indents": (each_line("^  ", "\u3000"), "full-width space"),
    "no-break after colons": (each_line(": ", ":\u00a0"), "no-break space"),
    "no space after colons": (each_line(r"^(  \w+): ", r"\1:"), "a space after the ':'"),
    "dashes": (each_line(r"(?<=\S) - ", " \u2013 "), "this is a dash"),
    "fenced": (lambda text: f"```yaml\n{text}```\n", "Markdown fence"),
    "end-of-file byte": (lambda text: text + "\x1a", "control character 0x1a"),
    "twice over": (lambda text: text + text, "'steps' is repeated"),
}


def example(lapipe, name):
    text = (lapipe.root / "examples" / "pipelines" / f"{name}.yaml").read_text()
    return re.sub(r"file: \S+", "file: out.h5", text.replace("../data/", "data/"))


def run_saved(lapipe, saved, status=0):
    if not (lapipe.folder / "data").exists():
        (lapipe.folder / "data").symlink_to(lapipe.root / "examples" / "data")
    (lapipe.folder / "out.h5").unlink(missing_ok=True)
    (lapipe.folder / "job.yaml").write_bytes(saved.encode() if isinstance(saved, str) else saved)
    return lapipe("run", "job.yaml", "--backend", "cpu", "--no-sync", status=status)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_one_result_however_it_is_saved(lapipe, name):
    text = example(lapipe, name)
    run_saved(lapipe, text)
    expected = lapipe.results()
    changed = {way: save(text) for way, save in HARMLESS.items() if save(text) != text}
    assert len(changed) >= len(HARMLESS) - 1
    for way, saved in changed.items():
        assert "warning" not in run_saved(lapipe, saved).stderr, way
        assert_equal(lapipe.results(), expected, way)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_damaged_example_is_refused_with_the_cause(lapipe, name):
    for way, (save, cause) in HARMFUL.items():
        assert cause in run_saved(lapipe, save(example(lapipe, name)), status=1).stderr, way


def test_longley_with_decimal_commas_is_refused(lapipe):
    saved = re.sub(r"(?<=\d)\.(?=\d)", ",", example(lapipe, "longley"))
    assert "decimal comma" in run_saved(lapipe, saved, status=1).stderr


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("[0,5]", [0, 5]),
        ("[1,2,3, 4,5,6]", [1, 2, 3, 4, 5, 6]),
        ("[0.5,1, 2,3]", [0.5, 1, 2, 3]),
        ("[1,-2, 3]", [1, -2, 3]),
        ("[[1,2], [3,4]]", [[1, 2], [3, 4]]),
        ("[1,2,\n    3,4]", [1, 2, 3, 4]),
    ],
)
def test_a_comma_that_cannot_be_decimal_separates(lapipe, typed, expected):
    lapipe.run(f"inputs:\n  x: {{values: {typed}}}\n{OUTPUT}")
    assert lapipe.results()["x"].tolist() == expected


@pytest.mark.parametrize("marker", [">", "|", ">+", "|-"])
def test_a_block_scalar_ends_without_its_line_end(lapipe, marker):
    lines = ["params:", "  p: M", "    3", "inputs:", "  v: M", "    in.h5:/v", "output:"]
    lines += ["  file: M", "    out.h5", "", "  save: {x: p * v}", ""]
    lapipe.run("\n".join(lines).replace("M", marker))
    assert_equal(lapipe.results()["x"], np.full(3, 3.0))


@pytest.mark.parametrize(
    ("expression", "phrase"),
    [
        ("§!(v > 1)", "as a tag"),
        ('"A" §+ v', "put all of it in quotes"),
        ("§@A", "put all of it in quotes"),
        ("A§\u202f+ A", "narrow no-break space"),
        ("A§\u200b", "zero-width space"),
        ("A §\u00d7 A", "multiplication sign"),
        ("solve(S, v, assume=§\u201cspd\u201d)", "curly quote"),
        ("S + §\u0410", "not ASCII"),
        ("A§;", "ends with its line"),
        ("A§#note", "a space before its '#'"),
        ("S §%*% v", "A @ B"),
        ("§1_000", "thousands"),
        ("§2i", "imaginary unit is j"),
        ("§NaN", "write nan"),
        ("v[§end]", "the last index is -1"),
        ("§size(A, 1)", "A.shape[0]"),
        ("§np.matmul(S, v)", "A @ B"),
        ("§la.solve(S, v)", "write just solve"),
    ],
)
def test_a_foreign_spelling_is_named(lapipe, expression, phrase):
    assert_says(lapipe, step(expression), phrase)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("inputs:\n  x: {values: [0§,5, 1, 1,5]}", "decimal comma"),
        ("inputs:\n  x: {values: [-1§,5e3, 2]}", "decimal comma"),
        ("inputs:\n  x:\n    values:\n      - §1,5", "decimal comma"),
        ("sweep: {x: [0§,1, 0,2]}", "decimal comma"),
        ("params: {x: 0§,5}", "decimal comma"),
        ("inputs:\n  x: {values: [§1 2 3]}", "a list is written"),
        ("inputs:\n  x: {values: [§\u22121]}", "typographic minus"),
        ("inputs:\n  x: {values: [§1+2i]}", "imaginary unit is j"),
        ("params:\n  p: 1\u00a0\nsteps: {x: §p}", "no-break space"),
        ("params:\n  p: 99999999999999999999\nsteps: {x: §p}", "does not fit in 64 bits"),
        ("steps:\n  y: 1\n  §x:1", "a space after the ':'"),
        ("steps:\n  x = 1\n  y§: 1", "the line above is no key"),
        ("steps:\n§\u2003x: 1", "em space"),
        ("steps: {x: 1}\n§\ufeffname: a", "byte-order mark"),
        ("steps: {x: 1}\nassert:\n  - x < 3\n  §-x < 2", "a space after its '-'"),
        ("steps: {x: 1}\nassert:\n  - x < 3\n    §-\tx", "indented further"),
        ("steps: {x: 1}\nassert:\n  - x < 3 # note\n    §- x < 2", "check the indentation"),
        ("sweep:\n  x:\n    - 1\n      §- 2", "indented further"),
        ('inputs:\n  x: "C:§\\data.h5:/x"', "backslash"),
        ("inputs:\n  x: {file: §~, dataset: A}", "to YAML is empty"),
        ("inputs:\n  x: {file: §null, dataset: A}", "to YAML is empty"),
    ],
)
def test_a_slip_is_named(lapipe, text, phrase):
    assert_says(lapipe, f"{text}\n{OUTPUT}", phrase)


@pytest.mark.parametrize("path", ["run  §#3.h5", "run §# 3.h5", "out.h5  # not run.h5"])
def test_a_comment_that_may_be_part_of_a_path_gets_a_warning(lapipe, path):
    said = diagnose(lapipe, f"output:\n  file: {path}\n  save: {{x: 1}}\n", status=0)
    assert ["the path is 'run'" in each for each in said] == [True] * path.count("§")
