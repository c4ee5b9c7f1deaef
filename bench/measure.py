"""How lapipe and the peers are timed."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import BENCHMARKS
from processes import BENCH, Command, Finished, run_process, run_script

REPEATS = 5  # of the arithmetic, with the inputs resident


@dataclass(frozen=True)
class Measurement:
    backend: str
    process_seconds: float
    compute_seconds: float
    peak_bytes: int
    residual: float | None


@dataclass(frozen=True)
class Trial:
    """One job, with the folder and the settings that it is measured with."""

    job: str
    data: Path
    lapipe: Path
    runs: int

    @property
    def input(self) -> Path:
        return self.data / BENCHMARKS[self.job].file

    def output(self, program: str) -> Path:
        return self.data / f"{self.job}.{program}.out.h5"


def prepare(trial: Trial, scale: float) -> None:
    run_script("make_inputs.py", trial.input, str(scale))
    # A job's paths are relative to its own folder.
    shutil.copyfile(BENCH / "jobs" / f"{trial.job}.yaml", trial.data / f"{trial.job}.yaml")


def run_afresh(
    command: Command, output: Path, environment: Mapping[str, str] | None = None
) -> Finished:
    # Freeing a large file takes a while, and is no part of the job.
    output.unlink(missing_ok=True)
    return run_process(command, environment)


def residual_of(trial: Trial, program: str) -> float | None:
    if not BENCHMARKS[trial.job].has_residual:
        return None
    return float(run_script("residual.py", trial.job, trial.input, trial.output(program)))


def summarise(trial: Trial, program: str, warm_report: str, runs: list[Finished]) -> Measurement:
    report = json.loads(warm_report.splitlines()[-1])
    return Measurement(
        backend=report["backend"],
        process_seconds=statistics.median(run.seconds for run in runs),
        compute_seconds=report["compute_seconds"],
        peak_bytes=max(run.peak_bytes for run in runs),
        residual=residual_of(trial, program),
    )


def run_lapipe(
    trial: Trial, *options: str, environment: Mapping[str, str] | None = None
) -> Finished:
    job, output = trial.data / f"{trial.job}.yaml", trial.output("lapipe")
    command: Command = [trial.lapipe, "run", job, "--output", output, "--quiet", *options]
    return run_afresh(command, output, environment)


def measure_lapipe(trial: Trial) -> Measurement:
    run_lapipe(trial, "--no-sync", "--repeat", str(REPEATS))
    warm_report = run_script("read_record.py", trial.output("lapipe"))
    return summarise(
        trial, "lapipe", warm_report, [run_lapipe(trial, "--no-sync") for _ in range(trial.runs)]
    )


def predicted_compute_seconds(trial: Trial) -> float:
    job, output = trial.data / f"{trial.job}.yaml", trial.output("lapipe")
    plan = run_process([trial.lapipe, "plan", job, "--output", output, "--format", "json"])
    return float(json.loads(plan.stdout)["predicted_compute_seconds"])


def measure_peer(trial: Trial, peer: str) -> Measurement:
    output = trial.output(peer)
    command: Command = [sys.executable, "-m", f"peers.with_{peer}", trial.job, trial.input, output]
    warm_report = run_afresh([*command, str(REPEATS)], output).stdout
    return summarise(
        trial, peer, warm_report, [run_afresh(command, output) for _ in range(trial.runs)]
    )


def difference_from_lapipe(trial: Trial, peer: str) -> float:
    results = BENCHMARKS[trial.job].results
    return float(run_script("compare.py", trial.output("lapipe"), trial.output(peer), *results))


def seconds_with_fsync(trial: Trial) -> float:
    return run_lapipe(trial).seconds


def seconds_with_cold_kernels(trial: Trial) -> float:
    with tempfile.TemporaryDirectory() as empty:
        # Recent NVRTC versions keep their results in the driver's cache too.
        caches = {"LAPIPE_CACHE": empty, "CUDA_CACHE_PATH": empty}
        return run_lapipe(trial, "--no-sync", environment=caches).seconds


def seconds_with_cold_kernels_and_input(trial: Trial) -> float:
    with trial.input.open("rb") as file:
        os.fsync(file.fileno())  # dirty pages would stay
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return seconds_with_cold_kernels(trial)
