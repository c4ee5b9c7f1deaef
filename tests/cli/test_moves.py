"""Boxes and transfers, as plans for several devices or little memory make them."""

import h5py
import numpy as np
import pytest

RNG = np.random.default_rng(4)
A, B = RNG.standard_normal((2, 420, 420))
FOUR = ("--devices", "0,0,0,0")


def timing(runner):
    with h5py.File(runner.folder / "out.h5") as file:
        return file["lapipe/timing"][()]


def count_tasks(plan, kind):
    return sum(task["kind"] == kind for task in plan["tasks"])


@pytest.mark.parametrize("order", ["row", "column"])
@pytest.mark.threads
def test_a_sweep_is_saved_in_blocks_repeated_and_verified(device, order):
    job = device.formulas({"C": "log(A @ B + shift)"}, A=A, B=B)
    job["sweep"] = {"shift": [0.0, 1000.0]}
    job["output"]["order"] = order
    options = ("--devices", "0", "--memory", "1MiB")
    assert count_tasks(device.plan(job, *options), "write") > 1
    done = device.run(job, *options, "--repeat", 1, "--verify", "--no-sync")
    with np.errstate(invalid="ignore"):
        expected = np.log([A @ B, A @ B + 1000])
    saved = device.results()["C"]
    np.testing.assert_allclose(saved.T if order == "column" else saved, expected, atol=1e-6)
    assert f"({np.isnan(expected).sum()} of {A.size} elements)" in done.stderr
    assert done.stderr.count("warning") == 1


@pytest.mark.parametrize("env", [{}, {"LAPIPE_NO_PEER": "1"}, {"LAPIPE_SHUFFLE": "1"}], ids=str)
@pytest.mark.threads
def test_transfers_are_timed_and_summed_up(device, env):
    steps = {
        "C": {"expr": "A @ B", "device": 1},
        "D": {"expr": "C @ C", "device": 3},
    }
    done = device.run(device.formulas(steps, A=A, B=B), *FOUR, "--no-sync", env=env)
    np.testing.assert_allclose(device.results()["D"], A @ B @ A @ B, atol=1e-8)
    rows = timing(device)
    (transfer,) = rows[rows["kind"] == b"transfer"]
    assert (transfer["device"], transfer["bytes"]) == (3, A.nbytes)
    assert transfer["seconds"] > 0
    assert "moved      1.35 MiB" in done.stderr
    assert [f"on device {i}" in done.stderr for i in range(4)] == [False, True, False, True]
    with h5py.File(device.folder / "out.h5") as file:
        assert file["lapipe"].attrs["devices"] == "0,0"


@pytest.mark.threads
def test_a_streamed_loop_moves_its_blocks_in_every_pass(lapipe):
    loop = {"count": 5, "start": {"x": "B[0]"}, "next": {"x": "tanh(A @ x)"}}
    job = lapipe.formulas({"it": {"loop": loop}}, A=A, B=B)
    job["output"]["save"] = {"x": "it.x"}
    plan = lapipe.plan(job, "--memory", "512KiB")
    lapipe.run(job, "--memory", "512KiB", "--repeat", 1, "--no-sync")
    expected = B[0]
    for _ in range(5):
        expected = np.tanh(A @ expected)
    np.testing.assert_allclose(lapipe.results()["x"], expected, atol=1e-8)
    rows = timing(lapipe)
    reads = rows[rows["kind"] == b"read"]
    assert len(reads) == count_tasks(plan, "read")
    assert reads["bytes"].sum() > 3 * A.nbytes


@pytest.mark.threads
def test_the_scratch_file_has_no_name_and_needs_a_folder(lapipe):
    job = lapipe.formulas({"x": "norm(A @ B @ A - A @ B)"}, A=A, B=B)
    options = ("--memory", "1MiB", "--host-memory", "0", "--no-sync")
    assert "in a scratch file" in lapipe.run(job, *options, "--scratch", "spare").stderr
    np.testing.assert_allclose(lapipe.results()["x"], np.linalg.norm(A @ B @ A - A @ B))
    assert list((lapipe.folder / "spare").iterdir()) == []
    refused = lapipe.run(job, *options, "--scratch", "in.h5", status=3)
    assert "cannot make a scratch file in in.h5" in refused.stderr
