"""The jobs in CuPy."""

import cupy
from cupyx.lapack import posv

from peers.harness import HostArray, run_peer


def ridge(x: cupy.ndarray, y: cupy.ndarray) -> tuple[cupy.ndarray]:
    gram = x.T @ x + 0.1 * cupy.eye(x.shape[1], dtype=x.dtype)
    return (posv(gram, x.T @ y),)


def gemm(a: cupy.ndarray, b: cupy.ndarray) -> tuple[cupy.ndarray]:
    return (a @ b,)


def solve(a: cupy.ndarray, b: cupy.ndarray) -> tuple[cupy.ndarray]:
    return (cupy.linalg.solve(a, b),)


SOLVERS = {"ridge": ridge, "gzip": ridge, "gemm": gemm, "lu": solve, "batch": solve}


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
