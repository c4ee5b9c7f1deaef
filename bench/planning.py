#!/usr/bin/env python3
"""Measure the CPU time and the memory of `check` and `plan` on jobs of many steps.

The jobs declare the shapes of their inputs, so no data are needed, and no GPU.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from processes import BENCH, ProcessError, run_process


@dataclass(frozen=True)
class Kind:
    step: str  # with {last} for the step before, and {i} for its own number
    size: int = 256
    saves_all: bool = False
    counts: tuple[int, int] = (10_000, 100_000)


# For steps that become so many tasks each that 100,000 would take tens of GiB.
FEWER = (1_000, 10_000)


KINDS = {
    "elementwise": Kind("sin({last}) + B"),
    "products": Kind("tanh({last} @ A)"),
    "product-chain": Kind("{last} @ A"),
    "sum-chain": Kind("{last} + A @ B * {i}"),
    "reductions": Kind("{last} / norm({last})"),
    "functions": Kind("layer({last})"),
    "independent": Kind("(A + {i}) @ B", saves_all=True),
    "solves": Kind("solve({last} + A, B)", counts=FEWER),
    "loops": Kind("{{loop: {{count: 9, start: {{x: {last}}}, next: {{x: A @ x}}}}}}", counts=FEWER),
    "split": Kind("tanh({last} @ A)", size=16384, counts=FEWER),
}

COMMANDS = {
    "check": ["check"],
    "plan": ["plan", "--machine", "h100x1"],
    "plan for 8 GPUs": ["plan", "--machine", "h100x8"],
}


def job_text(kind: Kind, count: int) -> str:
    suffix = ".x" if "loop" in kind.step else ""
    names = ["B", *(f"s{i}{suffix}" for i in range(1, count + 1))]
    shape = [kind.size, kind.size]
    lines = [
        "inputs:",
        *(f"  {name}: {{file: absent.h5, dataset: {name}, shape: {shape}}}" for name in "AB"),
        "functions:",
        "  layer(x): maximum(x @ A + B, 0)",
        "steps:",
        *(f"  s{i}: {kind.step.format(last=names[i - 1], i=i)}" for i in range(1, count + 1)),
        "output:",
        "  file: out.h5",
        "  save:",
        *(f"    - {name}" for name in (names[1:] if kind.saves_all else names[-1:])),
    ]
    return "\n".join(lines) + "\n"


def measure(command: list[str | Path], runs: int) -> str:
    try:
        best = min((run_process(command) for _ in range(runs)), key=lambda run: run.cpu_seconds)
    except ProcessError as error:
        return str(error).splitlines()[-1]
    return f"{best.cpu_seconds:.2f} s, {best.peak_bytes >> 20} MiB"


def comma_list(item: Callable[[str], object]) -> Callable[[str], list[object]]:
    return lambda text: [item(word) for word in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"of {', '.join(KINDS)}")
    parser.add_argument("--steps", type=comma_list(int), help="instead of each kind's own")
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    parser.add_argument("--lapipe", type=Path, default=BENCH.parent / "build" / "lapipe")
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"unknown kind {min(unknown)}")
    print(f"| job | steps | {' | '.join(COMMANDS)} |\n|{'---|' * (len(COMMANDS) + 2)}")
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "job.yaml"
        for name in options.kinds or KINDS:
            for count in options.steps or KINDS[name].counts:
                job.write_text(job_text(KINDS[name], count))
                cells = [
                    measure([options.lapipe.resolve(), *words, job], options.runs)
                    for words in COMMANDS.values()
                ]
                print(f"| {name} | {count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
