"""Print the largest relative Frobenius difference: compare.py RESULT REFERENCE DATASET..."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator

import h5py
import numpy as np

BAND_ELEMENTS = 1 << 21


def bands(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    if not shape:
        yield ()
        return
    rows = max(1, BAND_ELEMENTS // math.prod(shape[1:]))
    for start in range(0, shape[0], rows):
        yield (slice(start, start + rows),)


def relative_difference(result: h5py.Dataset, reference: h5py.Dataset) -> float:
    if (result.shape, result.dtype) != (reference.shape, reference.dtype):
        sys.exit(
            f"{result.name} is {result.dtype} {result.shape} in {result.file.filename}, "
            f"but {reference.dtype} {reference.shape} in {reference.file.filename}"
        )
    difference = size = 0.0
    for band in bands(reference.shape):
        expected = reference[band]
        error = result[band] - expected
        difference += float(np.vdot(error, error))
        size += float(np.vdot(expected, expected))
    if size == 0:
        return 0.0 if difference == 0 else math.inf
    return math.sqrt(difference / size)


def main() -> None:
    result_path, reference_path, *names = sys.argv[1:]
    with h5py.File(result_path, "r") as result, h5py.File(reference_path, "r") as reference:
        # Unlike the built-in max, NumPy's never drops a NaN.
        print(np.max([relative_difference(result[name], reference[name]) for name in names]))


if __name__ == "__main__":
    main()
