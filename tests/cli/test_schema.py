"""The JSON Schema for editors agrees with the program."""

import json
import re

import jsonschema
import pytest
import yaml
from conftest import ROOT

SCHEMA = json.loads((ROOT / "packaging" / "job.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
OUTPUT = {"output": {"file": "out.h5", "save": {"one": 1}}}


def faults(text):
    """Of a job, or of some of its sections."""
    return [error.message for error in VALIDATOR.iter_errors(OUTPUT | yaml.safe_load(text))]


def whole(text):
    return text if "output:" in text else f"{text}\noutput: {json.dumps(OUTPUT['output'])}"


def test_it_is_a_schema_and_describes_every_key():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for part in (SCHEMA, SCHEMA["properties"]["output"], *SCHEMA["definitions"].values()):
        assert all("description" in key for key in part.get("properties", {}).values())


def test_it_accepts_the_jobs_of_the_examples_the_benchmarks_and_the_manual():
    files = [*(ROOT / "examples").rglob("*.yaml"), *(ROOT / "bench" / "jobs").glob("*.yaml")]
    texts = [file.read_text() for file in files]
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    jobs = [text for text in texts if "devices" not in yaml.safe_load(text)]  # not machine files
    assert len(jobs) > len(files)
    for job in jobs:
        assert not faults(job), job


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("zzzzzz: 1", ""),
        ("output: {zzzzzz: 1}", "properties/output"),
        ("output: {order: zzzzzz}", "properties/output/properties/order"),
        ("output: {compress: zzzzzz}", "properties/output/properties/compress"),
        ("inputs: {A: {zzzzzz: 1}}", "definitions/input"),
        ("inputs: {A: {dtype: zzzzzz}}", "definitions/input/properties/dtype"),
        ("inputs: {A: {order: zzzzzz}}", "definitions/input/properties/order"),
        ("inputs: {A: {is: zzzzzz}}", "definitions/input/properties/is"),
        ("steps: {a: {zzzzzz: 1}}", "definitions/step"),
        ("steps: {a: {loop: {zzzzzz: 1}}}", "definitions/loop"),
    ],
)
def test_it_has_the_keys_and_words_that_the_program_expects(lapipe, text, place):
    part = SCHEMA
    for key in filter(None, place.split("/")):
        part = part[key]
    (hint,) = re.findall(r"hint: expected (.*)", lapipe.check(whole(text), status=1).stderr)
    assert sorted(re.split(", | or ", hint)) == sorted(part.get("enum") or part["properties"])


@pytest.mark.parametrize(
    "text",
    [
        "format: 1\nname: 7\ndescription: text\nx-anything: [1, {a: 2}]",
        "x-a: &a {values: [1, 2]}\ninputs: {A: {<<: *a, dtype: float32, x-note: text}}",
        "inputs: {A: {values: 3}, Z: {values: [[1j, 2]], dtype: complex64}}",
        "inputs: {v: {file: later.h5, dataset: v, shape: '3', missing: nan}}",
        "steps:\n  a: 1\n  w, _: eigh(eye(2))\n  c: {expr: true, after: a, device: 0}",
        "steps: {a: {loop: {count: 2}}}\nassert: 1 < 2",
        "steps: {a: 1}\noutput: {file: out.h5, save: a}",
        "sweep: {a: [1, 2], b: arange(3)}",
    ],
)
def test_it_accepts_the_rarer_forms_that_the_program_does(lapipe, text):
    lapipe.check(whole(text))
    assert not faults(text)


@pytest.mark.parametrize(
    "text",
    [
        "step: {a: 1}",
        "format: 2",
        "params: {sizes: [1, 2]}",
        "params: {learning-rate: 1}",
        "inputs: {A: data.h5}",
        "inputs: {A: [1, 2]}",
        "inputs: {A: {file: data.h5}}",
        "inputs: {A: {file: data.h5, dataset: A, values: [1]}}",
        "inputs: {A: {values: [1], dtype: double}}",
        "inputs: {A: {values: [1], shape: [-1]}}",
        "inputs: {A: {values: [1], shape: 3x4}}",
        "functions: {rms: sqrt(x)}",
        "steps: [a: 1]",
        "steps: {a: }",
        "steps: {a: [1, 2]}",
        "steps: {a: {device: 0}}",
        "steps: {a: {expr: 1, loop: {count: 1}}}",
        "steps: {a: {loop: {start: {x: 1}}}}",
        "steps: {a: {loop: {count: 1, steps: {b: {loop: {count: 1, while: true}}}}}}",
        "sweep: {a: []}",
        "output: out.h5",
        "output: {file: out.h5}",
        "output: {file: out.h5, save: {a: 1}, compress: true}",
    ],
)
def test_it_rejects_a_slip_as_the_program_does(lapipe, text):
    lapipe.check(whole(text), status=1)
    assert faults(text)


def test_it_requires_the_output():
    assert not VALIDATOR.is_valid({"steps": {"a": 1}})
