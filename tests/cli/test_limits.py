"""Past a limit a job is refused by name, in little memory. Below it, long chains need no stack."""

import json
import os
import resource
import subprocess
import sys

import pytest

OUTPUT = "output: {file: out.h5, save: [x]}\n"
INPUTS = "inputs:\n  A: {file: later.h5, dataset: A, shape: [300, 300]}\n  c: {values: 1}\n"


def lines(pattern, count):
    """The pattern for each {i} from 1, with {h} for the one before."""
    return "".join(pattern.format(i=i, h=i - 1) + "\n" for i in range(1, count + 1))


def chain(step, count):
    return f"{INPUTS}steps:\n  s0: A\n{lines('  s{i}: ' + step, count)}  x: s{count}\n"


def expression(text):
    return f"{INPUTS}steps:\n  x: {text}\n"


def nested_loops(depth):
    loop = "1"
    for _ in range(depth):
        loop = f"{{loop: {{count: 2, steps: {{x: {loop}}}}}}}"
    return f"steps: {{x: {loop}}}\n"


def aliased_steps():
    inner = lines("  s{i}: 1", 1000)
    return f"x-s: &s\n{inner}steps:\n{lines('  x{i}: {{loop: {{count: 1, steps: *s}}}}', 200)}"


PAST_A_LIMIT = {
    "size": (lambda: "#" * 2**24, "is over 16 MiB"),
    "nested lists": (lambda: "x-a: " + "[" * 10**6 + "\n", "nested more than 64 deep"),
    "nested aliases": (
        lambda: "x-0: &a0 [1]\n" + lines("x-{i}: &a{i} [*a{h}]", 70),
        "nested more than 64 deep",
    ),
    "values": (lambda: "x-a: [" + "1," * 2_000_000 + "]\n", "more than 1500000 keys and values"),
    "mapping": (lambda: "params:\n" + lines("  p{i}: 1", 250_001), "more than 250000 keys"),
    "aliases": (
        lambda: "x-0: &a0 []\n" + lines("x-{i}: &a{i} [*a{h}, *a{h}]", 60),
        "more than 1500000 keys and values",
    ),
    "merges": (
        lambda: "x-0: &a0 {a: 1}\n" + lines("x-{i}: &a{i} {{<<: [*a{h}, *a{h}]}}", 30),
        "more than 1500000 keys and values",
    ),
    "aliased text": (lambda: f"x-a: &a {'a' * 2**20}\nx-b: [{'*a, ' * 70}]\n", "over 64 MiB"),
    "brackets": (lambda: expression("(" * 10**6), "nested more than 200 deep"),
    "signs": (lambda: expression("-" * 10**6 + "c"), "nested more than 200 deep"),
    "powers": (lambda: expression("c**" * 10**5 + "c"), "nested more than 200 deep"),
    "choices": (lambda: expression("c if c else " * 10**5 + "c"), "nested more than 200 deep"),
    "sum": (lambda: expression("c+" * 10**6 + "c"), "more than 2000 operations"),
    "attributes": (lambda: expression("A" + ".T" * 10**6), "more than 2000 operations"),
    "arguments": (lambda: expression(f"sum({'c,' * 10**6})"), "more than 100000 words and signs"),
    "aliased sums": (
        lambda: f"x-e: &e c{'+c' * 50}\nsteps:\n{lines('  s{i}: *e', 30_000)}",
        "more than 3000000 words and signs",
    ),
    "brackets after much": (
        lambda: f"x-e: &e c{'+c' * 50}\nsteps:\n{lines('  s{i}: *e', 29_000)}  x: {'(' * 200}\n",
        "nested more than 200 deep",
    ),
    "directives": (lambda: lines("%TAG !t{i}! t", 101) + "---\n", "more than 100 %TAG directives"),
    "loops": (lambda: nested_loops(9), "loops nest more than 8 deep"),
    "doubling functions": (
        lambda: "functions:\n  f0(a): a\n" + lines("  f{i}(a): f{h}(f{h}(a + 1))", 40),
        "more than 1000000 terms",
    ),
    "doubling functions after much": (
        lambda: (
            "functions:\n  f0(a): a\n"
            + lines("  f{i}(a): f{h}(f{h}(a))", 10)
            + chain("f10(s{h})" + "+c" * 12, 90_000)
        ),
        "more than 1000000 terms",
    ),
    "a chain of functions": (
        lambda: "functions:\n  f0(a): a\n" + lines("  f{i}(a): f{h}(a) + 1", 100_000),
        "more than 1000000 terms",
    ),
    "points after much": (
        lambda: "sweep: {p: arange(1000001)}\n" + chain("s{h} + c", 190_000),
        "a vector of 1 to 1000000 values",
    ),
    "points after the most words": (
        lambda: "sweep: {p: arange(1000001)}\n" + chain("s{h}" + "+c" * 7, 199_000),
        "a vector of 1 to 1000000 values",
    ),
    "combinations after the most words": (
        lambda: "sweep: {p: arange(1001), q: arange(1000)}\n" + chain("s{h}" + "+c" * 50, 29_000),
        "at most 1000000",
    ),
    "nested functions": (
        lambda: "functions:\n" + lines("  f{h}(a): f{i}(a)", 600) + "  f600(a): a\n",
        "nest more than 500 deep",
    ),
    "steps": (lambda: chain("1", 200_000), "has 200002 steps, and the limit is 200000"),
    "aliased steps": (aliased_steps, "has 200200 steps"),
    "conditionals": (lambda: chain("s{h} @ A if c > {i} else A", 1100), "1000 nested conditionals"),
    "points": (lambda: "sweep: {x: arange(1001), y: arange(1000)}\n", "at most 1000000"),
    "keys": (lambda: "sweep:\n" + lines("  x{i}: [1]", 25), "at most 24 keys"),
    "path": (lambda: f"params: {{p: a}}\ninputs:\n  x: {'${p}' * 10**5}\n", "path is too long"),
    "saved path": (
        lambda: f"output:\n  file: out.h5\n  save:\n    ? {'a/' * 10**5}a\n    : 1\n#",
        "too long a path",
    ),
}


