"""Statistics, rearrangements, methods and indices: each formula is also run as Python."""

import re

import numpy as np
import pytest
from numerics import assert_close, random_array
from scipy import integrate, linalg, spatial, special

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PYTHON = (
    {name: getattr(np, name) for name in np.__all__ if name not in ("bool", "int", "object", "str")}
    | vars(np.linalg)
    | {"solve_triangular": linalg.solve_triangular, "logsumexp": special.logsumexp}
    | {"cdist": spatial.distance.cdist, "true": True, "false": False}
    | {"cross": np.cross, "tensordot": np.tensordot}
    | {"trapezoid": integrate.trapezoid, "int": int, "float": float}
)


def arrays():
    rng = np.random.default_rng(3)
    holes = rng.standard_normal((5, 8))
    holes[rng.random((5, 8)) < 0.3] = holes[3] = np.nan
    holes[0] = np.arange(8) % 3
    return {
        "A": random_array(rng, (6, 6)) + 4 * np.eye(6),
        "Z": random_array(rng, (6, 6), np.complex128) + 4 * np.eye(6),
        "X": random_array(rng, (5, 8)),
        "F": random_array(rng, (5, 8), np.float32),
        "T": random_array(rng, (5, 3, 8, 2)),
        "H": holes,
        "v": random_array(rng, 6),
        "e": np.zeros((0, 3)),
        "i": np.array([4, 0, -1, 0]),
        "j": np.array([1, 2, 0, 2], np.int32),
        "m": np.array([1, 0, 0, 1, 1, 0, 1, 0], bool),
    }


def as_python(formula, given):
    update = re.fullmatch(r"(\w)\.at\[(.*)\]\.(set|add)\((.*)\)", formula)
    if not update:
        return eval(formula, PYTHON, given)
    result = given[update[1]].copy()
    index, values = eval(f"s_[{update[2]}], {update[4]}", PYTHON, given)
    if update[3] == "add":
        np.add.at(result, index, values)
    else:
        result[index] = values
    return result


