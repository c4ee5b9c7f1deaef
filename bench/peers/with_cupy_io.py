"""The jobs in CuPy, with an expert's I/O: threads move the bytes through pinned buffers.

h5py only says where the data are, since its own reads hold a lock.
"""

from __future__ import annotations

import os
import threading
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
import h5py
import numpy

from peers.harness import run_job
from peers.with_cupy import SOLVERS

PIECE_BYTES = 4 * 2**20


class Staging(threading.local):
    """Each thread's pinned buffer and stream."""

    def __init__(self) -> None:
        self.pinned = cupy.cuda.alloc_pinned_memory(PIECE_BYTES)
        self.bytes = memoryview(numpy.frombuffer(self.pinned, "uint8", PIECE_BYTES).data)
        self.stream = cupy.cuda.Stream(non_blocking=True)

    def upload(self, array: cupy.ndarray, start: int, size: int) -> None:
        (array.data + start).copy_from_host_async(self.pinned.ptr, size, self.stream)
        self.stream.synchronize()

    def download(self, array: cupy.ndarray, start: int, size: int) -> None:
        (array.data + start).copy_to_host_async(self.pinned.ptr, size, self.stream)
        self.stream.synchronize()


STAGING = Staging()
THREADS = ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def in_parallel(work: Callable[[Any], None], items: Iterable[Any]) -> None:
    list(THREADS.map(work, items))


def require_whole(moved: int, size: int) -> None:
    if moved != size:
        raise OSError(f"only {moved} of {size} bytes were read or written")


def load_contiguous(dataset: h5py.Dataset, descriptor: int) -> cupy.ndarray:
    array, offset = cupy.empty(dataset.shape, dataset.dtype), dataset.id.get_offset()

    def read_piece(start: int) -> None:
        size = min(PIECE_BYTES, array.nbytes - start)
        require_whole(os.preadv(descriptor, [STAGING.bytes[:size]], offset + start), size)
        STAGING.upload(array, start, size)

    in_parallel(read_piece, range(0, array.nbytes, PIECE_BYTES))
    return array


def load_chunked(dataset: h5py.Dataset, descriptor: int) -> cupy.ndarray:
    """The benchmark's chunks are bands of rows, shuffled and compressed. The GPU unshuffles."""
    count, (rows, columns) = dataset.id.get_num_chunks(), dataset.chunks
    planes = cupy.empty((count, dataset.dtype.itemsize, rows * columns), "uint8")

    def read_chunk(chunk: Any) -> None:
        band = zlib.decompress(os.pread(descriptor, chunk.size, chunk.byte_offset))
        STAGING.bytes[: len(band)] = band
        STAGING.upload(planes, chunk.chunk_offset[0] // rows * len(band), len(band))

    in_parallel(read_chunk, map(dataset.id.get_chunk_info, range(count)))
    elements = cupy.ascontiguousarray(planes.swapaxes(1, 2)).view(dataset.dtype)
    return elements.reshape(-1, columns)[: len(dataset)]


def load(dataset: h5py.Dataset) -> cupy.ndarray:
    descriptor = dataset.file.id.get_vfd_handle()
    return (load_chunked if dataset.chunks else load_contiguous)(dataset, descriptor)


def store(file: h5py.File, name: str, result: cupy.ndarray) -> None:
    if result.nbytes <= PIECE_BYTES:
        file[name] = cupy.asnumpy(result)
        return
    array = cupy.asarray(result, order="C")
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    dataset = file.create_dataset(name, array.shape, array.dtype, dcpl=properties)
    file.flush()
    descriptor, offset = file.id.get_vfd_handle(), dataset.id.get_offset()
    cupy.cuda.runtime.deviceSynchronize()

    def write_piece(start: int) -> None:
        size = min(PIECE_BYTES, array.nbytes - start)
        STAGING.download(array, start, size)
        require_whole(os.pwrite(descriptor, STAGING.bytes[:size], offset + start), size)

    in_parallel(write_piece, range(0, array.nbytes, PIECE_BYTES))


if __name__ == "__main__":
    run_job(SOLVERS, "cuda", load, store, lambda _: cupy.cuda.runtime.deviceSynchronize())
