"""Turn the steps of a job into a Python function over a peer's library."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

from surveys.case import Instance, Steps
from surveys.sparse_matrices import SparseOperand

Names = dict[str, Any]


class ToPython(ast.NodeTransformer):
    """Replaces the forms that some library lacks by calls."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr in ("T", "H"):
            return ast.parse(f"_{node.attr}({ast.unparse(node.value)})", mode="eval").body
        if node.attr == "at":
            return ast.parse(f"_at({ast.unparse(node.value)})", mode="eval").body
        return node


@functools.cache
def compiled(expression: str) -> CodeType:
    python = ast.unparse(ToPython().visit(ast.parse(expression, mode="eval")))
    return compile(python, expression, "eval")


def evaluate_loop(loop: Steps, names: Names) -> SimpleNamespace:
    def iterate(index: Any, state: Names) -> Names:
        following = SimpleNamespace()
        inner = {**names, **state, loop.get("index", "_"): index, "next": following}
        evaluate(loop.get("steps", {}), inner)
        for name, expression in loop["next"].items():
            setattr(following, name, eval(compiled(expression), inner))
        return {**state, **vars(following)}

    start = {name: eval(compiled(text), names) for name, text in loop["start"].items()}
    return SimpleNamespace(**names["_repeat"](loop["count"], iterate, start))


def evaluate(steps: Steps, names: Names) -> None:
    for key, step in steps.items():
        if not isinstance(step, str):
            names[key] = evaluate_loop(step["loop"], names)
        elif ", " in key:
            names.update(zip(key.split(", "), eval(compiled(step), names), strict=True))
        else:
            names[key] = eval(compiled(step), names)


def as_function(instance: Instance, functions: Names) -> Callable[..., list[Any]]:
    """From the inputs to the results."""
    input_names = [source.name for source in instance.inputs]
    constants = {**functions, **instance.sizes, "true": True, "false": False}
    dense = functions["_T"]
    constants["_T"] = lambda a: a.transposed() if isinstance(a, SparseOperand) else dense(a)
    steps, results = instance.steps, [compiled(name) for name in instance.results]

    def function(*inputs: Any) -> list[Any]:
        names = {**constants, **dict(zip(input_names, inputs, strict=True))}
        evaluate(steps, names)
        return [eval(result, names) for result in results]

    return function
