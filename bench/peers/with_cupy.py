"""The jobs in CuPy."""

import cupy
from cupyx.lapack import posv

from peers.formulas import Library
from peers.harness import HostArray, Solvers, run_peer


def ridge(x: cupy.ndarray, y: cupy.ndarray) -> tuple[cupy.ndarray]:
    gram = x.T @ x + 0.1 * cupy.eye(x.shape[1], dtype=x.dtype)
    return (posv(gram, x.T @ y),)


def gemm(a: cupy.ndarray, b: cupy.ndarray) -> tuple[cupy.ndarray]:
    return (a @ b,)


def solve(a: cupy.ndarray, b: cupy.ndarray) -> tuple[cupy.ndarray]:
    return (cupy.linalg.solve(a, b),)


def gp(p: cupy.ndarray, y: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
    half_squares = 0.5 * (p * p).sum(axis=1)
    kernel = p @ p.T
    kernel -= half_squares[:, None]
    kernel -= half_squares
    cupy.exp(kernel, out=kernel)
    kernel.ravel()[:: len(p) + 1] += 0.1
    # Imported here so that the other jobs do not pay for it.
    from cupyx.scipy.linalg import solve_triangular

    lower = cupy.linalg.cholesky(kernel)
    alpha = solve_triangular(lower, solve_triangular(lower, y, lower=True), lower=True, trans="T")
    return alpha, 2 * cupy.log(lower.diagonal()).sum()


def pca(x: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
    centred = x - x.mean(axis=0)
    values, vectors = cupy.linalg.eigh(centred.T @ centred / (x.shape[0] - 1))
    return values[-32:], cupy.abs(centred @ vectors[:, -32:])


LIBRARY = Library(cupy.linalg.inv, cupy.eye, cupy.maximum, posv)

SOLVERS: Solvers[cupy.ndarray] = {
    **LIBRARY.solvers(),
    "ridge": ridge,
    "gzip": ridge,
    "gemm": gemm,
    "lu": solve,
    "batch": solve,
    "gp": gp,
    "pca": pca,
}


def upload(host: HostArray) -> cupy.ndarray:
    # cupy.asarray would first copy the whole array into newly pinned memory.
    array = cupy.empty(host.shape, dtype=host.dtype)
    array.set(host)
    return array


if __name__ == "__main__":
    run_peer(
        SOLVERS,
        backend="cuda",
        upload=upload,
        download=cupy.asnumpy,
        wait=lambda _: cupy.cuda.runtime.deviceSynchronize(),
    )
