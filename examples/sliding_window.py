"""Builds a quantized dense layer over a sliding window, streams data through it, and saves it.

The window is an input with neither type nor shape. The builder infers both from the data that is
pushed into it, so the code that adds the dense layer can ask what its input is.

    python examples/sliding_window.py [window.circle]
"""

import sys

import numpy as np

import luci_interp as li

CHANNELS, STEP, LENGTH, UNITS = 4, 2, 8, 3


def quantized_dense(g, x, weights, output_scale):
    """An importer's helper. It knows nothing of `x` but what the builder can tell."""
    dtype = x.type.dtype
    middle = 128 if dtype == "uint8" else 0
    weight_type = li.TypeInfo(dtype, np.abs(weights).max() / 127, middle)
    stored = g.constant(li.quantize(weights, weight_type), weight_type, name="weights")
    return g.fully_connected(x, stored, type=li.TypeInfo(dtype, output_scale, middle), name="y")


def build(weights):
    g = li.GraphBuilder()
    sums = g.input("sums", (1, CHANNELS, STEP), li.TypeInfo("int32", 0.0128, 0))
    frames = g.relu(g.quantize(sums, li.TypeInfo("uint8", 2.8, 0)))
    window = g.fifo_buffer(frames, g.input("window"), axis=2, name="next_window")
    features = g.batch_flatten(window)
    print(f"The dense layer's input is {features.type.dtype}, of shape {features.shape}.")
    return g.build([quantized_dense(g, features, weights, output_scale=16), window])


def main(path="window.circle"):
    rng = np.random.default_rng(0)
    model = build(rng.normal(0, 0.2, (UNITS, CHANNELS * LENGTH)).astype(np.float32))

    window = np.zeros((1, CHANNELS, LENGTH), np.uint8)
    for step in range(6):
        sums = rng.integers(-20_000, 50_000, (1, CHANNELS, STEP), np.int32)
        y, window = li.run(model, {"sums": sums, "window": window})
        print(f"step {step}: channel 0 holds {window[0, 0]}, and y is {y[0]}")

    model.save(path)
    print(f"Saved {path}: {', '.join(node.op for node in model.nodes)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
