"""The jobs in PyTorch."""

import torch

from peers.harness import Solvers, run_peer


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


SOLVERS: Solvers[torch.Tensor] = {
    "ridge": ridge,
    "gzip": ridge,
    "gemm": gemm,
    "lu": solve,
    "batch": solve,
    "gp": gp,
    "pca": pca,
}

if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    run_peer(
        SOLVERS,
        backend=device,
        upload=lambda host: torch.from_numpy(host).to(device),
        # The solvers return column-major results, which the device reorders faster than the host.
        download=lambda tensor: tensor.contiguous().cpu().numpy(),
        wait=lambda _: torch.cuda.synchronize() if device == "cuda" else None,
    )