FAMILIES = {
    "statistics": """
        nanmin(H, axis=1); nanmax(H); nanmax(i); nanvar(H, axis=1, ddof=1); nanstd(H, axis=0)
        nanvar(Z); nanstd(F, axis=1, keepdims=true); nanstd(i); nanargmin(H, axis=0); nanargmax(H)
        median(X); median(H, axis=1); median(T, axis=(0, 2), keepdims=true); median(i)
        median(F, axis=0); median(e, axis=0); median(X[0, 0]); quantile(X, 0.3)
        quantile(H, [0, 0.25, 1], axis=1); quantile(T, abs(v) / 9, axis=2, keepdims=true)
        cov(X); cov(F, rowvar=false, bias=true); cov(Z, v, ddof=2); cov(v); corrcoef(X.T)
        corrcoef(v, A[0]); corrcoef(Z); logsumexp(X * 900, axis=1); logsumexp(X - inf)
        bincount(j, minlength=5); bincount(j, v[:4], minlength=3); bincount(m, minlength=2)""",
    "arrays": """
        diff(X); diff(X, 2, axis=0); diff(m); diff(i, 7)
        pad(X, 2); pad(i, (1, 0), constant_values=7)
        pad(X, ((0, 1), (3, 2)), 'edge'); pad(X, (11, 2), 'reflect'); pad(i, 9, 'symmetric')
        pad(X, [[1], [9]], mode='wrap'); pad(e, 1); repeat(X, 2); repeat(X, 3, axis=0); repeat(v, 0)
        tile(v, (2, 3)); tile(Z, 2); flip(T); flip(X, 1); flip(e); squeeze(T[:1, :, 2:3])
        squeeze(X[:1, :1], 0); searchsorted(sort(ravel(H)), H); searchsorted(e[:, 0], 3)
        searchsorted(sort(ravel(H)), H, side='right'); searchsorted([-1, 0.5, 2], X)
        tensordot(X, X, 2); tensordot(T, X, ([0, 2], [0, 1])); tensordot(T, X, (2, 1))
        tensordot(v, X, 0); cross(X[:, :3], v[:3]); cross(X[:3], F[:3], axis=0)
        cross(j[:3], [0, 0, 1]); cdist(X, X[::2] + 1e-9); cdist(e, X[:, :3])""",
    "grids and samples": """
        array([[1, 2.5], [v[0], 4]]); array([1, 2], dtype=float); F / len(F); swapaxes(T, 0, -2)
        hstack([v, 1, i]); hstack([X, F]); vstack([v, A]); column_stack([v, A, v > 0])
        meshgrid(v, i)[0]; meshgrid(v, i, X)[1]; meshgrid(v, i, indexing='ij')[1]
        triu_indices(70)[1]; triu_indices(9, 2)[0]; tril_indices(70, -1)[0]; tril_indices(5)[1]
        triu_indices(3, 7)[0]; isclose(H, X * 0 + H + 1e-9); isclose(1 / (i * v[0]), inf)
        allclose(Z, Z * 1.01); allclose(Z, Z * 1.01, 0.02); allclose(e, 1); percentile(X, [5, 100])
        interp(H, sort(v), A[0]); interp(sort(v), sort(v), Z[0]); interp(X, [0], [2], -1, 7)
        interp(X, [-1, 0, 0, 1], [1, 2, 3, 4], right=9); interp(X, [-1, 0, 1], [-inf, 1, inf])
        interp(X, [-inf, 0, 1, inf], [5, 2, 3, 4]); interp(X, [-1, 0, nan], [1, 2, 3])
        gradient(v, v[0] == v[0]); histogram(X, [-1, 0, nan])[0]
        gradient(v); gradient(i, 0.5); gradient(Z, cumsum(v * v), axis=0); gradient(F[:2], axis=0)
        gradient(v[:2], A[0, :2]); trapezoid(Z); trapezoid(X, v[:5], axis=0); trapezoid(X, X * X)
        trapezoid(i, dx=0.1); trapezoid(X[:, :1]); histogram(T)[0]; histogram(T, 7)[1]
        histogram(H, 4, (0, 2))[0]; histogram(linspace(0, 1, 71), 70)[0]; histogram(i * 0, 3)[1]
        histogram(e, 2)[1]; histogram(H, [-1, 0, 1, 2], weights=X)[0]; histogram(i, [0, 4])[0]""",
    "linear algebra": """
        solve_triangular(A, v); solve_triangular(Z, A, lower=true, trans='C')
        solve_triangular(A / 4, v, trans=1, unit_diagonal=true); cond(X); cond(Z)
        cond(A, 1); cond(Z, 1).real; cond(A, inf)
        cond(A, 'fro'); cond(A, -2); cond(A * 0); cond(A * 0, 1); matrix_rank(X.T @ X)
        matrix_rank(T); matrix_rank(X, 2.5); matrix_power(A / 4, 5); matrix_power(Z, -2)
        matrix_power(A, 0); matrix_power(A, 1); svd(X, full_matrices=false)[1]; slogdet(A)[-1]""",
    "methods": """
        X.reshape(2, -1); X.reshape((8, 5)); X.T.ravel(); Z.conj(); X.astype(float32); Z.real
        Z.imag; X.imag; X.size; T.ndim; X.sum(axis=0); (X > 0).any(); X.std(axis=1, ddof=1).max()
        X.argmin(); v.cumsum(); X.clip(0, 1); T.sum(-1).mean(0); T.max((0, 2)); X.argsort(0)
        X.T.flatten(); Z.copy().conjugate(); T.transpose(2, 0, 3, 1); T.swapaxes(1, 2); A.trace()
        A.diagonal(1); X.repeat(2, 1); X.take(j, 1); (9 * X).astype(int)""",
    "indices": """
        A[[0, 2]]
        A[[[0, -1], [2, 2]], 1:]; v[[0, 1, 2, 3, 4, 5, 5, 4, 3, 2, 1, 0, 1, 3, 5, 0, 2, 4]]
        A[[i[0], 1]]; A[i, j]; A[i[:, None], j]
        T[i, :, j]; T[:, j, i, 1]; T[1, j, :, [0]]; T[None, i, j, ::2]; X[:, m]; X[~m[:5]]; X[X > 0]
        X[:, isfinite(H[1])]; X[m[:5], [1, 2, 3]]; T[:, 0, m & (arange(8) < 5)]; X[X > 9]
        T[:, :, T[0, 0] > 0]; ravel(T[0])[T.reshape(5, -1)[3] > 0]; X.T[X.T[::-1] > 0]
        X[[true, false, true, false, false]]; A.at[i, j].add(v[:4]); A.at[i[:2], j[:2]].set(0)
        T.at[i, :, j].add(2); X.at[X > mean(X)].set(0); X.at[1:, m].add(1); X.at[:, m].set(v[:4])
        X.at[X > 0].set(X[X > 0] ** 2); v.at[[0, 5]].set([7, 8]); take(v, [1, 0])""",
}


