"""The jobs in NumPy, on the CPU."""

import numpy as np

from peers.formulas import Library
from peers.harness import HostArray, Solvers, run_peer


def ridge(x: HostArray, y: HostArray) -> tuple[HostArray]:
    # NumPy has no Cholesky solve, and importing SciPy for one costs more than LU at this size.
    gram = x.T @ x + 0.1 * np.eye(x.shape[1])
    return (np.linalg.solve(gram, x.T @ y),)


def gemm(a: HostArray, b: HostArray) -> tuple[HostArray]:
    return (a @ b,)


def solve(a: HostArray, b: HostArray) -> tuple[HostArray]:
    return (np.linalg.solve(a, b),)


def gp(p: HostArray, y: HostArray) -> tuple[HostArray, HostArray]:
    half_squares = 0.5 * (p * p).sum(axis=1)
    kernel = p @ p.T
    kernel -= half_squares[:, None]
    kernel -= half_squares
    np.exp(kernel, out=kernel)
    kernel.ravel()[:: len(p) + 1] += 0.1
    # Imported here so that the other jobs do not pay for it.
    from scipy.linalg import cho_factor, cho_solve

    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, y, check_finite=False), 2 * np.log(factor[0].diagonal()).sum()


def pca(x: HostArray) -> tuple[HostArray, HostArray]:
    centred = x - x.mean(axis=0)
    values, vectors = np.linalg.eigh(centred.T @ centred / (x.shape[0] - 1))
    return values[-32:], np.abs(centred @ vectors[:, -32:])


LIBRARY = Library(np.linalg.inv, np.eye, np.maximum, np.linalg.solve)

SOLVERS: Solvers[HostArray] = {
    **LIBRARY.solvers(),
    "ridge": ridge,
    "gzip": ridge,
    "gemm": gemm,
    "lu": solve,
    "batch": solve,
    "gp": gp,
    "pca": pca,
}

if __name__ == "__main__":
    run_peer(SOLVERS, backend="cpu", upload=np.asarray, download=np.asarray, wait=lambda _: None)
