"""What streamed jobs read, spill and wait for, in plans for H100s and in runs in little memory."""

import json
import os
import random

import h5py
import numpy as np
import pytest
from numerics import INEXACT, random_array
from numpy.testing import assert_allclose, assert_array_equal
from test_split_plans import assert_balanced, bytes_of, declared, plan_of, tasks_of

ONE = ["--devices", "0"]


def bytes_read(plan):
    """Over all iterations."""
    total = 0
    for task in tasks_of(plan, "read"):
        around = [body for body in plan["bodies"] if body["begin"] < task["id"] < body["end"]]
        total += task["bytes"] * np.prod([body["passes"] for body in around])
    return total


def minibatches(rows, size, start="k * m"):
    steps = {"B": f"X[{start}:{start} + m]", "t": "y[k * m:k * m + m]"}
    loop = {"count": rows // size, "index": "k", "start": {"w": "zeros(X.shape[1])"}}
    loop |= {"steps": steps, "next": {"w": "w - B.T @ (B @ w - t) / m / 8"}}
    return {"L": {"loop": loop | {"collect": {"size": "norm(w)"}}}, "w": "L.w", "size": "L.size"}


@pytest.mark.parametrize(
    ("formula", "shapes"),
    [
        ("sum((A @ B) ** 2, axis=0)", {"A": [100000, 30000], "B": [30000, 3000000]}),
        ("norm(A @ B)", {"A": [300000, 300000], "B": [300000, 300000]}),
    ],
)
def test_streamed_products_keep_eight_devices_busy(lapipe, formula, shapes):
    plan = plan_of(lapipe, declared({"r": formula}, shapes))
    computing = sum(device["busy_seconds"] for device in plan["devices"]) / 8
    assert plan["predicted_seconds"] < 1.3 * computing


# The fallback of the second would take far longer than the job.
@pytest.mark.parametrize("shape", [[30_000_000, 400], [1_000_000, 20_000]])
def test_the_default_number_of_devices_is_the_fastest(lapipe, shape):
    job = declared({"b": "lstsq(X, y)"}, {"X": shape, "y": shape[:1]})
    times = [
        plan_of(lapipe, job, "--devices", ",".join(map(str, range(count))))["predicted_seconds"]
        for count in (1, 2, 3, 8)
    ]
    assert plan_of(lapipe, job)["predicted_seconds"] <= 1.02 * min(times)


@pytest.mark.parametrize(
    ("formula", "shapes"),
    [
        ("einsum('Qik,kl,Qlj->ij', X, D, X)", {"X": [5000, 1800, 1800], "D": [1800, 1800]}),
        ("X.T @ (tanh(X @ v) - y)", {"X": [200000, 100000], "v": [100000], "y": [200000]}),
        ("X.T @ (X @ V)", {"X": [150000, 150000], "V": [150000, 4]}),
        ("solve(X, b)", {"X": [30000, 1000, 1000], "b": [30000, 1000, 1]}),
    ],
)
def test_one_pass_serves_all_users_of_a_block(lapipe, formula, shapes):
    plan = plan_of(lapipe, declared({"r": formula}, shapes), *ONE)
    assert bytes_of(plan, "read") < 1.01 * 8 * np.prod(shapes["X"])
    assert not tasks_of(plan, "spill")


def test_a_saved_product_is_written_while_it_is_computed(lapipe):
    job = declared({"C": "A @ B"}, {"A": [150000, 150000], "B": [150000, 150000]})
    plan = plan_of(lapipe, job, *ONE)
    assert plan["predicted_seconds"] < 1.2 * plan["predicted_compute_seconds"]


def test_an_lu_that_nearly_fills_a_card_spills_nothing(lapipe):
    job = declared({"x": "solve(A, b)"}, {"A": [84000, 84000], "b": [84000]})
    assert not tasks_of(plan_of(lapipe, job, *ONE), "spill")


def test_a_streamed_solve_and_its_check_fetch_the_factors_once(lapipe):
    job = declared({"x": "solve(A, b)"}, {"A": [120000, 120000], "b": [120000]})
    assert bytes_of(plan_of(lapipe, job, *ONE), "fetch") < 8 * 120000**2


PRINCIPAL_COMPONENTS = {"C": "X - mean(X, axis=0)", "_, s, V": "svd(C)", "r": "(C @ V[:3].T) ** 2"}


def test_a_map_of_a_streamed_input_is_computed_again_and_not_spilled(lapipe):
    job = declared(PRINCIPAL_COMPONENTS, {"X": [20_000_000, 1500]})
    job["output"]["save"] = ["r"]
    plan = plan_of(lapipe, job, *ONE)
    assert bytes_of(plan, "read") < 3 * 8 * 20_000_000 * 1500
    assert bytes_of(plan, "spill") < 2**30


@pytest.mark.parametrize("devices", ["0", "0,0,0"])
def test_each_user_of_a_recomputed_map_gets_the_same_values(device, devices):
    x = np.random.default_rng(1).standard_normal((6000, 64)) + 3
    steps = {"C": "X - mean(X, axis=0)", "D": "C / max(C)", "v": "D.T @ D[:, 0]"}
    job = device.formulas(steps | {"u": "D @ v", "r": "C.T @ (u / norm(u))"}, X=x)
    job["output"]["save"] = ["r"]
    device.environment["LAPIPE_RATES"] = str(device.job("files: {write: 1 MB/s}", "rates.yaml"))
    options = ["--memory", "512KiB", "--host-memory", "0", "--devices", devices]
    assert bytes_of(device.plan(job, *options), "spill") < x.nbytes
    device.run(job, "--no-sync", *options)
    c = x - x.mean(axis=0)
    u = c @ (c.T @ c[:, 0])
    assert_allclose(device.results()["r"], c.T @ u / np.linalg.norm(u), atol=1e-11)


def test_a_loop_keeps_most_of_a_card_for_the_matrix_that_it_streams(lapipe):
    loop = {"count": 50, "start": {"v": "ones(130000)"}, "next": {"v": "tanh(A @ v)"}}
    job = declared({"L": {"loop": loop}, "r": "L.v"}, {"A": [130000, 130000]})
    plan = plan_of(lapipe, job, *ONE)
    assert bytes_read(plan) / 50 < 8 * 130000**2 - 0.55 * plan["memory_bytes"]


def test_check_says_whether_a_job_fits(lapipe):
    machine = ("--machine", "h100x1")
    fitting = lapipe.check(declared({"C": "A @ A"}, {"A": [200000, 200000]}), *machine)
    assert "is valid, and fits h100x1" in fitting.stderr
    large = declared({"w": "eigvals(A)"}, {"A": [200000, 200000]})
    assert "does not fit h100x1" in lapipe.check(large, *machine, status=3).stderr
    (verdict,) = json.loads(lapipe.check(large, *machine, "--format", "json", status=3).stdout)
    assert not verdict["ok"]
    assert "not enough memory" in str(verdict["diagnostics"])
    lapipe.check(large)


@pytest.mark.parametrize("devices", ["0", "0,0,0"])
def test_minibatches_are_each_read_once(device, devices):
    rng = np.random.default_rng(1)
    x, y = rng.standard_normal((6000, 64)), rng.standard_normal(6000)
    job = {"params": {"m": 150}, **device.formulas(minibatches(6000, 150), X=x, y=y)}
    job["output"]["save"] = ["w", "size"]
    options = ["--memory", "1MiB", "--devices", devices]
    assert bytes_read(device.plan(job, *options)) < 1.1 * (x.nbytes + y.nbytes)
    device.run(job, "--no-sync", *options)
    w, sizes = np.zeros(64), []
    for batch, target in zip(x.reshape(-1, 150, 64), y.reshape(-1, 150), strict=True):
        sizes.append(np.linalg.norm(w))
        w = w - batch.T @ (batch @ w - target) / 1200
    assert_allclose(device.results()["w"], w, rtol=0, atol=1e-14)
    assert_allclose(device.results()["size"], sizes, rtol=1e-11)


def test_a_minibatch_past_the_end_fails_as_in_a_loop(lapipe):
    arrays = {"X": np.ones((6000, 10)), "y": np.ones(6000)}
    job = {"params": {"m": 200}, **lapipe.formulas(minibatches(6000, 200, "k * m + 1"), **arrays)}
    job["output"]["save"] = ["w", "size"]
    whole = lapipe.run(job, status=4).stderr.splitlines()[0]
    assert "in iteration 29 (from 0) of 'L'" in whole
    assert lapipe.run(job, "--memory", "128KiB", status=4).stderr.splitlines()[0] == whole


def candidates(count, formula):
    loop = {"count": count, "index": "k", "start": {"total": 0.0}, "steps": {"x": formula}}
    loop |= {"next": {"total": "total + x[0]"}, "collect": {"x": "x"}}
    return {"L": {"loop": loop}, "r": "L.x + L.total"}


def test_independent_iterations_are_spread(lapipe):
    shapes = {"A": [12000, 12000], "B": [12000, 12000]}
    job = declared(candidates(64, "eigvalsh(A + k * B)"), shapes)
    plan = plan_of(lapipe, job)
    assert_balanced(plan)
    assert plan["predicted_seconds"] < plan_of(lapipe, job, *ONE)["predicted_seconds"] / 4


def test_spread_iterations_agree_with_the_loop(lapipe):
    a = np.random.default_rng(2).standard_normal((500, 500))
    job = lapipe.formulas(candidates(7, "solve(A + k * eye(500), A[k])"), A=a)
    job["output"]["save"] = ["r"]
    options = ["--devices", "0,0,0"]
    assert {task["device"] for task in tasks_of(lapipe.plan(job, *options), "getrf")} == {0, 1, 2}
    lapipe.run(job, "--no-sync", *options)
    x = np.array([np.linalg.solve(a + k * np.eye(500), a[k]) for k in range(7)])
    assert_allclose(lapipe.results()["r"], x + x[:, 0].sum(), atol=1e-7)


@pytest.mark.parametrize("chunks", [(15, 400), (400, 6), (30, 40)], ids=str)
def test_blocks_follow_compressed_chunks(lapipe, chunks):
    x = np.random.default_rng(3).integers(-3, 4, (400, 400)).astype(float)
    job = lapipe.formulas({"r": "X @ arange(400)"}, X=x)
    with h5py.File(lapipe.folder / "in.h5", "w") as file:
        file.create_dataset("X", data=x, chunks=chunks, compression="gzip")
    options = ["--memory", "1MiB"]
    lapipe.run(job, "--no-sync", *options)
    assert_array_equal(lapipe.results()["r"], x @ np.arange(400))
    sizes = [task["bytes"] // 8 for task in tasks_of(lapipe.plan(job, *options), "read")]
    assert len(sizes) > 1
    assert max(sizes) % np.prod(chunks) == 0


def random_system(runner, seed):
    """Factorisations, products and contractions of a few arrays, all of them well conditioned."""
    chance, rng = random.Random(seed), np.random.default_rng(seed)
    dtype = chance.choice(INEXACT)
    n, m = chance.randrange(70, 150), chance.randrange(1, 200)
    a = np.linalg.qr(random_array(rng, (n, n), dtype))[0]
    arrays = {"A": a, "B": random_array(rng, (n, m), dtype)}
    arrays |= {"T": random_array(rng, (m // 3 + 1, 12, 12), dtype)}
    matrix = chance.choice(["A", "A.T", "A.H", "A[::-1]", "(A @ A)", "(2 * A + eye(A.shape[0]))"])
    formulas = [
        f"solve({matrix}, B)",
        f"solve({matrix}, B[:, 0]) + solve({matrix}.T, B[:, -1])",
        f"inv({matrix})",
        f"B.T @ inv({matrix})",
        f"det({matrix} / norm({matrix}[0]))",
        f"solve(stack([{matrix}, A]), B[None])",
        f"{matrix} @ B + B",
        f"norm({matrix} @ B @ B.H)",
        "B @ (B.H @ B[:, 0] - B[0])",
        "einsum('qik,kl,qlj->ij', T, T[0], T)",
        "reshape(transpose(T, (1, 0, 2)), (3, 4, -1)) * 2",
        "B[::-1] - mean(B, axis=0)",
    ]
    steps = {f"s{i}": formula for i, formula in enumerate(chance.sample(formulas, 2))}
    used = {name: array for name, array in arrays.items() if name in str(steps)}
    return runner.formulas(steps, **used)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAPIPE_RANDOM_JOBS", "8"))))
def test_a_random_system_agrees_with_one_device(lapipe, seed):
    job = random_system(lapipe, seed)
    lapipe.run(job, "--no-sync")
    expected = lapipe.results()
    chance = random.Random(seed)
    options = ["--devices", ",".join("0" * (1 + seed % 8))]
    options += ["--host-memory", chance.choice(["0", "64KiB", "1GiB"])]
    itemsize = 2 * max(np.finfo(result.dtype).bits for result in expected.values()) // 8
    options += ["--memory", f"{chance.randrange(16, 40) * itemsize}KiB"]
    lapipe.run(job, "--no-sync", *options, env={"LAPIPE_SHUFFLE": str(seed)} if seed % 3 else {})
    for name, result in lapipe.results().items():
        bound = 1000 * np.finfo(result.dtype).eps * np.abs(expected[name]).max()
        assert_allclose(result, expected[name], rtol=0, atol=bound, err_msg=job["steps"][name])


@pytest.mark.parametrize(
    ("value", "fault"), [(1, None), (np.nan, "holds NaN or Inf"), (1.7e308, "overflow")]
)
def test_a_wide_qr_is_streamed(lapipe, value, fault):
    a = np.random.default_rng(5).standard_normal((16, 200_000))
    a[:, -3] = value
    job = lapipe.formulas({"Q, R": "qr(A)"}, A=a)
    job["output"]["save"] = ["Q", "R"]
    options = ["--no-sync", "--memory", "24MiB", "--devices", "0,0"]
    done = lapipe.run(job, *options, status=4 if fault else 0)
    if fault:
        assert fault in done.stderr
        return
    for found, expected in zip(lapipe.results().values(), np.linalg.qr(a), strict=True):
        assert_allclose(found, expected, atol=1e-12)
