"""Rounding in a long product does not make a singular matrix pass the check of a solve."""

import numpy as np
import pytest

ROWS = 400_000
FORMULAS = {
    "lu": "solve(X.H @ X, b, on_fail=nan)",
    "scaled": "solve(2 * X.H @ X / sum(w) + 1e-30 * eye(5), b, assume=spd, on_fail=nan)",
    "weighted": "inv(X.H @ diag(w) @ X, on_fail=nan) @ b",
    "turned": "b @ inv(X.H @ X - X[:3].H @ X[:3], on_fail=nan)",
    "factored": "cho_solve(cholesky(X.H @ X, on_fail=nan), b, on_fail=nan)",
    "looped": "each.x[0]",
}
LOOP = {"count": 1, "index": "k", "collect": {"x": "solve(X.H @ (X * (k + 1)), b, on_fail=nan)"}}


def design(dtype, rows, intercept):
    """With an intercept, the first three columns add up to the fourth."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (rows, 5)) * [1, 1, 1, 1, 1e-3]
    x[:, :3] = 0.1 * np.eye(3)[rng.integers(3, size=rows)]
    if intercept:
        x[:, 3] = 0.1
    return (x * np.exp(1j * np.arange(5)) if np.dtype(dtype).kind == "c" else x).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [(np.float32, []), (np.float64, []), (np.complex64, []), (np.float64, ["--no-rewrite"])],
)
def test_dependent_columns_give_no_numbers(lapipe, dtype, options):
    steps = {"each": {"loop": LOOP}, **FORMULAS}
    if options:
        del steps["weighted"]
    for intercept in (False, True):
        x = design(dtype, ROWS, intercept)
        job = lapipe.formulas(steps, X=x, w=np.ones(ROWS, dtype).real, b=np.ones(5, dtype))
        job["output"]["save"].remove("each")
        lapipe.run(job, "--no-sync", *options)
        failed = {name for name, value in lapipe.results().items() if np.isnan(value).all()}
        assert failed == (set(steps) - {"each"} if intercept else set())


@pytest.mark.parametrize("assume", ["general", "spd"])
def test_each_member_of_a_batch_is_judged_by_itself(device, assume):
    if device.backend != "cpu" and assume == "spd":
        pytest.skip("each case compiles many kernels")
    x = np.stack([design(np.float32, ROWS // 40, intercept) for intercept in (False, True)])
    formula = f"solve((X.T @ X)[None] * s, ones((1, 1, 5, 1)), assume={assume}, on_fail=nan)"
    result = device.compute({"x": formula}, X=x, s=np.ones((70, 1, 1, 1), np.float32))["x"]
    assert np.isfinite(result[:, 0]).all() and np.isnan(result[:, 1]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_penalty_that_outweighs_the_roundings_is_enough(lapipe, dtype):
    """The diagonal of so large a matrix is added to in place."""
    x = np.random.default_rng(1).standard_normal((300, 600)).astype(dtype)
    penalty = 3e5 * np.finfo(dtype).eps
    steps = {"z": f"solve(X.T @ diag(w) @ X + {penalty} * eye(600), X[0])"}
    z = lapipe.compute(steps, X=x, w=np.ones(300, dtype))["z"]
    np.testing.assert_allclose(x @ z, np.eye(300)[0], atol=1e-2)
