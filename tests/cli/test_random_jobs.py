"""Seeded random jobs against NumPy, SciPy and --no-rewrite. $LAPIPE_RANDOM_JOBS sets how many.

Every value that a step uses is a small whole number, of any type, so the comparison is exact
whatever the order of the sums. What is tested is the planner: promotion, fusion, views, layouts,
overwriting in place and reuse of memory. A few last steps, which nothing uses, involve rounding.
"""

import os

import numpy as np
import pytest
import scipy.linalg

SIZES = [1, 2, 3, 17, 40]
TYPES = ["bool", "int32", "int64", "float32", "float64", "complex64", "complex128"]
STEPS = 40
ROUNDED_STEPS = 3
# With no axis and no magnitude above these, float32 holds every product and sum exactly.
LONGEST, LARGEST = 1000, 50


def promoted(*arrays):
    """In their common type. NumPy 1 would take an array with no axes as weak."""
    dtype = np.result_type(*(x.dtype for x in arrays))
    return [x.astype(dtype) for x in arrays]


def inexact(x):
    return x if x.dtype.kind in "fc" else x.astype(float)


def transposed(x):
    return np.swapaxes(x, -1, -2)


def adjoint(x):
    return transposed(x).conj()


def each_matrix(function, *arrays):
    batch = arrays[0].shape[:-2]
    results = np.array([function(*(x[i] for x in arrays)) for i in np.ndindex(batch)])
    return results.reshape(batch + results.shape[1:])


