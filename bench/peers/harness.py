"""What all peers do alike: python -m peers.with_LIBRARY JOB INPUT OUTPUT [REPEATS].

Reads, computes once and writes. With REPEATS it then times that many more computations, and
prints the backend and the median as JSON.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import h5py
import numpy as np
from benchmarks import BENCHMARKS
from numpy.typing import NDArray

HostArray = NDArray[np.floating[Any]]
Array = TypeVar("Array")
Solvers = Mapping[str, Callable[..., tuple[Array, ...]]]


def read(dataset: h5py.Dataset) -> HostArray:
    # Indexing the dataset may zero the array first.
    array: HostArray = np.empty(dataset.shape, dataset.dtype)
    dataset.read_direct(array)
    return array


def report_repeats(compute: Callable[[], object], repeats: int, backend: str) -> None:
    # Imported here so that the timed runs do not pay for them.
    import json
    import statistics

    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        compute()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"backend": backend, "compute_seconds": statistics.median(seconds)}))


def run_job(
    solvers: Solvers[Array],
    backend: str,
    load: Callable[[h5py.Dataset], Array],
    store: Callable[[h5py.File, str, Array], object],
    wait: Callable[[tuple[Array, ...]], object],
) -> None:
    job, input_path, output_path, *repeats = sys.argv[1:]
    benchmark, solver = BENCHMARKS[job], solvers[job]
    with h5py.File(input_path, "r") as file:
        inputs = [load(file[source.name]) for source in benchmark.inputs]
    with h5py.File(output_path, "w") as file:
        for name, result in zip(benchmark.results, solver(*inputs), strict=True):
            store(file, name, result)
    if repeats:
        report_repeats(lambda: wait(solver(*inputs)), int(repeats[0]), backend)


def run_peer(
    solvers: Solvers[Array],
    *,
    backend: str,
    upload: Callable[[HostArray], Array],
    download: Callable[[Array], HostArray],
    wait: Callable[[tuple[Array, ...]], object],
) -> None:
    """With the plain I/O of h5py."""
    run_job(
        solvers,
        backend,
        lambda dataset: upload(read(dataset)),
        lambda file, name, result: file.create_dataset(name, data=download(result)),
        wait,
    )
