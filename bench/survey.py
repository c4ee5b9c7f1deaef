#!/usr/bin/env python3
"""Time the arithmetic of every function, and of common compositions and loops, beside the peers.

Checks that the results agree, and prints lapipe's lead over the best peer, worst first. By default
each case runs once, with a type, a scale and odd sizes drawn from the seed. The exit status is 1 if
lapipe failed, or if no peer agrees with it on a case.
"""

from __future__ import annotations

import argparse
import fnmatch
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import product, repeat
from pathlib import Path

from floors import Rates, measure_rates
from machine import describe_hardware, describe_libraries
from processes import BENCH, ProcessError
from surveys import batches, data, dense, elementwise, formulas, fourier, functions, loops, sparse
from surveys.case import SCALES, TYPES, Instance, draw_type_and_scale, instantiate
from surveys.own import Lapipe
from surveys.peer import Peer

FAMILIES = {
    "batches": batches.CASES,
    "elementwise": elementwise.CASES,
    "fourier": fourier.CASES,
    "loops": loops.CASES,
    "dense": dense.CASES,
    "sparse": sparse.CASES,
    "formulas": formulas.CASES,
    "functions": functions.CASES,
}
USUAL_FAMILIES = [family for family in FAMILIES if family != "functions"]
PEERS = {"cuda": "cupy,torch,jax", "cpu": "numpy"}
SCALE_OF_RATES = {"cuda": 0.5, "cpu": 0.08}
MOST_PROCESSES = 10  # each has its own context on the card


@dataclass
class Row:
    instance: Instance
    samples: list[data.Array] = field(default_factory=list)
    result_bytes: int = 0
    failure: str = ""
    seconds: float = math.nan
    tasks: list[str] = field(default_factory=list)
    differences: dict[str, float] = field(default_factory=dict)
    peer_seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def lead(self) -> float:
        return min(self.peer_seconds.values(), default=math.nan) / self.seconds

    @property
    def agrees(self) -> bool:
        # One peer is enough, since some of them lose digits, as in sums of float32.
        tolerance = data.tolerance(self.instance)
        return not self.differences or any(d <= tolerance for d in self.differences.values())

    def floor(self, rates: Rates) -> float:
        """One pass over the inputs and results for each iteration, or the flops."""
        instance = self.instance
        read = sum(data.input_bytes(instance, source) for source in instance.inputs)
        traffic = max(read + self.result_bytes, read * instance.iterations)
        return max(traffic / rates.copy, instance.flops / rates.product)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=PEERS, default="cuda")
    add("--only", nargs="+", default=USUAL_FAMILIES, metavar="PATTERN", help="of cases or families")
    add("--seed", type=int, default=0)
    add("--types", nargs="+", choices=TYPES.values(), help="run each of these that a case has")
    add("--scales", nargs="+", choices=SCALES, help="run each of these")
    add("--peers", help="some of cupy,torch,jax,numpy, or none; default: those of the device")
    add("--tasks", action="store_true", help="also print lapipe's tasks, as timed in its first run")
    add("--lapipe", type=Path, default=BENCH.parent / "build" / "lapipe", metavar="PATH")
    add("--data", type=Path, metavar="DIR", help="keep the jobs and their inputs there")
    return parser.parse_args()


def choose_instances(arguments: argparse.Namespace) -> list[Instance]:
    instances = []
    for family, cases in FAMILIES.items():
        for case in cases:
            if not any(fnmatch.filter([family, case.name], each) for each in arguments.only):
                continue
            drawn_type, drawn_scale = draw_type_and_scale(case, arguments.seed)
            types = [TYPES[t] for t in case.types if TYPES[t] in (arguments.types or [drawn_type])]
            instances += [
                instantiate(family, case, dtype, scale, arguments.device, arguments.seed)
                for dtype, scale in product(types, arguments.scales or [drawn_scale])
            ]
    return instances


def first_run(instance: Instance, lapipe: Lapipe) -> Row:
    try:
        return Row(instance, *lapipe.results(instance))
    except ProcessError as error:
        return Row(instance, failure=str(error))


