"""The mixed-precision search on the MLPerf Tiny ResNet, judged on images that it never saw."""

import time
from functools import partial

import numpy as np
import pytest

import luci_interp as li
from benchmarks.timing import interleaved
from tests.support import corpus

LIMIT_SECONDS = 30


@pytest.mark.parametrize(("dtype", "weight_dtype"), [("int8", "int8"), ("uint8", "int16")])
def test_mixed_precision(dtype, weight_dtype):
    model = li.load(corpus.Case("mlperf_resnet_float").model_path)
    with np.load(corpus.path("data/cifar10.npz")) as data:
        samples, images = data["calib_x"], data["test_x"]
    start = time.perf_counter()
    found = li.search_mixed_precision(model, samples, dtype=dtype, threads=1)
    elapsed = time.perf_counter() - start

    models = {
        "all 8-bit": li.quantize_model(model, samples, dtype=dtype),
        "mixed": found.model,
        "all 16-bit": li.quantize_model(model, samples, dtype="int16", weight_dtype=weight_dtype),
    }
    image = images[:1].astype(np.float32)
    seconds = interleaved(
        {
            name: partial(
                li.Interpreter(small, threads=1).run, li.quantize(image, small.inputs[0].type)
            )
            for name, small in models.items()
        }
    )
    _, mixed, high = found.variants
    print(f"\n{dtype}: {len(samples)} samples, one thread, searched in {elapsed:.1f} s")
    print(
        f"{mixed.int16_layers} of {high.int16_layers} layers raised; on {len(images)} test images:"
    )
    print(f"{'':12}{'agreement':>10}{'SQNR dB':>9}{'MAE':>9}{'time (us)':>11}")
    for name, small in models.items():
        (output,) = li.compare(model, small, images, layers=False).outputs
        errors = f"{output.top1_match:10.2%}{output.sqnr_db:9.1f}{output.mae:9.5f}"
        print(f"{name:12}{errors}{seconds[name] * 1e6:11.1f}")
    assert mixed.mae <= found.max_error
    assert elapsed < LIMIT_SECONDS
