#!/usr/bin/env python3
"""Time the read of one float32 array in each layout, from the page cache, beside h5py or NumPy.

lapipe's time is the `read_seconds` of a run that sums the array's frames, and includes the upload
to a GPU; the peer only reads into the host's memory.
The exit status is 1 if a sum is wrong.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Input = str | dict[str, object]

FRAMES = 4096
SIDE = 256
FILES = 64
ORDINARY_CHUNK = (4, SIDE, SIDE)


def write_dataset(folder: Path, array: Array, name: str = "x.h5", **storage: object) -> Input:
    with h5py.File(folder / name, "w") as file:
        file.create_dataset("x", data=array, **storage)
    return f"{name}:/x"


def write_chunks(folder: Path, array: Array, chunk: tuple[int, ...], **storage: object) -> Input:
    chunks = tuple(map(min, chunk, array.shape))
    return write_dataset(folder, array, "x.h5", chunks=chunks, **storage)


def write_npy(folder: Path, array: Array) -> Input:
    np.save(folder / "x.npy", array)
    return "x.npy"


def write_joined(folder: Path, array: Array) -> Input:
    for index, part in enumerate(np.split(array, FILES)):
        write_dataset(folder, part, f"part{index:02}.h5")
    return {"files": "part*.h5", "dataset": "/x", "concatenate": 0}


def write_virtual(folder: Path, array: Array) -> Input:
    write_joined(folder, array)
    layout = h5py.VirtualLayout(array.shape, array.dtype)
    frames = len(array) // FILES
    for index in range(FILES):
        source = h5py.VirtualSource(f"part{index:02}.h5", "x", (frames, *array.shape[1:]))
        layout[index * frames : (index + 1) * frames] = source
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return "x.h5:/x"


def write_large_gzip(folder: Path, array: Array) -> Input:
    frames = (64 << 20) // array[0].nbytes
    return write_chunks(folder, array, (frames, SIDE, SIDE), compression="gzip", compression_opts=1)


LAYOUTS: dict[str, Callable[[Path, Array], Input]] = {
    "contiguous": write_dataset,
    "npy": write_npy,
    "joined": write_joined,
    "virtual": write_virtual,
    "time-series": partial(write_chunks, chunk=(FRAMES, 4, 4)),
    "gzip-64MiB": write_large_gzip,
    "chunks-1KiB": partial(write_chunks, chunk=(1, 16, 16)),
    "zstd": partial(write_chunks, chunk=ORDINARY_CHUNK, **hdf5plugin.Zstd(clevel=1)),
    "lz4": partial(write_chunks, chunk=ORDINARY_CHUNK, **hdf5plugin.LZ4()),
    "blosc": partial(write_chunks, chunk=ORDINARY_CHUNK, **hdf5plugin.Blosc()),
    "lzf": partial(write_chunks, chunk=ORDINARY_CHUNK, compression="lzf"),
}


def read_by_peer(folder: Path) -> None:
    if (folder / "x.npy").exists():
        np.load(folder / "x.npy")
    for path in list(folder.glob("x.h5")) or folder.glob("part*.h5"):
        with h5py.File(path) as file:
            file["x"][...]


def peer_seconds(folder: Path) -> float:
    start = time.perf_counter()
    read_by_peer(folder)
    return time.perf_counter() - start


def lapipe_seconds(command: list[str], folder: Path) -> float:
    subprocess.run(command, check=True, cwd=folder)
    with h5py.File(folder / "out.h5") as file:
        return float(file["lapipe"].attrs["read_seconds"])


def measure(name: str, array: Array, folder: Path, options: argparse.Namespace) -> bool:
    job = {
        "inputs": {"X": LAYOUTS[name](folder, array)},
        "steps": {"total": "sum(X, axis=0)"},
        "output": {"file": "out.h5", "save": ["total"]},
    }
    (folder / "job.yaml").write_text(json.dumps(job))
    command = ["run", "job.yaml", "--backend", options.device, "--no-sync", "--quiet", "--force"]
    seconds = []
    is_right = True
    for lapipe in options.lapipe:
        run = [str(Path(lapipe).resolve()), *command]
        seconds.append(min(lapipe_seconds(run, folder) for _ in range(options.repeats)))
        with h5py.File(folder / "out.h5") as file:
            is_right &= np.array_equal(file["total"], array.sum(axis=0))
    seconds.append(min(peer_seconds(folder) for _ in range(options.repeats)))
    columns = "".join(f"{value:9.3f}" for value in seconds)
    print(f"{name:12}{columns}{'' if is_right else '  WRONG'}", flush=True)
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lapipe", nargs="+", default=["build/lapipe"], help="a column for each")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="the array's size in GiB")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--repeats", type=int, default=3, help="the best time counts")
    parser.add_argument("--folder", help="for the files; by default the temporary one")
    options = parser.parse_args()
    # The first axis keeps its length, and with it the chunks of a time series keep their shape.
    shape = (FRAMES, max(round(SIDE * options.scale), 1), SIDE)
    # Small integers, whose sums are exact.
    array = np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(np.float32)
    print(f"seconds for {shape}\n{'layout':12}{'   lapipe' * len(options.lapipe)}{'peer':>9}")
    is_right = True
    for name in LAYOUTS:
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.only):
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                is_right &= measure(name, array, Path(folder), options)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
