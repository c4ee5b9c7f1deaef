"""What a case is, and how its type and sizes are drawn from a seed."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

TYPES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128", "l": "int64"}
SCALES = ("large", "small")
# Where a large case lies between its small and its large sizes, on a logarithmic scale.
LARGE_ON = {"cuda": 1.0, "cpu": 0.55}
SMALL_SHARE = 0.2  # of a sample
SPREAD = 0.2  # of the sizes around their nominal values
LARGEST_FIXED_SIZE = 4

Steps = Mapping[str, Any]
Sizes = Mapping[str, int | tuple[int, int]]


@dataclass(frozen=True)
class Case:
    """A job without its type and exact sizes.

    `inputs` reads like "A[n,n]:spd b[n]", with the kinds of data.py. `steps` are those of a job
    file, or one expression, and the last is the result. A size is a number, or a pair for the large
    and the small job. `types` has LAPACK's letters, and l for int64.
    """

    name: str
    inputs: str
    steps: str | Steps
    sizes: Sizes
    types: str = "ds"
    flops: str = "0"  # of real arithmetic, as an expression of the sizes
    compare: str = "values"  # or "magnitudes" where signs are arbitrary, or "sorted magnitudes"
    amplification: float = 1  # of rounding errors, beyond that of a well-conditioned problem
    powers_of_two: bool = False  # the sizes are rounded to these, and are otherwise odd


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, ...]
    kind: str
    bound: int  # of indices


@dataclass(frozen=True)
class Instance:
    """A case with its type and sizes."""

    family: str
    case: Case
    dtype: str
    scale: str
    sizes: Mapping[str, int]

    @property
    def name(self) -> str:
        return f"{self.case.name}.{self.dtype}.{self.scale}"

    @property
    def steps(self) -> Steps:
        steps = self.case.steps
        return {"result": steps} if isinstance(steps, str) else steps

    @property
    def results(self) -> list[str]:
        key, last = list(self.steps.items())[-1]
        if isinstance(last, str):
            return key.split(", ")
        return [f"{key}.{name}" for name in last["loop"]["start"]]

    @property
    def iterations(self) -> int:
        loops = [step["loop"] for step in self.steps.values() if not isinstance(step, str)]
        return sum(int(loop["count"]) for loop in loops) or 1

    @property
    def inputs(self) -> list[Input]:
        pattern = r"(\w+)\[(.*?)\](?::([a-z]+)(?:<(\w+))?)?"
        return [
            Input(name, tuple(map(self.size, axes.split(","))), kind, self.size(bound or "0"))
            for name, axes, kind, bound in re.findall(pattern, self.case.inputs)
        ]

    @property
    def flops(self) -> float:
        real = float(eval(self.case.flops, dict(self.sizes)))
        return 4 * real if "complex" in self.dtype else real

    def size(self, text: str) -> int:
        return int(text) if text.isdigit() else self.sizes[text]


def draw_size(nominal: int | tuple[int, int], position: float, draws: random.Random) -> int:
    large, small = (nominal, nominal) if isinstance(nominal, int) else nominal
    if large <= LARGEST_FIXED_SIZE:
        return large
    size = small * math.pow(large / small, position)
    return round(size * draws.uniform(1 - SPREAD, 1 + SPREAD)) | 1


def instantiate(
    family: str, case: Case, dtype: str, scale: str, backend: str, seed: int
) -> Instance:
    # Seeded by name, so that a case has the same sizes whichever others are run.
    draws = random.Random(f"{seed} {case.name} {dtype} {scale}")
    position = LARGE_ON[backend] if scale == "large" else 0
    sizes = {name: draw_size(size, position, draws) for name, size in case.sizes.items()}
    if case.powers_of_two:
        sizes = {name: 2 ** round(math.log2(size)) for name, size in sizes.items()}
    return Instance(family, case, dtype, scale, sizes)


def draw_type_and_scale(case: Case, seed: int) -> tuple[str, str]:
    draws = random.Random(f"{seed} {case.name}")
    # The first type is the usual one, and is drawn half of the time.
    letter = draws.choice(case.types[0] * max(1, len(case.types) - 1) + case.types[1:])
    return TYPES[letter], "small" if draws.random() < SMALL_SHARE else "large"
