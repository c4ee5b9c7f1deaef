#!/usr/bin/env python3
"""Time lapipe against the same jobs written with h5py and CuPy, PyTorch, JAX and NumPy.

Makes the inputs, checks that the results agree and prints Markdown tables. The exit status is 1
if a program failed or a result differs.
"""

from __future__ import annotations

import argparse
import importlib.util
import io
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import measure
from benchmarks import BENCHMARKS, FORMULAS
from chart import draw_chart
from floors import floors_of, measure_rates, work_of
from machine import describe_hardware, describe_libraries
from measure import Measurement, Trial
from processes import BENCH, ProcessError, run_process

PEERS = {"cupy": "CuPy", "torch": "PyTorch", "jax": "JAX", "numpy": "NumPy"}
EXPERT = "cupy_io"  # reads and writes on threads, through pinned buffers
PEERS[EXPERT] = "CuPy, expert I/O"

# Below this scale, NumPy does even the jobs that need a GPU in seconds.
CPU_SCALE = 0.25

# The one that empties the page cache comes last.
COLD_RUNS: dict[str, Callable[[Trial], float]] = {
    "warm, with fsync (s)": measure.seconds_with_fsync,
    "empty kernel cache (s)": measure.seconds_with_cold_kernels,
    "and input not in page cache (s)": measure.seconds_with_cold_kernels_and_input,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"default: {' '.join(BENCHMARKS)}")
    add("--peers", help=f"some of {','.join(PEERS)}, or none; default: all that are installed")
    add("--runs", type=int, default=3, metavar="N", help="timed runs of each program; default: 3")
    add("--scale", type=float, default=1.0, metavar="F", help="multiply the long axes by this")
    add("--data", type=Path, default=BENCH / "data", metavar="DIR", help="default: bench/data")
    add(
        "--lapipe",
        type=Path,
        default=BENCH.parent / "build" / "lapipe",
        metavar="PATH",
        help="default: build/lapipe",
    )
    add("--no-cold", action="store_true", help="skip lapipe's runs with fsync and cold caches")
    add("--chart", type=Path, metavar="FILE", help="also draw the times, as SVG")
    arguments = parser.parse_args()

    for job in arguments.jobs:
        if job not in BENCHMARKS:
            parser.error(f"unknown job '{job}'; choose from {', '.join(BENCHMARKS)}")
    if arguments.peers is not None:
        arguments.peers = [] if arguments.peers == "none" else arguments.peers.split(",")
        for peer in arguments.peers:
            if peer not in PEERS:
                parser.error(f"unknown peer '{peer}'; choose from {', '.join(PEERS)}, or none")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if not arguments.lapipe.is_file():
        parser.error(f"{arguments.lapipe} does not exist; build it, or give --lapipe")
    if not is_installed("h5py"):
        parser.error(f"{sys.executable} has no h5py, which makes and compares the files")
    return arguments


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def choose_peers(jobs: list[str], named: list[str] | None, scale: float) -> dict[str, list[str]]:
    """Return the peers of each job, and print a note on any that is left out."""
    wanted = list(PEERS) if named is None else named
    installed = [peer for peer in wanted if is_installed(peer.split("_")[0])]
    for peer in wanted:
        if peer not in installed:
            print(f"- {PEERS[peer]} is not installed: skipped.")
    chosen = {job: list(installed) for job in jobs}
    for job, peers in chosen.items():
        if named is None and BENCHMARKS[job].needs_gpu and scale > CPU_SCALE:
            peers.remove("numpy")
            print(f"- NumPy would take minutes on {job}: left out unless --peers names it.")
        if not peers:
            print(f"- No peer runs {job}, so its result is not checked.")
    return chosen


