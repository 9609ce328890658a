"""The quantizer's speed and accuracy, against ai-edge-quantizer and on the whole corpus."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import luci_interp as li
from benchmarks.timing import interleaved
from luci_interp.ir.graph import Signature
from tests.quantizer.helpers import (
    LEAST_AGREEMENT,
    SCHEMES,
    float_cases,
    least_sqnr,
    predictions,
    sqnr,
)
from tests.support import corpus, environment

RIVAL = environment.ROOT / os.environ.get("LUCI_INTERP_RIVAL", ".venv-rival/bin/python")
RECIPES = {"int8": "static_wi8_ai8", "16x8": "static_wi8_ai16"}


@pytest.fixture(scope="module")
def cifar():
    with np.load(corpus.path("data/cifar10.npz")) as file:
        return file["calib_x"].astype(np.float32), file["test_x"], file["test_y"]


@pytest.fixture(scope="module")
def resnet():
    return corpus.Case("mlperf_resnet_float").model_path.read_bytes()


@pytest.fixture(scope="module")
def rival(resnet, cifar, tmp_path_factory):
    """By scheme: ai-edge-quantizer's seconds, and its model."""
    python = environment.require(RIVAL, "a Python with ai-edge-quantizer (LUCI_INTERP_RIVAL)")
    folder = tmp_path_factory.mktemp("rival")
    # It calibrates only through a signature, which this model lacks.
    signature = Signature("serving_default", 0, (("input", 0),), (("output", 0),))
    li.Model(replace(li.load(resnet)._module, signatures=(signature,))).save(folder / "in.tflite")
    np.save(folder / "samples.npy", cifar[0])
    worker = Path(__file__).with_name("ai_edge_quantizer_worker.py")
    found = {}
    for scheme, recipe in RECIPES.items():
        command = [python, "-I", worker, "in.tflite", "samples.npy", recipe, "out.tflite"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        found[scheme] = float(done.stdout.split()[-1]), (folder / "out.tflite").read_bytes()
    return found


def test_speed(resnet, cifar, rival):
    def call(scheme, method="minmax", threads=None):
        options = {**SCHEMES[scheme], "method": method, "threads": threads}
        return lambda: li.quantize_model(resnet, cifar[0], **options).to_bytes("tflite")

    calls = {
        "int8": call("int8"),
        "16x8": call("16x8"),
        "int8, one thread": call("int8", threads=1),
        "int8, histogram": call("int8", "histogram"),
    }
    times = interleaved(calls)
    print("\nFrom the bytes of mlperf_resnet_float and 300 samples to those of a .tflite file")
    print(f"{'':18}{'luci_interp':>12}{'ai-edge-quantizer':>19}{'speed-up':>10}")
    for name, seconds in times.items():
        theirs = rival[name[:4]][0]
        print(f"{name:18}{seconds:10.3f} s{theirs:17.3f} s{theirs / seconds:9.1f}x")
    assert all(rival[scheme][0] >= 4 * times[scheme] for scheme in RECIPES)


def test_cifar10_accuracy(resnet, cifar, rival):
    samples, images, labels = cifar
    models = {name: li.quantize_model(resnet, samples, **SCHEMES[name]) for name in SCHEMES}
    models["int8, histogram"] = li.quantize_model(resnet, samples, method="histogram")
    models |= {f"{scheme}, ai-edge-quantizer": model for scheme, (_, model) in rival.items()}
    expected = predictions(resnet, images)
    print(f"\n{'':25}{'top-1':>8}{'agrees with float':>19}")
    print(f"{'float':25}{np.mean(expected == labels):8.2%}")
    found = {name: predictions(model, images) for name, model in models.items()}
    for name, classes in found.items():
        print(f"{name:25}{np.mean(classes == labels):8.2%}{np.mean(classes == expected):19.2%}")
    for scheme in SCHEMES:
        assert np.mean(found[scheme] == labels) >= np.mean(expected == labels) - 0.01
        assert np.mean(found[scheme] == expected) >= LEAST_AGREEMENT[scheme]


def test_corpus_sqnr():
    print("\nLowest output SQNR in dB on the calibration inputs")
    print(f"{'':24}{''.join(f'{scheme:>7}' for scheme in SCHEMES)}")
    for name in float_cases():
        case = corpus.Case(name)
        model = li.load(case.model_path)
        row = [
            min(
                sqnr(
                    model, li.quantize_model(model, case.inputs, allow_float=True, **o), case.inputs
                )
            )
            for o in SCHEMES.values()
        ]
        print(f"{name:24}{''.join(f'{figure:7.1f}' for figure in row)}")
        for scheme, figure in zip(SCHEMES, row, strict=True):
            assert figure >= least_sqnr(name, scheme)
