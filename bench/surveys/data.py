"""The inputs of a case, and the samples by which results are compared."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from surveys import sparse_matrices
from surveys.case import Input, Instance

Array = NDArray[Any]

SAMPLE_SIZE = 20_000
TOLERANCES = {"float32": 2e-4, "float64": 1e-10, "int64": 0}


def normal(generator: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Array:
    if dtype == "int64":
        return generator.integers(-(10**6), 10**6, shape)
    if "complex" in dtype:
        return normal(generator, (*shape, 2), np.finfo(dtype).dtype.name).view(dtype)[..., 0]
    return generator.standard_normal(shape, np.dtype(dtype))


def matrices(x: Array, kind: str) -> Array:
    order = x.shape[-1]
    identity = np.eye(order, dtype=x.dtype)
    x = np.asarray(x / order**0.5)
    # The shifts exceed the spectral radius, so that even float32 solves have digits to compare.
    if kind == "regular":
        return np.asarray(x + 4 * identity[::-1])
    if kind == "lower":
        return np.asarray(np.tril(x + 8 * identity))
    shift = {"hermitian": 0, "spd": 5, "covariance": 5}[kind]
    return np.asarray((x + x.conj().swapaxes(-1, -2)) / 2 + shift * identity)


def make(source: Input, dtype: str, generator: np.random.Generator) -> Array:
    if source.kind == "index":
        return generator.integers(0, source.bound, source.shape)
    x = normal(generator, source.shape, dtype)
    match source.kind:
        case "":
            return x
        case "positive":
            return np.asarray(abs(x) + 0.1, dtype)
        case "fraction":
            return np.asarray(generator.uniform(0.001, 0.999, source.shape), dtype)
        case "spread":  # from 1 to about 30
            return np.asarray(1 + 5 * abs(x), dtype)
        case "sorted":
            return np.sort(x)
        case "gaps":
            return np.where(x > 1.5, np.nan, x)
        case "scaled":  # to a spectral norm of about 2
            return np.asarray(x / max(x.shape[-2:]) ** 0.5)
    return matrices(x, source.kind)


def write_inputs(instance: Instance, folder: Path, seed: int) -> None:
    generator = np.random.default_rng([seed, zlib.crc32(instance.name.encode())])

    def draw(count: int) -> Array:
        return normal(generator, (count,), instance.dtype)

    with h5py.File(folder / f"{instance.name}.h5", "w") as file:
        for source in instance.inputs:
            if source.kind in sparse_matrices.KINDS:
                matrix = sparse_matrices.make(source, instance.dtype, generator, draw)
                sparse_matrices.write(file.create_group(source.name), matrix)
            else:
                file[source.name] = make(source, instance.dtype, generator)


def read_inputs(instance: Instance, folder: Path) -> list[Any]:
    def read(name: str, stored: Any) -> Any:
        if isinstance(stored, h5py.Dataset):
            return stored[()]
        is_transposed = re.search(rf"\b{name}\.T\b|@ {name}\b", str(instance.steps))
        return sparse_matrices.read(stored, bool(is_transposed))

    with h5py.File(folder / f"{instance.name}.h5", "r") as file:
        return [read(source.name, file[source.name]) for source in instance.inputs]


def input_type(instance: Instance, source: Input) -> str:
    return "int64" if source.kind == "index" else instance.dtype


def input_bytes(instance: Instance, source: Input) -> int:
    size = np.dtype(input_type(instance, source)).itemsize
    if source.kind in sparse_matrices.KINDS:
        return source.shape[0] * (source.bound * (size + 4) + 4)
    return math.prod(source.shape) * size


def sample(instance: Instance, results: Iterable[Array]) -> list[Array]:
    samples = []
    for result in results:
        if instance.case.compare == "sorted magnitudes":
            result = np.sort(abs(result))
        flat = np.ravel(result)
        picked = flat[:: (len(flat) // SAMPLE_SIZE) | 1].astype(complex)
        samples.append(picked if instance.case.compare == "values" else abs(picked))
    return samples


def difference(own: list[Array], others: list[Array]) -> float:
    """The largest relative difference of a result, in the 2-norm."""
    if [len(each) for each in own] != [len(each) for each in others]:
        return np.inf
    norm = np.linalg.norm
    ratios = [norm(a - b) / max(float(norm(b)), 1e-300) for a, b in zip(own, others, strict=True)]
    return float(np.max(ratios))


def tolerance(instance: Instance) -> float:
    real_type = np.zeros(0, instance.dtype).real.dtype.name
    return TOLERANCES[real_type] * instance.case.amplification
