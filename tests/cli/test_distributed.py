"""Factorisations that all ranks make together: by ScaLAPACK, or on GPUs by cuSOLVERMp.
$LAPIPE_RANDOM_JOBS sets how many random jobs are tried."""

import json
import os
import random
import re
import signal

import h5py
import numpy as np
import pytest
from conftest import BINARY
from factorisations import assert_same_factorisations, random_factorisations
from numerics import conditioned
from ranks import needs_mpi, with_a_gpu_each
from test_rank_checkpoints import compare_with_an_unbroken_run

JOBS = int(os.environ.get("LAPIPE_RANDOM_JOBS", "3"))
LIBRARIES = {"cpu": "scalapack", "cuda": "cusolvermp"}
ROUTINES = {"getrf", "potrf", "geqrf", "orgqr", "syevd"}


def distributed(runner, count):
    if not (BINARY.parent / f"lapipe-{LIBRARIES[runner.backend]}.so").exists():
        pytest.skip(f"no {LIBRARIES[runner.backend]}")
    ranks = with_a_gpu_each(runner, count)
    # ScaLAPACK's ranks spin while they wait, and here they share the cores.
    ranks.environment |= {"LAPIPE_DISTRIBUTED": "always", "OMPI_MCA_mpi_yield_when_idle": "1"}
    return ranks


def routines_run(runner):
    with h5py.File(runner.folder / "out.h5") as file:
        rows = file["lapipe/timing"][()]
    return {row["op"].decode() for row in rows if b"distributed" in row["algorithm"]}


def compare_with_one_device(ranks, runner, job, n, *options):
    runner.run(job, "--no-sync", "--backend", "cpu")
    expected = runner.results()
    ranks.run(job, "--no-sync", *options)
    assert_same_factorisations(runner.results(), expected, n)


@needs_mpi
@pytest.mark.parametrize("seed", range(JOBS))
def test_random_factorisations_by_scalapack(lapipe, seed):
    chance = random.Random(seed)
    n = chance.randrange(30, 70)
    groups = ["lu", "det", "cholesky", "qr", "lstsq", "pencil"]
    groups += chance.sample(["inv", "wide_qr", "shortest", "eigh", "eigvalsh"], 2)
    job = random_factorisations(lapipe, seed, groups, n, (chance.randrange(2 * n, 3 * n), n))
    options = ["--memory", 16 * 24 * n * n] if seed % 2 else []
    ranks = distributed(lapipe, 2 + seed % 3)
    ranks.environment |= {"LAPIPE_SHUFFLE": str(seed)} if seed % 4 > 1 else {}
    compare_with_one_device(ranks, lapipe, job, n, "--repeat", 1, *options)
    assert routines_run(lapipe) == ROUTINES


# The ranks take turns on the card, so each message takes milliseconds.
@needs_mpi
@pytest.mark.parametrize(
    ("count", "dtype", "groups", "routines"),
    [
        (2, np.float64, ["lu", "eigh"], {"getrf", "syevd"}),
        (4, np.complex128, ["lu", "eigh"], {"getrf", "syevd"}),
        (2, np.complex64, ["det", "lstsq", "pencil"], ROUTINES),
        (4, np.float32, ["det", "cholesky", "qr"], ROUTINES - {"syevd"}),
    ],
)
def test_factorisations_by_cusolvermp(gpu, count, dtype, groups, routines):
    job = random_factorisations(gpu, count, groups, 18, (37, 18), dtype)
    compare_with_one_device(distributed(gpu, count), gpu, job, 18)
    assert routines_run(gpu) == routines


def faulty_matrices(n):
    rng = np.random.default_rng(1)
    singular, spoiled = (conditioned(rng, (n, n), np.float64, 10) for _ in range(2))
    singular[:, 9] = 0
    spoiled[5, 6] = np.nan
    return {"Z": singular, "N": spoiled, "I": np.diag(np.where(np.arange(n) == 9, -1.0, 1))}


@needs_mpi
def test_faults_are_found_as_on_one_device(device):
    formulas = ["solve(Z, Z[0], {})", "solve(N, Z[0], {})", "cholesky(I, {})", "det(Z, {})"]
    if device.backend == "cpu":
        formulas += ["eigvalsh(N + N.T, {})", "lstsq(N, Z[0], {})", "lstsq(Z, Z[0], {})"]
    steps = {f"x{i}": formula.format("on_fail=nan") for i, formula in enumerate(formulas)}
    job = device.formulas(steps, **faulty_matrices(18))
    compare_with_one_device(distributed(device, 2), device, job, 18)
    assert np.isnan(device.results()["x2"]).all() and device.results()["x3"] == 0


