"""A hint offers what was mistyped, or a recipe that is right, and never other mathematics."""

import importlib
import json
import re

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from conftest import ROOT
from numpy.testing import assert_allclose

PER_JOB = 50


def hints(lapipe, expressions, **sections):
    """By expression, the hint of its error, which it must have."""
    expressions = list(expressions)
    jobs = []
    for first in range(0, len(expressions), PER_JOB):
        steps = {f"step{i}": text for i, text in enumerate(expressions[first : first + PER_JOB])}
        job = {"inputs": {"A": {"values": [[2, 1], [1, 2]]}}, "steps": steps, **sections}
        job["output"] = {"file": "out.h5", "save": list(steps)}
        jobs.append(lapipe.job(job, f"{first}.yaml"))
    reports = json.loads(lapipe("check", *jobs, "--format", "json", status=1).stdout)
    errors = [d for report in reports for d in report["diagnostics"] if d["severity"] == "error"]
    return {text: error.get("hint", "") for text, error in zip(expressions, errors, strict=True)}


def hints_of_calls(lapipe, names):
    found = hints(lapipe, (f"{name}(A)" for name in names))
    return {call.removesuffix("(A)"): hint for call, hint in found.items()}


def suggestions(found):
    return {text: hint for text, hint in found.items() if "did you mean" in hint}


def own_functions(lapipe):
    return set(re.findall(r"^  (\w+)\(", lapipe("ops").stdout, re.MULTILINE))


def test_no_function_of_numpy_or_scipy_is_taken_for_a_typo(lapipe):
    names = set()
    for name in ["numpy", "numpy.linalg", "numpy.fft", "scipy.linalg", "scipy.special"]:
        module = importlib.import_module(name)
        names |= {name for name in module.__all__ if callable(getattr(module, name, None))}
    found = hints_of_calls(lapipe, sorted(filter(str.islower, names - own_functions(lapipe))))
    assert len(found) > 700
    assert suggestions(found) == {}
    assert found["hfft"] == "NumPy has hfft, but lapipe does not"
    assert found["schur"] == "SciPy has schur, but lapipe does not"


def test_nor_is_one_of_another_language(lapipe):
    names = """
        cot sec csc sind cosd tand log1m log3 rsqrt isqrt sqrtf randi randperm rank eigs gsvd
        rsvd dgemm gemv trsv symv cummax cummin fsolve lsolve qr_solve ldl_factor movmean geomean
        pdet pinv2 sumsq rms isort argsum tr
    """
    assert suggestions(hints_of_calls(lapipe, names.split())) == {}


def test_a_typo_gets_the_function_that_was_meant(lapipe):
    typos = """
        choleski:cholesky cholseki:cholesky sovle:solve solv:solve solvw:solve solvee:solve
        Solve:solve SVD:svd sdv:svd sqtr:sqrt meen:mean nrom:norm eihg:eigh lstq:lstsq
        zeroes:zeros concatinate:concatenate transpos:transpose chosolve:cho_solve arg_max:argmax
        arrange:arange linespace:linspace eigvalues:eigvals summ:sum ivn:inv
    """
    meant = dict(pair.split(":") for pair in typos.split())
    assert hints_of_calls(lapipe, meant) == {t: f"did you mean '{m}'?" for t, m in meant.items()}


def test_what_lapipe_lacks_is_named_however_it_is_reached(lapipe):
    found = hints(lapipe, ["avreage(A)", "Average(A)", "np.average(A)"])
    assert all(hint.startswith("NumPy has average(x, weights=y), but") for hint in found.values())
    assert "SciPy has sqrtm(S), but" in lapipe("ops", "sqrtm", status=2).stderr


def test_keywords_words_and_names_are_not_exchanged_for_others(lapipe):
    params = dict.fromkeys(["grad_x", "sigma_max", "x_train", "W1", "mean_"], 1)
    for expressions in [
        ["B", "grad_y", "sigma_min", "y_train", "W2", "median_", "Ai"],
        [
            *("pinv(A, atol=1)", "pinv(A, tol=1)", "sort(A, ascending=true)"),
            *("cumsum(A, inclusive=true)", "gemm(A, A, transa=H)", "solve(A, A, assume=psd)"),
            *("solve(A, A, assume=sym)", "astype(A, uint32)", "astype(A, float16)", "A.I"),
        ],
    ]:
        assert suggestions(hints(lapipe, expressions, params=params)) == {}