@pytest.mark.parametrize("family", FAMILIES)
def test_as_in_numpy(device, family):
    formulas = re.split(r"\s*[;\n]\s*", FAMILIES[family].strip())
    given = arrays()
    results = device.compute({f"r{n}": text for n, text in enumerate(formulas)}, **given)
    for n, text in enumerate(formulas):
        assert_close(results[f"r{n}"], as_python(text, given), text, 0 if "cdist" in text else 4)


@pytest.mark.parametrize(
    ("formula", "status", "message"),
    [
        ("quantile(X, [0.5, 50])", 1, "q must be from 0 to 1"),
        ("quantile(X, A[0, 0])", 4, "q must be from 0 to 1"),
        ("nanargmax(H, axis=1)", 4, "nanargmax has only NaN to choose from"),
        ("bincount(i, minlength=5)", 4, "a value is out of the range 0 to 4"),
        ("percentile(X, 101)", 1, "q must be from 0 to 100"),
        ("histogram(H)[0]", 4, "the edges of the bins are not finite and rising"),
        ("histogram(X * 1e-310)[0]", 4, "the edges of the bins are not finite and rising"),
        ("meshgrid(v)[0]", 1, "needs two or three vectors"),
        ("histogram(X, v)[0]", 4, "edges is not sorted"),
        ("interp(X, v, v)", 4, "xp of interp is not sorted"),
        ("gradient(X)", 1, "needs a vector or an axis"),
        ("meshgrid(v, v, v, v)[0]", 1, "takes at most 3 arrays"),
        ("max(v, 1)", 1, "write maximum(a, b)"),
        ("add.outer(v, v)", 1, "broadcast, as in"),
        ("A.toarray()", 1, "leave it out"),
        ("A.nnz", 1, "write sum(x != 0)"),
        ("median(Z)", 1, "median does not take complex128 values"),
        ("pad(X, i[0])", 1, "must be integers that are known before the run"),
        ("svd(X, full_matrices=true)[1]", 1, "only the reduced SVD"),
        ("qr(X)[2]", 1, "qr gives results 0 to 1"),
        ("A[[0, 6]]", 1, "index 6 is out of range"),
        ("A[[[0], [1, 2]]]", 1, "need equal lengths"),
        ("T[j, i]", 4, "an index is out of range for axis 1"),
        ("A[m]", 1, "this mask needs shape (6,), not (8,)"),
    ],
)
def test_refusals(lapipe, formula, status, message):
    assert message in lapipe.run(lapipe.formulas({"r": formula}, **arrays()), status=status).stderr


def test_edges_are_not_rounded_to_the_data(lapipe):
    """In float32, 0.1 is rounded up, and 0.7 and 0.9 down."""
    given = {"F": np.float32([0.1, 0.3, 0.7, 0.9]), "E": np.array([0, 0.7, 0.9, 1])}
    formulas = ["histogram(F, [0, 0.7, 0.9, 1])[0]", "histogram(F, [0, 0.05, 0.1])[0]"]
    formulas += ["histogram(F, E)[0]", "histogram(F, linspace(0.7, 0.9, 3))[0]"]
    formulas += ["searchsorted([0.1, 0.7], F)", "searchsorted(F, 0.7)"]
    results = lapipe.compute({f"r{n}": text for n, text in enumerate(formulas)}, **given)
    for n, text in enumerate(formulas):
        np.testing.assert_array_equal(results[f"r{n}"], as_python(text, given), text)