@needs_mpi
def test_a_failure_names_its_pivot(lapipe):
    job = lapipe.formulas({"x": "cholesky(I)"}, **faulty_matrices(11))
    expected = lapipe.run(job, status=4).stderr
    assert distributed(lapipe, 2).run(job, status=4).stderr == expected


@needs_mpi
def test_the_second_attempt_in_a_loop(lapipe):
    job = random_factorisations(lapipe, 1, [], 20, (1, 1))
    inner = {"w, v": "eigh(S + H)", "root": "(v * sqrt(w)) @ v.H"}
    loop = {"count": 2, "start": {"H": "M"}, "steps": inner, "next": {"H": "root"}}
    job["steps"] = {"each": {"loop": loop}, "x": "each.H"}
    job["output"]["save"] = ["x"]
    ranks = distributed(lapipe, 2)
    ranks.environment["LAPIPE_ALGORITHM"] = "eigh.perturbed"
    compare_with_one_device(ranks, lapipe, job, 20)
    assert routines_run(lapipe) == {"syevd"}


@needs_mpi
def test_a_killed_run_resumes_to_the_same_bits(lapipe):
    job = random_factorisations(lapipe, 1, ["lu", "qr", "pencil"], 40, (90, 40))
    compare_with_an_unbroken_run(distributed(lapipe, 2), job, [(3, 1, signal.SIGKILL)])


CLUSTER = "devices: {count: 1}\nnodes: {count: %d, cusolvermp: true}\n"


def large_job(steps, save, **shapes):
    inputs = {
        name: {"file": "absent.h5", "dataset": name, "shape": shape, "dtype": "float64"}
        for name, shape in shapes.items()
    }
    return {"inputs": inputs, "steps": steps, "output": {"file": "out.h5", "save": save}}


def plan_for_cluster(runner, job, ranks):
    machine = runner.job(CLUSTER % ranks, "cluster.yaml")
    done = runner("plan", runner.job(job), "--machine", machine, "--format", "json")
    return json.loads(done.stdout)["tasks"]


def test_each_rank_reads_its_own_tiles(lapipe):
    n = 65_000
    job = large_job({"x": "solve(A, b)"}, ["x"], A=[n, n], b=[n])
    tasks = plan_for_cluster(lapipe, job, 4)
    first = next(i for i, task in enumerate(tasks) if task.get("algorithm") == "distributed")
    assert [(task["op"], task["device"]) for task in tasks[first : first + 4]] == [
        ("getrf", device) for device in range(4)
    ]
    assert sum(task["bytes"] for task in tasks[:first] if task["op"] == "transfer") < 100 * n
    assert sum(task["bytes"] for task in tasks if task["op"] == "read") < 8.01 * n * n


def test_a_refused_eigh_names_the_command_that_would_run_it(lapipe):
    job = large_job({"w, V": "eigh(H)"}, ["w", "V"], H=[66_000, 66_000])
    refusal = lapipe("plan", lapipe.job(job), "--machine", "h100x8", status=3).stderr
    found = re.search(r"cuSOLVERMp.*: mpirun -np (\d+) .*lapipe run job.yaml --mpi$", refusal, re.M)
    tasks = plan_for_cluster(lapipe, job, int(found[1]))
    assert any(task["op"] == "syevd" and "distributed" in task["algorithm"] for task in tasks)


def test_least_squares_may_have_more_columns_than_one_card_could_take(lapipe):
    job = large_job({"x": "lstsq(A, b)"}, ["x"], A=[50_000, 42_000], b=[50_000])
    tasks = plan_for_cluster(lapipe, job, 4)
    assert {"geqrf", "orgqr"} == {t["op"] for t in tasks if "distributed" in t.get("algorithm", "")}


def test_a_call_that_cannot_fit_is_named_however_large_it_is(lapipe):
    job = large_job({"w": "eigvals(A)"}, ["w"], A=[10**6, 10**6])
    refusal = lapipe("plan", lapipe.job(job), "--machine", "h100x1", status=3).stderr
    assert "(geev) cannot be split further" in refusal and "mpirun" not in refusal