class RandomJob:
    """Each maker takes an operand's text and value, and gives a step's, or None if it cannot."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.types = [self.pick(TYPES) for _ in range(self.pick([1, 2, 4]))]
        self.inputs, self.values, self.steps = {}, {}, {}
        self.scales = {}  # of the errors of rounded steps
        for _ in range(4):
            self.new_input(self.shape())
        makers = [self.elementwise] * 3 + [self.view, self.update] * 2
        makers += [self.unary, self.select, self.rearrange, self.join, self.take, self.reduce]
        makers += [
            self.scan,
            self.sort,
            self.part,
            self.product,
            self.einsum,
            self.blas,
            self.solve,
        ]
        while len(self.steps) < STEPS:
            made = self.pick(makers)(*self.operand())
            if made:
                self.add(made[0], np.asarray(made[1]))
        candidates = [(a, x) for a, x in self.values.items() if x.ndim >= 2 and x.size]
        candidates = [(a, x) for a, x in candidates if max(x.shape) <= 80]
        for number in range(ROUNDED_STEPS if candidates else 0):
            self.add_rounded(f"r{number}", *self.pick(candidates))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def axis(self, x):
        return int(self.rng.integers(-x.ndim, x.ndim))

    def shape(self):
        sizes = [self.pick(SIZES), self.pick(SIZES[2:])]
        return tuple(self.pick(sizes) for _ in range(self.pick([1, 2, 2, 2, 3])))

    def new_input(self, shape, dtype=None, low=-3, high=4):
        name, dtype = f"x{len(self.inputs)}", np.dtype(dtype or self.pick(self.types))
        real, imaginary = self.rng.integers(low, high, (2, *shape))
        value = {"b": real > 0, "c": real + 1j * imaginary}.get(dtype.kind, real)
        self.inputs[name] = np.asarray(value, dtype)
        if high <= LARGEST:
            self.values[name] = self.inputs[name]
        return name, self.inputs[name]

    def add(self, text, value):
        if value.size > 100_000 or value.ndim > 4 or max(value.shape, default=0) > LONGEST:
            return
        if np.abs(value).max(initial=0) > LARGEST:
            if value.dtype.kind == "c":
                text = f"real({text}) % 7 + 1j * (imag({text}) % 5)"
                value = np.asarray(value.real % 7 + 1j * (value.imag % 5), value.dtype)
            else:
                text, value = f"({text}) % 7", np.asarray(value % 7, value.dtype)
        name = f"s{len(self.steps)}"
        self.steps[name], self.values[name] = text, value

    def operand(self):
        names = list(self.values)
        name = self.pick(names[-4:] if self.rng.random() < 0.6 else names)
        value = self.values[name]
        if value.ndim >= 2 and self.rng.random() < 0.3:
            return f"{name}.T", transposed(value)
        return name, value

    def shaped(self, shape):
        """An operand of this shape: one that the job has, if that is soon found."""
        for _ in range(20):
            b, y = self.operand()
            if y.shape == tuple(shape):
                return b, y
        return self.new_input(shape)

    def partner(self, x):
        """An operand that broadcasts against x."""
        b, y = self.operand()
        pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
        fits = all(m == n or 1 in (m, n) for m, n in pairs)
        # A column against a vector is refused as ambiguous.
        ambiguous = x.ndim + y.ndim == 3 and 1 in x.shape + y.shape
        return (b, y) if fits and not ambiguous else self.shaped(x.shape)

    def elementwise(self, a, x):
        b, y = self.partner(x)
        x, y = promoted(x, y)
        forms = ["{} + {}", "{} * {}", "{} == {}", "{} != {}"]
        forms += ["{} - {}", "-{0} * {0} + {1}"] if self.value(a).dtype != bool else []
        forms += ["{} & {}", "{} | {}"] if x.dtype.kind in "bi" else []
        forms += ["{} > {}", "minimum({}, {})", "maximum({}, {})"] if x.dtype.kind != "c" else []
        form = self.pick(forms)
        return form.format(a, b), eval(form.format("x", "y"), vars(np), {"x": x, "y": y})

    def unary(self, a, x):
        if x.dtype.kind == "c":
            function = self.pick(["real", "imag", "conj"])
            return f"{function}({a})", getattr(np, function)(x)
        if x.dtype.kind == "b" or self.rng.random() < 0.4:
            dtype = self.pick(TYPES)
            return f"astype({a}, {dtype})", x.astype(dtype)
        form = self.pick(["abs({})", "sign({})", "clip({}, -1, 2)", "{} // 2", "{} ** 2", "3 * {}"])
        return form.format(a), eval(form.format("x"), vars(np), {"x": x}).astype(x.dtype)

    def select(self, a, x):
        (b, y), (c, z) = self.partner(x), self.shaped(x.shape)
        return f"where({c} != 0, {a}, {b})", np.where(z != 0, *promoted(x, y))

    def subscript(self, x, extras):
        parts = [self.pick([":", ":", "::-1", "1:", "::2", ":-1", "-1"]) for _ in x.shape]
        parts.insert(self.rng.integers(len(parts)), self.pick(extras))
        return f"[{', '.join(parts)}]", eval(f"np.s_[{', '.join(parts)}]")

    def view(self, a, x):
        if x.ndim == 0 or x.size == 0:
            return f"{a}[None]", x[None]
        text, index = self.subscript(x, ["...", "...", "None"])
        return a + text, x[index]

    def indices(self, shape, length):
        return self.new_input(shape, self.pick(["int32", "int64"]), -length, length)

    def update(self, a, x):
        if x.ndim == 0 or x.size == 0:
            return None
        if self.rng.random() < 0.4:
            rows, index = self.indices([self.pick(SIZES)], len(x))
            text = f"[{rows}]"
        else:
            text, index = self.subscript(x, ["..."])
        b, y = self.shaped(self.pick([x[index].shape] * 3 + [()]))
        x, y = promoted(x, y)
        if self.rng.random() < 0.5:
            x[index] = y
            return f"{a}.at{text}.set({b})", x
        np.add.at(x, index, y)
        return f"{a}.at{text}.add({b})", x

    def rearrange(self, a, x):
        if x.ndim == 0 or x.size == 0:
            return None
        axes = tuple(self.rng.permutation(x.ndim).tolist())
        shape = self.pick([(-1,), (x.shape[-1], -1), x.shape[::-1], (-1, 1, x.shape[0])])
        shift, axis = int(self.rng.integers(-50, 50)), self.axis(x)
        return self.pick(
            [
                (f"transpose({a}, {axes})", x.transpose(axes)),
                (f"reshape({a}, {shape})", x.reshape(shape)),
                (f"roll({a}, {shift}, axis={axis})", np.roll(x, shift, axis)),
            ]
        )

    def join(self, a, x):
        if x.ndim == 0:
            return None
        function, axis = self.pick(["concatenate", "stack"]), self.axis(x)
        others = [self.shaped(x.shape) for _ in range(self.pick([1, 1, 2]))]
        value = getattr(np, function)(promoted(x, *(y for _, y in others)), axis)
        return f"{function}([{a}, {', '.join(b for b, _ in others)}], axis={axis})", value

    def take(self, a, x):
        if x.ndim == 0 or x.size == 0:
            return None
        axis = self.axis(x) % x.ndim
        if self.rng.random() < 0.3:
            b, y = self.indices(x.shape, x.shape[axis])
            return f"take_along_axis({a}, {b}, axis={axis})", np.take_along_axis(x, y, axis)
        b, y = self.indices(self.pick([(), (5,), (17,), (2, 3)]), x.shape[axis])
        text = self.pick([f"take({a}, {b}, axis={axis})", f"{a}[{':, ' * axis}{b}]"])
        return text, np.take(x, y, axis)

    def reduce(self, a, x):
        if x.ndim == 0:
            return None
        functions = ["sum", "sum", "nansum", "any", "all"]
        functions += ["min", "max", "argmin", "argmax"] if x.size and x.dtype.kind != "c" else []
        function, axis, keep = self.pick(functions), self.axis(x), self.pick([True, False])
        if self.rng.random() < 0.15:
            return f"{function}({a})", getattr(np, function)(x)
        value = getattr(np, function)(x, axis=axis, keepdims=keep)
        return f"{function}({a}, axis={axis}, keepdims={keep})", value

    def scan(self, a, x):
        if x.ndim == 0:
            return None
        axis = self.axis(x)
        sums = np.cumsum(x, axis)
        signs = np.where(x == 0, -1, 1)
        return self.pick(
            [
                (f"cumsum({a}, axis={axis})", sums),
                (f"cumsum({a}, axis={axis}, exclusive=true)", sums - x),
                (f"cumprod(1 - 2 * ({a} == 0), axis={axis})", np.cumprod(signs, axis)),
            ]
        )

    def sort(self, a, x):
        if x.ndim == 0 or x.dtype.kind == "c":
            return None
        axis, descending = self.axis(x), self.pick([True, False])
        order = np.argsort(x * (-1.0 if descending else 1.0), axis, kind="stable")
        options = f"axis={axis}, descending={descending}"
        choices = [
            (f"argsort({a}, {options})", order),
            (f"sort({a}, {options})", np.take_along_axis(x, order, axis)),
        ]
        if x.ndim == 1:
            choices += [
                (f"merge(sort({a}), sort({a}[1:]))", np.sort(np.concatenate([x, x[1:]]))),
                (f"find({a} > 1)", np.argmax(np.append(x > 1, True))),
            ]
        return self.pick(choices)

    def part(self, a, x):
        if x.ndim < 2:
            return (f"diag({a})", np.diag(x)) if x.ndim == 1 else None
        k = self.pick([-2, 0, 0, 1])
        return self.pick(
            [
                (f"tril({a}, {k})", np.tril(x, k)),
                (f"triu({a}, {k})", np.triu(x, k)),
                (f"diagonal({a})", np.diagonal(x, axis1=-2, axis2=-1)),
            ]
        )

    def product(self, a, x):
        if x.ndim < 2:
            return None
        b, y = self.operand()
        if y.ndim not in (1, 2) or y.shape[0] != x.shape[-1]:
            b, y = self.pick([(f"{a}.T", transposed(x)), (f"{a}.H", adjoint(x).astype(x.dtype))])
        return f"{a} @ {b}", inexact(x) @ inexact(y)

    def einsum(self, a, x):
        if x.ndim == 0 or x.dtype.kind not in "fc":
            return None
        left = "ijkl"[: x.ndim]
        sizes = dict(zip(left, x.shape, strict=True), p=self.pick(SIZES[:4]))
        right = "".join(self.rng.permutation(list(sizes))[: self.pick([1, 2, 3])])
        kept = [i for i in self.rng.permutation(sorted({*left, *right})) if self.rng.random() < 0.6]
        b, y = self.shaped([sizes[i] for i in right])
        subscripts = f"{left},{right}->{''.join(kept)}"
        if y.dtype.kind not in "fc" or np.einsum(subscripts, abs(x), abs(y)).max(initial=0) > 1e6:
            return None
        return f'einsum("{subscripts}", {a}, {b})', np.einsum(subscripts, *promoted(x, y))

    def blas(self, a, x):
        if x.ndim < 2:
            return None
        *batch, m, _ = x.shape
        (b, y), (c, z) = self.shaped(x.shape), self.shaped([*self.pick([batch, []]), m, m])
        x, y, z = promoted(inexact(x), inexact(y), inexact(z))
        uplo, half = self.pick([("lower", np.tril), ("upper", np.triu)])
        strict = half(z) - np.triu(np.tril(z))
        mask = half(np.ones((m, m), bool))
        symmetric, unit = half(z) + transposed(strict), strict + np.eye(m, dtype=z.dtype)
        form, used, value = self.pick(
            [
                ("gemm({a}, {b}, {c}, alpha=2, beta=-1, transb=C)", "abc", 2 * x @ adjoint(y) - z),
                ("geam({a}, {b}.T, beta=-2, transb=T)", "ab", x - 2 * y),
                ("symm({c}, {a}, {b}, beta=3, uplo={uplo})", "abc", symmetric @ x + 3 * y),
                ("trmm({c}, {a}, uplo={uplo}, trans=C)", "ac", adjoint(half(z)) @ x),
                (
                    "trmm({c}, {a}.T, side=right, uplo={uplo}, diag=unit)",
                    "ac",
                    transposed(x) @ unit,
                ),
                ("syrk({a}, {c}, uplo={uplo})", "ac", z + mask * (x @ transposed(x))),
                ("herk({a}, alpha=-1, uplo={uplo})", "a", -x @ adjoint(x)),
                ("her2k({a}, {b}, uplo={uplo})", "ab", x @ adjoint(y) + y @ adjoint(x)),
            ]
        )
        names = {"a": a, "b": b, "c": c}
        dtype = np.result_type(*(inexact(self.value(names[i])).dtype for i in used))
        value = value if dtype.kind == "c" else value.real
        return form.format(**names, uplo=uplo), value.astype(dtype)

    def value(self, a):
        """Of an operand, but for transposition."""
        return self.values[a.removesuffix(".T")]

    def solve(self, a, x):
        """With a unit bidiagonal matrix, whose factors and inverse are whole numbers."""
        if x.ndim != 2 or len(x) > 80:
            return None
        n, x = len(x), inexact(x)
        text, lower = f"(eye({n}) - eye({n}, k=-1))", np.eye(n) - np.eye(n, k=-1)
        form, matrix = self.pick(
            [
                (f"solve({text}[::-1], {a})", lower[::-1]),
                (f"solve({text}.T, {a}, assume=upper)", lower.T),
                (f"solve({text} @ {text}.T, {a}, assume=spd)", lower @ lower.T),
                (f"cho_solve(cholesky({text} @ {text}.T), {a})", lower @ lower.T),
                (f"trsm({text}, {a}, trans=T)", lower.T),
                (f"inv({text}) @ {a}", lower),
            ]
        )
        return form, np.round(np.linalg.solve(matrix, x)).astype(x.dtype) if x.size else x

    def add_rounded(self, name, a, x):
        """A step on x, or on a well-conditioned matrix made from it, against SciPy in float64."""
        dtype, n = inexact(x).dtype, x.shape[-2]
        x = x.astype(np.promote_types(dtype, float))
        scale = 1 + int((abs(x) ** 2).sum(axis=(-2, -1)).max())
        gram, g = f"({a} @ {a}.H / {scale} + eye({n}))", x @ adjoint(x) / scale + np.eye(n)
        square, s = f"{gram}[..., ::-1, :]", g[..., ::-1, :]
        linalg = scipy.linalg
        self.steps[name], function, *operands = self.pick(
            [
                (f"solve({square}, {a})", linalg.solve, s, x),
                (f"lstsq({square}[..., : {n + 1} // 2], {a})", least_squares, s, x),
                (f"inv({square})", linalg.inv, s),
                (f"pinv({square}[..., : {n + 1} // 2])", linalg.pinv, s[..., : (n + 1) // 2]),
                (f"cholesky({gram}, upper=true)", linalg.cholesky, g),
                (f"det({square})", linalg.det, s),
                (f"expm({square})", linalg.expm, s),
                (f"svdvals({a})", linalg.svdvals, x),
                (f"eigvalsh({gram})", linalg.eigvalsh, g),
                (f"std({a}, axis=-1)", lambda matrix: matrix.std(axis=-1), x),
            ]
        )
        value = each_matrix(function, *operands)
        self.values[name] = value.astype(
            dtype if value.dtype.kind == "c" else np.finfo(dtype).dtype
        )
        # Least squares errs in proportion to its right-hand side, even where the solution is 0.
        magnitude = max(abs(value).max(), abs(x).max() if function is least_squares else 0)
        self.scales[name] = max(x.shape[-2:]) * magnitude


def least_squares(square, b):
    """With the first half of the columns."""
    return scipy.linalg.lstsq(square[:, : (len(square) + 1) // 2], b)[0]


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAPIPE_RANDOM_JOBS", "24"))))
def test_random_job(device, seed):
    made = RandomJob(seed)
    job = device.formulas(made.steps, **made.inputs)
    job["output"]["save"] = [
        name for name in made.steps if made.rng.random() < 0.25 or name in made.scales
    ] or ["s0"]
    for name in made.inputs:
        if made.rng.random() < 0.4:
            job["inputs"][name] = {"file": "in.h5", "dataset": name, "order": "column"}
            made.inputs[name] = made.inputs[name].T
    device.data(**made.inputs)
    options = ["--repeat", 1]
    if seed % 2:
        # Just too little for the first plan, so that the one which reuses everything is tried.
        tight = ["--memory", device.plan(job)["peak_bytes"][0] - 1]
        fits = device("plan", device.job(job), "--backend", device.backend, *tight, status=None)
        options += tight if fits.status == 0 else []
    device.run(job, "--no-sync", "--no-rewrite")
    as_written = device.results()
    device.run(job, "--no-sync", *options)
    results = device.results()
    assert sorted(results) == sorted(job["output"]["save"])
    for name, result in results.items():
        expected, step = made.values[name], f"{name}: {made.steps[name]}"
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype), step
        if name in made.scales:
            bound = 30 * np.finfo(result.dtype).eps * made.scales[name]
            np.testing.assert_allclose(result, expected, rtol=0, atol=bound, err_msg=step)
            np.testing.assert_allclose(result, as_written[name], rtol=0, atol=bound, err_msg=step)
        else:
            np.testing.assert_array_equal(result, as_written[name], err_msg=step)
            np.testing.assert_array_equal(result, expected, err_msg=step)
