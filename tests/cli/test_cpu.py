"""The CPU backend at sizes that cross its tiles, parts and threads."""

import os

import numpy as np
import pytest

RANDOM = np.random.default_rng(19)
SHAPES = [(3, 34001), (34001, 3), (2099, 19), (131, 1100), (1003, 45)]


def on_one_core():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def compute_twice(lapipe, steps, **arrays):
    """The results, which must have the same bits on one thread as on all."""
    job = lapipe.formulas(steps, **arrays)
    lapipe.run(job, "--no-sync", "--force")
    results = lapipe.results()
    lapipe.run(job, "--no-sync", "--force", preexec_fn=on_one_core)
    for name, alone in lapipe.results().items():
        assert alone.tobytes() == results[name].tobytes(), name
    return results


def draw(shape, dtype):
    values = RANDOM.normal(size=shape) * 100
    if np.dtype(dtype).kind == "c":
        values = values + 1j * RANDOM.normal(size=shape)
    return values > 250 if dtype == "bool" else values.astype(dtype)


def along_each_axis(functions, arrays):
    cases = {
        f"{function}_{name}_{axis}": (function, name, axis)
        for function in functions
        for name in arrays
        for axis in (0, 1, None)
    }
    return cases, {key: "{}({}, axis={})".format(*case) for key, case in cases.items()}


@pytest.mark.parametrize("dtype", ["bool", "int32", "int64", "float32", "float64", "complex64"])
def test_the_first_extreme_or_nan_wins(lapipe, dtype):
    arrays = {f"X{i}": draw(shape, dtype).round().astype(dtype) for i, shape in enumerate(SHAPES)}
    for name in ["X0", "X2", "X3"] * (np.dtype(dtype).kind in "fc"):
        arrays[name].flat[RANDOM.integers(arrays[name].size, size=9)] = np.nan
    cases, steps = along_each_axis(["min", "max", "argmin", "argmax"], arrays)
    results = compute_twice(lapipe, steps, **arrays)
    for key, (function, name, axis) in cases.items():
        expected = getattr(np, function)(arrays[name], axis=axis)
        np.testing.assert_array_equal(results[key], expected, key)


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64", "complex64", "complex128"])
def test_sums_are_rounded_once(lapipe, dtype):
    arrays = {f"X{i}": draw(shape, dtype) for i, shape in enumerate(SHAPES)}
    cases, steps = along_each_axis(["sum"], arrays)
    results = compute_twice(lapipe, steps, **arrays)
    epsilon = 0 if dtype == "int32" else np.finfo(dtype).eps
    for key, (_, name, axis) in cases.items():
        exact = arrays[name].astype(np.clongdouble).sum(axis=axis)
        slack = 1e-19 * np.abs(arrays[name]).sum(axis=axis)
        assert np.all(np.abs(results[key] - exact) <= epsilon * np.abs(exact) + slack), key


def test_each_sum_stays_in_range_beside_others_that_do_not(lapipe):
    scales = np.resize([1, 1e305, 1e-305, 0, 1e160, 1e-170], 42)
    tall = (1 + RANDOM.random((9001, 42))) * scales
    tall[5, 6], tall[7000, 12], tall[[3, 8000], 18] = np.inf, np.nan, [np.inf, -np.inf]
    steps = {
        f"{function}_{name}": f"{function}({name}, axis={axis})"
        for function in ("mean", "norm")
        for name, axis in (("tall", 0), ("wide", 1))
    }
    results = compute_twice(lapipe, steps, tall=tall, wide=tall.T.copy())
    extended = tall.astype(np.longdouble)
    with np.errstate(invalid="ignore"):
        exact = {"mean": extended.mean(axis=0), "norm": np.sqrt((extended**2).sum(axis=0))}
    for key, found in results.items():
        np.testing.assert_allclose(found, exact[key[:4]].astype(float), rtol=3e-15, err_msg=key)


