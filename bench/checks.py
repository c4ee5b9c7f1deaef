#!/usr/bin/env python3
"""Measure what the checks of accuracy add to the arithmetic of solves and decompositions.

A solve is timed as it is and with `on_fail=ignore`, which leaves its check out. A decomposition
cannot go unchecked, so it is compared only with another build, named by --baseline.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from measure import REPEATS
from processes import BENCH


@dataclass(frozen=True)
class Case:
    formula: str  # of A and b; `{}` takes more arguments
    shape: tuple[int, ...]
    dtype: str = "float64"
    iterations: int = 0  # of a loop in which A changes, if there is one

    @property
    def kind(self) -> str:
        return "loop" if self.iterations else "batch" if len(self.shape) > 2 else "single"

    @property
    def is_solve(self) -> bool:
        return "{}" in self.formula


SOLVE, DEFINITE, INVERSE = "solve(A, b{})", "solve(A, b, assume=spd{})", "inv(A{})"
CASES = [
    *(Case(formula, (n, n)) for formula in (SOLVE, DEFINITE) for n in (1_000, 3_000, 10_000)),
    Case(SOLVE, (2_500, 2_500), "float32"),
    Case(DEFINITE, (1_500, 1_500), "complex128"),
    Case(INVERSE, (1_000, 1_000)),
    *(
        Case(formula, (members, n, n), dtype)
        for formula in (SOLVE, DEFINITE, INVERSE)
        for members, n, dtype in [
            (1_000_000, 4, "float64"),
            (200_000, 16, "float64"),
            (100_000, 27, "float32"),
            (5_000, 70, "float64"),
        ]
    ),
    *(
        Case(formula, (n, n), iterations=1_000)
        for formula in (SOLVE, DEFINITE, INVERSE)
        for n in (2, 4, 12, 24, 60)
    ),
    Case("eigvalsh(A)", (1_000, 1_000)),
    Case("eigh(A)", (1_000, 1_000)),
    Case("eigh(A)", (2_500, 2_500), "float32"),
    Case("svd(A)", (1_000, 1_000)),
    Case("eig(A)", (1_000, 1_000)),
    Case("eigh(A)", (5_000, 12, 12)),
    Case("lstsq(A, b)", (20_000, 200)),
]


def write_inputs(case: Case, path: Path) -> None:
    rng = np.random.default_rng(1)
    a = rng.standard_normal(case.shape).astype(case.dtype)
    if "spd" in case.formula or "eigh" in case.formula or "eigvalsh" in case.formula:
        a = (
            a
            + a.swapaxes(-1, -2)
            + np.eye(case.shape[-1], dtype=case.dtype) * (12 + 3 * case.shape[-1] ** 0.5)
        )
    with h5py.File(path, "w") as file:
        file["A"] = a
        file["b"] = rng.standard_normal((*case.shape[:-1], 1)).astype(case.dtype)


def job_text(case: Case, options: str) -> str:
    formula = case.formula.format(options)
    names = {"eigh": "x, V", "eig": "x, V", "svd": "U, x, V"}.get(formula.partition("(")[0], "x")
    steps: dict[str, object] = {names: formula}
    if case.iterations:
        body = {"y": formula.replace("(A", "(A + 1e-6 * state[0, 0]")}
        start = {"state": "b" if ", b" in formula else "A"}
        loop = {"count": case.iterations, "start": start, "steps": body}
        steps = {"each": {"loop": {**loop, "next": {"state": "y"}}}, "x": "each.state"}
    inputs = {name: f"in.h5:/{name}" for name in "Ab" if name == "A" or ", b" in formula}
    return json.dumps({"inputs": inputs, "steps": steps, "output": {"save": ["x"]}})


def milliseconds(lapipe: Path, job: Path, backend: str) -> float:
    output = job.with_suffix(".h5")
    command = [lapipe, "run", job, "--output", output, "--backend", backend, "--force", "--quiet"]
    # Some members of a large random batch in float32 have no correct digit.
    done = subprocess.run(
        [*map(str, command), "--no-sync", "--repeat", str(REPEATS)],
        capture_output=True,
        check=False,
    )
    failed = Path(f"{output}.failed")
    if done.returncode and not failed.exists():
        raise SystemExit(done.stderr.decode())
    with h5py.File(failed if done.returncode else output) as file:
        return 1e3 * float(file["lapipe"].attrs["compute_seconds"])


def prepare(case: Case, folder: Path, options: argparse.Namespace) -> dict[str, tuple[Path, Path]]:
    """Writes a case's files, and runs it once to fill the kernel cache."""
    folder.mkdir()
    write_inputs(case, folder / "in.h5")
    variants = {"checked": (options.lapipe, "")}
    if case.is_solve:
        variants["ignoring"] = (options.lapipe, ", on_fail=ignore")
    if options.baseline:
        variants["baseline"] = (options.baseline, "")
    runs = {}
    for name, (lapipe, more) in variants.items():
        (folder / f"{name}.yaml").write_text(job_text(case, more))
        runs[name] = (lapipe, folder / f"{name}.yaml")
        if options.backend == "cuda":
            milliseconds(*runs[name], options.backend)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lapipe", type=Path, default=BENCH.parent / "build" / "lapipe")
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--only", default="", help="a part of the formulas to run")
    parser.add_argument("--kind", choices=("single", "batch", "loop"), help="run only these")
    parser.add_argument("--most", type=float, default=1e9, help="the most elements of a matrix")
    options = parser.parse_args()
    cases = [c for c in CASES if options.only in c.formula and np.prod(c.shape) <= options.most]
    cases = [case for case in cases if options.kind in (None, case.kind)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(12) as pool:
        folders = [Path(folder) / str(index) for index in range(len(cases))]
        prepared = list(pool.map(prepare, cases, folders, [options] * len(cases)))
        print("| formula | A | ms | / on_fail=ignore | / baseline |\n|---|---|---|---|---|")
        for case, runs in zip(cases, prepared, strict=True):
            times = {name: milliseconds(*run, options.backend) for name, run in runs.items()}
            ratios = " | ".join(
                f"{times['checked'] / times[name]:.2f}" if name in times else ""
                for name in ("ignoring", "baseline")
            )
            loop = f", {case.iterations:,} times in a loop" if case.iterations else ""
            size = " x ".join(f"{size:,}" for size in case.shape)
            formula = case.formula.format("")
            print(
                f"| `{formula}`{loop} | {size} {case.dtype} | {times['checked']:.3g} | {ratios} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
