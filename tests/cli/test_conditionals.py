"""`a if c else b` where only the run knows c."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

GOOD = np.array([[4.0, 1], [1, 3]])
SINGULAR = np.zeros((2, 2))
RIGHT = np.array([1.0, 2])


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize(
    "steps",
    [
        {"x": "solve(A, b) if c else solve(B, b)"},
        {"x": "p if c > 0.5 else q", "p": "solve(A, b)", "q": "inv(B) @ b"},
        {"x": "(solve(A, b) if c < 2 else solve(B, b)) if c else (b if c else pinv(B) @ b)"},
    ],
)
def test_only_the_chosen_side_runs(device, steps, flag):
    pair = {"A": GOOD, "B": SINGULAR} if flag else {"A": SINGULAR, "B": GOOD}
    job = device.formulas(steps, b=RIGHT, c=flag, **pair)
    job["output"]["save"] = ["x"]
    assert "warning" not in device.run(job).stderr
    assert_allclose(device.results()["x"], np.linalg.solve(GOOD, RIGHT), rtol=1e-14)


@pytest.mark.parametrize("formula", ["solve(S, b) if c else b", "b if ~c else b + b[i]"])
def test_the_chosen_side_can_fail(device, formula):
    job = device.formulas({"x": formula}, S=SINGULAR, b=RIGHT, c=True, i=2)
    assert "step 'x'" in device.run(job, status=4).stderr


def test_a_step_that_is_needed_anyway_fails_whichever_side_is_taken(device):
    job = device.formulas({"p": "solve(S, b)", "x": "p if c else b"}, S=SINGULAR, b=RIGHT, c=False)
    assert "step 'p'" in device.run(job, status=4).stderr


SOLVED = {"d": "solve(S, b)"}
ACCEPTING = {
    "count": 3,
    "index": "k",
    "start": {"x": "b", "y": 0.0},
    "next": {"x": "d if k > n else x", "y": "norm(d) if k > n else y"},
}


@pytest.mark.parametrize(("n", "status"), [(5, 0), (1, 4)])
@pytest.mark.parametrize(
    "steps",
    [
        {**SOLVED, "p": "d if n < 2 else b", "x": "p + (norm(d) if n < 2 else 0.0)"},
        {**SOLVED, "it": {"loop": ACCEPTING}, "x": "it.x + it.y"},
        {"it": {"loop": {**ACCEPTING, "steps": SOLVED}}, "x": "it.x + it.y"},
        {"it": {"loop": {**ACCEPTING, "steps": {"d": "solve(S, x)"}}}, "x": "it.x + it.y"},
    ],
)
def test_a_step_behind_several_guards_or_hoisted_fails_only_if_one_lets_it(
    device, steps, n, status
):
    job = device.formulas(steps, S=SINGULAR, b=RIGHT, n=n)
    job["output"]["save"] = ["x"]
    assert device.run(job, status=status).stderr.count("is singular") == (status == 4)


def test_a_swept_condition_guards_a_step_and_needs_one_plan(device):
    job = device.formulas({**SOLVED, "x": "d if u < 0 else u * b"}, S=SINGULAR, b=RIGHT)
    job = {**job, "sweep": {"u": [1.0, 2.0]}, "output": {"file": "out.h5", "save": ["x"]}}
    assert device.plan(job)["sweep"]["plans"] == 1
    device.run(job)
    assert_array_equal(device.results()["x"], [RIGHT, 2 * RIGHT])


def test_an_elementwise_choice_needs_no_branch_and_guards_its_index(device):
    job = device.formulas({"x": "b[i] if i < 2 else -1"}, b=RIGHT, i=7)
    assert device.plan(job)["bodies"] == []
    device.run(job)
    assert device.results()["x"] == -1


def test_a_loop_that_one_side_needs_runs_only_there(device):
    endless = {"count": 10**15, "start": {"y": "b"}, "next": {"y": "cos(y)"}}
    job = device.formulas({"it": {"loop": endless}, "x": "it.y if c else b"}, b=RIGHT, c=False)
    job["output"]["save"] = ["x"]
    device.run(job)
    assert_array_equal(device.results()["x"], RIGHT)


@pytest.mark.parametrize("other", ["x.at[k].set(halving.s)", "x"])
def test_sides_that_use_a_loop_with_checks_of_its_own(device, other):
    halving = {"count": 9, "start": {"s": "sum(x)"}, "next": {"s": "s / 8"}, "until": "s < 10**k"}
    loop = {
        "count": 2,
        "index": "k",
        "start": {"x": "ones(5)"},
        "steps": {"halving": {"loop": halving}},
        "next": {"x": f"x * halving.s if k == 0 else {other}"},
    }
    device.run({"steps": {"it": {"loop": loop}}, "output": {"file": "out.h5", "save": ["it.x"]}})
    second = 5 / 8 if other == "x" else 25 / 8
    assert_array_equal(device.results()["it/x"], [5 / 8, second, 5 / 8, 5 / 8, 5 / 8])


def test_the_sides_have_a_common_type_and_one_shape(lapipe):
    single = RIGHT.astype(np.float32)
    found = lapipe.compute({"x": "ones(2) if c else s", "y": "1 if c else 2j"}, c=True, s=single)
    assert (found["x"].dtype, found["y"].dtype) == (np.float32, np.complex128)
    done = lapipe.check(lapipe.formulas({"x": "s if c else 0"}, c=True, s=single), status=1)
    assert "the two sides have shapes (2,) and ()" in done.stderr
