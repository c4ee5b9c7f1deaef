"""Seeded random factorisations on 1 to 8 logical devices in tight memory, against their results on
one device. $LAPIPE_RANDOM_JOBS sets how many."""

import os
import random

import pytest
from factorisations import assert_same_factorisations, random_factorisations
from numerics import INEXACT

JOBS = int(os.environ.get("LAPIPE_RANDOM_JOBS", "6"))
TALL = ["qr", "wide_qr", "lstsq", "shortest", "svd", "wide_svd"]
# The elements that a QR's workspace has however small its matrix is.
QR_WORKSPACE = 2 << 20


def compare_with_one_device(runner, job, devices, memory, chance, n):
    runner.run(job, "--no-sync")
    expected = runner.results()
    options = ["--devices", ",".join("0" * devices), "--memory", int(memory)]
    runner.run(job, "--no-sync", *options, "--host-memory", chance.choice(["0", "1GiB"]))
    assert_same_factorisations(runner.results(), expected, n)


@pytest.mark.parametrize("seed", range(JOBS))
def test_square_matrices(lapipe, seed):
    chance = random.Random(seed)
    dtype = chance.choice(INEXACT)
    n = chance.randrange(100, 160)
    groups = chance.sample(["lu", "det", "inv", "cholesky"], 2)
    job = random_factorisations(lapipe, seed, groups, n, (1, 1), dtype)
    memory = (n * n * chance.uniform(0.6, 2) + 16384) * dtype().itemsize
    compare_with_one_device(lapipe, job, 8 - seed % 8, memory, chance, n)


@pytest.mark.parametrize("seed", range(JOBS))
def test_tall_and_wide_matrices_and_part_of_a_spectrum(lapipe, seed):
    chance = random.Random(seed)
    dtype = chance.choice(INEXACT)
    columns = chance.randrange(3, 25)
    elements = QR_WORKSPACE // 8
    groups = [TALL[seed % 6], *["lowest"] * (seed % 3 == 0)]
    n = 300 if "lowest" in groups else 4
    job = random_factorisations(lapipe, seed, groups, n, (elements // columns, columns), dtype)
    memory = (QR_WORKSPACE + elements * chance.uniform(1, 2)) * dtype().itemsize
    compare_with_one_device(lapipe, job, 1 + seed % 8, memory, chance, 30)
