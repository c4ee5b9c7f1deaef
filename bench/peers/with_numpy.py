"""The jobs in NumPy, on the CPU."""

import numpy as np

from peers.harness import HostArray, run_peer


def ridge(x: HostArray, y: HostArray) -> tuple[HostArray]:
    # NumPy has no Cholesky solve, and importing SciPy for one costs more than LU at this size.
    gram = x.T @ x + 0.1 * np.eye(x.shape[1])
    return (np.linalg.solve(gram, x.T @ y),)


def gemm(a: HostArray, b: HostArray) -> tuple[HostArray]:
    return (a @ b,)


def solve(a: HostArray, b: HostArray) -> tuple[HostArray]:
    return (np.linalg.solve(a, b),)


SOLVERS = {"ridge": ridge, "gzip": ridge, "gemm": gemm, "lu": solve, "batch": solve}

if __name__ == "__main__":
    run_peer(SOLVERS, backend="cpu", upload=np.asarray, download=np.asarray, wait=lambda _: None)
