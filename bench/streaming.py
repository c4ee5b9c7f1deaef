#!/usr/bin/env python3
"""Compare `predicted_seconds` with the whole process, for jobs that are streamed under --memory.

The rate of reading is first measured by a job that does nothing else, and a CPU's other rates by
`lapipe devices --test`, so none comes from the jobs that are predicted. A GPU has those of any run.
If LAPIPE_RATES is set already, nothing is measured.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
from measure import run_afresh
from processes import BENCH, Command, run_process

# The devices together may hold this share of a job's matrix.
RESIDENT_SHARE = 0.6

# A is n x n. It is made in the job, and so is spilled. X is m x k, and is read from a file.
SIZES = {"cpu": (5_000, 100_000, 400), "cuda": (54_000, 800_000, 900)}
SQUARE = "rand((n, n), seed=1) - 0.5"
DEFINITE = "1 / (1 + abs(arange(n)[:, None] - arange(n))) + eye(n)"

JOBS = {
    "square_product": {"A": SQUARE, "r": "norm(A @ rand((n, n // 6), seed=2))"},
    "tall_product": {"r": "sum((X @ rand((k, n // 5), seed=2)) ** 2, axis=0)"},
    "lu": {"A": SQUARE, "r": "solve(A, ones((n, 8)))"},
    "cholesky": {"A": DEFINITE, "r": "solve(A, ones((n, 8)), assume=spd)"},
    "lstsq": {"r": "lstsq(X, ones(m))"},
    "modes": {"U, s, _": "svd(X)", "r": "sum(U[:, :20] ** 4, axis=0)"},
}


@dataclass(frozen=True)
class Setup:
    lapipe: Path
    backend: str
    data: Path
    params: dict[str, int]

    def write_job(self, name: str, steps: dict[str, str]) -> Path:
        """It reads X unless it makes a matrix, and saves its last step."""
        job = {
            "params": self.params,
            "inputs": {} if {"A", "X"} & set(steps) else {"X": "X.h5:/X"},
            "steps": steps,
            "output": {"file": f"{name}.h5", "save": list(steps)[-1:]},
        }
        path = self.data / f"{name}.yaml"
        path.write_text(json.dumps(job))
        return path

    def run(self, job: Path, options: Command = ()) -> float:
        command: Command = [self.lapipe, "run", job, "--backend", self.backend, "--no-sync"]
        return run_afresh([*command, *options], job.with_suffix(".h5")).seconds

    def matrix_bytes(self, steps: dict[str, str]) -> int:
        rows, columns = "nn" if "A" in steps else "mk"
        return 8 * self.params[rows] * self.params[columns]


def measure_read_rate(setup: Setup) -> float:
    steps = {"r": "max(X)"}
    job = setup.write_job("read", steps)
    setup.run(job, ["--memory", f"{setup.matrix_bytes(steps) // 4}B"])
    with h5py.File(job.with_suffix(".h5")) as result:
        return setup.matrix_bytes(steps) / float(result["lapipe"].attrs["read_seconds"])


def measure_rates(setup: Setup) -> Path:
    text = f"files:\n  read: {measure_read_rate(setup) / 1e9:.1f} GB/s\n"
    if setup.backend == "cpu":
        # A logical device has one core.
        core = str(min(os.sched_getaffinity(0)))
        test: Command = [setup.lapipe, "devices", "--test", "--backend", "cpu", "--devices", "0,0"]
        tested = run_process(["taskset", "--cpu-list", core, *test]).stdout
        text = tested[: tested.index("files:")] + text
    print(f"```yaml\n{text}```\n")
    path = setup.data / "rates.yaml"
    path.write_text(text)
    return path


def compare(setup: Setup, name: str, devices: int, runs: int) -> str:
    job = setup.write_job(name, JOBS[name])
    size = setup.matrix_bytes(JOBS[name])
    options = ["--devices", ",".join("0" * devices), "--host-memory", f"{3 * size // 2}B"]
    options += ["--memory", f"{int(RESIDENT_SHARE * size / devices)}B"]
    plan: Command = [setup.lapipe, "plan", job, "--backend", setup.backend, "--format", "json"]
    predicted = json.loads(run_process([*plan, *options]).stdout)["predicted_seconds"]
    measured = statistics.median(setup.run(job, options) for _ in range(runs))
    return f"| {name} | {devices} | {measured:.2f} | {predicted:.2f} | {predicted / measured:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--backend", choices=SIZES, default="cuda")
    parser.add_argument("--devices", default="1", help="how many, on the CPU, such as 1,2,4")
    parser.add_argument("--scale", type=float, default=1, help="of every axis")
    parser.add_argument("--runs", type=int, default=3, help="of which the median counts")
    parser.add_argument("--data", type=Path, help="a folder in which to keep the input")
    parser.add_argument("--lapipe", type=Path, default=BENCH.parent / "build" / "lapipe")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"unknown job {min(unknown)}")
    # Logical devices then compute side by side, each on one core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sizes = [round(size * options.scale) for size in SIZES[options.backend]]
    with tempfile.TemporaryDirectory() as temporary:
        data = Path(options.data or temporary).resolve()
        data.mkdir(exist_ok=True)
        params = dict(zip("nmk", sizes, strict=True))
        setup = Setup(options.lapipe.resolve(), options.backend, data, params)
        if not (data / "X.h5").exists():
            setup.run(setup.write_job("X", {"X": "rand((m, k), seed=1) - 0.5"}))
        if "LAPIPE_RATES" not in os.environ:
            os.environ["LAPIPE_RATES"] = str(measure_rates(setup))
        print("| job | devices | measured (s) | predicted (s) | predicted / measured |")
        print("|---|---|---|---|---|")
        for name in options.jobs or JOBS:
            for devices in map(int, options.devices.split(",")):
                print(compare(setup, name, devices, options.runs), flush=True)


if __name__ == "__main__":
    main()
