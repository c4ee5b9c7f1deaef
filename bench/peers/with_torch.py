"""The jobs in PyTorch."""

import torch

from peers.harness import run_peer


def ridge(x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor]:
    gram = x.T @ x + 0.1 * torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
    return (torch.cholesky_solve(x.T @ y, torch.linalg.cholesky(gram)),)


def gemm(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor]:
    return (a @ b,)


def solve(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor]:
    return (torch.linalg.solve(a, b),)


SOLVERS = {"ridge": ridge, "gzip": ridge, "gemm": gemm, "lu": solve, "batch": solve}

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
