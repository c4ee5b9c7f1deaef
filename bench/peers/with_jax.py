"""The jobs in JAX."""

import os
import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve

from peers.formulas import CG_MOST_PASSES, CG_TOLERANCE, Library, cg_pass
from peers.harness import Solvers, run_peer

# JAX leaves this function without annotations.
set_option: Callable[[str, object], None] = jax.config.update


def ridge(x: jax.Array, y: jax.Array) -> tuple[jax.Array]:
    gram = x.T @ x + 0.1 * jnp.eye(x.shape[1], dtype=x.dtype)
    return (cho_solve(cho_factor(gram, lower=True), x.T @ y),)


def gemm(a: jax.Array, b: jax.Array) -> tuple[jax.Array]:
    return (a @ b,)


def solve(a: jax.Array, b: jax.Array) -> tuple[jax.Array]:
    return (jnp.linalg.solve(a, b),)


def gp(p: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    half_squares = 0.5 * (p * p).sum(axis=1)
    kernel = jnp.exp(p @ p.T - half_squares[:, None] - half_squares) + 0.1 * jnp.eye(len(p))
    factor = cho_factor(kernel, lower=True)
    return cho_solve(factor, y), 2 * jnp.log(factor[0].diagonal()).sum()


def pca(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    centred = x - x.mean(axis=0)
    values, vectors = jnp.linalg.eigh(centred.T @ centred / (x.shape[0] - 1))
    return values[-32:], jnp.abs(centred @ vectors[:, -32:])


def solve_definite(a: jax.Array, b: jax.Array) -> jax.Array:
    return cho_solve(cho_factor(a, lower=True), b)


LIBRARY = Library(jnp.linalg.inv, jnp.eye, jnp.maximum, solve_definite)


def cg(a: jax.Array, b: jax.Array) -> tuple[jax.Array]:
    limit = CG_TOLERANCE * (b @ b)
    _, state = jax.lax.while_loop(
        lambda carry: (carry[0] < CG_MOST_PASSES) & (carry[1][3] > limit),
        lambda carry: (carry[0] + 1, cg_pass(a, carry[1])),
        (0, (jnp.zeros_like(b), b, b, b @ b)),
    )
    return (state[0],)


def kalman(f: jax.Array, h: jax.Array, z: jax.Array) -> tuple[jax.Array, jax.Array]:
    advance = LIBRARY.kalman_pass(f, h)
    start = jnp.zeros(len(f)), jnp.eye(len(f))
    (x, p), _ = jax.lax.scan(lambda state, row: (advance(state, row), None), start, z)
    return x, p


SOLVERS: Solvers[jax.Array] = {
    **LIBRARY.solvers(),
    "ridge": ridge,
    "gzip": ridge,
    "gemm": gemm,
    "lu": solve,
    "batch": solve,
    "gp": gp,
    "pca": pca,
    "cg": cg,
    "kalman": kalman,
}


def keep_compiled_programs(folder: str) -> None:
    set_option("jax_compilation_cache_dir", folder)
    # By default only programs that were slow to compile are kept.
    set_option("jax_persistent_cache_min_compile_time_secs", 0)
    set_option("jax_persistent_cache_min_entry_size_bytes", -1)


if __name__ == "__main__":
    set_option("jax_enable_x64", True)
    input_folder = os.path.dirname(sys.argv[2])
    keep_compiled_programs(os.path.join(input_folder, "jax-cache"))
    run_peer(
        {job: jax.jit(solver) for job, solver in SOLVERS.items()},
        backend=jax.default_backend(),
        upload=jax.device_put,
        download=np.asarray,
        wait=jax.block_until_ready,
    )
