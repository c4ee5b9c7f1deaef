"""Print the bytes a second, read and written, of a plain copy: copy_rate.py BACKEND BYTES.

On a GPU it is the CUDA runtime's own copy, by way of CuPy.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable

REPEATS = 9


def host_copy(size: int) -> Callable[[], None]:
    import numpy as np

    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    return lambda: np.copyto(target, source)


def device_copy(size: int) -> Callable[[], None]:
    import cupy

    source, target = cupy.ones(size, cupy.uint8), cupy.ones(size, cupy.uint8)

    def copy() -> None:
        target.data.copy_from_device(source.data, size)
        cupy.cuda.runtime.deviceSynchronize()

    return copy


def main() -> None:
    backend, size = sys.argv[1], int(sys.argv[2])
    copy = device_copy(size) if backend == "cuda" else host_copy(size)
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        copy()
        seconds.append(time.perf_counter() - start)
    print(2 * size / statistics.median(seconds))


if __name__ == "__main__":
    main()
