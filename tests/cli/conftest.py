"""Runs the lapipe binary, named by $LAPIPE, in a temporary folder."""

import collections
import dataclasses
import functools
import json
import os
import subprocess
import textwrap
from pathlib import Path
from unittest import mock

import pytest

# OpenBLAS's threads spin while they wait, on cores that other tests need. So lapipe's go to sleep
# sooner, and NumPy, which h5py loads, gets only one.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
    import h5py

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("LAPIPE", ROOT / "build" / "lapipe")).resolve()


def pytest_collection_modifyitems(items):
    """With $LAPIPE_SAMPLE, as under the sanitizers of CI, a test runs every eighth of its cases."""
    if not os.environ.get("LAPIPE_SAMPLE"):
        return
    counts = collections.Counter()
    kept = []
    for item in items:
        test = (item.path, item.originalname, "cuda" in item.name)
        if counts[test] % 8 == 0:
            kept.append(item)
        counts[test] += 1
    items[:] = kept


@dataclasses.dataclass
class Done:
    status: int
    stdout: str
    stderr: str


class Runner:
    binary = BINARY
    root = ROOT

    def __init__(self, folder, backend, cache):
        self.folder = folder
        self.backend = backend
        self.environment = {**os.environ, "LAPIPE_CACHE": str(cache)}

    def command(self, arguments):
        return [self.binary, *map(str, arguments)]

    def __call__(self, *arguments, status=0, env=None, **options):
        """Runs lapipe with exactly these arguments, and asserts its status unless that is None."""
        process = subprocess.run(
            self.command(arguments),
            cwd=self.folder,
            env={**self.environment, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
            check=False,
            **options,
        )
        assert "Sanitizer" not in process.stderr, process.stderr
        assert "runtime error" not in process.stderr, process.stderr
        assert status is None or process.returncode == status, process.stderr
        return Done(process.returncode, process.stdout, process.stderr)

    def job(self, text, name="job.yaml"):
        """Writes a job, given as indented YAML or as a dict, and gives its name."""
        text = textwrap.dedent(text).lstrip("\n") if isinstance(text, str) else to_yaml(text)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")
        return name

    def data(self, name="in.h5", /, **arrays):
        with h5py.File(self.folder / name, "w") as file:
            for key, array in arrays.items():
                file[key] = array

    def run(self, job, *arguments, **options):
        return self("run", self.job(job), "--backend", self.backend, *arguments, **options)

    def check(self, job, *arguments, **options):
        return self("check", self.job(job), *arguments, **options)

    def plan(self, job, *arguments):
        command = ("plan", self.job(job), "--backend", self.backend, "--format", "json")
        return json.loads(self(*command, *arguments).stdout)

    def results(self, name="out.h5"):
        """The saved datasets, by their paths without the leading slash."""
        found = {}

        def visit(path, item):
            if isinstance(item, h5py.Dataset) and not path.startswith("lapipe/"):
                found[path] = item[()]

        with h5py.File(self.folder / name) as file:
            file.visititems(visit)
        return found

    def formulas(self, steps, **arrays):
        """Writes the arrays, and gives a job that reads them and saves every step."""
        self.data(**arrays)
        job = {"steps": steps, "output": {"file": "out.h5", "save": list(steps)}}
        return {"inputs": {name: f"in.h5:/{name}" for name in arrays}, **job} if arrays else job

    def compute(self, steps, **arrays):
        self.run(self.formulas(steps, **arrays), "--no-sync")
        return self.results()


def to_yaml(job):
    return json.dumps(job, indent=1) + "\n"


@functools.cache
def has_gpu():
    """Whether lapipe finds one. A GPU that is there but unusable fails the tests."""
    if not (BINARY.parent / "lapipe-cuda.so").exists():
        return False
    probe = subprocess.run(
        [BINARY, "plan", "/dev/stdin", "--output", "/nonexistent/out.h5", "--backend", "cuda"],
        input="output: {save: {x: 1}}",
        capture_output=True,
        text=True,
        check=False,
    )
    assert probe.returncode == 0 or "shows no GPU" in probe.stderr, probe.stderr
    return probe.returncode == 0


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return os.environ.get("LAPIPE_CACHE") or tmp_path_factory.mktemp("kernels")


@pytest.fixture
def lapipe(tmp_path, kernel_cache):
    return Runner(tmp_path, "cpu", kernel_cache)


@pytest.fixture
def gpu(tmp_path, kernel_cache):
    if not has_gpu():
        pytest.skip("no GPU")
    return Runner(tmp_path, "cuda", kernel_cache)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """The runner of each backend in turn."""
    return request.getfixturevalue("gpu" if request.param == "cuda" else "lapipe")


@pytest.fixture
def emulator(tmp_path, kernel_cache):
    """Runs the GPU's kernels for batches on the host, and all other tasks on the CPU backend."""
    runner = Runner(tmp_path, "cpu", kernel_cache)
    runner.binary = BINARY.parent / "emulated-gpu" / "lapipe"
    if not runner.binary.exists():
        pytest.skip("no emulator")
    return runner