# A child's peak memory starts from its parent's, so a small process stands between.
PRINT_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_job_past_a_limit_is_refused_in_little_memory(lapipe, limit):
    make, phrase = PAST_A_LIMIT[limit]
    (lapipe.folder / "job.yaml").write_text(make() + OUTPUT)
    command = [lapipe.binary, "plan", "job.yaml", "--machine", "h100x1"]
    done = subprocess.run(
        [sys.executable, "-S", "-c", PRINT_PEAK, *command],
        cwd=lapipe.folder,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert (done.returncode, phrase in done.stderr) == (1, True), done.stderr[:2000]
    if b"__asan_init" not in lapipe.binary.read_bytes():
        assert int(done.stdout) < 200 * 1024


def with_stack(size):
    return lambda: resource.setrlimit(resource.RLIMIT_STACK, (size, size))


STEPS = int(os.environ.get("LAPIPE_LONG_STEPS", "4000"))


@pytest.mark.parametrize(
    "step",
    [
        "s{h}.T",
        "sin(s{h}) + A",
        "2 * s{h}",
        "s{h} @ A",
        "s{h} + A @ A * {i}",
        "s{h}.at[{i} % 300].set(c)",
        "s{h} + 1 if c > {i} else s{h}",
        "{{expr: A * {i}, after: [s{h}]}}",
    ],
)
def test_a_long_chain_is_planned_on_a_small_stack(lapipe, step):
    job = lapipe.job(chain(step, STEPS) + OUTPUT)
    options = ("--machine", "h100x2", "--format", "json")
    done = lapipe("plan", job, *options, preexec_fn=with_stack(256 * 1024))
    assert json.loads(done.stdout)["tasks"][-1]["kind"] == "write"


def test_the_deepest_expressions_give_the_right_numbers(lapipe):
    steps = {
        "sum": "c" + " + c" * 1999,
        "calls": "abs(" * 199 + "c" + ")" * 199,
        "updates": "sum(v" + ".at[0].add(c)" * 600 + ")",
    }
    assert lapipe.compute(steps, c=2.0, v=[0.0, 1.0]) == {"sum": 4000, "calls": 2, "updates": 1201}


def test_the_deepest_conditionals_give_the_right_number(lapipe):
    steps = lines("  s{i}: s{h} + 1 if c < {i} else 0 * c", 1000)
    lapipe.run(f"inputs: {{c: {{values: 400}}}}\nsteps:\n  s0: c\n{steps}  x: s1000\n{OUTPUT}")
    assert lapipe.results() == {"x": 600}


@pytest.mark.parametrize(
    "formula",
    [
        "zeros((2**32, 2**32))",
        "zeros((2**62, 4, 0))",
        "eye(2**27)",
        "arange(-2**62, 2**62)",
        "linspace(0, 1, 2**62)",
        "randn((2**40, 2**40), seed=1)",
        "ones((2**30, 1)) * ones(2**30)",
        "ones((2**30, 1)) @ ones((1, 2**30))",
        "outer(ones(2**40), ones(2**40))",
        "kron(ones((2**20, 2**20)), ones((2**20, 2**20)))",
        "diag(ones(2**40))",
        "concatenate([ones(2**52), ones(2**52)])",
        "stack([ones(2**52), ones(2**52)])",
        "reshape(ones(4), (2**62 + 1, 4))",
        "ones((2, 2**40))[zeros(2**40, dtype=int64)]",
        "einsum('i,j->ij', ones(2**40), ones(2**40))",
        "solve(ones((2**20, 1, 8, 8)), ones((2**40, 8, 1)))",
        "2**63",
        "9223372036854775808",
    ],
)
def test_a_size_that_overflows_is_an_error(lapipe, formula):
    stderr = lapipe.check(expression(formula) + OUTPUT, status=1).stderr
    assert any(words in stderr for words in ("too large", "too many", "64 bits", "64-bit")), stderr
