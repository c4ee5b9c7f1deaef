"""The job's own functions."""

import numpy as np
import pytest
from numerics import assert_close


def job(functions, **steps):
    return {
        "functions": functions,
        "steps": steps,
        "output": {"file": "out.h5", "save": list(steps)},
    }


def test_calls_are_inlined(device):
    x = np.array([[3, 4, 12], [1, 2, 2]], np.float32)
    device.data(x=x)
    device.run("""
        params: {gain: 2, precision: float32}
        inputs: {x: in.h5:/x}
        functions:
          rms(x): sqrt(mean(x * x))
          less(a, b): a - b
          shifted(y): y + x * gain + late
          hiding(x, gain): shifted(x) * gain
          blank(shape, type): ones(shape, dtype=type)
          passed(shape, type): blank(shape, type)
          along(x, axes): sum(x, axis=axes)
          noise(seed): rand(2, seed=seed)
          seven(): 7
          first(a, b): a
        steps:
          rms: rms(rms(x) * x)
          keywords: less(b=1, a=less(seven(), 2))
          hidden: hiding(1, 10)
          late: max(x)
          word: passed((2, 1 + seven()), int32)
          param: passed(x.shape[1:], precision)
          whole: along(x, None) + along(x.T, (0, 1))
          seeded: all(noise((1, seven())) == rand(2, seed=(1, 7)))
          ignored: first(1, x @ x.T)
        output:
          file: out.h5
          save: [rms, keywords, hidden, word, param, whole, seeded, ignored]
    """)
    expected = {
        "rms": np.mean(x * x),
        "keywords": 4,
        "hidden": (1 + x * 2 + 12) * 10,
        "word": np.ones((2, 8), np.int32),
        "param": np.ones(3, np.float32),
        "whole": np.float32(48),
        "seeded": True,
        "ignored": 1,
    }
    for name, value in device.results().items():
        assert_close(value, expected.pop(name), name)
    assert not expected


def test_updates_computed_slices_and_several_results(lapipe):
    A = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2], [5, 6, 7]])
    lapipe.data(A=A, k=1, rows=[3, 0, 3])
    lapipe.run("""
        inputs: {A: in.h5:/A, k: in.h5:/k, rows: in.h5:/rows}
        functions:
          put(A, place, value): A.at[place].set(value)
          bump(A, k): A.at[k:k+2, k].add(10)
          block(A, k, m): A[k*m:k*m+m]
          between(A, first, last): A[first:last]
          spectrum(A): eigh(A[:3])
          doubled(A): spectrum(2 * A)
          joined(parts): concatenate(parts)
        steps:
          put: put(put(A, rows, 0), k + 1, A[0])
          bumped: bump(2 * A, k - 1)
          block: block(A, k * k, 1 + 1)
          between: between(A, k + 1, k + 3)
          w, V: spectrum(A)
          twice, _: doubled(A)
          rebuilt: (V * w) @ V.T
          joined: joined([A[k], block(A, k, 1)[0]])
        output:
          file: out.h5
          save: [put, bumped, block, between, twice, rebuilt, joined]
    """)
    expected = {
        "put": np.array([np.zeros(3), A[1], A[0], np.zeros(3)]),
        "bumped": 2 * A + np.pad([[10], [10]], ((0, 2), (0, 2))),
        "block": A[2:],
        "between": A[2:],
        "twice": 2 * np.linalg.eigvalsh(A[:3]),
        "rebuilt": A[:3],
        "joined": np.tile(A[1], 2),
    }
    results = lapipe.results()
    for name, value in expected.items():
        assert_close(results[name], value, name, scale=4)


def test_an_argument_is_computed_once(lapipe):
    product = "rand((9, 9), seed=1) @ rand((9, 9), seed=2)"
    plan = lapipe.plan(job({"cube(x)": "x * x * x"}, y=f"cube({product})"))
    named = {**job({}, y="p * p * p"), "steps": {"p": product, "y": "p * p * p"}}
    assert plan["flops"] == lapipe.plan(named)["flops"]


@pytest.mark.parametrize(
    ("functions", "formula", "message"),
    [
        ({"f(x)": "f(x)"}, "f(1)", "functions form a cycle: f -> f"),
        ({"f(x)": "g(x)", "g(x)": "1 + f(x)"}, "1", "functions form a cycle: f -> g -> f"),
        ({"f(x)": "x + y"}, "f(1)", "steps form a cycle: y -> y"),
        ({"f(x)": "x", "f(a, b)": "a"}, "1", "'f' is already a function, on line 3"),
        ({"f(x, x)": "x"}, "f(1, 2)", "parameter 'x' is named twice"),
        ({"f(x=1)": "x"}, "f(1)", "with no default"),
        ({"f": "1"}, "1", "a function needs a name and its parameters"),
        ({"f(x)": "x +"}, "f(1)", "error"),
        ({"f(value)": "valeu"}, "1", "did you mean 'value'?"),
        ({"f(x)": "g(x)", "g(a)": "x"}, "f(1)", "unknown name 'x'"),
        ({"f(x)": "x"}, "f(nowhere)", "unknown name 'nowhere'"),
        ({"f(x)": "1"}, "f(nowhere)", "unknown name 'nowhere'"),
        ({"f(x)": "x"}, "f(1, 2)", "f takes 1 argument"),
        ({"f(x)": "x"}, "f()", "f needs the argument 'x'"),
        ({"f(x)": "x"}, "f(1, x=2)", "'x' is given twice"),
        ({"f(x)": "x"}, "f(z=2)", "f has no parameter 'z'"),
        ({"f(a, b)": "a"}, "f(a=1, 2)", "keyword"),
        ({"spread(x)": "x"}, "spraed(1)", "did you mean 'spread'?"),
        ({"f(x)": "x + ones(2)"}, "f(ones(3))", "in '+' (in the call of f on line 6)"),
    ],
)
def test_each_mistake_is_reported_once(lapipe, functions, formula, message):
    errors = lapipe.check(job(functions, y=formula), status=1).stderr
    assert message in errors
    assert errors.count(": error: ") == 1


@pytest.mark.parametrize(
    ("body", "levels", "message"),
    [
        ("f{0}(f{0}(x))", 60, "expand to more than"),
        ("f{0}((x, x))", 60, "expand to more than"),
        ("f{0}(x)", 3000, "nest more than"),
    ],
)
def test_expansion_is_bounded(lapipe, body, levels, message):
    functions = {f"f{level + 1}(x)": body.format(level) for level in reversed(range(levels))}
    done = lapipe.check(job({**functions, "f0(x)": "x + 1"}, y=f"f{levels}(1)"), status=1)
    assert message in done.stderr
