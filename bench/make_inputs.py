"""Make the input file of a benchmark, unless it is there: make_inputs.py PATH SCALE."""

from __future__ import annotations

import math
import os
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import h5py
import numpy as np
from benchmarks import BENCHMARKS, Input, Shape
from numpy.typing import NDArray

BAND_ELEMENTS = 1 << 21
GZIP_LEVEL = 4

Band = TypeVar("Band")


def make_bands(make: Callable[[int], Band], starts: range) -> Iterator[tuple[int, Band]]:
    """Make bands on all cores and yield them in order, holding only a few at a time."""
    threads = len(os.sched_getaffinity(0))
    pending: deque[tuple[int, Future[Band]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for start in starts:
            pending.append((start, pool.submit(make, start)))
            if len(pending) > 2 * threads:
                oldest, band = pending.popleft()
                yield oldest, band.result()
        for start, band in pending:
            yield start, band.result()


def draw_band(source: Input, seed: int, start: int, shape: Shape) -> NDArray[np.float64]:
    # A stream for each band makes the data independent of the number of threads.
    return source.draw(np.random.default_rng([seed, start]), shape)


def write_contiguous(file: h5py.File, source: Input, shape: Shape, seed: int) -> None:
    dataset = file.create_dataset(source.name, shape, np.float64)
    rows = shape[0] if source.drawn_whole else max(1, BAND_ELEMENTS // math.prod(shape[1:]))

    def make(start: int) -> NDArray[np.float64]:
        return draw_band(source, seed, start, (min(rows, shape[0] - start), *shape[1:]))

    for start, band in make_bands(make, range(0, shape[0], rows)):
        dataset[start : start + len(band)] = band


def write_gzip(file: h5py.File, source: Input, shape: Shape, seed: int, rows: int) -> None:
    chunk = (min(rows, shape[0]), *shape[1:])
    dataset = file.create_dataset(
        source.name,
        shape,
        np.float64,
        chunks=chunk,
        shuffle=True,
        compression="gzip",
        compression_opts=GZIP_LEVEL,
    )

    # HDF5 would run its filters on one thread, so shuffle and compress here.
    def make(start: int) -> bytes:
        band = draw_band(source, seed, start, chunk)
        shuffled = band.view(np.uint8).reshape(-1, band.itemsize).T.tobytes()
        return zlib.compress(shuffled, GZIP_LEVEL)

    for start, compressed in make_bands(make, range(0, shape[0], chunk[0])):
        dataset.id.write_direct_chunk((start,) + (0,) * (len(shape) - 1), compressed)


def holds(path: Path, shapes: dict[Input, Shape]) -> bool:
    if not path.exists():
        return False
    with h5py.File(path, "r") as file:
        return all(
            source.name in file and file[source.name].shape == shape
            for source, shape in shapes.items()
        )


def make_file(path: Path, scale: float) -> None:
    shapes = {
        source: source.scaled_shape(scale)
        for benchmark in BENCHMARKS.values()
        if benchmark.file == path.name
        for source in benchmark.inputs
    }
    if holds(path, shapes):
        return
    # An interrupted run must leave nothing that a later one would reuse.
    partial = path.with_suffix(".partial")
    with h5py.File(partial, "w") as file:
        for source, shape in shapes.items():
            seed = zlib.crc32(f"{path.name}:/{source.name}".encode())
            if source.gzip_chunk_rows is None:
                write_contiguous(file, source, shape, seed)
            else:
                write_gzip(file, source, shape, seed, source.gzip_chunk_rows)
    # Otherwise the kernel would write the file back during the timed runs.
    with partial.open("rb") as written:
        os.fsync(written.fileno())
    partial.replace(path)


if __name__ == "__main__":
    make_file(Path(sys.argv[1]), float(sys.argv[2]))