@pytest.mark.parametrize("shape", SHAPES)
def test_indices_and_broadcasts_across_tiles(lapipe, shape):
    m, n = shape
    X, u, v = draw(shape, "float32"), draw(m, "float32"), draw(n, "float32")
    i, j = RANDOM.integers(-m, m, size=m), RANDOM.integers(-n, n, size=n)
    formulas = {
        "rolled": "roll(X, 2, axis=1) - roll(X, -1500, axis=0)",
        "masked": "tril(X, 1) + triu(X, -2)",
        "broadcast": "where(u[:, None] > 0, X / sqrt(abs(v)), -u[:, None])",
        "reversed": "X[::-1, ::-1] * X",
        "rows": "X[i]",
        "columns": "X[:, j]",
        "periodic": "(arange(n) - 1700) % 1300 + (3 * arange(m)[:, None] - 9) // 2500",
        "bounded": "minimum(arange(n), 1024) * (arange(m)[:, None] <= 1023) + (arange(n) < 1024)",
    }
    steps = {"m": str(m), "n": str(n), **formulas}
    results = compute_twice(lapipe, steps, X=X, u=u, v=v, i=i, j=j)
    names = {**vars(np), "X": X, "u": u, "v": v, "i": i, "j": j, "m": m, "n": n}
    for name, formula in formulas.items():
        np.testing.assert_array_equal(results[name], eval(formula, names), name)


@pytest.mark.parametrize("shape", [(3001, 3, 3), (401, 13, 11), (700, 2, 5, 4)])
def test_short_axes_are_folded_into_one(lapipe, shape):
    X = draw(shape, "int64")
    j, k = RANDOM.integers(shape[-1], size=shape[-1]), RANDOM.integers(shape[-1], size=shape)
    formulas = {
        "mixed": "tril(X) + X[..., ::-1] * X[..., :1] - X[0]",
        "columns": "X[..., j] + X[..., ::-1, :]",
        "each": "take_along_axis(X, k, axis=-1)",
        "members": "sum(triu(X) * X[..., ::-1], axis=(-2, -1))",
        "whole": "sum(triu(X) * X[..., :1, :])",
        "first": "argmax(X[..., ::-1, :] + X)",
    }
    results = compute_twice(lapipe, formulas, X=X, j=j, k=k)
    for name, formula in formulas.items():
        expected = eval(formula, {**vars(np), "X": X, "j": j, "k": k})
        np.testing.assert_array_equal(results[name], expected, name)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_thin_products_are_cut_along_each_axis(lapipe, dtype):
    A, x, y = draw((1501, 403), dtype), draw((403, 5), dtype), draw((1501, 5), dtype)
    steps = {
        "rows": "A @ x",
        "terms": "A.H @ y - 2 * x",
        "columns": "x.T @ A.T",
        "vector": "A @ x[:, 1] + y[:, 0]",
        "adjoint": "A.H @ y[:, 2]",
        "row": "conj(y[:, 3]) @ A",
    }
    results = lapipe.compute(steps, A=A, x=x, y=y)
    for name, formula in steps.items():
        expected = eval(formula.replace(".H", ".conj().T"), {**vars(np), "A": A, "x": x, "y": y})
        limit = 30 * np.finfo(dtype).eps * np.abs(expected).max()
        np.testing.assert_allclose(results[name], expected, rtol=0, atol=limit, err_msg=name)


def hard_keys(shape, dtype):
    """Spread, clustered with outliers, and full of ties, by turns along the last axis."""
    spread = draw(shape, "float64")
    clustered = np.where(spread > 390, spread * 1e15, 1 + spread * 1e-15)
    tied = np.round(spread / 200) * RANDOM.choice([1, 1, 1, np.nan, -np.inf], size=shape)
    with np.errstate(invalid="ignore"):
        return {f"X{i}": x.astype(dtype) for i, x in enumerate([spread, clustered, tied])}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", ["bool", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("shape", [(40001,), (9, 1000), (43, 101)])
