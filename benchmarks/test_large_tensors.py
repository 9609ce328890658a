"""Whole tensors of more than 2^31 values. Each case takes seconds, and up to 5 GB."""

import time

import numpy as np
import pytest

import luci_interp as li
from tests.support.checks import assert_same
from tests.support.graphs import port, simple
from tests.support.models import constant, random_array

INT8 = li.TypeInfo("int8", 0.1, 0)
WEIGHT = li.TypeInfo("int8", 0.002, 0)
ROW = (64, 64)
SMALL = (1, 64, *ROW)


def weights(*shape):
    return constant(random_array(np.random.default_rng(0), shape, WEIGHT).clip(-127, 127), WEIGHT)


def resized(g, x, op):
    return g(op, x, [x.shape[1], 32])


# The end of each result depends only on the end of the input.
LAYERS = {
    "quantize": lambda g, x: g("QUANTIZE", x, out=li.TypeInfo("uint8", 0.3, 7)),
    "add": lambda g, x: g("ADD", x, x),
    "broadcast mul": lambda g, x: g("MUL", x, weights(64)),
    "transpose": lambda g, x: g("TRANSPOSE", x, [0, 1, 3, 2]),
    "pad": lambda g, x: g("PAD", x, [[0, 0], [0, 1], [1, 0], [0, 0]]),
    "concatenation": lambda g, x: g(
        "CONCATENATION", x, g("REDUCE_MAX", x, [3], keep_dims=True), axis=3
    ),
    "gather": lambda g, x: g("GATHER", x, list(range(63, -1, -1)), axis=2),
    "mean": lambda g, x: g("MEAN", x, [2], keep_dims=True),
    "arg max": lambda g, x: g("ARG_MAX", x, 3, out="int32", output_type=li.DType.INT32),
    "pool": lambda g, x: g("AVERAGE_POOL_2D", x, filter_width=2, filter_height=2),
    "resize": lambda g, x: resized(g, x, "RESIZE_NEAREST_NEIGHBOR"),
    "softmax": lambda g, x: g("SOFTMAX", x, out=li.TypeInfo("int8", 1 / 256, -128)),
    "dense": lambda g, x: g("FULLY_CONNECTED", x, weights(64, 64), keep_num_dims=True),
    "convolution": lambda g, x: g("CONV_2D", x, weights(8, 2, 2, 64)),
    "depthwise": lambda g, x: g("DEPTHWISE_CONV_2D", x, weights(1, 3, 3, 64)),
}


@pytest.mark.parametrize("shape", [(8200, 64, *ROW), (1, 8200 * 64, *ROW)], ids=["batch", "image"])
@pytest.mark.parametrize("name", LAYERS)
def test_the_end_is_what_it_gives_alone(name, shape):
    end = random_array(np.random.default_rng(1), SMALL, INT8)
    x = np.zeros(shape, np.int8)
    x[-1:, -64:] = end
    (expected,) = li.run(simple(LAYERS[name], port(SMALL, INT8)), end)
    start = time.perf_counter()
    (y,) = li.run(simple(LAYERS[name], port(shape, INT8)), x)
    print(f"\n{name:<16}{shape!s:<24}{time.perf_counter() - start:6.1f} s", end="")
    assert_same([y[-1:, -32:]], expected[:, -32:])
