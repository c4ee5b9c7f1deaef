#!/usr/bin/env python3
"""Compare `predicted_compute_seconds` with the measured arithmetic, for jobs at several sizes."""

from __future__ import annotations

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import h5py
from benchmarks import BENCHMARKS, Shape
from make_inputs import write_contiguous
from measure import REPEATS, Trial, predicted_compute_seconds, run_lapipe
from processes import BENCH, run_script

# The shapes of each job's inputs.
SIZES: dict[str, list[tuple[Shape, ...]]] = {
    "ridge": [
        ((rows, columns), (rows, 8))
        for rows, columns in [(65_536, 512), (2_000_000, 100), (200_000, 1_500), (50_000, 4_096)]
    ],
    "gemm": [((n, n), (n, n)) for n in (1_000, 3_000, 8_192)],
    "lu": [((n, n), (n, columns)) for n, columns in [(1_000, 256), (4_096, 1), (10_000, 2_000)]],
    "gp": [((n, 16), (n,)) for n in (2_000, 8_192, 20_000, 45_000)],
    "batch": [
        ((members, n, n), (members, n, 1))
        for members, n in [
            (4_000_000, 4),
            (1_000_000, 12),
            (2_000_000, 8),
            (100_000, 16),
            (300_000, 24),
            (200_000, 32),
        ]
    ],
}


def compare(trial: Trial, shapes: tuple[Shape, ...]) -> str:
    shutil.copy(BENCH / "jobs" / f"{trial.job}.yaml", trial.data)
    with h5py.File(trial.input, "w") as file:
        for seed, (source, shape) in enumerate(
            zip(BENCHMARKS[trial.job].inputs, shapes, strict=True)
        ):
            write_contiguous(file, source, shape, seed)
    run_lapipe(trial, "--no-sync", "--repeat", str(REPEATS))
    measured = json.loads(run_script("read_record.py", trial.output("lapipe")))["compute_seconds"]
    predicted = predicted_compute_seconds(trial)
    sizes = ", ".join(" x ".join(f"{size:,}" for size in shape) for shape in shapes)
    return f"| {trial.job} | {sizes} | {measured * 1e3:.3g} | {predicted / measured:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(SIZES)}")
    parser.add_argument("--lapipe", type=Path, default=BENCH.parent / "build" / "lapipe")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(SIZES):
        parser.error(f"unknown job {min(unknown)}")
    print("| job | inputs | measured (ms) | predicted / measured |\n|---|---|---|---|")
    for job in options.jobs or SIZES:
        for shapes in SIZES[job]:
            with tempfile.TemporaryDirectory() as folder:
                trial = Trial(job, Path(folder), options.lapipe.resolve(), runs=1)
                print(compare(trial, shapes), flush=True)


if __name__ == "__main__":
    main()