def test_sorts_are_stable(lapipe, shape, dtype):
    arrays = hard_keys(shape, dtype)
    steps = {
        f"{function}_{name}_{descending}": f"{function}({name}, descending={descending})"
        for function in ("sort", "argsort")
        for name in arrays
        for descending in ("false", "true")
    }
    results = compute_twice(lapipe, steps, **arrays)
    for name, x in arrays.items():
        for descending, keys in (("false", x), ("true", -x if x.dtype.kind == "f" else ~x)):
            order = np.argsort(keys, kind="stable")
            np.testing.assert_array_equal(results[f"argsort_{name}_{descending}"], order)
            expected = np.take_along_axis(x, order, -1)
            assert results[f"sort_{name}_{descending}"].tobytes() == expected.tobytes(), name


@pytest.mark.parametrize("lengths", [(30001, 20000), (1, 40000), (40000, 3)])
def test_merges_across_pieces(lapipe, lengths):
    a, b = (np.sort(draw(length, "float32").round()) for length in lengths)
    merged = compute_twice(lapipe, {"merged": "merge(a, b)"}, a=a, b=b)["merged"]
    assert merged.tobytes() == np.sort(np.concatenate([a, b]), kind="stable").tobytes()


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64", "complex128"])
def test_running_sums_across_pieces_and_strips(lapipe, dtype):
    arrays = {
        f"X{i}": draw(shape, dtype) for i, shape in enumerate([(3, 20001), (66001, 2), (99, 300)])
    }
    cases, steps = along_each_axis(["cumsum"], arrays)
    steps["before"] = "cumsum(X1, axis=0, exclusive=true)"
    results = compute_twice(lapipe, steps, **arrays)
    epsilon = 0 if dtype == "int64" else np.finfo(dtype).eps
    cases["before"] = cases["cumsum_X1_0"]
    for key, (_, name, axis) in cases.items():
        exact = np.cumsum(arrays[name].astype(np.clongdouble), axis=axis)
        exact -= arrays[name] if key == "before" else 0
        slack = 2e-19 * np.abs(arrays[name]).sum(axis=axis).max()
        assert np.all(np.abs(results[key] - exact) <= epsilon * np.abs(exact) + slack), key


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "float64", "complex64"])
def test_scatters_into_small_and_large_bases(lapipe, dtype):
    arrays, steps = {}, {}
    sizes = [((7,), 90001), ((50, 9), 9001), ((40001,), 60000), ((9001, 3), 99)]
    for k, (base, count) in enumerate(sizes):
        arrays[f"Z{k}"] = draw(base, dtype).round().astype(dtype)
        arrays[f"X{k}"] = draw((count, *base[1:]), dtype).round().astype(dtype)
        arrays[f"i{k}"] = RANDOM.integers(-base[0], base[0], size=count) // 40 * 40 % base[0] - 1
        steps |= {f"{how}{k}": f"Z{k}.at[i{k}].{how}(X{k})" for how in ("add", "set")}
    results = compute_twice(lapipe, steps, **arrays)
    for k in range(4):
        added, replaced = arrays[f"Z{k}"].copy(), arrays[f"Z{k}"].copy()
        np.add.at(added, arrays[f"i{k}"], arrays[f"X{k}"])
        replaced[arrays[f"i{k}"]] = arrays[f"X{k}"]
        np.testing.assert_array_equal(results[f"add{k}"], added)
        np.testing.assert_array_equal(results[f"set{k}"], replaced)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("uplo", ["lower", "upper"])