def measure(
    instances: list[Instance], lapipe: Lapipe, peer_names: list[str], seed: int
) -> list[Row]:
    """Makes inputs and first results in parallel, and then times one program at a time."""
    peers = {name: Peer(name, instances, lapipe.folder) for name in peer_names}
    count = min(MOST_PROCESSES, len(os.sched_getaffinity(0)), len(instances))
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(data.write_inputs, instances, repeat(lapipe.folder), repeat(seed)))
        # JAX times kernels as it compiles, and needs an idle card to choose well.
        for peer in peers.values():
            peer.prepared.result()
        sampling = {name: peer.samples() for name, peer in peers.items()}
        rows = list(pool.map(first_run, instances, repeat(lapipe)))
    samples = {name: future.result() for name, future in sampling.items()}
    working = [row for row in rows if not row.failure]
    for name, peer in peers.items():
        times = peer.times().result()
        peer.process.shutdown()
        for row in working:
            theirs, seconds = samples[name][row.instance.name], times[row.instance.name]
            if isinstance(theirs, str) or isinstance(seconds, str):
                row.notes.append(f"{name} failed: {seconds}")
            else:
                row.differences[name] = data.difference(row.samples, theirs)
                row.peer_seconds[name] = seconds
    for row in working:
        try:
            row.seconds, row.tasks = lapipe.time(row.instance)
        except ProcessError as error:
            row.failure = str(error)
    return rows


def print_rows(rows: list[Row], peers: list[str], rates: Rates | None, with_tasks: bool) -> None:
    titles = ["case", "family", "sizes", "lapipe", *peers, "lead", "over the floor", "difference"]
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    for row in sorted(rows, key=lambda row: 0 if math.isnan(row.lead) else row.lead):
        instance = row.instance
        seconds = [row.seconds, *(row.peer_seconds.get(peer, math.nan) for peer in peers)]
        cells = [
            instance.name,
            instance.family,
            " ".join(f"{name}={size}" for name, size in instance.sizes.items()),
            *(f"{each * 1e3:.3f}" for each in seconds),
            f"{row.lead:.2f}",
            f"{row.seconds / row.floor(rates):.1f}" if rates and instance.inputs else "",
            f"{min(row.differences.values(), default=math.nan):.0e}"
            + " DIFFERS" * (not row.agrees),
        ]
        print(f"| {' | '.join('' if cell == 'nan' else cell for cell in cells)} |")
        if with_tasks:
            print(*row.tasks, sep="\n")


def print_families(rows: list[Row]) -> None:
    print("\n| family | cases | lead, geometric mean | of large cases alone | least lead |")
    print("|---" * 5 + "|")
    compared = [row for row in rows if not math.isnan(row.lead)]
    for family in [*FAMILIES, "all"]:
        if chosen := [row for row in compared if family in (row.instance.family, "all")]:
            leads = [row.lead for row in chosen]
            large = [row.lead for row in chosen if row.instance.scale == "large"]
            means = [
                f"{statistics.geometric_mean(each):.2f}" if each else "" for each in (leads, large)
            ]
            print(f"| {family} | {len(leads)} | {' | '.join(means)} | {min(leads):.2f} |")


def main() -> int:
    arguments = parse_arguments()
    device, instances = arguments.device, choose_instances(arguments)
    if not instances:
        sys.exit("no case matches")
    peers = [] if arguments.peers == "none" else (arguments.peers or PEERS[device]).split(",")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.data or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        lapipe = Lapipe(arguments.lapipe.resolve(), device, folder)
        rows = measure(instances, lapipe, peers, arguments.seed)
        rates = measure_rates(device, folder, SCALE_OF_RATES[device]) if peers else None
    print(f"{describe_hardware()}; {describe_libraries(peers)}; seed {arguments.seed}")
    print("\nMilliseconds of arithmetic, with the inputs resident.\n")
    print_rows(rows, peers, rates, arguments.tasks)
    print_families(rows)
    print()
    for row in rows:
        for note in filter(None, [row.failure, *row.notes]):
            print(f"- {row.instance.name}: {note}")
    return 0 if all(row.agrees and not row.failure for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
