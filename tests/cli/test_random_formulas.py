"""Seeded random matrix formulas, rewritten and as written, against NumPy in a wider type.

Each expression comes with a bound on its norm, which also scales its rounding errors in any order
of evaluation. Some factors are sums whose large terms cancel exactly, so that the bound holds only
if the sum is taken first. Others are differences of data with a large offset, which must not be
rounded by another product first. Only well-conditioned matrices are inverted.
$LAPIPE_RANDOM_JOBS sets how many jobs.
"""

import itertools
import math
import os

import numpy as np
import pytest
from numerics import INEXACT, THRESHOLD, adjoint, random_array, wider

STEPS = 12
STRUCTURES = ["symmetric", "spd", "lower", "upper", "diagonal"]
PARTS = ["diagonal({})", "trace({})", "({})[..., 0]", "({})[..., -1, :]", "({})[0]"]
PARTS += ["({})[..., ::-3, 1::2]", "({}).H[..., :2, :]", "({})[..., 0, 0]"]
PARTS += ["mean({}, axis=-1)", "mean({}, axis=-2)"]
INVERSE_BOUND = 4  # on the norm of an inverse, and with room for its condition


class Matrix(np.ndarray):
    """An array with a job's .T and .H."""

    T = property(lambda self: np.swapaxes(self, -1, -2))
    H = property(lambda self: self.T.conj())


def as_matrix(function):
    return lambda *arguments, **options: np.asarray(function(*arguments, **options)).view(Matrix)


def inverse_of(matrix):
    """NumPy has no inverse in extended precision, so one Newton step gives the last digits."""
    rough = np.linalg.inv(matrix.astype(complex if np.iscomplexobj(matrix) else float))
    return rough + rough @ (np.eye(matrix.shape[-1]) - matrix @ rough)


FUNCTIONS = {
    "inv": inverse_of,
    "solve": lambda a, b: inverse_of(a) @ b,
    "ones": np.ones,
    "eye": np.eye,
    "diag": np.diag,
    "tril": np.tril,
    "triu": np.triu,
    "conj": np.conj,
    "real": np.real,
    "outer": np.outer,
    "mean": np.mean,
    "diagonal": lambda a: np.diagonal(a, axis1=-2, axis2=-1),
    "trace": lambda a: np.trace(a, axis1=-2, axis2=-1),
}


