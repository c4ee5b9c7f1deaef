"""Print the rates that bound any program on this machine, as JSON: rates.py BACKEND FOLDER SCALE.

On a GPU they are those of the CUDA runtime and cuBLAS, by way of CuPy.
"""

from __future__ import annotations

import importlib
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from types import ModuleType

REPEATS = 9
ARRAY_BYTES = 2**31
PIECE_BYTES = 2**24
PRODUCT_SIZE = 8192


def seconds_of(work: Callable[[], object], library: ModuleType) -> float:
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        if library.__name__ == "cupy":
            library.cuda.runtime.deviceSynchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def copy_rate(library: ModuleType, size: int) -> float:
    """Counts the bytes read and those written."""
    source, target = library.ones(size, "uint8"), library.ones(size, "uint8")
    if library.__name__ == "cupy":
        return (
            2 * size / seconds_of(lambda: target.data.copy_from_device(source.data, size), library)
        )
    return 2 * size / seconds_of(lambda: library.copyto(target, source), library)


def product_rate(library: ModuleType, size: int) -> float:
    left, right, result = (library.random.standard_normal((size, size)) for _ in range(3))
    return 2 * size**3 / seconds_of(lambda: library.matmul(left, right, out=result), library)


def upload_rate(library: ModuleType, size: int) -> float:
    if library.__name__ != "cupy":
        return copy_rate(library, size) / 2
    pinned, target = library.cuda.alloc_pinned_memory(size), library.empty(size, "uint8")
    return size / seconds_of(lambda: target.data.copy_from_host(pinned.ptr, size), library)


def write_rate(folder: str, size: int) -> float:
    """To a new file, without fsync."""
    piece = b"\x01" * PIECE_BYTES
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        start = time.perf_counter()
        written = sum(file.write(piece) for _ in range(0, size, PIECE_BYTES))
        return written / (time.perf_counter() - start)


def main() -> None:
    backend, folder, scale = sys.argv[1], sys.argv[2], float(sys.argv[3])
    library = importlib.import_module("cupy" if backend == "cuda" else "numpy")
    size = max(1, round(ARRAY_BYTES * scale))
    rates = {
        "copy": copy_rate(library, size),
        "product": product_rate(library, max(1, round(PRODUCT_SIZE * scale))),
        "upload": upload_rate(library, size),
        "write": write_rate(folder, size),
    }
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
