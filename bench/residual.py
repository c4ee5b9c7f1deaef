"""Print how nearly a result satisfies its job's equations: residual.py JOB INPUT RESULT.

Each residual is relative, and is computed on the host without an explicit inverse.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import h5py
import numpy as np
from benchmarks import BENCHMARKS
from numpy.linalg import norm, solve
from numpy.typing import NDArray

Array = NDArray[np.float64]


def gls(x: Array, m: Array, y: Array, b: Array) -> float:
    gradient, right = (x.T @ solve(m, np.stack([y - x @ b, y], axis=1))).T
    return float(norm(gradient) / norm(right))


def tikhonov(a: Array, g: Array, b: Array, x: Array) -> float:
    return float(norm(a.T @ (a @ x - b) + g.T @ (g @ x)) / norm(a.T @ b))


def analysis(prior: Array, h: Array, r: Array, x: Array, y: Array, x_new: Array) -> float:
    """Of the condition for a minimum, by which the step is prior H' inv(R) (y - H x_new)."""
    step = x_new - x
    return float(norm(step - prior @ (h.T @ solve(r, y - h @ x_new))) / norm(step))


def update(p: Array, h: Array, r: Array, x: Array, z: Array, x_new: Array, p_new: Array) -> float:
    # Each column of the covariance is updated as a state is by an observation of zero.
    return max(analysis(p, h, r, x, z, x_new), analysis(p, h, r, p, np.zeros_like(h), p_new))


def restore(h: Array, y: Array, _: Array, x_new: Array) -> float:
    return float(norm(h @ x_new - y) / norm(y))


def cg(a: Array, b: Array, x: Array) -> float:
    return float(norm(a @ x - b) / norm(b))


RESIDUALS: dict[str, Callable[..., float]] = {
    "gls": gls,
    "tikhonov": tikhonov,
    "update": update,
    "restore": restore,
    "ensemble": analysis,
    "cg": cg,
}


def main() -> None:
    job, input_path, result_path = sys.argv[1:]
    with h5py.File(input_path, "r") as inputs, h5py.File(result_path, "r") as results:
        arrays = [inputs[source.name][()] for source in BENCHMARKS[job].inputs]
        arrays += [results[name][()] for name in BENCHMARKS[job].results]
    print(RESIDUALS[job](*arrays))


if __name__ == "__main__":
    main()