def test_structured_products_are_cut_into_pieces(lapipe, dtype, uplo):
    n = 403
    A, B, C = (draw((n, size), dtype) / (100 * n) for size in (n, 90, 90))
    A += np.eye(n)
    part = np.tril if uplo == "lower" else np.triu
    T, alpha = part(A), 2 + 1j if dtype == "complex128" else 2
    S = T + T.T - np.diag(A.diagonal())
    both = alpha * B @ C.conj().T
    cases = {
        "symm(A, B": S @ B,
        "symm(A, B.T, side=right": B.T @ S,
        "trmm(A, B, trans=C": T.conj().T @ B,
        "trmm(A, B.T, side=right": B.T @ T,
        "syrk(B, A, 2, 3": np.where(part(A) != 0, 2 * B @ B.T + 3 * A, A),
        "syr2k(B.T, C.T, trans=T": B @ C.T + C @ B.T,
        "herk(B.H, trans=C": B @ B.conj().T,
        f"her2k(B, C, alpha={alpha}": both + both.conj().T,
    }
    for k in (1, 3, 90):
        for trans, matrix in {"N": T, "T": T.T, "C": T.conj().T}.items():
            cases[f"trsm(A, B[:, :{k}], trans={trans}"] = np.linalg.solve(matrix, B[:, :k])
            on_right = np.linalg.solve(matrix.T, B[:, :k]).T
            cases[f"trsm(A, B[:, :{k}].T, side=right, trans={trans}"] = on_right
    steps = {f"r{i}": f"{call}, uplo={uplo})" for i, call in enumerate(cases)}
    results = lapipe.compute(steps, A=A, B=B, C=C)
    for i, (call, expected) in enumerate(cases.items()):
        limit = 30 * np.finfo(dtype).eps * np.abs(expected).max()
        np.testing.assert_allclose(results[f"r{i}"], expected, rtol=0, atol=limit, err_msg=call)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_blocked_lu_finds_its_pivots_and_its_first_zero(lapipe, dtype):
    A = draw((301, 301), dtype)
    job = lapipe.formulas({"F, p": "lu_factor(A)"}, A=A)
    lapipe.run(job | {"output": {"file": "out.h5", "save": ["F", "p"]}}, "--no-sync")
    results = lapipe.results()
    lower, upper = np.tril(results["F"], -1) + np.eye(301), np.triu(results["F"])
    for row, other in enumerate(results["p"]):
        A[[row, other]] = A[[other, row]]
    assert np.abs(lower).max() <= np.sqrt(2)
    assert np.linalg.norm(lower @ upper - A) <= 30 * np.finfo(dtype).eps * np.linalg.norm(A)
    A[:, [170, 260]] = 0
    done = lapipe.run(lapipe.formulas({"x": "inv(A)"}, A=A), "--force", status=4)
    assert "170" in done.stderr


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_long_products_with_a_vector_keep_their_digits(lapipe, dtype):
    tall = (RANDOM.random((500_003, 3)) * (1 + 1j if dtype == np.complex64 else 1)).astype(dtype)
    wide = RANDOM.random((1100, 1030)).astype(dtype)
    steps = {
        "column": "tall.T @ y",
        "row": "2 * y @ tall - tall[0]",
        "strided": "tall.H @ tall[:, 0]",
        "inner": "dot(y, y)",
        "tiles": "y[:1100] @ wide",
    }
    results = lapipe.compute(steps, tall=tall, wide=wide, y=tall[:, 0])
    tall = tall.astype(np.complex128)
    y = tall[:, 0]
    expected = [tall.T @ y, 2 * y @ tall - tall[0], tall.conj().T @ y, y @ y, y[:1100] @ wide]
    for name, value in zip(steps, expected, strict=True):
        np.testing.assert_allclose(results[name], value, rtol=2e-6, err_msg=name)


def test_a_running_sum_stays_in_range_across_its_pieces(lapipe):
    x = np.zeros(300_000)
    x[[0, 200_000, 200_001]] = -1.2e308, 1.2e308, 1.2e308
    np.testing.assert_array_equal(compute_twice(lapipe, {"s": "cumsum(x)"}, x=x)["s"], np.cumsum(x))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("length", [17, 34001])
def test_a_complex_dot_is_the_sum_of_its_products(lapipe, dtype, length):
    x, y = draw(length, dtype), draw(length, dtype)
    z = np.where(np.arange(length) == 9, complex(np.inf, np.inf), x).astype(dtype)
    products = {"p": "x * y", "q": "conj(x) * y", "r": "x * conj(y)", "s": "z * (y * 0 + 1j)"}
    # The products of a complex64 dot are not rounded.
    stored = lapipe.compute(products, x=x.astype(complex), y=y.astype(complex), z=z.astype(complex))
    expected = lapipe.compute({f"of_{name}": f"sum({name})" for name in stored}, **stored)
    steps = {f"of_{name}": f"sum({product})" for name, product in products.items()}
    for name, found in compute_twice(lapipe, steps, x=x, y=y, z=z).items():
        np.testing.assert_array_equal(found, expected[name].astype(dtype), name)
