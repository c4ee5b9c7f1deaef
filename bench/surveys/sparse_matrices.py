"""The sparse inputs of a case, such as "A[m,n]:scattered<k" with about k entries in a row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from surveys.case import Input

KINDS = ("laplacian", "scattered", "skewed", "hollow")
ARRAYS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class SparseOperand:
    """A peer's CSR matrix. If a case needs the transpose, the peer has that ready in CSR form too,
    as lapipe has after reading, since the peers are slower without it."""

    matrix: Any
    transpose: Any

    __array_ufunc__ = None  # so that an array on the left defers to __rmatmul__

    def transposed(self) -> SparseOperand:
        return SparseOperand(self.transpose, self.matrix)

    def converted(self, convert: Callable[[Any], Any]) -> SparseOperand:
        both = self.matrix, self.transpose
        return SparseOperand(*(None if each is None else convert(each) for each in both))

    def __matmul__(self, x: Any) -> Any:
        return self.matrix @ x

    def __rmatmul__(self, x: Any) -> Any:
        return self.transpose @ x if x.ndim == 1 else (self.transpose @ x.T).T


def laplacian(order: int, dtype: str) -> Any:
    """Seven points on a cube, whose last layer may be incomplete."""
    side = round(order ** (1 / 3))
    points = np.arange(order, dtype=np.int32)[:, None]
    x, y = points % side, points // side % side
    indices = points + np.array([-(side**2), -side, -1, 0, 1, side, side**2], np.int32)
    inside = (indices >= 0) & (indices < order)
    inside[:, [1, 2, 4, 5]] &= np.hstack([y > 0, x > 0, x < side - 1, y < side - 1])
    values = np.broadcast_to(np.array([-1, -1, -1, 6, -1, -1, -1], dtype), inside.shape)
    starts = np.append(0, inside.sum(axis=1).cumsum())
    return scipy.sparse.csr_matrix((values[inside], indices[inside], starts), (order, order))


def row_lengths(source: Input, generator: np.random.Generator) -> NDArray[np.int64]:
    rows, columns = source.shape
    draws = generator.random(rows)
    weights = {
        "scattered": 0.5 + draws,
        "skewed": (1 - draws) ** -0.9,  # a power law
        "hollow": 1.0 * (draws < 0.05),  # most rows are empty
    }[source.kind]
    lengths = np.minimum(weights * (source.bound / weights.mean()) + 0.5, columns)
    return np.asarray(lengths, np.int64)


def make(
    source: Input, dtype: str, generator: np.random.Generator, draw: Callable[[int], NDArray[Any]]
) -> Any:
    if source.kind == "laplacian":
        return laplacian(source.shape[0], dtype)
    lengths = row_lengths(source, generator)
    starts = np.append(0, lengths.cumsum())
    # Each entry falls in its own part of the row, so the indices are sorted and distinct.
    width = np.repeat(source.shape[1] // np.maximum(lengths, 1), lengths)
    places = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    indices = places * width + generator.integers(0, width)
    return scipy.sparse.csr_matrix((draw(len(indices)), indices, starts), source.shape)


def write(group: h5py.Group, matrix: Any) -> None:
    """As anndata does."""
    group.attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
    for name in ARRAYS:
        group[name] = getattr(matrix, name)


def read(group: h5py.Group, with_transpose: bool) -> SparseOperand:
    arrays = tuple(group[name][()] for name in ARRAYS)
    matrix = scipy.sparse.csr_matrix(arrays, tuple(group.attrs["shape"]))
    return SparseOperand(matrix, matrix.T.tocsr() if with_transpose else None)