class RandomFormulas:
    """Each maker gives the text of a matrix of so many rows and columns, and its bound."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dtype = self.pick(INEXACT)
        self.is_complex = np.dtype(self.dtype).kind == "c"
        self.batch = self.pick([(), (), (), (3,), (1,), (2, 1)])
        # A reference in extended precision is slow.
        is_slow = self.batch and np.finfo(self.dtype).bits > 32
        large = self.pick([24, 40, 40, 40 if is_slow else 130])
        self.sizes = [large, large, self.pick([1, 2, 3, 17])]
        self.inputs, self.structures, self.steps, self.bounds = {}, {}, {}, {}
        self.names = {name: as_matrix(function) for name, function in FUNCTIONS.items()}
        self.known = {}  # matrices with their bounds, by what they are
        for number in range(STEPS):
            self.add_step(f"s{number}")

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def new_input(self, value, structure=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name], self.structures[name] = np.asarray(value, self.dtype), structure
        self.names[name] = wider(self.inputs[name]).view(Matrix)
        return name

    def remembered(self, key, make):
        """Most often something that the job has used before, so that there is work to share."""
        if key not in self.known or self.chance(0.15):
            self.known.setdefault(key, []).append(make())
        return self.pick(self.known[key][-3:])

    def draw(self, rows, columns):
        """Of norm 1."""
        batch = self.batch if self.chance(0.5) else ()
        value = random_array(self.rng, (*batch, rows, columns), self.dtype)
        return value / np.linalg.norm(value, 2, axis=(-2, -1), keepdims=True)

    def vector(self, size):
        """With elements from 0.5 to 1."""
        return self.remembered(size, lambda: self.new_input(self.rng.uniform(0.5, 1, size)))

    def scalar(self):
        computed = f"{self.vector(self.sizes[0])}[0]"
        return self.pick(["0.5", "-0.75", computed, *(["0.5j"] if self.is_complex else [])])

    def structured(self, size):
        """With singular values from 0.5 to 1.5."""
        structure, x, identity = self.pick([*STRUCTURES, None]), self.draw(size, size), np.eye(size)
        hermitian = (x + adjoint(x)) / 4
        value = {
            "symmetric": hermitian - identity,
            "spd": hermitian + identity,
            "lower": np.tril(x) / 4 + identity,
            "upper": np.triu(x) / 4 + identity,
            "diagonal": x * identity / 2 + identity,
            None: x / 2 + identity[::-1],
        }[structure]
        return self.new_input(value, structure)

    def plain(self, rows, columns):
        return self.remembered(
            ("plain", rows, columns), lambda: self.new_input(self.draw(rows, columns))
        )

    def cancelling(self, rows, columns):
        """A matrix of norm 1 that is left when a far larger one is taken away without rounding."""
        large = 2.0 ** (np.finfo(self.dtype).nmant // 2)
        groups = np.eye(3)[self.rng.integers(3, size=rows)]
        means = self.rng.uniform(large, 2 * large, (3, columns)).astype(self.dtype)
        sign, operator = self.pick([(1, "-"), (-1, "+")])
        g, m, row = self.new_input(groups), self.new_input(sign * means), means[:1]
        terms = [
            (f"{g} @ {m}", groups @ means),
            (f"ones(({rows}, 1)) @ {m}[:1]", row),
            (f"outer(ones({rows}), {m}[0])", row),
            (f"{g}[:, :1] * {m}[0]", groups[:, :1] * row),
        ]
        if rows == columns:
            terms += [(f"diag({m}[0])", np.diag(row[0]))]
            terms += [(f"{sign * large} * eye({rows})", large * np.eye(rows))]
        text, value = self.pick(terms)
        return f"({self.new_input(self.draw(rows, columns) + value)} {operator} {text})"

    def differences(self, rows, columns):
        """A step of norm 1 or less, whose product removes a large offset without rounding."""
        inner = self.sizes[0]
        picks = np.eye(inner)[self.rng.integers(inner, size=(2, rows))]
        offset = 2.0 ** (np.finfo(self.dtype).nmant * 2 // 3)
        d, x = self.new_input(picks[0] - picks[1]), self.draw(inner, columns) / 8
        x = self.new_input(x + offset * self.pick([1, np.arange(columns) == 0]))
        forms = [f"{d} @ {x}", f"{x}.T @ {d}.T", f"{d} @ {x} + {d} @ {{small}}"]
        form = self.pick(forms)
        name = f"d{len(self.names)}"
        self.steps[name] = form.format(small=f"({self.plain(inner, columns)} / 8)")
        self.names[name] = self.evaluate(self.steps[name])
        return name + ".T" * (form == forms[1])

    def turned(self, text):
        return self.pick(["{}", "{}", "{}", "{}.T", "{}.H", "conj({})", "{}.T.H"]).format(text)

    def invertible(self, size):
        def make():
            inner = self.pick(self.sizes)
            x, w = self.plain(size, inner), self.vector(inner)
            return self.pick(
                [
                    lambda: self.structured(size),
                    lambda: self.structured(size),
                    lambda: f"diag({self.vector(size)})",
                    lambda: f"({x} @ {x}.H + 0.5 * eye({size}))",
                    lambda: f"({x} @ diag({w}) @ {x}.H + diag({self.vector(size)}))",
                    lambda: f"(eye({size}) + tril({self.plain(size, size)}) / 4)",
                    lambda: f"inv({self.structured(size)})",
                ]
            )()

        return self.turned(self.remembered(("invertible", size), make))

    def leaf(self, rows, columns):
        if self.chance(0.15):
            key = "cancelling", rows, columns
            return self.remembered(key, lambda: self.cancelling(rows, columns)), 1
        if self.chance(0.15):
            return self.differences(rows, columns), 1
        if rows == columns and self.chance(0.5):
            square = self.invertible(rows)
            inverse = self.turned(f"inv({square})"), INVERSE_BOUND
            return self.pick([inverse, inverse, (square, 2), (f"eye({rows})", 1)])
        if self.chance(0.3):
            return self.plain(columns, rows) + self.pick([".T", ".H"]), 1
        steps = self.known.get(("step", rows, columns), [])
        return self.pick(steps) if steps and self.chance(0.6) else (self.plain(rows, columns), 1)

    def chain(self, rows, columns, depth):
        sizes = [rows, *(self.pick(self.sizes) for _ in range(self.pick([1, 1, 2, 3]))), columns]
        factors = [self.factor(m, n, depth) for m, n in itertools.pairwise(sizes)]
        return " @ ".join(text for text, _ in factors), math.prod(bound for _, bound in factors)

    def factor(self, rows, columns, depth):
        if depth == 0 or self.chance(0.65):
            return self.leaf(rows, columns)
        if self.chance(0.3):
            text, bound = self.expression(columns, rows, depth - 1)
            return f"({text}){self.pick(['.T', '.H'])}", bound
        text, bound = self.expression(rows, columns, depth - 1)
        return f"({text})", bound

    def expression(self, rows, columns, depth):
        a, first = self.chain(rows, columns, depth)
        form = self.pick(
            ["{a}", "{a}", "{a} + {b}", "{b} - {a}", "{s} * {a}", "-{a} / {s}", "{c} - {s} * ({a})"]
            + ["{u}[:, None] * {c}", "({a}) / {v}", "outer({u}, {v}) / {n} + {c}"]
            + ["{c} - {a} + {b}", "{x} @ {y} - {s} * {x} @ {z}", "{y0} @ {x0} + {z0} @ {x0}"]
            + (["{x} @ {x}.H", "{s} * {x} @ {x}.T + {c}", "{x} @ {m} @ {x}.H"] * (rows == columns))
            + ["solve({square}, {whole})", "{a} + {v} / {n}", "{s} / {n} - {a}"]
        )
        inner = self.pick(self.sizes)
        makers = {
            "b": lambda: self.chain(rows, columns, depth),
            "c": lambda: self.leaf(rows, columns),
            "s": lambda: (self.scalar(), 2),
            "u": lambda: (self.vector(rows), 1),
            "v": lambda: (self.vector(columns), 2),
            "n": lambda: (max(rows, columns), 1),
            "m": lambda: self.leaf(inner, inner),
            "square": lambda: (self.invertible(rows), INVERSE_BOUND),
            # With a batch's axes, since two would be ambiguous against a batch.
            "whole": lambda: (f"({a})" + "[None]" * bool(self.batch), first),
            **dict.fromkeys(["x", "y0", "z0"], lambda: self.factor(rows, inner, depth)),
            **dict.fromkeys(["x0", "y", "z"], lambda: self.factor(inner, columns, depth)),
            "a": lambda: (a, first),
        }
        parts = {key: make() for key, make in makers.items() if f"{{{key}}}" in form}
        # Each part is 1 or more, so their product bounds every term.
        bound = math.prod(size ** form.count(f"{{{key}}}") for key, (_, size) in parts.items())
        terms = 1 + form.count(" + ") + form.count(" - ")
        return form.format(**{key: text for key, (text, _) in parts.items()}), terms * bound

    def evaluate(self, text):
        return np.asarray(eval(text, dict(self.names))).view(Matrix)

    def loop(self, name, text, size):
        """Three passes of a product with a matrix that does not change."""
        start = self.plain(size, self.pick(self.sizes))
        value = self.names[start]
        for _ in range(3):
            value = self.evaluate(text) @ value
        start = f"{start} + zeros_like(({text}) @ {start})"
        self.steps[f"{name}_loop"] = {
            "loop": {"count": 3, "start": {"y": start}, "next": {"y": f"{text} @ y"}}
        }
        return f"{name}_loop.y", value

    def add_step(self, name):
        rows, columns = self.pick(self.sizes), self.pick(self.sizes)
        text, bound = self.expression(rows, columns, self.pick([0, 1, 1, 2]))
        value = self.evaluate(text)
        if value.ndim > 4 or bound > 1e4:
            return
        use = self.pick(["whole"] * 6 + ["vector", "part", "choice", "loop"])
        if use == "vector":
            u, v = self.vector(rows), self.vector(columns)
            forms = [f"({text}) @ {v}", f"{u} @ ({text})", f"{u} - 2 * ({text}) @ {v}"]
            text, bound = self.pick(forms), 3 * bound * max(rows, columns) ** 0.5
        elif use == "part":
            form = self.pick(PARTS)
            text, bound = form.format(text), bound * (rows if "trace" in form else 1)
        elif use == "choice":
            test = f"real({self.vector(rows)}[0]) > 0.75"
            text = f"({text} if {test} else -({text}))"
        if use == "loop":
            text, bound = self.chain(rows, rows, 0)
            (text, value), bound = self.loop(name, text, rows), bound**3
        else:
            value = self.evaluate(text)
        self.steps[name], self.names[name], self.bounds[name] = text, value, bound
        if use in ("whole", "choice") and bound < 50:
            self.known.setdefault(("step", rows, columns), []).append((name, bound))


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAPIPE_RANDOM_JOBS", "24"))))
def test_random_formulas(device, seed):
    made = RandomFormulas(seed)
    job = device.formulas(made.steps, **made.inputs)
    saved = [name for name in made.bounds if made.chance(0.5)] or list(made.bounds)
    job["output"]["save"] = saved
    for name, structure in made.structures.items():
        job["inputs"][name] = {"file": "in.h5", "dataset": name}
        job["inputs"][name] |= {"is": structure} if structure else {}
        if made.chance(0.3):
            job["inputs"][name]["order"] = "column"
            made.inputs[name] = made.inputs[name].T
    device.data(**made.inputs)
    device.run(job, "--no-sync", "--no-rewrite")
    as_written = device.results()
    device.run(job, "--no-sync", "--repeat", 1)
    rewritten = device.results()
    for name in saved:
        step, expected = f"{name}: {made.steps[name]}", np.asarray(made.names[name])
        result = rewritten[name]
        assert (result.shape, result.dtype) == (expected.shape, as_written[name].dtype), step
        bound = THRESHOLD * np.finfo(made.dtype).eps * made.bounds[name]
        assert np.all(abs(result - expected) <= bound), step
        np.testing.assert_allclose(result, as_written[name], rtol=0, atol=bound, err_msg=step)
