"""The level-3 BLAS family, against its definitions worked out in double precision."""

import itertools

import numpy as np
import pytest
from numerics import INEXACT, THRESHOLD, adjoint, assert_close, random_array, widen

M, N = 7, 5
TRANS = {"N": lambda x: x, "T": lambda x: np.swapaxes(x, -1, -2), "C": adjoint}
TRIANGLES = {"lower": np.tril, "upper": np.triu}


class Cases:
    """One job of many calls, whose operands come in each way of being stored."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.rng = np.random.default_rng(3)
        self.arrays = {"s": np.array([0, 1.5, -0.5], np.finfo(dtype).dtype)}
        self.steps, self.expected = {}, {}

    def random(self, *shape):
        return widen(random_array(self.rng, shape, self.dtype))

    def store(self, matrix):
        name = f"m{len(self.arrays)}"
        rows, columns = matrix.shape[-2:]
        padded = np.full((*matrix.shape[:-2], rows + 3, columns + 2), np.nan, self.dtype)
        padded[..., 1 : rows + 1, 2:] = matrix
        ways = [
            (name, matrix),
            (f"{name}.T", TRANS["T"](matrix)),
            (f"{name}.H", adjoint(matrix)),
            (f"{name}[..., 1:{rows + 1}, 2:]", padded),
            (f"{name}.T[..., 1:{rows + 1}, 2:]", TRANS["T"](padded)),
        ]
        text, stored = ways[self.rng.integers(len(ways))]
        self.arrays[name] = np.ascontiguousarray(stored, self.dtype)
        return text

    def scalars(self, real_alpha=False, real_beta=False):
        """Pairs of alpha and beta, each as its text and its value."""
        real = np.dtype(self.dtype).kind == "f"
        turned = ("2", 2) if real or real_alpha else ("(2 - 1j)", 2 - 1j)
        beta = ("-3", -3) if real or real_beta else ("3j", 3j)
        yield turned, beta
        yield (f"s[1] * {turned[0]}", 1.5 * turned[1]), ("s[2]", -0.5)
        yield turned, ("s[0]", 0)
        yield ("1", 1), ("0", 0)

    def add(self, function, matrices, expected, **options):
        arguments = [self.store(matrix) for matrix in matrices if matrix is not None]
        arguments += [f"{key}={value}" for key, value in options.items()]
        name = f"r{len(self.steps)}"
        self.steps[name] = f"{function}({', '.join(arguments)})"
        self.expected[name] = expected

    def judge(self, device):
        results = device.compute(self.steps, **self.arrays)
        for name, expected in self.expected.items():
            result, text = results[name], self.steps[name]
            assert (result.shape, result.dtype) == (expected.shape, self.dtype), text
            scale = np.abs(np.nan_to_num(expected)).max(initial=0)
            tolerance = THRESHOLD * np.finfo(self.dtype).eps * scale
            np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, err_msg=text)


def mask(size, uplo):
    return TRIANGLES[uplo](np.ones((size, size), bool))


def real_diagonal(matrix):
    return np.where(np.eye(matrix.shape[-1], dtype=bool), matrix.real, matrix)


def accumulators(cases, shape, beta):
    """C, which is NaN if it must be ignored, and what it adds; then no C."""
    c = cases.random(*shape)
    yield (c, beta * c) if beta else (c * np.nan, 0)
    yield None, 0


@pytest.mark.parametrize("dtype", INEXACT)
def test_general(device, dtype):
    cases = Cases(dtype)
    for transa, transb, (alpha, beta) in itertools.product(TRANS, TRANS, cases.scalars()):
        options = {"alpha": alpha[0], "beta": beta[0], "transa": transa, "transb": transb}
        for batch, inner in [((), 4), ((2,), 4), ((), 0)][: 3 if transa == transb else 1]:
            a, b = cases.random(*batch, M, inner), cases.random(inner, N)
            for c, added in accumulators(cases, (M, N), beta[1]):
                matrices = [TRANS[transa](a), TRANS[transb](b), c]
                cases.add("gemm", matrices, alpha[1] * a @ b + added, **options)
        a = cases.random(M, N)
        b, added = next(accumulators(cases, (M, N), beta[1]))
        if transa == "N":
            cases.add("geam", [a, TRANS[transb](b)], alpha[1] * a + added, **options)
    a, b, c = cases.random(173, 241), cases.random(241, 293), cases.random(173, 293)
    cases.add("gemm", [a, b, c], a @ b + c)
    cases.judge(device)


@pytest.mark.parametrize("dtype", INEXACT)
def test_symmetric(device, dtype):
    cases = Cases(dtype)
    options = itertools.product(["symm", "hemm"], ["left", "right"], TRIANGLES, cases.scalars())
    for number, (function, side, uplo, (alpha, beta)) in enumerate(options):
        for batch, m, n in [((), M, N), [((2,), M, N), ((), 1, N), ((), M, 0)][number % 3]]:
            size = m if side == "left" else n
            a, b = cases.random(*batch, size, size), cases.random(m, n)
            full = np.where(mask(size, uplo), a, TRANS["C" if function == "hemm" else "T"](a))
            full = real_diagonal(full) if function == "hemm" else full
            product = alpha[1] * (full @ b if side == "left" else b @ full)
            words = {"alpha": alpha[0], "beta": beta[0], "side": side, "uplo": uplo}
            for c, added in accumulators(cases, (m, n), beta[1]):
                matrices = [np.where(mask(size, uplo), a, np.nan), b, c]
                cases.add(function, matrices, product + added, **words)
    cases.judge(device)


@pytest.mark.parametrize("dtype", INEXACT)
def test_rank_updates(device, dtype):
    cases = Cases(dtype)
    for function, uplo, turned in itertools.product(
        ["syrk", "herk", "syr2k", "her2k"], TRIANGLES, [False, True]
    ):
        hermitian = function.startswith("her")
        own = "C" if hermitian else "T"
        trans = own if turned else "N"
        settle = real_diagonal if hermitian else np.asarray
        for number, (alpha, beta) in enumerate(cases.scalars(function == "herk", hermitian)):
            for shape in [(M, N), [(2, M, N), (M, 1), (2, M, N), (M, 0)][number - turned]]:
                factors = [cases.random(*shape) for _ in range(1 + ("2" in function))]
                full = alpha[1] * factors[0] @ TRANS[own](factors[-1])
                full = full + TRANS[own](full) if "2" in function else full
                factors = [TRANS[trans](factor) for factor in factors]
                words = {"alpha": alpha[0], "beta": beta[0], "uplo": uplo, "trans": trans}
                c = cases.random(M, M)
                expected = np.where(mask(M, uplo), settle(full + beta[1] * c), c)
                c = c if beta[1] else np.where(mask(M, uplo), np.nan, c)
                cases.add(function, [*factors, c], expected, **words)
                cases.add(function, factors, full, **words)
    cases.judge(device)


@pytest.mark.parametrize("dtype", INEXACT)
def test_triangular(device, dtype):
    cases = Cases(dtype)
    alphas = [alpha for alpha, _ in cases.scalars()]
    for side, uplo, trans, diag in itertools.product("LR", TRIANGLES, TRANS, "NU"):
        for batch, n in [((), N), ((2,), N), ((), 1)]:
            size = M if side == "L" else n
            alpha = alphas[cases.rng.integers(len(alphas))]
            diagonal = np.eye(size, dtype=bool)
            a = cases.random(*batch, size, size) / 8 + 2 * diagonal
            b = cases.random(*batch, M, n)
            read = mask(size, uplo) & ~diagonal if diag == "U" else mask(size, uplo)
            full = TRANS[trans](np.where(read, a, diagonal))
            words = {"side": side, "uplo": f'"{uplo}"', "trans": trans, "diag": diag}
            for function, factor in [("trmm", full), ("trsm", np.linalg.inv(full))]:
                expected = alpha[1] * (factor @ b if side == "L" else b @ factor)
                matrices = [np.where(read, a, np.nan), b]
                cases.add(function, matrices, expected, alpha=alpha[0], **words)
    cases.judge(device)


def test_a_singular_triangle(device):
    arrays = {"A": np.array([np.eye(3), np.diag([1.0, 0, 1])]), "B": np.ones((2, 3, 2))}
    done = device.run(device.formulas({"X": "trsm(A, B)"}, **arrays), status=4)
    assert "trsm failed" in done.stderr
    results = device.compute({"X": "trsm(A, B, on_fail=nan)", "U": "trsm(A, B, diag=U)"}, **arrays)
    np.testing.assert_array_equal(results["X"], arrays["B"] * [[[1]], [[np.nan]]])
    np.testing.assert_array_equal(results["U"], arrays["B"])


@pytest.mark.parametrize(
    ("formula", "op"),
    [
        ("gemm(A[1:4, 2:6], A.T[:4, 1:3], alpha=2, transb=N)", "gemm"),
        ("gemm(A[1:4, 2:6], A[1:4, 1:3], transa=C)", "gemm"),
        ("symm(A.T[1:4, 1:4], A[2:5, :2], uplo=U)", "symm"),
        ("hemm(A[1:4, 1:4], A[:2, 2:5], side=right)", "hemm"),
        ("herk(A[1:4, 1:], C, trans=C)", "herk"),
        ("syr2k(A[1:, :2], A[1:, 2:4], C)", "syr2k"),
        ("trmm(A.T[1:, 1:], C, trans=T)", "trmm"),
    ],
)
def test_windows_are_not_copied(lapipe, formula, op):
    job = lapipe.formulas({"x": formula}, A=np.ones((6, 6), complex), C=np.ones((5, 5), complex))
    assert [task["op"] for task in lapipe.plan(job)["tasks"] if task["kind"] == "compute"] == [op]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("gemm(A, A)", "shapes (4, 6) and (4, 6) do not fit in gemm"),
        ("gemm(A, A.T, A)", "C must be (4, 4)"),
        ("gemm(A, A[0])", "gemm needs a matrix here"),
        ("gemm(A, A.T, alpha=A)", "'alpha' must be a scalar"),
        ("geam(A, A, transb=T)", "the sizes differ"),
        ("symm(A, A)", "needs a square matrix"),
        ("symm(A[:, :4], A, side=right)", "B needs as many columns as A"),
        ("herk(A, alpha=1j)", "'alpha' must be real"),
        ("herk(A * 1j, trans=T)", "takes trans=N or trans=C"),
        ("syrk(A * 1j, trans=C)", "takes trans=N or trans=T"),
        ("syr2k(A, A.T)", "A and B must have one size"),
        ("trmm(A[:, :4], A, uplo=X)", "'uplo' cannot be 'X'"),
        ("trsm(A[None, :, :4], A)", "ambiguous in trsm"),
    ],
)
def test_errors(lapipe, formula, message):
    job = lapipe.formulas({"x": formula}, A=np.ones((4, 6)))
    assert message in lapipe.check(job, status=1).stderr


def test_types_and_sizes_of_nothing(lapipe):
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    steps = {
        "weak": "gemm(eye(2), eye(2), alpha=3) @ A",
        "integers": "syrk(K)",
        "no_members": "trsm(zeros((0, 2, 2)), A[None])",
        "no_rows": "trmm(A[:0, :0], A[:0])",
        "own_scalar": "gemm(A, A.T, A[:, :2], alpha=A[1, 1], beta=A[0, 2])",
    }
    results = lapipe.compute(steps, A=a, K=a.astype(np.int32))
    expected = [3 * a, widen(a @ a.T), np.zeros((0, 2, 3), a.dtype), a[:0]]
    for name, array in zip(steps, [*expected, 4 * a @ a.T + 2 * a[:, :2]], strict=True):
        assert_close(results[name], array, name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize(("rows", "size"), [(5003, 7), (3001, 150), (4099, 301)])
def test_rank_k_updates_over_a_long_axis(device, dtype, rows, size):
    rng = np.random.default_rng(rows)
    is_complex = np.dtype(dtype).kind == "c"

    def whole_numbers(*shape):
        real, imaginary = rng.integers(-3, 4, (2, *shape))
        return (real + 1j * imaginary if is_complex else real).astype(dtype)

    X, C = whole_numbers(rows, size), whole_numbers(size, size)
    steps = {
        "plain": "syrk(X, trans=T)",
        "wide": "herk(W)",
        "lower": "syrk(X.T, C, alpha=2, beta=-3)",
        "upper": "herk(X, C, alpha=2, beta=3, trans=C, uplo=upper)",
        "turned": "herk(W, C.T, uplo=upper)",
    }
    found = device.compute(steps, X=X, W=X.T.copy(), C=C)
    above = np.triu(np.ones((size, size), bool))
    real_diagonal = C - np.diag(C.diagonal() - C.diagonal().real)
    expected = {
        "plain": X.T @ X,
        "wide": X.T @ X.conj(),
        "lower": np.where(above.T, 2 * X.T @ X - 3 * C, C),
        "upper": np.where(above, 2 * X.conj().T @ X + 3 * real_diagonal, C),
        "turned": np.where(above, X.T @ X.conj() + real_diagonal.T, C.T),
    }
    for name, value in expected.items():
        np.testing.assert_array_equal(found[name], value, name)
