"""Formulas that cancel or come near the ends of the range lose no digit by being rewritten."""

import numpy as np
import pytest
from numerics import FLOATS, INEXACT, random_array, wider

ROWS, COLUMNS = 2000, 50

FORMULAS = {
    "centred": "(X - E @ mu).T @ (X - E @ mu)",
    "negated": "(X + E @ minus).T @ (X + E @ minus)",
    "reversed": "(E @ minus + X) @ v",
    "groups": "y @ (X - G @ M)",
    "twice": "X - G @ M - G @ small",
    "shifted": "(A - 4096 * eye(300)) @ y[:300]",
    "diagonal": "y[:300] @ (A + diag(d))",
    "summed": "sum((X - E @ mu) @ W, axis=0)",
    "trace": "trace((X - E @ mu).T @ (X - E @ mu))",
    "factored": "X @ W - X @ (W + small[0, 0])",
    "scaled": "D @ X[:300] / small[0, 0]",
    "differences": "(eye(299, 300, 1) - eye(299, 300)) @ X[:300] @ v",
    "curvature": "sum(X[:50].T @ (eye(50, 48) - 2 * eye(50, 48, -1) + eye(50, 48, -2)), axis=0)",
    "nudged": "M[:, :4] + R @ R.T",
    "mean": "mean(huge @ tiny, axis=0)",
    "total": "sum(tiny.T @ huge.T)",
    "unscaled": "huge @ tiny / tiny[0, 0] ** 0.25",
}
# A GPU would leave chains of this size as they are written.
CHAINS = {
    "read": "D @ X[:300] @ v",
    "balanced": "D @ X[:300] @ balanced",
    "second": "D[:300, :299] @ D[:299] @ X[:300] @ W",
    "weighted": "D @ X[:300] @ diag(v) @ W @ v[:9]",
    "rows": "sum(D @ X[:300], axis=1)",
    "all": "sum(X[:300].T @ D[:250].T)",
    "shared": "D @ X[:300] + D @ A[:, 250:]",
    "pairs": "(eye(300) - pairs @ means) @ X[:300, 0]",
    "overflowing": "D @ huge @ weights",
}


