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


def normal_with_unit_rows(random: Generator, shape: Shape) -> NDArray[float64]:
    return random.normal(0, shape[1] ** -0.5, shape)


def covariance(random: Generator, shape: Shape) -> NDArray[float64]:
    """With eigenvalues from 0.004 to 4."""
    root = normal_with_unit_rows(random, shape)
    matrix = root @ root.T
    matrix.flat[:: shape[0] + 1] += 0.004
    return matrix


def orthogonal(random: Generator, shape: Shape) -> NDArray[float64]:
    from numpy.linalg import qr

    return qr(random.standard_normal(shape))[0].astype("float64")


def nearly_orthogonal(random: Generator, shape: Shape) -> NDArray[float64]:
    return 0.98 * orthogonal(random, shape)


def definite_with_falling_spectrum(random: Generator, shape: Shape) -> NDArray[float64]:
    roots = [1e-3 ** (index / max(shape[0] - 1, 1)) for index in range(shape[0])]
    root = orthogonal(random, shape)
    root *= roots
    return root @ root.T


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape
    scaled_axes: int = 1  # how many leading axes --scale shrinks
    draw: Callable[[Generator, Shape], NDArray[float64]] = normal  # makes one band of rows
    gzip_chunk_rows: int | None = None  # None is contiguous
    drawn_whole: bool = False  # its rows depend on each other, so it is one band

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
    has_residual: bool = False  # in residual.py
    bound_by_memory: bool = False  # it streams its inputs and results, all of one shape, once


def matrix(name: str, rows: int, columns: int) -> Input:
    return Input(name, (rows, columns), scaled_axes=2, draw=normal_with_unit_rows)


def definite(name: str, size: int) -> Input:
    return Input(name, (size, size), scaled_axes=2, draw=covariance, drawn_whole=True)


def formula(job: str, inputs: tuple[Input, ...], results: tuple[str, ...]) -> Benchmark:
    # An explicit inverse may err by the square of the condition number, here 1e3.
    return Benchmark(f"{job}.h5", inputs, results, tolerance=1e-9, has_residual=True)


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
    "gls": formula(
        "gls", (matrix("X", 6_144, 1_024), definite("M", 6_144), Input("y", (6_144,))), ("b",)
    ),
    "tikhonov": formula(
        "tikhonov",
        (matrix("A", 8_192, 4_096), matrix("G", 4_096, 4_096), Input("b", (8_192,))),
        ("x",),
    ),
    "update": formula(
        "update",
        (
            definite("P", 4_096),
            matrix("H", 2_048, 4_096),
            definite("R", 2_048),
            Input("x", (4_096,)),
            Input("z", (2_048,)),
        ),
        ("x_new", "P_new"),
    ),
    "restore": formula(
        "restore",
        (matrix("H", 2_048, 6_144), Input("y", (2_048,)), Input("x", (6_144,))),
        ("x_new",),
    ),
    "ensemble": formula(
        "ensemble",
        (
            definite("B", 4_096),
            matrix("H", 2_048, 4_096),
            definite("R", 2_048),
            Input("X", (4_096, 256)),
            Input("Y", (2_048, 256)),
        ),
        ("X_new",),
    ),
    "chain": Benchmark(
        file="chain.h5",
        inputs=(Input("a", (268_435_456,)), Input("b", (268_435_456,))),
        results=("c",),
        tolerance=1e-14,  # only fused multiply-adds differ
        bound_by_memory=True,
    ),
    "cg": Benchmark(
        file="cg.h5",
        inputs=(
            Input("A", (1_024, 1_024), 2, definite_with_falling_spectrum, drawn_whole=True),
            Input("b", (1_024,)),
        ),
        results=("x",),
        # Each program stops at a residual of 1e-10, and the solution is 1e5 times as long as b.
        tolerance=1e-7,
        has_residual=True,
    ),
    "kalman": Benchmark(
        file="kalman.h5",
        inputs=(
            Input("F", (32, 32), scaled_axes=0, draw=nearly_orthogonal, drawn_whole=True),
            Input("H", (16, 32), scaled_axes=0),
            Input("Z", (10_000, 16)),
        ),
        results=("x", "P"),
        tolerance=1e-12,  # the filter forgets its errors
    ),
}

# The textbook formulas, whose lead over each peer is also given as one geometric mean.
FORMULAS = ("gls", "tikhonov", "update", "restore", "ensemble")
