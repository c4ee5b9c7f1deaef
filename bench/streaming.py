#!/usr/bin/env python3
"""Compare `predicted_seconds` with the whole process, for jobs that are streamed under --memory.

A GPU is planned for as in any run. The CPU's rates are first measured, by `lapipe devices --test`
and by a job that only reads a file, so none comes from the jobs that are predicted.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
from measure import run_afresh
from processes import BENCH, Command, run_process

# Each device may hold this share of a job's matrix, divided by their number.
RESIDENT_SHARE = 0.6

# The order of the square matrix A, and the shape of the tall matrix X.
SIZES = {"cpu": (5_000, 100_000, 400), "cuda": (32_000, 1_000_000, 1_000)}

JOBS = {
    "product": ("A", {"r": "sum((A @ A[:, : n // 3]) ** 2, axis=0)"}),
    "lu": ("A", {"r": "solve(A, ones((n, 8)))"}),
    "cholesky": ("A", {"r": "solve(A + A.T + n * eye(n), ones((n, 8)), assume=spd)"}),
    "lstsq": ("X", {"r": "lstsq(X, ones(m))"}),
    "modes": ("X", {"U, s, _": "svd(X)", "r": "sum(U[:, :20] ** 4, axis=0)"}),
}


@dataclass(frozen=True)
class Setup:
    lapipe: Path
    backend: str
    data: Path
    params: dict[str, int]

    def write_job(self, name: str, steps: dict[str, str], matrix: str | None = None) -> Path:
        """It saves its last step."""
        job = {
            "params": self.params,
            "inputs": {matrix: f"{matrix}.h5:/{matrix}"} if matrix else {},
            "steps": steps,
            "output": {"file": f"{name}.h5", "save": list(steps)[-1:]},
        }
        path = self.data / f"{name}.yaml"
        path.write_text(json.dumps(job))
        return path

    def run(self, job: Path, options: Command = ()) -> float:
        command: Command = [self.lapipe, "run", job, "--backend", self.backend, "--no-sync"]
        return run_afresh([*command, *options], job.with_suffix(".h5")).seconds

    def bytes_of(self, matrix: str) -> int:
        return (self.data / f"{matrix}.h5").stat().st_size


def make_inputs(setup: Setup) -> None:
    for matrix, shape in {"A": "(n, n)", "X": "(m, k)"}.items():
        if not (setup.data / f"{matrix}.h5").exists():
            setup.run(setup.write_job(matrix, {matrix: f"rand({shape}, seed=1) - 0.5"}))


def measure_machine(setup: Setup, devices: int) -> Path:
    test: Command = [setup.lapipe, "devices", "--test", "--backend", setup.backend]
    text = run_process([*test, "--devices", ",".join("0" * devices)]).stdout
    job = setup.write_job("read", {"r": "max(X)"}, "X")
    setup.run(job, ["--memory", f"{setup.bytes_of('X') // 4}B"])
    with h5py.File(job.with_suffix(".h5")) as result:
        rate = setup.bytes_of("X") / result["lapipe"].attrs["read_seconds"]
    text = re.sub(r"read: \S+ \S+", f"read: {rate / 1e9:.1f} GB/s", text)
    print(f"```yaml\n{text}```\n")
    path = setup.data / "machine.yaml"
    path.write_text(text)
    return path


def compare(setup: Setup, name: str, devices: int, runs: int) -> str:
    matrix, steps = JOBS[name]
    job = setup.write_job(name, steps, matrix)
    size = setup.bytes_of(matrix)
    options = ["--devices", ",".join("0" * devices), "--host-memory", f"{2 * size}B"]
    options += ["--memory", f"{int(RESIDENT_SHARE * size / devices)}B"]
    plan: Command = [setup.lapipe, "plan", job, "--backend", setup.backend, "--format", "json"]
    predicted = json.loads(run_process([*plan, *options]).stdout)["predicted_seconds"]
    measured = statistics.median(setup.run(job, options) for _ in range(runs))
    return f"| {name} | {devices} | {measured:.2f} | {predicted:.2f} | {predicted / measured:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--backend", choices=SIZES, default="cuda")
    parser.add_argument("--devices", type=int, nargs="+", default=[1], help="how many, on the CPU")
    parser.add_argument("--scale", type=float, default=1, help="of every axis")
    parser.add_argument("--runs", type=int, default=3, help="of which the median counts")
    parser.add_argument("--data", type=Path, help="a folder in which to keep the inputs")
    parser.add_argument("--lapipe", type=Path, default=BENCH.parent / "build" / "lapipe")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"unknown job {min(unknown)}")
    # Each logical device then computes on one core, whatever the others do.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sizes = [round(size * options.scale) for size in SIZES[options.backend]]
    with tempfile.TemporaryDirectory() as temporary:
        data = Path(options.data or temporary).resolve()
        data.mkdir(exist_ok=True)
        params = dict(zip("nmk", sizes, strict=True))
        setup = Setup(options.lapipe.resolve(), options.backend, data, params)
        make_inputs(setup)
        if options.backend == "cpu" and "LAPIPE_RATES" not in os.environ:
            os.environ["LAPIPE_RATES"] = str(measure_machine(setup, max(options.devices)))
        print("| job | devices | measured (s) | predicted (s) | predicted / measured |")
        print("|---|---|---|---|---|")
        for name in options.jobs or JOBS:
            for devices in options.devices:
                print(compare(setup, name, devices, options.runs), flush=True)


if __name__ == "__main__":
    main()
