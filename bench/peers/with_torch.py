"""The jobs in PyTorch."""

import torch

from peers.formulas import Library
from peers.harness import Solvers, run_peer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def ridge(x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor]:
    gram = x.T @ x + 0.1 * torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
    return (torch.cholesky_solve(x.T @ y, torch.linalg.cholesky(gram)),)


def gemm(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor]:
    return (a @ b,)


def solve(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor]:
    return (torch.linalg.solve(a, b),)


def gp(p: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    half_squares = 0.5 * (p * p).sum(dim=1)
    kernel = (p @ p.T).sub_(half_squares[:, None]).sub_(half_squares).exp_()
    kernel.diagonal().add_(0.1)
    lower = torch.linalg.cholesky(kernel)
    return torch.cholesky_solve(y[:, None], lower)[:, 0], 2 * lower.diagonal().log().sum()


def pca(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    centred = x - x.mean(dim=0)
    values, vectors = torch.linalg.eigh(centred.T @ centred / (x.shape[0] - 1))
    return values[-32:], torch.abs(centred @ vectors[:, -32:])


def eye(size: int) -> torch.Tensor:
    return torch.eye(size, dtype=torch.float64, device=DEVICE)


def solve_definite(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    # Unlike cholesky, this does not wait for the device to report.
    return torch.cholesky_solve(b, torch.linalg.cholesky_ex(a).L)


LIBRARY = Library(torch.linalg.inv, eye, torch.maximum, solve_definite)

SOLVERS: Solvers[torch.Tensor] = {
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
    run_peer(
        SOLVERS,
        backend=DEVICE,
        upload=lambda host: torch.from_numpy(host).to(DEVICE),
        # The solvers return column-major results, which the device reorders faster than the host.
        download=lambda tensor: tensor.contiguous().cpu().numpy(),
        wait=lambda _: torch.cuda.synchronize() if DEVICE == "cuda" else None,
    )