def print_heading(lapipe: Path, runs: int, scale: float) -> None:
    version = run_process([lapipe, "--version"]).stdout.splitlines()[0]
    print(f"## {describe_hardware()}\n")
    print(f"{version}, {describe_libraries({*PEERS, 'h5py', 'scipy'})}\n")
    print(f"- Whole process: start to exit, median of {runs}; page cache and kernel caches warm.")
    print("- The peers do not fsync, so lapipe runs with `--no-sync`.")
    print(f"- Arithmetic: median of {measure.REPEATS} repeats with the inputs resident.")
    print("- Difference: from lapipe's result, relative, in the Frobenius norm.")
    print("- Residual: of the equations that the result solves, relative; see residual.py.")
    print("- The best plain script is chosen in each column; above 1, lapipe is better.")
    if scale != 1:
        print(f"- Sizes are scaled by {scale:g}.")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def print_table_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def figures(measured: Measurement) -> tuple[float, float, float]:
    return measured.process_seconds, measured.compute_seconds, measured.peak_bytes / 2**20


def print_measurement(job: str, program: str, measured: Measurement, difference: str) -> None:
    process, compute, memory = figures(measured)
    residual = "" if measured.residual is None else f"{measured.residual:.1e}"
    cells = f"{process:.3f}", f"{compute:.4g}", f"{memory:.0f}", residual, difference
    print_row(job, f"{program} ({measured.backend})", *cells)


def print_ratios(job: str, title: str, lapipe: Measurement, peers: list[Measurement]) -> None:
    best = [min(column) for column in zip(*map(figures, peers), strict=True)]
    ratios = [f"**{peer / own:.2f}x**" for peer, own in zip(best, figures(lapipe), strict=True)]
    print_row(job, f"**{title} / lapipe**", *ratios, "", "")


def print_failure(job: str, program: str, error: ProcessError) -> None:
    print_row(job, program, "FAILED", "", "", "", "")
    print(error, file=sys.stderr)


def run_peer(trial: Trial, peer: str, compare: bool) -> Measurement | None:
    """Print a peer's row. Return its figures, unless it failed or disagrees with lapipe."""
    try:
        measured = measure.measure_peer(trial, peer)
        difference = measure.difference_from_lapipe(trial, peer) if compare else None
    except ProcessError as error:
        print_failure(trial.job, PEERS[peer], error)
        return None
    finally:
        trial.output(peer).unlink(missing_ok=True)
    if difference is None:
        print_measurement(trial.job, PEERS[peer], measured, "not checked")
        return measured
    tolerance = BENCHMARKS[trial.job].tolerance
    agrees = difference <= tolerance
    verdict = "" if agrees else f" DIFFERS: the tolerance is {tolerance:g}"
    print_measurement(trial.job, PEERS[peer], measured, f"{difference:.1e}{verdict}")
    return measured if agrees else None


def run_warm(trial: Trial, peers: list[str]) -> dict[str, Measurement]:
    """Print the rows of one job, and return the figures of each program that ran and agreed."""
    lapipe = None
    try:
        lapipe = measure.measure_lapipe(trial)
        print_measurement(trial.job, "lapipe", lapipe, "")
    except ProcessError as error:
        print_failure(trial.job, "lapipe", error)
    outcomes = {peer: run_peer(trial, peer, compare=lapipe is not None) for peer in peers}
    trial.output("lapipe").unlink(missing_ok=True)
    agreeing = {peer: measured for peer, measured in outcomes.items() if measured is not None}
    if lapipe is None:
        return agreeing
    if plain := [measured for peer, measured in agreeing.items() if peer != EXPERT]:
        print_ratios(trial.job, "best plain script", lapipe, plain)
    if EXPERT in agreeing:
        print_ratios(trial.job, "expert's script", lapipe, [agreeing[EXPERT]])
    return {"lapipe": lapipe, **agreeing}


def print_formula_leads(measured: dict[str, dict[str, Measurement]]) -> None:
    jobs = [measured.get(job, {}) for job in FORMULAS]
    for peer, name in PEERS.items():
        if all(peer in job and "lapipe" in job for job in jobs):
            ratios = [job[peer].compute_seconds / job["lapipe"].compute_seconds for job in jobs]
            lead = statistics.geometric_mean(ratios)
            print(f"\nArithmetic of the formulas, {name} / lapipe, geometric mean: **{lead:.2f}x**")


