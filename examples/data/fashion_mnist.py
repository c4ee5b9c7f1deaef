#!/usr/bin/env python3
"""Convert Fashion-MNIST for pipelines/digits.yaml, and check that job's result against NumPy."""

from __future__ import annotations

import argparse
import gzip
import sys
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
CREDIT = "Fashion-MNIST: Han Xiao, Kashif Rasul and Roland Vollgraf, Zalando Research, 2017"
IDX_UNSIGNED_BYTES = b"\0\0\x08"
CLASSES = 10
TRAINING_ROWS = 60_000

# The weights may differ by the Gram matrix's condition number, some 1e8, times the rounding error.
TOLERANCE = 1e-7


def read_idx(path: Path) -> NDArray[np.uint8]:
    """Read an IDX file: a type code, the number of axes, their big-endian sizes and the data."""
    content = gzip.decompress(path.read_bytes())
    if not content.startswith(IDX_UNSIGNED_BYTES):
        raise ValueError(f"{path} is not an IDX file of unsigned bytes")
    axes = content[3]
    shape = np.frombuffer(content, ">u4", count=axes, offset=4).tolist()
    return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)


def read_training_then_test(source: Path, kind: str) -> NDArray[np.uint8]:
    parts = [read_idx(source / f"{part}-{kind}-ubyte.gz") for part in ("train", "t10k")]
    return np.concatenate(parts)


def make(source: Path, output: Path) -> None:
    if not source.is_dir():
        sys.exit(f"{source} is missing: install dataset-fashion-mnist, or give --source")
    images = read_training_then_test(source, "images-idx3")
    labels = read_training_then_test(source, "labels-idx1")
    with h5py.File(output, "w") as file:
        file.attrs["credit"] = CREDIT
        file["images"] = images.reshape(len(images), -1)
        file["labels"] = labels


def train(
    images: NDArray[np.float64], labels: NDArray[np.uint8], rows: int, penalty: float
) -> tuple[NDArray[np.float64], float]:
    """Return the ridge weights from the leading rows, and their accuracy on the others."""
    centred = images - images[:rows].mean(axis=0)
    x = centred[:rows]
    y = (labels[:rows, None] == np.arange(CLASSES)).astype(np.float64)
    weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
    predicted = np.argmax(centred[rows:] @ weights + y.mean(axis=0), axis=1)
    return weights, float(np.mean(predicted == labels[rows:]))


def check(data_path: Path, result_path: Path, rows: int, penalty: float) -> None:
    with h5py.File(result_path, "r") as result:
        weights, accuracy = result["W"][()], float(result["accuracy"][()])
    with h5py.File(data_path, "r") as data:
        images, labels = data["images"][()].astype(np.float64), data["labels"][()]
    expected_weights, expected_accuracy = train(images, labels, rows, penalty)
    if weights.shape != expected_weights.shape:
        sys.exit(f"W has shape {weights.shape}, but this data gives {expected_weights.shape}")
    difference = np.linalg.norm(weights - expected_weights) / np.linalg.norm(expected_weights)
    print(f"relative difference of the weights: {difference:.1e}")
    print(f"accuracy: lapipe {accuracy:.4f}, NumPy {expected_accuracy:.4f}")
    # Rounding may tip one near tie.
    rows_apart = abs(accuracy - expected_accuracy) * (len(labels) - rows)
    if not (difference <= TOLERANCE and rows_apart < 1.5):
        sys.exit("the results disagree; do --train-rows and --lambda match the job's params?")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    maker = commands.add_parser("make", help="write the training rows, then the test rows")
    maker.add_argument("output", type=Path, metavar="OUT.h5")
    maker.add_argument("--source", type=Path, default=DEBIAN_FOLDER, metavar="DIR")
    checker = commands.add_parser("check", help="compare a result with NumPy's")
    checker.add_argument("data", type=Path, metavar="DATA.h5")
    checker.add_argument("result", type=Path, metavar="RESULT.h5")
    checker.add_argument("--train-rows", type=int, default=TRAINING_ROWS, metavar="N")
    checker.add_argument("--lambda", type=float, default=100.0, dest="penalty", metavar="VALUE")
    arguments = parser.parse_args()
    try:
        if arguments.command == "make":
            make(arguments.source, arguments.output)
        else:
            check(arguments.data, arguments.result, arguments.train_rows, arguments.penalty)
    except (OSError, EOFError, KeyError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
