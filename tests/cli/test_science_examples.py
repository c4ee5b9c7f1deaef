"""The examples from several sciences, against NumPy and SciPy by other routes."""

import numpy as np
from conftest import ROOT
from numpy.testing import assert_allclose
from scipy import integrate, io, linalg, stats


def results_of(lapipe, name, *options):
    job = ROOT / "examples" / "pipelines" / f"{name}.yaml"
    lapipe("run", job, "--backend", "cpu", "--output", "out.h5", "--no-sync", *options)
    return lapipe.results()


def test_association_scan(lapipe):
    found = results_of(lapipe, "association_scan")
    G, y = found["G"], found["y"]
    ancestry = np.linalg.svd(stats.zscore(G), full_matrices=False)[0][:, :3]
    for variant in [0, 10, 500]:
        X = np.column_stack([G[:, variant], np.ones_like(y), found["age"], ancestry])
        estimates, (squares,), *_ = np.linalg.lstsq(X, y, rcond=None)
        freedom = len(y) - len(estimates)
        error = np.sqrt(squares / freedom * np.linalg.inv(X.T @ X)[0, 0])
        expected = estimates[0], 2 * stats.t.sf(abs(estimates[0]) / error, freedom)
        assert_allclose((found["effect"][variant], found["p"][variant]), expected, rtol=1e-8)


def test_hartree_fock(lapipe):
    assert_allclose(
        results_of(lapipe, "hartree_fock", "--set", "atoms=2")["energy"], -1.1167, atol=5e-5
    )
    found = results_of(lapipe, "hartree_fock")
    h, eri, D = found["h"], found["eri"], np.zeros((4, 4))
    for _ in range(60):
        F = h + np.einsum("pqrs,rs", eri, D) - np.einsum("prqs,rs", eri, D) / 2
        C = linalg.eigh(F, found["S"])[1][:, :2]
        D = 2 * C @ C.T
    nuclei = (3 + 2 / 2 + 1 / 3) / 1.4
    assert_allclose(found["energy"], np.sum(D * (h + F)) / 2 + nuclei, rtol=1e-12)


def test_power_spectrum(lapipe):
    found = results_of(lapipe, "power_spectrum")
    side = 2 * np.pi * np.fft.fftfreq(32, 500 / 32)
    k = np.linalg.norm(np.meshgrid(side, side, side[:17], indexing="ij"), axis=0).ravel()
    power = abs(np.fft.rfftn(found["density"]).ravel()) ** 2 * 500**3 / 32**6
    shells = stats.binned_statistic(k, [k, power], bins=8, range=(0.006 * np.pi, 0.065 * np.pi))
    k, power = shells.statistic
    assert_allclose(found["measured"], power, rtol=1e-12)
    assert_allclose(found["slope"], np.gradient(np.log(power), np.log(k)), rtol=1e-11)
    assert_allclose(found["sigma"] ** 2, integrate.trapezoid(k**2 * power, k) / (2 * np.pi**2))


def test_molecular_dynamics(lapipe):
    found = results_of(lapipe, "molecular_dynamics")
    x, v = found["lattice"], found["kicks"] - found["kicks"].mean(0)
    side, dt, path = 80 ** (1 / 3), 0.004, []
    for _ in range(200):
        path.append(x)
        d = (x[:, None] - x + side / 2) % side - side / 2
        inverse = 1 / (np.sum(d * d, axis=2) + np.eye(64))
        inverse[inverse < 2.1**-2] = 0
        v = v + dt * np.einsum("ij,ijk->ik", 48 * inverse**7 - 24 * inverse**4, d)
        x = x + dt * v
    displacement = np.mean((path - path[0]) ** 2, axis=(1, 2)) * 3
    assert_allclose(found["diffusion"], np.gradient(displacement, dt)[100:].mean() / 6, rtol=1e-8)
    assert_allclose(
        found["speeds"], np.percentile(np.linalg.norm(v, axis=1), [10, 50, 90]), rtol=1e-8
    )


def test_pagerank(lapipe):
    found = results_of(lapipe, "pagerank")
    A = io.mmread(ROOT / "examples" / "data" / "citations.mtx").toarray()
    moves = np.where(A.any(1, keepdims=True), A, 1.0)
    moves /= moves.sum(1, keepdims=True)
    rank = np.linalg.solve(np.eye(200) - 0.85 * moves.T, np.full(200, 0.15 / 200))
    assert_allclose(found["rank"], rank, rtol=1e-9)
    W = A + A.T
    heat = linalg.expm(2 * (W / W.sum(0) - np.eye(200)))[:, rank.argmax()]
    assert_allclose(found["heat"], heat, rtol=1e-11)
