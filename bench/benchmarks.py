"""The table of benchmarks.

To add one, give it an entry here and a function in the SOLVERS of each peer.
The launcher and every peer import this file, so it loads no array library.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import float64
    from numpy.random import Generator
    from numpy.typing import NDArray

Shape = tuple[int, ...]


def normal(random: Generator, shape: Shape) -> NDArray[float64]:
    return random.standard_normal(shape)


def normal_rounded_to_float32(random: Generator, shape: Shape) -> NDArray[float64]:
    return random.standard_normal(shape).astype("float32").astype("float64")


def normal_of_deviation_a_quarter(random: Generator, shape: Shape) -> NDArray[float64]:
    return random.normal(0, 0.25, shape)


def normal_with_falling_columns(random: Generator, shape: Shape) -> NDArray[float64]:
    deviations = [0.01 ** (column / (shape[1] - 1)) for column in range(shape[1])]
    return random.normal(0, deviations, shape)


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape
    scaled_axes: int = 1  # how many leading axes --scale shrinks
    draw: Callable[[Generator, Shape], NDArray[float64]] = normal  # makes one band of rows
    gzip_chunk_rows: int | None = None  # None is contiguous

    def scaled_shape(self, scale: float) -> Shape:
        scaled = tuple(max(1, round(size * scale)) for size in self.shape[: self.scaled_axes])
        return scaled + self.shape[self.scaled_axes :]


@dataclass(frozen=True)
class Benchmark:
    file: str  # the input file that the job names; jobs may share one
    inputs: tuple[Input, ...]  # in the order of the peer functions' arguments
    results: tuple[str, ...]  # in the order that the peer functions return them
    tolerance: float  # on the relative Frobenius difference between two programs' results
    needs_gpu: bool = False  # at full size, NumPy would take minutes


DENSE_A = Input("A", (16_384, 16_384), scaled_axes=2)

# Each tolerance is about 100 times the error expected in float64, the condition number times the
# backward error, and far below what float32 would give.
BENCHMARKS = {
    "ridge": Benchmark(
        file="ridge.h5",
        inputs=(Input("X", (1_048_576, 512)), Input("Y", (1_048_576, 8))),
        results=("W",),
        # The condition number is near 1 at full size, and at most 1e4 when X is scaled to a square.
        tolerance=1e-10,
    ),
    "gzip": Benchmark(
        file="gzip.h5",
        inputs=(
            Input("X", (262_144, 512), draw=normal_rounded_to_float32, gzip_chunk_rows=256),
            Input("Y", (262_144, 8)),
        ),
        results=("W",),
        tolerance=1e-10,  # as for ridge
    ),
    "gemm": Benchmark(
        file="dense.h5",
        inputs=(DENSE_A, Input("B", (16_384, 16_384), scaled_axes=2)),
        results=("C",),
        tolerance=1e-12,  # a sum of n random terms is off by sqrt(n) roundings: 1e-14
        needs_gpu=True,
    ),
    "lu": Benchmark(
        file="dense.h5",
        inputs=(DENSE_A, Input("R", (16_384, 256))),
        results=("X",),
        # A normal matrix has a condition number of a few times n, here 1e5, and pivot growth
        # brings the backward error to 1e-14 or more.
        tolerance=1e-7,
        needs_gpu=True,
    ),
    "batch": Benchmark(
        file="batch.h5",
        inputs=(Input("A", (1_048_576, 16, 16)), Input("B", (1_048_576, 16, 1))),
        results=("X",),
        # The worst of a million matrices has a condition number near 1e8 and dominates the norm.
        tolerance=1e-6,
    ),
    "gp": Benchmark(
        file="gp.h5",
        inputs=(
            Input("P", (32_768, 16), draw=normal_of_deviation_a_quarter),
            Input("y", (32_768,)),
        ),
        results=("alpha", "logdet"),
        tolerance=1e-9,  # the condition number is about 0.4 n / 0.1, here 1e5
        needs_gpu=True,
    ),
    "pca": Benchmark(
        file="pca.h5",
        inputs=(Input("X", (65_536, 4_096), draw=normal_with_falling_columns),),
        results=("w", "scores"),
        # An eigenvector is off by a rounding over its gap, and the closest gaps are near 1e-4.
        tolerance=1e-10,
        needs_gpu=True,
    ),
}