def arrays(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    noise = rng.standard_normal
    offset = 2.0 ** (info.nmant // 2 + 1)
    x = offset + noise((ROWS, COLUMNS))
    mean = x.mean(axis=0, keepdims=True)
    made = {"X": x, "mu": mean, "minus": -mean, "E": np.ones((ROWS, 1))}
    made |= {"G": np.eye(4)[rng.integers(4, size=ROWS)], "M": offset + noise((4, COLUMNS))}
    made |= {"small": 1e-3 * noise((4, COLUMNS)), "W": noise((COLUMNS, 9))}
    made |= {"v": noise(COLUMNS), "y": noise(ROWS), "R": noise((4, 100_000)) / 300}
    made |= {"A": 4096 * np.eye(300) + noise((300, 300)) / 100, "d": np.full(300, -4096)}
    made |= {"D": np.diff(np.eye(300), axis=0)[np.arange(900) % 299]}
    pairs = np.eye(30)[np.arange(300) % 30]
    made |= {"pairs": pairs, "means": pairs.T * (np.arange(300) < 60) / 2}
    made |= {"balanced": made["v"] - made["v"].mean(), "weights": np.full(9, 0.4)}
    made |= {"huge": rng.uniform(0.25, 0.5, (300, 9)) * float(info.max)}
    made |= {"tiny": rng.uniform(1, 2, (9, 40)) / float(info.max) ** 0.5}
    return {name: np.asarray(value, dtype) for name, value in made.items()}


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_digit_is_lost(device, dtype):
    data = arrays(dtype)
    names = vars(np) | {name: wider(value) for name, value in data.items()}
    job = device.formulas({}, **data)
    lost = {}
    for name, text in (FORMULAS | CHAINS if device.backend == "cpu" else FORMULAS).items():
        job |= {"steps": {"r": text}, "output": {"file": "out.h5", "save": ["r"]}}
        expected, errors = eval(text, names), []
        for options in ([], ["--no-rewrite"]):
            device.run(job, "--no-sync", "--force", *options)
            errors.append(abs(device.results()["r"] - expected).max() / abs(expected).max())
        if not errors[0] <= 4 * max(errors[1], np.finfo(dtype).eps):
            lost[name] = errors
    assert not lost


def test_a_sum_in_single_precision_keeps_its_digits(device):
    data = arrays(np.float32)
    x, w = data["X"], data["W"] - data["W"].mean(axis=0)
    steps = {"mean": "mean(X @ W, axis=0)", "chain": "sum(X @ W @ W.T @ W, axis=0)"}
    for name, text in steps.items():
        expected = eval(text, vars(np) | {"X": wider(x), "W": wider(w)})
        result = device.compute({name: text}, X=x, W=w)[name]
        np.testing.assert_allclose(result, expected, rtol=3e-7)


@pytest.mark.parametrize("dtype", INEXACT)
def test_a_large_addend_is_rounded_once(device, dtype):
    rng = np.random.default_rng(1)
    a, b = random_array(rng, (1030, 1500), dtype) / 40, random_array(rng, (1500, 2), dtype)
    c = random_array(rng, (1030, 2), dtype) + dtype(3000)
    steps = {"plain": "2 * C - A @ B", "turned": "C.H + B.H @ A.H"}
    results = device.compute(steps, A=a, B=b, C=c)
    product, bound = wider(a) @ wider(b), 3000 * np.finfo(dtype).eps
    assert abs(results["plain"] - (2 * c - product)).max() <= 2 * bound
    assert abs(results["turned"] - (c + product).T.conj()).max() <= bound


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("options", [[], ["--memory", "3MiB"]], ids=["whole", "streamed"])
def test_a_large_chain_that_cancels_keeps_every_digit(device, dtype, options):
    """The written order would take too long, and the fallback is in doubled precision."""
    if device.backend != "cpu" and (options or dtype != np.complex128):
        pytest.skip("each case compiles many kernels")
    rng, n = np.random.default_rng(2), 700 if device.backend == "cpu" else 1500
    d = np.diff(np.eye(n + 1), axis=0).astype(dtype)
    x = random_array(rng, (n + 1, n), dtype) + dtype(2.0 ** (np.finfo(dtype).nmant - 14))
    v = random_array(rng, (n, 1), dtype)
    job = device.formulas({"r": "D @ X @ v"}, D=d, X=x, v=v)
    assert device.plan(job)["flops"] < n**3 / 4
    device.run(job, "--no-sync", *options)
    expected = wider(np.diff(x, axis=0)) @ wider(v)
    assert abs(device.results()["r"] - expected).max() <= np.finfo(dtype).eps * abs(expected).max()


def test_each_iteration_has_its_own_guard(device):
    rng, n = np.random.default_rng(3), 600 if device.backend == "cpu" else 2500
    d, x = np.diff(np.eye(n + 1), axis=0), rng.standard_normal((n + 1, n))
    x[:, 0] += 1e12
    v = rng.standard_normal((3, n))
    v[1, 0] = 0
    loop = {"count": 3, "index": "k", "collect": {"y": "D @ X @ V[k]"}}
    job = device.formulas({"each": {"loop": loop}, "r": "each.y"}, D=d, X=x, V=v)
    device.run(job | {"output": {"file": "out.h5", "save": ["r"]}}, "--no-sync")
    result = device.results()["r"]
    np.testing.assert_allclose(result, v @ np.diff(x, axis=0).T, rtol=0, atol=1e-12)


def test_the_fallback_of_a_chain_needs_no_matrix_of_its_own(lapipe):
    shapes = {"U": [10**6, 32], "V": [32, 10**6], "x": [10**6]}
    inputs = {
        name: {"file": "absent.h5", "dataset": name, "shape": shapes[name]} for name in shapes
    }
    plan = lapipe.plan({"inputs": inputs, "output": {"file": "out.h5", "save": {"r": "U @ V @ x"}}})
    assert plan["peak_bytes"][0] < 1.2 * 8 * 65 * 10**6


@pytest.mark.parametrize("options", [[], ["--memory", "256KiB"]], ids=["whole", "streamed"])
def test_a_product_cancels_before_it_is_scaled_or_added_to(device, options):
    if device.backend != "cpu" and options:
        pytest.skip("the split is the same on each backend")
    rng, n = np.random.default_rng(4), 600
    d, x = np.eye(n) - np.eye(n)[rng.permutation(n)], 1e9 + rng.standard_normal((n, 40))
    data = {"D": d, "X": x, "C": rng.standard_normal((n, 40))}
    steps = {"third": "D @ X / 3", "more": "D @ X[::-1] + C", "row": "0.3 * (X[:, 0] @ D.T)"}
    steps |= {"column": "D @ X[:, 1] - C[:, 0]", "turned": "X[:, 2] @ D.T - C[:, 0]"}
    data["T"] = np.diff(np.eye(n), axis=0, prepend=np.eye(n)[:1])
    steps["triangle"] = "tril(T) @ X / 3"
    device.run(device.formulas(steps, **data), "--no-sync", *options)
    for name, found in device.results().items():
        expected = eval(steps[name], vars(np) | {key: wider(data[key]) for key in data})
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14, err_msg=name)
