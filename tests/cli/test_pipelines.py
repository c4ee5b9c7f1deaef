"""A large product that is only saved is made in bands, and written as they are done."""

import os

import numpy as np
import pytest
from numerics import random_array
from test_split_plans import bytes_of, declared, plan_of, tasks_of

SQUARES = {"A": [16384, 16384], "B": [16384, 16384]}
ONE = ("--devices", "0")


@pytest.mark.parametrize("formula", ["A @ B", "(A @ B).T", "tanh(A @ B) + 1", "exp(A) @ B"])
def test_writing_begins_before_the_second_band(lapipe, formula):
    plan = plan_of(lapipe, declared({"C": formula}, SQUARES), *ONE)
    products, writes = tasks_of(plan, "gemm"), tasks_of(plan, "write")
    assert len(products) == len(writes) == 8
    assert writes[0]["id"] < products[1]["id"]
    assert bytes_of(plan, "read") == 2 * bytes_of(plan, "write") == 2**32


@pytest.mark.parametrize(
    ("steps", "shapes"),
    [
        ({"C": "A @ B"}, {"A": [2048, 16384], "B": [16384, 2048]}),  # little to write
        ({"C": "A @ B"}, {"A": [16384, 64], "B": [64, 16384]}),  # little to compute
        ({"C": "A @ B", "D": "inv(C)"}, SQUARES),  # needed in one piece
        ({"C": "A @ B[::-1]"}, SQUARES),  # each band would copy B
    ],
)
def test_other_products_stay_whole(lapipe, steps, shapes):
    plan = plan_of(lapipe, declared(steps, shapes, save=list(steps)), *ONE)
    assert len(tasks_of(plan, "gemm")) == 1


def test_a_sum_of_products_is_added_up_in_its_bands(lapipe):
    plan = plan_of(lapipe, declared({"C": "A @ B + B @ A"}, SQUARES), *ONE)
    assert [task["op"] for task in plan["tasks"] if task["kind"] == "compute"] == ["gemm"] * 16


def test_only_the_end_of_a_chain_is_in_bands(lapipe):
    plan = plan_of(lapipe, declared({"C": "tanh(tanh(A @ B) @ B) @ B"}, SQUARES), *ONE)
    assert len(tasks_of(plan, "gemm")) == 2 + 8


@pytest.mark.parametrize("order", ["row", "column"])
def test_the_bands_make_up_the_product(device, order):
    rng = np.random.default_rng(1)
    # Large enough for bands to be worth while.
    cores = len(os.sched_getaffinity(0))
    size, inner = (4133, 48 * cores) if device.backend == "cpu" else (8228, 8192)
    a, b = random_array(rng, (size, inner)), random_array(rng, (inner, size - 32))
    job = device.formulas({"C": "abs(A @ B) + B[0]"}, A=a, B=b)
    job["output"]["order"] = order
    assert len(tasks_of(device.plan(job), "write")) > 1
    device.run(job, "--no-sync", "--repeat", "1")
    found = device.results()["C"]
    found = found if order == "row" else found.T
    np.testing.assert_allclose(found[::37], abs(a[::37] @ b) + b[0], rtol=0, atol=1e-9)
