"""Models that releases have saved, by tools/make_fixtures.py, keep their meaning."""

from pathlib import Path

import numpy as np
import pytest

import luci_interp as li
from tests.support import oracle
from tests.support.checks import assert_same

FIXTURES = Path(__file__).with_name("fixtures")


def each(*patterns):
    paths = sorted(path for pattern in patterns for path in FIXTURES.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


def recorded(path):
    """The inputs of successive runs, and their outputs by signature."""
    with np.load(path.with_suffix(".npz")) as file:
        keys = [key for key in file if key != "inputs"]
        return file["inputs"], {k.removeprefix("outputs_") or None: list(file[k]) for k in keys}


@each("*.circle", "*.tflite")
def test_outputs(path, isa):
    inputs, outputs = recorded(path)
    for source in (path, li.load(path).to_bytes(path.suffix[1:])):
        for signature, expected in outputs.items():
            interpreter = li.Interpreter(source, isa=isa, signature=signature)
            assert_same([interpreter.run(x)[0] for x in inputs], expected, atol=1e-5)


@each("*.tflite")
def test_the_recorded_outputs_are_the_oracles(path):
    inputs, outputs = recorded(path)
    results = oracle.run_sequence(path.read_bytes(), [[x] for x in inputs])
    assert_same([output for (output,) in results], outputs[None], atol=1e-5)


@each("ranged.circle")
def test_recorded_ranges_still_serve_the_quantizer(path):
    inputs, outputs = recorded(path)
    model = li.quantize_model(path, dtype="int8")
    assert_same([li.run(model, x, float_io=True)[0] for x in inputs], outputs[None], atol=0.05)