def test_timestamps_keep_their_digits(lapipe):
    """They give what small places give. The ends of int64 are further apart than it can hold."""
    given = {"t": np.array([0, 3, 4, 9, 20, 21]), "at": np.arange(-1, 23), "v": arrays()["v"]}
    formulas = ["gradient(v, t)", "trapezoid(v, t)", "trapezoid(outer(v, v), t, axis=0)"]
    formulas += ["interp(at, t, v)"]
    steps = {f"r{n}": text for n, text in enumerate(formulas)} | {"all": "trapezoid(ones(2), ends)"}
    late = given | {name: given[name] + 1_700_000_000 * 10**9 for name in ("t", "at")}
    results = lapipe.compute(steps, ends=np.array([-(2**63), 2**63 - 1]), **late)
    for n, text in enumerate(formulas):
        assert_close(results[f"r{n}"], as_python(text, given), text, 4)
    assert results["all"] == 2.0**64


def test_distances_far_from_one(device):
    rng = np.random.default_rng(4)
    given, expected = {}, {}
    for dtype, width, exponent in [
        (np.float64, 1, 900),
        (np.float32, 2, 100),
        (np.float32, 4, 100),
        (np.float64, 3, 900),
        (np.float64, 7, 900),
    ]:
        points = random_array(rng, (90, width), dtype)
        sizes = 2.0 ** (exponent * (np.arange(90) % 3 - 1))
        given[f"P{width}"] = points = (points * sizes[:, None]).astype(dtype)
        gaps = points[:, None].astype(np.longdouble) - points[:70]
        expected[f"r{width}"] = np.hypot.reduce(gaps, axis=2).astype(dtype)
    results = device.compute(
        {name: f"cdist(P{name[1]}, P{name[1]}[:70])" for name in expected}, **given
    )
    for name, value in expected.items():
        assert_close(results[name], value, name)


def test_a_job_keeps_its_own_function_of_a_built_in_name(lapipe):
    job = lapipe.formulas({"r": "mean(v) + v.mean()"}, v=np.arange(3.0))
    lapipe.run(job | {"functions": {"mean(x)": "x * 10"}})
    assert lapipe.results()["r"].tolist() == [1, 11, 21]


def test_a_mask_follows_a_swept_param(lapipe):
    job = lapipe.formulas({"r": "sum(v[v > cut])"}, v=np.arange(5.0))
    lapipe.run(job | {"params": {"cut": 0}, "sweep": {"cut": [0.5, 2.5, 9]}})
    assert lapipe.results()["r"].tolist() == [10, 7, 0]


def test_a_large_mask_is_counted_in_blocks(lapipe):
    flags = np.random.default_rng(0).integers(0, 200, (3, 700, 1001), np.uint8)
    masks = ["L > 198", "L.T.ravel()[5:] > 198", "L.reshape(1001, -1).T < 1", "L > 198", "L > 197"]
    steps = {f"r{n}": f"ones_like({mask})[{mask}].size" for n, mask in enumerate(masks)}
    results = lapipe.compute(
        {key: text.replace("L.T", "transpose(L)") for key, text in steps.items()}, L=flags
    )
    assert [results[key] for key in steps] == [eval(mask, {"L": flags}).sum() for mask in masks]


def test_a_mask_is_read_as_its_input_is(lapipe):
    flags = np.array([[0, 3, 0], [200, 0, 9]], np.uint8)
    job = lapipe.formulas({"r": "v[(L > 5).ravel()] + v[N[::-1] > 1]"}, v=np.arange(6.0), L=flags)
    np.save(lapipe.folder / "n.npy", np.array([2, 0, 0, 0, 1, 7], np.float16))
    job["inputs"] |= {"L": {"file": "in.h5", "dataset": "L", "order": "column"}, "N": "n.npy"}
    lapipe.run(job)
    assert lapipe.results()["r"].tolist() == [1, 10]


def test_cov_and_corrcoef_share_a_product_at_any_scale(lapipe):
    x = np.random.default_rng(0).normal(size=(6, 50))
    x[4], x[5, 3] = 0, np.inf
    scales = 2.0 ** np.array([[1020], [-1000], [0], [-30], [0], [0]])
    steps = {"c": "cov(X)", "r": "corrcoef(X)"}
    results = lapipe.compute(steps, X=x * scales)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(results["c"], np.cov(x) * (scales * scales.T), 1e-13)
        np.testing.assert_allclose(results["r"], np.corrcoef(x), 1e-13)
    tasks = lapipe.plan(lapipe.formulas(steps, X=x))["tasks"]
    assert sum(task["op"] in ("gemm", "syrk") for task in tasks) == 1
