"""The examples run, the jobs in the manual are valid, and the reference is current."""

import re

import numpy as np
import pytest
from conftest import ROOT

EXAMPLES = sorted(path.name for path in (ROOT / "examples" / "pipelines").glob("*.yaml"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes_its_own_assertions(device, name):
    assert "\nassert:" in (ROOT / "examples" / "pipelines" / name).read_text()
    job = ROOT / "examples" / "pipelines" / name
    done = device("run", job, "--backend", device.backend, "--output", "out.h5")
    assert "warning" not in done.stderr
    assert device.results()


def test_the_readmes_job_gives_numpys_weights(device):
    (job,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    rng = np.random.default_rng(1)
    X = rng.standard_normal((500, 20))
    Y = X @ rng.standard_normal((20, 3))
    device.data("data.h5", X=X, Y=Y)
    device.run(job)
    expected = np.linalg.solve(X.T @ X + 0.1 * np.eye(20), X.T @ Y)
    np.testing.assert_allclose(device.results("ridge.h5")["W"], expected, rtol=0, atol=1e-13)


def test_the_loop_in_the_manual_solves_its_system(device):
    (job,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "loops.md").read_text(), re.DOTALL)
    A, b = np.diag(np.arange(1.0, 9)) + 0.5, np.arange(8.0)
    device.data("data.h5", A=A, b=b)
    device.run(job)
    np.testing.assert_allclose(A @ device.results("cg.h5")["cg/x"], b, rtol=0, atol=1e-9)


def test_the_function_reference_is_what_ops_prints(lapipe):
    printed = lapipe("ops", "--format", "markdown").stdout
    assert (ROOT / "docs" / "functions.md").read_text() == printed
