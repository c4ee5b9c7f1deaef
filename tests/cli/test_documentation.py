"""The examples run, so does what the manual shows, and the reference is current."""

import os
import re
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from conftest import ROOT

EXAMPLES = sorted(path.name for path in (ROOT / "examples" / "pipelines").glob("*.yaml"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/**/README.md")]


def blocks(page, language="yaml"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes_its_own_assertions(device, name):
    assert "\nassert:" in (ROOT / "examples" / "pipelines" / name).read_text()
    job = ROOT / "examples" / "pipelines" / name
    done = device("run", job, "--backend", device.backend, "--output", "out.h5")
    assert "warning" not in done.stderr
    assert device.results()


def test_the_readmes_job_gives_numpys_weights(device):
    (job,) = blocks("README.md")
    rng = np.random.default_rng(1)
    X = rng.standard_normal((500, 20))
    Y = X @ rng.standard_normal((20, 3))
    device.data("data.h5", X=X, Y=Y)
    device.run(job)
    expected = np.linalg.solve(X.T @ X + 0.1 * np.eye(20), X.T @ Y)
    np.testing.assert_allclose(device.results("ridge.h5")["W"], expected, rtol=0, atol=1e-13)


def test_the_loop_in_the_manual_solves_its_system(device):
    (job,) = blocks("docs/loops.md")
    A, b = np.diag(np.arange(1.0, 9)) + 0.5, np.arange(8.0)
    device.data("data.h5", A=A, b=b)
    device.run(job)
    np.testing.assert_allclose(A @ device.results("cg.h5")["cg/x"], b, rtol=0, atol=1e-9)


def test_the_tutorial_prints_what_it_shows(device):
    shutil.copy(ROOT / "examples" / "data" / "digits.h5", device.folder)
    for job in blocks("docs/tutorial.md"):
        device.job(job, name=job.split()[1])
    transcript = "".join(blocks("docs/tutorial.md", "console"))
    commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", transcript, re.MULTILINE)
    assert len(commands) == transcript.count("$ ")
    for command, shown in commands:
        printed = subprocess.run(
            ["bash", "-c", command.replace(" --quiet", f" --quiet --backend {device.backend}")],
            cwd=device.folder,
            env={**device.environment, "PATH": f"{device.binary.parent}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check="slip" not in command,
        ).stdout
        pattern = ".*".join(map(re.escape, shown.split("...\n")))
        assert re.fullmatch(pattern, printed, re.DOTALL), (command, printed)


def test_the_sweep_in_the_manual_fits_each_file(device):
    rng = np.random.default_rng(2)
    (device.folder / "runs").mkdir()
    expected = []
    for name in "ab":
        X, y = rng.standard_normal((40, 5)), rng.standard_normal(40)
        device.data(f"runs/{name}.h5", X=X, y=y)
        expected += [
            np.linalg.solve(X.T @ X + penalty * np.eye(5), X.T @ y)
            for penalty in np.logspace(-3, 1, 50)
        ]
    device.run(blocks("docs/sweeps.md")[0])
    np.testing.assert_allclose(device.results("ridge.h5")["W"], expected, rtol=0, atol=1e-13)


def test_the_parts_of_the_job_file_in_the_manual_make_a_job(lapipe):
    X = np.random.default_rng(3).standard_normal((30, 2))
    lapipe.data("run007.h5", X=X, y=X @ [2, 3])
    lapipe.run("".join(blocks("docs/job-file.md")))
    results = lapipe.results("fit.h5")
    np.testing.assert_allclose(results["fit/beta"], [2, 3], rtol=0, atol=1e-13)
    np.testing.assert_allclose(results["prediction"], [5, 8], rtol=0, atol=1e-13)


def test_the_input_in_the_manual_replaces_missing_values(lapipe):
    with h5py.File(lapipe.folder / "ocean.nc", "w") as file:
        file["sst"] = [1.0, 7.0, -9.0]
        file["sst"].attrs["_FillValue"] = -9.0
    lapipe.run(blocks("docs/inputs.md")[-1] + "output: {file: out.h5, save: [sst]}")
    np.testing.assert_equal(lapipe.results(), {"sst": [1, 7, np.nan]})


def test_the_manual_joins_files_and_reads_attributes(lapipe):
    for n in range(2):
        lapipe.data(f"sst.{n}.nc", sst=[n, n])
        np.save(lapipe.folder / f"snap_{n}.npy", n)
        with h5py.File(lapipe.folder / f"snap_{n}.h5", "w") as file:
            file.attrs["dt"] = 0.5
            file.create_dataset("u", data=0).attrs["time"] = n
    expected = [{"sst": [0, 0, 1, 1], "Q": [0, 1]}, {"dt": 0.5, "times": [0, 1]}]
    for inputs, saved in zip(blocks("docs/inputs.md")[:2], expected, strict=True):
        lapipe.run(inputs + f"output: {{file: out.h5, save: [{', '.join(saved)}]}}")
        np.testing.assert_equal(lapipe.results(), saved)


def test_the_nodes_in_the_manual_are_a_machine(lapipe):
    machine = lapipe.job(blocks("docs/mpi.md")[0], name="nodes.yaml")
    job = lapipe.job({"output": {"file": "out.h5", "save": {"x": "1"}}})
    assert (
        "8 devices"
        in lapipe("plan", job, "--machine", machine, "--devices", "0,1,2,3,4,5,6,7").stdout
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_function_reference_is_what_ops_prints(lapipe):
    printed = lapipe("ops", "--format", "markdown").stdout
    assert (ROOT / "docs" / "functions.md").read_text() == printed