rng = np.random.default_rng(0)
X = rng.standard_normal((4, 9))
ARRAYS = {
    "x": np.array([0.3, -0.9, 1e-12, 0, 0.5, -0.25]),
    "y": np.array([1.0, 2, 3, 4, 5, 6]),
    "A": rng.standard_normal((6, 6)),
    "B": rng.standard_normal((6, 6)),
    "X": X + 1e3,
    "S": X @ X.T,
}
# Where the usual vector would show too little.
VECTORS = {
    "softmax": [1000 * ARRAYS["x"] + 900],
    **dict.fromkeys(["ln", "k0", "k1"], (ARRAYS["y"],)),
    **dict.fromkeys(
        ["chdtri", "convolve", "correlate", "polyfit"], (1 / ARRAYS["y"] ** 0.5 - 0.1,)
    ),
    "digitize": [np.array([0.5, 2, 3.5, 6])],
    **dict.fromkeys(["rint", "trunc"], (np.array([-2.5, -1.7, 0.5, 1.5, 3.9]),)),
}
# MATLAB's, and those that came with NumPy 2.
ALIASES = {
    **{"chol": scipy.linalg.cholesky, "linsolve": np.linalg.solve, "mldivide": np.linalg.solve},
    **{"inverse": np.linalg.inv, "length": len, "ln": np.log, "sqr": np.square},
    **{"acos": np.arccos, "asin": np.arcsin, "atan": np.arctan, "atan2": np.arctan2},
    **{"concat": np.concatenate, "pow": np.power, "int": int, "float": float},
}
RECIPE = r"has (?:no )?(\w+\(.*?\))[,;].*?(?:add the step '(.*): (.*)' and )?write (.*)"


def test_every_recipe_gives_what_numpy_or_scipy_does(lapipe):
    source = (ROOT / "src/parser/foreign.c").read_text()
    names = re.findall(r'^    \{"(\w+)\(', source, re.MULTILINE)
    assert {"sqrtm", "average", "softmax"} <= set(names)
    known = vars(scipy.special) | vars(scipy.linalg) | vars(np.linalg) | vars(np) | ALIASES
    arrays, steps, expected = dict(ARRAYS), {}, {}
    for name, hint in hints_of_calls(lapipe, names).items():
        call, *texts = re.search(RECIPE, hint).groups("")
        for case, x in enumerate(VECTORS.get(name, [ARRAYS["x"]])):
            key = f"{name}_{case}"
            arrays[f"x_{key}"] = x
            expected[key] = eval(call, known | ARRAYS | {"x": x, "n": 3})
            results, step, expression = (re.sub(r"\b([xswVZe])\b", rf"\1_{key}", t) for t in texts)
            steps |= {results: step, key: expression} if step else {key: expression}
    job = lapipe.formulas(steps, **arrays) | {"params": {"n": 3}}
    job["output"]["save"] = list(expected)
    lapipe.run(job, "--no-sync")
    for key, result in lapipe.results().items():
        assert result.shape == np.shape(expected[key]), key
        assert_allclose(result * 1.0, expected[key] * 1.0, rtol=1e-11, err_msg=key)


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "FALSE"), ("True", "False")])
def test_a_bool_may_have_capitals_wherever_it_stands(lapipe, yes, no):
    job = """
        params: {p: NO, q: NO}
        sweep: {s: [YES, NO]}
        inputs: {v: {values: [YES, NO]}}
        steps:
          it: {loop: {start: {x: 0}, next: {x: x + 1}, until: NO, count: 2, must_converge: NO}}
          plain: NO
        assert: [YES]
        output:
          file: out.h5
          save:
            {p: p, q: q, r: s, v: v, x: it.x, plain: plain, negated: ~NO, side: 1 if NO else 2,
             order: "sort(arange(3), descending=YES)", kept: "sum(v, keepdims=YES)"}
    """
    outcomes = []
    for words in [("true", "false"), (yes, no)]:
        lapipe.run(job.replace("YES", words[0]).replace("NO", words[1]), "--set", f"q={words[0]}")
        outcomes.append({k: (v.dtype, v.tolist()) for k, v in lapipe.results().items()})
    assert outcomes[0] == outcomes[1]
    assert outcomes[1]["order"][1] == [[2, 1, 0]] * 2
    named = lapipe.check(
        {"params": {no: 1}, "output": {"file": "a.h5", "save": {"x": 1}}}, status=1
    )
    assert "has a meaning of its own" in named.stderr
