"""The manual page and the completion that the build makes are true of the program."""

import re
import subprocess
import textwrap

import numpy as np
import pytest
import ranks
from conftest import BINARY, ROOT

PAGE = BINARY.parent / "packaging" / "lapipe.1"
COMPLETION = BINARY.parent / "packaging" / "lapipe.bash"


@pytest.fixture(scope="module")
def page():
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", PAGE]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def section(page, name):
    return re.search(rf"^{name}\n(.*?)^\S", page, re.DOTALL | re.MULTILINE)[1]


def test_the_page_says_what_help_does(lapipe, page):
    rows = re.findall(r"^  (?:lapipe )?(.*)", lapipe("--help").stdout, re.MULTILINE)
    assert len(rows) > 25
    for row in rows:
        assert " ".join(row.split()) in " ".join(page.split())
    assert lapipe("--version").stdout.strip() in page


def test_the_page_has_the_manuals_statuses_and_variables(page):
    manual = (ROOT / "docs" / "commands.md").read_text()
    statuses = re.findall(r"^ {7}(\d+) ", section(page, "EXIT STATUS"), re.MULTILINE)
    assert statuses == re.findall(r"^\| (\d+) \|", manual, re.MULTILINE)
    variables = re.findall(r"^ {7}(\w+)$", section(page, "ENVIRONMENT"), re.MULTILINE)
    assert variables
    assert all(f"`{variable}`" in manual for variable in variables)


def test_the_pages_example_runs(lapipe, page):
    _, job, _, commands = section(page, "EXAMPLES").strip().split("\n\n")
    lapipe.job(job)
    lapipe.data("data.h5", X=np.eye(3), Y=np.ones(3))
    for command in textwrap.dedent(commands).splitlines():
        lapipe(*command.split()[1:])
    np.testing.assert_allclose(lapipe.results("ridge.h5")["W"], [0.5] * 3, rtol=1e-15)


def complete(lapipe, line):
    """What a tab at the end of the line offers. Words are split as bash does."""
    words = re.findall(r"[=:]|[^ =:]+", line) + [""] * (line == "" or line.endswith(" "))
    script = """
        set -u
        source "$0"
        COMP_WORDS=(lapipe "$@") COMP_CWORD=$# last=${*: -1}
        _lapipe lapipe "${last#=}"
        for word in "${COMPREPLY[@]}"; do echo "$word"; done"""
    command = ["bash", "-c", script, COMPLETION, *words]
    done = subprocess.run(command, cwd=lapipe.folder, capture_output=True, text=True, check=True)
    assert not done.stderr
    return sorted(done.stdout.splitlines())


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("r", ["report", "run"]),
        ("run ", ["a job.yaml", "b.yml", "runs"]),
        ("run --force b", ["b.yml"]),
        ("run b.yml --check", ["--checkpoint", "--checkpoint-every"]),
        ("run --backend c", ["cpu", "cuda"]),
        ("run --backend=", ["auto", "cpu", "cuda"]),
        ("run --backend=cp", ["cpu"]),
        ("run --scratch ", ["runs"]),
        ("run --output d", ["data.h5"]),
        ("run --input X=d", ["data.h5"]),
        ("run --input X=data.h5:/", []),
        ("run --memory ", []),
        ("plan --machine h100x8", ["h100x8"]),
        ("plan --dump pr", ["predict", "prune"]),
        ("report --format ", ["html", "text", "trace"]),
        ("inspect ", ["a job.yaml", "b.yml", "data.h5", "runs"]),
        ("ops cho", ["cho_solve", "cholesky"]),
        ("nonsense ", []),
    ],
)
def test_completion(lapipe, line, offered):
    (lapipe.folder / "runs").mkdir()
    for name in ("a job.yaml", "b.yml", "data.h5"):
        (lapipe.folder / name).touch()
    assert complete(lapipe, line) == offered


def test_an_unknown_pass_gets_the_whole_list(lapipe):
    passes = complete(lapipe, "plan --dump ")
    message = lapipe("plan", "job.yaml", "--dump", "x", status=2).stderr
    assert set(passes) <= set(message.replace(",", " ").split())


@pytest.mark.parametrize("command", ["plan", "merge", "devices"])
def test_completion_offers_the_options_that_a_command_takes(lapipe, command):
    options = re.findall(r"^  (--\S+)", lapipe("--help").stdout, re.MULTILINE)
    lapipe.environment |= ranks.SETTINGS
    refusals = {name: lapipe(command, name, "?", status=None).stderr for name in options}
    taken = [name for name in options if "is not an option of" not in refusals[name]]
    assert complete(lapipe, f"{command} --") == sorted([*taken, "--help"])
