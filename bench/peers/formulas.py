"""The jobs whose text is the same in every library."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from peers.harness import Solvers

Array = Any

CG_MOST_PASSES = 50_000
CG_TOLERANCE = 1e-20  # on the square of the relative residual


@dataclass(frozen=True)
class Library:
    """What the formulas need beside operators."""

    inv: Callable[[Array], Array]
    eye: Callable[[int], Array]
    maximum: Callable[[Array, Array], Array]
    solve_definite: Callable[[Array, Array], Array]

    def gls(self, x: Array, m: Array, y: Array) -> tuple[Array]:
        inv = self.inv
        return (inv(x.T @ inv(m) @ x) @ x.T @ inv(m) @ y,)

    def tikhonov(self, a: Array, g: Array, b: Array) -> tuple[Array]:
        return (self.inv(a.T @ a + g.T @ g) @ a.T @ b,)

    def update(self, p: Array, h: Array, r: Array, x: Array, z: Array) -> tuple[Array, Array]:
        k = p @ h.T @ self.inv(h @ p @ h.T + r)
        return x + k @ (z - h @ x), (self.eye(p.shape[0]) - k @ h) @ p

    def restore(self, h: Array, y: Array, x: Array) -> tuple[Array]:
        hp = h.T @ self.inv(h @ h.T)
        return (hp @ y + (self.eye(h.shape[1]) - hp @ h) @ x,)

    def ensemble(self, b: Array, h: Array, r: Array, x: Array, y: Array) -> tuple[Array]:
        inv = self.inv
        return (x + inv(inv(b) + h.T @ inv(r) @ h) @ h.T @ inv(r) @ (y - h @ x),)

    def chain(self, a: Array, b: Array) -> tuple[Array]:
        return (self.maximum((2 * a + b) * (a - 0.5 * b), abs(a)) * b + 1 - a,)

    def cg(self, a: Array, b: Array) -> tuple[Array]:
        state = 0 * b, b, b, b @ b
        limit = CG_TOLERANCE * float(b @ b)
        for _ in range(CG_MOST_PASSES):
            if float(state[3]) <= limit:
                break
            state = cg_pass(a, state)
        return (state[0],)

    def kalman_pass(self, f: Array, h: Array) -> Callable[[Any, Array], tuple[Array, Array]]:
        drift, noise = 0.01 * self.eye(len(f)), 0.1 * self.eye(len(h))

        def advance(state: tuple[Array, Array], z: Array) -> tuple[Array, Array]:
            x, p = f @ state[0], f @ state[1] @ f.T + drift
            hp = h @ p
            k = self.solve_definite(hp @ h.T + noise, hp).T
            p = p - k @ hp
            return x + k @ (z - h @ x), 0.5 * (p + p.T)

        return advance

    def kalman(self, f: Array, h: Array, z: Array) -> tuple[Array, Array]:
        advance, state = self.kalman_pass(f, h), (0 * f[0], self.eye(len(f)))
        for observation in z:
            state = advance(state, observation)
        return state

    def solvers(self) -> Solvers[Array]:
        jobs = "gls", "tikhonov", "update", "restore", "ensemble", "chain", "cg", "kalman"
        return {job: getattr(self, job) for job in jobs}


def cg_pass(a: Array, state: tuple[Array, ...]) -> tuple[Array, Array, Array, Array]:
    x, r, p, rr = state
    ap = a @ p
    step = rr / (p @ ap)
    r = r - step * ap
    rr_next = r @ r
    return x + step * p, r, r + rr_next / rr * p, rr_next