def print_predictions(trials: list[Trial], measured: dict[str, dict[str, Measurement]]) -> None:
    print("\nlapipe's arithmetic, as `lapipe plan` predicts it, with all iterations of a loop:")
    print_table_head("job", "predicted (s)", "predicted / measured")
    for trial in trials:
        if lapipe := measured[trial.job].get("lapipe"):
            predicted = measure.predicted_compute_seconds(trial)
            print_row(trial.job, f"{predicted:.4g}", f"{predicted / lapipe.compute_seconds:.2f}")


def write_chart(path: Path, measured: dict[str, dict[str, Measurement]]) -> None:
    named = {
        job: {PEERS.get(program, program): own for program, own in programs.items()}
        for job, programs in measured.items()
    }
    path.write_text(draw_chart(describe_hardware(), named))


def print_floors(lapipe: dict[str, Measurement], data: Path, scale: float) -> None:
    backend = next(iter(lapipe.values())).backend
    if backend == "cuda" and not is_installed("cupy"):
        print("\nCuPy is not installed, so the machine's floors are not measured.")
        return
    rates = measure_rates(backend, data, scale)
    print(
        f"\nA process that only starts the device takes {rates.start_seconds:.3f} s. A product "
        f"runs at {rates.product / 1e12:.3g} Tflop/s, a copy at {rates.copy / 1e9:.0f} GB/s, an "
        f"upload at {rates.upload / 1e9:.3g} GB/s and writing at {rates.write / 1e9:.3g} GB/s. So:"
    )
    print_table_head("job", "floor of the whole process (s)", "floor of the arithmetic (s)")
    for job in lapipe:
        whole, arithmetic = floors_of(job, scale, rates)
        print_row(job, f"{whole:.3f}", "" if arithmetic is None else f"{arithmetic:.3g}")
    for job, measured in lapipe.items():
        if BENCHMARKS[job].bound_by_memory:
            _, read, written = work_of(job, scale)
            own = (read + written) / measured.compute_seconds
            print(f"\n{job} moves {own / 1e9:.0f} GB/s: **{own / rates.copy:.0%}** of a copy.")


def run_cold(trial: Trial) -> bool:
    """Print one job's row of cold times, and return whether lapipe ran."""
    try:
        # Another job's cold run may have dropped an input file that the two share.
        measure.run_lapipe(trial, "--no-sync")
        print_row(trial.job, *(f"{seconds(trial):.3f}" for seconds in COLD_RUNS.values()))
    except ProcessError as error:
        print_row(trial.job, *["FAILED"] * len(COLD_RUNS))
        print(error, file=sys.stderr)
        return False
    finally:
        trial.output("lapipe").unlink(missing_ok=True)
    return True


def main() -> int:
    arguments = parse_arguments()
    jobs = arguments.jobs or list(BENCHMARKS)
    data, lapipe = arguments.data.resolve(), arguments.lapipe.resolve()
    data.mkdir(parents=True, exist_ok=True)
    trials = [Trial(job, data, lapipe, arguments.runs) for job in jobs]

    print_heading(lapipe, arguments.runs, arguments.scale)
    peers = choose_peers(jobs, arguments.peers, arguments.scale)
    print_table_head(
        "job",
        "program",
        "whole process (s)",
        "arithmetic (s)",
        "host memory (MiB)",
        "residual",
        "difference",
    )
    measured = {}
    for trial in trials:
        measure.prepare(trial, arguments.scale)
        measured[trial.job] = run_warm(trial, peers[trial.job])
    passed = all(len(measured[job]) == 1 + len(peers[job]) for job in jobs)
    if arguments.chart:
        write_chart(arguments.chart, measured)
    print_formula_leads(measured)
    print_predictions(trials, measured)
    if own := {job: each["lapipe"] for job, each in measured.items() if "lapipe" in each}:
        print_floors(own, data, arguments.scale)
    if not arguments.no_cold:
        print("\nlapipe as a whole process, one run each; only the first column has fsync:")
        print_table_head("job", *COLD_RUNS)
        for trial in trials:
            passed &= run_cold(trial)
    return 0 if passed else 1


if __name__ == "__main__":
    # Each row shows as soon as it is measured, even through a pipe.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        sys.exit(main())
    except (ProcessError, OSError) as failure:
        sys.exit(str(failure))
